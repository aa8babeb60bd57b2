/* Arrays in the caller's memory. */
#ifndef TFCKPT_SOURCE_ARRAYS_H
#define TFCKPT_SOURCE_ARRAYS_H

#include "source/source.h"

/* Checks an input and describes it, pointing into it. */
tfckpt_status tfckpt_input_describe(const tfckpt_input *input, tfckpt_description *out,
                                    tfckpt_error *err);

/* Copies the box `part` of an input that holds `held` into an array over `box`, in our byte order.
 * Strings still point to the caller's bytes. */
void tfckpt_input_copy(const tfckpt_input *input, const tfckpt_extent *held,
                       const tfckpt_extent *part, const tfckpt_extent *box, void *out);

#endif
