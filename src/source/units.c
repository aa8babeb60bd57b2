/* Deciding what is stored in one piece, and in which shard. */
#include "source/sink.h"

static bool add_unit(tfckpt_units *units, const tfckpt_tensor *tensor, tfckpt_stored_slice slice) {
  uint64_t elements = tfckpt_elements_of(tensor, slice.extents);
  tfckpt_unit unit = {.tensor = tensor,
                      .slice = slice,
                      .elements = elements,
                      .size = tfckpt_weigh(tensor, elements),
                      .sequence = units->count};
  return TFCKPT_PUSH(units, unit);
}

tfckpt_status tfckpt_units_list(const tfckpt_source *source, bool whole, tfckpt_units *out,
                                tfckpt_error *err) {
  bool fits = TFCKPT_RESERVE(out, source->entries.count + 1); /* so that it is never NULL */
  for (size_t i = 0; fits && i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = &source->entries.items[i].tensor;
    for (size_t j = 0; fits && !whole && j < tensor->slice_count; j++)
      fits = add_unit(out, tensor, tensor->slices[j]);
    if (!whole) continue;
    tfckpt_stored_slice all = tensor->slice_count ? tensor->slices[0] : (tfckpt_stored_slice){0};
    all.extents = tfckpt_whole_slice;
    fits = add_unit(out, tensor, all);
  }
  return fits ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status add_pieces(tfckpt_sink *sink, tfckpt_units *units, const tfckpt_unit *unit,
                                uint64_t most, tfckpt_error *err) {
  const tfckpt_tensor *tensor = unit->tensor;
  tfckpt_region region = {.tensor = tensor, .slice = unit->slice.extents};
  TFCKPT_TRY(tfckpt_sweep_probe(sink->source, &region, NULL, sink->pass, err));
  tfckpt_extent box[TFCKPT_MAX_RANK];
  int64_t tile[TFCKPT_MAX_RANK] = {0};
  tfckpt_box_of(tensor->rank, tensor->shape, unit->slice.extents, box);
  tfckpt_tile_grow(tensor->rank, box, most, tile);
  for (uint64_t i = 0, count = tfckpt_tile_count(tensor->rank, box, tile); i < count; i++) {
    tfckpt_extent *piece = TFCKPT_NEW(&sink->arena, tfckpt_extent, tensor->rank);
    if (!piece) return tfckpt_no_memory(err);
    tfckpt_tile_piece(tensor->rank, box, tile, i, piece);
    tfckpt_stored_slice slice = unit->slice;
    slice.extents = piece;
    if (!add_unit(units, tensor, slice)) return tfckpt_no_memory(err);
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_units_cut(tfckpt_sink *sink, tfckpt_units *units,
                               uint64_t (*most)(const tfckpt_sink *sink, const tfckpt_unit *unit),
                               tfckpt_error *err) {
  size_t kept = 0;
  while (kept < units->count && units->items[kept].elements <= most(sink, &units->items[kept]))
    kept++;
  if (kept == units->count) return TFCKPT_OK;
  tfckpt_units cut = {0};
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < units->count; i++) {
    tfckpt_unit unit = units->items[i];
    uint64_t limit = most(sink, &unit);
    unit.sequence = cut.count;
    if (unit.elements > limit)
      st = add_pieces(sink, &cut, &unit, limit, err);
    else if (!TFCKPT_PUSH(&cut, unit))
      st = tfckpt_no_memory(err);
  }
  free(units->items);
  *units = cut;
  return st;
}

static int compare_sequences(const void *a, const void *b) {
  return TFCKPT_COMPARE(((const tfckpt_unit *)a)->sequence, ((const tfckpt_unit *)b)->sequence);
}

static int compare_places(const void *a, const void *b) {
  int order =
      tfckpt_compare_places(&((const tfckpt_unit *)a)->slice, &((const tfckpt_unit *)b)->slice);
  return order ? order : compare_sequences(a, b);
}

void tfckpt_units_sort_by_place(tfckpt_units *units) {
  tfckpt_sort(units->items, units->count, sizeof(tfckpt_unit), compare_places);
}

void tfckpt_units_sort_by_sequence(tfckpt_units *units) {
  tfckpt_sort(units->items, units->count, sizeof(tfckpt_unit), compare_sequences);
}

static uint32_t fill_in_turn(tfckpt_units *units, uint64_t limit) {
  uint32_t shard = 0;
  uint64_t filled = 0;
  for (tfckpt_unit *unit = units->items; unit != units->items + units->count; unit++) {
    if (filled && unit->size && filled + unit->size > limit) {
      shard++;
      filled = 0;
    }
    filled += unit->size;
    unit->slice.shard = shard;
  }
  return shard + 1;
}

/* Each shard takes units until it is nearest to its share of what is left, or until every later
 * shard needs one of those that remain. */
static void spread_evenly(tfckpt_units *units, uint32_t shards) {
  uint64_t left = 0, filled = 0;
  uint32_t shard = 0;
  for (size_t i = 0; i < units->count; i++) left += units->items[i].size;
  for (size_t i = 0; i < units->count; i++) {
    tfckpt_unit *unit = &units->items[i];
    uint32_t later = shards - shard - 1;
    if (i && later && (filled + unit->size / 2 > left / (later + 1) || units->count - i <= later)) {
      shard++;
      left -= filled;
      filled = 0;
    }
    filled += unit->size;
    unit->slice.shard = shard;
  }
}

uint32_t tfckpt_units_assign_shards(const tfckpt_sink *sink, tfckpt_units *units, bool keep) {
  const tfckpt_write_options *options = &sink->options;
  if (!units->count) return TFCKPT_MAX(options->shards, 1);
  if (options->max_shard_size) return fill_in_turn(units, options->max_shard_size);
  if (options->shards || !keep) {
    spread_evenly(units, TFCKPT_MAX(options->shards, 1));
    return TFCKPT_MAX(options->shards, 1);
  }
  /* Shards that have nothing left in them are dropped, so the numbers may close up. */
  uint32_t shard = 0, last = units->items->slice.shard;
  for (size_t i = 0; i < units->count; i++) {
    shard += units->items[i].slice.shard != last;
    last = units->items[i].slice.shard;
    units->items[i].slice.shard = shard;
  }
  return shard + 1;
}

tfckpt_status tfckpt_units_probe(const tfckpt_units *units, tfckpt_sink *sink, tfckpt_error *err) {
  tfckpt_claims claims = {0};
  for (size_t i = 0; i < units->count; i++) {
    tfckpt_region whole = {.tensor = units->items[i].tensor};
    if (!tfckpt_dtype_is_bytes(whole.tensor->dtype))
      TFCKPT_TRY(tfckpt_sweep_probe(sink->source, &whole, &claims, sink->pass, err));
  }
  return TFCKPT_OK;
}
