/* The slots that TensorFlow scatters over garbled keys.
 *
 * It keys the slot of a part of a partitioned variable as "VARIABLE/" and the slot's own name, less
 * as many characters as "VARIABLE/part_N/" has. If the slot was made in a variable scope, those are
 * the wrong ones: "train/emb/part_0/Adam" becomes "emb/art_0/Adam". Each such key is a piece: it
 * has the full shape, but only its own part's slice. */
#ifndef TFCKPT_JOBS_LINEAGE_PIECES_H
#define TFCKPT_JOBS_LINEAGE_PIECES_H

#include "views/union.h"

/* The variable that a tensor's key and shape would make it a piece of a slot of, or NULL. */
const tfckpt_tensor *tfckpt_piece_variable(const tfckpt_source *source,
                                           const tfckpt_tensor *tensor);

typedef struct tfckpt_pieces {
  /* A view with one tensor for each scattered slot, or NULL. It does not retain the source.
   * `complete` is false at a hole or an overlap. */
  tfckpt_source *joined;
  const tfckpt_tensor **wholes; /* for each tensor of the source */
} tfckpt_pieces;

/* Close `joined` whatever the result. */
tfckpt_status tfckpt_pieces_join(tfckpt_pieces *pieces, tfckpt_source *source, tfckpt_error *err);

/* The slot that the source's tensor at `index` is only a piece of, or NULL. */
static inline const tfckpt_tensor *tfckpt_pieces_whole(const tfckpt_pieces *pieces, size_t index) {
  return pieces->wholes ? pieces->wholes[index] : NULL;
}

/* The piece that holds a stored slice of such a slot. */
static inline const tfckpt_tensor *tfckpt_piece_at(const tfckpt_tensor *whole, size_t slice) {
  return ((const tfckpt_member *)whole->slices[slice].origin)->tensor;
}

#endif
