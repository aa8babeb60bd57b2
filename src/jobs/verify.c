/* Reading everything, to list all that is wrong. */
#include "formats/tf_v2/tf_v2.h"
#include "tfckpt/read.h"

typedef struct verification {
  tfckpt_verdict verdict; /* first, so that the two free as one */
  TFCKPT_VECTOR(tfckpt_damage) damage;
  tfckpt_arena arena;
} verification;

typedef struct checking {
  verification *result;
  tfckpt_source *source;
  TFCKPT_VECTOR(tfckpt_region) regions;
  bool *failed; /* for each region */
  pthread_mutex_t lock;
} checking;

static tfckpt_status record(verification *result, const tfckpt_tensor *tensor,
                            const tfckpt_extent *slice, tfckpt_status code, const char *message,
                            tfckpt_error *err) {
  tfckpt_damage damage = {tensor, slice, code,
                          tfckpt_arena_string(&result->arena, tfckpt_text(message))};
  return damage.message && TFCKPT_PUSH(&result->damage, damage) ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status record_region(void *context, size_t index, const tfckpt_error *cause,
                                   tfckpt_error *err) {
  checking *job = context;
  const tfckpt_region *region = &job->regions.items[index];
  tfckpt_status st = TFCKPT_OK;
  pthread_mutex_lock(&job->lock);
  if (!job->failed[index])
    st = record(job->result, region->tensor, region->tensor->sliced ? region->slice : NULL,
                cause->code, cause->message, err);
  job->failed[index] = true;
  pthread_mutex_unlock(&job->lock);
  return st;
}

/* Records holes and overlaps, and lists each stored slice that can be read. */
static tfckpt_status plan_tensor(checking *job, const tfckpt_tensor *tensor, tfckpt_hits *hits,
                                 tfckpt_error *err) {
  tfckpt_error cause;
  tfckpt_status st = tfckpt_source_cover(job->source, tensor, NULL, hits, &cause);
  if (st == TFCKPT_NO_MEMORY) return tfckpt_no_memory(err);
  if (st) TFCKPT_TRY(record(job->result, tensor, NULL, st, cause.message, err));
  for (size_t i = 0; (!st || st == TFCKPT_INCOMPLETE) && i < tensor->slice_count; i++)
    if (!TFCKPT_PUSH(&job->regions,
                     (tfckpt_region){.tensor = tensor, .slice = tensor->slices[i].extents}))
      return tfckpt_no_memory(err);
  return TFCKPT_OK;
}

static tfckpt_status plan(checking *job, tfckpt_error *err) {
  const tfckpt_source *source = job->source;
  tfckpt_hits hits = {0};
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < source->damage.count; i++)
    st = record(job->result, NULL, NULL, TFCKPT_CORRUPT, source->damage.items[i], err);
  for (size_t i = 0; !st && i < source->entries.count; i++)
    st = plan_tensor(job, &source->entries.items[i].tensor, &hits, err);
  free(hits.items);
  tfckpt_sort(job->regions.items, job->regions.count, sizeof(tfckpt_region),
              tfckpt_compare_regions);
  if (!st && !(job->failed = calloc(job->regions.count + 1, sizeof(bool))))
    st = tfckpt_no_memory(err);
  return st;
}

static bool is_fatal(tfckpt_status status) {
  return status == TFCKPT_NO_MEMORY || status == TFCKPT_CANCELLED;
}

/* A check that fails late may cover slices that seemed fine, as a V1 block does. The source
 * remembers its verdicts, so reading one element of each slice finds them all. */
static tfckpt_status find_hidden_damage(checking *job, const tfckpt_run *run, tfckpt_error *err) {
  for (size_t i = 0; i < job->regions.count; i++) {
    const tfckpt_tensor *tensor = job->regions.items[i].tensor;
    tfckpt_extent first[TFCKPT_MAX_RANK];
    if (job->failed[i] ||
        !tfckpt_box_of(tensor->rank, tensor->shape, job->regions.items[i].slice, first))
      continue;
    for (size_t axis = 0; axis < tensor->rank; axis++) first[axis].length = 1;
    tfckpt_array array = {.tensor = tensor, .slice = first};
    tfckpt_error cause;
    tfckpt_run quiet = {.threads = run ? run->threads : 0};
    tfckpt_status st =
        tfckpt_load(job->source, &array, 1, &(tfckpt_load_options){.run = &quiet}, &cause);
    tfckpt_memory_release(array.memory);
    if (st)
      TFCKPT_TRY(is_fatal(st) ? tfckpt_error_copy(err, &cause)
                              : record_region(job, i, &cause, err));
  }
  return TFCKPT_OK;
}

static tfckpt_status check(checking *job, const tfckpt_run *run, tfckpt_error *err) {
  tfckpt_sweep sweep = {.source = job->source,
                        .regions = job->regions.items,
                        .count = job->regions.count,
                        .salvage = record_region,
                        .context = job,
                        .lend_unaligned = true};
  size_t known = job->result->damage.count;
  tfckpt_pass pass;
  tfckpt_error cause;
  tfckpt_pass_begin(&pass, run);
  tfckpt_status st = tfckpt_pass_end(&pass, tfckpt_sweep_run(&sweep, &pass, &cause), &cause);
  if (is_fatal(st)) return tfckpt_error_copy(err, &cause);
  if (st || job->result->damage.count > known) TFCKPT_TRY(find_hidden_damage(job, run, err));
  /* Whatever went wrong, it must not go unreported. */
  return st && job->result->damage.count == known
             ? record(job->result, NULL, NULL, st, cause.message, err)
             : TFCKPT_OK;
}

static int compare_damage(const void *a, const void *b) {
  const tfckpt_damage *first = a, *second = b;
  int order = TFCKPT_COMPARE((uintptr_t)first->tensor, (uintptr_t)second->tensor);
  if (!order) order = TFCKPT_COMPARE(first->slice != NULL, second->slice != NULL);
  for (size_t i = 0; !order && first->slice && i < first->tensor->rank; i++)
    order = TFCKPT_COMPARE(first->slice[i].start, second->slice[i].start);
  return order ? order : strcmp(first->message, second->message);
}

static void conclude(const checking *job, const tfckpt_run *run) {
  verification *result = job->result;
  tfckpt_sort(result->damage.items, result->damage.count, sizeof(tfckpt_damage), compare_damage);
  result->verdict =
      (tfckpt_verdict){result->damage.items, result->damage.count, 0, job->source->checksummed};
  for (size_t i = 0; i < job->source->entries.count; i++)
    result->verdict.bytes += job->source->entries.items[i].tensor.bytes;
  if (job->source->format == TFCKPT_FORMAT_TF_V2) tfckpt_tf_v2_note_unassembled(job->source, run);
}

tfckpt_status tfckpt_verify(tfckpt_source *source, const tfckpt_run *run, tfckpt_verdict **out,
                            tfckpt_error *err) {
  checking job = {.result = calloc(1, sizeof(verification)),
                  .source = source,
                  .lock = PTHREAD_MUTEX_INITIALIZER};
  if (!job.result) return tfckpt_no_memory(err);
  tfckpt_status st = plan(&job, err);
  if (!st) st = check(&job, run, err);
  if (!st) conclude(&job, run);
  free(job.regions.items);
  free(job.failed);
  if (st) tfckpt_verdict_free(&job.result->verdict);
  *out = st ? NULL : &job.result->verdict;
  return st;
}

void tfckpt_verdict_free(tfckpt_verdict *verdict) {
  verification *result = (verification *)verdict;
  if (!result) return;
  free(result->damage.items);
  tfckpt_arena_free(&result->arena);
  free(result);
}
