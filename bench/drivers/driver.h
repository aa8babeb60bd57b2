/* A driver does its work once for each line that the harness sends, and answers with the time:
 *
 *     while (bench_start()) {
 *       work();
 *       bench_stop();
 *       clean_up();
 *     }
 */
#ifndef BENCH_DRIVER_H
#define BENCH_DRIVER_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tfckpt.h>
#include <time.h>

static tfckpt_error bench_error;
static double bench_began, bench_took;

static inline double bench_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Answers only now, so that this driver is idle while the next contestant runs. */
static inline bool bench_start(void) {
  printf("%.9f\n", bench_took);
  fflush(stdout);
  if (getchar() == EOF) return false;
  bench_began = bench_now();
  return true;
}

static inline void bench_stop(void) {
  bench_took = bench_now() - bench_began;
}

static inline void bench_require(bool condition, const char *complaint) {
  if (condition) return;
  fprintf(stderr, "%s\n", complaint);
  exit(EXIT_FAILURE);
}

/* For a library call that was given `&bench_error`. */
static inline void bench_check(tfckpt_status status) {
  bench_require(status == TFCKPT_OK, bench_error.message);
}

static inline void *bench_allocate(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  bench_require(memory != NULL, "out of memory");
  return memory;
}

static inline bool bench_flag(int argc, char **argv, const char *flag) {
  for (int i = 1; i < argc; i++)
    if (strcmp(argv[i], flag) == 0) return true;
  return false;
}

/* Loads every tensor, in catalogue order. Undo with bench_release. */
static inline tfckpt_array *bench_load(tfckpt_source *source, bool borrow) {
  size_t count = tfckpt_tensor_count(source);
  tfckpt_array *arrays = bench_allocate(count, sizeof *arrays);
  for (size_t i = 0; i < count; i++) arrays[i].tensor = tfckpt_tensor_at(source, i);
  tfckpt_load_options options = {.borrow = borrow};
  bench_check(tfckpt_load(source, arrays, count, &options, &bench_error));
  return arrays;
}

static inline void bench_release(tfckpt_array *arrays, size_t count) {
  for (size_t i = 0; i < count; i++) tfckpt_memory_release(arrays[i].memory);
  free(arrays);
}

#endif
