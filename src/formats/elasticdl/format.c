#include <sha2.h>

#include "formats/elasticdl/elasticdl.h"
#include "storage/path.h"
#include "tensor/id_index.h"

/* Upstream reads the digest's hexadecimal digits as a number in base 32. */
uint32_t tfckpt_elasticdl_shard_of_name(tfckpt_bytes name, uint32_t shards) {
  SHA2_CTX context;
  uint8_t digest[SHA256_DIGEST_LENGTH];
  uint64_t remainder = 0;
  if (shards == 1) return 0;
  SHA256Init(&context);
  SHA256Update(&context, (const uint8_t *)name.data, name.size);
  SHA256Final(digest, &context);
  for (size_t i = 0; i < sizeof digest; i++)
    remainder = ((remainder * 32 + (digest[i] >> 4)) * 32 + (digest[i] & 15)) % shards;
  return (uint32_t)remainder;
}

uint32_t tfckpt_elasticdl_shard_of_id(int64_t id, uint32_t shards) {
  return tfckpt_id_share(id, shards);
}

/* With no magic number to go by, a file of another name must be a whole model with sound tensors.
 */
static bool probe(const tfckpt_sample *sample) {
  if (tfckpt_edl_is_its_name(tfckpt_path_name(sample->file->path))) return true;
  tfckpt_edl_model model = {0};
  int32_t version;
  tfckpt_error cause;
  tfckpt_status st = tfckpt_edl_scan_shard(&model, sample->file, 0, &version, &cause);
  bool sound = tfckpt_sample_witness(sample, st, &cause) && model.parts.count;
  tfckpt_edl_settle_codes(&model);
  for (size_t i = 0; sound && i < model.parts.count; i++)
    sound = !tfckpt_edl_check(&model.parts.items[i], model.parts.items[i].codes, NULL);
  tfckpt_edl_model_free(&model);
  return sound;
}

static const char *refuses_in_layout(const char *layout, const tfckpt_tensor *tensor) {
  bool old = !strcmp(layout, TFCKPT_EDL_OLD_LAYOUT);
  if (old && !tfckpt_edl_own_code(tensor->dtype))
    return "dtypes other than int8 to int64, float16 to float64 and bool in that layout; --cast or "
           "--exclude them";
  if (!old && tensor->dtype == TFCKPT_FLOAT16)
    return "float16 in its newest layout; --cast or --exclude them, or use "
           "--layout " TFCKPT_EDL_OLD_LAYOUT;
  if (!old && !tfckpt_edl_dtype(TFCKPT_EDL_TF_CODES, tensor->dtype))
    return "dtypes other than int8 to int64, bfloat16, float32, float64 and bool; --cast or "
           "--exclude them";
  if (old && !tensor->rank) return "a scalar in that layout; --exclude it, or use the newest";
  if (!tfckpt_is_utf8(tfckpt_name_of(tensor)) ||
      (tensor->ids && strlen(tensor->name) != tensor->name_size))
    return "a name that is not UTF-8 text; --rename it";
  if (tensor->ids && (tensor->rank != 2 || !tensor->shape[1]))
    return "a table whose rows are not vectors of one or more numbers; --exclude it";
  return NULL;
}

static const char *refuses(const tfckpt_source *source, const tfckpt_tensor *tensor) {
  (void)source;
  return refuses_in_layout(TFCKPT_EDL_NEW_LAYOUT, tensor);
}

static tfckpt_status choose_folder(const tfckpt_source *source, const tfckpt_write_options *options,
                                   const char **path, tfckpt_arena *arena, tfckpt_error *err) {
  if (options->max_shard_size || options->shards > TFCKPT_EDL_MAX_SHARDS)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "elasticdl has one shard for each parameter server, of whatever size; give "
                       "their number, up to %d, with --shards",
                       TFCKPT_EDL_MAX_SHARDS);
  return tfckpt_edl_choose_folder(source, options->overwrite, path, arena, err);
}

const tfckpt_format_ops tfckpt_elasticdl_format = {
    .format = TFCKPT_FORMAT_ELASTICDL,
    .probe = probe,
    .open = tfckpt_edl_open_file,
    .open_folder = tfckpt_edl_open_folder,
    .write = tfckpt_edl_write,
    .holds_tables = true,
    .has_shards = true,
    .layouts = {TFCKPT_EDL_OLD_LAYOUT, TFCKPT_EDL_NEW_LAYOUT},
    .refuses = refuses,
    .refuses_in_layout = refuses_in_layout,
    .choose_folder = choose_folder,
};
