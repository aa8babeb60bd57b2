/* Which files make up a model. */
#include "codec/json.h"
#include "formats/safetensors/safetensors.h"

#define MAX_INDEX_SIZE TFCKPT_GIB

typedef struct model {
  tfckpt_opening *opening;
  const char *path;
  tfckpt_file *at_hand; /* one of the files, already open; may be NULL */
  TFCKPT_VECTOR(const char *) files;
  TFCKPT_VECTOR(tfckpt_bytes) keys; /* of the arrays that an index promises */
  tfckpt_map file_of_key, file_of_name;
} model;

static void forget_files(model *m) {
  free(m->files.items);
  free(m->keys.items);
  tfckpt_map_free(&m->file_of_key);
  tfckpt_map_free(&m->file_of_name);
  *m = (model){.opening = m->opening, .path = m->path, .at_hand = m->at_hand};
}

bool tfckpt_safetensors_is_bare_name(tfckpt_bytes name) {
  for (size_t i = 0; i < name.size; i++)
    if ((uint8_t)name.data[i] < ' ' || name.data[i] == '/' || name.data[i] == '\\' ||
        name.data[i] == ':' || name.data[i] == '%')
      return false;
  return name.size && !tfckpt_json_is(name, ".") && !tfckpt_json_is(name, "..");
}

