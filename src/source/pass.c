#include "source/pass.h"

#include "base/parallel.h"
#include "source/check.h"

enum { REPORT_EVERY_MS = 20, DISTANT_THREADS = 16 };

void tfckpt_pass_begin(tfckpt_pass *pass, const tfckpt_run *run) {
  *pass = (tfckpt_pass){.first_lane.pass = pass, .lock = PTHREAD_MUTEX_INITIALIZER};
  if (run) pass->run = *run;
}

unsigned tfckpt_pass_threads(tfckpt_pass *pass, bool distant) {
  if (pass->threads) return pass->threads;
  unsigned threads = tfckpt_thread_limit(&pass->run);
  /* Threads that wait for a server need no CPU. */
  if (distant && !pass->run.threads) threads = TFCKPT_MAX(threads, DISTANT_THREADS);
  if (threads > 1 && !(pass->other_lanes = calloc(threads - 1, sizeof(tfckpt_lane)))) threads = 1;
  for (unsigned worker = 1; worker < threads; worker++)
    pass->other_lanes[worker - 1] = (tfckpt_lane){.pass = pass, .worker = worker};
  return pass->threads = threads;
}

static tfckpt_status report(tfckpt_pass *pass, tfckpt_error *err) {
  uint64_t done = pass->done;
  if (!pass->run.progress ||
      pass->run.progress(pass->run.user, TFCKPT_MIN(done, pass->total), pass->total))
    return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_CANCELLED, "cancelled");
}

tfckpt_status tfckpt_pass_advance(tfckpt_pass *pass, unsigned worker, uint64_t bytes,
                                  tfckpt_error *err) {
  if (!pass->run.progress) return TFCKPT_OK;
  pass->done += bytes;
  if (worker) return TFCKPT_OK;
  uint64_t now = tfckpt_milliseconds();
  if (now - pass->reported_at < REPORT_EVERY_MS) return TFCKPT_OK;
  pass->reported_at = now;
  return report(pass, err);
}

tfckpt_status tfckpt_pass_end(tfckpt_pass *pass, tfckpt_status status, tfckpt_error *err) {
  if (!status) status = tfckpt_checks_finish(pass, err);
  if (!status) status = report(pass, err);
  for (unsigned worker = 0; worker < TFCKPT_MAX(pass->threads, 1); worker++) {
    tfckpt_arena_free(&tfckpt_pass_lane(pass, worker)->scratch);
    tfckpt_arena_free(&tfckpt_pass_lane(pass, worker)->strings);
  }
  free(pass->other_lanes);
  free(pass->tallies.items);
  tfckpt_map_free(&pass->tally_of_check);
  tfckpt_arena_free(&pass->arena);
  return status;
}
