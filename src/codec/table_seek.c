#include "codec/table_seek.h"

/* Moves to the entry at a restart point, whose key is stored whole. */
static bool restart(tfckpt_block *block, uint64_t index) {
  block->value_offset = tfckpt_load32(block->loaded.memory + block->entries_end + 4 * index);
  block->value_size = block->entry_count = block->key.size = 0;
  return block->value_offset < block->entries_end && tfckpt_block_next(block);
}

static int compare_with_current(const tfckpt_block *block, tfckpt_bytes key) {
  return tfckpt_bytes_compare(key, tfckpt_buffer_bytes(&block->key));
}

static bool seek_in_block(tfckpt_block *block, tfckpt_bytes key) {
  uint64_t low = 0, high = (block->loaded.size - block->entries_end) / 4 - 1;
  while (high - low > 1) {
    uint64_t middle = (low + high) / 2;
    if (!restart(block, middle)) return false;
    *(compare_with_current(block, key) >= 0 ? &low : &high) = middle;
  }
  bool found = high && restart(block, low);
  while (found && compare_with_current(block, key) > 0) found = tfckpt_block_next(block);
  return found && !compare_with_current(block, key);
}

tfckpt_status tfckpt_table_seek(const tfckpt_table *table, tfckpt_file *file, tfckpt_bytes key,
                                tfckpt_arena *arena, tfckpt_bytes *value, tfckpt_error *err) {
  const tfckpt_block_handle *handle = table->blocks, *end = handle + table->block_count;
  *value = (tfckpt_bytes){0};
  while (handle < end && tfckpt_bytes_compare(handle->last_key, key) < 0) handle++;
  if (handle == end) return TFCKPT_OK;
  tfckpt_block block;
  if (!tfckpt_block_open(&block, file, handle, UINT64_MAX, true, arena, err) &&
      seek_in_block(&block, key))
    *value = tfckpt_block_value(&block);
  return tfckpt_block_close(&block);
}
