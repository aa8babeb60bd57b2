#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/system.h"

/* Lets AddressSanitizer see the bounds of allocations inside a block. */
#ifndef __has_feature /* Clang's way to tell */
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define POISON(at, size) __asan_poison_memory_region(at, size)
#define UNPOISON(at, size) __asan_unpoison_memory_region(at, size)
#else
#define POISON(at, size) ((void)0)
#define UNPOISON(at, size) ((void)0)
#endif

#define FIRST_BLOCK TFCKPT_KIB /* malloc keeps those of up to this size at hand */
#define GROWTH 4
#define LEAST_LONE (256 * TFCKPT_KIB)
#define LARGEST_BLOCK (4 * TFCKPT_MIB) /* unless one allocation needs more */

typedef struct tfckpt_arena_block {
  struct tfckpt_arena_block *next;
  size_t size; /* of `bytes` */
  char bytes[];
} block;

static void free_blocks(block *first) {
  for (block *next; first; first = next) {
    next = first->next;
    UNPOISON(first->bytes, first->size);
    tfckpt_pages_free(first, sizeof *first + first->size);
  }
}

static block *take_spare(tfckpt_arena *arena, size_t size) {
  for (block **link = &arena->spare; *link; link = &(*link)->next) {
    block *spare = *link;
    if (spare->size < size) continue;
    *link = spare->next;
    return spare;
  }
  /* Keeping blocks that proved too small would let an arena with growing needs hoard them. */
  free_blocks(arena->spare);
  arena->spare = NULL;
  return NULL;
}

static bool open_block(tfckpt_arena *arena, size_t size) {
  block *fresh = take_spare(arena, size);
  if (!fresh) {
    /* Blocks grow with need. One that is made for a single large allocation does not count. */
    size_t total =
        arena->regular_size ? TFCKPT_MIN(arena->regular_size * GROWTH, LARGEST_BLOCK) : FIRST_BLOCK;
    if (size <= total / 2 || total < LEAST_LONE) arena->regular_size = total;
    if (size > total / 2) total = sizeof(block) + size;
    if (!(fresh = total < TFCKPT_HUGE_PAGE ? malloc(total) : tfckpt_pages_alloc(total)))
      return false;
    fresh->size = total - sizeof(block);
    POISON(fresh->bytes, fresh->size);
  }
  fresh->next = arena->block;
  arena->block = fresh;
  return true;
}

void tfckpt_arena_expect(tfckpt_arena *arena, size_t size) {
  if (size >= TFCKPT_HUGE_PAGE / GROWTH) arena->regular_size = TFCKPT_HUGE_PAGE / GROWTH;
}

static size_t aligned_start(const block *in, size_t used, size_t alignment) {
  return used + (-(uintptr_t)(in->bytes + used) & (alignment - 1));
}

static void *take(tfckpt_arena *arena, size_t size, size_t alignment) {
  size_t start = arena->block ? aligned_start(arena->block, arena->used, alignment) : 0;
  if (!arena->block || !tfckpt_fits(start, size, arena->block->size)) {
    if (!open_block(arena, size + alignment)) return NULL;
    start = aligned_start(arena->block, 0, alignment);
  }
  arena->used = start + size;
  UNPOISON(arena->block->bytes + start, size);
  return arena->block->bytes + start;
}

void *tfckpt_arena_alloc(tfckpt_arena *arena, size_t count, size_t item_size) {
  uint64_t size;
  if (!tfckpt_multiply(count, item_size, &size)) return NULL;
  return take(arena, size, size >= TFCKPT_KIB ? TFCKPT_CACHE_LINE : size >= 16 ? 16 : 8);
}

void *tfckpt_arena_zeroed(tfckpt_arena *arena, size_t count, size_t item_size) {
  void *items = tfckpt_arena_alloc(arena, count, item_size);
  return items ? memset(items, 0, count * item_size) : NULL;
}

void *tfckpt_arena_copy(tfckpt_arena *arena, const void *items, size_t count, size_t item_size) {
  void *copy = tfckpt_arena_alloc(arena, count, item_size);
  return copy && count ? memcpy(copy, items, count * item_size) : copy;
}

char *tfckpt_arena_string(tfckpt_arena *arena, tfckpt_bytes bytes) {
  char *copy = bytes.size < INT64_MAX ? take(arena, bytes.size + 1, 1) : NULL;
  if (!copy) return NULL;
  if (bytes.size) memcpy(copy, bytes.data, bytes.size);
  copy[bytes.size] = '\0';
  return copy;
}

char *tfckpt_arena_printf(tfckpt_arena *arena, const char *format, ...) {
  char short_text[256];
  va_list args;
  va_start(args, format);
  size_t length = (size_t)vsnprintf(short_text, sizeof short_text, format, args);
  va_end(args);
  if (length < sizeof short_text)
    return tfckpt_arena_string(arena, tfckpt_span(short_text, length));
  char *text = length < INT64_MAX ? take(arena, length + 1, 1) : NULL;
  if (!text) return NULL;
  va_start(args, format);
  vsnprintf(text, length + 1, format, args);
  va_end(args);
  return text;
}

char *tfckpt_arena_join(tfckpt_arena *arena, const char *const *texts) {
  size_t size = 1;
  for (const char *const *text = texts; *text; text++) size += strlen(*text);
  char *joined = take(arena, size, 1);
  for (char *end = joined; joined && *texts; texts++) end = stpcpy(end, *texts);
  return joined;
}

void tfckpt_arena_rewind(tfckpt_arena *arena, tfckpt_arena_mark mark) {
  while (arena->block != mark.block) {
    block *last = arena->block;
    arena->block = last->next;
    last->next = arena->spare;
    arena->spare = last;
    POISON(last->bytes, last->size);
  }
  arena->used = mark.used;
  if (mark.block) POISON(mark.block->bytes + mark.used, mark.block->size - mark.used);
}

void tfckpt_arena_absorb(tfckpt_arena *arena, tfckpt_arena *other) {
  if (other->block) {
    block *oldest = other->block;
    while (oldest->next) oldest = oldest->next;
    oldest->next = arena->block;
    arena->block = other->block;
    arena->used = other->used;
    other->block = NULL;
  }
  tfckpt_arena_free(other);
}

void tfckpt_arena_free(tfckpt_arena *arena) {
  free_blocks(arena->block);
  free_blocks(arena->spare);
  *arena = (tfckpt_arena){0};
}
