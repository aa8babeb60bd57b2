#include "storage/file.h"

static void close_memory_file(tfckpt_file *file) {
  free(file);
}

tfckpt_file *tfckpt_memory_file_new(const char *path, const void *data, uint64_t size) {
  static const tfckpt_file_ops OPS = {.close = close_memory_file};
  size_t path_size = strlen(path) + 1;
  tfckpt_file *file = malloc(sizeof *file + path_size);
  if (!file) return NULL;
  *file = tfckpt_memory_file(memcpy(file + 1, path, path_size), data, size);
  file->ops = &OPS;
  file->references = 1;
  return file;
}

tfckpt_file *tfckpt_file_retain(tfckpt_file *file) {
  file->references++;
  return file;
}

void tfckpt_file_close(tfckpt_file *file) {
  if (file && file->ops && --file->references == 0) file->ops->close(file);
}

tfckpt_status tfckpt_file_require(const tfckpt_file *file, uint64_t offset, uint64_t size,
                                  tfckpt_error *err) {
  if (tfckpt_fits(offset, size, file->size)) return TFCKPT_OK;
  uint64_t needed;
  if (!tfckpt_add(offset, size, &needed)) needed = INT64_MAX;
  return tfckpt_fail(err, TFCKPT_CORRUPT,
                     "truncated: the file has %" PRIu64 " bytes, but %" PRIu64 " are needed",
                     file->size, needed);
}

tfckpt_status tfckpt_file_read(tfckpt_file *file, uint64_t offset, size_t size, void *out,
                               tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_file_require(file, offset, size, err));
  if (!size) return TFCKPT_OK;
  if (!file->memory) return file->ops->read(file, offset, size, out, err);
  memcpy(out, file->memory + offset, size);
  return TFCKPT_OK;
}

tfckpt_status tfckpt_file_view(tfckpt_file *file, uint64_t offset, size_t size, tfckpt_arena *arena,
                               const uint8_t **out, tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_file_require(file, offset, size, err));
  if (file->memory) {
    *out = file->memory + offset;
    return TFCKPT_OK;
  }
  uint8_t *copy = tfckpt_arena_alloc(arena, size, 1);
  *out = copy;
  return copy ? tfckpt_file_read(file, offset, size, copy, err) : tfckpt_no_memory(err);
}
