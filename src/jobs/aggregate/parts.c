/* One aggregate on many processes. Each takes a run of the reports, so that joining their states in
 * order gives the groups in the order that one process would. */
#include <sys/stat.h>

#include "formats/locate.h"
#include "formats/tf_v2/tf_v2.h"
#include "jobs/aggregate/aggregate.h"
#include "jobs/share.h"

#define REPORT_WEIGHT (64 * TFCKPT_KIB) /* what opening a report costs, as if in bytes */

typedef struct sharing {
  tfckpt_aggregator *aggregator;
  const tfckpt_aggregate_options *options;
  tfckpt_report_list list;
  size_t first, end; /* this process's reports */
  tfckpt_aggregate_counts counts;
  tfckpt_part_job job;
} sharing;

static void mix_in(sharing *work, const void *data, size_t size) {
  work->job.manifest.job = tfckpt_hash(tfckpt_span(data, size), work->job.manifest.job);
}

static void mix_number(sharing *work, uint64_t number) {
  mix_in(work, &number, sizeof number);
}

static void mix_options(sharing *work) {
  const tfckpt_aggregator *aggregator = work->aggregator;
  uint64_t numbers[] = {aggregator->min_clients,   aggregator->wide,
                        aggregator->groups.limit,  aggregator->max_report_size,
                        work->options->skip_bad,   work->options->open.no_verify,
                        work->job.manifest.partial};
  mix_in(work, numbers, sizeof numbers);
  for (size_t i = 0; i < aggregator->rules.list.count; i++) {
    const tfckpt_use_rule *rule = &aggregator->rules.list.items[i];
    mix_number(work, rule->kind);
    mix_in(work, rule->text, strlen(rule->text));
  }
  for (size_t i = 0; i < aggregator->terms.count; i++) {
    const tfckpt_term *term = &aggregator->terms.items[i];
    mix_number(work, term->dtype);
    mix_in(work, term->name.data, term->name.size);
    mix_in(work, term->shape, term->rank * sizeof(int64_t));
  }
}

/* Returns the report's size, or 0 if that is not known. */
static uint64_t mix_report(sharing *work, const tfckpt_report *report) {
  const char *path = report->path ? report->path : "", *name = tfckpt_path_name(path);
  const char *index = tfckpt_arena_printf(&work->list.arena, "%s" TFCKPT_INDEX_SUFFIX, path);
  struct stat found;
  mix_in(work, name, strlen(name));
  if (!report->path || work->options->open.storage ||
      (stat(path, &found) != 0 && (!index || stat(index, &found) != 0))) {
    work->job.identified = false;
    return report->contents.size;
  }
  int64_t version[] = {found.st_size, found.st_mtim.tv_sec, found.st_mtim.tv_nsec};
  mix_in(work, version, sizeof version);
  return (uint64_t)found.st_size;
}

static tfckpt_status choose_share(sharing *work, const tfckpt_part *part, tfckpt_error *err) {
  size_t count = work->list.reports.count;
  uint64_t *sizes = TFCKPT_NEW(&work->list.arena, uint64_t, count), total = 0, at = 0;
  if (!sizes) return tfckpt_no_memory(err);
  mix_options(work);
  for (size_t i = 0; i < count; i++) {
    uint64_t size = mix_report(work, &work->list.reports.items[i].report) + REPORT_WEIGHT;
    total += sizes[i] = TFCKPT_MIN(size, INT64_MAX / count);
  }
  for (size_t i = 0; i < count; at += sizes[i++]) {
    uint32_t owner = tfckpt_part_owner(part, at + sizes[i] / 2, total);
    work->first += owner < part->index;
    work->end += owner <= part->index;
  }
  return TFCKPT_OK;
}

static tfckpt_status make_state(void *context, tfckpt_source **out, tfckpt_error *err) {
  sharing *work = context;
  TFCKPT_TRY(tfckpt_aggregator_add_range(work->aggregator, &work->list, work->first, work->end,
                                         work->options, &work->counts, err));
  return tfckpt_aggregator_state(work->aggregator, out, err);
}

/* The counts of an earlier run's part, which stand if that is kept. */
static void recall_counts(sharing *work, const char *path) {
  tfckpt_source *part = NULL;
  uint64_t reports = work->end - work->first, clients;
  if (!tfckpt_open(path, NULL, &part, NULL) && !tfckpt_state_clients(part, &clients, NULL))
    work->counts = (tfckpt_aggregate_counts){clients, reports - TFCKPT_MIN(clients, reports)};
  tfckpt_close(part);
}

