/* Progress and cancellation for one call. While a thread is inside a watch, code of any depth that
 * waits or loops for long can poll it, with no need to be handed it. */
#ifndef TFCKPT_BASE_WATCH_H
#define TFCKPT_BASE_WATCH_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

#define TFCKPT_POLL_MS 20

typedef struct tfckpt_watch {
  tfckpt_run run;
  pthread_t caller; /* the only thread that calls back */
  _Atomic uint64_t done;
  uint64_t total, reported_at;
  _Atomic bool cancelled;
} tfckpt_watch;

/* `run` may be NULL. */
void tfckpt_watch_init(tfckpt_watch *watch, const tfckpt_run *run);

/* Makes it this thread's, and returns the one to leave to. A watch with no callback does not hide
 * the one around it. */
tfckpt_watch *tfckpt_watch_enter(tfckpt_watch *watch);
void tfckpt_watch_leave(tfckpt_watch *outer);
tfckpt_watch *tfckpt_watch_current(void);

/* Fails once the caller has cancelled. On the caller's thread it first reports progress, if that is
 * due. */
tfckpt_status tfckpt_watch_poll(tfckpt_error *err);

/* Reports now. For the caller's thread, before a step that cannot be taken back. */
tfckpt_status tfckpt_watch_report(tfckpt_watch *watch, tfckpt_error *err);

#endif
