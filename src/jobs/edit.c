/* A list of edits, and the view that it makes. */
#include "tfckpt/edit.h"

#include "views/select.h"

struct tfckpt_edits {
  tfckpt_arena arena;
  TFCKPT_VECTOR(const char *) patterns[2];
};

static const tfckpt_edit_kind KINDS[] = {
    {"include", "RE", "keep only the tensors that match"},
    {"exclude", "RE", "drop the tensors that match"},
};

const tfckpt_edit_kind *tfckpt_edit_kinds(size_t *count) {
  *count = TFCKPT_COUNT(KINDS);
  return KINDS;
}

tfckpt_status tfckpt_edits_new(tfckpt_edits **out, tfckpt_error *err) {
  *out = calloc(1, sizeof **out);
  return *out ? TFCKPT_OK : tfckpt_no_memory(err);
}

void tfckpt_edits_free(tfckpt_edits *edits) {
  if (!edits) return;
  free(edits->patterns[0].items);
  free(edits->patterns[1].items);
  tfckpt_arena_free(&edits->arena);
  free(edits);
}

tfckpt_status tfckpt_edits_add(tfckpt_edits *edits, const char *name, const char *argument,
                               tfckpt_error *err) {
  for (size_t i = 0; argument && i < TFCKPT_COUNT(KINDS); i++) {
    if (strcmp(name, KINDS[i].name) != 0) continue;
    const char *copy = tfckpt_arena_string(&edits->arena, tfckpt_text(argument));
    return copy && TFCKPT_PUSH(&edits->patterns[i], copy) ? TFCKPT_OK : tfckpt_no_memory(err);
  }
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "there is no edit named '%s'", name);
}

bool tfckpt_edits_salvage(const tfckpt_edits *edits) {
  (void)edits;
  return false;
}

tfckpt_status tfckpt_edit(tfckpt_source *source, const tfckpt_edits *edits, tfckpt_format target,
                          const tfckpt_run *run, tfckpt_source **out, tfckpt_error *err) {
  (void)target, (void)run;
  if (!edits) return tfckpt_select(source, NULL, out, err);
  tfckpt_selection selection = {edits->patterns[0].items, edits->patterns[0].count,
                                edits->patterns[1].items, edits->patterns[1].count};
  return tfckpt_select(source, &selection, out, err);
}

tfckpt_status tfckpt_edit_with_plan(tfckpt_source *source, const tfckpt_edits *edits,
                                    tfckpt_format target, const tfckpt_run *run,
                                    tfckpt_source **out, const tfckpt_change **plan, size_t *count,
                                    tfckpt_error *err) {
  tfckpt_source *view;
  TFCKPT_TRY(tfckpt_edit(source, edits, target, run, &view, err));
  tfckpt_change *changes = TFCKPT_NEW(&view->arena, tfckpt_change, source->entries.count);
  for (size_t i = 0; changes && i < source->entries.count; i++) {
    const tfckpt_tensor *from = tfckpt_tensor_at(source, i);
    const tfckpt_tensor *to = tfckpt_lookup(view, tfckpt_name_of(from));
    changes[i] = (tfckpt_change){from, to, to ? "" : "excluded"};
  }
  *plan = changes;
  *count = source->entries.count;
  return tfckpt_source_hand_over(view, changes ? TFCKPT_OK : tfckpt_no_memory(err), out);
}

tfckpt_status tfckpt_classify(tfckpt_source *source, tfckpt_purpose *purposes, tfckpt_error *err) {
  (void)err;
  for (size_t i = 0; i < source->entries.count; i++) {
    const char *name = tfckpt_tensor_at(source, i)->name;
    purposes[i] = strstr(name, "/.OPTIMIZER_SLOT/") ? TFCKPT_OPTIMIZER_STATE : TFCKPT_WEIGHT;
    if (!strcmp(name, "_CHECKPOINTABLE_OBJECT_GRAPH")) purposes[i] = TFCKPT_OBJECT_GRAPH;
  }
  return TFCKPT_OK;
}
