/* From a file to nodes and edges. */
#include "graph/encoding.h"
#include "graph/graph.h"

enum { INFO_TAG = 4 }; /* in a MetaInfoDef */

static tfckpt_status fail_malformed(const tfckpt_graph *graph, const tfckpt_wire *wire,
                                    tfckpt_error *err) {
  return tfckpt_fail(err, TFCKPT_CORRUPT,
                     "damaged or truncated: the field at byte %td of %" PRIu64 " is malformed",
                     wire->at - graph->binary.memory, graph->binary.size);
}

static tfckpt_status add_node(tfckpt_graph *graph, tfckpt_bytes message, tfckpt_error *err) {
  tfckpt_node *node = TFCKPT_NEW(&graph->arena, tfckpt_node, 1);
  if (!node || !TFCKPT_PUSH(&graph->nodes, node)) return tfckpt_no_memory(err);
  node->fields = message;
  node->name = node->op = tfckpt_text("");
  tfckpt_wire wire = tfckpt_wire_of(message);
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);) {
    if (field.tag == TFCKPT_TAG(TFCKPT_NODE_NAME, BYTES)) node->name = field.bytes;
    if (field.tag == TFCKPT_TAG(TFCKPT_NODE_OP, BYTES)) node->op = field.bytes;
    node->input_room += field.tag == TFCKPT_TAG(TFCKPT_NODE_INPUT, BYTES);
  }
  if (wire.malformed) return fail_malformed(graph, &wire, err);
  tfckpt_status st = tfckpt_name_check(node->name, err);
  return tfckpt_context(err, st, "node '%.*s'", TFCKPT_BYTES_ARGS(node->name));
}

static tfckpt_status index_names(tfckpt_graph *graph, tfckpt_error *err) {
  if (!tfckpt_map_reserve(&graph->index_of_name, graph->nodes.count)) return tfckpt_no_memory(err);
  for (size_t i = 0; i < graph->nodes.count; i++) {
    tfckpt_bytes name = graph->nodes.items[i]->name;
    const size_t *index = tfckpt_map_insert(&graph->index_of_name, name, i);
    if (!index) return tfckpt_no_memory(err);
    if (*index != i)
      return tfckpt_fail(err, TFCKPT_CORRUPT, "two nodes are named '%.*s'",
                         TFCKPT_BYTES_ARGS(name));
  }
  return TFCKPT_OK;
}

/* Most inputs were made just before their user, and those are in cache where the index is not. */
static tfckpt_edge find_input(const tfckpt_graph *graph, size_t user, tfckpt_bytes reference) {
  enum { NEARBY = 3 };
  for (size_t back = 1; back <= TFCKPT_MIN(user, NEARBY); back++) {
    tfckpt_node *node = graph->nodes.items[user - back];
    if (tfckpt_bytes_equal(node->name, reference)) return tfckpt_output_of(node);
  }
  return tfckpt_graph_find(graph, reference);
}

static tfckpt_status connect(tfckpt_graph *graph, size_t index, tfckpt_error *err) {
  tfckpt_node *node = graph->nodes.items[index];
  if (!node->input_room) return TFCKPT_OK;
  if (!(node->inputs = TFCKPT_NEW(&graph->arena, tfckpt_edge, node->input_room)))
    return tfckpt_no_memory(err);
  TFCKPT_EACH_FIELD(input, node->fields, TFCKPT_NODE_INPUT) {
    tfckpt_edge edge = find_input(graph, index, input.bytes);
    bool is_data = edge.port != TFCKPT_CONTROL;
    if (!edge.node || (is_data && node->data_count != node->input_count))
      return tfckpt_fail(err, TFCKPT_CORRUPT, "node '%.*s' has the input '%.*s', which %s",
                         TFCKPT_BYTES_ARGS(node->name), TFCKPT_BYTES_ARGS(input.bytes),
                         edge.node ? "comes after a control input" : "is not in the graph");
    node->inputs[node->input_count++] = edge;
    node->data_count += is_data;
    if (node->input_count == node->input_room) break;
  }
  return TFCKPT_OK;
}

typedef tfckpt_status (*part_reader)(tfckpt_graph *graph, tfckpt_bytes part, tfckpt_error *err);

