/* Reading boxes into memory. */
#include "jobs/memory.h"
#include "source/long_lists.h"
#include "source/rows.h"
#include "source/sweep.h"

/* Arrays share slabs, which fault in as huge pages. A slab is small enough that keeping one array
 * does not pin a whole model. */
#define SLAB_SIZE (32 * TFCKPT_MIB)
#define ARRAYS_PER_THREAD 8192 /* planning fewer is not worth starting one */

typedef struct loading {
  tfckpt_source *source;
  tfckpt_pass pass;
  tfckpt_array *arrays;
  size_t count;
  tfckpt_memory *loan;    /* shared by borrowed arrays */
  tfckpt_memory *strings; /* shared by arrays of strings */
  tfckpt_region *regions; /* in the pass's arena */
  uint64_t *offsets;      /* likewise: of each array in its slab */
  unsigned shares;        /* of the arrays, which threads plan */
  _Atomic bool has_strings;
  _Atomic bool unsorted; /* the regions are not as they are stored */
} loading;

static uint64_t bytes_of(const tfckpt_array *array) {
  const tfckpt_tensor *tensor = array->tensor;
  return tfckpt_elements_of(tensor, array->slice) * tfckpt_dtype_size(tensor->dtype);
}

TFCKPT_INLINE tfckpt_status check_array(const tfckpt_source *source, const tfckpt_array *array,
                                        tfckpt_error *err) {
  const tfckpt_tensor *tensor = array->tensor;
  tfckpt_extent box[TFCKPT_MAX_RANK];
  if ((uintptr_t)tensor - (uintptr_t)source->entries.items >=
      source->entries.count * sizeof(tfckpt_entry))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "a tensor to read is not one of %s",
                       source->path);
  size_t size = tfckpt_dtype_size(tensor->dtype);
  tfckpt_status st = size ? TFCKPT_OK : tfckpt_dtype_check(tensor->dtype, err);
  if (!st && array->slice)
    st = tfckpt_slice_resolve(tensor->rank, tensor->shape, array->slice, box, err);
  if (!st && (uintptr_t)array->data & (TFCKPT_MIN(size, 4) - 1))
    st = tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "the buffer is not aligned for %s",
                     tfckpt_dtype_name(tensor->dtype));
  return tfckpt_tensor_context(err, st, source, tensor);
}

static tfckpt_status try_to_borrow(loading *job, tfckpt_array *array, tfckpt_lane *lane,
                                   tfckpt_error *err) {
  const tfckpt_tensor *tensor = array->tensor;
  tfckpt_extent box[TFCKPT_MAX_RANK];
  tfckpt_request request = {tensor, box,
                            tfckpt_box_of(tensor->rank, tensor->shape, array->slice, box), NULL};
  if (array->data || !request.elements || tfckpt_dtype_is_bytes(tensor->dtype) ||
      !job->source->ops->lend)
    return TFCKPT_OK;

  lane->only_asking = lane->lend_unaligned = true;
  tfckpt_status st = job->source->ops->lend(job->source, &request, lane, err);
  lane->only_asking = lane->lend_unaligned = false;
  if (st || !request.data) return st;
  *array =
      (tfckpt_array){tensor, array->slice, request.data, tfckpt_memory_retain(job->loan), true};
  return TFCKPT_OK;
}

/* Arrays that share a slab, which gets its pages once all of them are known. */
typedef struct slab_plan {
  tfckpt_memory *slab; /* NULL until it has a user */
  size_t first, users;
  uint64_t size;
} slab_plan;

static tfckpt_status close_slab(loading *job, slab_plan *plan, size_t end, tfckpt_status st,
                                tfckpt_error *err) {
  tfckpt_memory *slab = plan->slab;
  if (!slab) return st;
  slab->references += plan->users;
  if (!st && !tfckpt_memory_allocate(slab, plan->size))
    st = tfckpt_fail(err, TFCKPT_NO_MEMORY, "%s: cannot allocate %" PRIu64 " bytes",
                     job->source->path, plan->size);
  for (size_t i = plan->first; !st && i < end; i++) {
    tfckpt_array *array = &job->arrays[i];
    if (array->memory == slab && !array->data)
      job->regions[i].destination = array->data = slab->pages + job->offsets[i];
  }
  tfckpt_memory_release(slab);
  *plan = (slab_plan){0};
  return st;
}

