/* Writing checkpoints.
 *
 * Nothing appears at the target until all of it is written, checked and synced. After a crash at
 * any moment, the target opens as the whole old checkpoint or the whole new one. The target may be
 * the source. What a format cannot hold is refused before anything is written. */
#ifndef TFCKPT_WRITE_H
#define TFCKPT_WRITE_H

#include "source.h"

typedef struct tfckpt_write_options {
  tfckpt_format format;
  bool overwrite;  /* replace the checkpoint at the target, whatever its format */
  bool dry_run;    /* make every check that needs no data, and write nothing */
  bool set_latest; /* record the target in its folder's `checkpoint` state file */
  /* At most one of these two. With neither, a V2 target keeps a TensorFlow source's shards, a
   * target of the source's own format does where it can, and any other has one. */
  uint32_t shards;
  uint64_t max_shard_size;
  /* A variety of the format, where it has several; NULL for the usual one. */
  const char *layout;
  const struct tfckpt_part *part; /* write only one process's share; see parts.h */
  const tfckpt_run *run;
  void *reserved[4];
} tfckpt_write_options;

/* The format that writing to `path` takes: `format`, or else the one that the suffix stands for. */
TFCKPT_API tfckpt_status tfckpt_target_format(const char *path, tfckpt_format format,
                                              tfckpt_format *out, tfckpt_error *err);

/* Parses a size such as "5GB", "512 MiB" or "1000". */
TFCKPT_API tfckpt_status tfckpt_size_parse(const char *text, uint64_t *out, tfckpt_error *err);

/* Streams a source to `path`, making any folders that it needs. Its memory grows with the number of
 * tensors and slices, not with their size. */
TFCKPT_API tfckpt_status tfckpt_write(tfckpt_source *source, const char *path,
                                      const tfckpt_write_options *options, tfckpt_error *err);

/* The same to memory, for the one-file formats; the default is V1. Free `*data` with
 * tfckpt_free. */
TFCKPT_API tfckpt_status tfckpt_write_memory(tfckpt_source *source,
                                             const tfckpt_write_options *options, void **data,
                                             size_t *size, tfckpt_error *err);

/* ---- Merging ---- */

/* A view of all the tensors and slices of several sources. A tensor or an element that two of them
 * hold is an error, as are slices that disagree in shape or dtype. The object graphs of TF2
 * checkpoints are joined, and take in the TF2 keys of sources that have none. */
TFCKPT_API tfckpt_status tfckpt_union(tfckpt_source *const *sources, size_t count,
                                      tfckpt_source **out, tfckpt_error *err);

/* Joins local V2 bundles, as opened by tfckpt_open, by giving their data files new names, then
 * removes them. If it is interrupted, the inputs or the target, or both, are whole. */
TFCKPT_API tfckpt_status tfckpt_merge_move(tfckpt_source *const *sources, size_t count,
                                           const char *path, const tfckpt_write_options *options,
                                           tfckpt_error *err);

/* ---- Writing a tensor at a time ---- */

typedef struct tfckpt_writer tfckpt_writer;

/* Copies `options`; the user data of their callbacks must outlast the writer. */
TFCKPT_API tfckpt_status tfckpt_writer_new(const char *path, const tfckpt_write_options *options,
                                           tfckpt_writer **out, tfckpt_error *err);

/* Adds a tensor or a slice. Its memory can be reused as soon as the call returns. A repeated name,
 * an overlap, a slice that disagrees with earlier ones and what the format cannot hold are refused
 * here, and the writer stays usable. Slices may leave holes if the format can hold them. */
TFCKPT_API tfckpt_status tfckpt_writer_add(tfckpt_writer *writer, const tfckpt_input *input,
                                           tfckpt_error *err);

/* Publishes all that was added. Whatever the result, the writer can then only be freed. */
TFCKPT_API tfckpt_status tfckpt_writer_commit(tfckpt_writer *writer, tfckpt_error *err);

/* Without a commit, leaves the target as it was. */
TFCKPT_API void tfckpt_writer_free(tfckpt_writer *writer);

/* The most bytes that one element takes in a V1 record, by which TensorFlow judges whether a slice
 * fits in 2 GiB; 0 for strings and for types that have no such bound. */
TFCKPT_API size_t tfckpt_v1_max_bytes_per_element(tfckpt_dtype dtype);

#endif
