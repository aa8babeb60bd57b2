/* Getting a box out of one piece. */
#include "source/stored.h"
#include "tensor/copy.h"

/* Shorter runs are cheaper to check in one sweep at the end of the pass. */
enum { LEAST_FOLDED_RUN = 256 };

static const char *in_window(const tfckpt_cursor *cursor, uint64_t offset, size_t size) {
  uint64_t start = offset - cursor->window_offset;
  bool inside = cursor->window.data && tfckpt_fits(start, size, cursor->window.size);
  return inside ? cursor->window.data + start : NULL;
}

void tfckpt_cursor_start_fold(tfckpt_cursor *cursor) {
  const tfckpt_check *check = cursor->piece->check;
  cursor->fold = (tfckpt_crc_fold){0};
  if (check && cursor->stored->source.checksummed && check->verdict == TFCKPT_UNCHECKED)
    cursor->fold = (tfckpt_crc_fold){.kind = check->kind, .seed = check->seed, .size = check->size};
}

void tfckpt_cursor_fold(tfckpt_cursor *cursor, uint64_t offset, const void *data, size_t size) {
  if (cursor->fold.kind)
    tfckpt_crc_fold_run(&cursor->fold, offset - cursor->piece->check->offset, data, size);
}

tfckpt_status tfckpt_cursor_read(tfckpt_cursor *cursor, uint64_t offset, size_t size, void *out,
                                 tfckpt_error *err) {
  const char *ahead = in_window(cursor, offset, size);
  if (ahead)
    memcpy(out, ahead, size);
  else
    TFCKPT_TRY(tfckpt_file_read(cursor->piece->file, offset, size, out, err));
  tfckpt_cursor_fold(cursor, offset, ahead ? ahead : out, size);
  return TFCKPT_OK;
}

tfckpt_status tfckpt_cursor_view(tfckpt_cursor *cursor, uint64_t offset, size_t size,
                                 const uint8_t **out, tfckpt_error *err) {
  if ((*out = (const uint8_t *)in_window(cursor, offset, size))) return TFCKPT_OK;
  return tfckpt_file_view(cursor->piece->file, offset, size, &cursor->lane->scratch, out, err);
}

tfckpt_scanner tfckpt_cursor_scanner(const tfckpt_cursor *cursor, uint64_t offset,
                                     tfckpt_error *err) {
  const tfckpt_piece *piece = cursor->piece;
  tfckpt_scanner scanner =
      tfckpt_scanner_of(piece->file, offset, piece->offset + piece->size - offset, err);
  if (cursor->window.data) {
    scanner.window = (const uint8_t *)cursor->window.data;
    scanner.window_start = cursor->window_offset;
    scanner.window_size = cursor->window.size;
  }
  return scanner;
}

/* The largest tile of `wanted` that is worth one read, gaps and all. */
static void choose_tile(const tfckpt_cursor *cursor, const tfckpt_extent *held,
                        const tfckpt_extent *wanted, size_t size, int64_t *tile) {
  const tfckpt_source *source = &cursor->stored->source;
  uint64_t most = tfckpt_chunk_bytes(source), widest_gap = tfckpt_gap_bytes(source);
  uint64_t stride = size, span = size;
  bool growing = true;
  for (size_t i = cursor->tensor->rank; i-- > 0; stride *= (uint64_t)held[i].length) {
    tile[i] = wanted[i].length;
    if (tile[i] == 1) continue;
    if (!growing || stride - span > widest_gap)
      tile[i] = 1;
    else if (span + (uint64_t)(tile[i] - 1) * stride > most)
      tile[i] = (int64_t)((most - span) / stride) + 1;
    span += (uint64_t)(tile[i] - 1) * stride;
    growing = growing && tile[i] == wanted[i].length;
  }
}

