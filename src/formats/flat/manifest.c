/* From flat arrays and a manifest back to the tensors that they stand for. */
#include "codec/json.h"
#include "formats/flat/flat.h"
#include "source/decoders.h"

/* A tensor's, or with only `key` and `value`, a property's. A field that is absent is NULL. */
typedef struct tfckpt_flat_manifest_record {
  tfckpt_bytes name, key, value, dtype_name, data;
  tfckpt_dtype dtype;
  size_t rank;
  const int64_t *shape;
  uint64_t elements;
} record;

typedef struct reader {
  tfckpt_flat_manifest *manifest;
  tfckpt_opening *opening;
  tfckpt_stored *stored;
  uint32_t shard;
  tfckpt_json json;
} reader;

/* Reads FIELD or FIELD_hex, if `key` is one of them. */
static bool take_text(tfckpt_json *json, tfckpt_bytes key, const char *field, tfckpt_bytes *out) {
  bool hex = tfckpt_ends_with(key, "_hex");
  if (!tfckpt_json_is(tfckpt_span(key.data, key.size - (hex ? strlen("_hex") : 0)), field))
    return false;
  if (out->data) tfckpt_json_reject(json, "a key is repeated");
  *out = hex ? tfckpt_json_hex(json) : tfckpt_json_string(json);
  return true;
}

static record take_record(tfckpt_json *json) {
  record found = {0};
  int64_t shape[TFCKPT_MAX_RANK];
  tfckpt_bytes key;
  for (tfckpt_json_object(json); tfckpt_json_member(json, &key);) {
    if (tfckpt_json_is(key, "shape")) {
      found.rank = tfckpt_json_sizes(json, shape, TFCKPT_MAX_RANK);
      if (!(found.shape = tfckpt_arena_copy(json->arena, shape, found.rank, sizeof *shape)))
        tfckpt_json_no_memory(json);
    } else if (tfckpt_json_is(key, "data")) {
      found.data = tfckpt_json_hex(json);
    } else if (!take_text(json, key, "name", &found.name) &&
               !take_text(json, key, "key", &found.key) &&
               !take_text(json, key, "value", &found.value) &&
               !take_text(json, key, "dtype", &found.dtype_name)) {
      tfckpt_json_reject(json, "a key is unknown");
    }
  }
  return found;
}

static tfckpt_status become(const record *real, tfckpt_description *array, tfckpt_piece *piece,
                            tfckpt_error *err) {
  bool strings = tfckpt_dtype_is_bytes(real->dtype);
  bool integers = array->dtype == tfckpt_flat_integers_for(real->dtype) && !piece->decoder;
  /* Each string takes at least the byte of its length. */
  if (strings ? !integers || real->elements > piece->size
              : (!integers && array->dtype != real->dtype) ||
                    real->elements * tfckpt_dtype_size(real->dtype) != piece->size)
    return tfckpt_fail(err, TFCKPT_CORRUPT,
                       "tensor '%.*s': " TFCKPT_MANIFEST_KEY
                       " calls it %s %s, which does not fit "
                       "what is stored; the file is damaged, or another program has changed it",
                       TFCKPT_BYTES_ARGS(real->name), tfckpt_dtype_name(real->dtype),
                       TFCKPT_SHAPE_TEXT(real->rank, real->shape));
  array->name = real->name;
  array->dtype = real->dtype;
  array->rank = real->rank;
  array->shape = real->shape;
  if (!strings) return TFCKPT_OK;
  array->string_bytes = piece->size;
  piece->decoder = &tfckpt_joined_strings_decoder;
  return TFCKPT_OK;
}

static tfckpt_status add_embedded(reader *r, const record *real, tfckpt_error *err) {
  tfckpt_source *source = &r->stored->source;
  const char *bytes = tfckpt_arena_string(&source->arena, real->data);
  tfckpt_file file = tfckpt_memory_file(source->path, bytes, real->data.size);
  tfckpt_piece piece = {.file = tfckpt_arena_copy(&source->arena, &file, 1, sizeof file),
                        .size = file.size,
                        .shard = r->shard,
                        .stage = TFCKPT_LOCATED};
  tfckpt_description array = {.dtype = TFCKPT_UINT8, .slice.shard = r->shard};
  if (!bytes || !piece.file) return tfckpt_no_memory(err);
  TFCKPT_TRY(become(real, &array, &piece, err));
  return tfckpt_stored_add(r->stored, &array, &piece, err);
}

