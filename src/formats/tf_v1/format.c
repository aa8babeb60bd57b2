#include "formats/tf_v1/tf_v1.h"

bool tfckpt_tf_v1_shard_name(const char *name, tfckpt_shard_name *out) {
  return tfckpt_shard_name_parse(tfckpt_text(name), out) && out->index < out->count &&
         out->count <= TFCKPT_MAX_SHARDS && !tfckpt_ends_with(out->stem, ".data");
}

char *tfckpt_tf_v1_pattern(tfckpt_arena *arena, const char *stem, uint32_t count) {
  return tfckpt_arena_printf(arena, "%s-\?\?\?\?\?-of-%05" PRIu32, stem, count);
}

static bool probe(const tfckpt_sample *sample) {
  return tfckpt_is_table(sample) || tfckpt_table_begins_with(sample, TFCKPT_TAG(1, BYTES));
}

/* One shard stands for all of its set. */
static tfckpt_status open_file(tfckpt_opening *opening, tfckpt_file *file, tfckpt_source **out,
                               tfckpt_error *err) {
  tfckpt_shard_name shard;
  if (!opening->store || !tfckpt_tf_v1_shard_name(file->path, &shard))
    return tfckpt_tf_v1_open_files(opening, file->path, &file->path, 1, file, out, err);
  tfckpt_arena *arena = &opening->arena;
  const char *stem = tfckpt_arena_string(arena, shard.stem);
  const char *pattern = stem ? tfckpt_tf_v1_pattern(arena, stem, shard.count) : NULL;
  const char **paths = TFCKPT_NEW(arena, const char *, shard.count);
  if (!pattern || !paths) return tfckpt_no_memory(err);
  for (uint32_t i = 0; i < shard.count; i++)
    if (!(paths[i] = tfckpt_shard_path(arena, stem, "", i, shard.count)))
      return tfckpt_no_memory(err);
  return tfckpt_tf_v1_open_files(opening, pattern, paths, shard.count, file, out, err);
}

static tfckpt_status write_sorted(tfckpt_sink *sink, tfckpt_error *err) {
  return tfckpt_tf_v1_write(sink, false, err);
}

size_t tfckpt_v1_max_bytes_per_element(tfckpt_dtype dtype) {
  switch (dtype) {
    case TFCKPT_BOOL: return 1;
    case TFCKPT_UINT8:
    case TFCKPT_QUINT8: return 2;
    case TFCKPT_UINT16:
    case TFCKPT_QUINT16:
    case TFCKPT_FLOAT16: return 3;
    case TFCKPT_FLOAT32:
    case TFCKPT_FLOAT64:
    case TFCKPT_COMPLEX64:
    case TFCKPT_COMPLEX128: return tfckpt_dtype_size(dtype);
    case TFCKPT_INT8:
    case TFCKPT_INT16:
    case TFCKPT_INT32:
    case TFCKPT_INT64:
    case TFCKPT_QINT8:
    case TFCKPT_QINT16:
    case TFCKPT_QINT32: return TFCKPT_MAX_VARINT;
    default: return 0;
  }
}

/* TensorFlow restores uint32 and uint64 from V1, though it cannot save them there. */
static bool holds(tfckpt_dtype dtype) {
  if (dtype == TFCKPT_STRING || dtype == TFCKPT_UINT32 || dtype == TFCKPT_UINT64) return true;
  return tfckpt_v1_max_bytes_per_element(dtype) && dtype != TFCKPT_QINT16 &&
         dtype != TFCKPT_QUINT16;
}

static const char *refuses(const tfckpt_source *source, const tfckpt_tensor *tensor) {
  if (!holds(tensor->dtype))
    return "bfloat16, variants, 16-bit quantized types or types of 8 bits and less other than "
           "plain integers; use --format tf-v2, or --cast or --exclude them";
  if (!tfckpt_is_utf8(tfckpt_name_of(tensor))) return "a name that is not UTF-8; --rename it";
  /* TensorFlow saves any rank, so only a conversion from another format is refused. */
  if (tensor->rank > 8 && source && source->format && source->format != TFCKPT_FORMAT_TF_V1)
    return "a rank above 8 in a way that TensorFlow could restore; use --format tf-v2, or "
           "--exclude it";
  return NULL;
}

static tfckpt_role role_of(const char *target, const char *name) {
  tfckpt_shard_name shard;
  if (!tfckpt_tf_v1_shard_name(name, &shard) ||
      !tfckpt_bytes_equal(shard.stem, tfckpt_text(target)))
    return TFCKPT_ROLE_NONE;
  return shard.index ? TFCKPT_ROLE_PART : TFCKPT_ROLE_GUARD;
}

const tfckpt_format_ops tfckpt_tf_v1_format = {
    .format = TFCKPT_FORMAT_TF_V1,
    .probe = probe,
    .open = open_file,
    .write = write_sorted,
    .holds_slices = true,
    .has_shards = true,
    .refuses = refuses,
    .role_of = role_of,
};
