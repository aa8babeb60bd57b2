/* Why a checksum does not match. */
#include "source/check.h"

enum { PROBE_SIZE = 4096, MOST_WITNESSES = 8, LARGEST_WITNESS = 16 << 20 };

static bool zeros_at(tfckpt_file *file, uint64_t offset, uint64_t size) {
  char bytes[PROBE_SIZE];
  return !tfckpt_file_read(file, offset, size, bytes, NULL) && tfckpt_is_all_zero(bytes, size);
}

/* Whether the extent is all zeros, or they begin in it and go on to the end of the file. */
static bool is_zero_filled(tfckpt_file *file, const tfckpt_check *check) {
  uint64_t size = TFCKPT_MIN(check->size, PROBE_SIZE), end = check->offset + check->size;
  uint64_t last = TFCKPT_MIN(size, 16), tail = TFCKPT_MIN(file->size - (end - last), PROBE_SIZE);
  if (!size || !zeros_at(file, end - last, last)) return false;
  return zeros_at(file, file->size - tail, tail) ||
         (zeros_at(file, check->offset, size) && zeros_at(file, end - size, size) &&
          zeros_at(file, check->offset + (check->size - size) / 2, size));
}

static bool matches(tfckpt_file *file, const tfckpt_check *check) {
  tfckpt_scanner scanner = tfckpt_scanner_of(file, check->offset, check->size, NULL);
  uint32_t crc = tfckpt_scanner_crc(&scanner, check->kind, check->seed);
  return !tfckpt_scanner_close(&scanner) && crc == check->expected;
}

/* Damage hits a few tensors; another save of the same model differs in most. */
static bool most_tensors_fail(const tfckpt_stored *stored, uint32_t shard) {
  const tfckpt_source *source = &stored->source;
  size_t tried = 0, failed = 0, step = source->slices.count / (4 * (size_t)MOST_WITNESSES) + 1;
  for (size_t i = 0; i < source->slices.count && tried < MOST_WITNESSES; i += step) {
    const tfckpt_piece *piece = source->slices.items[i].origin;
    if (piece->shard != shard || piece->decoder || !piece->check || !piece->size ||
        piece->size > LARGEST_WITNESS)
      continue;
    tried++;
    failed += !matches(stored->shards.items[shard].file, piece->check);
  }
  return failed >= 2 && failed * 2 >= tried;
}

static const char *diagnose_shard(const tfckpt_stored *stored, uint32_t index) {
  const tfckpt_shard *shard = &stored->shards.items[index];
  if (!shard->needed) return "the file is damaged";
  if (shard->file->size != shard->needed)
    return "the data file is not the size that the index implies, so they are probably from "
           "different saves, or line ends were converted";
  if (most_tensors_fail(stored, index))
    return "nor do those of most other tensors, so the index and the data are probably from "
           "different saves";
  return "the file is damaged, or the index and the data are from different saves";
}

tfckpt_status tfckpt_check_fail(const tfckpt_cursor *cursor, tfckpt_error *err) {
  const tfckpt_piece *piece = cursor->piece;
  tfckpt_shard *shard = &cursor->stored->shards.items[piece->shard];
  const char *cause = "the data is zero-filled, as a crash or an unfinished copy leaves a file";
  if (!piece->check || !is_zero_filled(shard->file, piece->check)) {
    if (!shard->diagnosis) shard->diagnosis = diagnose_shard(cursor->stored, piece->shard);
    cause = shard->diagnosis;
  }
  return tfckpt_fail(err, TFCKPT_CORRUPT, "its checksum does not match: %s", cause);
}
