/* V1 integers that are decoded in one pass, by threads that take turns. */
#include "source/long_lists.h"
#include "support.h"

enum { COUNT = (4 << 20) + 3, STEP = 1 << 20, THREADS = 4 };

static int32_t values[COUNT], loaded[COUNT];
static uint8_t *file, *list; /* the latter is where the varints start */
static size_t file_size;

/* Most take one byte, and a few three or ten. */
static int write_list(void **state) {
  (void)state;
  uint64_t seed = 1;
  for (size_t i = 0; i < COUNT; i++) {
    int32_t bits = (int32_t)random_next(&seed);
    values[i] = i < 4 ? 'a' : bits % 64 ? bits >> 8 & 127 : bits >> 12;
  }
  tfckpt_source *arrays;
  tfckpt_input input = {.name = "t", .dtype = TFCKPT_INT32, SHAPE(COUNT), .data = values};
  assert_ok(tfckpt_open_arrays(&input, 1, &arrays, ERR));
  assert_ok(tfckpt_write_memory(arrays, NULL, (void **)&file, &file_size, ERR));
  tfckpt_close(arrays);
  list = memmem(file, file_size, "aaaa", 4);
  return !list;
}

static int free_list(void **state) {
  (void)state;
  tfckpt_free(file);
  return 0;
}

static tfckpt_status load(bool no_verify, tfckpt_run run) {
  tfckpt_source *source;
  assert_ok(tfckpt_open_memory(file, file_size, &(tfckpt_open_options){.no_verify = no_verify},
                               &source, ERR));
  tfckpt_array array = {.tensor = tfckpt_tensor_at(source, 0), .data = loaded};
  run.threads = THREADS;
  tfckpt_status st = tfckpt_load(source, &array, 1, &(tfckpt_load_options){.run = &run}, ERR);
  tfckpt_close(source);
  return st;
}

static void the_short_cut_gives_every_value(void **state) {
  (void)state;
  for (unsigned threads = 1; threads <= THREADS; threads += THREADS - 1) {
    tfckpt_source *source;
    tfckpt_pass pass;
    assert_ok(tfckpt_open_memory(file, file_size, NULL, &source, ERR));
    tfckpt_region region = {.tensor = tfckpt_tensor_at(source, 0),
                            .destination = memset(loaded, 0, sizeof loaded)};
    tfckpt_pass_begin(&pass, &(tfckpt_run){.threads = threads});
    assert_ok(tfckpt_pass_end(&pass, tfckpt_long_list_load(source, &region, &pass, ERR), ERR));
    assert_int_equal(memcmp(loaded, values, sizeof values), 0);
    tfckpt_close(source);
  }
}

static void faults_are_named(void **state) {
  (void)state;
  uint8_t *short_one = list + STEP, *long_one = short_one;
  while (*short_one >= 0x80) short_one++;
  while (*long_one < 0x80) long_one++;
  *short_one ^= 1;
  assert_fails(load(false, (tfckpt_run){0}), TFCKPT_CORRUPT, "checksum");
  assert_ok(load(true, (tfckpt_run){0}));
  *short_one ^= 0x81;
  assert_fails(load(true, (tfckpt_run){0}), TFCKPT_CORRUPT, "4194306 values are stored");
  *short_one ^= 0x80;
  *long_one ^= 0x80;
  assert_fails(load(true, (tfckpt_run){0}), TFCKPT_CORRUPT, "4194308 values are stored");
  *long_one ^= 0x80;
}

static bool refuse(void *user, uint64_t done, uint64_t total) {
  (void)user;
  (void)total;
  return !done;
}

static void it_can_be_cancelled(void **state) {
  (void)state;
  assert_fails(load(false, (tfckpt_run){.progress = refuse}), TFCKPT_CANCELLED, "cancelled");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_short_cut_gives_every_value),
      cmocka_unit_test(faults_are_named),
      cmocka_unit_test(it_can_be_cancelled),
  };
  return cmocka_run_group_tests(tests, write_list, free_list);
}
