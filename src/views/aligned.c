#include "views/aligned.h"

#include "source/sweep.h"
#include "source/view.h"
#include "tensor/cast.h"
#include "tfckpt/read.h"
#include "views/key_match.h"
#include "views/keyed.h"

/* The more rows are wanted at once, the closer they lie, and the fewer reads they take. */
#define GATHER_BYTES (2 * TFCKPT_MIB)
#define MOST_GATHERED_ROWS (64 * TFCKPT_KIB)
#define SKIPPED_BYTES (16 * TFCKPT_KIB) /* cheaper to read through than to read around */

typedef struct alignment {
  tfckpt_source *reference, *other, *view;
  bool *moved; /* for each tensor of `other`: it is in the view as part of a table */
  const tfckpt_run *run;
  tfckpt_key_mismatches *mismatches;
} alignment;

/* ---- Reading rows in another order ---- */

typedef struct reordering {
  tfckpt_source *reference;
  const tfckpt_tensor *values; /* the reference's */
  const uint32_t *rows;
} reordering;

/* A row of the input, and its place in the request. */
typedef struct move {
  uint32_t row, place;
} move;

/* A radix sort by row; qsort would take longer than reading the rows. */
static void sort_moves(move *moves, move *spare, size_t count) {
  for (int shift = 0; shift < 32; shift += 8) {
    size_t starts[UINT8_MAX + 2] = {0};
    for (size_t i = 0; i < count; i++) starts[(moves[i].row >> shift & UINT8_MAX) + 1]++;
    for (size_t i = 0; i < UINT8_MAX; i++) starts[i + 1] += starts[i];
    for (size_t i = 0; i < count; i++)
      spare[starts[moves[i].row >> shift & UINT8_MAX]++] = moves[i];
    memcpy(moves, spare, count * sizeof *moves);
  }
}

/* How many moves, from the first, one read should serve. */
static size_t count_near(const move *moves, size_t count, uint64_t row_bytes, uint64_t most) {
  size_t near = 1;
  while (near < count && (moves[near].row - moves[near - 1].row - 1) * row_bytes <= SKIPPED_BYTES &&
         (moves[near].row - moves->row + 1) * row_bytes <= most)
    near++;
  return near;
}

static tfckpt_status make_moves(const tfckpt_derivation *from, const tfckpt_request *request,
                                const move *moves, size_t count, tfckpt_lane *lane,
                                tfckpt_error *err) {
  const tfckpt_tensor *input = from->input;
  uint64_t row_elements = request->elements / (uint64_t)request->box->length;
  size_t row_size = row_elements * tfckpt_dtype_size(input->dtype);
  tfckpt_extent box[TFCKPT_MAX_RANK];
  memcpy(box, request->box, input->rank * sizeof *box);
  tfckpt_arena_mark mark = tfckpt_arena_here(&lane->scratch);
  /* Strings outlast their read, so only those that are wanted may be read. */
  uint64_t row_bytes = tfckpt_dtype_is_bytes(input->dtype) ? SKIPPED_BYTES + 1 : row_size;
  for (size_t near; count; moves += near, count -= near) {
    near = count_near(moves, count, row_bytes, tfckpt_chunk_bytes(from->source));
    box[0] = (tfckpt_extent){moves->row, moves[near - 1].row - moves->row + 1};
    tfckpt_request read = {input, box, (uint64_t)box[0].length * row_elements, NULL};
    TFCKPT_TRY(tfckpt_source_read(from->source, &read, 1, lane, err));
    for (size_t i = 0; i < near; i++)
      memcpy((char *)request->data + moves[i].place * row_size,
             (const char *)read.data + (moves[i].row - moves->row) * row_size, row_size);
    tfckpt_arena_rewind(&lane->scratch, mark);
  }
  return TFCKPT_OK;
}

static tfckpt_status fill_from_reference(const reordering *order, const tfckpt_request *request,
                                         tfckpt_lane *lane, tfckpt_error *err) {
  tfckpt_request own = {order->values, request->box, request->elements, NULL};
  tfckpt_dtype dtype = request->tensor->dtype;
  if (dtype == own.tensor->dtype) own.data = request->data;
  TFCKPT_TRY(tfckpt_source_read(order->reference, &own, 1, lane, err));
  if (own.data != request->data)
    tfckpt_cast(own.tensor->dtype, own.data, dtype, request->data, own.elements, false, NULL);
  return TFCKPT_OK;
}

