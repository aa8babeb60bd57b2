#include "tensor/box_tree.h"

#include "base/system.h"

#define NONE UINT32_MAX

typedef struct node {
  uint32_t child[2];
  uint32_t size;           /* of the subtree */
  uint32_t axis;           /* by which it orders its children */
  uint32_t number;         /* of its slice */
  tfckpt_extent extents[]; /* its own box, then the bounds of the subtree */
} node;

static size_t node_words(const tfckpt_box_tree *tree) {
  return (sizeof(node) + 2 * tree->rank * sizeof(tfckpt_extent)) / sizeof(int64_t);
}

static node *node_at(const tfckpt_box_tree *tree, uint32_t index) {
  return (node *)(tree->words.items + index * node_words(tree));
}

static uint32_t size_of(const tfckpt_box_tree *tree, uint32_t index) {
  return index == NONE ? 0 : node_at(tree, index)->size;
}

TFCKPT_INLINE void prefetch(const tfckpt_box_tree *tree, uint32_t index) {
  if (index == NONE) return;
  const int64_t *words = (const int64_t *)node_at(tree, index);
  __builtin_prefetch(words);
  __builtin_prefetch(words + node_words(tree) - 1);
}

static int64_t end_of(tfckpt_extent extent) {
  return extent.start + extent.length;
}

static bool touch(size_t rank, const tfckpt_extent *a, const tfckpt_extent *b) {
  for (size_t i = 0; i < rank; i++)
    if (TFCKPT_MAX(a[i].start, b[i].start) >= TFCKPT_MIN(end_of(a[i]), end_of(b[i]))) return false;
  return true;
}

static void widen(size_t rank, tfckpt_extent *bounds, const tfckpt_extent *box) {
  for (size_t i = 0; i < rank; i++) {
    int64_t end = TFCKPT_MAX(end_of(bounds[i]), end_of(box[i]));
    bounds[i].start = TFCKPT_MIN(bounds[i].start, box[i].start);
    bounds[i].length = end - bounds[i].start;
  }
}

/* An empty dimension counts as one wide, so that slices of an empty tensor can clash too. */
static void box_of(const tfckpt_box_tree *tree, const tfckpt_extent *slice, tfckpt_extent *box) {
  tfckpt_box_of(tree->rank, tree->shape, slice, box);
  for (size_t i = 0; i < tree->rank; i++) box[i].length += !tree->shape[i];
}

/* Orders boxes by their start on `axis`, then on the axes after it. */
static int compare(const tfckpt_box_tree *tree, size_t axis, uint32_t a, uint32_t b) {
  const tfckpt_extent *first = node_at(tree, a)->extents, *second = node_at(tree, b)->extents;
  for (size_t tried = 0; tried < tree->rank; tried++, axis = axis + 1 < tree->rank ? axis + 1 : 0)
    if (first[axis].start != second[axis].start)
      return TFCKPT_COMPARE(first[axis].start, second[axis].start);
  return TFCKPT_COMPARE(a, b);
}

/* The axis along which the most boxes lie side by side, judged from a sample. */
static uint32_t best_axis(const tfckpt_box_tree *tree, const uint32_t *ids, size_t count) {
  enum { SAMPLES = 8 };
  uint32_t best = 0;
  double most = 0;
  for (uint32_t axis = 0; axis < tree->rank; axis++) {
    int64_t low = INT64_MAX, high = 0;
    double lengths = 1;
    for (size_t i = 0; i < TFCKPT_MIN(count, SAMPLES); i++) {
      size_t pick = count <= SAMPLES ? i : (uint32_t)tfckpt_mix(count + i) * count >> 32;
      tfckpt_extent extent = node_at(tree, ids[pick])->extents[axis];
      low = TFCKPT_MIN(low, extent.start);
      high = TFCKPT_MAX(high, extent.start);
      lengths += (double)extent.length;
    }
    double across = (double)(high - low) / lengths;
    if (across > most) {
      most = across;
      best = axis;
    }
  }
  return best;
}

/* Quickselect: puts the median in the middle, with smaller boxes before it and larger ones after.
 */
