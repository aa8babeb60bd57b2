#include "codec/table.h"

#include <snappy-c.h>

#include "codec/varints.h"

enum { RAW = 0, SNAPPY = 1 };

/* Snappy's densest element makes 64 bytes of 3, so a block that claims more is lying. */
enum { MAX_SNAPPY_RATIO = 22 };

/* Keys repeat part of the one before. TensorFlow restarts every 16, which bounds their total. */
enum { MAX_KEY_RATIO = 64 };

bool tfckpt_table_begins_with(const tfckpt_sample *sample, uint8_t first_value_byte) {
  tfckpt_wire head = tfckpt_wire_of(sample->head);
  uint64_t value_size;
  if (sample->head.size < 4 || head.at[0] || head.at[1]) return false;
  const uint8_t *value = tfckpt_varint_get(head.at + 2, head.end, &value_size);
  return value && value_size && value < head.end && *value == first_value_byte;
}

static tfckpt_status bad_checksum(const tfckpt_block_handle *handle, bool zeros,
                                  tfckpt_error *err) {
  return tfckpt_fail(err, TFCKPT_CORRUPT, "the block at byte %" PRIu64 " %s", handle->offset,
                     zeros ? "is zero-filled, as a crash or an unfinished copy leaves a file"
                           : "is damaged: its checksum does not match");
}

static tfckpt_status decompress(tfckpt_file *loaded, tfckpt_arena *arena, tfckpt_error *err) {
  const char *stored = (const char *)loaded->memory;
  size_t size;
  if (snappy_uncompressed_length(stored, loaded->size, &size) == SNAPPY_OK &&
      size / MAX_SNAPPY_RATIO <= loaded->size) {
    char *plain = tfckpt_arena_alloc(arena, size, 1);
    if (!plain) return tfckpt_no_memory(err);
    if (snappy_uncompress(stored, loaded->size, plain, &size) == SNAPPY_OK) {
      *loaded = tfckpt_memory_file(loaded->path, plain, size);
      return TFCKPT_OK;
    }
  }
  return tfckpt_fail(err, TFCKPT_CORRUPT, "a block holds damaged Snappy data");
}

static tfckpt_status load(tfckpt_block *block, const tfckpt_block_handle *handle, bool verify,
                          tfckpt_arena *arena, tfckpt_error *err) {
  const uint8_t *bytes;
  TFCKPT_TRY(tfckpt_file_view(block->file, handle->offset, handle->size + TFCKPT_TABLE_TRAILER,
                              arena, &bytes, err));
  const uint8_t *trailer = bytes + handle->size;
  block->crc = tfckpt_crc_unmask(tfckpt_load32(trailer + 1));
  if (verify && !tfckpt_crc_matches(tfckpt_crc32c(0, bytes, handle->size + 1), block->crc))
    return bad_checksum(handle, tfckpt_is_all_zero(trailer - 4, 4 + TFCKPT_TABLE_TRAILER), err);
  if (*trailer > SNAPPY)
    return tfckpt_fail(err, TFCKPT_CORRUPT, "a block has the unknown compression type %d",
                       *trailer);
  block->loaded = tfckpt_memory_file(block->file->path, bytes, handle->size);
  block->file = &block->loaded;
  block->compressed = *trailer == SNAPPY;
  return block->compressed ? decompress(&block->loaded, arena, err) : TFCKPT_OK;
}

static tfckpt_status open_block(tfckpt_block *block, const tfckpt_block_handle *handle,
                                uint64_t load_limit, bool verify, tfckpt_arena *arena,
                                tfckpt_error *err) {
  uint8_t tail[4 + TFCKPT_TABLE_TRAILER] = {0}; /* the number of restart points, and the trailer */
  uint64_t start = handle->offset, size = handle->size;
  if (size > load_limit)
    TFCKPT_TRY(tfckpt_file_read(block->file, start + size - 4, sizeof tail, tail, err));
  block->crc = tfckpt_crc_unmask(tfckpt_load32(tail + 5));
  if (size <= load_limit || tail[4] != RAW) {
    TFCKPT_TRY(load(block, handle, verify, arena, err));
    start = 0;
    size = block->loaded.size;
    if (size >= 4) memcpy(tail, block->loaded.memory + size - 4, 4);
  }
  uint64_t restart_bytes = 4 * ((uint64_t)tfckpt_load32(tail) + 1);
  if (restart_bytes > size)
    return tfckpt_fail(err, TFCKPT_CORRUPT, "the block at byte %" PRIu64 " is damaged",
                       handle->offset);
  block->scanner = tfckpt_scanner_of(block->file, start, size, err);
  block->value_offset = start;
  block->entries_end = start + size - restart_bytes;
  block->key_budget = size * MAX_KEY_RATIO;
  return TFCKPT_OK;
}

