/* Reading the strings and variants of a bundle, whose checksums are not those of the stored bytes.
 */
#include "formats/tf_v2/tf_v2.h"
#include "source/decoders.h"

/* Once the lengths are known, the check covers the strings' bytes, and starts from the lengths. */
static tfckpt_status prepare_strings(tfckpt_cursor *cursor, tfckpt_error *err) {
  tfckpt_piece *piece = cursor->piece;
  tfckpt_string_layout layout = {.between = 4,
                                 .big_endian = tfckpt_tf_v2_is_big_endian(cursor->stored)};
  uint32_t stored;
  TFCKPT_TRY(tfckpt_joined_strings_prepare(cursor, &layout, err));
  TFCKPT_TRY(tfckpt_cursor_read(cursor, layout.lengths_end, sizeof stored, &stored, err));
  tfckpt_check *check = piece->check;
  check->offset = layout.lengths_end + sizeof stored;
  check->size = layout.bytes;
  check->seed = tfckpt_crc32c(layout.lengths_crc, &stored, sizeof stored);
  if (layout.big_endian) stored = __builtin_bswap32(stored);
  bool intact = tfckpt_crc_matches(tfckpt_crc_mask(layout.lengths_crc), stored) &&
                (check->size || tfckpt_crc_matches(check->seed, check->expected));
  if (!intact || !check->size) check->verdict = intact ? TFCKPT_INTACT : TFCKPT_DAMAGED;
  return TFCKPT_OK;
}

const tfckpt_decoder tfckpt_bundle_string_decoder = {prepare_strings, tfckpt_joined_strings_decode};

static uint32_t crc_of_length(uint32_t crc, uint64_t length) {
  return tfckpt_crc32c(crc, &length, sizeof length);
}

static uint32_t crc_of_check(uint32_t crc, uint32_t *stored_check) {
  *stored_check = tfckpt_crc_mask(crc);
  return tfckpt_crc32c(crc, stored_check, sizeof *stored_check);
}

uint32_t tfckpt_bundle_variant_crc(uint32_t crc, tfckpt_bytes element, uint32_t *stored_check) {
  return crc_of_check(tfckpt_crc32c(crc_of_length(crc, element.size), element.data, element.size),
                      stored_check);
}

typedef struct variant_check {
  uint32_t crc;
  bool damaged;
} variant_check;

/* With a context, it checks the element on its way past. */
static bool next_variant(tfckpt_scanner *scanner, void *context, uint64_t *offset, uint64_t *size) {
  variant_check *check = context;
  uint64_t end = scanner->end;
  uint32_t expected = 0;
  if (!tfckpt_scanner_more(scanner)) return false;
  *size = tfckpt_scanner_varint(scanner);
  *offset = scanner->position;
  tfckpt_scanner_skip(scanner, *size);
  if (check && !scanner->status) {
    tfckpt_scanner_enter(scanner, *offset, *size);
    check->crc = crc_of_check(
        tfckpt_scanner_crc(scanner, TFCKPT_CRC32C, crc_of_length(check->crc, *size)), &expected);
    scanner->end = end;
  }
  const uint8_t *stored = tfckpt_scanner_take(scanner, sizeof expected);
  if (check && stored) check->damaged |= !tfckpt_crc_matches(expected, tfckpt_load32(stored));
  return stored;
}

static tfckpt_status prepare_variants(tfckpt_cursor *cursor, tfckpt_error *err) {
  if (tfckpt_tf_v2_is_big_endian(cursor->stored))
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                       "a big-endian variant is opaque, so its bytes cannot be swapped");
  variant_check found = {0};
  tfckpt_check *check = cursor->piece->check;
  bool verify = cursor->stored->source.checksummed;
  TFCKPT_TRY(tfckpt_framed_strings_prepare(cursor, next_variant, verify ? &found : NULL, err));
  if (verify)
    check->verdict = !found.damaged && tfckpt_crc_matches(found.crc, check->expected)
                         ? TFCKPT_INTACT
                         : TFCKPT_DAMAGED;
  return TFCKPT_OK;
}

static tfckpt_status decode_variants(tfckpt_cursor *cursor, uint64_t first, uint64_t count,
                                     void *out, tfckpt_error *err) {
  return tfckpt_framed_strings_decode(cursor, next_variant, first, count, out, err);
}

const tfckpt_decoder tfckpt_bundle_variant_decoder = {prepare_variants, decode_variants};
