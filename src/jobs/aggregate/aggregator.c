#include <math.h>

#include "base/parallel.h"
#include "base/system.h"
#include "base/watch.h"
#include "jobs/aggregate/aggregate.h"

/* Large tensors are added in runs of this many, on one thread for each so many runs. */
enum { RUN = 1 << 16, RUNS_PER_THREAD = 8 };

tfckpt_status tfckpt_aggregator_new(const tfckpt_aggregator_options *options,
                                    tfckpt_aggregator **out, tfckpt_error *err) {
  static const tfckpt_aggregator_options DEFAULTS = {0};
  if (!options) options = &DEFAULTS;
  tfckpt_aggregator *aggregator = malloc(sizeof *aggregator);
  if (!aggregator) return tfckpt_no_memory(err);
  uint64_t size = options->max_report_size, groups = options->max_groups;
  *aggregator = (tfckpt_aggregator){
      .wide = options->wide,
      .min_clients = TFCKPT_MAX(options->min_clients, 1),
      .max_report_size = size ? TFCKPT_MIN(size, INT64_MAX) : TFCKPT_DEFAULT_MAX_REPORT_SIZE,
      .lock = PTHREAD_MUTEX_INITIALIZER,
      .groups = {.limit =
                     groups ? TFCKPT_MIN(groups, TFCKPT_MOST_GROUPS) : TFCKPT_DEFAULT_MAX_GROUPS,
                 .seed = tfckpt_hash_seed()},
      .spare_lock = PTHREAD_MUTEX_INITIALIZER};
  tfckpt_status st = tfckpt_rules_init(&aggregator->rules, options, err);
  if (st) tfckpt_aggregator_free(aggregator);
  *out = st ? NULL : aggregator;
  return st;
}

static void forget_terms(tfckpt_aggregator *aggregator) {
  for (size_t i = 0; i < aggregator->terms.count; i++) free(aggregator->terms.items[i].data);
  aggregator->terms = (tfckpt_terms){0};
  tfckpt_map_free(&aggregator->uses);
  tfckpt_arena_free(&aggregator->arena);
}

void tfckpt_aggregator_free(tfckpt_aggregator *aggregator) {
  if (!aggregator) return;
  for (tfckpt_workspace *next; aggregator->spare; aggregator->spare = next) {
    next = aggregator->spare->next;
    tfckpt_arena_free(&aggregator->spare->arena);
    free(aggregator->spare);
  }
  forget_terms(aggregator);
  tfckpt_groups_free(&aggregator->groups);
  tfckpt_rules_free(&aggregator->rules);
  free(aggregator);
}

tfckpt_workspace *tfckpt_workspace_take(tfckpt_aggregator *aggregator) {
  pthread_mutex_lock(&aggregator->spare_lock);
  tfckpt_workspace *workspace = aggregator->spare;
  if (workspace) aggregator->spare = workspace->next;
  pthread_mutex_unlock(&aggregator->spare_lock);
  return workspace ? workspace : calloc(1, sizeof *workspace);
}

void tfckpt_workspace_clear(tfckpt_workspace *workspace) {
  tfckpt_arena_rewind(&workspace->arena, (tfckpt_arena_mark){0});
  tfckpt_arena_free(&workspace->strings);
}

void tfckpt_workspace_return(tfckpt_aggregator *aggregator, tfckpt_workspace *workspace) {
  tfckpt_workspace_clear(workspace);
  pthread_mutex_lock(&aggregator->spare_lock);
  workspace->next = aggregator->spare;
  aggregator->spare = workspace;
  pthread_mutex_unlock(&aggregator->spare_lock);
}

/* ---- Committing. All of this runs under the lock. ---- */

static bool copy_terms(tfckpt_aggregator *aggregator, tfckpt_terms terms) {
  tfckpt_arena *arena = &aggregator->arena;
  if (!(aggregator->terms.items = TFCKPT_NEW(arena, tfckpt_term, terms.count))) return false;
  for (size_t i = 0; i < terms.count; i++) {
    const tfckpt_term *from = &terms.items[i];
    tfckpt_term copy = {tfckpt_span(tfckpt_arena_string(arena, from->name), from->name.size),
                        from->use,
                        from->dtype,
                        from->rank,
                        tfckpt_arena_copy(arena, from->shape, from->rank, sizeof(int64_t)),
                        .position = from->position};
    size_t *uses = copy.name.data ? tfckpt_map_insert(&aggregator->uses, copy.name, 0) : NULL;
    if (!uses || !copy.shape) return false;
    *uses |= (size_t)1 << copy.use;
    aggregator->terms.items[aggregator->terms.count++] = copy;
  }
  return true;
}

/* Checks the terms, or takes them on trial: `settle` then keeps or forgets them. */
static tfckpt_status try_terms(tfckpt_aggregator *aggregator, tfckpt_terms terms,
                               tfckpt_error *err) {
  if (aggregator->is_fixed) return tfckpt_terms_compare(aggregator->terms, terms, err);
  return copy_terms(aggregator, terms) ? TFCKPT_OK : tfckpt_no_memory(err);
}

