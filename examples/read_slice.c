/* Prints part of a float32 matrix, however the checkpoint stores it.
 *
 *     read_slice training model/embedding/.ATTRIBUTES/VARIABLE_VALUE '[10:12, :4]'
 */
#include <stdio.h>
#include <tfckpt.h>

static void print_matrix(const float *values, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; row++)
    for (int64_t column = 0; column < columns; column++)
      printf("%.9g%c", *values++, column + 1 < columns ? ' ' : '\n');
}

static tfckpt_status print_slice(tfckpt_source *source, const char *name, const char *text,
                                 tfckpt_error *err) {
  const tfckpt_tensor *tensor;
  tfckpt_status status = tfckpt_find(source, name, &tensor, err);
  if (status) return status;
  if (tensor->dtype != TFCKPT_FLOAT32 || tensor->rank != 2) {
    snprintf(err->message, sizeof err->message, "%s is not a float32 matrix", name);
    return TFCKPT_INVALID_ARGUMENT;
  }

  tfckpt_extent spelled[TFCKPT_MAX_RANK], slice[TFCKPT_MAX_RANK];
  if ((status = tfckpt_slice_parse_within(text, 2, tensor->shape, spelled, err))) return status;
  if ((status = tfckpt_slice_resolve(2, tensor->shape, spelled, slice, err))) return status;

  /* With no buffer given, the library allocates one, which `array.memory` keeps alive. */
  tfckpt_array array = {.tensor = tensor, .slice = slice};
  if ((status = tfckpt_load(source, &array, 1, NULL, err))) return status;
  print_matrix(array.data, slice[0].length, slice[1].length);
  tfckpt_memory_release(array.memory);
  return TFCKPT_OK;
}

int main(int argc, char **argv) {
  if (argc != 4) {
    fputs("usage: read_slice CHECKPOINT TENSOR SLICE\n", stderr);
    return 2;
  }
  tfckpt_error err;
  tfckpt_source *source = NULL;
  tfckpt_status status = tfckpt_open(argv[1], NULL, &source, &err);
  if (!status) status = print_slice(source, argv[2], argv[3], &err);
  if (status) fprintf(stderr, "%s\n", err.message);
  tfckpt_close(source);
  return status ? 1 : 0;
}
