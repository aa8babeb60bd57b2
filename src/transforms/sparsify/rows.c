/* Streams each weight past the sieve, so that only the rows that stay are ever held. */
#include "base/parallel.h"
#include "graph/encoding.h"
#include "transforms/sparsify/sieve.h"
#include "transforms/sparsify/sparsify.h"

/* A row is read whole, and one of zeros is stored. */
#define MAX_ROW_BYTES (256 * TFCKPT_MIB)

/* What one chunk keeps. */
typedef struct harvest {
  struct harvest *next;
  uint64_t chunk;
  tfckpt_sieved sieved; /* its rows count from the weight's first */
  tfckpt_bytes bytes;
} harvest;

typedef struct weight_scan {
  tfckpt_weight *weight;
  uint64_t width, most_rows;
  _Atomic uint64_t rows_kept;
  _Atomic(harvest *) harvests; /* in no order */
} weight_scan;

typedef struct scan {
  tfckpt_sparsify *work;
  tfckpt_pass pass;
  tfckpt_arena arenas[TFCKPT_MAX_THREADS]; /* of the harvests, one for each worker */
  _Atomic uint64_t bytes_kept;
  weight_scan **swept; /* for each region of the sweep at hand */
  weight_scan *wide;   /* the weight at hand, if it is read by rows */
} scan;

/* Where the weight starts in its tensor, of which it may be a part. */
static int64_t first_row(const weight_scan *one) {
  return one->weight->dense.slice ? one->weight->dense.slice->start : 0;
}

/* Returns the new total. */
static uint64_t add_to(_Atomic uint64_t *total, uint64_t amount) {
  return atomic_fetch_add(total, amount) + amount;
}

static size_t measure_rows(const tfckpt_request *read, uint64_t width,
                           const tfckpt_sieved *sieved) {
  if (read->tensor->dtype != TFCKPT_STRING)
    return sieved->count * width * tfckpt_dtype_size(read->tensor->dtype);
  const tfckpt_bytes *strings = read->data;
  size_t size = 0;
  for (size_t i = 0; i < sieved->count; i++)
    size +=
        tfckpt_string_list_encoder.measure(TFCKPT_STRING, strings + sieved->rows[i] * width, width);
  return size;
}

static void copy_rows(const tfckpt_request *read, uint64_t width, const tfckpt_sieved *sieved,
                      uint8_t *out) {
  const uint8_t *data = read->data;
  size_t size = width * tfckpt_dtype_size(read->tensor->dtype);
  for (const uint64_t *row = sieved->rows; row < sieved->rows + sieved->count; row++) {
    if (read->tensor->dtype == TFCKPT_STRING)
      out += tfckpt_string_list_encoder.encode(TFCKPT_STRING, data + *row * size, width, out);
    else
      out = mempcpy(out, data + *row * size, size);
  }
}

static tfckpt_status reap(scan *all, weight_scan *one, const tfckpt_request *read, uint64_t chunk,
                          tfckpt_lane *lane, tfckpt_error *err) {
  tfckpt_sieved sieved;
  if (!tfckpt_sieve(read, one->width, all->work->how.threshold, &lane->scratch, &sieved))
    return tfckpt_no_memory(err);
  if (add_to(&one->rows_kept, sieved.count) > one->most_rows) return TFCKPT_OK;
  size_t size = measure_rows(read, one->width, &sieved);
  if (add_to(&all->bytes_kept, size + sieved.count * sizeof(int64_t)) > TFCKPT_MAX_GRAPH_BYTES)
    return tfckpt_fail(
        err, TFCKPT_LIMIT,
        "with '%s', the rows to keep take more than the 2 GiB that a graph can hold; "
        "leave dense weights as they are with --max-density or --exclude",
        one->weight->report->name);

  tfckpt_arena *arena = &all->arenas[lane->worker];
  harvest *kept = TFCKPT_NEW(arena, harvest, 1);
  uint64_t *ids = tfckpt_arena_alloc(arena, sieved.count, sizeof *ids);
  uint8_t *bytes = tfckpt_arena_alloc(arena, size, 1);
  if (!kept || !ids || !bytes) return tfckpt_no_memory(err);
  uint64_t first = (uint64_t)(read->box[0].start - first_row(one));
  for (size_t i = 0; i < sieved.count; i++) ids[i] = first + sieved.rows[i];
  copy_rows(read, one->width, &sieved, bytes);
  sieved.rows = ids;
  *kept = (harvest){NULL, chunk, sieved, tfckpt_span(bytes, size)};
  kept->next = atomic_exchange(&one->harvests, kept);
  return TFCKPT_OK;
}

