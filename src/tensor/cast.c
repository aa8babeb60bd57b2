/* Every cast passes, a block at a time, through float32, float64 or int64, so that each dtype needs
 * one way in and one way out. A step that cannot be exact rounds *to odd*: it keeps in the last bit
 * whether anything was cut off, and a later rounding to fewer bits then comes out as if it were the
 * only one. */
#include "tensor/cast.h"

#include <float.h>
#include <math.h>

#include "tensor/cast_small.h"
#include "tensor/float_bits.h"

enum { BLOCK = 1024 };

static bool is_float(tfckpt_dtype dtype) {
  return tfckpt_dtype_describe(dtype)->kind == TFCKPT_KIND_FLOAT;
}

static bool is_real(tfckpt_dtype dtype) {
  tfckpt_kind kind = tfckpt_dtype_describe(dtype)->kind;
  return kind >= TFCKPT_KIND_BOOL && kind <= TFCKPT_KIND_FLOAT;
}

bool tfckpt_can_cast(tfckpt_dtype from, tfckpt_dtype to) {
  return tfckpt_dtype_parts(from) == tfckpt_dtype_parts(to) && is_real(tfckpt_dtype_part(from)) &&
         is_real(tfckpt_dtype_part(to));
}

/* ---- Ways in ---- */

/* Flipping the sign bit and taking it away again extends the sign. */
#define LOAD_EACH(type)                                            \
  for (size_t i = 0; i < count; i++) {                             \
    type stored;                                                   \
    memcpy(&stored, in + i * sizeof stored, sizeof stored);        \
    out[i] = (int64_t)((((uint64_t)stored & mask) ^ sign) - sign); \
  }

TFCKPT_VECTORIZED static void load_integers(const tfckpt_dtype_info *from, const char *restrict in,
                                            size_t count, int64_t *restrict out) {
  uint64_t mask = UINT64_MAX >> (64 - from->bits);
  uint64_t sign = from->kind == TFCKPT_KIND_SIGNED ? mask / 2 + 1 : 0;
  if (from->kind == TFCKPT_KIND_BOOL) {
    for (size_t i = 0; i < count; i++) out[i] = in[i] != 0;
    return;
  }
  switch (from->size) {
    case 1: LOAD_EACH(uint8_t) break;
    case 2: LOAD_EACH(uint16_t) break;
    case 4: LOAD_EACH(uint32_t) break;
    default: LOAD_EACH(uint64_t) break;
  }
}

void tfckpt_widen_integers(tfckpt_dtype from, const void *in, size_t count, int64_t *out) {
  load_integers(tfckpt_dtype_describe(from), in, count, out);
}

/* An integer is the sum of its halves, each of which a double holds exactly. The bits of a half are
 * set into the fraction of a large number, which is then taken away; AVX2 has no such conversion.
 */
TFCKPT_VECTORIZED static void integers_to_doubles(const int64_t *restrict in, size_t count,
                                                  bool is_signed, bool to_odd, char *restrict out) {
  const uint64_t low_anchor = 0x4330000000000000, high_anchor = 0x4530000000000000; /* 2^52, 2^84 */
  const uint64_t shift_up = is_signed ? 1ULL << 63 : 0, cut = to_odd ? 0x7ff : 0;
  const double high_offset = is_signed ? 0x1p84 + 0x1p63 : 0x1p84;
  for (size_t i = 0; i < count; i++) {
    uint64_t bits = (uint64_t)in[i];
    bool large = (bits + (shift_up >> 10)) >> (is_signed ? 54 : 53) != 0;
    uint64_t lost = large ? cut : 0;
    bits = (bits | ((bits & lost) + lost)) & ~lost;
    double high = tfckpt_double_from(high_anchor | (bits ^ shift_up) >> 32) - high_offset;
    double value = high + (tfckpt_double_from(low_anchor | (bits & UINT32_MAX)) - 0x1p52);
    memcpy(out + i * sizeof value, &value, sizeof value);
  }
}

TFCKPT_VECTORIZED static void floats_to_doubles(const void *restrict in, size_t count,
                                                char *restrict out) {
  for (size_t i = 0; i < count; i++)
    memcpy(out + i * sizeof(double), &(double){tfckpt_float_at(in, i)}, sizeof(double));
}

