/* Carries what became of the tensors over to the object graph. */
#include "jobs/edit/edit.h"

/* The key that an item's attribute must have for the item to have this name. */
static bool key_for(const tfckpt_item *item, size_t key_size, tfckpt_bytes name,
                    tfckpt_bytes *key) {
  size_t suffix = item->from->name_size - key_size;
  *key = tfckpt_span(name.data, name.size - suffix);
  return name.size > suffix && !memcmp(name.data + key->size, item->from->name + key_size, suffix);
}

static bool is_renamed(const tfckpt_item *item) {
  return !tfckpt_bytes_equal(item->name, tfckpt_name_of(item->from));
}

/* `first` is the first item of the same attribute: a table has two, which must fare alike. */
static tfckpt_status apply_item(const tfckpt_item *item, const tfckpt_item *first,
                                tfckpt_object_attribute *attribute, tfckpt_error *err) {
  size_t key_size = attribute->key.size;
  tfckpt_bytes key = {0}, first_key = {0};
  if (!item->dropped && item->densified)
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "'%.300s' is restored as a table, not as a matrix",
                       item->from->name);
  if (!item->dropped && !key_for(item, key_size, item->name, &key))
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "'%.300s' must keep its ending '%s'",
                       item->from->name, item->from->name + key_size);
  if (!first->dropped) key_for(first, key_size, first->name, &first_key);
  if (!tfckpt_bytes_equal(key, first_key))
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                       "'%.300s' and '%.300s' are one object, so drop or rename both alike",
                       first->from->name, item->from->name);
  attribute->dropped = item->dropped != NULL;
  if (!item->dropped && is_renamed(item)) attribute->new_key = key;
  return TFCKPT_OK;
}

static bool has_custom_saver(const tfckpt_object_graph *graph) {
  for (size_t i = 0; i < graph->objects.count; i++)
    if (graph->objects.items[i].custom_saver) return true;
  return false;
}

static tfckpt_status apply_items(tfckpt_editing *work, tfckpt_error *err) {
  tfckpt_object_graph *graph = &work->lineage.graph;
  const tfckpt_item **firsts =
      TFCKPT_NEW(&graph->arena, const tfckpt_item *, graph->attributes.count);
  if (!firsts) return tfckpt_no_memory(err);
  bool custom = has_custom_saver(graph);
  TFCKPT_EACH_ITEM(item, work) {
    uint32_t index = item->tie->attribute;
    if (index != TFCKPT_NONE) {
      if (!firsts[index]) firsts[index] = item;
      TFCKPT_TRY(apply_item(item, firsts[index], &graph->attributes.items[index], err));
    } else if (custom && (item->dropped || is_renamed(item))) {
      return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                         "'%.300s' is read by a registered saver, which chooses its own keys",
                         item->from->name);
    }
  }
  /* The tensors that a rescue lost are in no catalogue. */
  for (size_t i = 0; tfckpt_edits_salvage(work->edits) && i < graph->attributes.count; i++)
    graph->attributes.items[i].dropped |= !firsts[i];
  /* To leave an optimizer is to take another route to the same object, which moves nothing. */
  TFCKPT_EACH_ITEM(item, work) {
    if (!item->moved.data || firsts[item->tie->attribute] != item) continue;
    tfckpt_object_attribute *attribute = &graph->attributes.items[item->tie->attribute];
    key_for(item, attribute->key.size, item->moved, &attribute->key);
  }
  return TFCKPT_OK;
}

static tfckpt_status store_graph(tfckpt_editing *work, tfckpt_bytes bytes, tfckpt_error *err) {
  tfckpt_arena *arena = &work->view->arena;
  tfckpt_bytes value = {tfckpt_arena_string(arena, bytes), bytes.size};
  tfckpt_input input = {.name = TFCKPT_OBJECT_GRAPH_KEY,
                        .dtype = TFCKPT_STRING,
                        .data = tfckpt_arena_copy(arena, &value, 1, sizeof value)};
  if (!value.data || !input.data) return tfckpt_no_memory(err);
  tfckpt_source *holder;
  TFCKPT_TRY(tfckpt_open_arrays(&input, 1, &holder, err));
  tfckpt_status st = tfckpt_view_add_input(work->view, holder, err);
  work->graph->source = holder;
  work->graph->tensor = tfckpt_tensor_at(holder, 0);
  work->graph->how = "rewritten";
  tfckpt_close(holder);
  return st;
}

static tfckpt_status rewrite(tfckpt_editing *work, tfckpt_error *err) {
  tfckpt_object_graph *graph = &work->lineage.graph;
  TFCKPT_TRY(apply_items(work, err));
  bool drops = false, rekeys = false;
  for (size_t i = 0; i < graph->attributes.count; i++) {
    drops |= graph->attributes.items[i].dropped;
    rekeys |= graph->attributes.items[i].new_key.data != NULL;
  }
  if (!drops && !rekeys) return TFCKPT_OK;
  if (tfckpt_editing_has(work, TFCKPT_EDIT_DROP_OPTIMIZER))
    tfckpt_object_graph_release_weights(graph);
  if (drops) TFCKPT_TRY(tfckpt_object_graph_prune(graph, err));
  if (rekeys) TFCKPT_TRY(tfckpt_object_graph_rekey(graph, err));
  tfckpt_buffer bytes = {0};
  tfckpt_status st = tfckpt_object_graph_write(graph, &bytes, err);
  if (!st) st = store_graph(work, tfckpt_buffer_bytes(&bytes), err);
  tfckpt_buffer_free(&bytes);
  return st;
}

tfckpt_status tfckpt_editing_rewrite_graph(tfckpt_editing *work, tfckpt_error *err) {
  bool for_tensorflow = tfckpt_editing_for_tensorflow(work);
  if (work->graph && work->graph->dropped && for_tensorflow)
    tfckpt_note(work->run,
                "the object graph is left out, so TensorFlow will restore by variable names, and "
                "will silently skip TF2 keys");
  if (!work->graph || work->graph->dropped || work->lineage.graph_fault.code) return TFCKPT_OK;
  tfckpt_error cause;
  tfckpt_status st = rewrite(work, &cause);
  if (st != TFCKPT_UNSUPPORTED) return st ? tfckpt_error_copy(err, &cause) : TFCKPT_OK;
  if (for_tensorflow)
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                       "%s: the object graph cannot express this edit: %s. For a checkpoint that "
                       "is restored by names, --exclude " TFCKPT_OBJECT_GRAPH_KEY,
                       work->source->path, cause.message);
  tfckpt_note(work->run, "leaving out the object graph, which cannot express this edit: %s",
              cause.message);
  work->graph->dropped = "cannot express the edits";
  return TFCKPT_OK;
}
