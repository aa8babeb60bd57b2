/* Rewriting TF1 graphs: freezing variables into constants, and turning sparse weights into tables.
 *
 *     const char *output = "logits";
 *     tfckpt_rewrite_options options = {
 *         .path = "training/model.ckpt-9.meta", .target = "frozen.pb", .outputs = {&output, 1}};
 *     tfckpt_freeze(&options, NULL, &err);
 *
 * Graphs are read in binary or as text, and written in binary. Fields that the library does not
 * know pass through from a binary file; in a text file, they are an error. To read a graph's
 * constants as tensors, open it with tfckpt_open. */
#ifndef TFCKPT_GRAPH_H
#define TFCKPT_GRAPH_H

#include "read.h"

/* The message that a graph file holds. Each wraps the one before it. */
typedef enum tfckpt_graph_kind {
  TFCKPT_GRAPH_DEF = 0, /* a .pb or .pbtxt file */
  TFCKPT_META_GRAPH,    /* a .meta file */
  TFCKPT_SAVED_MODEL
} tfckpt_graph_kind;

/* "GraphDef", "MetaGraphDef" or "SavedModel". */
TFCKPT_API const char *tfckpt_graph_kind_name(tfckpt_graph_kind kind);

typedef struct tfckpt_names {
  const char *const *items;
  size_t count;
} tfckpt_names;

typedef struct tfckpt_rewrite_options {
  /* A graph file, a SavedModel, or a checkpoint or training folder with a .meta file. If it is
   * NULL, `contents` is the file. */
  const char *path;
  tfckpt_bytes contents;
  tfckpt_names tags; /* of the meta graph to take from a SavedModel that has several */

  /* The values of the variables. NULL: a SavedModel's own, or those beside a .meta file. */
  tfckpt_source *checkpoint;

  /* The nodes ("logits") or tensors ("logits:0") that must keep their values. A graph that has
   * signatures needs none. */
  tfckpt_names outputs;

  /* A file; for a SavedModel, a folder. With NULL, the new graph file is in the report. */
  const char *target;
  bool overwrite;     /* a folder is replaced only if it holds a SavedModel and nothing else */
  bool dry_run;       /* make the report, and write nothing */
  bool clear_devices; /* let TensorFlow place every node */

  const tfckpt_open_options *open; /* for the graph, and a checkpoint that comes with it */
  const tfckpt_run *run;
  void *reserved[4];
} tfckpt_rewrite_options;

/* What became of one gathered Const, variable, or part of a variable. */
typedef struct tfckpt_weight_report {
  const char *name;
  const char *skipped; /* why it stays dense, which leaves the rest zero; NULL if it is a table */
  uint64_t rows, rows_kept;
  uint64_t bytes_before, bytes_after;
  uint64_t values_dropped; /* how many were not zero, and now are */
  double largest_dropped;  /* in magnitude */
} tfckpt_weight_report;

typedef struct tfckpt_rewrite_report {
  tfckpt_graph_kind kind; /* of the new file */
  uint64_t size;
  const void *contents; /* if there was no target; otherwise, and in a dry run, NULL */
  size_t nodes_before, nodes_after;
  /* What to run before the outputs, to fill their tables; NULL if there is nothing. A SavedModel's
   * loader runs it, and for a MetaGraphDef, tables_initializer() does. */
  const char *init_node;
  size_t variables_frozen;
  const tfckpt_weight_report *weights; /* in the graph's order */
  size_t weight_count;
} tfckpt_rewrite_report;

TFCKPT_API void tfckpt_rewrite_report_free(tfckpt_rewrite_report *report);

/* Writes a GraphDef of what the outputs need, with each variable made a Const, and with the
 * initializers of its tables. The outputs, if none are given, are those of the signatures. Refuses
 * a graph that would not run, such as one whose outputs assign to a variable. `report` may be NULL.
 */
TFCKPT_API tfckpt_status tfckpt_freeze(const tfckpt_rewrite_options *options,
                                       tfckpt_rewrite_report **report, tfckpt_error *err);

#define TFCKPT_DEFAULT_THRESHOLD 1e-5

typedef struct tfckpt_sparsify_options {
  tfckpt_names inputs; /* the nodes that will be fed, beside those of any signatures */
  /* The NoOp that fills the tables. NULL is "group_deps". In a GraphDef, one of that name is used;
   * in a MetaGraphDef, only if it is named here; a SavedModel always gets a new one. */
  const char *group_init_node;
  double threshold;    /* a row goes if each magnitude in it is below this; 0 is the default */
  bool exact;          /* instead, only if all its bytes are zero */
  double max_density;  /* leave a weight that would keep more than this share of its rows; 0 is 1 */
  bool no_range_check; /* an id that is out of range gives zeros, and no error */
  tfckpt_selection weights; /* by the names of their nodes */
  void *reserved[4];
} tfckpt_sparsify_options;

/* Replaces each weight that the outputs only gather from with a hash table of its rows that are not
 * zero. Nodes that no output needs go if they used the dense weight, and savers are repaired. The
 * outputs of signatures count along with those given. The new file is of the same kind as the old;
 * a SavedModel keeps its assets and its other variables. `report` may be NULL. */
TFCKPT_API tfckpt_status tfckpt_sparsify_gather(const tfckpt_rewrite_options *options,
                                                const tfckpt_sparsify_options *how,
                                                tfckpt_rewrite_report **report, tfckpt_error *err);

/* Finds the value of a graph's variable by the name of its node, and by the shape-and-slice spec
 * that its saver has for it ("4 1 0,2:0,1"; NULL or "" for a whole tensor). The node "w/part_0" is
 * a part of the tensor "w". `box` is an array of TFCKPT_MAX_RANK. */
TFCKPT_API tfckpt_status tfckpt_find_variable(const tfckpt_source *checkpoint, const char *node,
                                              const char *spec, const tfckpt_tensor **tensor,
                                              tfckpt_extent *box, tfckpt_error *err);

/* The same, and then reads it as tfckpt_load does. Sets all of `out`, whose slice is `box`. */
TFCKPT_API tfckpt_status tfckpt_read_variable(tfckpt_source *checkpoint, const char *node,
                                              const char *spec, tfckpt_extent *box,
                                              tfckpt_array *out, tfckpt_error *err);

#endif