static void settle(tfckpt_aggregator *aggregator, tfckpt_status st) {
  if (!st)
    aggregator->is_fixed = true;
  else if (!aggregator->is_fixed)
    forget_terms(aggregator);
}

tfckpt_status tfckpt_aggregator_fix(tfckpt_aggregator *aggregator, const tfckpt_contribution *like,
                                    tfckpt_error *err) {
  if (!like->clients) return TFCKPT_OK;
  pthread_mutex_lock(&aggregator->lock);
  tfckpt_status st = try_terms(aggregator, like->terms, err);
  settle(aggregator, st);
  pthread_mutex_unlock(&aggregator->lock);
  return tfckpt_context(err, st, "%s", like->path);
}

static double weight_of(const tfckpt_contribution *given, const tfckpt_term *term) {
  return term->use == TFCKPT_USE_MEAN && !given->is_state ? given->weight : 1;
}

/* The most that a term can add to one total. */
static double reach_of(const tfckpt_contribution *given, const tfckpt_term *term) {
  return term->peak * weight_of(given, term) *
         (term->use == TFCKPT_USE_COLUMN ? (double)given->rows : 1);
}

static tfckpt_status check_room(const tfckpt_aggregator *aggregator,
                                const tfckpt_contribution *given, tfckpt_error *err) {
  if (!tfckpt_add(aggregator->clients, given->clients, &(uint64_t){0}))
    return tfckpt_fail(err, TFCKPT_LIMIT, "the count of clients would overflow");
  for (size_t i = 0; i < given->terms.count; i++) {
    const tfckpt_term *term = &given->terms.items[i];
    if (term->use == TFCKPT_USE_WEIGHT ? !isfinite(aggregator->weight + given->weight)
                                       : aggregator->terms.items[i].peak + reach_of(given, term) >
                                             tfckpt_total_limit(term->dtype))
      return tfckpt_fail(err, TFCKPT_LIMIT,
                         "tensor '%s': its values are so large that the totals could overflow",
                         term->name.data);
  }
  return TFCKPT_OK;
}

/* Sets `*places` to the group of each row, or leaves it NULL if there are no keys. */
static tfckpt_status assign_groups(tfckpt_aggregator *aggregator, const tfckpt_contribution *given,
                                   tfckpt_arena *arena, uint32_t **places, tfckpt_error *err) {
  if (!given->rows) return TFCKPT_OK;
  tfckpt_key_column *columns = tfckpt_arena_alloc(arena, given->terms.count, sizeof *columns);
  if (!columns || !(*places = tfckpt_arena_alloc(arena, given->rows, sizeof **places)))
    return tfckpt_no_memory(err);
  tfckpt_name_list names = {0};
  for (size_t i = 0; i < given->terms.count; i++) {
    const tfckpt_term *term = &given->terms.items[i];
    if (term->use != TFCKPT_USE_KEY) continue;
    columns[names.count] = (tfckpt_key_column){term->dtype, term->data};
    tfckpt_name_list_add(&names, term->name);
  }
  tfckpt_status st =
      tfckpt_groups_assign(&aggregator->groups, columns, names.count, given->rows, *places, err);
  return tfckpt_context(err, st, "tensor %s", tfckpt_name_list_text(&names));
}

/* Totals that are not yet in use are zero, so more of them change nothing. */
static bool reserve_totals(tfckpt_term *term, uint64_t count) {
  if (term->data && count <= term->elements) return true;
  size_t size = tfckpt_total_size(term->dtype);
  uint64_t room = TFCKPT_MAX(count, term->elements + term->elements / 2);
  void *totals = calloc(room + 1, size);
  if (!totals) return false;
  tfckpt_pages_advise(totals, room * size);
  if (term->data) memcpy(totals, term->data, term->elements * size);
  free(term->data);
  term->data = totals;
  term->elements = room;
  return true;
}

static tfckpt_status reserve(tfckpt_aggregator *aggregator, const tfckpt_contribution *given,
                             tfckpt_error *err) {
  for (size_t i = 0; i < given->terms.count; i++) {
    tfckpt_term *term = &aggregator->terms.items[i];
    uint64_t count = term->use == TFCKPT_USE_COLUMN ? aggregator->groups.list.count
                                                    : given->terms.items[i].elements;
    if (tfckpt_use_adds(term->use) && !reserve_totals(term, count)) return tfckpt_no_memory(err);
  }
  return TFCKPT_OK;
}

typedef struct adding {
  tfckpt_addends addends;
  double weight;
  char *totals;
} adding;

static tfckpt_status add_run(void *context, uint64_t index, unsigned worker, tfckpt_error *err) {
  (void)worker;
  (void)err;
  const adding *work = context;
  uint64_t first = index * RUN, count = TFCKPT_MIN(work->addends.count - first, RUN);
  tfckpt_totals_add(tfckpt_addends_part(work->addends, first, count), work->weight, NULL,
                    work->totals + first * tfckpt_total_size(work->addends.dtype));
  return TFCKPT_OK;
}

