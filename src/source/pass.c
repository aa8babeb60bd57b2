#include "source/pass.h"

#include "source/check.h"

enum { DISTANT_THREADS = 16 };

void tfckpt_pass_begin(tfckpt_pass *pass, const tfckpt_run *run) {
  *pass = (tfckpt_pass){.first_lane.pass = pass, .lock = PTHREAD_MUTEX_INITIALIZER};
  tfckpt_watch_init(&pass->watch, run);
}

unsigned tfckpt_pass_threads(tfckpt_pass *pass, bool distant) {
  if (pass->threads) return pass->threads;
  unsigned threads = tfckpt_thread_limit(&pass->watch.run);
  /* Threads that wait for a server need no CPU. */
  if (distant && !pass->watch.run.threads) threads = TFCKPT_MAX(threads, DISTANT_THREADS);
  if (threads > 1 && !(pass->other_lanes = calloc(threads - 1, sizeof(tfckpt_lane)))) threads = 1;
  for (unsigned worker = 1; worker < threads; worker++)
    pass->other_lanes[worker - 1] = (tfckpt_lane){.pass = pass, .worker = worker};
  return pass->threads = threads;
}

tfckpt_status tfckpt_pass_for(tfckpt_pass *pass, uint64_t bytes, uint64_t count, uint64_t stride,
                              unsigned threads, tfckpt_step step, void *context,
                              tfckpt_error *err) {
  tfckpt_watch *outer = tfckpt_watch_enter(&pass->watch);
  pass->watch.total += bytes;
  tfckpt_status st = count ? tfckpt_watch_poll(err) : TFCKPT_OK;
  if (!st) st = tfckpt_parallel_for(count, stride, threads, step, context, err);
  tfckpt_watch_leave(outer);
  return st;
}

tfckpt_status tfckpt_pass_end(tfckpt_pass *pass, tfckpt_status status, tfckpt_error *err) {
  if (!status) status = tfckpt_checks_finish(pass, err);
  if (!status) status = tfckpt_watch_report(&pass->watch, err);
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

tfckpt_status tfckpt_lane_strings(tfckpt_lane *lane, uint64_t size, char **out, tfckpt_error *err) {
  if (lane->rationed && size > lane->string_allowance) {
    lane->overdrawn = true;
    return tfckpt_fail(err, TFCKPT_LIMIT, "too many long strings for one read");
  }
  if (lane->rationed) lane->string_allowance -= size;
  return (*out = tfckpt_arena_alloc(&lane->strings, size, 1)) ? TFCKPT_OK : tfckpt_no_memory(err);
}
