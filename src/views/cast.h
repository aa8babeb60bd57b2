#ifndef TFCKPT_VIEWS_CAST_H
#define TFCKPT_VIEWS_CAST_H

#include "source/view.h"

/* Gives a newly added tensor another dtype, which tfckpt_can_cast must allow. A value that does not
 * fit fails the read unless `saturate`. The view reports the values that were lost, so all of its
 * tensors must be casts. */
tfckpt_status tfckpt_view_cast(tfckpt_source *view, tfckpt_entry *entry, tfckpt_dtype dtype,
                               bool saturate, tfckpt_error *err);

#endif
