/* From whatever path the user has, or from memory, to a source. */
#include "formats/locate.h"
#include "formats/state_file.h"
#include "formats/tf_v2/tf_v2.h"
#include "storage/path.h"

tfckpt_status tfckpt_opening_begin(tfckpt_opening *opening, const char *path,
                                   const tfckpt_open_options *options, tfckpt_error *err) {
  *opening = (tfckpt_opening){.listings = &opening->own_listings};
  if (options) opening->options = *options;
  tfckpt_watch_init(&opening->watch, opening->options.run);
  opening->outer_watch = tfckpt_watch_enter(&opening->watch);
  if (!path) return TFCKPT_OK;
  TFCKPT_TRY(tfckpt_store_for(path, &opening->options, &opening->store, err));
  opening->path = opening->store->path ? opening->store->path : path;
  return TFCKPT_OK;
}

void tfckpt_opening_end(tfckpt_opening *opening) {
  tfckpt_watch_leave(opening->outer_watch);
  tfckpt_file_close(opening->found);
  tfckpt_listings_free(&opening->own_listings);
  tfckpt_store_close(opening->store);
  tfckpt_arena_free(&opening->arena);
}

tfckpt_status tfckpt_opening_tolerate(const tfckpt_opening *opening, tfckpt_source *source,
                                      const tfckpt_error *cause, tfckpt_error *err) {
  bool salvageable = cause->code == TFCKPT_CORRUPT || cause->code == TFCKPT_NOT_FOUND;
  return salvageable && opening->options.salvage
             ? tfckpt_source_add_damage(source, cause->message, err)
             : tfckpt_error_copy(err, cause);
}

static bool is_saved_model_file(const char *name) {
  return !strcmp(name, "saved_model.pb") || !strcmp(name, "saved_model.pbtxt") ||
         !strcmp(name, "fingerprint.pb") || !strcmp(name, "keras_metadata.pb");
}

/* Opens the checkpoint that a file only belongs to. Leaves `*out` NULL for any other file. */
static tfckpt_status open_owner(tfckpt_opening *opening, const char *path, tfckpt_source **out,
                                tfckpt_error *err) {
  tfckpt_shard_name data;
  bool is_data = tfckpt_tf_v2_data_name(path, &data),
       is_meta = tfckpt_ends_with(tfckpt_text(path), ".meta");
  if (is_data || is_meta) {
    const char *prefix = tfckpt_arena_string(
        &opening->arena, is_data ? data.stem : tfckpt_span(path, strlen(path) - strlen(".meta")));
    if (!prefix) return tfckpt_no_memory(err);
    TFCKPT_TRY(tfckpt_open_prefix(opening, prefix, out, err));
    if (!*out && is_data) return tfckpt_fail_absent(opening, prefix, err);
    if (!*out)
      tfckpt_note(opening->options.run,
                  "%s has no checkpoint beside it; reading the graph's constants", path);
  } else if (is_saved_model_file(tfckpt_path_name(path))) {
    const char *folder = tfckpt_path_folder(&opening->arena, path);
    return folder ? tfckpt_open_saved_model(opening, folder, out, err) : tfckpt_no_memory(err);
  }
  return TFCKPT_OK;
}

static tfckpt_status open_found(tfckpt_opening *opening, tfckpt_file *file, tfckpt_source **out,
                                tfckpt_error *err) {
  if (!strcmp(tfckpt_path_name(file->path), TFCKPT_STATE_FILE))
    return tfckpt_open_state_file(opening, file, out, err);
  TFCKPT_TRY(open_owner(opening, file->path, out, err));
  return *out ? TFCKPT_OK : tfckpt_open_file(opening, file, out, err);
}

static tfckpt_status open_path(tfckpt_opening *opening, const char *path, tfckpt_source **out,
                               tfckpt_error *err) {
  if (!*path) return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "the path is empty");
  bool may_be_file = *tfckpt_path_name(path);
  tfckpt_file *file = NULL;
  if (may_be_file) TFCKPT_TRY(tfckpt_find_literal(opening, path, &file, err));
  tfckpt_status st =
      file ? open_found(opening, file, out, err) : tfckpt_open_folder(opening, path, out, err);
  tfckpt_file_close(file);
  if (!st && !*out && may_be_file) st = tfckpt_open_matches(opening, path, out, err);
  return st || *out ? st : tfckpt_fail_absent(opening, path, err);
}

tfckpt_status tfckpt_open_one_of_many(const char *path, const tfckpt_open_options *options,
                                      tfckpt_listings *shared, tfckpt_source **out,
                                      tfckpt_error *err) {
  tfckpt_opening opening;
  *out = NULL;
  tfckpt_status st = tfckpt_opening_begin(&opening, path ? path : "", options, err);
  if (shared) opening.listings = shared;
  if (!st)
    st = tfckpt_store_explain(opening.store, open_path(&opening, opening.path, out, err), err);
  tfckpt_opening_end(&opening);
  return st;
}

tfckpt_status tfckpt_open(const char *path, const tfckpt_open_options *options, tfckpt_source **out,
                          tfckpt_error *err) {
  return tfckpt_open_one_of_many(path, options, NULL, out, err);
}

tfckpt_status tfckpt_open_memory(const void *data, size_t size, const tfckpt_open_options *options,
                                 tfckpt_source **out, tfckpt_error *err) {
  tfckpt_opening opening;
  tfckpt_file *file = tfckpt_memory_file_new("<memory>", data, size);
  *out = NULL;
  tfckpt_opening_begin(&opening, NULL, options, err);
  tfckpt_status st = file ? tfckpt_open_file(&opening, file, out, err) : tfckpt_no_memory(err);
  tfckpt_file_close(file);
  tfckpt_opening_end(&opening);
  return st;
}

tfckpt_status tfckpt_open_memory_bundle(tfckpt_bytes index, const tfckpt_bytes *shards,
                                        size_t shard_count, const tfckpt_open_options *options,
                                        tfckpt_source **out, tfckpt_error *err) {
  tfckpt_opening opening;
  tfckpt_file file = tfckpt_memory_file("<memory>" TFCKPT_INDEX_SUFFIX, index.data, index.size);
  *out = NULL;
  tfckpt_opening_begin(&opening, NULL, options, err);
  tfckpt_status st = tfckpt_tf_v2_open(&opening, &file, shards, shard_count, out, err);
  tfckpt_opening_end(&opening);
  return st;
}
