/* A report, or a saved state, becomes a *contribution*: it is described, read into memory of its
 * own and checked, all with no lock. Only then is it committed, under the aggregator's lock, by
 * steps that cannot fail. */
#ifndef TFCKPT_JOBS_AGGREGATE_AGGREGATE_H
#define TFCKPT_JOBS_AGGREGATE_AGGREGATE_H

#include "base/map.h"
#include "base/pattern.h"
#include "jobs/aggregate/groups.h"
#include "jobs/aggregate/totals.h"
#include "source/manifest.h"
#include "storage/listings.h"
#include "tfckpt/federated.h"

typedef enum tfckpt_term_use {
  TFCKPT_USE_SUM,
  TFCKPT_USE_MEAN,
  TFCKPT_USE_COLUMN, /* a sum by group */
  TFCKPT_USE_KEY,
  TFCKPT_USE_WEIGHT,
  TFCKPT_USES
} tfckpt_term_use;

/* "sum", "mean" and so on, as messages and saved states spell them. */
extern const char *const tfckpt_use_names[TFCKPT_USES];

static inline bool tfckpt_use_adds(tfckpt_term_use use) {
  return use <= TFCKPT_USE_COLUMN;
}
static inline bool tfckpt_use_has_rows(tfckpt_term_use use) {
  return use == TFCKPT_USE_COLUMN || use == TFCKPT_USE_KEY;
}

/* One use of one tensor, with the name, dtype and shape that it has in a report. */
typedef struct tfckpt_term {
  tfckpt_bytes name; /* followed by NUL */
  tfckpt_term_use use;
  tfckpt_dtype dtype;
  size_t rank;
  const int64_t *shape;
  uint64_t elements;
  size_t position;             /* its rank in the order stored, which results keep */
  const tfckpt_tensor *tensor; /* until it is read */
  void *data;                  /* values; or totals, in an aggregator and in a state */
  _Atomic double peak;         /* no magnitude in `data` is above it */
} tfckpt_term;

/* Terms in the order of their names, then of their uses. */
typedef struct tfckpt_terms {
  tfckpt_term *items;
  size_t count;
} tfckpt_terms;

typedef struct tfckpt_contribution {
  const char *path;
  bool is_state;
  tfckpt_terms terms;
  uint64_t clients, rows, bytes;
  double weight; /* of all its clients, each of which has 1 if there is no weight term */
} tfckpt_contribution;

/* The memory of some contributions. It is used again, since fresh pages cost more than the work. */
typedef struct tfckpt_workspace {
  tfckpt_arena arena, strings;
  struct tfckpt_workspace *next;
} tfckpt_workspace;

/* ---- rules.c: what the options make of each name ---- */

typedef struct tfckpt_use_rule {
  const char *text;
  tfckpt_pattern *pattern; /* NULL for a literal name */
  unsigned kind;           /* a tfckpt_term_use, or a way of selecting */
} tfckpt_use_rule;

typedef struct tfckpt_rules {
  pthread_mutex_t lock; /* a pattern belongs to one thread at a time */
  TFCKPT_VECTOR(tfckpt_use_rule) list;
  unsigned kinds; /* a bit for each kind in the list */
  tfckpt_arena arena;
} tfckpt_rules;

/* Free the rules whatever the result. */
tfckpt_status tfckpt_rules_init(tfckpt_rules *rules, const tfckpt_aggregator_options *options,
                                tfckpt_error *err);
void tfckpt_rules_free(tfckpt_rules *rules);

static inline bool tfckpt_rules_have_uses(const tfckpt_rules *rules) {
  return rules->kinds & ((1U << TFCKPT_USES) - 1);
}

/* Sets a bit for each use of a tensor: none if it is left out. One with no use is an error. */
tfckpt_status tfckpt_rules_apply(tfckpt_rules *rules, tfckpt_bytes name, size_t rank, size_t *uses,
                                 tfckpt_error *err);

/* Fails unless each rule of use applies to some term. */
tfckpt_status tfckpt_rules_check_met(tfckpt_rules *rules, tfckpt_terms terms, tfckpt_error *err);

/* ---- aggregator.c ---- */

struct tfckpt_aggregator {
  tfckpt_rules rules;
  bool wide;
  uint64_t min_clients, max_report_size;

  /* Once it is set, `uses` and all of `terms` but their data, elements and peaks stay the same. */
  _Atomic bool is_fixed;
  tfckpt_map uses; /* by name, as tfckpt_rules_apply gave them */

  pthread_mutex_t lock; /* guards the rest */
  tfckpt_terms terms;   /* their `elements` say how many totals have room */
  tfckpt_arena arena;
  tfckpt_groups groups;
  uint64_t clients;
  double weight;

  pthread_mutex_t spare_lock;
  tfckpt_workspace *spare;
};

/* NULL when memory runs out. */
tfckpt_workspace *tfckpt_workspace_take(tfckpt_aggregator *aggregator);
void tfckpt_workspace_clear(tfckpt_workspace *workspace);
void tfckpt_workspace_return(tfckpt_aggregator *aggregator, tfckpt_workspace *workspace);

