#include "graph/meta.h"

#define INIT_SIGNATURE "__saved_model_init_op"
#define MAIN_OP "saved_model_main_op"

enum { INFO_NAME = 1, INFO_SPARSE = 4, INFO_COMPOSITE = 5, COMPONENT = 2, SPARSE_PARTS = 3 };
enum { SAVER_RESTORE_OP = 3, ANY_LIST = 5, MAX_DEPTH = 32 };

static tfckpt_node *node_named(const tfckpt_graph *graph, tfckpt_bytes message, uint32_t number) {
  tfckpt_bytes name = tfckpt_field_of(message, number);
  return name.size ? tfckpt_graph_find(graph, name).node : NULL;
}

static tfckpt_bytes value_of(tfckpt_bytes entry) {
  return tfckpt_field_of(entry, TFCKPT_ENTRY_VALUE);
}

static tfckpt_bytes node_list(const tfckpt_graph *graph, const char *collection) {
  return tfckpt_field_of(tfckpt_entry_in(tfckpt_meta_of(graph), TFCKPT_META_COLLECTION, collection),
                         TFCKPT_NODE_LIST);
}

static void reach_tensor_info(tfckpt_graph *graph, tfckpt_bytes info, uint16_t mark, int depth) {
  tfckpt_graph_reach(graph, node_named(graph, info, INFO_NAME), mark);
  for (uint32_t part = 1; part <= SPARSE_PARTS; part++)
    tfckpt_graph_reach(graph, node_named(graph, tfckpt_field_of(info, INFO_SPARSE), part), mark);
  if (depth == MAX_DEPTH) return;
  TFCKPT_EACH_FIELD(component, tfckpt_field_of(info, INFO_COMPOSITE), COMPONENT) {
    reach_tensor_info(graph, component.bytes, mark, depth + 1);
  }
}

void tfckpt_meta_reach_signatures(tfckpt_graph *graph, tfckpt_side side, uint16_t mark) {
  TFCKPT_EACH_FIELD(signature, tfckpt_meta_of(graph), TFCKPT_META_SIGNATURE) {
    if (tfckpt_is(tfckpt_field_of(signature.bytes, TFCKPT_ENTRY_KEY), INIT_SIGNATURE)) continue;
    TFCKPT_EACH_FIELD(entry, value_of(signature.bytes), side) {
      reach_tensor_info(graph, value_of(entry.bytes), mark, 0);
    }
  }
}

void tfckpt_meta_reach_collection(tfckpt_graph *graph, const char *name, uint16_t mark) {
  TFCKPT_EACH_FIELD(item, node_list(graph, name), TFCKPT_LIST_VALUE) {
    tfckpt_graph_reach(graph, tfckpt_graph_find(graph, item.bytes).node, mark);
  }
}

/* A collection may hold any message, such as a queue runner or the context of a loop, so each of
 * its fields is tried as a name and as a message. Reaches the nodes named, if there is a `mark`,
 * and says whether one of them is removed. */
static bool search_names(tfckpt_graph *graph, tfckpt_bytes bytes, uint16_t mark, int depth) {
  tfckpt_node *node = bytes.size ? tfckpt_graph_find(graph, bytes).node : NULL;
  if (mark) tfckpt_graph_reach(graph, node, mark);
  if (node || depth == MAX_DEPTH) return node && node->removed;
  bool stale = false;
  tfckpt_wire wire = tfckpt_wire_of(bytes);
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);)
    if ((field.tag & 7) == TFCKPT_WIRE_BYTES)
      stale |= search_names(graph, field.bytes, mark, depth + 1);
  return stale && !wire.malformed;
}

/* The node of a collection's item that is a VariableDef; otherwise NULL. */
static tfckpt_node *variable_of(const tfckpt_graph *graph, tfckpt_bytes item) {
  tfckpt_node *node = node_named(graph, item, TFCKPT_VARIABLE_NAME);
  return node && tfckpt_op_is_variable(node->op) ? node : NULL;
}

void tfckpt_meta_each_variable(tfckpt_graph *graph,
                               void (*visit)(tfckpt_graph *graph, tfckpt_node *variable,
                                             tfckpt_bytes definition)) {
  TFCKPT_EACH_FIELD(entry, tfckpt_meta_of(graph), TFCKPT_META_COLLECTION) {
    tfckpt_bytes list = tfckpt_field_of(value_of(entry.bytes), TFCKPT_BYTES_LIST);
    TFCKPT_EACH_FIELD(item, list, TFCKPT_LIST_VALUE) {
      tfckpt_node *variable = variable_of(graph, item.bytes);
      if (variable) visit(graph, variable, item.bytes);
    }
  }
}