static tfckpt_status add_named_file(model *m, tfckpt_bytes name, tfckpt_error *err) {
  if (!tfckpt_safetensors_is_bare_name(name))
    return tfckpt_fail(err, TFCKPT_CORRUPT,
                       "it names the shard '%.*s', which is not a plain name in its own folder",
                       TFCKPT_BYTES_ARGS(name));
  if (m->files.count == TFCKPT_SAFETENSORS_MAX_SHARDS)
    return tfckpt_fail(err, TFCKPT_LIMIT, "it names more than %d shards",
                       TFCKPT_SAFETENSORS_MAX_SHARDS);
  const char *path = tfckpt_arena_printf(&m->opening->arena, "%.*s%.*s",
                                         (int)(tfckpt_path_name(m->path) - m->path), m->path,
                                         (int)name.size, name.data);
  return path && TFCKPT_PUSH(&m->files, path) ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status take_weight_map(model *m, tfckpt_json *json, tfckpt_error *err) {
  tfckpt_bytes key;
  for (tfckpt_json_object(json); tfckpt_json_member(json, &key);) {
    tfckpt_bytes name = tfckpt_json_string(json);
    if (json->fault) break;
    const size_t *file = tfckpt_map_insert(&m->file_of_name, name, m->files.count);
    if (!file || !tfckpt_map_insert(&m->file_of_key, key, *file) || !TFCKPT_PUSH(&m->keys, key))
      return tfckpt_no_memory(err);
    if (m->file_of_key.count != m->keys.count) tfckpt_json_reject(json, "a key is repeated");
    if (*file == m->files.count) TFCKPT_TRY(add_named_file(m, name, err));
  }
  return TFCKPT_OK;
}

static int compare_paths(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* An index is in the order of its tensors' names, and shards are numbered in that of their own. */
static tfckpt_status sort_files(model *m, tfckpt_error *err) {
  size_t *moved_to = TFCKPT_NEW(&m->opening->arena, size_t, m->files.count);
  if (!moved_to) return tfckpt_no_memory(err);
  tfckpt_sort(m->files.items, m->files.count, sizeof *m->files.items, compare_paths);
  for (size_t i = 0; i < m->files.count; i++)
    moved_to[*tfckpt_map_find(&m->file_of_name, tfckpt_text(tfckpt_path_name(m->files.items[i])))] =
        i;
  for (size_t i = 0; i < m->keys.count; i++) {
    size_t *file = tfckpt_map_find(&m->file_of_key, m->keys.items[i]);
    *file = moved_to[*file];
  }
  return TFCKPT_OK;
}

static tfckpt_status parse_index(model *m, tfckpt_file *index, tfckpt_error *err) {
  const uint8_t *text;
  if (index->size > MAX_INDEX_SIZE)
    return tfckpt_fail(err, TFCKPT_LIMIT, "an index may have 1 GiB at most");
  TFCKPT_TRY(tfckpt_file_view(index, 0, index->size, &m->opening->arena, &text, err));
  tfckpt_json json = tfckpt_json_of(tfckpt_span(text, index->size), &m->opening->arena);
  tfckpt_bytes key;
  for (tfckpt_json_object(&json); tfckpt_json_member(&json, &key);) {
    if (tfckpt_json_is(key, "weight_map"))
      TFCKPT_TRY(take_weight_map(m, &json, err));
    else
      tfckpt_json_skip(&json);
  }
  TFCKPT_TRY(tfckpt_json_finish(&json, err));
  if (!m->files.count) return tfckpt_fail(err, TFCKPT_CORRUPT, "its weight_map is absent or empty");
  return sort_files(m, err);
}

static tfckpt_status list_indexed(model *m, tfckpt_file *index, tfckpt_error *err) {
  tfckpt_status st = parse_index(m, index, err);
  return tfckpt_context(err, st, "%s", index->path);
}

static tfckpt_status list_numbered(model *m, tfckpt_shard_name shard, tfckpt_error *err) {
  for (shard.index = 0; shard.index < shard.count; shard.index++) {
    const char *path = tfckpt_safetensors_shard_path(&m->opening->arena, shard);
    if (!path || !TFCKPT_PUSH(&m->files, path)) return tfckpt_no_memory(err);
  }
  return TFCKPT_OK;
}

static tfckpt_status add_file(model *m, tfckpt_stored *stored, const char *path,
                              tfckpt_error *err) {
  tfckpt_file *file = NULL;
  if (m->at_hand && !strcmp(path, m->at_hand->path))
    file = tfckpt_file_retain(m->at_hand);
  else if (m->opening->store)
    TFCKPT_TRY(tfckpt_store_try(m->opening->store, path, &file, err));
  if (!file) return tfckpt_fail(err, TFCKPT_NOT_FOUND, "the shard %s is missing", path);
  tfckpt_status st = tfckpt_safetensors_add_file(m->opening, stored, file,
                                                 m->keys.count ? &m->file_of_key : NULL, err);
  tfckpt_file_close(file);
  return st;
}

/* Only a shard itself tells the shapes of its tensors, so a missing one cannot even be listed. */
static tfckpt_status add_or_salvage(model *m, tfckpt_stored *stored, size_t shard,
                                    tfckpt_error *err) {
  const char *path = m->files.items[shard];
  tfckpt_error cause;
  tfckpt_status st = add_file(m, stored, path, &cause);
  if (!st) return TFCKPT_OK;
  bool salvageable = m->files.count > 1 && (st == TFCKPT_NOT_FOUND || st == TFCKPT_CORRUPT);
  if (!salvageable || !m->opening->options.salvage) {
    if (salvageable) tfckpt_error_append(&cause, "; --skip-damaged rescues the other shards");
    return tfckpt_error_copy(err, &cause);
  }
  if (stored->shards.count == shard) TFCKPT_TRY(tfckpt_stored_add_shard(stored, path, NULL, err));
  /* What was listed before the fault showed may lie anywhere. */
  for (size_t i = stored->source.slices.count;
       i-- > 0 && stored->source.slices.items[i].shard == shard;)
    ((tfckpt_piece *)stored->source.slices.items[i].origin)->fault = "its shard is damaged";
  return tfckpt_source_add_damage(&stored->source, cause.message, err);
}

static tfckpt_status check_promises(const model *m, tfckpt_source *source, tfckpt_error *err) {
  tfckpt_name_list absent = {0};
  for (size_t i = 0; i < m->keys.count; i++)
    if (*tfckpt_map_find(&m->file_of_key, m->keys.items[i]) != SIZE_MAX)
      tfckpt_name_list_add(&absent, m->keys.items[i]);
  if (!absent.count) return TFCKPT_OK;
  tfckpt_error cause;
  tfckpt_error_set(&cause, TFCKPT_CORRUPT, "%s: the index lists %s, but not where they are found%s",
                   m->path, tfckpt_name_list_text(&absent),
                   source->damage.count ? "" : "; it and the shards may be from different saves");
  return tfckpt_opening_tolerate(m->opening, source, &cause, err);
}

static tfckpt_status open_listed(model *m, tfckpt_source **out, tfckpt_error *err) {
  tfckpt_stored *stored;
  TFCKPT_TRY(
      tfckpt_stored_new(TFCKPT_FORMAT_SAFETENSORS, m->path, m->opening->store, &stored, err));
  stored->source.shard_count = (uint32_t)m->files.count;
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < m->files.count; i++) st = add_or_salvage(m, stored, i, err);
  if (!st) st = check_promises(m, &stored->source, err);
  if (!st && (st = tfckpt_flat_finish(&stored->source, err)))
    tfckpt_error_prefix(err, "%s", m->path);
  return tfckpt_source_hand_over(&stored->source, st, out);
}

tfckpt_status tfckpt_safetensors_open_index(tfckpt_opening *opening, tfckpt_file *index,
                                            tfckpt_source **out, tfckpt_error *err) {
  model m = {.opening = opening, .path = index->path};
  tfckpt_status st = list_indexed(&m, index, err);
  if (!st) st = open_listed(&m, out, err);
  forget_files(&m);
  return st;
}

/* A shard stands for the model whose index names it or, failing that, for its numbered set. */
static tfckpt_status list_siblings(model *m, tfckpt_shard_name shard, tfckpt_file **index,
                                   tfckpt_error *err) {
  const char *path = tfckpt_arena_printf(
      &m->opening->arena, "%.*s" TFCKPT_SAFETENSORS_SUFFIX TFCKPT_SAFETENSORS_INDEX_SUFFIX,
      (int)shard.stem.size, shard.stem.data);
  TFCKPT_TRY(path ? tfckpt_store_try(m->opening->store, path, index, err) : tfckpt_no_memory(err));
  if (*index && !list_indexed(m, *index, NULL) &&
      tfckpt_map_find(&m->file_of_name, tfckpt_text(tfckpt_path_name(m->path)))) {
    m->path = path;
    return TFCKPT_OK;
  }
  forget_files(m);
  return list_numbered(m, shard, err);
}

tfckpt_status tfckpt_safetensors_open_file(tfckpt_opening *opening, tfckpt_file *file,
                                           tfckpt_source **out, tfckpt_error *err) {
  model m = {.opening = opening, .path = file->path, .at_hand = file};
  tfckpt_file *index = NULL;
  tfckpt_shard_name shard;
  tfckpt_status st = TFCKPT_OK;
  if (opening->store && tfckpt_safetensors_shard_name(file->path, &shard))
    st = list_siblings(&m, shard, &index, err);
  else if (!TFCKPT_PUSH(&m.files, file->path))
    st = tfckpt_no_memory(err);
  if (!st) st = open_listed(&m, out, err);
  forget_files(&m);
  tfckpt_file_close(index);
  return st;
}
