#include "base/printer.h"

#include <string.h>

#include "base/number.h"

/* A number below 10^8 with a digit in each byte, the first in the lowest. Each step divides all
 * the parts of the step before at once: by 10,000, by 100 and by 10. */
static uint64_t spread_digits(uint64_t value) {
  uint64_t fours = value / 10000 | value % 10000 << 32;
  uint64_t hundreds = fours * 10486 >> 20 & 0x7f0000007f;
  uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
  uint64_t tens = twos * 103 >> 10 & 0x000f000f000f000f;
  return tens | (twos - 10 * tens) << 8;
}

/* Nothing branches on the length of a number below 10^16, which can seldom be guessed. */
static char *put_digits(uint64_t value, size_t least, tfckpt_digits *out) {
  const uint64_t group = 100000000, zeros = 0x3030303030303030;
  char *end = out->text + TFCKPT_DIGITS, *at = end;
  size_t count = 0;
  *end = '\0';
  for (size_t done = 0; done < 16 || value; done += 8, value /= group) {
    uint64_t digits = spread_digits(value % group), text = digits | zeros;
    memcpy(at -= 8, &text, sizeof text);
    size_t reach = done + 8 - (size_t)__builtin_ctzll(digits | 1ull << 63) / 8;
    count = TFCKPT_MAX(count, reach * (digits != 0));
  }
  return end - TFCKPT_MAX(count, least);
}

const char *tfckpt_unsigned_text(uint64_t value, size_t least_digits, tfckpt_digits *out) {
  return put_digits(value, least_digits, out);
}

const char *tfckpt_signed_text(int64_t value, tfckpt_digits *out) {
  char *first = put_digits(value < 0 ? -(uint64_t)value : (uint64_t)value, 1, out);
  if (value < 0) *--first = '-';
  return first;
}

size_t tfckpt_printer_end(const tfckpt_printer *printer) {
  if (printer->size) printer->out[TFCKPT_MIN(printer->length, printer->size - 1)] = '\0';
  return printer->length;
}