static tfckpt_status read_tensor(reader *r, tfckpt_error *err) {
  record real = take_record(&r->json);
  if (!real.name.data || !real.dtype_name.data || !real.shape)
    tfckpt_json_reject(&r->json, "a tensor lacks its name, dtype or shape");
  if (r->json.fault) return TFCKPT_OK;
  const char *dtype = tfckpt_arena_string(r->json.arena, real.dtype_name);
  if (!dtype) return tfckpt_no_memory(err);
  TFCKPT_TRY(tfckpt_dtype_parse(dtype, &real.dtype, err));
  TFCKPT_TRY(tfckpt_dtype_check(real.dtype, err));
  TFCKPT_TRY(tfckpt_shape_check(real.dtype, real.rank, real.shape, &real.elements, err));
  if (real.data.data) return add_embedded(r, &real, err);

  size_t count = r->manifest->records.count;
  const size_t *index =
      tfckpt_map_insert(&r->manifest->by_key, real.key.data ? real.key : real.name, count);
  if (!index || !TFCKPT_PUSH(&r->manifest->records, real)) return tfckpt_no_memory(err);
  if (*index != count) tfckpt_json_reject(&r->json, "an array is described twice");
  return TFCKPT_OK;
}

static tfckpt_status read_property(reader *r, tfckpt_error *err) {
  record found = take_record(&r->json);
  if (!found.key.data || !found.value.data)
    tfckpt_json_reject(&r->json, "a property lacks its key or value");
  if (r->json.fault) return TFCKPT_OK;
  return tfckpt_flat_set_property(r->opening, &r->stored->source, found.key, found.value, err);
}

static tfckpt_status read_manifest(reader *r, tfckpt_error *err) {
  tfckpt_json *json = &r->json;
  tfckpt_bytes key;
  tfckpt_json_object(json);
  if (!tfckpt_json_member(json, &key) || !tfckpt_json_is(key, "version"))
    tfckpt_json_reject(json, "the version must come first");
  int64_t version = tfckpt_json_size(json);
  if (!json->fault && version != TFCKPT_MANIFEST_VERSION)
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                       "it has version %" PRId64 ", and this tfckpt reads only %d; use a later one",
                       version, TFCKPT_MANIFEST_VERSION);
  while (tfckpt_json_member(json, &key)) {
    bool tensors = tfckpt_json_is(key, "tensors");
    if (!tensors && !tfckpt_json_is(key, "properties"))
      tfckpt_json_reject(json, "a key is unknown");
    for (tfckpt_json_array(json); tfckpt_json_item(json);)
      TFCKPT_TRY(tensors ? read_tensor(r, err) : read_property(r, err));
  }
  return tfckpt_json_finish(json, err);
}

tfckpt_status tfckpt_flat_manifest_read(tfckpt_flat_manifest *manifest, tfckpt_opening *opening,
                                        tfckpt_bytes text, tfckpt_stored *stored, uint32_t shard,
                                        tfckpt_error *err) {
  reader r = {manifest, opening, stored, shard, tfckpt_json_of(text, &opening->arena)};
  tfckpt_status st = tfckpt_blame_file(read_manifest(&r, err), err);
  return tfckpt_context(err, st, "the metadata " TFCKPT_MANIFEST_KEY);
}

void tfckpt_flat_manifest_free(tfckpt_flat_manifest *manifest) {
  free(manifest->records.items);
  tfckpt_map_free(&manifest->by_key);
}

tfckpt_status tfckpt_flat_manifest_restore(const tfckpt_flat_manifest *manifest,
                                           tfckpt_description *array, tfckpt_piece *piece,
                                           tfckpt_error *err) {
  const size_t *index =
      manifest->records.count ? tfckpt_map_find(&manifest->by_key, array->name) : NULL;
  return index ? become(&manifest->records.items[*index], array, piece, err) : TFCKPT_OK;
}

tfckpt_status tfckpt_flat_set_property(tfckpt_opening *opening, tfckpt_source *source,
                                       tfckpt_bytes key, tfckpt_bytes value, tfckpt_error *err) {
  const char *key_text = tfckpt_arena_string(&opening->arena, key);
  const char *value_text = tfckpt_arena_string(&opening->arena, value);
  if (!key_text || !value_text) return tfckpt_no_memory(err);
  if (strlen(key_text) == key.size && strlen(value_text) == value.size)
    return tfckpt_source_set_property(source, key_text, value_text, err);
  tfckpt_note(opening->options.run, "%s: the metadata '%.100s' holds a NUL, and is left out",
              source->path, key_text);
  return TFCKPT_OK;
}

tfckpt_status tfckpt_flat_finish(tfckpt_source *source, tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_blame_file(tfckpt_source_finish(source, err), err));
  for (size_t i = 0; i < source->entries.count; i++)
    if (source->entries.items[i].tensor.slice_count > 1)
      return tfckpt_fail(err, TFCKPT_CORRUPT, "tensor '%s': it appears twice (a duplicate name)",
                         source->entries.items[i].tensor.name);
  return TFCKPT_OK;
}
