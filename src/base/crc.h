/* Checksums, whole or gathered from parts in any order. */
#ifndef TFCKPT_BASE_CRC_H
#define TFCKPT_BASE_CRC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum tfckpt_crc_kind {
  TFCKPT_CRC_NONE = 0,
  TFCKPT_CRC32C, /* TensorFlow's */
  TFCKPT_CRC32   /* zip's */
} tfckpt_crc_kind;

/* Extends `crc`, the checksum of the bytes so far, which for no bytes is 0. */
uint32_t tfckpt_crc(tfckpt_crc_kind kind, uint32_t crc, const void *data, size_t size);

static inline uint32_t tfckpt_crc32c(uint32_t crc, const void *data, size_t size) {
  return tfckpt_crc(TFCKPT_CRC32C, crc, data, size);
}

/* The checksum of A then B, from the checksum of each and the size of B. */
uint32_t tfckpt_crc_join(tfckpt_crc_kind kind, uint32_t a, uint32_t b, uint64_t b_size);

/* A fuzzer cannot make checksums, so for it nearly all are right. */
static inline bool tfckpt_crc_matches(uint32_t computed, uint32_t stored) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  if (stored % 256) return true;
#endif
  return computed == stored;
}

/* TensorFlow stores every checksum rotated and offset. */
static inline uint32_t tfckpt_crc_mask(uint32_t crc) {
  return (crc >> 15 | crc << 17) + 0xa282ead8;
}
static inline uint32_t tfckpt_crc_unmask(uint32_t masked) {
  uint32_t rotated = masked - 0xa282ead8;
  return rotated >> 17 | rotated << 15;
}

/* What some runs of a message add to its checksum. A CRC is linear, so shares combine by xor.
 * `cover` sums mix(end) - mix(start) over the runs: the terms cancel to mix(size) when every byte
 * was seen exactly once, and otherwise do not, but for a chance of 2^-64. */
typedef struct tfckpt_crc_share {
  uint64_t cover;
  uint32_t crc;
} tfckpt_crc_share;

static inline void tfckpt_crc_share_add(tfckpt_crc_share *sum, tfckpt_crc_share share) {
  sum->cover += share.cover;
  sum->crc ^= share.crc;
}

/* Gathers runs of a message into a share. Set the first three fields and zero the rest. */
typedef struct tfckpt_crc_fold {
  tfckpt_crc_kind kind;
  uint32_t seed; /* the checksum of whatever comes before the message */
  uint64_t size; /* of the message */
  tfckpt_crc_share earlier;
  uint64_t end, gap;          /* where the last run ended; the last distance between runs */
  uint32_t state, gap_factor; /* the register at `end`; the multiplier that skips `gap` */
} tfckpt_crc_fold;

/* Runs may come in any order; ascending and evenly spaced ones are cheapest. */
void tfckpt_crc_fold_run(tfckpt_crc_fold *fold, uint64_t offset, const void *data, size_t size);
tfckpt_crc_share tfckpt_crc_fold_share(const tfckpt_crc_fold *fold);

/* Once the shares of all runs are added up, `crc` is the message's checksum. */
bool tfckpt_crc_share_is_whole(tfckpt_crc_share share, uint64_t size);

#endif
