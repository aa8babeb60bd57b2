/* Measuring and writing payloads. */
#include "source/bands.h"
#include "tensor/strings.h"

/* Smaller writes are gathered, if they lie end to end. */
#define GATHER_BELOW (64 * TFCKPT_KIB)
#define GATHER_SIZE (512 * TFCKPT_KIB)
/* In elements. A transpose's chunks are large, and their encoding can be ten times as large. */
#define ENCODED_AT_ONCE (256 * TFCKPT_KIB)
/* Telling the output of scattered runs gains nothing for a smaller payload. */
#define LEAST_FORETOLD TFCKPT_GIB

/* Each region of the sweep serves the payloads from first[region] up to the next that is not its.
 */
typedef struct transfer {
  tfckpt_payload *payloads;
  size_t count;
  TFCKPT_VECTOR(tfckpt_region) regions;
  TFCKPT_VECTOR(size_t) first;
  tfckpt_crc_kind checksum;
} transfer;

typedef struct gathering {
  tfckpt_arena *scratch;
  tfckpt_output *output;
  uint64_t offset;
  char *bytes;
  size_t size;
} gathering;

static tfckpt_status flush(gathering *pending, tfckpt_error *err) {
  size_t size = pending->size;
  pending->size = 0;
  return size ? tfckpt_output_write(pending->output, pending->offset, pending->bytes, size, err)
              : TFCKPT_OK;
}

static tfckpt_status make_room(gathering *pending, tfckpt_error *err) {
  if (!pending->bytes) pending->bytes = tfckpt_arena_alloc(pending->scratch, GATHER_SIZE, 1);
  return pending->bytes ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status emit(gathering *pending, tfckpt_output *output, uint64_t offset,
                          const void *data, size_t size, tfckpt_error *err) {
  if (!output || !size) return TFCKPT_OK;
  if (size >= GATHER_BELOW || !output->path)
    return tfckpt_output_write(output, offset, data, size, err);
  if (output != pending->output || offset != pending->offset + pending->size ||
      pending->size + size > GATHER_SIZE) {
    TFCKPT_TRY(flush(pending, err));
    pending->output = output;
    pending->offset = offset;
  }
  TFCKPT_TRY(make_room(pending, err));
  memcpy(pending->bytes + pending->size, data, size);
  pending->size += size;
  return TFCKPT_OK;
}

static bool shares_read(const tfckpt_payload *a, const tfckpt_payload *b) {
  return tfckpt_payloads_share_slice(a, b) || (a->band && tfckpt_band_goes_on(a, b));
}

static tfckpt_payload *group_end(const transfer *work, tfckpt_payload *first) {
  tfckpt_payload *end = first + 1;
  while (end < work->payloads + work->count && shares_read(end - 1, end)) end++;
  return end;
}

static tfckpt_region region_of(const tfckpt_payload *payload) {
  return (tfckpt_region){
      .tensor = payload->tensor, .slice = payload->slice, .gapless = payload->encoder != NULL};
}

static bool add_region(tfckpt_sink *sink, transfer *work, const tfckpt_payload *first,
                       const tfckpt_payload *last) {
  tfckpt_region region = region_of(first);
  if (first->band) {
    tfckpt_extent *box = TFCKPT_NEW(&sink->arena, tfckpt_extent, first->tensor->rank);
    if (!box) return false;
    region = tfckpt_band_region(first, last, box);
  }
  return TFCKPT_PUSH(&work->regions, region) &&
         TFCKPT_PUSH(&work->first, (size_t)(first - work->payloads));
}

static tfckpt_status run(tfckpt_sink *sink, transfer *work, bool encoded_only, tfckpt_sweep sweep,
                         tfckpt_error *err) {
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < work->count;) {
    tfckpt_payload *payload = &work->payloads[i], *end = group_end(work, payload);
    if ((payload->encoder || !encoded_only) && !add_region(sink, work, payload, end - 1))
      st = tfckpt_no_memory(err);
    i = (size_t)(end - work->payloads);
  }
  sweep.source = sink->source;
  sweep.regions = work->regions.items;
  sweep.count = work->regions.count;
  sweep.context = work;
  sweep.divisible = true;
  if (!st) st = tfckpt_sweep_run(&sweep, sink->pass, err);
  free(work->regions.items);
  free(work->first.items);
  return st;
}

