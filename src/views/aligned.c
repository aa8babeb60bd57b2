#include "views/aligned.h"

#include "source/rows.h"
#include "tensor/cast.h"
#include "tfckpt/read.h"
#include "views/key_match.h"
#include "views/keyed.h"

/* A job holds several chunks for each that it reads in step, so they are smaller than a lone one.
 */
enum { CHUNKS_IN_STEP = 4 };

typedef struct alignment {
  tfckpt_source *reference, *other, *view;
  bool *moved; /* for each tensor of `other`: it is in the view as part of a table */
  const tfckpt_run *run;
  tfckpt_key_mismatches *mismatches;
} alignment;

/* ---- Reading rows in another order ---- */

typedef struct reordering {
  tfckpt_derivation gathered; /* gives zeros for the rows that are absent */
  const uint32_t *rows;
  tfckpt_source *reference;
  const tfckpt_tensor *values; /* the reference's */
} reordering;

static tfckpt_status read_reordered(const tfckpt_derivation *from, const tfckpt_request *request,
                                    tfckpt_lane *lane, tfckpt_error *err) {
  const reordering *order = from->state;
  TFCKPT_TRY(order->gathered.compute(&order->gathered, request, lane, err));
  tfckpt_request own = {order->values, request->box, request->elements, NULL};
  tfckpt_dtype own_dtype = own.tensor->dtype, dtype = request->tensor->dtype;
  size_t count = (size_t)request->box->length, width = request->elements / count;
  for (size_t i = 0; i < count; i++) {
    if (order->rows[(size_t)request->box->start + i] != TFCKPT_NO_ROW) continue;
    if (!own.data) TFCKPT_TRY(tfckpt_source_read(order->reference, &own, 1, lane, err));
    tfckpt_cast(own_dtype, (char *)own.data + i * width * tfckpt_dtype_size(own_dtype), dtype,
                (char *)request->data + i * width * tfckpt_dtype_size(dtype), width, false, NULL);
  }
  return TFCKPT_OK;
}

/* ---- Building the view ---- */

static tfckpt_keys describe_keys(const tfckpt_keyed *table) {
  const tfckpt_tensor *keys = table->keys;
  uint64_t rows = (uint64_t)table->values->shape[0];
  if (!keys) return (tfckpt_keys){TFCKPT_INT64, table->values->ids, rows, 1, false};
  return (tfckpt_keys){keys->dtype, NULL, rows, keys->rank == 2 ? (uint64_t)keys->shape[1] : 1,
                       tfckpt_keyed_has_buckets(table)};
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
  tfckpt_arena *arena = &job->view->arena;
  TFCKPT_TRY(tfckpt_view_gather(job->view, entry, rows, (uint64_t)values->shape[0], NULL, err));
  tfckpt_derivation *from = entry->origin;
  reordering order = {*from, rows, job->reference, values};
  from->compute = read_reordered;
  if (!(from->state = tfckpt_arena_copy(arena, &order, 1, sizeof order)))
    return tfckpt_no_memory(err);
  if (!entry->tile) return TFCKPT_OK;
  int64_t *tile = tfckpt_arena_copy(arena, entry->tile, values->rank, sizeof *tile);
  if (!tile) return tfckpt_no_memory(err);
  tile[0] = (int64_t)tfckpt_divide_up((uint64_t)tile[0], CHUNKS_IN_STEP);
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
  if (match.rows) TFCKPT_TRY(reorder(job, entry, own->values, match.rows, err));
  entry->tensor.name = own->values->name;
  entry->tensor.name_size = own->values->name_size;
  entry->tensor.ids = own->values->ids;
  return TFCKPT_OK;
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
