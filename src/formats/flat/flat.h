/* What safetensors and npz share. Each is a flat list of named arrays of numbers, so a tensor that
 * does not fit is stored as a *stand-in*, and a JSON *manifest* says what it really is:
 *
 *     {"version":1,"tensors":[{"name":"q","dtype":"qint8","shape":[2]},...],"properties":[...]}
 *
 * Files with version 1 must open in every later release. docs/formats.md defines it. */
#ifndef TFCKPT_FORMATS_FLAT_H
#define TFCKPT_FORMATS_FLAT_H

#include "base/map.h"
#include "formats/format.h"
#include "source/stored.h"

/* The manifest's key in a file, and the start of the key of each array that had to be renamed. */
#define TFCKPT_MANIFEST_KEY "__tfckpt__"
#define TFCKPT_MANIFEST_VERSION 1
#define TFCKPT_FLAT_MAX_RANK 32 /* NumPy's, before 2.0 */

/* ---- Writing (pack.c) ---- */

/* What a format holds as it is. Names come here only if they are UTF-8. */
typedef struct tfckpt_flat_rules {
  const char *(*dtype_code)(tfckpt_dtype dtype); /* NULL for a dtype that it lacks */
  bool (*holds_name)(tfckpt_bytes name);
  bool holds_properties;
} tfckpt_flat_rules;

/* A tensor as it is stored. It points into itself, so it must not be copied. */
typedef struct tfckpt_flat_array {
  tfckpt_bytes key;
  tfckpt_dtype dtype;
  size_t rank;
  const int64_t *shape;
  char own_key[sizeof TFCKPT_MANIFEST_KEY + 24];
  int64_t own_shape[TFCKPT_FLAT_MAX_RANK];
} tfckpt_flat_array;

typedef struct tfckpt_packing {
  tfckpt_sink *sink;
  const tfckpt_flat_rules *rules;
  tfckpt_units units;    /* the arrays to store, in the source's order, with exact sizes */
  tfckpt_units embedded; /* strings and variants that are in the manifest instead */
  tfckpt_output embedded_bytes;
  TFCKPT_VECTOR(tfckpt_payload) payloads;
} tfckpt_packing;

/* Lists and measures the sink's tensors. Call tfckpt_packing_end whatever the result. */
tfckpt_status tfckpt_packing_begin(tfckpt_packing *packing, tfckpt_sink *sink,
                                   const tfckpt_flat_rules *rules, tfckpt_error *err);
void tfckpt_packing_end(tfckpt_packing *packing);

void tfckpt_packing_describe(const tfckpt_packing *packing, const tfckpt_unit *unit,
                             tfckpt_flat_array *out);

/* Whether the format keeps this property itself, rather than in the manifest. */
bool tfckpt_packing_keeps(const tfckpt_packing *packing, const tfckpt_property *property);

/* Fills an empty buffer with the manifest of a file that holds these units, or leaves it empty if
 * none is needed. That of shard 0 also has what is embedded. */
void tfckpt_packing_manifest(const tfckpt_packing *packing, const tfckpt_unit *units, size_t count,
                             uint32_t shard, tfckpt_buffer *out);

/* Says that a unit goes to its `offset` in `output`, just after `lead`. Call it for each in turn.
 */
tfckpt_status tfckpt_packing_place(tfckpt_packing *packing, const tfckpt_unit *unit,
                                   tfckpt_output *output, tfckpt_bytes lead, tfckpt_error *err);

/* Writes all the units, and sets their checksums. */
tfckpt_status tfckpt_packing_put(tfckpt_packing *packing, tfckpt_crc_kind checksum,
                                 tfckpt_error *err);

/* ---- Reading (manifest.c) ---- */

/* It starts as {0}, which stands for none. */
typedef struct tfckpt_flat_manifest {
  TFCKPT_VECTOR(struct tfckpt_flat_manifest_record) records;
  tfckpt_map by_key;
} tfckpt_flat_manifest;

/* Parses a manifest, and gives the source the properties and the tensors that are embedded in it.
 * The result points into `text` and the opening's arena. */
tfckpt_status tfckpt_flat_manifest_read(tfckpt_flat_manifest *manifest, tfckpt_opening *opening,
                                        tfckpt_bytes text, tfckpt_stored *stored, uint32_t shard,
                                        tfckpt_error *err);
void tfckpt_flat_manifest_free(tfckpt_flat_manifest *manifest);

/* If the array is a stand-in, changes its description and its piece to the real tensor's. */
tfckpt_status tfckpt_flat_manifest_restore(const tfckpt_flat_manifest *manifest,
                                           tfckpt_description *array, tfckpt_piece *piece,
                                           tfckpt_error *err);

/* Sets a property or, if it has a NUL, tells the user that it is left out. */
tfckpt_status tfckpt_flat_set_property(tfckpt_opening *opening, tfckpt_source *source,
                                       tfckpt_bytes key, tfckpt_bytes value, tfckpt_error *err);

/* tfckpt_source_finish, for a source in which no name may come twice. */
tfckpt_status tfckpt_flat_finish(tfckpt_source *source, tfckpt_error *err);

/* The plain integers that stand in for a dtype. */
tfckpt_dtype tfckpt_flat_integers_for(tfckpt_dtype dtype);

#endif
