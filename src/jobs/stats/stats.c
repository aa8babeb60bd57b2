/* The statistics of every tensor, from one sweep. */
#include "jobs/stats/distribution.h"
#include "jobs/stored_regions.h"
#include "tfckpt/compare.h"

/* A small tensor would leave most of many bins empty. */
enum { FEW_VALUES = 1024, FEW_BINS = 16 };

typedef struct result {
  tfckpt_statistics statistics; /* first, so that the two free as one */
  tfckpt_arena arena;
} result;

/* Integers in an order that suits signed and unsigned alike: see order_flip. */
typedef struct integer_range {
  int64_t min, max;
} integer_range;

typedef struct tally {
  tfckpt_distribution distribution;
  integer_range range;
} tally;

typedef struct chunk_moments {
  size_t region;
  uint64_t chunk;
  tfckpt_moments moments;
} chunk_moments;

typedef struct measuring {
  result *result;
  tfckpt_source *source;
  tfckpt_regions regions;
  pthread_mutex_t lock;                /* guards the next two */
  tally *tallies;                      /* for each tensor */
  TFCKPT_VECTOR(chunk_moments) chunks; /* kept to be merged in order, whichever thread was first */
  tfckpt_arena scratch;
} measuring;

static const integer_range NO_INTEGERS = {INT64_MAX, INT64_MIN};

/* With this flipped, uint64 values sort as int64 ones do. */
static int64_t order_flip(tfckpt_dtype dtype) {
  return dtype == TFCKPT_UINT64 ? INT64_MIN : 0;
}

static bool is_wide_integer(tfckpt_dtype dtype) {
  return dtype == TFCKPT_INT64 || dtype == TFCKPT_UINT64;
}

TFCKPT_VECTORIZED static integer_range range_of(const char *values, size_t count, int64_t flip) {
  int64_t min = INT64_MAX, max = INT64_MIN;
  for (size_t i = 0; i < count; i++) {
    int64_t value = (int64_t)tfckpt_load64(values + i * sizeof value) ^ flip;
    min = TFCKPT_MIN(min, value);
    max = TFCKPT_MAX(max, value);
  }
  return (integer_range){min, max};
}

static void measure(measuring *job, const tfckpt_request *request, double *room,
                    tfckpt_moments *moments) {
  tfckpt_dtype dtype = request->tensor->dtype;
  tally *all = &job->tallies[tfckpt_index_of(job->source, request->tensor)];
  for (uint64_t at = 0; at < request->elements; at += TFCKPT_DISTRIBUTION_BLOCK) {
    const char *values = (const char *)request->data + at * tfckpt_dtype_size(dtype);
    size_t count = TFCKPT_MIN(TFCKPT_DISTRIBUTION_BLOCK, request->elements - at);
    uint64_t bins[TFCKPT_MAX_BINS];
    tfckpt_distribution part = {
        .histogram = {.bins = bins, .limit = all->distribution.histogram.limit}};
    tfckpt_moments_merge(moments, tfckpt_distribution_of(dtype, values, count, room, &part));
    integer_range range =
        is_wide_integer(dtype) ? range_of(values, count, order_flip(dtype)) : NO_INTEGERS;
    pthread_mutex_lock(&job->lock);
    tfckpt_distribution_merge(&all->distribution, &part);
    all->range.min = TFCKPT_MIN(all->range.min, range.min);
    all->range.max = TFCKPT_MAX(all->range.max, range.max);
    pthread_mutex_unlock(&job->lock);
  }
}

static tfckpt_status visit(void *context, const tfckpt_batch *batch, tfckpt_lane *lane,
                           tfckpt_error *err) {
  measuring *job = context;
  double *room = tfckpt_arena_alloc(&lane->scratch, TFCKPT_DISTRIBUTION_BLOCK, 2 * sizeof *room);
  if (!room) return tfckpt_no_memory(err);
  for (size_t i = 0; i < batch->count; i++) {
    chunk_moments chunk = {.region = batch->region + i, .chunk = batch->chunk};
    measure(job, &batch->requests[i], room, &chunk.moments);
    pthread_mutex_lock(&job->lock);
    bool kept = TFCKPT_PUSH(&job->chunks, chunk);
    pthread_mutex_unlock(&job->lock);
    if (!kept) return tfckpt_no_memory(err);
  }
  return TFCKPT_OK;
}

