/* The edits that change values or how they are stored. Each adds a layer: a view of only the
 * tensors that it touches, so that the others stay one step from their files.
 *
 * Casts come first, while the values are in cache. Transposes and resizes follow in the order
 * given, and partitions cut the final shape. */
#include "formats/format.h"
#include "jobs/edit/edit.h"
#include "tensor/cast.h"
#include "views/cast.h"
#include "views/keyed.h"
#include "views/partition.h"
#include "views/resize.h"

enum { MAX_RESHAPES = 16 }; /* of one tensor, since a read recurses through each */

/* Changes the newly added entry of an item as its rule says, and names the step. */
typedef tfckpt_status (*derive_fn)(tfckpt_editing *work, tfckpt_item *item, tfckpt_source *layer,
                                   tfckpt_entry *entry, const char **step, tfckpt_error *err);

static tfckpt_status fill_layer(tfckpt_editing *work, tfckpt_source *layer, derive_fn derive,
                                tfckpt_error *err) {
  TFCKPT_EACH_ITEM(item, work) {
    if (item->dropped) item->rule = NULL;
    if (!item->rule) continue;
    tfckpt_entry *entry;
    const char *step = "";
    TFCKPT_TRY(tfckpt_view_add(layer, item->source, item->tensor, &entry, err));
    entry->tensor.name = item->from->name;
    entry->tensor.name_size = item->from->name_size;
    tfckpt_status st = derive(work, item, layer, entry, &step, err);
    if (st)
      return tfckpt_context(err, st, "%s: tensor '%s'", item->rule->spelling, item->from->name);
    TFCKPT_TRY(tfckpt_item_record(work, item, step, err));
  }
  return tfckpt_source_finish(layer, err);
}

/* Derives each kept item that has a rule, and takes the rules away. */
static tfckpt_status add_layer(tfckpt_editing *work, derive_fn derive, tfckpt_error *err) {
  tfckpt_source *layer;
  TFCKPT_TRY(tfckpt_view_new_empty(work->source->path, &layer, err));
  layer->distant = work->source->distant;
  tfckpt_status st = fill_layer(work, layer, derive, err);
  if (!st) st = tfckpt_view_add_input(work->view, layer, err);
  size_t next = 0;
  TFCKPT_EACH_ITEM(item, work) {
    if (st || !item->rule) continue;
    item->source = layer;
    item->tensor = tfckpt_tensor_at(layer, next++);
    item->rule = NULL;
  }
  tfckpt_close(layer);
  return st;
}

static tfckpt_status refuse_table(tfckpt_error *err) {
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "the rows of an embedding table go with their ids; --densify it first");
}

/* The hash table that an item is half of, unless the other half is dropped. */
static tfckpt_keyed hash_table_of(const tfckpt_editing *work, const tfckpt_item *item) {
  const tfckpt_tensor *partner = tfckpt_keyed_partner(work->source, item->from);
  bool whole = partner && !work->items[tfckpt_index_of(work->source, partner)].dropped;
  return whole ? tfckpt_keyed_of(work->source, item->from) : (tfckpt_keyed){0};
}

static tfckpt_status resolve_axis(const tfckpt_rule *rule, const tfckpt_tensor *tensor,
                                  size_t *axis, tfckpt_error *err) {
  int64_t rank = (int64_t)tensor->rank;
  if (rule->axis < -rank || rule->axis >= rank)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "its shape is %s, with no axis %" PRId64,
                       TFCKPT_SHAPE_TEXT(tensor->rank, tensor->shape), rule->axis);
  *axis = (size_t)(rule->axis < 0 ? rule->axis + rank : rule->axis);
  return TFCKPT_OK;
}

/* ---- Averages in pieces ---- */

