/* Tensors of a view whose axes are in another order. */
#include "source/view.h"
#include "tensor/copy.h"

/* Copies a box that was read from the input to its place in the request. */
static void place(const size_t *order, const tfckpt_request *read, const tfckpt_request *request) {
  size_t rank = read->tensor->rank, size = tfckpt_dtype_size(read->tensor->dtype);
  tfckpt_extent part[TFCKPT_MAX_RANK];
  int64_t strides[TFCKPT_MAX_RANK], from_strides[TFCKPT_MAX_RANK];
  tfckpt_box_strides(rank, read->box, size, strides);
  for (size_t i = 0; i < rank; i++) {
    part[i] = read->box[order[i]];
    from_strides[i] = strides[order[i]];
  }
  tfckpt_box_strides(rank, request->box, size, strides);
  char *to = (char *)request->data + tfckpt_box_place(rank, request->box, part).first * size;
  tfckpt_copy_strided(rank, part, size, read->data, from_strides, to, strides);
}

static tfckpt_status compute_permuted(const tfckpt_derivation *from, const tfckpt_request *request,
                                      tfckpt_lane *lane, tfckpt_error *err) {
  const size_t *order = from->state;
  size_t rank = from->input->rank, size = tfckpt_dtype_size(from->input->dtype);
  tfckpt_extent box[TFCKPT_MAX_RANK], part[TFCKPT_MAX_RANK];
  int64_t tile[TFCKPT_MAX_RANK] = {0};
  for (size_t i = 0; i < rank; i++) box[order[i]] = request->box[i];
  /* The input comes a cacheful at a time, with enough rows to fill the output's cache lines. */
  if (!tfckpt_entry_of(from->input)->in_order)
    tile[order[rank - 1]] = (int64_t)(TFCKPT_CACHE_LINE / size);
  tfckpt_tile_grow(rank, box, tfckpt_chunk_bytes(from->source) / size, tile);

  tfckpt_arena_mark mark = tfckpt_arena_here(&lane->scratch);
  for (uint64_t index = 0, count = tfckpt_tile_count(rank, box, tile); index < count; index++) {
    tfckpt_tile_piece(rank, box, tile, index, part);
    tfckpt_request read = {from->input, part, tfckpt_box_elements(rank, part), NULL};
    if (!(read.data = tfckpt_arena_alloc(&lane->scratch, read.elements, size)))
      return tfckpt_no_memory(err);
    TFCKPT_TRY(tfckpt_source_read(from->source, &read, 1, lane, err));
    place(order, &read, request);
    tfckpt_arena_rewind(&lane->scratch, mark);
  }
  return TFCKPT_OK;
}

static uint64_t grain_permuted(const tfckpt_derivation *from, size_t axis) {
  const size_t *order = from->state;
  return tfckpt_grain(from->source, from->input, order[axis]);
}

/* A transpose reads short runs or writes them, unless it works on large tiles. Short writes cost
 * more, so a tile starts from the least worthwhile run of the input and grows along the output's
 * rows. Short input rows are read many at a time, and so bear a shorter run. */
static void choose_tile(const tfckpt_tensor *input, const size_t *order, const int64_t *shape,
                        int64_t *tile) {
  size_t rank = input->rank, size = TFCKPT_MAX(tfckpt_dtype_size(input->dtype), 1);
  uint64_t row = (uint64_t)shape[rank - 1], bytes = 8 * TFCKPT_MIB, run_bytes = TFCKPT_KIB;
  if (row > bytes / run_bytes) {
    bytes *= 2;
    bool short_rows = input->elements / row * size <= 4 * TFCKPT_KIB;
    run_bytes = short_rows && row <= bytes / 256 ? bytes / row : 2 * TFCKPT_KIB;
  }
  tfckpt_extent box[TFCKPT_MAX_RANK];
  int64_t run[TFCKPT_MAX_RANK] = {0};
  tfckpt_box_of(rank, input->shape, NULL, box);
  tfckpt_tile_grow(rank, box, run_bytes / TFCKPT_CACHE_LINE * TFCKPT_CACHE_LINE / size, run);
  for (size_t i = 0; i < rank; i++) tile[i] = run[order[i]];
  tfckpt_box_of(rank, shape, NULL, box);
  tfckpt_tile_grow(rank, box, bytes / size, tile);
}

tfckpt_status tfckpt_view_permute(tfckpt_source *view, tfckpt_entry *entry, const size_t *order,
                                  tfckpt_error *err) {
  tfckpt_tensor *tensor = &entry->tensor;
  tfckpt_derivation *from = entry->origin;
  size_t rank = tensor->rank, count = tensor->slice_count;
  if (rank < 2) return TFCKPT_OK;
  int64_t *shape = TFCKPT_NEW(&view->arena, int64_t, 2 * rank);
  tfckpt_stored_slice *slices =
      tfckpt_arena_copy(&view->arena, tensor->slices, count, sizeof *slices);
  tfckpt_extent *extents = TFCKPT_NEW(&view->arena, tfckpt_extent, count * rank);
  from->state = tfckpt_arena_copy(&view->arena, order, rank, sizeof *order);
  if (!shape || !slices || !extents || !from->state) return tfckpt_no_memory(err);
  for (size_t i = 0; i < rank; i++) shape[i] = tensor->shape[order[i]];
  for (size_t s = 0; s < count; s++, extents += rank) {
    for (size_t i = 0; i < rank; i++) extents[i] = slices[s].extents[order[i]];
    slices[s].extents = extents;
  }
  choose_tile(tensor, order, shape, shape + rank);
  entry->tile = shape + rank;
  tensor->shape = shape;
  tensor->slices = slices;
  from->compute = compute_permuted;
  from->grain = grain_permuted;
  return TFCKPT_OK;
}
