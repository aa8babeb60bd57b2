/* Decoders for the encodings that several formats use. */
#ifndef TFCKPT_SOURCE_DECODERS_H
#define TFCKPT_SOURCE_DECODERS_H

#include "source/stored.h"

/* A plain array whose elements are big-endian. */
extern const tfckpt_decoder tfckpt_big_endian_decoder;

/* A packed protobuf list with one varint for each element. */
extern const tfckpt_decoder tfckpt_varint_decoder;

/* A varint for the length of each string, then all their bytes. */
extern const tfckpt_decoder tfckpt_joined_strings_decoder;

/* A TensorProto's fields, of which each `string_val` is an element. */
extern const tfckpt_decoder tfckpt_string_list_decoder;

/* ---- Their parts, for formats with a variation. Each keeps its index in the piece's `state`. ----
 */

typedef struct tfckpt_string_layout {
  size_t between;              /* in: how many bytes lie between the lengths and the strings */
  bool big_endian;             /* in: of the lengths, as `lengths_crc` takes them */
  uint64_t lengths_end, bytes; /* out: the latter is the sum of the lengths */
  uint32_t lengths_crc;        /* out: as a V2 bundle defines it */
} tfckpt_string_layout;

tfckpt_status tfckpt_joined_strings_prepare(tfckpt_cursor *cursor, tfckpt_string_layout *layout,
                                            tfckpt_error *err);
tfckpt_status tfckpt_joined_strings_decode(tfckpt_cursor *cursor, uint64_t first, uint64_t count,
                                           void *out, tfckpt_error *err);

/* For strings that each have a frame around them. It moves past the next one and says where its
 * bytes are, or returns false at the end. */
typedef bool (*tfckpt_unframe)(tfckpt_scanner *scanner, void *context, uint64_t *offset,
                               uint64_t *size);

tfckpt_status tfckpt_framed_strings_prepare(tfckpt_cursor *cursor, tfckpt_unframe next,
                                            void *context, tfckpt_error *err);
tfckpt_status tfckpt_framed_strings_decode(tfckpt_cursor *cursor, tfckpt_unframe next,
                                           uint64_t first, uint64_t count, tfckpt_bytes *out,
                                           tfckpt_error *err);

static inline tfckpt_status tfckpt_fail_value_count(const tfckpt_cursor *cursor, uint64_t found,
                                                    tfckpt_error *err) {
  return tfckpt_fail(err, TFCKPT_CORRUPT,
                     "damaged: %" PRIu64 " values are stored, but its shape needs %" PRIu64, found,
                     cursor->elements);
}

#endif
