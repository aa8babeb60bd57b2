/* Which weights can become tables, and where their values are. */
#include <stdarg.h>
#include <stdio.h>

#include "base/pattern.h"
#include "graph/constant.h"
#include "transforms/sparsify/sparsify.h"
#include "transforms/variables.h"

#define UNKNOWN_AXIS INT64_MAX
#define TABLE_ENTRY_BYTES (2 * sizeof(int64_t))

void tfckpt_weight_skip(tfckpt_sparsify *work, tfckpt_weight *weight, const char *format, ...) {
  if (weight->report->skipped) return;
  char reason[sizeof((tfckpt_error *)0)->message];
  va_list args;
  va_start(args, format);
  vsnprintf(reason, sizeof reason, format, args);
  va_end(args);
  const char *kept = tfckpt_rewrite_keep(work->job, tfckpt_text(reason));
  *weight->report = (tfckpt_weight_report){weight->report->name, .skipped = kept ? kept : ""};
}

static bool is_read(tfckpt_use use) {
  return use.input == 0 && use.node->data_count == 1 &&
         (tfckpt_node_is(use.node, "Identity") || tfckpt_node_is(use.node, "ReadVariableOp"));
}

static bool is_gather(tfckpt_use use) {
  const tfckpt_node *node = use.node;
  if (use.input) return false;
  if (tfckpt_node_is(node, "GatherV2")) return node->data_count == 3;
  return node->data_count == 2 &&
         (tfckpt_node_is(node, "Gather") || tfckpt_node_is(node, "ResourceGather"));
}

static int64_t axis_of(tfckpt_graph *graph, const tfckpt_node *gather) {
  if (gather->data_count < 3) return 0;
  tfckpt_node *node = gather->inputs[2].node;
  const tfckpt_elements *axis = tfckpt_const_elements(graph, node, 1);
  if (!axis || !axis->count || node->marks & TFCKPT_DECLARED) return UNKNOWN_AXIS;
  if (axis->dtype == TFCKPT_INT32) return *(const int32_t *)axis->data;
  return axis->dtype == TFCKPT_INT64 ? *(const int64_t *)axis->data : UNKNOWN_AXIS;
}

/* Why a gather cannot become a lookup, or NULL. A negative axis is judged once the rank is known.
 */
static const char *obstacle(tfckpt_graph *graph, const tfckpt_node *gather) {
  int64_t axis = axis_of(graph, gather);
  if (tfckpt_attr_number(gather, "batch_dims", 0)) return "has batch_dims";
  if (axis == UNKNOWN_AXIS) return "has an axis that is not a constant";
  if (axis > 0) return "is not along axis 0";
  return gather->marks & (TFCKPT_LOADING | TFCKPT_RESTORING)
             ? "runs while the model loads, before a table would be filled"
             : NULL;
}

static void add_member(tfckpt_sparsify *work, tfckpt_node_run *run, tfckpt_node *node) {
  if (TFCKPT_PUSH(&work->members, node))
    run->count++;
  else
    work->graph->failed = true;
}

/* Lists the nodes that hand the weight on, and says whether any gathers from them. */
static bool find_reads(tfckpt_sparsify *work, tfckpt_weight *weight) {
  bool gathered = false;
  weight->reads.first = work->members.count;
  add_member(work, &weight->reads, weight->node);
  for (size_t i = weight->reads.first; i < work->members.count; i++) {
    const tfckpt_node *read = work->members.items[i];
    for (const tfckpt_use *use = read->uses; use < read->uses + read->use_count; use++) {
      if (is_read(*use)) add_member(work, &weight->reads, use->node);
      gathered |= is_gather(*use);
    }
  }
  return gathered;
}

/* A user that no output needs is no obstacle: it goes with the weight. */
static void judge_user(tfckpt_sparsify *work, tfckpt_weight *weight, tfckpt_use use) {
  bool live = use.node->marks & TFCKPT_LIVE;
  if (tfckpt_use_is_control(use) || is_read(use)) return;
  if (!is_gather(use)) {
    if (live)
      tfckpt_weight_skip(work, weight, "it is also used by '%.*s' (%.*s), which must stay",
                         TFCKPT_NODE_ARGS(use.node));
    return;
  }
  const char *why = obstacle(work->graph, use.node);
  if (!why)
    add_member(work, &weight->gathers, use.node);
  else if (live)
    tfckpt_weight_skip(work, weight, "the gather '%.*s' %s", TFCKPT_BYTES_ARGS(use.node->name),
                       why);
}

