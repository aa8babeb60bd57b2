/* Reading boxes into memory. */
#include "jobs/memory.h"
#include "source/sweep.h"

/* Arrays share slabs, which fault in as huge pages. A slab is small enough that keeping one array
 * does not pin a whole model. */
#define SLAB_SIZE (32 * TFCKPT_MIB)

typedef struct loading {
  tfckpt_source *source;
  tfckpt_pass pass;
  tfckpt_array *arrays;
  size_t count;
  tfckpt_memory *loan;    /* shared by borrowed arrays */
  tfckpt_memory *strings; /* shared by arrays of strings */
  tfckpt_region *regions; /* in the pass's arena */
} loading;

static uint64_t bytes_of(const tfckpt_array *array) {
  const tfckpt_tensor *tensor = array->tensor;
  return tfckpt_slice_elements(tensor->rank, tensor->shape, array->slice) *
         tfckpt_dtype_size(tensor->dtype);
}

static tfckpt_status check_array(const tfckpt_source *source, const tfckpt_array *array,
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

static tfckpt_status try_to_borrow(loading *job, tfckpt_array *array, tfckpt_error *err) {
  const tfckpt_tensor *tensor = array->tensor;
  tfckpt_extent box[TFCKPT_MAX_RANK];
  tfckpt_request request = {tensor, box,
                            tfckpt_box_of(tensor->rank, tensor->shape, array->slice, box), NULL};
  if (array->data || !request.elements || tfckpt_dtype_is_bytes(tensor->dtype) ||
      !job->source->ops->lend)
    return TFCKPT_OK;
  tfckpt_lane *lane = &job->pass.first_lane;
  lane->only_asking = lane->lend_unaligned = true;
  tfckpt_status st = job->source->ops->lend(job->source, &request, lane, err);
  lane->only_asking = lane->lend_unaligned = false;
  if (st || !request.data) return st;
  if (!job->loan && (job->loan = tfckpt_memory_new(0)))
    job->loan->lender = tfckpt_retain(job->source);
  if (!job->loan) return tfckpt_no_memory(err);
  *array =
      (tfckpt_array){tensor, array->slice, request.data, tfckpt_memory_retain(job->loan), true};
  return TFCKPT_OK;
}

/* Even an empty array gets an address of its own. */
static uint64_t room_for(const tfckpt_array *array) {
  return tfckpt_round_up(TFCKPT_MAX(bytes_of(array), 1), TFCKPT_CACHE_LINE);
}

/* The arrays that are to share a slab: those from `first` on that lack memory and are of its kind.
 */
typedef struct slab_plan {
  bool strings;
  size_t first;
  uint64_t size;
} slab_plan;

static tfckpt_status allocate_slab(loading *job, slab_plan *plan, size_t end, tfckpt_error *err) {
  tfckpt_memory *slab = tfckpt_memory_new(plan->size);
  if (!slab)
    return tfckpt_fail(err, TFCKPT_NO_MEMORY, "%s: cannot allocate %" PRIu64 " bytes",
                       job->source->path, plan->size);
  char *unused = slab->pages;
  size_t users = 0;
  for (size_t i = plan->first; i < end; i++) {
    tfckpt_array *array = &job->arrays[i];
    if (tfckpt_dtype_is_bytes(array->tensor->dtype) != plan->strings ||
        (array->data && !plan->strings))
      continue;
    array->memory = slab;
    users++;
    if (array->data) continue;
    job->regions[i].destination = array->data = unused;
    unused += room_for(array);
  }
  slab->references += users;
  if (plan->strings)
    job->strings = slab;
  else
    tfckpt_memory_release(slab);
  *plan = (slab_plan){.first = end};
  return TFCKPT_OK;
}

/* Makes a region of each array, and finds it a place. Borrowed arrays have no destination: sweeping
 * them only checks them. */
static tfckpt_status plan_arrays(loading *job, bool borrow, tfckpt_error *err) {
  slab_plan numbers = {0}, strings = {.strings = true, .first = job->count};
  for (size_t i = 0; i < job->count; i++) {
    tfckpt_array *array = &job->arrays[i];
    TFCKPT_TRY(check_array(job->source, array, err));
    job->regions[i] =
        (tfckpt_region){.tensor = array->tensor, .slice = array->slice, .destination = array->data};
    slab_plan *plan = tfckpt_dtype_is_bytes(array->tensor->dtype) ? &strings : &numbers;
    plan->first = TFCKPT_MIN(plan->first, i);
    if (array->data) tfckpt_pages_advise(array->data, bytes_of(array));
    if (borrow) TFCKPT_TRY(try_to_borrow(job, array, err));
    if (array->data) continue;
    uint64_t room = room_for(array);
    if (room > SLAB_SIZE)
      TFCKPT_TRY(tfckpt_sweep_probe(job->source, &job->regions[i], NULL, &job->pass, err));
    if (plan == &numbers && plan->size && plan->size + room > SLAB_SIZE)
      TFCKPT_TRY(allocate_slab(job, plan, i, err));
    if (!tfckpt_add(plan->size, room, &plan->size)) plan->size = INT64_MAX;
  }
  if (numbers.size) TFCKPT_TRY(allocate_slab(job, &numbers, job->count, err));
  return strings.first < job->count ? allocate_slab(job, &strings, job->count, err) : TFCKPT_OK;
}

static void begin(loading *job, tfckpt_source *source, tfckpt_array *arrays, size_t count,
                  const tfckpt_run *run) {
  *job = (loading){.source = source, .arrays = arrays, .count = count};
  tfckpt_pass_begin(&job->pass, run);
  for (size_t i = 0; i < count; i++) {
    arrays[i].memory = NULL;
    arrays[i].borrowed = false;
  }
}

static tfckpt_status sweep_regions(loading *job, size_t count, tfckpt_error *err) {
  tfckpt_sort(job->regions, count, sizeof *job->regions, tfckpt_compare_regions);
  tfckpt_sweep sweep = {.source = job->source,
                        .regions = job->regions,
                        .count = count,
                        .keep_strings = true,
                        .lend_unaligned = true};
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
    array->memory = NULL;
    array->borrowed = false;
    tfckpt_memory_release(memory);
  }
  tfckpt_memory_release(job->loan);
  tfckpt_memory_release(job->strings);

  return st;
}

