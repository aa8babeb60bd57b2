#include "source/stored.h"

#include "source/check.h"
#include "storage/sample.h"

/* The part of one request that one piece holds. */
typedef struct fetch {
  const tfckpt_request *request;
  const tfckpt_stored_slice *slice;
  tfckpt_file *file;
  uint64_t start, end; /* the bytes of the file that it needs */
} fetch;

typedef TFCKPT_VECTOR(fetch) fetch_list;

static tfckpt_lock *lock_for(tfckpt_stored *stored, const void *address) {
  return &stored->locks[tfckpt_mix((uintptr_t)address) % TFCKPT_COUNT(stored->locks)];
}

tfckpt_status tfckpt_stored_open_shard_alone(tfckpt_stored *stored, uint32_t index,
                                             tfckpt_error *err) {
  tfckpt_shard *shard = &stored->shards.items[index];
  if (shard->file) return TFCKPT_OK;
  tfckpt_file *file = NULL;
  if (stored->store) TFCKPT_TRY(tfckpt_store_try(stored->store, shard->path, &file, err));
  if (!file) {
    tfckpt_error_set(err, TFCKPT_NOT_FOUND, "the data file (shard) %s is missing", shard->path);
    return tfckpt_store_explain(stored->store, TFCKPT_NOT_FOUND, err);
  }
  tfckpt_sample sample;
  const char *stand_in = NULL;
  if (shard->needed && file->size != shard->needed && !tfckpt_sample_take(file, &sample, NULL))
    stand_in = tfckpt_sample_stand_in_kind(&sample);
  if (stand_in) {
    tfckpt_file_close(file);
    return tfckpt_fail(err, TFCKPT_CORRUPT, "%s is %s", shard->path, stand_in);
  }
  shard->file = file;
  return TFCKPT_OK;
}

tfckpt_status tfckpt_stored_open_shard(tfckpt_stored *stored, uint32_t index, tfckpt_error *err) {
  tfckpt_shard *shard = &stored->shards.items[index];
  if (shard->file) return TFCKPT_OK;
  tfckpt_lock_take(lock_for(stored, shard));
  tfckpt_status st = tfckpt_stored_open_shard_alone(stored, index, err);
  tfckpt_lock_release(lock_for(stored, shard));
  return st;
}

static tfckpt_status prepare(tfckpt_cursor *cursor, tfckpt_error *err) {
  TFCKPT_TRY(cursor->piece->decoder->prepare(cursor, err));
  cursor->piece->stage = TFCKPT_PREPARED;
  return TFCKPT_OK;
}

/* Takes a step for the piece unless some thread has brought it to that stage. */
static tfckpt_status reach(tfckpt_cursor *cursor, uint8_t stage, const void *lock_address,
                           tfckpt_status (*step)(tfckpt_cursor *, tfckpt_error *),
                           tfckpt_error *err) {
  if (cursor->piece->stage >= stage) return TFCKPT_OK;
  tfckpt_lock *lock = lock_for(cursor->stored, lock_address);
  tfckpt_lock_take(lock);
  tfckpt_status st = cursor->piece->stage >= stage ? TFCKPT_OK : step(cursor, err);
  tfckpt_lock_release(lock);
  return st;
}

static tfckpt_status locate(tfckpt_cursor *cursor, tfckpt_error *err) {
  tfckpt_stored *stored = cursor->stored;
  tfckpt_piece *piece = cursor->piece;
  if (stored->locate)
    return reach(cursor, TFCKPT_LOCATED, piece->check ? (void *)piece->check : piece,
                 stored->locate, err);
  /* Every thread would store the same, so this needs no lock and no stage. */
  if (!piece->file)
    atomic_store_explicit(&piece->file, stored->shards.items[piece->shard].file,
                          memory_order_release);
  return TFCKPT_OK;
}

