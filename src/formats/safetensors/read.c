/* From the header of one file to a catalogue. */
#include "codec/json.h"
#include "formats/safetensors/safetensors.h"

typedef struct array {
  tfckpt_bytes key;
  int64_t offsets[2]; /* its start and its end, after the header */
  const int64_t *shape;
  tfckpt_dtype dtype;
  uint32_t rank;
} array;

typedef struct reader {
  tfckpt_opening *opening;
  tfckpt_stored *stored;
  uint32_t shard;
  tfckpt_json json;
  TFCKPT_VECTOR(array) arrays;
  tfckpt_map metadata_keys;
  tfckpt_flat_manifest manifest;
} reader;

enum { DTYPE = 1, SHAPE = 2, OFFSETS = 4, ALL_FIELDS = 7 };

/* Returns which field it was, or 0. */
static unsigned take_field(tfckpt_json *json, tfckpt_bytes key, array *out) {
  if (tfckpt_json_is(key, "dtype")) {
    out->dtype = tfckpt_safetensors_dtype(tfckpt_json_string(json));
    return DTYPE;
  }
  if (tfckpt_json_is(key, "shape")) {
    int64_t shape[TFCKPT_MAX_RANK];
    out->rank = (uint32_t)tfckpt_json_sizes(json, shape, TFCKPT_MAX_RANK);
    if (!(out->shape = tfckpt_arena_copy(json->arena, shape, out->rank, sizeof *shape)))
      tfckpt_json_no_memory(json);
    return SHAPE;
  }
  if (tfckpt_json_is(key, "data_offsets"))
    return tfckpt_json_sizes(json, out->offsets, 2) == 2 ? OFFSETS : 0;
  tfckpt_json_skip(json);
  return 0;
}

static void take_array(reader *r, tfckpt_bytes name) {
  tfckpt_json *json = &r->json;
  array found = {.key = name};
  tfckpt_bytes key;
  unsigned seen = 0;
  for (tfckpt_json_object(json); tfckpt_json_member(json, &key);) {
    unsigned field = take_field(json, key, &found);
    if (seen & field) tfckpt_json_reject(json, "a key is repeated");
    seen |= field;
  }
  if (seen != ALL_FIELDS)
    tfckpt_json_reject(json, "a tensor lacks its dtype, shape or two data_offsets");
  if (!TFCKPT_PUSH(&r->arrays, found)) tfckpt_json_no_memory(json);
}

static tfckpt_status take_metadata(reader *r, tfckpt_error *err) {
  tfckpt_json *json = &r->json;
  tfckpt_bytes key;
  if (tfckpt_json_null(json)) return TFCKPT_OK;
  for (tfckpt_json_object(json); tfckpt_json_member(json, &key);) {
    tfckpt_bytes value = tfckpt_json_string(json);
    size_t count = r->metadata_keys.count;
    if (!tfckpt_map_insert(&r->metadata_keys, key, 0)) return tfckpt_no_memory(err);
    if (r->metadata_keys.count == count) tfckpt_json_reject(json, "a key is repeated");
    /* The writer adds "format":"pt" itself, so other formats need not carry it. */
    if (json->fault || (tfckpt_json_is(key, "format") && tfckpt_json_is(value, "pt"))) continue;
    TFCKPT_TRY(
        tfckpt_json_is(key, TFCKPT_MANIFEST_KEY)
            ? tfckpt_flat_manifest_read(&r->manifest, r->opening, value, r->stored, r->shard, err)
            : tfckpt_flat_set_property(r->opening, &r->stored->source, key, value, err));
  }
  return TFCKPT_OK;
}

static tfckpt_status take_header(reader *r, tfckpt_error *err) {
  tfckpt_bytes key;
  bool had_metadata = false;
  for (tfckpt_json_object(&r->json); tfckpt_json_member(&r->json, &key);) {
    if (!tfckpt_json_is(key, TFCKPT_SAFETENSORS_METADATA)) {
      take_array(r, key);
      continue;
    }
    if (had_metadata) tfckpt_json_reject(&r->json, "a key is repeated");
    had_metadata = true;
    TFCKPT_TRY(take_metadata(r, err));
  }
  return tfckpt_json_finish(&r->json, err);
}

static int compare_offsets(const void *a, const void *b) {
  const int64_t *first = ((const array *)a)->offsets, *second = ((const array *)b)->offsets;
  int order = TFCKPT_COMPARE(first[0], second[0]);
  return order ? order : TFCKPT_COMPARE(first[1], second[1]);
}

/* With no checksums, the sizes are all that can show damage, so each one must be exact. */
static tfckpt_status check_array(const array *found, int64_t start, tfckpt_error *err) {
  uint64_t elements, size = tfckpt_dtype_size(found->dtype);
  int64_t stored = found->offsets[1] - found->offsets[0];
  TFCKPT_TRY(tfckpt_blame_file(
      tfckpt_shape_check(found->dtype, found->rank, found->shape, &elements, err), err));
  if (stored < 0 || (size && elements * size != (uint64_t)stored))
    return tfckpt_fail(err, TFCKPT_CORRUPT,
                       "it is stored in %" PRId64 " bytes, but its shape and dtype need %" PRIu64,
                       stored, elements * size);
  if (found->offsets[0] == start) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_CORRUPT, "its data_offsets %s",
                     found->offsets[0] < start ? "overlap another tensor's" : "leave a gap");
}

