#include "formats/table_open.h"

#include "codec/table_recover.h"

tfckpt_status tfckpt_opening_table(tfckpt_opening *opening, tfckpt_source *source,
                                   tfckpt_file *file, tfckpt_table *out, tfckpt_error *err) {
  tfckpt_error cause;
  tfckpt_status st = tfckpt_table_open(file, &opening->arena, out, &cause);
  if (!st) return TFCKPT_OK;
  if (st != TFCKPT_CORRUPT) return tfckpt_error_copy(err, &cause);
  if (!opening->options.salvage) {
    tfckpt_error_append(&cause, "; convert --skip-damaged looks for parts that are intact");
    return tfckpt_error_copy(err, &cause);
  }
  TFCKPT_TRY(tfckpt_table_recover(file, &opening->arena, out, err));
  if (!out->block_count) {
    tfckpt_error_append(&cause, "; no block of it is intact");
    return tfckpt_error_copy(err, &cause);
  }
  tfckpt_error_prefix(&cause, "%s", file->path);
  tfckpt_error_append(&cause, "; a scan found %zu intact block%s", out->block_count,
                      tfckpt_plural(out->block_count));
  return tfckpt_source_add_damage(source, cause.message, err);
}
