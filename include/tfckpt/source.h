/* Opening checkpoints and looking at their catalogues. */
#ifndef TFCKPT_SOURCE_H
#define TFCKPT_SOURCE_H

#include "tensor.h"

typedef struct tfckpt_source tfckpt_source;

typedef enum tfckpt_format {
  TFCKPT_FORMAT_AUTO = 0, /* a target: by its suffix, else V2. A source: it is no file */
  TFCKPT_FORMAT_TF_V2,
  TFCKPT_FORMAT_TF_V1,
  TFCKPT_FORMAT_SAFETENSORS,
  TFCKPT_FORMAT_NPZ,
  TFCKPT_FORMAT_ELASTICDL,
  TFCKPT_FORMAT_FCV1,
  TFCKPT_FORMAT_GRAPHDEF
} tfckpt_format;

/* The names are "tf-v2", "tf-v1", "safetensors" and so on; TFCKPT_FORMAT_AUTO is "memory". */
TFCKPT_API const char *tfckpt_format_name(tfckpt_format format);
TFCKPT_API tfckpt_status tfckpt_format_parse(const char *name, tfckpt_format *out,
                                             tfckpt_error *err);

/* ---- Opening ---- */

typedef struct tfckpt_open_options {
  bool no_verify; /* skip the checksums of tensor data */
  /* Map local files, so that tfckpt_load can lend their bytes. If a mapped file shrinks, the
   * system kills the process. */
  bool map;
  /* Open what can be found of a checkpoint whose catalogue is damaged, rather than fail.
   * tfckpt_verify then lists that damage too. */
  bool salvage;
  const struct tfckpt_storage *storage; /* the caller's own storage, in place of files and URLs */
  const tfckpt_run *run;
  /* The name of the one tensor that will be read, with or without a final ":0". The catalogue may
   * then list it alone, which spares the parsing of a large index. */
  const char *only_for;
  void *reserved[4];
} tfckpt_open_options;

/* Opens the checkpoint that `path` means: a prefix, any file of the checkpoint, a training or
 * SavedModel folder, or a V1 pattern. The format is recognised by content. Reads the catalogue
 * only; a missing or short data file is a note now, and an error when its tensors are read. */
TFCKPT_API tfckpt_status tfckpt_open(const char *path, const tfckpt_open_options *options,
                                     tfckpt_source **out, tfckpt_error *err);

/* Opens the contents of a one-file checkpoint. They are not copied, and must stay unchanged until
 * the source, the sources made from it and the arrays borrowed from it are all released. */
TFCKPT_API tfckpt_status tfckpt_open_memory(const void *data, size_t size,
                                            const tfckpt_open_options *options, tfckpt_source **out,
                                            tfckpt_error *err);

/* The same for a V2 bundle: its index, and its data files in shard order. */
TFCKPT_API tfckpt_status tfckpt_open_memory_bundle(tfckpt_bytes index, const tfckpt_bytes *shards,
                                                   size_t shard_count,
                                                   const tfckpt_open_options *options,
                                                   tfckpt_source **out, tfckpt_error *err);

/* Sources are counted: tfckpt_retain adds a reference and tfckpt_close drops one. A source made
 * from others retains them, so they can be closed in any order. */
TFCKPT_API tfckpt_source *tfckpt_retain(tfckpt_source *source);
TFCKPT_API void tfckpt_close(tfckpt_source *source);

/* The checkpoints of a training folder, oldest first, so that the last is the one that tfckpt_open
 * takes: those that its state file lists and that exist or, with no state file, its one numbered
 * series. Free `*paths`, which is one allocation, with tfckpt_free. */
TFCKPT_API tfckpt_status tfckpt_list_checkpoints(const char *folder,
                                                 const tfckpt_open_options *options, char ***paths,
                                                 size_t *count, tfckpt_error *err);

/* The checkpoint that the folder's state file names, as tf.train.latest_checkpoint gives it;
 * TFCKPT_NOT_FOUND if either is absent. `state_name` is NULL for the usual "checkpoint". Free
 * `*path` with tfckpt_free. */
TFCKPT_API tfckpt_status tfckpt_latest_checkpoint(const char *folder, const char *state_name,
                                                  const tfckpt_open_options *options, char **path,
                                                  tfckpt_error *err);

/* ---- The catalogue. All that these calls return lasts as long as the source. ---- */