static tfckpt_status gather(const tfckpt_derivation *from, const tfckpt_request *request,
                            tfckpt_lane *lane, tfckpt_error *err) {
  const reordering *order = from->state;
  size_t wanted = (size_t)request->box->length, count = 0;
  const uint32_t *rows = order->rows + request->box->start;
  move *moves = tfckpt_arena_alloc(&lane->scratch, 2 * wanted, sizeof *moves);
  if (!moves) return tfckpt_no_memory(err);
  for (uint32_t i = 0; i < wanted; i++)
    if (rows[i] != TFCKPT_NO_ROW) moves[count++] = (move){rows[i], i};
  if (count < wanted) TFCKPT_TRY(fill_from_reference(order, request, lane, err));
  sort_moves(moves, moves + wanted, count);
  return make_moves(from, request, moves, count, lane, err);
}

/* ---- Building the view ---- */

static tfckpt_keys describe_keys(const tfckpt_keyed *table) {
  const tfckpt_tensor *keys = table->keys;
  uint64_t rows = (uint64_t)table->values->shape[0];
  if (!keys) return (tfckpt_keys){TFCKPT_INT64, table->values->ids, rows, 1, false};
  bool matrix = keys->rank == 2, power_of_two = !(rows & (rows - 1));
  return (tfckpt_keys){keys->dtype, NULL, rows, matrix ? (uint64_t)keys->shape[1] : 1,
                       matrix && power_of_two};
}

static tfckpt_status load_keys(tfckpt_source *source, const tfckpt_keyed *table,
                               const tfckpt_run *run, tfckpt_keys *keys, tfckpt_memory **memory,
                               tfckpt_error *err) {
  *keys = describe_keys(table);
  if (!table->keys) return TFCKPT_OK;
  tfckpt_array array = {.tensor = table->keys};
  TFCKPT_TRY(tfckpt_load(source, &array, 1, &(tfckpt_load_options){.run = run}, err));
  keys->data = array.data;
  *memory = array.memory;
  return TFCKPT_OK;
}

static tfckpt_status match_tables(const alignment *job, const tfckpt_keyed *own,
                                  const tfckpt_keyed *other, tfckpt_key_match *match,
                                  tfckpt_error *err) {
  tfckpt_keys keys[2];
  tfckpt_memory *memory[2] = {0};
  tfckpt_status st = load_keys(job->reference, own, job->run, &keys[0], &memory[0], err);
  if (!st) st = load_keys(job->other, other, job->run, &keys[1], &memory[1], err);
  if (!st && (st = tfckpt_keys_match(&keys[0], &keys[1], &job->view->arena, match, err)))
    tfckpt_error_prefix(err, "%s: tensor '%s'", job->other->path, other->values->name);
  tfckpt_memory_release(memory[0]);
  tfckpt_memory_release(memory[1]);
  return st;
}

static bool is_complete(const tfckpt_keyed *table) {
  return table->values->complete && (!table->keys || table->keys->complete);
}

static bool can_align(const alignment *job, const tfckpt_keyed *own, const tfckpt_keyed *other) {
  const tfckpt_tensor *a = own->values, *b = other->values;
  if (!b || job->moved[tfckpt_index_of(job->other, b)] || !is_complete(own) || !is_complete(other))
    return false;
  /* Changing form must not take a name that some other tensor has. */
  if (!own->keys != !other->keys &&
      (tfckpt_lookup(job->other, tfckpt_name_of(a)) ||
       (own->keys && tfckpt_lookup(job->other, tfckpt_name_of(own->keys)))))
    return false;
  tfckpt_keys a_keys = describe_keys(own), b_keys = describe_keys(other);
  return a_keys.dtype == b_keys.dtype && a_keys.width == b_keys.width &&
         (a->dtype == b->dtype || tfckpt_can_cast(a->dtype, b->dtype)) &&
         tfckpt_shape_equal(a->rank - 1, a->shape + 1, b->rank - 1, b->shape + 1);
}

