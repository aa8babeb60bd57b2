#include "source/sweep.h"

#include "tensor/copy.h"

#define WORK_PER_THREAD TFCKPT_MIB /* less is not worth starting one */
#define REGION_WEIGHT 256          /* what handling a region costs, as if in bytes */
/* A thread takes this much in a row, so that threads seldom fault on one huge page. */
#define STRIDE_BYTES (16 * TFCKPT_MIB)

/* By how much the strings of a divisible chunk may outgrow the plan. */
#define STRING_SLACK TFCKPT_MIB

#define PROBED_FROM (100 * TFCKPT_MIB)

/* Several small regions, which make one step, or one large region. */
typedef struct task {
  size_t region, count;
  const int64_t *tile; /* NULL for small regions */
  uint64_t first_step, chunks_per_step;
  size_t axes; /* of all its regions */
  /* A chunk of its large region was salvaged. Each other might cost all of the region to fail. */
  _Atomic bool lost;
} task;

typedef struct plan {
  const tfckpt_sweep *sweep;
  tfckpt_pass *pass;
  TFCKPT_VECTOR(task) tasks;
  tfckpt_arena arena;
  uint64_t steps, bytes, largest_chunk;
} plan;

uint64_t tfckpt_weigh(const tfckpt_tensor *tensor, uint64_t elements) {
  uint64_t each = TFCKPT_MAX(tfckpt_dtype_size(tensor->dtype), 1), weight;
  if (tfckpt_dtype_is_bytes(tensor->dtype) && tensor->elements)
    each += tensor->bytes / tensor->elements;
  return tfckpt_multiply(elements, each, &weight) ? weight : INT64_MAX;
}

uint64_t tfckpt_weigh_source(const tfckpt_source *source) {
  uint64_t total = 0;
  for (size_t i = 0; i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = &source->entries.items[i].tensor;
    if (!tfckpt_add(total, tfckpt_weigh(tensor, tensor->elements), &total)) return INT64_MAX;
  }
  return total;
}

tfckpt_status tfckpt_check_read_limit(const tfckpt_source *source, uint64_t bytes,
                                      tfckpt_error *err) {
  if (!source->read_limit || bytes <= source->read_limit) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_LIMIT,
                     "%s: its constants are short lists that expand to more than %" PRIu64
                     " bytes; read slices of them, or --exclude the largest",
                     source->path, source->read_limit);
}

int tfckpt_compare_regions(const void *a, const void *b) {
  const tfckpt_region *first = a, *second = b;
  const tfckpt_tensor *one = first->tensor, *other = second->tensor;
  if (one == other)
    return one->rank && first->slice && second->slice
               ? TFCKPT_COMPARE(first->slice->start, second->slice->start)
               : TFCKPT_COMPARE(first->slice != NULL, second->slice != NULL);
  int order = one->slice_count && other->slice_count
                  ? tfckpt_compare_places(one->slices, other->slices)
                  : TFCKPT_COMPARE(one->slice_count, other->slice_count);
  return order ? order : TFCKPT_COMPARE(one, other);
}

static bool goes_in_order(const tfckpt_region *region) {
  return region->in_order || tfckpt_entry_of(region->tensor)->in_order;
}

static inline uint64_t weigh_region(const tfckpt_region *region) {
  const tfckpt_tensor *tensor = region->tensor;
  return tfckpt_weigh(tensor, tfckpt_elements_of(tensor, region->slice));
}

static inline bool is_large(const tfckpt_region *region, uint64_t weight, uint64_t chunk_bytes) {
  return weight > chunk_bytes || region->chunk_elements;
}

