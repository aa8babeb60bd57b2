/* Finding one key of a sorted table, without walking the rest. */
#ifndef TFCKPT_CODEC_TABLE_SEEK_H
#define TFCKPT_CODEC_TABLE_SEEK_H

#include "codec/table.h"

/* Points `value` into `arena` or the file's memory. Its `data` is NULL if there is no such key. */
tfckpt_status tfckpt_table_seek(const tfckpt_table *table, tfckpt_file *file, tfckpt_bytes key,
                                tfckpt_arena *arena, tfckpt_bytes *value, tfckpt_error *err);

#endif
