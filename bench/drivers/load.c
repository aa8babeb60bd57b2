/* Opens a checkpoint, loads all of it, and closes it. */
#include "driver.h"

int main(int argc, char **argv) {
  bench_require(argc >= 2, "usage: bench_load PATH [--map]");
  tfckpt_open_options options = {.map = bench_flag(argc, argv, "--map")};
  while (bench_start()) {
    tfckpt_source *source = NULL;
    bench_check(tfckpt_open(argv[1], &options, &source, &bench_error));
    size_t count = tfckpt_tensor_count(source);
    tfckpt_array *arrays = bench_load(source, options.map);
    tfckpt_close(source);
    bench_stop();
    bench_release(arrays, count);
  }
  return 0;
}
