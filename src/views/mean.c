/* A view of the weighted mean of several sources. It reads them one at a time into one running sum,
 * so that its memory does not grow with their number. */
#include <math.h>

#include "source/view.h"
#include "tensor/cast.h"
#include "tensor/float_bits.h"
#include "tfckpt/compare.h"
#include "views/aligned.h"
#include "views/keyed.h"

enum { BLOCK = 1024 };

/* A source that has some weight. All have the same names, and so number their tensors alike. */
typedef struct term {
  tfckpt_source *source;
  double weight;
} term;

typedef struct mean {
  term *terms;
  size_t count;
  double total_weight;
} mean;

/* ---- Reading ---- */

/* The sums for one request, whose data holds the last term until the end. */
typedef struct summation {
  tfckpt_dtype dtype; /* of a real number, or of half a complex one */
  size_t count, size;
  double *sums;
  bool started;
  /* A value that all terms share is kept as it is. Rounding sees to that for narrower floats, but
   * not for float64 or for the payload of a NaN. */
  bool any_differs;
  bool *differs; /* for float64: at each place */
} summation;

TFCKPT_INLINE void add_each(const void *restrict values, bool wide, size_t count, double weight,
                            bool started, double *restrict sums) {
  for (size_t i = 0; i < count; i++) {
    double value = weight * (wide ? tfckpt_double_at(values, i) : tfckpt_float_at(values, i));
    sums[i] = started ? sums[i] + value : value;
  }
}

TFCKPT_VECTORIZED static void add_block(const summation *sum, const char *values, size_t at,
                                        size_t count, double weight) {
  float floats[BLOCK];
  const void *block = values + at * sum->size;
  if (sum->size < sizeof(float)) {
    tfckpt_cast(sum->dtype, block, TFCKPT_FLOAT32, floats, count, false, NULL);
    block = floats;
  }
  if (sum->dtype == TFCKPT_FLOAT64)
    add_each(block, true, count, weight, sum->started, sum->sums + at);
  else
    add_each(block, false, count, weight, sum->started, sum->sums + at);
}

TFCKPT_VECTORIZED static void mark_differences(const char *restrict a, const char *restrict b,
                                               size_t count, bool *restrict differs) {
  for (size_t i = 0; i < count; i++)
    differs[i] |= tfckpt_load64(a + i * sizeof(double)) != tfckpt_load64(b + i * sizeof(double));
}

static void add_term(summation *sum, const void *values, double weight, const void *last) {
  if (!sum->any_differs) sum->any_differs = memcmp(values, last, sum->count * sum->size) != 0;
  if (sum->differs) mark_differences(values, last, sum->count, sum->differs);
  for (size_t at = 0; at < sum->count; at += BLOCK)
    add_block(sum, values, at, TFCKPT_MIN(BLOCK, sum->count - at), weight);
  sum->started = true;
}

TFCKPT_VECTORIZED static void divide(double *sums, size_t count, double divisor) {
  for (size_t i = 0; i < count; i++) sums[i] /= divisor;
}

/* The commonest dtype takes all the last steps in one loop, where they hide behind the division. */
TFCKPT_VECTORIZED static void conclude_floats(const double *restrict sums, size_t count,
                                              double weight, double divisor, char *restrict last) {
  for (size_t i = 0; i < count; i++) {
    float value = (float)((sums[i] + weight * tfckpt_float_at(last, i)) / divisor);
    memcpy(last + i * sizeof value, &value, sizeof value);
  }
}

static void conclude(const summation *sum, const mean *all, char *last) {
  double weight = all->terms[all->count - 1].weight;
  if (sum->dtype == TFCKPT_FLOAT32) {
    conclude_floats(sum->sums, sum->count, weight, all->total_weight, last);
    return;
  }
  for (size_t at = 0; at < sum->count; at += BLOCK) {
    size_t count = TFCKPT_MIN(BLOCK, sum->count - at);
    add_block(sum, last, at, count, weight);
    divide(sum->sums + at, count, all->total_weight);
    for (size_t i = at; sum->differs && i < at + count; i++)
      if (!sum->differs[i]) memcpy(&sum->sums[i], last + i * sizeof(double), sizeof(double));
    tfckpt_cast(TFCKPT_FLOAT64, sum->sums + at, sum->dtype, last + at * sum->size, count, true,
                NULL);
  }
}