static void split(const tfckpt_box_tree *tree, size_t axis, uint32_t *ids, size_t count) {
  size_t sorted = 1;
  while (sorted < count && compare(tree, axis, ids[sorted - 1], ids[sorted]) < 0) sorted++;
  if (sorted == count) return;
  const int64_t middle = (int64_t)count / 2;
  for (int64_t low = 0, high = (int64_t)count - 1; low < high;) {
    uint64_t random = tfckpt_mix((uintptr_t)(ids + low) + (uint64_t)high);
    uint32_t pivot = ids[low + (int64_t)(random % (uint64_t)(high - low + 1))];
    int64_t left = low, right = high;
    while (left <= right) {
      while (compare(tree, axis, ids[left], pivot) < 0) left++;
      while (compare(tree, axis, ids[right], pivot) > 0) right--;
      if (left > right) break;
      uint32_t swapped = ids[left];
      ids[left++] = ids[right];
      ids[right--] = swapped;
    }
    if (right < middle) low = left;
    if (left > middle) high = right;
  }
}

/* Whether each box ends on the axis before the next begins, as the parts of a table do. */
static bool in_a_row(const tfckpt_box_tree *tree, size_t axis, const uint32_t *ids, size_t count) {
  for (size_t i = 1; i < count; i++)
    if (end_of(node_at(tree, ids[i - 1])->extents[axis]) >
        node_at(tree, ids[i])->extents[axis].start)
      return false;
  return true;
}

/* NOLINTBEGIN(misc-no-recursion): no subtree holds much over 3/4 of its parent's nodes, so the
 * depth stays below 90. */

/* `row_axis` is one along which the boxes are known to be in a row, or NONE. */
static uint32_t build(tfckpt_box_tree *tree, uint32_t *ids, size_t count, uint32_t row_axis) {
  if (!count) return NONE;
  size_t rank = tree->rank, middle = count / 2;
  uint32_t axis = row_axis != NONE ? row_axis : count > 1 ? best_axis(tree, ids, count) : 0;
  if (row_axis == NONE && rank && in_a_row(tree, axis, ids, count)) row_axis = axis;
  if (row_axis == NONE) split(tree, axis, ids, count);
  node *top = node_at(tree, ids[middle]);
  top->axis = axis;
  top->size = (uint32_t)count;
  top->child[0] = build(tree, ids, middle, row_axis);
  top->child[1] = build(tree, ids + middle + 1, count - middle - 1, row_axis);
  for (size_t i = 0; i < rank; i++) top->extents[rank + i] = top->extents[i];
  for (int side = 0; side < 2; side++)
    if (top->child[side] != NONE)
      widen(rank, top->extents + rank, node_at(tree, top->child[side])->extents + rank);
  return ids[middle];
}

static uint32_t *gather(const tfckpt_box_tree *tree, uint32_t index, uint32_t *ids) {
  for (; index != NONE; index = node_at(tree, index)->child[1]) {
    ids = gather(tree, node_at(tree, index)->child[0], ids);
    *ids++ = index;
  }
  return ids;
}

/* Any box in the subtree that `box` touches, or NONE. */
static uint32_t find_one(const tfckpt_box_tree *tree, uint32_t index, const tfckpt_extent *box) {
  for (const node *at; index != NONE; index = at->child[1]) {
    at = node_at(tree, index);
    if (!touch(tree->rank, at->extents + tree->rank, box)) break;
    /* Both children will be looked at, and in a large tree each is a cache miss. */
    prefetch(tree, at->child[0]);
    prefetch(tree, at->child[1]);
    uint32_t found =
        touch(tree->rank, at->extents, box) ? index : find_one(tree, at->child[0], box);
    if (found != NONE) return found;
  }
  return NONE;
}

static bool find_all(const tfckpt_box_tree *tree, uint32_t index, const tfckpt_extent *box,
                     tfckpt_hits *hits) {
  for (const node *at; index != NONE; index = at->child[1]) {
    at = node_at(tree, index);
    if (!touch(tree->rank, at->extents + tree->rank, box)) break;
    if (!find_all(tree, at->child[0], box, hits)) return false;
    if (touch(tree->rank, at->extents, box) && !TFCKPT_PUSH(hits, index)) return false;
  }
  return true;
}

static tfckpt_status refuse_overlap(const tfckpt_box_tree *tree, uint32_t subtree,
                                    const tfckpt_extent *box, tfckpt_error *err) {
  uint32_t found = find_one(tree, subtree, box);
  if (found == NONE) return TFCKPT_OK;
  const tfckpt_extent *other = node_at(tree, found)->extents;
  uint64_t all = tfckpt_slice_elements(tree->rank, tree->shape, NULL);
  if (tfckpt_box_elements(tree->rank, box) >= all && tfckpt_box_elements(tree->rank, other) >= all)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "it appears twice (a duplicate name)");
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "slices %s and %s overlap",
                     TFCKPT_SLICE_TEXT(tree->rank, other), TFCKPT_SLICE_TEXT(tree->rank, box));
}

