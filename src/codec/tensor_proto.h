/* The small TensorFlow messages that several formats share. */
#ifndef TFCKPT_CODEC_TENSOR_PROTO_H
#define TFCKPT_CODEC_TENSOR_PROTO_H

#include "codec/wire.h"
#include "tfckpt/tensor.h"

/* TensorShapeProto and TensorSliceProto, into arrays of TFCKPT_MAX_RANK. Values are not judged: a
 * size may be negative, and a slice may lie anywhere. */
tfckpt_status tfckpt_shape_decode(tfckpt_bytes message, size_t *rank, int64_t *shape,
                                  tfckpt_error *err);
tfckpt_status tfckpt_slice_decode(tfckpt_bytes message, size_t rank, tfckpt_extent *slice,
                                  tfckpt_error *err);

/* Each writes its message as that field of the one being built. */
void tfckpt_put_shape(tfckpt_buffer *out, uint32_t field, size_t rank, const int64_t *shape);
void tfckpt_put_slice(tfckpt_buffer *out, uint32_t field, size_t rank, const tfckpt_extent *slice);
void tfckpt_put_checkpoint_version(tfckpt_buffer *out, uint32_t field);

/* Refuses a checkpoint whose VersionDef rules out readers of version 1. */
tfckpt_status tfckpt_checkpoint_version_check(tfckpt_bytes message, tfckpt_error *err);

/* Appends the table key of a slice, which depends on how the slice is spelled. */
void tfckpt_put_slice_key(tfckpt_buffer *out, tfckpt_bytes name, size_t rank,
                          const tfckpt_extent *slice);

/* The tag of one value in the TensorProto list that holds a dtype, or 0 if none does. A packed list
 * has the same number, and the type BYTES. Packed FIXED32 and FIXED64 values are raw elements. */
uint32_t tfckpt_value_list_tag(tfckpt_dtype dtype);

#endif