static void to_doubles(tfckpt_dtype from, const void *in, size_t count, bool to_odd, void *out) {
  if (from == TFCKPT_FLOAT32) {
    floats_to_doubles(in, count, out);
  } else if (is_float(from)) {
    float floats[BLOCK];
    tfckpt_small_expand(from, in, count, floats);
    floats_to_doubles(floats, count, out);
  } else {
    int64_t integers[BLOCK];
    tfckpt_widen_integers(from, in, count, integers);
    integers_to_doubles(integers, count, from != TFCKPT_UINT64, to_odd, out);
  }
}

/* ---- Ways out ---- */

TFCKPT_VECTORIZED static void doubles_to_odd_floats(const void *restrict in, size_t count,
                                                    uint32_t *restrict out) {
  for (size_t i = 0; i < count; i++) {
    double value = tfckpt_double_at(in, i);
    float nearest = (float)value;
    uint32_t towards_zero = tfckpt_float_bits(nearest) - (fabs((double)nearest) > fabs(value));
    out[i] = towards_zero | ((double)nearest != value);
  }
}

TFCKPT_VECTORIZED static void doubles_to_floats(const void *restrict in, size_t count,
                                                char *restrict out, bool saturate,
                                                tfckpt_cast_losses *losses) {
  uint32_t overflows = 0, zeroed = 0, step_back = saturate ? 1 : 0;
  for (size_t i = 0; i < count; i++) {
    double value = tfckpt_double_at(in, i);
    float nearest = (float)value;
    uint32_t inexact = (double)nearest != value;
    uint32_t overflow = inexact & (fabsf(nearest) > FLT_MAX);
    overflows += overflow;
    zeroed += inexact & (nearest == 0);
    tfckpt_store32(out + i * sizeof nearest, tfckpt_float_bits(nearest) - (overflow & step_back));
  }
  losses->overflows += overflows;
  losses->zeroed += zeroed;
}

typedef struct integer_range {
  int64_t least;
  uint64_t most;
} integer_range;

static integer_range range_of(const tfckpt_dtype_info *dtype) {
  uint64_t all = UINT64_MAX >> (64 - dtype->bits);
  if (dtype->kind != TFCKPT_KIND_SIGNED) return (integer_range){0, all};
  return (integer_range){-(int64_t)(all / 2) - 1, all / 2};
}

static void round_to_integers(const void *doubles, size_t count, integer_range range, int64_t *out,
                              tfckpt_cast_losses *losses) {
  /* A bound that a double cannot hold rounds up to the power of two just past it. */
  double least = (double)range.least, past_most = (double)range.most + 1;
  for (size_t i = 0; i < count; i++) {
    double value = tfckpt_double_at(doubles, i), whole = nearbyint(value);
    if (whole >= least && whole < past_most) {
      out[i] = whole < 0 ? (int64_t)whole : (int64_t)(uint64_t)whole;
      losses->zeroed += whole == 0 && value != 0;
    } else {
      out[i] = isnan(value) ? 0 : value < 0 ? range.least : (int64_t)range.most;
      losses->overflows++;
    }
  }
}

TFCKPT_VECTORIZED static uint64_t clamp_integers(int64_t *values, size_t count, bool is_signed,
                                                 integer_range range) {
  uint64_t overflows = 0;
  for (size_t i = 0; i < count; i++) {
    bool negative = is_signed & (values[i] < 0);
    bool below = negative & (values[i] < range.least);
    bool above = !negative & ((uint64_t)values[i] > range.most);
    overflows += below | above;
    values[i] = below ? range.least : above ? (int64_t)range.most : values[i];
  }
  return overflows;
}

#define STORE_EACH(type)             \
  for (size_t i = 0; i < count; i++) \
    memcpy(out + i * sizeof(type), &(type){(type)((uint64_t)in[i] & mask)}, sizeof(type));

