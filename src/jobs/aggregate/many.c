/* Many reports at once. Threads read runs of them side by side, and take turns to commit them. */
#include <time.h>

#include "jobs/aggregate/aggregate.h"
#include "source/pass.h"
#include "storage/path.h"

/* A run holds up to this much, so that the totals seldom move to another core's cache. */
#define RUN_BYTES (8 * TFCKPT_MIB)
/* For the runs of all threads, unless one report is more. */
#define MEMORY_BUDGET (48 * TFCKPT_MIB)
#define OPENING_WEIGHT (128 * TFCKPT_KIB) /* what opening a report costs, as if in bytes */
enum { LONGEST_RUN = 64, VOTERS = 15 };

typedef struct gathering {
  tfckpt_aggregator *aggregator;
  const tfckpt_listed_report *reports;
  size_t count;
  tfckpt_aggregate_options options;
  tfckpt_run inner; /* for each report: threads, but no callbacks */
  tfckpt_pass pass;
  tfckpt_listings listings;
  size_t first, end, run_length; /* of the reports at hand */
  uint64_t run_bytes;            /* a run ends early once it has this much */
  uint64_t progress_bytes;       /* that each of them counts for */

  pthread_mutex_t lock; /* guards the next two */
  size_t turn;          /* the report that is to be committed next */
  size_t failed_at;     /* the first report of the first step that failed */
  pthread_cond_t turned;

  /* These belong to whoever has the turn. */
  tfckpt_aggregate_counts counts;
  uint64_t typical_bytes; /* those of the first report counted, plus one */
  tfckpt_buffer notes;    /* each ends with NUL; only the caller's thread may give them */
} gathering;

/* A report that was read, or could not be. */
typedef struct staged {
  tfckpt_contribution given;
  const tfckpt_error *failure;
} staged;

static tfckpt_status stage(gathering *job, size_t index, bool with_values,
                           tfckpt_workspace *workspace, tfckpt_contribution *out,
                           tfckpt_error *err) {
  tfckpt_source *source = NULL;
  tfckpt_open_options options = job->options.open;
  options.run = &job->inner;
  uint64_t held = 0;
  tfckpt_status st =
      tfckpt_report_open(&job->reports[index], &options, &job->listings,
                         with_values ? &workspace->arena : NULL, &source, &held, err);
  if (!st) st = tfckpt_contribution_describe(job->aggregator, source, workspace, out, err);
  if (!st && with_values)
    st = tfckpt_contribution_read(out, source, held != 0, workspace, &job->inner, err);
  out->bytes = TFCKPT_MAX(out->bytes, held);
  tfckpt_close(source);
  return st;
}

static bool is_fault_of_report(tfckpt_status status) {
  return status != TFCKPT_NO_MEMORY && status != TFCKPT_CANCELLED;
}

/* An odd first report must not get all the others skipped, so the commonest terms win. The
 * voters are the same for every part of a job. */
static tfckpt_status vote(gathering *job, tfckpt_error *err) {
  tfckpt_contribution voters[VOTERS] = {0};
  tfckpt_workspace *workspace = tfckpt_workspace_take(job->aggregator);
  if (!workspace) return tfckpt_no_memory(err);
  size_t count = 0, winner = 0, most = 0;
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < TFCKPT_MIN(job->count, VOTERS); i++) {
    st = stage(job, i, false, workspace, &voters[count], err);
    count += !st && voters[count].clients;
    if (is_fault_of_report(st)) st = TFCKPT_OK;
  }
  for (size_t i = 0; i < count; i++) {
    size_t votes = voters[i].is_state ? VOTERS : 0;
    for (size_t j = 0; j < count; j++)
      votes += !tfckpt_terms_compare(voters[i].terms, voters[j].terms, NULL);
    if (votes > most) winner = i;
    most = TFCKPT_MAX(most, votes);
  }
  if (!st && count) st = tfckpt_aggregator_fix(job->aggregator, &voters[winner], err);
  tfckpt_workspace_return(job->aggregator, workspace);
  return st;
}

static tfckpt_status await_turn(gathering *job, size_t index, tfckpt_error *err) {
  for (;;) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += TFCKPT_POLL_MS * 1000000L;
    until.tv_sec += until.tv_nsec / 1000000000L;
    until.tv_nsec %= 1000000000L;
    pthread_mutex_lock(&job->lock);
    if (job->turn != index && index < job->failed_at)
      pthread_cond_timedwait(&job->turned, &job->lock, &until);
    bool ours = job->turn == index, stopped = index >= job->failed_at;
    pthread_mutex_unlock(&job->lock);
    if (ours) return TFCKPT_OK;
    /* The step that failed has a lower index than this one, so its failure is the one reported. */
    if (stopped) return tfckpt_fail(err, TFCKPT_CANCELLED, "cancelled");
    TFCKPT_TRY(tfckpt_watch_poll(err));
  }
}

