/* The system reports a failed write-back once, to whichever sync comes first. */
#include <errno.h>
#include <stdatomic.h>

#include "support.h"

static _Atomic int background_syncs, failing_sync;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker's names */
int __wrap_fdatasync(int fd);
int __wrap_fdatasync(int fd) {
  (void)fd;
  errno = EIO;
  return ++background_syncs == failing_sync ? -1 : 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static tfckpt_status save_large(const char *path) {
  enum { SIZE = 40 << 20 };
  tfckpt_input input = {.name = "t", .dtype = TFCKPT_UINT8, SHAPE(SIZE), .data = calloc(SIZE, 1)};
  tfckpt_source *arrays;
  assert_ok(tfckpt_open_arrays(&input, 1, &arrays, ERR));
  tfckpt_status st = tfckpt_write(arrays, path, NULL, ERR);
  tfckpt_close(arrays);
  free((void *)input.data);
  return st;
}

static void a_failure_that_only_the_background_saw_fails_the_write(void **state) {
  (void)state;
  failing_sync = 1;
  assert_fails(save_large("m.safetensors"), TFCKPT_IO, "Input/output error");
  assert_string_equal(list_folder("."), "");
  assert_ok(save_large("m.safetensors"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      test_in_folder(a_failure_that_only_the_background_saw_fails_the_write)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
