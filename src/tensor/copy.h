/* Copying elements between layouts. No address needs to be aligned. */
#ifndef TFCKPT_TENSOR_COPY_H
#define TFCKPT_TENSOR_COPY_H

#include "tensor/box.h"

/* The byte strides of an array over `box`. */
void tfckpt_box_strides(size_t rank, const tfckpt_extent *box, size_t element_size,
                        int64_t *strides);

/* Copies as many elements as `box` has in each dimension. `from` and `to` point at the first one.
 * Strides may be negative, zero in `from`, or in another order, which transposes. */
void tfckpt_copy_strided(size_t rank, const tfckpt_extent *box, size_t element_size,
                         const void *from, const int64_t *from_strides, void *to,
                         const int64_t *to_strides);

/* Copies the box `part` from an array over `from_box` to an array over `to_box`. */
void tfckpt_copy_box(size_t rank, const tfckpt_extent *part, size_t element_size,
                     const tfckpt_extent *from_box, const void *from, const tfckpt_extent *to_box,
                     void *to);

#endif