/* Fixes the terms to those of a described contribution, or checks that they are. */
tfckpt_status tfckpt_aggregator_fix(tfckpt_aggregator *aggregator, const tfckpt_contribution *like,
                                    tfckpt_error *err);

/* Adds a contribution that has been read, or changes nothing. `run` gives the threads. */
tfckpt_status tfckpt_aggregator_commit(tfckpt_aggregator *aggregator,
                                       const tfckpt_contribution *given,
                                       tfckpt_workspace *workspace, const tfckpt_run *run,
                                       tfckpt_error *err);

/* Describes, reads and commits a report or a state, whichever it is; or only fixes the terms. */
tfckpt_status tfckpt_aggregator_take_in(tfckpt_aggregator *aggregator, tfckpt_source *source,
                                        bool only_terms, const tfckpt_run *run, tfckpt_error *err);

/* ---- contribution.c. The messages of these name the source. ---- */

/* Describes a report or a state from its catalogue. The result lasts as long as the workspace. */
tfckpt_status tfckpt_contribution_describe(tfckpt_aggregator *aggregator, tfckpt_source *source,
                                           tfckpt_workspace *workspace, tfckpt_contribution *out,
                                           tfckpt_error *err);

/* Reads and checks its values. The source is not needed after that. Values are copied, so that none
 * can change once checked, unless the source is `in_workspace` already. */
tfckpt_status tfckpt_contribution_read(tfckpt_contribution *given, tfckpt_source *source,
                                       bool in_workspace, tfckpt_workspace *workspace,
                                       const tfckpt_run *run, tfckpt_error *err);

/* Says how the terms differ from those expected, if they do. It does not name the source. */
tfckpt_status tfckpt_terms_compare(tfckpt_terms expected, tfckpt_terms given, tfckpt_error *err);

/* ---- state.c: the saved form ---- */

bool tfckpt_is_aggregator_state(const tfckpt_source *source);

/* Refuses one part of a job, and a state unless it is allowed. */
tfckpt_status tfckpt_aggregator_screen(const tfckpt_source *source, bool may_be_state,
                                       tfckpt_error *err);

tfckpt_status tfckpt_state_clients(tfckpt_source *source, uint64_t *clients, tfckpt_error *err);

/* Reads the header, and lists the terms, unsorted, in `out`, which has room for them. */
tfckpt_status tfckpt_state_describe(tfckpt_source *source, tfckpt_contribution *out,
                                    tfckpt_error *err);

/* The header of a state, and a term's tensor there. `array` comes with the term's name, dtype and
 * shape as a result has them. Both use `arena`, and return false when memory runs out. */
bool tfckpt_state_header(uint64_t clients, tfckpt_arena *arena, tfckpt_input *out);
bool tfckpt_state_dress(tfckpt_term_use use, tfckpt_arena *arena, tfckpt_input *array);

/* ---- reports.c: from what the caller gave to single reports ---- */

typedef struct tfckpt_listed_report {
  tfckpt_report report;
  bool may_be_state; /* only a path that the caller named is trusted to be one */
} tfckpt_listed_report;

/* It starts as {0}. */
typedef struct tfckpt_report_list {
  TFCKPT_VECTOR(tfckpt_listed_report) reports;
  tfckpt_arena arena;
} tfckpt_report_list;

tfckpt_status tfckpt_reports_expand(const tfckpt_report *reports, size_t count,
                                    const tfckpt_aggregate_options *options,
                                    tfckpt_report_list *out, tfckpt_error *err);
void tfckpt_report_list_free(tfckpt_report_list *list);

/* Opens and screens a report; close `*out` whatever the result. Given an arena, it may read all of
 * a small file into that, and sets `*held` to its size. */
tfckpt_status tfckpt_report_open(const tfckpt_listed_report *listed,
                                 const tfckpt_open_options *options, tfckpt_listings *listings,
                                 tfckpt_arena *arena, tfckpt_source **out, uint64_t *held,
                                 tfckpt_error *err);

/* ---- many.c ---- */

/* tfckpt_aggregator_add_all, for the listed reports from `first` up to `end`. */
tfckpt_status tfckpt_aggregator_add_range(tfckpt_aggregator *aggregator,
                                          const tfckpt_report_list *list, size_t first, size_t end,
                                          const tfckpt_aggregate_options *options,
                                          tfckpt_aggregate_counts *counts, tfckpt_error *err);

/* ---- parts.c ---- */

/* tfckpt_aggregate, for write options that have a part. */
tfckpt_status tfckpt_aggregate_part(tfckpt_aggregator *aggregator, const tfckpt_report *reports,
                                    size_t count, const tfckpt_aggregate_options *options,
                                    bool partial, const tfckpt_write_options *write,
                                    tfckpt_aggregate_counts *counts, tfckpt_source **written,
                                    tfckpt_error *err);

/* Finishes an aggregate from all of its parts, given in any order. */
tfckpt_status tfckpt_aggregate_join(tfckpt_source *const *parts, const tfckpt_manifest *job,
                                    tfckpt_source **out, tfckpt_error *err);

#endif
