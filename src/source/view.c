#include "source/view.h"

#include "source/sweep.h"
#include "tensor/copy.h"

/* A run this long is read about as fast alone as with its neighbours. */
#define LONG_RUN (64 * TFCKPT_KIB)

/* Reads, in one call, the inputs of the requests at the front that come from one source. */
static tfckpt_status read_run(const tfckpt_request *requests, size_t count, size_t *taken,
                              tfckpt_lane *lane, tfckpt_error *err) {
  tfckpt_source *source = tfckpt_derivation_of(requests->tensor)->source;
  for (*taken = 0; *taken < count; ++*taken) {
    const tfckpt_derivation *from = tfckpt_derivation_of(requests[*taken].tensor);
    if (from->compute || from->source != source) break;
  }
  tfckpt_request *inputs = tfckpt_arena_copy(&lane->scratch, requests, *taken, sizeof *inputs);
  if (!inputs) return tfckpt_no_memory(err);
  for (size_t i = 0; i < *taken; i++) {
    const tfckpt_derivation *from = tfckpt_derivation_of(requests[i].tensor);
    inputs[i].tensor = from->input;
    if (from->map) inputs[i].data = NULL;
  }
  TFCKPT_TRY(tfckpt_source_read(source, inputs, *taken, lane, err));
  for (size_t i = 0; i < *taken; i++) {
    const tfckpt_derivation *from = tfckpt_derivation_of(requests[i].tensor);
    if (from->map) TFCKPT_TRY(from->map(from, inputs[i].data, &requests[i], lane, err));
  }
  return TFCKPT_OK;
}

static tfckpt_status read_view(tfckpt_source *view, const tfckpt_request *requests, size_t count,
                               tfckpt_lane *lane, tfckpt_error *err) {
  (void)view;
  /* Only lent bytes that go to the job untouched may be unaligned, and these do not. */
  bool lend_unaligned = lane->lend_unaligned;
  lane->lend_unaligned = false;
  tfckpt_arena_mark mark = tfckpt_arena_here(&lane->scratch);
  tfckpt_status st = TFCKPT_OK;
  for (size_t done = 0, taken; !st && done < count; done += taken) {
    const tfckpt_derivation *from = tfckpt_derivation_of(requests[done].tensor);
    taken = 1;
    st = from->compute ? from->compute(from, &requests[done], lane, err)
                       : read_run(requests + done, count - done, &taken, lane, err);
    tfckpt_arena_rewind(&lane->scratch, mark);
  }
  lane->lend_unaligned = lend_unaligned;
  return st;
}

static tfckpt_status lend_view(tfckpt_source *view, tfckpt_request *request, tfckpt_lane *lane,
                               tfckpt_error *err) {
  (void)view;
  const tfckpt_derivation *from = tfckpt_derivation_of(request->tensor);
  if (from->map || from->compute || !from->source->ops->lend) return TFCKPT_OK;
  tfckpt_request input = {from->input, request->box, request->elements, NULL};
  TFCKPT_TRY(from->source->ops->lend(from->source, &input, lane, err));
  request->data = input.data;
  return TFCKPT_OK;
}

bool tfckpt_is_view(const tfckpt_source *source) {
  return source->ops->read == read_view;
}

uint64_t tfckpt_grain(const tfckpt_source *source, const tfckpt_tensor *tensor, size_t axis) {
  while (tfckpt_is_view(source)) {
    const tfckpt_derivation *from = tfckpt_derivation_of(tensor);
    if (from->grain) return from->grain(from, axis);
    if (!from->input || from->input->rank != tensor->rank) break;
    source = from->source;
    tensor = from->input;
  }
  if (!tensor->slice_count) return 1;
  const int64_t *shape = tensor->shape;
  const tfckpt_extent *slice = tensor->slices->extents;
  if (!tfckpt_elements_of(tensor, slice) || tfckpt_slice_elements(axis, shape, slice) == 1)
    return 1;
  uint64_t length = tfckpt_slice_elements(1, shape + axis, slice + axis);
  uint64_t inner =
      tfckpt_slice_elements(tensor->rank - axis - 1, shape + axis + 1, slice + axis + 1);
  return TFCKPT_MIN(length, LONG_RUN / TFCKPT_MAX(tfckpt_weigh(tensor, inner), 1));
}

tfckpt_status tfckpt_view_add_input(tfckpt_source *view, tfckpt_source *input, tfckpt_error *err) {
  if (!TFCKPT_RESERVE(&view->damage, input->damage.count) || !TFCKPT_PUSH(&view->inputs, input))
    return tfckpt_no_memory(err);
  tfckpt_retain(input);
  for (size_t i = 0; i < input->damage.count; i++)
    view->damage.items[view->damage.count++] = input->damage.items[i];
  view->distant |= input->distant;
  view->read_limit = TFCKPT_MAX(view->read_limit, input->read_limit);
  view->working_chunks = TFCKPT_MAX(view->working_chunks, input->working_chunks);
  if (input->unjoined) view->unjoined = input->unjoined;
  return TFCKPT_OK;
}

