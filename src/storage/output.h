/* A file, or memory, being written. Many threads may write to different ranges at once. */
#ifndef TFCKPT_STORAGE_OUTPUT_H
#define TFCKPT_STORAGE_OUTPUT_H

#include <stdatomic.h>

#include "base/error.h"
#include "storage/flusher.h"

typedef struct tfckpt_output {
  const char *path;       /* where it is now; NULL for memory */
  const char *final_path; /* for messages */
  int fd;                 /* -1 if it is reopened for each use */
  char *memory;           /* from malloc */
  uint64_t size;          /* of `memory` */
  bool durable;           /* it will be synced, so that starts early. It must then be closed */
  _Atomic uint64_t written;
  tfckpt_flusher flusher;
} tfckpt_output;

/* Creates the file at `path`, for its owner alone, or the memory. */
tfckpt_status tfckpt_output_create(tfckpt_output *output, tfckpt_error *err);

/* Makes it `size` bytes long, ahead of writing, so that a full disk shows early. Memory must be
 * sized so before it is written, and by one thread; a file also grows by being written. */
tfckpt_status tfckpt_output_resize(tfckpt_output *output, uint64_t size, tfckpt_error *err);

tfckpt_status tfckpt_output_write(tfckpt_output *output, uint64_t offset, const void *data,
                                  size_t size, tfckpt_error *err);

/* A hint that `count` runs are about to be written, spread over a range, and later their gaps. */
void tfckpt_output_expect_runs(tfckpt_output *output, uint64_t offset, uint64_t size,
                               uint64_t count, uint64_t run_size);

/* Sets the disk to work on the file, so that several small ones can be synced in the time of one.
 */
tfckpt_status tfckpt_output_start_sync(tfckpt_output *output, tfckpt_error *err);

/* Returns when the file is on disk. */
tfckpt_status tfckpt_output_sync(tfckpt_output *output, tfckpt_error *err);

void tfckpt_output_close(tfckpt_output *output);

#endif