/* One separately stored part of a tensor. */
typedef struct tfckpt_stored_slice {
  const tfckpt_extent *extents; /* as spelled in the file */
  uint64_t position;            /* orders the slices of a shard as they lie in it */
  uint32_t shard;
  void *origin; /* the library's own */
} tfckpt_stored_slice;

typedef struct tfckpt_tensor {
  const char *name; /* ends with NUL, but may hold one too */
  size_t name_size;
  tfckpt_dtype dtype;
  bool sliced;   /* false if one stored slice is the whole tensor */
  bool complete; /* false if the stored slices leave holes */
  size_t rank;
  const int64_t *shape;
  uint64_t elements;
  uint64_t bytes; /* elements times their size; for strings and variants, the bytes stored */
  const tfckpt_stored_slice *slices;
  size_t slice_count;
  const int64_t *ids; /* for an embedding table, the id of each row; otherwise NULL */
} tfckpt_tensor;

/* Text that a format keeps beside its tensors. It carries over to formats that can hold it. */
typedef struct tfckpt_property {
  const char *key, *value;
} tfckpt_property;

/* The prefix, file or pattern that was opened in the end; "<memory>" if there is none. */
TFCKPT_API const char *tfckpt_source_path(const tfckpt_source *source);
TFCKPT_API tfckpt_format tfckpt_source_format(const tfckpt_source *source);
TFCKPT_API size_t tfckpt_source_shards(const tfckpt_source *source);
TFCKPT_API const tfckpt_property *tfckpt_source_properties(const tfckpt_source *source,
                                                           size_t *count);

/* Tensors are numbered in the bytewise order of their names. Past the end, the result is NULL. */
TFCKPT_API size_t tfckpt_tensor_count(const tfckpt_source *source);
TFCKPT_API const tfckpt_tensor *tfckpt_tensor_at(const tfckpt_source *source, size_t index);

/* The tensor of that name, or NULL. */
TFCKPT_API const tfckpt_tensor *tfckpt_lookup(const tfckpt_source *source, tfckpt_bytes name);

/* The same, but an unknown name is TFCKPT_NO_SUCH_KEY, with a message that suggests the nearest. */
TFCKPT_API tfckpt_status tfckpt_find(const tfckpt_source *source, const char *name,
                                     const tfckpt_tensor **out, tfckpt_error *err);

/* ---- Sources made from others, and from arrays ---- */

/* PCRE2 patterns, searched for anywhere in a name. A tensor is kept if it matches one of `include`
 * (or there is none) and none of `exclude`. */
typedef struct tfckpt_selection {
  const char *const *include;
  size_t include_count;
  const char *const *exclude;
  size_t exclude_count;
} tfckpt_selection;

/* A view of some of the tensors, to look at. A pattern that matches nothing is an error. It leaves
 * a TF2 object graph as it is; to write a restorable checkpoint, use tfckpt_edit. */
TFCKPT_API tfckpt_status tfckpt_select(tfckpt_source *source, const tfckpt_selection *selection,
                                       tfckpt_source **out, tfckpt_error *err);

/* A view that has these properties too, in place of any with the same keys. They are copied. */
TFCKPT_API tfckpt_status tfckpt_with_properties(tfckpt_source *source,
                                                const tfckpt_property *properties, size_t count,
                                                tfckpt_source **out, tfckpt_error *err);

/* A tensor, or one slice of it, in the caller's memory. */
typedef struct tfckpt_input {
  const char *name;
  size_t name_size; /* 0: up to the first NUL */
  tfckpt_dtype dtype;
  size_t rank;
  const int64_t *shape;       /* of the whole tensor */
  const tfckpt_extent *slice; /* the part that `data` holds; NULL for all */
  const void *data;           /* its first element */
  const int64_t *strides;     /* bytes between neighbours in each dimension; NULL for row-major */
  bool big_endian;
  const int64_t *ids; /* makes a whole tensor an embedding table: the id of each row */
  void *reserved[2];
} tfckpt_input;

/* A source over arrays, stored in the order given. Inputs of one name are slices of one tensor,
 * and may not overlap. Descriptions are copied; `data` and `ids` must outlast the source. */
TFCKPT_API tfckpt_status tfckpt_open_arrays(const tfckpt_input *inputs, size_t count,
                                            tfckpt_source **out, tfckpt_error *err);

#endif
