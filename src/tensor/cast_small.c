#include "tensor/cast_small.h"

#include "tensor/float_bits.h"

#ifdef TFCKPT_AVX2
#include <immintrin.h>
#endif

/* A code is a sign bit, then an exponent and a fraction, which together order the magnitudes. */
typedef struct layout {
  int fraction_bits, bias;
  int32_t sign;
  int32_t largest;       /* the code of the largest finite magnitude */
  int32_t infinity, nan; /* 0 for none. A `nan` equal to `sign` takes the place of -0 */
} layout;

static const layout LAYOUTS[] = {
    [TFCKPT_BFLOAT16] = {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0},
    [TFCKPT_FLOAT16] = {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00},
    [TFCKPT_FLOAT8_E5M2] = {2, 15, 0x80, 0x7b, 0x7c, 0x7e},
    [TFCKPT_FLOAT8_E4M3FN] = {3, 7, 0x80, 0x7e, 0, 0x7f},
    [TFCKPT_FLOAT8_E4M3FNUZ] = {3, 8, 0x80, 0x7f, 0, 0x80},
    [TFCKPT_FLOAT8_E4M3B11FNUZ] = {3, 11, 0x80, 0x7f, 0, 0x80},
    [TFCKPT_FLOAT8_E5M2FNUZ] = {2, 16, 0x80, 0x7f, 0, 0x80},
    [TFCKPT_FLOAT4_E2M1FN] = {1, 1, 0x8, 0x7, 0, 0},
};

TFCKPT_INLINE uint32_t power_of_two(int exponent) {
  return (uint32_t)(TFCKPT_FLOAT_BIAS + exponent) << TFCKPT_FLOAT_FRACTION_BITS;
}

TFCKPT_INLINE uint32_t expand_one(layout from, int32_t code) {
  int shift = TFCKPT_FLOAT_FRACTION_BITS - from.fraction_bits;
  if (from.bias == TFCKPT_FLOAT_BIAS) return (uint32_t)code << shift;
  int32_t magnitude = code & (from.sign - 1);
  float step = tfckpt_float_from(power_of_two(1 - from.bias - from.fraction_bits));
  uint32_t bits =
      tfckpt_pick(magnitude < 1 << from.fraction_bits, tfckpt_float_bits((float)magnitude * step),
                  ((uint32_t)magnitude << shift) + power_of_two(-from.bias));
  uint32_t special = magnitude == from.infinity ? TFCKPT_FLOAT_INFINITY : TFCKPT_FLOAT_NAN;
  bits = tfckpt_pick(magnitude > from.largest, special, bits);
  bits = tfckpt_pick((code == from.nan) & (from.nan != 0), TFCKPT_FLOAT_NAN, bits);
  return bits | tfckpt_pick(code & from.sign, TFCKPT_FLOAT_SIGN, 0);
}

TFCKPT_INLINE void expand_all(layout from, size_t size, const uint8_t *restrict in, size_t count,
                              char *restrict floats) {
  for (size_t i = 0; i < count; i++) {
    uint16_t wide;
    memcpy(&wide, in + i * size, size);
    tfckpt_store32(floats + i * sizeof(float), expand_one(from, size == 1 ? in[i] : wide));
  }
}

TFCKPT_VECTORIZED static void expand_any(tfckpt_dtype from, const void *in, size_t count,
                                         void *floats) {
  if (from == TFCKPT_BFLOAT16)
    expand_all(LAYOUTS[TFCKPT_BFLOAT16], 2, in, count, floats);
  else if (from == TFCKPT_FLOAT16)
    expand_all(LAYOUTS[TFCKPT_FLOAT16], 2, in, count, floats);
  else
    expand_all(LAYOUTS[from], 1, in, count, floats);
}