/* Gives the turn to a report, or after a failure, tells all from there on that none will come. */
static void announce(gathering *job, size_t index, bool failed) {
  pthread_mutex_lock(&job->lock);
  if (failed)
    job->failed_at = TFCKPT_MIN(job->failed_at, index);
  else
    job->turn = index;
  pthread_cond_broadcast(&job->turned);
  pthread_mutex_unlock(&job->lock);
}

static void give_notes(gathering *job) {
  for (size_t at = 0; at < job->notes.size; at += strlen(job->notes.data + at) + 1)
    tfckpt_note(job->options.open.run, "skipped %s", job->notes.data + at);
  job->notes.size = 0;
}

/* Counts a staged report, or skips it, or fails. */
static tfckpt_status judge(gathering *job, size_t index, const staged *report,
                           tfckpt_workspace *workspace, tfckpt_error *err) {
  tfckpt_error cause;
  tfckpt_status st = report->failure ? tfckpt_error_copy(&cause, report->failure)
                                     : tfckpt_aggregator_commit(job->aggregator, &report->given,
                                                                workspace, &job->inner, &cause);
  if (!st) {
    job->counts.counted += report->given.clients;
    if (!job->typical_bytes && !report->given.is_state)
      job->typical_bytes = report->given.bytes + 1;
    return TFCKPT_OK;
  }
  if (!job->reports[index].report.path) tfckpt_error_prefix(&cause, "report %zu", index);
  if (!job->options.skip_bad || !is_fault_of_report(st)) return tfckpt_error_copy(err, &cause);
  job->counts.skipped++;
  tfckpt_buffer_append(&job->notes, cause.message, strlen(cause.message) + 1);
  return tfckpt_buffer_check(&job->notes, err);
}

/* Stages reports from `*next` on until they fill a run, and judges them when their turn comes. */
static tfckpt_status take_run(gathering *job, size_t *next, size_t end, tfckpt_workspace *workspace,
                              tfckpt_error *err) {
  staged run[LONGEST_RUN];
  size_t first = *next, count = 0;
  for (uint64_t bytes = 0; first + count < end && bytes < job->run_bytes; count++) {
    staged *report = &run[count];
    *report = (staged){0};
    if (stage(job, first + count, true, workspace, &report->given, err) &&
        !(report->failure = tfckpt_arena_copy(&workspace->arena, err, 1, sizeof *err)))
      return tfckpt_no_memory(err);
    bytes += report->given.bytes + (report->failure ? TFCKPT_MIB : 0); /* it may hold memory too */
  }
  *next += count;
  TFCKPT_TRY(await_turn(job, first, err));
  for (size_t i = 0; i < count; i++) TFCKPT_TRY(judge(job, first + i, &run[i], workspace, err));
  return TFCKPT_OK;
}

static tfckpt_status take_step(void *context, uint64_t step, unsigned worker, tfckpt_error *err) {
  gathering *job = context;
  size_t first = job->first + step * job->run_length, next = first;
  size_t end = TFCKPT_MIN(first + job->run_length, job->end);
  tfckpt_workspace *workspace = tfckpt_workspace_take(job->aggregator);
  tfckpt_status st = workspace ? TFCKPT_OK : tfckpt_no_memory(err);
  while (!st && next < end) {
    st = take_run(job, &next, end, workspace, err);
    if (!st && !worker) give_notes(job);
    if (!st) announce(job, next, false);
    tfckpt_workspace_clear(workspace);
  }
  if (workspace) tfckpt_workspace_return(job->aggregator, workspace);
  if (!st) st = tfckpt_pass_advance(&job->pass, (end - first) * job->progress_bytes, err);
  if (st) announce(job, first, true);
  return st;
}

static tfckpt_status take_range(gathering *job, size_t first, size_t end, unsigned threads,
                                tfckpt_error *err) {
  job->first = first;
  job->end = end;
  job->progress_bytes = job->typical_bytes;
  return tfckpt_pass_for(&job->pass, (end - first) * job->progress_bytes,
                         tfckpt_divide_up(end - first, job->run_length), 1, threads, take_step, job,
                         err);
}

