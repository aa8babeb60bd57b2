/* Short texts without stdio, which is too slow for listings that print millions of them. */
#ifndef TFCKPT_BASE_PRINTER_H
#define TFCKPT_BASE_PRINTER_H

#include <stddef.h>
#include <stdint.h>

/* The digits of a number, with their sign, which end at `text + TFCKPT_DIGITS`. They last to the
 * end of the enclosing block. `least_digits` is at most 16. */
enum { TFCKPT_DIGITS = 24 };
typedef struct tfckpt_digits {
  char text[2 * TFCKPT_DIGITS]; /* so that they can be copied without regard to their length */
} tfckpt_digits;
const char *tfckpt_unsigned_text(uint64_t value, size_t least_digits, tfckpt_digits *out);
const char *tfckpt_signed_text(int64_t value, tfckpt_digits *out);
#define TFCKPT_UNSIGNED_TEXT(value) tfckpt_unsigned_text(value, 1, &(tfckpt_digits){{0}})
#define TFCKPT_SIGNED_TEXT(value) tfckpt_signed_text(value, &(tfckpt_digits){{0}})

/* Keeps what fits of the text that it is given, and counts it all, as snprintf does. */
typedef struct tfckpt_printer {
  char *out;
  size_t size, length;
} tfckpt_printer;

static inline void tfckpt_print(tfckpt_printer *printer, const char *text) {
  for (; *text; text++, printer->length++)
    if (printer->length < printer->size) printer->out[printer->length] = *text;
}

/* Adds the NUL, and returns the whole length. */
size_t tfckpt_printer_end(const tfckpt_printer *printer);

#endif
