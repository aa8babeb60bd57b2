#include "source/rows.h"

#include "formats/elasticdl/elasticdl.h"

void tfckpt_edl_measure_shares(const tfckpt_tensor *table, tfckpt_edl_share *shares,
                               uint32_t count) {
  for (int64_t row = 0; row < table->shape[0]; row++) {
    tfckpt_edl_share *share = &shares[tfckpt_id_share(table->ids[row], count)];
    share->rows++;
    share->ids_size += tfckpt_varint_size((uint64_t)table->ids[row]);
  }
}

typedef struct dealing {
  const tfckpt_tensor *table;
  const tfckpt_edl_share *shares;
  uint32_t count;
  uint32_t *places; /* of each row in its share; a shard's 2 GiB hold fewer than 2^32 */
} dealing;

/* Also sets the places. */
static tfckpt_status put_ids(dealing *work, tfckpt_arena *scratch, tfckpt_error *err) {
  uint8_t **ends = TFCKPT_NEW(scratch, uint8_t *, work->count);
  uint32_t *filled = TFCKPT_NEW(scratch, uint32_t, work->count);
  if (!ends || !filled) return tfckpt_no_memory(err);
  for (uint32_t i = 0; i < work->count; i++)
    if (!(ends[i] = tfckpt_arena_alloc(scratch, work->shares[i].ids_size, 1)))
      return tfckpt_no_memory(err);
  for (int64_t row = 0; row < work->table->shape[0]; row++) {
    int64_t id = work->table->ids[row];
    uint32_t i = tfckpt_id_share(id, work->count);
    work->places[row] = filled[i]++;
    ends[i] = tfckpt_varint_put(ends[i], (uint64_t)id);
  }
  for (uint32_t i = 0; i < work->count; i++) {
    const tfckpt_edl_share *share = &work->shares[i];
    TFCKPT_TRY(tfckpt_output_write(share->output, share->ids_offset, ends[i] - share->ids_size,
                                   share->ids_size, err));
  }
  return TFCKPT_OK;
}

/* The rows that one chunk has for one share. They are neighbours there. */
typedef struct run {
  char *bytes;
  uint32_t place, rows;
} run;

/* A chunk is whole rows, or part of one. */
static tfckpt_status put_chunk(void *context, const tfckpt_batch *batch, tfckpt_lane *lane,
                               tfckpt_error *err) {
  const dealing *work = context;
  const tfckpt_extent *box = batch->requests->box;
  const int64_t *ids = work->table->ids + box->start;
  const uint32_t *places = work->places + box->start;
  size_t size = tfckpt_dtype_size(work->table->dtype), width = (size_t)box[1].length * size;
  run *runs = TFCKPT_NEW(&lane->scratch, run, work->count);
  if (!runs) return tfckpt_no_memory(err);
  for (int64_t row = 0; row < box->length; row++) {
    run *to = &runs[tfckpt_id_share(ids[row], work->count)];
    if (!to->rows++) to->place = places[row];
  }
  for (int64_t row = 0; row < box->length; row++) {
    run *to = &runs[tfckpt_id_share(ids[row], work->count)];
    if (!to->bytes && !(to->bytes = tfckpt_arena_alloc(&lane->scratch, to->rows, width)))
      return tfckpt_no_memory(err);
    memcpy(to->bytes + (places[row] - to->place) * width,
           (const char *)batch->requests->data + (size_t)row * width, width);
  }
  for (uint32_t i = 0; i < work->count; i++) {
    uint64_t offset = runs[i].place * tfckpt_row_bytes(work->table) + (size_t)box[1].start * size;
    if (runs[i].rows)
      TFCKPT_TRY(tfckpt_output_write(work->shares[i].output, work->shares[i].rows_offset + offset,
                                     runs[i].bytes, runs[i].rows * width, err));
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_edl_put_shares(tfckpt_sink *sink, const tfckpt_tensor *table,
                                    const tfckpt_edl_share *shares, uint32_t count,
                                    tfckpt_error *err) {
  if (!table->elements) return TFCKPT_OK;
  tfckpt_arena places = {0}, scratch = {0};
  dealing work = {table, shares, count,
                  tfckpt_arena_alloc(&places, (size_t)table->shape[0], sizeof(uint32_t))};
  tfckpt_status st = work.places ? put_ids(&work, &scratch, err) : tfckpt_no_memory(err);
  tfckpt_arena_free(&scratch);
  tfckpt_sweep sweep = {.source = sink->source,
                        .regions = &(tfckpt_region){.tensor = table, .gapless = true},
                        .count = 1,
                        .visit = put_chunk,
                        .context = &work,
                        .lend_unaligned = true};
  if (!st) st = tfckpt_sweep_run(&sweep, sink->pass, err);
  tfckpt_arena_free(&places);
  return st;
}
