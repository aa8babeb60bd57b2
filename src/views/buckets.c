#include "views/buckets.h"

#include <stdlib.h>

/* A key that repeats or is out of range. One more than there can be markers settles the matter. */
typedef struct suspect {
  int64_t key;
  bool repeats;
} suspect;

typedef struct suspects {
  suspect items[TFCKPT_MAX_MARKERS + 1];
  size_t count;
} suspects;

static void add_suspect(suspects *all, suspect found) {
  for (size_t i = 0; i < all->count; i++) {
    if (all->items[i].key != found.key) continue;
    all->items[i].repeats = true;
    return;
  }
  if (all->count <= TFCKPT_MAX_MARKERS) all->items[all->count++] = found;
}

static bool list_suspects(const int64_t *keys, uint64_t count, uint64_t limit, suspects *out) {
  bool *seen = calloc(limit + 1, sizeof *seen);
  if (!seen) return false;
  for (uint64_t bucket = 0; bucket < count; bucket++) {
    uint64_t key = (uint64_t)keys[bucket];
    if (key >= limit || seen[key])
      add_suspect(out, (suspect){keys[bucket], key < limit});
    else
      seen[key] = true;
  }
  free(seen);
  return true;
}

/* TensorFlow starts at the key itself, and takes ever longer steps up to an empty bucket. Each step
 * is taken from `budget`. */
static bool can_be_looked_up(const int64_t *keys, uint64_t count, uint64_t bucket, int64_t empty,
                             uint64_t *budget) {
  uint64_t at = (uint64_t)keys[bucket] % count;
  for (uint64_t step = 1; at != bucket && keys[at] != empty && step < count && *budget; --*budget)
    at = (at + step++) % count;
  return at == bucket;
}

void tfckpt_buckets_find_deleted(const int64_t *keys, uint64_t count, tfckpt_markers *markers) {
  enum { MOST_MEAN_STEPS = 256 }; /* or crafted keys could take quadratic time */
  uint64_t budget = count * MOST_MEAN_STEPS, lost = count;
  int64_t empty = markers->keys[0];
  for (uint64_t bucket = 0; bucket < count; bucket++) {
    if (keys[bucket] == empty || can_be_looked_up(keys, count, bucket, empty, &budget)) continue;
    if (lost < count || !budget) return;
    lost = bucket;
  }
  if (lost < count) markers->keys[markers->count++] = keys[lost];
}

tfckpt_status tfckpt_buckets_find_markers(const int64_t *keys, uint64_t count, uint64_t limit,
                                          tfckpt_markers *out, tfckpt_error *err) {
  suspects all = {0};
  *out = (tfckpt_markers){0};
  if (!list_suspects(keys, count, limit, &all)) return tfckpt_no_memory(err);
  for (const suspect *one = all.items; one < all.items + all.count; one++) {
    if (!one->repeats) continue;
    if (out->count == TFCKPT_MAX_MARKERS)
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                         "its keys are shaped as a DenseHashTable's, but more than two repeat");
    out->keys[out->count++] = one->key;
  }

  return TFCKPT_OK;
}
