/* Writing the index of a bundle. */
#include "codec/table_builder.h"
#include "codec/tensor_proto.h"
#include "formats/tf_v2/tf_v2.h"

/* The entry of a whole tensor or of a slice; or, with a count, the list of a tensor's slices. */
typedef struct row {
  tfckpt_bytes key;
  const tfckpt_unit *unit;
  size_t slice_count;
} row;

typedef TFCKPT_VECTOR(row) row_list;

static int compare_rows(const void *a, const void *b) {
  return tfckpt_bytes_compare(((const row *)a)->key, ((const row *)b)->key);
}

static bool add_slice_row(row_list *rows, const tfckpt_unit *unit, tfckpt_buffer *key,
                          tfckpt_arena *arena) {
  key->size = 0;
  tfckpt_put_slice_key(key, tfckpt_name_of(unit->tensor), unit->tensor->rank, unit->slice.extents);
  tfckpt_bytes kept = tfckpt_span(tfckpt_arena_string(arena, tfckpt_buffer_bytes(key)), key->size);
  return !key->failed && kept.data && TFCKPT_PUSH(rows, (row){kept, unit, 0});
}

/* The units are in the catalogue's order. */
static tfckpt_status list_rows(tfckpt_sink *sink, const tfckpt_units *units, row_list *rows,
                               tfckpt_error *err) {
  tfckpt_buffer key = {0};
  bool fits = TFCKPT_RESERVE(rows, units->count);
  for (size_t first = 0, end = 1; fits && first < units->count; first = end++) {
    const tfckpt_unit *unit = &units->items[first];
    while (end < units->count && units->items[end].tensor == unit->tensor) end++;
    bool whole = end - first == 1 && unit->elements == unit->tensor->elements;
    fits = TFCKPT_PUSH(rows, (row){tfckpt_name_of(unit->tensor), unit, whole ? 0 : end - first});
    for (size_t i = first; fits && !whole && i < end; i++)
      fits = add_slice_row(rows, &units->items[i], &key, &sink->arena);
  }
  tfckpt_buffer_free(&key);
  if (!fits) return tfckpt_no_memory(err);
  tfckpt_sort(rows->items, rows->count, sizeof(row), compare_rows);
  for (size_t i = 1; i < rows->count; i++)
    if (!compare_rows(&rows->items[i - 1], &rows->items[i]))
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                         "two entries for tensor '%s' would have the same key",
                         rows->items[i].unit->tensor->name);
  return TFCKPT_OK;
}

static void put_entry(tfckpt_buffer *out, const row *entry) {
  const tfckpt_unit *unit = entry->unit;
  const tfckpt_tensor *tensor = unit->tensor;
  bool is_slice = entry->key.data != tensor->name;
  int64_t shape[TFCKPT_MAX_RANK];
  for (size_t i = 0; i < tensor->rank; i++) {
    int64_t length = unit->slice.extents[i].length;
    shape[i] = is_slice && length != TFCKPT_WHOLE ? length : tensor->shape[i];
  }
  tfckpt_put_number(out, 1, tensor->dtype);
  tfckpt_put_shape(out, 2, tensor->rank, shape);
  tfckpt_put_number_unless_zero(out, 3, unit->slice.shard);
  for (size_t i = 0; i < entry->slice_count; i++)
    tfckpt_put_slice(out, 7, tensor->rank, unit[i].slice.extents);
  if (entry->slice_count) return;
  tfckpt_put_number_unless_zero(out, 4, unit->offset);
  tfckpt_put_number_unless_zero(out, 5, unit->size);
  if (!tfckpt_crc_mask(unit->crc)) return;
  tfckpt_put_varint(out, TFCKPT_TAG(6, FIXED32));
  tfckpt_put_u32(out, tfckpt_crc_mask(unit->crc));
}

