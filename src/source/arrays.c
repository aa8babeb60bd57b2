#include "source/arrays.h"

#include "codec/wire.h"
#include "source/pass.h"
#include "tensor/copy.h"
#include "tensor/strings.h"

static void strides_of(const tfckpt_input *input, const tfckpt_extent *held, int64_t *strides) {
  if (input->strides)
    memcpy(strides, input->strides, input->rank * sizeof *strides);
  else
    tfckpt_box_strides(input->rank, held, tfckpt_dtype_size(input->dtype), strides);
}

static const char *first_element(const tfckpt_input *input, const tfckpt_extent *held,
                                 const tfckpt_extent *part, const int64_t *strides) {
  int64_t offset = 0;
  for (size_t i = 0; i < input->rank; i++) offset += (part[i].start - held[i].start) * strides[i];
  return (const char *)input->data + offset;
}

void tfckpt_input_copy(const tfckpt_input *input, const tfckpt_extent *held,
                       const tfckpt_extent *part, const tfckpt_extent *box, void *out) {
  size_t rank = input->rank, size = tfckpt_dtype_size(input->dtype);
  int64_t from_strides[TFCKPT_MAX_RANK], to_strides[TFCKPT_MAX_RANK];
  if (!tfckpt_box_elements(rank, part)) return;
  strides_of(input, held, from_strides);
  tfckpt_box_strides(rank, box, size, to_strides);
  tfckpt_runs runs = tfckpt_box_runs(rank, box, part);
  tfckpt_copy_strided(rank, part, size, first_element(input, held, part, from_strides),
                      from_strides, (char *)out + runs.first * size, to_strides);
  for (uint64_t i = 0; input->big_endian && i < runs.count; i++)
    tfckpt_dtype_swap(input->dtype, (char *)out + tfckpt_run_start(&runs, i) * size, runs.length);
}

/* Counts a length for each string too, as a file would. */
static uint64_t measure_strings(const tfckpt_input *input, const tfckpt_extent *held) {
  enum { BATCH = 256 };
  tfckpt_bytes strings[BATCH];
  tfckpt_extent part[TFCKPT_MAX_RANK];
  int64_t tile[TFCKPT_MAX_RANK] = {0};
  uint64_t size = 0;
  tfckpt_tile_grow(input->rank, held, BATCH, tile);
  for (uint64_t i = 0, count = tfckpt_tile_count(input->rank, held, tile); i < count; i++) {
    tfckpt_tile_piece(input->rank, held, tile, i, part);
    tfckpt_input_copy(input, held, part, part, strings);
    for (uint64_t j = tfckpt_box_elements(input->rank, part); j-- > 0;)
      size +=
          tfckpt_varint_size(strings[j].size) + strings[j].size; /* NOLINT(clang-analyzer-core.*) */
  }
  return size;
}

static tfckpt_status check_input(const tfckpt_input *input, tfckpt_extent *held,
                                 tfckpt_error *err) {
  uint64_t elements;
  TFCKPT_TRY(tfckpt_dtype_check(input->dtype, err));
  TFCKPT_TRY(tfckpt_shape_check(input->dtype, input->rank, input->shape, &elements, err));
  TFCKPT_TRY(tfckpt_slice_resolve(input->rank, input->shape, input->slice, held, err));
  for (size_t i = 0; input->slice && i < input->rank; i++)
    if (!input->slice[i].length && input->shape[i])
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "slice %s is empty",
                         TFCKPT_SLICE_TEXT(input->rank, input->slice));
  if (!input->data && tfckpt_box_elements(input->rank, held))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "it has no data");
  if (input->ids && (input->slice || !input->rank))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "only a whole tensor with rows can have ids");
  return TFCKPT_OK;
}

tfckpt_status tfckpt_input_describe(const tfckpt_input *input, tfckpt_description *out,
                                    tfckpt_error *err) {
  if (!input->name) return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "a tensor has no name");
  tfckpt_bytes name =
      input->name_size ? tfckpt_span(input->name, input->name_size) : tfckpt_text(input->name);
  tfckpt_extent held[TFCKPT_MAX_RANK];
  tfckpt_status st = check_input(input, held, err);
  if (st) return tfckpt_context(err, st, "tensor '%.*s'", TFCKPT_BYTES_ARGS(name));
  *out = (tfckpt_description){
      .name = name,
      .dtype = input->dtype,
      .rank = input->rank,
      .shape = input->shape,
      .slice.extents = input->slice,
      .string_bytes = tfckpt_dtype_is_bytes(input->dtype) ? measure_strings(input, held) : 0,
      .ids = input->ids};
  return TFCKPT_OK;
}

static tfckpt_status read_arrays(tfckpt_source *source, const tfckpt_request *requests,
                                 size_t count, tfckpt_lane *lane, tfckpt_error *err) {
  tfckpt_extent held[TFCKPT_MAX_RANK], part[TFCKPT_MAX_RANK];
  tfckpt_hits hits = {0};
  tfckpt_status st = TFCKPT_OK;
  for (const tfckpt_request *request = requests; !st && request < requests + count; request++) {
    const tfckpt_tensor *tensor = request->tensor;
    st = tfckpt_source_cover(source, tensor, request->box, &hits, err);
    for (size_t i = 0; !st && i < hits.count; i++) {
      const tfckpt_stored_slice *slice = &tensor->slices[hits.items[i]];
      tfckpt_box_of(tensor->rank, tensor->shape, slice->extents, held);
      if (tfckpt_slice_intersect(tensor->rank, held, request->box, part))
        tfckpt_input_copy(slice->origin, held, part, request->box, request->data);
    }
    if (!st && tfckpt_dtype_is_bytes(tensor->dtype) &&
        !tfckpt_strings_adopt(request->data, request->elements, &lane->strings))
      st = tfckpt_no_memory(err);
  }
  free(hits.items);
  return st;
}