/* Where --use-ema chose the first piece of an average, takes all of them. */
static tfckpt_status join_averages(tfckpt_editing *work, tfckpt_error *err) {
  tfckpt_source *joined = work->lineage.pieces.joined;
  if (!joined) return TFCKPT_OK;
  TFCKPT_EACH_ITEM(item, work) {
    if (!item->dropped && item->tie->whole && tfckpt_tie_in_average(item->tie))
      item->dropped = "takes its variable's place";
    if (item->dropped || item->tensor == item->from) continue;
    const tfckpt_tensor *whole =
        work->items[tfckpt_index_of(work->source, item->tensor)].tie->whole;
    if (!whole) continue;
    if (!whole->complete)
      return tfckpt_fail(err, TFCKPT_INCOMPLETE,
                         "--use-ema: the parts of the average of '%s' leave holes or overlap",
                         item->from->name);
    item->source = joined;
    item->tensor = whole;
  }
  return tfckpt_view_add_input(work->view, joined, err);
}

/* ---- Casts ---- */

static bool is_float(tfckpt_dtype dtype) {
  return tfckpt_dtype_describe(dtype)->kind == TFCKPT_KIND_FLOAT;
}

static bool can_cast(const tfckpt_rule *rule, const tfckpt_item *item) {
  return tfckpt_can_cast(item->tensor->dtype, rule->dtype);
}

static bool can_cast_float(const tfckpt_rule *rule, const tfckpt_item *item) {
  return is_float(item->tensor->dtype) && can_cast(rule, item);
}

/* A pattern for a scope also matches its counters and ids, which a float would round. So a cast to
 * a float takes other numbers only if its pattern matches no float. */
static tfckpt_status match_cast(tfckpt_editing *work, const tfckpt_rule *rule, tfckpt_error *err) {
  if (!tfckpt_can_cast(rule->dtype, rule->dtype))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "%s: nothing can be cast to %s",
                       rule->spelling, tfckpt_dtype_name(rule->dtype));
  if (!rule->pattern) return tfckpt_editing_match(work, rule, can_cast_float, "float tensor", err);
  bool any = false;
  if (is_float(rule->dtype))
    TFCKPT_TRY(tfckpt_editing_try_match(work, rule, can_cast_float, &any, err));
  return any ? TFCKPT_OK
             : tfckpt_editing_match(work, rule, can_cast, "tensor that it can cast", err);
}

static bool loses_its_slices(const tfckpt_editing *work, const tfckpt_item *item) {
  const tfckpt_tensor *tensor = item->tensor;
  return work->target == TFCKPT_FORMAT_TF_V2 && tensor->sliced && tensor->complete &&
         tfckpt_dtype_describe(item->from->dtype)->tf_assembles &&
         !tfckpt_dtype_describe(tensor->dtype)->tf_assembles;
}

static tfckpt_status derive_cast(tfckpt_editing *work, tfckpt_item *item, tfckpt_source *layer,
                                 tfckpt_entry *entry, const char **step, tfckpt_error *err) {
  tfckpt_dtype dtype = item->rule->dtype;
  bool saturate = tfckpt_editing_has(work, TFCKPT_EDIT_SATURATE);
  if (hash_table_of(work, item).keys == item->from &&
      !(dtype == TFCKPT_INT64 || (dtype == TFCKPT_INT32 && !saturate)))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "the keys of a hash table could run together; match only its -values");
  *step = "cast";
  return tfckpt_view_cast(layer, entry, dtype, saturate, err);
}

/* A tensor is cast once, by the last rule that names it, or else by the last with no pattern. */
static tfckpt_status cast(tfckpt_editing *work, tfckpt_error *err) {
  TFCKPT_EACH_RULE(rule, work) {
    if (rule->verb == TFCKPT_EDIT_CAST && !rule->pattern) TFCKPT_TRY(match_cast(work, rule, err));
  }
  TFCKPT_EACH_RULE(rule, work) {
    if (rule->verb == TFCKPT_EDIT_CAST && rule->pattern) TFCKPT_TRY(match_cast(work, rule, err));
  }
  TFCKPT_EACH_ITEM(item, work) {
    if (item->rule && item->rule->dtype == item->tensor->dtype) item->rule = NULL;
  }
  return add_layer(work, derive_cast, err);
}

/* ---- Transposes and resizes ---- */

static bool can_reshape(const tfckpt_rule *rule, const tfckpt_item *item) {
  bool swaps_two = rule->verb == TFCKPT_EDIT_TRANSPOSE && !rule->order;
  return item->tensor->rank > swaps_two;
}