static void add_term(tfckpt_term *to, const tfckpt_contribution *given, const tfckpt_term *term,
                     const uint32_t *places, const tfckpt_run *run) {
  adding work = {
      {term->dtype, given->is_state, term->data, term->elements}, weight_of(given, term), to->data};
  uint64_t runs = tfckpt_divide_up(term->elements, RUN), useful = runs / RUNS_PER_THREAD;
  to->peak = to->peak + reach_of(given, term);
  if (term->use == TFCKPT_USE_COLUMN || useful < 2) {
    tfckpt_totals_add(work.addends, work.weight, term->use == TFCKPT_USE_COLUMN ? places : NULL,
                      to->data);
    return;
  }
  /* Half an addition cannot be undone, so no caller's watch may cancel it. */
  tfckpt_watch *watch = tfckpt_watch_current();
  unsigned allowed = tfckpt_thread_limit(run);
  tfckpt_watch_leave(NULL);
  tfckpt_parallel_for(runs, RUNS_PER_THREAD, (unsigned)TFCKPT_MIN(useful, allowed), add_run, &work,
                      NULL);
  tfckpt_watch_leave(watch);
}

tfckpt_status tfckpt_aggregator_commit(tfckpt_aggregator *aggregator,
                                       const tfckpt_contribution *given,
                                       tfckpt_workspace *workspace, const tfckpt_run *run,
                                       tfckpt_error *err) {
  if (!given->clients) return TFCKPT_OK;
  pthread_mutex_lock(&aggregator->lock);
  size_t groups = aggregator->groups.list.count;
  uint32_t *places = NULL;
  tfckpt_status st = try_terms(aggregator, given->terms, err);
  if (!st) st = check_room(aggregator, given, err);
  if (!st) st = assign_groups(aggregator, given, &workspace->arena, &places, err);
  if (!st) st = reserve(aggregator, given, err);
  settle(aggregator, st);
  if (st) {
    tfckpt_groups_truncate(&aggregator->groups, groups);
  } else {
    for (size_t i = 0; i < given->terms.count; i++)
      if (tfckpt_use_adds(given->terms.items[i].use))
        add_term(&aggregator->terms.items[i], given, &given->terms.items[i], places, run);
    aggregator->clients += given->clients;
    aggregator->weight += given->weight;
  }
  pthread_mutex_unlock(&aggregator->lock);
  return tfckpt_context(err, st, "%s", given->path);
}

/* ---- One source at a time ---- */

tfckpt_status tfckpt_aggregator_take_in(tfckpt_aggregator *aggregator, tfckpt_source *source,
                                        bool only_terms, const tfckpt_run *run, tfckpt_error *err) {
  tfckpt_contribution given;
  tfckpt_workspace *workspace = tfckpt_workspace_take(aggregator);
  if (!workspace) return tfckpt_no_memory(err);
  tfckpt_status st = tfckpt_contribution_describe(aggregator, source, workspace, &given, err);
  if (!st && !only_terms) st = tfckpt_contribution_read(&given, source, false, workspace, run, err);
  if (!st)
    st = only_terms ? tfckpt_aggregator_fix(aggregator, &given, err)
                    : tfckpt_aggregator_commit(aggregator, &given, workspace, run, err);
  tfckpt_workspace_return(aggregator, workspace);
  return st;
}

tfckpt_status tfckpt_aggregator_expect(tfckpt_aggregator *aggregator, tfckpt_source *example,
                                       tfckpt_error *err) {
  return tfckpt_aggregator_take_in(aggregator, example, true, NULL, err);
}

tfckpt_status tfckpt_aggregator_add(tfckpt_aggregator *aggregator, tfckpt_source *report,
                                    const tfckpt_run *run, tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_aggregator_screen(report, false, err));
  return tfckpt_aggregator_take_in(aggregator, report, false, run, err);
}

tfckpt_status tfckpt_aggregator_add_memory(tfckpt_aggregator *aggregator, const void *data,
                                           size_t size, const tfckpt_run *run, tfckpt_error *err) {
  tfckpt_source *report;
  TFCKPT_TRY(tfckpt_open_memory(data, size, &(tfckpt_open_options){.run = run}, &report, err));
  tfckpt_status st = tfckpt_aggregator_add(aggregator, report, run, err);
  tfckpt_close(report);
  return st;
}

tfckpt_status tfckpt_aggregator_merge(tfckpt_aggregator *aggregator, tfckpt_source *state,
                                      const tfckpt_run *run, tfckpt_error *err) {
  if (!tfckpt_is_aggregator_state(state))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "%s is not an aggregator's saved state",
                       state->path);
  TFCKPT_TRY(tfckpt_aggregator_screen(state, true, err));
  return tfckpt_aggregator_take_in(aggregator, state, false, run, err);
}

uint64_t tfckpt_aggregator_clients(tfckpt_aggregator *aggregator) {
  pthread_mutex_lock(&aggregator->lock);
  uint64_t clients = aggregator->clients;
  pthread_mutex_unlock(&aggregator->lock);
  return clients;
}
