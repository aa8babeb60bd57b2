/* The hidden names, beside a target, under which its files are written before they are published.
 * The first follows from the target's, and is an empty file that is locked while in use. The rest
 * add a number to it. So two writers of one target exclude each other, and each run clears what a
 * killed one left. */
#ifndef TFCKPT_STORAGE_STAGING_H
#define TFCKPT_STORAGE_STAGING_H

#include <sys/types.h>

#include "base/arena.h"

/* It starts as {0}. Its strings are in the caller's arena. */
typedef struct tfckpt_staging {
  const char *folder; /* the target's, with a final slash; "" for the current one */
  const char *path;   /* of the lock file; NULL until it is ours */
  int lock;
  mode_t usual_mode; /* the permissions that a new folder gets here */
  size_t count;      /* of the names given out */
  size_t existing;   /* how much of `folder` was there before */
  bool interrupted;  /* an earlier run was killed after it began to write */
} tfckpt_staging;

/* Makes the target's folder too, if need be. */
tfckpt_status tfckpt_staging_open(tfckpt_staging *staging, const char *target, tfckpt_arena *arena,
                                  tfckpt_error *err);

/* The next hidden name, which nothing has. NULL when memory runs out. */
const char *tfckpt_staging_name(tfckpt_staging *staging, tfckpt_arena *arena);

/* A folder of such a name, with a final slash, that only its owner can enter. */
tfckpt_status tfckpt_staging_folder(tfckpt_staging *staging, tfckpt_arena *arena, const char **out,
                                    tfckpt_error *err);

/* Removes all that still has one of the names, and the folders made for them that are empty. */
void tfckpt_staging_close(tfckpt_staging *staging);

/* Makes each folder that `path` names before a slash. Sets `*existing`, which may be NULL, to the
 * length of the part that was there already. */
tfckpt_status tfckpt_make_folders(const char *path, size_t *existing, tfckpt_error *err);

/* Returns when the folder's entries are on disk. */
tfckpt_status tfckpt_sync_folder(const char *folder, tfckpt_error *err);

#endif
