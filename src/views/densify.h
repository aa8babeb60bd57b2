#ifndef TFCKPT_VIEWS_DENSIFY_H
#define TFCKPT_VIEWS_DENSIFY_H

#include "source/source.h"

/* A view in which each embedding table whose name matches `pattern` is a matrix of `rows` rows,
 * with each row at its id and zeros elsewhere. A NAME-keys and NAME-values pair counts as the table
 * NAME, and is matched by that name; the unused buckets of a DenseHashTable are left out. An id
 * outside the matrix is an error, as is a pattern that matches no table. */
tfckpt_status tfckpt_view_densify(tfckpt_source *source, const char *pattern, int64_t rows,
                                  const tfckpt_run *run, tfckpt_source **out, tfckpt_error *err);

#endif
