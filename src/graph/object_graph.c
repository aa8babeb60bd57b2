/* Reading and writing a TrackableObjectGraph. */
#include "graph/object_graph.h"

#include "codec/wire.h"

enum { GRAPH_NODE = 1 };
enum { NODE_CHILD = 1, NODE_ATTRIBUTE, NODE_SLOT, NODE_SAVER, NODE_HAS_VALUES };
enum { CHILD_ID = 1, CHILD_NAME };
enum { ATTRIBUTE_FULL_NAME = 2, ATTRIBUTE_KEY };
enum { SLOT_VARIABLE = 1, SLOT_NAME, SLOT_ID };

static tfckpt_status check_wire(const tfckpt_wire *wire, tfckpt_error *err) {
  return wire->malformed ? tfckpt_fail(err, TFCKPT_CORRUPT, "it is no valid protobuf") : TFCKPT_OK;
}

static uint32_t id_of(const tfckpt_field *field) {
  return (uint32_t)TFCKPT_MIN(field->value, TFCKPT_NONE);
}

static tfckpt_status parse_edge(tfckpt_object_graph *graph, uint32_t id, tfckpt_bytes message,
                                tfckpt_error *err) {
  tfckpt_object_edge edge = {.name = tfckpt_text(""), .from = id, .next = TFCKPT_NONE};
  tfckpt_wire wire = tfckpt_wire_of(message);
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);) {
    if (field.tag == TFCKPT_TAG(CHILD_ID, VARINT)) edge.to = id_of(&field);
    if (field.tag == TFCKPT_TAG(CHILD_NAME, BYTES)) edge.name = field.bytes;
  }
  uint32_t index = (uint32_t)graph->edges.count, *first = &graph->objects.items[id].first_edge;
  *(*first == TFCKPT_NONE ? first : &graph->edges.items[index - 1].next) = index;
  return TFCKPT_PUSH(&graph->edges, edge) ? check_wire(&wire, err) : tfckpt_no_memory(err);
}

static tfckpt_status parse_attribute(tfckpt_object_graph *graph, uint32_t id, tfckpt_bytes message,
                                     tfckpt_error *err) {
  tfckpt_object_attribute attribute = {.message = message, .object = id};
  tfckpt_wire wire = tfckpt_wire_of(message);
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);) {
    if (field.tag == TFCKPT_TAG(ATTRIBUTE_FULL_NAME, BYTES)) attribute.full_name = field.bytes;
    if (field.tag == TFCKPT_TAG(ATTRIBUTE_KEY, BYTES)) attribute.key = field.bytes;
  }
  TFCKPT_TRY(check_wire(&wire, err));
  size_t index = graph->attributes.count, *known = &index;
  if (attribute.key.size) known = tfckpt_map_insert(&graph->attribute_of_key, attribute.key, index);
  if (!known || !TFCKPT_PUSH(&graph->attributes, attribute)) return tfckpt_no_memory(err);
  if (*known != index)
    return tfckpt_fail(err, TFCKPT_CORRUPT, "it lists the key '%.*s' twice",
                       TFCKPT_BYTES_ARGS(attribute.key));
  graph->objects.items[id].attribute_count++;
  return TFCKPT_OK;
}

static tfckpt_status parse_slot(tfckpt_object_graph *graph, uint32_t id, tfckpt_bytes message,
                                tfckpt_error *err) {
  tfckpt_object_slot slot = {.optimizer = id};
  tfckpt_wire wire = tfckpt_wire_of(message);
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);) {
    if (field.tag == TFCKPT_TAG(SLOT_VARIABLE, VARINT)) slot.variable = id_of(&field);
    if (field.tag == TFCKPT_TAG(SLOT_NAME, BYTES)) slot.name = field.bytes;
    if (field.tag == TFCKPT_TAG(SLOT_ID, VARINT)) slot.object = id_of(&field);
  }
  graph->objects.items[id].slot_count++;
  return TFCKPT_PUSH(&graph->slots, slot) ? check_wire(&wire, err) : tfckpt_no_memory(err);
}

bool tfckpt_object_graph_add_object(tfckpt_object_graph *graph) {
  tfckpt_object object = {.first_edge = TFCKPT_NONE,
                          .first_attribute = (uint32_t)graph->attributes.count,
                          .first_slot = (uint32_t)graph->slots.count,
                          .slot = TFCKPT_NONE,
                          .route = TFCKPT_NONE};
  return TFCKPT_PUSH(&graph->objects, object);
}

