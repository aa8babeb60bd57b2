/* The regions that hold all the stored values of some tensors. */
#ifndef TFCKPT_JOBS_STORED_REGIONS_H
#define TFCKPT_JOBS_STORED_REGIONS_H

#include "source/sweep.h"

typedef TFCKPT_VECTOR(tfckpt_region) tfckpt_regions;

/* Appends the whole tensor or, if it has holes, each of its slices. False when memory runs out. */
static inline bool tfckpt_regions_add(tfckpt_regions *regions, const tfckpt_tensor *tensor) {
  if (tensor->complete) return TFCKPT_PUSH(regions, (tfckpt_region){.tensor = tensor});
  for (size_t i = 0; i < tensor->slice_count; i++)
    if (!TFCKPT_PUSH(regions,
                     (tfckpt_region){.tensor = tensor, .slice = tensor->slices[i].extents}))
      return false;
  return true;
}

/* Sweeps them in a pass of their own. */
static inline tfckpt_status tfckpt_sweep_alone(const tfckpt_sweep *sweep, const tfckpt_run *run,
                                               tfckpt_error *err) {
  tfckpt_pass pass;
  tfckpt_pass_begin(&pass, run);
  return tfckpt_pass_end(&pass, tfckpt_sweep_run(sweep, &pass, err), err);
}

#endif
