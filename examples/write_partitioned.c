/* Writes a table as four row slices, holding only one in memory at a time. TensorFlow restores it
 * whole, or into a variable with any partitioning.
 *
 *     write_partitioned out/model.ckpt
 */
#include <stdio.h>
#include <tfckpt.h>

enum { PARTS = 4, PART_ROWS = 250, COLUMNS = 16, PART_SIZE = PART_ROWS * COLUMNS };

static tfckpt_status add_part(tfckpt_writer *writer, int part, tfckpt_error *err) {
  float values[PART_SIZE];
  for (int i = 0; i < PART_SIZE; i++) values[i] = (float)(part * PART_SIZE + i);

  const int64_t shape[] = {PARTS * PART_ROWS, COLUMNS};
  const tfckpt_extent slice[] = {{part * PART_ROWS, PART_ROWS}, {0, TFCKPT_WHOLE}};
  const tfckpt_input input = {.name = "embedding",
                              .dtype = TFCKPT_FLOAT32,
                              .rank = 2,
                              .shape = shape,
                              .slice = slice,
                              .data = values};
  return tfckpt_writer_add(writer, &input, err);
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("usage: write_partitioned PREFIX\n", stderr);
    return 2;
  }
  tfckpt_error err;
  tfckpt_writer *writer = NULL;
  tfckpt_status status = tfckpt_writer_new(argv[1], NULL, &writer, &err);
  for (int part = 0; !status && part < PARTS; part++) status = add_part(writer, part, &err);
  if (!status) status = tfckpt_writer_commit(writer, &err); /* nothing is visible before this */
  if (status) fprintf(stderr, "%s\n", err.message);
  tfckpt_writer_free(writer);
  return status ? 1 : 0;
}
