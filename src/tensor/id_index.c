#include "tensor/id_index.h"

#include "base/map.h"

/* Slots are far apart in memory, so bulk calls ask for each this many ids before they need it. */
enum { LOOKAHEAD = 32 };

tfckpt_status tfckpt_id_index_init(tfckpt_id_index *index, uint64_t rows, tfckpt_arena *arena,
                                   tfckpt_error *err) {
  if (rows > TFCKPT_MAX_TABLE_ROWS)
    return tfckpt_fail(err, TFCKPT_LIMIT, "a table has at most %" PRIu64 " rows",
                       TFCKPT_MAX_TABLE_ROWS);
  uint64_t slots = 4;
  while (slots / 4 * 3 < rows) slots *= 2;
  *index = (tfckpt_id_index){.slots = TFCKPT_NEW(arena, uint32_t, slots),
                             .mask = (uint32_t)(slots - 1),
                             .seed = tfckpt_hash_seed()};
  return index->slots ? TFCKPT_OK : tfckpt_no_memory(err);
}

static inline uint64_t hash_of(const tfckpt_id_index *index, int64_t id) {
  return tfckpt_mix((uint64_t)id ^ index->seed);
}

static inline void prefetch(const tfckpt_id_index *index, int64_t id) {
  __builtin_prefetch(&index->slots[hash_of(index, id) & index->mask]);
}

/* The id's slot, or the empty one where it belongs. Sets `*tag` to the hash bits that go there. */
static inline uint32_t *probe(const tfckpt_id_index *index, const int64_t *ids, int64_t id,
                              uint32_t *tag) {
  uint64_t hash = hash_of(index, id);
  *tag = (uint32_t)(hash >> 32) & ~index->mask;
  for (;; hash++) {
    uint32_t *slot = &index->slots[hash & index->mask];
    if (!*slot || ((*slot & ~index->mask) == *tag && ids[(*slot & index->mask) - 1] == id))
      return slot;
  }
}

void tfckpt_id_index_fill(tfckpt_id_index *index, const int64_t *ids, uint64_t count) {
  tfckpt_id_index local = *index; /* which stores to slots cannot alias */
  for (uint64_t row = 0; row < count; row++) {
    if (row + LOOKAHEAD < count) prefetch(&local, ids[row + LOOKAHEAD]);
    uint32_t tag, *slot = probe(&local, ids, ids[row], &tag);
    local.distinct += !*slot;
    *slot = tag | (uint32_t)(row + 1);
  }
  *index = local;
}

uint32_t tfckpt_id_index_intern(tfckpt_id_index *index, int64_t *ids, int64_t id) {
  uint32_t tag, *slot = probe(index, ids, id, &tag);
  if (!*slot) {
    ids[index->distinct++] = id;
    *slot = tag | (uint32_t)index->distinct;
  }
  return (*slot & index->mask) - 1;
}

size_t tfckpt_id_index_find(const tfckpt_id_index *index, const int64_t *ids, const int64_t *wanted,
                            size_t count, uint32_t *rows) {
  size_t first_absent = count;
  for (size_t i = 0; i < count; i++) {
    if (i + LOOKAHEAD < count) prefetch(index, wanted[i + LOOKAHEAD]);
    uint32_t tag;
    rows[i] = (*probe(index, ids, wanted[i], &tag) & index->mask) - 1;
    if (rows[i] == TFCKPT_NO_ROW && i < first_absent) first_absent = i;
  }
  return first_absent;
}
