#include "codec/varints.h"

#include "base/system.h"

#ifdef TFCKPT_AVX2
#include <immintrin.h>
#endif

#define MORE_BITS 0x8080808080808080 /* set in each byte that does not end a varint */

/* Numbers pass through 64-bit form a batch at a time, so that each kernel is written once. */
enum { BATCH = 1024 };

TFCKPT_VECTORIZED static uint64_t count_ends(const uint8_t *at, size_t size) {
  enum { RUN = 224 }; /* whole vectors, and few enough bytes for an 8-bit sum */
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
/* Finds the ends of all varints in 64 bytes at once, so that decoding one waits for no other.
 * Stops near the end of the input or the output, and before anything malformed. */
TFCKPT_AVX2 static size_t decode_avx2(const uint8_t **from, const uint8_t *end, size_t count,
                                      uint64_t *out) {
  const uint8_t *at = *from;
  size_t done = 0;
  while (end - at >= 64 + 16 && done + 64 <= count) {
    uint32_t low = (uint32_t)_mm256_movemask_epi8(_mm256_loadu_si256((const void *)at));
    uint32_t high = (uint32_t)_mm256_movemask_epi8(_mm256_loadu_si256((const void *)(at + 32)));
    uint64_t more = (uint64_t)high << 32 | low, ends = ~more, start = 0;
    uint64_t two = more & more >> 1, four = two & two >> 2, eight = four & four >> 4;
    if (eight & two >> 8) break; /* ten bytes, and no end */
    if (!more) {
      for (; start < 64; start++) out[done++] = at[start];
    } else if (!eight) {
      for (uint64_t stop; ends; ends = _blsr_u64(ends), start = stop) {
        stop = _tzcnt_u64(ends) + 1;
        out[done++] =
            _pext_u64(_bzhi_u64(tfckpt_load64(at + start), 8 * (stop - start)), ~MORE_BITS);
      }
    } else {
      for (uint64_t stop; ends; ends = _blsr_u64(ends), start = stop) {
        stop = _tzcnt_u64(ends) + 1;
        uint64_t bits = _pext_u64(tfckpt_load64(at + start), ~MORE_BITS) |
                        _pext_u64(tfckpt_load64(at + start + 8), 0x017f) << 56;
        out[done++] = _bzhi_u64(bits, 7 * (stop - start));
      }
    }
    at += start;
  }
  *from = at;
  return done;
}

TFCKPT_AVX2 static uint8_t *encode_avx2(const uint64_t *numbers, size_t count, uint8_t *out) {
  for (size_t i = 0; i < count; i++) {
    uint64_t number = numbers[i], size = tfckpt_varint_size(number);
    uint64_t low = _pdep_u64(number, ~MORE_BITS) | _bzhi_u64(MORE_BITS, 8 * (size - 1));
    memcpy(out, &low, sizeof low);
    out[8] = (uint8_t)(number >> 56); /* its top bit is also the sign that a tenth byte follows */
    out[9] = 1;
    out += size;
  }
  return out;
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

static uint8_t *encode_wide(const uint64_t *numbers, size_t count, uint8_t *out) {
#ifdef TFCKPT_AVX2
  if (tfckpt_has_avx2()) return encode_avx2(numbers, count, out);
#endif
  for (size_t i = 0; i < count; i++) out = tfckpt_varint_put(out, numbers[i]);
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
