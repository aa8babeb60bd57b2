#include "jobs/diff/values.h"

#include <float.h>
#include <math.h>

#include "base/bytes.h"
#include "tensor/cast.h"
#include "tensor/float_bits.h"

enum { BLOCK = 1024, SCREEN = 128 };

typedef struct comparing {
  tfckpt_deviation found;
  tfckpt_tolerance tolerance;
  const tfckpt_deviation *known;
  uint64_t offset; /* of the current block */
} comparing;

static void count_differing(comparing *job, size_t i) {
  if (!job->found.differing++) job->found.first_at = job->offset + i;
}

static double allowance(tfckpt_tolerance tolerance, double magnitude) {
  return tolerance.absolute + tolerance.relative * magnitude;
}

static void note_relative(comparing *job, size_t i, double distance, double magnitude) {
  tfckpt_deviation *found = &job->found;
  if (magnitude == 0 || distance <= found->max_rel * magnitude) return;
  double relative = distance / magnitude;
  if (relative <= found->max_rel) return;
  found->max_rel = relative;
  found->max_rel_at = job->offset + i;
}

static void note_finite(comparing *job, size_t i, double distance, double magnitude) {
  if (distance > allowance(job->tolerance, magnitude)) count_differing(job, i);
  if (distance > job->found.max_abs) {
    job->found.max_abs = distance;
    job->found.max_abs_at = job->offset + i;
  }
  note_relative(job, i, distance, magnitude);
}

/* At least one of the two is NaN or infinite. */
static void note_special(comparing *job, size_t i, double a, double b, bool same) {
  if (same || (isnan(a) && isnan(b))) return;
  count_differing(job, i);
  job->found.new_nans += isnan(b) != 0;
  job->found.gone_nans += isnan(a) != 0;
  job->found.new_infinities += isinf(b) && !isinf(a);
  job->found.gone_infinities += isinf(a) && !isinf(b);
}

/* ---- Real numbers, as doubles if `wide` and otherwise as floats ---- */

TFCKPT_INLINE double real_at(const void *values, bool wide, size_t i) {
  return wide ? tfckpt_double_at(values, i) : tfckpt_float_at(values, i);
}

static bool pass_over(comparing *job, bool notable, uint64_t differing) {
  if (notable || (differing && !job->found.differing)) return false;
  job->found.differing += differing;
  return true;
}

/* Nearly all runs hold no new peak and nothing but finite numbers, and so only need counting,
 * which vectors do. Returns false, having counted nothing, for any other. */
TFCKPT_INLINE bool screen(comparing *job, const void *a, const void *b, bool wide, size_t start,
                          size_t end) {
  double max_abs = TFCKPT_MIN(job->found.max_abs, DBL_MAX), max_rel = job->found.max_rel;
  tfckpt_tolerance tolerance = job->tolerance;
  int64_t differing = 0, notable = 0;
  for (size_t i = start; i < end; i++) {
    double distance = fabs(real_at(a, wide, i) - real_at(b, wide, i));
    double magnitude = fabs(real_at(b, wide, i));
    differing -= -(int64_t)(distance > allowance(tolerance, magnitude));
    notable |= -(int64_t) !(distance <= max_abs) |
               (-(int64_t)(distance > max_rel * magnitude) & -(int64_t)(magnitude != 0));
  }
  return pass_over(job, notable, (uint64_t)differing);
}

TFCKPT_INLINE float just_below(double peak) {
  return (float)(TFCKPT_MIN(peak, FLT_MAX) * (1 - 0x1p-20));
}

/* The same in float arithmetic, which is twice as wide. That rounds, so it cannot judge tolerances,
 * and it gives up on whatever comes near a peak. */
TFCKPT_INLINE bool screen_floats(comparing *job, const void *a, const void *b, size_t start,
                                 size_t end) {
  if (job->tolerance.absolute != 0 || job->tolerance.relative != 0) return false;
  float max_abs = just_below(TFCKPT_MAX(job->found.max_abs, job->known->max_abs)),
        max_rel = just_below(TFCKPT_MAX(job->found.max_rel, job->known->max_rel));
  uint32_t differing = 0, notable = 0;
  for (size_t i = start; i < end; i++) {
    float distance = fabsf(tfckpt_float_at(a, i) - tfckpt_float_at(b, i));
    float magnitude = fabsf(tfckpt_float_at(b, i));
    differing += distance != 0;
    notable |= (!(distance <= max_abs)) |
               ((distance >= max_rel * magnitude) & (distance != 0) & (magnitude != 0));
  }
  return pass_over(job, notable, differing);
}

