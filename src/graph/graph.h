/* A graph file as editable data. Only the names, ops and inputs of nodes are parsed. All else stays
 * the bytes that it was read as, which is how fields that we do not know pass through.
 *
 * Edits cannot fail one by one. Running out of memory sets `failed`, and later calls do no harm, so
 * a run of them needs one check, with tfckpt_graph_check. */
#ifndef TFCKPT_GRAPH_GRAPH_H
#define TFCKPT_GRAPH_GRAPH_H

#include "base/map.h"
#include "graph/proto.h"
#include "source/sink.h"
#include "storage/file.h"
#include "tfckpt/graph.h"

typedef struct tfckpt_node tfckpt_node;
typedef TFCKPT_VECTOR(tfckpt_node *) tfckpt_nodes;

#define TFCKPT_CONTROL (-1)

/* An input: an output of a node, or with the port TFCKPT_CONTROL, only its having run. */
typedef struct tfckpt_edge {
  tfckpt_node *node;
  int32_t port;
} tfckpt_edge;

/* The other end of an edge: a node, and which of its inputs it is. */
typedef struct tfckpt_use {
  tfckpt_node *node;
  uint32_t input;
} tfckpt_use;

/* The value of a Const that is new or changed. It is put into the node as the file is written. */
typedef struct tfckpt_const_value {
  tfckpt_dtype dtype;
  size_t rank;
  const int64_t *shape;
  tfckpt_bytes bytes;          /* the elements; for strings, their fields of a TensorProto */
  const tfckpt_tensor *tensor; /* or else this tensor of a checkpoint, */
  const tfckpt_extent *slice;  /* or this part of it */
} tfckpt_const_value;

struct tfckpt_node {
  tfckpt_bytes name, op;
  tfckpt_bytes fields; /* a NodeDef. Once it is `edited`, its name, op and inputs are stale */
  tfckpt_edge *inputs; /* the first `data_count` carry data, and the rest control */
  tfckpt_use *uses;    /* as of the last tfckpt_graph_link */
  uint32_t input_count, data_count, input_room, use_count;
  const tfckpt_const_value *value;
  const struct tfckpt_elements *elements; /* see tfckpt_const_elements */
  bool edited, removed;

  /* These are the transform's, and start as zero. */
  uint16_t marks;
  uint32_t tally;
  void *state;
};

/* It starts as {0}, and must not move. */
typedef struct tfckpt_graph {
  tfckpt_graph_kind kind;
  tfckpt_file binary; /* all that was read */
  tfckpt_nodes nodes;
  tfckpt_map index_of_name;
  /* The fields of the GraphDef, the MetaGraphDef and the SavedModel but for the one inside each. */
  tfckpt_buffer beside_nodes, meta, model;

  bool failed;
  tfckpt_arena arena;
  tfckpt_buffer translation, scratch;
  tfckpt_use *uses;
  tfckpt_nodes pending;
  tfckpt_node dummy; /* stands in for a node that could not be made */
} tfckpt_graph;

/* ---- Files (read.c, write.c) ---- */

/* Reads a file that may be written again, so a text field that we do not know is an error. `tags`
 * choose among the meta graphs of a SavedModel. A file in memory must outlast the graph. Call
 * tfckpt_graph_free whatever the result. */
tfckpt_status tfckpt_graph_read(tfckpt_graph *graph, tfckpt_file *file, tfckpt_names tags,
                                tfckpt_error *err);

/* Writes a binary file of the graph's `kind`. Values stream from the sink's source. With no
 * `output`, it only finds the size. */
tfckpt_status tfckpt_graph_write(const tfckpt_graph *graph, tfckpt_sink *sink,
                                 tfckpt_output *output, uint64_t *size, tfckpt_error *err);

/* ---- Nodes and edges (graph.c) ---- */

void tfckpt_graph_free(tfckpt_graph *graph);
tfckpt_status tfckpt_graph_check(const tfckpt_graph *graph, tfckpt_error *err);

/* Passes on the result of an allocation, and records a failure. */
void *tfckpt_graph_got(tfckpt_graph *graph, void *memory);

/* The edge that "node", "node:1" or "^node" stands for. Its node is NULL if there is none. */
tfckpt_edge tfckpt_graph_find(const tfckpt_graph *graph, tfckpt_bytes reference);

/* Adds a node named `base` + `suffix`, followed by a number if that is taken. */
tfckpt_node *tfckpt_graph_add(tfckpt_graph *graph, tfckpt_bytes base, const char *suffix,
                              const char *op);

/* Adds an input after the others of its kind. */
void tfckpt_node_feed(tfckpt_graph *graph, tfckpt_node *node, tfckpt_edge edge);

/* Removes the inputs for which `gone` is true. */
void tfckpt_node_cut(tfckpt_node *node, bool (*gone)(tfckpt_edge edge));

/* Sets every node's `uses` from the inputs of the nodes that are not removed. */
void tfckpt_graph_link(tfckpt_graph *graph);

/* A walk with no recursion: reach some nodes, then take each from tfckpt_graph_next, and reach on
 * from it, until there are none. A node that has the mark already is not reached again. */
void tfckpt_graph_reach(tfckpt_graph *graph, tfckpt_node *node, uint16_t mark);
tfckpt_node *tfckpt_graph_next(tfckpt_graph *graph);

/* Ends a walk by marking all that the nodes reached so far depend on. */
void tfckpt_graph_reach_ancestors(tfckpt_graph *graph, uint16_t mark);

static inline tfckpt_edge tfckpt_output_of(tfckpt_node *node) {
  return (tfckpt_edge){node, 0};
}
static inline tfckpt_edge tfckpt_control_of(tfckpt_node *node) {
  return (tfckpt_edge){node, TFCKPT_CONTROL};
}
static inline bool tfckpt_use_is_control(tfckpt_use use) {
  return use.input >= use.node->data_count;
}
static inline bool tfckpt_node_is(const tfckpt_node *node, const char *op) {
  return tfckpt_is(node->op, op);
}

/* Arguments for "'%.*s' (%.*s)". */
#define TFCKPT_NODE_ARGS(node) TFCKPT_BYTES_ARGS((node)->name), TFCKPT_BYTES_ARGS((node)->op)

#endif
