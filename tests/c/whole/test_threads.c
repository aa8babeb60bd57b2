/* Runs the threaded paths, and compares with one thread. `make tsan` also looks for races. */
#include <pthread.h>
#include <stdatomic.h>

#include "workloads.h"

enum { THREADS = 4, ROWS = 40000 };

static _Atomic int threads_started;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker's names */
typedef int create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
create __real_pthread_create, __wrap_pthread_create;

int __wrap_pthread_create(pthread_t *id, const pthread_attr_t *how, void *(*f)(void *), void *x) {
  threads_started++;
  return __real_pthread_create(id, how, f, x);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static int set_up(void **state) {
  int result = enter_new_folder(state);
  if (!result) make_inputs(ROWS);
  return result;
}

static bool keep_going(void *user, uint64_t done, uint64_t total) {
  *(uint64_t *)user = done + total; /* a race, if it is ever called on two threads */
  return true;
}

static uint64_t result_on(unsigned threads, const workload *work) {
  uint64_t progress;
  attempt now = {.run = {.threads = threads, .progress = keep_going, .user = &progress}};
  reset_output(work);
  threads_started = 0;
  if (work->job(work, &now)) fail_msg("%s: %s", work->name, now.err.message);
  return now.digest + digest_output();
}

static void every_job_gives_the_same_on_several_threads(void **state) {
  (void)state;
  int jobs = 0, threaded = 0;
  for (const workload *work = workloads; work->name; work++, jobs++) {
    uint64_t alone = result_on(1, work);
    if (result_on(THREADS, work) != alone) fail_msg("%s depends on the threads", work->name);
    threaded += threads_started > 0;
  }
  assert_in_range(threaded, jobs * 7 / 8, jobs);
}

typedef struct caller {
  tfckpt_source *source;
  tfckpt_aggregator *aggregator;
  attempt now;
  tfckpt_status status;
} caller;

/* Runs copies of a caller at once, and returns the digest that they must all get. */
static uint64_t call_at_once(void *(*call)(void *), caller model) {
  caller callers[THREADS];
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) {
    callers[i] = model;
    assert_int_equal(pthread_create(&threads[i], NULL, call, &callers[i]), 0);
  }
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < THREADS; i++) {
    if (callers[i].status) fail_msg("%s", callers[i].now.err.message);
    assert_int_equal(callers[i].now.digest, callers[0].now.digest);
  }
  return callers[0].now.digest;
}

/* Partial reads come first, since they fill what a source remembers. */
static void *read_in_every_way(void *argument) {
  caller *self = argument;
  tfckpt_error *err = &self->now.err;
  tfckpt_source *source = tfckpt_retain(self->source);
  const tfckpt_tensor *tensor;
  for (size_t i = 0; !self->status && (tensor = tfckpt_tensor_at(source, i)); i++) {
    tfckpt_array row = {.tensor = tensor};
    const int64_t last = tensor->shape[0] - 1;
    self->status = tensor->ids ? tfckpt_load_ids(source, &row, &last, 1, NULL, NULL, err)
                               : tfckpt_load_rows(source, &row, &last, 1, NULL, err);
    tfckpt_memory_release(row.memory);
  }
  if (!self->status) self->status = digest_source(&self->now, source);
  tfckpt_close(source);
  return NULL;
}

static void many_threads_share_a_source(void **state) {
  (void)state;
  for (const workload *work = workloads; work->name; work++) {
    if (!tfckpt_starts_with(tfckpt_text(work->name), "load ")) continue;
    caller model = {0};
    assert_ok(tfckpt_open(work->from, NULL, &model.source, ERR));
    uint64_t digest = call_at_once(read_in_every_way, model);
    assert_ok(digest_source(&model.now, model.source));
    assert_int_equal(digest, model.now.digest);
    tfckpt_close(model.source);
  }
}

static void *report_and_look(void *argument) {
  caller *self = argument;
  tfckpt_source *result = NULL;
  attempt look = {0};
  self->status = tfckpt_aggregator_add(self->aggregator, self->source, NULL, &self->now.err);
  if (!self->status)
    self->status = tfckpt_aggregator_result(self->aggregator, &result, &self->now.err);
  if (!self->status) self->status = digest_source(&look, result);
  tfckpt_close(result);
  return NULL;
}

static void many_threads_share_an_aggregator(void **state) {
  (void)state;
  const char *counts = "counts", *key = "key";
  for (size_t grouped = 0; grouped < 2; grouped++) {
    tfckpt_aggregator_options rules = {
        .sum = &counts,
        .sum_count = 1,
        .group_by = &key,
        .group_by_count = grouped,
        .selection = {.include = (const char *[]){counts, key}, .include_count = 1 + grouped}};
    caller model = {0};
    tfckpt_source *result;
    tfckpt_array sums = {0};
    assert_ok(tfckpt_open("in/reports/1", NULL, &model.source, ERR));
    assert_ok(tfckpt_aggregator_new(&rules, &model.aggregator, ERR));
    call_at_once(report_and_look, model);
    assert_ok(tfckpt_aggregator_result(model.aggregator, &result, ERR));
    assert_ok(tfckpt_find(result, counts, &sums.tensor, ERR));
    assert_ok(tfckpt_load(result, &sums, 1, NULL, ERR));
    int64_t total = 0;
    for (uint64_t i = 0; i < sums.tensor->elements; i++) total += ((int64_t *)sums.data)[i];
    assert_int_equal(total, (int64_t)THREADS * ROWS * (ROWS - 1) / 2);
    tfckpt_memory_release(sums.memory);
    tfckpt_close(result);
    tfckpt_aggregator_free(model.aggregator);
    tfckpt_close(model.source);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_job_gives_the_same_on_several_threads),
      cmocka_unit_test(many_threads_share_a_source),
      cmocka_unit_test(many_threads_share_an_aggregator),
  };
  return cmocka_run_group_tests(tests, set_up, remove_folder);
}
