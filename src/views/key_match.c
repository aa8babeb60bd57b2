#include "views/key_match.h"

#include "base/map.h"
#include "base/system.h"
#include "views/buckets.h"

/* Rows by key. A slot is only a row number, an eighth of what a tfckpt_map would take. */
typedef struct key_index {
  const tfckpt_keys *keys;
  uint32_t *slots;
  uint64_t mask, seed;
  uint32_t repeated[TFCKPT_MAX_MARKERS + 1]; /* the first rows of keys that come again */
  size_t repeated_count;
} key_index;

/* A key is one run of bytes, or one for each of its strings. */
static uint64_t part_count(const tfckpt_keys *keys) {
  return keys->dtype == TFCKPT_STRING ? keys->width : 1;
}

static tfckpt_bytes key_part(const tfckpt_keys *keys, uint64_t row, uint64_t part) {
  if (keys->dtype == TFCKPT_STRING)
    return ((const tfckpt_bytes *)keys->data)[row * keys->width + part];
  size_t size = keys->width * (keys->dtype == TFCKPT_INT64 ? sizeof(int64_t) : sizeof(int32_t));
  return tfckpt_span((const char *)keys->data + row * size, size);
}

static bool same_key(const tfckpt_keys *a, uint64_t a_row, const tfckpt_keys *b, uint64_t b_row) {
  for (uint64_t part = 0; part < part_count(a); part++)
    if (!tfckpt_bytes_equal(key_part(a, a_row, part), key_part(b, b_row, part))) return false;
  return true;
}

/* The slot that has this key, or the free one where it belongs. */
static uint32_t *find_slot(const key_index *index, const tfckpt_keys *keys, uint64_t row) {
  uint64_t hash = index->seed;
  for (uint64_t part = 0; part < part_count(keys); part++)
    hash = tfckpt_hash(key_part(keys, row, part), hash);
  for (;; hash++) {
    uint32_t *slot = &index->slots[hash & index->mask];
    if (*slot == TFCKPT_NO_ROW || same_key(index->keys, *slot, keys, row)) return slot;
  }
}

static void note_repeat(key_index *index, uint32_t row) {
  for (size_t i = 0; i < index->repeated_count; i++)
    if (index->repeated[i] == row) return;
  if (index->repeated_count <= TFCKPT_MAX_MARKERS) index->repeated[index->repeated_count++] = row;
}

static bool build_index(key_index *index, tfckpt_arena *scratch) {
  const tfckpt_keys *keys = index->keys;
  for (index->mask = 1; index->mask < keys->rows + keys->rows / 2;)
    index->mask = 2 * index->mask + 1;
  if (!(index->slots = tfckpt_arena_alloc(scratch, index->mask + 1, sizeof(uint32_t))))
    return false;
  tfckpt_pages_advise(index->slots, (index->mask + 1) * sizeof(uint32_t));
  memset(index->slots, 0xff, (index->mask + 1) * sizeof(uint32_t));
  index->seed = tfckpt_hash_seed();
  for (uint32_t row = 0; row < keys->rows; row++) {
    uint32_t *slot = find_slot(index, keys, row);
    if (*slot == TFCKPT_NO_ROW)
      *slot = row;
    else
      note_repeat(index, *slot);
  }
  return true;
}

static bool is_marker(const key_index indexes[2], const tfckpt_keys *keys, uint64_t row) {
  for (const key_index *index = indexes; index < indexes + 2; index++)
    for (size_t i = 0; i < index->repeated_count; i++)
      if (same_key(index->keys, index->repeated[i], keys, row)) return true;
  return false;
}

static bool in_same_order(const tfckpt_keys *a, const tfckpt_keys *b) {
  uint64_t row = 0;
  while (a->rows == b->rows && row < a->rows && same_key(a, row, b, row)) row++;
  return row == a->rows && row == b->rows;
}

/* Any other key that repeats pairs up once, and its later rows count as unmatched. */
static void pair_rows(const key_index indexes[2], bool *taken, uint32_t *rows,
                      tfckpt_key_match *out) {
  const tfckpt_keys *a = indexes[0].keys, *b = indexes[1].keys;
  for (uint64_t row = 0; row < a->rows; row++) {
    rows[row] = TFCKPT_NO_ROW;
    if (is_marker(indexes, a, row)) continue;
    uint32_t found = *find_slot(&indexes[1], a, row);
    if (found == TFCKPT_NO_ROW || taken[found])
      out->only_in_a++;
    else
      taken[rows[row] = found] = true;
  }
  for (uint64_t row = 0; row < b->rows; row++)
    out->only_in_b += !taken[row] && !is_marker(indexes, b, row);
  out->rows = rows;
}

static bool match(const tfckpt_keys *a, const tfckpt_keys *b, tfckpt_arena *arena,
                  tfckpt_arena *scratch, tfckpt_key_match *out) {
  key_index indexes[2] = {{.keys = a}, {.keys = b}};
  bool buckets = a->buckets && b->buckets;
  if (buckets && !build_index(&indexes[0], scratch)) return false;
  buckets &= indexes[0].repeated_count <= TFCKPT_MAX_MARKERS;
  if (!(buckets && indexes[0].repeated_count) && in_same_order(a, b)) return true;

  if (!build_index(&indexes[1], scratch)) return false;
  if (!buckets || indexes[1].repeated_count > TFCKPT_MAX_MARKERS)
    indexes[0].repeated_count = indexes[1].repeated_count = 0;
  bool *taken = TFCKPT_NEW(scratch, bool, b->rows);
  uint32_t *rows = tfckpt_arena_alloc(arena, a->rows, sizeof *rows);
  if (taken && rows) pair_rows(indexes, taken, rows, out);
  return taken && rows;
}

tfckpt_status tfckpt_keys_match(const tfckpt_keys *a, const tfckpt_keys *b, tfckpt_arena *arena,
                                tfckpt_key_match *out, tfckpt_error *err) {
  *out = (tfckpt_key_match){0};
  if (a->rows >= TFCKPT_NO_ROW || b->rows >= TFCKPT_NO_ROW)
    return tfckpt_fail(err, TFCKPT_LIMIT, "a table may have %" PRIu32 " rows to be matched by key",
                       TFCKPT_NO_ROW - 1);
  tfckpt_arena scratch = {0};
  bool matched = match(a, b, arena, &scratch, out);
  tfckpt_arena_free(&scratch);
  return matched ? TFCKPT_OK : tfckpt_no_memory(err);
}