static void judge_users(tfckpt_sparsify *work, tfckpt_weight *weight) {
  if (!(weight->node->marks & TFCKPT_LIVE)) tfckpt_weight_skip(work, weight, "no output needs it");
  if (weight->node->marks & TFCKPT_LOOPING)
    tfckpt_weight_skip(work, weight, "it is made in or after a while loop");
  weight->gathers.first = work->members.count;
  for (size_t i = 0; i < weight->reads.count; i++) {
    const tfckpt_node *read = work->members.items[weight->reads.first + i];
    if (read->marks & TFCKPT_DECLARED)
      tfckpt_weight_skip(work, weight, "'%.*s' is itself an input or an output",
                         TFCKPT_BYTES_ARGS(read->name));
    for (uint32_t j = 0; j < read->use_count; j++) judge_user(work, weight, read->uses[j]);
  }
}

static tfckpt_status list_weights(tfckpt_sparsify *work, tfckpt_error *err) {
  const tfckpt_nodes *nodes = &work->graph->nodes;
  for (size_t i = 0; i < nodes->count; i++) {
    tfckpt_weight weight = {.node = nodes->items[i]};
    if (weight.node->data_count ||
        (!tfckpt_node_is(weight.node, "Const") && !tfckpt_op_is_variable(weight.node->op)))
      continue;
    if (!find_reads(work, &weight))
      work->members.count = weight.reads.first;
    else if (!TFCKPT_PUSH(&work->weights, weight))
      return tfckpt_no_memory(err);
  }
  tfckpt_weight_report *reports =
      TFCKPT_NEW(work->job->kept, tfckpt_weight_report, work->weights.count);
  if (!reports) return tfckpt_no_memory(err);
  work->job->report->weights = reports;
  work->job->report->weight_count = work->weights.count;
  for (size_t i = 0; i < work->weights.count; i++) {
    reports[i].name = tfckpt_rewrite_keep(work->job, work->weights.items[i].node->name);
    work->weights.items[i].report = &reports[i];
  }
  return tfckpt_graph_check(work->graph, err);
}

/* Sets the `tally` of each weight whose name matches one of the patterns. */
static tfckpt_status match_names(tfckpt_sparsify *work, const char *const *patterns, size_t count,
                                 uint32_t tally, tfckpt_error *err) {
  for (size_t i = 0; i < count; i++) {
    tfckpt_pattern *pattern;
    TFCKPT_TRY(tfckpt_pattern_new(tfckpt_text(patterns[i]), &pattern, err));
    tfckpt_status st = TFCKPT_OK;
    bool any = false, found = false;
    for (size_t j = 0; !st && j < work->weights.count; j++, any |= found) {
      tfckpt_node *node = work->weights.items[j].node;
      st = tfckpt_pattern_search(pattern, node->name, &found, err);
      if (found) node->tally = tally;
    }
    tfckpt_pattern_free(pattern);
    if (st) return st;
    if (!any)
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                         "the pattern '%.300s' matches no weight that is gathered from",
                         patterns[i]);
  }
  return TFCKPT_OK;
}

static tfckpt_status select_weights(tfckpt_sparsify *work, tfckpt_error *err) {
  enum { INCLUDED = 1, EXCLUDED };
  const tfckpt_selection *chosen = &work->how.weights;
  TFCKPT_TRY(match_names(work, chosen->include, chosen->include_count, INCLUDED, err));
  TFCKPT_TRY(match_names(work, chosen->exclude, chosen->exclude_count, EXCLUDED, err));
  TFCKPT_EACH_WEIGHT(weight, work) {
    if (weight->node->tally != (chosen->include_count ? INCLUDED : 0))
      tfckpt_weight_skip(work, weight, "it was not selected");
  }
  return TFCKPT_OK;
}

static tfckpt_bytes shared_name_of(const tfckpt_node *node) {
  if (!tfckpt_op_is_variable(node->op)) return (tfckpt_bytes){0};
  tfckpt_bytes name = tfckpt_field_of(tfckpt_attr(node, "shared_name"), TFCKPT_ATTR_STRING);
  return name.size ? name : node->name;
}

/* Nodes of one `shared_name` are one variable, although no edge shows it. */
static void skip_shared_variables(tfckpt_sparsify *work) {
  tfckpt_graph *graph = work->graph;
  tfckpt_map holders = {0};
  for (size_t i = 0; i < graph->nodes.count; i++) {
    tfckpt_bytes name = shared_name_of(graph->nodes.items[i]);
    size_t *count =
        name.size ? tfckpt_graph_got(graph, tfckpt_map_insert(&holders, name, 0)) : NULL;
    if (count) ++*count;
  }
  TFCKPT_EACH_WEIGHT(weight, work) {
    const size_t *count = tfckpt_map_find(&holders, shared_name_of(weight->node));
    if (count && *count > 1) tfckpt_weight_skip(work, weight, "another node has its shared_name");
  }
  tfckpt_map_free(&holders);
}

