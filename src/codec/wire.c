#include "codec/wire.h"

static const uint8_t *read_field(const uint8_t *at, const uint8_t *end, tfckpt_field *field) {
  uint64_t tag, size;
  if (!(at = tfckpt_varint_get(at, end, &tag)) || tag < 8 || tag > UINT32_MAX) return NULL;
  field->tag = (uint32_t)tag;
  switch (tag & 7) {
    case TFCKPT_WIRE_VARINT: {
      const uint8_t *next = tfckpt_varint_get(at, end, &field->value);
      if (!next) return NULL;
      size = (uint64_t)(next - at);
      break;
    }
    case TFCKPT_WIRE_BYTES:
      if (!(at = tfckpt_varint_get(at, end, &field->value))) return NULL;
      size = field->value;
      break;
    case TFCKPT_WIRE_FIXED32:
      if (end - at >= (long)(size = 4)) field->value = tfckpt_load32(at);
      break;
    case TFCKPT_WIRE_FIXED64:
      if (end - at >= (long)(size = 8)) field->value = tfckpt_load64(at);
      break;
    default: return NULL; /* groups, which none of our messages has */
  }
  if (size > (uint64_t)(end - at)) return NULL;
  field->bytes = tfckpt_span(at, size);
  return at + size;
}

bool tfckpt_wire_next_any(tfckpt_wire *wire, tfckpt_field *field) {
  if (wire->at == wire->end || wire->malformed) return false;
  const uint8_t *next = read_field(wire->at, wire->end, field);
  wire->malformed = !next;
  if (!next) return false;
  field->whole = tfckpt_span(wire->at, (size_t)(next - wire->at));
  wire->at = next;
  return true;
}

void tfckpt_message_end(tfckpt_buffer *out, size_t start) {
  size_t size = out->size - start, extra = tfckpt_varint_size(size) - 1;
  if (out->failed || !tfckpt_buffer_room(out, extra)) return;
  if (extra) memmove(out->data + start + extra, out->data + start, size);
  tfckpt_varint_put((uint8_t *)out->data + start - 1, size);
  out->size += extra;
}
