/* The way back from keys and values to embedding tables. */
#ifndef TFCKPT_VIEWS_TABLES_H
#define TFCKPT_VIEWS_TABLES_H

#include "source/source.h"

/* A view in which each pair is the table NAME: an int64 vector NAME-keys, and a matrix NAME-values
 * with a row for each key, beside no tensor NAME. It reads the keys now. The source itself if it
 * has no pair. */
tfckpt_status tfckpt_view_tables(tfckpt_source *source, const tfckpt_run *run, tfckpt_source **out,
                                 tfckpt_error *err);

#endif
