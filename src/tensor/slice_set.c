#include "tensor/box_tree.h"
#include "tensor/copy.h"
#include "tensor/dtype.h"
#include "tensor/strings.h"

typedef struct member {
  tfckpt_tagged_slice registered;
  void *data;
} member;

struct tfckpt_slice_set {
  tfckpt_dtype dtype;
  tfckpt_box_tree tree;
  TFCKPT_VECTOR(member) members;
  tfckpt_arena arena;
};

tfckpt_status tfckpt_slice_set_new(tfckpt_dtype dtype, size_t rank, const int64_t *shape,
                                   tfckpt_slice_set **out, tfckpt_error *err) {
  uint64_t elements;
  TFCKPT_TRY(tfckpt_dtype_check(dtype, err));
  TFCKPT_TRY(tfckpt_shape_check(dtype, rank, shape, &elements, err));
  tfckpt_slice_set *set = calloc(1, sizeof *set);
  if (!set || !(set->tree.shape = tfckpt_arena_copy(&set->arena, shape, rank, sizeof *shape))) {
    free(set);
    return tfckpt_no_memory(err);
  }
  set->dtype = dtype;
  set->tree.rank = rank;
  *out = set;
  return TFCKPT_OK;
}

void tfckpt_slice_set_free(tfckpt_slice_set *set) {
  if (!set) return;
  tfckpt_box_tree_free(&set->tree);
  tfckpt_arena_free(&set->arena);
  free(set->members.items);
  free(set);
}

static void *copy_elements(tfckpt_slice_set *set, const void *data, uint64_t count) {
  void *copy = tfckpt_arena_copy(&set->arena, data, count, tfckpt_dtype_size(set->dtype));
  if (!copy || !tfckpt_dtype_is_bytes(set->dtype)) return copy;
  return tfckpt_strings_adopt(copy, count, &set->arena) ? copy : NULL;
}

tfckpt_status tfckpt_slice_set_register(tfckpt_slice_set *set, const tfckpt_extent *slice,
                                        const char *tag, const void *data, tfckpt_error *err) {
  tfckpt_extent box[TFCKPT_MAX_RANK];
  size_t rank = set->tree.rank;
  if (!slice) slice = tfckpt_whole_slice;
  TFCKPT_TRY(tfckpt_slice_resolve(rank, set->tree.shape, slice, box, err));
  TFCKPT_TRY(tfckpt_box_tree_admit(&set->tree, slice, err));
  member added = {
      .registered.slice = tfckpt_arena_copy(&set->arena, slice, rank, sizeof *slice),
      .registered.tag = tag ? tfckpt_arena_string(&set->arena, tfckpt_text(tag)) : "",
      .data = data ? copy_elements(set, data, tfckpt_box_elements(rank, box)) : NULL,
  };
  if (!added.registered.slice || !added.registered.tag || (data && !added.data) ||
      !TFCKPT_RESERVE(&set->members, 1))
    return tfckpt_no_memory(err);
  TFCKPT_TRY(tfckpt_box_tree_insert(&set->tree, slice, err));
  set->members.items[set->members.count++] = added;
  return TFCKPT_OK;
}

static tfckpt_status cover(const tfckpt_slice_set *set, const tfckpt_extent *slice,
                           tfckpt_extent *box, tfckpt_hits *hits, tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_slice_resolve(set->tree.rank, set->tree.shape, slice, box, err));
  return tfckpt_box_tree_cover(&set->tree, box, hits, err);
}

tfckpt_status tfckpt_slice_set_query(const tfckpt_slice_set *set, const tfckpt_extent *slice,
                                     void *out, tfckpt_error *err) {
  tfckpt_extent box[TFCKPT_MAX_RANK], held[TFCKPT_MAX_RANK], shared[TFCKPT_MAX_RANK];
  size_t rank = set->tree.rank;
  tfckpt_hits hits = {0};
  tfckpt_status st = cover(set, slice, box, &hits, err);
  for (size_t i = 0; !st && i < hits.count; i++) {
    const member *needed = &set->members.items[hits.items[i]];
    if (!needed->data)
      st = tfckpt_fail(err, TFCKPT_INCOMPLETE, "slice %s was registered without data",
                       TFCKPT_SLICE_TEXT(rank, needed->registered.slice));
  }
  for (size_t i = 0; !st && i < hits.count; i++) {
    const member *needed = &set->members.items[hits.items[i]];
    tfckpt_box_of(rank, set->tree.shape, needed->registered.slice, held);
    if (tfckpt_slice_intersect(rank, held, box, shared))
      tfckpt_copy_box(rank, shared, tfckpt_dtype_size(set->dtype), held, needed->data, box, out);
  }
  free(hits.items);
  return st;
}

static int compare_hits(const void *a, const void *b) {
  return TFCKPT_COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

tfckpt_status tfckpt_slice_set_query_meta(const tfckpt_slice_set *set, const tfckpt_extent *slice,
                                          tfckpt_tagged_slice **out, size_t *count,
                                          tfckpt_error *err) {
  tfckpt_extent box[TFCKPT_MAX_RANK];
  tfckpt_hits hits = {0};
  *out = NULL;
  *count = 0;
  tfckpt_status st = cover(set, slice, box, &hits, err);
  if (!st && hits.count && !(*out = malloc(hits.count * sizeof **out))) st = tfckpt_no_memory(err);
  if (!st) {
    tfckpt_sort(hits.items, hits.count, sizeof *hits.items, compare_hits);
    for (size_t i = 0; i < hits.count; i++)
      (*out)[i] = set->members.items[hits.items[i]].registered;
    *count = hits.count;
  }
  free(hits.items);
  return st;
}
