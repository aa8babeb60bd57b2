#include "jobs/aggregate/totals.h"

#include <float.h>
#include <math.h>

#include "base/number.h"
#include "base/system.h"
#include "tensor/cast.h"

/* Values of other dtypes than float32 pass through their wide form this many at a time. */
enum { BLOCK = 512 };

typedef struct pair {
  double sum, error;
} pair;

typedef struct integer {
  uint64_t low, high; /* two's complement */
} integer;

typedef union block {
  double singles[BLOCK];
  pair pairs[BLOCK];
  integer integers[BLOCK];
} block;

/* Without their signs, floats order as their bits do, with infinity and NaN last. */
TFCKPT_VECTORIZED static float peak_of_floats(const char *values, size_t count) {
  int32_t peak = 0;
  for (size_t i = 0; i < count; i++) {
    int32_t bits = (int32_t)(tfckpt_load32(values + i * sizeof(float)) & INT32_MAX);
    peak = TFCKPT_MAX(peak, bits);
  }
  float value;
  memcpy(&value, &peak, sizeof value);
  return isfinite(value) ? value : INFINITY;
}

TFCKPT_VECTORIZED static double peak_of_doubles(const void *values, size_t count) {
  int64_t peak = 0;
  for (size_t i = 0; i < count; i++) {
    int64_t bits = (int64_t)(tfckpt_load64((const char *)values + i * sizeof(double)) & INT64_MAX);
    peak = TFCKPT_MAX(peak, bits);
  }
  double value;
  memcpy(&value, &peak, sizeof value);
  return isfinite(value) ? value : INFINITY;
}

static double peak_of_integers(const integer *totals, size_t count) {
  double high = 0;
  for (size_t i = 0; i < count; i++) high = fmax(high, fabs((double)(int64_t)totals[i].high));
  return (high + 1) * 0x1p64;
}

double tfckpt_addends_peak(tfckpt_addends addends) {
  size_t count = addends.count;
  if (!tfckpt_is_float(addends.dtype))
    return peak_of_integers(addends.data, addends.are_totals ? count : 0);
  if (addends.are_totals)
    return peak_of_doubles(addends.data, count * tfckpt_total_parts(addends.dtype));
  if (addends.dtype == TFCKPT_FLOAT32) return peak_of_floats(addends.data, count);
  if (addends.dtype == TFCKPT_FLOAT64) return peak_of_doubles(addends.data, count);
  double peak = 0, wide[BLOCK];
  for (size_t done = 0; done < count; done += BLOCK) {
    tfckpt_addends part = tfckpt_addends_part(addends, done, TFCKPT_MIN(count - done, BLOCK));
    tfckpt_widen(part.dtype, part.data, part.count, wide);
    peak = fmax(peak, peak_of_doubles(wide, part.count));
  }
  return peak;
}

double tfckpt_total_limit(tfckpt_dtype dtype) {
  return tfckpt_is_float(dtype) ? DBL_MAX : 0x1p126;
}

TFCKPT_VECTORIZED static void add_floats(const char *restrict values, size_t count, double weight,
                                         double *restrict totals) {
  for (size_t i = 0; i < count; i++) {
    float value;
    memcpy(&value, values + i * sizeof value, sizeof value);
    totals[i] += weight * value;
  }
}

/* Makes a total of each value. */
TFCKPT_VECTORIZED static void lift(tfckpt_addends values, double weight, block *restrict out) {
  if (tfckpt_is_float(values.dtype)) {
    double wide[BLOCK];
    tfckpt_widen(values.dtype, values.data, values.count, wide);
    if (values.dtype == TFCKPT_FLOAT64)
      for (size_t i = 0; i < values.count; i++) out->pairs[i] = (pair){weight * wide[i], 0};
    else
      for (size_t i = 0; i < values.count; i++) out->singles[i] = weight * wide[i];
    return;
  }
  int64_t wide[BLOCK];
  uint64_t sign = values.dtype == TFCKPT_UINT64 ? 0 : UINT64_MAX;
  tfckpt_widen_integers(values.dtype, values.data, values.count, wide);
  for (size_t i = 0; i < values.count; i++)
    out->integers[i] = (integer){(uint64_t)wide[i], wide[i] < 0 ? sign : 0};
}

