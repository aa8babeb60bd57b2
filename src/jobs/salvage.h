/* Rescuing what is intact in a damaged checkpoint. */
#ifndef TFCKPT_JOBS_SALVAGE_H
#define TFCKPT_JOBS_SALVAGE_H

#include "source/source.h"

/* Checks all of `source`, which should have been opened with `salvage`, and gives a view of it that
 * has no damage. A damaged slice, a hole, or a tensor lost with part of the catalogue comes from
 * `spare`, which may be NULL, if that has it intact with the same dtype and shape. What is still
 * damaged is left out if `skip`, and is otherwise an error. The keys and values of a hash table
 * share one fate. Each loss and replacement is a note. An object graph that is lost is rebuilt from
 * the keys; either way it still lists the tensors that were left out. */
tfckpt_status tfckpt_salvage(tfckpt_source *source, tfckpt_source *spare, bool skip,
                             const tfckpt_run *run, tfckpt_source **out, tfckpt_error *err);

#endif
