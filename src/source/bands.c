#include "source/bands.h"

#include "source/view.h"
#include "tensor/copy.h"

/* A chunk has this much for each slice, to be worth a write, until it grows too large. */
#define GOOD_WRITE (256 * TFCKPT_KIB)
#define LARGEST_CHUNK (4 * TFCKPT_MIB)
#define MOST_SLICES 512
/* A smaller tensor is better read in one batch with others. */
#define LEAST_TENSOR (64 * TFCKPT_KIB)

/* A "line" is what a box has at one index of the axes before the band's: of a matrix, a row. */
struct tfckpt_band {
  size_t axis;
  uint64_t elements; /* in a chunk of plain payloads */
  uint64_t lines;    /* in a chunk of encoded ones, whose shares must have no gaps */
};

static tfckpt_extent extent_of(const tfckpt_payload *payload, size_t axis) {
  return payload->slice && payload->slice[axis].length != TFCKPT_WHOLE
             ? payload->slice[axis]
             : (tfckpt_extent){0, payload->tensor->shape[axis]};
}

/* Whether the two slices make a box, in which `b` follows `a` along the axis. */
static bool abuts(const tfckpt_payload *a, const tfckpt_payload *b, size_t axis) {
  if (a->tensor != b->tensor || !a->encoder != !b->encoder) return false;
  for (size_t i = 0; i < a->tensor->rank; i++) {
    tfckpt_extent one = extent_of(a, i), other = extent_of(b, i);
    if (!one.length || !other.length) return false;
    if (i == axis ? other.start != one.start + one.length
                  : other.start != one.start || other.length != one.length)
      return false;
  }
  return true;
}

bool tfckpt_band_goes_on(const tfckpt_payload *a, const tfckpt_payload *b) {
  return a->band && a->band == b->band && abuts(a, b, a->band->axis);
}

/* Strings have several payloads for each slice. */
static tfckpt_payload *next_slice(tfckpt_payload *payload, const tfckpt_payload *end) {
  tfckpt_payload *next = payload + 1;
  while (next < end && tfckpt_payloads_share_slice(payload, next)) next++;
  return next;
}

/* Finds the band that `first` begins, and returns its end. With none, `elements` stays 0. */
static tfckpt_payload *plan(const tfckpt_source *source, tfckpt_payload *first,
                            const tfckpt_payload *end, tfckpt_band *band) {
  const tfckpt_tensor *tensor = first->tensor;
  tfckpt_payload *next = next_slice(first, end);
  if (next == end || next->tensor != tensor || tensor->rank < 2 ||
      tfckpt_weigh(tensor, tensor->elements) < LEAST_TENSOR)
    return next;
  size_t axis = 0;
  while (axis < tensor->rank && !abuts(first, next, axis)) axis++;
  if (axis == tensor->rank) return next;

  const int64_t *hint = tfckpt_entry_of(tensor)->tile;
  uint64_t inner = 1, each = tfckpt_weigh(tensor, 1), slices = 1;
  for (size_t i = axis + 1; i < tensor->rank; i++) inner *= (uint64_t)extent_of(first, i).length;
  uint64_t length = (uint64_t)extent_of(first, axis).length;
  uint64_t widest = tfckpt_grain(source, tensor, axis), room = LARGEST_CHUNK / each;
  if (hint) widest = TFCKPT_MIN(widest, (uint64_t)hint[axis]);
  /* Chunks without gaps cannot take the hinted shape, and make up for that in size. */
  if (hint && first->encoder) room *= 2;
  if (first->encoder) widest = TFCKPT_MIN(widest, room / inner);
  for (; next < end && slices < MOST_SLICES && abuts(next - 1, next, axis); slices++) {
    uint64_t wider = length + (uint64_t)extent_of(next, axis).length;
    if (wider > widest) break;
    length = wider;
    next = next_slice(next, end);
  }
  if (slices == 1) return next;
  if (!hint || !first->encoder)
    room = TFCKPT_MIN(room, TFCKPT_MAX(slices * GOOD_WRITE, tfckpt_chunk_bytes(source)) / each);
  *band = (tfckpt_band){axis, room, TFCKPT_MAX(room / (length * inner), 1)};
  return next;
}

tfckpt_status tfckpt_bands_find(tfckpt_sink *sink, tfckpt_payload *payloads, size_t count,
                                tfckpt_error *err) {
  for (size_t i = 0; i < count;) {
    tfckpt_band found = {0};
    const tfckpt_payload *end = plan(sink->source, &payloads[i], payloads + count, &found);
    const tfckpt_band *band = NULL;
    if (found.elements && !(band = tfckpt_arena_copy(&sink->arena, &found, 1, sizeof found)))
      return tfckpt_no_memory(err);
    for (; payloads + i < end; i++) payloads[i].band = band;
  }
  return TFCKPT_OK;
}

tfckpt_region tfckpt_band_region(const tfckpt_payload *first, const tfckpt_payload *last,
                                 tfckpt_extent *box) {
  const tfckpt_tensor *tensor = first->tensor;
  const tfckpt_band *band = first->band;
  tfckpt_extent far = extent_of(last, band->axis);
  tfckpt_box_of(tensor->rank, tensor->shape, first->slice, box);
  box[band->axis].length = far.start + far.length - box[band->axis].start;
  uint64_t line = tfckpt_box_elements(tensor->rank - band->axis, box + band->axis);
  return (tfckpt_region){
      .tensor = tensor,
      .slice = box,
      .gapless = first->encoder != NULL,
      .chunk_elements = (uint32_t)(first->encoder ? band->lines * line : band->elements)};
}

tfckpt_status tfckpt_band_share(const tfckpt_payload *payload, const tfckpt_request *chunk,
                                tfckpt_arena *scratch, tfckpt_request *out, tfckpt_error *err) {
  size_t rank = chunk->tensor->rank, size = tfckpt_dtype_size(chunk->tensor->dtype);
  tfckpt_extent *box = tfckpt_arena_alloc(scratch, rank, sizeof *box);
  if (!box) return tfckpt_no_memory(err);
  *out = (tfckpt_request){chunk->tensor, box, 0, chunk->data};
  if (!tfckpt_slice_intersect(rank, payload->slice, chunk->box, box)) return TFCKPT_OK;
  tfckpt_placement place = tfckpt_box_place(rank, chunk->box, box);
  out->elements = place.elements;
  out->data = (char *)chunk->data + place.first * size;
  if (place.span == place.elements) return TFCKPT_OK;
  if (!(out->data = tfckpt_arena_alloc(scratch, place.elements, size)))
    return tfckpt_no_memory(err);
  tfckpt_copy_box(rank, box, size, chunk->box, chunk->data, box, out->data);
  return TFCKPT_OK;
}
