/* Building a source's catalogue. */
#include "source/source.h"

#define MAX_NAME (64 * TFCKPT_KIB)

tfckpt_status tfckpt_source_new(const tfckpt_source_ops *ops, size_t size, const char *path,
                                tfckpt_source **out, tfckpt_error *err) {
  tfckpt_source *source = calloc(1, size);
  if (!source || !(source->path = tfckpt_arena_string(&source->arena, tfckpt_text(path)))) {
    free(source);
    return tfckpt_no_memory(err);
  }
  source->ops = ops;
  source->references = 1;
  source->shard_count = 1;
  *out = source;
  return TFCKPT_OK;
}

tfckpt_status tfckpt_name_check(tfckpt_bytes name, tfckpt_error *err) {
  if (name.size <= MAX_NAME) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_LIMIT, "its name is longer than %" PRIu64 " bytes", MAX_NAME);
}

tfckpt_status tfckpt_tensor_check_alike(const tfckpt_tensor *known, tfckpt_dtype dtype, size_t rank,
                                        const int64_t *shape, tfckpt_error *err) {
  if (known->dtype == dtype && tfckpt_shape_equal(known->rank, known->shape, rank, shape))
    return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "it appears twice, with mismatching %s: as %s %s and as %s %s",
                     known->dtype == dtype ? "shapes" : "dtypes", tfckpt_dtype_name(known->dtype),
                     TFCKPT_SHAPE_TEXT(known->rank, known->shape), tfckpt_dtype_name(dtype),
                     TFCKPT_SHAPE_TEXT(rank, shape));
}

tfckpt_status tfckpt_tensor_set_name(tfckpt_tensor *tensor, tfckpt_bytes name, tfckpt_arena *arena,
                                     tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_name_check(name, err));
  tensor->name_size = name.size;
  return (tensor->name = tfckpt_arena_string(arena, name)) ? TFCKPT_OK : tfckpt_no_memory(err);
}

tfckpt_status tfckpt_tensor_describe(tfckpt_tensor *tensor, const tfckpt_description *description,
                                     tfckpt_arena *arena, tfckpt_error *err) {
  size_t rank = description->rank;
  TFCKPT_TRY(tfckpt_tensor_set_name(tensor, description->name, arena, err));
  TFCKPT_TRY(
      tfckpt_shape_check(description->dtype, rank, description->shape, &tensor->elements, err));

  tensor->dtype = description->dtype;
  tensor->rank = rank;
  tensor->ids = description->ids;
  tensor->shape = tfckpt_arena_copy(arena, description->shape, rank, sizeof(int64_t));

  return tensor->shape ? TFCKPT_OK : tfckpt_no_memory(err);
}

/* Until the source is finished its slices can move, so a new entry counts them but has no pointer:
 * they are in `source->slices`, entry after entry. */