static tfckpt_status transpose(const tfckpt_rule *rule, tfckpt_source *layer, tfckpt_entry *entry,
                               tfckpt_error *err) {
  static const size_t SWAP[] = {1, 0};
  const tfckpt_tensor *tensor = &entry->tensor;
  if (tensor->rank != (rule->order ? rule->rank : 2))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "its shape is %s, so give the order of its %zu axes after an '='",
                       TFCKPT_SHAPE_TEXT(tensor->rank, tensor->shape), tensor->rank);
  return tfckpt_view_permute(layer, entry, rule->order ? rule->order : SWAP, err);
}

static bool keeps_rows(const tfckpt_rule *rule, const tfckpt_tensor *tensor) {
  if (rule->verb == TFCKPT_EDIT_TRANSPOSE) return rule->order && !rule->order[0];
  return rule->axis && rule->axis != -(int64_t)tensor->rank;
}

/* The rows of a table lie in no order, and a padded key would take the place of a real one. */
static tfckpt_status check_table_survives(const tfckpt_editing *work, const tfckpt_item *item,
                                          tfckpt_error *err) {
  const tfckpt_tensor *keys = hash_table_of(work, item).keys;
  if (keys != item->from && keeps_rows(item->rule, item->tensor)) return TFCKPT_OK;
  if (!keys) return item->tensor->ids ? refuse_table(err) : TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "it is half of a hash table, whose rows go with their keys; --densify the "
                     "table first, or --exclude the other half");
}

/* A resize moves the bounds between parts, and TensorFlow looks for each in its own piece only. */
static tfckpt_status check_piece_survives(const tfckpt_item *item, size_t axis, tfckpt_error *err) {
  if (!item->tie->whole || !item->tensor->slice_count) return TFCKPT_OK;
  int64_t length = item->tensor->slices[0].extents[axis].length;
  if (length == TFCKPT_WHOLE || length == item->tensor->shape[axis]) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                     "TensorFlow keeps each part of this slot under a key of its own, so the axis "
                     "that is partitioned cannot be resized; %s",
                     item->tie->purpose == TFCKPT_OPTIMIZER_STATE ? "add --drop-optimizer"
                     : tfckpt_tie_in_average(item->tie) ? "add --use-ema, or --exclude the averages"
                                                        : "--exclude it");
}

static tfckpt_status derive_reshaped(tfckpt_editing *work, tfckpt_item *item, tfckpt_source *layer,
                                     tfckpt_entry *entry, const char **step, tfckpt_error *err) {
  const tfckpt_rule *rule = item->rule;
  if (++item->reshapes > MAX_RESHAPES)
    return tfckpt_fail(err, TFCKPT_LIMIT, "more than %d transposes and resizes", MAX_RESHAPES);
  TFCKPT_TRY(check_table_survives(work, item, err));
  *step = rule->verb == TFCKPT_EDIT_TRANSPOSE ? "transposed" : "resized";
  if (rule->verb == TFCKPT_EDIT_TRANSPOSE) return transpose(rule, layer, entry, err);
  size_t axis;
  TFCKPT_TRY(resolve_axis(rule, &entry->tensor, &axis, err));
  TFCKPT_TRY(check_piece_survives(item, axis, err));
  return tfckpt_view_resize(layer, entry, axis, rule->size, err);
}

static tfckpt_status refuse_slot(const tfckpt_item *variable, const tfckpt_item *slot,
                                 tfckpt_error *err) {
  return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                     "%s: optimizer state such as '%s' cannot be made to follow '%s', and would no "
                     "longer fit it; add --drop-optimizer",
                     variable->rule->spelling, slot->from->name, variable->from->name);
}

