/* Syncing in the background. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>

#include "base/number.h"
#include "storage/output.h"
#include "support.h"

static _Atomic int background_syncs, failing_sync;

/* The last request to drop a whole file from the page cache. */
static _Atomic int evicted_fd = -1, syncs_before_eviction;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker's names */
int __wrap_fdatasync(int fd);
int __wrap_fdatasync(int fd) {
  (void)fd;
  errno = EIO;
  return ++background_syncs == failing_sync ? -1 : 0;
}

int __wrap_posix_fadvise(int fd, off_t offset, off_t size, int advice);
int __wrap_posix_fadvise(int fd, off_t offset, off_t size, int advice) {
  if (advice == POSIX_FADV_DONTNEED && !offset && !size) {
    evicted_fd = fd;
    syncs_before_eviction = background_syncs;
  }
  return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

enum { SIZE = 40 << 20 };

static tfckpt_status save_large(const char *path, const tfckpt_write_options *options) {
  tfckpt_input input = {.name = "t", .dtype = TFCKPT_UINT8, SHAPE(SIZE), .data = calloc(SIZE, 1)};
  tfckpt_source *arrays;
  assert_ok(tfckpt_open_arrays(&input, 1, &arrays, ERR));
  tfckpt_status st = tfckpt_write(arrays, path, options, ERR);
  tfckpt_close(arrays);
  free((void *)input.data);
  return st;
}

/* The system reports a failed write-back once, to whichever sync comes first. */
static void a_failure_that_only_the_background_saw_fails_the_write(void **state) {
  (void)state;
  failing_sync = 1;
  assert_fails(save_large("m.safetensors", NULL), TFCKPT_IO, "Input/output error");
  assert_string_equal(list_folder("."), "");
  assert_ok(save_large("m.safetensors", NULL));
}

static void a_temporary_file_is_not_synced(void **state) {
  (void)state;
  tfckpt_source *source;
  failing_sync = 0;
  assert_ok(save_large("m.npz", &(tfckpt_write_options){.layout = "deflate"}));
  assert_ok(tfckpt_open("m.npz", NULL, &source, ERR));
  background_syncs = 0;
  /* Reading backwards makes it inflate the member into one. */
  for (int64_t start = SIZE - 1; start > 0; start -= SIZE / 8) {
    tfckpt_array array = {.tensor = tfckpt_tensor_at(source, 0),
                          .slice = &(tfckpt_extent){start, 1}};
    assert_ok(tfckpt_load(source, &array, 1, NULL, ERR));
    tfckpt_memory_release(array.memory);
  }
  tfckpt_close(source);
  assert_int_equal(background_syncs, 0);
}

/* Writes enough to start one background sync, and waits for it. */
static void write_and_sync(tfckpt_output *output, uint64_t offset) {
  static char zeros[8 * TFCKPT_MIB];
  assert_ok(tfckpt_output_write(output, offset, zeros, sizeof zeros, ERR));
  assert_ok(tfckpt_output_sync(output, ERR));
}

/* It watches the call, since what then stays in the cache is up to the file system. */
static void past_its_first_gib_a_file_leaves_the_page_cache(void **state) {
  (void)state;
  tfckpt_output output = {.path = "sparse", .final_path = "sparse", .durable = true};
  background_syncs = failing_sync = 0;
  assert_ok(tfckpt_output_create(&output, ERR));
  write_and_sync(&output, TFCKPT_GIB - 8 * TFCKPT_MIB);
  assert_int_equal(background_syncs, 1);
  assert_int_equal(evicted_fd, -1);

  write_and_sync(&output, TFCKPT_GIB + TFCKPT_MIB);
  assert_int_equal(evicted_fd, output.fd);
  assert_int_equal(syncs_before_eviction, 2); /* pages that are not yet synced would stay */
  tfckpt_output_close(&output);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      test_in_folder(a_failure_that_only_the_background_saw_fails_the_write),
      test_in_folder(a_temporary_file_is_not_synced),
      test_in_folder(past_its_first_gib_a_file_leaves_the_page_cache)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
