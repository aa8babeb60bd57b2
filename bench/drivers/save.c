/* Saves arrays from memory. Loading them from SOURCE first is not timed. */
#include "driver.h"

int main(int argc, char **argv) {
  bench_require(argc == 4, "usage: bench_save SOURCE TARGET FORMAT");
  tfckpt_write_options options = {0};
  bench_check(tfckpt_format_parse(argv[3], &options.format, &bench_error));

  tfckpt_source *source = NULL;
  bench_check(tfckpt_open(argv[1], NULL, &source, &bench_error));
  size_t count = tfckpt_tensor_count(source);
  tfckpt_array *arrays = bench_load(source, false);
  tfckpt_input *inputs = bench_allocate(count, sizeof *inputs);
  for (size_t i = 0; i < count; i++) {
    const tfckpt_tensor *tensor = arrays[i].tensor;
    inputs[i] = (tfckpt_input){.name = tensor->name,
                               .dtype = tensor->dtype,
                               .rank = tensor->rank,
                               .shape = tensor->shape,
                               .data = arrays[i].data};
  }

  while (bench_start()) {
    tfckpt_source *in_memory = NULL;
    bench_check(tfckpt_open_arrays(inputs, count, &in_memory, &bench_error));
    bench_check(tfckpt_write(in_memory, argv[2], &options, &bench_error));
    tfckpt_close(in_memory);
    bench_stop();
  }
  free(inputs);
  bench_release(arrays, count);
  tfckpt_close(source);
  return 0;
}
