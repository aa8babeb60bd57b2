/* Each value gets a flag byte, in a loop that vectorizes; rows are then found among the flags. */
#include "transforms/sparsify/sieve.h"

#include "base/system.h"
#include "tensor/cast.h"

/* Without their signs, floats compare as their bits do, and NaN is the largest. Values are read at
 * any address, since a Const's lie wherever the file has them. */
#define DEFINE_KERNELS(bits)                                                                    \
  static inline int##bits##_t magnitude##bits(const uint8_t *values, size_t i) {                \
    return (int##bits##_t)(tfckpt_load##bits(values + i * ((bits) / 8)) & INT##bits##_MAX);     \
  }                                                                                             \
  /* Says whether any value that it does not flag is not zero. */                               \
  TFCKPT_VECTORIZED static bool flag##bits(const uint8_t *restrict values, size_t count,        \
                                           int##bits##_t least, uint8_t *restrict flags) {      \
    int##bits##_t below = 0;                                                                    \
    for (size_t i = 0; i < count; i++) {                                                        \
      int##bits##_t magnitude = magnitude##bits(values, i);                                     \
      flags[i] = magnitude >= least;                                                            \
      below |= magnitude >= least ? 0 : magnitude;                                              \
    }                                                                                           \
    return below;                                                                               \
  }                                                                                             \
  /* Counts the unflagged values that are not zero, and returns the largest. */                 \
  TFCKPT_VECTORIZED static int##bits##_t tally##bits(const uint8_t *values, size_t count,       \
                                                     const uint8_t *flags, uint64_t *dropped) { \
    int##bits##_t largest = 0, nonzero = 0;                                                     \
    for (size_t i = 0; i < count; i++) {                                                        \
      int##bits##_t lost = magnitude##bits(values, i) & ((int##bits##_t)flags[i] - 1);          \
      largest = TFCKPT_MAX(largest, lost);                                                      \
      nonzero += lost != 0;                                                                     \
    }                                                                                           \
    *dropped = (uint64_t)nonzero;                                                               \
    return largest;                                                                             \
  }

DEFINE_KERNELS(32)
DEFINE_KERNELS(64)

static size_t next_nonzero(const uint8_t *bytes, size_t at, size_t size) {
  for (; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t)) {
    uint64_t word = tfckpt_load64(bytes + at);
    if (word) return at + (size_t)__builtin_ctzll(word) / 8;
  }
  while (at < size && !bytes[at]) at++;
  return at;
}

/* Lists the rows, of `width` bytes each, that are not all zero. */
static void list_rows(const uint8_t *bytes, size_t size, size_t width, tfckpt_sieved *out) {
  for (size_t at = 0; (at = next_nonzero(bytes, at, size)) < size;) {
    size_t row = width == 1 ? at : at / width;
    out->rows[out->count++] = row;
    at = (row + 1) * width;
  }
}

/* The same for rows of one flag, 64 at a time. A block seldom has more than two, and writing that
 * many whatever it has spares the processor a wrong guess at each. */
TFCKPT_VECTORIZED static void list_flags(const uint8_t *flags, size_t count, tfckpt_sieved *out) {
  enum { BLOCK = 64 };
  const uint64_t gather_low_bits = 0x0102040810204080, top = 1ull << (BLOCK - 1);
  uint64_t *next = out->rows;
  size_t at = 0;
  for (; at + BLOCK <= count; at += BLOCK) {
    uint64_t set = 0, *end = next;
    for (size_t i = 0; i < BLOCK; i += 8)
      set |= tfckpt_load64(flags + at + i) * gather_low_bits >> 56 << i;
    end += __builtin_popcountll(set);
    do {
      for (int i = 0; i < 2; i++, set &= set - 1) *next++ = at + (size_t)__builtin_ctzll(set | top);
    } while (set);
    next = end;
  }
  for (; at < count; at++)
    if (flags[at]) *next++ = at;
  out->count = (size_t)(next - out->rows);
}

/* Lists the rows with a flag, and then flags all their values, since none of them is dropped. */
static void list_flagged_rows(uint8_t *flags, size_t count, size_t width, tfckpt_sieved *out) {
  if (width == 1)
    list_flags(flags, count, out);
  else
    list_rows(flags, count, width, out);
  for (size_t i = 0; width > 1 && i < out->count; i++)
    memset(flags + out->rows[i] * width, 1, width);
}

/* The threshold is a double, so the nearest float may be just below it. */
static void sieve_floats(const void *values, size_t count, size_t width, double threshold,
                         uint8_t *flags, tfckpt_sieved *out) {
  float nearest = (float)threshold, largest;
  bool may_drop =
      flag32(values, count, (int32_t)tfckpt_load32(&nearest) + (nearest < threshold), flags);
  list_flagged_rows(flags, count, width, out);
  if (!may_drop) return;
  tfckpt_store32(&largest, (uint32_t)tally32(values, count, flags, &out->values_dropped));
  out->largest_dropped = largest;
}

static void sieve_doubles(const void *values, size_t count, size_t width, double threshold,
                          uint8_t *flags, tfckpt_sieved *out) {
  bool may_drop = flag64(values, count, (int64_t)tfckpt_load64(&threshold), flags);
  list_flagged_rows(flags, count, width, out);
  if (!may_drop) return;
  int64_t largest = tally64(values, count, flags, &out->values_dropped);
  memcpy(&out->largest_dropped, &largest, sizeof largest);
}

bool tfckpt_sieve(const tfckpt_request *read, uint64_t width, double threshold,
                  tfckpt_arena *scratch, tfckpt_sieved *out) {
  tfckpt_dtype dtype = read->tensor->dtype;
  size_t size = tfckpt_dtype_size(dtype), parts = tfckpt_dtype_parts(dtype);
  size_t count = read->elements * parts;
  *out = (tfckpt_sieved){.rows =
                             tfckpt_arena_alloc(scratch, read->elements / width, sizeof(uint64_t))};
  uint8_t *flags = tfckpt_arena_alloc(scratch, count, 1);
  if (!out->rows || !flags) return false;
  if (dtype == TFCKPT_STRING) {
    for (size_t i = 0; i < count; i++) flags[i] = ((const tfckpt_bytes *)read->data)[i].size > 0;
    list_rows(flags, count, width, out);
  } else if (threshold == 0) {
    list_rows(read->data, read->elements * size, width * size, out);
  } else if (tfckpt_dtype_part(dtype) == TFCKPT_FLOAT32) {
    sieve_floats(read->data, count, width * parts, threshold, flags, out);
  } else if (tfckpt_dtype_part(dtype) == TFCKPT_FLOAT64) {
    sieve_doubles(read->data, count, width * parts, threshold, flags, out);
  } else {
    double *wide = tfckpt_arena_alloc(scratch, count, sizeof *wide);
    if (!wide) return false;
    tfckpt_widen(dtype, read->data, count, wide);
    sieve_doubles(wide, count, width, threshold, flags, out);
  }
  return true;
}
