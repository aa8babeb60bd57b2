/* The wide numbers in which values are added up. The total of a float64 is two float64: a sum, and
 * the sum of its rounding errors. That of any other float is one float64. That of an integer is two
 * int64: the low and the high half of 128 bits. */
#ifndef TFCKPT_JOBS_AGGREGATE_TOTALS_H
#define TFCKPT_JOBS_AGGREGATE_TOTALS_H

#include "tensor/dtype.h"

static inline bool tfckpt_is_float(tfckpt_dtype dtype) {
  return tfckpt_dtype_describe(dtype)->kind == TFCKPT_KIND_FLOAT;
}

/* For values of `dtype`: what their totals are made of, how many of those, and their bytes. */
static inline tfckpt_dtype tfckpt_total_dtype(tfckpt_dtype dtype) {
  return tfckpt_is_float(dtype) ? TFCKPT_FLOAT64 : TFCKPT_INT64;
}
static inline size_t tfckpt_total_parts(tfckpt_dtype dtype) {
  return tfckpt_is_float(dtype) && dtype != TFCKPT_FLOAT64 ? 1 : 2;
}
static inline size_t tfckpt_total_size(tfckpt_dtype dtype) {
  return tfckpt_total_parts(dtype) * sizeof(int64_t);
}

/* Values of `dtype`, at any address, or totals of such values. */
typedef struct tfckpt_addends {
  tfckpt_dtype dtype;
  bool are_totals;
  const void *data;
  size_t count;
} tfckpt_addends;

static inline tfckpt_addends tfckpt_addends_part(tfckpt_addends all, size_t first, size_t count) {
  size_t size = all.are_totals ? tfckpt_total_size(all.dtype) : tfckpt_dtype_size(all.dtype);
  return (tfckpt_addends){all.dtype, all.are_totals, (const char *)all.data + first * size, count};
}

/* No addend's magnitude is above this. Infinity if one is not finite. */
double tfckpt_addends_peak(tfckpt_addends addends);

/* The magnitude that totals of this dtype can hold. */
double tfckpt_total_limit(tfckpt_dtype dtype);

/* Adds addend i to total `places[i]`, or with NULL to total i. Float values are multiplied by
 * `weight` first. */
void tfckpt_totals_add(tfckpt_addends addends, double weight, const uint32_t *places, void *totals);

/* Rounds totals to `to`, a dtype of their own kind. Floats are divided by `divisor` first. False if
 * one does not fit. */
bool tfckpt_totals_round(tfckpt_addends totals, double divisor, tfckpt_dtype to, void *out);

#endif