static tfckpt_status stage_index(tfckpt_sink *sink, const row_list *rows, uint32_t shard_count,
                                 bool big_endian, tfckpt_role role, tfckpt_error *err) {
  tfckpt_table_builder table = {0};
  tfckpt_buffer value = {0};
  tfckpt_put_number(&value, 1, shard_count);
  tfckpt_put_number_unless_zero(&value, 2, big_endian);
  tfckpt_put_checkpoint_version(&value, 3);
  if (sink->put_manifest) {
    size_t message = tfckpt_message_begin(&value, TFCKPT_MANIFEST_FIELD);
    sink->put_manifest(sink, &value);
    tfckpt_message_end(&value, message);
  }
  tfckpt_table_add(&table, tfckpt_text(""), tfckpt_buffer_bytes(&value), 0);
  for (size_t i = 0; i < rows->count; i++) {
    value.size = 0;
    put_entry(&value, &rows->items[i]);
    tfckpt_table_add(&table, rows->items[i].key, tfckpt_buffer_bytes(&value), 0);
  }
  const char *name = tfckpt_arena_printf(&sink->arena, "%s" TFCKPT_INDEX_SUFFIX, sink->name);
  tfckpt_status st =
      name && !value.failed ? tfckpt_table_finish(&table, err) : tfckpt_no_memory(err);
  if (!st) {
    tfckpt_table_seal(&table);
    st = tfckpt_sink_create_with(sink, name, role, tfckpt_buffer_bytes(&table.framing), err);
  }
  tfckpt_buffer_free(&value);
  tfckpt_table_builder_free(&table);
  return st;
}

/* Whether any of the first `used` data files of a bundle of `count` is in the folder. */
static tfckpt_status find_names(tfckpt_sink *sink, uint32_t used, uint32_t count, bool *taken,
                                tfckpt_error *err) {
  *taken = false;
  for (uint32_t shard = 0; !*taken && shard < used; shard++) {
    const char *name = tfckpt_tf_v2_data_path(&sink->arena, sink->name, shard, count);
    if (!name) return tfckpt_no_memory(err);
    *taken = tfckpt_sink_finds(sink, name);
  }
  return TFCKPT_OK;
}

/* Data files have the shard count in their names, and readers open only those that entries refer
 * to. So an index that counts more shards than there are leads to other names for the same data. */
static tfckpt_status stage_interim(tfckpt_sink *sink, const row_list *rows,
                                   tfckpt_staged *const *shards, uint32_t count, bool big_endian,
                                   tfckpt_error *err) {
  uint32_t unused = count;
  bool taken = true;
  while (taken && unused < TFCKPT_MAX_SHARDS)
    TFCKPT_TRY(find_names(sink, count, ++unused, &taken, err));
  if (taken)
    return tfckpt_fail(err, TFCKPT_LIMIT,
                       "no name is free for the data files while the old ones are replaced");
  for (uint32_t i = 0; i < count; i++)
    if (!(shards[i]->alias =
              tfckpt_tf_v2_data_path(&sink->publication->arena, sink->name, i, unused)))
      return tfckpt_no_memory(err);
  return stage_index(sink, rows, unused, big_endian, TFCKPT_ROLE_INTERIM_HEAD, err);
}

tfckpt_status tfckpt_tf_v2_publish(tfckpt_sink *sink, tfckpt_units *units,
                                   tfckpt_staged *const *shards, uint32_t shard_count,
                                   bool big_endian, tfckpt_error *err) {
  for (uint32_t i = 0; i < shard_count; i++) {
    shards[i]->role = TFCKPT_ROLE_PART;
    if (!(shards[i]->name =
              tfckpt_tf_v2_data_path(&sink->publication->arena, sink->name, i, shard_count)))
      return tfckpt_no_memory(err);
  }
  row_list rows = {0};
  tfckpt_units_sort_by_sequence(units);
  tfckpt_status st = list_rows(sink, units, &rows, err);
  if (!st) st = stage_index(sink, &rows, shard_count, big_endian, TFCKPT_ROLE_HEAD, err);
  bool taken = false;
  if (!st) st = find_names(sink, shard_count, shard_count, &taken, err);
  if (!st && taken) st = stage_interim(sink, &rows, shards, shard_count, big_endian, err);
  free(rows.items);
  return st;
}
