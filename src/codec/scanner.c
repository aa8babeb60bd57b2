#include "codec/scanner.h"

#define LEAST_READ (4 * TFCKPT_KIB)
#define MOST_READ (256 * TFCKPT_KIB)

tfckpt_scanner tfckpt_scanner_of(tfckpt_file *file, uint64_t offset, uint64_t size,
                                 tfckpt_error *err) {
  return (tfckpt_scanner){.file = file,
                          .position = offset,
                          .end = offset + size,
                          .status = tfckpt_file_require(file, offset, size, err),
                          .err = err,
                          .window = file->memory,
                          .window_size = file->memory ? file->size : 0};
}

tfckpt_status tfckpt_scanner_close(tfckpt_scanner *scanner) {
  tfckpt_buffer_free(&scanner->buffer);
  scanner->window = NULL;
  return scanner->status;
}

void tfckpt_scanner_reject(tfckpt_scanner *scanner, const char *cause) {
  if (!scanner->status)
    scanner->status = tfckpt_fail(scanner->err, TFCKPT_CORRUPT, "damaged near byte %" PRIu64 ": %s",
                                  scanner->position, cause);
}

const uint8_t *tfckpt_scanner_refill(tfckpt_scanner *scanner, size_t size) {
  uint64_t start = scanner->position;
  tfckpt_scanner_skip(scanner, size);
  scanner->position = start;
  if (scanner->status) return NULL;

  bool steady = start - scanner->window_start <= scanner->window_size + LEAST_READ;
  scanner->read_ahead = steady ? TFCKPT_MIN(2 * scanner->read_ahead, MOST_READ) : 0;
  scanner->read_ahead = TFCKPT_MAX(scanner->read_ahead, LEAST_READ);
  size = TFCKPT_MAX(size, TFCKPT_MIN(scanner->read_ahead, scanner->file->size - start));
  char *room = tfckpt_buffer_room(&scanner->buffer, size);
  scanner->status = room ? tfckpt_file_read(scanner->file, start, size, room, scanner->err)
                         : tfckpt_no_memory(scanner->err);
  scanner->window = scanner->status ? NULL : (const uint8_t *)room;
  scanner->window_start = start;
  scanner->window_size = size;
  return scanner->window;
}

uint32_t tfckpt_scanner_crc(tfckpt_scanner *scanner, tfckpt_crc_kind kind, uint32_t crc) {
  while (tfckpt_scanner_more(scanner)) {
    size_t size = TFCKPT_MIN(scanner->end - scanner->position, MOST_READ);
    const uint8_t *bytes = tfckpt_scanner_take(scanner, size);
    if (bytes) crc = tfckpt_crc(kind, crc, bytes, size);
  }
  return crc;
}

bool tfckpt_scanner_field(tfckpt_scanner *scanner, tfckpt_scanned_field *field) {
  if (!tfckpt_scanner_more(scanner)) return false;
  uint64_t tag = tfckpt_scanner_varint(scanner), type = tag & 7;
  *field = (tfckpt_scanned_field){.tag = (uint32_t)tag, .offset = scanner->position};
  if (tag < 8 || tag > UINT32_MAX || type == 3 || type == 4 || type > TFCKPT_WIRE_FIXED32) {
    tfckpt_scanner_reject(scanner, "a protobuf field has no valid tag");
  } else if (type == TFCKPT_WIRE_VARINT) {
    field->value = tfckpt_scanner_varint(scanner);
    field->size = scanner->position - field->offset;
  } else {
    field->size = type == TFCKPT_WIRE_BYTES     ? tfckpt_scanner_varint(scanner)
                  : type == TFCKPT_WIRE_FIXED32 ? 4
                                                : 8;
    field->offset = scanner->position;
    tfckpt_scanner_skip(scanner, field->size);
  }
  return !scanner->status;
}
