#include "codec/varints.h"

#include "base/system.h"

#ifdef TFCKPT_AVX2
#include <immintrin.h>
#endif

/* Numbers pass through 64-bit form a batch at a time, so that each kernel is written once. */
enum { BATCH = 1024 };

/* Whole vectors, and few enough bytes to count in 8 bits. */
enum { RUN = 224 };

TFCKPT_VECTORIZED static uint64_t count_ends(const uint8_t *at, size_t size) {
  uint64_t count = 0;
  for (; size >= RUN; at += RUN, size -= RUN) {
    uint8_t ends = 0;
    for (size_t i = 0; i < RUN; i++) ends = (uint8_t)(ends + (at[i] < 0x80));
    count += ends;
  }
  for (size_t i = 0; i < size; i++) count += at[i] < 0x80;
  return count;
}

uint64_t tfckpt_varints_count(const uint8_t *at, size_t size) {
  return count_ends(at, size);
}

const uint8_t *tfckpt_varints_skip(const uint8_t *at, const uint8_t *end, uint64_t count) {
  /* No more than n varints end in n bytes, so this never goes too far. */
  while (count && count <= (uint64_t)(end - at)) {
    size_t size = count;
    count -= count_ends(at, size);
    at += size;
  }
  return count ? NULL : at;
}

#ifdef TFCKPT_AVX2
/* For each byte, the places of its set bits, a byte each and counted from 1. */
#define PLACE(bits, bit) \
  ((uint64_t)((bits) >> (bit)&1) * ((bit) + 1) << 8 * __builtin_popcount((bits) % (1 << (bit))))
#define PLACES_1(b)                                                                    \
  (PLACE(b, 0) | PLACE(b, 1) | PLACE(b, 2) | PLACE(b, 3) | PLACE(b, 4) | PLACE(b, 5) | \
   PLACE(b, 6) | PLACE(b, 7))
#define PLACES_4(b) PLACES_1(b), PLACES_1((b) + 1), PLACES_1((b) + 2), PLACES_1((b) + 3)
#define PLACES_16(b) PLACES_4(b), PLACES_4((b) + 4), PLACES_4((b) + 8), PLACES_4((b) + 12)
#define PLACES_64(b) PLACES_16(b), PLACES_16((b) + 16), PLACES_16((b) + 32), PLACES_16((b) + 48)
static const uint64_t PLACES[] = {PLACES_64(0), PLACES_64(64), PLACES_64(128), PLACES_64(192)};

enum { LANES = 4, VECTOR = sizeof(__m256i), STRETCH = 64 * VECTOR, GROUP = 16 * LANES };

/* Lists where each varint starts that ends within `size` bytes, and then the next. Returns how many
 * end there. */
TFCKPT_AVX2 static size_t find_starts(const uint8_t *at, size_t size, uint16_t *starts) {
  uint16_t *next = starts + 1;
  __m128i base = _mm_setzero_si128();
  starts[0] = 0;
  for (size_t i = 0; i < size; i += VECTOR) {
    uint32_t ends = ~(uint32_t)_mm256_movemask_epi8(_mm256_loadu_si256((const void *)(at + i)));
#pragma GCC unroll 4
    for (size_t j = 0; j < sizeof ends; j++, ends >>= 8) {
      __m128i places = _mm_cvtepu8_epi16(_mm_loadl_epi64((const void *)&PLACES[ends & 0xff]));
      _mm_storeu_si128((void *)next, _mm_add_epi16(base, places));
      base = _mm_add_epi16(base, _mm_set1_epi16(8));
      next += __builtin_popcountll(ends & 0xff);
    }
  }
  return (size_t)(next - starts) - 1;
}

TFCKPT_AVX2 static __m256i load_lanes(const uint8_t *at, const uint16_t *starts) {
  __m256i lane[LANES];
#pragma GCC unroll 4
  for (size_t i = 0; i < LANES; i++)
    lane[i] = _mm256_set1_epi64x((int64_t)tfckpt_load64(at + starts[i]));
  return _mm256_blend_epi32(_mm256_blend_epi32(lane[0], lane[1], 0x0c),
                            _mm256_blend_epi32(lane[2], lane[3], 0xc0), 0xf0);
}

/* Clears what follows the first varint in each lane. The top bit stays set if that has no end. */
TFCKPT_AVX2 static __m256i keep_first(__m256i bytes) {
  __m256i ends = _mm256_andnot_si256(bytes, _mm256_set1_epi8(INT8_MIN));
  return _mm256_and_si256(bytes, _mm256_add_epi64(ends, _mm256_set1_epi8(-1)));
}