TFCKPT_INLINE void compare_each(comparing *job, const void *a, const void *b, bool wide,
                                size_t count) {
  for (size_t start = 0, end; start < count; start = end) {
    end = TFCKPT_MIN(start + SCREEN, count);
    if ((!wide && screen_floats(job, a, b, start, end)) || screen(job, a, b, wide, start, end))
      continue;
    for (size_t i = start; i < end; i++) {
      double x = real_at(a, wide, i), y = real_at(b, wide, i);
      if (isfinite(x) && isfinite(y))
        note_finite(job, i, fabs(x - y), fabs(y));
      else
        note_special(job, i, x, y, x == y);
    }
  }
}

static bool fits_float(tfckpt_dtype dtype) {
  return dtype == TFCKPT_FLOAT32 || tfckpt_dtype_size(dtype) <= 2;
}

static const void *as_dtype(tfckpt_dtype from, const void *values, size_t count, tfckpt_dtype to,
                            void *room) {
  if (from == to) return values;
  tfckpt_cast(from, values, to, room, count, false, NULL);
  return room;
}

TFCKPT_VECTORIZED static void compare_reals(comparing *job, tfckpt_dtype a_dtype, const void *a,
                                            tfckpt_dtype b_dtype, const void *b, size_t count) {
  double a_room[BLOCK], b_room[BLOCK];
  tfckpt_dtype common =
      fits_float(a_dtype) && fits_float(b_dtype) ? TFCKPT_FLOAT32 : TFCKPT_FLOAT64;
  a = as_dtype(a_dtype, a, count, common, a_room);
  b = as_dtype(b_dtype, b, count, common, b_room);
  if (common == TFCKPT_FLOAT64)
    compare_each(job, a, b, true, count);
  else
    compare_each(job, a, b, false, count);
}

/* ---- Other kinds ---- */

/* A number that is NaN or infinite as a complex one is. */
static double class_of(const double *parts) {
  return isnan(parts[0]) || isnan(parts[1]) ? NAN : fmax(fabs(parts[0]), fabs(parts[1]));
}

static void compare_complex(comparing *job, tfckpt_dtype a_dtype, const void *a,
                            tfckpt_dtype b_dtype, const void *b, size_t count) {
  double a_parts[2 * BLOCK], b_parts[2 * BLOCK];
  tfckpt_widen(a_dtype, a, count, a_parts);
  tfckpt_widen(b_dtype, b, count, b_parts);
  for (size_t i = 0; i < count; i++) {
    const double *x = a_parts + 2 * i, *y = b_parts + 2 * i;
    if (isfinite(x[0]) && isfinite(x[1]) && isfinite(y[0]) && isfinite(y[1]))
      note_finite(job, i, hypot(x[0] - y[0], x[1] - y[1]), fmin(hypot(y[0], y[1]), DBL_MAX));
    else
      note_special(job, i, class_of(x), class_of(y), x[0] == y[0] && x[1] == y[1]);
  }
}

/* Doubles cannot tell large 64-bit integers apart. */
static void compare_integers(comparing *job, tfckpt_dtype a_dtype, const void *a,
                             tfckpt_dtype b_dtype, const void *b, size_t count) {
  int64_t x[BLOCK], y[BLOCK];
  tfckpt_widen_integers(a_dtype, a, count, x);
  tfckpt_widen_integers(b_dtype, b, count, y);
  bool is_signed = a_dtype != TFCKPT_UINT64 && b_dtype != TFCKPT_UINT64;
  for (size_t i = 0; i < count; i++) {
    if (x[i] == y[i]) continue;
    uint64_t up = (uint64_t)y[i] - (uint64_t)x[i];
    uint64_t distance = (is_signed ? x[i] < y[i] : (uint64_t)x[i] < (uint64_t)y[i]) ? up : -up;
    double magnitude = is_signed ? fabs((double)y[i]) : (double)(uint64_t)y[i];
    double allowed = allowance(job->tolerance, magnitude);
    if (allowed < 0x1p64 && distance > (uint64_t)allowed) count_differing(job, i);
    if (distance > job->found.integer_max_abs) {
      job->found.max_abs = (double)(job->found.integer_max_abs = distance);
      job->found.max_abs_at = job->offset + i;
    }
    note_relative(job, i, (double)distance, magnitude);
  }
}

