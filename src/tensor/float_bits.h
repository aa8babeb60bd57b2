/* Floats as bits, in forms that a compiler turns into vector code. */
#ifndef TFCKPT_TENSOR_FLOAT_BITS_H
#define TFCKPT_TENSOR_FLOAT_BITS_H

#include "base/number.h"
#include "base/system.h"

#define TFCKPT_FLOAT_SIGN 0x80000000U
#define TFCKPT_FLOAT_INFINITY 0x7f800000
#define TFCKPT_FLOAT_NAN 0x7fc00000
#define TFCKPT_FLOAT_FRACTION_BITS 23
#define TFCKPT_FLOAT_BIAS 127

TFCKPT_INLINE uint32_t tfckpt_float_bits(float value) {
  return tfckpt_load32(&value);
}
TFCKPT_INLINE float tfckpt_float_from(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}
TFCKPT_INLINE double tfckpt_double_from(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* Element `i` of an array at any address. */
TFCKPT_INLINE float tfckpt_float_at(const void *array, size_t i) {
  return tfckpt_float_from(tfckpt_load32((const char *)array + i * sizeof(float)));
}
TFCKPT_INLINE double tfckpt_double_at(const void *array, size_t i) {
  return tfckpt_double_from(tfckpt_load64((const char *)array + i * sizeof(double)));
}

/* `?:` would let the compiler move float arithmetic into a branch, which it then cannot vectorize.
 */
TFCKPT_INLINE uint32_t tfckpt_pick(bool condition, uint32_t yes, uint32_t no) {
  return no ^ ((yes ^ no) & -(uint32_t)condition);
}

#endif
