#ifndef TFCKPT_VIEWS_UNION_H
#define TFCKPT_VIEWS_UNION_H

#include "source/view.h"

/* The `origin` of each stored slice of a union. */
typedef struct tfckpt_member {
  tfckpt_source *source;
  const tfckpt_tensor *tensor;
  const tfckpt_stored_slice *slice;
} tfckpt_member;

/* A `compute` for a tensor whose slices are members. Its `state` is the view. */
tfckpt_status tfckpt_members_assemble(const tfckpt_derivation *from, const tfckpt_request *request,
                                      tfckpt_lane *lane, tfckpt_error *err);

/* tfckpt_union of one source or more, which takes no notice of parts. */
tfckpt_status tfckpt_view_union(tfckpt_source *const *sources, size_t count, tfckpt_source **out,
                                tfckpt_error *err);

#endif
