/* Encoders that several formats use. */
#include "codec/varints.h"
#include "source/sink.h"
#include "tensor/strings.h"

const tfckpt_encoder tfckpt_varint_encoder = {tfckpt_varints_size, tfckpt_varints_encode,
                                              TFCKPT_MAX_VARINT};

static uint64_t measure_lengths(tfckpt_dtype dtype, const void *elements, uint64_t count) {
  (void)dtype;
  uint64_t size = 0;
  for (uint64_t i = 0; i < count; i++)
    size += tfckpt_varint_size(((const tfckpt_bytes *)elements)[i].size);
  return size;
}

static size_t encode_lengths(tfckpt_dtype dtype, const void *elements, uint64_t count,
                             uint8_t *out) {
  (void)dtype;
  uint8_t *at = out;
  for (uint64_t i = 0; i < count; i++)
    at = tfckpt_varint_put(at, ((const tfckpt_bytes *)elements)[i].size);
  return (size_t)(at - out);
}

const tfckpt_encoder tfckpt_string_length_encoder = {measure_lengths, encode_lengths,
                                                     TFCKPT_MAX_VARINT};

static uint64_t measure_bytes(tfckpt_dtype dtype, const void *elements, uint64_t count) {
  (void)dtype;
  return tfckpt_strings_size(elements, count);
}

static size_t encode_bytes(tfckpt_dtype dtype, const void *elements, uint64_t count, uint8_t *out) {
  (void)dtype;
  return tfckpt_strings_pack(elements, count, out);
}

const tfckpt_encoder tfckpt_string_bytes_encoder = {measure_bytes, encode_bytes, 0};

static uint64_t measure_string_list(tfckpt_dtype dtype, const void *elements, uint64_t count) {
  (void)dtype;
  uint64_t size = 0;
  for (uint64_t i = 0; i < count; i++)
    size += tfckpt_field_size(8, ((const tfckpt_bytes *)elements)[i].size);
  return size;
}

static size_t encode_string_list(tfckpt_dtype dtype, const void *elements, uint64_t count,
                                 uint8_t *out) {
  (void)dtype;
  uint8_t *at = out;
  for (const tfckpt_bytes *string = elements; count--; at += string++->size) {
    *at++ = TFCKPT_TAG(8, BYTES);
    at = tfckpt_varint_put(at, string->size);
    if (string->size) memcpy(at, string->data, string->size);
  }
  return (size_t)(at - out);
}

const tfckpt_encoder tfckpt_string_list_encoder = {measure_string_list, encode_string_list,
                                                   1 + TFCKPT_MAX_VARINT};
