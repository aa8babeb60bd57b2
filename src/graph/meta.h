/* What a MetaGraphDef says about its graph. For a bare GraphDef, all of it is absent. */
#ifndef TFCKPT_GRAPH_META_H
#define TFCKPT_GRAPH_META_H

#include "graph/graph.h"

#define TFCKPT_TABLE_INITIALIZERS "table_initializer"

static inline tfckpt_bytes tfckpt_meta_of(const tfckpt_graph *graph) {
  return tfckpt_buffer_bytes(&graph->meta);
}

/* Whether it was saved by TF2, whose computations are inside functions. */
static inline bool tfckpt_meta_has_object_graph(const tfckpt_graph *graph) {
  return tfckpt_field_of(tfckpt_meta_of(graph), TFCKPT_META_OBJECT_GRAPH).data;
}

typedef enum tfckpt_side { TFCKPT_INPUTS = 1, TFCKPT_OUTPUTS = 2 } tfckpt_side;

/* These begin a walk: at one side of every signature but the init op's; at the entries of a
 * collection of nodes; at each node that the saver, an asset or a collection names. */
void tfckpt_meta_reach_signatures(tfckpt_graph *graph, tfckpt_side side, uint16_t mark);
void tfckpt_meta_reach_collection(tfckpt_graph *graph, const char *name, uint16_t mark);
void tfckpt_meta_reach_named(tfckpt_graph *graph, uint16_t mark);

/* The op that restores the variables, and the one that a SavedModel's loader runs next; or NULL. */
tfckpt_node *tfckpt_meta_restore_op(const tfckpt_graph *graph);
tfckpt_node *tfckpt_meta_init_op(const tfckpt_graph *graph);

/* Calls `visit` with each VariableDef in the collections, and its node. */
void tfckpt_meta_each_variable(tfckpt_graph *graph,
                               void (*visit)(tfckpt_graph *graph, tfckpt_node *variable,
                                             tfckpt_bytes definition));

/* ---- Changes ---- */

void tfckpt_meta_set_init_op(tfckpt_graph *graph, const tfckpt_node *node);
void tfckpt_meta_collect(tfckpt_graph *graph, const char *collection, const tfckpt_node *node);
void tfckpt_meta_drop_saver(tfckpt_graph *graph);

/* Takes out of the collections all that names a removed node, which would stop an import. A
 * variable that only lost its initializer stays, with `idle` in the initializer's place. */
void tfckpt_meta_drop_stale(tfckpt_graph *graph, const tfckpt_node *idle);

#endif
