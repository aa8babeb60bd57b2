/* Finding the parts that a job in parts has written. */
#include "tfckpt/parts.h"

#include "formats/locate.h"
#include "formats/tf_v2/tf_v2.h"

char *tfckpt_part_path(tfckpt_arena *arena, const char *prefix, uint32_t index, uint32_t count) {
  return tfckpt_shard_path(arena, prefix, TFCKPT_PART_SUFFIX, index, count);
}

bool tfckpt_is_part_index(const char *name, const char *target, uint32_t *count) {
  tfckpt_bytes text = tfckpt_text(name);
  tfckpt_shard_name part;
  if (!tfckpt_ends_with(text, TFCKPT_INDEX_SUFFIX)) return false;
  text.size -= strlen(TFCKPT_INDEX_SUFFIX);
  if (!tfckpt_shard_name_parse(text, &part) || !tfckpt_ends_with(part.stem, TFCKPT_PART_SUFFIX))
    return false;
  part.stem.size -= strlen(TFCKPT_PART_SUFFIX);
  *count = part.count;
  return !target || tfckpt_bytes_equal(part.stem, tfckpt_text(target));
}

static tfckpt_status list_parts(tfckpt_opening *opening, const char *folder, const char *target,
                                tfckpt_paths *out, uint32_t *count, tfckpt_error *err) {
  tfckpt_listing listing = {0};
  tfckpt_status st = tfckpt_list_if_possible(opening, folder, &listing, err);
  for (size_t i = 0; !st && i < listing.names.count; i++) {
    uint32_t of;
    if (!tfckpt_is_part_index(listing.names.items[i], target, &of)) continue;
    const char *path = tfckpt_path_join(&opening->arena, folder, listing.names.items[i]);
    if (!path || !TFCKPT_PUSH(out, path)) st = tfckpt_no_memory(err);
    *count = of;
  }
  tfckpt_listing_free(&listing);
  return st;
}

/* A whole set of parts comes before the checkpoint that it is to replace. */
static tfckpt_status expand(tfckpt_opening *opening, tfckpt_paths *out, tfckpt_error *err) {
  const char *path = opening->path, *folder = tfckpt_path_folder(&opening->arena, path);
  uint32_t count = 0;
  bool exists = false;
  if (!folder) return tfckpt_no_memory(err);
  if (opening->store->distant) return TFCKPT_OK;
  TFCKPT_TRY(tfckpt_prefix_exists(opening, path, &exists, err));
  /* A file of a checkpoint, as a shell's pattern gives, needs no listing. */
  if (exists && opening->found && !strcmp(opening->found->path, path)) return TFCKPT_OK;
  TFCKPT_TRY(list_parts(opening, folder, tfckpt_path_name(path), out, &count, err));
  if (!exists && !out->count) TFCKPT_TRY(list_parts(opening, path, NULL, out, &count, err));
  if (exists && out->count != count) out->count = 0;
  return TFCKPT_OK;
}

typedef struct inputs {
  TFCKPT_VECTOR(tfckpt_source *) sources;
  tfckpt_map seen;                   /* from an identity to the first source that has it */
  TFCKPT_VECTOR(const char *) given; /* the path of each source */
  tfckpt_arena arena;
} inputs;

/* The files of one checkpoint, as a shell's pattern gives them, count once. The very same path
 * twice is a mistake, which the merge will name. */
static tfckpt_status add_input(inputs *all, const char *path, const tfckpt_open_options *options,
                               tfckpt_error *err) {
  tfckpt_source *source;
  const char *given = TFCKPT_JOIN(&all->arena, path);
  if (!given || !TFCKPT_RESERVE(&all->sources, 1) || !TFCKPT_RESERVE(&all->given, 1))
    return tfckpt_no_memory(err);
  TFCKPT_TRY(tfckpt_open(path, options, &source, err));
  size_t number = all->sources.count;
  const char *identity = tfckpt_path_identity(&all->arena, source->path, path);
  const size_t *first =
      identity ? tfckpt_map_insert(&all->seen, tfckpt_text(identity), number) : NULL;
  if (first &&
      (*first == number || (!source->manifest.size && !strcmp(all->given.items[*first], path)))) {
    all->sources.items[all->sources.count++] = source;
    all->given.items[all->given.count++] = given;
  } else {
    tfckpt_close(source);
  }
  return first ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status add_path(inputs *all, const char *path, const tfckpt_open_options *options,
                              tfckpt_error *err) {
  tfckpt_opening opening;
  tfckpt_paths parts = {0};
  tfckpt_status st = tfckpt_opening_begin(&opening, path, options, err);
  if (!st) st = tfckpt_watch_poll(err);
  if (!st) st = expand(&opening, &parts, err);
  if (!st && !parts.count) st = add_input(all, path, options, err);
  for (size_t i = 0; !st && i < parts.count; i++) st = add_input(all, parts.items[i], options, err);
  free(parts.items);
  tfckpt_opening_end(&opening);
  return st;
}

tfckpt_status tfckpt_open_for_merge(const char *const *paths, size_t path_count,
                                    const tfckpt_open_options *options, tfckpt_source ***out,
                                    size_t *count, tfckpt_error *err) {
  inputs all = {0};
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < path_count; i++) st = add_path(&all, paths[i], options, err);
  tfckpt_map_free(&all.seen);
  free(all.given.items);
  tfckpt_arena_free(&all.arena);
  while (st && all.sources.count) tfckpt_close(all.sources.items[--all.sources.count]);
  if (st) free(all.sources.items);
  *out = st ? NULL : all.sources.items;
  *count = all.sources.count;
  return st;
}