/* Refuses an overlap between a box under `a` and one under `b`. Bounds that are apart end the
 * search, which makes checking a whole tree linear for any regular partition. */
static tfckpt_status check_apart(const tfckpt_box_tree *tree, uint32_t a, uint32_t b,
                                 tfckpt_error *err) {
  if (a == NONE || b == NONE) return TFCKPT_OK;
  if (size_of(tree, a) < size_of(tree, b)) return check_apart(tree, b, a, err);
  const node *larger = node_at(tree, a);
  if (!touch(tree->rank, larger->extents + tree->rank, node_at(tree, b)->extents + tree->rank))
    return TFCKPT_OK;
  TFCKPT_TRY(refuse_overlap(tree, b, larger->extents, err));
  TFCKPT_TRY(check_apart(tree, larger->child[0], b, err));
  return check_apart(tree, larger->child[1], b, err);
}

/* Appends a subtree to another tree, top first, and returns where that is. */
static uint32_t copy_subtree(const tfckpt_box_tree *tree, uint32_t index, tfckpt_box_tree *to) {
  if (index == NONE) return NONE;
  uint32_t top = to->count++;
  node *copy = memcpy(node_at(to, top), node_at(tree, index), node_words(tree) * sizeof(int64_t));
  prefetch(tree, copy->child[1]);
  for (int side = 0; side < 2; side++)
    copy->child[side] = copy_subtree(tree, copy->child[side], to);
  return top;
}

/* NOLINTEND(misc-no-recursion) */

/* A search leaps about, so a large tree is far quicker in huge pages, which a vector gets only when
 * it is made afresh, and with each subtree's nodes together. */
static bool reserve(tfckpt_box_tree *tree, size_t words) {
  if (words <= tree->words.capacity - tree->words.count) return true;
  tfckpt_box_tree grown = {.rank = tree->rank, .shape = tree->shape};
  if (!TFCKPT_RESERVE(&grown.words, 2 * tree->words.count + words)) return false;
  grown.words.count = tree->words.count;
  if (tree->count) grown.root = copy_subtree(tree, tree->root, &grown);
  tfckpt_box_tree_free(tree);
  *tree = grown;
  return true;
}

tfckpt_status tfckpt_box_tree_append(tfckpt_box_tree *tree, const tfckpt_extent *slice,
                                     tfckpt_error *err) {
  if (tree->count == NONE) return tfckpt_fail(err, TFCKPT_LIMIT, "more than 2^32 slices");
  if (!TFCKPT_RESERVE(&tree->words, node_words(tree))) return tfckpt_no_memory(err);
  tree->words.count += node_words(tree);
  node *leaf = node_at(tree, tree->count);
  *leaf = (node){.child = {NONE, NONE}, .size = 1, .number = tree->count++};
  box_of(tree, slice, leaf->extents);
  box_of(tree, slice, leaf->extents + tree->rank);
  return TFCKPT_OK;
}

