#include "tensor/copy.h"

#include "base/system.h"
#include "tensor/dtype.h"

#if defined(__SSE2__) && !defined(TFCKPT_PORTABLE)
#include <emmintrin.h>
#define VECTOR_BYTES 16
#endif

typedef struct axis {
  int64_t length, from, to; /* the last two are strides */
} axis;

TFCKPT_INLINE void copy_items(axis rows, axis items, size_t size, const char *from, char *to) {
  for (int64_t row = 0; row < rows.length; row++)
    for (int64_t i = 0; i < items.length; i++)
      memcpy(to + row * rows.to + i * items.to, from + row * rows.from + i * items.from, size);
}

#ifdef VECTOR_BYTES
/* Transposes a square whose rows are one vector each. Interleaving the top half of the rows with
 * the bottom half moves one index bit from row to column, so log2(n) rounds move them all. */
TFCKPT_INLINE void transpose_square(size_t size, const char *from, int64_t from_stride, char *to,
                                    int64_t to_stride) {
  const int64_t n = VECTOR_BYTES / (int64_t)size;
  __m128i rows[VECTOR_BYTES], mixed[VECTOR_BYTES];
  for (int64_t i = 0; i < n; i++) rows[i] = _mm_loadu_si128((const void *)(from + i * from_stride));
#pragma GCC unroll 4
  for (int64_t round = 1; round < n; round *= 2) {
    for (int64_t i = 0; i < n / 2; i++) {
      __m128i top = rows[i], bottom = rows[i + n / 2];
#define INTERLEAVE(half)                               \
  (size == 1   ? _mm_unpack##half##_epi8(top, bottom)  \
   : size == 2 ? _mm_unpack##half##_epi16(top, bottom) \
   : size == 4 ? _mm_unpack##half##_epi32(top, bottom) \
               : _mm_unpack##half##_epi64(top, bottom))
      mixed[2 * i] = INTERLEAVE(lo);
      mixed[2 * i + 1] = INTERLEAVE(hi);
    }
    for (int64_t i = 0; i < n; i++) rows[i] = mixed[i];
  }
  for (int64_t i = 0; i < n; i++) _mm_storeu_si128((void *)(to + i * to_stride), rows[i]);
}
#endif

/* `rows` has no gaps in `from`, and `items` none in `to`. */
TFCKPT_INLINE void transpose_block(axis rows, axis items, size_t size, const char *from, char *to) {
#ifdef VECTOR_BYTES
  const int64_t n = size < VECTOR_BYTES ? VECTOR_BYTES / (int64_t)size : 0;
  if (n && rows.length % n == 0 && items.length % n == 0) {
    for (int64_t row = 0; row < rows.length; row += n)
      for (int64_t i = 0; i < items.length; i += n)
        transpose_square(size, from + row * rows.from + i * items.from, items.from,
                         to + row * rows.to + i * items.to, rows.to);
    return;
  }
#endif
  copy_items(rows, items, size, from, to);
}

/* Works in blocks a cache line wide on both sides, so that each line is fetched once. */
TFCKPT_INLINE void copy_plane_of(axis rows, axis items, size_t size, const char *from, char *to) {
  if (rows.from != (int64_t)size || items.to != (int64_t)size) {
    copy_items(rows, items, size, from, to);
    return;
  }
  const int64_t side = TFCKPT_CACHE_LINE / (int64_t)size;
  for (int64_t row = 0; row < rows.length; row += side)
    for (int64_t i = 0; i < items.length; i += side)
      transpose_block((axis){TFCKPT_MIN(side, rows.length - row), rows.from, rows.to},
                      (axis){TFCKPT_MIN(side, items.length - i), items.from, items.to}, size,
                      from + row * rows.from + i * items.from, to + row * rows.to + i * items.to);
}

/* With a constant size, each memcpy is a register move. */
static void copy_plane(axis rows, axis items, size_t size, const char *from, char *to) {
  switch (size) {
    case 1: copy_plane_of(rows, items, 1, from, to); break;
    case 2: copy_plane_of(rows, items, 2, from, to); break;
    case 4: copy_plane_of(rows, items, 4, from, to); break;
    case 8: copy_plane_of(rows, items, 8, from, to); break;
    case 16: copy_plane_of(rows, items, 16, from, to); break;
    case 32: copy_items(rows, items, 32, from, to); break;
    case 64: copy_items(rows, items, 64, from, to); break;
    default: copy_items(rows, items, size, from, to);
  }
}

/* Drops axes of length 1 and joins neighbours that step alike on both sides. */
static size_t simplify(size_t rank, const tfckpt_extent *box, const int64_t *from_strides,
                       const int64_t *to_strides, axis *axes) {
  size_t count = 0;
  for (size_t i = 0; i < rank; i++) {
    axis next = {box[i].length, from_strides[i], to_strides[i]};
    if (next.length == 1) continue;
    if (count && axes[count - 1].from == next.length * next.from &&
        axes[count - 1].to == next.length * next.to)
      next.length *= axes[--count].length;
    axes[count++] = next;
  }
  return count;
}

void tfckpt_copy_strided(size_t rank, const tfckpt_extent *box, size_t element_size,
                         const void *from, const int64_t *from_strides, void *to,
                         const int64_t *to_strides) {
  if (!tfckpt_box_elements(rank, box)) return;
  axis axes[TFCKPT_MAX_RANK], items = {1, 0, 0}, rows = {1, 0, 0};
  size_t count = simplify(rank, box, from_strides, to_strides, axes), size = element_size;
  if (count && axes[count - 1].from == (int64_t)size && axes[count - 1].to == (int64_t)size)
    size *= (size_t)axes[--count].length;
  if (count) items = axes[--count];
  if (count) {
    /* For a transpose, the plane must include the axis along which `from` has no gaps. */
    size_t chosen = count - 1;
    for (size_t i = 0; i < count; i++)
      if (axes[i].from == (int64_t)size) chosen = i;
    rows = axes[chosen];
    memmove(&axes[chosen], &axes[chosen + 1], (--count - chosen) * sizeof *axes);
  }

  int64_t position[TFCKPT_MAX_RANK], from_offset = 0, to_offset = 0;
  memset(position, 0, count * sizeof *position);
  for (;;) {
    copy_plane(rows, items, size, (const char *)from + from_offset, (char *)to + to_offset);
    size_t i = count;
    for (; i && ++position[i - 1] == axes[i - 1].length; i--) {
      from_offset -= (position[i - 1] - 1) * axes[i - 1].from;
      to_offset -= (position[i - 1] - 1) * axes[i - 1].to;
      position[i - 1] = 0;
    }
    if (!i) return;
    from_offset += axes[i - 1].from;
    to_offset += axes[i - 1].to;
  }
}

void tfckpt_box_strides(size_t rank, const tfckpt_extent *box, size_t element_size,
                        int64_t *strides) {
  int64_t stride = (int64_t)element_size;
  for (size_t i = rank; i-- > 0; stride *= box[i].length) strides[i] = stride;
}

void tfckpt_copy_box(size_t rank, const tfckpt_extent *part, size_t element_size,
                     const tfckpt_extent *from_box, const void *from, const tfckpt_extent *to_box,
                     void *to) {
  int64_t from_strides[TFCKPT_MAX_RANK], to_strides[TFCKPT_MAX_RANK];
  tfckpt_box_strides(rank, from_box, element_size, from_strides);
  tfckpt_box_strides(rank, to_box, element_size, to_strides);
  tfckpt_copy_strided(
      rank, part, element_size,
      (const char *)from + tfckpt_box_place(rank, from_box, part).first * element_size,
      from_strides, (char *)to + tfckpt_box_place(rank, to_box, part).first * element_size,
      to_strides);
}

tfckpt_status tfckpt_slice_copy(tfckpt_dtype dtype, size_t rank, const int64_t *shape,
                                const tfckpt_extent *from_slice, const void *from,
                                const tfckpt_extent *to_slice, void *to, tfckpt_error *err) {
  tfckpt_extent from_box[TFCKPT_MAX_RANK], to_box[TFCKPT_MAX_RANK], shared[TFCKPT_MAX_RANK];
  uint64_t elements;
  TFCKPT_TRY(tfckpt_dtype_check(dtype, err));
  TFCKPT_TRY(tfckpt_shape_check(dtype, rank, shape, &elements, err));
  TFCKPT_TRY(tfckpt_slice_resolve(rank, shape, from_slice, from_box, err));
  TFCKPT_TRY(tfckpt_slice_resolve(rank, shape, to_slice, to_box, err));
  if (tfckpt_slice_intersect(rank, from_box, to_box, shared))
    tfckpt_copy_box(rank, shared, tfckpt_dtype_size(dtype), from_box, from, to_box, to);
  return TFCKPT_OK;
}
