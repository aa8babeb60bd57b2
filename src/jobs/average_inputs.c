/* Opening the inputs of an average, so that none counts twice by accident. */
#include "base/arena.h"
#include "base/map.h"
#include "base/vector.h"
#include "base/watch.h"
#include "storage/path.h"
#include "tfckpt/compare.h"

typedef struct inputs {
  TFCKPT_VECTOR(tfckpt_source *) sources;
  tfckpt_map seen; /* from an identity to the path that stands for it */
  tfckpt_arena arena;
} inputs;

static tfckpt_status add_input(inputs *all, const char *const *paths, size_t index,
                               const tfckpt_open_options *options, tfckpt_error *err) {
  tfckpt_source *source;
  TFCKPT_TRY(tfckpt_watch_poll(err));
  TFCKPT_TRY(tfckpt_open(paths[index], options, &source, err));
  const char *identity =
      tfckpt_path_identity(&all->arena, tfckpt_source_path(source), paths[index]);
  const size_t *chosen =
      identity ? tfckpt_map_insert(&all->seen, tfckpt_text(identity), index) : NULL;
  bool counts = chosen && !strcmp(paths[*chosen], paths[index]);
  if (counts && TFCKPT_PUSH(&all->sources, source)) return TFCKPT_OK;
  tfckpt_close(source);
  return chosen && !counts ? TFCKPT_OK : tfckpt_no_memory(err);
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
  const tfckpt_run *run = options ? options->run : NULL;
  inputs all = {0};
  tfckpt_watch watch;
  tfckpt_watch_init(&watch, run);
  tfckpt_watch *outer = tfckpt_watch_enter(&watch);
  tfckpt_status st = TFCKPT_OK;
  /* Backwards, since a glob of a folder may name the newest checkpoint first, by its state file. */
  for (size_t i = path_count; !st && i-- > 0;) st = add_input(&all, paths, i, options, err);
  reverse(all.sources.items, all.sources.count);
  tfckpt_watch_leave(outer);
  tfckpt_map_free(&all.seen);
  tfckpt_arena_free(&all.arena);
  while (st && all.sources.count) tfckpt_close(all.sources.items[--all.sources.count]);
  if (st) free(all.sources.items);
  *out = st ? NULL : all.sources.items;
  *count = all.sources.count;
  if (!st && *count < path_count)
    tfckpt_note(run, "these %zu paths name %zu checkpoint%s", path_count, *count,
                tfckpt_plural(*count));
  return st;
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
