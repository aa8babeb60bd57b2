/* The short way to read one tensor of numbers. */
#include <ctype.h>

#include "source/source.h"
#include "tfckpt/read.h"

/* A spec starts with a size and a space; a slice starts with a number and a comma, or no number. */
static bool starts_with_size(const char *spec) {
  size_t digits = strspn(spec, "0123456789");
  return digits && spec[digits] == ' ' &&
         (isdigit((unsigned char)spec[digits + 1]) || spec[digits + 1] == '-');
}

static tfckpt_status parse(const tfckpt_tensor *tensor, const char *spec, tfckpt_extent *slice,
                           tfckpt_error *err) {
  if (!spec || !*spec) return tfckpt_slice_resolve(tensor->rank, tensor->shape, NULL, slice, err);
  if (!starts_with_size(spec))
    return tfckpt_slice_parse_within(spec, tensor->rank, tensor->shape, slice, err);
  int64_t shape[TFCKPT_MAX_RANK];
  size_t rank;
  TFCKPT_TRY(tfckpt_spec_parse(spec, &rank, shape, slice, err));
  if (tfckpt_shape_equal(rank, shape, tensor->rank, tensor->shape)) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "its shape is %s, not %s",
                     TFCKPT_SHAPE_TEXT(tensor->rank, tensor->shape),
                     TFCKPT_SHAPE_TEXT(rank, shape));
}

static tfckpt_status check_buffer(const tfckpt_array *array, tfckpt_dtype dtype, size_t size,
                                  tfckpt_error *err) {
  const tfckpt_tensor *tensor = array->tensor;
  if (dtype != tensor->dtype)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "its dtype is %s, not %s",
                       tfckpt_dtype_name(tensor->dtype), tfckpt_dtype_name(dtype));
  if (tfckpt_dtype_is_bytes(dtype))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "strings and variants are read with tfckpt_load");
  uint64_t needed = tfckpt_elements_of(tensor, array->slice) * tfckpt_dtype_size(dtype);
  if (needed == size && (array->data || !size)) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "the values take %" PRIu64 " bytes, but the buffer has %zu", needed,
                     array->data ? size : 0);
}

tfckpt_status tfckpt_read(tfckpt_source *source, const char *name, const char *spec,
                          tfckpt_dtype dtype, void *buffer, size_t size, tfckpt_error *err) {
  tfckpt_extent slice[TFCKPT_MAX_RANK];
  tfckpt_array array = {.slice = slice, .data = buffer};
  TFCKPT_TRY(tfckpt_find(source, name, &array.tensor, err));
  tfckpt_status st = parse(array.tensor, spec, slice, err);
  if (!st) st = check_buffer(&array, dtype, size, err);
  if (st) return tfckpt_tensor_context(err, st, source, array.tensor);
  return size ? tfckpt_load(source, &array, 1, NULL, err) : TFCKPT_OK;
}
