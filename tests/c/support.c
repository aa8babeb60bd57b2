#include "support.h"

#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "storage/file.h"

tfckpt_error test_error;

void fail_at(const char *file, int line, const char *call, const char *what) {
  print_error("%s %s; the last error was: %s\n", call, what, test_error.message);
  _fail(file, line);
  abort();
}

int enter_new_folder(void **state) {
  const char *parent = getenv("TMPDIR");
  char *path;
  if (asprintf(&path, "%s/tfckpt-test-XXXXXX", parent ? parent : "/tmp") < 0) return -1;
  *state = path;
  return mkdtemp(path) ? chdir(path) : -1;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk) {
  (void)info;
  (void)type;
  (void)walk;
  return remove(path);
}

int remove_tree(const char *path) {
  return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

int remove_folder(void **state) {
  int result = chdir("/") ? -1 : remove_tree(*state);
  free(*state);
  return result;
}

tfckpt_buffer read_file(const char *path) {
  tfckpt_buffer contents = {0};
  char block[1 << 16];
  FILE *file = fopen(path, "rb");
  assert_non_null(file);
  for (size_t size; (size = fread(block, 1, sizeof block, file));)
    tfckpt_buffer_append(&contents, block, size);
  assert_false(fclose(file) || contents.failed);
  return contents;
}

void write_file(const char *path, const void *data, size_t size) {
  FILE *file = fopen(path, "wb");
  assert_non_null(file);
  if (size) assert_int_equal(fwrite(data, 1, size, file), size);
  assert_int_equal(fclose(file), 0);
}

const char *list_folder(const char *folder) {
  static char text[4096];
  tfckpt_store *store;
  tfckpt_listing listing = {0};
  assert_ok(tfckpt_local_store_new(false, &store, ERR));
  assert_ok(tfckpt_store_list(store, folder, &listing, ERR));
  text[0] = '\0';
  for (size_t i = 0; i < listing.names.count; i++)
    snprintf(text + strlen(text), sizeof text - strlen(text), "%s%s", i ? " " : "",
             listing.names.items[i]);
  tfckpt_listing_free(&listing);
  tfckpt_store_close(store);
  return text;
}

void random_fill(uint64_t *state, void *bytes, size_t size) {
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    uint64_t word = random_next(state);
    memcpy((char *)bytes + at, &word, TFCKPT_MIN(sizeof word, size - at));
  }
}
