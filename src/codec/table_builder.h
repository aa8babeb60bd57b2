/* Laying out a sorted table, byte for byte as TensorFlow does.
 *
 * A value may end in a *gap*: bytes that the caller writes to the file itself, so that tensor data
 * never passes through here. The builder holds all the rest, the framing. */
#ifndef TFCKPT_CODEC_TABLE_BUILDER_H
#define TFCKPT_CODEC_TABLE_BUILDER_H

#include "base/vector.h"
#include "codec/wire.h"

typedef struct tfckpt_table_gap {
  size_t position;       /* where it interrupts the framing */
  uint64_t offset, size; /* in the file */
  uint32_t crc;          /* the caller's to set before sealing */
} tfckpt_table_gap;

typedef struct tfckpt_table_block {
  size_t start, trailer;   /* in the framing */
  uint64_t trailer_offset; /* in the file */
} tfckpt_table_block;

/* It starts as {0}. Running out of memory shows when it is finished. */
typedef struct tfckpt_table_builder {
  tfckpt_buffer framing;
  TFCKPT_VECTOR(tfckpt_table_gap) gaps;
  TFCKPT_VECTOR(tfckpt_table_block) blocks;
  uint64_t gap_bytes;
  bool repeats_key;

  size_t block_start;    /* of the open block, in the framing */
  uint64_t block_offset; /* and in the file */
  size_t block_entries;
  tfckpt_buffer last_key, restarts;
  tfckpt_buffer handle; /* of a closed block whose index key awaits the next key */
  tfckpt_buffer index, index_restarts;
} tfckpt_table_builder;

/* Keys must ascend, or finishing fails. A gap is recorded only if it has bytes. */
void tfckpt_table_add(tfckpt_table_builder *table, tfckpt_bytes key, tfckpt_bytes value,
                      uint64_t gap_size);

/* Adds the index and the footer, which fixes the size of the file. */
tfckpt_status tfckpt_table_finish(tfckpt_table_builder *table, tfckpt_error *err);

static inline uint64_t tfckpt_table_size(const tfckpt_table_builder *table) {
  return table->framing.size + table->gap_bytes;
}

/* Fills in the checksum of each block's trailer. */
void tfckpt_table_seal(tfckpt_table_builder *table);

void tfckpt_table_builder_free(tfckpt_table_builder *table);

#endif
