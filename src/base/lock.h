/* A mutex for what outlives a call, and so may be inherited by a forked child. A plain one that
 * some thread held at the fork would stay locked there for ever. It starts as {0}. */
#ifndef TFCKPT_BASE_LOCK_H
#define TFCKPT_BASE_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

typedef struct tfckpt_lock {
  _Atomic pid_t process; /* for which `mutex` was set up; negated while that is being done */
  pthread_mutex_t mutex;
  bool held;
} tfckpt_lock;

/* Returns true if the last holder was left behind by a fork. What it was changing is then half
 * done, which matters unless it publishes its work with one last store. */
bool tfckpt_lock_take(tfckpt_lock *lock);
void tfckpt_lock_release(tfckpt_lock *lock);

#endif
