/* Which files make a version, which version is the latest, and where a new one goes. Names are
 * matched strictly, and all other entries of a folder are ignored. */
#include <ctype.h>
#include <sys/stat.h>

#include "formats/elasticdl/elasticdl.h"
#include "formats/locate.h"
#include "storage/path.h"

/* Moves past a prefix and an unpadded number that fits an int32_t. */
static bool take_number(const char **text, const char *prefix, uint32_t *out) {
  if (!tfckpt_starts_with(tfckpt_text(*text), prefix)) return false;
  const char *digits = *text + strlen(prefix);
  if (!isdigit((unsigned char)*digits)) return false;
  char *end;
  unsigned long long number = strtoull(digits, &end, 10);
  *text = end;
  *out = (uint32_t)number;
  return number <= INT32_MAX && (*digits != '0' || end == digits + 1);
}

typedef struct shard_name {
  uint32_t index, count;
  const char *suffix; /* a literal, which outlasts the name */
} shard_name;

static bool parse_shard_name(const char *name, shard_name *out) {
  if (!take_number(&name, "variables-", &out->index) || !take_number(&name, "-of-", &out->count))
    return false;
  out->suffix = strcmp(name, ".ckpt") ? ".chkpt" : ".ckpt";
  return out->index < out->count && out->count <= TFCKPT_EDL_MAX_SHARDS &&
         !strcmp(name, out->suffix);
}

static bool parse_numbered(const char *name, const char *prefix, const char *suffix,
                           int32_t *version) {
  uint32_t number = 0;
  bool matches = take_number(&name, prefix, &number) && !strcmp(name, suffix);
  *version = (int32_t)number;
  return matches;
}

bool tfckpt_edl_version_name(const char *name, int32_t *version) {
  return parse_numbered(name, "version-", "", version);
}

/* Until late in 2019, a version was one file in the root. */
static bool is_lone_file(const char *name, int32_t *version) {
  return parse_numbered(name, "model_v", ".chkpt", version);
}

bool tfckpt_edl_is_its_name(const char *name) {
  return parse_shard_name(name, &(shard_name){0}) || is_lone_file(name, &(int32_t){0});
}

/* `folder` ends with a slash, or is empty. */
static tfckpt_status open_set(tfckpt_opening *opening, const char *folder, shard_name set,
                              tfckpt_file *at_hand, tfckpt_source **out, tfckpt_error *err) {
  tfckpt_arena *arena = &opening->arena;
  size_t length = strlen(folder);
  const char *path = length > 1 ? tfckpt_arena_string(arena, tfckpt_span(folder, length - 1))
                     : length   ? folder
                                : ".";
  const char **files = TFCKPT_NEW(arena, const char *, set.count);
  if (!path || !files) return tfckpt_no_memory(err);
  for (uint32_t i = 0; i < set.count; i++)
    if (!(files[i] = tfckpt_arena_printf(arena, "%svariables-%" PRIu32 "-of-%" PRIu32 "%s", folder,
                                         i, set.count, set.suffix)))
      return tfckpt_no_memory(err);
  return tfckpt_edl_open(opening, path, files, set.count, at_hand, out, err);
}

tfckpt_status tfckpt_edl_open_file(tfckpt_opening *opening, tfckpt_file *file, tfckpt_source **out,
                                   tfckpt_error *err) {
  shard_name set;
  if (!opening->store || !parse_shard_name(tfckpt_path_name(file->path), &set))
    return tfckpt_edl_open(opening, file->path, &file->path, 1, file, out, err);
  const char *folder = tfckpt_path_folder(&opening->arena, file->path);
  return folder ? open_set(opening, folder, set, file, out, err) : tfckpt_no_memory(err);
}

/* The shard files among the names in a folder. */
typedef struct contents {
  shard_name set;
  uint32_t found;
  bool mixed; /* they are of several sets */
} contents;

static contents find_shards(const tfckpt_listing *listing) {
  contents in = {0};
  for (size_t i = 0; i < listing->names.count; i++) {
    shard_name shard;
    if (!parse_shard_name(listing->names.items[i], &shard)) continue;
    if (!in.found++) in.set = shard;
    in.mixed |= shard.count != in.set.count || strcmp(shard.suffix, in.set.suffix) != 0;
  }
  return in;
}