static tfckpt_status add_up_counts(sharing *work, const tfckpt_part *part, tfckpt_error *err) {
  tfckpt_bytes *all;
  TFCKPT_TRY(tfckpt_part_exchange(part, TFCKPT_OK, tfckpt_span(&work->counts, sizeof work->counts),
                                  &work->list.arena, &all, err));
  work->counts = (tfckpt_aggregate_counts){0};
  for (uint32_t i = 0; i < part->count; i++) {
    tfckpt_aggregate_counts theirs = {0};
    memcpy(&theirs, all[i].data, TFCKPT_MIN(all[i].size, sizeof theirs));
    work->counts.counted += theirs.counted;
    work->counts.skipped += theirs.skipped;
  }
  return TFCKPT_OK;
}

static tfckpt_status run(sharing *work, const tfckpt_report *reports, size_t count,
                         const tfckpt_write_options *write, tfckpt_source **written,
                         tfckpt_error *err) {
  const tfckpt_part *part = write->part;
  const char *output = work->options->output;
  const char *own = tfckpt_part_path(&work->list.arena, output, part->index, part->count);
  tfckpt_status st = own ? tfckpt_reports_expand(reports, count, work->options, &work->list, err)
                         : tfckpt_no_memory(err);
  if (!st) st = choose_share(work, part, err);
  /* The others are waiting to hear from this process. */
  if (st && part->gather)
    tfckpt_part_exchange(part, st, tfckpt_text(""), &work->list.arena, NULL, err);
  if (st) return st;
  recall_counts(work, own);
  TFCKPT_TRY(tfckpt_part_job_run(&work->job, output, write, err));
  if (part->gather) TFCKPT_TRY(add_up_counts(work, part, err));
  if (!written) return TFCKPT_OK;
  if (write->dry_run || (part->gather && part->index))
    return tfckpt_open_arrays(NULL, 0, written, err);
  return tfckpt_open(part->gather ? output : own, NULL, written, err);
}

tfckpt_status tfckpt_aggregate_part(tfckpt_aggregator *aggregator, const tfckpt_report *reports,
                                    size_t count, const tfckpt_aggregate_options *options,
                                    bool partial, const tfckpt_write_options *write,
                                    tfckpt_aggregate_counts *counts, tfckpt_source **written,
                                    tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_part_check(write->part, err));
  if (tfckpt_aggregator_clients(aggregator))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "a job in parts needs a new aggregator");
  sharing work = {.aggregator = aggregator,
                  .options = options,
                  .job = {.manifest = {.kind = TFCKPT_PART_OF_AGGREGATE,
                                       .min_clients = aggregator->min_clients,
                                       .max_groups = aggregator->groups.limit,
                                       .wide = aggregator->wide,
                                       .partial = partial},
                          .identified = true,
                          .make = make_state,
                          .context = &work}};
  tfckpt_status st = run(&work, reports, count, write, written, err);
  *counts = work.counts;
  tfckpt_report_list_free(&work.list);
  return st;
}

static tfckpt_status merge_in_order(tfckpt_aggregator *aggregator, tfckpt_source *const *parts,
                                    uint32_t count, tfckpt_error *err) {
  tfckpt_source **ordered = calloc(count, sizeof(void *));
  tfckpt_status st = ordered ? TFCKPT_OK : tfckpt_no_memory(err);
  for (uint32_t i = 0; !st && i < count; i++) {
    tfckpt_manifest own;
    if (!(st = tfckpt_manifest_parse(parts[i]->manifest, &own, err))) ordered[own.index] = parts[i];
  }
  for (uint32_t i = 0; !st && i < count; i++)
    st = tfckpt_aggregator_take_in(aggregator, ordered[i], false, NULL, err);
  free(ordered);
  return st;
}

tfckpt_status tfckpt_aggregate_join(tfckpt_source *const *parts, const tfckpt_manifest *job,
                                    tfckpt_source **out, tfckpt_error *err) {
  tfckpt_aggregator_options options = {.wide = job->wide,
                                       .min_clients = job->min_clients,
                                       .max_report_size = INT64_MAX,
                                       .max_groups = job->max_groups};
  tfckpt_aggregator *aggregator;
  tfckpt_source *joined = NULL;
  TFCKPT_TRY(tfckpt_aggregator_new(&options, &aggregator, err));
  tfckpt_status st = merge_in_order(aggregator, parts, job->count, err);
  if (!st)
    st = (job->partial ? tfckpt_aggregator_state : tfckpt_aggregator_result)(aggregator, &joined,
                                                                             err);
  if (!st && !(joined->caveat =
                   tfckpt_arena_printf(&joined->arena, "the parts counted %" PRIu64 " report%s",
                                       aggregator->clients, tfckpt_plural(aggregator->clients))))
    st = tfckpt_no_memory(err);
  tfckpt_aggregator_free(aggregator);
  return tfckpt_source_hand_over(joined, st, out);
}
