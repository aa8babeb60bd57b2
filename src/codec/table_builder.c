#include "codec/table_builder.h"

#include "base/crc.h"
#include "codec/table.h"

enum { RESTART_INTERVAL = 16, BLOCK_SIZE = 256 << 10, LONE_ENTRY_SIZE = 2 * BLOCK_SIZE };

static size_t shared_prefix(tfckpt_bytes a, tfckpt_bytes b) {
  size_t shared = 0;
  while (shared < a.size && shared < b.size && a.data[shared] == b.data[shared]) shared++;
  return shared;
}

static void put_entry(tfckpt_buffer *out, tfckpt_bytes key, size_t shared, tfckpt_bytes value,
                      uint64_t gap_size) {
  tfckpt_put_varint(out, shared);
  tfckpt_put_varint(out, key.size - shared);
  tfckpt_put_varint(out, value.size + gap_size);
  if (key.size) tfckpt_buffer_append(out, key.data + shared, key.size - shared);
  tfckpt_buffer_append(out, value.data, value.size);
}

/* Ends the open block with these restart points, and appends its handle to `handle`. */
static void close_block(tfckpt_table_builder *table, tfckpt_buffer *restarts,
                        tfckpt_buffer *handle) {
  tfckpt_buffer *out = &table->framing;
  if (!restarts->size) tfckpt_put_u32(restarts, 0);
  tfckpt_buffer_append(out, restarts->data, restarts->size);
  tfckpt_put_u32(out, (uint32_t)(restarts->size / 4));
  tfckpt_table_block block = {table->block_start, out->size, tfckpt_table_size(table)};
  if (!TFCKPT_PUSH(&table->blocks, block)) out->failed = true;
  tfckpt_put_varint(handle, table->block_offset);
  tfckpt_put_varint(handle, block.trailer_offset - table->block_offset);
  tfckpt_buffer_append(out, (char[TFCKPT_TABLE_TRAILER]){0}, TFCKPT_TABLE_TRAILER);

  table->block_start = out->size;
  table->block_offset = tfckpt_table_size(table);
  table->block_entries = restarts->size = 0;
}

/* Indexes the closed block under a short key that is at or after its last, and before `next`. */
static void index_block(tfckpt_table_builder *table, const tfckpt_bytes *next) {
  tfckpt_bytes key = tfckpt_buffer_bytes(&table->last_key);
  uint8_t *bytes = (uint8_t *)table->last_key.data;
  size_t at = next ? shared_prefix(key, *next) : 0;
  while (!next && at < key.size && bytes[at] == 0xff) at++;
  if (at < key.size && (!next || (at < next->size && bytes[at] + 1 < (uint8_t)next->data[at]))) {
    bytes[at]++;
    key.size = at + 1;
  }
  tfckpt_put_u32(&table->index_restarts, (uint32_t)table->index.size);
  put_entry(&table->index, key, 0, tfckpt_buffer_bytes(&table->handle), 0);
  table->handle.size = 0;
}

void tfckpt_table_add(tfckpt_table_builder *table, tfckpt_bytes key, tfckpt_bytes value,
                      uint64_t gap_size) {
  if (table->block_entries || table->handle.size)
    table->repeats_key |= tfckpt_bytes_compare(key, tfckpt_buffer_bytes(&table->last_key)) <= 0;
  if (table->block_entries && key.size + value.size + gap_size >= LONE_ENTRY_SIZE)
    close_block(table, &table->restarts, &table->handle);
  if (table->handle.size) index_block(table, &key);

  size_t shared = 0;
  if (table->block_entries++ % RESTART_INTERVAL)
    shared = shared_prefix(key, tfckpt_buffer_bytes(&table->last_key));
  else
    tfckpt_put_u32(&table->restarts, (uint32_t)(tfckpt_table_size(table) - table->block_offset));
  put_entry(&table->framing, key, shared, value, gap_size);
  tfckpt_table_gap gap = {table->framing.size, tfckpt_table_size(table), gap_size, 0};
  if (gap_size && !TFCKPT_PUSH(&table->gaps, gap)) table->framing.failed = true;
  table->gap_bytes += gap_size;
  table->last_key.size = 0;
  tfckpt_buffer_append(&table->last_key, key.data, key.size);

  if (tfckpt_table_size(table) - table->block_offset + table->restarts.size + 4 >= BLOCK_SIZE)
    close_block(table, &table->restarts, &table->handle);
}

tfckpt_status tfckpt_table_finish(tfckpt_table_builder *table, tfckpt_error *err) {
  /* Reading finds any other overlap, but an empty slice is never read. */
  if (table->repeats_key)
    return tfckpt_fail(err, TFCKPT_CORRUPT,
                       "the source holds a tensor or a slice twice; verify says which");
  tfckpt_buffer *out = &table->framing, *footer = &table->handle;
  if (table->block_entries) close_block(table, &table->restarts, &table->handle);
  if (table->handle.size) index_block(table, NULL);
  close_block(table, &table->restarts, footer); /* the metaindex, always empty */
  tfckpt_buffer_append(out, table->index.data, table->index.size);
  close_block(table, &table->index_restarts, footer);
  tfckpt_bytes magic = tfckpt_text(TFCKPT_TABLE_MAGIC);
  tfckpt_buffer_append(footer, (char[TFCKPT_TABLE_FOOTER]){0},
                       TFCKPT_TABLE_FOOTER - magic.size - footer->size);
  tfckpt_buffer_append(footer, magic.data, magic.size);
  tfckpt_buffer_append(out, footer->data, footer->size);
  out->failed |= table->last_key.failed || table->restarts.failed || footer->failed ||
                 table->index.failed || table->index_restarts.failed;
  return tfckpt_buffer_check(out, err);
}

void tfckpt_table_seal(tfckpt_table_builder *table) {
  char *framing = table->framing.data;
  size_t next_gap = 0;
  for (size_t i = 0; i < table->blocks.count; i++) {
    size_t at = table->blocks.items[i].start, end = table->blocks.items[i].trailer + 1;
    uint32_t crc = 0;
    for (; next_gap < table->gaps.count && table->gaps.items[next_gap].position < end; next_gap++) {
      const tfckpt_table_gap *gap = &table->gaps.items[next_gap];
      crc = tfckpt_crc32c(crc, framing + at, gap->position - at);
      crc = tfckpt_crc_join(TFCKPT_CRC32C, crc, gap->crc, gap->size);
      at = gap->position;
    }
    tfckpt_store32(framing + end, tfckpt_crc_mask(tfckpt_crc32c(crc, framing + at, end - at)));
  }
}

void tfckpt_table_builder_free(tfckpt_table_builder *table) {
  tfckpt_buffer_free(&table->framing);
  tfckpt_buffer_free(&table->last_key);
  tfckpt_buffer_free(&table->restarts);
  tfckpt_buffer_free(&table->handle);
  tfckpt_buffer_free(&table->index);
  tfckpt_buffer_free(&table->index_restarts);
  free(table->gaps.items);
  free(table->blocks.items);
}
