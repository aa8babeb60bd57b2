#ifndef TFCKPT_CODEC_UTF8_H
#define TFCKPT_CODEC_UTF8_H

#include <stddef.h>
#include <stdint.h>

/* Writes up to four bytes and returns how many; 0 if the number is no Unicode character. */
static inline size_t tfckpt_utf8_put(uint32_t code, char *out) {
  static const uint8_t LEADS[] = {0, 0, 0xc0, 0xe0, 0xf0};
  if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return 0;
  size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  for (size_t i = size - 1; i; i--, code >>= 6) out[i] = (char)(0x80 | (code & 0x3f));
  out[0] = (char)(LEADS[size] | code);
  return size;
}

#endif