/* The code nearest to a float32 magnitude; past `largest` if none is near. */
TFCKPT_INLINE int32_t round_magnitude(layout to, uint32_t magnitude) {
  int shift = TFCKPT_FLOAT_FRACTION_BITS - to.fraction_bits;
  uint32_t below_half = (1U << (shift - 1)) - 1, odd = magnitude >> shift & 1;
  uint32_t normal = (magnitude - power_of_two(-to.bias) + below_half + odd) >> shift;
  if (to.bias == TFCKPT_FLOAT_BIAS) return (int32_t)normal;
  /* The last place of this number is the target's least step, so adding it does the rounding. */
  uint32_t anchor = power_of_two(1 - to.bias + shift);
  uint32_t subnormal =
      tfckpt_float_bits(tfckpt_float_from(magnitude) + tfckpt_float_from(anchor)) - anchor;
  return (int32_t)tfckpt_pick((int32_t)magnitude < (int32_t)power_of_two(1 - to.bias), subnormal,
                              normal);
}

TFCKPT_INLINE void round_all(const char *restrict floats, size_t count, layout to, size_t size,
                             uint8_t *restrict out, bool saturate, tfckpt_cast_losses *losses) {
  int32_t unbounded = to.infinity ? to.infinity : to.nan;
  int32_t overflow = saturate || !unbounded ? to.largest : unbounded;
  int32_t infinity = to.infinity ? to.infinity : overflow;
  int32_t least_signed = to.nan == to.sign ? 1 : 0;
  uint32_t overflows = 0, zeroed = 0;
  for (size_t i = 0; i < count; i++) {
    uint32_t bits = tfckpt_load32(floats + i * sizeof(float));
    int32_t magnitude = (int32_t)(bits & ~TFCKPT_FLOAT_SIGN);
    int32_t code = round_magnitude(to, (uint32_t)magnitude);
    bool is_infinity = magnitude == TFCKPT_FLOAT_INFINITY,
         is_nan = magnitude > TFCKPT_FLOAT_INFINITY;
    bool kept = (is_infinity & (to.infinity != 0)) | (is_nan & (to.nan != 0));
    overflows += (code > to.largest) & !kept;
    zeroed += (code == 0) & (magnitude != 0);
    code = code > to.largest ? overflow : code;
    code = is_infinity ? infinity : code;
    code = is_nan ? to.nan : code;
    code |= (int32_t)tfckpt_pick(((int32_t)bits < 0) & (code >= least_signed), to.sign, 0);
    if (size == 1)
      out[i] = (uint8_t)code;
    else
      memcpy(out + i * size, &(uint16_t){(uint16_t)code}, size);
  }
  losses->overflows += overflows;
  losses->zeroed += zeroed;
}

TFCKPT_VECTORIZED static void round_any(const void *floats, size_t count, tfckpt_dtype to,
                                        void *out, bool saturate, tfckpt_cast_losses *losses) {
  if (to == TFCKPT_BFLOAT16)
    round_all(floats, count, LAYOUTS[TFCKPT_BFLOAT16], 2, out, saturate, losses);
  else if (to == TFCKPT_FLOAT16)
    round_all(floats, count, LAYOUTS[TFCKPT_FLOAT16], 2, out, saturate, losses);
  else
    round_all(floats, count, LAYOUTS[to], 1, out, saturate, losses);
}

void tfckpt_small_expand_portable(tfckpt_dtype from, const void *in, size_t count, void *floats) {
  expand_any(from, in, count, floats);
}

void tfckpt_small_round_portable(const void *floats, size_t count, tfckpt_dtype to, void *out,
                                 bool saturate, tfckpt_cast_losses *losses) {
  round_any(floats, count, to, out, saturate, losses);
}

#ifdef TFCKPT_AVX2
/* These take the 16-bit floats a vector at a time and return how many they did. Weights are nearly
 * always ordinary numbers, so a vector that holds any other is left to the portable kernel. */
enum { LANES = 16 };

TFCKPT_AVX2 TFCKPT_INLINE __m256i magnitudes(__m256i codes) {
  return _mm256_and_si256(codes, _mm256_set1_epi16(INT16_MAX));
}