typedef struct version {
  int32_t number;
  const char *name;
  bool is_file;
  shard_name set; /* of a folder, once it was found complete */
} version;

static int compare_newest_first(const void *a, const void *b) {
  const version *first = a, *second = b;
  int order = TFCKPT_COMPARE(second->number, first->number);
  return order ? order : TFCKPT_COMPARE(first->is_file, second->is_file);
}

typedef struct search {
  version latest;           /* the highest complete one; its name is NULL if there is none */
  tfckpt_name_list skipped; /* higher ones that have only some of their shards */
} search;

static tfckpt_status try_version(tfckpt_opening *opening, const char *root, version candidate,
                                 search *out, tfckpt_error *err) {
  tfckpt_listing listing = {0};
  const char *folder = tfckpt_path_join(&opening->arena, root, candidate.name);
  tfckpt_status st = !folder             ? tfckpt_no_memory(err)
                     : candidate.is_file ? TFCKPT_OK
                                         : tfckpt_list_if_possible(opening, folder, &listing, err);
  contents in = find_shards(&listing);
  candidate.set = in.set;
  if (candidate.is_file || (in.found && in.found == in.set.count && !in.mixed))
    out->latest = candidate;
  else if (in.found)
    tfckpt_name_list_add(&out->skipped, tfckpt_text(candidate.name));
  tfckpt_listing_free(&listing);
  return st;
}

static tfckpt_status find_latest(tfckpt_opening *opening, const char *root,
                                 const tfckpt_listing *listing, search *out, tfckpt_error *err) {
  TFCKPT_VECTOR(version) versions = {0};
  tfckpt_status st = TFCKPT_OK;
  *out = (search){0};
  for (size_t i = 0; !st && i < listing->names.count; i++) {
    version found = {.name = listing->names.items[i]};
    found.is_file = is_lone_file(found.name, &found.number);
    if ((found.is_file || tfckpt_edl_version_name(found.name, &found.number)) &&
        !TFCKPT_PUSH(&versions, found))
      st = tfckpt_no_memory(err);
  }
  tfckpt_sort(versions.items, versions.count, sizeof(version), compare_newest_first);
  for (size_t i = 0; !st && !out->latest.name && i < versions.count; i++)
    st = try_version(opening, root, versions.items[i], out, err);
  free(versions.items);
  return st;
}

static tfckpt_status open_shards_in(tfckpt_opening *opening, const char *folder, shard_name set,
                                    tfckpt_source **out, tfckpt_error *err) {
  const char *with_slash = tfckpt_path_join(&opening->arena, folder, "");
  return with_slash ? open_set(opening, with_slash, set, NULL, out, err) : tfckpt_no_memory(err);
}

/* Leaves `*out` NULL if the folder has no shards. */
static tfckpt_status open_version(tfckpt_opening *opening, const char *folder,
                                  const tfckpt_listing *listing, tfckpt_source **out,
                                  tfckpt_error *err) {
  contents in = find_shards(listing);
  if (!in.found) return TFCKPT_OK;
  if (in.mixed)
    return tfckpt_fail(err, TFCKPT_CORRUPT,
                       "%s holds shards of different saves; name a file of the set to read",
                       folder);
  return open_shards_in(opening, folder, in.set, out, err);
}

tfckpt_status tfckpt_edl_open_folder(tfckpt_opening *opening, const char *folder,
                                     const tfckpt_listing *listing, tfckpt_source **out,
                                     tfckpt_error *err) {
  search found;
  TFCKPT_TRY(open_version(opening, folder, listing, out, err));
  if (*out) return TFCKPT_OK;
  TFCKPT_TRY(find_latest(opening, folder, listing, &found, err));
  const char *skipped = tfckpt_name_list_text(&found.skipped);
  if (!found.latest.name && !found.skipped.count) return TFCKPT_OK;
  if (!found.latest.name)
    return tfckpt_fail(err, TFCKPT_NOT_FOUND,
                       "%s has no complete version: shards are missing from %s", folder, skipped);
  if (found.skipped.count)
    tfckpt_note(opening->options.run, "%s: using %s, since shards are missing from %s", folder,
                found.latest.name, skipped);

  const char *path = tfckpt_path_join(&opening->arena, folder, found.latest.name);
  if (!path) return tfckpt_no_memory(err);
  if (found.latest.is_file) return tfckpt_edl_open(opening, path, &path, 1, NULL, out, err);
  return open_shards_in(opening, path, found.latest.set, out, err);
}

