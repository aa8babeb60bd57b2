/* The source behind every file format. A format says where each slice lies and how it is encoded;
 * finding the slices of a box, merging reads, decoding and checking all happen here. */
#ifndef TFCKPT_SOURCE_STORED_H
#define TFCKPT_SOURCE_STORED_H

#include "base/crc.h"
#include "codec/scanner.h"
#include "source/pass.h"

typedef struct tfckpt_cursor tfckpt_cursor;

/* A range of a file that one checksum covers. It may hold several pieces. */
typedef struct tfckpt_check {
  uint64_t offset, size;
  tfckpt_crc_share framing; /* of the bytes in it that belong to no piece */
  uint32_t expected, seed;  /* see tfckpt_crc_fold */
  uint8_t kind;             /* a tfckpt_crc_kind */
  _Atomic uint8_t verdict;
} tfckpt_check;

enum { TFCKPT_UNCHECKED, TFCKPT_INTACT, TFCKPT_DAMAGED };

/* Turns stored bytes into elements, for pieces that are not plain arrays. */
typedef struct tfckpt_decoder {
  /* Optional; runs once before the first decode, to validate the piece and to index it. */
  tfckpt_status (*prepare)(tfckpt_cursor *cursor, tfckpt_error *err);
  /* Decodes a run of the piece's elements. Many threads may call it at once. */
  tfckpt_status (*decode)(tfckpt_cursor *cursor, uint64_t first, uint64_t count, void *out,
                          tfckpt_error *err);
} tfckpt_decoder;

/* The bytes of one stored slice, whose `origin` it is. */
typedef struct tfckpt_piece {
  _Atomic(tfckpt_file *) file; /* NULL until it is located; then, as a rule, its shard's */
  uint64_t offset, size;
  const tfckpt_decoder *decoder; /* NULL for a plain array */
  tfckpt_check *check;           /* may be NULL */
  const void *state;             /* the decoder's */
  const char *fault;             /* why it cannot be read, if that is known */
  uint32_t shard;
  _Atomic uint8_t stage;
} tfckpt_piece;

enum { TFCKPT_UNLOCATED, TFCKPT_LOCATED, TFCKPT_PREPARED };

typedef struct tfckpt_shard {
  const char *path;
  _Atomic(tfckpt_file *) file;     /* NULL until it is opened */
  _Atomic uint64_t needed;         /* the size that the catalogue implies; 0 if it implies none */
  _Atomic(const char *) diagnosis; /* of why checksums in it fail */
} tfckpt_shard;

/* Raises `needed` to at least `size`, from any thread. */
static inline void tfckpt_shard_require(tfckpt_shard *shard, uint64_t size) {
  uint64_t known = shard->needed;
  while (known < size && !atomic_compare_exchange_weak(&shard->needed, &known, size)) continue;
}

typedef struct tfckpt_stored {
  tfckpt_source source;
  tfckpt_store *store; /* opens shards; may be NULL if all come open */
  TFCKPT_VECTOR(tfckpt_shard) shards;
  /* Optional, for formats that find a piece only when it is first read. Runs under a lock that
   * pieces with the same check share, and may locate those too: fill in each one, then set its
   * `stage`. */
  tfckpt_status (*locate)(tfckpt_cursor *cursor, tfckpt_error *err);
  void (*close)(struct tfckpt_stored *stored); /* optional */
  void *context;                               /* the format's */
  tfckpt_lock locks[16];
  tfckpt_lock wide_lock; /* held while preparing a piece with threads of its own */
} tfckpt_stored;

/* Set `source.checksummed` if the pieces have checks that reads should make. */
tfckpt_status tfckpt_stored_new(tfckpt_format format, const char *path, tfckpt_store *store,
                                tfckpt_stored **out, tfckpt_error *err);

/* NULL for any other kind of source. */
tfckpt_stored *tfckpt_stored_of(tfckpt_source *source);

/* Retains `file`. With NULL, the shard is opened from the store by its path when it is needed. */
tfckpt_status tfckpt_stored_add_shard(tfckpt_stored *stored, const char *path, tfckpt_file *file,
                                      tfckpt_error *err);