static tfckpt_status add_entry(tfckpt_source *source, const tfckpt_description *description,
                               tfckpt_error *err) {
  tfckpt_entry entry = {0};
  TFCKPT_TRY(tfckpt_tensor_describe(&entry.tensor, description, &source->arena, err));
  return TFCKPT_PUSH(&source->entries, entry) ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status add(tfckpt_source *source, const tfckpt_description *description,
                         tfckpt_error *err) {
  size_t count = source->entries.count, rank = description->rank;
  const tfckpt_tensor *last = count ? &source->entries.items[count - 1].tensor : NULL;
  if (last && tfckpt_bytes_equal(tfckpt_name_of(last), description->name))
    TFCKPT_TRY(tfckpt_tensor_check_alike(last, description->dtype, rank, description->shape, err));
  else
    TFCKPT_TRY(add_entry(source, description, err));
  if (description->absent) return TFCKPT_OK;

  tfckpt_tensor *tensor = &source->entries.items[source->entries.count - 1].tensor;
  tfckpt_stored_slice slice = description->slice;
  if (slice.extents && slice.extents != tfckpt_whole_slice) {
    tfckpt_extent box[TFCKPT_MAX_RANK];
    TFCKPT_TRY(tfckpt_slice_resolve(rank, tensor->shape, slice.extents, box, err));
    slice.extents = tfckpt_arena_copy(&source->arena, slice.extents, rank, sizeof *box);
  } else {
    slice.extents = tfckpt_whole_slice;
  }
  if (!slice.extents || !TFCKPT_PUSH(&source->slices, slice)) return tfckpt_no_memory(err);
  tensor->slice_count++;
  tensor->bytes += description->string_bytes;
  return TFCKPT_OK;
}

tfckpt_status tfckpt_source_add(tfckpt_source *source, const tfckpt_description *description,
                                tfckpt_error *err) {
  tfckpt_status st = add(source, description, err);
  return tfckpt_context(err, st, "tensor '%.*s'", TFCKPT_BYTES_ARGS(description->name));
}

static tfckpt_property *find_property(const tfckpt_source *source, const char *key) {
  for (size_t i = 0; i < source->properties.count; i++)
    if (!strcmp(source->properties.items[i].key, key)) return &source->properties.items[i];
  return NULL;
}

const char *tfckpt_source_property(const tfckpt_source *source, const char *key) {
  const tfckpt_property *property = find_property(source, key);
  return property ? property->value : NULL;
}

tfckpt_status tfckpt_source_set_property(tfckpt_source *source, const char *key, const char *value,
                                         tfckpt_error *err) {
  enum { MAX_PROPERTIES = 16384 }; /* they are searched one by one */
  tfckpt_property *known = find_property(source, key);
  tfckpt_property property = {tfckpt_arena_string(&source->arena, tfckpt_text(key)),
                              tfckpt_arena_string(&source->arena, tfckpt_text(value))};
  if (!property.key || !property.value) return tfckpt_no_memory(err);
  if (known)
    *known = property;
  else if (source->properties.count == MAX_PROPERTIES)
    return tfckpt_fail(err, TFCKPT_LIMIT, "more than %d metadata keys", MAX_PROPERTIES);
  else if (!TFCKPT_PUSH(&source->properties, property))
    return tfckpt_no_memory(err);
  return TFCKPT_OK;
}

tfckpt_status tfckpt_source_add_damage(tfckpt_source *source, const char *message,
                                       tfckpt_error *err) {
  const char *copy = tfckpt_arena_string(&source->arena, tfckpt_text(message));
  return copy && TFCKPT_PUSH(&source->damage, copy) ? TFCKPT_OK : tfckpt_no_memory(err);
}

/* Entries of one name keep the order in which their slices were added. */
static int compare_entries(const void *a, const void *b) {
  const tfckpt_tensor *first = a, *second = b;
  int order = tfckpt_bytes_compare(tfckpt_name_of(first), tfckpt_name_of(second));
  return order ? order : TFCKPT_COMPARE((uintptr_t)first->slices, (uintptr_t)second->slices);
}

/* Gives the first of `count` entries of one name the slices of them all. */
static tfckpt_status join(tfckpt_source *source, tfckpt_entry *entries, size_t count,
                          tfckpt_error *err) {
  tfckpt_tensor *joined = &entries[0].tensor;
  size_t total = 0, filled = 0;
  for (size_t i = 0; i < count; i++) {
    const tfckpt_tensor *part = &entries[i].tensor;
    if (entries[i].origin || part->ids)
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "it appears twice (a duplicate name)");
    TFCKPT_TRY(tfckpt_tensor_check_alike(joined, part->dtype, part->rank, part->shape, err));
    total += part->slice_count;
  }
  tfckpt_stored_slice *slices = tfckpt_arena_alloc(&source->arena, total, sizeof *slices);
  if (!slices) return tfckpt_no_memory(err);
  for (size_t i = 0; i < count; i++) {
    const tfckpt_tensor *part = &entries[i].tensor;
    for (size_t j = 0; j < part->slice_count; j++) slices[filled++] = part->slices[j];
    if (i) joined->bytes += part->bytes;
  }
  joined->slices = slices;
  joined->slice_count = total;
  return TFCKPT_OK;
}

/* A run of rows takes only a little from each of many column slices. Asks for pieces tall enough
 * that each slice gives a worthwhile read. */