static tfckpt_status visit(void *context, const tfckpt_batch *batch, tfckpt_lane *lane,
                           tfckpt_error *err) {
  scan *all = context;
  tfckpt_arena_mark mark = tfckpt_arena_here(&lane->scratch);
  for (size_t i = 0; i < batch->count; i++) {
    TFCKPT_TRY(
        reap(all, all->swept[batch->region + i], &batch->requests[i], batch->chunk, lane, err));
    tfckpt_arena_rewind(&lane->scratch, mark);
  }
  return TFCKPT_OK;
}

static uint64_t row_bytes(const weight_scan *one) {
  return tfckpt_weigh(one->weight->dense.tensor, one->width);
}

static tfckpt_status read_row(void *context, uint64_t row, unsigned worker, tfckpt_error *err) {
  scan *all = context;
  weight_scan *one = all->wide;
  const tfckpt_const_value *dense = &one->weight->dense;
  tfckpt_lane *lane = tfckpt_pass_lane(&all->pass, worker);
  tfckpt_arena_mark scratch = tfckpt_arena_here(&lane->scratch),
                    strings = tfckpt_arena_here(&lane->strings);
  tfckpt_extent box[TFCKPT_MAX_RANK];
  tfckpt_box_of(dense->rank, dense->tensor->shape, dense->slice, box);
  box[0] = (tfckpt_extent){first_row(one) + (int64_t)row, 1};
  tfckpt_request read = {dense->tensor, box, one->width, NULL};
  TFCKPT_TRY(tfckpt_source_read(one->weight->source, &read, 1, lane, err));
  TFCKPT_TRY(reap(all, one, &read, row, lane, err));
  tfckpt_arena_rewind(&lane->scratch, scratch);
  tfckpt_arena_rewind(&lane->strings, strings);
  return tfckpt_pass_advance(&all->pass, row_bytes(one), err);
}

/* For rows so wide that a sweep would cut them. One thread keeps the memory to one row. */
static tfckpt_status read_by_rows(scan *all, weight_scan *one, tfckpt_error *err) {
  uint64_t rows = (uint64_t)one->weight->dense.shape[0];
  all->wide = one;
  return tfckpt_pass_for(&all->pass, rows * row_bytes(one), rows, 1, 1, read_row, all, err);
}

static tfckpt_status scan_source(scan *all, tfckpt_source *source, weight_scan *scans, size_t count,
                                 tfckpt_error *err) {
  tfckpt_region *regions = TFCKPT_NEW(all->arenas, tfckpt_region, count);
  all->swept = tfckpt_arena_alloc(all->arenas, count, sizeof(weight_scan *));
  if (!regions || !all->swept) return tfckpt_no_memory(err);
  tfckpt_sweep sweep = {source,
                        regions,
                        .visit = visit,
                        .context = all,
                        .lend_unaligned = true,
                        .abreast = source == all->work->job->checkpoint};
  for (weight_scan *one = scans; one < scans + count; one++) {
    const tfckpt_const_value *dense = &one->weight->dense;
    if (one->weight->source != source) continue;
    if (row_bytes(one) > tfckpt_chunk_bytes(source)) {
      TFCKPT_TRY(read_by_rows(all, one, err));
      continue;
    }
    all->swept[sweep.count] = one;
    regions[sweep.count++] = (tfckpt_region){dense->tensor, dense->slice, .gapless = true};
  }
  return sweep.count ? tfckpt_sweep_run(&sweep, &all->pass, err) : TFCKPT_OK;
}

/* The row that every absent id gets. Each of its strings is an empty field. */
static char *put_zero_row(tfckpt_dtype dtype, size_t size, char *out) {
  memset(out, 0, size);
  for (size_t i = 0; dtype == TFCKPT_STRING && i < size; i += 2)
    out[i] = TFCKPT_TAG(TFCKPT_TENSOR_STRINGS, BYTES);
  return out + size;
}

/* Puts the harvests in order, end to end. TensorFlow refuses to fill a table with nothing, so one
 * that keeps no row gets id 0 and a row of zeros. */
