#include <strings.h>

#include "formats/elasticdl/elasticdl.h"
#include "formats/fcv1/fcv1.h"
#include "formats/format.h"
#include "formats/graphdef/graphdef.h"
#include "formats/npz/npz.h"
#include "formats/safetensors/safetensors.h"
#include "formats/tf_v1/tf_v1.h"
#include "formats/tf_v2/tf_v2.h"

/* A magic number at the start is surest; V1 has one only at its end; the last two must guess. */
const tfckpt_format_ops *const tfckpt_formats[] = {
    &tfckpt_safetensors_format, &tfckpt_npz_format,
    &tfckpt_fcv1_format,        &tfckpt_tf_v2_format,
    &tfckpt_tf_v1_format,       &tfckpt_elasticdl_format,
    &tfckpt_graphdef_format,    NULL,
};

static const char *const NAMES[] = {
    [TFCKPT_FORMAT_AUTO] = "memory", [TFCKPT_FORMAT_TF_V2] = "tf-v2",
    [TFCKPT_FORMAT_TF_V1] = "tf-v1", [TFCKPT_FORMAT_SAFETENSORS] = "safetensors",
    [TFCKPT_FORMAT_NPZ] = "npz",     [TFCKPT_FORMAT_ELASTICDL] = "elasticdl",
    [TFCKPT_FORMAT_FCV1] = "fcv1",   [TFCKPT_FORMAT_GRAPHDEF] = "graphdef",
};

/* Suffixes that promise a format which we do not write. */
static const char *const FOREIGN_SUFFIXES[] = {".pt",    ".pth", ".h5",    ".hdf5",   ".onnx",
                                               ".keras", ".pb",  ".pbtxt", ".tflite", ".gguf",
                                               ".npy",   ".pkl", ".bin"};

const char *tfckpt_format_name(tfckpt_format format) {
  return (size_t)format < TFCKPT_COUNT(NAMES) ? NAMES[format] : "unknown";
}

tfckpt_status tfckpt_format_parse(const char *name, tfckpt_format *out, tfckpt_error *err) {
  tfckpt_name_list known = {0};
  for (size_t i = 1; i < TFCKPT_COUNT(NAMES); i++) {
    if (!strcasecmp(name, NAMES[i])) {
      *out = (tfckpt_format)i;
      return TFCKPT_OK;
    }
    tfckpt_name_list_add(&known, tfckpt_text(NAMES[i]));
  }
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "unknown format '%.100s'; the formats are %s",
                     name, tfckpt_name_list_text(&known));
}

const tfckpt_format_ops *tfckpt_format_ops_of(tfckpt_format format) {
  const tfckpt_format_ops *const *ops = tfckpt_formats;
  while (*ops && (*ops)->format != format) ops++;
  return *ops;
}

const tfckpt_format_ops *tfckpt_format_probe(const tfckpt_sample *sample) {
  const tfckpt_format_ops *const *ops = tfckpt_formats;
  while (*ops && !(*ops)->probe(sample)) ops++;
  return *ops;
}

static tfckpt_status identify(tfckpt_file *file, tfckpt_sample *sample,
                              const tfckpt_format_ops **out, tfckpt_error *err) {
  *out = NULL;
  TFCKPT_TRY(tfckpt_sample_take(file, sample, err));
  *out = tfckpt_format_probe(sample);
  return tfckpt_sample_check(sample, err);
}

tfckpt_status tfckpt_format_of(tfckpt_file *file, const tfckpt_format_ops **out,
                               tfckpt_error *err) {
  tfckpt_sample sample;
  return identify(file, &sample, out, err);
}

size_t tfckpt_without_index_suffix(const tfckpt_format_ops *format, const char *path) {
  bool is_index = format->index_suffix && tfckpt_ends_with(tfckpt_text(path), format->index_suffix);
  return strlen(path) - (is_index ? strlen(format->index_suffix) : 0);
}

static bool has_suffix_of(const tfckpt_format_ops *format, const char *path) {
  size_t end = tfckpt_without_index_suffix(format, path),
         size = format->suffix ? strlen(format->suffix) : 0;
  return size && size <= end && !strncasecmp(path + end - size, format->suffix, size);
}

tfckpt_status tfckpt_format_for_target(const char *path, tfckpt_format format,
                                       const tfckpt_format_ops **out, tfckpt_error *err) {
  const char *dot = strrchr(path, '.'), *suffix = dot ? dot : "";
  for (size_t i = 0; !format && i < TFCKPT_COUNT(FOREIGN_SUFFIXES); i++)
    if (!strcasecmp(suffix, FOREIGN_SUFFIXES[i]))
      return tfckpt_fail(
          err, TFCKPT_INVALID_ARGUMENT,
          "%s: tfckpt does not write %s files; end the name with .safetensors (which "
          "PyTorch loads) or .npz, or choose a format with --format",
          tfckpt_path_name(path), suffix);
  for (const tfckpt_format_ops *const *ops = tfckpt_formats; !format && *ops; ops++)
    if (has_suffix_of(*ops, path)) format = (*ops)->format;
  *out = tfckpt_format_ops_of(format ? format : TFCKPT_FORMAT_TF_V2);
  if (*out && (*out)->write) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "the format %s cannot be written",
                     tfckpt_format_name(format));
}

tfckpt_status tfckpt_target_format(const char *path, tfckpt_format format, tfckpt_format *out,
                                   tfckpt_error *err) {
  const tfckpt_format_ops *ops;
  TFCKPT_TRY(tfckpt_format_for_target(path, format, &ops, err));
  *out = ops->format;
  return TFCKPT_OK;
}

tfckpt_status tfckpt_open_file(tfckpt_opening *opening, tfckpt_file *file, tfckpt_source **out,
                               tfckpt_error *err) {
  tfckpt_sample sample;
  const tfckpt_format_ops *ops;
  tfckpt_status st = identify(file, &sample, &ops, err);
  if (st) return tfckpt_context(err, st, "%s", file->path);
  /* An index is not needed once it is parsed, and a small one has been read already. */
  tfckpt_file sampled = tfckpt_memory_file(file->path, sample.head.data, sample.head.size);
  if (ops == &tfckpt_tf_v2_format && sampled.size == file->size) file = &sampled;
  if (ops) return ops->open(opening, file, out, err);
  const char *kind = tfckpt_sample_foreign_kind(&sample);
  if (kind)
    return tfckpt_fail(err, TFCKPT_CORRUPT, "%s is not a checkpoint: it is %s", file->path, kind);
  return tfckpt_fail(
      err, TFCKPT_CORRUPT,
      "%s is not a checkpoint in any format that tfckpt reads, or its start is damaged",
      file->path);
}
