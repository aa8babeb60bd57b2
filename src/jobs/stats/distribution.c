/* A block is gone over twice: for its range, then for its bins and moments. The moments are taken
 * about the point of that range nearest to zero, so that a large mean cannot cancel them out. */
#include "jobs/stats/distribution.h"

#include <float.h>

#include "tensor/cast.h"
#include "tensor/float_bits.h"

#ifdef TFCKPT_AVX2
#include <immintrin.h>
#endif

void tfckpt_moments_merge(tfckpt_moments *all, tfckpt_moments part) {
  if (!all->count || !part.count) {
    if (part.count) *all = part;
    return;
  }
  /* Halves and hypot keep the largest doubles from overflowing. */
  double total = (double)(all->count + part.count), half_gap = part.mean / 2 - all->mean / 2;
  double old_share = (double)all->count / total, new_share = (double)part.count / total;
  double within = hypot(all->std * sqrt(old_share), part.std * sqrt(new_share));
  all->std = hypot(within, half_gap * (2 * sqrt(old_share * new_share)));
  all->mean = all->mean + half_gap * new_share + half_gap * new_share;
  all->count += part.count;
}

void tfckpt_distribution_merge(tfckpt_distribution *all, const tfckpt_distribution *part) {
  all->zeros += part->zeros;
  all->nans += part->nans;
  all->infinities += part->infinities;
  if (!part->histogram.count) return;
  all->min = all->histogram.count ? TFCKPT_MIN(all->min, part->min) : part->min;
  all->max = all->histogram.count ? TFCKPT_MAX(all->max, part->max) : part->max;
  tfckpt_histogram_merge(&all->histogram, &part->histogram);
}

/* The sums of the values' distances from `centre`, and of their squares, in units of `unit`. */
typedef struct power_sums {
  double centre, unit, first, second;
} power_sums;

static power_sums frame(tfckpt_distribution *out, double min, double max, bool whole) {
  out->min = min + 0; /* which of 0 and -0 came first must not show */
  out->max = max + 0;
  tfckpt_histogram_frame(&out->histogram, min, max, whole);
  return (power_sums){.centre = min > 0 ? min : max < 0 ? max : 0, .unit = 1};
}

static tfckpt_moments moments_from(power_sums sums, size_t count) {
  double shift = sums.first / (double)count, variance = sums.second / (double)count - shift * shift;
  return (tfckpt_moments){count, sums.centre + shift * sums.unit,
                          sqrt(TFCKPT_MAX(variance, 0)) * sums.unit};
}

/* Moves the finite values to the front, and returns how many they are. */
static size_t sift(double *values, size_t count, tfckpt_distribution *out) {
  size_t finite = 0, zeros = 0;
  double min = INFINITY, max = -INFINITY;
  for (size_t i = 0; i < count; i++) {
    double value = values[i];
    if (!isfinite(value)) {
      ++*(isnan(value) ? &out->nans : &out->infinities);
      continue;
    }
    values[finite++] = value;
    zeros += value == 0;
    min = TFCKPT_MIN(min, value);
    max = TFCKPT_MAX(max, value);
  }
  out->zeros = zeros;
  out->min = min;
  out->max = max;
  return finite;
}

TFCKPT_VECTORIZED static tfckpt_moments measure_doubles(double *values, size_t count, bool whole,
                                                        tfckpt_distribution *out) {
  if (!(count = sift(values, count, out))) return (tfckpt_moments){0};
  power_sums sums = frame(out, out->min, out->max, whole);
  /* In units of a bin, no square overflows or vanishes. */
  sums.unit = ldexp(1, out->histogram.exponent);
  double scale = 1 / sums.unit;
  int64_t first = out->histogram.first;
  for (size_t i = 0; i < count; i++) {
    double distance = (values[i] - sums.centre) * scale;
    sums.first += distance;
    sums.second += distance * distance;
    out->histogram.bins[tfckpt_bin_of(values[i], scale) - first]++;
  }
  return moments_from(sums, count);
}

#ifdef TFCKPT_AVX2
enum { LANES = 8, STEP = 2 * LANES };

