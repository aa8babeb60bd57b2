#include "tensor/box.h"

#include "tensor/dtype.h"

#define TWICE(...) __VA_ARGS__, __VA_ARGS__
#define DOUBLED(...) TWICE(__VA_ARGS__, {0, TFCKPT_WHOLE}) /* n extents give 2n + 2 */
const tfckpt_extent tfckpt_whole_slice[TFCKPT_MAX_RANK] = {
    DOUBLED(DOUBLED(DOUBLED(DOUBLED(DOUBLED(DOUBLED(TWICE({0, TFCKPT_WHOLE})))))))};

tfckpt_status tfckpt_shape_check(tfckpt_dtype dtype, size_t rank, const int64_t *shape,
                                 uint64_t *elements, tfckpt_error *err) {
  if (rank > TFCKPT_MAX_RANK)
    return tfckpt_fail(err, TFCKPT_LIMIT, "rank %zu is above the limit of %d", rank,
                       TFCKPT_MAX_RANK);
  uint64_t bytes = TFCKPT_MAX(tfckpt_dtype_size(dtype), 1);
  for (size_t i = 0; i < rank; i++) {
    if (shape[i] < 0)
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "shape %s has a negative size",
                         TFCKPT_SHAPE_TEXT(rank, shape));
    /* A size of 0 must not hide the overflow of the others, which strides multiply. */
    if (shape[i] && !tfckpt_multiply(bytes, (uint64_t)shape[i], &bytes))
      return tfckpt_fail(err, TFCKPT_LIMIT, "shape %s is too large: it takes over 2^63 bytes",
                         TFCKPT_SHAPE_TEXT(rank, shape));
  }
  *elements = tfckpt_slice_elements(rank, shape, NULL);
  return TFCKPT_OK;
}

tfckpt_status tfckpt_slice_resolve(size_t rank, const int64_t *shape, const tfckpt_extent *slice,
                                   tfckpt_extent *out, tfckpt_error *err) {
  for (size_t i = 0; slice && i < rank; i++) {
    tfckpt_extent extent = slice[i];
    bool whole = extent.start == 0 && extent.length == TFCKPT_WHOLE;
    if (!whole && (extent.start < 0 || extent.length < 0 || extent.start > shape[i] ||
                   extent.length > shape[i] - extent.start))
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                         "slice %s is out of bounds in dimension %zu of shape %s",
                         TFCKPT_SLICE_TEXT(rank, slice), i, TFCKPT_SHAPE_TEXT(rank, shape));
  }
  tfckpt_box_of(rank, shape, slice, out);
  return TFCKPT_OK;
}

static uint64_t end_of(tfckpt_extent extent) {
  return (uint64_t)extent.start + (uint64_t)extent.length;
}

bool tfckpt_slice_intersect(size_t rank, const tfckpt_extent *a, const tfckpt_extent *b,
                            tfckpt_extent *out) {
  if (!a) a = tfckpt_whole_slice;
  if (!b) b = tfckpt_whole_slice;
  for (size_t i = 0; i < rank; i++) {
    tfckpt_extent shared = a[i].length == TFCKPT_WHOLE ? b[i] : a[i];
    if (a[i].length != TFCKPT_WHOLE && b[i].length != TFCKPT_WHOLE) {
      uint64_t end = TFCKPT_MIN(end_of(a[i]), end_of(b[i]));
      shared.start = TFCKPT_MAX(a[i].start, b[i].start);
      shared.length = end > (uint64_t)shared.start ? (int64_t)(end - (uint64_t)shared.start) : 0;
    }
    if (!shared.length) return false;
    out[i] = shared;
  }
  return true;
}

tfckpt_runs tfckpt_box_runs(size_t rank, const tfckpt_extent *outer, const tfckpt_extent *inner) {
  tfckpt_placement place = tfckpt_box_place(rank, outer, inner);
  tfckpt_runs runs = {
      .length = 1, .rank = rank, .outer = outer, .inner = inner, .first = place.first, .stride = 1};
  while (runs.rank && runs.length == runs.stride) {
    runs.rank--;
    runs.length *= (uint64_t)inner[runs.rank].length;
    runs.stride *= (uint64_t)outer[runs.rank].length;
  }
  runs.count = runs.length ? place.elements / runs.length : 0;
  return runs;
}

uint64_t tfckpt_run_start(const tfckpt_runs *runs, uint64_t index) {
  uint64_t start = runs->first, stride = runs->stride;
  for (size_t i = runs->rank; index && i-- > 0; stride *= (uint64_t)runs->outer[i].length) {
    start += index % (uint64_t)runs->inner[i].length * stride;
    index /= (uint64_t)runs->inner[i].length;
  }
  return start;
}

void tfckpt_tile_grow(size_t rank, const tfckpt_extent *box, uint64_t elements, int64_t *tile) {
  uint64_t held = 1;
  for (size_t i = 0; i < rank; i++) {
    tile[i] = TFCKPT_MAX(1, TFCKPT_MIN(tile[i], box[i].length));
    held *= (uint64_t)tile[i];
  }
  for (size_t i = rank; i-- > 0 && held < elements;) {
    uint64_t others = held / (uint64_t)tile[i], length = (uint64_t)box[i].length;
    if (length > elements / others) {
      tile[i] *= (int64_t)(elements / held);
      return;
    }
    tile[i] = TFCKPT_MAX(1, box[i].length);
    held = others * (uint64_t)tile[i];
  }
}

uint64_t tfckpt_tile_count(size_t rank, const tfckpt_extent *box, const int64_t *tile) {
  uint64_t count = 1;
  for (size_t i = 0; i < rank; i++)
    if (box[i].length != tile[i])
      count *= tfckpt_divide_up((uint64_t)box[i].length, (uint64_t)tile[i]);
  return count;
}

void tfckpt_tile_piece(size_t rank, const tfckpt_extent *box, const int64_t *tile, uint64_t index,
                       tfckpt_extent *piece) {
  for (size_t i = rank; i-- > 0;) {
    int64_t skipped = 0;
    if (index && tile[i] < box[i].length) {
      uint64_t across = tfckpt_divide_up((uint64_t)box[i].length, (uint64_t)tile[i]);
      skipped = (int64_t)(index % across) * tile[i];
      index /= across;
    }
    piece[i] =
        (tfckpt_extent){box[i].start + skipped, TFCKPT_MIN(tile[i], box[i].length - skipped)};
  }
}
