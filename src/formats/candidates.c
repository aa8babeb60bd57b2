/* Which checkpoints a folder holds, when no state file says. */
#include <ctype.h>
#include <limits.h>
#include <stdio.h>

#include "formats/locate.h"
#include "formats/tf_v1/tf_v1.h"
#include "formats/tf_v2/tf_v2.h"
#include "storage/path.h"

/* Opening files only to see what they are must not take long in a folder of thousands. */
enum { MOST_PROBED = 2000, MOST_PROBED_DISTANT = 16 };

/* Splits a name around its step: the last number, if a separator comes before it. */
static bool split_at_step(const char *path, tfckpt_bytes *before, const char **after) {
  const char *name = tfckpt_path_name(path), *end = name + strlen(name);
  while (end > name && !isdigit((unsigned char)end[-1])) end--;
  const char *start = end;
  while (start > name && isdigit((unsigned char)start[-1])) start--;
  *before = tfckpt_span(name, (size_t)(start - name));
  *after = end;
  return start < end && (start == name || strchr("-_.", start[-1]));
}

/* By the name before the step, then by the step as a number. */
static int compare_naturally(const void *a, const void *b) {
  const char *first = *(const char *const *)a, *second = *(const char *const *)b, *after;
  tfckpt_bytes one, other;
  split_at_step(first, &one, &after);
  split_at_step(second, &other, &after);
  int order = tfckpt_bytes_compare(one, other);
  if (order) return order;
  unsigned long long step = strtoull(one.data + one.size, NULL, 10);
  unsigned long long other_step = strtoull(other.data + other.size, NULL, 10);
  return step != other_step ? TFCKPT_COMPARE(step, other_step) : strcmp(first, second);
}

static bool add(tfckpt_opening *opening, const char *folder, tfckpt_bytes name,
                tfckpt_paths *paths) {
  const char *copy = tfckpt_arena_string(&opening->arena, name);
  const char *path = copy ? tfckpt_path_join(&opening->arena, folder, copy) : NULL;
  return path && TFCKPT_PUSH(paths, path);
}

bool tfckpt_format_at(tfckpt_opening *opening, const char *path, tfckpt_format *out) {
  const tfckpt_format_ops *ops = NULL;
  tfckpt_file *file = NULL;
  tfckpt_status st = path ? tfckpt_store_open(opening->store, path, &file, NULL) : TFCKPT_NO_MEMORY;
  if (!st) st = tfckpt_format_of(file, &ops, NULL);
  tfckpt_file_close(file);
  *out = ops ? ops->format : TFCKPT_FORMAT_AUTO;
  return st != TFCKPT_NO_MEMORY;
}

static bool lies_beside_checkpoints(const char *name) {
  tfckpt_shard_name shard;
  return *name == '.' || tfckpt_ends_with(tfckpt_text(name), ".meta") ||
         strstr(name, ".tempstate") || tfckpt_starts_with(tfckpt_text(name), "events.out.") ||
         tfckpt_tf_v2_data_name(name, &shard);
}

static bool follows_first_shard(const tfckpt_listing *listing, const char *name) {
  tfckpt_shard_name shard;
  if (!tfckpt_tf_v1_shard_name(name, &shard) || !shard.index) return false;
  char first[PATH_MAX];
  snprintf(first, sizeof first, "%.*s" TFCKPT_SHARD_FORMAT, (int)shard.stem.size, shard.stem.data,
           0U, shard.count);
  return tfckpt_listing_has(listing, first);
}

static void drop_repeats(tfckpt_paths *paths) {
  size_t kept = 0;
  tfckpt_sort(paths->items, paths->count, sizeof *paths->items, compare_naturally);
  for (size_t i = 0; i < paths->count; i++)
    if (!kept || strcmp(paths->items[kept - 1], paths->items[i]) != 0)
      paths->items[kept++] = paths->items[i];
  paths->count = kept;
}

tfckpt_status tfckpt_list_candidates(tfckpt_opening *opening, const char *folder,
                                     const tfckpt_listing *listing, tfckpt_paths *out,
                                     tfckpt_error *err) {
  tfckpt_paths graphs = {0};
  size_t probes_left = opening->store->distant ? MOST_PROBED_DISTANT : MOST_PROBED;
  bool fits = true, skipped = false;
  for (size_t i = 0; fits && i < listing->names.count; i++) {
    const char *name = listing->names.items[i];
    tfckpt_bytes text = tfckpt_text(name);
    tfckpt_shard_name shard;
    if (lies_beside_checkpoints(name)) continue;
    if (tfckpt_ends_with(text, TFCKPT_INDEX_SUFFIX)) {
      fits = add(opening, folder, tfckpt_span(name, text.size - strlen(TFCKPT_INDEX_SUFFIX)), out);
    } else if (follows_first_shard(listing, name)) {
      continue; /* the first shard speaks for the set */
    } else if (!(skipped |= !probes_left--)) {
      tfckpt_format format;
      fits = tfckpt_format_at(opening, tfckpt_path_join(&opening->arena, folder, name), &format);
      if (format == TFCKPT_FORMAT_TF_V1 && tfckpt_tf_v1_shard_name(name, &shard)) text = shard.stem;
      if (fits && format)
        fits = add(opening, folder, text, format == TFCKPT_FORMAT_GRAPHDEF ? &graphs : out);
    }
  }
  /* A graph beside a checkpoint only describes it. */
  for (size_t i = 0, count = out->count ? 0 : graphs.count; fits && i < count; i++)
    fits = TFCKPT_PUSH(out, graphs.items[i]);
  free(graphs.items);
  if (!fits) return tfckpt_no_memory(err);
  drop_repeats(out);
  if (skipped)
    return tfckpt_fail(err, TFCKPT_LIMIT,
                       "%s has too many files to search for a checkpoint; name one", folder);
  return TFCKPT_OK;
}

bool tfckpt_is_one_series(const tfckpt_paths *paths) {
  tfckpt_bytes first_before, before;
  const char *first_after, *after;
  if (!paths->count || !split_at_step(paths->items[0], &first_before, &first_after)) return false;
  for (size_t i = 1; i < paths->count; i++)
    if (!split_at_step(paths->items[i], &before, &after) ||
        !tfckpt_bytes_equal(before, first_before) || strcmp(after, first_after) != 0)
      return false;
  return true;
}

void tfckpt_append_candidates(tfckpt_opening *opening, const char *folder, tfckpt_error *err) {
  tfckpt_listing listing = {0};
  tfckpt_paths paths = {0};
  tfckpt_name_list names = {0};
  if (err && !tfckpt_list_if_possible(opening, folder, &listing, NULL))
    tfckpt_list_candidates(opening, folder, &listing, &paths, NULL);
  for (size_t i = paths.count; i-- > 0;)
    tfckpt_name_list_add(&names, tfckpt_text(tfckpt_path_name(paths.items[i])));
  if (paths.count) tfckpt_error_append(err, "; the folder holds %s", tfckpt_name_list_text(&names));
  free(paths.items);
  tfckpt_listing_free(&listing);
}
