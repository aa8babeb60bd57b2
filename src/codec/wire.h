/* The protobuf wire format, with no schema, allocation or recursion in the reader. */
#ifndef TFCKPT_CODEC_WIRE_H
#define TFCKPT_CODEC_WIRE_H

#include "base/bytes.h"
#include "base/system.h"

#define TFCKPT_MAX_VARINT 10

typedef enum tfckpt_wire_type {
  TFCKPT_WIRE_VARINT = 0,
  TFCKPT_WIRE_FIXED64 = 1,
  TFCKPT_WIRE_BYTES = 2,
  TFCKPT_WIRE_FIXED32 = 5
} tfckpt_wire_type;

/* A field's number and type as one value, so that a switch matches both at once. A known number
 * with the wrong type then counts as unknown, as it does for protobuf's own parsers. */
#define TFCKPT_TAG(number, type) ((uint32_t)(number) << 3 | TFCKPT_WIRE_##type)

static inline size_t tfckpt_varint_size(uint64_t value) {
  return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

/* Returns the end of what it wrote. */
static inline uint8_t *tfckpt_varint_put(uint8_t *out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = (uint8_t)(value | 0x80);
  *out++ = (uint8_t)value;
  return out;
}

/* Returns the end of the varint, or NULL if it is cut off or too long. */
static inline const uint8_t *tfckpt_varint_get(const uint8_t *at, const uint8_t *end,
                                               uint64_t *value) {
  if (at < end && *at < 0x80) {
    *value = *at;
    return at + 1;
  }
  uint64_t sum = 0;
  for (unsigned shift = 0; at < end && shift < 64; shift += 7) {
    sum |= (uint64_t)(*at & 0x7f) << shift;
    if (*at++ >= 0x80) continue;
    *value = sum;
    return at;
  }
  *value = 0;
  return NULL;
}

/* ---- Reading: `while (tfckpt_wire_next(&wire, &field)) switch (field.tag) ...`, then look at
 * `wire.malformed`. ---- */

typedef struct tfckpt_wire {
  const uint8_t *at, *end;
  bool malformed;
} tfckpt_wire;

typedef struct tfckpt_field {
  uint32_t tag;
  uint64_t value;     /* the number, or the size of a length-delimited field */
  tfckpt_bytes bytes; /* the contents of a length-delimited field; a number's own bytes */
  tfckpt_bytes whole; /* with the tag, to pass it on untouched */
} tfckpt_field;

static inline tfckpt_wire tfckpt_wire_of(tfckpt_bytes message) {
  const uint8_t *at = (const uint8_t *)(message.data ? message.data : "");
  return (tfckpt_wire){at, at + message.size, false};
}

/* Returns the end of the field at `at`, or NULL if it is malformed. Sets all but `whole`. */
TFCKPT_INLINE const uint8_t *tfckpt_field_get(const uint8_t *at, const uint8_t *end,
                                              tfckpt_field *field) {
  uint64_t tag, size = 0;
  if (!(at = tfckpt_varint_get(at, end, &tag)) || tag < 8 || tag > UINT32_MAX) return NULL;
  field->tag = (uint32_t)tag;
  field->value = 0;
  if ((tag & 7) == TFCKPT_WIRE_VARINT) {
    const uint8_t *next = tfckpt_varint_get(at, end, &field->value);
    if (!next) return NULL;
    size = (uint64_t)(next - at);
  } else if ((tag & 7) == TFCKPT_WIRE_BYTES) {
    if (!(at = tfckpt_varint_get(at, end, &field->value))) return NULL;
    size = field->value;
  } else if ((tag & 7) == TFCKPT_WIRE_FIXED32) {
    if (end - at >= (long)(size = 4)) field->value = tfckpt_load32(at);
  } else if ((tag & 7) == TFCKPT_WIRE_FIXED64) {
    if (end - at >= (long)(size = 8)) field->value = tfckpt_load64(at);
  } else {
    return NULL; /* groups, which none of our messages has */
  }
  if (size > (uint64_t)(end - at)) return NULL;
  field->bytes = tfckpt_span(at, size);
  return at + size;
}

/* False at the end of the message, or at the first malformed field. All of it is inline, so that
 * the wire and the field can live in registers. */
TFCKPT_INLINE bool tfckpt_wire_next(tfckpt_wire *wire, tfckpt_field *field) {
  if (wire->at == wire->end || wire->malformed) return false;
  const uint8_t *next = tfckpt_field_get(wire->at, wire->end, field);
  wire->malformed = !next;
  if (!next) return false;
  field->whole = tfckpt_span(wire->at, (size_t)(next - wire->at));
  wire->at = next;
  return true;
}

/* ---- Writing. Scalars are written even if zero; the `_unless_zero` form is proto3's rule. ---- */

static inline void tfckpt_put_varint(tfckpt_buffer *out, uint64_t value) {
  uint8_t *room = (uint8_t *)tfckpt_buffer_room(out, TFCKPT_MAX_VARINT);
  if (room) out->size += (size_t)(tfckpt_varint_put(room, value) - room);
}

static inline void tfckpt_put_u32(tfckpt_buffer *out, uint32_t value) {
  tfckpt_buffer_append(out, &value, sizeof value);
}

static inline void tfckpt_put_number(tfckpt_buffer *out, uint32_t field, uint64_t value) {
  tfckpt_put_varint(out, TFCKPT_TAG(field, VARINT));
  tfckpt_put_varint(out, value);
}

static inline void tfckpt_put_number_unless_zero(tfckpt_buffer *out, uint32_t field,
                                                 uint64_t value) {
  if (value) tfckpt_put_number(out, field, value);
}

/* The tag and size of a length-delimited field, whose contents the caller adds. */
static inline void tfckpt_put_length(tfckpt_buffer *out, uint32_t field, uint64_t size) {
  tfckpt_put_varint(out, TFCKPT_TAG(field, BYTES));
  tfckpt_put_varint(out, size);
}

static inline void tfckpt_put_bytes(tfckpt_buffer *out, uint32_t field, tfckpt_bytes bytes) {
  tfckpt_put_length(out, field, bytes.size);
  tfckpt_buffer_append(out, bytes.data, bytes.size);
}

/* All that a length-delimited field takes. */
static inline uint64_t tfckpt_field_size(uint32_t field, uint64_t size) {
  return tfckpt_varint_size(TFCKPT_TAG(field, BYTES)) + tfckpt_varint_size(size) + size;
}

/* A nested message whose size is not known beforehand: pass what begin returns to end. */
static inline size_t tfckpt_message_begin(tfckpt_buffer *out, uint32_t field) {
  tfckpt_put_length(out, field, 0);
  return out->size;
}
void tfckpt_message_end(tfckpt_buffer *out, size_t start);

#endif