static bool join(tfckpt_graph *graph, const weight_scan *one) {
  tfckpt_weight *weight = one->weight;
  tfckpt_dtype dtype = weight->dense.dtype;
  size_t chunks = 0, zeros = 0;
  if (tfckpt_weight_has_slots(weight) || !one->rows_kept)
    zeros = one->width * (dtype == TFCKPT_STRING ? 2 : tfckpt_dtype_size(dtype));
  weight->rows.size = zeros;
  for (const harvest *kept = one->harvests; kept; kept = kept->next, chunks++)
    weight->rows.size += kept->bytes.size;
  const harvest **in_order = tfckpt_arena_alloc(&graph->arena, chunks, sizeof(harvest *));
  int64_t *ids = weight->ids = tfckpt_arena_alloc(&graph->arena, one->rows_kept + 1, sizeof *ids);
  char *rows = tfckpt_arena_alloc(&graph->arena, weight->rows.size, 1);
  if (!in_order || !ids || !rows) return false;
  weight->rows.data = rows;
  rows = put_zero_row(dtype, zeros, rows);
  *ids = 0;
  for (const harvest *kept = one->harvests; kept; kept = kept->next) in_order[kept->chunk] = kept;
  for (size_t i = 0; i < chunks; i++) {
    const tfckpt_sieved *sieved = &in_order[i]->sieved;
    ids = mempcpy(ids, sieved->rows, sieved->count * sizeof *ids);
    rows = mempcpy(rows, in_order[i]->bytes.data, in_order[i]->bytes.size);
    weight->report->values_dropped += sieved->values_dropped;
    weight->report->largest_dropped =
        TFCKPT_MAX(weight->report->largest_dropped, sieved->largest_dropped);
  }
  return true;
}

static void conclude(tfckpt_sparsify *work, const weight_scan *one) {
  tfckpt_weight *weight = one->weight;
  tfckpt_weight_report *report = weight->report;
  const tfckpt_tensor *tensor = weight->dense.tensor;
  uint64_t rows = (uint64_t)weight->dense.shape[0], kept = one->rows_kept;
  if (kept > one->most_rows) {
    tfckpt_weight_skip(work, weight,
                       "it is too dense: %" PRIu64 " of its %" PRIu64 " rows would stay", kept,
                       rows);
    return;
  }
  work->graph->failed |= !join(work->graph, one);
  uint64_t elements = rows * one->width, lists = 1 + tfckpt_weight_has_slots(weight);
  report->rows = rows;
  report->rows_kept = kept;
  report->bytes_before =
      elements == tensor->elements ? tensor->bytes : tensor->bytes / tensor->elements * elements;
  report->bytes_after = TFCKPT_MAX(kept, 1) * lists * sizeof(int64_t) + weight->rows.size;
}

static tfckpt_status scan_all(scan *all, tfckpt_error *err) {
  tfckpt_sparsify *work = all->work;
  weight_scan *scans = TFCKPT_NEW(all->arenas, weight_scan, work->weights.count), *end = scans;
  if (!scans) return tfckpt_no_memory(err);
  TFCKPT_EACH_WEIGHT(weight, work) {
    const tfckpt_const_value *dense = &weight->dense;
    end->weight = weight;
    end->width = tfckpt_slice_elements(dense->rank - 1, dense->shape + 1, NULL);
    end->most_rows = (uint64_t)(work->how.max_density * (double)dense->shape[0]);
    if (row_bytes(end) > MAX_ROW_BYTES)
      tfckpt_weight_skip(work, weight, "its rows take more than 256 MiB each");
    else
      end++;
  }
  size_t count = (size_t)(end - scans);
  tfckpt_pass_begin(&all->pass, work->job->options.run);
  tfckpt_status st = scan_source(all, &work->constants->source, scans, count, err);
  if (!st && work->job->checkpoint) st = scan_source(all, work->job->checkpoint, scans, count, err);
  TFCKPT_TRY(tfckpt_pass_end(&all->pass, st, err));
  for (size_t i = 0; i < count; i++) conclude(work, &scans[i]);
  return tfckpt_graph_check(work->graph, err);
}

tfckpt_status tfckpt_weights_scan(tfckpt_sparsify *work, tfckpt_error *err) {
  scan all = {.work = work};
  tfckpt_status st = scan_all(&all, err);
  for (size_t i = 0; i < TFCKPT_COUNT(all.arenas); i++) tfckpt_arena_free(&all.arenas[i]);
  return st;
}
