/* One job on many processes.
 *
 * Each of N processes opens the same source and makes the same call, with its own tfckpt_part. The
 * shares follow from the catalogue and are balanced by bytes, so the processes need not talk.
 *
 * With `part` in tfckpt_write_options, a process writes its share of a V2 checkpoint P as the
 * checkpoint P.part-00001-of-00004, or finds that it has done so before. tfckpt_merge_move joins
 * the parts. It refuses a set that is incomplete or of different jobs, and makes the checks of the
 * source's slices that several processes each read some of. */
#ifndef TFCKPT_PARTS_H
#define TFCKPT_PARTS_H

#include "read.h"

typedef struct tfckpt_part {
  uint32_t index, count; /* `index` counts from 0 */
  /* Optional, for processes that run at the same time and can talk, as under MPI. Waits until all
   * have called it, then sets `all[i]` to what process i gave, good until the next call. With it, a
   * call finishes the whole job: process 0 joins the parts, and all return the same result. */
  tfckpt_status (*gather)(void *user, tfckpt_bytes mine, tfckpt_bytes *all, tfckpt_error *err);
  void *user;
  void *reserved[2];
} tfckpt_part;

/* Parses "I/N". */
TFCKPT_API tfckpt_status tfckpt_part_parse(const char *text, tfckpt_part *out, tfckpt_error *err);

/* tfckpt_verify for one share. Without `gather`, shares are made of whole stored slices, and the
 * verdict is of this share alone. `part` may be NULL. */
TFCKPT_API tfckpt_status tfckpt_verify_part(tfckpt_source *source, const tfckpt_part *part,
                                            const tfckpt_run *run, tfckpt_verdict **out,
                                            tfckpt_error *err);

/* Opens the inputs of a merge. A path that was written in parts, or a folder of parts, stands for
 * them all. A part that is named twice counts once, as do several files of one checkpoint. Close
 * each of `*out`, then free it with tfckpt_free. */
TFCKPT_API tfckpt_status tfckpt_open_for_merge(const char *const *paths, size_t path_count,
                                               const tfckpt_open_options *options,
                                               tfckpt_source ***out, size_t *count,
                                               tfckpt_error *err);

#endif
