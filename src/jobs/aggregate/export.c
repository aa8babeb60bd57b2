/* Copying the result, or the state, out to a source of its own. */
#include "jobs/aggregate/aggregate.h"

typedef struct exporting {
  const tfckpt_aggregator *aggregator;
  bool as_state;
  tfckpt_arena arena;
  int64_t groups;
  tfckpt_key_column *keys; /* those not yet taken */
} exporting;

static tfckpt_dtype result_dtype(const tfckpt_aggregator *aggregator, const tfckpt_term *term) {
  bool wide = aggregator->wide || term->use == TFCKPT_USE_COLUMN;
  return wide && term->dtype != TFCKPT_UINT64 ? tfckpt_total_dtype(term->dtype) : term->dtype;
}

static tfckpt_status export_totals(exporting *job, const tfckpt_term *term, tfckpt_input *array,
                                   tfckpt_error *err) {
  tfckpt_addends totals = {term->dtype, true, term->data,
                           tfckpt_slice_elements(array->rank, array->shape, NULL)};
  if (job->as_state) {
    array->data =
        tfckpt_arena_copy(&job->arena, totals.data, totals.count, tfckpt_total_size(term->dtype));
    return TFCKPT_OK;
  }
  array->dtype = result_dtype(job->aggregator, term);
  void *out = tfckpt_arena_alloc(&job->arena, totals.count, tfckpt_dtype_size(array->dtype));
  double divisor = term->use == TFCKPT_USE_MEAN ? job->aggregator->weight : 1;
  array->data = out;
  if (!out || tfckpt_totals_round(totals, divisor, array->dtype, out)) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_LIMIT, "tensor '%s': the result overflows %s%s", term->name.data,
                     tfckpt_dtype_name(array->dtype),
                     tfckpt_dtype_size(array->dtype) < 8 ? "; --wide gives it in 64 bits" : "");
}

/* Leaves the array's name NULL if the term has no part in the output. */
static tfckpt_status export_term(exporting *job, const tfckpt_term *term, tfckpt_input *array,
                                 tfckpt_error *err) {
  static const int64_t one = 1;
  if (term->use == TFCKPT_USE_WEIGHT && !job->as_state) return TFCKPT_OK;
  *array = (tfckpt_input){.name = term->name.data,
                          .name_size = term->name.size,
                          .dtype = term->dtype,
                          .rank = term->rank,
                          .shape = tfckpt_use_has_rows(term->use) ? &job->groups : term->shape};
  if (term->use == TFCKPT_USE_WEIGHT) {
    array->dtype = TFCKPT_FLOAT64;
    array->rank = 1;
    array->shape = &one;
    array->data = tfckpt_arena_copy(&job->arena, &job->aggregator->weight, 1, sizeof(double));
  } else if (term->use == TFCKPT_USE_KEY) {
    array->data = job->keys++->data;
  } else {
    TFCKPT_TRY(export_totals(job, term, array, err));
  }
  return array->data && (!job->as_state || tfckpt_state_dress(term->use, &job->arena, array))
             ? TFCKPT_OK
             : tfckpt_no_memory(err);
}

static bool export_keys(exporting *job, tfckpt_terms terms) {
  size_t count = 0;
  if (!(job->keys = TFCKPT_NEW(&job->arena, tfckpt_key_column, terms.count))) return false;
  for (size_t i = 0; i < terms.count; i++)
    if (terms.items[i].use == TFCKPT_USE_KEY) job->keys[count++].dtype = terms.items[i].dtype;
  return tfckpt_groups_export(&job->aggregator->groups, job->keys, count, &job->arena);
}

static tfckpt_status export_all(exporting *job, tfckpt_source **out, tfckpt_error *err) {
  const tfckpt_aggregator *aggregator = job->aggregator;
  if (!job->as_state && aggregator->clients < aggregator->min_clients)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "%" PRIu64 " client%s counted, but a result needs at least %" PRIu64,
                       aggregator->clients, aggregator->clients == 1 ? " was" : "s were",
                       aggregator->min_clients);
  tfckpt_terms terms = aggregator->clients ? aggregator->terms : (tfckpt_terms){0};
  tfckpt_input *arrays = TFCKPT_NEW(&job->arena, tfckpt_input, terms.count + 1);
  job->groups = (int64_t)aggregator->groups.list.count;
  if (!arrays || !export_keys(job, terms) ||
      (job->as_state && !tfckpt_state_header(aggregator->clients, &job->arena, arrays)))
    return tfckpt_no_memory(err);
  for (size_t i = 0; i < terms.count; i++)
    TFCKPT_TRY(export_term(job, &terms.items[i], &arrays[1 + terms.items[i].position], err));
  size_t count = 0;
  for (size_t i = 0; i <= terms.count; i++)
    if (arrays[i].name) arrays[count++] = arrays[i];
  TFCKPT_TRY(tfckpt_open_arrays(arrays, count, out, err));
  tfckpt_arena_absorb(&(*out)->arena, &job->arena);
  return TFCKPT_OK;
}

static tfckpt_status export_locked(tfckpt_aggregator *aggregator, bool as_state,
                                   tfckpt_source **out, tfckpt_error *err) {
  exporting job = {.aggregator = aggregator, .as_state = as_state};
  *out = NULL;
  pthread_mutex_lock(&aggregator->lock);
  tfckpt_status st = export_all(&job, out, err);
  pthread_mutex_unlock(&aggregator->lock);
  tfckpt_arena_free(&job.arena);
  return st;
}

tfckpt_status tfckpt_aggregator_result(tfckpt_aggregator *aggregator, tfckpt_source **out,
                                       tfckpt_error *err) {
  return export_locked(aggregator, false, out, err);
}

tfckpt_status tfckpt_aggregator_state(tfckpt_aggregator *aggregator, tfckpt_source **out,
                                      tfckpt_error *err) {
  return export_locked(aggregator, true, out, err);
}
