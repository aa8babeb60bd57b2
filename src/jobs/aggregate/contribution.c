#include <math.h>

#include "jobs/aggregate/aggregate.h"
#include "source/stored.h"
#include "source/sweep.h"
#include "tensor/cast.h"
#include "views/keyed.h"

#define reject(err, ...) tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, __VA_ARGS__)
#define term_context(err, st, name) \
  tfckpt_context(err, st, "tensor '%.*s'", TFCKPT_BYTES_ARGS(name))

/* ---- Describing ---- */

enum { BY_PLACE = 1 << TFCKPT_USE_SUM | 1 << TFCKPT_USE_MEAN };

static tfckpt_status list_terms(tfckpt_aggregator *aggregator, bool is_fixed,
                                const tfckpt_source *report, tfckpt_terms *out, tfckpt_error *err) {
  if (!is_fixed && !tfckpt_rules_have_uses(&aggregator->rules))
    return reject(err, "say what to do with its tensors: give --sum, --mean or --group-by");
  for (size_t i = 0; i < report->entries.count; i++) {
    const tfckpt_tensor *tensor = &report->entries.items[i].tensor;
    tfckpt_bytes name = tfckpt_name_of(tensor);
    const size_t *known = is_fixed ? tfckpt_map_find(&aggregator->uses, name) : NULL;
    size_t uses = known ? *known : 0;
    tfckpt_status st =
        known ? TFCKPT_OK : tfckpt_rules_apply(&aggregator->rules, name, tensor->rank, &uses, err);
    if (!st && uses & BY_PLACE && tfckpt_keyed_partner(report, tensor))
      st = reject(
          err,
          "the rows of a hash table are in no order; --group-by its keys, or --densify it first");
    if (st) return term_context(err, st, name);
    for (tfckpt_term_use use = 0; use < TFCKPT_USES; use++)
      if (uses >> use & 1)
        out->items[out->count++] = (tfckpt_term){name,
                                                 use,
                                                 tensor->dtype,
                                                 tensor->rank,
                                                 tensor->shape,
                                                 tensor->elements,
                                                 .tensor = tensor};
  }
  return TFCKPT_OK;
}

/* Options that say what to do must say what the state's own did. */
static tfckpt_status check_state_uses(tfckpt_rules *rules, tfckpt_terms terms, tfckpt_error *err) {
  for (size_t i = 0; tfckpt_rules_have_uses(rules) && i < terms.count; i++) {
    const tfckpt_term *term = &terms.items[i];
    size_t uses;
    tfckpt_status st = tfckpt_rules_apply(rules, term->name, term->rank, &uses, err);
    if (!st && !(uses >> term->use & 1))
      st = reject(err, "the state has it as a %s, but the options do not",
                  tfckpt_use_names[term->use]);
    if (st) return term_context(err, st, term->name);
  }
  return TFCKPT_OK;
}

static tfckpt_status check_term(const tfckpt_term *term, tfckpt_error *err) {
  const tfckpt_dtype_info *info = tfckpt_dtype_describe(term->dtype);
  bool integer =
      (info->kind == TFCKPT_KIND_SIGNED || info->kind == TFCKPT_KIND_UNSIGNED) && !info->quantized;
  if (term->tensor->ids)
    return reject(err, "the rows of an embedding table are in no order; --densify it first");
  if (term->use == TFCKPT_USE_MEAN && integer)
    return reject(err, "a mean needs floats, but it is %s; --sum or --exclude it", info->name);
  if (term->use == TFCKPT_USE_KEY ? !info->size : !integer && !tfckpt_is_float(term->dtype))
    return reject(err, "a %s cannot be of %s", tfckpt_use_names[term->use], info->name);
  if (term->use == TFCKPT_USE_WEIGHT && term->elements != 1)
    return reject(err, "a weight is one number, but its shape is %s",
                  TFCKPT_SHAPE_TEXT(term->rank, term->shape));
  if (tfckpt_use_has_rows(term->use) && term->rank != 1)
    return reject(err, "with --group-by, it must be a vector, but its shape is %s",
                  TFCKPT_SHAPE_TEXT(term->rank, term->shape));
  return TFCKPT_OK;
}

