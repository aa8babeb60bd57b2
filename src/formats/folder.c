/* The checkpoint that a training folder or a SavedModel stands for. */
#include "formats/locate.h"
#include "formats/state_file.h"
#include "storage/path.h"

static tfckpt_status try_in_folder(tfckpt_opening *opening, const char *folder, const char *name,
                                   tfckpt_file **out, tfckpt_error *err) {
  const char *path = tfckpt_path_join(&opening->arena, folder, name);
  return path ? tfckpt_store_try(opening->store, path, out, err) : tfckpt_no_memory(err);
}

static const char *base_name(const char *path) {
  const char *name = tfckpt_path_name(path), *backslash = strrchr(name, '\\');
  return backslash ? backslash + 1 : name;
}

/* Sets `*out` to where a recorded checkpoint is now, or to NULL. The folder's own checkpoint of
 * that name comes before a path that leads elsewhere, so that moved and copied folders work. */
static tfckpt_status resolve(tfckpt_opening *opening, const char *folder,
                             const tfckpt_recorded_path *recorded, const char **out,
                             tfckpt_error *err) {
  const char *path = recorded->path;
  bool absolute = *path == '/', url = tfckpt_path_is_url(path);
  const char *tries[] = {absolute || url ? NULL : path, base_name(path),
                         base_name(recorded->as_typed),
                         absolute && !opening->store->distant ? path : NULL};
  for (size_t i = 0; i < TFCKPT_COUNT(tries); i++) {
    if (!tries[i] || !*tries[i]) continue;
    bool exists;
    *out = *tries[i] == '/' ? tries[i] : tfckpt_path_join(&opening->arena, folder, tries[i]);
    if (!*out) return tfckpt_no_memory(err);
    TFCKPT_TRY(tfckpt_prefix_exists(opening, *out, &exists, err));
    if (exists) return TFCKPT_OK;
  }
  *out = NULL;
  return TFCKPT_OK;
}

/* A URL goes by the last part of its path, since the rest may hold a password or a token. */
static tfckpt_bytes name_to_show(const char *recorded) {
  if (!tfckpt_path_is_url(recorded)) return tfckpt_text(recorded);
  const char *host = strstr(recorded, "://") + strlen("://");
  const char *end = host + strcspn(host, "?#"), *start = end;
  while (start[-1] != '/' && start[-1] != '@') start--;
  return tfckpt_span(start, (size_t)(end - start));
}

static tfckpt_status resolve_latest(tfckpt_opening *opening, tfckpt_file *file, tfckpt_state *state,
                                    const char **out, tfckpt_error *err) {
  const char *folder = tfckpt_path_folder(&opening->arena, file->path);
  if (!folder) return tfckpt_no_memory(err);
  TFCKPT_TRY(tfckpt_state_read(file, &opening->arena, state, err));
  TFCKPT_TRY(resolve(opening, folder, &state->latest, out, err));
  if (*out) return TFCKPT_OK;
  const char *named = state->latest.path;
  tfckpt_bytes shown = name_to_show(named);
  tfckpt_error_set(
      err, TFCKPT_NOT_FOUND, "the state file %s names the checkpoint '%.*s', which is %s",
      file->path, (int)TFCKPT_MIN(shown.size, 300), shown.data,
      tfckpt_path_is_url(named) ? "not in its folder (to fetch the URL, give it as the path)"
                                : "absent (its index or file is missing)");
  tfckpt_append_candidates(opening, folder, err);
  return TFCKPT_NOT_FOUND;
}

static bool holds_tensors(tfckpt_file *file) {
  const tfckpt_format_ops *ops;
  tfckpt_format_of(file, &ops, NULL);
  return ops && ops->format != TFCKPT_FORMAT_GRAPHDEF;
}

tfckpt_status tfckpt_open_state_file(tfckpt_opening *opening, tfckpt_file *file,
                                     tfckpt_source **out, tfckpt_error *err) {
  if (holds_tensors(file)) return tfckpt_open_file(opening, file, out, err);
  tfckpt_state state;
  const char *prefix;
  TFCKPT_TRY(resolve_latest(opening, file, &state, &prefix, err));
  TFCKPT_TRY(tfckpt_open_prefix(opening, prefix, out, err));
  return *out ? TFCKPT_OK : tfckpt_fail_absent(opening, prefix, err);
}

