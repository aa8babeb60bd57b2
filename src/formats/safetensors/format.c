#include "codec/json.h"
#include "formats/locate.h"
#include "formats/safetensors/safetensors.h"

#define WHOLE_INDEX_SUFFIX TFCKPT_SAFETENSORS_SUFFIX TFCKPT_SAFETENSORS_INDEX_SUFFIX

static const char *const CODES[] = {
    [TFCKPT_FLOAT32] = "F32",
    [TFCKPT_FLOAT64] = "F64",
    [TFCKPT_FLOAT16] = "F16",
    [TFCKPT_BFLOAT16] = "BF16",
    [TFCKPT_FLOAT8_E5M2] = "F8_E5M2",
    [TFCKPT_FLOAT8_E4M3FN] = "F8_E4M3",
    [TFCKPT_FLOAT8_E5M2FNUZ] = "F8_E5M2FNUZ",
    [TFCKPT_FLOAT8_E4M3FNUZ] = "F8_E4M3FNUZ",
    [TFCKPT_COMPLEX64] = "C64",
    [TFCKPT_BOOL] = "BOOL",
    [TFCKPT_INT8] = "I8",
    [TFCKPT_INT16] = "I16",
    [TFCKPT_INT32] = "I32",
    [TFCKPT_INT64] = "I64",
    [TFCKPT_UINT8] = "U8",
    [TFCKPT_UINT16] = "U16",
    [TFCKPT_UINT32] = "U32",
    [TFCKPT_UINT64] = "U64",
};

const char *tfckpt_safetensors_code(tfckpt_dtype dtype) {
  return (size_t)dtype < TFCKPT_COUNT(CODES) ? CODES[dtype] : NULL;
}

tfckpt_dtype tfckpt_safetensors_dtype(tfckpt_bytes code) {
  for (size_t i = 0; i < TFCKPT_COUNT(CODES); i++)
    if (CODES[i] && tfckpt_bytes_equal(code, tfckpt_text(CODES[i]))) return (tfckpt_dtype)i;
  return TFCKPT_DTYPE_MAX;
}

static bool strip(const char *name, const char *suffix, tfckpt_bytes *out) {
  *out = tfckpt_text(name);
  if (!tfckpt_ends_with(*out, suffix)) return false;
  out->size -= strlen(suffix);
  return true;
}

bool tfckpt_safetensors_stem(const char *name, tfckpt_bytes *out) {
  return strip(name, TFCKPT_SAFETENSORS_SUFFIX, out);
}

bool tfckpt_safetensors_shard_name(const char *name, tfckpt_shard_name *out) {
  tfckpt_bytes numbered;
  return tfckpt_safetensors_stem(name, &numbered) && tfckpt_shard_name_parse(numbered, out) &&
         --out->index < out->count && out->count <= TFCKPT_SAFETENSORS_MAX_SHARDS;
}

char *tfckpt_safetensors_shard_path(tfckpt_arena *arena, tfckpt_shard_name shard) {
  return tfckpt_arena_printf(arena, "%.*s" TFCKPT_SHARD_FORMAT TFCKPT_SAFETENSORS_SUFFIX,
                             (int)shard.stem.size, shard.stem.data, shard.index + 1, shard.count);
}

static bool has_header(const tfckpt_sample *sample) {
  size_t size = sizeof(uint64_t);
  if (sample->head.size < size || tfckpt_load64(sample->head.data) > UINT32_MAX) return false;
  tfckpt_json json =
      tfckpt_json_of(tfckpt_span(sample->head.data + size, sample->head.size - size), NULL);
  tfckpt_json_object(&json);
  return !json.fault;
}

static bool mentions(const tfckpt_sample *sample, const char *text) {
  return memmem(sample->head.data, sample->head.size, text, strlen(text));
}

/* PyTorch's sharded models have an index of the same form, which is not ours. */
static bool is_index(const tfckpt_sample *sample) {
  if (tfckpt_sample_foreign_kind(sample)) return false;
  return tfckpt_ends_with(tfckpt_text(sample->file->path), WHOLE_INDEX_SUFFIX) ||
         (*sample->head.data == '{' && mentions(sample, "\"weight_map\"") &&
          mentions(sample, TFCKPT_SAFETENSORS_SUFFIX "\""));
}

