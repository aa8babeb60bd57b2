/* The list of items, and finding those that a rule is about. */
#include "jobs/edit/edit.h"

static bool was_densified(const tfckpt_editing *work, const tfckpt_tensor *tensor) {
  if (work->source == work->rescued || tensor->ids) return false;
  const tfckpt_tensor *before = tfckpt_lookup(work->rescued, tfckpt_name_of(tensor));
  return !before || before->ids;
}

tfckpt_status tfckpt_editing_list(tfckpt_editing *work, tfckpt_error *err) {
  tfckpt_source *source = work->source;
  tfckpt_object_graph *graph = &work->lineage.graph;
  if (!(work->items = calloc(source->entries.count + 1, sizeof *work->items)))
    return tfckpt_no_memory(err);
  work->end = work->items + source->entries.count;
  TFCKPT_TRY(tfckpt_object_graph_index(graph, err));
  for (size_t i = 0; i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(source, i);
    tfckpt_item *item = &work->items[i];
    *item = (tfckpt_item){.from = tensor,
                          .tie = &work->lineage.ties[i],
                          .source = source,
                          .tensor = tensor,
                          .name = tfckpt_name_of(tensor),
                          .densified = was_densified(work, tensor)};
    item->how = item->densified ? "densified" : "";
    item->under_optimizer = item->tie->purpose == TFCKPT_WEIGHT &&
                            item->tie->attribute != TFCKPT_NONE &&
                            tfckpt_object_graph_under_optimizer(graph, item->name);
    if (tensor == work->lineage.graph_tensor) work->graph = item;
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_item_record(tfckpt_editing *work, tfckpt_item *item, const char *step,
                                 tfckpt_error *err) {
  item->how =
      *item->how ? tfckpt_arena_printf(&work->view->arena, "%s, %s", item->how, step) : step;
  return item->how ? TFCKPT_OK : tfckpt_no_memory(err);
}

tfckpt_status tfckpt_item_model_key(const tfckpt_editing *work, const tfckpt_item *item,
                                    tfckpt_buffer *out, tfckpt_error *err) {
  const tfckpt_object_graph *graph = &work->lineage.graph;
  uint32_t object = graph->attributes.items[item->tie->attribute].object;
  tfckpt_bytes key = tfckpt_name_of(item->from), path, attribute;
  if (graph->objects.items[object].route == TFCKPT_NONE ||
      !tfckpt_key_split(key, TFCKPT_ATTRIBUTE_MARK, &path, &attribute))
    return TFCKPT_OK;
  tfckpt_status st = tfckpt_object_graph_path(graph, object, NULL, NULL, out, err);
  tfckpt_buffer_append(out, key.data + path.size, key.size - path.size);
  if (!st) st = tfckpt_buffer_check(out, err);
  return tfckpt_tensor_context(err, st, work->source, item->from);
}

tfckpt_status tfckpt_editing_no_match(const tfckpt_editing *work, const char *option,
                                      const char *thing, tfckpt_error *err) {
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "%s matches no %s in %s", option, thing,
                     work->source->path);
}

/* A pattern such as "kernel" is meant for weights that do not bear that name in the source. */
static void note_hidden_weights(const tfckpt_editing *work, const tfckpt_rule *rule,
                                tfckpt_suits suits, tfckpt_pattern *pattern) {
  tfckpt_name_list missed = {0};
  tfckpt_buffer key = {0};
  TFCKPT_EACH_ITEM(item, work) {
    if (!item->under_optimizer || item->rule == rule || (suits && !suits(rule, item))) continue;
    bool found = false;
    key.size = 0;
    if (!tfckpt_item_model_key(work, item, &key, NULL) && key.size &&
        !tfckpt_pattern_search(pattern, tfckpt_buffer_bytes(&key), &found, NULL) && found)
      tfckpt_name_list_add(&missed, tfckpt_name_of(item->from));
  }
  tfckpt_buffer_free(&key);
  if (missed.count)
    tfckpt_note(work->run,
                "%s misses %zu of the model's own weights, which are keyed under its optimizer: "
                "%s. To edit them by the model's paths, first convert with --drop-optimizer alone",
                rule->spelling, missed.count, tfckpt_name_list_text(&missed));
}

tfckpt_status tfckpt_editing_try_match(tfckpt_editing *work, const tfckpt_rule *rule,
                                       tfckpt_suits suits, bool *any, tfckpt_error *err) {
  tfckpt_pattern *pattern = NULL;
  *any = false;
  if (rule->pattern) TFCKPT_TRY(tfckpt_pattern_new(tfckpt_text(rule->pattern), &pattern, err));
  tfckpt_status st = TFCKPT_OK;
  for (tfckpt_item *item = work->items; !st && item != work->end; item++) {
    bool found = !suits || suits(rule, item);
    if (found && pattern)
      st = tfckpt_pattern_search(pattern, tfckpt_name_of(item->from), &found, err);
    if (found) item->rule = rule;
    *any |= found;
  }
  if (!st && rule->verb == TFCKPT_EDIT_INCLUDE)
    st = tfckpt_editing_match_shared(work, rule, pattern, any, err);
  if (!st && pattern) note_hidden_weights(work, rule, suits, pattern);
  tfckpt_pattern_free(pattern);
  return st;
}

tfckpt_status tfckpt_editing_match(tfckpt_editing *work, const tfckpt_rule *rule,
                                   tfckpt_suits suits, const char *thing, tfckpt_error *err) {
  bool any;
  TFCKPT_TRY(tfckpt_editing_try_match(work, rule, suits, &any, err));
  return any ? TFCKPT_OK : tfckpt_editing_no_match(work, rule->spelling, thing, err);
}