tfckpt_status tfckpt_load(tfckpt_source *source, tfckpt_array *arrays, size_t count,
                          const tfckpt_load_options *options, tfckpt_error *err) {
  loading job;
  begin(&job, source, arrays, count, options ? options->run : NULL);
  job.regions = tfckpt_arena_alloc(&job.pass.arena, count, sizeof *job.regions);
  tfckpt_status st =
      job.regions ? plan_arrays(&job, options && options->borrow, err) : tfckpt_no_memory(err);
  if (!st) st = sweep_regions(&job, count, err);
  return end(&job, st, err);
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
  uint64_t row_bytes = tfckpt_slice_elements(tensor->rank - 1, tensor->shape + 1, NULL) *
                       tfckpt_dtype_size(tensor->dtype),
           size;
  if (!tfckpt_multiply(row_bytes, count, &size) ||
      !(job->regions = tfckpt_arena_alloc(&job->pass.arena, count, sizeof *job->regions)) ||
      !(job->strings = tfckpt_memory_new(array->data ? 0 : size + 1)))
    return tfckpt_no_memory(err);
  array->memory = tfckpt_memory_retain(job->strings);
  if (!array->data) array->data = job->strings->pages;
  size_t regions = 0;
  TFCKPT_TRY(plan_rows(job, rows, count, row_bytes, &regions, err));
  return sweep_regions(job, regions, err);
}

tfckpt_status tfckpt_load_rows(tfckpt_source *source, tfckpt_array *array, const int64_t *rows,
                               size_t count, const tfckpt_run *run, tfckpt_error *err) {
  loading job;
  begin(&job, source, array, 1, run);
  return end(&job, load_rows(&job, rows, count, err), err);
}
