/* Local file descriptors, for reading and writing alike. */
#ifndef TFCKPT_STORAGE_DESCRIPTOR_H
#define TFCKPT_STORAGE_DESCRIPTOR_H

#include <stdbool.h>
#include <sys/resource.h>

/* Whether a descriptor may stay open between uses. The system hands out the lowest free number, so
 * keeping only the lower half bounds all checkpoints in the process together, with no shared state.
 * Other files are reopened for each use. */
static inline bool tfckpt_descriptor_may_stay(int fd) {
  struct rlimit limit;
  return fd < 16 || (getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd < limit.rlim_cur / 2);
}

#endif