static tfckpt_status gather(gathering *job, size_t next, size_t end, tfckpt_error *err) {
  if (job->options.skip_bad && !job->aggregator->is_fixed) TFCKPT_TRY(vote(job, err));
  /* Until a report has been counted, neither the terms nor the sizes are known. */
  for (; next < end && !job->typical_bytes; next++)
    TFCKPT_TRY(take_range(job, next, next + 1, 1, err));
  if (next == end) return TFCKPT_OK;

  const char *path = job->reports[next].report.path;
  bool distant = job->options.open.storage || (path && tfckpt_path_is_url(path));
  bool slight = !distant && (end - next) * (job->typical_bytes + OPENING_WEIGHT) < TFCKPT_MIB;
  unsigned allowed = slight ? 1 : tfckpt_pass_threads(&job->pass, distant);
  uint64_t affordable = MEMORY_BUDGET / TFCKPT_MAX(job->typical_bytes, TFCKPT_MIB);
  unsigned threads = (unsigned)TFCKPT_MAX(1, TFCKPT_MIN(affordable, allowed));
  job->inner.threads = allowed / threads;
  job->run_bytes = TFCKPT_MIN(MEMORY_BUDGET / threads, RUN_BYTES);
  uint64_t length = TFCKPT_MIN(job->run_bytes / job->typical_bytes, (end - next) / threads);
  job->run_length = distant ? 1 : TFCKPT_MAX(1, TFCKPT_MIN(length, LONGEST_RUN));
  return take_range(job, next, end, threads, err);
}

tfckpt_status tfckpt_aggregator_add_range(tfckpt_aggregator *aggregator,
                                          const tfckpt_report_list *list, size_t first, size_t end,
                                          const tfckpt_aggregate_options *options,
                                          tfckpt_aggregate_counts *counts, tfckpt_error *err) {
  gathering job = {.aggregator = aggregator,
                   .reports = list->reports.items,
                   .count = list->reports.count,
                   .options = *options,
                   .inner.threads = options->open.run ? options->open.run->threads : 0,
                   .run_length = 1,
                   .run_bytes = RUN_BYTES,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .turn = first,
                   .failed_at = SIZE_MAX,
                   .turned = PTHREAD_COND_INITIALIZER};
  tfckpt_pass_begin(&job.pass, options->open.run);
  tfckpt_status st = gather(&job, first, end, err);
  give_notes(&job);
  tfckpt_buffer_free(&job.notes);
  tfckpt_listings_free(&job.listings);
  *counts = job.counts;
  return tfckpt_pass_end(&job.pass, st, err);
}

tfckpt_status tfckpt_aggregator_add_all(tfckpt_aggregator *aggregator, const tfckpt_report *reports,
                                        size_t count, const tfckpt_aggregate_options *options,
                                        tfckpt_aggregate_counts *counts, tfckpt_error *err) {
  const tfckpt_aggregate_options given = options ? *options : (tfckpt_aggregate_options){0};
  tfckpt_report_list list = {0};
  *counts = (tfckpt_aggregate_counts){0};
  tfckpt_status st = tfckpt_reports_expand(reports, count, &given, &list, err);
  if (!st)
    st = tfckpt_aggregator_add_range(aggregator, &list, 0, list.reports.count, &given, counts, err);
  tfckpt_report_list_free(&list);
  return st;
}

/* Refuses a target that is in the way now, rather than after all the work. */
static tfckpt_status check_output(const char *path, const tfckpt_write_options *write,
                                  tfckpt_error *err) {
  tfckpt_write_options options = write ? *write : (tfckpt_write_options){0};
  tfckpt_source *nothing;
  options.dry_run = true;
  TFCKPT_TRY(tfckpt_open_arrays(NULL, 0, &nothing, err));
  tfckpt_status st = tfckpt_write(nothing, path, &options, err);
  tfckpt_close(nothing);
  return st;
}

tfckpt_status tfckpt_aggregate(tfckpt_aggregator *aggregator, const tfckpt_report *reports,
                               size_t count, const tfckpt_aggregate_options *options, bool partial,
                               const tfckpt_write_options *write, tfckpt_aggregate_counts *counts,
                               tfckpt_source **written, tfckpt_error *err) {
  const char *output = options ? options->output : NULL;
  tfckpt_source *source;
  *counts = (tfckpt_aggregate_counts){0};
  if (!output) return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "the options name no output");
  if (write && write->part)
    return tfckpt_aggregate_part(aggregator, reports, count, options, partial, write, counts,
                                 written, err);
  TFCKPT_TRY(check_output(output, write, err));
  TFCKPT_TRY(tfckpt_aggregator_add_all(aggregator, reports, count, options, counts, err));
  TFCKPT_TRY(
      (partial ? tfckpt_aggregator_state : tfckpt_aggregator_result)(aggregator, &source, err));
  tfckpt_status st = tfckpt_write(source, output, write, err);
  if (written) return tfckpt_source_hand_over(source, st, written);
  tfckpt_close(source);
  return st;
}
