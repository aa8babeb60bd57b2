#include "source/sink.h"

#include <sys/stat.h>

#include "storage/path.h"

tfckpt_status tfckpt_sink_create(tfckpt_sink *sink, const char *name, tfckpt_role role,
                                 uint64_t size, tfckpt_output **out, tfckpt_error *err) {
  *out = &sink->memory;
  if (sink->publication) {
    tfckpt_staged *file;
    TFCKPT_TRY(tfckpt_publication_add(sink->publication, name, role, &file, err));
    *out = &file->output;
  } else if (sink->memory.memory || role != TFCKPT_ROLE_HEAD) {
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "that takes several files, and only one can be written to memory");
  }
  return tfckpt_output_resize(*out, size, err);
}

tfckpt_status tfckpt_sink_create_with(tfckpt_sink *sink, const char *name, tfckpt_role role,
                                      tfckpt_bytes contents, tfckpt_error *err) {
  tfckpt_output *output;
  TFCKPT_TRY(tfckpt_sink_create(sink, name, role, contents.size, &output, err));
  return tfckpt_output_write(output, 0, contents.data, contents.size, err);
}

bool tfckpt_sink_finds(tfckpt_sink *sink, const char *name) {
  if (!sink->publication) return false;
  const char *path = tfckpt_path_join(&sink->arena, sink->publication->staging.folder, name);
  struct stat found;
  /* When in doubt, say yes: the caller then takes the careful way. */
  return !path || lstat(path, &found) == 0 || (errno != ENOENT && errno != ENAMETOOLONG);
}
