#include "graph/graph.h"

void tfckpt_graph_free(tfckpt_graph *graph) {
  free(graph->nodes.items);
  free(graph->pending.items);
  free(graph->uses);
  tfckpt_map_free(&graph->index_of_name);
  tfckpt_buffer_free(&graph->beside_nodes);
  tfckpt_buffer_free(&graph->meta);
  tfckpt_buffer_free(&graph->model);
  tfckpt_buffer_free(&graph->translation);
  tfckpt_buffer_free(&graph->scratch);
  tfckpt_arena_free(&graph->arena);
}

tfckpt_status tfckpt_graph_check(const tfckpt_graph *graph, tfckpt_error *err) {
  bool failed = graph->failed || graph->beside_nodes.failed || graph->meta.failed ||
                graph->model.failed || graph->scratch.failed;
  return failed ? tfckpt_no_memory(err) : TFCKPT_OK;
}

void *tfckpt_graph_got(tfckpt_graph *graph, void *memory) {
  graph->failed |= !memory;
  return memory;
}

/* Takes ":k" off the end of a reference. */
static int32_t take_port(tfckpt_bytes *reference) {
  int32_t port = 0;
  size_t at = reference->size;
  for (int32_t unit = 1; at && unit < 1000000000; unit *= 10, at--) {
    char digit = reference->data[at - 1];
    if (digit < '0' || digit > '9') break;
    port += (digit - '0') * unit;
  }
  if (at == reference->size || !at || reference->data[at - 1] != ':') return 0;
  reference->size = at - 1;
  return port;
}

tfckpt_edge tfckpt_graph_find(const tfckpt_graph *graph, tfckpt_bytes reference) {
  tfckpt_edge edge = {NULL, take_port(&reference)};
  if (tfckpt_starts_with(reference, "^")) {
    reference = tfckpt_span(reference.data + 1, reference.size - 1);
    edge.port = TFCKPT_CONTROL;
  }
  const size_t *index = tfckpt_map_find(&graph->index_of_name, reference);
  if (index) edge.node = graph->nodes.items[*index];
  return edge;
}

static tfckpt_bytes free_name(tfckpt_graph *graph, tfckpt_bytes base, const char *suffix) {
  tfckpt_buffer *name = &graph->scratch;
  name->size = 0;
  tfckpt_buffer_append(name, base.data, base.size);
  tfckpt_buffer_append(name, suffix, strlen(suffix));
  for (size_t stem = name->size, number = 1;
       !name->failed && tfckpt_map_find(&graph->index_of_name, tfckpt_buffer_bytes(name));) {
    name->size = stem;
    tfckpt_buffer_printf(name, "_%zu", number++);
  }
  return tfckpt_span(tfckpt_arena_string(&graph->arena, tfckpt_buffer_bytes(name)), name->size);
}

tfckpt_node *tfckpt_graph_add(tfckpt_graph *graph, tfckpt_bytes base, const char *suffix,
                              const char *op) {
  tfckpt_bytes name = free_name(graph, base, suffix);
  tfckpt_node *node = TFCKPT_NEW(&graph->arena, tfckpt_node, 1);
  if (!node || !name.data || !TFCKPT_RESERVE(&graph->nodes, 1) ||
      !tfckpt_map_insert(&graph->index_of_name, name, graph->nodes.count)) {
    graph->failed = true;
    return &graph->dummy;
  }
  *node = (tfckpt_node){.name = name, .op = tfckpt_text(op), .edited = true};
  return graph->nodes.items[graph->nodes.count++] = node;
}

void tfckpt_node_feed(tfckpt_graph *graph, tfckpt_node *node, tfckpt_edge edge) {
  if (node->input_count == node->input_room) {
    uint32_t room = TFCKPT_MAX(2 * node->input_room, 2);
    tfckpt_edge *inputs = tfckpt_arena_alloc(&graph->arena, room, sizeof *inputs);
    if (!tfckpt_graph_got(graph, inputs)) return;
    if (node->input_count) memcpy(inputs, node->inputs, node->input_count * sizeof *inputs);
    node->inputs = inputs;
    node->input_room = room;
  }
  uint32_t at = edge.port == TFCKPT_CONTROL ? node->input_count : node->data_count++;
  memmove(node->inputs + at + 1, node->inputs + at, (node->input_count++ - at) * sizeof edge);
  node->inputs[at] = edge;
  node->edited = true;
}

void tfckpt_node_cut(tfckpt_node *node, bool (*gone)(tfckpt_edge edge)) {
  uint32_t count = node->input_count;
  node->input_count = node->data_count = 0;
  for (uint32_t i = 0; i < count; i++) {
    tfckpt_edge edge = node->inputs[i];
    if (gone(edge)) continue;
    node->inputs[node->input_count++] = edge;
    node->data_count += edge.port != TFCKPT_CONTROL;
  }
  node->edited |= node->input_count != count;
}

void tfckpt_graph_link(tfckpt_graph *graph) {
  tfckpt_node **first = graph->nodes.items, **end = first + graph->nodes.count;
  size_t total = 0;
  for (tfckpt_node **node = first; node < end; node++) {
    (*node)->use_count = 0;
    total += (*node)->input_count;
  }
  free(graph->uses);
  tfckpt_use *room = graph->uses = calloc(total + 1, sizeof *room);
  if (!tfckpt_graph_got(graph, room)) return;
  for (tfckpt_node **node = first; node < end; node++)
    for (uint32_t i = 0; !(*node)->removed && i < (*node)->input_count; i++)
      (*node)->inputs[i].node->use_count++;
  for (tfckpt_node **node = first; node < end; node++) {
    (*node)->uses = room;
    room += (*node)->use_count;
    (*node)->use_count = 0;
  }
  for (tfckpt_node **node = first; node < end; node++) {
    for (uint32_t i = 0; !(*node)->removed && i < (*node)->input_count; i++) {
      tfckpt_node *input = (*node)->inputs[i].node;
      if (input->uses) input->uses[input->use_count++] = (tfckpt_use){*node, i};
    }
  }
}

void tfckpt_graph_reach(tfckpt_graph *graph, tfckpt_node *node, uint16_t mark) {
  if (!node || node->marks & mark) return;
  node->marks |= mark;
  graph->failed |= !TFCKPT_PUSH(&graph->pending, node);
}

tfckpt_node *tfckpt_graph_next(tfckpt_graph *graph) {
  return graph->pending.count ? graph->pending.items[--graph->pending.count] : NULL;
}

void tfckpt_graph_reach_ancestors(tfckpt_graph *graph, uint16_t mark) {
  for (tfckpt_node *node; (node = tfckpt_graph_next(graph));)
    for (uint32_t i = 0; i < node->input_count; i++)
      tfckpt_graph_reach(graph, node->inputs[i].node, mark);
}
