/* A loop on several threads. They live only as long as the loop, so a process may fork freely. */
#ifndef TFCKPT_BASE_PARALLEL_H
#define TFCKPT_BASE_PARALLEL_H

#include <pthread.h>

#include "base/error.h"

#define TFCKPT_MAX_THREADS 256

/* `worker` is below the thread count, and 0 on the calling thread. `err` is never NULL. */
typedef tfckpt_status (*tfckpt_step)(void *context, uint64_t index, unsigned worker,
                                     tfckpt_error *err);

/* Runs `step` for each index below `count`. A thread takes up to `stride` neighbouring indexes at
 * a time. Stops soon after a failure, and reports the failure with the lowest index. */
tfckpt_status tfckpt_parallel_for(uint64_t count, uint64_t stride, unsigned threads,
                                  tfckpt_step step, void *context, tfckpt_error *err);

/* pthread_create, with signals blocked so that the program's reach the program's own threads. */
bool tfckpt_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* The threads that `run`, which may be NULL, allows. It reads files, so spare tiny jobs. */
unsigned tfckpt_thread_limit(const tfckpt_run *run);

#endif
