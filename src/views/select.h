#ifndef TFCKPT_VIEWS_SELECT_H
#define TFCKPT_VIEWS_SELECT_H

#include "source/source.h"

/* Sets `kept[i]` for each tensor. A pattern that matches nothing is an error, unless there is a
 * `matched`: then it gains a true for each pattern that does match, includes first. */
tfckpt_status tfckpt_selection_apply(const tfckpt_source *source, const tfckpt_selection *selection,
                                     bool *kept, bool *matched, tfckpt_error *err);

/* A view of the tensors for which `kept[i]` is true. */
tfckpt_status tfckpt_view_of_kept(tfckpt_source *source, const bool *kept, tfckpt_source **out,
                                  tfckpt_error *err);

#endif
