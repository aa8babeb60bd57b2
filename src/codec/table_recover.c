/* Blocks lie end to end from the start of the file, and both plain and Snappy ones show where they
 * end. Where damage hides that, the scan resumes after the next thing that looks like the end of a
 * plain block. */
#include "codec/table_recover.h"

/* False starts may cost this many times the file's size in all. */
enum { MAX_WORK_RATIO = 8 };

typedef struct recovery {
  tfckpt_scanner scanner;
  tfckpt_error cause; /* the scanner's */
  tfckpt_arena *arena, scratch;
  TFCKPT_VECTOR(tfckpt_block_handle) blocks;
  uint64_t work;
  bool past_data; /* the metaindex or index block was reached */
} recovery;

/* Starts afresh at `offset`. Only a failure to read is kept. */
static void move_to(tfckpt_scanner *scanner, uint64_t offset) {
  if (scanner->status == TFCKPT_CORRUPT) scanner->status = TFCKPT_OK;
  scanner->position = offset;
}

static uint64_t take_number(tfckpt_scanner *scanner, size_t size) {
  const uint8_t *bytes = tfckpt_scanner_take(scanner, size);
  uint64_t number = 0;
  if (bytes) memcpy(&number, bytes, size);
  return number;
}

/* The first restart point is always 0, and no entry begins with that many zeros. */
static bool at_restarts(tfckpt_scanner *scanner) {
  const uint8_t *word = tfckpt_scanner_peek(scanner, 4);
  return word && !tfckpt_load32(word);
}

/* The points rise faster than their number, which ends the list. */
static bool skip_restarts(tfckpt_scanner *scanner) {
  uint64_t previous = take_number(scanner, 4);
  for (uint64_t count = 1; !scanner->status; count++) {
    uint64_t word = take_number(scanner, 4);
    if (word == count) return true;
    if (word <= previous) break;
    previous = word;
  }
  return false;
}

static bool skip_plain_block(recovery *scan) {
  tfckpt_scanner *scanner = &scan->scanner;
  for (; !scanner->status && !at_restarts(scanner); scan->work++) {
    tfckpt_scanner_varint(scanner);
    uint64_t key_size = tfckpt_scanner_varint(scanner), value_size = tfckpt_scanner_varint(scanner);
    tfckpt_scanner_skip(scanner, key_size);
    tfckpt_scanner_skip(scanner, value_size);
  }
  return skip_restarts(scanner);
}

/* Snappy data is its size once expanded, then literals and copies that add up to that. */
static bool skip_snappy_block(recovery *scan) {
  enum { LITERAL, NEAR_COPY, COPY, FAR_COPY, SHORT_LITERALS = 60 };
  tfckpt_scanner *scanner = &scan->scanner;
  uint64_t size = tfckpt_scanner_varint(scanner), made = 0;
  for (; !scanner->status && made < size; scan->work++) {
    uint64_t tag = take_number(scanner, 1), kind = tag & 3, length = tag >> 2;
    if (kind == LITERAL && length >= SHORT_LITERALS)
      length = take_number(scanner, length - SHORT_LITERALS + 1);
    length = kind == NEAR_COPY ? (length & 7) + 4 : length + 1;
    tfckpt_scanner_skip(scanner, kind == LITERAL ? length : kind == FAR_COPY ? 4 : kind);
    made += length;
  }
  return size && made == size;
}

/* Whether a whole block, sound or not, seems to start at `handle->offset`. If so, sets its size. */
static bool measure(recovery *scan, tfckpt_block_handle *handle, bool *compressed) {
  tfckpt_scanner *scanner = &scan->scanner;
  move_to(scanner, handle->offset);
  /* A plain block starts with the 0 bytes that its first key shares, and Snappy data never does. */
  *compressed = take_number(scanner, 1);
  move_to(scanner, handle->offset);
  if (!(*compressed ? skip_snappy_block(scan) : skip_plain_block(scan))) return false;
  handle->size = scanner->position - handle->offset;
  uint8_t type = (uint8_t)take_number(scanner, TFCKPT_TABLE_TRAILER);
  return !scanner->status && type == *compressed && handle->size >= 4;
}