/* A SavedModel may have no variables; one that has lost them must not pass for such a one. */
static tfckpt_status check_no_variables(tfckpt_opening *opening, const char *folder,
                                        const char *prefix, tfckpt_error *err) {
  const char *variables = tfckpt_path_join(&opening->arena, folder, "variables");
  tfckpt_listing listing = {0};
  tfckpt_status st = variables ? tfckpt_list_if_possible(opening, variables, &listing, err)
                               : tfckpt_no_memory(err);
  for (size_t i = 0; !st && i < listing.names.count; i++)
    if (*listing.names.items[i] != '.') st = tfckpt_fail_absent(opening, prefix, err);
  tfckpt_listing_free(&listing);
  return st;
}

tfckpt_status tfckpt_open_saved_model(tfckpt_opening *opening, const char *folder,
                                      tfckpt_source **out, tfckpt_error *err) {
  const char *prefix = tfckpt_path_join(&opening->arena, folder, "variables/variables");
  if (!prefix) return tfckpt_no_memory(err);
  TFCKPT_TRY(tfckpt_open_prefix(opening, prefix, out, err));
  if (*out) {
    (*out)->caveat =
        "the source is a SavedModel: only its variables are written, not its graph or assets";
    return TFCKPT_OK;
  }
  tfckpt_file *graph = NULL;
  TFCKPT_TRY(try_in_folder(opening, folder, "saved_model.pb", &graph, err));
  if (!graph) TFCKPT_TRY(try_in_folder(opening, folder, "saved_model.pbtxt", &graph, err));
  if (!graph) return TFCKPT_OK;
  tfckpt_status st = check_no_variables(opening, folder, prefix, err);
  if (!st) st = tfckpt_open_file(opening, graph, out, err);
  tfckpt_file_close(graph);
  return st;
}

/* The folder's only checkpoint, or its one series. */
static tfckpt_status find_series(tfckpt_opening *opening, const char *folder,
                                 const tfckpt_listing *listing, tfckpt_paths *paths,
                                 tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_list_candidates(opening, folder, listing, paths, err));
  if (paths->count == 1 || tfckpt_is_one_series(paths)) return TFCKPT_OK;
  if (paths->count) {
    tfckpt_error_set(err, TFCKPT_INVALID_ARGUMENT,
                     "%s has several checkpoints and no state file, so name one", folder);
    tfckpt_append_candidates(opening, folder, err);
    return TFCKPT_INVALID_ARGUMENT;
  }
  tfckpt_name_list names = {0};
  for (size_t i = 0; i < listing->names.count; i++)
    tfckpt_name_list_add(&names, tfckpt_text(listing->names.items[i]));
  return tfckpt_fail(err, TFCKPT_NOT_FOUND, "%s holds no checkpoint: it %s%s", folder,
                     names.count ? "has only " : "is empty", tfckpt_name_list_text(&names));
}

/* Says why the files that look most like a checkpoint are none: they may be LFS pointers, say. */
static tfckpt_status explain_no_checkpoint(tfckpt_opening *opening, const char *folder,
                                           const tfckpt_listing *listing, tfckpt_error *err) {
  for (size_t i = 0; i < TFCKPT_MIN(listing->names.count, 16); i++) {
    const char *name = listing->names.items[i], *data = strstr(name, ".data-");
    if (data) {
      const char *prefix =
          tfckpt_arena_printf(&opening->arena, "%s/%.*s", folder, (int)(data - name), name);
      return prefix ? tfckpt_fail_absent(opening, prefix, err) : tfckpt_no_memory(err);
    }
    tfckpt_file *file = NULL;
    tfckpt_sample sample;
    const char *kind = NULL;
    if (!try_in_folder(opening, folder, name, &file, NULL) && file && file->size &&
        !tfckpt_sample_take(file, &sample, NULL))
      kind = tfckpt_sample_foreign_kind(&sample);
    tfckpt_file_close(file);
    if (!kind) continue;
    tfckpt_error_append(err, "; '%s' is %s", name, kind);
    break;
  }
  return TFCKPT_NOT_FOUND;
}

static tfckpt_status open_listed(tfckpt_opening *opening, const char *folder,
                                 const tfckpt_listing *listing, tfckpt_source **out,
                                 tfckpt_error *err) {
  for (const tfckpt_format_ops *const *ops = tfckpt_formats; *ops && !*out; ops++)
    if ((*ops)->open_folder) TFCKPT_TRY((*ops)->open_folder(opening, folder, listing, out, err));
  if (*out) return TFCKPT_OK;
  tfckpt_paths paths = {0};
  tfckpt_status st = find_series(opening, folder, listing, &paths, err);
  const char *chosen = paths.count ? paths.items[paths.count - 1] : NULL;
  size_t count = paths.count;
  free(paths.items);
  if (st) return st == TFCKPT_NOT_FOUND ? explain_no_checkpoint(opening, folder, listing, err) : st;
  if (count > 1)
    tfckpt_note(opening->options.run, "%s has no state file; using %s, the highest step of %zu",
                folder, tfckpt_path_name(chosen), count);
  TFCKPT_TRY(tfckpt_open_prefix(opening, chosen, out, err));
  return *out ? TFCKPT_OK : tfckpt_fail_absent(opening, chosen, err);
}