static tfckpt_status read_mean(const tfckpt_derivation *from, const tfckpt_request *request,
                               tfckpt_lane *lane, tfckpt_error *err) {
  const mean *all = from->state;
  size_t index = tfckpt_index_of(from->source, from->input);
  summation sum = {.dtype = tfckpt_dtype_part(from->input->dtype),
                   .count = request->elements * tfckpt_dtype_parts(from->input->dtype)};
  sum.size = tfckpt_dtype_size(sum.dtype);
  if (!(sum.sums = tfckpt_arena_alloc(&lane->scratch, sum.count, sizeof(double))) ||
      (sum.dtype == TFCKPT_FLOAT64 && !(sum.differs = TFCKPT_NEW(&lane->scratch, bool, sum.count))))
    return tfckpt_no_memory(err);

  tfckpt_arena_mark mark = tfckpt_arena_here(&lane->scratch);
  for (size_t i = 0; i < all->count; i++) {
    const term *next = &all->terms[(i ? i : all->count) - 1]; /* the last comes first */
    tfckpt_request read = {tfckpt_tensor_at(next->source, index), request->box, request->elements,
                           i ? NULL : request->data};
    TFCKPT_TRY(tfckpt_source_read(next->source, &read, 1, lane, err));
    if (i) add_term(&sum, read.data, next->weight, request->data);
    tfckpt_arena_rewind(&lane->scratch, mark);
  }
  if (sum.any_differs) conclude(&sum, all, request->data);
  return TFCKPT_OK;
}

static uint64_t coarsest_grain(const tfckpt_derivation *from, size_t axis) {
  const mean *all = from->state;
  size_t index = tfckpt_index_of(from->source, from->input);
  uint64_t coarsest = 1;
  for (const term *next = all->terms; next < all->terms + all->count; next++) {
    uint64_t grain = tfckpt_grain(next->source, tfckpt_tensor_at(next->source, index), axis);
    coarsest = TFCKPT_MAX(coarsest, grain);
  }
  return coarsest;
}

/* ---- Checking the inputs ---- */

static tfckpt_status check_weights(const tfckpt_average_options *options, size_t count,
                                   double *largest, tfckpt_error *err) {
  *largest = options->weight_count ? 0 : 1;
  if (options->weight_count && options->weight_count != count)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "%zu weight%s given for %zu checkpoint%s",
                       options->weight_count, tfckpt_plural(options->weight_count), count,
                       tfckpt_plural(count));
  for (size_t i = 0; i < options->weight_count; i++) {
    double weight = options->weights[i];
    if (!isfinite(weight) || weight < 0)
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                         "a weight must be finite and not negative, unlike %g", weight);
    *largest = TFCKPT_MAX(*largest, weight);
  }
  return *largest > 0 ? TFCKPT_OK : tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "all weights are 0");
}

static tfckpt_status check_names(const tfckpt_source *source, const tfckpt_source *other,
                                 tfckpt_error *err) {
  tfckpt_name_list absent = {0};
  for (size_t i = 0; i < source->entries.count; i++) {
    tfckpt_bytes name = tfckpt_name_of(tfckpt_tensor_at(source, i));
    if (!tfckpt_lookup(other, name)) tfckpt_name_list_add(&absent, name);
  }
  if (!absent.count) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "only %s has %s", source->path,
                     tfckpt_name_list_text(&absent));
}

static tfckpt_status check_tensor(const tfckpt_tensor *a, const tfckpt_tensor *b,
                                  tfckpt_error *err) {
  if (a->dtype != b->dtype || !tfckpt_shape_equal(a->rank, a->shape, b->rank, b->shape))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "'%s' is %s %s in one and %s %s in the other",
                       a->name, tfckpt_dtype_name(a->dtype), TFCKPT_SHAPE_TEXT(a->rank, a->shape),
                       tfckpt_dtype_name(b->dtype), TFCKPT_SHAPE_TEXT(b->rank, b->shape));
  if (!a->ids != !b->ids)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "'%s' is an embedding table in only one",
                       a->name);
  return TFCKPT_OK;
}

static tfckpt_status check_alike(const tfckpt_source *source, const tfckpt_source *last,
                                 const tfckpt_key_mismatches *mismatches, tfckpt_error *err) {
  TFCKPT_TRY(check_names(source, last, err));
  TFCKPT_TRY(check_names(last, source, err));
  for (size_t i = 0; i < last->entries.count; i++)
    TFCKPT_TRY(check_tensor(tfckpt_tensor_at(source, i), tfckpt_tensor_at(last, i), err));
  if (!mismatches->count) return TFCKPT_OK;
  const tfckpt_key_mismatch *table = mismatches->items;
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "the keys of '%s' differ: %" PRIu64 " only in the first, %" PRIu64
                     " only in the second",
                     table->values->name, table->only_in_other, table->only_in_reference);
}

