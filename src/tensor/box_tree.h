/* An index of the disjoint slices of one tensor: a k-d tree whose nodes know their bounds, kept in
 * balance by rebuilding lopsided subtrees. Slices are numbered in the order they came. */
#ifndef TFCKPT_TENSOR_BOX_TREE_H
#define TFCKPT_TENSOR_BOX_TREE_H

#include "base/vector.h"
#include "tensor/box.h"

/* Set `rank` and `shape`, which is borrowed, and zero the rest. */
typedef struct tfckpt_box_tree {
  size_t rank;
  const int64_t *shape;
  TFCKPT_VECTOR(int64_t) words; /* the nodes, whose size depends on the rank */
  uint32_t count, root;
} tfckpt_box_tree;

typedef TFCKPT_VECTOR(uint32_t) tfckpt_hits;

void tfckpt_box_tree_free(tfckpt_box_tree *tree);

/* Fails with TFCKPT_INVALID_ARGUMENT if a slice, known to fit, overlaps one in the tree. */
tfckpt_status tfckpt_box_tree_admit(const tfckpt_box_tree *tree, const tfckpt_extent *slice,
                                    tfckpt_error *err);

/* Adds a slice that was admitted. */
tfckpt_status tfckpt_box_tree_insert(tfckpt_box_tree *tree, const tfckpt_extent *slice,
                                     tfckpt_error *err);

/* Faster for slices that are all known: append each, then build once, which refuses overlaps. */
tfckpt_status tfckpt_box_tree_append(tfckpt_box_tree *tree, const tfckpt_extent *slice,
                                     tfckpt_error *err);
tfckpt_status tfckpt_box_tree_build(tfckpt_box_tree *tree, tfckpt_error *err);

/* Sets `hits` to the slices that `box` touches, in no set order. If they do not cover it, fails
 * with TFCKPT_INCOMPLETE and describes a hole. */
tfckpt_status tfckpt_box_tree_cover(const tfckpt_box_tree *tree, const tfckpt_extent *box,
                                    tfckpt_hits *hits, tfckpt_error *err);

#endif
