/* A node that loses a data input goes too, and then so does one that loses its last user. No output
 * needs any of them, or the weight would have been skipped. */
#include "graph/saver.h"
#include "transforms/sparsify/sparsify.h"

static void lose(tfckpt_graph *graph, tfckpt_node *node) {
  node->removed = true;
  tfckpt_graph_reach(graph, node, TFCKPT_LOST);
}

static bool is_shard_name(const tfckpt_node *node) {
  return tfckpt_node_is(node, "ShardedFilename");
}

/* Three ops can do without some of their inputs, which their `tally` counts: a saver, the list of
 * the shards that it merges, and a concat. The concat's value changes, so its users do go, and so
 * does one that a collection names. */
static void lose_input(tfckpt_graph *graph, tfckpt_node *node, uint32_t input) {
  const tfckpt_saver_op *saver = tfckpt_saver_op_of(node);
  uint32_t values = 0;
  if (saver && !saver->restores && input >= tfckpt_saver_first_tensor(saver)) {
    values = node->data_count - tfckpt_saver_first_tensor(saver);
    if (node->tally + 1 == values && is_shard_name(node->inputs[0].node))
      lose(graph, node->inputs[0].node);
  } else if (tfckpt_node_is(node, "Pack") && is_shard_name(node->inputs[input].node)) {
    values = node->data_count;
  } else if (tfckpt_node_is(node, "ConcatV2") && input + 1 < node->data_count &&
             !(node->marks & TFCKPT_PINNED)) {
    values = node->data_count - 1;
    tfckpt_graph_reach(graph, node, TFCKPT_LOST);
  }
  if (++node->tally >= values) lose(graph, node);
}

static void spread_loss(tfckpt_graph *graph) {
  for (size_t i = 0; i < graph->nodes.count; i++) {
    tfckpt_node *node = graph->nodes.items[i];
    node->tally = 0;
    if (node->removed) lose(graph, node);
    for (size_t j = node->data_count; j < node->input_count; j++) {
      tfckpt_edge *edge = &node->inputs[j];
      if (!edge->node->removed || !edge->node->state) continue;
      edge->node = edge->node->state;
      node->edited = true;
    }
  }
  tfckpt_graph_link(graph);
  for (const tfckpt_node *node; (node = tfckpt_graph_next(graph));)
    for (const tfckpt_use *use = node->uses; use < node->uses + node->use_count; use++)
      if (!use->node->removed && !tfckpt_use_is_control(*use))
        lose_input(graph, use->node, use->input);
}

static bool is_gone(tfckpt_edge edge) {
  return edge.node->removed || (edge.port != TFCKPT_CONTROL && edge.node->marks & TFCKPT_LOST);
}

static void shorten_list(tfckpt_graph *graph, tfckpt_node *node) {
  uint32_t values = node->data_count - tfckpt_node_is(node, "ConcatV2");
  if (values > 1 || values == node->data_count) {
    tfckpt_attr_set_number(graph, node, "N", TFCKPT_ATTR_INT, values);
    tfckpt_node_forget_outputs(graph, node);
    return;
  }
  tfckpt_bytes dtype = tfckpt_attr(node, "T");
  node->inputs[1].node->marks |= TFCKPT_LOOSE;
  node->inputs[1] = node->inputs[0];
  node->inputs++;
  node->input_room--;
  node->input_count--;
  node->data_count--;
  tfckpt_node_recast(graph, node, "Identity", false);
  tfckpt_attr_set(graph, node, "T", dtype);
}

static tfckpt_status shorten_save(tfckpt_graph *graph, tfckpt_node *node, uint32_t first,
                                  tfckpt_error *err) {
  tfckpt_saver_entries entries;
  if (!tfckpt_saver_entries_of(graph, node, &entries) ||
      entries.count != node->data_count - first) {
    TFCKPT_TRY(tfckpt_graph_check(graph, err));
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                       "cannot repair '%.*s' (%.*s), which has no constant list of its tensors",
                       TFCKPT_NODE_ARGS(node));
  }
  bool *kept = TFCKPT_NEW(&graph->arena, bool, entries.count);
  if (!kept) return tfckpt_no_memory(err);
  for (size_t i = 0; i < entries.count; i++) kept[i] = !is_gone(node->inputs[first + i]);
  tfckpt_saver_keep(graph, node, &entries, kept);
  return TFCKPT_OK;
}

