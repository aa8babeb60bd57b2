/* Repeated int64 fields of a message that is being scanned. */
#ifndef TFCKPT_CODEC_NUMBER_LIST_H
#define TFCKPT_CODEC_NUMBER_LIST_H

#include "codec/scanner.h"

typedef struct tfckpt_number_list {
  int64_t *items;
  uint64_t room;
  uint64_t count; /* of the numbers seen; if above `room`, the items mean nothing */
} tfckpt_number_list;

/* Whether a field is part of the list with this number, packed or not. */
static inline bool tfckpt_field_is_list(const tfckpt_scanned_field *field, uint32_t number) {
  return field->tag == TFCKPT_TAG(number, BYTES) || field->tag == TFCKPT_TAG(number, VARINT);
}

/* Appends the numbers of such a field, which the scanner has just moved past. */
void tfckpt_scanner_numbers(tfckpt_scanner *scanner, const tfckpt_scanned_field *field,
                            tfckpt_number_list *list);

/* Writes a packed list as that field, unless it is empty. */
void tfckpt_put_numbers(tfckpt_buffer *out, uint32_t field, const int64_t *numbers, size_t count);

#endif