/* Also counts the rows and the bytes. */
static tfckpt_status check_terms(tfckpt_contribution *given, tfckpt_error *err) {
  const tfckpt_term *column = NULL;
  for (size_t i = 0; i < given->terms.count; i++) {
    const tfckpt_term *term = &given->terms.items[i];
    tfckpt_status st = check_term(term, err);
    if (!st && tfckpt_use_has_rows(term->use)) {
      if (!column) column = term;
      given->rows = column->elements;
      if (term->elements != column->elements)
        st = reject(err, "it has %" PRIu64 " rows, but '%.*s' has %" PRIu64, term->elements,
                    TFCKPT_BYTES_ARGS(column->name), column->elements);
    }
    if (st) return term_context(err, st, term->name);
    if (!tfckpt_add(given->bytes, tfckpt_weigh(term->tensor, term->tensor->elements),
                    &given->bytes))
      given->bytes = INT64_MAX;
  }
  return TFCKPT_OK;
}

static int compare_terms(const void *a, const void *b) {
  const tfckpt_term *first = a, *second = b;
  int order = tfckpt_bytes_compare(first->name, second->name);
  return order ? order : TFCKPT_COMPARE(first->use, second->use);
}

static int compare_places(const void *a, const void *b) {
  const tfckpt_term *first = *(tfckpt_term *const *)a, *second = *(tfckpt_term *const *)b;
  return tfckpt_compare_regions(&(tfckpt_region){.tensor = first->tensor},
                                &(tfckpt_region){.tensor = second->tensor});
}

/* Sorts the terms, sets their positions, and makes them independent of the source. */
static bool arrange(tfckpt_terms terms, tfckpt_arena *arena) {
  tfckpt_term **stored = tfckpt_arena_alloc(arena, terms.count, sizeof(void *));
  if (!stored) return false;
  tfckpt_sort(terms.items, terms.count, sizeof *terms.items, compare_terms);
  for (size_t i = 0; i < terms.count; i++) {
    tfckpt_term *term = stored[i] = &terms.items[i];
    term->name.data = tfckpt_arena_string(arena, term->name);
    term->shape = tfckpt_arena_copy(arena, term->shape, term->rank, sizeof(int64_t));
    if (!term->name.data || !term->shape) return false;
  }
  tfckpt_sort(stored, terms.count, sizeof(void *), compare_places);
  for (size_t i = 0; i < terms.count; i++) stored[i]->position = i;
  return true;
}

static tfckpt_status compare_term(const tfckpt_term *expected, const tfckpt_term *given,
                                  tfckpt_error *err) {
  if (given->use == TFCKPT_USE_WEIGHT) return TFCKPT_OK;
  if (given->dtype != expected->dtype)
    return reject(err, "its dtype is %s, but %s is expected", tfckpt_dtype_name(given->dtype),
                  tfckpt_dtype_name(expected->dtype));
  if (tfckpt_use_has_rows(given->use) ||
      tfckpt_shape_equal(given->rank, given->shape, expected->rank, expected->shape))
    return TFCKPT_OK;
  return reject(err, "its shape is %s, but %s is expected",
                TFCKPT_SHAPE_TEXT(given->rank, given->shape),
                TFCKPT_SHAPE_TEXT(expected->rank, expected->shape));
}

tfckpt_status tfckpt_terms_compare(tfckpt_terms expected, tfckpt_terms given, tfckpt_error *err) {
  for (size_t i = 0; i < TFCKPT_MAX(expected.count, given.count); i++) {
    int order = i == given.count      ? -1
                : i == expected.count ? 1
                                      : compare_terms(&expected.items[i], &given.items[i]);
    const tfckpt_term *term = order < 0 ? &expected.items[i] : &given.items[i];
    const char *use = tfckpt_use_names[term->use];
    tfckpt_status st = order < 0   ? reject(err, "it is missing, but expected as a %s", use)
                       : order > 0 ? reject(err, "it is not expected as a %s", use)
                                   : compare_term(&expected.items[i], term, err);
    if (st) return term_context(err, st, term->name);
  }
  return TFCKPT_OK;
}

