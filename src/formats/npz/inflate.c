/* A deflated member as a file. Reading on from the last read costs only those bytes; any other read
 * must inflate all that lies before it. After a few of those, as in a transpose, the member is
 * inflated into a temporary file, so no order of reads takes quadratic time or much memory. */
#include <fcntl.h>
#include <isa-l/igzip_lib.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/lock.h"
#include "formats/npz/npz.h"

#define STEP (256 * TFCKPT_KIB)
#define MOST_JUMPS 3
#define LEAST_INPUT 512 /* ISA-L inflates all it is given, and opening needs only a header */

typedef struct stream {
  struct inflate_state state;
  uint64_t consumed, position; /* in the packed bytes, and in the contents */
  uint8_t input[];
} stream;

typedef struct inflated {
  tfckpt_file file;
  tfckpt_file *archive;
  uint64_t start, packed_size;
  tfckpt_spill *spill;
  tfckpt_lock lock; /* guards the rest */
  stream *stream;   /* NULL when at rest */
  unsigned jumps;   /* reads that did not go on from the last */
  uint64_t spill_offset;
  uint64_t spilled; /* how much of its front is in the temporary file */
} inflated;

void tfckpt_inflated_rest(tfckpt_file *file) {
  inflated *member = (inflated *)file;
  free(member->stream);
  member->stream = NULL;
}

static tfckpt_status restart(inflated *member, tfckpt_error *err) {
  size_t room = member->archive->memory ? 0 : TFCKPT_MIN(member->packed_size, STEP);
  if (!member->stream && !(member->stream = malloc(sizeof(stream) + room)))
    return tfckpt_no_memory(err);
  isal_inflate_init(&member->stream->state);
  member->stream->consumed = member->stream->position = 0;
  return TFCKPT_OK;
}

static tfckpt_status feed(inflated *member, uint64_t wanted, tfckpt_error *err) {
  stream *s = member->stream;
  uint64_t offset = member->start + s->consumed;
  uint64_t size = TFCKPT_MAX(TFCKPT_MAX(wanted / 8, s->consumed), LEAST_INPUT);
  size = TFCKPT_MIN(TFCKPT_MIN(size, STEP), member->packed_size - s->consumed);
  s->state.next_in =
      member->archive->memory ? (uint8_t *)member->archive->memory + offset : s->input;
  s->state.avail_in = (uint32_t)size;
  s->consumed += size;
  return member->archive->memory ? TFCKPT_OK
                                 : tfckpt_file_read(member->archive, offset, size, s->input, err);
}

static tfckpt_status inflate_next(inflated *member, uint8_t *out, uint64_t size,
                                  tfckpt_error *err) {
  stream *s = member->stream;
  for (const uint8_t *end = out + size; out < end; out = s->state.next_out) {
    uint32_t unread = s->state.avail_in;
    s->state.next_out = out;
    s->state.avail_out = (uint32_t)TFCKPT_MIN((uint64_t)(end - out), TFCKPT_GIB);
    if (isal_inflate(&s->state) != ISAL_DECOMP_OK)
      return tfckpt_fail(err, TFCKPT_CORRUPT, "damaged: its deflate stream is malformed");
    if (s->state.next_out > out || s->state.avail_in < unread) continue;
    if (unread || s->consumed == member->packed_size || s->state.block_state == ISAL_BLOCK_FINISH)
      return tfckpt_fail(err, TFCKPT_CORRUPT, "damaged: its deflate stream ends too soon");
    TFCKPT_TRY(feed(member, (uint64_t)(end - out), err));
  }
  s->position += size;
  return TFCKPT_OK;
}

/* Moves to `offset`. With an output, the bytes on the way go there. */
static tfckpt_status pass_over(inflated *member, uint64_t offset, tfckpt_output *output,
                               tfckpt_error *err) {
  if (!member->stream || member->stream->position > (output ? 0 : offset))
    TFCKPT_TRY(restart(member, err));
  uint64_t at = member->stream->position;
  if (at == offset) return TFCKPT_OK;
  uint8_t *buffer = malloc(TFCKPT_MIN(offset - at, STEP));
  tfckpt_status st = buffer ? TFCKPT_OK : tfckpt_no_memory(err);
  for (; !st && at < offset; at += STEP) {
    size_t size = TFCKPT_MIN(offset - at, STEP);
    st = tfckpt_watch_poll(err);
    if (!st) st = inflate_next(member, buffer, size, err);
    if (!st && output)
      st = tfckpt_output_write(output, member->spill_offset + at, buffer, size, err);
    if (!st && output) member->spilled = at + size;
  }
  free(buffer);
  return st;
}

