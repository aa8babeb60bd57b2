/* Opening the table of a TensorFlow checkpoint, or what is left of it. */
#ifndef TFCKPT_FORMATS_TABLE_OPEN_H
#define TFCKPT_FORMATS_TABLE_OPEN_H

#include "codec/table.h"
#include "formats/format.h"

/* tfckpt_table_open into the opening's arena. When salvaging, a table that does not open gives its
 * intact blocks instead, and the cause becomes damage of `source`. */
tfckpt_status tfckpt_opening_table(tfckpt_opening *opening, tfckpt_source *source,
                                   tfckpt_file *file, tfckpt_table *out, tfckpt_error *err);

#endif