static tfckpt_status check_size(const tfckpt_aggregator *aggregator,
                                const tfckpt_contribution *given, tfckpt_error *err) {
  /* A total takes up to 16 times as much as its value, and a group's key up to 272 bytes. */
  uint64_t limit = aggregator->max_report_size;
  if (given->is_state && !tfckpt_multiply(limit + 32 * aggregator->groups.limit, 16, &limit))
    limit = INT64_MAX;
  if (given->bytes <= limit) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_LIMIT,
                     "its tensors take %" PRIu64 " bytes, above the limit of %" PRIu64
                     " (--max-report-size)",
                     given->bytes, limit);
}

static tfckpt_status describe(tfckpt_aggregator *aggregator, tfckpt_source *source,
                              tfckpt_arena *arena, tfckpt_contribution *out, tfckpt_error *err) {
  bool is_fixed = aggregator->is_fixed;
  /* Only the weight can have a second use. */
  out->terms.items = tfckpt_arena_alloc(arena, source->entries.count + 1, sizeof(tfckpt_term));
  if (!out->terms.items || !out->path) return tfckpt_no_memory(err);
  if (source->damage.count) return tfckpt_fail(err, TFCKPT_CORRUPT, "%s", source->damage.items[0]);
  if (out->is_state) {
    TFCKPT_TRY(tfckpt_state_describe(source, out, err));
    if (!out->clients) return TFCKPT_OK;
    TFCKPT_TRY(check_state_uses(&aggregator->rules, out->terms, err));
  } else {
    TFCKPT_TRY(list_terms(aggregator, is_fixed, source, &out->terms, err));
  }
  if (!arrange(out->terms, arena)) return tfckpt_no_memory(err);
  TFCKPT_TRY(is_fixed ? tfckpt_terms_compare(aggregator->terms, out->terms, err)
                      : tfckpt_rules_check_met(&aggregator->rules, out->terms, err));
  TFCKPT_TRY(check_terms(out, err));
  return check_size(aggregator, out, err);
}

tfckpt_status tfckpt_contribution_describe(tfckpt_aggregator *aggregator, tfckpt_source *source,
                                           tfckpt_workspace *workspace, tfckpt_contribution *out,
                                           tfckpt_error *err) {
  *out = (tfckpt_contribution){
      .path = tfckpt_arena_string(&workspace->arena, tfckpt_text(source->path)),
      .is_state = tfckpt_is_aggregator_state(source),
      .clients = 1,
      .weight = 1};
  tfckpt_status st = describe(aggregator, source, &workspace->arena, out, err);
  return tfckpt_context(err, st, "%s", source->path);
}

/* ---- Reading ---- */

typedef struct reading {
  const tfckpt_contribution *given;
  tfckpt_term **terms; /* by region */
} reading;

/* Finds the peaks while the values are in cache. */
static tfckpt_status inspect(void *context, const tfckpt_batch *batch, tfckpt_lane *lane,
                             tfckpt_error *err) {
  (void)lane;
  (void)err;
  const reading *work = context;
  for (size_t i = 0; i < batch->count; i++) {
    tfckpt_term *term = work->terms[batch->region + i];
    const tfckpt_request *read = &batch->requests[i];
    if (!tfckpt_use_adds(term->use) || work->given->is_state) continue;
    double peak =
        tfckpt_addends_peak((tfckpt_addends){term->dtype, false, read->data, read->elements});
    for (double known = term->peak;
         peak > known && !atomic_compare_exchange_weak(&term->peak, &known, peak);)
      continue;
  }
  return TFCKPT_OK;
}

