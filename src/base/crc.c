#include "base/crc.h"

#include <isa-l/crc.h>

#include "base/number.h"

/* A polynomial, reflected, and x^(8 * 2^k) modulo it: multiplying a CRC register by the k-th power
 * feeds it 2^k zero bytes. The powers repeat after `period`. */
static const struct field {
  uint32_t polynomial, period, powers[32];
} FIELDS[] = {
    [TFCKPT_CRC32C] = {0x82f63b78, 31, {0x00800000, 0x00008000, 0x82f63b78, 0x6ea2d55c, 0x18b8ea18,
                                        0x510ac59a, 0xb82be955, 0xb8fdb1e7, 0x88e56f72, 0x74c360a4,
                                        0xe4172b16, 0x0d65762a, 0x35d73a62, 0x28461564, 0xbf455269,
                                        0xe2ea32dc, 0xfe7740e6, 0xf946610b, 0x3c204f8f, 0x538586e3,
                                        0x59726915, 0x734d5309, 0xbc1ac763, 0x7d0722cc, 0xd289cabe,
                                        0xe94ca9bc, 0x05b74f3f, 0xa51e1f42, 0x40000000, 0x20000000,
                                        0x08000000}},
    [TFCKPT_CRC32] = {0xedb88320, 32, {0x00800000, 0x00008000, 0xedb88320, 0xb1e6b092, 0xa06a2517,
                                       0xed627dae, 0x88d14467, 0xd7bbfe6a, 0xec447f11, 0x8e7ea170,
                                       0x6427800e, 0x4d47bae0, 0x09fe548f, 0x83852d0f, 0x30362f1a,
                                       0x7b5a9cc3, 0x31fec169, 0x9fec022a, 0x6c8dedc4, 0x15d6874d,
                                       0x5fde7a4e, 0xbad90e37, 0x2e4e5eef, 0x4eaba214, 0xa8a472c0,
                                       0x429a969e, 0x148d302a, 0xc40ba6d0, 0xc4e22c3c, 0x40000000,
                                       0x20000000, 0x08000000}},
};

#define ONE 0x80000000u

static uint32_t multiply(const struct field *field, uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a; a <<= 1) {
    product ^= b & -(a >> 31);
    b = b >> 1 ^ (field->polynomial & -(b & 1));
  }
  return product;
}

/* The register after `count` more zero bytes. */
static uint32_t skip(tfckpt_crc_kind kind, uint32_t state, uint64_t count) {
  const struct field *field = &FIELDS[kind];
  for (; count && state; count &= count - 1)
    state = multiply(field, field->powers[(unsigned)__builtin_ctzll(count) % field->period], state);
  return state;
}

uint32_t tfckpt_crc(tfckpt_crc_kind kind, uint32_t crc, const void *data, size_t size) {
  if (kind == TFCKPT_CRC32) return size ? crc32_gzip_refl(crc, data, size) : crc;
  /* This one takes an int length, and leaves the inversions to its caller. */
  for (unsigned char *at = (unsigned char *)data; size;) {
    size_t step = TFCKPT_MIN(size, TFCKPT_GIB);
    crc = ~crc32_iscsi(at, (int)step, ~crc);
    at += step;
    size -= step;
  }
  return crc;
}

uint32_t tfckpt_crc_join(tfckpt_crc_kind kind, uint32_t a, uint32_t b, uint64_t b_size) {
  return skip(kind, a, b_size) ^ b;
}

void tfckpt_crc_fold_run(tfckpt_crc_fold *fold, uint64_t offset, const void *data, size_t size) {
  if (!size) return;
  if (offset < fold->end) {
    fold->earlier = tfckpt_crc_fold_share(fold);
    fold->state = 0;
  } else if (offset > fold->end && fold->state) {
    if (offset - fold->end != fold->gap) {
      fold->gap = offset - fold->end;
      fold->gap_factor = skip(fold->kind, ONE, fold->gap);
    }
    fold->state = multiply(&FIELDS[fold->kind], fold->gap_factor, fold->state);
  }
  /* The first and last runs of the message carry the inversions that begin and end a CRC. */
  if (offset == 0) fold->state = ~fold->seed;
  fold->state = ~tfckpt_crc(fold->kind, ~fold->state, data, size);
  fold->end = offset + size;
  if (fold->end == fold->size) fold->state = ~fold->state;
  fold->earlier.cover += tfckpt_mix(fold->end) - tfckpt_mix(offset);
}

tfckpt_crc_share tfckpt_crc_fold_share(const tfckpt_crc_fold *fold) {
  tfckpt_crc_share share = fold->earlier;
  share.crc ^= skip(fold->kind, fold->state, fold->size - fold->end);
  return share;
}

bool tfckpt_crc_share_is_whole(tfckpt_crc_share share, uint64_t size) {
  return share.cover == tfckpt_mix(size);
}