tfckpt_status tfckpt_box_tree_build(tfckpt_box_tree *tree, tfckpt_error *err) {
  if (!tree->count) return TFCKPT_OK;
  uint32_t *ids = calloc(tree->count, sizeof *ids);
  if (!ids) return tfckpt_no_memory(err);
  for (uint32_t i = 0; i < tree->count; i++) ids[i] = i;
  tree->root = build(tree, ids, tree->count, NONE);
  free(ids);
  for (uint32_t i = 0; i < tree->count; i++) {
    const node *at = node_at(tree, i);
    TFCKPT_TRY(refuse_overlap(tree, at->child[0], at->extents, err));
    TFCKPT_TRY(refuse_overlap(tree, at->child[1], at->extents, err));
    TFCKPT_TRY(check_apart(tree, at->child[0], at->child[1], err));
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_box_tree_admit(const tfckpt_box_tree *tree, const tfckpt_extent *slice,
                                    tfckpt_error *err) {
  tfckpt_extent box[TFCKPT_MAX_RANK];
  box_of(tree, slice, box);
  return refuse_overlap(tree, tree->count ? tree->root : NONE, box, err);
}

tfckpt_status tfckpt_box_tree_insert(tfckpt_box_tree *tree, const tfckpt_extent *slice,
                                     tfckpt_error *err) {
  /* Room to rebuild in is taken first, after the nodes, so that nothing can fail midway. */
  if (!reserve(tree, node_words(tree) + tree->count / 2 + 1)) return tfckpt_no_memory(err);
  uint32_t leaf = tree->count;
  TFCKPT_TRY(tfckpt_box_tree_append(tree, slice, err));
  if (!leaf) return TFCKPT_OK;

  uint32_t *link = &tree->root, *lopsided = NULL;
  while (*link != NONE) {
    node *at = node_at(tree, *link);
    widen(tree->rank, at->extents + tree->rank, node_at(tree, leaf)->extents);
    at->size++;
    uint32_t *next = &at->child[compare(tree, at->axis, leaf, *link) > 0];
    if (!lopsided && ((uint64_t)size_of(tree, *next) + 1) * 4 > (uint64_t)at->size * 3 + 8)
      lopsided = link;
    link = next;
  }
  *link = leaf;
  if (lopsided) {
    uint32_t *ids = (uint32_t *)(tree->words.items + tree->words.count);
    *lopsided = build(tree, ids, (size_t)(gather(tree, *lopsided, ids) - ids), NONE);
  }
  return TFCKPT_OK;
}

static bool is_covered(const tfckpt_box_tree *tree, const tfckpt_extent *box,
                       const tfckpt_hits *hits) {
  tfckpt_extent shared[TFCKPT_MAX_RANK];
  uint64_t covered = 0;
  for (size_t i = 0; i < hits->count; i++)
    if (tfckpt_slice_intersect(tree->rank, box, node_at(tree, hits->items[i])->extents, shared))
      covered += tfckpt_box_elements(tree->rank, shared);
  return covered == tfckpt_box_elements(tree->rank, box);
}

/* Narrows `box` by halving to its first missing element, then widens that as far as it can go. */
static void find_hole(const tfckpt_box_tree *tree, const tfckpt_extent *box,
                      const tfckpt_hits *hits, tfckpt_extent *hole) {
  memcpy(hole, box, tree->rank * sizeof *hole);
  for (size_t i = 0; i < tree->rank; i++) {
    while (hole[i].length > 1) {
      tfckpt_extent whole = hole[i];
      hole[i].length /= 2;
      if (is_covered(tree, hole, hits))
        hole[i] = (tfckpt_extent){end_of(hole[i]), whole.length - hole[i].length};
    }
  }
  for (size_t i = tree->rank; i-- > 0;) {
    hole[i].length = end_of(box[i]) - hole[i].start;
    for (size_t hit = 0; hit < hits->count; hit++) {
      const tfckpt_extent *stored = node_at(tree, hits->items[hit])->extents;
      if (touch(tree->rank, hole, stored)) hole[i].length = stored[i].start - hole[i].start;
    }
  }
}

static tfckpt_status require_covered(const tfckpt_box_tree *tree, const tfckpt_extent *box,
                                     const tfckpt_hits *hits, tfckpt_error *err) {
  if (is_covered(tree, box, hits)) return TFCKPT_OK;
  if (!tree->rank) return tfckpt_fail(err, TFCKPT_INCOMPLETE, "its value is missing");
  tfckpt_extent hole[TFCKPT_MAX_RANK];
  find_hole(tree, box, hits, hole);
  tfckpt_error_set(err, TFCKPT_INCOMPLETE, "values are missing in row%s %" PRId64,
                   tfckpt_plural((uint64_t)hole->length), hole->start);
  if (hole->length > 1) tfckpt_error_append(err, " to %" PRId64, end_of(*hole) - 1);
  tfckpt_error_append(err, ": no stored slice holds %s", TFCKPT_SLICE_TEXT(tree->rank, hole));
  return TFCKPT_INCOMPLETE;
}

tfckpt_status tfckpt_box_tree_cover(const tfckpt_box_tree *tree, const tfckpt_extent *box,
                                    tfckpt_hits *hits, tfckpt_error *err) {
  hits->count = 0;
  if (tree->count && !find_all(tree, tree->root, box, hits)) return tfckpt_no_memory(err);
  tfckpt_status st = require_covered(tree, box, hits, err);
  for (size_t i = 0; i < hits->count; i++) hits->items[i] = node_at(tree, hits->items[i])->number;
  return st;
}

void tfckpt_box_tree_free(tfckpt_box_tree *tree) {
  free(tree->words.items);
}