void tfckpt_meta_reach_named(tfckpt_graph *graph, uint16_t mark) {
  tfckpt_bytes meta = tfckpt_meta_of(graph);
  search_names(graph, tfckpt_field_of(meta, TFCKPT_META_SAVER), mark, 0);
  TFCKPT_EACH_FIELD(asset, meta, TFCKPT_META_ASSET) search_names(graph, asset.bytes, mark, 0);
  TFCKPT_EACH_FIELD(entry, meta, TFCKPT_META_COLLECTION) {
    tfckpt_bytes collection = value_of(entry.bytes);
    search_names(graph, tfckpt_field_of(collection, TFCKPT_NODE_LIST), mark, 0);
    search_names(graph, tfckpt_field_of(collection, ANY_LIST), mark, 0);
    TFCKPT_EACH_FIELD(item, tfckpt_field_of(collection, TFCKPT_BYTES_LIST), TFCKPT_LIST_VALUE) {
      tfckpt_node *variable = variable_of(graph, item.bytes);
      if (!variable) continue;
      /* Not its initial value, which may be as large as it is, and must be free to go with it. */
      tfckpt_graph_reach(graph, variable, mark);
      tfckpt_graph_reach(graph, node_named(graph, item.bytes, TFCKPT_VARIABLE_INITIALIZER), mark);
      tfckpt_graph_reach(graph, node_named(graph, item.bytes, TFCKPT_VARIABLE_SNAPSHOT), mark);
    }
  }
}

tfckpt_node *tfckpt_meta_restore_op(const tfckpt_graph *graph) {
  return node_named(graph, tfckpt_field_of(tfckpt_meta_of(graph), TFCKPT_META_SAVER),
                    SAVER_RESTORE_OP);
}

/* The signature hides the two collections, and the first of those the second. */
static tfckpt_bytes init_signature(const tfckpt_graph *graph) {
  return tfckpt_entry_in(tfckpt_meta_of(graph), TFCKPT_META_SIGNATURE, INIT_SIGNATURE);
}

static const char *init_collection(const tfckpt_graph *graph) {
  static const char LEGACY[] = "legacy_init_op";
  return !node_list(graph, MAIN_OP).size && node_list(graph, LEGACY).size ? LEGACY : MAIN_OP;
}

tfckpt_node *tfckpt_meta_init_op(const tfckpt_graph *graph) {
  tfckpt_bytes signature = init_signature(graph);
  if (signature.data)
    return node_named(graph, tfckpt_entry_in(signature, TFCKPT_OUTPUTS, INIT_SIGNATURE), INFO_NAME);
  return node_named(graph, node_list(graph, init_collection(graph)), TFCKPT_LIST_VALUE);
}

static void adopt_meta(tfckpt_graph *graph, tfckpt_buffer fields) {
  graph->failed |= graph->meta.failed;
  tfckpt_buffer_free(&graph->meta);
  graph->meta = fields;
}

/* Gives a key of one of the maps the value that is in the scratch buffer. */
static void set_entry(tfckpt_graph *graph, uint32_t number, const char *key) {
  tfckpt_buffer fields = {0};
  tfckpt_put_without(&fields, tfckpt_meta_of(graph), number, key);
  tfckpt_put_entry(&fields, number, tfckpt_text(key), tfckpt_buffer_bytes(&graph->scratch));
  adopt_meta(graph, fields);
}

static void set_node_list(tfckpt_graph *graph, const char *collection, tfckpt_bytes earlier,
                          const tfckpt_node *node) {
  tfckpt_buffer *value = &graph->scratch;
  value->size = 0;
  size_t start = tfckpt_message_begin(value, TFCKPT_NODE_LIST);
  tfckpt_buffer_append(value, earlier.data, earlier.size);
  tfckpt_put_bytes(value, TFCKPT_LIST_VALUE, node->name);
  tfckpt_message_end(value, start);
  set_entry(graph, TFCKPT_META_COLLECTION, collection);
}

void tfckpt_meta_collect(tfckpt_graph *graph, const char *collection, const tfckpt_node *node) {
  set_node_list(graph, collection, node_list(graph, collection), node);
}

