/* Keeps what the outputs need, and makes each variable a Const. */
#include "graph/saver.h"
#include "transforms/variables.h"

/* ---- What stays ---- */

static bool restores_table(const tfckpt_node *node) {
  return tfckpt_starts_with(node->op, "LookupTableImport") && node->data_count > 1 &&
         (node->marks & TFCKPT_RESTORING || tfckpt_saver_op_of(node->inputs[1].node));
}

/* A table is of no use without the nodes that fill it, although no output depends on them. */
static tfckpt_status keep_initializers(tfckpt_graph *graph, const tfckpt_node *table,
                                       tfckpt_nodes *initializers, tfckpt_error *err) {
  for (const tfckpt_use *use = table->uses; use < table->uses + table->use_count; use++) {
    if (use->input || tfckpt_use_is_control(*use)) continue;
    if (restores_table(use->node))
      return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                         "cannot freeze the table '%.*s' (%.*s): it is restored from the "
                         "checkpoint, and would be left empty",
                         TFCKPT_NODE_ARGS(table));
    if (!tfckpt_initializes_table(use->node)) continue;
    tfckpt_graph_reach(graph, use->node, TFCKPT_LIVE);
    if (!TFCKPT_PUSH(initializers, use->node)) return tfckpt_no_memory(err);
  }
  return TFCKPT_OK;
}

static tfckpt_status mark_needed(tfckpt_rewrite *job, tfckpt_nodes *initializers,
                                 tfckpt_error *err) {
  tfckpt_graph *graph = &job->graph;
  TFCKPT_TRY(tfckpt_rewrite_reach(job, job->options.outputs, "output", TFCKPT_LIVE, err));
  if (!graph->pending.count) tfckpt_meta_reach_signatures(graph, TFCKPT_OUTPUTS, TFCKPT_LIVE);
  if (!graph->pending.count) return tfckpt_rewrite_fail_no_outputs(job, err);
  for (const tfckpt_node *node; (node = tfckpt_graph_next(graph));) {
    for (uint32_t i = 0; i < node->input_count; i++)
      tfckpt_graph_reach(graph, node->inputs[i].node, TFCKPT_LIVE);
    tfckpt_reach_colocated(graph, node, TFCKPT_LIVE);
    TFCKPT_TRY(keep_initializers(graph, node, initializers, err));
  }
  return TFCKPT_OK;
}

static bool leaves_group(tfckpt_edge edge) {
  return !(edge.node->marks & TFCKPT_GROUPED);
}

/* Keeps the NoOps that run the initializers, less all else that they ran, so that users can run
 * the node that they always did. Returns one that runs them all. */
static tfckpt_node *keep_groups(tfckpt_graph *graph, const tfckpt_nodes *initializers) {
  for (size_t i = 0; i < initializers->count; i++)
    tfckpt_graph_reach(graph, initializers->items[i], TFCKPT_GROUPED);
  tfckpt_node *covering = NULL;
  for (const tfckpt_node *node; (node = tfckpt_graph_next(graph));) {
    for (uint32_t i = 0; i < node->use_count; i++) {
      tfckpt_node *group = node->uses[i].node;
      if (!tfckpt_node_is(group, "NoOp")) continue;
      tfckpt_graph_reach(graph, group, TFCKPT_GROUPED);
      bool repeated = i && node->uses[i - 1].node == group;
      if (!repeated && !tfckpt_node_is(node, "NoOp") && ++group->tally == initializers->count &&
          !covering)
        covering = group;
    }
  }
  for (size_t i = 0; i < graph->nodes.count; i++) {
    tfckpt_node *group = graph->nodes.items[i];
    if (!(group->marks & TFCKPT_GROUPED) || group->marks & TFCKPT_LIVE) continue;
    tfckpt_node_cut(group, leaves_group);
    group->marks |= TFCKPT_LIVE;
  }
  if (covering) return covering;
  covering = tfckpt_graph_add(graph, tfckpt_text("init_all_tables"), "", "NoOp");
  covering->marks = TFCKPT_LIVE;
  for (size_t i = 0; i < initializers->count; i++)
    tfckpt_node_feed(graph, covering, tfckpt_control_of(initializers->items[i]));
  return covering;
}