static bool probe(const tfckpt_sample *sample) {
  return has_header(sample) || is_index(sample);
}

static tfckpt_status open_any(tfckpt_opening *opening, tfckpt_file *file, tfckpt_source **out,
                              tfckpt_error *err) {
  tfckpt_sample sample;
  tfckpt_status st = tfckpt_sample_take(file, &sample, err);
  if (st) return tfckpt_context(err, st, "%s", file->path);
  return has_header(&sample) ? tfckpt_safetensors_open_file(opening, file, out, err)
                             : tfckpt_safetensors_open_index(opening, file, out, err);
}

bool tfckpt_safetensors_sharded_stem(const char *name, tfckpt_bytes *out) {
  tfckpt_shard_name shard;
  if (*name == '.') return false;
  if (!tfckpt_safetensors_shard_name(name, &shard)) return strip(name, WHOLE_INDEX_SUFFIX, out);
  *out = shard.stem;
  return true;
}

static tfckpt_role role_of(const char *target, const char *name) {
  tfckpt_bytes stem, indexed;
  tfckpt_shard_name shard;
  if (!tfckpt_safetensors_stem(target, &stem)) return TFCKPT_ROLE_NONE;
  if (strip(name, WHOLE_INDEX_SUFFIX, &indexed) && tfckpt_bytes_equal(indexed, stem))
    return TFCKPT_ROLE_HEAD;
  return tfckpt_safetensors_shard_name(name, &shard) && tfckpt_bytes_equal(shard.stem, stem)
             ? TFCKPT_ROLE_PART
             : TFCKPT_ROLE_NONE;
}

/* Whether the folder has no other checkpoint than the model that `member` is part of. */
static tfckpt_status is_alone(tfckpt_opening *opening, const char *folder,
                              const tfckpt_listing *listing, const char *model, const char *member,
                              bool *alone, tfckpt_error *err) {
  tfckpt_listing rest = {0};
  tfckpt_paths found = {0};
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < listing->names.count; i++) {
    const char *name = listing->names.items[i];
    if (name == member || (!role_of(model, name) && strcmp(model, name) != 0))
      st = tfckpt_listing_add(&rest, tfckpt_text(name), err);
  }
  /* With too many files to search, those that were searched decide. */
  if (!st && tfckpt_list_candidates(opening, folder, &rest, &found, NULL) == TFCKPT_NO_MEMORY)
    st = tfckpt_no_memory(err);
  *alone = found.count <= 1;
  free(found.items);
  tfckpt_listing_free(&rest);
  return st;
}

/* Takes a folder whose only checkpoint is one sharded model, which would look like several. */
static tfckpt_status open_folder(tfckpt_opening *opening, const char *folder,
                                 const tfckpt_listing *listing, tfckpt_source **out,
                                 tfckpt_error *err) {
  tfckpt_bytes stem;
  size_t i = listing->names.count;
  while (i && !tfckpt_safetensors_sharded_stem(listing->names.items[i - 1], &stem)) i--;
  if (!i) return TFCKPT_OK;
  const char *member = listing->names.items[i - 1]; /* the index sorts after its shards */
  const char *model = tfckpt_arena_printf(&opening->arena, "%.*s" TFCKPT_SAFETENSORS_SUFFIX,
                                          (int)stem.size, stem.data);
  bool alone = false;
  TFCKPT_TRY(model ? is_alone(opening, folder, listing, model, member, &alone, err)
                   : tfckpt_no_memory(err));
  if (!alone) return TFCKPT_OK;
  /* As for a path, and in `transformers`, one whole file comes before an index. */
  const char *path = tfckpt_path_join(&opening->arena, folder,
                                      tfckpt_listing_has(listing, model) ? model : member);
  return path ? tfckpt_open_prefix(opening, path, out, err) : tfckpt_no_memory(err);
}

const tfckpt_format_ops tfckpt_safetensors_format = {
    .format = TFCKPT_FORMAT_SAFETENSORS,
    .suffix = TFCKPT_SAFETENSORS_SUFFIX,
    .index_suffix = TFCKPT_SAFETENSORS_INDEX_SUFFIX,
    .probe = probe,
    .open = open_any,
    .open_folder = open_folder,
    .write = tfckpt_safetensors_write,
    .has_shards = true,
    .role_of = role_of,
};