/* The place after the next list of restart points and its trailer; the file's size if none. */
static uint64_t find_block_end(tfckpt_scanner *scanner, uint64_t from) {
  for (; from < scanner->end; from++) {
    move_to(scanner, from);
    if (scanner->status) break;
    if (at_restarts(scanner) && skip_restarts(scanner) &&
        !(uint8_t)take_number(scanner, TFCKPT_TABLE_TRAILER) && !scanner->status)
      return scanner->position;
  }
  return scanner->end;
}

/* Walks an intact block to its last key. Values in data blocks are protobufs, which never begin
 * with 0; the index block's first value does, and the metaindex block is empty. */
static bool is_next_data_block(recovery *scan, tfckpt_block *block) {
  const uint8_t *first = NULL;
  if (tfckpt_block_next(block) && block->value_size) {
    tfckpt_scanner_enter(&block->scanner, block->value_offset, 1);
    first = tfckpt_scanner_peek(&block->scanner, 1);
  }
  scan->past_data = !first || !*first;
  if (scan->past_data) return false;
  size_t count = scan->blocks.count;
  if (count && tfckpt_bytes_compare(tfckpt_buffer_bytes(&block->key),
                                    scan->blocks.items[count - 1].last_key) <= 0)
    return false;
  while (tfckpt_block_next(block)) continue;
  return !block->scanner.status;
}

static tfckpt_status consider(recovery *scan, tfckpt_block_handle handle, tfckpt_error *err) {
  tfckpt_block block;
  tfckpt_arena_mark mark = tfckpt_arena_here(&scan->scratch);
  tfckpt_status st =
      tfckpt_block_open(&block, scan->scanner.file, &handle, 0, true, &scan->scratch, err);
  if (!st) st = tfckpt_block_verify(&block, &handle, err);
  if (!st && is_next_data_block(scan, &block)) {
    handle.last_key = tfckpt_span(tfckpt_arena_string(scan->arena, tfckpt_buffer_bytes(&block.key)),
                                  block.key.size);
    if (!handle.last_key.data || !TFCKPT_PUSH(&scan->blocks, handle)) st = tfckpt_no_memory(err);
  }
  tfckpt_status walked = tfckpt_block_close(&block);
  tfckpt_arena_rewind(&scan->scratch, mark);
  scan->work += handle.size;
  if (!st) st = walked;
  return st == TFCKPT_CORRUPT ? TFCKPT_OK : st;
}

tfckpt_status tfckpt_table_recover(tfckpt_file *file, tfckpt_arena *arena, tfckpt_table *out,
                                   tfckpt_error *err) {
  recovery scan = {.arena = arena};
  scan.scanner = tfckpt_scanner_of(file, 0, file->size, &scan.cause);
  tfckpt_status st = TFCKPT_OK;
  uint64_t at = 0;
  while (!st && !scan.past_data && at < file->size && scan.work / MAX_WORK_RATIO <= file->size) {
    tfckpt_block_handle handle = {.offset = at};
    size_t found = scan.blocks.count;
    bool compressed, whole = measure(&scan, &handle, &compressed);
    if (whole) st = consider(&scan, handle, err);
    /* A damaged length can make a plain block seem to end where a later one does. */
    bool ends_there = scan.blocks.count > found || (whole && compressed);
    at = ends_there ? at + handle.size + TFCKPT_TABLE_TRAILER : find_block_end(&scan.scanner, at);
  }
  move_to(&scan.scanner, 0);
  if (tfckpt_scanner_close(&scan.scanner) && !st) st = tfckpt_error_copy(err, &scan.cause);
  out->block_count = scan.blocks.count;
  out->blocks = tfckpt_arena_copy(arena, scan.blocks.items, scan.blocks.count, sizeof *out->blocks);
  free(scan.blocks.items);
  tfckpt_arena_free(&scan.scratch);
  return st || out->blocks ? st : tfckpt_no_memory(err);
}