/* False if some value is not finite. */
TFCKPT_AVX2 static bool find_range_avx2(const char *values, size_t count, float *min, float *max,
                                        uint64_t *zero_count) {
  __m256 least = _mm256_set1_ps(INFINITY), most = _mm256_set1_ps(-INFINITY);
  __m256 spoiled = _mm256_setzero_ps();
  __m256i zeros = _mm256_setzero_si256();
  for (size_t i = 0; i < count; i += STEP) {
    __m256 a = _mm256_loadu_ps((const void *)(values + i * sizeof(float)));
    __m256 b = _mm256_loadu_ps((const void *)(values + (i + LANES) * sizeof(float)));
    least = _mm256_min_ps(least, _mm256_min_ps(a, b));
    most = _mm256_max_ps(most, _mm256_max_ps(a, b));
    spoiled = _mm256_or_ps(spoiled, _mm256_cmp_ps(a, b, _CMP_UNORD_Q));
    zeros = _mm256_sub_epi32(zeros, (__m256i)_mm256_cmp_ps(a, _mm256_setzero_ps(), _CMP_EQ_OQ));
    zeros = _mm256_sub_epi32(zeros, (__m256i)_mm256_cmp_ps(b, _mm256_setzero_ps(), _CMP_EQ_OQ));
  }
  uint32_t counts[LANES];
  _mm256_storeu_si256((void *)counts, zeros);
  for (int lane = 0; lane < LANES; lane++) {
    *min = TFCKPT_MIN(*min, least[lane]);
    *max = TFCKPT_MAX(*max, most[lane]);
    *zero_count += counts[lane];
  }
  return !_mm256_movemask_ps(spoiled) && isfinite(*min) && isfinite(*max);
}

/* Counting is what takes the time, so one increment counts a pair of values, in a table that has a
 * row for each bin of one and a column for each bin of the other. */
typedef uint16_t pair_counts[TFCKPT_MAX_BINS][TFCKPT_MAX_BINS];
_Static_assert(TFCKPT_DISTRIBUTION_BLOCK / 2 <= UINT16_MAX, "a count of pairs must fit");

TFCKPT_AVX2 static void add_pairs(pair_counts pairs, tfckpt_histogram *histogram) {
  uint16_t columns[TFCKPT_MAX_BINS] = {0};
  for (int row = 0; row < histogram->count; row++) {
    uint16_t in_row = 0;
    for (int column = 0; column < TFCKPT_MAX_BINS; column++) {
      in_row = (uint16_t)(in_row + pairs[row][column]);
      columns[column] = (uint16_t)(columns[column] + pairs[row][column]);
    }
    histogram->bins[row] = in_row;
  }
  for (int i = 0; i < histogram->count; i++) histogram->bins[i] += columns[i];
}

/* tfckpt_bin_of for eight values. */
TFCKPT_AVX2 TFCKPT_INLINE __m256i bins_of(__m256 values, __m256 scale) {
  __m256i bins = _mm256_cvttps_epi32(_mm256_floor_ps(_mm256_mul_ps(values, scale)));
  __m256i negative = (__m256i)_mm256_cmp_ps(values, _mm256_setzero_ps(), _CMP_LT_OQ);
  return _mm256_min_epi32(bins, _mm256_or_si256(negative, _mm256_set1_epi32(INT32_MAX)));
}

