/* From the parts in all shards to a catalogue. A table is one tensor, with a slice for each part.
 */
#include "formats/elasticdl/elasticdl.h"
#include "source/rows.h"
#include "source/stored.h"

typedef struct reader {
  tfckpt_opening *opening;
  tfckpt_stored *stored;
  tfckpt_edl_model model;
  uint32_t scanned;          /* shards */
  const char *version_giver; /* the first of them */
  int32_t version;
  tfckpt_name_list repeated, patchy;
} reader;

/* All that the shards say of one name, in their order. */
typedef struct namesakes {
  tfckpt_bytes name;
  tfckpt_edl_part *parts;
  const tfckpt_edl_info *infos;
  size_t part_count, info_count;
} namesakes;

static tfckpt_status explain_unreadable(tfckpt_file *file, tfckpt_status st, tfckpt_error *err) {
  tfckpt_sample sample;
  const char *kind = st == TFCKPT_CORRUPT && !tfckpt_sample_take(file, &sample, NULL)
                         ? tfckpt_sample_foreign_kind(&sample)
                         : NULL;
  if (kind) return tfckpt_fail(err, TFCKPT_CORRUPT, "%s is %s", file->path, kind);
  if (st == TFCKPT_CORRUPT) tfckpt_error_append(err, " (it may be truncated)");
  return tfckpt_context(err, st, "%s", file->path);
}

static tfckpt_status scan_shard(reader *r, uint32_t shard, tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_stored_open_shard_alone(r->stored, shard, err));
  tfckpt_file *file = r->stored->shards.items[shard].file;
  int32_t version;
  tfckpt_status st = tfckpt_edl_scan_shard(&r->model, file, shard, &version, err);
  if (st) return explain_unreadable(file, st, err);
  /* Upstream writes no bytes only for a shard that has no tensors, before the first step. */
  if (!file->size && !tfckpt_ends_with(tfckpt_text(r->stored->source.path), "version-0"))
    return explain_unreadable(file, TFCKPT_CORRUPT, err);
  if (!r->scanned++) {
    r->version = version;
    r->version_giver = file->path;
  }
  if (version == r->version) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_CORRUPT,
                     "the shards are from different saves: %s has the version %" PRId32
                     ", but %s has %" PRId32,
                     file->path, version, r->version_giver, r->version);
}

#define part_context(err, st, r, part)                                                      \
  tfckpt_context(err, st, "%s: tensor '%s'", (r)->stored->shards.items[(part)->shard].path, \
                 (part)->name.data)

static tfckpt_status add_slice(reader *r, tfckpt_description tensor, const tfckpt_edl_part *part,
                               const tfckpt_extent *extents, tfckpt_error *err) {
  tensor.slice = (tfckpt_stored_slice){extents, part->content.offset, part->shard, NULL};
  tfckpt_piece piece = {
      .offset = part->content.offset, .size = part->content.size, .shard = part->shard};
  return tfckpt_stored_add(r->stored, &tensor, &piece, err);
}

static tfckpt_status add_dense(reader *r, const namesakes *all, tfckpt_error *err) {
  tfckpt_edl_part *part = NULL;
  for (size_t i = 0; i < all->part_count; i++) {
    part = &all->parts[i];
    tfckpt_status st = part->is_rows ? tfckpt_fail(err, TFCKPT_CORRUPT,
                                                   "it has ids, but no shard describes its table")
                                     : tfckpt_edl_check(part, part->codes, err);
    if (st) return part_context(err, st, r, part);
  }
  if (!part) return TFCKPT_OK;
  if (all->part_count > 1) tfckpt_name_list_add(&r->repeated, all->name);
  tfckpt_description tensor = {
      .name = all->name, .dtype = part->dtype, .rank = part->rank, .shape = part->shape};
  return add_slice(r, tensor, part, NULL, err);
}

/* What stands for a shard that has no rows of a table may have any dtype and rank. */
static bool is_placeholder(const tfckpt_edl_part *part) {
  return !part->content.size && !part->ids_size &&
         (!part->rank || part->rank > TFCKPT_MAX_RANK || !part->shape[0]);
}