/* Opens a shard if it is not open. The message of a failure names it. */
tfckpt_status tfckpt_stored_open_shard(tfckpt_stored *stored, uint32_t index, tfckpt_error *err);

/* The same, while no other thread has the source. */
tfckpt_status tfckpt_stored_open_shard_alone(tfckpt_stored *stored, uint32_t index,
                                             tfckpt_error *err);

/* Adds a stored slice with a copy of `piece`, and returns the copy in `description->slice.origin`.
 * The piece's `shard` counts in `shards`; the slice's is the one that users see. */
tfckpt_status tfckpt_stored_add(tfckpt_stored *stored, tfckpt_description *description,
                                const tfckpt_piece *piece, tfckpt_error *err);

/* Has the pass check the pieces of a request, as if it had been read, and says if any needs that.
 */
tfckpt_status tfckpt_stored_announce(tfckpt_stored *stored, const tfckpt_request *request,
                                     tfckpt_lane *lane, bool *unchecked, tfckpt_error *err);

/* One thread's visit to one piece. */
struct tfckpt_cursor {
  tfckpt_stored *stored;
  const tfckpt_tensor *tensor;
  tfckpt_piece *piece;
  uint64_t elements; /* in the piece */
  tfckpt_lane *lane;
  tfckpt_bytes window; /* bytes of the file that were read ahead, together with neighbours */
  uint64_t window_offset;
  tfckpt_crc_fold fold; /* its `kind` is TFCKPT_CRC_NONE if nothing needs checking */
};

/* A cursor at the one piece of a tensor that is not sliced, known to lie within its file. */
tfckpt_status tfckpt_stored_locate(tfckpt_stored *stored, const tfckpt_tensor *tensor,
                                   tfckpt_lane *lane, tfckpt_cursor *out, tfckpt_error *err);

/* Offsets are in the piece's file. Bytes that go through tfckpt_cursor_read or tfckpt_cursor_fold
 * count towards the check; if any byte is left out or counts twice, the pass checks it all again.
 */
tfckpt_status tfckpt_cursor_read(tfckpt_cursor *cursor, uint64_t offset, size_t size, void *out,
                                 tfckpt_error *err);
void tfckpt_cursor_fold(tfckpt_cursor *cursor, uint64_t offset, const void *data, size_t size);

/* Points to bytes, in place or in the lane's scratch. */
tfckpt_status tfckpt_cursor_view(tfckpt_cursor *cursor, uint64_t offset, size_t size,
                                 const uint8_t **out, tfckpt_error *err);

/* A scanner over the piece from `offset` on. */
tfckpt_scanner tfckpt_cursor_scanner(const tfckpt_cursor *cursor, uint64_t offset,
                                     tfckpt_error *err);

/* Sets `fold` to gather for the piece's check, if that has yet to be made. */
void tfckpt_cursor_start_fold(tfckpt_cursor *cursor);

/* Whether the piece is all of its tensor, and all of that is asked for. */
static inline bool tfckpt_cursor_fills(const tfckpt_cursor *cursor, const tfckpt_request *request) {
  return !cursor->tensor->sliced && request->elements == cursor->elements;
}

/* Copies the part of a request that lies in the piece, which holds the box `held`. */
tfckpt_status tfckpt_cursor_fetch(tfckpt_cursor *cursor, const tfckpt_extent *held,
                                  const tfckpt_request *request, tfckpt_error *err);

/* The widest gap that is cheaper to read through than to skip. */
static inline uint64_t tfckpt_gap_bytes(const tfckpt_source *source) {
  return tfckpt_chunk_bytes(source) / 64;
}

/* A larger piece is read straight to its place, not with its neighbours, which saves a copy. */
static inline uint64_t tfckpt_largest_neighbour(const tfckpt_source *source) {
  return tfckpt_chunk_bytes(source) / (source->distant ? 1 : 16);
}

/* A short cut for requests of whole, plain neighbours (whole_pieces.c). If they are anything else,
 * or there is any fault, it is false, and the usual way reads them or names the cause. */
bool tfckpt_stored_read_whole(tfckpt_stored *stored, const tfckpt_request *requests, size_t count,
                              tfckpt_lane *lane);

#endif
