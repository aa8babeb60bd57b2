/* Which part of a checkpoint each of a graph's variables is. */
#ifndef TFCKPT_TRANSFORMS_VARIABLES_H
#define TFCKPT_TRANSFORMS_VARIABLES_H

#include "transforms/rewrite.h"

typedef struct tfckpt_variable {
  tfckpt_node *node;
  /* Its `tensor` stays NULL if the graph has a saver, and neither that nor the checkpoint knows the
   * variable. */
  tfckpt_const_value value;

  /* The best evidence so far. */
  tfckpt_bytes key, spec, slice_info;
  int weight;
} tfckpt_variable;

/* Opens the checkpoint and sets each `value`, as the graph's own saver would restore it. Call it
 * before removing nodes. */
tfckpt_status tfckpt_variables_tie(tfckpt_rewrite *job, tfckpt_variable *variables, size_t count,
                                   tfckpt_error *err);

/* The key that goes with a node's name: "w" for "w/part_0" (read_variable.c). */
tfckpt_bytes tfckpt_variable_key(tfckpt_bytes node);

/* Finds a tensor and the box of it that a shape-and-slice spec names. */
tfckpt_status tfckpt_find_by_spec(const tfckpt_source *checkpoint, const char *key,
                                  const char *spec, const tfckpt_tensor **tensor,
                                  tfckpt_extent *box, tfckpt_error *err);

#endif