tfckpt_status tfckpt_object_graph_check_size(const tfckpt_object_graph *graph, tfckpt_error *err) {
  if (graph->objects.count + graph->edges.count + graph->attributes.count + graph->slots.count <=
      TFCKPT_OBJECT_GRAPH_MAX_ITEMS)
    return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_LIMIT, "it has more than %" PRIu64 " nodes, edges and keys",
                     TFCKPT_OBJECT_GRAPH_MAX_ITEMS);
}

static tfckpt_status parse_object(tfckpt_object_graph *graph, tfckpt_bytes message,
                                  tfckpt_error *err) {
  uint32_t id = (uint32_t)graph->objects.count;
  if (!tfckpt_object_graph_add_object(graph)) return tfckpt_no_memory(err);
  graph->objects.items[id].message = message;
  TFCKPT_TRY(tfckpt_object_graph_check_size(graph, err));
  tfckpt_wire wire = tfckpt_wire_of(message);
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);) {
    tfckpt_status st = TFCKPT_OK;
    switch (field.tag) {
      case TFCKPT_TAG(NODE_CHILD, BYTES): st = parse_edge(graph, id, field.bytes, err); break;
      case TFCKPT_TAG(NODE_ATTRIBUTE, BYTES):
        st = parse_attribute(graph, id, field.bytes, err);
        break;
      case TFCKPT_TAG(NODE_SLOT, BYTES): st = parse_slot(graph, id, field.bytes, err); break;
      case TFCKPT_TAG(NODE_SAVER, BYTES):
        graph->objects.items[id].custom_saver = field.bytes.size > 0;
        break;
      default: break;
    }
    TFCKPT_TRY(st ? st : tfckpt_object_graph_check_size(graph, err));
  }
  return check_wire(&wire, err);
}

static tfckpt_status resolve_ids(tfckpt_object_graph *graph, tfckpt_error *err) {
  size_t count = graph->objects.count;
  bool valid = true;
  for (size_t i = 0; i < graph->edges.count; i++) valid &= graph->edges.items[i].to < count;
  for (uint32_t i = 0; valid && i < graph->slots.count; i++) {
    const tfckpt_object_slot *slot = &graph->slots.items[i];
    valid = slot->variable < count && slot->object < count;
    if (valid) graph->objects.items[slot->object].slot = i;
  }
  return valid ? TFCKPT_OK : tfckpt_fail(err, TFCKPT_CORRUPT, "it refers to a node that it lacks");
}

tfckpt_status tfckpt_object_graph_parse(tfckpt_object_graph *graph, tfckpt_bytes bytes,
                                        tfckpt_error *err) {
  tfckpt_wire wire = tfckpt_wire_of(bytes);
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);)
    if (field.tag == TFCKPT_TAG(GRAPH_NODE, BYTES))
      TFCKPT_TRY(parse_object(graph, field.bytes, err));
  TFCKPT_TRY(check_wire(&wire, err));
  if (!graph->objects.count) return tfckpt_fail(err, TFCKPT_CORRUPT, "it has no root");
  return resolve_ids(graph, err);
}

static int compare_slots(const void *a, const void *b) {
  const tfckpt_object_slot *first = a, *second = b;
  int order = TFCKPT_COMPARE(first->optimizer, second->optimizer);
  return order ? order : TFCKPT_COMPARE(first->object, second->object);
}

void tfckpt_object_graph_group_slots(tfckpt_object_graph *graph) {
  tfckpt_object_slot *slots = graph->slots.items;
  tfckpt_sort(slots, graph->slots.count, sizeof *slots, compare_slots);
  for (uint32_t i = 0; i < graph->slots.count; i++) {
    tfckpt_object *optimizer = &graph->objects.items[slots[i].optimizer];
    if (!i || slots[i - 1].optimizer != slots[i].optimizer) optimizer->first_slot = i;
    optimizer->slot_count = i + 1 - optimizer->first_slot;
  }
}

void tfckpt_object_graph_free(tfckpt_object_graph *graph) {
  free(graph->objects.items);
  free(graph->edges.items);
  free(graph->attributes.items);
  free(graph->slots.items);
  tfckpt_map_free(&graph->attribute_of_key);
  tfckpt_map_free(&graph->edge_of_name);
  tfckpt_arena_free(&graph->arena);
  *graph = (tfckpt_object_graph){0};
}