static tfckpt_status measure_batch(void *context, const tfckpt_batch *batch, tfckpt_lane *lane,
                                   tfckpt_error *err) {
  const transfer *work = context;
  for (size_t i = 0; i < batch->count; i++) {
    tfckpt_payload *payload = &work->payloads[work->first.items[batch->region + i]];
    for (const tfckpt_payload *end = group_end(work, payload); payload < end; payload++) {
      tfckpt_arena_mark mark = tfckpt_arena_here(&lane->scratch);
      tfckpt_request read = batch->requests[i];
      if (payload->band)
        TFCKPT_TRY(tfckpt_band_share(payload, &batch->requests[i], &lane->scratch, &read, err));
      payload->chunks[batch->chunk].end +=
          payload->encoder->measure(read.tensor->dtype, read.data, read.elements);
      tfckpt_arena_rewind(&lane->scratch, mark);
    }
  }
  return TFCKPT_OK;
}

static uint64_t count_chunks(const tfckpt_sink *sink, const tfckpt_payload *payload) {
  tfckpt_extent box[TFCKPT_MAX_RANK];
  tfckpt_region region =
      payload->band ? tfckpt_band_region(payload, payload, box) : region_of(payload);
  return tfckpt_sweep_chunks(sink->source, &region);
}

tfckpt_status tfckpt_sink_measure(tfckpt_sink *sink, tfckpt_payload *payloads, size_t count,
                                  tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_bands_find(sink, payloads, count, err));
  tfckpt_claims claims = {0};
  for (size_t i = 0; i < count; i++) {
    const tfckpt_tensor *tensor = payloads[i].tensor;
    payloads[i].size =
        tfckpt_elements_of(tensor, payloads[i].slice) * tfckpt_dtype_size(tensor->dtype);
    tfckpt_region region = region_of(&payloads[i]);
    TFCKPT_TRY(tfckpt_sweep_probe(sink->source, &region, &claims, sink->pass, err));
    if (payloads[i].encoder && !(payloads[i].chunks = TFCKPT_NEW(&sink->arena, tfckpt_chunk_place,
                                                                 count_chunks(sink, &payloads[i]))))
      return tfckpt_no_memory(err);
  }
  transfer work = {.payloads = payloads, .count = count};
  sink->pass->measuring = true;
  tfckpt_status st = run(sink, &work, true, (tfckpt_sweep){.visit = measure_batch}, err);
  sink->pass->measuring = false;
  if (st) return st;
  for (size_t i = 0; i < count; i++) {
    if (!payloads[i].encoder) continue;
    tfckpt_chunk_place *chunks = payloads[i].chunks;
    uint64_t count_of_chunks = count_chunks(sink, &payloads[i]);
    for (uint64_t j = 1; j < count_of_chunks; j++) chunks[j].end += chunks[j - 1].end;
    payloads[i].size = chunks[count_of_chunks - 1].end;
  }
  return TFCKPT_OK;
}

/* One payload's part in one visit. */
typedef struct putting {
  tfckpt_payload *payload;
  tfckpt_crc_fold fold;
  gathering *pending;
} putting;

static tfckpt_status put_run(putting *put, uint64_t offset, const void *data, size_t size,
                             tfckpt_error *err) {
  if (put->fold.kind) tfckpt_crc_fold_run(&put->fold, offset, data, size);
  return emit(put->pending, put->payload->output, put->payload->offset + offset, data, size, err);
}

static tfckpt_status put_plain(putting *put, const tfckpt_request *read, tfckpt_error *err) {
  const tfckpt_tensor *tensor = read->tensor;
  size_t size = tfckpt_dtype_size(tensor->dtype);
  tfckpt_extent whole[TFCKPT_MAX_RANK];
  if (!read->elements) return TFCKPT_OK;
  tfckpt_box_of(tensor->rank, tensor->shape, put->payload->slice, whole);
  tfckpt_runs runs = tfckpt_box_runs(tensor->rank, whole, read->box);
  const tfckpt_payload *payload = put->payload;
  if (runs.count > 1 && payload->output && payload->size >= LEAST_FORETOLD)
    tfckpt_output_expect_runs(payload->output, payload->offset + tfckpt_run_start(&runs, 0) * size,
                              tfckpt_box_place(tensor->rank, whole, read->box).span * size,
                              runs.count, runs.length * size);
  for (uint64_t i = 0; i < runs.count; i++)
    TFCKPT_TRY(put_run(put, tfckpt_run_start(&runs, i) * size,
                       (const char *)read->data + i * runs.length * size, runs.length * size, err));
  return TFCKPT_OK;
}

