/* The statistics of a block of numbers that is in cache, and of several blocks together. */
#ifndef TFCKPT_JOBS_STATS_DISTRIBUTION_H
#define TFCKPT_JOBS_STATS_DISTRIBUTION_H

#include "jobs/stats/histogram.h"
#include "tensor/dtype.h"

enum { TFCKPT_DISTRIBUTION_BLOCK = 65536 };

/* Of finite values. Merging rounds, so its order must be fixed. */
typedef struct tfckpt_moments {
  uint64_t count;
  double mean, std;
} tfckpt_moments;

void tfckpt_moments_merge(tfckpt_moments *all, tfckpt_moments part);

/* The rest, which merges exactly. Set the histogram's `bins` and `limit`, and zero all else. */
typedef struct tfckpt_distribution {
  uint64_t zeros, nans, infinities;
  double min, max; /* once the histogram has bins */
  tfckpt_histogram histogram;
} tfckpt_distribution;

void tfckpt_distribution_merge(tfckpt_distribution *all, const tfckpt_distribution *part);

/* Fills an empty distribution from a block of up to TFCKPT_DISTRIBUTION_BLOCK values, of any dtype
 * that has them. `room` is for twice as many doubles. */
tfckpt_moments tfckpt_distribution_of(tfckpt_dtype dtype, const void *values, size_t count,
                                      double *room, tfckpt_distribution *out);

#endif
