/* The ops by which a graph saves and restores its variables, in both checkpoint formats. */
#ifndef TFCKPT_GRAPH_SAVER_H
#define TFCKPT_GRAPH_SAVER_H

#include "graph/graph.h"

typedef struct tfckpt_saver_op {
  const char *op;
  bool restores;
  bool has_specs;
  const char *dtypes; /* the attribute that lists them; NULL if the op has one entry */
} tfckpt_saver_op;

/* NULL for any other node. */
const tfckpt_saver_op *tfckpt_saver_op_of(const tfckpt_node *node);

/* The inputs are a path, the keys, maybe the shape-and-slice specs, and any tensors to save. */
static inline uint32_t tfckpt_saver_first_tensor(const tfckpt_saver_op *op) {
  return op->has_specs ? 3 : 2;
}

/* Entry k is the op's k-th tensor to save, or its k-th output. */
typedef struct tfckpt_saver_entries {
  const tfckpt_bytes *keys, *specs; /* the latter may be NULL */
  size_t count;
} tfckpt_saver_entries;

/* False unless the node is such an op, and its lists are Const nodes that agree. */
bool tfckpt_saver_entries_of(tfckpt_graph *graph, const tfckpt_node *node,
                             tfckpt_saver_entries *out);

/* Leaves only the entries for which `kept` is true in the lists, and renumbers the outputs. The
 * caller takes the tensors from an op that saves. */
void tfckpt_saver_keep(tfckpt_graph *graph, tfckpt_node *node, const tfckpt_saver_entries *entries,
                       const bool *kept);

#endif
