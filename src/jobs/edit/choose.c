/* Which tensors stay: selection, optimizer state and moving averages. */
#include "jobs/edit/edit.h"

static tfckpt_status apply_selection(tfckpt_editing *work, const tfckpt_rule *rule,
                                     tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_editing_match(work, rule, NULL, "tensor", err));
  bool exclude = rule->verb == TFCKPT_EDIT_EXCLUDE;
  bool about_optimizer = exclude && strcasestr(rule->pattern, "optimizer");
  tfckpt_name_list weights = {0};
  TFCKPT_EACH_ITEM(item, work) {
    if (item->rule != rule) continue;
    if (about_optimizer && !item->dropped && item->tie->purpose == TFCKPT_WEIGHT)
      tfckpt_name_list_add(&weights, item->name);
    item->dropped = exclude ? "excluded" : NULL;
  }
  if (weights.count)
    tfckpt_note(work->run,
                "%s drops %zu of the model's own weights: %s; --drop-optimizer would keep them",
                rule->spelling, weights.count, tfckpt_name_list_text(&weights));
  return TFCKPT_OK;
}

/* Keras 3 saves no path to the layers that a model keeps in a list, so no pattern for the model
 * can find them. The name also tells them once the rest of the optimizer is gone. */
static void note_stranded_weights(const tfckpt_editing *work) {
  const tfckpt_object_graph *graph = &work->lineage.graph;
  tfckpt_name_list names = {0};
  TFCKPT_EACH_ITEM(item, work) {
    if (!item->dropped || item->tie->attribute == TFCKPT_NONE) continue;
    uint32_t object = graph->attributes.items[item->tie->attribute].object;
    if (item->under_optimizer
            ? graph->objects.items[object].route == TFCKPT_NONE
            : strstr(item->name.data, "optimizer/" TFCKPT_KERAS_WEIGHTS "/") != NULL)
      tfckpt_name_list_add(&names, item->name);
  }
  if (names.count)
    tfckpt_note(work->run,
                "--include leaves out %zu trained weight%s that only the optimizer leads to: %s; "
                "to keep them, also --include " TFCKPT_KERAS_WEIGHTS,
                names.count, tfckpt_plural(names.count), tfckpt_name_list_text(&names));
}

/* The object graph describes whatever is kept, so it goes only if it is excluded. */
static tfckpt_status select_items(tfckpt_editing *work, tfckpt_error *err) {
  if (tfckpt_editing_has(work, TFCKPT_EDIT_INCLUDE)) {
    TFCKPT_EACH_ITEM(item, work) {
      if (item != work->graph) item->dropped = "not included";
    }
    TFCKPT_EACH_RULE(rule, work) {
      if (rule->verb == TFCKPT_EDIT_INCLUDE) TFCKPT_TRY(apply_selection(work, rule, err));
    }
    note_stranded_weights(work);
  }
  if (!tfckpt_editing_has(work, TFCKPT_EDIT_EXCLUDE)) return TFCKPT_OK;
  TFCKPT_EACH_RULE(rule, work) {
    if (rule->verb == TFCKPT_EDIT_EXCLUDE) TFCKPT_TRY(apply_selection(work, rule, err));
  }
  return tfckpt_editing_note_excluded_shared(work, err);
}

static bool needs_graph(const tfckpt_editing *work) {
  static const tfckpt_verb VERBS[] = {
      TFCKPT_EDIT_INCLUDE, TFCKPT_EDIT_EXCLUDE,     TFCKPT_EDIT_DROP_OPTIMIZER, TFCKPT_EDIT_USE_EMA,
      TFCKPT_EDIT_RENAME,  TFCKPT_EDIT_CLEAN_NAMES, TFCKPT_EDIT_TRANSPOSE,      TFCKPT_EDIT_RESIZE};
  for (size_t i = 0; i < TFCKPT_COUNT(VERBS); i++)
    if (tfckpt_editing_has(work, VERBS[i])) return true;
  return false;
}

static tfckpt_status check_graph(const tfckpt_editing *work, tfckpt_error *err) {
  const tfckpt_error *fault = &work->lineage.graph_fault;
  if (!fault->code || work->graph->dropped || !needs_graph(work)) return TFCKPT_OK;
  tfckpt_status st = tfckpt_error_copy(err, fault);
  tfckpt_error_append(err, "; to go by names alone, --exclude " TFCKPT_OBJECT_GRAPH_KEY);
  return st;
}

