/* Paths as text. Nothing here touches a file system. */
#ifndef TFCKPT_STORAGE_PATH_H
#define TFCKPT_STORAGE_PATH_H

#include "base/arena.h"
#include "base/error.h"

/* What follows the last slash. */
static inline const char *tfckpt_path_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

/* What comes before that, with the slash; "" if there is none. */
static inline char *tfckpt_path_folder(tfckpt_arena *arena, const char *path) {
  return tfckpt_arena_string(arena, tfckpt_span(path, (size_t)(tfckpt_path_name(path) - path)));
}

static inline char *tfckpt_path_join(tfckpt_arena *arena, const char *folder, const char *name) {
  if (!strcmp(folder, ".")) folder = "";
  bool bare = !*folder || tfckpt_ends_with(tfckpt_text(folder), "/");
  return TFCKPT_JOIN(arena, folder, bare ? "" : "/", name);
}

static inline bool tfckpt_path_is_url(const char *path) {
  size_t scheme = strcspn(path, ":/");
  return scheme > 1 && tfckpt_starts_with(tfckpt_text(path + scheme), "://");
}

/* A name of the form STEM-00001-of-00004. */
typedef struct tfckpt_shard_name {
  tfckpt_bytes stem;
  uint32_t index, count;
} tfckpt_shard_name;

#define TFCKPT_SHARD_FORMAT "-%05" PRIu32 "-of-%05" PRIu32

#define TFCKPT_MAX_SHARDS 99999

/* `stem` and `suffix`, then TFCKPT_SHARD_FORMAT. */
char *tfckpt_shard_path(tfckpt_arena *arena, const char *stem, const char *suffix, uint32_t index,
                        uint32_t count);

bool tfckpt_shard_name_parse(tfckpt_bytes name, tfckpt_shard_name *out);

/* Refuses more shards than such names can count. */
tfckpt_status tfckpt_shard_count_check(size_t count, tfckpt_error *err);

/* What two paths share if they name one checkpoint: the path that was opened in the end, and the
 * query of a web address, which that leaves out though it may be what picks the file. */
char *tfckpt_path_identity(tfckpt_arena *arena, const char *opened, const char *given);

#endif
