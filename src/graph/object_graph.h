/* The object graph of a TF2 checkpoint. TensorFlow restores by walking it from the root, matching
 * each edge's name to an attribute of the program's objects, and reading the keys that it finds.
 * So the graph, not a tensor's name, decides which variable a value goes to.
 *
 * A key is "PATH/.ATTRIBUTES/NAME", where PATH is a route from the root: the edges' names, escaped
 * and joined by "/". For an optimizer's slot it is "VARIABLE/.OPTIMIZER_SLOT/OPTIMIZER/SLOT". */
#ifndef TFCKPT_GRAPH_OBJECT_GRAPH_H
#define TFCKPT_GRAPH_OBJECT_GRAPH_H

#include "base/arena.h"
#include "base/map.h"
#include "base/vector.h"

#define TFCKPT_OBJECT_GRAPH_KEY "_CHECKPOINTABLE_OBJECT_GRAPH"
#define TFCKPT_ATTRIBUTE_MARK "/.ATTRIBUTES/"
#define TFCKPT_SLOT_MARK "/.OPTIMIZER_SLOT/"

#define TFCKPT_OBJECT_GRAPH_MAX_BYTES (256 * TFCKPT_MIB)
#define TFCKPT_OBJECT_GRAPH_MAX_ITEMS (8 * TFCKPT_MIB) /* nodes, edges, attributes and slots */
#define TFCKPT_OBJECT_PATH_MAX 4096

#define TFCKPT_NONE UINT32_MAX

typedef struct tfckpt_object {
  tfckpt_bytes message;     /* as it was read, for the fields that are only passed on */
  uint32_t first_edge;      /* the start of a list */
  uint32_t first_attribute; /* its attributes and its slots are runs of the graph's */
  uint32_t attribute_count, first_slot, slot_count;
  uint32_t slot;     /* the slot that this object is, or TFCKPT_NONE */
  uint32_t route;    /* the last edge of its shortest route that avoids optimizers, if any does */
  bool custom_saver; /* code that is not in the checkpoint chooses its keys */
  bool gained;       /* an edit put values below it */
  bool optimizer;
  bool state; /* it is there only for an optimizer's sake */
} tfckpt_object;

typedef struct tfckpt_object_edge {
  tfckpt_bytes name; /* not escaped */
  uint32_t from, to, next;
  bool cut;
  bool primary; /* in a join: a key goes through it, or the `route` of a value */
  bool late;    /* TensorFlow should try it after the others */
} tfckpt_object_edge;

typedef struct tfckpt_object_attribute {
  tfckpt_bytes message, key;
  tfckpt_bytes full_name; /* the variable's own name */
  uint32_t object;
  bool dropped;
  tfckpt_bytes new_key; /* set to change the key */
} tfckpt_object_attribute;

typedef struct tfckpt_object_slot {
  tfckpt_bytes name;
  uint32_t optimizer, variable, object;
  bool cut;
} tfckpt_object_slot;

/* Starts as {0}. Object 0 is the root. */
typedef struct tfckpt_object_graph {
  TFCKPT_VECTOR(tfckpt_object) objects;
  TFCKPT_VECTOR(tfckpt_object_edge) edges;
  TFCKPT_VECTOR(tfckpt_object_attribute) attributes;
  TFCKPT_VECTOR(tfckpt_object_slot) slots;
  tfckpt_map attribute_of_key;
  tfckpt_map edge_of_name; /* empty until tfckpt_object_graph_index */
  tfckpt_arena arena;
} tfckpt_object_graph;

/* The edges of an object that are not cut. */
#define TFCKPT_EACH_EDGE(edge, graph, object)                                         \
  for (tfckpt_object_edge * (edge) =                                                  \
           tfckpt_object_edge_from(graph, (graph)->objects.items[object].first_edge); \
       (edge); (edge) = tfckpt_object_edge_from(graph, (edge)->next))

static inline tfckpt_object_edge *tfckpt_object_edge_from(const tfckpt_object_graph *graph,
                                                          uint32_t edge) {
  while (edge != TFCKPT_NONE && graph->edges.items[edge].cut) edge = graph->edges.items[edge].next;
  return edge == TFCKPT_NONE ? NULL : &graph->edges.items[edge];
}

/* ---- Bytes (object_graph.c) ---- */

/* `bytes` must outlast the graph. Free it whatever the result. */
tfckpt_status tfckpt_object_graph_parse(tfckpt_object_graph *graph, tfckpt_bytes bytes,
                                        tfckpt_error *err);
void tfckpt_object_graph_free(tfckpt_object_graph *graph);

/* Objects keep their numbers; one that was removed is left empty. */
tfckpt_status tfckpt_object_graph_write(const tfckpt_object_graph *graph, tfckpt_buffer *out,
                                        tfckpt_error *err);