/* Sets the shape of a large region's chunks, and returns their number. */
static uint64_t cut(const tfckpt_source *source, const tfckpt_region *region, int64_t *tile) {
  const tfckpt_tensor *tensor = region->tensor;
  const int64_t *hint = tfckpt_entry_of(tensor)->tile;
  tfckpt_extent box[TFCKPT_MAX_RANK];
  uint64_t elements = tfckpt_chunk_bytes(source) / tfckpt_weigh(tensor, 1), hinted = 1;
  if (region->chunk_elements) elements = region->chunk_elements;
  if (region->chunk_elements && region->gapless) hint = NULL;
  tfckpt_box_of(tensor->rank, tensor->shape, region->slice, box);
  for (size_t i = 0; i < tensor->rank; i++) {
    tile[i] = hint && !region->gapless && !region->in_order ? hint[i] : 1;
    if (hint) hinted *= (uint64_t)TFCKPT_MAX(1, TFCKPT_MIN(hint[i], box[i].length));
  }
  tfckpt_tile_grow(tensor->rank, box, TFCKPT_MAX(elements, hinted), tile);
  return tfckpt_tile_count(tensor->rank, box, tile);
}

uint64_t tfckpt_sweep_chunks(const tfckpt_source *source, const tfckpt_region *region) {
  int64_t tile[TFCKPT_MAX_RANK];
  return is_large(region, weigh_region(region), tfckpt_chunk_bytes(source))
             ? cut(source, region, tile)
             : 1;
}

static tfckpt_status probe(tfckpt_source *source, const tfckpt_region *region, tfckpt_pass *pass,
                           tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_check_read_limit(source, weigh_region(region), err));
  const tfckpt_tensor *tensor = region->tensor;
  tfckpt_extent first[TFCKPT_MAX_RANK];
  tfckpt_box_of(tensor->rank, tensor->shape, region->slice, first);
  for (size_t i = 0; i < tensor->rank; i++) first[i].length = 1;
  /* The value goes nowhere, so it has a pass of its own, whose checks are never finished. */
  tfckpt_pass own;
  tfckpt_pass_begin(&own, &(tfckpt_run){.threads = pass->watch.run.threads});
  own.measuring = true;
  tfckpt_watch *outer = tfckpt_watch_enter(&pass->watch);
  tfckpt_status st = tfckpt_source_read(source, &(tfckpt_request){tensor, first, 1, NULL}, 1,
                                        &own.first_lane, err);
  tfckpt_watch_leave(outer);
  tfckpt_pass_end(&own, TFCKPT_CANCELLED, NULL);
  return st;
}

tfckpt_status tfckpt_sweep_probe(tfckpt_source *source, const tfckpt_region *region,
                                 tfckpt_claims *claims, tfckpt_pass *pass, tfckpt_error *err) {
  uint64_t weight = weigh_region(region);
  if (weight >= PROBED_FROM) return probe(source, region, pass, err);
  if (!claims) return TFCKPT_OK;
  if (weight > claims->largest_weight) {
    claims->largest = *region;
    claims->largest_weight = weight;
  }
  if ((claims->total += weight) < PROBED_FROM) return TFCKPT_OK;
  claims->total = claims->largest_weight = 0;
  return probe(source, &claims->largest, pass, err);
}

static bool is_salvageable(const tfckpt_sweep *sweep, tfckpt_status status, bool read) {
  return status && !read && sweep->salvage && status != TFCKPT_NO_MEMORY &&
         status != TFCKPT_CANCELLED;
}

