#ifndef TFCKPT_VIEWS_PARTITION_H
#define TFCKPT_VIEWS_PARTITION_H

#include "source/view.h"

/* Has a newly added tensor stored as `parts` slices along an axis, cut as TensorFlow's
 * fixed_size_partitioner does: the first ones take what is left over. One part needs no axis. */
tfckpt_status tfckpt_view_partition(tfckpt_source *view, tfckpt_entry *entry, size_t axis,
                                    int64_t parts, tfckpt_error *err);

#endif