/* `*dtype` is that of the parts before this one, or 0. */
static tfckpt_status check_rows(tfckpt_edl_part *part, int64_t width, tfckpt_dtype *dtype,
                                tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_edl_check(part, part->codes, err));
  if (part->rank != 2 || part->shape[1] != width)
    return tfckpt_fail(err, TFCKPT_CORRUPT,
                       "its rows have the shape %s, but the table's width is %" PRId64,
                       TFCKPT_SHAPE_TEXT(part->rank, part->shape), width);
  if (*dtype && *dtype != part->dtype)
    return tfckpt_fail(err, TFCKPT_CORRUPT, "its rows are %s, but those before them are %s",
                       tfckpt_dtype_name(part->dtype), tfckpt_dtype_name(*dtype));
  *dtype = part->dtype;
  return tfckpt_edl_check_id_room(part, err);
}

static tfckpt_status read_ids(reader *r, const namesakes *all, int64_t *ids, tfckpt_error *err) {
  for (size_t i = 0; i < all->part_count; i++) {
    const tfckpt_edl_part *part = &all->parts[i];
    if (is_placeholder(part)) continue;
    tfckpt_status st =
        tfckpt_edl_read_ids(r->stored->shards.items[part->shard].file, part, ids, err);
    if (st) return part_context(err, st, r, part);
    ids += part->shape[0];
  }
  return TFCKPT_OK;
}

static tfckpt_status add_rows(reader *r, const namesakes *all, tfckpt_description table,
                              tfckpt_error *err) {
  if (!table.shape[0])
    return add_slice(r, table, &(tfckpt_edl_part){.shard = all->infos->shard}, NULL, err);
  tfckpt_extent extents[2] = {{0, 0}, {0, TFCKPT_WHOLE}};
  for (size_t i = 0; i < all->part_count; i++) {
    const tfckpt_edl_part *part = &all->parts[i];
    if (is_placeholder(part)) continue;
    extents[0] = (tfckpt_extent){extents->start + extents->length, part->shape[0]};
    TFCKPT_TRY(add_slice(r, table, part, part->shape[0] == table.shape[0] ? NULL : extents, err));
  }
  return TFCKPT_OK;
}

static tfckpt_status add_table(reader *r, const namesakes *all, tfckpt_error *err) {
  tfckpt_source *source = &r->stored->source;
  int64_t shape[2] = {0, all->infos->width};
  tfckpt_description table = {.name = all->name, .rank = 2, .shape = shape};
  for (size_t i = 0; i < all->part_count; i++) {
    tfckpt_edl_part *part = &all->parts[i];
    if (is_placeholder(part)) continue;
    tfckpt_status st = check_rows(part, shape[1], &table.dtype, err);
    if (st) return part_context(err, st, r, part);
    shape[0] += part->shape[0];
  }
  if (!table.dtype) table.dtype = tfckpt_edl_dtype(TFCKPT_EDL_TF_CODES, all->infos->code);
  if (!table.dtype) table.dtype = TFCKPT_FLOAT32;
  if (all->info_count < r->scanned || (all->part_count && all->part_count < r->scanned))
    tfckpt_name_list_add(&r->patchy, all->name);

  int64_t *ids = tfckpt_arena_alloc(&source->arena, (size_t)shape[0], sizeof *ids);
  const char *key =
      tfckpt_arena_printf(&r->model.arena, TFCKPT_ELASTICDL_INITIALIZER "%s", all->name.data);
  if (!ids || !key) return tfckpt_no_memory(err);
  table.ids = ids;
  TFCKPT_TRY(read_ids(r, all, ids, err));
  TFCKPT_TRY(tfckpt_source_set_property(source, key, all->infos->initializer.data, err));
  return add_rows(r, all, table, err);
}

