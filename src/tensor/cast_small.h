/* The floats narrower than float32, all of which it holds exactly. These are tfckpt_cast's kernels.
 */
#ifndef TFCKPT_TENSOR_CAST_SMALL_H
#define TFCKPT_TENSOR_CAST_SMALL_H

#include "tensor/cast.h"

/* `count` is below 2^31. */
void tfckpt_small_expand(tfckpt_dtype from, const void *in, size_t count, void *floats);
void tfckpt_small_round(const void *floats, size_t count, tfckpt_dtype to, void *out, bool saturate,
                        tfckpt_cast_losses *losses);

/* The same results without intrinsics. */
void tfckpt_small_expand_portable(tfckpt_dtype from, const void *in, size_t count, void *floats);
void tfckpt_small_round_portable(const void *floats, size_t count, tfckpt_dtype to, void *out,
                                 bool saturate, tfckpt_cast_losses *losses);

#endif
