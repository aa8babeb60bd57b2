/* Embedding tables, and the checkpoints of ElasticDL's parameter servers.
 *
 * An embedding table is a tensor with `ids`: its rows are found by id, and come in no particular
 * order. tfckpt_open reads every ElasticDL layout. tfckpt_write writes the newest, or with the
 * layout "2019" the one before it, and makes a table of each NAME-keys and NAME-values pair. */
#ifndef TFCKPT_ELASTICDL_H
#define TFCKPT_ELASTICDL_H

#include "read.h"

/* The properties of an ElasticDL source: its count of training steps, in decimal, and under this
 * prefix and the name of each table, the name of its initializer. */
#define TFCKPT_ELASTICDL_VERSION "elasticdl.version"
#define TFCKPT_ELASTICDL_INITIALIZER "elasticdl.initializer/"

/* ---- Tables in a source ---- */

/* Reads the rows of the table `array->tensor` that have these ids, in the order given, as
 * tfckpt_load_rows does by number. An absent id gets the row `absent`; if that is NULL, the call
 * fails with TFCKPT_NO_SUCH_KEY. The source indexes a table's ids once. */
TFCKPT_API tfckpt_status tfckpt_load_ids(tfckpt_source *source, tfckpt_array *array,
                                         const int64_t *ids, size_t count, const void *absent,
                                         const tfckpt_run *run, tfckpt_error *err);

/* ---- Tables that can change ---- */

/* Rows of numbers, by id, in memory. Many threads may look up rows while none is setting any. */
typedef struct tfckpt_embedding tfckpt_embedding;

/* An empty table whose rows have `width` elements. */
TFCKPT_API tfckpt_status tfckpt_embedding_new(tfckpt_dtype dtype, size_t width,
                                              tfckpt_embedding **out, tfckpt_error *err);

/* A copy of a source's table, which must have rank 2. */
TFCKPT_API tfckpt_status tfckpt_embedding_load(tfckpt_source *source, const tfckpt_tensor *table,
                                               const tfckpt_run *run, tfckpt_embedding **out,
                                               tfckpt_error *err);
TFCKPT_API void tfckpt_embedding_free(tfckpt_embedding *table);

/* Copies the rows of `count` ids to `rows`. `absent` is as for tfckpt_load_ids; it is not stored.
 */
TFCKPT_API tfckpt_status tfckpt_embedding_lookup(const tfckpt_embedding *table, const int64_t *ids,
                                                 size_t count, const void *absent, void *rows,
                                                 tfckpt_error *err);

/* Assigns a row to each id, adding those that are new. The last row of an id wins. After a failure
 * the table is as it was. */
TFCKPT_API tfckpt_status tfckpt_embedding_set(tfckpt_embedding *table, const int64_t *ids,
                                              size_t count, const void *rows, tfckpt_error *err);

/* All of a table at one moment, to read or to pass to tfckpt_open_arrays. */
typedef struct tfckpt_embedding_rows {
  tfckpt_dtype dtype;
  int64_t shape[2];
  const int64_t *ids;
  const void *data;
  tfckpt_memory *memory; /* keeps both unchanged until it is released */
} tfckpt_embedding_rows;

/* Copies nothing; but a table that is set while `memory` is held copies itself first. */
TFCKPT_API tfckpt_embedding_rows tfckpt_embedding_snapshot(const tfckpt_embedding *table);

/* ---- Parameter servers ---- */

/* The server, of `shards`, that holds a dense tensor, and the one that holds a table's row.
 * `shards` must not be 0. */
TFCKPT_API uint32_t tfckpt_elasticdl_shard_of_name(tfckpt_bytes name, uint32_t shards);
TFCKPT_API uint32_t tfckpt_elasticdl_shard_of_id(int64_t id, uint32_t shards);

/* A view of what server `shard` of `shards` restores, however many wrote the source: its dense
 * tensors, and every table with its rows. Server 0 of 1 gets the whole model. The source may be of
 * any format, with tables as keys and values. */
TFCKPT_API tfckpt_status tfckpt_elasticdl_restore(tfckpt_source *source, uint32_t shard,
                                                  uint32_t shards, const tfckpt_run *run,
                                                  tfckpt_source **out, tfckpt_error *err);

/* ---- The Tensor message, in which the 2019 layout stores and sends a tensor ---- */

typedef struct tfckpt_elasticdl_tensor {
  tfckpt_bytes name;
  tfckpt_dtype dtype; /* int8 to int64, float16 to float64, or bool */
  size_t rank;        /* at least 1: a scalar could not be read back */
  int64_t shape[TFCKPT_MAX_RANK];
  tfckpt_bytes content; /* the elements; maybe unaligned */
  int64_t *ids;         /* one for each row, or none */
  size_t id_count;
} tfckpt_elasticdl_tensor;

/* The name and the content point into `message`. Free `out->ids` with tfckpt_free. */
TFCKPT_API tfckpt_status tfckpt_elasticdl_decode_tensor(tfckpt_bytes message,
                                                        tfckpt_elasticdl_tensor *out,
                                                        tfckpt_error *err);

/* Gives the message as three parts to send one after another. The second is the tensor's own
 * content, and the others lie in `*framing`: free that with tfckpt_free. */
TFCKPT_API tfckpt_status tfckpt_elasticdl_encode_tensor(const tfckpt_elasticdl_tensor *tensor,
                                                        tfckpt_bytes parts[3], void **framing,
                                                        tfckpt_error *err);

#endif
