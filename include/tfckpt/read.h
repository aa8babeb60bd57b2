/* Reading values, and checking them.
 *
 * Unless the source was opened with `no_verify`, no call succeeds on bytes that were not checked.
 * A checksum covers a whole stored slice, so the first read of part of one checks all of it; the
 * source remembers that, and later reads cost only their own bytes. After a failure, the contents
 * of the caller's buffers mean nothing. */
#ifndef TFCKPT_READ_H
#define TFCKPT_READ_H

#include "source.h"

/* Reads a tensor of numbers into a buffer of exactly the right size, if it has that dtype. `spec`
 * is NULL or "" for all of it, a slice ("0,2:-" or "[0:2, :]"), or a shape-and-slice spec
 * ("4 5 0,2:-"), whose shape must be the tensor's. */
TFCKPT_API tfckpt_status tfckpt_read(tfckpt_source *source, const char *name, const char *spec,
                                     tfckpt_dtype dtype, void *buffer, size_t size,
                                     tfckpt_error *err);

/* Keeps loaded values alive, even after their source is closed. Several small arrays may share
 * one; each holds its own reference. Any thread may release it. */
typedef struct tfckpt_memory tfckpt_memory;
TFCKPT_API void tfckpt_memory_release(tfckpt_memory *memory);

typedef struct tfckpt_array {
  const tfckpt_tensor *tensor; /* in: from this source's catalogue */
  const tfckpt_extent *slice;  /* in: any box of it, however it is stored; NULL for all */
  void *data;                  /* in: room for the elements, or NULL to get some, 64-byte aligned */
  tfckpt_memory *memory;       /* out: holds what the call allocated, strings too; may be NULL */
  bool borrowed;               /* out: `data` is the source's own: read-only, maybe unaligned */
} tfckpt_array;

typedef struct tfckpt_load_options {
  /* Where `data` is NULL, lend the bytes of a mapped or in-memory source if they lie as needed. */
  bool borrow;
  const tfckpt_run *run;
  void *reserved[4];
} tfckpt_load_options;

/* Reads many boxes as one job, on all cores. Release each array's `memory` when done with it. */
TFCKPT_API tfckpt_status tfckpt_load(tfckpt_source *source, tfckpt_array *arrays, size_t count,
                                     const tfckpt_load_options *options, tfckpt_error *err);

/* The same for every tensor, whole: array i is of tensor i. Free `*arrays` with tfckpt_free. */
TFCKPT_API tfckpt_status tfckpt_load_all(tfckpt_source *source, const tfckpt_load_options *options,
                                         tfckpt_array **arrays, tfckpt_error *err);

/* Reads the given rows of `array->tensor`, in the order given, as an array of `count` rows. Rows
 * may repeat, and negative ones count from the end. `array->slice` must be NULL. */
TFCKPT_API tfckpt_status tfckpt_load_rows(tfckpt_source *source, tfckpt_array *array,
                                          const int64_t *rows, size_t count, const tfckpt_run *run,
                                          tfckpt_error *err);

typedef struct tfckpt_damage {
  const tfckpt_tensor *tensor; /* NULL for damage to the catalogue itself */
  const tfckpt_extent *slice;  /* the stored slice at fault; NULL if it is not one slice's */
  tfckpt_status code;
  const char *message;
} tfckpt_damage;

/* Points into the source, so free it first. */
typedef struct tfckpt_verdict {
  const tfckpt_damage *damage; /* in catalogue order */
  size_t damage_count;
  uint64_t bytes; /* how much was read */
  /* False if the format has no checksums, or they were turned off: values could have changed. */
  bool checksummed;
} tfckpt_verdict;

/* Checks every checksum, size, overlap and hole. Damage is a result, not a failure. */
TFCKPT_API tfckpt_status tfckpt_verify(tfckpt_source *source, const tfckpt_run *run,
                                       tfckpt_verdict **out, tfckpt_error *err);
TFCKPT_API void tfckpt_verdict_free(tfckpt_verdict *verdict);

#endif
