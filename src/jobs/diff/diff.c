/* Comparing two sources: one sweep of the first, which reads the same boxes of the second. */
#include <math.h>

#include "jobs/diff/values.h"
#include "jobs/stored_regions.h"
#include "source/view.h"
#include "tfckpt/compare.h"
#include "views/aligned.h"
#include "views/keyed.h"
#include "views/select.h"

typedef TFCKPT_VECTOR(const tfckpt_tensor *) tensor_list;

typedef struct result {
  tfckpt_comparison comparison; /* first, so that the two free as one */
  tfckpt_source *a, *b;         /* what is selected of A, and B lined up with that */
  tensor_list only_in_a, only_in_b;
  TFCKPT_VECTOR(tfckpt_difference) different;
  tfckpt_arena arena;
} result;

/* A tensor of A, and what is known of it so far. */
typedef struct pair {
  const tfckpt_tensor *b; /* NULL if B lacks it */
  const char *reason;
  const tfckpt_key_mismatch *keys;
  tfckpt_deviation *deviation; /* NULL while all values are the same */
  uint64_t compared;
} pair;

typedef struct diffing {
  result *result;
  const tfckpt_diff_options *options;
  tfckpt_key_mismatches mismatches;
  pair *pairs;
  tfckpt_regions regions;
  pthread_mutex_t lock; /* guards the deviations and `scratch` */
  tfckpt_arena scratch;
} diffing;

/* ---- Names ---- */

/* The flags of the selected tensors. Choosing half of a hash table chooses both. */
static tfckpt_status choose(diffing *job, const tfckpt_source *source, bool *matched, bool **out,
                            tfckpt_error *err) {
  bool *kept = *out = TFCKPT_NEW(&job->scratch, bool, source->entries.count);
  if (!kept) return tfckpt_no_memory(err);
  TFCKPT_TRY(tfckpt_selection_apply(source, job->options->selection, kept, matched, err));
  for (size_t i = 0; i < source->entries.count; i++) {
    const tfckpt_tensor *partner = tfckpt_keyed_partner(source, tfckpt_tensor_at(source, i));
    if (kept[i] && partner) kept[tfckpt_index_of(source, partner)] = true;
  }
  return TFCKPT_OK;
}

static tfckpt_status check_matched(const tfckpt_selection *selection, const bool *matched,
                                   tfckpt_error *err) {
  size_t includes = selection->include_count;
  for (size_t i = 0; i < includes + selection->exclude_count; i++)
    if (!matched[i])
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                         "--%s '%.300s' matches no tensor in either checkpoint",
                         i < includes ? "include" : "exclude",
                         i < includes ? selection->include[i] : selection->exclude[i - includes]);
  return TFCKPT_OK;
}

static tfckpt_status line_up(diffing *job, tfckpt_source *a, tfckpt_source *b, tfckpt_error *err) {
  const tfckpt_selection *selection = job->options->selection;
  result *found = job->result;
  bool *kept, *matched = TFCKPT_NEW(&job->scratch, bool,
                                    selection->include_count + selection->exclude_count);
  if (!matched) return tfckpt_no_memory(err);
  TFCKPT_TRY(choose(job, a, matched, &kept, err));
  TFCKPT_TRY(tfckpt_view_of_kept(a, kept, &found->a, err));
  found->a->distant |= b->distant;
  TFCKPT_TRY(tfckpt_view_aligned(found->a, b, job->options->run, &job->mismatches, &found->b, err));
  found->a->working_chunks += 1 + b->working_chunks;
  TFCKPT_TRY(choose(job, found->b, matched, &kept, err));
  for (size_t i = 0; i < found->b->entries.count; i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(found->b, i);
    if (kept[i] && !tfckpt_lookup(found->a, tfckpt_name_of(tensor)) &&
        !TFCKPT_PUSH(&found->only_in_b, tensor))
      return tfckpt_no_memory(err);
  }
  return check_matched(selection, matched, err);
}

/* ---- Shapes, dtypes and holes ---- */

/* Whether B stores every element that A does. */
static tfckpt_status covers(tfckpt_source *source, const tfckpt_tensor *b, const tfckpt_tensor *a,
                            bool *covered, tfckpt_error *err) {
  tfckpt_hits hits = {0};
  tfckpt_extent box[TFCKPT_MAX_RANK];
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && !b->complete && i < a->slice_count; i++)
    if (tfckpt_box_of(a->rank, a->shape, a->slices[i].extents, box))
      st = tfckpt_source_cover(source, b, box, &hits, err);
  free(hits.items);
  *covered = !st;
  return st == TFCKPT_INCOMPLETE ? TFCKPT_OK : st;
}

