/* The names that tensors end with. */
#include "jobs/edit/edit.h"

/* Gives an item the name that is in `text`, and empties that. */
static tfckpt_status set_name(tfckpt_editing *work, tfckpt_item *item, tfckpt_buffer *text,
                              tfckpt_error *err) {
  tfckpt_bytes name = tfckpt_buffer_bytes(text);
  text->size = 0;
  TFCKPT_TRY(tfckpt_buffer_check(text, err));
  if (!name.size) return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "its name would be empty");
  TFCKPT_TRY(tfckpt_name_check(name, err));
  item->name = tfckpt_span(tfckpt_arena_string(&work->view->arena, name), name.size);
  return item->name.data ? TFCKPT_OK : tfckpt_no_memory(err);
}

static bool is_nameable(const tfckpt_editing *work, const tfckpt_item *item) {
  return !item->dropped && item != work->graph;
}

static tfckpt_status move_weights(tfckpt_editing *work, tfckpt_buffer *text, tfckpt_error *err) {
  tfckpt_name_list stranded = {0};
  TFCKPT_EACH_ITEM(item, work) {
    if (item->dropped || !item->under_optimizer) continue;
    TFCKPT_TRY(tfckpt_item_model_key(work, item, text, err));
    if (!text->size) {
      tfckpt_name_list_add(&stranded, item->name);
      continue;
    }
    TFCKPT_TRY(set_name(work, item, text, err));
    TFCKPT_TRY(tfckpt_item_record(work, item, "moved", err));
    item->moved = item->name;
  }
  if (stranded.count)
    tfckpt_note(work->run,
                "keeping under the optimizer the weights that only it leads to, which TensorFlow "
                "restores only into a program that has it: %s",
                tfckpt_name_list_text(&stranded));
  return TFCKPT_OK;
}

/* A variable or a densified table is its path, and a table's tensors are PATH-keys and PATH-values.
 * Any other attribute follows the path, since an object may have several. */
static void put_clean_name(tfckpt_bytes path, tfckpt_bytes attribute, tfckpt_buffer *text) {
  char *room = tfckpt_buffer_room(text, path.size);
  if (room) text->size += tfckpt_path_unescape(path, room).size;
  size_t skipped = 0;
  if (path.size && (tfckpt_bytes_equal(attribute, tfckpt_text("VARIABLE_VALUE")) ||
                    tfckpt_bytes_equal(attribute, tfckpt_text("table"))))
    skipped = attribute.size;
  else if (path.size && tfckpt_starts_with(attribute, "table-"))
    skipped = strlen("table");
  else if (path.size)
    tfckpt_buffer_put(text, '/');
  tfckpt_buffer_append(text, attribute.data + skipped, attribute.size - skipped);
}

static tfckpt_status clean_names(tfckpt_editing *work, tfckpt_buffer *text, tfckpt_error *err) {
  bool found = false;
  TFCKPT_EACH_ITEM(item, work) {
    tfckpt_bytes path, attribute;
    if (!tfckpt_key_split(item->name, TFCKPT_ATTRIBUTE_MARK, &path, &attribute)) continue;
    found = true;
    put_clean_name(path, attribute, text);
    tfckpt_status st = set_name(work, item, text, err);
    if (st) return tfckpt_tensor_context(err, st, work->source, item->from);
  }
  if (work->graph) work->graph->dropped = "names were cleaned";
  return found ? TFCKPT_OK : tfckpt_editing_no_match(work, "--clean-names", "TF2 key", err);
}

static tfckpt_status rename_items(tfckpt_editing *work, const tfckpt_rule *rule,
                                  tfckpt_pattern *pattern, tfckpt_buffer *text, tfckpt_error *err) {
  bool any = false;
  TFCKPT_EACH_ITEM(item, work) {
    bool found = false;
    if (!is_nameable(work, item)) continue;
    TFCKPT_TRY(tfckpt_pattern_search(pattern, item->name, &found, err));
    if (!found) continue;
    any = true;
    tfckpt_status st = tfckpt_pattern_replace(pattern, item->name, rule->text, text, &found, err);
    if (!st) st = set_name(work, item, text, err);
    if (st) return tfckpt_context(err, st, "%s: tensor '%s'", rule->spelling, item->from->name);
  }
  return any ? TFCKPT_OK
             : tfckpt_editing_no_match(work, rule->spelling, "tensor that is kept", err);
}

static tfckpt_status apply_rules(tfckpt_editing *work, tfckpt_buffer *text, tfckpt_error *err) {
  bool clean = tfckpt_editing_has(work, TFCKPT_EDIT_CLEAN_NAMES);
  if (clean || tfckpt_editing_has(work, TFCKPT_EDIT_DROP_OPTIMIZER))
    TFCKPT_TRY(move_weights(work, text, err));
  if (clean) TFCKPT_TRY(clean_names(work, text, err));
  TFCKPT_EACH_RULE(rule, work) {
    if (rule->verb != TFCKPT_EDIT_RENAME) continue;
    tfckpt_pattern *pattern;
    TFCKPT_TRY(tfckpt_pattern_new(tfckpt_text(rule->pattern), &pattern, err));
    tfckpt_status st = rename_items(work, rule, pattern, text, err);
    tfckpt_pattern_free(pattern);
    if (st) return st;
  }
  return TFCKPT_OK;
}

/* The kept item that still has this name from the source, or NULL. */
static const tfckpt_item *holder_of(const tfckpt_editing *work, tfckpt_bytes name) {
  const tfckpt_tensor *tensor = tfckpt_lookup(work->source, name);
  const tfckpt_item *item = tensor ? &work->items[tfckpt_index_of(work->source, tensor)] : NULL;
  return item && !item->dropped && item->name.data == tensor->name ? item : NULL;
}

static tfckpt_status check_clashes(tfckpt_editing *work, tfckpt_map *taken, tfckpt_error *err) {
  TFCKPT_EACH_ITEM(item, work) {
    if (item->dropped || item->name.data == item->from->name) continue;
    const size_t *first = tfckpt_map_insert(taken, item->name, (size_t)(item - work->items));
    if (!first) return tfckpt_no_memory(err);
    const tfckpt_item *other = &work->items[*first];
    if (other == item) other = holder_of(work, item->name);
    if (other)
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                         "'%.300s' and '%.300s' would both be named '%.300s'", other->from->name,
                         item->from->name, item->name.data);
    if (!tfckpt_bytes_equal(item->name,
                            item->moved.data ? item->moved : tfckpt_name_of(item->from)))
      TFCKPT_TRY(tfckpt_item_record(work, item, "renamed", err));
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_editing_name(tfckpt_editing *work, tfckpt_error *err) {
  tfckpt_buffer text = {0};
  tfckpt_map taken = {0};
  tfckpt_status st = apply_rules(work, &text, err);
  if (!st) st = check_clashes(work, &taken, err);
  tfckpt_map_free(&taken);
  tfckpt_buffer_free(&text);
  return st;
}
