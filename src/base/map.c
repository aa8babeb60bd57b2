#include "base/map.h"

#include <stdlib.h>
#include <time.h>

#include "base/system.h"

typedef struct tfckpt_map_slot {
  uint64_t hash; /* 0 in an empty slot */
  tfckpt_bytes key;
  size_t value;
} slot;

uint64_t tfckpt_hash_seed(void) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  return 0; /* so that a run can be repeated */
#endif
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return tfckpt_mix((uint64_t)now.tv_nsec ^ tfckpt_mix((uintptr_t)&now));
}

uint64_t tfckpt_hash(tfckpt_bytes bytes, uint64_t seed) {
  uint64_t hash = tfckpt_mix(seed + bytes.size), tail = 0;
  size_t at = 0;
  for (; at + 8 <= bytes.size; at += 8) hash = tfckpt_mix(hash ^ tfckpt_load64(bytes.data + at));
  for (; at < bytes.size; at++) tail = tail << 8 | (uint8_t)bytes.data[at];
  return tfckpt_mix(hash ^ tail);
}

static uint64_t hash_of(const tfckpt_map *map, tfckpt_bytes key) {
  return tfckpt_hash(key, map->seed) | (uint64_t)1 << 63;
}

/* The key's slot, or the empty one where it belongs. */
static slot *probe(const tfckpt_map *map, uint64_t hash, tfckpt_bytes key) {
  for (size_t at = hash;; at++) {
    slot *candidate = &map->slots[at & (map->capacity - 1)];
    if (!candidate->hash || (candidate->hash == hash && tfckpt_bytes_equal(candidate->key, key)))
      return candidate;
  }
}

bool tfckpt_map_reserve(tfckpt_map *map, size_t count) {
  if (count <= map->capacity / 4 * 3) return true;
  tfckpt_map grown = {
      .count = map->count, .capacity = 16, .seed = map->capacity ? map->seed : tfckpt_hash_seed()};
  while (grown.capacity / 4 * 3 < count && grown.capacity < INT64_MAX) grown.capacity *= 2;
  if (!(grown.slots = calloc(grown.capacity, sizeof(slot)))) return false;
  tfckpt_pages_advise(grown.slots, grown.capacity * sizeof(slot));
  for (size_t i = 0; i < map->capacity; i++)
    if (map->slots[i].hash) *probe(&grown, map->slots[i].hash, map->slots[i].key) = map->slots[i];
  free(map->slots);
  *map = grown;
  return true;
}

size_t *tfckpt_map_find(const tfckpt_map *map, tfckpt_bytes key) {
  slot *found = map->count ? probe(map, hash_of(map, key), key) : NULL;
  return found && found->hash ? &found->value : NULL;
}

size_t *tfckpt_map_insert(tfckpt_map *map, tfckpt_bytes key, size_t value) {
  if (!tfckpt_map_reserve(map, map->count + 1)) return NULL;
  uint64_t hash = hash_of(map, key);
  slot *found = probe(map, hash, key);
  if (!found->hash) {
    *found = (slot){hash, key, value};
    map->count++;
  }
  return &found->value;
}

void tfckpt_map_free(tfckpt_map *map) {
  free(map->slots);
  *map = (tfckpt_map){0};
}
