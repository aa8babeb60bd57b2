/* What the drivers that call the library share. Any failure ends the driver. */
#ifndef BENCH_LIBRARY_H
#define BENCH_LIBRARY_H

#include <tfckpt.h>

#include "driver.h"

static tfckpt_error bench_error;

/* For a call that was given `&bench_error`. */
static inline void bench_check(tfckpt_status status) {
  bench_require(status == TFCKPT_OK, bench_error.message);
}

static inline tfckpt_source *bench_open(const char *path, tfckpt_open_options options) {
  tfckpt_source *source = NULL;
  bench_check(tfckpt_open(path, &options, &source, &bench_error));
  return source;
}

/* Loads every tensor, in catalogue order. Undo with bench_release. */
static inline tfckpt_array *bench_load(tfckpt_source *source, bool borrow) {
  tfckpt_array *arrays = NULL;
  bench_check(
      tfckpt_load_all(source, &(tfckpt_load_options){.borrow = borrow}, &arrays, &bench_error));
  return arrays;
}

static inline void bench_release(tfckpt_array *arrays, size_t count) {
  for (size_t i = 0; i < count; i++) tfckpt_memory_release(arrays[i].memory);
  tfckpt_free(arrays);
}

#endif
