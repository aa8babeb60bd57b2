/* The text file, named `checkpoint`, in which a training folder records its checkpoints. */
#ifndef TFCKPT_FORMATS_STATE_FILE_H
#define TFCKPT_FORMATS_STATE_FILE_H

#include "storage/file.h"

#define TFCKPT_STATE_FILE "checkpoint"

typedef struct tfckpt_recorded_path {
  const char *path;
  const char *as_typed;  /* with its backslashes as they stand, for hand-written Windows paths */
  const char *timestamp; /* may be NULL */
} tfckpt_recorded_path;

/* Its strings are in the arena that it was read with. */
typedef struct tfckpt_state {
  tfckpt_recorded_path latest;
  tfckpt_recorded_path *all; /* oldest first */
  size_t count;
  const char *last_preserved; /* a timestamp; may be NULL */
} tfckpt_state;

/* Fails with TFCKPT_CORRUPT if the file is anything else. */
tfckpt_status tfckpt_state_read(tfckpt_file *file, tfckpt_arena *arena, tfckpt_state *out,
                                tfckpt_error *err);

/* Makes `name` the latest checkpoint of a state, which may be {0}, and keeps the rest. False when
 * memory runs out. */
bool tfckpt_state_set_latest(tfckpt_state *state, const char *name, tfckpt_arena *arena);

/* Records the checkpoint `from` as `to`, in the same place. Returns whether that is a change. */
bool tfckpt_state_rename(tfckpt_state *state, const char *from, const char *to);

void tfckpt_state_print(const tfckpt_state *state, tfckpt_buffer *out);

#endif