TFCKPT_AVX2 static void tally_avx2(const char *values, size_t count, tfckpt_histogram *histogram,
                                   power_sums *sums) {
  enum { QUARTERS = 4, ROW_SHIFT = 6 };
  const __m256 scale = _mm256_set1_ps(ldexpf(1, -histogram->exponent));
  const __m256i origin =
      _mm256_set1_epi32((int)(uint32_t)(histogram->first * (TFCKPT_MAX_BINS + 1)));
  const __m256d centre = _mm256_set1_pd(sums->centre);
  __m256d first[QUARTERS] = {0}, second[QUARTERS] = {0};
  pair_counts pairs;
  memset(pairs, 0, (size_t)histogram->count * sizeof *pairs);
  for (size_t i = 0; i < count; i += STEP) {
    const float *at = (const void *)(values + i * sizeof(float));
    __m256i rows = _mm256_slli_epi32(bins_of(_mm256_loadu_ps(at), scale), ROW_SHIFT);
    __m256i cells = _mm256_add_epi32(rows, bins_of(_mm256_loadu_ps(at + LANES), scale));
    volatile union { /* reloading them is faster than taking the vector apart */
      __m256i all;
      uint32_t each[LANES];
    } cell = {_mm256_sub_epi32(cells, origin)};
    for (size_t quarter = 0; quarter < QUARTERS; quarter++) {
      __m256d distance = _mm256_sub_pd(_mm256_cvtps_pd(_mm_loadu_ps(at + 4 * quarter)), centre);
      first[quarter] = _mm256_add_pd(first[quarter], distance);
      second[quarter] = _mm256_fmadd_pd(distance, distance, second[quarter]);
    }
    for (int lane = 0; lane < LANES; lane++) ((uint16_t *)pairs)[cell.each[lane]]++;
  }
  add_pairs(pairs, histogram);
  for (int lane = 0; lane < 4; lane++) {
    sums->first += (first[0] + first[1] + first[2] + first[3])[lane];
    sums->second += (second[0] + second[1] + second[2] + second[3])[lane];
  }
}

/* Takes whole steps of finite floats. For any others it returns no moments and changes nothing. */
static tfckpt_moments measure_floats_avx2(const void *values, size_t count, bool whole,
                                          tfckpt_distribution *out) {
  float min = INFINITY, max = -INFINITY;
  uint64_t zeros = 0;
  if (!find_range_avx2(values, count, &min, &max, &zeros)) return (tfckpt_moments){0};
  /* The scale of so narrow a range would not fit a float. */
  if (min < max && (double)max - min < 0x1p-100) return (tfckpt_moments){0};
  power_sums sums = frame(out, min, max, whole);
  out->zeros = zeros;
  if (min < max)
    tally_avx2(values, count, &out->histogram, &sums);
  else
    out->histogram.bins[0] = count;
  return moments_from(sums, count);
}
#endif

static void to_numbers(tfckpt_dtype dtype, const void *values, size_t count, double *numbers) {
  if (tfckpt_dtype_is_bytes(dtype)) {
    for (size_t i = 0; i < count; i++) numbers[i] = (double)((const tfckpt_bytes *)values)[i].size;
    return;
  }
  tfckpt_widen(dtype, values, count, numbers);
  for (size_t i = 0; tfckpt_dtype_parts(dtype) == 2 && i < count; i++) {
    double real = numbers[2 * i], imaginary = numbers[2 * i + 1];
    numbers[i] = isnan(real) || isnan(imaginary) ? NAN : hypot(real, imaginary);
  }
}

tfckpt_moments tfckpt_distribution_of(tfckpt_dtype dtype, const void *values, size_t count,
                                      double *room, tfckpt_distribution *out) {
  const tfckpt_dtype_info *info = tfckpt_dtype_describe(dtype);
  bool whole = info->kind != TFCKPT_KIND_FLOAT && info->kind != TFCKPT_KIND_COMPLEX;
  tfckpt_moments moments = {0};
#ifdef TFCKPT_AVX2
  enum { WORTH_A_TABLE = 256 };
  if ((dtype == TFCKPT_FLOAT32 || info->size <= 2) && count >= WORTH_A_TABLE && tfckpt_has_avx2()) {
    if (dtype != TFCKPT_FLOAT32)
      tfckpt_cast(dtype, values, TFCKPT_FLOAT32, room, count, false, NULL);
    moments = measure_floats_avx2(dtype == TFCKPT_FLOAT32 ? values : room, count - count % STEP,
                                  whole, out);
  }
#endif
  uint64_t bins[TFCKPT_MAX_BINS];
  tfckpt_distribution rest = {.histogram = {.bins = bins, .limit = out->histogram.limit}};
  count -= moments.count;
  to_numbers(dtype, (const char *)values + moments.count * info->size, count, room);
  tfckpt_moments_merge(&moments, measure_doubles(room, count, whole, &rest));
  tfckpt_distribution_merge(out, &rest);
  return moments;
}
