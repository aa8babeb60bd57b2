/* The checkpoints of ElasticDL's parameter servers: ROOT/version-V/variables-I-of-N.ckpt, each one
 * bare protobuf message with no magic number, length or checksum. */
#ifndef TFCKPT_FORMATS_ELASTICDL_ELASTICDL_H
#define TFCKPT_FORMATS_ELASTICDL_ELASTICDL_H

#include "codec/number_list.h"
#include "formats/format.h"
#include "tfckpt/elasticdl.h"

#define TFCKPT_EDL_MAX_SHARDS 65536
#define TFCKPT_EDL_SHARD_NAME "variables-%" PRIu32 "-of-%" PRIu32 ".ckpt"

extern const tfckpt_format_ops tfckpt_elasticdl_format;

/* ---- tensor.c: one tensor in a message ---- */

/* Field numbers. A map is a repeated entry. */
enum { TFCKPT_EDL_KEY = 1, TFCKPT_EDL_VALUE };
enum { TFCKPT_EDL_NAME = 1, TFCKPT_EDL_DIMS, TFCKPT_EDL_CONTENT, TFCKPT_EDL_IDS, TFCKPT_EDL_CODE };
enum { TFCKPT_EDL_PROTO_DTYPE = 1, TFCKPT_EDL_PROTO_SHAPE, TFCKPT_EDL_PROTO_CONTENT = 4 };
enum { TFCKPT_EDL_SLICES_ROWS = 1, TFCKPT_EDL_SLICES_IDS };
enum { TFCKPT_EDL_INFO_WIDTH = 2, TFCKPT_EDL_INFO_INITIALIZER, TFCKPT_EDL_INFO_DTYPE };

typedef struct tfckpt_edl_range {
  uint64_t offset, size;
} tfckpt_edl_range;

typedef enum tfckpt_edl_codes {
  TFCKPT_EDL_OWN_CODES,
  TFCKPT_EDL_TF_CODES,
  TFCKPT_EDL_EITHER_CODES /* only the sizes of all tensors can tell */
} tfckpt_edl_codes;

/* A dense tensor, or the rows of a table that one shard has. Ranges are in the shard's file. */
typedef struct tfckpt_edl_part {
  tfckpt_bytes name;
  uint32_t shard;
  size_t sequence; /* in the order of all shards */
  tfckpt_edl_codes codes;
  uint64_t code;
  tfckpt_dtype dtype; /* once it is checked */
  bool may_be_scalar, is_rows;
  size_t rank;
  const int64_t *shape;
  tfckpt_edl_range content;
  tfckpt_edl_range ids_message; /* the message that has the ids, as its field `ids_field` */
  uint32_t ids_field;
  uint64_t ids_size; /* in bytes */
} tfckpt_edl_part;

static inline tfckpt_edl_range tfckpt_edl_range_of(const tfckpt_scanned_field *field) {
  return (tfckpt_edl_range){field->offset, field->size};
}

/* ElasticDL's own number for a dtype, or 0. */
uint64_t tfckpt_edl_own_code(tfckpt_dtype dtype);
/* The dtype that a number stands for, or 0. */
tfckpt_dtype tfckpt_edl_dtype(tfckpt_edl_codes codes, uint64_t code);

/* Scans a Tensor message, or the oldest one, which lacks the name and numbers the rest from 1.
 * `dims` receives the shape, and `name` where the name lies. */
void tfckpt_edl_scan_tensor(tfckpt_scanner *scanner, tfckpt_edl_range message, bool oldest,
                            tfckpt_edl_part *part, tfckpt_number_list *dims,
                            tfckpt_edl_range *name);

/* Checks the shape, then the code, then the size of the content. Sets the dtype. */
tfckpt_status tfckpt_edl_check(tfckpt_edl_part *part, tfckpt_edl_codes codes, tfckpt_error *err);

