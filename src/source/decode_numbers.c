#include "base/parallel.h"
#include "codec/varints.h"
#include "source/check.h"
#include "source/decoders.h"

static tfckpt_status decode_big_endian(tfckpt_cursor *cursor, uint64_t first, uint64_t count,
                                       void *out, tfckpt_error *err) {
  size_t size = tfckpt_dtype_size(cursor->tensor->dtype);
  if (cursor->piece->size != cursor->elements * size)
    return tfckpt_fail_value_count(cursor, cursor->piece->size / size, err);
  TFCKPT_TRY(
      tfckpt_cursor_read(cursor, cursor->piece->offset + first * size, count * size, out, err));
  tfckpt_dtype_swap(cursor->tensor->dtype, out, count);
  return TFCKPT_OK;
}

const tfckpt_decoder tfckpt_big_endian_decoder = {.decode = decode_big_endian};

/* The index of a list of varints holds, for each span of this many bytes and for the end, how many
 * varints ended before it. Counting needs no decoding, so all threads can share in it. */
#define SPAN (8 * TFCKPT_KIB)
#define WIDE_JOB (4 * TFCKPT_MIB)

typedef struct counting {
  const tfckpt_cursor *cursor;
  uint64_t step;
  uint64_t *before;
  char *buffers; /* `step` bytes for each worker */
} counting;

static tfckpt_status count_step(void *context, uint64_t index, unsigned worker, tfckpt_error *err) {
  const counting *work = context;
  tfckpt_cursor cursor = *work->cursor;
  uint64_t start = index * work->step, size = TFCKPT_MIN(work->step, cursor.piece->size - start);
  uint8_t *bytes = (uint8_t *)work->buffers + worker * work->step;
  tfckpt_cursor_start_fold(&cursor);
  TFCKPT_TRY(tfckpt_cursor_read(&cursor, cursor.piece->offset + start, size, bytes, err));
  for (uint64_t at = 0; at < size; at += SPAN)
    work->before[(start + at) / SPAN + 1] =
        tfckpt_varints_count(bytes + at, TFCKPT_MIN(SPAN, size - at));
  TFCKPT_TRY(tfckpt_check_contribute(&cursor, tfckpt_crc_fold_share(&cursor.fold), err));
  return tfckpt_watch_poll(err);
}

static tfckpt_status prepare_varints(tfckpt_cursor *cursor, tfckpt_error *err) {
  tfckpt_stored *stored = cursor->stored;
  tfckpt_lane *lane = cursor->lane;
  uint64_t size = cursor->piece->size, spans = tfckpt_divide_up(size, SPAN);
  bool wide = size >= WIDE_JOB;
  unsigned threads = wide ? tfckpt_pass_threads(lane->pass, stored->source.distant) : 1;
  counting work = {.cursor = cursor,
                   .step = TFCKPT_MIN(tfckpt_chunk_bytes(&stored->source), spans * SPAN)};
  uint64_t steps = size ? tfckpt_divide_up(size, work.step) : 0;
  threads = (unsigned)TFCKPT_MIN(threads, steps);
  work.before = TFCKPT_NEW(&lane->scratch, uint64_t, spans + 1);
  work.buffers = tfckpt_arena_alloc(&lane->scratch, threads, work.step);
  if (!work.before || !work.buffers) return tfckpt_no_memory(err);

  /* The job's other threads wait for this piece, so it borrows their CPUs: one piece at a time. */
  if (wide) tfckpt_lock_take(&stored->wide_lock);
  tfckpt_status st = tfckpt_parallel_for(steps, 16, threads, count_step, &work, err);
  if (wide) tfckpt_lock_release(&stored->wide_lock);
  if (st) return st;

  for (uint64_t i = 0; i < spans; i++) work.before[i + 1] += work.before[i];
  if (work.before[spans] != cursor->elements)
    return tfckpt_fail_value_count(cursor, work.before[spans], err);
  cursor->piece->state =
      tfckpt_source_keep(&stored->source, work.before, spans + 1, sizeof(uint64_t));
  return cursor->piece->state ? TFCKPT_OK : tfckpt_no_memory(err);
}

/* The span in which the first `count` varints end; the first span for none. */
static uint64_t span_of(const tfckpt_piece *piece, uint64_t count) {
  const uint64_t *before = piece->state;
  uint64_t low = 0, high = tfckpt_divide_up(piece->size, SPAN);
  while (high - low > 1) {
    uint64_t middle = (low + high) / 2;
    *(before[middle] < count ? &low : &high) = middle;
  }
  return low;
}

static tfckpt_status decode_varints(tfckpt_cursor *cursor, uint64_t first, uint64_t count,
                                    void *out, tfckpt_error *err) {
  const tfckpt_piece *piece = cursor->piece;
  uint64_t span = span_of(piece, first), start = span * SPAN;
  uint64_t size = TFCKPT_MIN((span_of(piece, first + count) + 1) * SPAN, piece->size) - start;
  if (size <= count * TFCKPT_MAX_VARINT + 2 * SPAN) {
    const uint8_t *bytes;
    TFCKPT_TRY(tfckpt_cursor_view(cursor, piece->offset + start, size, &bytes, err));
    const uint8_t *at =
        tfckpt_varints_skip(bytes, bytes + size, first - ((const uint64_t *)piece->state)[span]);
    if (at && tfckpt_varints_decode(at, bytes + size, cursor->tensor->dtype, count, out))
      return TFCKPT_OK;
  }
  return tfckpt_fail(err, TFCKPT_CORRUPT, "damaged: a stored number is too long");
}

const tfckpt_decoder tfckpt_varint_decoder = {prepare_varints, decode_varints};
