/* Rows by id: from a source, and in a table that can change. */
#include "jobs/memory.h"
#include "source/rows.h"
#include "tfckpt/elasticdl.h"

#define fail_absent(err, id) \
  tfckpt_fail(err, TFCKPT_NO_SUCH_KEY, "no row has the id %" PRId64 ", and no default is given", id)

/* Adds the rows of some ids to an empty view, as its one tensor. */
static tfckpt_status choose_ids(tfckpt_source *view, tfckpt_source *source,
                                const tfckpt_tensor *table, const int64_t *ids, size_t count,
                                const void *absent, tfckpt_error *err) {
  const tfckpt_id_index *index;
  tfckpt_entry *entry;
  TFCKPT_TRY(tfckpt_index_ids(source, table, &index, err));
  uint32_t *rows = tfckpt_arena_alloc(&view->arena, count, sizeof *rows);
  if (!rows) return tfckpt_no_memory(err);
  size_t missing = tfckpt_id_index_find(index, table->ids, ids, count, rows);
  tfckpt_status st = missing < count && !absent ? fail_absent(err, ids[missing]) : TFCKPT_OK;
  if (st) return tfckpt_tensor_context(err, st, source, table);
  TFCKPT_TRY(tfckpt_view_add_input(view, source, err));
  TFCKPT_TRY(tfckpt_view_add(view, source, table, &entry, err));
  TFCKPT_TRY(tfckpt_view_gather(view, entry, rows, count, absent, err));
  return tfckpt_source_finish(view, err);
}

static tfckpt_status check_owner(const tfckpt_source *source, const tfckpt_tensor *table,
                                 tfckpt_error *err) {
  if (table && tfckpt_lookup(source, tfckpt_name_of(table)) == table) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "the table is not from %s", source->path);
}

tfckpt_status tfckpt_load_ids(tfckpt_source *source, tfckpt_array *array, const int64_t *ids,
                              size_t count, const void *absent, const tfckpt_run *run,
                              tfckpt_error *err) {
  array->memory = NULL;
  array->borrowed = false;
  TFCKPT_TRY(check_owner(source, array->tensor, err));
  if (array->slice || (absent && tfckpt_dtype_is_bytes(array->tensor->dtype)))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "tensor '%s' %s", array->tensor->name,
                       array->slice ? "cannot be read by ids and by a slice at once"
                                    : "holds strings, which can have no default");
  tfckpt_source *view;
  TFCKPT_TRY(tfckpt_view_new_empty(source->path, &view, err));
  tfckpt_status st = choose_ids(view, source, array->tensor, ids, count, absent, err);
  tfckpt_array rows = {.tensor = tfckpt_tensor_at(view, 0), .data = array->data};
  if (!st) st = tfckpt_load(view, &rows, 1, &(tfckpt_load_options){.run = run}, err);
  array->data = rows.data;
  array->memory = rows.memory;
  tfckpt_close(view);
  return st;
}

struct tfckpt_embedding {
  tfckpt_dtype dtype;
  size_t width, row_bytes;
  uint64_t capacity;     /* in rows */
  tfckpt_memory *memory; /* holds the next two, and is shared with snapshots */
  int64_t *ids;
  char *rows;
  tfckpt_id_index index; /* also counts the rows */
  tfckpt_arena arena;    /* holds the index */
};

static void release(tfckpt_embedding *table) {
  tfckpt_memory_release(table->memory);
  tfckpt_arena_free(&table->arena);
}

void tfckpt_embedding_free(tfckpt_embedding *table) {
  if (table) release(table);
  free(table);
}

static tfckpt_status allocate_rows(tfckpt_embedding *table, uint64_t capacity, tfckpt_error *err) {
  uint64_t ids_size = tfckpt_round_up((capacity + 1) * sizeof(int64_t), TFCKPT_CACHE_LINE), size;
  if (!tfckpt_multiply(capacity, table->row_bytes, &size) || !tfckpt_add(size, ids_size, &size) ||
      !(table->memory = tfckpt_memory_new(size)))
    return tfckpt_no_memory(err);
  table->capacity = capacity;
  table->ids = (int64_t *)table->memory->pages;
  table->rows = table->memory->pages + ids_size;
  return TFCKPT_OK;
}

/* Moves the table to memory that is its alone. */
static tfckpt_status relocate(tfckpt_embedding *table, uint64_t capacity, tfckpt_error *err) {
  tfckpt_embedding moved = {
      .dtype = table->dtype, .width = table->width, .row_bytes = table->row_bytes};
  uint64_t count = table->index.distinct;
  tfckpt_status st = tfckpt_id_index_init(&moved.index, capacity, &moved.arena, err);
  if (!st) st = allocate_rows(&moved, capacity, err);
  if (!st && count) {
    memcpy(moved.ids, table->ids, count * sizeof(int64_t));
    memcpy(moved.rows, table->rows, count * table->row_bytes);
    tfckpt_id_index_fill(&moved.index, moved.ids, count);
  }
  release(st ? &moved : table);
  if (!st) *table = moved;
  return st;
}

