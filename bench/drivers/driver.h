/* A driver does its work once for each line that the harness sends. It answers with the time, and
 * with a tally of the result that the harness compares with the other contestants':
 *
 *     while (bench_start()) {
 *       work();
 *       bench_stop();
 *       bench_tally = look_at_the_result();
 *       clean_up();
 *     }
 */
#ifndef BENCH_DRIVER_H
#define BENCH_DRIVER_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double bench_began, bench_took, bench_tally;

static inline double bench_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Answers only now, so that this driver is idle while the next contestant runs. */
static inline bool bench_start(void) {
  printf("%.9f %.17g\n", bench_took, bench_tally);
  fflush(stdout);
  if (getchar() == EOF) return false;
  bench_tally = 0;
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

static inline void *bench_allocate(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  bench_require(memory != NULL, "out of memory");
  return memory;
}

static inline bool bench_is(const char *text, const char *word) {
  return strcmp(text, word) == 0;
}

#endif
