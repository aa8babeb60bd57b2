#ifndef TFCKPT_VIEWS_KEYS_AND_VALUES_H
#define TFCKPT_VIEWS_KEYS_AND_VALUES_H

#include "source/source.h"

/* How TensorFlow names the two tensors of a hash table. */
#define TFCKPT_KEYS_SUFFIX "-keys"
#define TFCKPT_VALUES_SUFFIX "-values"

/* A view in which each embedding table is those two; the source itself if it has none. */
tfckpt_status tfckpt_view_keys_and_values(tfckpt_source *source, tfckpt_source **out,
                                          tfckpt_error *err);

#endif
