/* Converting numbers between dtypes. No address needs to be aligned; arrays may not overlap. */
#ifndef TFCKPT_TENSOR_CAST_H
#define TFCKPT_TENSOR_CAST_H

#include "tensor/dtype.h"

typedef struct tfckpt_cast_losses {
  /* Values that the target cannot hold: those beyond its range once rounded, and infinities and
   * NaNs if it has none. */
  uint64_t overflows;
  uint64_t zeroed; /* other values that were not zero and now are */
} tfckpt_cast_losses;

/* Bools, integers and floats all cast to each other; a complex dtype only to a complex one. */
bool tfckpt_can_cast(tfckpt_dtype from, tfckpt_dtype to);

/* Rounds once, to nearest even, also from float to integer. To bool, all but zero is true. Adds
 * what was lost to `losses`, which may be NULL. Any dtype casts to itself, as a copy.
 *
 * With `saturate`, and always in an integer dtype, an overflow becomes the nearest finite value, or
 * zero if it was NaN. Otherwise it becomes infinity, or NaN in a dtype that has only that. */
void tfckpt_cast(tfckpt_dtype from, const void *in, tfckpt_dtype to, void *out, size_t count,
                 bool saturate, tfckpt_cast_losses *losses);

/* Bools, integers or floats as doubles: exact but for integers past 2^53. A complex element gives
 * two, the real part first. */
void tfckpt_widen(tfckpt_dtype from, const void *in, size_t count, double *out);

/* Bools or integers as 64-bit ones. Those of uint64 keep their bits. */
void tfckpt_widen_integers(tfckpt_dtype from, const void *in, size_t count, int64_t *out);

/* The dtype of each half of a complex element; any other dtype is its own. */
static inline tfckpt_dtype tfckpt_dtype_part(tfckpt_dtype dtype) {
  if (dtype == TFCKPT_COMPLEX64) return TFCKPT_FLOAT32;
  return dtype == TFCKPT_COMPLEX128 ? TFCKPT_FLOAT64 : dtype;
}
static inline size_t tfckpt_dtype_parts(tfckpt_dtype dtype) {
  return tfckpt_dtype_part(dtype) == dtype ? 1 : 2;
}

#endif
