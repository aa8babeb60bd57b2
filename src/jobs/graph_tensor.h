/* The tensor in which a TF2 checkpoint stores its object graph. */
#ifndef TFCKPT_JOBS_GRAPH_TENSOR_H
#define TFCKPT_JOBS_GRAPH_TENSOR_H

#include "graph/object_graph.h"
#include "source/source.h"
#include "tfckpt/read.h"

/* NULL if the source has none. */
const tfckpt_tensor *tfckpt_graph_tensor_of(const tfckpt_source *source);

/* Parses it into a graph that starts as {0}. Whatever the result, free that and then release
 * `*memory`, which it points into. */
tfckpt_status tfckpt_graph_tensor_read(tfckpt_source *source, const tfckpt_tensor *tensor,
                                       tfckpt_object_graph *graph, tfckpt_memory **memory,
                                       tfckpt_error *err);

/* Makes a graph from the keys of a source, apart from those in `known`, which may be NULL. */
tfckpt_status tfckpt_graph_from_keys(const tfckpt_source *source, const tfckpt_object_graph *known,
                                     tfckpt_object_graph *out, tfckpt_error *err);

/* Whether the graph of `other` has every TF2 key of `source`; and if `exactly`, no key besides. */
tfckpt_status tfckpt_graph_tensor_fits(tfckpt_source *other, const tfckpt_tensor *tensor,
                                       const tfckpt_source *source, bool exactly, bool *fits,
                                       tfckpt_error *err);

/* Adds the tensor to a view. */
tfckpt_status tfckpt_graph_tensor_add(tfckpt_source *view, const tfckpt_object_graph *graph,
                                      tfckpt_error *err);

#endif
