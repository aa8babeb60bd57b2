/* Reads a range of a file from front to back through a buffer, skipping without reading. */
#ifndef TFCKPT_CODEC_SCANNER_H
#define TFCKPT_CODEC_SCANNER_H

#include "base/crc.h"
#include "codec/wire.h"
#include "storage/file.h"

/* A failure sticks: later calls return zeros and do nothing, so check `status` after a run. */
typedef struct tfckpt_scanner {
  tfckpt_file *file;
  uint64_t position, end; /* in the file; a caller may move either */
  tfckpt_status status;
  tfckpt_error *err;
  tfckpt_buffer buffer;
  const uint8_t *window; /* the bytes at hand: the buffer's, or a file in memory */
  uint64_t window_start, window_size;
  size_t read_ahead; /* doubles while reading is steady, and resets after a skip */
} tfckpt_scanner;

tfckpt_scanner tfckpt_scanner_of(tfckpt_file *file, uint64_t offset, uint64_t size,
                                 tfckpt_error *err);

/* Frees the buffer, and returns `status`. */
tfckpt_status tfckpt_scanner_close(tfckpt_scanner *scanner);

/* Records malformed input, unless something failed before. */
void tfckpt_scanner_reject(tfckpt_scanner *scanner, const char *cause);

static inline bool tfckpt_scanner_more(const tfckpt_scanner *scanner) {
  return !scanner->status && scanner->position < scanner->end;
}

const uint8_t *tfckpt_scanner_refill(tfckpt_scanner *scanner, size_t size);

/* The next `size` bytes, good until the next call; NULL after a failure. */
static inline const uint8_t *tfckpt_scanner_peek(tfckpt_scanner *scanner, size_t size) {
  uint64_t offset = scanner->position - scanner->window_start;
  if (!scanner->status && scanner->window && tfckpt_fits(offset, size, scanner->window_size) &&
      tfckpt_fits(scanner->position, size, scanner->end))
    return scanner->window + offset;
  return tfckpt_scanner_refill(scanner, size);
}

/* The same, and moves past them. */
static inline const uint8_t *tfckpt_scanner_take(tfckpt_scanner *scanner, size_t size) {
  const uint8_t *bytes = tfckpt_scanner_peek(scanner, size);
  if (bytes) scanner->position += size;
  return bytes;
}

static inline void tfckpt_scanner_skip(tfckpt_scanner *scanner, uint64_t size) {
  if (tfckpt_fits(scanner->position, size, scanner->end))
    scanner->position += size;
  else
    tfckpt_scanner_reject(scanner, "a length runs past the end of its record");
}

static inline uint64_t tfckpt_scanner_varint(tfckpt_scanner *scanner) {
  size_t size = TFCKPT_MIN(scanner->end - scanner->position, TFCKPT_MAX_VARINT);
  const uint8_t *at = tfckpt_scanner_peek(scanner, size), *next;
  uint64_t value;
  if (at && (next = tfckpt_varint_get(at, at + size, &value))) {
    scanner->position += (uint64_t)(next - at);
    return value;
  }
  tfckpt_scanner_reject(scanner, "a number is cut off or too long");
  return 0;
}

/* Extends a checksum over all that is left. */
uint32_t tfckpt_scanner_crc(tfckpt_scanner *scanner, tfckpt_crc_kind kind, uint32_t crc);

/* A protobuf field whose contents were not read. */
typedef struct tfckpt_scanned_field {
  uint32_t tag;
  uint64_t value;        /* of a varint */
  uint64_t offset, size; /* of the contents, or of a number's own bytes */
} tfckpt_scanned_field;

/* Moves past the next field. False at the end, or after a failure. */
bool tfckpt_scanner_field(tfckpt_scanner *scanner, tfckpt_scanned_field *field);

/* Narrows the scanner to a range, such as the contents of a field. */
static inline void tfckpt_scanner_enter(tfckpt_scanner *scanner, uint64_t offset, uint64_t size) {
  scanner->position = offset;
  scanner->end = offset + size;
}

#endif
