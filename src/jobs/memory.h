/* The counted memory behind loaded arrays. */
#ifndef TFCKPT_JOBS_MEMORY_H
#define TFCKPT_JOBS_MEMORY_H

#include "source/source.h"
#include "tfckpt/read.h"

struct tfckpt_memory {
  _Atomic size_t references;
  char *pages;
  size_t size;
  tfckpt_arena strings;
  tfckpt_source *lender; /* retained; may be NULL */
};

/* With one reference, and `size` bytes of pages unless that is 0. NULL when memory runs out. */
tfckpt_memory *tfckpt_memory_new(size_t size);

/* Gives pages to one that has none. */
bool tfckpt_memory_allocate(tfckpt_memory *memory, size_t size);

static inline tfckpt_memory *tfckpt_memory_retain(tfckpt_memory *memory) {
  atomic_fetch_add_explicit(&memory->references, 1, memory_order_relaxed);
  return memory;
}

#endif
