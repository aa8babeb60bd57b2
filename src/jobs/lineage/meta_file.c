/* Slots that only the .meta file beside a TF1 checkpoint tells from weights. */
#include "graph/slots.h"
#include "jobs/lineage/lineage.h"
#include "source/stored.h"
#include "source/view.h"

static bool has_doubts(const tfckpt_lineage *lineage) {
  for (size_t i = 0; i < lineage->source->entries.count; i++)
    if (tfckpt_may_be_slot(lineage->source, tfckpt_tensor_at(lineage->source, i),
                           &lineage->ties[i]))
      return true;
  return false;
}

static void tie_slot(void *context, tfckpt_bytes slot_key, tfckpt_bytes variable_key) {
  tfckpt_lineage *lineage = context;
  const tfckpt_tensor *slot = tfckpt_lookup(lineage->source, slot_key);
  const tfckpt_tensor *variable = tfckpt_lookup(lineage->source, variable_key);
  if (!slot || !variable || slot == variable) return;
  tfckpt_tie *tie = &lineage->ties[tfckpt_index_of(lineage->source, slot)];
  if (tfckpt_tie_in_average(tie)) return;
  tie->purpose = TFCKPT_OPTIMIZER_STATE;
  tie->variable = variable;
}

static tfckpt_status tie_slots(tfckpt_lineage *lineage, tfckpt_file *file, tfckpt_error *err) {
  tfckpt_graph graph = {0};
  tfckpt_status st = tfckpt_graph_read(&graph, file, (tfckpt_names){0}, err);
  if (!st) tfckpt_graph_each_slot(&graph, tie_slot, lineage);
  if (!st) st = tfckpt_graph_check(&graph, err);
  tfckpt_graph_free(&graph);
  return st;
}

static tfckpt_status consult(tfckpt_lineage *lineage, tfckpt_source *source, tfckpt_error *err) {
  bool is_tensorflow =
      source->format == TFCKPT_FORMAT_TF_V2 || source->format == TFCKPT_FORMAT_TF_V1;
  const tfckpt_stored *stored = is_tensorflow ? tfckpt_stored_of(source) : NULL;
  /* Looking for a local file costs less than looking through the names, and a request more. */
  if (!stored || !stored->store || (stored->store->distant && !has_doubts(lineage)))
    return TFCKPT_OK;
  tfckpt_arena arena = {0};
  tfckpt_file *file = NULL;
  const char *path = tfckpt_arena_printf(&arena, "%s.meta", stored->source.path);
  tfckpt_status st =
      path ? tfckpt_store_try(stored->store, path, &file, err) : tfckpt_no_memory(err);
  if (file && has_doubts(lineage)) st = tie_slots(lineage, file, err);
  tfckpt_file_close(file);
  tfckpt_arena_free(&arena);
  return st == TFCKPT_NO_MEMORY || st == TFCKPT_CANCELLED ? st : TFCKPT_OK;
}

/* A view is in the main of its first input, unless it has more tensors than that, as a merge has.
 */
static tfckpt_status consult_behind(tfckpt_lineage *lineage, /* NOLINT(misc-no-recursion) */
                                    tfckpt_source *source, tfckpt_error *err) {
  if (!tfckpt_is_view(source) || !source->inputs.count) return consult(lineage, source, err);
  bool merges = source->entries.count > source->inputs.items[0]->entries.count;
  for (size_t i = 0; i < (merges ? source->inputs.count : 1); i++)
    TFCKPT_TRY(consult_behind(lineage, source->inputs.items[i], err));
  return TFCKPT_OK;
}

tfckpt_status tfckpt_lineage_consult_meta(tfckpt_lineage *lineage, tfckpt_error *err) {
  return lineage->graph_tensor ? TFCKPT_OK : consult_behind(lineage, lineage->source, err);
}
