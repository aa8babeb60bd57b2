/* Comparing two arrays, element by element. */
#ifndef TFCKPT_JOBS_DIFF_VALUES_H
#define TFCKPT_JOBS_DIFF_VALUES_H

#include "tensor/dtype.h"

typedef struct tfckpt_tolerance {
  double relative, absolute;
} tfckpt_tolerance;

/* What tfckpt_difference reports, with places as offsets. It starts as {0}. A place means nothing
 * while its count or value is 0. */
typedef struct tfckpt_deviation {
  uint64_t differing, first_at;
  double max_abs, max_rel;
  uint64_t integer_max_abs, max_abs_at, max_rel_at;
  uint64_t new_nans, gone_nans, new_infinities, gone_infinities;
} tfckpt_deviation;

bool tfckpt_can_compare(tfckpt_dtype a, tfckpt_dtype b);

/* Peaks below those that are `known` from other parts of the tensor may be left out. */
tfckpt_deviation tfckpt_compare_values(tfckpt_dtype a_dtype, const void *a, tfckpt_dtype b_dtype,
                                       const void *b, size_t count, tfckpt_tolerance tolerance,
                                       const tfckpt_deviation *known);

/* Of equal peaks the earlier stays, so the order of merging makes no difference. */
void tfckpt_deviation_merge(tfckpt_deviation *all, const tfckpt_deviation *part);

#endif