static tfckpt_status plan_pair(diffing *job, tfckpt_entry *entry, pair *both, tfckpt_error *err) {
  const tfckpt_tensor *a = &entry->tensor, *b = both->b;
  if (!tfckpt_shape_equal(a->rank, a->shape, b->rank, b->shape)) {
    both->reason = "shape";
    return TFCKPT_OK;
  }
  bool a_in_b, b_in_a, readable = tfckpt_can_compare(a->dtype, b->dtype);
  TFCKPT_TRY(covers(job->result->b, b, a, &a_in_b, err));
  TFCKPT_TRY(covers(job->result->a, a, b, &b_in_a, err));
  if (a->dtype != b->dtype)
    both->reason = "dtype";
  else if (both->keys || !a->ids != !b->ids)
    both->reason = "keys";
  else if (!a_in_b || !b_in_a)
    both->reason = "slices";
  else if (!readable)
    both->reason = "unreadable";
  if (!readable || !a_in_b) return TFCKPT_OK;

  tfckpt_entry_keep_step(entry, b);
  for (size_t i = 0; i < a->slice_count; i++)
    both->compared += tfckpt_slice_elements(a->rank, a->shape, a->slices[i].extents);
  if (both->keys && a->elements)
    both->compared -= both->keys->only_in_reference * (a->elements / (uint64_t)a->shape[0]);
  return tfckpt_regions_add(&job->regions, a) ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status plan(diffing *job, tfckpt_error *err) {
  tfckpt_source *a = job->result->a;
  if (!(job->pairs = TFCKPT_NEW(&job->scratch, pair, a->entries.count)))
    return tfckpt_no_memory(err);
  for (size_t i = 0; i < job->mismatches.count; i++)
    job->pairs[tfckpt_index_of(a, job->mismatches.items[i].values)].keys =
        &job->mismatches.items[i];
  for (size_t i = 0; i < a->entries.count; i++) {
    tfckpt_entry *entry = &a->entries.items[i];
    if ((job->pairs[i].b = tfckpt_lookup(job->result->b, tfckpt_name_of(&entry->tensor))))
      TFCKPT_TRY(plan_pair(job, entry, &job->pairs[i], err));
    else if (!TFCKPT_PUSH(&job->result->only_in_a, &entry->tensor))
      return tfckpt_no_memory(err);
  }
  tfckpt_sort(job->regions.items, job->regions.count, sizeof(tfckpt_region),
              tfckpt_compare_regions);
  return TFCKPT_OK;
}

/* ---- Values ---- */

/* From an offset in a request's box to one in its whole tensor. */
static uint64_t offset_in_tensor(const tfckpt_request *request, uint64_t offset) {
  uint64_t whole = 0, stride = 1;
  for (size_t i = request->tensor->rank; i-- > 0; stride *= (uint64_t)request->tensor->shape[i]) {
    whole += ((uint64_t)request->box[i].start + offset % (uint64_t)request->box[i].length) * stride;
    offset /= (uint64_t)request->box[i].length;
  }
  return whole;
}

static pair *pair_of(const diffing *job, const tfckpt_tensor *a) {
  return &job->pairs[tfckpt_index_of(job->result->a, a)];
}

static bool record(diffing *job, const tfckpt_request *request, tfckpt_deviation part) {
  part.first_at = offset_in_tensor(request, part.first_at);
  part.max_abs_at = offset_in_tensor(request, part.max_abs_at);
  part.max_rel_at = offset_in_tensor(request, part.max_rel_at);
  pair *both = pair_of(job, request->tensor);
  pthread_mutex_lock(&job->lock);
  if (!both->deviation) both->deviation = TFCKPT_NEW(&job->scratch, tfckpt_deviation, 1);
  bool recorded = both->deviation;
  if (recorded) tfckpt_deviation_merge(both->deviation, &part);
  pthread_mutex_unlock(&job->lock);
  return recorded;
}

/* What earlier chunks of the tensor showed. */
static tfckpt_deviation recall(diffing *job, const tfckpt_request *request) {
  tfckpt_deviation known = {0};
  if (request->elements == request->tensor->elements) return known;
  pthread_mutex_lock(&job->lock);
  const pair *both = pair_of(job, request->tensor);
  if (both->deviation) known = *both->deviation;
  pthread_mutex_unlock(&job->lock);
  return known;
}

static tfckpt_status visit(void *context, const tfckpt_batch *batch, tfckpt_lane *lane,
                           tfckpt_error *err) {
  diffing *job = context;
  const tfckpt_request *a = batch->requests;
  tfckpt_request *b = tfckpt_arena_alloc(&lane->scratch, batch->count, sizeof *b);
  if (!b) return tfckpt_no_memory(err);
  for (size_t i = 0; i < batch->count; i++)
    b[i] = (tfckpt_request){pair_of(job, a[i].tensor)->b, a[i].box, a[i].elements, NULL};
  TFCKPT_TRY(tfckpt_source_read(job->result->b, b, batch->count, lane, err));
  tfckpt_tolerance tolerance = {job->options->rtol, job->options->atol};
  for (size_t i = 0; i < batch->count; i++) {
    tfckpt_deviation known = recall(job, &a[i]);
    tfckpt_deviation part = tfckpt_compare_values(a[i].tensor->dtype, a[i].data, b[i].tensor->dtype,
                                                  b[i].data, a[i].elements, tolerance, &known);
    if ((part.differing || part.max_abs > 0) && !record(job, &a[i], part))
      return tfckpt_no_memory(err);
  }
  return TFCKPT_OK;
}

/* ---- The result ---- */

static const int64_t *unravel(const tfckpt_tensor *tensor, uint64_t offset, int64_t *indexes) {
  for (size_t i = tensor->rank; i-- > 0; offset /= (uint64_t)tensor->shape[i])
    indexes[i] = (int64_t)(offset % (uint64_t)tensor->shape[i]);
  return indexes;
}

static bool add_difference(result *found, const tfckpt_tensor *a, const pair *both) {
  tfckpt_deviation values = both->deviation ? *both->deviation : (tfckpt_deviation){0};
  int64_t *places = TFCKPT_NEW(&found->arena, int64_t, 3 * a->rank);
  if (!places) return false;
  tfckpt_difference difference = {.a = a,
                                  .b = both->b,
                                  .reason = both->reason ? both->reason : "values",
                                  .compared = both->compared,
                                  .differing = values.differing,
                                  .max_abs.value = values.max_abs,
                                  .max_rel.value = values.max_rel,
                                  .integer_max_abs = values.integer_max_abs,
                                  .new_nans = values.new_nans,
                                  .gone_nans = values.gone_nans,
                                  .new_infinities = values.new_infinities,
                                  .gone_infinities = values.gone_infinities,
                                  .keys_only_in_a = both->keys ? both->keys->only_in_reference : 0,
                                  .keys_only_in_b = both->keys ? both->keys->only_in_other : 0};
  if (values.differing) difference.first_at = unravel(a, values.first_at, places);
  if (values.max_abs > 0) difference.max_abs.at = unravel(a, values.max_abs_at, places + a->rank);
  if (values.max_rel > 0)
    difference.max_rel.at = unravel(a, values.max_rel_at, places + 2 * a->rank);
  return TFCKPT_PUSH(&found->different, difference);
}

static tfckpt_status conclude(const diffing *job, tfckpt_error *err) {
  result *found = job->result;
  size_t equal = 0, close = 0;
  for (size_t i = 0; i < found->a->entries.count; i++) {
    const pair *both = &job->pairs[i];
    if (!both->b) continue;
    if (!both->reason && !both->deviation)
      equal++;
    else if (!both->reason && !both->deviation->differing)
      close++;
    else if (!add_difference(found, tfckpt_tensor_at(found->a, i), both))
      return tfckpt_no_memory(err);
  }
  found->comparison = (tfckpt_comparison){found->only_in_a.items,
                                          found->only_in_b.items,
                                          found->only_in_a.count,
                                          found->only_in_b.count,
                                          found->different.items,
                                          found->different.count,
                                          equal,
                                          close};
  return TFCKPT_OK;
}

static tfckpt_status compare(diffing *job, tfckpt_source *a, tfckpt_source *b, tfckpt_error *err) {
  const tfckpt_diff_options *options = job->options;
  if (!isfinite(options->rtol + options->atol) || options->rtol < 0 || options->atol < 0)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "a tolerance must be finite and not negative");
  TFCKPT_TRY(line_up(job, a, b, err));
  TFCKPT_TRY(plan(job, err));
  tfckpt_sweep sweep = {.source = job->result->a,
                        .regions = job->regions.items,
                        .count = job->regions.count,
                        .visit = visit,
                        .context = job,
                        .lend_unaligned = true,
                        .divisible = true};
  TFCKPT_TRY(tfckpt_sweep_alone(&sweep, options->run, err));
  return conclude(job, err);
}

tfckpt_status tfckpt_diff(tfckpt_source *a, tfckpt_source *b, const tfckpt_diff_options *options,
                          tfckpt_comparison **out, tfckpt_error *err) {
  static const tfckpt_selection EVERYTHING;
  tfckpt_diff_options settled = options ? *options : (tfckpt_diff_options){0};
  if (!settled.selection) settled.selection = &EVERYTHING;
  diffing job = {
      .result = calloc(1, sizeof(result)), .options = &settled, .lock = PTHREAD_MUTEX_INITIALIZER};
  if (!job.result) return tfckpt_no_memory(err);
  tfckpt_status st = compare(&job, a, b, err);
  free(job.mismatches.items);
  free(job.regions.items);
  tfckpt_arena_free(&job.scratch);
  if (st) tfckpt_comparison_free(&job.result->comparison);
  *out = st ? NULL : &job.result->comparison;
  return st;
}

void tfckpt_comparison_free(tfckpt_comparison *comparison) {
  result *found = (result *)comparison;
  if (!found) return;
  tfckpt_close(found->a);
  tfckpt_close(found->b);
  free(found->only_in_a.items);
  free(found->only_in_b.items);
  free(found->different.items);
  tfckpt_arena_free(&found->arena);
  free(found);
}
