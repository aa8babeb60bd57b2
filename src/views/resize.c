/* Tensors of a view that are longer or shorter along one axis. */
#include "views/resize.h"

/* Reads what the input has to the front of the request and spreads it out there, last run first,
 * since a request can be too large to want a second copy of. */
static tfckpt_status compute_padded(const tfckpt_derivation *from, const tfckpt_request *request,
                                    tfckpt_lane *lane, tfckpt_error *err) {
  const tfckpt_tensor *input = from->input;
  size_t rank = input->rank, size = tfckpt_dtype_size(input->dtype);
  char *data = request->data;
  uint64_t unfilled = request->elements;
  tfckpt_extent all[TFCKPT_MAX_RANK], part[TFCKPT_MAX_RANK];
  if (tfckpt_box_of(rank, input->shape, NULL, all) &&
      tfckpt_slice_intersect(rank, all, request->box, part)) {
    tfckpt_request read = {input, part, tfckpt_box_elements(rank, part), data};
    TFCKPT_TRY(tfckpt_source_read(from->source, &read, 1, lane, err));
    tfckpt_runs runs = tfckpt_box_runs(rank, request->box, part);
    for (uint64_t i = runs.count; i-- > 0;) {
      uint64_t start = tfckpt_run_start(&runs, i), end = start + runs.length;
      if (i) memmove(data + start * size, data + i * runs.length * size, runs.length * size);
      memset(data + end * size, 0, (unfilled - end) * size);
      unfilled = start;
    }
  }
  memset(data, 0, unfilled * size);
  return TFCKPT_OK;
}

static tfckpt_status resize_slices(tfckpt_source *view, tfckpt_tensor *tensor, size_t axis,
                                   int64_t size, tfckpt_error *err) {
  tfckpt_stored_slice *slices = TFCKPT_NEW(&view->arena, tfckpt_stored_slice, tensor->slice_count);
  if (!slices) return tfckpt_no_memory(err);
  size_t kept = 0;
  for (size_t i = 0; i < tensor->slice_count; i++) {
    tfckpt_stored_slice slice = tensor->slices[i];
    tfckpt_extent along = slice.extents[axis];
    if (along.start >= size || !along.length) continue;
    int64_t end = along.start + along.length;
    if (along.length != TFCKPT_WHOLE && (end > size || end == tensor->shape[axis])) {
      tfckpt_extent *extents =
          tfckpt_arena_copy(&view->arena, slice.extents, tensor->rank, sizeof *extents);
      if (!extents) return tfckpt_no_memory(err);
      extents[axis].length = size - along.start;
      slice.extents = extents;
    }
    slices[kept++] = slice;
  }
  tensor->slices = slices;
  tensor->slice_count = kept;
  return TFCKPT_OK;
}

tfckpt_status tfckpt_view_resize(tfckpt_source *view, tfckpt_entry *entry, size_t axis,
                                 int64_t size, tfckpt_error *err) {
  tfckpt_tensor *tensor = &entry->tensor;
  bool grows = size > tensor->shape[axis];
  if (grows && tensor->dtype == TFCKPT_VARIANT)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "there is no zero to pad variants with");
  int64_t *shape = tfckpt_arena_copy(&view->arena, tensor->shape, tensor->rank, sizeof *shape);
  if (!shape) return tfckpt_no_memory(err);
  shape[axis] = size;
  uint64_t elements;
  TFCKPT_TRY(tfckpt_shape_check(tensor->dtype, tensor->rank, shape, &elements, err));
  TFCKPT_TRY(elements && tensor->elements ? resize_slices(view, tensor, axis, size, err)
                                          : tfckpt_view_make_whole(view, entry, err));
  if (elements < tensor->elements && tfckpt_dtype_is_bytes(tensor->dtype))
    tensor->bytes = (uint64_t)((double)tensor->bytes * (double)elements / (double)tensor->elements);
  tensor->shape = shape;
  /* What is left after a cut lies where it did, so the input serves it as it is. */
  if (!grows) return TFCKPT_OK;
  tfckpt_derivation_of(tensor)->compute = compute_padded;
  tfckpt_derivation_of(tensor)->same_box = true;
  return TFCKPT_OK;
}
