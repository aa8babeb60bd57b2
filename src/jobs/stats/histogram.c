#include "jobs/stats/histogram.h"

#include <float.h>

static int exponent_of(double value) {
  return value >= DBL_MIN ? ilogb(value) : DBL_MIN_EXP - 1;
}

/* The bin that holds bin `bin` once bins are 2^`shift` times as wide. */
static int64_t coarsen(int64_t bin, int shift) {
  return bin >> TFCKPT_MIN(shift, 63);
}

static void set_frame(tfckpt_histogram *histogram, int exponent, int64_t first, int64_t last) {
  for (; last - first >= histogram->limit; exponent++) {
    first = coarsen(first, 1);
    last = coarsen(last, 1);
  }
  histogram->exponent = exponent;
  histogram->first = first;
  histogram->count = (int)(last - first + 1);
  memset(histogram->bins, 0, (size_t)histogram->count * sizeof *histogram->bins);
}

void tfckpt_histogram_frame(tfckpt_histogram *histogram, double min, double max, bool whole) {
  enum { TOO_FINE = 7 }; /* a range is more than TFCKPT_MAX_BINS of its 2^-7th part */
  int last_place = exponent_of(TFCKPT_MAX(-min, max)) - (DBL_MANT_DIG - 1);
  int exponent = TFCKPT_MAX(exponent_of(max / 2 - min / 2) - TOO_FINE, last_place);
  exponent = TFCKPT_MAX(exponent, whole ? 0 : DBL_MIN_EXP - 1);
  double scale = ldexp(1, -exponent);
  set_frame(histogram, exponent, tfckpt_bin_of(min, scale), tfckpt_bin_of(max, scale));
}

static int64_t bin_at(const tfckpt_histogram *histogram, int index, int exponent) {
  return coarsen(histogram->first + index, exponent - histogram->exponent);
}

static void pour(tfckpt_histogram *all, const tfckpt_histogram *part) {
  for (int i = 0; i < part->count; i++)
    all->bins[bin_at(part, i, all->exponent) - all->first] += part->bins[i];
}

void tfckpt_histogram_merge(tfckpt_histogram *all, const tfckpt_histogram *part) {
  if (!part->count) return;
  uint64_t bins[TFCKPT_MAX_BINS];
  tfckpt_histogram before = *all;
  before.bins = memcpy(bins, all->bins, (size_t)all->count * sizeof *bins);
  const tfckpt_histogram *other = before.count ? &before : part;
  int exponent = TFCKPT_MAX(part->exponent, other->exponent);
  set_frame(all, exponent, TFCKPT_MIN(bin_at(part, 0, exponent), bin_at(other, 0, exponent)),
            TFCKPT_MAX(bin_at(part, part->count - 1, exponent),
                       bin_at(other, other->count - 1, exponent)));
  pour(all, &before);
  pour(all, part);
}