static tfckpt_status join_slab(loading *job, slab_plan *plan, size_t index, uint64_t room,
                               tfckpt_error *err) {
  if (!plan->slab) *plan = (slab_plan){.slab = tfckpt_memory_new(0), .first = index};
  if (!plan->slab) return tfckpt_no_memory(err);
  job->arrays[index].memory = plan->slab;
  job->offsets[index] = plan->size;
  plan->users++;
  if (!tfckpt_add(plan->size, room, &plan->size)) plan->size = INT64_MAX;
  return TFCKPT_OK;
}

/* Finds the array a place. A borrowed one has no destination: sweeping it only checks it. */
TFCKPT_INLINE tfckpt_status place_array(loading *job, slab_plan *plan, size_t index,
                                        tfckpt_lane *lane, tfckpt_error *err) {
  const tfckpt_array *array = &job->arrays[index];
  bool strings = tfckpt_dtype_is_bytes(array->tensor->dtype);
  if (array->data) return strings ? join_slab(job, plan, index, 0, err) : TFCKPT_OK;
  /* Even an empty array gets an address of its own. */
  uint64_t room = tfckpt_round_up(TFCKPT_MAX(bytes_of(array), 1), TFCKPT_CACHE_LINE);
  /* A long list's size is proof enough, and to probe it would be to count all of it. */
  if (room > SLAB_SIZE && !tfckpt_is_long_list(job->source, &job->regions[index], lane))
    TFCKPT_TRY(tfckpt_sweep_probe(job->source, &job->regions[index], NULL, &job->pass, err));
  if (!strings && plan->size + room > SLAB_SIZE)
    TFCKPT_TRY(close_slab(job, plan, index, TFCKPT_OK, err));
  return join_slab(job, plan, index, room, err);
}

static size_t share_start(const loading *job, uint64_t share) {
  return job->count * share / job->shares;
}

/* Makes a region of each array of a share, and places those of numbers. */
static tfckpt_status plan_share(void *context, uint64_t share, unsigned worker, tfckpt_error *err) {
  loading *job = context;
  tfckpt_lane *lane = tfckpt_pass_lane(&job->pass, worker);
  slab_plan plan = {0};
  size_t first = share_start(job, share), end = share_start(job, share + 1);
  bool sorted = true, has_strings = false;
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = first; !st && i < end && !(st = check_array(job->source, &job->arrays[i], err));
       i++) {
    tfckpt_array *array = &job->arrays[i];
    tfckpt_region *region = &job->regions[i];
    *region =
        (tfckpt_region){.tensor = array->tensor, .slice = array->slice, .destination = array->data};
    sorted = sorted && (i == first || tfckpt_compare_regions(region - 1, region) <= 0);
    if (array->data) tfckpt_pages_advise(array->data, bytes_of(array));
    if (job->loan) st = try_to_borrow(job, array, lane, err);
    if (tfckpt_dtype_is_bytes(array->tensor->dtype))
      has_strings = true;
    else if (!st)
      st = place_array(job, &plan, i, lane, err);
  }
  if (!sorted) job->unsorted = true;
  if (has_strings) job->has_strings = true;
  return close_slab(job, &plan, end, st, err);
}

/* All share one slab, which keeps their bytes too. */
static tfckpt_status place_strings(loading *job, tfckpt_error *err) {
  slab_plan plan = {0};
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < job->count; i++)
    if (tfckpt_dtype_is_bytes(job->arrays[i].tensor->dtype))
      st = place_array(job, &plan, i, &job->pass.first_lane, err);
  if (plan.slab) job->strings = tfckpt_memory_retain(plan.slab);
  return close_slab(job, &plan, job->count, st, err);
}