/* Replacing deletes the folder, so it may hold nothing but shards. */
static tfckpt_status check_replaceable(tfckpt_opening *opening, const char *folder, bool overwrite,
                                       tfckpt_error *err) {
  tfckpt_listing listing = {0};
  struct stat found;
  if (lstat(folder, &found) == 0 && !S_ISDIR(found.st_mode))
    return tfckpt_fail(err, TFCKPT_EXISTS, "%s exists and is no folder", folder);
  tfckpt_status st = tfckpt_list_if_possible(opening, folder, &listing, err);
  for (size_t i = 0; !st && i < listing.names.count; i++) {
    const char *name = listing.names.items[i];
    const char *path = tfckpt_path_join(&opening->arena, folder, name);
    if (!path)
      st = tfckpt_no_memory(err);
    else if (!parse_shard_name(name, &(shard_name){0}) || lstat(path, &found) != 0 ||
             S_ISDIR(found.st_mode))
      st = tfckpt_fail(err, TFCKPT_EXISTS,
                       "%s holds '%s', which is no ElasticDL shard, so it will not be replaced",
                       folder, name);
  }
  if (!st && listing.names.count && !overwrite) st = tfckpt_fail_exists(err, folder);
  tfckpt_listing_free(&listing);
  return st;
}

/* A root must open as what was written to it, so nothing there may come before the new version. */
static tfckpt_status check_root(tfckpt_opening *opening, const char *root, int32_t number,
                                tfckpt_error *err) {
  tfckpt_listing listing = {0};
  tfckpt_file *file = NULL;
  search found;
  tfckpt_status st = tfckpt_find_literal(opening, root, &file, err);
  if (file)
    st = tfckpt_fail(err, TFCKPT_EXISTS,
                     "%s exists, and an ElasticDL folder cannot replace it; choose a new name",
                     file->path);
  tfckpt_file_close(file);
  if (!st) st = tfckpt_list_if_possible(opening, root, &listing, err);
  if (!st) st = find_latest(opening, root, &listing, &found, err);
  if (!st && (find_shards(&listing).found || tfckpt_listing_has(&listing, "checkpoint") ||
              tfckpt_listing_has(&listing, "saved_model.pb") ||
              (found.latest.name && found.latest.number > number)))
    st = tfckpt_fail(err, TFCKPT_EXISTS,
                     "%s holds a checkpoint that would be read in place of version %" PRId32
                     "; to add that anyway, write to %s/version-%" PRId32,
                     root, number, root, number);
  tfckpt_listing_free(&listing);
  return st;
}

static tfckpt_status enter_root(tfckpt_opening *opening, const tfckpt_source *source,
                                const char **path, tfckpt_arena *arena, tfckpt_error *err) {
  const char *text = source ? tfckpt_source_property(source, TFCKPT_ELASTICDL_VERSION) : NULL;
  int32_t number = 0;
  if (text && !parse_numbered(text, "", "", &number))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "the model's version, '%.100s', is no count of steps; write to %s/version-N",
                       text, *path);
  TFCKPT_TRY(check_root(opening, *path, number, err));
  *path = tfckpt_arena_printf(arena, "%s/version-%" PRId32, *path, number);
  return *path ? TFCKPT_OK : tfckpt_no_memory(err);
}

tfckpt_status tfckpt_edl_choose_folder(const tfckpt_source *source, bool overwrite,
                                       const char **path, tfckpt_arena *arena, tfckpt_error *err) {
  tfckpt_bytes given = tfckpt_text(*path);
  if (!given.size) return tfckpt_target_check(*path, err);
  while (given.size > 1 && tfckpt_ends_with(given, "/")) given.size--;
  if (!(*path = tfckpt_arena_string(arena, given))) return tfckpt_no_memory(err);
  tfckpt_opening opening;
  tfckpt_status st = tfckpt_opening_begin(&opening, *path, NULL, err);
  if (!st && !tfckpt_edl_version_name(tfckpt_path_name(*path), &(int32_t){0}))
    st = enter_root(&opening, source, path, arena, err);
  if (!st) st = check_replaceable(&opening, *path, overwrite, err);
  tfckpt_opening_end(&opening);
  return st;
}