/* Refuses a part that cannot have an id for each row, before there is memory for them. */
tfckpt_status tfckpt_edl_check_id_room(const tfckpt_edl_part *part, tfckpt_error *err);
/* Reads the ids of a part that passed that check, which must be one for each row. */
tfckpt_status tfckpt_edl_read_ids(tfckpt_file *file, const tfckpt_edl_part *part, int64_t *ids,
                                  tfckpt_error *err);

/* The fields of a Tensor message that come before its content. */
void tfckpt_edl_put_tensor_head(tfckpt_buffer *out, tfckpt_bytes name, size_t rank,
                                const int64_t *shape, uint64_t content_size);

/* ---- model.c: what the shards say ---- */

typedef struct tfckpt_edl_info {
  tfckpt_bytes name, initializer;
  uint32_t shard;
  size_t sequence; /* in the order of all shards */
  int64_t width;
  uint64_t code;
} tfckpt_edl_info;

/* It starts as {0}. */
typedef struct tfckpt_edl_model {
  TFCKPT_VECTOR(tfckpt_edl_part) parts;
  TFCKPT_VECTOR(tfckpt_edl_info) infos;
  tfckpt_arena arena;
} tfckpt_edl_model;

/* Adds a shard's parts and table descriptions, in whichever layout it has, or none on failure. */
tfckpt_status tfckpt_edl_scan_shard(tfckpt_edl_model *model, tfckpt_file *file, uint32_t shard,
                                    int32_t *version, tfckpt_error *err);

/* Decides what the codes mean where the layout leaves that open. */
void tfckpt_edl_settle_codes(tfckpt_edl_model *model);
void tfckpt_edl_model_free(tfckpt_edl_model *model);

/* ---- read.c ---- */

/* Opens shards, in order. `at_hand`, which may be NULL, is one of them that is open already. */
tfckpt_status tfckpt_edl_open(tfckpt_opening *opening, const char *path, const char *const *files,
                              uint32_t count, tfckpt_file *at_hand, tfckpt_source **out,
                              tfckpt_error *err);

/* ---- folder.c: names ---- */

/* Whether a file's name is one that ElasticDL gives. */
bool tfckpt_edl_is_its_name(const char *name);

tfckpt_status tfckpt_edl_open_file(tfckpt_opening *opening, tfckpt_file *file, tfckpt_source **out,
                                   tfckpt_error *err);
tfckpt_status tfckpt_edl_open_folder(tfckpt_opening *opening, const char *folder,
                                     const tfckpt_listing *listing, tfckpt_source **out,
                                     tfckpt_error *err);

/* Parses "version-V". */
bool tfckpt_edl_version_name(const char *name, int32_t *version);

/* Gives the version folder that a target means, if it is free or may be replaced. */
tfckpt_status tfckpt_edl_choose_folder(const tfckpt_source *source, bool overwrite,
                                       const char **path, tfckpt_arena *arena, tfckpt_error *err);

/* ---- write.c ---- */

#define TFCKPT_EDL_OLD_LAYOUT "2019"
#define TFCKPT_EDL_NEW_LAYOUT "2020"

tfckpt_status tfckpt_edl_write(tfckpt_sink *sink, tfckpt_error *err);

/* ---- rows.c: dealing the rows of a table to shards ---- */

/* What one shard gets of one table. */
typedef struct tfckpt_edl_share {
  uint64_t rows, ids_size;
  tfckpt_output *output;
  uint64_t rows_offset, ids_offset;
} tfckpt_edl_share;

/* Adds to the `rows` and `ids_size` of each share. */
void tfckpt_edl_measure_shares(const tfckpt_tensor *table, tfckpt_edl_share *shares,
                               uint32_t count);

/* Writes the ids and the rows to their places, reading the table once. */
tfckpt_status tfckpt_edl_put_shares(tfckpt_sink *sink, const tfckpt_tensor *table,
                                    const tfckpt_edl_share *shares, uint32_t count,
                                    tfckpt_error *err);

#endif
