/* Deflating on all cores. Blocks that share no history can be joined into one stream, so a window
 * of them is packed in any order, then written in turn. */
#include <isa-l/igzip_lib.h>

#include "formats/npz/npz.h"

#define BLOCK_SIZE (256 * TFCKPT_KIB)
#define WINDOW_SIZE (8 * TFCKPT_MIB)
#define MOST_THREADS (WINDOW_SIZE / BLOCK_SIZE / 2)

typedef struct block {
  tfckpt_zip_member *member;
  uint64_t from; /* in the plain file */
  size_t size, slot, packed_size;
  bool first, last;
} block;

typedef struct deflating {
  tfckpt_pass *pass;
  tfckpt_file *plain;
  TFCKPT_VECTOR(block) blocks;
  uint8_t *slots; /* where the window's blocks are packed */
  size_t slots_used;
  tfckpt_output *output;
  tfckpt_buffer pending, header;
  uint64_t written; /* before `pending` */
} deflating;

/* Enough for bytes that do not shrink. */
static size_t slot_size(size_t size) {
  return size + size / 64 + 512;
}

static tfckpt_status pack(const deflating *job, block *next, tfckpt_arena *scratch,
                          tfckpt_error *err) {
  const uint8_t *bytes;
  struct isal_zstream *stream = tfckpt_arena_alloc(scratch, 1, sizeof *stream);
  uint8_t *tables = tfckpt_arena_alloc(scratch, ISAL_DEF_LVL1_DEFAULT, 1);
  if (!stream || !tables) return tfckpt_no_memory(err);
  TFCKPT_TRY(tfckpt_file_view(job->plain, next->from, next->size, scratch, &bytes, err));
  isal_deflate_stateless_init(stream);
  stream->level = 1;
  stream->level_buf = tables;
  stream->level_buf_size = ISAL_DEF_LVL1_DEFAULT;
  stream->next_in = (uint8_t *)bytes;
  stream->avail_in = (uint32_t)next->size;
  stream->next_out = job->slots + next->slot;
  stream->avail_out = (uint32_t)slot_size(next->size);
  stream->flush = next->last ? NO_FLUSH : FULL_FLUSH;
  stream->end_of_stream = next->last;
  int result = isal_deflate_stateless(stream);
  next->packed_size = stream->total_out;
  return result == COMP_OK ? TFCKPT_OK
                           : tfckpt_fail(err, TFCKPT_IO, "ISA-L cannot deflate (code %d)", result);
}

static tfckpt_status pack_step(void *context, uint64_t index, unsigned worker, tfckpt_error *err) {
  const deflating *job = context;
  tfckpt_arena *scratch = &tfckpt_pass_lane(job->pass, worker)->scratch;
  tfckpt_arena_mark mark = tfckpt_arena_here(scratch);
  tfckpt_status st = pack(job, &job->blocks.items[index], scratch, err);
  tfckpt_arena_rewind(scratch, mark);
  return st ? st : tfckpt_pass_advance(job->pass, job->blocks.items[index].size, err);
}

/* Only now is the packed size known. The header may have been written already. */
static tfckpt_status correct_header(deflating *job, const tfckpt_zip_member *member,
                                    tfckpt_error *err) {
  tfckpt_buffer *header = &job->header;
  header->size = 0;
  tfckpt_zip_put_local_header(header, member);
  if (header->failed || job->pending.failed) return tfckpt_no_memory(err);
  if (member->offset < job->written)
    return tfckpt_output_write(job->output, member->offset, header->data, header->size, err);
  memcpy(job->pending.data + (member->offset - job->written), header->data, header->size);
  return TFCKPT_OK;
}

static tfckpt_status append(deflating *job, const block *next, tfckpt_error *err) {
  tfckpt_zip_member *member = next->member;
  if (next->first) {
    member->method = TFCKPT_ZIP_DEFLATED;
    member->offset = job->written + job->pending.size;
    member->packed_size = 0;
    tfckpt_zip_put_local_header(&job->pending, member);
  }
  tfckpt_buffer_append(&job->pending, job->slots + next->slot, next->packed_size);
  member->packed_size += next->packed_size;
  return next->last ? correct_header(job, member, err) : TFCKPT_OK;
}

static tfckpt_status flush_window(deflating *job, tfckpt_error *err) {
  unsigned threads = job->slots_used > TFCKPT_MIB ? tfckpt_pass_threads(job->pass, false) : 1;
  TFCKPT_TRY(tfckpt_pass_for(job->pass, 0, job->blocks.count, 1,
                             (unsigned)TFCKPT_MIN(threads, MOST_THREADS), pack_step, job, err));
  for (size_t i = 0; i < job->blocks.count; i++)
    TFCKPT_TRY(append(job, &job->blocks.items[i], err));
  TFCKPT_TRY(tfckpt_buffer_check(&job->pending, err));
  if (!job->output->path)
    TFCKPT_TRY(tfckpt_output_resize(job->output, job->written + job->pending.size, err));
  TFCKPT_TRY(
      tfckpt_output_write(job->output, job->written, job->pending.data, job->pending.size, err));
  job->written += job->pending.size;
  job->pending.size = job->blocks.count = job->slots_used = 0;
  return TFCKPT_OK;
}

static tfckpt_status add_member(deflating *job, tfckpt_zip_member *member, tfckpt_error *err) {
  for (uint64_t at = 0; at < member->size; at += BLOCK_SIZE) {
    size_t size = TFCKPT_MIN(member->size - at, BLOCK_SIZE);
    if (job->slots_used + slot_size(size) > WINDOW_SIZE) TFCKPT_TRY(flush_window(job, err));
    block next = {.member = member,
                  .from = member->start + at,
                  .size = size,
                  .slot = job->slots_used,
                  .first = !at,
                  .last = at + size == member->size};
    if (!TFCKPT_PUSH(&job->blocks, next)) return tfckpt_no_memory(err);
    job->slots_used += slot_size(size);
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_zip_deflate(tfckpt_pass *pass, tfckpt_file *plain, tfckpt_zip_members *members,
                                 tfckpt_output *output, uint64_t *end, tfckpt_error *err) {
  deflating job = {.pass = pass, .plain = plain, .slots = malloc(WINDOW_SIZE), .output = output};
  tfckpt_status st = job.slots ? TFCKPT_OK : tfckpt_no_memory(err);
  for (size_t i = 0; i < members->count; i++) pass->watch.total += members->items[i].size;
  for (size_t i = 0; !st && i < members->count; i++) st = add_member(&job, &members->items[i], err);
  if (!st) st = flush_window(&job, err);
  *end = job.written;
  free(job.blocks.items);
  free(job.slots);
  tfckpt_buffer_free(&job.pending);
  tfckpt_buffer_free(&job.header);
  return st;
}
