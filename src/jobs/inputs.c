/* Opening the inputs of a merge or an average, so that none counts twice by accident. */
#include "formats/locate.h"
#include "storage/path.h"
#include "tfckpt/compare.h"
#include "tfckpt/parts.h"

typedef struct inputs {
  const tfckpt_open_options *options;
  bool takes_parts; /* a path may stand for the parts of a job */
  TFCKPT_VECTOR(tfckpt_source *) sources;
  TFCKPT_VECTOR(const char *) given; /* the path of each source */
  tfckpt_map seen;                   /* from an identity to the first source that has it */
  tfckpt_listings listings;
  tfckpt_arena arena;
} inputs;

/* The files of one checkpoint, as a shell's pattern gives them, count once. The very same path
 * twice counts twice: in an average that is a weight, and a merge will name it as a mistake. */
static tfckpt_status add_source(inputs *all, const char *path, tfckpt_error *err) {
  tfckpt_source *source;
  const char *given = TFCKPT_JOIN(&all->arena, path);
  if (!given || !TFCKPT_RESERVE(&all->sources, 1) || !TFCKPT_RESERVE(&all->given, 1))
    return tfckpt_no_memory(err);
  TFCKPT_TRY(tfckpt_open_one_of_many(path, all->options, &all->listings, &source, err));
  size_t number = all->sources.count;
  const char *identity = tfckpt_path_identity(&all->arena, source->path, given);
  const size_t *first =
      identity ? tfckpt_map_insert(&all->seen, tfckpt_text(identity), number) : NULL;
  bool may_repeat = !(all->takes_parts && source->manifest.size);
  if (first && (*first == number || (may_repeat && !strcmp(all->given.items[*first], given)))) {
    all->sources.items[all->sources.count++] = source;
    all->given.items[all->given.count++] = given;
  } else {
    tfckpt_close(source);
  }
  return first ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status add_path(inputs *all, const char *path, tfckpt_error *err) {
  tfckpt_opening opening;
  tfckpt_paths parts = {0};
  if (!path) path = "";
  tfckpt_status st = tfckpt_opening_begin(&opening, path, all->options, err);
  opening.listings = &all->listings;
  if (!st) st = tfckpt_watch_poll(err);
  if (!st && all->takes_parts) st = tfckpt_find_parts(&opening, &parts, err);
  if (!st && !parts.count) st = add_source(all, path, err);
  for (size_t i = 0; !st && i < parts.count; i++) st = add_source(all, parts.items[i], err);
  free(parts.items);
  tfckpt_opening_end(&opening);
  return st;
}

/* Hands the sources over, or after a failure closes them. */
static tfckpt_status finish(inputs *all, tfckpt_status status, tfckpt_source ***out,
                            size_t *count) {
  tfckpt_listings_free(&all->listings);
  tfckpt_map_free(&all->seen);
  free(all->given.items);
  tfckpt_arena_free(&all->arena);
  while (status && all->sources.count) tfckpt_close(all->sources.items[--all->sources.count]);
  if (status) free(all->sources.items);
  *out = status ? NULL : all->sources.items;
  *count = all->sources.count;
  return status;
}

tfckpt_status tfckpt_open_for_merge(const char *const *paths, size_t path_count,
                                    const tfckpt_open_options *options, tfckpt_source ***out,
                                    size_t *count, tfckpt_error *err) {
  inputs all = {.options = options, .takes_parts = true};
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < path_count; i++) st = add_path(&all, paths[i], err);
  return finish(&all, st, out, count);
}

static void reverse(tfckpt_source **sources, size_t count) {
  for (size_t i = 0; i < count / 2; i++) {
    tfckpt_source *swapped = sources[i];
    sources[i] = sources[count - 1 - i];
    sources[count - 1 - i] = swapped;
  }
}

tfckpt_status tfckpt_open_for_average(const char *const *paths, size_t path_count,
                                      const tfckpt_open_options *options, tfckpt_source ***out,
                                      size_t *count, tfckpt_error *err) {
  inputs all = {.options = options};
  tfckpt_status st = TFCKPT_OK;
  /* Backwards, since a glob of a folder may name the newest checkpoint first, by its state file. */
  for (size_t i = path_count; !st && i-- > 0;) st = add_path(&all, paths[i], err);
  reverse(all.sources.items, all.sources.count);
  TFCKPT_TRY(finish(&all, st, out, count));
  if (*count < path_count)
    tfckpt_note(options ? options->run : NULL, "these %zu paths name %zu checkpoint%s", path_count,
                *count, tfckpt_plural(*count));
  return TFCKPT_OK;
}

tfckpt_status tfckpt_last_checkpoints(const char *folder, size_t count,
                                      const tfckpt_open_options *options, char ***paths,
                                      tfckpt_error *err) {
  size_t found;
  TFCKPT_TRY(tfckpt_list_checkpoints(folder, options, paths, &found, err));
  if (count && count <= found) {
    memmove(*paths, *paths + found - count, count * sizeof **paths);
    return TFCKPT_OK;
  }
  tfckpt_free(*paths);
  *paths = NULL;
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "cannot take the last %zu: %s has %zu checkpoint%s", count, folder, found,
                     tfckpt_plural(found));
}
