#include "views/densify.h"

#include "base/pattern.h"
#include "source/rows.h"
#include "tensor/cast.h"
#include "tensor/strings.h"
#include "tfckpt/read.h"
#include "views/buckets.h"
#include "views/keyed.h"

typedef struct densifying {
  tfckpt_source *source, *view;
  tfckpt_pattern *pattern;
  int64_t height;
  const tfckpt_run *run;
  bool matched;
} densifying;

static tfckpt_status check_table(const densifying *job, const tfckpt_keyed *table,
                                 tfckpt_error *err) {
  const tfckpt_tensor *keys = table->keys;
  if (!keys) return TFCKPT_OK;
  if (keys->dtype == TFCKPT_STRING || (keys->rank == 2 && keys->shape[1] != 1))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "its keys are %s, which cannot number rows",
                       keys->dtype == TFCKPT_STRING ? "strings" : "vectors");
  if (table->values->dtype == TFCKPT_VARIANT)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "there is no zero to pad variants with");
  if (tfckpt_lookup(job->source, table->name))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "another tensor has that name");
  if (keys->elements <= TFCKPT_MAX_TABLE_ROWS) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_LIMIT, "it has more than %" PRIu64 " rows", TFCKPT_MAX_TABLE_ROWS);
}

static tfckpt_status check_ids(const int64_t *ids, uint64_t count, const tfckpt_markers *markers,
                               int64_t height, tfckpt_error *err) {
  int64_t least = 0, most = -1;
  for (uint64_t row = 0; row < count; row++) {
    if (tfckpt_is_marker(markers, ids[row])) continue;
    least = TFCKPT_MIN(least, ids[row]);
    most = TFCKPT_MAX(most, ids[row]);
  }
  if (least >= 0 && most < height) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "it has the id %" PRId64 ", which is outside a matrix of %" PRId64 " rows",
                     most >= height ? most : least, height);
}

/* A bucket that was never used holds zeros, and one whose key was removed keeps its row. */
static tfckpt_status is_empty_key(const densifying *job, const tfckpt_keyed *table,
                                  const int64_t *ids, int64_t marker, bool *empty,
                                  tfckpt_error *err) {
  const tfckpt_tensor *values = table->values;
  tfckpt_array row = {.tensor = values};
  int64_t bucket = 0;
  while (ids[bucket] != marker) bucket++;
  TFCKPT_TRY(tfckpt_load_rows(job->source, &row, &bucket, 1, job->run, err));
  *empty = values->dtype == TFCKPT_STRING
               ? !tfckpt_strings_size(row.data, values->elements / (uint64_t)values->shape[0])
               : tfckpt_is_all_zero(row.data, tfckpt_row_bytes(values));
  tfckpt_memory_release(row.memory);
  return TFCKPT_OK;
}

static tfckpt_status find_markers(const densifying *job, const tfckpt_keyed *table,
                                  const int64_t *ids, tfckpt_markers *out, tfckpt_error *err) {
  uint64_t count = (uint64_t)table->values->shape[0];
  bool only_empty = false;
  TFCKPT_TRY(tfckpt_buckets_find_markers(ids, count, (uint64_t)job->height, out, err));
  if (out->count == 1) TFCKPT_TRY(is_empty_key(job, table, ids, *out->keys, &only_empty, err));
  if (only_empty) tfckpt_buckets_find_deleted(ids, count, out);
  return TFCKPT_OK;
}