void tfckpt_meta_set_init_op(tfckpt_graph *graph, const tfckpt_node *node) {
  tfckpt_bytes signature = init_signature(graph);
  if (!signature.data) {
    set_node_list(graph, init_collection(graph), (tfckpt_bytes){0}, node);
    return;
  }
  tfckpt_buffer info = {0};
  tfckpt_put_without(&info, tfckpt_entry_in(signature, TFCKPT_OUTPUTS, INIT_SIGNATURE), INFO_NAME,
                     NULL);
  tfckpt_put_bytes(&info, INFO_NAME, node->name);
  graph->scratch.size = 0;
  tfckpt_put_without(&graph->scratch, signature, TFCKPT_OUTPUTS, INIT_SIGNATURE);
  tfckpt_put_entry(&graph->scratch, TFCKPT_OUTPUTS, tfckpt_text(INIT_SIGNATURE),
                   tfckpt_buffer_bytes(&info));
  graph->failed |= info.failed;
  tfckpt_buffer_free(&info);
  set_entry(graph, TFCKPT_META_SIGNATURE, INIT_SIGNATURE);
}

void tfckpt_meta_drop_saver(tfckpt_graph *graph) {
  tfckpt_buffer fields = {0};
  tfckpt_put_without(&fields, tfckpt_meta_of(graph), TFCKPT_META_SAVER, NULL);
  adopt_meta(graph, fields);
}

static void put_variable(tfckpt_graph *graph, tfckpt_bytes definition, const tfckpt_node *idle,
                         tfckpt_buffer *out) {
  size_t start = tfckpt_message_begin(out, TFCKPT_LIST_VALUE);
  tfckpt_wire wire = tfckpt_wire_of(definition);
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);) {
    bool initializes = field.tag == TFCKPT_TAG(TFCKPT_VARIABLE_INITIALIZER, BYTES);
    if ((!initializes && field.tag != TFCKPT_TAG(TFCKPT_VARIABLE_INITIAL_VALUE, BYTES)) ||
        !search_names(graph, field.bytes, 0, MAX_DEPTH))
      tfckpt_buffer_append(out, field.whole.data, field.whole.size);
    else if (initializes)
      tfckpt_put_bytes(out, TFCKPT_VARIABLE_INITIALIZER, idle->name);
  }
  tfckpt_message_end(out, start);
}

/* Says whether any item is left. */
static bool put_fresh_items(tfckpt_graph *graph, tfckpt_bytes list, const tfckpt_node *idle,
                            tfckpt_buffer *out) {
  size_t before = out->size;
  TFCKPT_EACH_FIELD(item, list, TFCKPT_LIST_VALUE) {
    const tfckpt_node *variable = variable_of(graph, item.bytes);
    if (variable && !variable->removed) put_variable(graph, item.bytes, idle, out);
    if (!variable && !search_names(graph, item.bytes, 0, 0))
      tfckpt_put_bytes(out, TFCKPT_LIST_VALUE, item.bytes);
  }
  return out->size > before;
}

void tfckpt_meta_drop_stale(tfckpt_graph *graph, const tfckpt_node *idle) {
  tfckpt_buffer fields = {0}, *value = &graph->scratch;
  tfckpt_put_without(&fields, tfckpt_meta_of(graph), TFCKPT_META_COLLECTION, NULL);
  TFCKPT_EACH_FIELD(entry, tfckpt_meta_of(graph), TFCKPT_META_COLLECTION) {
    tfckpt_bytes collection = value_of(entry.bytes);
    uint32_t arm =
        tfckpt_field_of(collection, TFCKPT_NODE_LIST).data ? TFCKPT_NODE_LIST : TFCKPT_BYTES_LIST;
    tfckpt_bytes list = tfckpt_field_of(collection, arm);
    if (!list.size) {
      tfckpt_put_bytes(&fields, TFCKPT_META_COLLECTION, entry.bytes);
      continue;
    }
    value->size = 0;
    tfckpt_put_without(value, collection, arm, NULL);
    size_t start = tfckpt_message_begin(value, arm);
    if (!put_fresh_items(graph, list, idle, value)) continue;
    tfckpt_message_end(value, start);
    tfckpt_put_entry(&fields, TFCKPT_META_COLLECTION,
                     tfckpt_field_of(entry.bytes, TFCKPT_ENTRY_KEY), tfckpt_buffer_bytes(value));
  }
  adopt_meta(graph, fields);
}
