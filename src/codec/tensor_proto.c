#include "codec/tensor_proto.h"

enum { CHECKPOINT_VERSION = 1 };

static tfckpt_status malformed(const char *what, tfckpt_error *err) {
  return tfckpt_fail(err, TFCKPT_CORRUPT, "its %s is malformed", what);
}

tfckpt_status tfckpt_shape_decode(tfckpt_bytes message, size_t *rank, int64_t *shape,
                                  tfckpt_error *err) {
  tfckpt_wire dims = tfckpt_wire_of(message);
  *rank = 0;
  for (tfckpt_field dim, field; tfckpt_wire_next(&dims, &dim);) {
    if (dim.tag == TFCKPT_TAG(3, VARINT) && dim.value)
      return tfckpt_fail(err, TFCKPT_CORRUPT, "its rank is unknown");
    if (dim.tag != TFCKPT_TAG(2, BYTES)) continue;
    if (*rank == TFCKPT_MAX_RANK)
      return tfckpt_fail(err, TFCKPT_LIMIT, "its rank is above the limit of %d", TFCKPT_MAX_RANK);
    int64_t *size = &shape[(*rank)++];
    tfckpt_wire wire = tfckpt_wire_of(dim.bytes);
    for (*size = 0; tfckpt_wire_next(&wire, &field);)
      if (field.tag == TFCKPT_TAG(1, VARINT)) *size = (int64_t)field.value;
    dims.malformed = wire.malformed;
  }
  return dims.malformed ? malformed("shape", err) : TFCKPT_OK;
}

tfckpt_status tfckpt_slice_decode(tfckpt_bytes message, size_t rank, tfckpt_extent *slice,
                                  tfckpt_error *err) {
  tfckpt_wire extents = tfckpt_wire_of(message);
  size_t count = 0;
  for (tfckpt_field item, field; tfckpt_wire_next(&extents, &item);) {
    if (item.tag != TFCKPT_TAG(1, BYTES)) continue;
    tfckpt_extent extent = {0, TFCKPT_WHOLE};
    tfckpt_wire wire = tfckpt_wire_of(item.bytes);
    while (tfckpt_wire_next(&wire, &field)) {
      if (field.tag == TFCKPT_TAG(1, VARINT)) extent.start = (int64_t)field.value;
      if (field.tag == TFCKPT_TAG(2, VARINT)) extent.length = (int64_t)field.value;
    }
    extents.malformed = wire.malformed;
    if (count < rank) slice[count] = extent;
    count++;
  }
  if (extents.malformed) return malformed("slice", err);
  if (count != rank)
    return tfckpt_fail(err, TFCKPT_CORRUPT, "it has rank %zu but a slice of rank %zu", rank, count);
  return TFCKPT_OK;
}

void tfckpt_put_shape(tfckpt_buffer *out, uint32_t field, size_t rank, const int64_t *shape) {
  size_t message = tfckpt_message_begin(out, field);
  for (size_t i = 0; i < rank; i++) {
    uint64_t size = (uint64_t)shape[i];
    tfckpt_put_length(out, 2, size ? 1 + tfckpt_varint_size(size) : 0);
    tfckpt_put_number_unless_zero(out, 1, size);
  }
  tfckpt_message_end(out, message);
}

void tfckpt_put_slice(tfckpt_buffer *out, uint32_t field, size_t rank, const tfckpt_extent *slice) {
  size_t message = tfckpt_message_begin(out, field);
  for (size_t i = 0; i < rank; i++) {
    size_t extent = tfckpt_message_begin(out, 1);
    tfckpt_put_number_unless_zero(out, 1, (uint64_t)slice[i].start);
    if (slice[i].length != TFCKPT_WHOLE) tfckpt_put_number(out, 2, (uint64_t)slice[i].length);
    tfckpt_message_end(out, extent);
  }
  tfckpt_message_end(out, message);
}

void tfckpt_put_checkpoint_version(tfckpt_buffer *out, uint32_t field) {
  size_t message = tfckpt_message_begin(out, field);
  tfckpt_put_number(out, 1, CHECKPOINT_VERSION);
  tfckpt_message_end(out, message);
}

