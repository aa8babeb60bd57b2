/* What each tensor of a checkpoint is for, and which variable it belongs to. */
#ifndef TFCKPT_JOBS_LINEAGE_LINEAGE_H
#define TFCKPT_JOBS_LINEAGE_LINEAGE_H

#include "graph/object_graph.h"
#include "jobs/lineage/pieces.h"
#include "source/source.h"
#include "tfckpt/edit.h"
#include "tfckpt/read.h"

typedef struct tfckpt_tie {
  tfckpt_purpose purpose;
  bool average;                  /* it is a variable's moving average, or its first piece */
  uint32_t attribute;            /* in the object graph, or TFCKPT_NONE */
  const tfckpt_tensor *variable; /* whose slot or average it is, if that can be told */
  const tfckpt_tensor *whole;    /* what it is only a piece of, or NULL */
} tfckpt_tie;

/* Also true of the later pieces of an average. */
static inline bool tfckpt_tie_in_average(const tfckpt_tie *tie) {
  return tie->average || (tie->variable && tie->purpose == TFCKPT_WEIGHT && tie->whole);
}

typedef struct tfckpt_lineage {
  tfckpt_source *source;
  tfckpt_tie *ties;                  /* one for each tensor */
  const tfckpt_tensor *graph_tensor; /* NULL if there is none */
  tfckpt_object_graph graph;         /* has no objects unless it was read */
  tfckpt_error graph_fault;          /* why it was not */
  tfckpt_memory *graph_memory;
  tfckpt_pieces pieces;
} tfckpt_lineage;

/* An object graph that cannot be read is no failure here. Free the lineage whatever the result. */
tfckpt_status tfckpt_lineage_trace(tfckpt_lineage *lineage, tfckpt_source *source,
                                   tfckpt_error *err);
void tfckpt_lineage_free(tfckpt_lineage *lineage);

/* Also ties the slots that the graph beside a TF1 checkpoint shows, if names left a doubt. A graph
 * that is absent or cannot be read is no failure (meta_file.c). */
tfckpt_status tfckpt_lineage_consult_meta(tfckpt_lineage *lineage, tfckpt_error *err);

/* For a tensor that no object graph describes: goes by naming habits (names.c). */
void tfckpt_tie_by_name(const tfckpt_source *source, const tfckpt_tensor *tensor, tfckpt_tie *tie);

/* Whether a tensor that passes for a weight looks like a slot: it bears an optimizer's name, or is
 * named after another tensor and shaped like it. */
bool tfckpt_may_be_slot(const tfckpt_source *source, const tfckpt_tensor *tensor,
                        const tfckpt_tie *tie);

#endif
