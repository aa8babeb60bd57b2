#ifndef TFCKPT_VIEWS_RESIZE_H
#define TFCKPT_VIEWS_RESIZE_H

#include "source/view.h"

/* Cuts a newly added tensor along an axis, or pads it with zeros or empty strings. Stored slices
 * stay where they are: those at the end shrink, grow or go. */
tfckpt_status tfckpt_view_resize(tfckpt_source *view, tfckpt_entry *entry, size_t axis,
                                 int64_t size, tfckpt_error *err);

#endif