/* Joins each lane's groups of seven bits in pairs, three times over. */
TFCKPT_AVX2 static __m256i join_groups(__m256i bytes) {
  __m256i bits7 = _mm256_andnot_si256(_mm256_set1_epi8(INT8_MIN), bytes);
  __m256i bits14 = _mm256_maddubs_epi16(_mm256_set1_epi16(INT16_MIN | 1), bits7);
  __m256i bits28 = _mm256_madd_epi16(_mm256_set1_epi32(1 << 30 | 1), bits14);
  return _mm256_srli_epi64(_mm256_sllv_epi32(bits28, _mm256_set1_epi64x(4)), 4);
}

/* Fails if any has more than eight bytes. `count` is a multiple of LANES. */
TFCKPT_AVX2 static bool decode_short(const uint8_t *at, const uint16_t *starts, size_t count,
                                     uint64_t *out) {
  __m256i endless = _mm256_setzero_si256();
  for (size_t i = 0; i < count; i += LANES) {
    __m256i own = keep_first(load_lanes(at, starts + i));
    _mm256_storeu_si256((void *)(out + i), join_groups(own));
    endless = _mm256_or_si256(endless, own);
  }
  return !_mm256_movemask_pd(_mm256_castsi256_pd(endless));
}

/* The same for up to ten bytes. */
TFCKPT_AVX2 static bool decode_long(const uint8_t *at, const uint16_t *starts, size_t count,
                                    uint64_t *out) {
  __m256i endless = _mm256_setzero_si256();
  for (size_t i = 0; i < count; i += LANES) {
    __m256i low = keep_first(load_lanes(at, starts + i));
    __m256i goes_on = _mm256_cmpgt_epi64(_mm256_setzero_si256(), low);
    __m256i high = _mm256_and_si256(goes_on, keep_first(load_lanes(at + 8, starts + i)));
    __m256i top_byte = _mm256_slli_epi64(join_groups(high), 56);
    _mm256_storeu_si256((void *)(out + i), _mm256_or_si256(join_groups(low), top_byte));
    endless = _mm256_or_si256(endless, high);
  }
  return _mm256_testz_si256(endless, _mm256_set1_epi64x(0x8000));
}

/* In groups, so that one long varint slows only its neighbours. */
TFCKPT_AVX2 static bool decode_found(const uint8_t *at, const uint16_t *starts, size_t count,
                                     uint64_t *out) {
  for (size_t i = 0; i < count; i += GROUP) {
    size_t size = TFCKPT_MIN(GROUP, count - i);
    bool may_be_short = starts[i + size] - starts[i] <= 8 * (int)size;
    if (!(may_be_short && decode_short(at, starts + i, size, out + i)) &&
        !decode_long(at, starts + i, size, out + i))
      return false;
  }
  return true;
}

/* Finds the starts of many varints first, so that decoding one waits for no other. Stops near the
 * end of the input or the output, and before anything malformed. */
TFCKPT_AVX2 static size_t decode_avx2(const uint8_t **from, const uint8_t *end, size_t count,
                                      uint64_t *restrict out) {
  enum { OVERREAD = 16 };
  const uint8_t *at = *from;
  size_t done = 0;
  for (uint16_t starts[STRETCH + 1]; end - at >= VECTOR + OVERREAD && count - done >= LANES;) {
    size_t size = TFCKPT_MIN((size_t)(end - at) - OVERREAD, STRETCH) / VECTOR * VECTOR;
    size_t found = find_starts(at, size, starts);
    size_t taken = TFCKPT_MIN(found, count - done) / LANES * LANES;
    if (starts[taken] == taken)
      for (size_t i = 0; i < taken; i++) out[done + i] = at[i];
    else if (!decode_found(at, starts, taken, out + done))
      break;
    if (!taken) break;
    at += starts[taken];
    done += taken;
  }
  *from = at;
  return done;
}
#endif

static const uint8_t *decode_wide(const uint8_t *at, const uint8_t *end, size_t count,
                                  uint64_t *out) {
  size_t done = 0;
#ifdef TFCKPT_AVX2
  if (tfckpt_has_avx2()) done = decode_avx2(&at, end, count, out);
#endif
  for (; at && done < count; done++) at = tfckpt_varint_get(at, end, &out[done]);
  return at;
}

/* Gives each group of seven bits a byte. Not by pdep, which takes 100 ns on AMD's Zen 1. */
static inline uint64_t spread_groups(uint64_t bits) {
  bits = (bits & 0x000000000fffffff) | (bits << 4 & 0x0fffffff00000000);
  bits = (bits & 0x00003fff00003fff) | (bits << 2 & 0x3fff00003fff0000);
  return (bits & 0x007f007f007f007f) | (bits << 1 & 0x7f007f007f007f00);
}

