/* The order of the steps, and what surrounds them: which nodes must stay, and the init node. */
#include "transforms/sparsify/sparsify.h"

#include <math.h>

static void reach_marked(tfckpt_graph *graph, uint16_t from, uint16_t mark) {
  for (size_t i = 0; i < graph->nodes.count; i++)
    if (graph->nodes.items[i]->marks & from) tfckpt_graph_reach(graph, graph->nodes.items[i], mark);
}

static void mark_loops(tfckpt_graph *graph) {
  for (size_t i = 0; i < graph->nodes.count; i++)
    if (tfckpt_ends_with(graph->nodes.items[i]->op, "Enter"))
      tfckpt_graph_reach(graph, graph->nodes.items[i], TFCKPT_LOOPING);
  for (const tfckpt_node *node; (node = tfckpt_graph_next(graph));)
    for (uint32_t i = 0; i < node->use_count; i++)
      tfckpt_graph_reach(graph, node->uses[i].node, TFCKPT_LOOPING);
}

static tfckpt_status mark_nodes(tfckpt_sparsify *work, tfckpt_error *err) {
  tfckpt_rewrite *job = work->job;
  tfckpt_graph *graph = work->graph;
  TFCKPT_TRY(tfckpt_rewrite_reach(job, job->options.outputs, "output", TFCKPT_DECLARED, err));
  tfckpt_meta_reach_signatures(graph, TFCKPT_OUTPUTS, TFCKPT_DECLARED);
  if (!graph->pending.count) return tfckpt_rewrite_fail_no_outputs(job, err);
  TFCKPT_TRY(tfckpt_rewrite_reach(job, work->how.inputs, "input", TFCKPT_DECLARED, err));
  tfckpt_meta_reach_signatures(graph, TFCKPT_INPUTS, TFCKPT_DECLARED);
  tfckpt_meta_reach_named(graph, TFCKPT_PINNED);
  tfckpt_graph_reach(graph, tfckpt_meta_init_op(graph), TFCKPT_PINNED);
  graph->pending.count = 0;

  tfckpt_graph_reach(graph, tfckpt_meta_init_op(graph), TFCKPT_LOADING);
  tfckpt_meta_reach_collection(graph, TFCKPT_TABLE_INITIALIZERS, TFCKPT_LOADING);
  for (size_t i = 0; i < graph->nodes.count; i++)
    if (tfckpt_initializes_table(graph->nodes.items[i]))
      tfckpt_graph_reach(graph, graph->nodes.items[i], TFCKPT_LOADING);
  tfckpt_graph_reach_ancestors(graph, TFCKPT_LOADING);
  reach_marked(graph, TFCKPT_DECLARED | TFCKPT_LOADING, TFCKPT_LIVE);
  tfckpt_graph_reach_ancestors(graph, TFCKPT_LIVE);
  mark_loops(graph);
  return tfckpt_graph_check(graph, err);
}

/* ---- The init node ---- */

static tfckpt_bytes init_name(const tfckpt_sparsify *work) {
  return tfckpt_text(work->how.group_init_node ? work->how.group_init_node : "group_deps");
}

static bool is_valid_name(tfckpt_bytes name) {
  static const char ALLOWED[] =
      "_-/>.0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  return name.size && strspn(name.data, ALLOWED) == name.size && !strchr("_-/>", *name.data);
}

/* Sets `*out` to a node that is there already, if one is to be used. A loader must not get such a
 * one: it may initialize variables, and so undo their restoring. */
static tfckpt_status find_init(tfckpt_sparsify *work, tfckpt_node **out, tfckpt_error *err) {
  tfckpt_graph *graph = work->graph;
  if (graph->kind == TFCKPT_SAVED_MODEL ||
      (graph->kind == TFCKPT_META_GRAPH && !work->how.group_init_node) ||
      !(*out = tfckpt_graph_find(graph, init_name(work)).node))
    return TFCKPT_OK;
  static const char ADVICE[] = "choose another name with --group-init-node (group_init_node=)";
  if (!tfckpt_node_is(*out, "NoOp"))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "the init node '%.*s' (%.*s) is no NoOp; %s",
                       TFCKPT_NODE_ARGS(*out), ADVICE);
  tfckpt_graph_reach(graph, *out, TFCKPT_GROUPED);
  tfckpt_graph_reach_ancestors(graph, TFCKPT_GROUPED);
  TFCKPT_EACH_WEIGHT(weight, work) {
    for (size_t i = 0; i < weight->gathers.count; i++) {
      const tfckpt_node *gather = work->members.items[weight->gathers.first + i];
      if (gather->marks & TFCKPT_GROUPED)
        return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                           "the init node '%.*s' would itself need a table, for '%.*s'; %s",
                           TFCKPT_BYTES_ARGS((*out)->name), TFCKPT_BYTES_ARGS(gather->name),
                           ADVICE);
    }
  }
  return TFCKPT_OK;
}

/* A loader runs one op, so ours must run the old one. With none, tf.saved_model.load would have run
 * the table initializers. */
