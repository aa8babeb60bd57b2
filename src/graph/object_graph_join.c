/* Only primary edges say that two objects are one. Keras also reaches a layer as "layer-2", which
 * is another layer in a model that has one more Dropout. */
#include "graph/object_graph_join.h"

static void mark_path(tfckpt_object_graph *graph, tfckpt_bytes path) {
  for (uint32_t object = 0, edge; path.size; object = graph->edges.items[edge].to) {
    edge = tfckpt_object_graph_step(graph, object, tfckpt_path_take(&path));
    if (edge == TFCKPT_NONE) return;
    graph->edges.items[edge].primary = true;
  }
}

static void mark_key(tfckpt_object_graph *graph, tfckpt_bytes key) {
  tfckpt_bytes optimizer;
  if (tfckpt_key_split(key, TFCKPT_SLOT_MARK, &key, &optimizer)) mark_path(graph, optimizer);
  mark_path(graph, key);
}

tfckpt_status tfckpt_object_graph_prepare_join(tfckpt_object_graph *graph, tfckpt_error *err) {
  if (!graph->objects.count) return TFCKPT_OK;
  TFCKPT_TRY(tfckpt_object_graph_index(graph, err));
  TFCKPT_TRY(tfckpt_object_graph_find_optimizers(graph, err));
  for (size_t i = 0; i < graph->attributes.count; i++) {
    uint32_t edge = graph->objects.items[graph->attributes.items[i].object].route;
    for (; edge != TFCKPT_NONE && !graph->edges.items[edge].primary;
         edge = graph->objects.items[graph->edges.items[edge].from].route)
      graph->edges.items[edge].primary = true;
  }
  for (size_t i = 0; i < graph->attributes.count; i++)
    mark_key(graph, graph->attributes.items[i].key);
  return TFCKPT_OK;
}

typedef struct joining {
  tfckpt_object_graph *graph;
  const tfckpt_object_graph *other;
  uint32_t *twins; /* for each object of `other`: 1 + the one that it becomes, or 0 */
  uint32_t *queue; /* of those that have a twin */
  size_t tail;
} joining;

static void pair(joining *work, uint32_t object, uint32_t twin) {
  if (work->twins[object]) return;
  work->twins[object] = twin + 1;
  work->queue[work->tail++] = object;
}

static uint32_t twin_of(const joining *work, uint32_t object) {
  return work->twins[object] - 1;
}

static const size_t *find_key(const joining *work, const tfckpt_object_attribute *attribute) {
  return tfckpt_map_find(&work->graph->attribute_of_key, attribute->key);
}

/* All that both graphs have must be paired before anything is added, or an alias that only `other`
 * has would make a second object of it. */
static void pair_common(joining *work) {
  const tfckpt_object_graph *graph = work->graph, *other = work->other;
  pair(work, 0, 0);
  for (size_t i = 0; i < other->attributes.count; i++) {
    const size_t *known = find_key(work, &other->attributes.items[i]);
    if (known)
      pair(work, other->attributes.items[i].object, graph->attributes.items[*known].object);
  }
  for (size_t head = 0; head < work->tail; head++)
    TFCKPT_EACH_EDGE(edge, other, work->queue[head]) {
      uint32_t known = tfckpt_object_graph_find(graph, twin_of(work, edge->from), edge->name);
      if (known != TFCKPT_NONE && (edge->primary || graph->edges.items[known].primary))
        pair(work, edge->to, graph->edges.items[known].to);
    }
}

static tfckpt_status add_objects(joining *work, tfckpt_error *err) {
  tfckpt_object_graph *graph = work->graph;
  for (uint32_t id = 0; id < work->other->objects.count; id++) {
    const tfckpt_object *object = &work->other->objects.items[id];
    bool is_new = !work->twins[id];
    if (is_new && !tfckpt_object_graph_add_object(graph)) return tfckpt_no_memory(err);
    if (is_new) pair(work, id, (uint32_t)graph->objects.count - 1);
    tfckpt_object *twin = &graph->objects.items[twin_of(work, id)];
    twin->gained |= !is_new || object->gained;
    if (is_new || (object->custom_saver && !twin->custom_saver)) {
      twin->message = object->message;
      twin->custom_saver = object->custom_saver;
    }
  }
  return TFCKPT_OK;
}

