/* Tensors made of chosen rows of another, and the ids of embedding tables. */
#ifndef TFCKPT_SOURCE_ROWS_H
#define TFCKPT_SOURCE_ROWS_H

#include "source/view.h"
#include "tensor/id_index.h"

/* What one row of a tensor of rank 1 or more takes in memory. */
static inline uint64_t tfckpt_row_bytes(const tfckpt_tensor *tensor) {
  return tfckpt_slice_elements(tensor->rank - 1, tensor->shape + 1, NULL) *
         tfckpt_dtype_size(tensor->dtype);
}

/* Makes a newly added tensor one of `count` rows, with no ids: its row i is the input's `rows[i]`.
 * TFCKPT_NO_ROW gives `absent`, or zeros if that is NULL. Both arrays must outlast the view. */
tfckpt_status tfckpt_view_gather(tfckpt_source *view, tfckpt_entry *entry, const uint32_t *rows,
                                 uint64_t count, const void *absent, tfckpt_error *err);

/* The index of a table's ids. It is built once, and lasts as long as the source. */
tfckpt_status tfckpt_index_ids(tfckpt_source *source, const tfckpt_tensor *table,
                               const tfckpt_id_index **out, tfckpt_error *err);

/* Adds a table with only the last row of each id, and only the ids of one share (tfckpt_id_share).
 */
tfckpt_status tfckpt_view_add_share(tfckpt_source *view, tfckpt_source *input,
                                    const tfckpt_tensor *table, uint32_t share, uint32_t shares,
                                    tfckpt_error *err);

/* A view in which no table repeats an id; the source itself if none does. */
tfckpt_status tfckpt_view_last_rows(tfckpt_source *source, tfckpt_source **out, tfckpt_error *err);

#endif
