/* What every C test uses. */
#ifndef TFCKPT_TESTS_SUPPORT_H
#define TFCKPT_TESTS_SUPPORT_H

/* clang-format off */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <cmocka.h>
/* clang-format on */

#include "base/bytes.h"
#include "tfckpt.h"

/* The error that calls under test fill. */
extern tfckpt_error test_error;
#define ERR (&test_error)

/* Analysers cannot tell that cmocka's failures do not return. */
__attribute__((noreturn)) void fail_at(const char *file, int line, const char *call,
                                       const char *what);

#define assert_ok(call) ((call) ? fail_at(__FILE__, __LINE__, #call, "failed") : (void)0)

/* The call fails with this status, and a message that has these words in it. */
#define assert_fails(call, status, words)                                               \
  ((call) != (status) || !strstr(test_error.message, (words))                           \
       ? fail_at(__FILE__, __LINE__, #call, "did not fail as " #status " with " #words) \
       : (void)0)

/* A test that runs with an empty folder of its own as the current one. */
#define test_in_folder(test) cmocka_unit_test_setup_teardown(test, enter_new_folder, remove_folder)
int enter_new_folder(void **state);
int remove_folder(void **state);
int remove_tree(const char *path);

/* Free the result with tfckpt_buffer_free. */
tfckpt_buffer read_file(const char *path);
void write_file(const char *path, const void *data, size_t size);

/* The names in a folder, hidden ones too, sorted and joined by spaces; good until the next call. */
const char *list_folder(const char *folder);

/* Seeded random numbers: the state is the seed. */
static inline uint64_t random_next(uint64_t *state) {
  return tfckpt_mix(*state += 0x9e3779b97f4a7c15);
}
static inline int64_t random_between(uint64_t *state, int64_t least, int64_t most) {
  return least + (int64_t)(random_next(state) % (uint64_t)(most - least + 1));
}
void random_fill(uint64_t *state, void *bytes, size_t size);

#define SHAPE(...)                                                                         \
  .rank = sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), .shape = (const int64_t[]) { \
    __VA_ARGS__                                                                            \
  }

#endif
