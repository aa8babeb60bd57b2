/* Elements of string and variant tensors. */
#ifndef TFCKPT_TENSOR_STRINGS_H
#define TFCKPT_TENSOR_STRINGS_H

#include "base/arena.h"

static inline uint64_t tfckpt_strings_size(const tfckpt_bytes *strings, uint64_t count) {
  uint64_t size = 0;
  for (uint64_t i = 0; i < count; i++) size += strings[i].size;
  return size;
}

/* Lays the strings' bytes end to end in `out`, and returns how many they are. */
static inline size_t tfckpt_strings_pack(const tfckpt_bytes *strings, uint64_t count, void *out) {
  size_t size = 0;
  for (uint64_t i = 0; i < count; size += strings[i++].size)
    if (strings[i].size) memcpy((char *)out + size, strings[i].data, strings[i].size);
  return size;
}

/* Points strings whose sizes are set at consecutive parts of `packed`. */
static inline void tfckpt_strings_point(tfckpt_bytes *strings, uint64_t count, const char *packed) {
  for (uint64_t i = 0; i < count; packed += strings[i++].size) strings[i].data = packed;
}

/* Points the strings at copies in `arena`. */
static inline bool tfckpt_strings_adopt(tfckpt_bytes *strings, uint64_t count,
                                        tfckpt_arena *arena) {
  char *packed = tfckpt_arena_alloc(arena, tfckpt_strings_size(strings, count), 1);
  if (!packed) return false;
  tfckpt_strings_pack(strings, count, packed);
  tfckpt_strings_point(strings, count, packed);
  return true;
}

#endif
