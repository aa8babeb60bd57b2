/* One object graph for checkpoints that were saved apart. */
#ifndef TFCKPT_GRAPH_OBJECT_GRAPH_JOIN_H
#define TFCKPT_GRAPH_OBJECT_GRAPH_JOIN_H

#include "graph/object_graph.h"

/* Adds the objects of `other`, whose bytes and arena must outlast `graph`. Objects with the same
 * path or key become one. Fails with TFCKPT_UNSUPPORTED if the two disagree on what is shared. */
tfckpt_status tfckpt_object_graph_join(tfckpt_object_graph *graph, const tfckpt_object_graph *other,
                                       tfckpt_error *err);

#endif
