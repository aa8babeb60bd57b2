/* Histograms that need no first pass to find the range. Bins are a power of two wide and start at
 * multiples of their width, so two histograms merge exactly, and in any order. */
#ifndef TFCKPT_JOBS_STATS_HISTOGRAM_H
#define TFCKPT_JOBS_STATS_HISTOGRAM_H

#include <math.h>

#include "base/number.h"

enum { TFCKPT_MAX_BINS = 64 };

typedef struct tfckpt_histogram {
  uint64_t *bins; /* the caller's: room for `limit` */
  int limit;      /* from 2 to TFCKPT_MAX_BINS */
  int count;      /* of the bins in use; 0 at first */
  int exponent;   /* of their width */
  int64_t first;  /* where the first starts, in widths */
} tfckpt_histogram;

/* The bin of a value, counted from 0. `scale` is 1 over the width. */
static inline int64_t tfckpt_bin_of(double value, double scale) {
  int64_t bin = (int64_t)floor(value * scale);
  return bin - ((bin == 0) & (value < 0)); /* the product may have underflowed */
}

/* Sets up the narrowest empty bins that hold the range. With `whole`, they are at least 1 wide. */
void tfckpt_histogram_frame(tfckpt_histogram *histogram, double min, double max, bool whole);

void tfckpt_histogram_merge(tfckpt_histogram *all, const tfckpt_histogram *part);

#endif
