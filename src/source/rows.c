#include "source/rows.h"

#include "tensor/copy.h"

/* Reading through a gap of up to this fraction of a chunk costs less than another request. */
enum { GAPS_PER_CHUNK = 16 };

typedef struct choice {
  const uint32_t *rows;
  const char *absent;
} choice;

/* One request being filled. A "place" is a row of the request, counted from its first. */
typedef struct gathering {
  const tfckpt_derivation *from;
  const tfckpt_request *request;
  tfckpt_lane *lane;
  const uint32_t *rows; /* by place */
  size_t row_bytes;     /* of the part of a row that is asked for */
  uint64_t chunk_rows;  /* how many input rows to read at once */
} gathering;

static char *row_at(const gathering *work, uint64_t place) {
  return (char *)work->request->data + place * work->row_bytes;
}

/* A request for some input rows, whose other extents are those asked for. False without memory. */
static bool ask(const gathering *work, uint32_t first, uint64_t count, void *data,
                tfckpt_request *out) {
  size_t rank = work->from->input->rank;
  tfckpt_extent *box =
      tfckpt_arena_copy(&work->lane->scratch, work->request->box, rank, sizeof *box);
  if (!box) return false;
  *box = (tfckpt_extent){first, (int64_t)count};
  *out = (tfckpt_request){work->from->input, box, tfckpt_box_elements(rank, box), data};
  return true;
}

static tfckpt_status read_singly(const gathering *work, const uint32_t *places, size_t count,
                                 tfckpt_error *err) {
  tfckpt_request *reads = tfckpt_arena_alloc(&work->lane->scratch, count, sizeof *reads);
  if (!reads) return tfckpt_no_memory(err);
  for (size_t i = 0; i < count; i++)
    if (!ask(work, work->rows[places[i]], 1, row_at(work, places[i]), &reads[i]))
      return tfckpt_no_memory(err);
  return tfckpt_source_read(work->from->source, reads, count, work->lane, err);
}

/* Fills places whose rows lie near each other. */
static tfckpt_status read_near(const gathering *work, const uint32_t *places, size_t count,
                               tfckpt_error *err) {
  uint32_t low = TFCKPT_NO_ROW, high = 0;
  for (size_t i = 0; i < count; i++) {
    low = TFCKPT_MIN(low, work->rows[places[i]]);
    high = TFCKPT_MAX(high, work->rows[places[i]]);
  }
  uint64_t span = (uint64_t)high - low + 1;
  if (count == 1 || span > work->chunk_rows || span * GAPS_PER_CHUNK > count * work->chunk_rows)
    return read_singly(work, places, count, err);
  tfckpt_request read;
  if (!ask(work, low, span, NULL, &read)) return tfckpt_no_memory(err);
  TFCKPT_TRY(tfckpt_source_read(work->from->source, &read, 1, work->lane, err));
  for (size_t i = 0; i < count; i++)
    memcpy(row_at(work, places[i]),
           (const char *)read.data + (work->rows[places[i]] - low) * work->row_bytes,
           work->row_bytes);
  return TFCKPT_OK;
}

/* Deals the places, whose rows lie from `low` to `high`, to buckets by row, and reads each. */
static tfckpt_status read_present(const gathering *work, uint64_t count, uint32_t low,
                                  uint32_t high, tfckpt_error *err) {
  tfckpt_arena *scratch = &work->lane->scratch;
  unsigned shift = 63 - (unsigned)__builtin_clzll(work->chunk_rows);
  while ((uint64_t)(high - low) >> shift > count) shift++;
  size_t buckets = ((uint64_t)(high - low) >> shift) + 1;
  uint32_t *ends = TFCKPT_NEW(scratch, uint32_t, buckets + 1);
  uint32_t *places = tfckpt_arena_alloc(scratch, count, sizeof *places);
  if (!ends || !places) return tfckpt_no_memory(err);
  for (uint64_t i = 0; i < count; i++)
    if (work->rows[i] != TFCKPT_NO_ROW) ends[((uint64_t)(work->rows[i] - low) >> shift) + 1]++;
  for (size_t i = 0; i < buckets; i++) ends[i + 1] += ends[i];
  for (uint64_t i = 0; i < count; i++)
    if (work->rows[i] != TFCKPT_NO_ROW)
      places[ends[(uint64_t)(work->rows[i] - low) >> shift]++] = (uint32_t)i;

  tfckpt_arena_mark mark = tfckpt_arena_here(scratch);
  for (size_t i = 0, start = 0; i < buckets; start = ends[i++]) {
    if (ends[i] > start) TFCKPT_TRY(read_near(work, places + start, ends[i] - start, err));
    tfckpt_arena_rewind(scratch, mark);
  }
  return TFCKPT_OK;
}

