/* The steps of sparsify-gather, in order: find the weights, scan their rows, build their tables,
 * and prune what depended on their being dense. */
#ifndef TFCKPT_TRANSFORMS_SPARSIFY_SPARSIFY_H
#define TFCKPT_TRANSFORMS_SPARSIFY_SPARSIFY_H

#include "transforms/rewrite.h"

/* A run of tfckpt_sparsify's `members`. */
typedef struct tfckpt_node_run {
  size_t first, count;
} tfckpt_node_run;

/* A Const or a variable that is gathered from. */
typedef struct tfckpt_weight {
  tfckpt_node *node;
  tfckpt_node_run reads;   /* the node, and those that hand it on, each after its input */
  tfckpt_node_run gathers; /* those that become lookups */
  tfckpt_weight_report *report;

  tfckpt_source *source;
  tfckpt_const_value dense;

  /* The rows that stay. Those of a table with slots come after one row of zeros. */
  int64_t *ids;
  tfckpt_bytes rows;
} tfckpt_weight;

typedef struct tfckpt_sparsify {
  tfckpt_rewrite *job;
  tfckpt_graph *graph;
  tfckpt_sparsify_options how; /* with its defaults filled in */
  TFCKPT_VECTOR(tfckpt_weight) weights;
  tfckpt_nodes members;
  tfckpt_stored *constants; /* the weights that are in the graph */
} tfckpt_sparsify;

/* The weights that are still to become tables. */
#define TFCKPT_EACH_WEIGHT(weight, work)                                  \
  for (tfckpt_weight * (weight) = tfckpt_next_weight(work, NULL); weight; \
       (weight) = tfckpt_next_weight(work, weight))

static inline tfckpt_weight *tfckpt_next_weight(const tfckpt_sparsify *work,
                                                const tfckpt_weight *last) {
  for (size_t i = last ? (size_t)(last - work->weights.items) + 1 : 0; i < work->weights.count; i++)
    if (!work->weights.items[i].report->skipped) return &work->weights.items[i];
  return NULL;
}

/* Leaves a weight dense, unless it has been already. */
TFCKPT_PRINTF(3, 4)
void tfckpt_weight_skip(tfckpt_sparsify *work, tfckpt_weight *weight, const char *format, ...);

/* A table's values are scalars of a few dtypes. For any other row, it holds the row's slot. */
static inline bool tfckpt_weight_has_slots(const tfckpt_weight *weight) {
  const tfckpt_const_value *dense = &weight->dense;
  return (dense->dtype != TFCKPT_FLOAT32 && dense->dtype != TFCKPT_FLOAT64) || dense->rank > 2 ||
         (dense->rank == 2 && dense->shape[1] != 1);
}

/* Lists the weights, with their values or why they are skipped (weights.c). */
tfckpt_status tfckpt_weights_find(tfckpt_sparsify *work, tfckpt_error *err);

/* Sets their `ids` and `rows`, and the figures in their reports (rows.c). */
tfckpt_status tfckpt_weights_scan(tfckpt_sparsify *work, tfckpt_error *err);

/* Adds a table that `init` fills, and turns the gathers into lookups (lookup.c). The `reads` are
 * removed, and the `state` of each is the NoOp that takes over its control inputs, or NULL. */
void tfckpt_weight_replace(tfckpt_sparsify *work, tfckpt_weight *weight, tfckpt_node *init);

/* Removes all that cannot outlive the removed nodes, or only served them (prune.c). */
tfckpt_status tfckpt_sparsify_prune(tfckpt_rewrite *job, tfckpt_error *err);

/* Whether a loader of the meta graph still has anything to restore (leftovers.c). */
bool tfckpt_restores_variables(const tfckpt_graph *graph);

/* Sets the job's `variables`: the checkpoint, less the slices that only the tables' weights had. */
tfckpt_status tfckpt_choose_variables(tfckpt_sparsify *work, tfckpt_error *err);

#endif