uint32_t tfckpt_object_graph_attribute(const tfckpt_object_graph *graph, tfckpt_bytes tensor) {
  enum { LONGEST_SUFFIX = 32 };
  const size_t *found = tfckpt_map_find(&graph->attribute_of_key, tensor);
  tfckpt_bytes path, name;
  if (!found && tfckpt_key_split(tensor, TFCKPT_ATTRIBUTE_MARK, &path, &name))
    for (size_t cut = 1; !found && cut < name.size && cut <= LONGEST_SUFFIX; cut++)
      found =
          tfckpt_map_find(&graph->attribute_of_key, tfckpt_span(tensor.data, tensor.size - cut));
  return found ? (uint32_t)*found : TFCKPT_NONE;
}

/* Copies the length-delimited fields of a message that are numbered outside [first, last], and all
 * fields of other types. */
static void put_other_fields(tfckpt_buffer *out, tfckpt_bytes message, uint32_t first,
                             uint32_t last) {
  tfckpt_wire wire = tfckpt_wire_of(message);
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);) {
    uint32_t number = field.tag >> 3;
    if (number < first || number > last || field.tag != TFCKPT_TAG(number, BYTES))
      tfckpt_buffer_append(out, field.whole.data, field.whole.size);
  }
}

static void put_attribute(tfckpt_buffer *out, const tfckpt_object_attribute *attribute) {
  size_t start = tfckpt_message_begin(out, NODE_ATTRIBUTE);
  put_other_fields(out, attribute->message, ATTRIBUTE_KEY, ATTRIBUTE_KEY);
  tfckpt_put_bytes(out, ATTRIBUTE_KEY,
                   attribute->new_key.data ? attribute->new_key : attribute->key);
  tfckpt_message_end(out, start);
}

static void put_slot(tfckpt_buffer *out, const tfckpt_object_slot *slot) {
  size_t start = tfckpt_message_begin(out, NODE_SLOT);
  tfckpt_put_number_unless_zero(out, SLOT_VARIABLE, slot->variable);
  tfckpt_put_bytes(out, SLOT_NAME, slot->name);
  tfckpt_put_number_unless_zero(out, SLOT_ID, slot->object);
  tfckpt_message_end(out, start);
}

/* Of two edges to one object, the first that the program has decides what the object loads into. */
static void put_edges(tfckpt_buffer *out, const tfckpt_object_graph *graph, uint32_t id,
                      bool late) {
  TFCKPT_EACH_EDGE(edge, graph, id) {
    if (edge->late != late) continue;
    size_t start = tfckpt_message_begin(out, NODE_CHILD);
    tfckpt_put_number_unless_zero(out, CHILD_ID, edge->to);
    tfckpt_put_bytes(out, CHILD_NAME, edge->name);
    tfckpt_message_end(out, start);
  }
}

static void put_object(tfckpt_buffer *out, const tfckpt_object_graph *graph, uint32_t id) {
  const tfckpt_object *object = &graph->objects.items[id];
  size_t object_start = tfckpt_message_begin(out, GRAPH_NODE);
  put_edges(out, graph, id, false);
  put_edges(out, graph, id, true);
  for (uint32_t i = 0; i < object->attribute_count; i++)
    if (!graph->attributes.items[object->first_attribute + i].dropped)
      put_attribute(out, &graph->attributes.items[object->first_attribute + i]);
  for (uint32_t i = 0; i < object->slot_count; i++)
    if (!graph->slots.items[object->first_slot + i].cut)
      put_slot(out, &graph->slots.items[object->first_slot + i]);
  put_other_fields(out, object->message, NODE_CHILD, NODE_SLOT);
  /* TensorFlow waits for a child that the program has yet to make only if this says "true". It is
   * merged over what the object said, and to say it needlessly does no harm. */
  if (object->gained) tfckpt_put_bytes(out, NODE_HAS_VALUES, tfckpt_text("\x08\x01"));
  tfckpt_message_end(out, object_start);
}

tfckpt_status tfckpt_object_graph_write(const tfckpt_object_graph *graph, tfckpt_buffer *out,
                                        tfckpt_error *err) {
  for (uint32_t id = 0; id < graph->objects.count; id++) put_object(out, graph, id);
  return tfckpt_buffer_check(out, err);
}
