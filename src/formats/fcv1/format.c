#include "formats/fcv1/fcv1.h"

bool tfckpt_fcv1_holds(tfckpt_dtype dtype) {
  return dtype == TFCKPT_FLOAT32 || dtype == TFCKPT_FLOAT64 || dtype == TFCKPT_INT32 ||
         dtype == TFCKPT_INT64 || dtype == TFCKPT_UINT64 || dtype == TFCKPT_STRING;
}

static bool probe(const tfckpt_sample *sample) {
  return tfckpt_starts_with(sample->head, TFCKPT_FCV1_MAGIC);
}

static const char *refuses(const tfckpt_source *source, const tfckpt_tensor *tensor) {
  (void)source;
  if (!tfckpt_fcv1_holds(tensor->dtype))
    return "dtypes other than float32, float64, int32, int64, uint64 and string; --cast or "
           "--exclude them";
  return tensor->name_size ? NULL : "a tensor with an empty name; --rename it";
}

const tfckpt_format_ops tfckpt_fcv1_format = {
    .format = TFCKPT_FORMAT_FCV1,
    .suffix = ".fcv1",
    .probe = probe,
    .open = tfckpt_fcv1_open,
    .write = tfckpt_fcv1_write,
    .refuses = refuses,
};
