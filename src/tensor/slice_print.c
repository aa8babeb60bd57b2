/* Slices and shapes as text. */
#include "base/printer.h"
#include "tensor/box.h"

static void print_number(tfckpt_printer *p, const char *before, int64_t number) {
  tfckpt_print(p, before);
  tfckpt_print(p, TFCKPT_SIGNED_TEXT(number));
}

size_t tfckpt_spec_print(size_t rank, const int64_t *shape, const tfckpt_extent *slice, char *out,
                         size_t size) {
  tfckpt_printer p = {out, size, 0};
  for (size_t i = 0; shape && i < rank; i++) print_number(&p, i ? " " : "", shape[i]);
  for (size_t i = 0; i < rank; i++) {
    tfckpt_print(&p, i ? ":" : shape ? " " : "");
    if (!slice || (slice[i].length == TFCKPT_WHOLE && !slice[i].start)) {
      tfckpt_print(&p, "-");
    } else {
      print_number(&p, "", slice[i].start);
      print_number(&p, ",", slice[i].length);
    }
  }
  return tfckpt_printer_end(&p);
}

size_t tfckpt_slice_print(size_t rank, const tfckpt_extent *slice, char *out, size_t size) {
  return tfckpt_spec_print(rank, NULL, slice, out, size);
}

size_t tfckpt_shape_print(size_t rank, const int64_t *shape, char *out, size_t size) {
  tfckpt_printer p = {out, size, 0};
  tfckpt_print(&p, "[");
  for (size_t i = 0; i < rank; i++) print_number(&p, i ? ", " : "", shape[i]);
  tfckpt_print(&p, "]");
  return tfckpt_printer_end(&p);
}

const char *tfckpt_shape_text(size_t rank, const int64_t *shape, tfckpt_short_text *out) {
  tfckpt_shape_print(rank, shape, out->text, sizeof out->text);
  return out->text;
}

const char *tfckpt_slice_text(size_t rank, const tfckpt_extent *slice, tfckpt_short_text *out) {
  tfckpt_slice_print(rank, slice, out->text, sizeof out->text);
  return out->text;
}
