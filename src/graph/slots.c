/* Every optimizer names a slot "VARIABLE/NAME", and writes to it from a node in the name scope
 * "update_VARIABLE". A weight can have such a name, but never both. */
#include "graph/slots.h"

#include "graph/meta.h"
#include "graph/object_graph.h"

#define UPDATE_SCOPE "/update_"

static bool op_has(const tfckpt_node *node, const char *word) {
  return memmem(node->op.data, node->op.size, word, strlen(word));
}

/* How many of a node's first inputs it may write to. */
static uint32_t written_inputs(const tfckpt_node *node) {
  if (op_has(node, "Apply")) return node->data_count;
  return node->data_count && (op_has(node, "Assign") || op_has(node, "Scatter"));
}

/* The variable in whose update scope a node is, or NULL. */
static const tfckpt_node *updated_by(const tfckpt_graph *graph, const tfckpt_node *node) {
  tfckpt_bytes scope, own;
  if (!tfckpt_key_split(node->name, "/", &scope, &own)) return NULL;
  const char *name = memmem(scope.data, scope.size, UPDATE_SCOPE, strlen(UPDATE_SCOPE));
  if (!name) return NULL;
  name += strlen(UPDATE_SCOPE);
  const tfckpt_node *variable =
      tfckpt_graph_find(graph, tfckpt_span(name, (size_t)(scope.data + scope.size - name))).node;
  return variable && tfckpt_op_is_variable(variable->op) ? variable : NULL;
}

/* The scopes that the optimizer was made in may come first. */
static bool is_named_after(const tfckpt_node *slot, const tfckpt_node *variable) {
  tfckpt_bytes scope, own, name = variable->name;
  if (!tfckpt_key_split(slot->name, "/", &scope, &own) || scope.size < name.size) return false;
  size_t outer = scope.size - name.size;
  return (!outer || scope.data[outer - 1] == '/') &&
         tfckpt_bytes_equal(tfckpt_span(scope.data + outer, name.size), name);
}

/* A part of a partitioned variable is saved under the key of the whole. */
static void keep_key(tfckpt_graph *graph, tfckpt_node *variable, tfckpt_bytes definition) {
  tfckpt_bytes key =
      tfckpt_field_of(tfckpt_field_of(definition, TFCKPT_VARIABLE_SLICE_INFO), TFCKPT_SLICE_KEY);
  if (key.size)
    variable->state =
        tfckpt_graph_got(graph, tfckpt_arena_copy(&graph->arena, &key, 1, sizeof key));
}

static tfckpt_bytes key_of(const tfckpt_node *variable) {
  return variable->state ? *(const tfckpt_bytes *)variable->state : variable->name;
}

void tfckpt_graph_each_slot(tfckpt_graph *graph,
                            void (*visit)(void *context, tfckpt_bytes slot, tfckpt_bytes variable),
                            void *context) {
  tfckpt_meta_each_variable(graph, keep_key);
  for (size_t i = 0; !graph->failed && i < graph->nodes.count; i++) {
    const tfckpt_node *node = graph->nodes.items[i];
    uint32_t written = written_inputs(node);
    const tfckpt_node *variable = written ? updated_by(graph, node) : NULL;
    for (uint32_t j = 0; variable && j < written; j++) {
      const tfckpt_node *slot = node->inputs[j].node;
      if (tfckpt_op_is_variable(slot->op) && is_named_after(slot, variable))
        visit(context, key_of(slot), key_of(variable));
    }
  }
}
