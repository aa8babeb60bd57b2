/* The graph records no classes, so an optimizer shows only by its shape. In doubt, an object is
 * none: to keep some optimizer state costs bytes, but to drop a weight costs the model. */
#include "graph/object_graph.h"

/* Two children that together mark an optimizer. Common words also need a telling name above. */
static const struct {
  const char *first, *second;
  bool needs_name;
} SIGNS[] = {
    {"_iterations", "_variables", false},  /* Keras 3, and Keras 2.11 on */
    {"iterations", "_variables", false},   /* early Keras 3 */
    {"_iterations", "_index_dict", false}, /* Keras 2.9's experimental ones */
    {"iter", "decay", true},               /* older Keras, with no slots yet */
    {"current_loss_scale", "good_steps", false},
    {"m", "v", true}, /* Sonnet, from here on */
    {"mom", "ms", true},
    {"accumulated_momentum", "accumulated_momentum", true},
};

uint32_t tfckpt_object_graph_child(const tfckpt_object_graph *graph, uint32_t object,
                                   const char *name) {
  tfckpt_bytes wanted = tfckpt_text(name);
  TFCKPT_EACH_EDGE(edge, graph, object) {
    if (tfckpt_bytes_equal(edge->name, wanted)) return edge->to;
  }
  return TFCKPT_NONE;
}

static bool names_an_optimizer(tfckpt_bytes name) {
  return tfckpt_ends_with(name, "optimizer") || tfckpt_starts_with(name, "optimizer") ||
         tfckpt_ends_with(name, "_opt") || tfckpt_starts_with(name, "opt_") ||
         tfckpt_bytes_equal(name, tfckpt_text("opt"));
}

static bool is_optimizer(const tfckpt_object_graph *graph, uint32_t object, bool named) {
  if (graph->objects.items[object].slot_count) return true;
  for (size_t i = 0; i < TFCKPT_COUNT(SIGNS); i++)
    if ((named || !SIGNS[i].needs_name) &&
        tfckpt_object_graph_child(graph, object, SIGNS[i].first) != TFCKPT_NONE &&
        tfckpt_object_graph_child(graph, object, SIGNS[i].second) != TFCKPT_NONE)
      return true;
  return false;
}

/* A breadth-first search, which visits each object once over all its runs. */
typedef struct search {
  tfckpt_object_graph *graph;
  uint32_t *queue;
  bool *seen;
  size_t head, tail;
} search;

static bool discover(search *walk, uint32_t object) {
  if (walk->seen[object]) return false;
  walk->seen[object] = true;
  walk->queue[walk->tail++] = object;
  return true;
}

static void spread_outside_optimizers(search *walk, bool routes) {
  tfckpt_object_graph *graph = walk->graph;
  for (; walk->head < walk->tail; walk->head++)
    TFCKPT_EACH_EDGE(edge, graph, walk->queue[walk->head]) {
      tfckpt_object *child = &graph->objects.items[edge->to];
      if (!child->optimizer && discover(walk, edge->to) && routes)
        child->route = (uint32_t)(edge - graph->edges.items);
    }
}

static void mark_optimizers(tfckpt_object_graph *graph) {
  tfckpt_object *objects = graph->objects.items;
  for (size_t i = 0; i < graph->edges.count; i++)
    if (names_an_optimizer(graph->edges.items[i].name))
      objects[graph->edges.items[i].to].optimizer = true;
  for (uint32_t id = 0; id < graph->objects.count; id++)
    objects[id].optimizer = id && is_optimizer(graph, id, objects[id].optimizer);
}

static void mark_state(search *walk) {
  tfckpt_object_graph *graph = walk->graph;
  tfckpt_object *objects = graph->objects.items;
  discover(walk, 0);
  spread_outside_optimizers(walk, true);
  /* What an optimizer trains is a weight, even if the model itself was not saved. */
  for (uint32_t id = 0; id < graph->objects.count; id++) {
    if (!objects[id].optimizer) continue;
    uint32_t trained = tfckpt_object_graph_child(graph, id, TFCKPT_KERAS_WEIGHTS);
    if (trained != TFCKPT_NONE) discover(walk, trained);
  }
  spread_outside_optimizers(walk, false);

  size_t first_state = walk->tail;
  for (uint32_t id = 0; id < graph->objects.count; id++)
    if (objects[id].optimizer || objects[id].slot != TFCKPT_NONE) discover(walk, id);
  spread_outside_optimizers(walk, false);
  for (size_t i = first_state; i < walk->tail; i++) objects[walk->queue[i]].state = true;
}

tfckpt_status tfckpt_object_graph_find_optimizers(tfckpt_object_graph *graph, tfckpt_error *err) {
  search walk = {.graph = graph,
                 .queue = TFCKPT_NEW(&graph->arena, uint32_t, graph->objects.count),
                 .seen = TFCKPT_NEW(&graph->arena, bool, graph->objects.count)};
  if (!walk.queue || !walk.seen) return tfckpt_no_memory(err);
  mark_optimizers(graph);
  mark_state(&walk);
  return TFCKPT_OK;
}
