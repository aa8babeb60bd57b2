/* Syncs a file in the background while it is still being written. A disk with a cache takes most of
 * its time only when it is told to flush, and this way that time passes beside the job's own. */
#ifndef TFCKPT_STORAGE_FLUSHER_H
#define TFCKPT_STORAGE_FLUSHER_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* It starts as {0}. */
typedef struct tfckpt_flusher {
  _Atomic bool taken; /* by the writer that is starting a sync; it guards the rest */
  bool started, evicts;
  pthread_t thread;
  int fd, failure; /* the latter is an errno, which the system reports only once */
} tfckpt_flusher;

/* Starts a sync unless one is under way. With `evict`, what it syncs then leaves the page cache.
 * Many threads may call it at once. */
void tfckpt_flusher_nudge(tfckpt_flusher *flusher, int fd, bool evict);

/* Once the writers are done: waits, and returns false and sets errno if any sync failed. */
bool tfckpt_flusher_finish(tfckpt_flusher *flusher);

#endif
