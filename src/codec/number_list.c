#include "codec/number_list.h"

#include "codec/varints.h"

#define STEP (256 * TFCKPT_KIB)

void tfckpt_scanner_numbers(tfckpt_scanner *scanner, const tfckpt_scanned_field *field,
                            tfckpt_number_list *list) {
  uint64_t end = field->offset + field->size;
  for (scanner->position = field->offset; scanner->position < end && !scanner->status;) {
    size_t size = TFCKPT_MIN(end - scanner->position, STEP);
    const uint8_t *at = tfckpt_scanner_peek(scanner, size);
    if (!at) return;
    uint64_t count = tfckpt_varints_count(at, size);
    const uint8_t *next =
        list->count + count > list->room
            ? tfckpt_varints_skip(at, at + size, count)
            : tfckpt_varints_decode(at, at + size, TFCKPT_INT64, count, list->items + list->count);
    if (!count || !next) {
      tfckpt_scanner_reject(scanner, "a number is cut off or too long");
      return;
    }
    list->count += count;
    scanner->position += (uint64_t)(next - at);
  }
}

void tfckpt_put_numbers(tfckpt_buffer *out, uint32_t field, const int64_t *numbers, size_t count) {
  if (!count) return;
  tfckpt_put_length(out, field, tfckpt_varints_size(TFCKPT_INT64, numbers, count));
  for (size_t i = 0; i < count; i++) tfckpt_put_varint(out, (uint64_t)numbers[i]);
}
