/* Many allocations with one lifetime. An arena starts as {0} and belongs to one thread. */
#ifndef TFCKPT_BASE_ARENA_H
#define TFCKPT_BASE_ARENA_H

#include "base/bytes.h"

typedef struct tfckpt_arena {
  struct tfckpt_arena_block *block; /* the one being filled; earlier ones hang from it */
  struct tfckpt_arena_block *spare; /* rewound ones, kept for reuse */
  size_t used;
  size_t regular_size; /* of the last block made for many allocations */
} tfckpt_arena;

/* Each returns NULL only when memory runs out or the size overflows. Allocations are aligned for
 * any scalar, and large ones to a cache line. */
void *tfckpt_arena_alloc(tfckpt_arena *arena, size_t count, size_t item_size);
void *tfckpt_arena_zeroed(tfckpt_arena *arena, size_t count, size_t item_size);
void *tfckpt_arena_copy(tfckpt_arena *arena, const void *items, size_t count, size_t item_size);
char *tfckpt_arena_string(tfckpt_arena *arena, tfckpt_bytes bytes); /* adds a NUL */
TFCKPT_PRINTF(2, 3) char *tfckpt_arena_printf(tfckpt_arena *arena, const char *format, ...);

/* The texts end to end, without the cost of printf. */
#define TFCKPT_JOIN(arena, ...) tfckpt_arena_join(arena, (const char *const[]){__VA_ARGS__, NULL})
char *tfckpt_arena_join(tfckpt_arena *arena, const char *const *texts);

/* `count` zeroed items. */
#define TFCKPT_NEW(arena, type, count) ((type *)tfckpt_arena_zeroed(arena, count, sizeof(type)))

/* Spares an arena that will take about `size` bytes the small blocks with which it would begin. */
void tfckpt_arena_expect(tfckpt_arena *arena, size_t size);

/* Rewinding to a mark takes back all that was allocated since, which makes an arena a stack. */
typedef struct tfckpt_arena_mark {
  struct tfckpt_arena_block *block;
  size_t used;
} tfckpt_arena_mark;

static inline tfckpt_arena_mark tfckpt_arena_here(const tfckpt_arena *arena) {
  return (tfckpt_arena_mark){arena->block, arena->used};
}
void tfckpt_arena_rewind(tfckpt_arena *arena, tfckpt_arena_mark mark);

/* Makes `arena` the owner of all that `other` holds, and empties `other`. Ends its marks. */
void tfckpt_arena_absorb(tfckpt_arena *arena, tfckpt_arena *other);
void tfckpt_arena_free(tfckpt_arena *arena);

#endif
