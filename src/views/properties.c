#include "source/view.h"

tfckpt_status tfckpt_with_properties(tfckpt_source *source, const tfckpt_property *properties,
                                     size_t count, tfckpt_source **out, tfckpt_error *err) {
  tfckpt_source *view;
  TFCKPT_TRY(tfckpt_view_new(source, &view, err));
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < count; i++)
    st = tfckpt_source_set_property(view, properties[i].key, properties[i].value, err);
  for (size_t i = 0; !st && i < source->entries.count; i++)
    st = tfckpt_view_add(view, source, &source->entries.items[i].tensor, NULL, err);
  if (!st) st = tfckpt_source_finish(view, err);
  return tfckpt_source_hand_over(view, st, out);
}
