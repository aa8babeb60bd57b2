#include "codec/table.h"
#include "formats/tf_v2/tf_v2.h"

bool tfckpt_tf_v2_data_name(const char *name, tfckpt_shard_name *out) {
  if (!tfckpt_shard_name_parse(tfckpt_text(name), out) || !tfckpt_ends_with(out->stem, ".data"))
    return false;
  out->stem.size -= strlen(".data");
  return true;
}

/* A compressed or damaged first block hides the header, and then only the name tells. */
static bool probe(const tfckpt_sample *sample) {
  if (tfckpt_table_begins_with(sample, TFCKPT_TAG(1, VARINT))) return true;
  return tfckpt_ends_with(tfckpt_text(sample->file->path), TFCKPT_INDEX_SUFFIX) &&
         !tfckpt_table_begins_with(sample, TFCKPT_TAG(1, BYTES)) &&
         (tfckpt_is_table(sample) || !tfckpt_sample_foreign_kind(sample));
}

static tfckpt_status open_index(tfckpt_opening *opening, tfckpt_file *file, tfckpt_source **out,
                                tfckpt_error *err) {
  return tfckpt_tf_v2_open(opening, file, NULL, 0, out, err);
}

static const char *refuses(const tfckpt_source *source, const tfckpt_tensor *tensor) {
  (void)source;
  if (!tensor->name_size) return "a tensor with an empty name; --rename it";
  if (!tensor->slice_count) return "a tensor of which nothing is stored; --exclude it";
  return NULL;
}

static tfckpt_role role_of(const char *target, const char *name) {
  tfckpt_shard_name data;
  if (!tfckpt_starts_with(tfckpt_text(name), target)) return TFCKPT_ROLE_NONE;
  if (!strcmp(name + strlen(target), TFCKPT_INDEX_SUFFIX)) return TFCKPT_ROLE_HEAD;
  return tfckpt_tf_v2_data_name(name, &data) && data.stem.size == strlen(target) ? TFCKPT_ROLE_PART
                                                                                 : TFCKPT_ROLE_NONE;
}

const tfckpt_format_ops tfckpt_tf_v2_format = {
    .format = TFCKPT_FORMAT_TF_V2,
    .index_suffix = TFCKPT_INDEX_SUFFIX,
    .probe = probe,
    .open = open_index,
    .write = tfckpt_tf_v2_write,
    .holds_slices = true,
    .has_shards = true,
    .refuses = refuses,
    .role_of = role_of,
};
