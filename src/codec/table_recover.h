/* Finding the blocks of a table whose footer or index block is cut off or damaged. */
#ifndef TFCKPT_CODEC_TABLE_RECOVER_H
#define TFCKPT_CODEC_TABLE_RECOVER_H

#include "codec/table.h"

/* Like tfckpt_table_open, but scans the file, and gives the data blocks whose checksums match,
 * which may be none. It takes time in proportion to the file's size, whatever that holds. */
tfckpt_status tfckpt_table_recover(tfckpt_file *file, tfckpt_arena *arena, tfckpt_table *out,
                                   tfckpt_error *err);

#endif
