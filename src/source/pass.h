/* A pass is the frame around all the reads of one job. It holds the threads' working memory, the
 * progress made, and the checksums that were only partly gathered. Until it has ended well, nothing
 * read in it may be published or returned. */
#ifndef TFCKPT_SOURCE_PASS_H
#define TFCKPT_SOURCE_PASS_H

#include "base/map.h"
#include "base/parallel.h"
#include "base/system.h"
#include "base/watch.h"
#include "source/source.h"

typedef struct tfckpt_pass tfckpt_pass;

/* One thread's part of a pass. */
struct tfckpt_lane {
  tfckpt_pass *pass;
  unsigned worker;      /* 0 on the caller's thread */
  bool lend_unaligned;  /* the job only hands lent bytes on */
  bool only_asking;     /* lending reads and checks nothing; the job will read for real later */
  tfckpt_arena scratch; /* a stack: whoever marks it rewinds it */
  tfckpt_arena strings; /* the bytes of the strings that were read; see tfckpt_lane_strings */
  /* If `rationed`, what they may still take. Asking for more fails, and sets `overdrawn`. */
  uint64_t string_allowance;
  bool rationed, overdrawn;
  char apart[TFCKPT_CACHE_LINE]; /* keeps other lanes' writes off this one's cache lines */
};

/* It must not move between its beginning and its end. */
struct tfckpt_pass {
  tfckpt_watch watch;
  bool measuring; /* what is read now will be read again, so a view that counts should not */
  bool sharing;   /* other processes read the rest of what this one reads in part */
  tfckpt_lane first_lane, *other_lanes;
  unsigned threads; /* 0 until somebody asks */

  pthread_mutex_t lock; /* guards the rest, which is check.c's */
  TFCKPT_VECTOR(struct tfckpt_tally *) tallies;
  tfckpt_map tally_of_check;
  tfckpt_arena arena;
};

void tfckpt_pass_begin(tfckpt_pass *pass, const tfckpt_run *run);

/* Unless the job's `status` is a failure already, checks in full each extent that was read in part,
 * and gives the caller a last chance to cancel. Frees the pass and returns the job's result. The
 * sources that were read must still be open. */
tfckpt_status tfckpt_pass_end(tfckpt_pass *pass, tfckpt_status status, tfckpt_error *err);

/* How many workers the pass may have, each of which then has a lane. Call it before starting any.
 */
unsigned tfckpt_pass_threads(tfckpt_pass *pass, bool distant);

static inline tfckpt_lane *tfckpt_pass_lane(tfckpt_pass *pass, unsigned worker) {
  return worker ? &pass->other_lanes[worker - 1] : &pass->first_lane;
}

/* Room for the bytes of strings that are being read. Fails if they overdraw the lane's allowance.
 */
tfckpt_status tfckpt_lane_strings(tfckpt_lane *lane, uint64_t size, char **out, tfckpt_error *err);

/* tfckpt_parallel_for, as part of the pass: adds `bytes` to what there is to do, and watches. */
tfckpt_status tfckpt_pass_for(tfckpt_pass *pass, uint64_t bytes, uint64_t count, uint64_t stride,
                              unsigned threads, tfckpt_step step, void *context, tfckpt_error *err);

/* From a step of that: counts bytes as done, and fails if the caller has cancelled. */
static inline tfckpt_status tfckpt_pass_advance(tfckpt_pass *pass, uint64_t bytes,
                                                tfckpt_error *err) {
  if (pass->watch.run.progress) pass->watch.done += bytes;
  return tfckpt_watch_poll(err);
}

#endif
