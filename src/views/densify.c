#include "views/densify.h"

#include "base/pattern.h"
#include "source/rows.h"
#include "views/tables.h"

static tfckpt_status matches(void *pattern, tfckpt_bytes name, bool *found, tfckpt_error *err) {
  return tfckpt_pattern_search(pattern, name, found, err);
}

static tfckpt_status check_ids(const tfckpt_tensor *table, int64_t height, tfckpt_error *err) {
  int64_t least = 0, most = -1;
  for (int64_t row = 0; row < table->shape[0]; row++) {
    least = TFCKPT_MIN(least, table->ids[row]);
    most = TFCKPT_MAX(most, table->ids[row]);
  }
  if (least >= 0 && most < height) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "table '%s' has the id %" PRId64 ", which is outside a matrix of %" PRId64
                     " rows",
                     table->name, least < 0 ? least : most, height);
}

static tfckpt_status add_matrix(tfckpt_source *view, tfckpt_source *source,
                                const tfckpt_tensor *table, int64_t height, tfckpt_error *err) {
  TFCKPT_TRY(check_ids(table, height, err));
  uint32_t *rows = tfckpt_arena_alloc(&view->arena, (size_t)height, sizeof *rows);
  if (!rows) return tfckpt_no_memory(err);
  for (int64_t id = 0; id < height; id++) rows[id] = TFCKPT_NO_ROW;
  for (int64_t row = 0; row < table->shape[0]; row++) rows[table->ids[row]] = (uint32_t)row;
  tfckpt_entry *entry;
  TFCKPT_TRY(tfckpt_view_add(view, source, table, &entry, err));
  return tfckpt_view_gather(view, entry, rows, (uint64_t)height, NULL, err);
}

/* Sets `*matched` to how many tables became matrices. */
static tfckpt_status fill(tfckpt_source *view, tfckpt_source *source, tfckpt_pattern *pattern,
                          int64_t height, size_t *matched, tfckpt_error *err) {
  for (size_t i = 0; i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = &source->entries.items[i].tensor;
    bool found = false;
    if (tensor->ids) TFCKPT_TRY(matches(pattern, tfckpt_name_of(tensor), &found, err));
    TFCKPT_TRY(found ? add_matrix(view, source, tensor, height, err)
                     : tfckpt_view_add(view, source, tensor, NULL, err));
    *matched += found;
  }
  return tfckpt_source_finish(view, err);
}

tfckpt_status tfckpt_view_densify(tfckpt_source *source, const char *pattern, int64_t rows,
                                  const tfckpt_run *run, tfckpt_source **out, tfckpt_error *err) {
  if (rows < 0 || (uint64_t)rows > TFCKPT_MAX_TABLE_ROWS)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "--densify takes from 0 to %" PRIu64 " rows",
                       TFCKPT_MAX_TABLE_ROWS);
  tfckpt_pattern *compiled;
  tfckpt_source *tables = NULL, *view = NULL;
  size_t matched = 0;
  TFCKPT_TRY(tfckpt_pattern_new(tfckpt_text(pattern), &compiled, err));
  tfckpt_status st = tfckpt_view_some_tables(source, matches, compiled, run, &tables, err);
  if (!st) st = tfckpt_view_new(tables, &view, err);
  if (!st) st = fill(view, tables, compiled, rows, &matched, err);
  if (!st && !matched)
    st = tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "--densify '%.300s' matches no embedding table, nor the NAME of a NAME-keys "
                     "and NAME-values pair",
                     pattern);
  tfckpt_close(tables);
  tfckpt_pattern_free(compiled);
  return tfckpt_source_hand_over(view, st, out);
}