static tfckpt_status put_encoded(putting *put, const tfckpt_request *read,
                                 const tfckpt_batch *batch, tfckpt_error *err) {
  const tfckpt_payload *payload = put->payload;
  tfckpt_dtype dtype = read->tensor->dtype;
  tfckpt_chunk_place *chunk = &payload->chunks[batch->chunk];
  uint64_t start = batch->continued ? chunk->reached : batch->chunk ? chunk[-1].end : 0;
  uint64_t end = chunk->end;
  uint64_t room = TFCKPT_MIN(read->elements, ENCODED_AT_ONCE) * payload->encoder->overhead;
  if (tfckpt_dtype_is_bytes(dtype)) room += tfckpt_strings_size(read->data, read->elements);
  uint8_t *encoded = tfckpt_arena_alloc(put->pending->scratch, room, 1);
  if (!encoded) return tfckpt_no_memory(err);
  for (uint64_t done = 0; start <= end && done < read->elements; done += ENCODED_AT_ONCE) {
    const char *values = (const char *)read->data + done * tfckpt_dtype_size(dtype);
    size_t size = payload->encoder->encode(
        dtype, values, TFCKPT_MIN(read->elements - done, ENCODED_AT_ONCE), encoded);
    if (start + size <= end) TFCKPT_TRY(put_run(put, start, encoded, size, err));
    start += size;
  }
  chunk->reached = start;
  if (batch->unfinished ? start <= end : start == end) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_IO, "tensor '%s' changed while it was being written",
                     read->tensor->name);
}

static tfckpt_status put_read(putting *put, const tfckpt_request *read, const tfckpt_batch *batch,
                              tfckpt_error *err) {
  return put->payload->encoder ? put_encoded(put, read, batch, err) : put_plain(put, read, err);
}

static tfckpt_status put_share(putting *put, const tfckpt_request *chunk, const tfckpt_batch *batch,
                               tfckpt_error *err) {
  tfckpt_arena *scratch = put->pending->scratch;
  TFCKPT_TRY(make_room(put->pending, err)); /* now, so that it outlasts the rewind */
  tfckpt_arena_mark mark = tfckpt_arena_here(scratch);
  tfckpt_request share;
  TFCKPT_TRY(tfckpt_band_share(put->payload, chunk, scratch, &share, err));
  TFCKPT_TRY(put_read(put, &share, batch, err));
  tfckpt_arena_rewind(scratch, mark);
  return TFCKPT_OK;
}

static tfckpt_status put_batch(void *context, const tfckpt_batch *batch, tfckpt_lane *lane,
                               tfckpt_error *err) {
  const transfer *work = context;
  gathering pending = {.scratch = &lane->scratch};
  for (size_t i = 0; i < batch->count; i++) {
    tfckpt_payload *payload = &work->payloads[work->first.items[batch->region + i]];
    for (const tfckpt_payload *end = group_end(work, payload); payload < end; payload++) {
      putting put = {payload, {.kind = work->checksum, .size = payload->size}, &pending};
      tfckpt_bytes lead = payload->lead;
      if (!batch->chunk && !batch->continued)
        TFCKPT_TRY(emit(&pending, payload->output, payload->offset - lead.size, lead.data,
                        lead.size, err));
      TFCKPT_TRY(payload->band ? put_share(&put, &batch->requests[i], batch, err)
                               : put_read(&put, &batch->requests[i], batch, err));
      if (work->checksum) payload->crc ^= tfckpt_crc_fold_share(&put.fold).crc;
    }
  }
  return flush(&pending, err);
}

tfckpt_status tfckpt_sink_put(tfckpt_sink *sink, tfckpt_payload *payloads, size_t count,
                              tfckpt_crc_kind checksum, tfckpt_error *err) {
  transfer work = {.payloads = payloads, .count = count, .checksum = checksum};
  return run(sink, &work, false, (tfckpt_sweep){.visit = put_batch, .abreast = true}, err);
}
