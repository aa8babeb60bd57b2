/* Packed lists of varints, in bulk. */
#ifndef TFCKPT_CODEC_VARINTS_H
#define TFCKPT_CODEC_VARINTS_H

#include "codec/wire.h"
#include "tfckpt/tensor.h"

/* How many varints end in these bytes. */
uint64_t tfckpt_varints_count(const uint8_t *at, size_t size);

/* Moves past the ends of `count` varints. NULL if there are fewer. */
const uint8_t *tfckpt_varints_skip(const uint8_t *at, const uint8_t *end, uint64_t count);

/* Decodes `count` varints into elements of an integer, bool or 16-bit float dtype, keeping the low
 * bits of each as protobuf does. Returns their end, or NULL if they are malformed or too few. */
const uint8_t *tfckpt_varints_decode(const uint8_t *at, const uint8_t *end, tfckpt_dtype dtype,
                                     uint64_t count, void *out);

/* The reverse, with signed types sign-extended. `out` needs TFCKPT_MAX_VARINT bytes an element. */
size_t tfckpt_varints_encode(tfckpt_dtype dtype, const void *elements, uint64_t count,
                             uint8_t *out);
uint64_t tfckpt_varints_size(tfckpt_dtype dtype, const void *elements, uint64_t count);

#endif
