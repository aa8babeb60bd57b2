/* The frame around a transform: finding the graph and its checkpoint, and publishing the result. */
#ifndef TFCKPT_TRANSFORMS_REWRITE_H
#define TFCKPT_TRANSFORMS_REWRITE_H

#include "graph/attrs.h"
#include "graph/meta.h"

/* The marks that the transforms put on nodes. */
enum {
  TFCKPT_DECLARED = 1 << 0,  /* an input or an output */
  TFCKPT_LIVE = 1 << 1,      /* needed for those */
  TFCKPT_RESTORING = 1 << 2, /* needed by the restore op of the meta graph's saver */
  TFCKPT_LOADING = 1 << 3,   /* needed to initialize the model */
  TFCKPT_GROUPED = 1 << 4,   /* part of the group that fills the tables */
  TFCKPT_LOOPING = 1 << 5,   /* in or after a v1 loop */
  TFCKPT_PINNED = 1 << 6,    /* it stays although nothing uses it */
  TFCKPT_LOST = 1 << 7,      /* its outputs are gone */
  TFCKPT_LOOSE = 1 << 8,     /* it lost a user */
  TFCKPT_TRACED = 1 << 9,    /* on the way from a restore op to a variable */
  TFCKPT_CARRIES = 1 << 10   /* it hands on a variable itself, not its value */
};

typedef struct tfckpt_rewrite {
  tfckpt_rewrite_options options;
  tfckpt_open_options open;
  tfckpt_graph graph;
  const char *path;          /* of the graph file, for messages */
  const char *folder;        /* of the SavedModel that it belongs to; may be NULL */
  const char *prefix;        /* of the checkpoint that comes with it; may be NULL */
  tfckpt_source *checkpoint; /* NULL until it is needed */
  tfckpt_source *variables;  /* what a new SavedModel is to hold; NULL for none */
  tfckpt_rewrite_report *report;
  tfckpt_arena *kept; /* lasts as long as the report */
} tfckpt_rewrite;

/* Changes the graph, whose kind is already that of the new file. */
typedef tfckpt_status (*tfckpt_transform)(tfckpt_rewrite *job, const void *settings,
                                          tfckpt_error *err);

/* With `bare`, the new file is a GraphDef, whatever the old one was. */
tfckpt_status tfckpt_rewrite_run(const tfckpt_rewrite_options *options, bool bare,
                                 tfckpt_transform transform, const void *settings,
                                 tfckpt_rewrite_report **report, tfckpt_error *err);

/* Sets `checkpoint`. */
tfckpt_status tfckpt_rewrite_open_checkpoint(tfckpt_rewrite *job, tfckpt_error *err);

/* Begins a walk at the nodes named. `role` is for messages: "input" or "output". */
tfckpt_status tfckpt_rewrite_reach(tfckpt_rewrite *job, tfckpt_names names, const char *role,
                                   uint16_t mark, tfckpt_error *err);

/* Asks for outputs, and suggests some. */
tfckpt_status tfckpt_rewrite_fail_no_outputs(const tfckpt_rewrite *job, tfckpt_error *err);

/* A copy for the report. */
const char *tfckpt_rewrite_keep(tfckpt_rewrite *job, tfckpt_bytes text);

/* An import initializes a table that cannot change. Any other table, it restores or updates. */
static inline bool tfckpt_initializes_table(const tfckpt_node *node) {
  if (!node->data_count) return false;
  return tfckpt_starts_with(node->op, "InitializeTable") ||
         (tfckpt_starts_with(node->op, "LookupTableImport") &&
          tfckpt_starts_with(node->inputs[0].node->op, "HashTable"));
}

/* What to do with a TF2 SavedModel. */
#define TFCKPT_TF2_ADVICE                                                                        \
  "first inline its functions and variables with TensorFlow's convert_variables_to_constants_v2" \
  " (in tensorflow.python.framework.convert_to_constants), and save that GraphDef"

/* ---- saved_model.c ---- */

/* Refuses a target that a SavedModel may not take. */
tfckpt_status tfckpt_saved_model_check_target(const tfckpt_rewrite *job, tfckpt_error *err);

/* Takes the target, stages all but the graph, and gives the file for that. */
tfckpt_status tfckpt_saved_model_stage(tfckpt_rewrite *job, tfckpt_publication *publication,
                                       tfckpt_output **graph, tfckpt_error *err);

#endif