/* Hands each field of that number to `read`, if there is one, and copies the others to `rest`. */
static tfckpt_status split(tfckpt_graph *graph, tfckpt_bytes message, uint32_t number,
                           part_reader read, tfckpt_buffer *rest, tfckpt_error *err) {
  tfckpt_wire wire = tfckpt_wire_of(message);
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);) {
    if (field.tag != TFCKPT_TAG(number, BYTES))
      tfckpt_buffer_append(rest, field.whole.data, field.whole.size);
    else if (read)
      TFCKPT_TRY(read(graph, field.bytes, err));
  }
  return wire.malformed ? fail_malformed(graph, &wire, err) : TFCKPT_OK;
}

static tfckpt_status add_nodes(tfckpt_graph *graph, tfckpt_bytes message, tfckpt_error *err) {
  return split(graph, message, TFCKPT_NODE_FIELD, add_node, &graph->beside_nodes, err);
}

/* Whether the meta graph has these tags and no others. Lists its own in `listing`. */
static bool has_tags(tfckpt_bytes meta, tfckpt_names tags, tfckpt_buffer *listing) {
  size_t count = 0, matched = 0;
  TFCKPT_EACH_FIELD(tag, tfckpt_field_of(meta, TFCKPT_META_INFO), INFO_TAG) {
    const char *separator = count++ ? "," : listing->size ? " or " : "";
    tfckpt_buffer_printf(listing, "%s%.*s", separator, TFCKPT_BYTES_ARGS(tag.bytes));
    for (size_t i = 0; i < tags.count; i++) matched += tfckpt_is(tag.bytes, tags.items[i]);
  }
  return count == tags.count && matched == count;
}

static tfckpt_status choose_meta_graph(tfckpt_graph *graph, tfckpt_bytes model, tfckpt_names tags,
                                       tfckpt_bytes *out, tfckpt_error *err) {
  size_t found = 0;
  TFCKPT_TRY(split(graph, model, TFCKPT_INNER_GRAPH_FIELD, NULL, &graph->model, err));
  TFCKPT_EACH_FIELD(meta, model, TFCKPT_INNER_GRAPH_FIELD) {
    if ((has_tags(meta.bytes, tags, &graph->scratch) || !tags.count) && !found++) *out = meta.bytes;
  }
  if (found == 1) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "%s; choose one with --tags (tags=): %.300s",
                     found ? "it has several meta graphs" : "no meta graph has just those tags",
                     tfckpt_buffer_text(&graph->scratch));
}

static tfckpt_status load(tfckpt_graph *graph, tfckpt_file *file, tfckpt_bytes *out,
                          tfckpt_error *err) {
  tfckpt_graph_encoding encoding;
  TFCKPT_TRY(tfckpt_graph_identify(file, &encoding, err));
  graph->kind = encoding.kind;
  if (!encoding.is_text) {
    const uint8_t *bytes;
    TFCKPT_TRY(tfckpt_file_view(file, 0, file->size, &graph->arena, &bytes, err));
    *out = tfckpt_span(bytes, file->size);
    return TFCKPT_OK;
  }
  tfckpt_text_loss loss;
  TFCKPT_TRY(tfckpt_graph_text_to_wire(file, encoding.kind, &graph->translation, &loss, err));
  *out = tfckpt_buffer_bytes(&graph->translation);
  if (!loss.line) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                     "line %zu: '%s' is not known, so it cannot be carried into a binary graph; "
                     "save the graph in binary form",
                     loss.line, loss.name);
}

tfckpt_status tfckpt_graph_read(tfckpt_graph *graph, tfckpt_file *file, tfckpt_names tags,
                                tfckpt_error *err) {
  tfckpt_bytes message;
  TFCKPT_TRY(load(graph, file, &message, err));
  graph->binary = tfckpt_memory_file("<graph>", message.data, message.size);
  if (graph->kind == TFCKPT_SAVED_MODEL)
    TFCKPT_TRY(choose_meta_graph(graph, message, tags, &message, err));
  else if (tags.count)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "it is no SavedModel, so it has no tags");
  TFCKPT_TRY(graph->kind == TFCKPT_GRAPH_DEF
                 ? add_nodes(graph, message, err)
                 : split(graph, message, TFCKPT_INNER_GRAPH_FIELD, add_nodes, &graph->meta, err));
  if (!graph->nodes.count) return tfckpt_fail(err, TFCKPT_CORRUPT, "the graph has no nodes");
  TFCKPT_TRY(index_names(graph, err));
  for (size_t i = 0; i < graph->nodes.count; i++) TFCKPT_TRY(connect(graph, i, err));
  tfckpt_graph_link(graph);
  return tfckpt_graph_check(graph, err);
}