static tfckpt_status check_piece(tfckpt_cursor *cursor, tfckpt_error *err) {
  const tfckpt_piece *piece = cursor->piece;
  TFCKPT_TRY(locate(cursor, err));
  if (piece->fault) return tfckpt_fail(err, TFCKPT_CORRUPT, "%s", piece->fault);
  if (!tfckpt_fits(piece->offset, piece->size, piece->file->size)) {
    uint64_t needed = cursor->stored->shards.items[piece->shard].needed;
    return tfckpt_file_require(piece->file, 0, TFCKPT_MAX(needed, piece->offset + piece->size),
                               err);
  }
  uint64_t plain_size = cursor->elements * tfckpt_dtype_size(cursor->tensor->dtype);
  if (!piece->decoder && piece->size != plain_size)
    return tfckpt_fail(err, TFCKPT_CORRUPT,
                       "it is stored in %" PRIu64 " bytes, but its shape and dtype need %" PRIu64,
                       piece->size, plain_size);
  return TFCKPT_OK;
}

static tfckpt_cursor cursor_at(tfckpt_stored *stored, const tfckpt_tensor *tensor,
                               const tfckpt_stored_slice *slice, tfckpt_lane *lane,
                               tfckpt_extent *held) {
  return (tfckpt_cursor){
      .stored = stored,
      .tensor = tensor,
      .piece = slice->origin,
      .elements = tfckpt_box_of(tensor->rank, tensor->shape, slice->extents, held),
      .lane = lane};
}

