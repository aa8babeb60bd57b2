/* The variables that are left once weights have become tables. */
#include "graph/saver.h"
#include "source/view.h"
#include "transforms/sparsify/sparsify.h"
#include "transforms/variables.h"

static bool restores_model(const tfckpt_node *node) {
  const tfckpt_saver_op *op =
      node->marks & TFCKPT_RESTORING && !node->removed ? tfckpt_saver_op_of(node) : NULL;
  return op && op->restores;
}

bool tfckpt_restores_variables(const tfckpt_graph *graph) {
  for (size_t i = 0; i < graph->nodes.count; i++)
    if (restores_model(graph->nodes.items[i])) return true;
  return tfckpt_entry_in(tfckpt_meta_of(graph), TFCKPT_META_COLLECTION, "variables").data;
}

/* For each tensor of the checkpoint: NULL if it stays whole, or else which of its slices stay. */
typedef struct leftovers {
  tfckpt_source *checkpoint;
  bool **needed;
  tfckpt_hits hits;
} leftovers;

static bool **needed_of(const leftovers *left, const tfckpt_tensor *tensor) {
  return &left->needed[tfckpt_index_of(left->checkpoint, tensor)];
}

static tfckpt_status keep_restored(tfckpt_graph *graph, const tfckpt_node *restore, leftovers *left,
                                   tfckpt_error *err) {
  tfckpt_saver_entries entries;
  if (!tfckpt_saver_entries_of(graph, restore, &entries)) {
    memset(left->needed, 0, left->checkpoint->entries.count * sizeof(bool *));
    return TFCKPT_OK;
  }
  for (size_t i = 0; i < entries.count; i++) {
    const tfckpt_tensor *tensor = tfckpt_lookup(left->checkpoint, entries.keys[i]);
    bool *needed = tensor ? *needed_of(left, tensor) : NULL;
    if (!needed) continue;
    tfckpt_extent box[TFCKPT_MAX_RANK];
    const char *spec = entries.specs ? tfckpt_arena_string(&graph->arena, entries.specs[i]) : "";
    if (!spec) return tfckpt_no_memory(err);
    TFCKPT_TRY(tfckpt_find_by_spec(left->checkpoint, tensor->name, spec, &tensor, box, err));
    TFCKPT_TRY(tfckpt_source_cover(left->checkpoint, tensor, box, &left->hits, err));
    for (size_t j = 0; j < left->hits.count; j++) needed[left->hits.items[j]] = true;
  }
  return TFCKPT_OK;
}

static tfckpt_status add_leftover(tfckpt_source *view, const leftovers *left,
                                  const tfckpt_tensor *tensor, tfckpt_error *err) {
  const bool *needed = *needed_of(left, tensor);
  if (!needed) return tfckpt_view_add(view, left->checkpoint, tensor, NULL, err);
  tfckpt_stored_slice *slices = TFCKPT_NEW(&view->arena, tfckpt_stored_slice, tensor->slice_count);
  if (!slices) return tfckpt_no_memory(err);
  size_t count = 0;
  for (size_t i = 0; i < tensor->slice_count; i++)
    if (needed[i]) slices[count++] = tensor->slices[i];
  if (!count) return TFCKPT_OK;
  tfckpt_entry *entry;
  TFCKPT_TRY(tfckpt_view_add(view, left->checkpoint, tensor, &entry, err));
  entry->tensor.slices = slices;
  entry->tensor.slice_count = count;
  return TFCKPT_OK;
}

tfckpt_status tfckpt_choose_variables(tfckpt_sparsify *work, tfckpt_error *err) {
  tfckpt_rewrite *job = work->job;
  tfckpt_graph *graph = work->graph;
  TFCKPT_TRY(tfckpt_rewrite_open_checkpoint(job, err));
  size_t count = job->checkpoint->entries.count;
  leftovers left = {job->checkpoint, .needed = TFCKPT_NEW(&graph->arena, bool *, count)};
  if (!left.needed) return tfckpt_no_memory(err);
  bool has_saver = tfckpt_meta_restore_op(graph);
  TFCKPT_EACH_WEIGHT(weight, work) {
    const tfckpt_tensor *tensor = weight->dense.tensor;
    if (!has_saver || weight->source != job->checkpoint || *needed_of(&left, tensor)) continue;
    if (!(*needed_of(&left, tensor) = TFCKPT_NEW(&graph->arena, bool, tensor->slice_count)))
      return tfckpt_no_memory(err);
  }
  tfckpt_status st = tfckpt_view_new(job->checkpoint, &job->variables, err);
  for (size_t i = 0; !st && i < graph->nodes.count; i++)
    if (restores_model(graph->nodes.items[i]))
      st = keep_restored(graph, graph->nodes.items[i], &left, err);
  for (size_t i = 0; !st && i < count; i++)
    st = add_leftover(job->variables, &left, tfckpt_tensor_at(job->checkpoint, i), err);
  free(left.hits.items);
  if (st) return st;
  job->variables->caveat = NULL;
  return tfckpt_source_finish(job->variables, err);
}
