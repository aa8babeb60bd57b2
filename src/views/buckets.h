/* A DenseHashTable saves all of its buckets. Unused ones hold its "empty" or its "deleted" key,
 * which no checkpoint records. */
#ifndef TFCKPT_VIEWS_BUCKETS_H
#define TFCKPT_VIEWS_BUCKETS_H

#include "base/error.h"

enum { TFCKPT_MAX_MARKERS = 2 };

typedef struct tfckpt_markers {
  int64_t keys[TFCKPT_MAX_MARKERS];
  size_t count;
} tfckpt_markers;

static inline bool tfckpt_is_marker(const tfckpt_markers *markers, int64_t key) {
  for (size_t i = 0; i < markers->count; i++)
    if (markers->keys[i] == key) return true;
  return false;
}

/* Finds those that repeat among the keys of `count` buckets, a power of two, whose real keys should
 * lie in [0, limit). If some real keys are outside too, markers may be missed. */
tfckpt_status tfckpt_buckets_find_markers(const int64_t *keys, uint64_t count, uint64_t limit,
                                          tfckpt_markers *out, tfckpt_error *err);

/* Given only the empty key, adds a deleted key that marks one bucket. It lies where the removed key
 * did, so it is the only one that the table could not look up. */
void tfckpt_buckets_find_deleted(const int64_t *keys, uint64_t count, tfckpt_markers *markers);

#endif