static void lend_from(const tfckpt_tensor *tensor, const tfckpt_stored_slice *slice,
                      tfckpt_request *request, const tfckpt_lane *lane) {
  const tfckpt_input *input = slice->origin;
  tfckpt_extent held[TFCKPT_MAX_RANK];
  int64_t strides[TFCKPT_MAX_RANK], size = (int64_t)tfckpt_dtype_size(tensor->dtype), dense = size;
  tfckpt_box_of(tensor->rank, tensor->shape, slice->extents, held);
  strides_of(input, held, strides);
  for (size_t i = tensor->rank; i-- > 0; dense *= request->box[i].length)
    if (request->box[i].length > 1 && strides[i] != dense) return;
  const char *data = first_element(input, held, request->box, strides);
  bool aligned = (uintptr_t)data % (size_t)TFCKPT_MIN(size, 8) == 0;
  if (!input->big_endian && (aligned || lane->lend_unaligned)) request->data = (void *)data;
}

static tfckpt_status lend_array(tfckpt_source *source, tfckpt_request *request, tfckpt_lane *lane,
                                tfckpt_error *err) {
  const tfckpt_tensor *tensor = request->tensor;
  if (!tensor->sliced) {
    lend_from(tensor, tensor->slices, request, lane);
    return TFCKPT_OK;
  }
  tfckpt_hits hits = {0};
  tfckpt_status st = tfckpt_source_cover(source, tensor, request->box, &hits, err);
  if (!st && hits.count == 1) lend_from(tensor, &tensor->slices[hits.items[0]], request, lane);
  free(hits.items);
  return st;
}

static tfckpt_status add_input(tfckpt_source *source, const tfckpt_input *input, uint64_t position,
                               tfckpt_error *err) {
  tfckpt_description description;
  TFCKPT_TRY(tfckpt_input_describe(input, &description, err));
  tfckpt_input *kept = TFCKPT_NEW(&source->arena, tfckpt_input, 1);
  if (!kept) return tfckpt_no_memory(err);
  *kept = (tfckpt_input){.dtype = input->dtype,
                         .rank = input->rank,
                         .data = input->data,
                         .big_endian = input->big_endian};
  if (input->strides && !(kept->strides = tfckpt_arena_copy(&source->arena, input->strides,
                                                            input->rank, sizeof(int64_t))))
    return tfckpt_no_memory(err);
  description.slice.position = position;
  description.slice.origin = kept;
  return tfckpt_source_add(source, &description, err);
}

/* In a transposed array, a few rows of ours take one element from each cache line that they touch.
 * Asks for enough of them to use the whole line. */
static void hint_tile(tfckpt_source *source, tfckpt_entry *entry) {
  const tfckpt_tensor *tensor = &entry->tensor;
  const tfckpt_input *input = tensor->slices->origin;
  int64_t size = (int64_t)tfckpt_dtype_size(tensor->dtype);
  for (size_t i = 0; input->strides && i + 1 < tensor->rank && !entry->tile; i++) {
    int64_t *tile = input->strides[i] == size && tensor->shape[i] > 1
                        ? TFCKPT_NEW(&source->arena, int64_t, tensor->rank)
                        : NULL;
    if (!tile) continue;
    tfckpt_extent box[TFCKPT_MAX_RANK];
    tfckpt_box_of(tensor->rank, tensor->shape, NULL, box);
    tile[i] = 2 * (int64_t)TFCKPT_CACHE_LINE / size;
    tfckpt_tile_grow(tensor->rank - i, box + i,
                     (uint64_t)TFCKPT_MIN(tensor->bytes, 4 * TFCKPT_MIB) / (uint64_t)size,
                     tile + i);
    tile[i] = TFCKPT_MIN(tile[i], 2 * (int64_t)TFCKPT_CACHE_LINE / size);
    entry->tile = tile;
  }
}

tfckpt_status tfckpt_open_arrays(const tfckpt_input *inputs, size_t count, tfckpt_source **out,
                                 tfckpt_error *err) {
  static const tfckpt_source_ops OPS = {.read = read_arrays, .lend = lend_array};
  tfckpt_source *source;
  TFCKPT_TRY(tfckpt_source_new(&OPS, sizeof *source, "<memory>", &source, err));
  tfckpt_status st =
      TFCKPT_RESERVE(&source->entries, count) && TFCKPT_RESERVE(&source->slices, count)
          ? TFCKPT_OK
          : tfckpt_no_memory(err);
  for (size_t i = 0; !st && i < count; i++) st = add_input(source, &inputs[i], i, err);
  if (!st) st = tfckpt_source_finish(source, err);
  if (!st) st = tfckpt_source_check_overlaps(source, err);
  for (size_t i = 0; !st && i < source->entries.count; i++)
    hint_tile(source, &source->entries.items[i]);
  return tfckpt_source_hand_over(source, st, out);
}
