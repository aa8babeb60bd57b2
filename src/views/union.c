/* A view of all the tensors and slices of several sources. */
#include "views/union.h"

tfckpt_status tfckpt_members_assemble(const tfckpt_derivation *from, const tfckpt_request *request,
                                      tfckpt_lane *lane, tfckpt_error *err) {
  const tfckpt_tensor *tensor = request->tensor;
  tfckpt_extent part[TFCKPT_MAX_RANK];
  tfckpt_hits hits = {0};
  tfckpt_status st = tfckpt_source_cover(from->state, tensor, request->box, &hits, err);
  for (size_t i = 0; !st && i < hits.count; i++) {
    const tfckpt_member *member = tensor->slices[hits.items[i]].origin;
    if (tfckpt_slice_intersect(tensor->rank, member->slice->extents, request->box, part))
      st = tfckpt_view_read_part(member->source, member->tensor, part, request, lane, err);
  }
  free(hits.items);
  return st;
}

/* Each input keeps its own shards, numbered on from those before it. */
static tfckpt_status add_tensor(tfckpt_source *view, tfckpt_source *input,
                                const tfckpt_tensor *tensor, uint32_t first_shard,
                                tfckpt_error *err) {
  tfckpt_description description = {.name = tfckpt_name_of(tensor),
                                    .dtype = tensor->dtype,
                                    .rank = tensor->rank,
                                    .shape = tensor->shape,
                                    .absent = !tensor->slice_count,
                                    .string_bytes = tensor->bytes,
                                    .ids = tensor->ids};
  tfckpt_member *members = TFCKPT_NEW(&view->arena, tfckpt_member, tensor->slice_count);
  if (!members) return tfckpt_no_memory(err);
  if (description.absent) return tfckpt_source_add(view, &description, err);
  for (size_t i = 0; i < tensor->slice_count; i++, description.string_bytes = 0) {
    members[i] = (tfckpt_member){input, tensor, &tensor->slices[i]};
    description.slice = tensor->slices[i];
    description.slice.shard += first_shard;
    description.slice.origin = &members[i];
    TFCKPT_TRY(tfckpt_source_add(view, &description, err));
  }
  return TFCKPT_OK;
}

static tfckpt_status add_input(tfckpt_source *view, tfckpt_source *input, tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_view_add_input(view, input, err));
  for (size_t i = 0; i < input->entries.count; i++)
    TFCKPT_TRY(add_tensor(view, input, &input->entries.items[i].tensor, view->shard_count, err));
  for (size_t i = 0; i < input->properties.count; i++) {
    tfckpt_property property = input->properties.items[i];
    if (!tfckpt_source_property(view, property.key))
      TFCKPT_TRY(tfckpt_source_set_property(view, property.key, property.value, err));
  }
  view->shard_count += input->shard_count;
  view->checksummed &= input->checksummed;
  if (input->format != view->format) view->format = TFCKPT_FORMAT_AUTO;
  if (!view->caveat) view->caveat = input->caveat;
  return TFCKPT_OK;
}

/* A tensor that one input holds all of is simply that input's. */
static tfckpt_status derive(tfckpt_source *view, tfckpt_entry *entry, tfckpt_error *err) {
  const tfckpt_tensor *tensor = &entry->tensor;
  const tfckpt_member *first = tensor->slice_count ? tensor->slices->origin : NULL;
  tfckpt_derivation *from = entry->origin = TFCKPT_NEW(&view->arena, tfckpt_derivation, 1);
  if (!from) return tfckpt_no_memory(err);
  *from = (tfckpt_derivation){.compute = tfckpt_members_assemble, .same_box = true, .state = view};
  if (first && first->tensor->slice_count == tensor->slice_count) {
    *from = (tfckpt_derivation){.source = first->source, .input = first->tensor};
    entry->tile = tfckpt_entry_of(first->tensor)->tile;
    entry->in_order = tfckpt_entry_of(first->tensor)->in_order;
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_view_union(tfckpt_source *const *sources, size_t count, tfckpt_source **out,
                                tfckpt_error *err) {
  tfckpt_source *view;
  TFCKPT_TRY(tfckpt_view_new_empty("the merged checkpoints", &view, err));
  view->format = sources[0]->format;
  view->shard_count = 0;
  view->checksummed = true;
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < count; i++) st = add_input(view, sources[i], err);
  if (!st) st = tfckpt_source_finish(view, err);
  if (!st) st = tfckpt_source_check_overlaps(view, err);
  if (st == TFCKPT_INVALID_ARGUMENT) tfckpt_error_prefix(err, "the checkpoints clash");
  for (size_t i = 0; !st && i < view->entries.count; i++)
    st = derive(view, &view->entries.items[i], err);
  return tfckpt_source_hand_over(view, st, out);
}
