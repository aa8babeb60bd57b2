/* A finished source: its lifetime, its catalogue, and reading from it. */
#include "source/source.h"

#include "source/pass.h"

tfckpt_source *tfckpt_retain(tfckpt_source *source) {
  if (source) source->references++;
  return source;
}

static void free_tree(tfckpt_box_tree *tree) {
  if (tree) tfckpt_box_tree_free(tree);
  free(tree);
}

void tfckpt_close(tfckpt_source *source) { /* NOLINT(misc-no-recursion): as deep as views nest */
  if (!source || --source->references) return;
  if (source->ops->close) source->ops->close(source);
  for (size_t i = 0; source->has_trees && i < source->entries.count; i++)
    free_tree(source->entries.items[i].tree);
  for (size_t i = 0; i < source->inputs.count; i++) tfckpt_close(source->inputs.items[i]);
  free(source->properties.items);
  free(source->damage.items);
  free(source->entries.items);
  free(source->slices.items);
  free(source->inputs.items);
  tfckpt_arena_free(&source->arena);
  free(source);
}

const char *tfckpt_source_path(const tfckpt_source *source) {
  return source->path;
}

tfckpt_format tfckpt_source_format(const tfckpt_source *source) {
  return source->format;
}

size_t tfckpt_source_shards(const tfckpt_source *source) {
  return source->shard_count;
}

const tfckpt_property *tfckpt_source_properties(const tfckpt_source *source, size_t *count) {
  *count = source->properties.count;
  return source->properties.items;
}

size_t tfckpt_tensor_count(const tfckpt_source *source) {
  return source->entries.count;
}

const tfckpt_tensor *tfckpt_tensor_at(const tfckpt_source *source, size_t index) {
  return index < source->entries.count ? &source->entries.items[index].tensor : NULL;
}

static int compare_name(const void *name, const void *tensor) {
  return tfckpt_bytes_compare(*(const tfckpt_bytes *)name, tfckpt_name_of(tensor));
}

const tfckpt_tensor *tfckpt_lookup(const tfckpt_source *source, tfckpt_bytes name) {
  if (!source->entries.count) return NULL;
  return bsearch(&name, source->entries.items, source->entries.count, sizeof(tfckpt_entry),
                 compare_name);
}

void tfckpt_source_report(tfckpt_source *source,
                          const tfckpt_run *run) { /* NOLINT(misc-no-recursion) */
  for (size_t i = 0; i < source->inputs.count; i++)
    tfckpt_source_report(source->inputs.items[i], run);
  if (source->report) source->report(source, run);
}

void *tfckpt_source_keep(tfckpt_source *source, const void *items, size_t count, size_t item_size) {
  tfckpt_lock_take(&source->lock);
  void *copy = tfckpt_arena_copy(&source->arena, items, count, item_size);
  tfckpt_lock_release(&source->lock);
  return copy;
}

static tfckpt_status build_tree(tfckpt_entry *entry, tfckpt_error *err) {
  const tfckpt_tensor *tensor = &entry->tensor;
  tfckpt_box_tree *tree = malloc(sizeof *tree);
  if (!tree) return tfckpt_no_memory(err);
  *tree = (tfckpt_box_tree){.rank = tensor->rank, .shape = tensor->shape};
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < tensor->slice_count; i++)
    st = tfckpt_box_tree_append(tree, tensor->slices[i].extents, err);
  if (!st) st = tfckpt_box_tree_build(tree, err);
  if (st)
    free_tree(tree);
  else
    entry->tree = tree;
  return st;
}

static tfckpt_status require_tree(tfckpt_source *source, tfckpt_entry *entry, tfckpt_error *err) {
  if (entry->tree) return TFCKPT_OK;
  tfckpt_lock_take(&source->lock);
  source->has_trees = true;
  tfckpt_status st = entry->tree ? TFCKPT_OK : build_tree(entry, err);
  tfckpt_lock_release(&source->lock);
  return st;
}

tfckpt_status tfckpt_source_check_overlaps(tfckpt_source *source, tfckpt_error *err) {
  for (size_t i = 0; i < source->entries.count; i++) {
    tfckpt_entry *entry = &source->entries.items[i];
    if (entry->tensor.slice_count <= 1 || entry->stacked) continue;
    tfckpt_status st = require_tree(source, entry, err);
    if (st) return tfckpt_context(err, st, "tensor '%s'", entry->tensor.name);
  }
  return TFCKPT_OK;
}

static tfckpt_status cover_stack(const tfckpt_tensor *tensor, const tfckpt_extent *box,
                                 tfckpt_hits *hits, tfckpt_error *err) {
  tfckpt_extent rows = box ? *box : (tfckpt_extent){0, tensor->shape[0]};
  size_t low = 0, high = tensor->slice_count;
  while (high - low > 1) {
    size_t middle = (low + high) / 2;
    *(tensor->slices[middle].extents->start <= rows.start ? &low : &high) = middle;
  }
  int64_t end = !box || tfckpt_box_elements(tensor->rank, box) ? rows.start + rows.length : 0;
  hits->count = 0;
  for (size_t i = low; i < tensor->slice_count && tensor->slices[i].extents->start < end; i++)
    if (!TFCKPT_PUSH(hits, (uint32_t)i)) return tfckpt_no_memory(err);
  return TFCKPT_OK;
}

tfckpt_status tfckpt_source_cover(tfckpt_source *source, const tfckpt_tensor *tensor,
                                  const tfckpt_extent *box, tfckpt_hits *hits, tfckpt_error *err) {
  if (!tensor->sliced) {
    hits->count = 0;
    return TFCKPT_PUSH(hits, 0) ? TFCKPT_OK : tfckpt_no_memory(err);
  }
  tfckpt_entry *entry = tfckpt_entry_of(tensor);
  if (entry->stacked) return cover_stack(tensor, box, hits, err);
  tfckpt_extent whole[TFCKPT_MAX_RANK];
  if (!box) tfckpt_box_of(tensor->rank, tensor->shape, NULL, whole);
  tfckpt_status st = tfckpt_blame_file(require_tree(source, entry, err), err);
  if (!st) st = tfckpt_box_tree_cover(entry->tree, box ? box : whole, hits, err);
  return tfckpt_tensor_context(err, st, source, tensor);
}

tfckpt_status tfckpt_source_read(tfckpt_source *source, tfckpt_request *requests, size_t count,
                                 tfckpt_lane *lane, tfckpt_error *err) {
  tfckpt_request *wanted = tfckpt_arena_alloc(&lane->scratch, count, sizeof *wanted);
  if (!wanted) return tfckpt_no_memory(err);
  size_t wanted_count = 0;
  for (tfckpt_request *request = requests; request < requests + count; request++) {
    size_t size = tfckpt_dtype_size(request->tensor->dtype);
    if (!size) {
      tfckpt_status st = tfckpt_dtype_check(request->tensor->dtype, err);
      return tfckpt_tensor_context(err, st, source, request->tensor);
    }
    if (!request->data && request->elements && source->ops->lend) {
      TFCKPT_TRY(source->ops->lend(source, request, lane, err));
      if (request->data) continue;
    }
    if (!request->data &&
        !(request->data = tfckpt_arena_alloc(&lane->scratch, request->elements, size)))
      return tfckpt_no_memory(err);
    if (request->elements) wanted[wanted_count++] = *request;
  }
  return wanted_count ? source->ops->read(source, wanted, wanted_count, lane, err) : TFCKPT_OK;
}