static tfckpt_status plan_large(plan *work, size_t index, tfckpt_error *err) {
  const tfckpt_sweep *sweep = work->sweep;
  const tfckpt_region *region = &sweep->regions[index];
  const tfckpt_tensor *tensor = region->tensor;
  /* Without salvage, the first chunk that fails ends the sweep anyway. */
  tfckpt_error cause;
  tfckpt_status st = sweep->salvage
                         ? tfckpt_sweep_probe(sweep->source, region, NULL, work->pass, &cause)
                         : TFCKPT_OK;
  if (is_salvageable(sweep, st, false)) return sweep->salvage(sweep->context, index, &cause, err);
  if (st) return tfckpt_error_copy(err, &cause);

  int64_t *tile = TFCKPT_NEW(&work->arena, int64_t, tensor->rank);
  if (!tile) return tfckpt_no_memory(err);
  uint64_t chunks = cut(sweep->source, region, tile);
  uint64_t per_step = goes_in_order(region) ? chunks : 1;
  task large = {index, 1, tile, work->steps, per_step, tensor->rank, false};
  work->steps += chunks / per_step;
  uint64_t chunk_bytes = tfckpt_weigh(tensor, tfckpt_slice_elements(tensor->rank, tile, NULL));
  work->largest_chunk = TFCKPT_MAX(work->largest_chunk, chunk_bytes);
  return TFCKPT_PUSH(&work->tasks, large) ? TFCKPT_OK : tfckpt_no_memory(err);
}

