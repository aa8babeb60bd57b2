#include "source/decoders.h"
#include "tensor/strings.h"

/* An index has a mark at every so many elements, so that a read starts near its first. */
enum { MARK_EVERY = 256 };

typedef struct mark {
  uint64_t offset;       /* of the element's length or frame */
  uint64_t bytes_offset; /* of its bytes, if they lie apart */
} mark;

/* Each element takes at least a byte, which bounds the index by the size of the file. */
static tfckpt_status new_marks(tfckpt_cursor *cursor, mark **out, tfckpt_error *err) {
  if (cursor->elements > cursor->piece->size)
    return tfckpt_fail(err, TFCKPT_CORRUPT,
                       "damaged: %" PRIu64 " bytes cannot hold %" PRIu64 " strings",
                       cursor->piece->size, cursor->elements);
  *out = TFCKPT_NEW(&cursor->lane->scratch, mark, cursor->elements / MARK_EVERY + 1);
  return *out ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status keep_marks(tfckpt_cursor *cursor, const mark *marks, tfckpt_error *err) {
  cursor->piece->state = tfckpt_source_keep(&cursor->stored->source, marks,
                                            cursor->elements / MARK_EVERY + 1, sizeof *marks);
  return cursor->piece->state ? TFCKPT_OK : tfckpt_no_memory(err);
}

/* Lengths enter the checksum as 32-bit numbers, unless they need 64. */
static size_t put_length(uint8_t *out, uint64_t length, bool big_endian) {
  size_t size = length > UINT32_MAX ? 8 : 4;
  if (big_endian) length = __builtin_bswap64(length) >> (64 - 8 * size);
  memcpy(out, &length, sizeof length);
  return size;
}

tfckpt_status tfckpt_joined_strings_prepare(tfckpt_cursor *cursor, tfckpt_string_layout *layout,
                                            tfckpt_error *err) {
  mark *marks;
  TFCKPT_TRY(new_marks(cursor, &marks, err));
  tfckpt_scanner scanner = tfckpt_cursor_scanner(cursor, cursor->piece->offset, err);
  uint64_t bytes = 0, mark_count = tfckpt_divide_up(cursor->elements, MARK_EVERY);
  for (uint64_t m = 0; m < mark_count && !scanner.status; m++) {
    uint8_t lengths[MARK_EVERY * sizeof(uint64_t)];
    size_t used = 0;
    marks[m] = (mark){scanner.position, bytes};
    for (uint64_t left = TFCKPT_MIN(cursor->elements - m * MARK_EVERY, MARK_EVERY); left; left--) {
      uint64_t length = tfckpt_scanner_varint(&scanner);
      if (!tfckpt_add(bytes, length, &bytes))
        tfckpt_scanner_reject(&scanner, "a string is too long");
      used += put_length(lengths + used, length, layout->big_endian);
    }
    layout->lengths_crc = tfckpt_crc32c(layout->lengths_crc, lengths, used);
  }
  layout->lengths_end = scanner.position;
  layout->bytes = bytes;
  tfckpt_scanner_skip(&scanner, layout->between);
  for (uint64_t m = 0; m < mark_count; m++) marks[m].bytes_offset += scanner.position;
  tfckpt_scanner_skip(&scanner, bytes);
  TFCKPT_TRY(tfckpt_scanner_close(&scanner));
  return keep_marks(cursor, marks, err);
}

tfckpt_status tfckpt_joined_strings_decode(tfckpt_cursor *cursor, uint64_t first, uint64_t count,
                                           void *out, tfckpt_error *err) {
  const mark *start = (const mark *)cursor->piece->state + first / MARK_EVERY;
  tfckpt_scanner scanner = tfckpt_cursor_scanner(cursor, start->offset, err);
  tfckpt_bytes *strings = out;
  uint64_t offset = start->bytes_offset, size = 0;
  bool fits = true; /* it did when it was prepared, but the file may have changed */
  for (uint64_t i = 0; i < first % MARK_EVERY; i++) offset += tfckpt_scanner_varint(&scanner);
  for (uint64_t i = 0; i < count; i++) {
    strings[i].size = tfckpt_scanner_varint(&scanner);
    fits &= tfckpt_add(size, strings[i].size, &size);
  }
  if (!fits || offset < start->bytes_offset || !tfckpt_fits(offset, size, scanner.end))
    tfckpt_scanner_reject(&scanner, "a string is too long");
  TFCKPT_TRY(tfckpt_scanner_close(&scanner));
  char *packed;
  TFCKPT_TRY(tfckpt_lane_strings(cursor->lane, size, &packed, err));
  tfckpt_strings_point(strings, count, packed);
  return tfckpt_cursor_read(cursor, offset, size, packed, err);
}

static tfckpt_status prepare_joined(tfckpt_cursor *cursor, tfckpt_error *err) {
  return tfckpt_joined_strings_prepare(cursor, &(tfckpt_string_layout){0}, err);
}

const tfckpt_decoder tfckpt_joined_strings_decoder = {prepare_joined, tfckpt_joined_strings_decode};

tfckpt_status tfckpt_framed_strings_prepare(tfckpt_cursor *cursor, tfckpt_unframe next,
                                            void *context, tfckpt_error *err) {
  mark *marks;
  TFCKPT_TRY(new_marks(cursor, &marks, err));
  tfckpt_scanner scanner = tfckpt_cursor_scanner(cursor, cursor->piece->offset, err);
  uint64_t found = 0, offset, size;
  do {
    if (found % MARK_EVERY == 0 && found < cursor->elements)
      marks[found / MARK_EVERY].offset = scanner.position;
  } while (next(&scanner, context, &offset, &size) && ++found);
  TFCKPT_TRY(tfckpt_scanner_close(&scanner));
  if (found != cursor->elements) return tfckpt_fail_value_count(cursor, found, err);
  return keep_marks(cursor, marks, err);
}

tfckpt_status tfckpt_framed_strings_decode(tfckpt_cursor *cursor, tfckpt_unframe next,
                                           uint64_t first, uint64_t count, tfckpt_bytes *out,
                                           tfckpt_error *err) {
  const mark *start = (const mark *)cursor->piece->state + first / MARK_EVERY;
  tfckpt_scanner scanner = tfckpt_cursor_scanner(cursor, start->offset, err);
  /* Until their bytes are read, all in one go, the strings' places are offsets in the file. */
  uint64_t *offsets = tfckpt_arena_alloc(&cursor->lane->scratch, count, sizeof *offsets);
  if (!offsets) return tfckpt_no_memory(err);
  for (uint64_t i = first - first % MARK_EVERY; i < first + count && !scanner.status; i++) {
    uint64_t offset = 0, size = 0;
    if (!next(&scanner, NULL, &offset, &size)) tfckpt_scanner_reject(&scanner, "too few strings");
    if (i < first) continue;
    offsets[i - first] = offset;
    out[i - first].size = size;
  }
  TFCKPT_TRY(tfckpt_scanner_close(&scanner));
  uint64_t size = offsets[count - 1] + out[count - 1].size - offsets[0];
  char *framed;
  TFCKPT_TRY(tfckpt_lane_strings(cursor->lane, size, &framed, err));
  for (uint64_t i = 0; i < count; i++) out[i].data = framed + (offsets[i] - offsets[0]);
  return tfckpt_cursor_read(cursor, offsets[0], size, framed, err);
}

static bool next_string_val(tfckpt_scanner *scanner, void *context, uint64_t *offset,
                            uint64_t *size) {
  (void)context;
  for (tfckpt_scanned_field field; tfckpt_scanner_field(scanner, &field);) {
    *offset = field.offset;
    *size = field.size;
    if (field.tag == TFCKPT_TAG(8, BYTES)) return true;
  }
  return false;
}

static tfckpt_status prepare_list(tfckpt_cursor *cursor, tfckpt_error *err) {
  return tfckpt_framed_strings_prepare(cursor, next_string_val, NULL, err);
}

static tfckpt_status decode_list(tfckpt_cursor *cursor, uint64_t first, uint64_t count, void *out,
                                 tfckpt_error *err) {
  return tfckpt_framed_strings_decode(cursor, next_string_val, first, count, out, err);
}

const tfckpt_decoder tfckpt_string_list_decoder = {prepare_list, decode_list};
