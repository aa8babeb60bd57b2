#include "views/keys_and_values.h"

#include "source/view.h"

static tfckpt_status add_table(tfckpt_source *view, tfckpt_source *source,
                               const tfckpt_tensor *table, tfckpt_error *err) {
  tfckpt_input keys = {
      .name = tfckpt_arena_printf(&view->arena, "%s" TFCKPT_KEYS_SUFFIX, table->name),
      .dtype = TFCKPT_INT64,
      .rank = 1,
      .shape = table->shape,
      .data = table->ids};
  const char *values = tfckpt_arena_printf(&view->arena, "%s" TFCKPT_VALUES_SUFFIX, table->name);
  tfckpt_entry *entry;
  if (!keys.name || !values) return tfckpt_no_memory(err);
  TFCKPT_TRY(tfckpt_view_add_array(view, &keys, NULL, err));
  TFCKPT_TRY(tfckpt_view_add(view, source, table, &entry, err));
  entry->tensor.name = values;
  entry->tensor.name_size = strlen(values);
  entry->tensor.ids = NULL;
  return tfckpt_view_make_whole(view, entry, err);
}

tfckpt_status tfckpt_view_keys_and_values(tfckpt_source *source, tfckpt_source **out,
                                          tfckpt_error *err) {
  size_t plain = 0;
  while (plain < source->entries.count && !source->entries.items[plain].tensor.ids) plain++;
  if (plain == source->entries.count) {
    *out = tfckpt_retain(source);
    return TFCKPT_OK;
  }
  tfckpt_source *view;
  TFCKPT_TRY(tfckpt_view_new(source, &view, err));
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = &source->entries.items[i].tensor;
    st = tensor->ids ? add_table(view, source, tensor, err)
                     : tfckpt_view_add(view, source, tensor, NULL, err);
  }
  if (!st) st = tfckpt_source_finish(view, err);
  return tfckpt_source_hand_over(view, st, out);
}