static tfckpt_status use_average(tfckpt_editing *work, tfckpt_item *average, tfckpt_error *err) {
  tfckpt_item *variable = tfckpt_item_variable(work, average);
  const tfckpt_tensor *from = average->from;
  if (!variable || variable->from->dtype != from->dtype ||
      !tfckpt_shape_equal(variable->from->rank, variable->from->shape, from->rank, from->shape))
    return average->dropped
               ? TFCKPT_OK
               : tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                             "--use-ema cannot tell which variable '%s' is the average "
                             "of; --exclude it to use the others",
                             from->name);
  if (variable->tensor != variable->from) {
    if (average->dropped) return TFCKPT_OK;
    if (!work->items[tfckpt_index_of(work->source, variable->tensor)].dropped)
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                         "--use-ema finds two averages of '%s'; --exclude '%s' or '%s'",
                         variable->from->name, variable->tensor->name, from->name);
  }
  variable->tensor = from;
  variable->how = "from its moving average";
  return TFCKPT_OK;
}

static tfckpt_status use_averages(tfckpt_editing *work, tfckpt_error *err) {
  bool found = false;
  TFCKPT_EACH_ITEM(item, work) {
    if (item->tie->average) TFCKPT_TRY(use_average(work, item, err));
    found |= item->tie->average;
  }
  /* An optimizer that holds its averages would miss them. */
  TFCKPT_EACH_ITEM(item, work) {
    if (item->tie->average && item->tie->purpose == TFCKPT_WEIGHT && !item->dropped)
      item->dropped = "takes its variable's place";
  }
  return found ? TFCKPT_OK : tfckpt_editing_no_match(work, "--use-ema", "moving average", err);
}

static void note_unused_averages(const tfckpt_editing *work) {
  if (!tfckpt_editing_exports(work) && !tfckpt_editing_has(work, TFCKPT_EDIT_DROP_OPTIMIZER))
    return;
  size_t count = 0;
  TFCKPT_EACH_ITEM(item, work) {
    const tfckpt_item *variable = tfckpt_item_variable(work, item);
    count += item->tie->average && !(variable && variable->dropped);
  }
  if (count)
    tfckpt_note(work->run,
                "%s has moving averages of %zu variable%s; --use-ema would put them in the "
                "variables' place",
                work->source->path, count, tfckpt_plural(count));
}

static void note_possible_slots(const tfckpt_editing *work) {
  tfckpt_name_list names = {0};
  TFCKPT_EACH_ITEM(item, work) {
    if (!item->dropped && tfckpt_may_be_slot(work->source, item->from, item->tie))
      tfckpt_name_list_add(&names, item->name);
  }
  if (names.count)
    tfckpt_note(work->run,
                "these look like optimizer slots, but no .meta file confirms it, so they count as "
                "weights; if they are slots, --exclude them: %s",
                tfckpt_name_list_text(&names));
}

static tfckpt_status drop_optimizer(tfckpt_editing *work, tfckpt_error *err) {
  bool found = false;
  TFCKPT_EACH_ITEM(item, work) {
    if (item->tie->purpose != TFCKPT_OPTIMIZER_STATE) continue;
    found = true;
    if (item->dropped) continue;
    item->dropped = "optimizer state";
    tfckpt_note(work->run, "dropping optimizer state '%s'", item->from->name);
  }
  return found ? TFCKPT_OK
               : tfckpt_editing_no_match(work, "--drop-optimizer", "optimizer state", err);
}

/* TensorFlow finds a slot only through its variable, and counts one that it cannot as unused. */
static void drop_orphaned_slots(tfckpt_editing *work) {
  const tfckpt_object_graph *graph = &work->lineage.graph;
  tfckpt_name_list names = {0};
  TFCKPT_EACH_ITEM(item, work) {
    uint32_t attribute = item->tie->attribute;
    const tfckpt_item *variable = tfckpt_item_variable(work, item);
    if (item->dropped || attribute == TFCKPT_NONE || (variable && !variable->dropped)) continue;
    uint32_t slot = graph->objects.items[graph->attributes.items[attribute].object].slot;
    if (slot == TFCKPT_NONE || (!variable && !tfckpt_edits_salvage(work->edits))) continue;
    item->dropped = "a slot of a dropped variable";
    tfckpt_name_list_add(&names, item->name);
  }
  if (names.count)
    tfckpt_note(work->run, "dropping the optimizer slots of variables that are left out: %s",
                tfckpt_name_list_text(&names));
}

tfckpt_status tfckpt_editing_choose(tfckpt_editing *work, tfckpt_error *err) {
  TFCKPT_TRY(select_items(work, err));
  TFCKPT_TRY(check_graph(work, err));
  bool use_ema = tfckpt_editing_has(work, TFCKPT_EDIT_USE_EMA);
  if (use_ema) TFCKPT_TRY(use_averages(work, err));
  if (tfckpt_editing_needs_slots(work)) note_possible_slots(work);
  if (tfckpt_editing_has(work, TFCKPT_EDIT_DROP_OPTIMIZER)) TFCKPT_TRY(drop_optimizer(work, err));
  if (!use_ema) note_unused_averages(work);
  if (tfckpt_editing_for_tensorflow(work) && work->graph && !work->graph->dropped)
    drop_orphaned_slots(work);
  return TFCKPT_OK;
}