static tfckpt_status add_edge(joining *work, tfckpt_object_edge edge, tfckpt_error *err) {
  edge.from = twin_of(work, edge.from);
  edge.to = twin_of(work, edge.to);
  uint32_t known = tfckpt_object_graph_find(work->graph, edge.from, edge.name);
  if (known == TFCKPT_NONE) return tfckpt_object_graph_link(work->graph, edge, err);
  tfckpt_object_edge *own = &work->graph->edges.items[known];
  own->primary |= edge.primary;
  if (own->to == edge.to || !own->primary) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "they disagree on which object '%.*s' is",
                     TFCKPT_BYTES_ARGS(edge.name));
}

/* An object's attributes are a run, so only one that has none can gain any. */
static tfckpt_status add_attributes(joining *work, uint32_t id, tfckpt_error *err) {
  tfckpt_object_graph *graph = work->graph;
  const tfckpt_object *object = &work->other->objects.items[id];
  tfckpt_object *twin = &graph->objects.items[twin_of(work, id)];
  bool has_own = twin->attribute_count;
  for (uint32_t i = 0; i < object->attribute_count; i++) {
    tfckpt_object_attribute attribute = work->other->attributes.items[object->first_attribute + i];
    if (find_key(work, &attribute)) continue;
    if (has_own)
      return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "'%.*s' and '%.*s' are values of one object",
                         TFCKPT_BYTES_ARGS(graph->attributes.items[twin->first_attribute].key),
                         TFCKPT_BYTES_ARGS(attribute.key));
    if (!twin->attribute_count++) twin->first_attribute = (uint32_t)graph->attributes.count;
    attribute.object = twin_of(work, id);
    if (!tfckpt_map_insert(&graph->attribute_of_key, attribute.key, graph->attributes.count) ||
        !TFCKPT_PUSH(&graph->attributes, attribute))
      return tfckpt_no_memory(err);
  }
  return TFCKPT_OK;
}

static tfckpt_status join(joining *work, tfckpt_error *err) {
  tfckpt_object_graph *graph = work->graph;
  const tfckpt_object_graph *other = work->other;
  size_t old_count = graph->objects.count;
  pair_common(work);
  TFCKPT_TRY(add_objects(work, err));
  /* Each edge goes in front of its object's others, so this keeps their order. */
  for (size_t i = other->edges.count; i-- > 0;)
    TFCKPT_TRY(add_edge(work, other->edges.items[i], err));
  for (uint32_t id = 0; id < other->objects.count; id++) TFCKPT_TRY(add_attributes(work, id, err));
  for (size_t i = 0; i < other->slots.count; i++) {
    tfckpt_object_slot slot = other->slots.items[i];
    slot.optimizer = twin_of(work, slot.optimizer);
    slot.variable = twin_of(work, slot.variable);
    slot.object = twin_of(work, slot.object);
    if (slot.object >= old_count && !TFCKPT_PUSH(&graph->slots, slot)) return tfckpt_no_memory(err);
  }
  return tfckpt_object_graph_check_size(graph, err);
}

tfckpt_status tfckpt_object_graph_join(tfckpt_object_graph *graph, const tfckpt_object_graph *other,
                                       tfckpt_error *err) {
  if (!other->objects.count) return TFCKPT_OK;
  joining work = {.graph = graph,
                  .other = other,
                  .twins = TFCKPT_NEW(&graph->arena, uint32_t, other->objects.count),
                  .queue = TFCKPT_NEW(&graph->arena, uint32_t, other->objects.count)};
  return work.twins && work.queue ? join(&work, err) : tfckpt_no_memory(err);
}
