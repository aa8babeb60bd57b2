#include "views/tables.h"

#include "source/sweep.h"
#include "source/view.h"
#include "views/keys_and_values.h"

typedef struct pair {
  tfckpt_bytes name;
  const tfckpt_tensor *keys, *values;
} pair;

typedef struct pairing {
  tfckpt_source *source;
  TFCKPT_VECTOR(pair) pairs;
  tfckpt_buffer name;
} pairing;

/* Finds the pair whose values these are, if there is one. */
static bool find_pair(pairing *work, const tfckpt_tensor *values, pair *out) {
  if (values->rank != 2 || !values->shape[1] || values->ids ||
      !tfckpt_ends_with(tfckpt_name_of(values), TFCKPT_VALUES_SUFFIX))
    return false;
  tfckpt_bytes name = tfckpt_span(values->name, values->name_size - strlen(TFCKPT_VALUES_SUFFIX));
  work->name.size = 0;
  tfckpt_buffer_append(&work->name, name.data, name.size);
  tfckpt_buffer_printf(&work->name, TFCKPT_KEYS_SUFFIX);
  const tfckpt_tensor *keys = tfckpt_lookup(work->source, tfckpt_buffer_bytes(&work->name));
  *out = (pair){name, keys, values};
  return keys && keys->dtype == TFCKPT_INT64 && !keys->ids &&
         tfckpt_shape_equal(keys->rank, keys->shape, 1, values->shape) &&
         !tfckpt_lookup(work->source, name);
}

static tfckpt_status find_pairs(pairing *work, tfckpt_pair_filter filter, void *context,
                                tfckpt_error *err) {
  for (size_t i = 0; i < work->source->entries.count; i++) {
    pair found;
    bool wanted = find_pair(work, &work->source->entries.items[i].tensor, &found);
    if (wanted && filter) TFCKPT_TRY(filter(context, found.name, &wanted, err));
    if (wanted && !TFCKPT_PUSH(&work->pairs, found)) return tfckpt_no_memory(err);
  }
  return tfckpt_buffer_check(&work->name, err);
}

static tfckpt_status add_table(tfckpt_source *view, tfckpt_source *source, const pair *table,
                               tfckpt_pass *pass, tfckpt_error *err) {
  tfckpt_entry *entry;
  TFCKPT_TRY(tfckpt_view_add(view, source, table->values, &entry, err));
  int64_t *ids = tfckpt_arena_alloc(&view->arena, table->keys->elements, sizeof *ids);
  entry->tensor.name = tfckpt_arena_string(&view->arena, table->name);
  entry->tensor.name_size = table->name.size;
  entry->tensor.ids = ids;
  if (!ids || !entry->tensor.name) return tfckpt_no_memory(err);
  tfckpt_region keys = {.tensor = table->keys, .destination = ids};
  return tfckpt_sweep_run(&(tfckpt_sweep){.source = source, .regions = &keys, .count = 1}, pass,
                          err);
}

static size_t number_of(const tfckpt_source *source, const tfckpt_tensor *tensor) {
  return (size_t)(tfckpt_entry_of(tensor) - source->entries.items);
}

static tfckpt_status fill(tfckpt_source *view, const pairing *work, const tfckpt_run *run,
                          tfckpt_error *err) {
  tfckpt_source *source = work->source;
  bool *paired = TFCKPT_NEW(&view->arena, bool, source->entries.count);
  if (!paired) return tfckpt_no_memory(err);
  tfckpt_pass pass;
  tfckpt_pass_begin(&pass, run);
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < work->pairs.count; i++) {
    const pair *table = &work->pairs.items[i];
    paired[number_of(source, table->keys)] = paired[number_of(source, table->values)] = true;
    st = add_table(view, source, table, &pass, err);
  }
  TFCKPT_TRY(tfckpt_pass_end(&pass, st, err));
  for (size_t i = 0; i < source->entries.count; i++)
    if (!paired[i])
      TFCKPT_TRY(tfckpt_view_add(view, source, &source->entries.items[i].tensor, NULL, err));
  return tfckpt_source_finish(view, err);
}

tfckpt_status tfckpt_view_some_tables(tfckpt_source *source, tfckpt_pair_filter filter,
                                      void *context, const tfckpt_run *run, tfckpt_source **out,
                                      tfckpt_error *err) {
  pairing work = {.source = source};
  tfckpt_source *view = NULL;
  tfckpt_status st = find_pairs(&work, filter, context, err);
  if (!st && !work.pairs.count)
    view = tfckpt_retain(source);
  else if (!st && !(st = tfckpt_view_new(source, &view, err)))
    st = fill(view, &work, run, err);
  free(work.pairs.items);
  tfckpt_buffer_free(&work.name);
  return tfckpt_source_hand_over(view, st, out);
}

tfckpt_status tfckpt_view_tables(tfckpt_source *source, const tfckpt_run *run, tfckpt_source **out,
                                 tfckpt_error *err) {
  return tfckpt_view_some_tables(source, NULL, NULL, run, out, err);
}
