#include "jobs/aggregate/groups.h"

#include "base/map.h"
#include "codec/wire.h"
#include "tensor/dtype.h"

#define KEY_BYTES_PER_GROUP 256
#define LEAST_KEY_BYTES TFCKPT_MIB

static uint64_t start_of(const tfckpt_groups *groups, size_t group) {
  return group ? groups->list.items[group - 1].end : 0;
}

static tfckpt_bytes key_of(const tfckpt_groups *groups, size_t group) {
  uint64_t start = start_of(groups, group);
  return tfckpt_span(groups->keys.data + start, groups->list.items[group].end - start);
}

/* The key's slot, or the empty one where it belongs. */
static uint32_t *probe(const tfckpt_groups *groups, uint64_t hash, tfckpt_bytes key) {
  for (uint64_t at = hash;; at++) {
    uint32_t *slot = &groups->slots[at & (groups->slot_count - 1)];
    if (!*slot || (groups->list.items[*slot - 1].hash == hash &&
                   tfckpt_bytes_equal(key_of(groups, *slot - 1), key)))
      return slot;
  }
}

static uint32_t *slot_of(const tfckpt_groups *groups, size_t group) {
  return probe(groups, groups->list.items[group].hash, key_of(groups, group));
}

/* Groups go in by number, so that taking out the last always leaves the slots as they were. */
static bool grow(tfckpt_groups *groups) {
  size_t count = TFCKPT_MAX(2 * groups->slot_count, 64);
  uint32_t *slots = calloc(count, sizeof *slots);
  if (!slots) return false;
  free(groups->slots);
  groups->slots = slots;
  groups->slot_count = count;
  for (size_t i = 0; i < groups->list.count; i++) *slot_of(groups, i) = (uint32_t)i + 1;
  return true;
}

static void append_key(tfckpt_buffer *out, const tfckpt_key_column *columns, size_t count,
                       uint64_t row) {
  for (const tfckpt_key_column *column = columns; column < columns + count; column++) {
    size_t size = tfckpt_dtype_size(column->dtype);
    tfckpt_bytes bytes = tfckpt_span((const char *)column->data + row * size, size);
    if (tfckpt_dtype_is_bytes(column->dtype)) {
      bytes = ((const tfckpt_bytes *)column->data)[row];
      tfckpt_put_varint(out, bytes.size);
    }
    tfckpt_buffer_append(out, bytes.data, bytes.size);
  }
}

/* Makes a group of the key at the end of `keys`. */
static tfckpt_status admit(tfckpt_groups *groups, uint64_t hash, uint32_t *slot,
                           tfckpt_error *err) {
  uint64_t most_bytes = TFCKPT_MAX(groups->limit * KEY_BYTES_PER_GROUP, LEAST_KEY_BYTES);
  if (groups->list.count == groups->limit)
    return tfckpt_fail(err, TFCKPT_LIMIT,
                       "its keys would make more than %" PRIu64 " groups (--max-groups)",
                       groups->limit);
  if (groups->keys.size > most_bytes)
    return tfckpt_fail(err, TFCKPT_LIMIT,
                       "the groups' keys would take more than %" PRIu64 " bytes (--max-groups)",
                       most_bytes);
  if (!TFCKPT_PUSH(&groups->list, (tfckpt_group){groups->keys.size, hash}))
    return tfckpt_no_memory(err);
  *slot = (uint32_t)groups->list.count;
  return TFCKPT_OK;
}

tfckpt_status tfckpt_groups_assign(tfckpt_groups *groups, const tfckpt_key_column *columns,
                                   size_t column_count, uint64_t rows, uint32_t *places,
                                   tfckpt_error *err) {
  for (uint64_t row = 0; row < rows; row++) {
    size_t start = groups->keys.size;
    append_key(&groups->keys, columns, column_count, row);
    if (groups->keys.failed || (groups->list.count >= groups->slot_count / 2 && !grow(groups)))
      return tfckpt_no_memory(err);
    tfckpt_bytes key = tfckpt_span(groups->keys.data + start, groups->keys.size - start);
    uint64_t hash = tfckpt_hash(key, groups->seed);
    uint32_t *slot = probe(groups, hash, key);
    if (*slot)
      groups->keys.size = start;
    else
      TFCKPT_TRY(admit(groups, hash, slot, err));
    places[row] = *slot - 1;
  }
  return TFCKPT_OK;
}

void tfckpt_groups_truncate(tfckpt_groups *groups, size_t count) {
  for (; groups->list.count > count; groups->list.count--)
    *slot_of(groups, groups->list.count - 1) = 0;
  groups->keys.size = start_of(groups, count);
  groups->keys.failed = false;
}

bool tfckpt_groups_export(const tfckpt_groups *groups, tfckpt_key_column *columns,
                          size_t column_count, tfckpt_arena *arena) {
  const uint8_t *at = tfckpt_arena_copy(arena, groups->keys.data, groups->keys.size, 1);
  if (!at) return false;
  const uint8_t *end = at + groups->keys.size;
  for (size_t i = 0; i < column_count; i++)
    if (!(columns[i].data =
              tfckpt_arena_alloc(arena, groups->list.count, tfckpt_dtype_size(columns[i].dtype))))
      return false;
  for (size_t group = 0; group < groups->list.count; group++) {
    for (const tfckpt_key_column *column = columns; column < columns + column_count; column++) {
      uint64_t size = tfckpt_dtype_size(column->dtype);
      if (tfckpt_dtype_is_bytes(column->dtype)) {
        at = tfckpt_varint_get(at, end, &size);
        ((tfckpt_bytes *)column->data)[group] = tfckpt_span(at, size);
      } else {
        memcpy((char *)column->data + group * size, at, size);
      }
      at += size;
    }
  }
  return true;
}

void tfckpt_groups_free(tfckpt_groups *groups) {
  free(groups->list.items);
  free(groups->slots);
  tfckpt_buffer_free(&groups->keys);
}