static void compare_strings(comparing *job, const tfckpt_bytes *a, const tfckpt_bytes *b,
                            size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!tfckpt_bytes_equal(a[i], b[i])) count_differing(job, i);
}

/* Whether 64 bits hold every distance between the two. */
static bool are_integers(tfckpt_dtype a, tfckpt_dtype b) {
  tfckpt_kind a_kind = tfckpt_dtype_describe(a)->kind, b_kind = tfckpt_dtype_describe(b)->kind;
  if (a_kind > TFCKPT_KIND_UNSIGNED || b_kind > TFCKPT_KIND_UNSIGNED) return false;
  return !(a == TFCKPT_UINT64 && b_kind == TFCKPT_KIND_SIGNED) &&
         !(b == TFCKPT_UINT64 && a_kind == TFCKPT_KIND_SIGNED);
}

bool tfckpt_can_compare(tfckpt_dtype a, tfckpt_dtype b) {
  return tfckpt_can_cast(a, b) || (tfckpt_dtype_is_bytes(a) && tfckpt_dtype_is_bytes(b));
}

tfckpt_deviation tfckpt_compare_values(tfckpt_dtype a_dtype, const void *a, tfckpt_dtype b_dtype,
                                       const void *b, size_t count, tfckpt_tolerance tolerance,
                                       const tfckpt_deviation *known) {
  comparing job = {.tolerance = tolerance, .known = known};
  size_t a_size = tfckpt_dtype_size(a_dtype), b_size = tfckpt_dtype_size(b_dtype);
  bool integers = are_integers(a_dtype, b_dtype);
  for (; job.offset < count; job.offset += BLOCK) {
    const void *x = (const char *)a + job.offset * a_size;
    const void *y = (const char *)b + job.offset * b_size;
    size_t size = TFCKPT_MIN(BLOCK, count - job.offset);
    if (tfckpt_dtype_is_bytes(a_dtype))
      compare_strings(&job, x, y, size);
    else if (a_dtype == b_dtype && memcmp(x, y, size * a_size) == 0)
      continue;
    else if (integers)
      compare_integers(&job, a_dtype, x, b_dtype, y, size);
    else if (tfckpt_dtype_parts(a_dtype) == 2)
      compare_complex(&job, a_dtype, x, b_dtype, y, size);
    else
      compare_reals(&job, a_dtype, x, b_dtype, y, size);
  }
  return job.found;
}

void tfckpt_deviation_merge(tfckpt_deviation *all, const tfckpt_deviation *part) {
  if (part->differing && (!all->differing || part->first_at < all->first_at))
    all->first_at = part->first_at;
  int order = TFCKPT_COMPARE(part->integer_max_abs, all->integer_max_abs);
  if (!order) order = TFCKPT_COMPARE(part->max_abs, all->max_abs);
  if (order > 0 || (!order && part->max_abs_at < all->max_abs_at)) {
    all->max_abs = part->max_abs;
    all->integer_max_abs = part->integer_max_abs;
    all->max_abs_at = part->max_abs_at;
  }
  order = TFCKPT_COMPARE(part->max_rel, all->max_rel);
  if (order > 0 || (!order && part->max_rel_at < all->max_rel_at)) {
    all->max_rel = part->max_rel;
    all->max_rel_at = part->max_rel_at;
  }
  all->differing += part->differing;
  all->new_nans += part->new_nans;
  all->gone_nans += part->gone_nans;
  all->new_infinities += part->new_infinities;
  all->gone_infinities += part->gone_infinities;
}
