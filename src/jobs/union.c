/* Merging sources, which may be the parts of a job. */
#include "views/union.h"

#include "jobs/aggregate/aggregate.h"

tfckpt_status tfckpt_union(tfckpt_source *const *sources, size_t count, tfckpt_source **out,
                           tfckpt_error *err) {
  if (!count) return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "there is nothing to merge");
  tfckpt_manifest job;
  TFCKPT_TRY(tfckpt_parts_check(sources, count, &job, err));
  if (job.kind == TFCKPT_PART_OF_AGGREGATE) return tfckpt_aggregate_join(sources, &job, out, err);
  TFCKPT_TRY(tfckpt_view_union(sources, count, out, err));
  if (job.count) (*out)->unjoined = NULL;
  return TFCKPT_OK;
}
