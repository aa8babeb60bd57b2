/* The folder of a new SavedModel: its variables, and the old one's assets. Assets are found by
 * listing their folders, never by the names in the graph, which could lead anywhere. */
#include <fts.h>
#include <limits.h>
#include <sys/stat.h>

#include "storage/path.h"
#include "transforms/rewrite.h"

#define GRAPH_FILE "saved_model.pb"

static const char *const ASSET_FOLDERS[] = {"assets", "assets.extra"};

/* The last three describe the old graph, so they do not carry over. */
static const char *const OWN_NAMES[] = {
    GRAPH_FILE,     "saved_model.pbtxt", "variables",         "assets",
    "assets.extra", "fingerprint.pb",    "keras_metadata.pb", "debug"};

static tfckpt_status list_local(const char *folder, tfckpt_listing *out, tfckpt_error *err) {
  tfckpt_store *store;
  TFCKPT_TRY(tfckpt_local_store_new(false, &store, err));
  tfckpt_status st = tfckpt_store_list(store, folder, out, err);
  tfckpt_store_close(store);
  return st;
}

typedef struct survey {
  bool has_graph, is_empty;
  tfckpt_name_list foreign; /* what is no part of a SavedModel */
} survey;

static tfckpt_status survey_folder(const char *folder, survey *out, tfckpt_error *err) {
  tfckpt_listing listing = {0};
  tfckpt_status st = list_local(folder, &listing, err);
  *out = (survey){.is_empty = !listing.names.count};
  for (size_t i = 0; i < listing.names.count; i++) {
    const char *name = listing.names.items[i];
    bool own = false;
    for (size_t j = 0; j < TFCKPT_COUNT(OWN_NAMES); j++) own |= !strcmp(name, OWN_NAMES[j]);
    if (!own) tfckpt_name_list_add(&out->foreign, tfckpt_text(name));
    out->has_graph |= own && tfckpt_starts_with(tfckpt_text(name), GRAPH_FILE);
  }
  tfckpt_listing_free(&listing);
  return st;
}

tfckpt_status tfckpt_saved_model_check_target(const tfckpt_rewrite *job, tfckpt_error *err) {
  const char *target = job->options.target;
  if (job->folder && (job->open.storage || tfckpt_path_is_url(job->folder)))
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                       "%s: a SavedModel's assets are copied only from a local folder; download it",
                       job->folder);
  struct stat found;
  bool exists = lstat(target, &found) == 0;
  if (exists ? !S_ISDIR(found.st_mode)
             : tfckpt_ends_with(tfckpt_text(target), ".pb") ||
                   tfckpt_ends_with(tfckpt_text(target), ".pbtxt"))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "%s is %s, but a SavedModel is written as a folder", target,
                       exists && S_ISLNK(found.st_mode) ? "a link" : "the name of a file");
  survey old = {.is_empty = true};
  if (exists) TFCKPT_TRY(survey_folder(target, &old, err));
  if (old.is_empty) return TFCKPT_OK;
  if (!old.has_graph)
    return tfckpt_fail(err, TFCKPT_EXISTS,
                       "%s is a folder that holds no SavedModel, so it will not be replaced",
                       target);
  if (old.foreign.count)
    return tfckpt_fail(err, TFCKPT_EXISTS,
                       "%s will not be replaced, since beside a SavedModel it holds %s", target,
                       tfckpt_name_list_text(&old.foreign));
  return job->options.overwrite ? TFCKPT_OK : tfckpt_fail_exists(err, target);
}

static bool lies_in(const char *path, const char *folder, size_t size) {
  return !strncmp(path, folder, size) && path[size] == '/';
}

/* A link could bring any of the user's files into a model that is then published. It may lead into
 * the model or, as in a download cache, to where the graph file really is. */
static tfckpt_status check_asset(const tfckpt_rewrite *job, const char *path, tfckpt_error *err) {
  char asset[PATH_MAX], model[PATH_MAX], graph[PATH_MAX];
  struct stat found;
  if (!realpath(path, asset) || stat(asset, &found) != 0 || !realpath(job->path, graph) ||
      !realpath(*job->folder ? job->folder : ".", model))
    return tfckpt_fail_errno(err, "cannot read the asset %s", path);
  if (!lies_in(asset, model, strlen(model)) &&
      !lies_in(asset, graph, (size_t)(tfckpt_path_name(graph) - graph) - 1))
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                       "the asset %s is a link out of the model; put a copy in its place", path);
  return S_ISREG(found.st_mode)
             ? TFCKPT_OK
             : tfckpt_fail(err, TFCKPT_UNSUPPORTED, "the asset %s is no plain file", path);
}

