/* Federated aggregation: sums, means and grouped sums of the tensors that clients report.
 *
 * A report is any source; as a rule, the bytes of a V1 or FCv1 checkpoint. The first one counted
 * fixes the names, dtypes and shapes that the others must have. A report is checked in full before
 * any of it is added, so a rejected one leaves no trace. Floats are added as float64 (float64 as
 * two of them) and integers in 128 bits, and each result is rounded once. */
#ifndef TFCKPT_FEDERATED_H
#define TFCKPT_FEDERATED_H

#include "write.h"

#define TFCKPT_DEFAULT_MAX_REPORT_SIZE ((uint64_t)2 << 30)
#define TFCKPT_DEFAULT_MAX_GROUPS 10000000

/* Every tensor of a report must be summed, averaged, a key, the weight, or left out by `selection`.
 * With none of the first four, the aggregator takes them from the first state that it merges. */
typedef struct tfckpt_aggregator_options {
  const char *const *sum; /* PCRE2 patterns, of integer or float tensors */
  size_t sum_count;
  const char *const *mean; /* the same, of float tensors */
  size_t mean_count;
  const char *weight; /* the name of a positive number that weighs each report in every mean */
  /* The names of key columns. Each sum but a scalar is then a column of the same length, whose rows
   * are added by key, as int64, uint64 or float64. Groups come out in the order first seen. */
  const char *const *group_by;
  size_t group_by_count;
  tfckpt_selection selection;

  bool wide;                /* give all results in 64 bits, rather than in the reports' dtypes */
  uint64_t min_clients;     /* that a result needs; at least 1 */
  uint64_t max_report_size; /* the bytes that the aggregated tensors of one report may take */
  uint64_t max_groups;      /* their keys together may take 256 bytes for each, or 1 MiB */
  void *reserved[4];
} tfckpt_aggregator_options;

/* Many threads may use one at once. */
typedef struct tfckpt_aggregator tfckpt_aggregator;

/* Copies the options. */
TFCKPT_API tfckpt_status tfckpt_aggregator_new(const tfckpt_aggregator_options *options,
                                               tfckpt_aggregator **out, tfckpt_error *err);
TFCKPT_API void tfckpt_aggregator_free(tfckpt_aggregator *aggregator);

/* Fixes the names, dtypes and shapes from an example, such as the server's own model with a weight,
 * so that no client gets to. Its values are neither read nor counted. */
TFCKPT_API tfckpt_status tfckpt_aggregator_expect(tfckpt_aggregator *aggregator,
                                                  tfckpt_source *example, tfckpt_error *err);

/* Counts one client, or rejects its report and says why. A saved state is rejected too, since it
 * could claim any number of clients. */
TFCKPT_API tfckpt_status tfckpt_aggregator_add(tfckpt_aggregator *aggregator, tfckpt_source *report,
                                               const tfckpt_run *run, tfckpt_error *err);
TFCKPT_API tfckpt_status tfckpt_aggregator_add_memory(tfckpt_aggregator *aggregator,
                                                      const void *data, size_t size,
                                                      const tfckpt_run *run, tfckpt_error *err);

TFCKPT_API uint64_t tfckpt_aggregator_clients(tfckpt_aggregator *aggregator);

/* The result so far, as a source of its own to read or write. Fails if there are too few clients,
 * or a sum overflows its dtype. More reports can be added afterwards. */
TFCKPT_API tfckpt_status tfckpt_aggregator_result(tfckpt_aggregator *aggregator,
                                                  tfckpt_source **out, tfckpt_error *err);

/* All that it has added, unrounded, as a source of its own. Write that to save it. */
TFCKPT_API tfckpt_status tfckpt_aggregator_state(tfckpt_aggregator *aggregator, tfckpt_source **out,
                                                 tfckpt_error *err);

/* Adds all the clients of a state, or none. A new aggregator resumes a saved one this way. */
TFCKPT_API tfckpt_status tfckpt_aggregator_merge(tfckpt_aggregator *aggregator,
                                                 tfckpt_source *state, const tfckpt_run *run,
                                                 tfckpt_error *err);

/* ---- Many reports at once ---- */

/* The first of these that is set. */
typedef struct tfckpt_report {
  /* A report, a saved state, or a folder of reports, which are taken in the natural order of their
   * names. Several paths of one checkpoint count once. A remote folder must end with a slash. */
  const char *path;
  tfckpt_source *source;
  tfckpt_bytes contents;
} tfckpt_report;

typedef struct tfckpt_aggregate_options {
  /* Note each bad report and go on. Unless they are fixed already, the names, dtypes and shapes are
   * then those that most of the first 15 reports have. */
  bool skip_bad;
  const char *output;       /* a checkpoint that is never taken as a report; may be NULL */
  tfckpt_open_options open; /* its `run` is that of the whole call */
  void *reserved[4];
} tfckpt_aggregate_options;

typedef struct tfckpt_aggregate_counts {
  uint64_t counted; /* clients, with those of merged states */
  uint64_t skipped; /* reports */
} tfckpt_aggregate_counts;

/* Reads reports on all cores and adds them in the order given, so that the result does not depend
 * on the threads. It stops at the first bad one, with those before it added. `counts` is set
 * whatever the result. */
TFCKPT_API tfckpt_status tfckpt_aggregator_add_all(tfckpt_aggregator *aggregator,
                                                   const tfckpt_report *reports, size_t count,
                                                   const tfckpt_aggregate_options *options,
                                                   tfckpt_aggregate_counts *counts,
                                                   tfckpt_error *err);

/* The same, and then writes the result or, if `partial`, the state to `options->output`, which it
 * checks first. Gives what it wrote in `*written`, unless that is NULL.
 *
 * With `write->part`, a new aggregator takes one share of the reports, and writes its state as a
 * part (see parts.h). Joining the parts finishes the job. */
TFCKPT_API tfckpt_status tfckpt_aggregate(tfckpt_aggregator *aggregator,
                                          const tfckpt_report *reports, size_t count,
                                          const tfckpt_aggregate_options *options, bool partial,
                                          const tfckpt_write_options *write,
                                          tfckpt_aggregate_counts *counts, tfckpt_source **written,
                                          tfckpt_error *err);

#endif
