/* TensorFlow's V2 "bundle": P.index, a sorted table of entries, and P.data-00000-of-00001..., in
 * which the tensors and slices lie end to end.
 *
 *     key ""           header: 1 num_shards, 2 endianness, 3 version
 *     key NAME         entry: 1 dtype, 2 shape, 3 shard_id, 4 offset, 5 size, 6 crc32c, 7 slices
 *     key of a slice   an entry too, with the slice's own shape
 *
 * Strings are their lengths, a checksum of those, then their bytes. A variant element is its
 * length, its bytes, then the checksum of the tensor so far. */
#ifndef TFCKPT_FORMATS_TF_V2_H
#define TFCKPT_FORMATS_TF_V2_H

#include "formats/format.h"
#include "source/stored.h"
#include "storage/path.h"

#define TFCKPT_INDEX_SUFFIX ".index"
#define TFCKPT_MANIFEST_FIELD 7466 /* ours, in the header of a part of a job */

extern const tfckpt_format_ops tfckpt_tf_v2_format;

/* Parses the name of a data file; its stem is the bundle's prefix. */
bool tfckpt_tf_v2_data_name(const char *name, tfckpt_shard_name *out);

static inline char *tfckpt_tf_v2_data_path(tfckpt_arena *arena, const char *prefix, uint32_t shard,
                                           uint32_t count) {
  return tfckpt_shard_path(arena, prefix, ".data", shard, count);
}

/* ---- Reading (read.c, strings.c; see also entry.h) ---- */

/* The `origin` of each stored slice of a bundle. */
typedef struct tfckpt_bundle_piece {
  tfckpt_piece piece;
  tfckpt_check check;
} tfckpt_bundle_piece;

/* Without a store, the data files are the first `shard_count` of `shards`. */
tfckpt_status tfckpt_tf_v2_open(tfckpt_opening *opening, tfckpt_file *index,
                                const tfckpt_bytes *shards, size_t shard_count, tfckpt_source **out,
                                tfckpt_error *err);

/* Adds a slice that lies in a data file as in any bundle, at the offset that is its `position`.
 * `crc` is not masked. */
tfckpt_status tfckpt_tf_v2_add(tfckpt_stored *stored, tfckpt_description *description,
                               uint64_t size, uint32_t crc, tfckpt_error *err);

/* The stored source of a bundle as it was opened, or NULL for a view or any other source. */
tfckpt_stored *tfckpt_tf_v2_stored(tfckpt_source *source);

extern const char tfckpt_bundle_big_endian; /* its address is the `context` of such a bundle */
static inline bool tfckpt_tf_v2_is_big_endian(const tfckpt_stored *stored) {
  return stored->context == &tfckpt_bundle_big_endian;
}

extern const tfckpt_decoder tfckpt_bundle_string_decoder, tfckpt_bundle_variant_decoder;

/* The checksum of a variant tensor, extended by one element, whose stored check it gives. */
uint32_t tfckpt_bundle_variant_crc(uint32_t crc, tfckpt_bytes element, uint32_t *stored_check);

/* ---- Writing (write.c, data.c, index.c) ---- */

tfckpt_status tfckpt_tf_v2_write(tfckpt_sink *sink, tfckpt_error *err);

/* Whether TensorFlow could read the tensor whole if it were stored in slices. */
bool tfckpt_tf_v2_assembles(const tfckpt_tensor *tensor);

/* Tells the user of sliced tensors that TensorFlow cannot read whole from a bundle. */
void tfckpt_tf_v2_note_unassembled(const tfckpt_source *source, const tfckpt_run *run);

/* Writing data takes two steps, between which the caller gives each unit its shard and offset. The
 * first sets the units' sizes, and the second their checksums. */
typedef TFCKPT_VECTOR(tfckpt_payload) tfckpt_payloads;
tfckpt_status tfckpt_tf_v2_measure(tfckpt_sink *sink, tfckpt_units *units,
                                   tfckpt_payloads *payloads, tfckpt_error *err);
tfckpt_status tfckpt_tf_v2_put(tfckpt_sink *sink, tfckpt_units *units, tfckpt_payloads *payloads,
                               tfckpt_output *const *shards, tfckpt_error *err);

/* Stages the index of units that lie in these staged data files, and names those. */
tfckpt_status tfckpt_tf_v2_publish(tfckpt_sink *sink, tfckpt_units *units,
                                   tfckpt_staged *const *shards, uint32_t shard_count,
                                   bool big_endian, tfckpt_error *err);

#endif