static tfckpt_status mend(tfckpt_graph *graph, tfckpt_node *node, tfckpt_error *err) {
  const tfckpt_saver_op *saver = node->tally ? tfckpt_saver_op_of(node) : NULL;
  for (uint32_t i = 0; i < node->input_count; i++)
    if (node->removed || is_gone(node->inputs[i])) node->inputs[i].node->marks |= TFCKPT_LOOSE;
  if (node->removed) return TFCKPT_OK;
  if (saver) TFCKPT_TRY(shorten_save(graph, node, tfckpt_saver_first_tensor(saver), err));
  tfckpt_node_cut(node, is_gone);
  if (node->tally && !saver) shorten_list(graph, node);
  return TFCKPT_OK;
}

static void sweep_if_unused(tfckpt_graph *graph, tfckpt_node *node) {
  if (node->removed || node->use_count || node->marks & (TFCKPT_DECLARED | TFCKPT_PINNED)) return;
  node->removed = true;
  graph->failed |= !TFCKPT_PUSH(&graph->pending, node);
}

static void sweep_unused(tfckpt_graph *graph) {
  tfckpt_graph_link(graph);
  if (graph->failed) return;
  for (size_t i = 0; i < graph->nodes.count; i++)
    if (graph->nodes.items[i]->marks & TFCKPT_LOOSE) sweep_if_unused(graph, graph->nodes.items[i]);
  for (const tfckpt_node *node; (node = tfckpt_graph_next(graph));) {
    for (uint32_t i = 0; i < node->input_count; i++) {
      tfckpt_node *input = node->inputs[i].node;
      input->marks |= TFCKPT_LOOSE;
      input->use_count--;
      sweep_if_unused(graph, input);
    }
  }
  tfckpt_graph_link(graph);
}

/* A restore op fails if any tensor that it names is absent, even one that nothing takes. */
static void shorten_restore(tfckpt_graph *graph, tfckpt_node *node) {
  tfckpt_saver_entries entries;
  if (!tfckpt_saver_entries_of(graph, node, &entries)) return;
  bool *kept = tfckpt_graph_got(graph, TFCKPT_NEW(&graph->arena, bool, entries.count)), any = false;
  for (uint32_t i = 0; kept && i < node->use_count; i++) {
    size_t port = (size_t)node->uses[i].node->inputs[node->uses[i].input].port;
    if (port < entries.count) any = kept[port] = true;
  }
  if (any) tfckpt_saver_keep(graph, node, &entries, kept);
}

tfckpt_status tfckpt_sparsify_prune(tfckpt_rewrite *job, tfckpt_error *err) {
  tfckpt_graph *graph = &job->graph;
  spread_loss(graph);
  for (size_t i = 0; i < graph->nodes.count; i++)
    TFCKPT_TRY(mend(graph, graph->nodes.items[i], err));
  sweep_unused(graph);
  tfckpt_name_list changed = {0};
  for (size_t i = 0; i < graph->nodes.count; i++) {
    tfckpt_node *node = graph->nodes.items[i];
    if (node->removed) continue;
    const tfckpt_saver_op *saver = node->marks & TFCKPT_LOOSE ? tfckpt_saver_op_of(node) : NULL;
    if (saver && saver->restores) shorten_restore(graph, node);
    if (node->marks & TFCKPT_LOST) tfckpt_name_list_add(&changed, node->name);
    tfckpt_drop_stale_colocation(graph, node);
  }
  if (changed.count)
    tfckpt_note(job->options.run,
                "these concats, which no output needs, lost inputs and so have new values: %s",
                tfckpt_name_list_text(&changed));
  return tfckpt_graph_check(graph, err);
}
