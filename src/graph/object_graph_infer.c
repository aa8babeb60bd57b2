#include "graph/object_graph_infer.h"

#include "codec/wire.h"

enum { ATTRIBUTE_NAME = 1 };

static tfckpt_status new_object(tfckpt_object_graph *graph, uint32_t *id, tfckpt_error *err) {
  *id = (uint32_t)graph->objects.count;
  if (*id >= TFCKPT_OBJECT_GRAPH_MAX_ITEMS / 2)
    return tfckpt_fail(err, TFCKPT_LIMIT, "the keys name too many objects for an object graph");
  if (!tfckpt_object_graph_add_object(graph)) return tfckpt_no_memory(err);
  graph->objects.items[*id].gained = true;
  return TFCKPT_OK;
}

/* Follows a path from the root, making the objects that are not there yet. */
static tfckpt_status reach(tfckpt_object_graph *graph, tfckpt_bytes path, uint32_t *id,
                           tfckpt_error *err) {
  if (!graph->objects.count) TFCKPT_TRY(new_object(graph, id, err));
  for (*id = 0; path.size;) {
    tfckpt_object_edge edge = {.name = tfckpt_path_take(&path), .from = *id};
    uint32_t known = tfckpt_object_graph_step(graph, *id, edge.name);
    if (known != TFCKPT_NONE) {
      *id = graph->edges.items[known].to;
      continue;
    }
    TFCKPT_TRY(tfckpt_object_graph_unescape(graph, &edge.name, err));
    TFCKPT_TRY(new_object(graph, &edge.to, err));
    TFCKPT_TRY(tfckpt_object_graph_link(graph, edge, err));
    *id = edge.to;
  }
  return TFCKPT_OK;
}

static tfckpt_status reach_owner(tfckpt_object_graph *graph, tfckpt_bytes path, uint32_t *id,
                                 tfckpt_error *err) {
  tfckpt_bytes variable, optimizer;
  if (!tfckpt_key_split(path, TFCKPT_SLOT_MARK, &variable, &optimizer))
    return reach(graph, path, id, err);
  tfckpt_object_slot slot = {.name = optimizer};
  if (!tfckpt_key_split(optimizer, "/", &optimizer, &slot.name)) optimizer.size = 0;
  TFCKPT_TRY(reach(graph, variable, &slot.variable, err));
  TFCKPT_TRY(reach(graph, optimizer, &slot.optimizer, err));
  TFCKPT_TRY(new_object(graph, &slot.object, err));
  *id = slot.object;
  TFCKPT_TRY(tfckpt_object_graph_unescape(graph, &slot.name, err));
  return TFCKPT_PUSH(&graph->slots, slot) ? TFCKPT_OK : tfckpt_no_memory(err);
}

/* The fields of an attribute other than its key; no data when memory runs out. */
static tfckpt_bytes describe_attribute(tfckpt_object_graph *graph, tfckpt_bytes name) {
  tfckpt_buffer message = {0};
  tfckpt_bytes kept = {0};
  if (!tfckpt_object_graph_unescape(graph, &name, NULL))
    tfckpt_put_bytes(&message, ATTRIBUTE_NAME, name);
  if (message.size && !message.failed)
    kept =
        tfckpt_span(tfckpt_arena_copy(&graph->arena, message.data, message.size, 1), message.size);
  tfckpt_buffer_free(&message);
  return kept;
}

tfckpt_status tfckpt_object_graph_infer(tfckpt_object_graph *graph, tfckpt_bytes key,
                                        tfckpt_error *err) {
  tfckpt_bytes path, name;
  if (key.size > TFCKPT_OBJECT_PATH_MAX || !tfckpt_is_utf8(key) ||
      !tfckpt_key_split(key, TFCKPT_ATTRIBUTE_MARK, &path, &name))
    return TFCKPT_OK;
  tfckpt_object_attribute attribute = {.message = describe_attribute(graph, name), .key = key};
  if (!attribute.message.data) return tfckpt_no_memory(err);
  TFCKPT_TRY(reach_owner(graph, path, &attribute.object, err));
  /* Sorted keys bring an object's attributes together, unless its path is spelled in two ways. */
  tfckpt_object *owner = &graph->objects.items[attribute.object];
  if (!owner->attribute_count) owner->first_attribute = (uint32_t)graph->attributes.count;
  if (owner->first_attribute + owner->attribute_count != graph->attributes.count) return TFCKPT_OK;
  if (!TFCKPT_PUSH(&graph->attributes, attribute)) return tfckpt_no_memory(err);
  owner->attribute_count++;
  return TFCKPT_OK;
}