static tfckpt_status add_matrix(const densifying *job, const tfckpt_keyed *table,
                                const int64_t *ids, tfckpt_error *err) {
  uint64_t count = (uint64_t)table->values->shape[0], height = (uint64_t)job->height;
  tfckpt_markers markers = {0};
  bool buckets = tfckpt_keyed_has_buckets(table);
  if (buckets) TFCKPT_TRY(find_markers(job, table, ids, &markers, err));
  tfckpt_status st = check_ids(ids, count, &markers, job->height, err);
  if (st && buckets && markers.count < TFCKPT_MAX_MARKERS)
    tfckpt_error_append(err,
                        "; if that is a DenseHashTable's empty_key or deleted_key, it marks only "
                        "one bucket, and nothing tells it from a real key");
  if (st) return st;
  for (size_t i = 0; i < markers.count; i++)
    tfckpt_note(job->run, "the key %" PRId64 " marks unused buckets of the table '%.*s'",
                markers.keys[i], TFCKPT_BYTES_ARGS(table->name));

  uint32_t *rows = tfckpt_arena_alloc(&job->view->arena, height, sizeof *rows);
  const char *name = tfckpt_arena_string(&job->view->arena, table->name);
  if (!rows || !name) return tfckpt_no_memory(err);
  for (uint64_t id = 0; id < height; id++) rows[id] = TFCKPT_NO_ROW;
  for (uint64_t row = 0; row < count; row++)
    if (!tfckpt_is_marker(&markers, ids[row])) rows[ids[row]] = (uint32_t)row;
  tfckpt_entry *entry;
  TFCKPT_TRY(tfckpt_view_add(job->view, job->source, table->values, &entry, err));
  entry->tensor.name = name;
  entry->tensor.name_size = table->name.size;
  return tfckpt_view_gather(job->view, entry, rows, height, NULL, err);
}

static tfckpt_status add_table(const densifying *job, const tfckpt_keyed *table,
                               tfckpt_error *err) {
  TFCKPT_TRY(check_table(job, table, err));
  if (!table->keys) return add_matrix(job, table, table->values->ids, err);
  tfckpt_array keys = {.tensor = table->keys};
  TFCKPT_TRY(tfckpt_load(job->source, &keys, 1, &(tfckpt_load_options){.run = job->run}, err));
  const int64_t *ids = keys.data;
  int64_t *widened = NULL;
  if (table->keys->dtype != TFCKPT_INT64) {
    ids = widened = calloc(table->keys->elements + 1, sizeof *widened);
    if (widened)
      tfckpt_widen_integers(table->keys->dtype, keys.data, table->keys->elements, widened);
  }
  tfckpt_status st = ids ? add_matrix(job, table, ids, err) : tfckpt_no_memory(err);
  free(widened);
  tfckpt_memory_release(keys.memory);
  return st;
}

static tfckpt_status fill(densifying *job, tfckpt_error *err) {
  for (size_t i = 0; i < job->source->entries.count; i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(job->source, i);
    tfckpt_keyed table = tfckpt_keyed_of(job->source, tensor);
    bool found = false;
    if (table.values) TFCKPT_TRY(tfckpt_pattern_search(job->pattern, table.name, &found, err));
    if (!found) TFCKPT_TRY(tfckpt_view_add(job->view, job->source, tensor, NULL, err));
    if (!found || tensor == table.keys) continue;
    job->matched = true;
    tfckpt_status st = add_table(job, &table, err);
    if (st)
      return tfckpt_context(err, st, "--densify: table '%.*s'", TFCKPT_BYTES_ARGS(table.name));
  }
  return tfckpt_source_finish(job->view, err);
}

tfckpt_status tfckpt_view_densify(tfckpt_source *source, const char *pattern, int64_t rows,
                                  const tfckpt_run *run, tfckpt_source **out, tfckpt_error *err) {
  if (rows < 0 || (uint64_t)rows > TFCKPT_MAX_TABLE_ROWS)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "--densify takes from 0 to %" PRIu64 " rows",
                       TFCKPT_MAX_TABLE_ROWS);
  densifying job = {.source = source, .height = rows, .run = run};
  TFCKPT_TRY(tfckpt_pattern_new(tfckpt_text(pattern), &job.pattern, err));
  tfckpt_status st = tfckpt_view_new(source, &job.view, err);
  if (!st) st = fill(&job, err);
  if (!st && !job.matched)
    st = tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "--densify '%.300s' matches no embedding table, nor the NAME of a NAME-keys "
                     "and NAME-values pair",
                     pattern);
  tfckpt_pattern_free(job.pattern);
  return tfckpt_source_hand_over(job.view, st, out);
}
