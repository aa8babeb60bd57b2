/* Runs the steps of the pipeline, and makes one view of their result. */
#include "jobs/edit/edit.h"

#include "jobs/salvage.h"
#include "tfckpt/elasticdl.h"
#include "views/densify.h"

static tfckpt_status check_request(const tfckpt_editing *work, tfckpt_error *err) {
  if (tfckpt_editing_has(work, TFCKPT_EDIT_CLEAN_NAMES) && tfckpt_editing_for_tensorflow(work))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "--clean-names is for export, as to .safetensors or .npz: TensorFlow would "
                       "restore nothing from such names");
  if (tfckpt_editing_has(work, TFCKPT_EDIT_SATURATE) && !tfckpt_editing_has(work, TFCKPT_EDIT_CAST))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "--saturate needs a --cast");
  return TFCKPT_OK;
}

static tfckpt_status rescue(tfckpt_editing *work, tfckpt_source *source, tfckpt_error *err) {
  if (!tfckpt_edits_salvage(work->edits)) {
    work->rescued = tfckpt_retain(source);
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
                     &work->rescued, err);
  tfckpt_close(spare);
  return st;
}

static tfckpt_status densify(tfckpt_editing *work, tfckpt_error *err) {
  work->source = tfckpt_retain(work->rescued);
  TFCKPT_EACH_RULE(rule, work) {
    if (rule->verb != TFCKPT_EDIT_DENSIFY) continue;
    tfckpt_source *dense;
    TFCKPT_TRY(
        tfckpt_view_densify(work->source, rule->pattern, rule->size, work->run, &dense, err));
    tfckpt_close(work->source);
    work->source = dense;
  }
  return TFCKPT_OK;
}

/* A table's initializer is a property that has the table's name in its key. */
static tfckpt_status carry_initializers(tfckpt_editing *work, tfckpt_error *err) {
  tfckpt_source *view = work->view;
  size_t kept = 0;
  for (size_t i = 0; i < view->properties.count; i++) {
    tfckpt_property property = view->properties.items[i];
    const tfckpt_tensor *table = NULL;
    if (tfckpt_starts_with(tfckpt_text(property.key), TFCKPT_ELASTICDL_INITIALIZER))
      table = tfckpt_lookup(work->source,
                            tfckpt_text(property.key + strlen(TFCKPT_ELASTICDL_INITIALIZER)));
    const tfckpt_item *item = table ? &work->items[tfckpt_index_of(work->source, table)] : NULL;
    if (item && item->dropped) continue;
    if (item && !(property.key = tfckpt_arena_printf(
                      &view->arena, TFCKPT_ELASTICDL_INITIALIZER "%s", item->name.data)))
      return tfckpt_no_memory(err);
    view->properties.items[kept++] = property;
  }
  view->properties.count = kept;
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
  TFCKPT_TRY(densify(work, err));
  TFCKPT_TRY(tfckpt_view_new(work->source, &work->view, err));
  work->view->recipe = work->edits->recipe;
  TFCKPT_TRY(tfckpt_lineage_trace(&work->lineage, work->source, err));
  if (tfckpt_editing_needs_slots(work))
    TFCKPT_TRY(tfckpt_lineage_consult_meta(&work->lineage, err));
  TFCKPT_TRY(tfckpt_editing_list(work, err));
  TFCKPT_TRY(tfckpt_editing_choose(work, err));
  TFCKPT_TRY(tfckpt_editing_derive_values(work, err));
  TFCKPT_TRY(tfckpt_editing_name(work, err));
  TFCKPT_TRY(tfckpt_editing_rewrite_graph(work, err));
  return carry_initializers(work, err);
}

tfckpt_status tfckpt_edit_with_plan(tfckpt_source *source, const tfckpt_edits *edits,
                                    tfckpt_format target, const tfckpt_run *run,
                                    tfckpt_source **out, const tfckpt_change **plan, size_t *count,
                                    tfckpt_error *err) {
  static const tfckpt_edits NO_EDITS = {0};
  tfckpt_editing work = {.edits = edits ? edits : &NO_EDITS, .target = target, .run = run};
  /* With no edits there may be a note to give, but no need for a second catalogue. */
  bool as_it_is = !work.edits->count && !plan;
  tfckpt_status st =
      as_it_is && !tfckpt_editing_exports(&work) ? TFCKPT_OK : run_steps(&work, source, err);
  if (as_it_is) {
    tfckpt_close(work.view);
    work.view = tfckpt_retain(source);
  } else if (!st) {
    st = assemble(&work, err);
  }
  if (!st && plan) st = describe(&work, plan, count, err);
  free(work.items);
  tfckpt_lineage_free(&work.lineage);
  tfckpt_close(work.source);
  tfckpt_close(work.rescued);
  return tfckpt_source_hand_over(work.view, st, out);
}

tfckpt_status tfckpt_edit(tfckpt_source *source, const tfckpt_edits *edits, tfckpt_format target,
                          const tfckpt_run *run, tfckpt_source **out, tfckpt_error *err) {
  return tfckpt_edit_with_plan(source, edits, target, run, out, NULL, NULL, err);
}
