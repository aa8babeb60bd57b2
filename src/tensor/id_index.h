/* Finds the row that has an id. The ids stay in their owner's array, which every call is given, so
 * the index takes only 6 to 11 bytes a row. */
#ifndef TFCKPT_TENSOR_ID_INDEX_H
#define TFCKPT_TENSOR_ID_INDEX_H

#include "base/arena.h"

#define TFCKPT_MAX_TABLE_ROWS ((uint64_t)3 << 30)
#define TFCKPT_NO_ROW UINT32_MAX

typedef struct tfckpt_id_index {
  uint32_t *slots; /* 0, or a row plus one in the bits of `mask` and part of its hash in the rest */
  uint32_t mask;
  uint64_t seed;
  uint64_t distinct; /* how many different ids it holds */
} tfckpt_id_index;

/* An empty index with room for rows below `rows`. */
tfckpt_status tfckpt_id_index_init(tfckpt_id_index *index, uint64_t rows, tfckpt_arena *arena,
                                   tfckpt_error *err);

/* Adds the first `count` rows. Of those with one id, the last wins. */
void tfckpt_id_index_fill(tfckpt_id_index *index, const int64_t *ids, uint64_t count);

/* The row of `id`. An absent one is appended to `ids`, which must have no repeats and some room. */
uint32_t tfckpt_id_index_intern(tfckpt_id_index *index, int64_t *ids, int64_t id);

/* Sets the row of each wanted id, or TFCKPT_NO_ROW. Returns the place of the first absent one, or
 * `count`. */
size_t tfckpt_id_index_find(const tfckpt_id_index *index, const int64_t *ids, const int64_t *wanted,
                            size_t count, uint32_t *rows);

/* The share of `shares` that an id belongs to: its remainder, rounding down. */
static inline uint32_t tfckpt_id_share(int64_t id, uint32_t shares) {
  if (shares <= 1) return 0;
  int64_t remainder = id % shares;
  return (uint32_t)(remainder < 0 ? remainder + shares : remainder);
}

#endif
