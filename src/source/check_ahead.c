/* A few rows of a large table need all of it checked. Doing that first, front to back, brings them
 * into the page cache, where reading them first would wait for the disk once for each. */
#include "source/check.h"
#include "source/sweep.h"

enum { SPARSE = 16 };       /* the tensors hold at least this many times what is wanted */
enum { MOST_IN_VAIN = 16 }; /* after so many regions that were checked before, so were the rest */

static bool is_sparse(const tfckpt_region *regions, size_t count) {
  double wanted = 0, held = 0;
  for (const tfckpt_region *region = regions; region < regions + count; region++) {
    const tfckpt_tensor *tensor = region->tensor;
    if (!region->slice) return false;
    wanted += (double)tfckpt_weigh(tensor, tfckpt_elements_of(tensor, region->slice));
    if (region == regions || tensor != region[-1].tensor) held += (double)tensor->bytes;
  }
  return wanted * (double)SPARSE < held;
}

tfckpt_status tfckpt_sweep_check_ahead(const tfckpt_sweep *sweep, tfckpt_pass *pass,
                                       tfckpt_error *err) {
  tfckpt_stored *stored = tfckpt_stored_of(sweep->source);
  if (sweep->count < 2 || !stored || !stored->source.checksummed || stored->source.distant ||
      !is_sparse(sweep->regions, sweep->count))
    return TFCKPT_OK;
  for (size_t i = 0, in_vain = 0; i < sweep->count && in_vain < MOST_IN_VAIN; i++) {
    const tfckpt_tensor *tensor = sweep->regions[i].tensor;
    tfckpt_extent box[TFCKPT_MAX_RANK];
    uint64_t elements = tfckpt_box_of(tensor->rank, tensor->shape, sweep->regions[i].slice, box);
    bool unchecked = false;
    if (elements)
      TFCKPT_TRY(tfckpt_stored_announce(stored, &(tfckpt_request){tensor, box, elements, NULL},
                                        &pass->first_lane, &unchecked, err));
    in_vain = unchecked ? 0 : in_vain + 1;
  }
  return tfckpt_checks_finish(pass, err);
}
