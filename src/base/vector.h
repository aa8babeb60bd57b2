/* An array that grows. It starts as {0}; free its `items` with free(). */
#ifndef TFCKPT_BASE_VECTOR_H
#define TFCKPT_BASE_VECTOR_H

#include <stdbool.h>
#include <stdlib.h>

#define TFCKPT_VECTOR(type) \
  struct {                  \
    type *items;            \
    size_t count, capacity; \
  }

/* Both yield false, and change nothing, when memory runs out. */
#define TFCKPT_RESERVE(vector, extra)                                                  \
  ((extra) <= (vector)->capacity - (vector)->count ||                                  \
   tfckpt_vector_grow(&(vector)->items, &(vector)->capacity, (vector)->count, (extra), \
                      sizeof(__typeof__((vector)->items[0]))))
#define TFCKPT_PUSH(vector, ...) \
  (TFCKPT_RESERVE(vector, 1) && ((vector)->items[(vector)->count++] = (__VA_ARGS__), true))

/* `items` is the address of the array's pointer. */
bool tfckpt_vector_grow(void *items, size_t *capacity, size_t count, size_t extra,
                        size_t item_size);

/* qsort, but free for input that is in order already, as most of ours is, or empty. */
void tfckpt_sort(void *items, size_t count, size_t item_size,
                 int (*compare)(const void *, const void *));

#endif
