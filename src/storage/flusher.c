#include "storage/flusher.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/parallel.h"
#include "base/system.h"

static void *flush(void *argument) {
  tfckpt_flusher *flusher = argument;
  if (fdatasync(flusher->fd) != 0) flusher->failure = errno;
  if (flusher->evicts) posix_fadvise(flusher->fd, 0, 0, POSIX_FADV_DONTNEED);
  return NULL;
}

void tfckpt_flusher_nudge(tfckpt_flusher *flusher, int fd, bool evict) {
  if (atomic_exchange(&flusher->taken, true)) return;
  if (!flusher->started || tfckpt_thread_join(flusher->thread, 0)) {
    flusher->fd = fd;
    flusher->evicts = evict;
    flusher->started = tfckpt_thread_start(&flusher->thread, flush, flusher);
  }
  flusher->taken = false;
}

bool tfckpt_flusher_finish(tfckpt_flusher *flusher) {
  if (flusher->started) pthread_join(flusher->thread, NULL);
  flusher->started = false;
  if (flusher->failure) errno = flusher->failure;
  return !flusher->failure;
}