/* Makes `source`, lined up with `last`, an input of the view, which keeps `*out` open. */
static tfckpt_status admit(tfckpt_source *view, tfckpt_source *source, tfckpt_source *last,
                           const tfckpt_run *run, tfckpt_source **out, tfckpt_error *err) {
  tfckpt_key_mismatches mismatches = {0};
  *out = NULL;
  tfckpt_status st = tfckpt_view_aligned(last, source, run, &mismatches, out, err);
  if (!st && (st = check_alike(*out, last, &mismatches, err)))
    tfckpt_error_prefix(err, "cannot average %s with %s", source->path, last->path);
  if (!st) st = tfckpt_view_add_input(view, *out, err);
  view->checksummed &= source->checksummed;
  tfckpt_close(*out);
  free(mismatches.items);
  return st;
}

/* That may be meant, to give it more weight, but is likelier a slip. */
static tfckpt_status note_repeats(tfckpt_source *const *sources, size_t count,
                                  const tfckpt_run *run, tfckpt_error *err) {
  tfckpt_map first_with_path = {0};
  const size_t *first = &count;
  for (size_t i = 0; first && i < count; i++) {
    if (!strcmp(sources[i]->path, "<memory>")) continue;
    first = tfckpt_map_insert(&first_with_path, tfckpt_text(sources[i]->path), i);
    if (!first || *first == i) continue;
    tfckpt_note(run, "%s is given more than once, and counts each time", sources[i]->path);
    break;
  }
  tfckpt_map_free(&first_with_path);
  return first ? TFCKPT_OK : tfckpt_no_memory(err);
}

/* ---- Building the view ---- */

static tfckpt_status collect_terms(tfckpt_source *view, tfckpt_source *const *sources, size_t count,
                                   const tfckpt_average_options *options, mean *all,
                                   tfckpt_error *err) {
  double largest;
  TFCKPT_TRY(check_weights(options, count, &largest, err));
  /* Scaling by a power of two changes no digit, and with a total below 1 no sum can overflow. */
  int shift = -(ilogb(largest) + 1 + ilogb((double)count) + 1);
  if (!(all->terms = TFCKPT_NEW(&view->arena, term, count))) return tfckpt_no_memory(err);
  for (size_t i = 0; i < count; i++) {
    term next = {sources[i], ldexp(options->weight_count ? options->weights[i] : 1, shift)};
    if (i < count - 1)
      TFCKPT_TRY(admit(view, sources[i], sources[count - 1], options->run, &next.source, err));
    if (next.weight > 0) all->terms[all->count++] = next;
    all->total_weight += next.weight;
    view->recipe = tfckpt_hash(tfckpt_span(&next.weight, sizeof next.weight), view->recipe);
  }
  return TFCKPT_OK;
}

static tfckpt_status add_tensors(tfckpt_source *view, tfckpt_source *last, mean *all,
                                 tfckpt_error *err) {
  for (size_t i = 0; i < last->entries.count; i++) {
    tfckpt_entry *entry;
    TFCKPT_TRY(tfckpt_view_add(view, last, tfckpt_tensor_at(last, i), &entry, err));
    tfckpt_kind kind = tfckpt_dtype_describe(entry->tensor.dtype)->kind;
    if (kind != TFCKPT_KIND_FLOAT && kind != TFCKPT_KIND_COMPLEX) continue;
    tfckpt_derivation *from = entry->origin;
    from->compute = read_mean;
    from->grain = coarsest_grain;
    from->same_box = true;
    from->state = all;
    /* Beside a chunk lie that of one input and the sums, and an arena may take as much again. */
    size_t size = tfckpt_dtype_size(tfckpt_dtype_part(entry->tensor.dtype));
    view->working_chunks =
        TFCKPT_MAX(view->working_chunks, 2 * (uint32_t)(1 + sizeof(double) / size));
    for (size_t j = 0; j < all->count; j++)
      tfckpt_entry_keep_step(entry, tfckpt_tensor_at(all->terms[j].source, i));
  }
  return tfckpt_source_finish(view, err);
}

tfckpt_status tfckpt_average(tfckpt_source *const *sources, size_t count,
                             const tfckpt_average_options *options, tfckpt_source **out,
                             tfckpt_error *err) {
  static const tfckpt_average_options DEFAULTS;
  if (!count) return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "there is nothing to average");
  if (options) TFCKPT_TRY(note_repeats(sources, count, options->run, err));
  tfckpt_source *view, *last = sources[count - 1];
  TFCKPT_TRY(tfckpt_view_new(last, &view, err));
  mean *all = TFCKPT_NEW(&view->arena, mean, 1);
  tfckpt_status st =
      all ? collect_terms(view, sources, count, options ? options : &DEFAULTS, all, err)
          : tfckpt_no_memory(err);
  if (!st) st = add_tensors(view, last, all, err);
  return tfckpt_source_hand_over(view, st, out);
}