static tfckpt_status choose_nodes(tfckpt_rewrite *job, tfckpt_error *err) {
  tfckpt_nodes initializers = {0};
  tfckpt_name_list from_files = {0};
  tfckpt_status st = mark_needed(job, &initializers, err);
  if (!st && initializers.count)
    job->report->init_node =
        tfckpt_rewrite_keep(job, keep_groups(&job->graph, &initializers)->name);
  for (size_t i = 0; i < initializers.count; i++)
    if (tfckpt_starts_with(initializers.items[i]->op, "InitializeTableFromTextFile"))
      tfckpt_name_list_add(&from_files, initializers.items[i]->inputs[0].node->name);
  if (!st && from_files.count)
    tfckpt_note(job->options.run,
                "these tables still read their files, by the paths in the graph: %s",
                tfckpt_name_list_text(&from_files));
  free(initializers.items);
  return st;
}

/* ---- What becomes of the users of a variable ---- */

typedef struct conversion {
  const char *from, *to;
  const char *dtype_attr;
  bool hands_on; /* its output is the variable again */
} conversion;

static const conversion HANDLE_USERS[] = {{"ReadVariableOp", "Identity", "T", false},
                                          {"ResourceGather", "GatherV2", "Tparams", false},
                                          {"ResourceGatherNd", "GatherNd", "Tparams", false},
                                          {"Identity", "Identity", "T", true},
                                          {"Switch", "Switch", "T", true},
                                          {"Enter", "Enter", "T", true},
                                          {0}};

static const conversion REF_USERS[] = {{"RefIdentity", "Identity", "T", true},
                                       {"RefSwitch", "Switch", "T", true},
                                       {"RefEnter", "Enter", "T", true},
                                       {0}};

/* Most ops take a ref variable's value. These take the variable. */
static bool needs_ref(const tfckpt_node *node) {
  static const char *const STARTS[] = {
      "Assign", "Apply",     "SparseApply",           "Scatter",
      "Ref",    "CountUpTo", "IsVariableInitialized", "StridedSliceAssign"};
  if (tfckpt_node_is(node, "ScatterNd") || tfckpt_node_is(node, "ScatterNdNonAliasingAdd"))
    return false;
  for (size_t i = 0; i < TFCKPT_COUNT(STARTS); i++)
    if (tfckpt_starts_with(node->op, STARTS[i])) return true;
  return false;
}

static const conversion *conversion_for(tfckpt_use use, bool is_handle) {
  if (use.input || tfckpt_attr_number(use.node, "batch_dims", 0)) return NULL;
  for (const conversion *known = is_handle ? HANDLE_USERS : REF_USERS; known->from; known++)
    if (tfckpt_node_is(use.node, known->from)) return known;
  return NULL;
}

static void add_axis(tfckpt_graph *graph, tfckpt_node *gather) {
  tfckpt_node *axis = tfckpt_const_add_integer(graph, gather->name, "/axis", TFCKPT_INT32, 0, 0);
  tfckpt_node *params = gather->inputs[0].node;
  axis->marks = TFCKPT_LIVE;
  /* In a loop, a Const needs an edge to put it in the loop's frame. */
  if (params->input_count) tfckpt_node_feed(graph, axis, tfckpt_control_of(params));
  tfckpt_node_feed(graph, gather, tfckpt_output_of(axis));
  tfckpt_attr_set_dtype(graph, gather, "Taxis", TFCKPT_INT32);
}

static void convert(tfckpt_graph *graph, tfckpt_node *node, const conversion *how,
                    tfckpt_dtype dtype) {
  if (how->hands_on) {
    node->op = tfckpt_text(how->to);
    tfckpt_node_forget_outputs(graph, node);
    tfckpt_graph_reach(graph, node, TFCKPT_CARRIES);
  } else {
    tfckpt_bytes index_type = tfckpt_attr(node, "Tindices");
    tfckpt_node_recast(graph, node, how->to, true);
    tfckpt_attr_set(graph, node, "Tindices", index_type);
  }
  tfckpt_attr_set_dtype(graph, node, how->dtype_attr, dtype);
  if (tfckpt_node_is(node, "GatherV2")) add_axis(graph, node);
}

