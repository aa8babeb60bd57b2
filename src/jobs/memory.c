#include "jobs/memory.h"

#include "base/system.h"

bool tfckpt_memory_allocate(tfckpt_memory *memory, size_t size) {
  if (size && !(memory->pages = tfckpt_pages_alloc(size))) return false;
  memory->size = size;
  return true;
}

tfckpt_memory *tfckpt_memory_new(size_t size) {
  tfckpt_memory *memory = malloc(sizeof *memory);
  if (!memory) return NULL;
  *memory = (tfckpt_memory){.references = 1};
  if (tfckpt_memory_allocate(memory, size)) return memory;
  free(memory);
  return NULL;
}

void tfckpt_memory_release(tfckpt_memory *memory) {
  if (!memory || --memory->references) return;
  tfckpt_pages_free(memory->pages, memory->size);
  tfckpt_arena_free(&memory->strings);
  tfckpt_close(memory->lender);
  free(memory);
}
