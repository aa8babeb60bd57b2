#include "jobs/memory.h"

#include "base/system.h"

tfckpt_memory *tfckpt_memory_new(size_t size) {
  tfckpt_memory *memory = malloc(sizeof *memory);
  if (!memory) return NULL;
  *memory = (tfckpt_memory){
      .references = 1, .pages = size ? tfckpt_pages_alloc(size) : NULL, .size = size};
  if (memory->pages || !size) return memory;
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
