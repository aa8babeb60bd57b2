#include "base/watch.h"

#include "base/number.h"
#include "base/system.h"

/* NULL again by the time that any public call returns. */
static _Thread_local tfckpt_watch *current;

void tfckpt_watch_init(tfckpt_watch *watch, const tfckpt_run *run) {
  *watch = (tfckpt_watch){.caller = pthread_self()};
  if (run) watch->run = *run;
}

tfckpt_watch *tfckpt_watch_enter(tfckpt_watch *watch) {
  tfckpt_watch *outer = current;
  if (watch && watch->run.progress) current = watch;
  return outer;
}

void tfckpt_watch_leave(tfckpt_watch *outer) {
  current = outer;
}

tfckpt_watch *tfckpt_watch_current(void) {
  return current;
}

static tfckpt_status unless_cancelled(const tfckpt_watch *watch, tfckpt_error *err) {
  return watch->cancelled ? tfckpt_fail(err, TFCKPT_CANCELLED, "cancelled") : TFCKPT_OK;
}

tfckpt_status tfckpt_watch_report(tfckpt_watch *watch, tfckpt_error *err) {
  if (watch->run.progress && !watch->cancelled) {
    uint64_t done = watch->done;
    tfckpt_watch *inside = current;
    current = NULL; /* the callback may call the library */
    watch->cancelled =
        !watch->run.progress(watch->run.user, TFCKPT_MIN(done, watch->total), watch->total);
    current = inside;
    watch->reported_at = tfckpt_milliseconds();
  }
  return unless_cancelled(watch, err);
}

tfckpt_status tfckpt_watch_poll(tfckpt_error *err) {
  tfckpt_watch *watch = current;
  if (!watch) return TFCKPT_OK;
  bool due = pthread_equal(watch->caller, pthread_self()) &&
             tfckpt_milliseconds() - watch->reported_at >= TFCKPT_POLL_MS;
  return due ? tfckpt_watch_report(watch, err) : unless_cancelled(watch, err);
}