static const int64_t *tile_for_columns(tfckpt_source *source, const tfckpt_tensor *tensor) {
  const uint64_t least_read = 2 * TFCKPT_KIB, fair_read = 16 * TFCKPT_KIB,
                 good_read = 256 * TFCKPT_KIB;
  const uint64_t cached = 2 * TFCKPT_MIB, most = 8 * TFCKPT_MIB;
  tfckpt_extent box[TFCKPT_MAX_RANK];
  size_t rank = tensor->rank, size = tfckpt_dtype_size(tensor->dtype);
  if (rank < 2 || !size || !tfckpt_box_of(rank, tensor->shape, tensor->slices[0].extents, box))
    return NULL;
  uint64_t across = 1;
  for (size_t i = 1; i < rank; i++)
    across *= tfckpt_divide_up((uint64_t)tensor->shape[i], (uint64_t)box[i].length);
  if (across <= 2) return NULL;
  int64_t *tile = TFCKPT_NEW(&source->arena, int64_t, rank);
  if (!tile) return NULL;
  /* The more slices there are, the less each can give before the piece outgrows the cache. */
  uint64_t read = TFCKPT_MIN(good_read, TFCKPT_MAX(cached / across, fair_read));
  read = TFCKPT_MAX(least_read, TFCKPT_MIN(read, most / across));
  tfckpt_tile_grow(rank, box, read / size, tile);
  tfckpt_box_of(rank, tensor->shape, NULL, box);
  tfckpt_tile_grow(rank, box, TFCKPT_MIN(across, most / read) * read / size, tile);
  return tile;
}

/* Of a complete tensor. If the slices' rows follow on, only whole rows can add up to all of it. */
static bool is_stacked(const tfckpt_tensor *tensor) {
  if (!tensor->rank || !tensor->elements) return false;
  int64_t next = 0;
  for (size_t i = 0; i < tensor->slice_count; i++) {
    tfckpt_extent rows = tensor->slices[i].extents[0];
    if (rows.start != next || rows.length <= 0) return false;
    next += rows.length;
  }
  return true;
}

static tfckpt_status complete_entry(tfckpt_source *source, tfckpt_entry *entry, tfckpt_error *err) {
  tfckpt_tensor *tensor = &entry->tensor;
  TFCKPT_TRY(
      tfckpt_shape_check(tensor->dtype, tensor->rank, tensor->shape, &tensor->elements, err));
  tfckpt_tensor_size(tensor);
  uint64_t stored = 0;
  for (size_t i = 0; i < tensor->slice_count && stored <= tensor->elements; i++)
    stored += tfckpt_slice_elements(tensor->rank, tensor->shape, tensor->slices[i].extents);
  tensor->complete = stored == tensor->elements;
  tensor->sliced = tensor->slice_count != 1 || !tensor->complete;
  entry->stacked = tensor->sliced && tensor->complete && is_stacked(tensor);
  if (tensor->slice_count > 1 && !entry->origin) entry->tile = tile_for_columns(source, tensor);
  return TFCKPT_OK;
}

tfckpt_status tfckpt_source_finish(tfckpt_source *source, tfckpt_error *err) {
  tfckpt_entry *entries = source->entries.items;
  size_t count = source->entries.count, kept = 0;
  for (size_t i = 0, next_slice = 0; source->slices.count && i < count; i++) {
    entries[i].tensor.slices = source->slices.items + next_slice;
    next_slice += entries[i].tensor.slice_count;
  }
  tfckpt_sort(entries, count, sizeof *entries, compare_entries);
  for (size_t first = 0, end = 1; first < count; first = end++) {
    tfckpt_bytes name = tfckpt_name_of(&entries[first].tensor);
    while (end < count && tfckpt_bytes_equal(name, tfckpt_name_of(&entries[end].tensor))) end++;
    tfckpt_status st =
        end - first > 1 ? join(source, entries + first, end - first, err) : TFCKPT_OK;
    if (!st) st = complete_entry(source, &entries[first], err);
    if (st) return tfckpt_context(err, st, "tensor '%s'", name.data);
    if (kept++ != first) entries[kept - 1] = entries[first];
  }
  source->entries.count = kept;
  return TFCKPT_OK;
}
