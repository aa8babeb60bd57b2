/* Many small tensors, each wanted whole. Finding boxes and gathering checksums in parts would cost
 * them more than their bytes do. */
#include "source/stored.h"

/* The piece, if it is all that the request needs, as a plain array with a checksum to itself. */
static const tfckpt_piece *whole_piece(const tfckpt_request *request) {
  const tfckpt_tensor *tensor = request->tensor;
  if (tensor->sliced || request->elements != tensor->elements) return NULL;
  const tfckpt_piece *piece = tensor->slices->origin;
  const tfckpt_check *check = piece->check;
  bool is_plain = !piece->decoder && !piece->fault && piece->size == tensor->bytes;
  return is_plain && (!check || (check->offset == piece->offset && check->size == piece->size))
             ? piece
             : NULL;
}

static tfckpt_file *file_of(const tfckpt_stored *stored, const tfckpt_piece *piece) {
  tfckpt_file *own = piece->file;
  return own ? own : stored->shards.items[piece->shard].file;
}

typedef struct span {
  tfckpt_file *file;
  uint64_t start, end;
  bool in_place; /* the requests' memory is laid out as the file is */
} span;

/* False unless the pieces lie close together and in order, so that one read serves them all. */
static bool find_span(const tfckpt_stored *stored, const tfckpt_request *requests, size_t count,
                      span *out) {
  const tfckpt_piece *first = whole_piece(requests);
  tfckpt_file *file = first ? file_of(stored, first) : NULL;
  if (!file) return false;
  uint64_t end = first->offset, gap = tfckpt_gap_bytes(&stored->source), largest = 0;
  bool in_place = true;
  for (const tfckpt_request *request = requests; request < requests + count; request++) {
    const tfckpt_piece *piece = whole_piece(request);
    if (!piece || file_of(stored, piece) != file || piece->offset - end > gap ||
        !tfckpt_fits(piece->offset, piece->size, file->size))
      return false;
    in_place &= piece->offset == end &&
                (uintptr_t)request->data - (uintptr_t)requests->data == end - first->offset;
    largest = TFCKPT_MAX(largest, piece->size);
    end = piece->offset + piece->size;
  }

  *out = (span){file, first->offset, end, in_place};
  return end - out->start <= 2 * tfckpt_chunk_bytes(&stored->source) &&
         (in_place || largest <= tfckpt_largest_neighbour(&stored->source));
}

static bool is_intact(tfckpt_check *check, const void *bytes) {
  if (check->verdict == TFCKPT_UNCHECKED &&
      tfckpt_crc_matches(tfckpt_crc(check->kind, check->seed, bytes, check->size), check->expected))
    atomic_store_explicit(&check->verdict, TFCKPT_INTACT, memory_order_release);
  return check->verdict == TFCKPT_INTACT;
}

bool tfckpt_stored_read_whole(tfckpt_stored *stored, const tfckpt_request *requests, size_t count,
                              tfckpt_lane *lane) {
  span all;
  if (count < 2 || stored->locate || stored->source.distant ||
      !find_span(stored, requests, count, &all))
    return false;
  size_t size = all.end - all.start;
  const uint8_t *window = requests->data;
  if (all.in_place ? tfckpt_file_read(all.file, all.start, size, requests->data, NULL)
                   : tfckpt_file_view(all.file, all.start, size, &lane->scratch, &window, NULL))
    return false;
  for (const tfckpt_request *request = requests; request < requests + count; request++) {
    const tfckpt_piece *piece = request->tensor->slices->origin;
    const uint8_t *bytes = window + (piece->offset - all.start);
    if (piece->check && stored->source.checksummed && !is_intact(piece->check, bytes)) return false;
    if (!all.in_place) memcpy(request->data, bytes, piece->size);
  }
  return !tfckpt_file_require_unchanged(all.file, NULL);
}
