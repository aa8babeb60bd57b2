#ifndef TFCKPT_TENSOR_DTYPE_H
#define TFCKPT_TENSOR_DTYPE_H

#include "tfckpt/tensor.h"

/* By number; the first stands for all that are unknown. */
extern const tfckpt_dtype_info tfckpt_dtypes[TFCKPT_FLOAT4_E2M1FN + 1];

static inline size_t tfckpt_dtype_size(tfckpt_dtype dtype) {
  return tfckpt_dtypes[(unsigned)dtype <= TFCKPT_FLOAT4_E2M1FN ? dtype : 0].size;
}
static inline const char *tfckpt_dtype_name(tfckpt_dtype dtype) {
  return tfckpt_dtype_describe(dtype)->name;
}
/* Strings and variants, whose elements are tfckpt_bytes. */
static inline bool tfckpt_dtype_is_bytes(tfckpt_dtype dtype) {
  return dtype == TFCKPT_STRING || dtype == TFCKPT_VARIANT;
}

/* The dtype that a number in a file stands for. All that no enum can hold become unknown. */
static inline tfckpt_dtype tfckpt_dtype_from_wire(uint64_t number) {
  return number < TFCKPT_DTYPE_MAX ? (tfckpt_dtype)number : TFCKPT_DTYPE_MAX;
}

/* Fails for a dtype that has no values. */
tfckpt_status tfckpt_dtype_check(tfckpt_dtype dtype, tfckpt_error *err);

/* Turns big-endian elements little-endian, in place. */
void tfckpt_dtype_swap(tfckpt_dtype dtype, void *elements, uint64_t count);

#endif
