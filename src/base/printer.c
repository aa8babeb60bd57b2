#include "base/printer.h"

#include "base/number.h"

static char *put_digits(uint64_t value, size_t least, tfckpt_digits *out) {
  char *end = out->text + sizeof out->text - 1, *first = end;
  *end = '\0';
  for (; value || (size_t)(end - first) < least; value /= 10) *--first = (char)('0' + value % 10);
  return first;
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