static tfckpt_status reorder(const alignment *job, tfckpt_entry *entry, const tfckpt_tensor *values,
                             const uint32_t *rows, tfckpt_error *err) {
  tfckpt_derivation *from = entry->origin;
  reordering order = {job->reference, values, rows};
  int64_t *tile = TFCKPT_NEW(&job->view->arena, int64_t, values->rank);
  from->compute = gather;
  from->state = tfckpt_arena_copy(&job->view->arena, &order, 1, sizeof order);
  if (!tile || !from->state) return tfckpt_no_memory(err);
  tfckpt_extent box[TFCKPT_MAX_RANK];
  if (!tfckpt_box_of(values->rank, values->shape, NULL, box)) return TFCKPT_OK;
  box[0].length = (int64_t)TFCKPT_MIN((uint64_t)box[0].length, MOST_GATHERED_ROWS);
  for (size_t i = 0; i < values->rank; i++) tile[i] = 1;
  tfckpt_tile_grow(values->rank, box, GATHER_BYTES / tfckpt_weigh(values, 1), tile);
  entry->tile = tile;
  return TFCKPT_OK;
}

static tfckpt_status add_table(const alignment *job, const tfckpt_keyed *own,
                               const tfckpt_keyed *other, tfckpt_error *err) {
  tfckpt_key_match match;
  TFCKPT_TRY(match_tables(job, own, other, &match, err));
  tfckpt_key_mismatch mismatch = {own->values, match.only_in_a, match.only_in_b};
  if ((match.only_in_a || match.only_in_b) && !TFCKPT_PUSH(job->mismatches, mismatch))
    return tfckpt_no_memory(err);
  job->moved[tfckpt_index_of(job->other, other->values)] = true;
  if (other->keys) job->moved[tfckpt_index_of(job->other, other->keys)] = true;

  if (own->keys) TFCKPT_TRY(tfckpt_view_add(job->view, job->reference, own->keys, NULL, err));
  tfckpt_entry *entry;
  TFCKPT_TRY(tfckpt_view_add(job->view, job->other, other->values, &entry, err));
  entry->tensor = *own->values;
  entry->tensor.dtype = other->values->dtype;
  return match.rows ? reorder(job, entry, own->values, match.rows, err) : TFCKPT_OK;
}

static tfckpt_status fill_view(const alignment *job, tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_view_add_input(job->view, job->reference, err));
  for (size_t i = 0; i < job->reference->entries.count; i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(job->reference, i);
    tfckpt_keyed own = tfckpt_keyed_of(job->reference, tensor);
    if (own.values != tensor) continue;
    tfckpt_keyed other = tfckpt_keyed_named(job->other, own.name);
    if (can_align(job, &own, &other)) TFCKPT_TRY(add_table(job, &own, &other, err));
  }
  for (size_t i = 0; i < job->other->entries.count; i++)
    if (!job->moved[i])
      TFCKPT_TRY(
          tfckpt_view_add(job->view, job->other, tfckpt_tensor_at(job->other, i), NULL, err));
  return tfckpt_source_finish(job->view, err);
}

static bool has_tables(const tfckpt_source *source) {
  for (size_t i = 0; i < source->entries.count; i++)
    if (tfckpt_keyed_of(source, tfckpt_tensor_at(source, i)).values) return true;
  return false;
}

tfckpt_status tfckpt_view_aligned(tfckpt_source *reference, tfckpt_source *other,
                                  const tfckpt_run *run, tfckpt_key_mismatches *mismatches,
                                  tfckpt_source **out, tfckpt_error *err) {
  if (!has_tables(reference)) {
    *out = tfckpt_retain(other);
    return TFCKPT_OK;
  }
  alignment job = {.reference = reference, .other = other, .run = run, .mismatches = mismatches};
  TFCKPT_TRY(tfckpt_view_new(other, &job.view, err));
  job.moved = calloc(other->entries.count + 1, sizeof *job.moved);
  tfckpt_status st = job.moved ? fill_view(&job, err) : tfckpt_no_memory(err);
  free(job.moved);
  return tfckpt_source_hand_over(job.view, st, out);
}
