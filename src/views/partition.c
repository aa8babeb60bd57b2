/* Tensors of a view that are stored in other slices. The values are the input's own. */
#include "views/partition.h"

tfckpt_status tfckpt_view_partition(tfckpt_source *view, tfckpt_entry *entry, size_t axis,
                                    int64_t parts, tfckpt_error *err) {
  tfckpt_tensor *tensor = &entry->tensor;
  if (!tensor->complete)
    return tfckpt_fail(err, TFCKPT_INCOMPLETE,
                       "its slices leave holes or overlap; merge in the missing parts first");
  if (parts == 1) return tfckpt_view_make_whole(view, entry, err);
  int64_t length = tensor->shape[axis];
  if (parts > length || !tensor->elements)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "its shape is %s, so some of %" PRId64 " parts would be empty",
                       TFCKPT_SHAPE_TEXT(tensor->rank, tensor->shape), parts);
  tfckpt_stored_slice *slices = TFCKPT_NEW(&view->arena, tfckpt_stored_slice, (size_t)parts);
  tfckpt_extent *box = TFCKPT_NEW(&view->arena, tfckpt_extent, (size_t)parts * tensor->rank);
  if (!slices || !box) return tfckpt_no_memory(err);
  for (int64_t i = 0, start = 0; i < parts; i++, box += tensor->rank) {
    tfckpt_box_of(tensor->rank, tensor->shape, NULL, box);
    box[axis] = (tfckpt_extent){start, length / parts + (i < length % parts)};
    start += box[axis].length;
    /* The parts spread over the shards as the old slices did. */
    const tfckpt_stored_slice *old = &tensor->slices[(size_t)i * tensor->slice_count / parts];
    slices[i] =
        (tfckpt_stored_slice){.extents = box, .position = old->position, .shard = old->shard};
  }
  tensor->slices = slices;
  tensor->slice_count = (size_t)parts;
  return TFCKPT_OK;
}