tfckpt_status tfckpt_block_open(tfckpt_block *block, tfckpt_file *file,
                                const tfckpt_block_handle *handle, uint64_t load_limit, bool verify,
                                tfckpt_arena *arena, tfckpt_error *err) {
  *block = (tfckpt_block){.file = file};
  tfckpt_status st = open_block(block, handle, load_limit, verify, arena, err);
  if (st) block->scanner.status = st;
  return block->scanner.status;
}

tfckpt_status tfckpt_block_verify(const tfckpt_block *block, const tfckpt_block_handle *handle,
                                  tfckpt_error *err) {
  if (block->file == &block->loaded) return TFCKPT_OK;
  tfckpt_scanner scanner = tfckpt_scanner_of(block->file, handle->offset, handle->size + 1, err);
  uint32_t crc = tfckpt_scanner_crc(&scanner, TFCKPT_CRC32C, 0);
  TFCKPT_TRY(tfckpt_scanner_close(&scanner));
  return tfckpt_crc_matches(crc, block->crc) ? TFCKPT_OK : bad_checksum(handle, false, err);
}

/* An entry begins with three varints: how much of its key it shares with the one before, how much
 * follows, and the size of its value. */
typedef struct entry_head {
  uint64_t shared, unshared, value_size;
  const uint8_t *rest; /* of the key; NULL after a failure */
} entry_head;

static entry_head scan_head(tfckpt_block *block, uint64_t position) {
  tfckpt_scanner *scanner = &block->scanner;
  entry_head head;
  tfckpt_scanner_enter(scanner, position, block->entries_end - position);
  head.shared = tfckpt_scanner_varint(scanner);
  head.unshared = tfckpt_scanner_varint(scanner);
  head.value_size = tfckpt_scanner_varint(scanner);
  head.rest = tfckpt_scanner_take(scanner, head.unshared);
  block->value_offset = scanner->position;
  tfckpt_scanner_skip(scanner, head.value_size);
  if (scanner->status) head.rest = NULL;
  return head;
}

/* Nearly every entry of an index is short and in memory, and needs no scanner. */
TFCKPT_INLINE entry_head take_head(tfckpt_block *block, uint64_t position) {
  enum { SHORT_HEAD = 3 };
  if (block->loaded.memory && block->entries_end - position >= SHORT_HEAD) {
    const uint8_t *at = block->loaded.memory + position;
    entry_head head = {at[0], at[1], at[2], at + SHORT_HEAD};
    uint64_t value_offset = position + SHORT_HEAD + head.unshared;
    if ((head.shared | head.unshared | head.value_size) < 0x80 &&
        value_offset + head.value_size <= block->entries_end) {
      block->scanner.position = block->value_offset = value_offset;
      return head;
    }
  }
  return scan_head(block, position);
}

size_t tfckpt_block_count(tfckpt_block *block) {
  uint64_t start = block->value_offset;
  size_t count = 0;
  for (uint64_t position = start; position < block->entries_end; count++) {
    entry_head head = take_head(block, position);
    if (!head.rest) break;
    position = block->value_offset + head.value_size;
  }
  block->value_offset = start;
  return count;
}

/* Keys share all that they can, as a rule, so the next byte decides. */
static bool ascends(const tfckpt_buffer *key, entry_head next) {
  if (next.shared < key->size && next.unshared && (uint8_t)key->data[next.shared] < *next.rest)
    return true;
  return tfckpt_bytes_compare(tfckpt_span(key->data + next.shared, key->size - next.shared),
                              tfckpt_span(next.rest, next.unshared)) < 0;
}

bool tfckpt_block_next(tfckpt_block *block) {
  tfckpt_scanner *scanner = &block->scanner;
  tfckpt_buffer *key = &block->key;
  uint64_t position = block->value_offset + block->value_size;
  if (scanner->status || position >= block->entries_end) return false;
  entry_head head = take_head(block, position);
  if (!head.rest) return false;
  block->value_size = head.value_size;

  if (head.shared > key->size || head.shared + head.unshared > block->key_budget) {
    tfckpt_scanner_reject(scanner, "a key repeats too much of the one before");
  } else if (!tfckpt_buffer_room(key, head.unshared)) {
    scanner->status = tfckpt_no_memory(scanner->err);
  } else if (block->entry_count++ && !ascends(key, head)) {
    tfckpt_scanner_reject(scanner, "keys are out of order");
  } else {
    block->key_budget -= head.shared + head.unshared;
    key->size = head.shared + head.unshared;
    memcpy(key->data + head.shared, head.rest, head.unshared);
  }
  return !scanner->status;
}