TFCKPT_VECTORIZED static void store_integers(const int64_t *restrict in, size_t count,
                                             const tfckpt_dtype_info *to, char *restrict out) {
  uint64_t mask = UINT64_MAX >> (64 - to->bits);
  if (to->size == 1) STORE_EACH(uint8_t)
  if (to->size == 2) STORE_EACH(uint16_t)
  if (to->size == 4) STORE_EACH(uint32_t)
  if (to->size == 8) STORE_EACH(uint64_t)
}

/* ---- One block ---- */

static void cast_doubles(const void *in, tfckpt_dtype to, void *out, size_t count, bool saturate,
                         tfckpt_cast_losses *losses) {
  if (to == TFCKPT_FLOAT32) {
    doubles_to_floats(in, count, out, saturate, losses);
  } else if (is_float(to)) {
    uint32_t floats[BLOCK];
    doubles_to_odd_floats(in, count, floats);
    tfckpt_small_round(floats, count, to, out, saturate, losses);
  } else if (to == TFCKPT_BOOL) {
    for (size_t i = 0; i < count; i++) ((uint8_t *)out)[i] = tfckpt_double_at(in, i) != 0;
  } else {
    int64_t integers[BLOCK];
    round_to_integers(in, count, range_of(tfckpt_dtype_describe(to)), integers, losses);
    store_integers(integers, count, tfckpt_dtype_describe(to), out);
  }
}

/* From float32 or a narrower float to another of them. */
static void cast_floats(tfckpt_dtype from, const void *in, tfckpt_dtype to, void *out, size_t count,
                        bool saturate, tfckpt_cast_losses *losses) {
  float floats[BLOCK];
  if (from != TFCKPT_FLOAT32)
    tfckpt_small_expand(from, in, count, to == TFCKPT_FLOAT32 ? out : floats);
  if (to != TFCKPT_FLOAT32)
    tfckpt_small_round(from == TFCKPT_FLOAT32 ? in : floats, count, to, out, saturate, losses);
}

static void cast_integers(tfckpt_dtype from, const void *in, const tfckpt_dtype_info *to, void *out,
                          size_t count, tfckpt_cast_losses *losses) {
  int64_t integers[BLOCK];
  tfckpt_widen_integers(from, in, count, integers);
  losses->overflows += clamp_integers(integers, count, from != TFCKPT_UINT64, range_of(to));
  store_integers(integers, count, to, out);
}

static void cast_block(tfckpt_dtype from, const void *in, tfckpt_dtype to, void *out, size_t count,
                       bool saturate, tfckpt_cast_losses *losses) {
  if (from == TFCKPT_FLOAT64) {
    cast_doubles(in, to, out, count, saturate, losses);
  } else if (to == TFCKPT_FLOAT64) {
    to_doubles(from, in, count, false, out);
  } else if (is_float(from) && is_float(to)) {
    cast_floats(from, in, to, out, count, saturate, losses);
  } else if (!is_float(from) && !is_float(to) && to != TFCKPT_BOOL) {
    cast_integers(from, in, tfckpt_dtype_describe(to), out, count, losses);
  } else {
    double doubles[BLOCK];
    to_doubles(from, in, count, true, doubles);
    cast_doubles(doubles, to, out, count, saturate, losses);
  }
}

void tfckpt_cast(tfckpt_dtype from, const void *in, tfckpt_dtype to, void *out, size_t count,
                 bool saturate, tfckpt_cast_losses *losses) {
  count *= tfckpt_dtype_parts(from);
  from = tfckpt_dtype_part(from);
  to = tfckpt_dtype_part(to);
  size_t in_size = tfckpt_dtype_size(from), out_size = tfckpt_dtype_size(to);
  if (from == to) {
    if (count) memcpy(out, in, count * in_size);
    return;
  }
  tfckpt_cast_losses ignored = {0};
  for (size_t at = 0; at < count; at += BLOCK)
    cast_block(from, (const char *)in + at * in_size, to, (char *)out + at * out_size,
               TFCKPT_MIN(BLOCK, count - at), saturate, losses ? losses : &ignored);
}

void tfckpt_widen(tfckpt_dtype from, const void *in, size_t count, double *out) {
  tfckpt_cast(tfckpt_dtype_part(from), in, TFCKPT_FLOAT64, out, count * tfckpt_dtype_parts(from),
              false, NULL);
}
