/* Finding where the values of a block's records lie. */
#include "codec/tensor_proto.h"
#include "formats/tf_v1/tf_v1.h"
#include "source/decoders.h"

typedef struct walk {
  tfckpt_cursor *cursor;
  tfckpt_v1_block *block;
  tfckpt_block open;
  tfckpt_file *file;       /* the shard's */
  tfckpt_file *kept_block; /* a decompressed block, once a piece points into it */
  bool needs_whole_check;  /* values were copied out, so reads will not pass over the block */
} walk;

static tfckpt_file *keep_as_file(tfckpt_source *source, const char *path, const void *bytes,
                                 size_t size) {
  const void *kept = tfckpt_source_keep(source, bytes, size, 1);
  tfckpt_file file = tfckpt_memory_file(path, kept, size);
  return kept ? tfckpt_source_keep(source, &file, 1, sizeof file) : NULL;
}

/* Narrows the scanner to the last field of this number; to nothing if there is none. */
static void enter_field(tfckpt_scanner *scanner, uint32_t number) {
  tfckpt_scanned_field field, last = {.offset = scanner->position};
  while (tfckpt_scanner_field(scanner, &field))
    if (field.tag == TFCKPT_TAG(number, BYTES)) last = field;
  tfckpt_scanner_enter(scanner, last.offset, last.size);
}

static bool holds_values(uint32_t tag, uint32_t list_tag) {
  return tag == list_tag || tag == TFCKPT_TAG(list_tag >> 3, BYTES);
}

/* Protobuf allows a list to come unpacked or in parts. Their contents, joined, are the packed list.
 */
static tfckpt_status repack(walk *w, uint32_t list_tag, tfckpt_piece *piece, tfckpt_error *err) {
  tfckpt_scanner *scanner = &w->open.scanner;
  tfckpt_buffer packed = {0};
  for (tfckpt_scanned_field field; tfckpt_scanner_field(scanner, &field);) {
    if (!holds_values(field.tag, list_tag)) continue;
    scanner->position = field.offset;
    const uint8_t *bytes = tfckpt_scanner_take(scanner, field.size);
    if (bytes) tfckpt_buffer_append(&packed, bytes, field.size);
  }
  piece->file = packed.failed ? NULL
                              : keep_as_file(&w->cursor->stored->source, w->file->path, packed.data,
                                             packed.size);
  piece->offset = 0;
  piece->size = packed.size;
  w->needs_whole_check = true;
  tfckpt_buffer_free(&packed);
  return piece->file ? TFCKPT_OK : tfckpt_no_memory(err);
}