/* Points to the elements from the first of `part` to its last. */
static tfckpt_status view_span(tfckpt_cursor *cursor, const tfckpt_extent *held,
                               const tfckpt_extent *part, size_t size, const uint8_t **out,
                               tfckpt_error *err) {
  const tfckpt_piece *piece = cursor->piece;
  tfckpt_placement from = tfckpt_box_place(cursor->tensor->rank, held, part);
  if (piece->decoder) {
    uint8_t *decoded = tfckpt_arena_alloc(&cursor->lane->scratch, from.span, size);
    *out = decoded;
    return decoded ? piece->decoder->decode(cursor, from.first, from.span, decoded, err)
                   : tfckpt_no_memory(err);
  }
  TFCKPT_TRY(
      tfckpt_cursor_view(cursor, piece->offset + from.first * size, from.span * size, out, err));
  tfckpt_runs runs = tfckpt_box_runs(cursor->tensor->rank, held, part);
  bool too_short =
      runs.count > 1 && runs.length * size < LEAST_FOLDED_RUN && !cursor->lane->pass->sharing;
  if (!cursor->fold.kind || too_short) return TFCKPT_OK;
  for (uint64_t i = 0; i < runs.count; i++) {
    uint64_t start = tfckpt_run_start(&runs, i);
    tfckpt_cursor_fold(cursor, piece->offset + start * size, *out + (start - from.first) * size,
                       runs.length * size);
  }
  return TFCKPT_OK;
}

static tfckpt_status read_run(tfckpt_cursor *cursor, uint64_t first, uint64_t count, size_t size,
                              void *out, tfckpt_error *err) {
  const tfckpt_piece *piece = cursor->piece;
  return piece->decoder
             ? piece->decoder->decode(cursor, first, count, out, err)
             : tfckpt_cursor_read(cursor, piece->offset + first * size, count * size, out, err);
}

static tfckpt_status fetch_tile(tfckpt_cursor *cursor, const tfckpt_extent *held,
                                const tfckpt_extent *part, size_t size,
                                const tfckpt_request *request, tfckpt_error *err) {
  size_t rank = cursor->tensor->rank;
  tfckpt_placement from = tfckpt_box_place(rank, held, part);
  tfckpt_placement to = tfckpt_box_place(rank, request->box, part);
  char *out = (char *)request->data + to.first * size;
  if (from.span == from.elements && to.span == to.elements)
    return read_run(cursor, from.first, from.elements, size, out, err);

  const uint8_t *span;
  int64_t from_strides[TFCKPT_MAX_RANK], to_strides[TFCKPT_MAX_RANK];
  TFCKPT_TRY(view_span(cursor, held, part, size, &span, err));
  tfckpt_box_strides(rank, held, size, from_strides);
  tfckpt_box_strides(rank, request->box, size, to_strides);
  tfckpt_copy_strided(rank, part, size, span, from_strides, out, to_strides);
  return TFCKPT_OK;
}

tfckpt_status tfckpt_cursor_fetch(tfckpt_cursor *cursor, const tfckpt_extent *held,
                                  const tfckpt_request *request, tfckpt_error *err) {
  size_t rank = cursor->tensor->rank, size = tfckpt_dtype_size(cursor->tensor->dtype);
  tfckpt_extent wanted[TFCKPT_MAX_RANK], part[TFCKPT_MAX_RANK];
  int64_t tile[TFCKPT_MAX_RANK];
  if (cursor->window.data && tfckpt_cursor_fills(cursor, request))
    return read_run(cursor, 0, cursor->elements, size, request->data, err);
  if (!tfckpt_slice_intersect(rank, held, request->box, wanted)) return TFCKPT_OK;
  choose_tile(cursor, held, wanted, size, tile);
  tfckpt_arena_mark mark = tfckpt_arena_here(&cursor->lane->scratch);
  for (uint64_t i = 0, count = tfckpt_tile_count(rank, wanted, tile); i < count; i++) {
    tfckpt_tile_piece(rank, wanted, tile, i, part);
    TFCKPT_TRY(fetch_tile(cursor, held, part, size, request, err));
    tfckpt_arena_rewind(&cursor->lane->scratch, mark);
  }
  return TFCKPT_OK;
}