static tfckpt_status list_assets(const tfckpt_rewrite *job, const char *name, tfckpt_listing *out,
                                 tfckpt_error *err) {
  char *roots[] = {tfckpt_path_join(&out->arena, job->folder, name), NULL};
  struct stat found;
  if (!*roots) return tfckpt_no_memory(err);
  if (lstat(*roots, &found) != 0 && errno == ENOENT) return TFCKPT_OK;
  FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
  if (!tree) return tfckpt_fail_errno(err, "cannot list %s", *roots);
  tfckpt_status st = TFCKPT_OK;
  for (const FTSENT *entry; !st && (errno = 0, entry = fts_read(tree));) {
    if (entry->fts_info == FTS_D || entry->fts_info == FTS_DP) continue;
    st = check_asset(job, entry->fts_path, err);
    if (!st) st = tfckpt_listing_add(out, tfckpt_text(entry->fts_path), err);
  }
  if (!st && errno) st = tfckpt_fail_errno(err, "cannot list %s", *roots);
  fts_close(tree);
  return st;
}

static tfckpt_status find_assets(const tfckpt_rewrite *job, tfckpt_listing *out,
                                 tfckpt_error *err) {
  survey old;
  TFCKPT_TRY(survey_folder(job->folder, &old, err));
  if (old.foreign.count)
    tfckpt_note(job->options.run, "not copying %s: no part of a SavedModel",
                tfckpt_name_list_text(&old.foreign));
  for (size_t i = 0; i < TFCKPT_COUNT(ASSET_FOLDERS); i++)
    TFCKPT_TRY(list_assets(job, ASSET_FOLDERS[i], out, err));
  return TFCKPT_OK;
}

static tfckpt_status stage_variables(const tfckpt_rewrite *job, tfckpt_publication *publication,
                                     tfckpt_error *err) {
  tfckpt_arena *arena = &publication->arena;
  const char *root;
  TFCKPT_TRY(tfckpt_staging_folder(&publication->staging, arena, &root, err));
  const char *folder = tfckpt_path_join(arena, root, "variables");
  const char *prefix = tfckpt_path_join(arena, root, "variables/variables");
  if (!folder || !prefix) return tfckpt_no_memory(err);
  TFCKPT_TRY(
      tfckpt_write(job->variables, prefix, &(tfckpt_write_options){.run = job->options.run}, err));
  tfckpt_listing files = {0};
  tfckpt_status st = list_local(folder, &files, err);
  for (size_t i = 0; !st && i < files.names.count; i++) {
    const char *path = tfckpt_path_join(arena, folder, files.names.items[i]);
    tfckpt_staged *staged;
    st = path ? tfckpt_publication_adopt(publication, path + strlen(root), path, &staged, err)
              : tfckpt_no_memory(err);
  }
  tfckpt_listing_free(&files);
  return st;
}

tfckpt_status tfckpt_saved_model_stage(tfckpt_rewrite *job, tfckpt_publication *publication,
                                       tfckpt_output **graph, tfckpt_error *err) {
  tfckpt_listing assets = {0};
  tfckpt_staged *file;
  tfckpt_status st = job->folder ? find_assets(job, &assets, err) : TFCKPT_OK;
  if (!job->folder)
    tfckpt_note(job->options.run, "the graph came without its folder, so no assets are copied");
  if (!st) st = tfckpt_publication_begin_folder(publication, job->options.target, err);
  for (size_t i = 0; !st && i < assets.names.count; i++) {
    const char *path = assets.names.items[i];
    st = tfckpt_publication_copy(publication, path + strlen(job->folder), path, err);
  }
  tfckpt_listing_free(&assets);
  if (!st && job->variables) st = stage_variables(job, publication, err);
  if (!st) st = tfckpt_publication_add(publication, GRAPH_FILE, TFCKPT_ROLE_HEAD, &file, err);
  if (!st) *graph = &file->output;
  return st;
}
