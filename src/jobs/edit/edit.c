/* Runs the steps of the pipeline, and makes one view of their result. */
#include "jobs/edit/edit.h"

#include "jobs/salvage.h"

tfckpt_status tfckpt_item_record(tfckpt_editing *work, tfckpt_item *item, const char *step,
                                 tfckpt_error *err) {
  item->how =
      *item->how ? tfckpt_arena_printf(&work->view->arena, "%s, %s", item->how, step) : step;
  return item->how ? TFCKPT_OK : tfckpt_no_memory(err);
}

tfckpt_status tfckpt_editing_no_match(const tfckpt_editing *work, const char *option,
                                      const char *thing, tfckpt_error *err) {
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "%s matches no %s in %s", option, thing,
                     work->source->path);
}

tfckpt_status tfckpt_editing_match(tfckpt_editing *work, const tfckpt_rule *rule,
                                   tfckpt_suits suits, const char *thing, tfckpt_error *err) {
  tfckpt_pattern *pattern = NULL;
  if (rule->pattern) TFCKPT_TRY(tfckpt_pattern_new(tfckpt_text(rule->pattern), &pattern, err));
  tfckpt_status st = TFCKPT_OK;
  bool any = false;
  for (tfckpt_item *item = work->items; !st && item != work->end; item++) {
    bool found = !suits || suits(rule, item);
    if (found && pattern)
      st = tfckpt_pattern_search(pattern, tfckpt_name_of(item->from), &found, err);
    if (found) item->rule = rule;
    any |= found;
  }
  tfckpt_pattern_free(pattern);
  return st || any ? st : tfckpt_editing_no_match(work, rule->spelling, thing, err);
}

bool tfckpt_item_under_optimizer(const tfckpt_editing *work, const tfckpt_item *item) {
  return item->tie->purpose == TFCKPT_WEIGHT && item->tie->attribute != TFCKPT_NONE &&
         tfckpt_object_graph_under_optimizer(&work->lineage.graph, tfckpt_name_of(item->from));
}

static tfckpt_status check_request(const tfckpt_editing *work, tfckpt_error *err) {
  if (tfckpt_editing_has(work, TFCKPT_EDIT_CLEAN_NAMES) && tfckpt_editing_for_tensorflow(work))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "--clean-names is for export, as to .safetensors or .npz: TensorFlow would "
                       "restore nothing from such names");
  if (tfckpt_editing_has(work, TFCKPT_EDIT_SATURATE) && !tfckpt_editing_has(work, TFCKPT_EDIT_CAST))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "--saturate needs a --cast");
  return TFCKPT_OK;
}

/* Sets `work->source` to all of `source`, or to what can be rescued of it. */
static tfckpt_status rescue(tfckpt_editing *work, tfckpt_source *source, tfckpt_error *err) {
  if (!tfckpt_edits_salvage(work->edits)) {
    work->source = tfckpt_retain(source);
    return TFCKPT_OK;
  }
  tfckpt_source *spare = NULL;
  tfckpt_open_options options = {.salvage = true, .run = work->run};
  TFCKPT_EACH_RULE(rule, work) {
    if (rule->verb == TFCKPT_EDIT_FILL_FROM)
      TFCKPT_TRY(tfckpt_open(rule->text, &options, &spare, err));
  }
  tfckpt_status st =
      tfckpt_salvage(source, spare, tfckpt_editing_has(work, TFCKPT_EDIT_SKIP_DAMAGED), work->run,
                     &work->source, err);
  tfckpt_close(spare);
  return st;
}

static tfckpt_status list_items(tfckpt_editing *work, tfckpt_error *err) {
  tfckpt_source *source = work->source;
  if (!(work->items = calloc(source->entries.count + 1, sizeof *work->items)))
    return tfckpt_no_memory(err);
  work->end = work->items + source->entries.count;
  for (size_t i = 0; i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(source, i);
    work->items[i] = (tfckpt_item){.from = tensor,
                                   .tie = &work->lineage.ties[i],
                                   .source = source,
                                   .tensor = tensor,
                                   .name = tfckpt_name_of(tensor),
                                   .how = ""};
    if (tensor == work->lineage.graph_tensor) work->graph = &work->items[i];
  }
  return TFCKPT_OK;
}

static tfckpt_status assemble(tfckpt_editing *work, tfckpt_error *err) {
  TFCKPT_EACH_ITEM(item, work) {
    if (item->dropped) continue;
    tfckpt_entry *entry;
    TFCKPT_TRY(tfckpt_view_add(work->view, item->source, item->tensor, &entry, err));
    entry->tensor.name = item->name.data;
    entry->tensor.name_size = item->name.size;
  }
  return tfckpt_source_finish(work->view, err);
}

static tfckpt_status describe(tfckpt_editing *work, const tfckpt_change **plan, size_t *count,
                              tfckpt_error *err) {
  *count = work->source->entries.count;
  tfckpt_change *change = TFCKPT_NEW(&work->view->arena, tfckpt_change, *count);
  if (!(*plan = change)) return tfckpt_no_memory(err);
  TFCKPT_EACH_ITEM(item, work) {
    *change++ = item->dropped
                    ? (tfckpt_change){item->from, NULL, item->dropped}
                    : (tfckpt_change){item->from, tfckpt_lookup(work->view, item->name), item->how};
  }
  return TFCKPT_OK;
}

static tfckpt_status run_steps(tfckpt_editing *work, tfckpt_source *source, tfckpt_error *err) {
  TFCKPT_TRY(check_request(work, err));
  TFCKPT_TRY(rescue(work, source, err));
  TFCKPT_TRY(tfckpt_view_new(work->source, &work->view, err));
  work->view->recipe = work->edits->recipe;
  TFCKPT_TRY(tfckpt_lineage_trace(&work->lineage, work->source, err));
  TFCKPT_TRY(list_items(work, err));
  TFCKPT_TRY(tfckpt_editing_choose(work, err));
  TFCKPT_TRY(tfckpt_editing_derive_values(work, err));
  TFCKPT_TRY(tfckpt_editing_name(work, err));
  TFCKPT_TRY(tfckpt_editing_rewrite_graph(work, err));
  return assemble(work, err);
}

tfckpt_status tfckpt_edit_with_plan(tfckpt_source *source, const tfckpt_edits *edits,
                                    tfckpt_format target, const tfckpt_run *run,
                                    tfckpt_source **out, const tfckpt_change **plan, size_t *count,
                                    tfckpt_error *err) {
  static const tfckpt_edits NO_EDITS = {0};
  tfckpt_editing work = {.edits = edits ? edits : &NO_EDITS, .target = target, .run = run};
  tfckpt_status st = run_steps(&work, source, err);
  if (!st && plan) st = describe(&work, plan, count, err);
  free(work.items);
  tfckpt_lineage_free(&work.lineage);
  tfckpt_close(work.source);
  return tfckpt_source_hand_over(work.view, st, out);
}

tfckpt_status tfckpt_edit(tfckpt_source *source, const tfckpt_edits *edits, tfckpt_format target,
                          const tfckpt_run *run, tfckpt_source **out, tfckpt_error *err) {
  return tfckpt_edit_with_plan(source, edits, target, run, out, NULL, NULL, err);
}