static void fill_absent(const gathering *work, const char *absent, char *out) {
  const tfckpt_tensor *input = work->from->input;
  const tfckpt_extent *part = work->request->box + 1;
  tfckpt_extent whole[TFCKPT_MAX_RANK];
  if (!absent) {
    memset(out, 0, work->row_bytes);
    return;
  }
  tfckpt_box_of(input->rank - 1, input->shape + 1, NULL, whole);
  tfckpt_copy_box(input->rank - 1, part, tfckpt_dtype_size(input->dtype), whole, absent, part, out);
}

static tfckpt_status gather(const tfckpt_derivation *from, const tfckpt_request *request,
                            tfckpt_lane *lane, tfckpt_error *err) {
  const choice *chosen = from->state;
  uint64_t count = (uint64_t)request->box->length;
  gathering work = {from,
                    request,
                    lane,
                    chosen->rows + request->box->start,
                    request->elements / count * tfckpt_dtype_size(from->input->dtype),
                    0};
  work.chunk_rows = TFCKPT_MAX(tfckpt_chunk_bytes(from->source) / work.row_bytes, 1);
  uint32_t low = TFCKPT_NO_ROW, high = 0;
  for (uint64_t i = 0; i < count; i++) {
    if (work.rows[i] == TFCKPT_NO_ROW) {
      fill_absent(&work, chosen->absent, row_at(&work, i));
    } else {
      low = TFCKPT_MIN(low, work.rows[i]);
      high = TFCKPT_MAX(high, work.rows[i]);
    }
  }
  return low > high ? TFCKPT_OK : read_present(&work, count, low, high, err);
}

/* Scattered rows are read by passing over the input once for each chunk, so chunks are large. They
 * may grow with a table, which is already remembered at several times as much for each row. */
static uint64_t scattered_chunk_bytes(const tfckpt_tensor *input) {
  uint64_t in_proportion = input->ids ? (uint64_t)input->shape[0] * sizeof *input->ids : 0;
  return TFCKPT_MIN(TFCKPT_MAX(in_proportion, 16 * TFCKPT_MIB), 32 * TFCKPT_MIB);
}

static bool ascend(const uint32_t *rows, uint64_t count) {
  uint32_t last = 0;
  for (uint64_t i = 0; i < count; i++) {
    if (rows[i] < last) return false;
    if (rows[i] != TFCKPT_NO_ROW) last = rows[i];
  }
  return true;
}

tfckpt_status tfckpt_view_gather(tfckpt_source *view, tfckpt_entry *entry, const uint32_t *rows,
                                 uint64_t count, const void *absent, tfckpt_error *err) {
  tfckpt_tensor *tensor = &entry->tensor;
  tfckpt_derivation *from = entry->origin;
  int64_t *shape = tfckpt_arena_copy(&view->arena, tensor->shape, tensor->rank, sizeof *shape);
  int64_t *tile = tfckpt_arena_copy(&view->arena, tensor->shape, tensor->rank, sizeof *tile);
  from->state = tfckpt_arena_copy(&view->arena, &(choice){rows, absent}, 1, sizeof(choice));
  if (!shape || !tile || !from->state) return tfckpt_no_memory(err);
  from->compute = gather;
  uint64_t row_bytes = tfckpt_row_bytes(tensor);
  /* Each row of a chunk also takes a place in the lists that sort them. */
  tile[0] = (int64_t)(scattered_chunk_bytes(from->input) / (row_bytes + 2 * sizeof *rows));
  entry->tile = row_bytes && row_bytes < 16 * TFCKPT_KIB && !ascend(rows, count) ? tile : NULL;
  if (tensor->shape[0]) tensor->bytes = tensor->bytes / (uint64_t)tensor->shape[0] * count;
  shape[0] = (int64_t)count;
  tensor->shape = shape;
  tensor->ids = NULL;
  return tfckpt_view_make_whole(view, entry, err);
}