static tfckpt_status plan_arrays(loading *job, bool borrow, tfckpt_error *err) {
  if (!(job->regions = tfckpt_arena_alloc(&job->pass.arena, job->count,
                                          sizeof *job->regions + sizeof *job->offsets)) ||
      (borrow && !(job->loan = tfckpt_memory_new(0))))
    return tfckpt_no_memory(err);
  job->offsets = (uint64_t *)(job->regions + job->count);
  if (borrow) job->loan->lender = tfckpt_retain(job->source);
  size_t useful = job->count / ARRAYS_PER_THREAD;
  unsigned allowed = useful > 1 ? tfckpt_pass_threads(&job->pass, job->source->distant) : 1;
  job->shares = (unsigned)TFCKPT_MAX(1, TFCKPT_MIN(useful, allowed));
  TFCKPT_TRY(tfckpt_parallel_for(job->shares, 1, job->shares, plan_share, job, err));
  for (unsigned share = 1; share < job->shares; share++) {
    const tfckpt_region *first = &job->regions[share_start(job, share)];
    if (tfckpt_compare_regions(first - 1, first) > 0) job->unsorted = true;
  }
  return job->has_strings ? place_strings(job, err) : TFCKPT_OK;
}

static void begin(loading *job, tfckpt_source *source, tfckpt_array *arrays, size_t count,
                  const tfckpt_run *run) {
  *job = (loading){.source = source, .arrays = arrays, .count = count};
  tfckpt_pass_begin(&job->pass, run);
}

static void clear_results(tfckpt_array *arrays, size_t count) {
  for (size_t i = 0; i < count; i++) {
    arrays[i].memory = NULL;
    arrays[i].borrowed = false;
  }
}

/* Loads those regions now, and closes up the rest. Only V1 stores such lists. */
static tfckpt_status take_long_lists(loading *job, size_t *count, tfckpt_error *err) {
  size_t kept = 0;
  for (size_t i = 0; i < *count; i++) {
    tfckpt_status st = tfckpt_long_list_load(job->source, &job->regions[i], &job->pass, err);
    if (st == TFCKPT_UNSUPPORTED)
      job->regions[kept++] = job->regions[i];
    else if (st)
      return st;
  }
  *count = kept;
  return TFCKPT_OK;
}

static tfckpt_status sweep_regions(loading *job, size_t count, tfckpt_error *err) {
  if (job->source->format == TFCKPT_FORMAT_TF_V1) TFCKPT_TRY(take_long_lists(job, &count, err));
  if (job->unsorted) tfckpt_sort(job->regions, count, sizeof *job->regions, tfckpt_compare_regions);
  tfckpt_sweep sweep = {.source = job->source,
                        .regions = job->regions,
                        .count = count,
                        .keep_strings = true,
                        .lend_unaligned = true};
  TFCKPT_TRY(tfckpt_sweep_check_ahead(&sweep, &job->pass, err));
  return tfckpt_sweep_run(&sweep, &job->pass, err);
}

static tfckpt_status end(loading *job, tfckpt_status st, tfckpt_error *err) {
  for (unsigned worker = 0; job->strings && worker < TFCKPT_MAX(job->pass.threads, 1); worker++)
    tfckpt_arena_absorb(&job->strings->strings, &tfckpt_pass_lane(&job->pass, worker)->strings);
  st = tfckpt_pass_end(&job->pass, st, err);
  for (size_t i = 0; st && i < job->count; i++) {
    tfckpt_array *array = &job->arrays[i];
    tfckpt_memory *memory = array->memory;
    if (array->borrowed ||
        (memory && (uintptr_t)array->data - (uintptr_t)memory->pages < memory->size))
      array->data = NULL;
    clear_results(array, 1);
    tfckpt_memory_release(memory);
  }
  tfckpt_memory_release(job->loan);
  tfckpt_memory_release(job->strings);

  return st;
}

