/* One object graph for checkpoints that were saved apart. */
#ifndef TFCKPT_GRAPH_OBJECT_GRAPH_JOIN_H
#define TFCKPT_GRAPH_OBJECT_GRAPH_JOIN_H

#include "graph/object_graph.h"

/* Readies a graph that was parsed or inferred for either side of a join. */
tfckpt_status tfckpt_object_graph_prepare_join(tfckpt_object_graph *graph, tfckpt_error *err);

/* Adds the objects of `other`, whose bytes and arena must outlast `graph`. Objects with the same
 * key or primary path become one. Fails with TFCKPT_UNSUPPORTED if the two disagree on those. */
tfckpt_status tfckpt_object_graph_join(tfckpt_object_graph *graph, const tfckpt_object_graph *other,
                                       tfckpt_error *err);

#endif
