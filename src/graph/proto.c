#include "graph/proto.h"

bool tfckpt_field_walk_next(tfckpt_field_walk *walk, uint32_t number) {
  for (tfckpt_field field; tfckpt_wire_next(&walk->wire, &field);) {
    walk->bytes = field.bytes;
    if (field.tag == TFCKPT_TAG(number, BYTES)) return true;
  }
  return false;
}

tfckpt_bytes tfckpt_field_of(tfckpt_bytes message, uint32_t number) {
  tfckpt_bytes last = {0};
  TFCKPT_EACH_FIELD(field, message, number) last = field.bytes;
  return last;
}

tfckpt_bytes tfckpt_entry_in(tfckpt_bytes message, uint32_t number, const char *key) {
  tfckpt_bytes last = {0};
  TFCKPT_EACH_FIELD(entry, message, number) {
    if (tfckpt_is(tfckpt_field_of(entry.bytes, TFCKPT_ENTRY_KEY), key))
      last = tfckpt_field_of(entry.bytes, TFCKPT_ENTRY_VALUE);
  }
  return last;
}

void tfckpt_numbers_of(tfckpt_bytes message, uint32_t number, tfckpt_buffer *out) {
  tfckpt_wire wire = tfckpt_wire_of(message);
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);) {
    if (field.tag != TFCKPT_TAG(number, VARINT) && field.tag != TFCKPT_TAG(number, BYTES)) continue;
    tfckpt_wire run = tfckpt_wire_of(field.bytes);
    for (uint64_t value; (run.at = tfckpt_varint_get(run.at, run.end, &value));)
      tfckpt_buffer_append(out, &value, sizeof value);
  }
}

void tfckpt_put_without(tfckpt_buffer *out, tfckpt_bytes message, uint32_t number,
                        const char *key) {
  tfckpt_wire wire = tfckpt_wire_of(message);
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);)
    if (field.tag != TFCKPT_TAG(number, BYTES) ||
        (key && !tfckpt_is(tfckpt_field_of(field.bytes, TFCKPT_ENTRY_KEY), key)))
      tfckpt_buffer_append(out, field.whole.data, field.whole.size);
}

void tfckpt_put_entry(tfckpt_buffer *out, uint32_t number, tfckpt_bytes key, tfckpt_bytes value) {
  tfckpt_put_length(out, number,
                    tfckpt_field_size(TFCKPT_ENTRY_KEY, key.size) +
                        tfckpt_field_size(TFCKPT_ENTRY_VALUE, value.size));
  tfckpt_put_bytes(out, TFCKPT_ENTRY_KEY, key);
  tfckpt_put_bytes(out, TFCKPT_ENTRY_VALUE, value);
}
