/* Reading and changing what a node holds beside its edges. */
#ifndef TFCKPT_GRAPH_ATTRS_H
#define TFCKPT_GRAPH_ATTRS_H

#include "graph/graph.h"
#include "source/stored.h"

/* TensorFlow checks it on import, so it must go from a node whose outputs change. */
#define TFCKPT_OUTPUT_SHAPES "_output_shapes"

/* The AttrValue of that name. */
static inline tfckpt_bytes tfckpt_attr(const tfckpt_node *node, const char *name) {
  return tfckpt_entry_in(node->fields, TFCKPT_NODE_ATTR, name);
}

/* An integer or a dtype. */
int64_t tfckpt_attr_number(const tfckpt_node *node, const char *name, int64_t otherwise);

static inline tfckpt_dtype tfckpt_attr_dtype(const tfckpt_node *node, const char *name,
                                             tfckpt_dtype otherwise) {
  return tfckpt_dtype_from_wire((uint64_t)tfckpt_attr_number(node, name, otherwise));
}

/* An empty `value` removes the attribute. */
void tfckpt_attr_set(tfckpt_graph *graph, tfckpt_node *node, const char *name, tfckpt_bytes value);

/* `arm` is TFCKPT_ATTR_INT or TFCKPT_ATTR_TYPE. */
void tfckpt_attr_set_number(tfckpt_graph *graph, tfckpt_node *node, const char *name, uint32_t arm,
                            uint64_t number);
void tfckpt_attr_set_dtypes(tfckpt_graph *graph, tfckpt_node *node, const char *name,
                            const uint64_t *dtypes, size_t count);

static inline void tfckpt_attr_set_dtype(tfckpt_graph *graph, tfckpt_node *node, const char *name,
                                         tfckpt_dtype dtype) {
  tfckpt_attr_set_number(graph, node, name, TFCKPT_ATTR_TYPE, dtype);
}

/* Removes what the node says of the shapes and types of its outputs. */
void tfckpt_node_forget_outputs(tfckpt_graph *graph, tfckpt_node *node);

void tfckpt_node_clear_device(tfckpt_graph *graph, tfckpt_node *node);

/* Gives a node another op. It loses its device and its attributes, but for the shapes of its
 * outputs if those stay the same. */
void tfckpt_node_recast(tfckpt_graph *graph, tfckpt_node *node, const char *op, bool same_outputs);

/* ---- Colocation: the attribute `_class` names nodes, which must exist. ---- */

void tfckpt_reach_colocated(tfckpt_graph *graph, const tfckpt_node *node, uint16_t mark);
void tfckpt_drop_stale_colocation(tfckpt_graph *graph, tfckpt_node *node);

/* ---- Const nodes ---- */

/* Makes a node a Const. The description is copied, but not the shape or the bytes. */
void tfckpt_const_set(tfckpt_graph *graph, tfckpt_node *node, tfckpt_const_value value);

/* Adds a Const of one int32 or int64, with the shape [] or, if `rank` is 1, [1]. */
tfckpt_node *tfckpt_const_add_integer(tfckpt_graph *graph, tfckpt_bytes base, const char *suffix,
                                      tfckpt_dtype dtype, size_t rank, int64_t number);

/* Adds a Const's value, under its name, to a source whose shard is a file in memory that holds it.
 */
tfckpt_status tfckpt_const_expose(tfckpt_stored *stored, const tfckpt_node *node,
                                  tfckpt_error *err);

typedef struct tfckpt_elements {
  tfckpt_dtype dtype;
  size_t count;
  const void *data;
} tfckpt_elements;

/* All that a Const held when it was first asked. NULL for any other node, for a value that cannot
 * be read, and for one of more than `most` elements. */
const tfckpt_elements *tfckpt_const_elements(tfckpt_graph *graph, tfckpt_node *node, uint64_t most);

#endif
