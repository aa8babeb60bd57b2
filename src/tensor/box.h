/* Geometry. A *slice* is extents as a file or a caller spelled them; a *box* is extents with every
 * length spelled out. "An array over a box" holds that box's elements, row-major, with no gaps. */
#ifndef TFCKPT_TENSOR_BOX_H
#define TFCKPT_TENSOR_BOX_H

#include "base/bytes.h"
#include "tfckpt/tensor.h"

/* The slice "-:-:...", at any rank. */
extern const tfckpt_extent tfckpt_whole_slice[TFCKPT_MAX_RANK];

/* Checks the rank, the signs, and that the size in bytes fits an int64_t. */
tfckpt_status tfckpt_shape_check(tfckpt_dtype dtype, size_t rank, const int64_t *shape,
                                 uint64_t *elements, tfckpt_error *err);

static inline bool tfckpt_shape_equal(size_t rank, const int64_t *shape, size_t other_rank,
                                      const int64_t *other) {
  return rank == other_rank && (!rank || memcmp(shape, other, rank * sizeof *shape) == 0);
}

/* Texts for messages, cut if very long. They last to the end of the enclosing block. */
typedef struct tfckpt_short_text {
  char text[128];
} tfckpt_short_text;
const char *tfckpt_shape_text(size_t rank, const int64_t *shape, tfckpt_short_text *out);
const char *tfckpt_slice_text(size_t rank, const tfckpt_extent *slice, tfckpt_short_text *out);
#define TFCKPT_SHAPE_TEXT(rank, shape) tfckpt_shape_text(rank, shape, &(tfckpt_short_text){{0}})
#define TFCKPT_SLICE_TEXT(rank, slice) tfckpt_slice_text(rank, slice, &(tfckpt_short_text){{0}})

/* The box of a slice that is known to fit, or of the whole shape for NULL. Returns its elements. */
static inline uint64_t tfckpt_box_of(size_t rank, const int64_t *shape, const tfckpt_extent *slice,
                                     tfckpt_extent *box) {
  uint64_t elements = 1;
  for (size_t i = 0; i < rank; i++) {
    box[i] = slice && slice[i].length != TFCKPT_WHOLE ? slice[i] : (tfckpt_extent){0, shape[i]};
    elements *= (uint64_t)box[i].length;
  }
  return elements;
}

static inline uint64_t tfckpt_slice_elements(size_t rank, const int64_t *shape,
                                             const tfckpt_extent *slice) {
  uint64_t elements = 1;
  for (size_t i = 0; i < rank; i++)
    elements *= (uint64_t)(slice && slice[i].length != TFCKPT_WHOLE ? slice[i].length : shape[i]);
  return elements;
}

static inline uint64_t tfckpt_box_elements(size_t rank, const tfckpt_extent *box) {
  uint64_t elements = 1;
  for (size_t i = 0; i < rank; i++) elements *= (uint64_t)box[i].length;
  return elements;
}

/* Where a non-empty box `inner` lies in an array over `outer`, in elements. */
typedef struct tfckpt_placement {
  uint64_t first;    /* the position of its first element */
  uint64_t span;     /* from there to just past its last */
  uint64_t elements; /* equal to `span` if it has no gaps */
} tfckpt_placement;

static inline tfckpt_placement tfckpt_box_place(size_t rank, const tfckpt_extent *outer,
                                                const tfckpt_extent *inner) {
  tfckpt_placement place = {0, 1, 1};
  uint64_t stride = 1;
  for (size_t i = rank; i-- > 0; stride *= (uint64_t)outer[i].length) {
    place.first += (uint64_t)(inner[i].start - outer[i].start) * stride;
    place.span += (uint64_t)(inner[i].length - 1) * stride;
    place.elements *= (uint64_t)inner[i].length;
  }
  return place;
}

/* The same, as `count` gapless runs of `length` elements each. */
typedef struct tfckpt_runs {
  uint64_t count, length;
  size_t rank; /* of the dimensions that tell runs apart */
  const tfckpt_extent *outer, *inner;
  uint64_t first, stride;
} tfckpt_runs;

tfckpt_runs tfckpt_box_runs(size_t rank, const tfckpt_extent *outer, const tfckpt_extent *inner);
uint64_t tfckpt_run_start(const tfckpt_runs *runs, uint64_t index);

/* A tile is a shape that cuts a box into pieces, numbered row-major; those at the far edges are
 * smaller. This enlarges one by whole multiples, last dimension first, to at most `elements`. Grown
 * from all ones, its pieces have no gaps. */
void tfckpt_tile_grow(size_t rank, const tfckpt_extent *box, uint64_t elements, int64_t *tile);
uint64_t tfckpt_tile_count(size_t rank, const tfckpt_extent *box, const int64_t *tile);
void tfckpt_tile_piece(size_t rank, const tfckpt_extent *box, const int64_t *tile, uint64_t index,
                       tfckpt_extent *piece);

#endif
