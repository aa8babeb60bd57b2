#include "views/tables.h"

#include "source/sweep.h"
#include "source/view.h"
#include "views/keyed.h"

static bool can_be_embedding(const tfckpt_source *source, const tfckpt_keyed *table) {
  return table->keys && table->keys->dtype == TFCKPT_INT64 && table->keys->rank == 1 &&
         table->values->rank == 2 && table->values->shape[1] && !tfckpt_lookup(source, table->name);
}

static bool has_pairs(const tfckpt_source *source) {
  for (size_t i = 0; i < source->entries.count; i++) {
    tfckpt_keyed table = tfckpt_keyed_of(source, tfckpt_tensor_at(source, i));
    if (can_be_embedding(source, &table)) return true;
  }
  return false;
}

static tfckpt_status add_table(tfckpt_source *view, tfckpt_source *source,
                               const tfckpt_keyed *table, tfckpt_pass *pass, tfckpt_error *err) {
  tfckpt_region keys = {.tensor = table->keys};
  tfckpt_entry *entry;
  TFCKPT_TRY(tfckpt_sweep_probe(source, &keys, NULL, pass, err));
  TFCKPT_TRY(tfckpt_view_add(view, source, table->values, &entry, err));
  entry->tensor.name = tfckpt_arena_string(&view->arena, table->name);
  entry->tensor.name_size = table->name.size;
  entry->tensor.ids = keys.destination =
      tfckpt_arena_alloc(&view->arena, table->keys->elements, sizeof(int64_t));
  if (!entry->tensor.ids || !entry->tensor.name) return tfckpt_no_memory(err);
  return tfckpt_sweep_run(&(tfckpt_sweep){.source = source, .regions = &keys, .count = 1}, pass,
                          err);
}

static tfckpt_status fill(tfckpt_source *view, tfckpt_source *source, tfckpt_pass *pass,
                          tfckpt_error *err) {
  for (size_t i = 0; i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(source, i);
    tfckpt_keyed table = tfckpt_keyed_of(source, tensor);
    if (!can_be_embedding(source, &table))
      TFCKPT_TRY(tfckpt_view_add(view, source, tensor, NULL, err));
    else if (tensor == table.values)
      TFCKPT_TRY(add_table(view, source, &table, pass, err));
  }
  return tfckpt_source_finish(view, err);
}

tfckpt_status tfckpt_view_tables(tfckpt_source *source, const tfckpt_run *run, tfckpt_source **out,
                                 tfckpt_error *err) {
  if (!has_pairs(source)) {
    *out = tfckpt_retain(source);
    return TFCKPT_OK;
  }
  tfckpt_source *view;
  tfckpt_pass pass;
  TFCKPT_TRY(tfckpt_view_new(source, &view, err));
  tfckpt_pass_begin(&pass, run);
  tfckpt_status st = tfckpt_pass_end(&pass, fill(view, source, &pass, err), err);
  return tfckpt_source_hand_over(view, st, out);
}
