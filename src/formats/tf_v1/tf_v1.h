/* TensorFlow's V1 checkpoint: one sorted table for each shard, with the values inside protobufs.
 *
 *     key ""           1 meta { 1 tensor { 1 name, 2 shape, 3 dtype, 4 slices }, 2 versions }
 *     key of a slice   2 data { 1 name, 2 slice, 3 TensorProto with only a list of values }
 *
 * The only checksums are those of the table's blocks. */
#ifndef TFCKPT_FORMATS_TF_V1_H
#define TFCKPT_FORMATS_TF_V1_H

#include "codec/table.h"
#include "formats/format.h"
#include "source/stored.h"
#include "storage/path.h"

extern const tfckpt_format_ops tfckpt_tf_v1_format;

/* Parses a name like model-00001-of-00004, but not that of a V2 data file. */
bool tfckpt_tf_v1_shard_name(const char *name, tfckpt_shard_name *out);

/* The name of such a set, model-?????-of-00004; NULL when memory runs out. */
char *tfckpt_tf_v1_pattern(tfckpt_arena *arena, const char *stem, uint32_t count);

/* ---- Reading (read.c, records.c) ---- */

/* Opens the files as the shards of one checkpoint called `path`. `at_hand` is one of them that is
 * open already, or NULL. */
tfckpt_status tfckpt_tf_v1_open_files(tfckpt_opening *opening, const char *path,
                                      const char *const *files, size_t count, tfckpt_file *at_hand,
                                      tfckpt_source **out, tfckpt_error *err);

/* The `origin` of a stored slice. Where its values lie is found when its block is first needed. */
typedef struct tfckpt_v1_record {
  tfckpt_piece piece;
  tfckpt_bytes key;
  tfckpt_dtype dtype;
} tfckpt_v1_record;

/* What the `check` of a record's piece is the start of. */
typedef struct tfckpt_v1_block {
  tfckpt_check check;
  tfckpt_block_handle handle;
  tfckpt_v1_record **records; /* that should be in it, by key */
  size_t record_count;
} tfckpt_v1_block;

/* Larger blocks are left in their file: their values are read, and checked, in place. */
#define TFCKPT_V1_LOADED_BLOCK (256 * TFCKPT_KIB)

/* The stored source's `locate`. */
tfckpt_status tfckpt_tf_v1_locate(tfckpt_cursor *cursor, tfckpt_error *err);

/* ---- Writing (write.c) ---- */

/* With `as_added`, tensors are listed in the source's order rather than by name. */
tfckpt_status tfckpt_tf_v1_write(tfckpt_sink *sink, bool as_added, tfckpt_error *err);

/* Refuses a slice that TensorFlow would find too large for a record. */
tfckpt_status tfckpt_tf_v1_check_size(const tfckpt_description *slice, tfckpt_error *err);

#endif
