#include <stdio.h>

#include "storage/listings.h"
#include "support.h"

enum { FOLDERS = 40, NAMES = 30, LONGEST = 4 };

/* A store of numbered folders. */
typedef struct world {
  tfckpt_store store;
  char names[FOLDERS][NAMES][LONGEST + 1];
  size_t listed;
} world;

static tfckpt_status list_world(tfckpt_store *store, const char *folder, tfckpt_listing *out,
                                tfckpt_error *err) {
  world *all = (world *)store;
  all->listed++;
  for (size_t i = 0; i < NAMES; i++)
    TFCKPT_TRY(tfckpt_listing_add(out, tfckpt_text(all->names[strtoul(folder, NULL, 10)][i]), err));
  return TFCKPT_OK;
}

static void random_name(uint64_t *seed, int64_t least, char *out) {
  int64_t size = random_between(seed, least, LONGEST);
  for (int64_t i = 0; i < size; i++) out[i] = "a-\xe9"[random_between(seed, 0, 2)];
  out[size] = '\0';
}

static void check_search(world *all, tfckpt_listings *listings, int64_t folder, const char *start) {
  char path[24];
  snprintf(path, sizeof path, "%" PRId64, folder);
  tfckpt_listing found = {0};
  assert_ok(tfckpt_listings_find(listings, &all->store, path, tfckpt_text(start), &found, ERR));
  size_t expected = 0;
  for (size_t i = 0; i < NAMES; i++) {
    const char *name = all->names[folder][i];
    bool matches = tfckpt_starts_with(tfckpt_text(name), start);
    assert_int_equal(tfckpt_listing_has(&found, name), matches);
    expected += matches;
  }
  assert_int_equal(found.names.count, expected);
  tfckpt_listing_free(&found);
}

/* Returns how often a folder was listed. */
static size_t search_at_random(int64_t folders) {
  static const tfckpt_store_ops OPS = {.list = list_world};
  uint64_t seed = 1;
  world all = {.store.ops = &OPS};
  for (size_t i = 0; i < FOLDERS; i++)
    for (size_t j = 0; j < NAMES; j++) random_name(&seed, 1, all.names[i][j]);
  tfckpt_listings listings = {0};
  for (int round = 0; round < 2000; round++) {
    char start[LONGEST + 1];
    random_name(&seed, 0, start);
    check_search(&all, &listings, random_between(&seed, 0, folders - 1), start);
  }
  tfckpt_listings_free(&listings);
  return all.listed;
}

static void a_few_folders_are_listed_once_each(void **state) {
  (void)state;
  assert_int_equal(search_at_random(5), 5);
}

static void a_forgotten_folder_is_listed_again(void **state) {
  (void)state;
  assert_true(search_at_random(FOLDERS) > FOLDERS);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_few_folders_are_listed_once_each),
                                     cmocka_unit_test(a_forgotten_folder_is_listed_again)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
