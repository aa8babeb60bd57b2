/* A hash table from byte strings to numbers. It starts as {0}, and borrows its keys. */
#ifndef TFCKPT_BASE_MAP_H
#define TFCKPT_BASE_MAP_H

#include "base/bytes.h"

typedef struct tfckpt_map {
  struct tfckpt_map_slot *slots;
  size_t count, capacity;
  uint64_t seed;
} tfckpt_map;

/* Keys come from untrusted files, so every table hashes with a seed that they cannot know. */
uint64_t tfckpt_hash_seed(void);
uint64_t tfckpt_hash(tfckpt_bytes bytes, uint64_t seed);

/* The key's value, or NULL. The pointer is good until the next insertion. */
size_t *tfckpt_map_find(const tfckpt_map *map, tfckpt_bytes key);

/* The same, but first adds an absent key with `value`. NULL when memory runs out. */
size_t *tfckpt_map_insert(tfckpt_map *map, tfckpt_bytes key, size_t value);

/* Makes room for `count` keys in all, which is faster than growing. False when memory runs out. */
bool tfckpt_map_reserve(tfckpt_map *map, size_t count);

void tfckpt_map_free(tfckpt_map *map);

#endif
