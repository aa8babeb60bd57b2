#include "base/lock.h"

#include <sched.h>
#include <unistd.h>

static void set_up_for(tfckpt_lock *lock, pid_t self) {
  for (pid_t seen; (seen = lock->process) != self;) {
    if (seen != -self && atomic_compare_exchange_strong(&lock->process, &seen, -self)) {
      pthread_mutex_init(&lock->mutex, NULL);
      lock->process = self;
    } else {
      sched_yield();
    }
  }
}

bool tfckpt_lock_take(tfckpt_lock *lock) {
  set_up_for(lock, getpid());
  pthread_mutex_lock(&lock->mutex);
  bool abandoned = lock->held;
  lock->held = true;
  return abandoned;
}

void tfckpt_lock_release(tfckpt_lock *lock) {
  lock->held = false;
  pthread_mutex_unlock(&lock->mutex);
}