/* The tensor's own bytes, if they are a plain array in the file's memory. Not yet checked. */
static void *borrow(tfckpt_source *source, const tfckpt_tensor *tensor, tfckpt_lane *lane) {
  const tfckpt_file *file = tfckpt_stored_of(source)->shards.items->file;
  tfckpt_extent box[TFCKPT_MAX_RANK];
  tfckpt_request request = {tensor, box, tfckpt_box_of(tensor->rank, tensor->shape, NULL, box),
                            NULL};
  lane->only_asking = lane->lend_unaligned = true;
  if (request.elements) source->ops->lend(source, &request, lane, NULL);
  lane->only_asking = lane->lend_unaligned = false;
  /* A block that was decompressed lies in the source, which is about to be closed. */
  return (uintptr_t)request.data - (uintptr_t)file->memory < file->size ? request.data : NULL;
}

static tfckpt_status read_values(tfckpt_contribution *given, tfckpt_source *source, bool may_borrow,
                                 tfckpt_arena *arena, tfckpt_pass *pass, tfckpt_error *err) {
  size_t count = given->terms.count;
  reading work = {given, tfckpt_arena_alloc(arena, count, sizeof(void *))};
  tfckpt_region *regions = tfckpt_arena_alloc(arena, count, sizeof *regions);
  if (!work.terms || !regions) return tfckpt_no_memory(err);
  for (size_t i = 0; i < count; i++) {
    tfckpt_term *term = &given->terms.items[i];
    const tfckpt_tensor *tensor = term->tensor;
    tfckpt_region *region = &regions[term->position];
    work.terms[term->position] = term;
    *region = (tfckpt_region){.tensor = tensor};
    term->data = may_borrow ? borrow(source, tensor, &pass->first_lane) : NULL;
    if (!term->data)
      term->data = region->destination =
          tfckpt_arena_alloc(arena, tensor->elements, tfckpt_dtype_size(tensor->dtype));
    if (!term->data) return tfckpt_no_memory(err);
  }
  tfckpt_sweep sweep = {source,
                        regions,
                        count,
                        inspect,
                        .context = &work,
                        .keep_strings = true,
                        .lend_unaligned = true};
  return tfckpt_sweep_run(&sweep, pass, err);
}

static tfckpt_status check_values(tfckpt_contribution *given, tfckpt_term *term,
                                  tfckpt_error *err) {
  if (term->use == TFCKPT_USE_WEIGHT) {
    tfckpt_widen(term->dtype, term->data, 1, &given->weight);
    if (!isfinite(given->weight)) return reject(err, "the weight is not finite");
    if (given->weight <= 0)
      return reject(err, "the weight is %s, but must be positive",
                    given->weight < 0 ? "negative" : "zero");
  }
  if (given->is_state && tfckpt_use_adds(term->use))
    term->peak =
        tfckpt_addends_peak((tfckpt_addends){term->dtype, true, term->data, term->elements});
  return isfinite(term->peak) ? TFCKPT_OK
                              : reject(err, "it has a value that is not finite (NaN or infinity)");
}

tfckpt_status tfckpt_contribution_read(tfckpt_contribution *given, tfckpt_source *source,
                                       bool in_workspace, tfckpt_workspace *workspace,
                                       const tfckpt_run *run, tfckpt_error *err) {
  tfckpt_pass pass;
  tfckpt_pass_begin(&pass, run);
  tfckpt_status read =
      read_values(given, source, in_workspace && !given->is_state, &workspace->arena, &pass, err);
  for (unsigned worker = 0; worker < TFCKPT_MAX(pass.threads, 1); worker++)
    tfckpt_arena_absorb(&workspace->strings, &tfckpt_pass_lane(&pass, worker)->strings);
  TFCKPT_TRY(tfckpt_pass_end(&pass, read, err));
  for (size_t i = 0; i < given->terms.count; i++) {
    tfckpt_term *term = &given->terms.items[i];
    tfckpt_status st = check_values(given, term, err);
    if (st) return tfckpt_context(err, st, "%s: tensor '%s'", given->path, term->name.data);
    term->tensor = NULL;
  }
  return TFCKPT_OK;
}
