#include "jobs/share.h"

#include <ctype.h>

#include "codec/wire.h"
#include "formats/tf_v2/tf_v2.h"

/* A slice stays whole if it is small, or small beside a share; if not, it is cut this finely. */
#define LEAST_CUT (64 * TFCKPT_KIB)
enum { UNCUT_FRACTION = 8, CUTS_PER_SHARE = 64 };

tfckpt_status tfckpt_part_check(const tfckpt_part *part, tfckpt_error *err) {
  if (part->index < part->count && part->count <= TFCKPT_MAX_SHARDS) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "in the part I/N, I counts from 0 and is below N, which is at most %d",
                     TFCKPT_MAX_SHARDS);
}

static bool take_count(const char **at, uint32_t *count) {
  *at += strspn(*at, " ");
  if (!isdigit((unsigned char)**at)) return false;
  char *end;
  unsigned long value = strtoul(*at, &end, 10);
  *count = (uint32_t)TFCKPT_MIN(value, UINT32_MAX);
  *at = end + strspn(end, " ");
  return true;
}

tfckpt_status tfckpt_part_parse(const char *text, tfckpt_part *out, tfckpt_error *err) {
  const char *at = text;
  *out = (tfckpt_part){0};
  if (take_count(&at, &out->index) && *at++ == '/' && take_count(&at, &out->count) && !*at)
    return tfckpt_part_check(out, err);
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "'%.100s' is not a part such as 0/4", text);
}

static uint64_t share_size(const tfckpt_part *part, uint64_t total) {
  return TFCKPT_MAX(tfckpt_divide_up(total, part->count), 1);
}

uint32_t tfckpt_part_owner(const tfckpt_part *part, uint64_t at, uint64_t total) {
  return (uint32_t)TFCKPT_MIN(at / share_size(part, total), part->count - 1);
}

/* Adds what lies between two byte offsets of a unit, to the nearest row. A row is the largest
 * sub-array that is at most `grain`, so there is one box for each index of the axes outside it. */
static bool add_rows(const tfckpt_unit *unit, uint64_t from, uint64_t to, uint64_t grain,
                     tfckpt_arena *arena, tfckpt_units *out) {
  const tfckpt_tensor *tensor = unit->tensor;
  tfckpt_extent box[TFCKPT_MAX_RANK] = {{0, 1}};
  int64_t tile[TFCKPT_MAX_RANK];
  uint64_t row = tfckpt_box_of(tensor->rank, tensor->shape, unit->slice.extents, box) *
                 tfckpt_dtype_size(tensor->dtype);
  size_t axis = 0;
  while ((row /= (uint64_t)box[axis].length) > grain && axis + 1 < tensor->rank) axis++;
  for (size_t i = 0; i < tensor->rank; i++) tile[i] = i < axis ? 1 : box[i].length;

  uint64_t across = (uint64_t)box[axis].length, end = (to + row / 2) / row;
  for (uint64_t first = (from + row / 2) / row, count; first < end; first += count) {
    tfckpt_extent *piece = TFCKPT_NEW(arena, tfckpt_extent, tensor->rank);
    if (!piece) return false;
    count = TFCKPT_MIN(end - first, across - first % across);
    tfckpt_tile_piece(tensor->rank, box, tile, first / across, piece);
    piece[axis] = (tfckpt_extent){box[axis].start + (int64_t)(first % across), (int64_t)count};
    tfckpt_unit cut = *unit;
    cut.size = count * row;
    cut.elements = tfckpt_box_elements(tensor->rank, piece);
    if (cut.elements != unit->elements) cut.slice.extents = piece;
    if (!TFCKPT_PUSH(out, cut)) return false;
  }
  return true;
}

tfckpt_status tfckpt_share_list(const tfckpt_source *source, const tfckpt_part *part,
                                bool (*may_cut)(const tfckpt_tensor *tensor), tfckpt_arena *arena,
                                tfckpt_units *out, tfckpt_error *err) {
  tfckpt_units all = {0};
  tfckpt_status st = tfckpt_units_list(source, false, &all, err);
  tfckpt_units_sort_by_place(&all);
  uint64_t total = 0, at = 0;
  /* Only a file that lies has a slice beyond the cap, and the sum must not wrap for it. */
  for (size_t i = 0; i < all.count; i++)
    total += all.items[i].size = TFCKPT_MIN(all.items[i].size, INT64_MAX / all.count);
  uint64_t share = share_size(part, total), start = share * part->index, end = start + share;
  for (size_t i = 0; !st && i < all.count; at += all.items[i++].size) {
    const tfckpt_unit *unit = &all.items[i];
    bool cut = may_cut && unit->size >= TFCKPT_MAX(LEAST_CUT, share / UNCUT_FRACTION) &&
               tfckpt_dtype_size(unit->tensor->dtype) &&
               !tfckpt_dtype_is_bytes(unit->tensor->dtype) && may_cut(unit->tensor);
    bool fits = true;
    if (!cut && tfckpt_part_owner(part, at + unit->size / 2, total) == part->index)
      fits = TFCKPT_PUSH(out, *unit);
    else if (cut && at < end && at + unit->size > start)
      fits = add_rows(unit, TFCKPT_MAX(start, at) - at, TFCKPT_MIN(end - at, unit->size),
                      share / CUTS_PER_SHARE, arena, out);
    if (!fits) st = tfckpt_no_memory(err);
  }
  free(all.items);
  return st;
}

/* On the wire, a message is a status byte, then the text of the failure or the caller's bytes. */
tfckpt_status tfckpt_part_exchange(const tfckpt_part *part, tfckpt_status status,
                                   tfckpt_bytes message, tfckpt_arena *arena, tfckpt_bytes **all,
                                   tfckpt_error *err) {
  tfckpt_bytes *heard = TFCKPT_NEW(arena, tfckpt_bytes, part->count);
  tfckpt_buffer mine = {0};
  if (status) message = tfckpt_text(err ? err->message : "it failed");
  tfckpt_buffer_put(&mine, (uint8_t)status);
  tfckpt_buffer_append(&mine, message.data, message.size);
  tfckpt_error cause = {0};
  tfckpt_status st = heard && !mine.failed
                         ? part->gather(part->user, tfckpt_buffer_bytes(&mine), heard, &cause)
                         : tfckpt_no_memory(&cause);
  for (uint32_t i = 0; !st && i < part->count; i++) {
    tfckpt_bytes rest = tfckpt_span(heard[i].data + 1, heard[i].size - 1);
    if ((st = (tfckpt_status)heard[i].data[0]))
      tfckpt_error_set(&cause, st, "part %" PRIu32 ": %.*s", i, (int)rest.size, rest.data);
    else if (!(heard[i] = tfckpt_span(tfckpt_arena_string(arena, rest), rest.size)).data)
      st = tfckpt_no_memory(&cause);
  }
  tfckpt_buffer_free(&mine);
  if (all) *all = heard;
  cause.code = st;
  return st ? tfckpt_error_copy(err, &cause) : TFCKPT_OK;
}