/* Gives each slot and average the rule of its variable. */
static tfckpt_status make_slots_follow(tfckpt_editing *work, tfckpt_error *err) {
  const tfckpt_item *reshaped = NULL, *untied = NULL;
  TFCKPT_EACH_ITEM(item, work) {
    if (item->dropped || !item->tensor->rank) continue;
    bool state = item->tie->purpose == TFCKPT_OPTIMIZER_STATE;
    const tfckpt_item *variable = tfckpt_item_variable(work, item);
    if (!state && item->rule) reshaped = item;
    if (state && !variable) untied = item;
    if (!variable || !variable->rule) continue;
    const tfckpt_tensor *a = variable->from, *b = item->from;
    if (!tfckpt_shape_equal(a->rank, a->shape, b->rank, b->shape))
      return refuse_slot(variable, item, err);
    item->rule = variable->rule;
  }
  return reshaped && untied ? refuse_slot(reshaped, untied, err) : TFCKPT_OK;
}

static tfckpt_status reshape(tfckpt_editing *work, const tfckpt_rule *rule, tfckpt_error *err) {
  const char *thing =
      rule->verb == TFCKPT_EDIT_TRANSPOSE ? "tensor of two or more axes" : "tensor with an axis";
  TFCKPT_TRY(tfckpt_editing_match(work, rule, can_reshape, thing, err));
  TFCKPT_TRY(make_slots_follow(work, err));
  return add_layer(work, derive_reshaped, err);
}

/* ---- Partitions ---- */

static bool can_partition(const tfckpt_rule *rule, const tfckpt_item *item) {
  return item->tensor->rank || rule->size == 1;
}

static tfckpt_status derive_parts(tfckpt_editing *work, tfckpt_item *item, tfckpt_source *layer,
                                  tfckpt_entry *entry, const char **step, tfckpt_error *err) {
  const tfckpt_format_ops *format = tfckpt_format_ops_of(work->target);
  int64_t parts = item->rule->size;
  size_t axis = 0;
  *step = parts == 1 ? "joined" : "partitioned";
  if (parts > 1) {
    if (entry->tensor.ids) return refuse_table(err);
    if (format && !format->holds_slices)
      return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "%s stores every tensor in one piece",
                         tfckpt_format_name(work->target));
    TFCKPT_TRY(resolve_axis(item->rule, &entry->tensor, &axis, err));
  }
  return tfckpt_view_partition(layer, entry, axis, parts, err);
}

/* Also joins the slices that TensorFlow could assemble before a cast, and cannot after. */
static tfckpt_status partition(tfckpt_editing *work, tfckpt_error *err) {
  static const tfckpt_rule JOIN = {.verb = TFCKPT_EDIT_PARTITION, .spelling = "--cast", .size = 1};
  TFCKPT_EACH_RULE(rule, work) {
    if (rule->verb == TFCKPT_EDIT_PARTITION)
      TFCKPT_TRY(tfckpt_editing_match(work, rule, can_partition, "tensor with an axis", err));
  }
  tfckpt_name_list joined = {0};
  TFCKPT_EACH_ITEM(item, work) {
    if (item->rule) {
      if (item->rule->size == 1 && !item->tensor->sliced) item->rule = NULL;
    } else if (!item->dropped && loses_its_slices(work, item)) {
      item->rule = &JOIN;
      tfckpt_name_list_add(&joined, item->name);
    }
  }
  if (joined.count)
    tfckpt_note(work->run,
                "joining the slices of %s, which TensorFlow cannot assemble in the new dtype; for "
                "a program that partitions them, give its number of parts with --partition",
                tfckpt_name_list_text(&joined));
  return add_layer(work, derive_parts, err);
}

tfckpt_status tfckpt_editing_derive_values(tfckpt_editing *work, tfckpt_error *err) {
  bool casts = tfckpt_editing_has(work, TFCKPT_EDIT_CAST);
  TFCKPT_EACH_ITEM(item, work) {
    item->rule = NULL;
  }
  if (tfckpt_editing_has(work, TFCKPT_EDIT_USE_EMA)) TFCKPT_TRY(join_averages(work, err));
  if (casts) TFCKPT_TRY(cast(work, err));
  TFCKPT_EACH_RULE(rule, work) {
    if (rule->verb == TFCKPT_EDIT_TRANSPOSE || rule->verb == TFCKPT_EDIT_RESIZE)
      TFCKPT_TRY(reshape(work, rule, err));
  }
  return casts || tfckpt_editing_has(work, TFCKPT_EDIT_PARTITION) ? partition(work, err)
                                                                  : TFCKPT_OK;
}
