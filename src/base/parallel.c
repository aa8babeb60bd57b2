#include "base/parallel.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/number.h"
#include "base/system.h"
#include "base/watch.h"

typedef struct shared_loop {
  uint64_t count, stride;
  unsigned threads;
  tfckpt_step step;
  void *context;
  tfckpt_watch *watch;
  _Atomic uint64_t next;
  _Atomic unsigned workers;
  _Atomic uint64_t failed_at; /* UINT64_MAX until a step fails */
  pthread_mutex_t lock;       /* guards the two below */
  tfckpt_status status;
  tfckpt_error *err;
} shared_loop;

static void record_failure(shared_loop *loop, uint64_t index, tfckpt_status status,
                           const tfckpt_error *err) {
  pthread_mutex_lock(&loop->lock);
  if (index < loop->failed_at) {
    loop->failed_at = index;
    loop->status = status;
    tfckpt_error_copy(loop->err, err);
  }
  pthread_mutex_unlock(&loop->lock);
}

static void work(shared_loop *loop, unsigned worker) {
  tfckpt_error err;
  for (uint64_t next; (next = loop->next) < loop->count;) {
    /* Shares shrink towards the end, so that the threads finish together. */
    uint64_t share = (loop->count - next) / (2 * (uint64_t)loop->threads);
    share = TFCKPT_MAX(1, TFCKPT_MIN(share, loop->stride));
    uint64_t index = atomic_fetch_add(&loop->next, share);
    for (uint64_t end = TFCKPT_MIN(index + share, loop->count); index < end; index++) {
      if (index > loop->failed_at) return;
      tfckpt_status st = loop->step(loop->context, index, worker, &err);
      if (st) record_failure(loop, index, st, &err);
    }
  }
}

static void *work_as_helper(void *argument) {
  shared_loop *loop = argument;
  tfckpt_watch_enter(loop->watch);
  work(loop, ++loop->workers);
  return NULL;
}

bool tfckpt_thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
  sigset_t all, saved;
  sigfillset(&all);
  sigdelset(&all, SIGSEGV);
  sigdelset(&all, SIGBUS);
  pthread_sigmask(SIG_SETMASK, &all, &saved);
  bool started = pthread_create(thread, NULL, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &saved, NULL);
  return started;
}

tfckpt_status tfckpt_parallel_for(uint64_t count, uint64_t stride, unsigned threads,
                                  tfckpt_step step, void *context, tfckpt_error *err) {
  threads = (unsigned)TFCKPT_MAX(1, TFCKPT_MIN(TFCKPT_MIN(threads, TFCKPT_MAX_THREADS), count));
  shared_loop loop = {.count = count,
                      .stride = stride,
                      .threads = threads,
                      .step = step,
                      .context = context,
                      .watch = tfckpt_watch_current(),
                      .failed_at = UINT64_MAX,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .err = err};
  pthread_t helpers[TFCKPT_MAX_THREADS];
  unsigned started = 0; /* with fewer than asked for, the loop is only slower */
  while (started < threads - 1 && tfckpt_thread_start(&helpers[started], work_as_helper, &loop))
    tfckpt_thread_move_away(helpers[started++]);
  work(&loop, 0);
  /* The last steps may be long ones, and only this thread can hear a cancellation. */
  while (started)
    if (tfckpt_thread_join(helpers[started - 1], TFCKPT_POLL_MS))
      started--;
    else
      tfckpt_watch_poll(NULL);
  return loop.status;
}

unsigned tfckpt_thread_limit(const tfckpt_run *run) {
  unsigned threads = run && run->threads ? run->threads : tfckpt_cpu_count();
  return TFCKPT_MIN(threads, TFCKPT_MAX_THREADS);
}