/* Takes small regions from `*index` on, as many as make a chunk. */
static tfckpt_status plan_small(plan *work, size_t *index, uint64_t *bytes, tfckpt_error *err) {
  enum { AHEAD = 32 }; /* other threads made the catalogue, so little of it is in our cache */
  const tfckpt_region *first = work->sweep->regions + *index, *next = first,
                      *end = work->sweep->regions + work->sweep->count;
  uint64_t room = tfckpt_chunk_bytes(work->sweep->source), total = 0;
  size_t axes = 0;
  for (; next < end; next++) {
    if (end - next > AHEAD) __builtin_prefetch(&next[AHEAD].tensor->elements);
    uint64_t weight = weigh_region(next), cost = TFCKPT_MAX(weight, REGION_WEIGHT);
    if (is_large(next, cost, room)) break;
    room -= cost;
    total += weight;
    axes += next->tensor->rank;
  }
  task small = {*index, (size_t)(next - first), NULL, work->steps++, 1, axes, false};
  *index += small.count;
  *bytes = total;
  return TFCKPT_PUSH(&work->tasks, small) ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status make_plan(plan *work, tfckpt_error *err) {
  const uint64_t chunk_bytes = work->largest_chunk = tfckpt_chunk_bytes(work->sweep->source);
  for (size_t i = 0; i < work->sweep->count;) {
    uint64_t weight = weigh_region(&work->sweep->regions[i]);
    bool large = is_large(&work->sweep->regions[i], weight, chunk_bytes);
    if (!large) TFCKPT_TRY(plan_small(work, &i, &weight, err));
    if (!tfckpt_add(work->bytes, weight, &work->bytes)) work->bytes = INT64_MAX;
    TFCKPT_TRY(tfckpt_check_read_limit(work->sweep->source, work->bytes, err));
    if (large) TFCKPT_TRY(plan_large(work, i++, err));
  }
  return TFCKPT_OK;
}

/* Reads a batch whose boxes are set, and visits it. `*read` says how far it got. */
static tfckpt_status pull(const tfckpt_sweep *sweep, tfckpt_batch batch, tfckpt_request *requests,
                          tfckpt_lane *lane, bool *read, tfckpt_error *err) {
  const tfckpt_region *regions = sweep->regions + batch.region;
  const tfckpt_tensor *tensor = regions->tensor;
  tfckpt_extent whole[TFCKPT_MAX_RANK];
  size_t size = tfckpt_dtype_size(tensor->dtype);
  bool scattered = false;
  for (size_t i = 0; i < batch.count; i++) requests[i].data = regions[i].destination;
  if (regions->destination && batch.count == 1 && requests->elements) {
    tfckpt_box_of(tensor->rank, tensor->shape, regions->slice, whole);
    tfckpt_placement place = tfckpt_box_place(tensor->rank, whole, requests->box);
    scattered = place.span != place.elements;
    requests->data = scattered ? tfckpt_arena_alloc(&lane->scratch, place.elements, size)
                               : (char *)regions->destination + place.first * size;
    if (!requests->data) return tfckpt_no_memory(err);
  }
  *read = false;
  TFCKPT_TRY(tfckpt_source_read(sweep->source, requests, batch.count, lane, err));
  *read = true;
  if (scattered)
    tfckpt_copy_box(tensor->rank, requests->box, size, requests->box, requests->data, whole,
                    regions->destination);
  batch.requests = requests;
  return sweep->visit ? sweep->visit(sweep->context, &batch, lane, err) : TFCKPT_OK;
}

/* NOLINTBEGIN(misc-no-recursion): each level halves a box, or takes a batch apart. */

static tfckpt_status deliver(const plan *work, task *current, tfckpt_batch batch,
                             tfckpt_request *requests, tfckpt_lane *lane, tfckpt_error *err);

static tfckpt_status deliver_singly(const plan *work, task *current, tfckpt_batch batch,
                                    tfckpt_request *requests, tfckpt_lane *lane,
                                    tfckpt_error *err) {
  for (size_t i = 0; i < batch.count; i++) {
    tfckpt_batch single = {.region = batch.region + i, .count = 1};
    TFCKPT_TRY(deliver(work, current, single, &requests[i], lane, err));
  }
  return TFCKPT_OK;
}

/* The halves of a box without gaps have none either. */
static tfckpt_status deliver_halves(const plan *work, task *current, tfckpt_batch batch,
                                    const tfckpt_request *request, tfckpt_lane *lane,
                                    tfckpt_error *err) {
  size_t rank = request->tensor->rank, axis = 0;
  tfckpt_extent *box = tfckpt_arena_copy(&lane->scratch, request->box, rank, sizeof *box);
  if (!box) return tfckpt_no_memory(err);
  while (box[axis].length == 1) axis++;
  const tfckpt_extent whole = box[axis], front = {whole.start, whole.length / 2},
                      back = {whole.start + front.length, whole.length - front.length};
  for (int second = 0; second < 2; second++) {
    box[axis] = second ? back : front;
    tfckpt_request half = {request->tensor, box, tfckpt_box_elements(rank, box), NULL};
    tfckpt_batch part = batch;
    *(second ? &part.continued : &part.unfinished) = true;
    TFCKPT_TRY(deliver(work, current, part, &half, lane, err));
  }
  return TFCKPT_OK;
}

/* Pulls a batch. If it proves too large, or has a fault to be salvaged, tries again in parts. */
static tfckpt_status deliver(const plan *work, task *current, tfckpt_batch batch,
                             tfckpt_request *requests, tfckpt_lane *lane, tfckpt_error *err) {
  const tfckpt_sweep *sweep = work->sweep;
  tfckpt_arena_mark scratch = tfckpt_arena_here(&lane->scratch),
                    strings = tfckpt_arena_here(&lane->strings);
  /* A second try would count twice in the checks that are shared with other processes. */
  lane->rationed =
      sweep->divisible && (batch.count > 1 ? !work->pass->sharing : requests->elements > 1);
  lane->string_allowance = work->largest_chunk + STRING_SLACK;
  lane->overdrawn = false;
  bool read = true;
  tfckpt_status st = pull(sweep, batch, requests, lane, &read, err);
  lane->rationed = false;
  tfckpt_arena_rewind(&lane->scratch, scratch);
  if (!sweep->keep_strings) tfckpt_arena_rewind(&lane->strings, strings);

  if (!lane->overdrawn && !is_salvageable(sweep, st, read)) return st;
  if (batch.count > 1) return deliver_singly(work, current, batch, requests, lane, err);
  if (lane->overdrawn) return deliver_halves(work, current, batch, requests, lane, err);
  tfckpt_error cause = *err;
  if (current->tile) current->lost = true;
  return sweep->salvage(sweep->context, batch.region, &cause, err);
}

/* NOLINTEND(misc-no-recursion) */

static tfckpt_status run_chunk(const plan *work, task *current, uint64_t chunk, tfckpt_lane *lane,
                               tfckpt_error *err) {
  const tfckpt_sweep *sweep = work->sweep;
  tfckpt_batch batch = {.region = current->region, .chunk = chunk, .count = current->count};
  tfckpt_request *requests = tfckpt_arena_alloc(&lane->scratch, batch.count, sizeof *requests);

  tfckpt_extent *box = tfckpt_arena_alloc(&lane->scratch, current->axes, sizeof *box);
  if (!requests || !box) return tfckpt_no_memory(err);
  uint64_t bytes = 0;
  for (size_t i = 0; i < batch.count; i++) {
    const tfckpt_region *region = &sweep->regions[batch.region + i];
    const tfckpt_tensor *tensor = region->tensor;
    uint64_t elements = tfckpt_box_of(tensor->rank, tensor->shape, region->slice, box);
    if (current->tile) {
      tfckpt_tile_piece(tensor->rank, box, current->tile, chunk, box);
      elements = tfckpt_box_elements(tensor->rank, box);
    }
    requests[i] = (tfckpt_request){tensor, box, elements, NULL};
    bytes += tfckpt_weigh(tensor, elements);
    box += tensor->rank;
  }
  if (!current->lost) TFCKPT_TRY(deliver(work, current, batch, requests, lane, err));
  return tfckpt_pass_advance(work->pass, bytes, err);
}

static tfckpt_status run_step(void *context, uint64_t step, unsigned worker, tfckpt_error *err) {
  const plan *work = context;
  task *low = work->tasks.items, *high = low + work->tasks.count;
  while (high - low > 1) {
    task *middle = low + (high - low) / 2;
    *(middle->first_step <= step ? &low : &high) = middle;
  }
  tfckpt_lane *lane = tfckpt_pass_lane(work->pass, worker);
  tfckpt_arena_mark scratch = tfckpt_arena_here(&lane->scratch);
  tfckpt_status st = TFCKPT_OK;
  lane->lend_unaligned = work->sweep->lend_unaligned;
  for (uint64_t i = 0; !st && i < low->chunks_per_step; i++) {
    st = run_chunk(work, low, step - low->first_step + i, lane, err);
    tfckpt_arena_rewind(&lane->scratch, scratch);
  }
  lane->lend_unaligned = false;
  return st;
}

static unsigned choose_threads(const plan *work) {
  const tfckpt_source *source = work->sweep->source;
  uint64_t weight = work->bytes + work->sweep->count * REGION_WEIGHT;
  uint64_t useful =
      TFCKPT_MIN(source->distant ? UINT64_MAX : weight / WORK_PER_THREAD, work->steps);
  /* Far away, neighbours come in one request, and are copied out of that. */
  uint64_t affordable =
      TFCKPT_CHUNK_BUDGET / work->largest_chunk / (1 + source->working_chunks + source->distant);
  /* A plain load reads straight into its arrays, so waiting for a server costs it no memory. */
  bool is_free = source->distant && !source->working_chunks && work->sweep->count &&
                 work->sweep->regions->destination;
  if (!is_free) useful = TFCKPT_MIN(useful, TFCKPT_MAX(affordable, 2));
  if (useful <= 1) return 1;
  unsigned allowed = tfckpt_pass_threads(work->pass, source->distant);
  return (unsigned)TFCKPT_MIN(useful, allowed);
}

tfckpt_status tfckpt_sweep_run(const tfckpt_sweep *sweep, tfckpt_pass *pass, tfckpt_error *err) {
  plan work = {.sweep = sweep, .pass = pass};
  tfckpt_status st = make_plan(&work, err);
  uint64_t stride = sweep->abreast ? 1 : STRIDE_BYTES / work.largest_chunk;
  if (!st)
    st = tfckpt_pass_for(pass, work.bytes, work.steps, stride, choose_threads(&work), run_step,
                         &work, err);
  free(work.tasks.items);
  tfckpt_arena_free(&work.arena);
  return st;
}
