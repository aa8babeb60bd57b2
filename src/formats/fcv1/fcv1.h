/* Federated Compute's wire format: a magic number, then for each tensor its name and a message,
 * each after its length, then a length of zero. */
#ifndef TFCKPT_FORMATS_FCV1_FCV1_H
#define TFCKPT_FORMATS_FCV1_FCV1_H

#include "formats/format.h"

#define TFCKPT_FCV1_MAGIC "FCv1"

/* The fields of a tensor's message, and the one of its shape. */
enum {
  TFCKPT_FCV1_DTYPE = 1,
  TFCKPT_FCV1_SHAPE = 2,
  TFCKPT_FCV1_CONTENT = 4,
  TFCKPT_FCV1_DIMS = 1
};

extern const tfckpt_format_ops tfckpt_fcv1_format;

bool tfckpt_fcv1_holds(tfckpt_dtype dtype);
tfckpt_status tfckpt_fcv1_open(tfckpt_opening *opening, tfckpt_file *file, tfckpt_source **out,
                               tfckpt_error *err);
tfckpt_status tfckpt_fcv1_write(tfckpt_sink *sink, tfckpt_error *err);

#endif