static tfckpt_status plan_fetch(tfckpt_stored *stored, const tfckpt_request *request,
                                const tfckpt_stored_slice *slice, tfckpt_lane *lane, fetch *out,
                                tfckpt_error *err) {
  const tfckpt_tensor *tensor = request->tensor;
  tfckpt_extent held[TFCKPT_MAX_RANK], wanted[TFCKPT_MAX_RANK];
  tfckpt_cursor cursor = cursor_at(stored, tensor, slice, lane, held);
  const tfckpt_piece *piece = cursor.piece;
  tfckpt_status st = piece->file ? TFCKPT_OK : tfckpt_stored_open_shard(stored, piece->shard, err);
  if (st) return tfckpt_context(err, st, "tensor '%s'", tensor->name);
  if ((st = check_piece(&cursor, err))) return tfckpt_piece_context(err, st, &cursor);

  *out = (fetch){request, slice, piece->file, piece->offset, piece->offset + piece->size};
  if (!piece->decoder && !tfckpt_cursor_fills(&cursor, request) &&
      tfckpt_slice_intersect(tensor->rank, held, request->box, wanted)) {
    tfckpt_placement place = tfckpt_box_place(tensor->rank, held, wanted);
    out->start += place.first * tfckpt_dtype_size(tensor->dtype);
    out->end = out->start + place.span * tfckpt_dtype_size(tensor->dtype);
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_stored_locate(tfckpt_stored *stored, const tfckpt_tensor *tensor,
                                   tfckpt_lane *lane, tfckpt_cursor *out, tfckpt_error *err) {
  tfckpt_extent held[TFCKPT_MAX_RANK];
  *out = cursor_at(stored, tensor, tensor->slices, lane, held);
  TFCKPT_TRY(tfckpt_stored_open_shard(stored, out->piece->shard, err));
  return check_piece(out, err);
}

static tfckpt_status plan(tfckpt_stored *stored, const tfckpt_request *requests, size_t count,
                          tfckpt_lane *lane, fetch_list *fetches, tfckpt_error *err) {
  tfckpt_hits hits = {0};
  tfckpt_status st = TFCKPT_OK;
  for (const tfckpt_request *request = requests; !st && request < requests + count; request++) {
    st = tfckpt_source_cover(&stored->source, request->tensor, request->box, &hits, err);
    if (!st && !TFCKPT_RESERVE(fetches, hits.count)) st = tfckpt_no_memory(err);
    for (size_t i = 0; !st && i < hits.count; i++)
      st = plan_fetch(stored, request, &request->tensor->slices[hits.items[i]], lane,
                      &fetches->items[fetches->count++], err);
  }
  free(hits.items);
  return st;
}

static int compare_fetches(const void *a, const void *b) {
  const fetch *first = a, *second = b;
  int order = TFCKPT_COMPARE(first->slice->shard, second->slice->shard);
  return order ? order : TFCKPT_COMPARE(first->start, second->start);
}

/* How many fetches, from the first, one read should serve. Sets `end` to where that read ends. */
static size_t count_neighbours(const tfckpt_source *source, const fetch *fetches, size_t count,
                               uint64_t *end) {
  uint64_t most = tfckpt_chunk_bytes(source), largest = tfckpt_largest_neighbour(source);
  size_t taken = 0;
  for (*end = fetches->start; taken < count; taken++) {
    const fetch *next = &fetches[taken];
    if (next->file != fetches->file || next->start > *end + tfckpt_gap_bytes(source) ||
        next->end - next->start > largest || next->end - fetches->start > most)
      break;
    *end = TFCKPT_MAX(*end, next->end);
  }
  return taken;
}

static tfckpt_status serve(tfckpt_cursor *cursor, const tfckpt_extent *held,
                           const tfckpt_request *request, tfckpt_error *err) {
  const tfckpt_piece *piece = cursor->piece;
  if (piece->decoder && piece->decoder->prepare)
    TFCKPT_TRY(reach(cursor, TFCKPT_PREPARED, piece, prepare, err));
  /* What preparing gathered, it has handed to the pass itself. */
  tfckpt_cursor_start_fold(cursor);
  TFCKPT_TRY(tfckpt_cursor_fetch(cursor, held, request, err));
  return tfckpt_check_contribute(cursor, tfckpt_crc_fold_share(&cursor->fold), err);
}

static tfckpt_status serve_neighbours(tfckpt_stored *stored, const fetch *fetches, size_t count,
                                      uint64_t end, tfckpt_lane *lane, tfckpt_error *err) {
  const uint8_t *window = NULL;
  tfckpt_status st = TFCKPT_OK;
  if (count)
    st = tfckpt_file_view(fetches->file, fetches->start, end - fetches->start, &lane->scratch,
                          &window, err);
  for (const fetch *next = fetches; next < fetches + TFCKPT_MAX(count, 1); next++) {
    tfckpt_extent held[TFCKPT_MAX_RANK];
    tfckpt_cursor cursor = cursor_at(stored, next->request->tensor, next->slice, lane, held);
    cursor.window = tfckpt_span(window, end - fetches->start);
    cursor.window_offset = fetches->start;
    if (st || (st = serve(&cursor, held, next->request, err)))
      return tfckpt_piece_context(err, st, &cursor);
  }
  return TFCKPT_OK;
}

/* Asks once for each file, and after the reads, so that none can have mixed two contents. */
static tfckpt_status require_unchanged(const fetch_list *fetches, tfckpt_error *err) {
  for (size_t i = 0; i < fetches->count; i++) {
    const fetch *done = &fetches->items[i];
    if (i && done->file == done[-1].file) continue;
    tfckpt_status st = tfckpt_file_require_unchanged(done->file, err);
    if (st)
      return tfckpt_context(err, st, "%s: tensor '%s'", done->file->path,
                            done->request->tensor->name);
  }
  return TFCKPT_OK;
}

static tfckpt_status read_stored(tfckpt_source *source, const tfckpt_request *requests,
                                 size_t count, tfckpt_lane *lane, tfckpt_error *err) {
  tfckpt_stored *stored = (tfckpt_stored *)source;
  tfckpt_arena_mark mark = tfckpt_arena_here(&lane->scratch);
  bool is_read = tfckpt_stored_read_whole(stored, requests, count, lane);
  tfckpt_arena_rewind(&lane->scratch, mark);
  if (is_read) return TFCKPT_OK;

  fetch_list fetches = {0};
  tfckpt_status st = plan(stored, requests, count, lane, &fetches, err);
  if (!st) tfckpt_sort(fetches.items, fetches.count, sizeof(fetch), compare_fetches);
  for (size_t done = 0, taken; !st && done < fetches.count; done += TFCKPT_MAX(taken, 1)) {
    uint64_t end;
    taken = count_neighbours(source, fetches.items + done, fetches.count - done, &end);
    st = serve_neighbours(stored, fetches.items + done, taken, end, lane, err);
    tfckpt_arena_rewind(&lane->scratch, mark);
  }
  if (!st) st = require_unchanged(&fetches, err);
  free(fetches.items);
  return st;
}

tfckpt_status tfckpt_stored_announce(tfckpt_stored *stored, const tfckpt_request *request,
                                     tfckpt_lane *lane, bool *unchecked, tfckpt_error *err) {
  fetch_list fetches = {0};
  tfckpt_status st = plan(stored, request, 1, lane, &fetches, err);
  *unchecked = false;
  for (size_t i = 0; !st && i < fetches.count; i++) {
    tfckpt_extent held[TFCKPT_MAX_RANK];
    tfckpt_cursor cursor = cursor_at(stored, request->tensor, fetches.items[i].slice, lane, held);
    const tfckpt_piece *piece = cursor.piece;
    /* A decoder checks its piece while preparing it. */
    if (piece->decoder || !piece->check || piece->check->verdict != TFCKPT_UNCHECKED) continue;
    *unchecked = true;
    st = tfckpt_check_contribute(&cursor, (tfckpt_crc_share){0}, err);
    st = tfckpt_piece_context(err, st, &cursor);
  }
  free(fetches.items);
  return st;
}

static tfckpt_status lend_stored(tfckpt_source *source, tfckpt_request *request, tfckpt_lane *lane,
                                 tfckpt_error *err) {
  tfckpt_stored *stored = (tfckpt_stored *)source;
  const tfckpt_tensor *tensor = request->tensor;
  if (tensor->sliced) return TFCKPT_OK;
  const tfckpt_piece *piece = tensor->slices->origin;
  const tfckpt_file *file = stored->shards.items[piece->shard].file;
  if (!file || !file->memory) return TFCKPT_OK;

  fetch found;
  size_t size = tfckpt_dtype_size(tensor->dtype);
  TFCKPT_TRY(plan_fetch(stored, request, tensor->slices, lane, &found, err));
  const uint8_t *bytes = found.file->memory + found.start;
  if (piece->decoder || found.end - found.start != request->elements * size ||
      ((uintptr_t)bytes & (TFCKPT_MIN(size, 8) - 1) && !lane->lend_unaligned))
    return TFCKPT_OK;
  request->data = (void *)bytes;
  if (lane->only_asking) return TFCKPT_OK;

  tfckpt_extent held[TFCKPT_MAX_RANK];
  tfckpt_cursor cursor = cursor_at(stored, tensor, tensor->slices, lane, held);
  tfckpt_cursor_start_fold(&cursor);
  tfckpt_cursor_fold(&cursor, found.start, bytes, found.end - found.start);
  tfckpt_status st = tfckpt_check_contribute(&cursor, tfckpt_crc_fold_share(&cursor.fold), err);
  return tfckpt_piece_context(err, st, &cursor);
}

static void close_stored(tfckpt_source *source) {
  tfckpt_stored *stored = (tfckpt_stored *)source;
  if (stored->close) stored->close(stored);
  for (size_t i = 0; i < stored->shards.count; i++) tfckpt_file_close(stored->shards.items[i].file);
  free(stored->shards.items);
  tfckpt_store_close(stored->store);
}

tfckpt_status tfckpt_stored_new(tfckpt_format format, const char *path, tfckpt_store *store,
                                tfckpt_stored **out, tfckpt_error *err) {
  static const tfckpt_source_ops OPS = {read_stored, lend_stored, close_stored};
  tfckpt_source *source;
  TFCKPT_TRY(tfckpt_source_new(&OPS, sizeof **out, path, &source, err));
  tfckpt_stored *stored = *out = (tfckpt_stored *)source;
  source->format = format;
  source->distant = store && store->distant;
  stored->store = tfckpt_store_retain(store);
  return TFCKPT_OK;
}

tfckpt_stored *tfckpt_stored_of(tfckpt_source *source) {
  return source->ops->read == read_stored ? (tfckpt_stored *)source : NULL;
}

tfckpt_status tfckpt_stored_add_shard(tfckpt_stored *stored, const char *path, tfckpt_file *file,
                                      tfckpt_error *err) {
  const char *copy = tfckpt_arena_string(&stored->source.arena, tfckpt_text(path));
  if (!copy || !TFCKPT_PUSH(&stored->shards, (tfckpt_shard){.path = copy, .file = file}))
    return tfckpt_no_memory(err);
  if (file) tfckpt_file_retain(file);
  return TFCKPT_OK;
}

tfckpt_status tfckpt_stored_add(tfckpt_stored *stored, tfckpt_description *description,
                                const tfckpt_piece *piece, tfckpt_error *err) {
  if (!(description->slice.origin =
            tfckpt_arena_copy(&stored->source.arena, piece, 1, sizeof *piece)))
    return tfckpt_no_memory(err);
  return tfckpt_blame_file(tfckpt_source_add(&stored->source, description, err), err);
}
