/* From a name, a prefix or a pattern to the files that it stands for. */
#include <fnmatch.h>
#include <sys/stat.h>

#include "formats/locate.h"
#include "formats/tf_v1/tf_v1.h"
#include "formats/tf_v2/tf_v2.h"
#include "storage/path.h"

static tfckpt_status try_suffixed(tfckpt_opening *opening, const char *prefix, const char *suffix,
                                  tfckpt_file **out, tfckpt_error *err) {
  const char *path = TFCKPT_JOIN(&opening->arena, prefix, suffix);
  if (!path) return tfckpt_no_memory(err);
  tfckpt_error cause;
  if (!tfckpt_store_try(opening->store, path, out, &cause)) return TFCKPT_OK;
  return *suffix && cause.system_error == ENAMETOOLONG ? TFCKPT_OK : tfckpt_error_copy(err, &cause);
}

/* The usual V1 pattern says what its first shard is called, so it needs no listing. */
static tfckpt_status try_first_shard(tfckpt_opening *opening, const char *pattern,
                                     tfckpt_file **out, tfckpt_error *err) {
  const char *marks = strstr(tfckpt_path_name(pattern), "-\?\?\?\?\?-of-");
  if (!marks) return TFCKPT_OK;
  char *path = tfckpt_arena_string(&opening->arena, tfckpt_text(pattern));
  if (!path) return tfckpt_no_memory(err);
  memset(path + (marks - pattern) + 1, '0', 5);
  return tfckpt_store_try(opening->store, path, out, err);
}

static tfckpt_status search(tfckpt_opening *opening, const char *prefix, tfckpt_file **out,
                            tfckpt_error *err) {
  /* As in TensorFlow, P.index comes before a file named P. */
  TFCKPT_TRY(try_suffixed(opening, prefix, TFCKPT_INDEX_SUFFIX, out, err));
  if (!*out) TFCKPT_TRY(try_suffixed(opening, prefix, "", out, err));
  for (const tfckpt_format_ops *const *ops = tfckpt_formats; !*out && *ops; ops++)
    if ((*ops)->index_suffix && *ops != &tfckpt_tf_v2_format)
      TFCKPT_TRY(try_suffixed(opening, prefix, (*ops)->index_suffix, out, err));
  return *out ? TFCKPT_OK : try_first_shard(opening, prefix, out, err);
}

tfckpt_status tfckpt_find_literal(tfckpt_opening *opening, const char *prefix, tfckpt_file **out,
                                  tfckpt_error *err) {
  if (!opening->found || strcmp(prefix, opening->found_for) != 0) {
    tfckpt_file_close(opening->found);
    opening->found = NULL;
    if (!(opening->found_for = tfckpt_arena_string(&opening->arena, tfckpt_text(prefix))))
      return tfckpt_no_memory(err);
    TFCKPT_TRY(search(opening, prefix, &opening->found, err));
  }
  *out = opening->found ? tfckpt_file_retain(opening->found) : NULL;
  return TFCKPT_OK;
}

tfckpt_status tfckpt_list_if_possible(tfckpt_opening *opening, const char *folder,
                                      tfckpt_listing *out, tfckpt_error *err) {
  tfckpt_error cause;
  tfckpt_status st = tfckpt_store_list(opening->store, folder, out, &cause);
  return st && st != TFCKPT_NOT_FOUND ? tfckpt_error_copy(err, &cause) : TFCKPT_OK;
}

tfckpt_status tfckpt_list_starting(tfckpt_opening *opening, const char *folder, tfckpt_bytes start,
                                   tfckpt_listing *out, tfckpt_error *err) {
  tfckpt_error cause;
  tfckpt_status st =
      tfckpt_listings_find(opening->listings, opening->store, folder, start, out, &cause);
  return st && st != TFCKPT_NOT_FOUND ? tfckpt_error_copy(err, &cause) : TFCKPT_OK;
}