static tfckpt_status build_index(tfckpt_source *source, tfckpt_entry *entry, tfckpt_error *err) {
  uint64_t rows = (uint64_t)entry->tensor.shape[0];
  tfckpt_id_index *index = TFCKPT_NEW(&source->arena, tfckpt_id_index, 1);
  if (!index) return tfckpt_no_memory(err);
  TFCKPT_TRY(tfckpt_id_index_init(index, rows, &source->arena, err));
  tfckpt_id_index_fill(index, entry->tensor.ids, rows);
  entry->id_index = index;
  return TFCKPT_OK;
}

tfckpt_status tfckpt_index_ids(tfckpt_source *source, const tfckpt_tensor *table,
                               const tfckpt_id_index **out, tfckpt_error *err) {
  tfckpt_entry *entry = tfckpt_entry_of(table);
  tfckpt_status st = TFCKPT_OK;
  if (!table->ids) {
    st =
        tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "it is no embedding table: its rows have no ids");
  } else if (!entry->id_index) {
    tfckpt_lock_take(&source->lock);
    if (!entry->id_index) st = build_index(source, entry, err);
    tfckpt_lock_release(&source->lock);
  }
  *out = entry->id_index;
  return tfckpt_tensor_context(err, st, source, table);
}

/* Lists the rows to keep, and returns how many they are. */
static uint64_t choose_share(const tfckpt_tensor *table, const tfckpt_id_index *index,
                             uint32_t share, uint32_t shares, uint32_t *rows) {
  uint64_t count = (uint64_t)table->shape[0], kept = 0;
  bool repeats = index->distinct < count;
  if (repeats) tfckpt_id_index_find(index, table->ids, table->ids, count, rows);
  /* With no branch, since whose a row is cannot be guessed. */
  for (uint64_t row = 0; row < count; row++) {
    bool is_last = !repeats || rows[row] == row;
    rows[kept] = (uint32_t)row;
    kept += is_last & (tfckpt_id_share(table->ids[row], shares) == share);
  }
  return kept;
}

tfckpt_status tfckpt_view_add_share(tfckpt_source *view, tfckpt_source *input,
                                    const tfckpt_tensor *table, uint32_t share, uint32_t shares,
                                    tfckpt_error *err) {
  const tfckpt_id_index *index;
  tfckpt_entry *entry;
  TFCKPT_TRY(tfckpt_index_ids(input, table, &index, err));
  TFCKPT_TRY(tfckpt_view_add(view, input, table, &entry, err));
  if (shares == 1 && index->distinct == (uint64_t)table->shape[0]) {
    entry->id_index = index;
    return TFCKPT_OK;
  }
  uint32_t *rows = tfckpt_arena_alloc(&view->arena, (size_t)table->shape[0], sizeof *rows);
  if (!rows) return tfckpt_no_memory(err);
  uint64_t kept = choose_share(table, index, share, shares, rows);
  int64_t *ids = tfckpt_arena_alloc(&view->arena, kept, sizeof *ids);
  if (!ids) return tfckpt_no_memory(err);
  for (uint64_t i = 0; i < kept; i++) ids[i] = table->ids[rows[i]];
  TFCKPT_TRY(tfckpt_view_gather(view, entry, rows, kept, NULL, err));
  entry->tensor.ids = ids;
  return TFCKPT_OK;
}

tfckpt_status tfckpt_view_last_rows(tfckpt_source *source, tfckpt_source **out, tfckpt_error *err) {
  bool repeats = false;
  for (size_t i = 0; !repeats && i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = &source->entries.items[i].tensor;
    const tfckpt_id_index *index;
    if (!tensor->ids) continue;
    TFCKPT_TRY(tfckpt_index_ids(source, tensor, &index, err));
    repeats = index->distinct < (uint64_t)tensor->shape[0];
  }
  if (!repeats) {
    *out = tfckpt_retain(source);
    return TFCKPT_OK;
  }
  tfckpt_source *view;
  TFCKPT_TRY(tfckpt_view_new(source, &view, err));
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = &source->entries.items[i].tensor;
    st = tensor->ids ? tfckpt_view_add_share(view, source, tensor, 0, 1, err)
                     : tfckpt_view_add(view, source, tensor, NULL, err);
  }
  if (!st) st = tfckpt_source_finish(view, err);
  return tfckpt_source_hand_over(view, st, out);
}
