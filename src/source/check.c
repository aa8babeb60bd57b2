#include "source/check.h"

static void settle_if_whole(tfckpt_check *check, tfckpt_crc_share share) {
  if (tfckpt_crc_share_is_whole(share, check->size))
    atomic_store_explicit(
        &check->verdict,
        tfckpt_crc_matches(share.crc, check->expected) ? TFCKPT_INTACT : TFCKPT_DAMAGED,
        memory_order_release);
}

static tfckpt_tally *tally_for(tfckpt_pass *pass, const tfckpt_cursor *cursor) {
  tfckpt_check *check = cursor->piece->check;
  const size_t *known = tfckpt_map_find(&pass->tally_of_check, tfckpt_span(&check, sizeof(void *)));
  if (known) return pass->tallies.items[*known];
  tfckpt_tally *tally = TFCKPT_NEW(&pass->arena, tfckpt_tally, 1);
  if (!tally || !TFCKPT_PUSH(&pass->tallies, tally)) return NULL;
  *tally = (tfckpt_tally){check, check->framing, *cursor, false};
  tfckpt_bytes key = tfckpt_span(&tally->check, sizeof(void *));
  return tfckpt_map_insert(&pass->tally_of_check, key, pass->tallies.count - 1) ? tally : NULL;
}

tfckpt_status tfckpt_check_contribute(const tfckpt_cursor *cursor, tfckpt_crc_share share,
                                      tfckpt_error *err) {
  tfckpt_check *check = cursor->piece->check;
  if (!check || !cursor->stored->source.checksummed) return TFCKPT_OK;
  if (check->verdict == TFCKPT_UNCHECKED) {
    tfckpt_crc_share alone = check->framing;
    tfckpt_crc_share_add(&alone, share);
    settle_if_whole(check, alone);
  }
  if (check->verdict == TFCKPT_UNCHECKED) {
    tfckpt_pass *pass = cursor->lane->pass;
    pthread_mutex_lock(&pass->lock);
    tfckpt_tally *tally = tally_for(pass, cursor);
    if (tally) {
      tfckpt_crc_share_add(&tally->share, share);
      settle_if_whole(check, tally->share);
    }
    pthread_mutex_unlock(&pass->lock);
    if (!tally) return tfckpt_no_memory(err);
  }
  return check->verdict == TFCKPT_DAMAGED ? tfckpt_check_fail(cursor, err) : TFCKPT_OK;
}

/* The unfinished extents, cut into steps that are numbered through. */
typedef struct streaming {
  tfckpt_pass *pass;
  TFCKPT_VECTOR(uint64_t) first_step; /* of each tally; a finished one has none */
} streaming;

static tfckpt_status stream_step(void *context, uint64_t step, unsigned worker, tfckpt_error *err) {
  const streaming *work = context;
  size_t low = 0, high = work->first_step.count;
  while (high - low > 1) {
    size_t middle = (low + high) / 2;
    *(work->first_step.items[middle] <= step ? &low : &high) = middle;
  }
  tfckpt_pass *pass = work->pass;
  tfckpt_tally *tally = pass->tallies.items[low];
  tfckpt_check *check = tally->check;
  uint64_t step_size = tfckpt_chunk_bytes(&tally->first_visit.stored->source);
  uint64_t offset = (step - work->first_step.items[low]) * step_size;
  size_t size = TFCKPT_MIN(step_size, check->size - offset);

  tfckpt_arena *scratch = &tfckpt_pass_lane(pass, worker)->scratch;
  tfckpt_arena_mark mark = tfckpt_arena_here(scratch);
  const uint8_t *bytes;
  tfckpt_status st = tfckpt_file_view(tally->first_visit.piece->file, check->offset + offset, size,
                                      scratch, &bytes, err);
  if (st) return tfckpt_piece_context(err, st, &tally->first_visit);
  tfckpt_crc_fold fold = {.kind = check->kind, .seed = check->seed, .size = check->size};
  tfckpt_crc_fold_run(&fold, offset, bytes, size);
  tfckpt_arena_rewind(scratch, mark);

  tfckpt_crc_share share = tfckpt_crc_fold_share(&fold);
  pthread_mutex_lock(&pass->lock);
  tfckpt_crc_share_add(&tally->share, share);
  settle_if_whole(check, tally->share);
  pthread_mutex_unlock(&pass->lock);
  return tfckpt_pass_advance(pass, size, err);
}

tfckpt_status tfckpt_checks_finish(tfckpt_pass *pass, tfckpt_error *err) {
  streaming work = {.pass = pass};
  if (!TFCKPT_RESERVE(&work.first_step, pass->tallies.count)) return tfckpt_no_memory(err);
  uint64_t steps = 0, bytes = 0;
  bool distant = false;
  for (size_t i = 0; i < pass->tallies.count; i++) {
    tfckpt_tally *tally = pass->tallies.items[i];
    const tfckpt_source *source = &tally->first_visit.stored->source;
    work.first_step.items[work.first_step.count++] = steps;
    if (tally->check->verdict != TFCKPT_UNCHECKED || tally->handed_on) continue;
    tally->share = (tfckpt_crc_share){0};
    steps += tfckpt_divide_up(tally->check->size, tfckpt_chunk_bytes(source));
    bytes += tally->check->size;
    distant |= source->distant;
  }

  unsigned threads = distant || bytes > 2 * TFCKPT_MIB ? tfckpt_pass_threads(pass, distant) : 1;
  tfckpt_status st = tfckpt_pass_for(pass, bytes, steps, 64, threads, stream_step, &work, err);
  free(work.first_step.items);

  for (size_t i = 0; !st && i < pass->tallies.count; i++) {
    const tfckpt_tally *tally = pass->tallies.items[i];
    if (tally->check->verdict == TFCKPT_INTACT || tally->handed_on) continue;
    st = tfckpt_check_fail(&tally->first_visit, err);
    st = tfckpt_piece_context(err, st, &tally->first_visit);
  }
  return st;
}
