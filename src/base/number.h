/* Checked arithmetic, and integers at unaligned addresses. */
#ifndef TFCKPT_BASE_NUMBER_H
#define TFCKPT_BASE_NUMBER_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(size_t) == 8,
               "tfckpt needs a 64-bit little-endian machine");

#define TFCKPT_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TFCKPT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TFCKPT_MAX(a, b) ((a) > (b) ? (a) : (b))
/* Negative, zero or positive, for qsort. */
#define TFCKPT_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define TFCKPT_KIB ((uint64_t)1 << 10)
#define TFCKPT_MIB ((uint64_t)1 << 20)
#define TFCKPT_GIB ((uint64_t)1 << 30)

/* Both return false if the result would not fit in an int64_t, as sizes and offsets must. */
static inline bool tfckpt_add(uint64_t a, uint64_t b, uint64_t *sum) {
  return !__builtin_add_overflow(a, b, sum) && *sum <= INT64_MAX;
}
static inline bool tfckpt_multiply(uint64_t a, uint64_t b, uint64_t *product) {
  return !__builtin_mul_overflow(a, b, product) && *product <= INT64_MAX;
}

/* Whether [offset, offset + size) lies inside [0, limit). */
static inline bool tfckpt_fits(uint64_t offset, uint64_t size, uint64_t limit) {
  return offset <= limit && size <= limit - offset;
}

static inline uint64_t tfckpt_divide_up(uint64_t a, uint64_t b) {
  return a / b + (a % b != 0);
}
static inline uint64_t tfckpt_round_up(uint64_t a, uint64_t multiple) {
  return tfckpt_divide_up(a, multiple) * multiple;
}

/* Scatters the bits of a number, one to one (the SplitMix64 finaliser). */
static inline uint64_t tfckpt_mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

static inline uint32_t tfckpt_load32(const void *at) {
  uint32_t value;
  memcpy(&value, at, sizeof value);
  return value;
}
static inline uint64_t tfckpt_load64(const void *at) {
  uint64_t value;
  memcpy(&value, at, sizeof value);
  return value;
}
static inline void tfckpt_store32(void *at, uint32_t value) {
  memcpy(at, &value, sizeof value);
}

#endif
