/* Making an object graph from keys alone. */
#ifndef TFCKPT_GRAPH_OBJECT_GRAPH_INFER_H
#define TFCKPT_GRAPH_OBJECT_GRAPH_INFER_H

#include "graph/object_graph.h"

/* Adds what a key spells to a graph that starts as {0}: one route to its object, or its slot. The
 * keys come in sorted order and must outlast the graph. Text that is no such key is ignored. */
tfckpt_status tfckpt_object_graph_infer(tfckpt_object_graph *graph, tfckpt_bytes key,
                                        tfckpt_error *err);

#endif