tfckpt_status tfckpt_checkpoint_version_check(tfckpt_bytes message, tfckpt_error *err) {
  tfckpt_wire wire = tfckpt_wire_of(message);
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);) {
    if (field.tag == TFCKPT_TAG(2, VARINT) && (int32_t)field.value > CHECKPOINT_VERSION)
      return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                         "it needs a reader of checkpoint version %" PRId32
                         ", and this is version %d",
                         (int32_t)field.value, CHECKPOINT_VERSION);
    if (field.tag >> 3 != 3) continue;
    tfckpt_wire list = tfckpt_wire_of(field.bytes);
    for (uint64_t bad; (list.at = tfckpt_varint_get(list.at, list.end, &bad));)
      if (bad == CHECKPOINT_VERSION)
        return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "it rules out readers of checkpoint version %d",
                           CHECKPOINT_VERSION);
  }
  return wire.malformed ? malformed("version", err) : TFCKPT_OK;
}

/* TensorFlow's "ordered code": the fewest big-endian bytes that hold the number at 7 bits each,
 * with as many top bits inverted as there are bytes, so that keys sort as numbers do. */
static uint8_t *put_ordered(uint8_t *at, int64_t number) {
  unsigned size = (unsigned)(63 - __builtin_clrsbll(number)) / 7 + 1;
  unsigned inverted = 0xffff0000 >> size; /* of the first two bytes */
  for (unsigned i = 0; i < size; i++) {
    int64_t byte = number >> TFCKPT_MIN(8 * (size - 1 - i), 63);
    *at++ = (uint8_t)(byte ^ (i < 2 ? inverted >> (8 - 8 * i) : 0));
  }
  return at;
}

void tfckpt_put_slice_key(tfckpt_buffer *out, tfckpt_bytes name, size_t rank,
                          const tfckpt_extent *slice) {
  uint8_t *room =
      (uint8_t *)tfckpt_buffer_room(out, 2 * name.size + 5 + 2 * rank * TFCKPT_MAX_VARINT);
  uint8_t *at = room;
  if (!room) return;
  *at++ = 0;
  for (size_t i = 0; i < name.size; i++) {
    uint8_t byte = (uint8_t)name.data[i];
    *at++ = byte;
    if (byte == 0 || byte == 0xff) *at++ = (uint8_t)~byte;
  }
  *at++ = 0;
  *at++ = 1;
  *at++ = rank > 0;
  if (rank) *at++ = (uint8_t)rank;
  for (size_t i = 0; i < rank; i++)
    at = put_ordered(put_ordered(at, slice[i].start), slice[i].length);
  out->size += (size_t)(at - room);
}

uint32_t tfckpt_value_list_tag(tfckpt_dtype dtype) {
  switch (dtype) {
    case TFCKPT_FLOAT32: return TFCKPT_TAG(5, FIXED32);
    case TFCKPT_FLOAT64: return TFCKPT_TAG(6, FIXED64);
    case TFCKPT_STRING: return TFCKPT_TAG(8, BYTES);
    case TFCKPT_COMPLEX64: return TFCKPT_TAG(9, FIXED32);
    case TFCKPT_INT64: return TFCKPT_TAG(10, VARINT);
    case TFCKPT_BOOL: return TFCKPT_TAG(11, VARINT);
    case TFCKPT_COMPLEX128: return TFCKPT_TAG(12, FIXED64);
    case TFCKPT_FLOAT16:
    case TFCKPT_BFLOAT16: return TFCKPT_TAG(13, VARINT);
    case TFCKPT_UINT32: return TFCKPT_TAG(16, VARINT);
    case TFCKPT_UINT64: return TFCKPT_TAG(17, VARINT);
    default: break;
  }
  tfckpt_kind kind = tfckpt_dtype_describe(dtype)->kind;
  return kind == TFCKPT_KIND_SIGNED || kind == TFCKPT_KIND_UNSIGNED ? TFCKPT_TAG(7, VARINT) : 0;
}
