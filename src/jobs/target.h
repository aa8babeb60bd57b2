/* The place that a checkpoint is written to: what is there now, and putting the new one in its
 * stead. */
#ifndef TFCKPT_JOBS_TARGET_H
#define TFCKPT_JOBS_TARGET_H

#include "formats/format.h"

/* It must not move while it is open. */
typedef struct tfckpt_target {
  const tfckpt_format_ops *format;
  const char *path; /* NULL for memory */
  tfckpt_run run;
  tfckpt_sink sink; /* the job sets its source and its pass */
  tfckpt_publication publication;
} tfckpt_target;

/* Chooses the format and checks the options. Call tfckpt_target_close whatever the result. */
tfckpt_status tfckpt_target_open(tfckpt_target *target, const char *path,
                                 const tfckpt_write_options *options, tfckpt_error *err);

/* Takes the place, or refuses it for what is there; for a small source, that waits for the commit.
 * A dry run only looks. `source` may be NULL unless the format writes a folder. */
tfckpt_status tfckpt_target_claim(tfckpt_target *target, const tfckpt_source *source,
                                  tfckpt_error *err);

/* Publishes what was staged, removes the old checkpoint, and updates the state file if asked. */
tfckpt_status tfckpt_target_commit(tfckpt_target *target, tfckpt_error *err);

void tfckpt_target_close(tfckpt_target *target);

/* ---- write.c ---- */

/* Refuses a source that has tensors which the format cannot hold, naming them. */
tfckpt_status tfckpt_target_admit(const tfckpt_target *target, tfckpt_source *source,
                                  tfckpt_error *err);

/* The same, after giving the source the form in which the format holds it. Close `*out`. */
tfckpt_status tfckpt_target_adapt(const tfckpt_target *target, tfckpt_source *source,
                                  tfckpt_source **out, tfckpt_error *err);

/* Stages a source in one pass of its own, with the format's `write` or one given in its place. */
tfckpt_status tfckpt_target_fill(tfckpt_target *target, tfckpt_source *source,
                                 tfckpt_status (*write)(tfckpt_sink *sink, tfckpt_error *err),
                                 tfckpt_error *err);

#endif