tfckpt_bytes tfckpt_block_value(tfckpt_block *block) {
  if (block->loaded.memory && !block->scanner.status)
    return tfckpt_span(block->loaded.memory + block->value_offset, block->value_size);
  tfckpt_scanner_enter(&block->scanner, block->value_offset, block->value_size);
  const uint8_t *value = tfckpt_scanner_peek(&block->scanner, block->value_size);
  return tfckpt_span(value, value ? block->value_size : 0);
}

tfckpt_status tfckpt_block_close(tfckpt_block *block) {
  tfckpt_buffer_free(&block->key);
  return tfckpt_scanner_close(&block->scanner);
}

/* Takes a handle whose block lies between `floor` and `ceiling`. */
static bool take_handle(tfckpt_wire *wire, uint64_t floor, uint64_t ceiling,
                        tfckpt_block_handle *handle) {
  return (wire->at = tfckpt_varint_get(wire->at, wire->end, &handle->offset)) &&
         (wire->at = tfckpt_varint_get(wire->at, wire->end, &handle->size)) &&
         handle->offset >= floor && handle->size >= 4 &&
         tfckpt_fits(handle->offset, handle->size, ceiling) &&
         ceiling - handle->offset - handle->size >= TFCKPT_TABLE_TRAILER;
}

static tfckpt_status read_footer(tfckpt_file *file, tfckpt_block_handle *index, tfckpt_error *err) {
  char footer[TFCKPT_TABLE_FOOTER] = {0};
  uint64_t at = file->size - sizeof footer;
  if (file->size >= sizeof footer)
    TFCKPT_TRY(tfckpt_file_read(file, at, sizeof footer, footer, err));
  if (!tfckpt_ends_with(tfckpt_span(footer, sizeof footer), TFCKPT_TABLE_MAGIC)) {
    bool zeros = file->size >= sizeof footer && tfckpt_is_all_zero(footer, sizeof footer);
    return tfckpt_fail(
        err, TFCKPT_CORRUPT, "%s: its %" PRIu64 " bytes do not end with a table's footer",
        zeros ? "the end of the file is zero-filled" : "truncated or damaged", file->size);
  }
  tfckpt_wire wire = tfckpt_wire_of(tfckpt_span(footer, sizeof footer));
  /* The metaindex block, whose handle comes first, is always empty. */
  wire.at = tfckpt_varints_skip(wire.at, wire.end, 2);
  if (!wire.at || !take_handle(&wire, 0, at, index))
    return tfckpt_fail(err, TFCKPT_CORRUPT,
                       "its footer points outside the file: the footer is damaged, or bytes were "
                       "lost, as when line ends are converted");
  return TFCKPT_OK;
}

tfckpt_status tfckpt_table_open(tfckpt_file *file, tfckpt_arena *arena, tfckpt_table *out,
                                tfckpt_error *err) {
  tfckpt_block_handle index, handle;
  TFCKPT_TRY(read_footer(file, &index, err));
  TFCKPT_VECTOR(tfckpt_block_handle) handles = {0};
  tfckpt_block block;
  tfckpt_block_open(&block, file, &index, UINT64_MAX, true, arena, err);
  /* Blocks may not overlap, or a small file could make us walk the same bytes without end. */
  for (uint64_t floor = 0; tfckpt_block_next(&block); floor = handle.offset + handle.size) {
    tfckpt_wire value = tfckpt_wire_of(tfckpt_block_value(&block));
    if (!take_handle(&value, floor, index.offset, &handle)) {
      tfckpt_scanner_reject(&block.scanner, "the index of blocks points to no block");
      break;
    }
    handle.last_key.size = block.key.size;
    handle.last_key.data = tfckpt_arena_string(arena, tfckpt_buffer_bytes(&block.key));
    if (!handle.last_key.data || !TFCKPT_PUSH(&handles, handle))
      block.scanner.status = tfckpt_no_memory(err);
  }
  tfckpt_status st = tfckpt_block_close(&block);
  out->block_count = handles.count;
  out->blocks = tfckpt_arena_copy(arena, handles.items, handles.count, sizeof handle);
  free(handles.items);
  if (st == TFCKPT_CORRUPT &&
      index.offset + index.size + TFCKPT_TABLE_TRAILER + TFCKPT_TABLE_FOOTER != file->size)
    tfckpt_error_append(
        err, "; the file's size is not what its footer implies, as when line ends are converted");
  return st || out->blocks ? st : tfckpt_no_memory(err);
}