TFCKPT_AVX2 static size_t expand_half_avx2(const char *in, size_t count, float *floats) {
  const __m256i infinity = _mm256_set1_epi16((short)LAYOUTS[TFCKPT_FLOAT16].infinity);
  size_t i = 0;
  for (; i + LANES <= count; i += LANES) {
    __m256i codes = _mm256_loadu_si256((const void *)(in + 2 * i));
    _mm256_storeu_ps(floats + i, _mm256_cvtph_ps(_mm256_castsi256_si128(codes)));
    _mm256_storeu_ps(floats + i + LANES / 2, _mm256_cvtph_ps(_mm256_extracti128_si256(codes, 1)));
    if (_mm256_movemask_epi8(_mm256_cmpgt_epi16(magnitudes(codes), infinity)))
      expand_any(TFCKPT_FLOAT16, in + 2 * i, LANES, floats + i);
  }
  return i;
}

/* Two vectors of 32-bit numbers as one of 16-bit numbers, in order; large ones become 0xffff. */
TFCKPT_AVX2 TFCKPT_INLINE __m256i pack(__m256i low, __m256i high) {
  return _mm256_permute4x64_epi64(_mm256_packus_epi32(low, high), 0xd8);
}

TFCKPT_AVX2 TFCKPT_INLINE __m256i round_brain(__m256i bits) {
  __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
  __m256i carry = _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff));
  return _mm256_srli_epi32(_mm256_add_epi32(bits, carry), 16);
}

TFCKPT_AVX2 TFCKPT_INLINE __m128i round_half(__m256i bits) {
  return _mm256_cvtps_ph(_mm256_castsi256_ps(bits), _MM_FROUND_TO_NEAREST_INT);
}

TFCKPT_AVX2 static size_t round_avx2(const char *floats, size_t count, tfckpt_dtype to, char *out,
                                     bool saturate, tfckpt_cast_losses *losses) {
  const __m256i zero = _mm256_setzero_si256(), no_sign = _mm256_set1_epi32(INT32_MAX);
  const __m256i largest = _mm256_set1_epi32((int)expand_one(LAYOUTS[to], LAYOUTS[to].largest));
  uint64_t zeroed_bytes = 0;
  size_t i = 0;
  for (; i + LANES <= count; i += LANES) {
    __m256i low = _mm256_loadu_si256((const void *)(floats + 4 * i));
    __m256i high = _mm256_loadu_si256((const void *)(floats + 4 * i + sizeof low));
    __m256i low_size = _mm256_and_si256(low, no_sign), high_size = _mm256_and_si256(high, no_sign);
    if (_mm256_movemask_epi8(_mm256_cmpgt_epi32(_mm256_max_epi32(low_size, high_size), largest))) {
      round_any(floats + 4 * i, LANES, to, out + 2 * i, saturate, losses);
      continue;
    }
    __m256i codes = to == TFCKPT_BFLOAT16 ? pack(round_brain(low), round_brain(high))
                                          : _mm256_set_m128i(round_half(high), round_half(low));
    _mm256_storeu_si256((void *)(out + 2 * i), codes);
    __m256i was_zero = _mm256_cmpeq_epi16(pack(low_size, high_size), zero);
    __m256i zeroed = _mm256_andnot_si256(was_zero, _mm256_cmpeq_epi16(magnitudes(codes), zero));
    zeroed_bytes += (uint64_t)__builtin_popcount((unsigned)_mm256_movemask_epi8(zeroed));
  }
  losses->zeroed += zeroed_bytes / 2;
  return i;
}
#endif

void tfckpt_small_expand(tfckpt_dtype from, const void *in, size_t count, void *floats) {
  size_t done = 0;
#ifdef TFCKPT_AVX2
  if (from == TFCKPT_FLOAT16 && tfckpt_has_avx2()) done = expand_half_avx2(in, count, floats);
#endif
  tfckpt_small_expand_portable(from, (const char *)in + 2 * done, count - done,
                               (char *)floats + 4 * done);
}

void tfckpt_small_round(const void *floats, size_t count, tfckpt_dtype to, void *out, bool saturate,
                        tfckpt_cast_losses *losses) {
  size_t done = 0;
#ifdef TFCKPT_AVX2
  if (tfckpt_dtype_size(to) == 2 && tfckpt_has_avx2())
    done = round_avx2(floats, count, to, out, saturate, losses);
#endif
  tfckpt_small_round_portable((const char *)floats + 4 * done, count - done, to,
                              (char *)out + 2 * done, saturate, losses);
}