static bool plan(measuring *job) {
  size_t count = job->source->entries.count;
  if (!(job->tallies = TFCKPT_NEW(&job->scratch, tally, count))) return false;
  for (size_t i = 0; i < count; i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(job->source, i);
    tfckpt_histogram *histogram = &job->tallies[i].distribution.histogram;
    job->tallies[i].range = NO_INTEGERS;
    if (!tfckpt_dtype_size(tensor->dtype)) continue;
    histogram->limit = tensor->elements < FEW_VALUES ? FEW_BINS : TFCKPT_MAX_BINS;
    histogram->bins = TFCKPT_NEW(&job->result->arena, uint64_t, (size_t)histogram->limit);
    if (!histogram->bins || !tfckpt_regions_add(&job->regions, tensor)) return false;
  }
  tfckpt_sort(job->regions.items, job->regions.count, sizeof(tfckpt_region),
              tfckpt_compare_regions);
  return true;
}

static tfckpt_tensor_stats describe(const tfckpt_tensor *tensor, const tally *all,
                                    tfckpt_moments moments) {
  const tfckpt_distribution *values = &all->distribution;
  const tfckpt_histogram *histogram = &values->histogram;
  tfckpt_tensor_stats stats = {.tensor = tensor,
                               .count = moments.count + values->nans + values->infinities,
                               .zeros = values->zeros,
                               .nans = values->nans,
                               .infinities = values->infinities};
  stats.min = stats.max = stats.mean = stats.std = NAN;
  if (!moments.count) return stats;
  stats.min = values->min;
  stats.max = values->max;
  stats.mean = moments.mean;
  stats.std = moments.std;
  stats.bins = histogram->bins;
  stats.bin_count = (size_t)histogram->count;
  stats.bin_width = ldexp(1, histogram->exponent);
  stats.bin_start = (double)histogram->first * stats.bin_width;
  if (is_wide_integer(tensor->dtype)) {
    stats.integer_min = all->range.min ^ order_flip(tensor->dtype);
    stats.integer_max = all->range.max ^ order_flip(tensor->dtype);
  } else if (tfckpt_dtype_describe(tensor->dtype)->kind <= TFCKPT_KIND_UNSIGNED) {
    stats.integer_min = (int64_t)stats.min;
    stats.integer_max = (int64_t)stats.max;
  }
  return stats;
}

static int compare_chunks(const void *a, const void *b) {
  const chunk_moments *first = a, *second = b;
  int order = TFCKPT_COMPARE(first->region, second->region);
  return order ? order : TFCKPT_COMPARE(first->chunk, second->chunk);
}

static bool conclude(measuring *job) {
  size_t count = job->source->entries.count;
  tfckpt_tensor_stats *stats = TFCKPT_NEW(&job->result->arena, tfckpt_tensor_stats, count);
  tfckpt_moments *moments = TFCKPT_NEW(&job->scratch, tfckpt_moments, count);
  if (!stats || !moments) return false;
  tfckpt_sort(job->chunks.items, job->chunks.count, sizeof(chunk_moments), compare_chunks);
  for (size_t i = 0; i < job->chunks.count; i++) {
    const tfckpt_tensor *tensor = job->regions.items[job->chunks.items[i].region].tensor;
    tfckpt_moments_merge(&moments[tfckpt_index_of(job->source, tensor)],
                         job->chunks.items[i].moments);
  }
  for (size_t i = 0; i < count; i++)
    stats[i] = describe(tfckpt_tensor_at(job->source, i), &job->tallies[i], moments[i]);
  job->result->statistics = (tfckpt_statistics){tfckpt_retain(job->source), stats, count};
  return true;
}

static tfckpt_status run_job(measuring *job, const tfckpt_run *run, tfckpt_error *err) {
  if (!plan(job)) return tfckpt_no_memory(err);
  tfckpt_sweep sweep = {.source = job->source,
                        .regions = job->regions.items,
                        .count = job->regions.count,
                        .visit = visit,
                        .context = job,
                        .lend_unaligned = true};
  TFCKPT_TRY(tfckpt_sweep_alone(&sweep, run, err));
  return conclude(job) ? TFCKPT_OK : tfckpt_no_memory(err);
}

tfckpt_status tfckpt_stats(tfckpt_source *source, const tfckpt_run *run, tfckpt_statistics **out,
                           tfckpt_error *err) {
  measuring job = {
      .result = calloc(1, sizeof(result)), .source = source, .lock = PTHREAD_MUTEX_INITIALIZER};
  if (!job.result) return tfckpt_no_memory(err);
  tfckpt_status st = run_job(&job, run, err);
  free(job.regions.items);
  free(job.chunks.items);
  tfckpt_arena_free(&job.scratch);
  if (st) tfckpt_statistics_free(&job.result->statistics);
  *out = st ? NULL : &job.result->statistics;
  return st;
}

void tfckpt_statistics_free(tfckpt_statistics *statistics) {
  result *found = (result *)statistics;
  if (!found) return;
  tfckpt_close(statistics->source);
  tfckpt_arena_free(&found->arena);
  free(found);
}