static tfckpt_status refuse(const tfckpt_graph *graph, const tfckpt_node *variable,
                            const tfckpt_node *user, tfckpt_error *err) {
  tfckpt_error_set(err, TFCKPT_UNSUPPORTED,
                   "cannot freeze the variable '%.*s': the outputs need '%.*s' (%.*s%s), which "
                   "cannot take a constant in its place",
                   TFCKPT_BYTES_ARGS(variable->name), TFCKPT_NODE_ARGS(user),
                   tfckpt_attr_number(user, "batch_dims", 0) ? " with batch_dims" : "");
  if (tfckpt_meta_has_object_graph(graph))
    tfckpt_error_append(err, "; this is a TF2 SavedModel, so " TFCKPT_TF2_ADVICE);
  return TFCKPT_UNSUPPORTED;
}

static tfckpt_status convert_users(tfckpt_graph *graph, tfckpt_node *variable, tfckpt_error *err) {
  bool is_handle = tfckpt_node_is(variable, "VarHandleOp");
  tfckpt_dtype dtype = tfckpt_attr_dtype(variable, "dtype", TFCKPT_FLOAT32);
  tfckpt_graph_reach(graph, variable, TFCKPT_CARRIES);
  for (const tfckpt_node *node; (node = tfckpt_graph_next(graph));) {
    for (const tfckpt_use *use = node->uses; use < node->uses + node->use_count; use++) {
      if (!(use->node->marks & TFCKPT_LIVE) || tfckpt_use_is_control(*use)) continue;
      const conversion *how = conversion_for(*use, is_handle);
      if (how)
        convert(graph, use->node, how, dtype);
      else if (is_handle || needs_ref(use->node))
        return refuse(graph, variable, use->node, err);
    }
  }
  return TFCKPT_OK;
}

/* ---- The variables themselves ---- */

static tfckpt_status make_constant(tfckpt_rewrite *job, const tfckpt_variable *variable,
                                   tfckpt_error *err) {
  if (variable->value.tensor && variable->value.dtype != TFCKPT_VARIANT) {
    tfckpt_const_set(&job->graph, variable->node, variable->value);
    return TFCKPT_OK;
  }
  tfckpt_status code = variable->value.tensor ? TFCKPT_UNSUPPORTED : TFCKPT_NO_SUCH_KEY;
  return tfckpt_fail(
      err, code, "cannot freeze the variable '%.*s': %s", TFCKPT_BYTES_ARGS(variable->node->name),
      variable->value.tensor ? "it holds variants" : "the graph's saver does not save it");
}

static bool is_needed_variable(const tfckpt_node *node) {
  return node->marks & TFCKPT_LIVE && tfckpt_op_is_variable(node->op);
}

static tfckpt_status freeze(tfckpt_rewrite *job, const void *settings, tfckpt_error *err) {
  (void)settings;
  tfckpt_graph *graph = &job->graph;
  TFCKPT_TRY(choose_nodes(job, err));
  tfckpt_graph_link(graph);
  size_t count = 0;
  for (size_t i = 0; i < graph->nodes.count; i++)
    count += is_needed_variable(graph->nodes.items[i]);
  tfckpt_variable *variables = TFCKPT_NEW(&graph->arena, tfckpt_variable, count);
  if (!variables) return tfckpt_no_memory(err);
  for (size_t i = 0, found = 0; found < count; i++) {
    if (!is_needed_variable(graph->nodes.items[i])) continue;
    variables[found++].node = graph->nodes.items[i];
    TFCKPT_TRY(convert_users(graph, graph->nodes.items[i], err));
  }
  TFCKPT_TRY(tfckpt_variables_tie(job, variables, count, err));
  for (size_t i = 0; i < count; i++) TFCKPT_TRY(make_constant(job, &variables[i], err));
  for (size_t i = 0; i < graph->nodes.count; i++)
    graph->nodes.items[i]->removed = !(graph->nodes.items[i]->marks & TFCKPT_LIVE);
  for (size_t i = 0; i < graph->nodes.count; i++)
    if (graph->nodes.items[i]->marks & TFCKPT_GROUPED)
      tfckpt_drop_stale_colocation(graph, graph->nodes.items[i]);
  job->report->variables_frozen = count;
  return TFCKPT_OK;
}

tfckpt_status tfckpt_freeze(const tfckpt_rewrite_options *options, tfckpt_rewrite_report **report,
                            tfckpt_error *err) {
  return tfckpt_rewrite_run(options, true, freeze, NULL, report, err);
}