/* Points the piece at a range of the block as the scanner sees it. */
static tfckpt_status point(walk *w, uint64_t offset, uint64_t size, tfckpt_piece *piece,
                           tfckpt_error *err) {
  const tfckpt_file *loaded = &w->open.loaded;
  piece->file = w->file;
  piece->offset = offset;
  piece->size = size;
  if (w->open.compressed) {
    if (!w->kept_block)
      w->kept_block =
          keep_as_file(&w->cursor->stored->source, loaded->path, loaded->memory, loaded->size);
    piece->file = w->kept_block;
  } else if (w->open.file == loaded) {
    piece->offset += w->block->handle.offset;
  }
  return piece->file ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status find_values(walk *w, tfckpt_v1_record *record, tfckpt_error *err) {
  tfckpt_scanner *scanner = &w->open.scanner;
  tfckpt_piece *piece = &record->piece;
  uint32_t list_tag = tfckpt_value_list_tag(record->dtype);
  piece->fault = list_tag ? NULL : "a V1 checkpoint cannot hold its dtype";
  tfckpt_scanner_enter(scanner, w->open.value_offset, w->open.value_size);
  enter_field(scanner, 2);
  enter_field(scanner, 3);
  uint64_t start = scanner->position;
  if (record->dtype == TFCKPT_STRING) {
    piece->decoder = &tfckpt_string_list_decoder;
    return point(w, start, scanner->end - start, piece, err);
  }
  piece->decoder = (list_tag & 7) == TFCKPT_WIRE_VARINT ? &tfckpt_varint_decoder : NULL;
  tfckpt_scanned_field field, list = {.offset = start};
  while (tfckpt_scanner_field(scanner, &field)) {
    if (!holds_values(field.tag, list_tag)) continue;
    if (list.tag) {
      scanner->position = start;
      return repack(w, list_tag, piece, err);
    }
    list = field;
  }
  return point(w, list.offset, list.size, piece, err);
}

static tfckpt_status walk_records(walk *w, tfckpt_error *err) {
  tfckpt_v1_record **records = w->block->records, **end = records + w->block->record_count;
  for (tfckpt_v1_record **record = records; record < end; record++)
    (*record)->piece.fault = "it is listed, but the file has no record of its values";
  while (records < end && tfckpt_block_next(&w->open)) {
    for (int order; records < end && (order = tfckpt_bytes_compare(
                                          (*records)->key, tfckpt_buffer_bytes(&w->open.key))) <= 0;
         records++)
      if (!order) TFCKPT_TRY(find_values(w, *records, err));
  }
  return w->open.scanner.status;
}

static tfckpt_status fold_range(walk *w, tfckpt_crc_fold *fold, uint64_t start, uint64_t end,
                                tfckpt_error *err) {
  tfckpt_scanner scanner = tfckpt_scanner_of(w->file, start, end > start ? end - start : 0, err);
  while (tfckpt_scanner_more(&scanner)) {
    uint64_t at = scanner.position, size = TFCKPT_MIN(end - at, TFCKPT_V1_LOADED_BLOCK);
    const uint8_t *bytes = tfckpt_scanner_take(&scanner, size);
    if (bytes) tfckpt_crc_fold_run(fold, at - w->block->check.offset, bytes, size);
  }
  return tfckpt_scanner_close(&scanner);
}

/* Gathers the bytes around the values now, so that reading the values completes the check. */
static tfckpt_status fold_framing(walk *w, tfckpt_error *err) {
  tfckpt_check *check = &w->block->check;
  tfckpt_crc_fold fold = {.kind = TFCKPT_CRC32C, .size = check->size};
  uint64_t at = check->offset;
  for (size_t i = 0; i < w->block->record_count; i++) {
    const tfckpt_piece *piece = &w->block->records[i]->piece;
    if (piece->fault) continue;
    TFCKPT_TRY(fold_range(w, &fold, at, piece->offset, err));
    at = piece->offset + piece->size;
  }
  TFCKPT_TRY(fold_range(w, &fold, at, check->offset + check->size, err));
  check->framing = tfckpt_crc_fold_share(&fold);
  return TFCKPT_OK;
}

static tfckpt_status read_block(walk *w, tfckpt_error *err) {
  tfckpt_v1_block *block = w->block;
  bool verify = w->cursor->stored->source.checksummed;
  TFCKPT_TRY(tfckpt_block_open(&w->open, w->file, &block->handle, TFCKPT_V1_LOADED_BLOCK, verify,
                               &w->cursor->lane->scratch, err));
  block->check.expected = w->open.crc;
  tfckpt_status st = walk_records(w, err);
  if (!verify || (st && st != TFCKPT_CORRUPT)) return st;
  if (!st && !w->needs_whole_check && w->open.file == w->file) return fold_framing(w, err);
  /* If the block made no sense, a bad checksum is the better explanation. */
  TFCKPT_TRY(tfckpt_block_verify(&w->open, &block->handle, err));
  if (!st) block->check.verdict = TFCKPT_INTACT;
  return st;
}

tfckpt_status tfckpt_tf_v1_locate(tfckpt_cursor *cursor, tfckpt_error *err) {
  tfckpt_arena_mark mark = tfckpt_arena_here(&cursor->lane->scratch);
  tfckpt_error cause;
  walk w = {.cursor = cursor,
            .block = (tfckpt_v1_block *)cursor->piece->check,
            .file = cursor->stored->shards.items[cursor->piece->shard].file};
  tfckpt_status st = read_block(&w, &cause);
  tfckpt_block_close(&w.open);
  tfckpt_arena_rewind(&cursor->lane->scratch, mark);
  if (st && st != TFCKPT_CORRUPT) return tfckpt_error_copy(err, &cause);

  /* Damage is remembered, so that a block of many records is not read again for each. */
  const char *fault =
      st ? tfckpt_source_keep(&cursor->stored->source, cause.message, strlen(cause.message) + 1, 1)
         : NULL;
  if (st && !fault) return tfckpt_no_memory(err);
  for (size_t i = 0; i < w.block->record_count; i++) {
    tfckpt_piece *piece = &w.block->records[i]->piece;
    if (fault) piece->fault = fault;
    piece->stage = TFCKPT_LOCATED;
  }
  return TFCKPT_OK;
}