/* Ways in which a file can answer to a pattern, best first. */
typedef enum match { NO_MATCH, SHARD_OF_STEM, GLOB_OF_INDEX, GLOB } match;

static match match_name(const char *pattern, const char *index_pattern, const char *name) {
  tfckpt_shard_name shard;
  if (tfckpt_tf_v1_shard_name(name, &shard) && tfckpt_bytes_equal(shard.stem, tfckpt_text(pattern)))
    return SHARD_OF_STEM;
  if (!strpbrk(pattern, "*?[")) return NO_MATCH;
  if (!fnmatch(index_pattern, name, FNM_PERIOD)) return GLOB_OF_INDEX;
  bool beside = tfckpt_ends_with(tfckpt_text(name), ".meta") || strstr(name, ".tempstate") ||
                tfckpt_tf_v2_data_name(name, &shard);
  return !beside && !fnmatch(pattern, name, FNM_PERIOD) ? GLOB : NO_MATCH;
}

static tfckpt_status find_matches(tfckpt_opening *opening, const char *pattern, tfckpt_paths *out,
                                  match *best, tfckpt_error *err) {
  const char *name = tfckpt_path_name(pattern),
             *folder = tfckpt_path_folder(&opening->arena, pattern);
  const char *index_pattern = tfckpt_arena_printf(&opening->arena, "%s" TFCKPT_INDEX_SUFFIX, name);
  if (!folder || !index_pattern) return tfckpt_no_memory(err);
  tfckpt_listing listing = {0};
  tfckpt_bytes literal = tfckpt_span(name, strcspn(name, "*?[\\"));
  tfckpt_status st = tfckpt_list_starting(opening, folder, literal, &listing, err);
  *best = GLOB;
  for (size_t i = 0; !st && i < listing.names.count; i++) {
    match found = match_name(name, index_pattern, listing.names.items[i]);
    if (!found || found > *best) continue;
    if (found < *best) out->count = 0;
    *best = found;
    const char *path = tfckpt_path_join(&opening->arena, folder, listing.names.items[i]);
    if (!path || !TFCKPT_PUSH(out, path)) st = tfckpt_no_memory(err);
  }
  tfckpt_listing_free(&listing);
  return st;
}

tfckpt_status tfckpt_prefix_exists(tfckpt_opening *opening, const char *prefix, bool *exists,
                                   tfckpt_error *err) {
  tfckpt_file *file = NULL;
  tfckpt_paths matches = {0};
  match how;
  tfckpt_status st = tfckpt_find_literal(opening, prefix, &file, err);
  if (!st && !file) st = find_matches(opening, prefix, &matches, &how, err);
  *exists = file || matches.count;
  tfckpt_file_close(file);
  free(matches.items);
  return st;
}

static bool are_one_set_of_shards(const tfckpt_paths *paths) {
  tfckpt_shard_name first, other;
  if (!tfckpt_tf_v1_shard_name(paths->items[0], &first)) return false;
  for (size_t i = 1; i < paths->count; i++)
    if (!tfckpt_tf_v1_shard_name(paths->items[i], &other) || other.count != first.count ||
        !tfckpt_bytes_equal(other.stem, first.stem))
      return false;
  return true;
}

static tfckpt_status open_paths(tfckpt_opening *opening, const char *pattern,
                                const tfckpt_paths *paths, match how, tfckpt_source **out,
                                tfckpt_error *err) {
  if (paths->count == 1 || are_one_set_of_shards(paths)) {
    tfckpt_file *file = NULL;
    tfckpt_status st = tfckpt_store_open(opening->store, paths->items[0], &file, err);
    if (!st) st = tfckpt_open_file(opening, file, out, err);
    tfckpt_file_close(file);
    return st;
  }
  /* Only V1 files make one checkpoint by matching a pattern; one of no format may be damaged. */
  tfckpt_format first = TFCKPT_FORMAT_TF_V2;
  if (how == GLOB && !tfckpt_format_at(opening, paths->items[0], &first))
    return tfckpt_no_memory(err);
  if (!first || first == TFCKPT_FORMAT_TF_V1)
    return tfckpt_tf_v1_open_files(opening, pattern, paths->items, paths->count, NULL, out, err);
  tfckpt_name_list names = {0};
  for (size_t i = 0; i < paths->count; i++)
    tfckpt_name_list_add(&names, tfckpt_text(tfckpt_path_name(paths->items[i])));
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "%s matches several checkpoints; choose one of %s", pattern,
                     tfckpt_name_list_text(&names));
}

