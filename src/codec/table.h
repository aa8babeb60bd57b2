/* Reading the sorted table (LevelDB's layout) that is a V2 index or a V1 file:
 *
 *     data block, trailer ... metaindex block, trailer | index block, trailer | footer
 *
 * A block is entries with shared key prefixes, then its restart points. A trailer is a compression
 * type and a checksum. The index block maps a key at or after each block's last to that block. */
#ifndef TFCKPT_CODEC_TABLE_H
#define TFCKPT_CODEC_TABLE_H

#include "codec/scanner.h"
#include "storage/sample.h"

#define TFCKPT_TABLE_MAGIC "\x57\xfb\x80\x8b\x24\x75\x47\xdb"
enum { TFCKPT_TABLE_FOOTER = 48, TFCKPT_TABLE_TRAILER = 5 };

typedef struct tfckpt_block_handle {
  tfckpt_bytes last_key; /* or a later one that is before the next block's first */
  uint64_t offset, size; /* without the trailer */
} tfckpt_block_handle;

typedef struct tfckpt_table {
  const tfckpt_block_handle *blocks;
  size_t block_count;
} tfckpt_table;

static inline bool tfckpt_is_table(const tfckpt_sample *sample) {
  return sample->tail.size >= TFCKPT_TABLE_FOOTER &&
         tfckpt_ends_with(sample->tail, TFCKPT_TABLE_MAGIC);
}

/* Whether the file begins as a table does whose first value has this first byte. */
bool tfckpt_table_begins_with(const tfckpt_sample *sample, uint8_t first_value_byte);

/* Reads the footer and the index block into `arena`. */
tfckpt_status tfckpt_table_open(tfckpt_file *file, tfckpt_arena *arena, tfckpt_table *out,
                                tfckpt_error *err);

/* A block being walked. It must not move while it is open. */
typedef struct tfckpt_block {
  tfckpt_scanner scanner; /* free to use between entries; its positions are in `file` */
  tfckpt_file *file;      /* the table's, or `loaded` */
  tfckpt_file loaded;     /* all of the block, decompressed */
  bool compressed;
  uint32_t crc; /* what the block and its type byte must have. It was checked if it was loaded */
  tfckpt_buffer key;                 /* of the current entry */
  uint64_t value_offset, value_size; /* likewise */
  uint64_t entries_end, key_budget, entry_count;
} tfckpt_block;

/* Loads the block into `arena` if it is compressed or at most `load_limit` bytes, and otherwise
 * leaves it in the file. Close it whatever the result. */
tfckpt_status tfckpt_block_open(tfckpt_block *block, tfckpt_file *file,
                                const tfckpt_block_handle *handle, uint64_t load_limit, bool verify,
                                tfckpt_arena *arena, tfckpt_error *err);

/* Checks a block that was left in the file, by streaming it. */
tfckpt_status tfckpt_block_verify(const tfckpt_block *block, const tfckpt_block_handle *handle,
                                  tfckpt_error *err);

/* How many entries a block has that was just opened. A failure sticks. */
size_t tfckpt_block_count(tfckpt_block *block);

/* Moves to the next entry, whose key is greater. False at the end, or after a failure. */
bool tfckpt_block_next(tfckpt_block *block);

/* The current entry's value: in the arena if the block was loaded, and otherwise good until the
 * next call. Empty after a failure. */
tfckpt_bytes tfckpt_block_value(tfckpt_block *block);

/* Returns the first failure since it was opened. */
tfckpt_status tfckpt_block_close(tfckpt_block *block);

#endif
