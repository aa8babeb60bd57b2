/* Fails each allocation of each job in turn. The linker sends the library's calls here. Arenas
 * count as allocators too, since any of their calls could be the one that needs a new block. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/arena.h"
#include "workloads.h"

#define NEVER INT64_MAX

static _Atomic int64_t calls, first_failure = NEVER, last_failure, mapped_pages;

static bool must_fail(void) {
  int64_t call = calls++;
  if (call < first_failure || call > last_failure) return false;
  errno = ENOMEM;
  return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,bugprone-macro-parentheses) */
#define WRAP(type, name, parameters) \
  type __real_##name parameters;     \
  type __wrap_##name parameters;     \
  type __wrap_##name parameters
#define FALLIBLE(type, name, parameters, arguments, failure) \
  WRAP(type, name, parameters) {                             \
    return must_fail() ? failure : __real_##name arguments;  \
  }

/* clang-format off */
FALLIBLE(void *, malloc, (size_t size), (size), NULL)
FALLIBLE(void *, calloc, (size_t count, size_t size), (count, size), NULL)
FALLIBLE(void *, realloc, (void *old, size_t size), (old, size), NULL)
FALLIBLE(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size), NULL)
FALLIBLE(char *, strdup, (const char *text), (text), NULL)
FALLIBLE(char *, strndup, (const char *text, size_t size), (text, size), NULL)
FALLIBLE(int, pthread_create, (pthread_t *id, const pthread_attr_t *how, void *(*f)(void *), void *x),
         (id, how, f, x), EAGAIN)
FALLIBLE(void *, tfckpt_arena_alloc, (tfckpt_arena *a, size_t n, size_t size), (a, n, size), NULL)
FALLIBLE(void *, tfckpt_arena_zeroed, (tfckpt_arena *a, size_t n, size_t size), (a, n, size), NULL)
FALLIBLE(void *, tfckpt_arena_copy, (tfckpt_arena *a, const void *items, size_t n, size_t size),
         (a, items, n, size), NULL)
FALLIBLE(char *, tfckpt_arena_string, (tfckpt_arena *a, tfckpt_bytes bytes), (a, bytes), NULL)
FALLIBLE(char *, tfckpt_arena_join, (tfckpt_arena *a, const char *const *texts), (a, texts), NULL)
/* clang-format on */

WRAP(char *, tfckpt_arena_printf, (tfckpt_arena * arena, const char *format, ...)) {
  char text[4096];
  va_list args;
  va_start(args, format);
  vsnprintf(text, sizeof text, format, args);
  va_end(args);
  return __wrap_tfckpt_arena_string(arena, tfckpt_text(text));
}

/* Mappings are counted, because LeakSanitizer does not see them. */
static int64_t pages_in(size_t size) {
  return (int64_t)tfckpt_divide_up(size, 4096);
}

WRAP(void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset)) {
  void *pages = must_fail() ? MAP_FAILED : __real_mmap(at, size, access, flags, fd, offset);
  if (pages != MAP_FAILED) mapped_pages += pages_in(size);
  return pages;
}

WRAP(int, munmap, (void *at, size_t size)) {
  mapped_pages -= pages_in(size);
  return __real_munmap(at, size);
}

/* Thousands of runs need not wait for the disk. */
WRAP(int, fsync, (int fd)) {
  return fd < 0 ? -1 : 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*,bugprone-macro-parentheses) */

typedef struct outcome {
  tfckpt_status status;
  attempt result;
  int64_t calls;
  uint64_t files_before, files_after;
  bool leaked;
} outcome;

static outcome run_failing(const workload *work, int64_t first, int64_t last) {
  outcome got = {.result.run.threads = 2};
  reset_output(work);
  got.files_before = digest_output();
  size_t descriptors = strlen(list_folder("/proc/self/fd"));
  mapped_pages = calls = 0;
  last_failure = last;
  first_failure = first;
  got.status = work->job(work, &got.result);
  first_failure = NEVER;
  got.calls = calls;
  got.leaked = mapped_pages || strlen(list_folder("/proc/self/fd")) != descriptors;
  got.files_after = digest_output();
  return got;
}

static const char *fault_in(const outcome *got, const outcome *right) {
  if (got->leaked) return "a mapping or a descriptor leaked";
  if (!got->status)
    return got->result.digest == right->result.digest && got->files_after == right->files_after
               ? NULL
               : "it succeeded with another result";
  if (got->status != TFCKPT_NO_MEMORY) return "it failed with another status";
  /* Two jobs have a step after publishing, and say so if only that one fails. */
  const char *message = got->result.err.message;
  if (strstr(message, " was written, but ") || strstr(message, " is complete, but ")) return NULL;
  return got->files_after == got->files_before ? NULL : "it failed, and changed the files";
}

/* Returns the number of faults. Memory runs out for one call, and then for good. */
static int fail_each_allocation(const workload *work) {
  const outcome right = run_failing(work, NEVER, NEVER);
  if (right.status) fail_msg("%s: %s", work->name, right.result.err.message);
  int faults = 0, refusals = 0;
  for (int64_t run = 0; run < 2 * right.calls; run++) {
    int64_t call = run / 2;
    outcome got = run_failing(work, call, run % 2 ? NEVER : call);
    const char *fault = fault_in(&got, &right);
    refusals += got.status == TFCKPT_NO_MEMORY;
    faults += fault != NULL;
    if (fault)
      print_error("%s, %s allocation %" PRId64 ": %s (%s)\n", work->name, run % 2 ? "from" : "at",
                  call, fault, got.result.err.message);
  }
  assert_true(refusals > 0);
  return faults;
}

static void every_job_survives_each_failed_allocation(void **state) {
  (void)state;
  int faults = 0;
  make_inputs(6);
  for (const workload *work = workloads; work->name; work++) faults += fail_each_allocation(work);
  assert_int_equal(faults, 0);
}

/* Only a large job starts threads and maps its memory. */
static void so_does_a_load_on_several_threads(void **state) {
  (void)state;
  make_inputs(40000);
  assert_string_equal(workloads->name, "load v2");
  assert_int_equal(fail_each_allocation(workloads), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      test_in_folder(every_job_survives_each_failed_allocation),
      test_in_folder(so_does_a_load_on_several_threads),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
