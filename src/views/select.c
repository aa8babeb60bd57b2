/* A view of the tensors whose names match. */
#include "views/select.h"

#include "base/pattern.h"
#include "source/view.h"

/* Sets `kept[i]` to `keep` for each tensor that the pattern matches. */
static tfckpt_status apply(const tfckpt_source *source, const char *text, bool keep, bool *kept,
                           bool *matched, tfckpt_error *err) {
  tfckpt_pattern *pattern = NULL;
  tfckpt_status st = tfckpt_pattern_new(tfckpt_text(text), &pattern, err);
  for (size_t i = 0; !st && i < source->entries.count; i++) {
    bool found;
    st = tfckpt_pattern_search(pattern, tfckpt_name_of(&source->entries.items[i].tensor), &found,
                               err);
    if (found) kept[i] = keep;
    *matched |= found;
  }
  tfckpt_pattern_free(pattern);
  return st;
}

tfckpt_status tfckpt_selection_apply(const tfckpt_source *source, const tfckpt_selection *selection,
                                     bool *kept, bool *matched, tfckpt_error *err) {
  size_t includes = selection->include_count;
  for (size_t i = 0; i < source->entries.count; i++) kept[i] = !includes;
  for (size_t i = 0; i < includes + selection->exclude_count; i++) {
    const char *pattern = i < includes ? selection->include[i] : selection->exclude[i - includes];
    bool found = false;
    TFCKPT_TRY(apply(source, pattern, i < includes, kept, &found, err));
    if (matched)
      matched[i] |= found;
    else if (!found)
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "--%s '%.300s' matches no tensor in %s",
                         i < includes ? "include" : "exclude", pattern, source->path);
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_view_of_kept(tfckpt_source *source, const bool *kept, tfckpt_source **out,
                                  tfckpt_error *err) {
  tfckpt_source *view;
  TFCKPT_TRY(tfckpt_view_new(source, &view, err));
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < source->entries.count; i++)
    if (kept[i]) st = tfckpt_view_add(view, source, &source->entries.items[i].tensor, NULL, err);
  if (!st) st = tfckpt_source_finish(view, err);
  return tfckpt_source_hand_over(view, st, out);
}

tfckpt_status tfckpt_select(tfckpt_source *source, const tfckpt_selection *selection,
                            tfckpt_source **out, tfckpt_error *err) {
  if (!selection || (!selection->include_count && !selection->exclude_count)) {
    *out = tfckpt_retain(source);
    return TFCKPT_OK;
  }
  bool *kept = calloc(source->entries.count + 1, sizeof *kept);
  tfckpt_status st =
      kept ? tfckpt_selection_apply(source, selection, kept, NULL, err) : tfckpt_no_memory(err);
  if (!st) st = tfckpt_view_of_kept(source, kept, out, err);
  free(kept);
  return st;
}
