/* Removing objects. TensorFlow's asserts pass for a program that lacks an object only if no edge
 * leads to it, and must fail for one that has it. */
#include "graph/object_graph.h"

void tfckpt_object_graph_release_weights(tfckpt_object_graph *graph) {
  const tfckpt_object *objects = graph->objects.items;
  for (size_t i = 0; i < graph->edges.count; i++) {
    tfckpt_object_edge *edge = &graph->edges.items[i];
    bool from_model = !edge->from || objects[edge->from].route != TFCKPT_NONE;
    bool to_model = !edge->to || objects[edge->to].route != TFCKPT_NONE;
    if (to_model && !from_model) edge->cut = true;
  }
}

/* A search up from the objects that hold values. */
typedef struct ascent {
  const tfckpt_object_graph *graph;
  uint32_t *first_in, *next_in; /* lists of the edges that enter each object, counted from 1 */
  uint32_t *queue;
  size_t tail;
  bool *found;
} ascent;

static void reach(ascent *up, uint32_t object) {
  if (!up->found[object]) up->queue[up->tail++] = object;
  up->found[object] = true;
}

/* Marks the objects that are needed to reach a value, as the graph was read or as it is now. */
static void find_needed(ascent *up, bool now, bool *needed) {
  const tfckpt_object_graph *graph = up->graph;
  up->found = needed;
  up->tail = 0;
  for (size_t i = 0; i < graph->attributes.count; i++)
    if (!now || !graph->attributes.items[i].dropped) reach(up, graph->attributes.items[i].object);
  for (uint32_t id = 0; id < graph->objects.count; id++)
    if (graph->objects.items[id].custom_saver) reach(up, id);
  for (size_t head = 0; head < up->tail; head++) {
    uint32_t object = up->queue[head], slot = graph->objects.items[object].slot;
    if (slot != TFCKPT_NONE) {
      reach(up, graph->slots.items[slot].optimizer);
      reach(up, graph->slots.items[slot].variable);
    }
    for (uint32_t in = up->first_in[object]; in; in = up->next_in[in - 1])
      if (!now || !graph->edges.items[in - 1].cut) reach(up, graph->edges.items[in - 1].from);
  }
}

tfckpt_status tfckpt_object_graph_prune(tfckpt_object_graph *graph, tfckpt_error *err) {
  size_t count = graph->objects.count;
  tfckpt_arena *arena = &graph->arena;
  ascent up = {.graph = graph,
               .first_in = TFCKPT_NEW(arena, uint32_t, count),
               .next_in = TFCKPT_NEW(arena, uint32_t, graph->edges.count),
               .queue = TFCKPT_NEW(arena, uint32_t, count)};
  bool *was = TFCKPT_NEW(arena, bool, count), *is = TFCKPT_NEW(arena, bool, count);
  if (!up.first_in || !up.next_in || !up.queue || !was || !is) return tfckpt_no_memory(err);
  for (uint32_t i = 0; i < graph->edges.count; i++) {
    up.next_in[i] = up.first_in[graph->edges.items[i].to];
    up.first_in[graph->edges.items[i].to] = i + 1;
  }
  find_needed(&up, false, was);
  find_needed(&up, true, is);
  for (size_t i = 0; i < graph->edges.count; i++) {
    tfckpt_object_edge *edge = &graph->edges.items[i];
    edge->cut |= (was[edge->to] && !is[edge->to]) || (was[edge->from] && !is[edge->from]);
  }
  for (size_t i = 0; i < graph->slots.count; i++)
    graph->slots.items[i].cut = !is[graph->slots.items[i].object];
  return TFCKPT_OK;
}