static int spill_descriptor(tfckpt_spill *spill) {
  const char *folder = getenv("TMPDIR"); /* NOLINT(concurrency-mt-unsafe): only read */
  char path[PATH_MAX];
  if (spill->fd >= 0) return spill->fd;
  snprintf(path, sizeof path, "%s/tfckpt-XXXXXX", folder && *folder ? folder : "/tmp");
  int fd = mkostemp(path, O_CLOEXEC), none = -1;
  if (fd < 0) return -1;
  unlink(path);
  if (!atomic_compare_exchange_strong(&spill->fd, &none, fd)) close(fd);
  return spill->fd;
}

void tfckpt_spill_close(tfckpt_spill *spill) {
  if (spill->fd >= 0) close(spill->fd);
}

/* If it fails, reads past that point go the slow way, and meet any damage for themselves. */
static void try_to_spill(inflated *member) {
  tfckpt_output output = {.path = "", .final_path = "", .fd = spill_descriptor(member->spill)};
  /* The descriptor's position counts the room that is taken, since forked processes share it. */
  off_t end = output.fd < 0 ? -1 : lseek(output.fd, (off_t)member->file.size, SEEK_CUR);
  if (end < 0) return;
  member->spill_offset = (uint64_t)end - member->file.size;
  pass_over(member, member->file.size, &output, NULL);
  tfckpt_inflated_rest(&member->file);
}

static tfckpt_status read_spilled(const inflated *member, uint64_t offset, size_t size, char *out,
                                  tfckpt_error *err) {
  for (size_t done = 0; done < size;) {
    ssize_t got = pread(member->spill->fd, out + done, size - done,
                        (off_t)(member->spill_offset + offset + done));
    if (got > 0)
      done += (size_t)got;
    else if (!got || errno != EINTR)
      return tfckpt_fail_errno(err, "cannot read a temporary file");
  }
  return TFCKPT_OK;
}

static tfckpt_status read_stream(inflated *member, uint64_t offset, size_t size, void *out,
                                 tfckpt_error *err) {
  tfckpt_status st = pass_over(member, offset, NULL, err);
  if (!st) st = inflate_next(member, out, size, err);
  if (st || offset + size == member->file.size || member->file.size <= STEP)
    tfckpt_inflated_rest(&member->file);
  return st;
}

static tfckpt_status read_inflated(tfckpt_file *file, uint64_t offset, size_t size, void *out,
                                   tfckpt_error *err) {
  inflated *member = (inflated *)file;
  if (tfckpt_lock_take(&member->lock)) member->stream = NULL; /* it may be in any state */
  bool jumps = offset > STEP && (!member->stream || member->stream->position != offset);
  if (jumps && member->jumps <= MOST_JUMPS && member->jumps++ == MOST_JUMPS) try_to_spill(member);
  bool spilled = member->spilled && offset + size <= member->spilled;
  tfckpt_status st = spilled ? TFCKPT_OK : read_stream(member, offset, size, out, err);
  tfckpt_lock_release(&member->lock);
  return spilled ? read_spilled(member, offset, size, out, err) : st;
}

static void close_inflated(tfckpt_file *file) {
  tfckpt_inflated_rest(file);
  free(file);
}

tfckpt_file *tfckpt_inflated_new(tfckpt_file *archive, const tfckpt_zip_member *member,
                                 tfckpt_spill *spill) {
  static const tfckpt_file_ops OPS = {.read = read_inflated, .close = close_inflated};
  inflated *made = malloc(sizeof *made);
  if (!made) return NULL;
  *made = (inflated){
      .file = {.ops = &OPS, .references = 1, .path = archive->path, .size = member->size},
      .archive = archive,
      .start = member->start,
      .packed_size = member->packed_size,
      .spill = spill};
  return &made->file;
}