static void register_init(tfckpt_graph *graph, tfckpt_node *init) {
  if (graph->kind == TFCKPT_SAVED_MODEL) {
    tfckpt_graph_reach(graph, tfckpt_meta_init_op(graph), TFCKPT_GROUPED);
    if (!graph->pending.count)
      tfckpt_meta_reach_collection(graph, TFCKPT_TABLE_INITIALIZERS, TFCKPT_GROUPED);
    for (tfckpt_node *old; (old = tfckpt_graph_next(graph));)
      tfckpt_node_feed(graph, init, tfckpt_control_of(old));
    tfckpt_meta_set_init_op(graph, init);
  }
  tfckpt_meta_collect(graph, TFCKPT_TABLE_INITIALIZERS, init);
}

/* ---- The transform ---- */

static void note_surprises(const tfckpt_sparsify *work) {
  const tfckpt_run *run = work->job->options.run;
  tfckpt_name_list grown = {0};
  TFCKPT_EACH_WEIGHT(weight, work) {
    if (weight->report->bytes_after > weight->report->bytes_before)
      tfckpt_name_list_add(&grown, weight->node->name);
  }
  if (grown.count)
    tfckpt_note(run, "these weights are so dense that they grow, which --max-density avoids: %s",
                tfckpt_name_list_text(&grown));
  if (!work->weights.count)
    tfckpt_note(run, "nothing matched: no gather in %s reads straight from a Const or a variable",
                work->job->path);
}

static tfckpt_status replace_weights(tfckpt_sparsify *work, tfckpt_node *init, tfckpt_error *err) {
  tfckpt_graph *graph = work->graph;
  bool any = tfckpt_next_weight(work, NULL);
  /* Scripts run the init node of a GraphDef whether or not it has anything to do. */
  if (!any && graph->kind != TFCKPT_GRAPH_DEF) return TFCKPT_OK;
  if (!init) init = tfckpt_graph_add(graph, init_name(work), "", "NoOp");
  if (!any) return TFCKPT_OK;
  init->marks |= TFCKPT_PINNED;
  work->job->report->init_node = tfckpt_rewrite_keep(work->job, init->name);
  TFCKPT_EACH_WEIGHT(weight, work) {
    tfckpt_weight_replace(work, weight, init);
  }
  TFCKPT_TRY(tfckpt_graph_check(graph, err));
  TFCKPT_TRY(tfckpt_sparsify_prune(work->job, err));
  if (graph->kind == TFCKPT_GRAPH_DEF) return TFCKPT_OK;
  tfckpt_meta_drop_stale(graph, init);
  register_init(graph, init);
  if (!tfckpt_restores_variables(graph)) tfckpt_meta_drop_saver(graph);
  return TFCKPT_OK;
}

static tfckpt_status run_steps(tfckpt_sparsify *work, tfckpt_error *err) {
  const tfckpt_rewrite_options *options = &work->job->options;
  tfckpt_node *init = NULL;
  if (tfckpt_meta_has_object_graph(work->graph))
    return tfckpt_fail(
        err, TFCKPT_UNSUPPORTED,
        "it is a TF2 SavedModel, whose gathers are inside functions; " TFCKPT_TF2_ADVICE
        ", which can be sparsified");
  TFCKPT_TRY(mark_nodes(work, err));
  TFCKPT_TRY(tfckpt_weights_find(work, err));
  TFCKPT_TRY(find_init(work, &init, err));
  TFCKPT_TRY(tfckpt_weights_scan(work, err));
  TFCKPT_TRY(replace_weights(work, init, err));
  if (work->graph->kind == TFCKPT_SAVED_MODEL && options->target &&
      tfckpt_restores_variables(work->graph))
    TFCKPT_TRY(tfckpt_choose_variables(work, err));
  note_surprises(work);
  return TFCKPT_OK;
}

static tfckpt_status sparsify(tfckpt_rewrite *job, const void *settings, tfckpt_error *err) {
  tfckpt_sparsify work = {job, &job->graph, .how = *(const tfckpt_sparsify_options *)settings};
  tfckpt_status st = run_steps(&work, err);
  if (work.constants) tfckpt_close(&work.constants->source);
  free(work.weights.items);
  free(work.members.items);
  return st;
}

tfckpt_status tfckpt_sparsify_gather(const tfckpt_rewrite_options *options,
                                     const tfckpt_sparsify_options *how,
                                     tfckpt_rewrite_report **report, tfckpt_error *err) {
  tfckpt_sparsify_options settled = how ? *how : (tfckpt_sparsify_options){0};
  if (report) *report = NULL;
  if (!isfinite(settled.threshold) || settled.threshold < 0)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "the threshold must be 0 or more");
  if (!(settled.max_density >= 0 && settled.max_density <= 1))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "the density must be between 0 and 1");
  if (settled.group_init_node && !is_valid_name(tfckpt_text(settled.group_init_node)))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "'%.300s' cannot be the name of a node",
                       settled.group_init_node);
  if (settled.threshold == 0) settled.threshold = TFCKPT_DEFAULT_THRESHOLD;
  if (settled.exact) settled.threshold = 0;
  if (settled.max_density == 0) settled.max_density = 1;
  return tfckpt_rewrite_run(options, false, sparsify, &settled, report, err);
}