tfckpt_status tfckpt_embedding_new(tfckpt_dtype dtype, size_t width, tfckpt_embedding **out,
                                   tfckpt_error *err) {
  uint64_t row_bytes;
  TFCKPT_TRY(tfckpt_dtype_check(dtype, err));
  if (tfckpt_dtype_is_bytes(dtype) || !width ||
      !tfckpt_multiply(width, tfckpt_dtype_size(dtype), &row_bytes))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "the rows of an embedding table hold one or more numbers, not %zu of %s",
                       width, tfckpt_dtype_name(dtype));
  tfckpt_embedding *table = malloc(sizeof *table);
  if (!table) return tfckpt_no_memory(err);
  *table = (tfckpt_embedding){.dtype = dtype, .width = width, .row_bytes = row_bytes};
  tfckpt_status st = relocate(table, 0, err);
  if (st) free(table);
  *out = st ? NULL : table;
  return st;
}

/* Fills an empty table from one that repeats no id, whose index it can therefore copy. */
static tfckpt_status copy_table(tfckpt_embedding *table, tfckpt_source *source,
                                const tfckpt_tensor *from, const tfckpt_run *run,
                                tfckpt_error *err) {
  const tfckpt_id_index *index;
  TFCKPT_TRY(tfckpt_index_ids(source, from, &index, err));
  tfckpt_memory_release(table->memory);
  table->memory = NULL;
  TFCKPT_TRY(allocate_rows(table, index->distinct, err));
  table->index = *index;
  table->index.slots =
      tfckpt_arena_copy(&table->arena, index->slots, (size_t)index->mask + 1, sizeof(uint32_t));
  if (!table->index.slots) return tfckpt_no_memory(err);
  memcpy(table->ids, from->ids, index->distinct * sizeof(int64_t));
  tfckpt_array array = {.tensor = from, .data = table->rows};
  tfckpt_status st = tfckpt_load(source, &array, 1, &(tfckpt_load_options){.run = run}, err);
  tfckpt_memory_release(array.memory);
  return st;
}

tfckpt_status tfckpt_embedding_load(tfckpt_source *source, const tfckpt_tensor *table,
                                    const tfckpt_run *run, tfckpt_embedding **out,
                                    tfckpt_error *err) {
  TFCKPT_TRY(check_owner(source, table, err));
  if (table->rank != 2)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "tensor '%s' has rank %zu, not 2", table->name,
                       table->rank);
  tfckpt_embedding *copy;
  tfckpt_source *view = NULL;
  tfckpt_status st = tfckpt_embedding_new(table->dtype, (size_t)table->shape[1], &copy, err);
  if (st) return tfckpt_tensor_context(err, st, source, table);
  st = tfckpt_view_new(source, &view, err);
  if (!st) st = tfckpt_view_add_share(view, source, table, 0, 1, err);
  if (!st) st = tfckpt_source_finish(view, err);
  if (!st) st = copy_table(copy, view, tfckpt_tensor_at(view, 0), run, err);
  tfckpt_close(view);
  if (st) tfckpt_embedding_free(copy);
  *out = st ? NULL : copy;
  return st;
}

/* Ids are looked up this many at a time, which lets their cache misses overlap. */
enum { BATCH = 512 };

tfckpt_status tfckpt_embedding_lookup(const tfckpt_embedding *table, const int64_t *ids,
                                      size_t count, const void *absent, void *rows,
                                      tfckpt_error *err) {
  size_t size = table->row_bytes;
  for (size_t done = 0; done < count; done += BATCH) {
    uint32_t found[BATCH];
    size_t batch = TFCKPT_MIN(count - done, BATCH);
    size_t missing = tfckpt_id_index_find(&table->index, table->ids, ids + done, batch, found);
    if (missing < batch && !absent) return fail_absent(err, ids[done + missing]);
    for (size_t i = 0; i < batch; i++)
      memcpy((char *)rows + (done + i) * size,
             found[i] == TFCKPT_NO_ROW ? absent : table->rows + found[i] * size, size);
  }
  return TFCKPT_OK;
}

/* At least as many as setting these ids would add. */
static uint64_t count_absent(const tfckpt_embedding *table, const int64_t *ids, size_t count) {
  uint64_t absent = 0;
  for (size_t done = 0; done < count; done += BATCH) {
    uint32_t found[BATCH];
    size_t batch = TFCKPT_MIN(count - done, BATCH);
    tfckpt_id_index_find(&table->index, table->ids, ids + done, batch, found);
    for (size_t i = 0; i < batch; i++) absent += found[i] == TFCKPT_NO_ROW;
  }
  return absent;
}

tfckpt_status tfckpt_embedding_set(tfckpt_embedding *table, const int64_t *ids, size_t count,
                                   const void *rows, tfckpt_error *err) {
  uint64_t needed = table->index.distinct + count_absent(table, ids, count);
  uint64_t grown = TFCKPT_MIN(table->capacity + table->capacity / 2, TFCKPT_MAX_TABLE_ROWS);
  if (needed > table->capacity)
    TFCKPT_TRY(relocate(table, TFCKPT_MAX(needed, grown), err));
  else if (table->memory->references > 1)
    TFCKPT_TRY(relocate(table, table->capacity, err));
  for (size_t i = 0; i < count; i++) {
    uint32_t row = tfckpt_id_index_intern(&table->index, table->ids, ids[i]);
    memcpy(table->rows + row * table->row_bytes, (const char *)rows + i * table->row_bytes,
           table->row_bytes);
  }
  return TFCKPT_OK;
}

tfckpt_embedding_rows tfckpt_embedding_snapshot(const tfckpt_embedding *table) {
  return (tfckpt_embedding_rows){table->dtype,
                                 {(int64_t)table->index.distinct, (int64_t)table->width},
                                 table->ids,
                                 table->rows,
                                 tfckpt_memory_retain(table->memory)};
}