/* At most a BATCH. Each number writes ten bytes, of which the next overwrites those it left. */
TFCKPT_VECTORIZED static uint8_t *encode_wide(const uint64_t *restrict numbers, size_t count,
                                              uint8_t *restrict out) {
  /* The top bits of the longest varint. A shorter one has those of its end. */
  static const uint8_t MORE[TFCKPT_MAX_VARINT + 8] = {128, 128, 128, 128, 128, 128, 128, 128, 128};
  uint64_t spread[BATCH];
  for (size_t i = 0; i < count; i++) spread[i] = spread_groups(numbers[i]);
  for (size_t i = 0; i < count; i++) {
    size_t size = tfckpt_varint_size(numbers[i]);
    uint64_t low = spread[i] | tfckpt_load64(MORE + TFCKPT_MAX_VARINT - size);
    memcpy(out, &low, sizeof low);
    out[8] = (uint8_t)(numbers[i] >> 56); /* its top bit is also the sign that a tenth follows */
    out[9] = 1;
    out += size;
  }
  return out;
}

#define NARROW(type) \
  for (size_t i = 0; i < count; i++) ((type *)out)[i] = (type)numbers[i]

TFCKPT_VECTORIZED static void narrow(const tfckpt_dtype_info *info, const uint64_t *numbers,
                                     size_t count, void *restrict out) {
  if (info->kind == TFCKPT_KIND_BOOL)
    NARROW(bool);
  else if (info->size == 1)
    NARROW(uint8_t);
  else if (info->size == 2)
    NARROW(uint16_t);
  else
    NARROW(uint32_t);
}

#define WIDEN(signed_type, unsigned_type)                                                 \
  if (info->kind == TFCKPT_KIND_SIGNED)                                                   \
    for (size_t i = 0; i < count; i++) out[i] = (uint64_t)((const signed_type *)from)[i]; \
  else                                                                                    \
    for (size_t i = 0; i < count; i++) out[i] = ((const unsigned_type *)from)[i]

TFCKPT_VECTORIZED static const uint64_t *widen(const tfckpt_dtype_info *info, const void *from,
                                               size_t count, uint64_t *restrict out) {
  if (info->size == 8) return from;
  if (info->kind == TFCKPT_KIND_BOOL) {
    for (size_t i = 0; i < count; i++) out[i] = ((const uint8_t *)from)[i] != 0;
  } else if (info->size == 1) {
    WIDEN(int8_t, uint8_t); /* NOLINT(bugprone-signed-char-misuse): it is a number */
  } else if (info->size == 2) {
    WIDEN(int16_t, uint16_t);
  } else {
    WIDEN(int32_t, uint32_t);
  }
  return out;
}

const uint8_t *tfckpt_varints_decode(const uint8_t *at, const uint8_t *end, tfckpt_dtype dtype,
                                     uint64_t count, void *out) {
  const tfckpt_dtype_info *info = tfckpt_dtype_describe(dtype);
  if (info->size == 8) return decode_wide(at, end, count, out);
  uint64_t numbers[BATCH];
  for (uint64_t done = 0; done < count; done += BATCH) {
    size_t batch = TFCKPT_MIN(count - done, BATCH);
    if (!(at = decode_wide(at, end, batch, numbers))) break;
    narrow(info, numbers, batch, (char *)out + done * info->size);
  }
  return at;
}

size_t tfckpt_varints_encode(tfckpt_dtype dtype, const void *elements, uint64_t count,
                             uint8_t *out) {
  const tfckpt_dtype_info *info = tfckpt_dtype_describe(dtype);
  uint64_t numbers[BATCH];
  uint8_t *at = out;
  for (uint64_t done = 0; done < count; done += BATCH) {
    size_t batch = TFCKPT_MIN(count - done, BATCH);
    at = encode_wide(widen(info, (const char *)elements + done * info->size, batch, numbers), batch,
                     at);
  }
  return (size_t)(at - out);
}

TFCKPT_VECTORIZED static uint64_t measure_wide(const uint64_t *numbers, size_t count) {
  uint64_t size = 0;
  for (size_t i = 0; i < count; i++) size += tfckpt_varint_size(numbers[i]);
  return size;
}

uint64_t tfckpt_varints_size(tfckpt_dtype dtype, const void *elements, uint64_t count) {
  const tfckpt_dtype_info *info = tfckpt_dtype_describe(dtype);
  uint64_t numbers[BATCH], size = 0;
  for (uint64_t done = 0; done < count; done += BATCH) {
    size_t batch = TFCKPT_MIN(count - done, BATCH);
    size += measure_wide(widen(info, (const char *)elements + done * info->size, batch, numbers),
                         batch);
  }
  return size;
}