tfckpt_status tfckpt_view_new_empty(const char *path, tfckpt_source **out, tfckpt_error *err) {
  static const tfckpt_source_ops OPS = {.read = read_view, .lend = lend_view};
  return tfckpt_source_new(&OPS, sizeof **out, path, out, err);
}

tfckpt_status tfckpt_view_new(tfckpt_source *input, tfckpt_source **out, tfckpt_error *err) {
  tfckpt_source *view;
  TFCKPT_TRY(tfckpt_view_new_empty(input->path, &view, err));
  view->format = input->format;
  view->shard_count = input->shard_count;
  view->checksummed = input->checksummed;
  view->caveat = input->caveat;
  tfckpt_status st = tfckpt_view_add_input(view, input, err);
  for (size_t i = 0; !st && i < input->properties.count; i++)
    if (!TFCKPT_PUSH(&view->properties, input->properties.items[i])) st = tfckpt_no_memory(err);
  return tfckpt_source_hand_over(view, st, out);
}

tfckpt_status tfckpt_view_add(tfckpt_source *view, tfckpt_source *input,
                              const tfckpt_tensor *tensor, tfckpt_entry **out, tfckpt_error *err) {
  const tfckpt_entry *given = tfckpt_entry_of(tensor);
  tfckpt_derivation *from = TFCKPT_NEW(&view->arena, tfckpt_derivation, 1);
  tfckpt_entry entry = {
      .tensor = *tensor, .tile = given->tile, .in_order = given->in_order, .origin = from};
  if (!from || !TFCKPT_PUSH(&view->entries, entry)) return tfckpt_no_memory(err);
  from->source = input;
  from->input = tensor;
  if (out) *out = &view->entries.items[view->entries.count - 1];
  return TFCKPT_OK;
}

static tfckpt_status store_whole(tfckpt_source *view, tfckpt_entry *entry, uint32_t shard,
                                 uint64_t position, tfckpt_error *err) {
  tfckpt_stored_slice whole = {.extents = tfckpt_whole_slice, .position = position, .shard = shard};
  entry->tensor.slices = tfckpt_arena_copy(&view->arena, &whole, 1, sizeof whole);
  entry->tensor.slice_count = entry->tensor.slices != NULL;
  return entry->tensor.slices ? TFCKPT_OK : tfckpt_no_memory(err);
}

tfckpt_status tfckpt_view_make_whole(tfckpt_source *view, tfckpt_entry *entry, tfckpt_error *err) {
  const tfckpt_stored_slice *first = entry->tensor.slice_count ? entry->tensor.slices : NULL;
  return store_whole(view, entry, first ? first->shard : 0, first ? first->position : 0, err);
}

tfckpt_status tfckpt_view_add_array(tfckpt_source *view, const tfckpt_input *array,
                                    tfckpt_entry **out, tfckpt_error *err) {
  tfckpt_source *holder;
  tfckpt_entry *entry;
  TFCKPT_TRY(tfckpt_open_arrays(array, 1, &holder, err));
  holder->recipe = 1; /* its values follow from the view's other inputs */
  tfckpt_status st = tfckpt_view_add_input(view, holder, err);
  tfckpt_close(holder);
  if (st) return st;
  holder = view->inputs.items[view->inputs.count - 1];
  TFCKPT_TRY(tfckpt_view_add(view, holder, tfckpt_tensor_at(holder, 0), &entry, err));
  if (out) *out = entry;
  return store_whole(view, entry, view->shard_count - 1, UINT64_MAX, err);
}

tfckpt_status tfckpt_view_read_part(tfckpt_source *source, const tfckpt_tensor *input,
                                    const tfckpt_extent *part, const tfckpt_request *request,
                                    tfckpt_lane *lane, tfckpt_error *err) {
  size_t size = tfckpt_dtype_size(input->dtype);
  tfckpt_placement place = tfckpt_box_place(input->rank, request->box, part);
  bool direct = place.span == place.elements;
  tfckpt_request read = {input, part, place.elements, NULL};
  tfckpt_arena_mark mark = tfckpt_arena_here(&lane->scratch);
  if (direct)
    read.data = (char *)request->data + place.first * size;
  else if (!(read.data = tfckpt_arena_alloc(&lane->scratch, place.elements, size)))
    return tfckpt_no_memory(err);
  TFCKPT_TRY(tfckpt_source_read(source, &read, 1, lane, err));
  if (!direct)
    tfckpt_copy_box(input->rank, part, size, part, read.data, request->box, request->data);
  tfckpt_arena_rewind(&lane->scratch, mark);
  return TFCKPT_OK;
}
