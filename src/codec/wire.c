#include "codec/wire.h"

void tfckpt_message_end(tfckpt_buffer *out, size_t start) {
  size_t size = out->size - start, extra = tfckpt_varint_size(size) - 1;
  if (out->failed || !tfckpt_buffer_room(out, extra)) return;
  if (extra) memmove(out->data + start + extra, out->data + start, size);
  tfckpt_varint_put((uint8_t *)out->data + start - 1, size);
  out->size += extra;
}