tfckpt_status tfckpt_open_matches(tfckpt_opening *opening, const char *pattern, tfckpt_source **out,
                                  tfckpt_error *err) {
  tfckpt_paths matches = {0};
  match how;
  *out = NULL;
  tfckpt_status st = find_matches(opening, pattern, &matches, &how, err);
  if (!st && matches.count) st = open_paths(opening, pattern, &matches, how, out, err);
  free(matches.items);
  return st;
}

tfckpt_status tfckpt_open_prefix(tfckpt_opening *opening, const char *prefix, tfckpt_source **out,
                                 tfckpt_error *err) {
  tfckpt_file *file = NULL;
  TFCKPT_TRY(tfckpt_find_literal(opening, prefix, &file, err));
  tfckpt_status st = file ? tfckpt_open_file(opening, file, out, err)
                          : tfckpt_open_matches(opening, prefix, out, err);
  tfckpt_file_close(file);
  return st;
}

/* As in a copy of a Hugging Face snapshot, or a git-annex clone. Returns its path, or NULL. */
static const char *find_broken_link(tfckpt_opening *opening, const char *prefix) {
  const char *paths[] = {tfckpt_arena_printf(&opening->arena, "%s" TFCKPT_INDEX_SUFFIX, prefix),
                         prefix};
  struct stat found;
  for (size_t i = 0; !opening->store->path && !opening->options.storage && i < TFCKPT_COUNT(paths);
       i++)
    if (paths[i] && lstat(paths[i], &found) == 0 && stat(paths[i], &found) != 0) return paths[i];
  return NULL;
}

tfckpt_status tfckpt_fail_absent(tfckpt_opening *opening, const char *prefix, tfckpt_error *err) {
  const char *name = tfckpt_path_name(prefix),
             *folder = tfckpt_path_folder(&opening->arena, prefix);
  if (!folder) return tfckpt_no_memory(err);
  const char *link = find_broken_link(opening, prefix);
  if (link)
    return tfckpt_fail(err, TFCKPT_NOT_FOUND, "%s is a symbolic link to a file that is missing",
                       link);
  tfckpt_listing listing = {0};
  bool has_data = false;
  uint32_t parts = 0, of = 0;
  tfckpt_list_starting(opening, folder, tfckpt_text(name), &listing, NULL);
  for (size_t i = 0; i < listing.names.count; i++) {
    has_data |= tfckpt_tf_v2_format.role_of(name, listing.names.items[i]) == TFCKPT_ROLE_PART;
    parts += tfckpt_is_part_index(listing.names.items[i], name, &of);
  }
  tfckpt_listing_free(&listing);
  if (parts)
    return tfckpt_fail(err, TFCKPT_NOT_FOUND,
                       "%s is still in parts, of which %" PRIu32
                       " are written; merge --move joins them",
                       prefix, parts);
  if (has_data)
    return tfckpt_fail(err, TFCKPT_NOT_FOUND,
                       "the index %s" TFCKPT_INDEX_SUFFIX
                       " is missing, and the data files cannot be read without it",
                       prefix);
  tfckpt_error_set(err, TFCKPT_NOT_FOUND, "%s: no such file, folder or checkpoint", prefix);
  tfckpt_append_candidates(opening, folder, err);
  if (err) err->system_error = ENOENT;
  return TFCKPT_NOT_FOUND;
}
