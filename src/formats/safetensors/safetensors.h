/* safetensors: the size of a JSON header in 8 bytes, the header, then the arrays with no gaps.
 *
 *     {"__metadata__":{"KEY":"TEXT"},"NAME":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}
 *
 * A sharded model is STEM-00001-of-00002.safetensors..., and STEM.safetensors.index.json:
 *
 *     {"metadata":{"total_size":8},"weight_map":{"NAME":"FILE"}} */
#ifndef TFCKPT_FORMATS_SAFETENSORS_H
#define TFCKPT_FORMATS_SAFETENSORS_H

#include "formats/flat/flat.h"
#include "storage/path.h"

#define TFCKPT_SAFETENSORS_SUFFIX ".safetensors"
#define TFCKPT_SAFETENSORS_INDEX_SUFFIX ".index.json"
#define TFCKPT_SAFETENSORS_METADATA "__metadata__"
#define TFCKPT_SAFETENSORS_MAX_HEADER 100000000 /* the format's own limit */
#define TFCKPT_SAFETENSORS_MAX_SHARDS 99999

extern const tfckpt_format_ops tfckpt_safetensors_format;

/* ---- format.c ---- */

/* NULL for a dtype that the format lacks; TFCKPT_DTYPE_MAX for a code that we lack. */
const char *tfckpt_safetensors_code(tfckpt_dtype dtype);
tfckpt_dtype tfckpt_safetensors_dtype(tfckpt_bytes code);

/* Shards count from 1 in names, and from 0 here. The stem has no suffix. */
bool tfckpt_safetensors_shard_name(const char *name, tfckpt_shard_name *out);
char *tfckpt_safetensors_shard_path(tfckpt_arena *arena, tfckpt_shard_name shard);

/* Takes ".safetensors" off a name, if it ends so. */
bool tfckpt_safetensors_stem(const char *name, tfckpt_bytes *out);

/* The stem of the model, if the name is that of an index or a shard. */
bool tfckpt_safetensors_sharded_stem(const char *name, tfckpt_bytes *out);

/* ---- read.c ---- */

/* Adds a file to the source as its next shard. `awaited`, which may be NULL, maps keys to the
 * shards that should hold them; those that are found in the right one are set to SIZE_MAX. */
tfckpt_status tfckpt_safetensors_add_file(tfckpt_opening *opening, tfckpt_stored *stored,
                                          tfckpt_file *file, const tfckpt_map *awaited,
                                          tfckpt_error *err);

/* ---- model.c ---- */

/* Whether an index may hold this name: no file system or server can take it as a way out of the
 * folder. */
bool tfckpt_safetensors_is_bare_name(tfckpt_bytes name);

/* Each opens the whole model: from its index, or from its only file or any one of its shards. */
tfckpt_status tfckpt_safetensors_open_index(tfckpt_opening *opening, tfckpt_file *index,
                                            tfckpt_source **out, tfckpt_error *err);
tfckpt_status tfckpt_safetensors_open_file(tfckpt_opening *opening, tfckpt_file *file,
                                           tfckpt_source **out, tfckpt_error *err);

/* ---- write.c ---- */

tfckpt_status tfckpt_safetensors_write(tfckpt_sink *sink, tfckpt_error *err);

#endif