static tfckpt_status find_variables(tfckpt_sparsify *work, tfckpt_error *err) {
  tfckpt_variable *variables =
      TFCKPT_NEW(&work->graph->arena, tfckpt_variable, work->weights.count);
  if (!variables) return tfckpt_no_memory(err);
  size_t count = 0;
  TFCKPT_EACH_WEIGHT(weight, work) {
    if (tfckpt_op_is_variable(weight->node->op)) variables[count++].node = weight->node;
  }
  TFCKPT_TRY(tfckpt_variables_tie(work->job, variables, count, err));
  TFCKPT_EACH_WEIGHT(weight, work) {
    if (!tfckpt_op_is_variable(weight->node->op)) continue;
    weight->source = work->job->checkpoint;
    weight->dense = variables++->value;
    if (!weight->dense.tensor)
      tfckpt_weight_skip(work, weight, "the graph's saver does not save it");
  }
  return TFCKPT_OK;
}

static tfckpt_status find_constants(tfckpt_sparsify *work, tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_stored_new(TFCKPT_FORMAT_GRAPHDEF, "", NULL, &work->constants, err));
  TFCKPT_TRY(tfckpt_stored_add_shard(work->constants, "a Const", &work->graph->binary, err));
  tfckpt_source *source = &work->constants->source;
  TFCKPT_EACH_WEIGHT(weight, work) {
    if (weight->source) continue;
    tfckpt_status st = tfckpt_const_expose(work->constants, weight->node, err);
    if (st) return tfckpt_context(err, st, "node '%s'", weight->report->name);
  }
  TFCKPT_TRY(tfckpt_source_finish(source, err));
  uint64_t budget = TFCKPT_MAX_EXPANSION + 2 * TABLE_ENTRY_BYTES * work->graph->binary.size;
  TFCKPT_EACH_WEIGHT(weight, work) {
    if (weight->source) continue;
    const tfckpt_tensor *tensor = tfckpt_lookup(source, weight->node->name);
    uint64_t size = tfckpt_weigh(tensor, tensor->elements);
    if (tensor->rank && size <= budget && tensor->elements)
      size += (uint64_t)tensor->shape[0] * TABLE_ENTRY_BYTES;
    weight->source = source;
    weight->dense =
        (tfckpt_const_value){tensor->dtype, tensor->rank, tensor->shape, .tensor = tensor};
    if (size > budget)
      tfckpt_weight_skip(work, weight, "it is stored as a short list, and too large to expand");
    else
      budget -= size;
  }
  return TFCKPT_OK;
}

static void judge_value(tfckpt_sparsify *work, tfckpt_weight *weight) {
  const tfckpt_const_value *dense = &weight->dense;
  if (!dense->rank || !tfckpt_slice_elements(dense->rank, dense->shape, NULL))
    tfckpt_weight_skip(work, weight, "its shape is %s",
                       TFCKPT_SHAPE_TEXT(dense->rank, dense->shape));
  if (!tfckpt_dtype_size(dense->dtype) || dense->dtype == TFCKPT_VARIANT)
    tfckpt_weight_skip(work, weight, "its dtype is %s", tfckpt_dtype_name(dense->dtype));
  for (size_t i = 0; i < weight->gathers.count; i++) {
    const tfckpt_node *gather = work->members.items[weight->gathers.first + i];
    int64_t axis = axis_of(work->graph, gather);
    if (axis && axis != -(int64_t)dense->rank)
      tfckpt_weight_skip(work, weight, "the gather '%.*s' is not along axis 0",
                         TFCKPT_BYTES_ARGS(gather->name));
  }
}

tfckpt_status tfckpt_weights_find(tfckpt_sparsify *work, tfckpt_error *err) {
  TFCKPT_TRY(list_weights(work, err));
  TFCKPT_TRY(select_weights(work, err));
  TFCKPT_EACH_WEIGHT(weight, work) {
    judge_users(work, weight);
  }
  skip_shared_variables(work);
  TFCKPT_TRY(find_variables(work, err));
  TFCKPT_TRY(find_constants(work, err));
  TFCKPT_EACH_WEIGHT(weight, work) {
    judge_value(work, weight);
  }
  return tfckpt_graph_check(work->graph, err);
}