tfckpt_status tfckpt_open_folder(tfckpt_opening *opening, const char *folder, tfckpt_source **out,
                                 tfckpt_error *err) {
  tfckpt_file *state = NULL;
  tfckpt_listing listing = {0};
  *out = NULL;
  tfckpt_status st = try_in_folder(opening, folder, TFCKPT_STATE_FILE, &state, err);
  if (!st)
    st = state ? tfckpt_open_state_file(opening, state, out, err)
               : tfckpt_open_saved_model(opening, folder, out, err);
  if (!st && !*out) {
    st = tfckpt_store_list(opening->store, folder, &listing, err);
    st = !st                      ? open_listed(opening, folder, &listing, out, err)
         : st == TFCKPT_NOT_FOUND ? TFCKPT_OK
                                  : st;
  }
  tfckpt_listing_free(&listing);
  tfckpt_file_close(state);
  return st;
}

static tfckpt_status list_recorded(tfckpt_opening *opening, const char *folder, tfckpt_file *file,
                                   tfckpt_paths *paths, tfckpt_error *err) {
  tfckpt_state state;
  const char *latest = file->path, *path;
  if (!holds_tensors(file)) {
    TFCKPT_TRY(resolve_latest(opening, file, &state, &latest, err));
    for (size_t i = 0; i < state.count; i++) {
      TFCKPT_TRY(resolve(opening, folder, &state.all[i], &path, err));
      if (path && strcmp(path, latest) != 0 && !TFCKPT_PUSH(paths, path))
        return tfckpt_no_memory(err);
    }
  }
  return TFCKPT_PUSH(paths, latest) ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status pack_paths(const tfckpt_paths *paths, char ***out, tfckpt_error *err) {
  size_t size = (paths->count + 1) * sizeof(char *);
  for (size_t i = 0; i < paths->count; i++) size += strlen(paths->items[i]) + 1;
  if (!(*out = calloc(size, 1))) return tfckpt_no_memory(err);
  char *text = (char *)(*out + paths->count + 1);
  for (size_t i = 0; i < paths->count; i++) {
    (*out)[i] = text;
    text = stpcpy(text, paths->items[i]) + 1;
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_list_checkpoints(const char *folder, const tfckpt_open_options *options,
                                      char ***paths, size_t *count, tfckpt_error *err) {
  tfckpt_opening opening;
  tfckpt_file *state = NULL;
  tfckpt_listing listing = {0};
  tfckpt_paths found = {0};
  tfckpt_status st = tfckpt_opening_begin(&opening, folder, options, err);
  folder = opening.path;
  if (!st) st = try_in_folder(&opening, folder, TFCKPT_STATE_FILE, &state, err);
  if (!st)
    st = state ? list_recorded(&opening, folder, state, &found, err)
               : tfckpt_store_list(opening.store, folder, &listing, err);
  if (!st && !state) st = find_series(&opening, folder, &listing, &found, err);
  if (!st) st = pack_paths(&found, paths, err);
  *count = st ? 0 : found.count;
  free(found.items);
  tfckpt_listing_free(&listing);
  tfckpt_file_close(state);
  tfckpt_opening_end(&opening);
  return st;
}

tfckpt_status tfckpt_latest_checkpoint(const char *folder, const char *state_name,
                                       const tfckpt_open_options *options, char **path,
                                       tfckpt_error *err) {
  tfckpt_opening opening;
  tfckpt_file *file = NULL;
  tfckpt_state state;
  const char *latest = NULL;
  tfckpt_status st = tfckpt_opening_begin(&opening, folder, options, err);
  folder = opening.path;
  if (!st)
    st = try_in_folder(&opening, folder, state_name ? state_name : TFCKPT_STATE_FILE, &file, err);
  if (!st && (!file || holds_tensors(file)))
    st = tfckpt_fail(err, TFCKPT_NOT_FOUND, "%s has no state file", folder);
  if (!st) st = resolve_latest(&opening, file, &state, &latest, err);
  if (!st && !(*path = strdup(latest))) st = tfckpt_no_memory(err);
  tfckpt_file_close(file);
  tfckpt_opening_end(&opening);
  return st;
}