static int compare_parts(const void *a, const void *b) {
  const tfckpt_edl_part *first = a, *second = b;
  int order = tfckpt_bytes_compare(first->name, second->name);
  return order ? order : TFCKPT_COMPARE(first->sequence, second->sequence);
}

static int compare_infos(const void *a, const void *b) {
  const tfckpt_edl_info *first = a, *second = b;
  int order = tfckpt_bytes_compare(first->name, second->name);
  return order ? order : TFCKPT_COMPARE(first->sequence, second->sequence);
}

/* Takes the least name from what is left of the sorted lists. */
static namesakes take_name(namesakes *left) {
  bool is_table =
      left->info_count &&
      (!left->part_count || tfckpt_bytes_compare(left->infos->name, left->parts->name) <= 0);
  namesakes all = {is_table ? left->infos->name : left->parts->name, left->parts, left->infos, 0,
                   0};
  for (; left->part_count && tfckpt_bytes_equal(left->parts->name, all.name); left->part_count--) {
    left->parts++;
    all.part_count++;
  }
  for (; left->info_count && tfckpt_bytes_equal(left->infos->name, all.name); left->info_count--) {
    left->infos++;
    all.info_count++;
  }
  return all;
}

static tfckpt_status assemble(reader *r, tfckpt_error *err) {
  tfckpt_edl_model *model = &r->model;
  const char *version = tfckpt_arena_printf(&model->arena, "%" PRId32, r->version);
  if (!version) return tfckpt_no_memory(err);
  TFCKPT_TRY(
      tfckpt_source_set_property(&r->stored->source, TFCKPT_ELASTICDL_VERSION, version, err));
  tfckpt_edl_settle_codes(model);
  tfckpt_sort(model->parts.items, model->parts.count, sizeof(tfckpt_edl_part), compare_parts);
  tfckpt_sort(model->infos.items, model->infos.count, sizeof(tfckpt_edl_info), compare_infos);
  namesakes left = {
      {0}, model->parts.items, model->infos.items, model->parts.count, model->infos.count};
  while (left.part_count || left.info_count) {
    namesakes all = take_name(&left);
    tfckpt_error cause;
    if (all.info_count ? add_table(r, &all, &cause) : add_dense(r, &all, &cause))
      TFCKPT_TRY(tfckpt_opening_tolerate(r->opening, &r->stored->source, &cause, err));
  }
  return tfckpt_source_finish(&r->stored->source, err);
}

static void tell(reader *r) {
  const tfckpt_run *run = r->opening->options.run;
  if (r->repeated.count)
    tfckpt_note(run, "%s holds %s more than once; the last of each counts", r->stored->source.path,
                tfckpt_name_list_text(&r->repeated));
  if (r->patchy.count)
    tfckpt_note(run, "%s: some shards lack the table %s, which others have; they may be truncated",
                r->stored->source.path, tfckpt_name_list_text(&r->patchy));
}

tfckpt_status tfckpt_edl_open(tfckpt_opening *opening, const char *path, const char *const *files,
                              uint32_t count, tfckpt_file *at_hand, tfckpt_source **out,
                              tfckpt_error *err) {
  reader r = {.opening = opening};
  TFCKPT_TRY(tfckpt_stored_new(TFCKPT_FORMAT_ELASTICDL, path, opening->store, &r.stored, err));
  r.stored->source.shard_count = count;
  tfckpt_status st = TFCKPT_OK;
  for (uint32_t i = 0; !st && i < count; i++) {
    tfckpt_error cause;
    st = tfckpt_stored_add_shard(r.stored, files[i],
                                 at_hand && !strcmp(at_hand->path, files[i]) ? at_hand : NULL, err);
    if (!st && scan_shard(&r, i, &cause))
      st = tfckpt_opening_tolerate(opening, &r.stored->source, &cause, err);
  }
  if (!st) st = assemble(&r, err);
  if (!st) st = tfckpt_view_last_rows(&r.stored->source, out, err);
  if (!st) tell(&r);
  tfckpt_edl_model_free(&r.model);
  tfckpt_close(&r.stored->source);
  return st;
}