/* Appends an object with nothing in it. */
bool tfckpt_object_graph_add_object(tfckpt_object_graph *graph);

/* Refuses more than TFCKPT_OBJECT_GRAPH_MAX_ITEMS. */
tfckpt_status tfckpt_object_graph_check_size(const tfckpt_object_graph *graph, tfckpt_error *err);

/* Makes a graph to which slots were appended ready to write. */
void tfckpt_object_graph_group_slots(tfckpt_object_graph *graph);

/* The attribute that a tensor is stored for, or TFCKPT_NONE. A tensor's name may go on past the
 * key, as with the "-keys" and "-values" of a table. */
uint32_t tfckpt_object_graph_attribute(const tfckpt_object_graph *graph, tfckpt_bytes tensor);

/* ---- Keys and paths (object_graph_paths.c) ---- */

/* Splits a text around the last `mark` in it. With no such mark, says so and sets nothing. */
bool tfckpt_key_split(tfckpt_bytes text, const char *mark, tfckpt_bytes *before,
                      tfckpt_bytes *after);

/* Takes the first name off a path that is not empty. */
tfckpt_bytes tfckpt_path_take(tfckpt_bytes *path);

/* Writes at most as many bytes as it reads. A dot that begins no escape stands for itself. */
tfckpt_bytes tfckpt_path_unescape(tfckpt_bytes escaped, char *out);

/* The same, into the graph's arena. */
tfckpt_status tfckpt_object_graph_unescape(tfckpt_object_graph *graph, tfckpt_bytes *name,
                                           tfckpt_error *err);

/* Makes edges quick to find by name. The calls below and tfckpt_object_graph_rekey need it. */
tfckpt_status tfckpt_object_graph_index(tfckpt_object_graph *graph, tfckpt_error *err);

/* The edge that leaves an object under a name, or TFCKPT_NONE; and the same for an escaped name. */
uint32_t tfckpt_object_graph_find(const tfckpt_object_graph *graph, uint32_t object,
                                  tfckpt_bytes name);
uint32_t tfckpt_object_graph_step(const tfckpt_object_graph *graph, uint32_t object,
                                  tfckpt_bytes name);

/* The object at the end of a path, or TFCKPT_NONE. */
uint32_t tfckpt_object_graph_follow(const tfckpt_object_graph *graph, tfckpt_bytes path);

/* Adds an edge in front of its object's others. Its name must outlast the graph. */
tfckpt_status tfckpt_object_graph_link(tfckpt_object_graph *graph, tfckpt_object_edge edge,
                                       tfckpt_error *err);

/* Whether an attribute's key goes through an optimizer. */
bool tfckpt_object_graph_under_optimizer(const tfckpt_object_graph *graph, tfckpt_bytes key);

/* Appends the path of an object that has a route. Each array may be NULL, and gives for an object
 * 1 + the edge to come by: `routes` in place of its own `route`, and `detours` in place of either,
 * back to the first object for which it has 0. */
tfckpt_status tfckpt_object_graph_path(const tfckpt_object_graph *graph, uint32_t object,
                                       const uint32_t *routes, const uint32_t *detours,
                                       tfckpt_buffer *out, tfckpt_error *err);

/* ---- Optimizers (object_graph_optimizers.c) ---- */

/* Sets `optimizer`, `state` and `route` in each object. */
tfckpt_status tfckpt_object_graph_find_optimizers(tfckpt_object_graph *graph, tfckpt_error *err);

/* The object that an edge of this name leads to, or TFCKPT_NONE. It looks at each edge. */
uint32_t tfckpt_object_graph_child(const tfckpt_object_graph *graph, uint32_t object,
                                   const char *name);

/* Where a Keras optimizer lists the weights that it trains, and their moving averages. */
#define TFCKPT_KERAS_WEIGHTS "_trainable_variables"
#define TFCKPT_KERAS_AVERAGES "_model_variables_moving_average"

/* ---- Editing (object_graph_prune.c and object_graph_rekey.c) ---- */

/* Cuts the edges from optimizers to the weights that the model reaches without them. */
void tfckpt_object_graph_release_weights(tfckpt_object_graph *graph);

/* Removes each object through which values were reached, but no longer are now that attributes are
 * dropped and edges cut. */
tfckpt_status tfckpt_object_graph_prune(tfckpt_object_graph *graph, tfckpt_error *err);

/* Moves objects so that each `new_key` is a route to its attribute, and the value loads into the
 * object that the key names. Fails with TFCKPT_UNSUPPORTED if no graph can say that. */
tfckpt_status tfckpt_object_graph_rekey(tfckpt_object_graph *graph, tfckpt_error *err);

#endif
