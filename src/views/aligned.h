/* A view that lines one source's tables up with another's, so that a job can go place by place. */
#ifndef TFCKPT_VIEWS_ALIGNED_H
#define TFCKPT_VIEWS_ALIGNED_H

#include "source/source.h"

/* A table whose keys are not the same in both. */
typedef struct tfckpt_key_mismatch {
  const tfckpt_tensor *values; /* in the reference */
  uint64_t only_in_reference, only_in_other;
} tfckpt_key_mismatch;

typedef TFCKPT_VECTOR(tfckpt_key_mismatch) tfckpt_key_mismatches;

/* A view of `other` in which each table that `reference` has too takes on the names, keys and order
 * of rows that it has there. A row that `other` lacks is the reference's own. Tables that disagree
 * in their kind of key or shape of row stay as they are. Appends to `mismatches`. */
tfckpt_status tfckpt_view_aligned(tfckpt_source *reference, tfckpt_source *other,
                                  const tfckpt_run *run, tfckpt_key_mismatches *mismatches,
                                  tfckpt_source **out, tfckpt_error *err);

/* Makes reading `entry` suit a tensor that is read in step with it. */
static inline void tfckpt_entry_keep_step(tfckpt_entry *entry, const tfckpt_tensor *other) {
  if (!entry->tile) entry->tile = tfckpt_entry_of(other)->tile;
  entry->in_order |= tfckpt_entry_of(other)->in_order;
  if (tfckpt_dtype_is_bytes(other->dtype))
    entry->tensor.bytes = TFCKPT_MAX(entry->tensor.bytes, other->bytes);
}

#endif