static tfckpt_status load(tfckpt_source *source, tfckpt_array *arrays, size_t count,
                          const tfckpt_load_options *options, tfckpt_error *err) {
  loading job;
  begin(&job, source, arrays, count, options ? options->run : NULL);
  tfckpt_status st = plan_arrays(&job, options && options->borrow, err);
  if (!st) st = sweep_regions(&job, count, err);
  return end(&job, st, err);
}

tfckpt_status tfckpt_load(tfckpt_source *source, tfckpt_array *arrays, size_t count,
                          const tfckpt_load_options *options, tfckpt_error *err) {
  clear_results(arrays, count);
  return load(source, arrays, count, options, err);
}

tfckpt_status tfckpt_load_all(tfckpt_source *source, const tfckpt_load_options *options,
                              tfckpt_array **arrays, tfckpt_error *err) {
  size_t count = source->entries.count;
  tfckpt_array *all = tfckpt_heap_alloc((count + 1) * sizeof *all);
  *arrays = NULL;
  if (!all) return tfckpt_no_memory(err);
  for (size_t i = 0; i < count; i++)
    all[i] = (tfckpt_array){.tensor = &source->entries.items[i].tensor};
  tfckpt_status st = load(source, all, count, options, err);
  if (st)
    free(all);
  else
    *arrays = all;
  return st;
}

/* Makes one region of each run of consecutive rows, and returns how many there are. */
static tfckpt_status plan_rows(loading *job, const int64_t *rows, size_t count, uint64_t row_bytes,
                               size_t *regions, tfckpt_error *err) {
  const tfckpt_tensor *tensor = job->arrays->tensor;
  tfckpt_extent *slice = NULL;
  for (size_t i = 0; i < count; i++) {
    int64_t height = tensor->shape[0], row = rows[i] < 0 ? rows[i] + height : rows[i];
    if (row < 0 || row >= height)
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                         "tensor '%s' has %" PRId64 " rows, so row %" PRId64 " is out of bounds",
                         tensor->name, height, rows[i]);
    if (slice && slice->start + slice->length == row) {
      slice->length++;
      continue;
    }
    if (!(slice = tfckpt_arena_copy(&job->pass.first_lane.scratch, tfckpt_whole_slice, tensor->rank,
                                    sizeof *slice)))
      return tfckpt_no_memory(err);
    *slice = (tfckpt_extent){row, 1};
    job->regions[(*regions)++] = (tfckpt_region){
        .tensor = tensor, .slice = slice, .destination = (char *)job->arrays->data + i * row_bytes};
  }
  return TFCKPT_OK;
}

static tfckpt_status load_rows(loading *job, const int64_t *rows, size_t count, tfckpt_error *err) {
  tfckpt_array *array = job->arrays;
  const tfckpt_tensor *tensor = array->tensor;
  TFCKPT_TRY(check_array(job->source, array, err));
  if (!tensor->rank || array->slice)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "tensor '%s' %s", tensor->name,
                       tensor->rank ? "cannot be read by rows and by a slice at once"
                                    : "is a scalar, which has no rows");
  uint64_t row_bytes = tfckpt_row_bytes(tensor), size;
  if (!tfckpt_multiply(row_bytes, count, &size) ||
      !(job->regions = tfckpt_arena_alloc(&job->pass.arena, count, sizeof *job->regions)) ||
      !(job->strings = tfckpt_memory_new(array->data ? 0 : size + 1)))
    return tfckpt_no_memory(err);
  array->memory = tfckpt_memory_retain(job->strings);
  if (!array->data) array->data = job->strings->pages;
  size_t regions = 0;
  job->unsorted = true;
  TFCKPT_TRY(plan_rows(job, rows, count, row_bytes, &regions, err));
  return sweep_regions(job, regions, err);
}

tfckpt_status tfckpt_load_rows(tfckpt_source *source, tfckpt_array *array, const int64_t *rows,
                               size_t count, const tfckpt_run *run, tfckpt_error *err) {
  loading job;
  clear_results(array, 1);
  begin(&job, source, array, 1, run);
  return end(&job, load_rows(&job, rows, count, err), err);
}