static tfckpt_status add_array(reader *r, const array *found, uint64_t data_start,
                               tfckpt_error *err) {
  tfckpt_piece piece = {.file = r->stored->shards.items[r->shard].file,
                        .offset = data_start + (uint64_t)found->offsets[0],
                        .size = (uint64_t)(found->offsets[1] - found->offsets[0]),
                        .shard = r->shard,
                        .stage = TFCKPT_LOCATED};
  tfckpt_description description = {.name = found->key,
                                    .dtype = found->dtype,
                                    .rank = found->rank,
                                    .shape = found->shape,
                                    .slice = {.position = piece.offset, .shard = r->shard}};
  TFCKPT_TRY(tfckpt_flat_manifest_restore(&r->manifest, &description, &piece, err));
  return tfckpt_stored_add(r->stored, &description, &piece, err);
}

static tfckpt_status check_file_size(const reader *r, tfckpt_error *err) {
  const tfckpt_shard *shard = &r->stored->shards.items[r->shard];
  tfckpt_error cause;
  if (shard->file->size > shard->needed)
    return tfckpt_fail(err, TFCKPT_CORRUPT,
                       "it has %" PRIu64 " bytes, but its header accounts for %" PRIu64
                       "; something was appended, or line ends were converted",
                       shard->file->size, shard->needed);
  if (tfckpt_file_require(shard->file, 0, shard->needed, &cause))
    tfckpt_note(r->opening->options.run, "%s: %s; tensors past its end can be listed but not read",
                shard->path, cause.message);
  return TFCKPT_OK;
}

static tfckpt_status add_arrays(reader *r, uint64_t data_start, const tfckpt_map *awaited,
                                tfckpt_error *err) {
  tfckpt_source *source = &r->stored->source;
  int64_t end = 0;
  tfckpt_sort(r->arrays.items, r->arrays.count, sizeof(array), compare_offsets);
  if (!TFCKPT_RESERVE(&source->entries, r->arrays.count) ||
      !TFCKPT_RESERVE(&source->slices, r->arrays.count))
    return tfckpt_no_memory(err);
  for (size_t i = 0; i < r->arrays.count; end = r->arrays.items[i++].offsets[1]) {
    const array *found = &r->arrays.items[i];
    tfckpt_status st = check_array(found, end, err);
    if (st) return tfckpt_context(err, st, "tensor '%.*s'", TFCKPT_BYTES_ARGS(found->key));
    TFCKPT_TRY(add_array(r, found, data_start, err));
    size_t *shard = awaited ? tfckpt_map_find(awaited, found->key) : NULL;
    if (shard && *shard == r->shard) *shard = SIZE_MAX;
  }
  r->stored->shards.items[r->shard].needed = data_start + (uint64_t)end;
  return check_file_size(r, err);
}

static tfckpt_status read_file(reader *r, tfckpt_file *file, const tfckpt_map *awaited,
                               tfckpt_error *err) {
  tfckpt_arena *arena = &r->opening->arena;
  uint64_t size;
  const uint8_t *header;
  TFCKPT_TRY(tfckpt_file_read(file, 0, sizeof size, &size, err));
  if (size > TFCKPT_SAFETENSORS_MAX_HEADER) {
    tfckpt_sample sample;
    const char *kind =
        tfckpt_sample_take(file, &sample, NULL) ? NULL : tfckpt_sample_foreign_kind(&sample);
    if (kind) return tfckpt_fail(err, TFCKPT_CORRUPT, "it is %s", kind);
    return tfckpt_fail(err, TFCKPT_LIMIT,
                       "its header claims %" PRIu64 " bytes, and safetensors allows %d", size,
                       TFCKPT_SAFETENSORS_MAX_HEADER);
  }
  TFCKPT_TRY(tfckpt_file_view(file, sizeof size, size, arena, &header, err));
  r->json = tfckpt_json_of(tfckpt_span(header, size), arena);
  TFCKPT_TRY(take_header(r, err));
  return add_arrays(r, sizeof size + size, awaited, err);
}

tfckpt_status tfckpt_safetensors_add_file(tfckpt_opening *opening, tfckpt_stored *stored,
                                          tfckpt_file *file, const tfckpt_map *awaited,
                                          tfckpt_error *err) {
  reader r = {.opening = opening, .stored = stored, .shard = (uint32_t)stored->shards.count};
  TFCKPT_TRY(tfckpt_stored_add_shard(stored, file->path, file, err));
  tfckpt_arena_mark mark = tfckpt_arena_here(&opening->arena);
  tfckpt_status st = read_file(&r, file, awaited, err);
  tfckpt_arena_rewind(&opening->arena, mark);
  free(r.arrays.items);
  tfckpt_map_free(&r.metadata_keys);
  tfckpt_flat_manifest_free(&r.manifest);
  return tfckpt_context(err, st, "%s", file->path);
}
