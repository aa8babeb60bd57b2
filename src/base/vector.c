#include "base/vector.h"

#include "base/number.h"
#include "base/system.h"

bool tfckpt_vector_grow(void *items, size_t *capacity, size_t count, size_t extra,
                        size_t item_size) {
  uint64_t wanted, bytes;
  if (!tfckpt_add(count, extra, &wanted)) return false;
  wanted = TFCKPT_MAX(wanted, TFCKPT_MAX(*capacity * 2, 8));
  if (!tfckpt_multiply(wanted, item_size, &bytes)) return false;
  void *old;
  memcpy(&old, items, sizeof old);
  /* Room that is asked for in one go will be filled. Advice would hinder the realloc of the rest.
   */
  void *grown = old ? realloc(old, bytes) : tfckpt_heap_alloc(bytes);
  if (!grown) return false;
  memcpy(items, &grown, sizeof grown);
  *capacity = wanted;
  return true;
}

void tfckpt_sort(void *items, size_t count, size_t item_size,
                 int (*compare)(const void *, const void *)) {
  const char *item = items;
  for (size_t i = 1; i < count; i++, item += item_size) {
    if (compare(item, item + item_size) > 0) {
      qsort(items, count, item_size, compare);
      return;
    }
  }
}
