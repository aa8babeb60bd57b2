#include "source/long_lists.h"

#include "codec/tensor_proto.h"
#include "codec/varints.h"
#include "source/check.h"
#include "source/decoders.h"

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION /* within reach of a fuzzer's small inputs */
#define LEAST_ELEMENTS 2
#define STEP ((uint64_t)TFCKPT_MAX_VARINT)
#else
#define LEAST_ELEMENTS (4 * TFCKPT_MIB)
#define STEP TFCKPT_MIB /* so that threads seldom fault on one huge page */
#endif

/* Each step reads and counts some bytes. Then the steps claim room for their numbers, in turn. */
typedef struct listing {
  tfckpt_cursor cursor;
  char *destination;
  pthread_mutex_t lock; /* guards the rest */
  pthread_cond_t turned;
  uint64_t turn, claimed;
  bool abandoned;
} listing;

static bool find_list(tfckpt_source *source, const tfckpt_region *region, tfckpt_lane *lane,
                      tfckpt_cursor *out) {
  tfckpt_stored *stored = tfckpt_stored_of(source);
  const tfckpt_tensor *tensor = region->tensor;
  return stored && !source->distant && !tensor->sliced && tensor->elements >= LEAST_ELEMENTS &&
         tfckpt_elements_of(tensor, region->slice) == tensor->elements &&
         (tfckpt_value_list_tag(tensor->dtype) & 7) == TFCKPT_WIRE_VARINT &&
         !tfckpt_stored_locate(stored, tensor, lane, out, NULL) &&
         out->piece->decoder == &tfckpt_varint_decoder && out->piece->size >= tensor->elements;
}

bool tfckpt_is_long_list(tfckpt_source *source, const tfckpt_region *region, tfckpt_lane *lane) {
  return find_list(source, region, lane, &(tfckpt_cursor){0});
}

/* False if an earlier step may never take its turn. */
static bool claim(listing *work, uint64_t index, uint64_t count, uint64_t *first) {
  pthread_mutex_lock(&work->lock);
  while (work->turn != index && !work->abandoned) pthread_cond_wait(&work->turned, &work->lock);
  bool granted = !work->abandoned && count <= work->cursor.elements - work->claimed;
  *first = work->claimed;
  work->claimed += granted ? count : 0;
  work->turn += granted;
  pthread_cond_broadcast(&work->turned);
  pthread_mutex_unlock(&work->lock);
  return granted;
}

static void abandon(listing *work) {
  pthread_mutex_lock(&work->lock);
  work->abandoned = true;
  pthread_cond_broadcast(&work->turned);
  pthread_mutex_unlock(&work->lock);
}

/* A step decodes the varints that end in it, so the first may begin in the `lead` before it. */
static tfckpt_status decode_step(listing *work, uint64_t index, tfckpt_cursor *cursor,
                                 tfckpt_error *err) {
  const tfckpt_piece *piece = cursor->piece;
  uint64_t start = index * STEP, size = TFCKPT_MIN(STEP, piece->size - start);
  uint64_t lead = start ? TFCKPT_MAX_VARINT : 0, first;
  const uint8_t *bytes;
  TFCKPT_TRY(tfckpt_cursor_view(cursor, piece->offset + start - lead, lead + size, &bytes, err));
  const uint8_t *own = bytes + lead, *at = own;
  while (at > bytes && at[-1] >= 0x80) at--;
  uint64_t count = tfckpt_varints_count(own, size);
  if (!claim(work, index, count, &first)) return TFCKPT_UNSUPPORTED;

  tfckpt_cursor_start_fold(cursor);
  tfckpt_cursor_fold(cursor, piece->offset + start, own, size);
  TFCKPT_TRY(tfckpt_check_contribute(cursor, tfckpt_crc_fold_share(&cursor->fold), err));
  tfckpt_dtype dtype = cursor->tensor->dtype;
  size_t element_size = tfckpt_dtype_size(dtype);
  if (!tfckpt_varints_decode(at, own + size, dtype, count,
                             work->destination + first * element_size))
    return TFCKPT_UNSUPPORTED;
  return tfckpt_pass_advance(cursor->lane->pass, count * element_size, err);
}

static tfckpt_status run_step(void *context, uint64_t index, unsigned worker, tfckpt_error *err) {
  listing *work = context;
  tfckpt_cursor cursor = work->cursor;
  cursor.lane = tfckpt_pass_lane(cursor.lane->pass, worker);
  tfckpt_arena_mark mark = tfckpt_arena_here(&cursor.lane->scratch);
  tfckpt_status st = decode_step(work, index, &cursor, err);
  tfckpt_arena_rewind(&cursor.lane->scratch, mark);
  if (st) abandon(work);
  return st;
}

tfckpt_status tfckpt_long_list_load(tfckpt_source *source, const tfckpt_region *region,
                                    tfckpt_pass *pass, tfckpt_error *err) {
  listing work = {.destination = region->destination,
                  .lock = PTHREAD_MUTEX_INITIALIZER,
                  .turned = PTHREAD_COND_INITIALIZER};
  if (!work.destination || !find_list(source, region, &pass->first_lane, &work.cursor))
    return TFCKPT_UNSUPPORTED;
  const tfckpt_piece *piece = work.cursor.piece;
  uint64_t threads = TFCKPT_MIN(tfckpt_pass_threads(pass, false), TFCKPT_CHUNK_BUDGET / STEP);
  tfckpt_status st =
      tfckpt_pass_for(pass, region->tensor->bytes, tfckpt_divide_up(piece->size, STEP), 1,
                      (unsigned)threads, run_step, &work, err);
  if (st == TFCKPT_CANCELLED) return st;
  bool is_whole = !st && work.claimed == work.cursor.elements &&
                  !tfckpt_file_require_unchanged(piece->file, NULL);
  return is_whole ? TFCKPT_OK : TFCKPT_UNSUPPORTED;
}