TFCKPT_INLINE double add_single(double a, double b) {
  return a + b;
}

/* Knuth's two-sum gives exactly what the addition rounded away. */
TFCKPT_INLINE pair add_pair(pair a, pair b) {
  double sum = a.sum + b.sum, from_b = sum - a.sum;
  return (pair){sum, a.error + b.error + ((a.sum - (sum - from_b)) + (b.sum - from_b))};
}

TFCKPT_INLINE integer add_integer(integer a, integer b) {
  uint64_t low = a.low + b.low;
  return (integer){low, a.high + b.high + (low < a.low)};
}

#define ADD_EACH(type, add)                                                                    \
  if (places)                                                                                  \
    for (size_t i = 0; i < count; i++)                                                         \
      ((type *)totals)[places[i]] = add(((type *)totals)[places[i]], ((const type *)from)[i]); \
  else                                                                                         \
    for (size_t i = 0; i < count; i++)                                                         \
    ((type *)totals)[i] = add(((type *)totals)[i], ((const type *)from)[i])

TFCKPT_VECTORIZED static void add_totals(tfckpt_dtype dtype, const void *restrict from,
                                         size_t count, const uint32_t *places,
                                         void *restrict totals) {
  if (dtype == TFCKPT_FLOAT64) {
    ADD_EACH(pair, add_pair);
  } else if (tfckpt_is_float(dtype)) {
    ADD_EACH(double, add_single);
  } else {
    ADD_EACH(integer, add_integer);
  }
}

void tfckpt_totals_add(tfckpt_addends addends, double weight, const uint32_t *places,
                       void *totals) {
  tfckpt_dtype dtype = addends.dtype;
  if (addends.are_totals) {
    add_totals(dtype, addends.data, addends.count, places, totals);
    return;
  }
  if (dtype == TFCKPT_FLOAT32 && !places) {
    add_floats(addends.data, addends.count, weight, totals);
    return;
  }
  block lifted;
  for (size_t done = 0; done < addends.count; done += BLOCK) {
    size_t count = TFCKPT_MIN(addends.count - done, BLOCK);
    lift(tfckpt_addends_part(addends, done, count), weight, &lifted);
    add_totals(dtype, &lifted, count, places ? places + done : NULL,
               (char *)totals + (places ? 0 : done * tfckpt_total_size(dtype)));
  }
}

static bool round_floats(tfckpt_addends totals, double divisor, tfckpt_dtype to, void *out) {
  const pair *pairs = totals.data;
  const double *singles = totals.data;
  double wide[BLOCK];
  tfckpt_cast_losses losses = {0};
  if (totals.dtype == TFCKPT_FLOAT64)
    for (size_t i = 0; i < totals.count; i++) wide[i] = (pairs[i].sum + pairs[i].error) / divisor;
  else
    for (size_t i = 0; i < totals.count; i++) wide[i] = singles[i] / divisor;
  tfckpt_cast(TFCKPT_FLOAT64, wide, to, out, totals.count, false, &losses);
  return !losses.overflows && isfinite(peak_of_doubles(wide, totals.count));
}

static bool round_integers(tfckpt_addends totals, tfckpt_dtype to, void *out) {
  const integer *integers = totals.data;
  uint64_t wide[BLOCK], sign = to == TFCKPT_UINT64 ? 0 : UINT64_MAX;
  tfckpt_cast_losses losses = {0};
  for (size_t i = 0; i < totals.count; i++) {
    wide[i] = integers[i].low;
    losses.overflows += integers[i].high != (wide[i] > INT64_MAX ? sign : 0);
  }
  tfckpt_cast(sign ? TFCKPT_INT64 : TFCKPT_UINT64, wide, to, out, totals.count, false, &losses);
  return !losses.overflows;
}

bool tfckpt_totals_round(tfckpt_addends totals, double divisor, tfckpt_dtype to, void *out) {
  bool fit = true;
  for (size_t done = 0; fit && done < totals.count; done += BLOCK) {
    tfckpt_addends part = tfckpt_addends_part(totals, done, TFCKPT_MIN(totals.count - done, BLOCK));
    void *at = (char *)out + done * tfckpt_dtype_size(to);
    fit = tfckpt_is_float(to) ? round_floats(part, divisor, to, at) : round_integers(part, to, at);
  }
  return fit;
}
