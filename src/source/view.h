/* A view is a source whose tensors each derive from a tensor of another source. */
#ifndef TFCKPT_SOURCE_VIEW_H
#define TFCKPT_SOURCE_VIEW_H

#include "source/pass.h"

/* Where a view's tensor gets its values; the `origin` of its entry. With neither function they are
 * the input's own. Both are called from many threads, and may use the lane's scratch freely. */
typedef struct tfckpt_derivation {
  tfckpt_source *source;
  const tfckpt_tensor *input;
  /* Makes each element from the input's element at the same place. The view reads the inputs of
   * many requests at once, so prefer this where it fits. */
  tfckpt_status (*map)(const struct tfckpt_derivation *from, const void *input,
                       const tfckpt_request *request, tfckpt_lane *lane, tfckpt_error *err);
  /* Fills the request in any other way, reading what it needs with tfckpt_source_read. */
  tfckpt_status (*compute)(const struct tfckpt_derivation *from, const tfckpt_request *request,
                           tfckpt_lane *lane, tfckpt_error *err);
  /* For a `compute`: it reads no more than the request's own box, and that once, of each input. */
  bool same_box;
  /* Optional. Answers for tfckpt_grain, if the same axis of `input` does not. */
  uint64_t (*grain)(const struct tfckpt_derivation *from, size_t axis);
  void *state; /* theirs; as a rule in the view's arena */
} tfckpt_derivation;

static inline tfckpt_derivation *tfckpt_derivation_of(const tfckpt_tensor *tensor) {
  return tfckpt_entry_of(tensor)->origin;
}

bool tfckpt_is_view(const tfckpt_source *source);

/* About how many indexes of an axis are stored so closely interleaved that reading some of them
 * costs as much as reading all. Only speed depends on it. */
uint64_t tfckpt_grain(const tfckpt_source *source, const tfckpt_tensor *tensor, size_t axis);

/* An empty view that retains `input` and takes on its path, format, shards, properties and damage.
 * Add tensors, then call tfckpt_source_finish, which refuses two of one name. */
tfckpt_status tfckpt_view_new(tfckpt_source *input, tfckpt_source **out, tfckpt_error *err);

/* The same with nothing taken on, for a view that has no one main input. */
tfckpt_status tfckpt_view_new_empty(const char *path, tfckpt_source **out, tfckpt_error *err);

/* Retains one more source that tensors will come from. */
tfckpt_status tfckpt_view_add_input(tfckpt_source *view, tfckpt_source *input, tfckpt_error *err);

/* Adds a tensor of an input as it is. Until the next one is added, the caller may change the name,
 * dtype, shape, slices, ids and tile in `*out`, which may be NULL, and its derivation. */
tfckpt_status tfckpt_view_add(tfckpt_source *view, tfckpt_source *input,
                              const tfckpt_tensor *tensor, tfckpt_entry **out, tfckpt_error *err);

/* Adds a tensor over memory that lasts as long as the view, such as its arena's. It is stored after
 * all others. */
tfckpt_status tfckpt_view_add_array(tfckpt_source *view, const tfckpt_input *array,
                                    tfckpt_entry **out, tfckpt_error *err);

/* Makes a newly added tensor one stored slice, in the place of its first. */
tfckpt_status tfckpt_view_make_whole(tfckpt_source *view, tfckpt_entry *entry, tfckpt_error *err);

/* Makes a newly added tensor the transpose of its input: its axis i is the input's `order[i]`. */
tfckpt_status tfckpt_view_permute(tfckpt_source *view, tfckpt_entry *entry, const size_t *order,
                                  tfckpt_error *err);

/* For a `compute`: reads the box `part` of an input tensor into the request, where it has the same
 * coordinates. */
tfckpt_status tfckpt_view_read_part(tfckpt_source *source, const tfckpt_tensor *input,
                                    const tfckpt_extent *part, const tfckpt_request *request,
                                    tfckpt_lane *lane, tfckpt_error *err);

#endif
