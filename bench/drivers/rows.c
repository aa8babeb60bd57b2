/* Opens a checkpoint and reads the given rows of one tensor. */
#include "driver.h"

int main(int argc, char **argv) {
  bench_require(argc >= 4, "usage: bench_rows PATH NAME --verify|--no-verify ROW...");
  tfckpt_open_options options = {.no_verify = bench_flag(argc, argv, "--no-verify")};
  size_t count = (size_t)argc - 4;
  int64_t *rows = bench_allocate(count, sizeof *rows);
  for (size_t i = 0; i < count; i++) rows[i] = strtoll(argv[4 + i], NULL, 10);
  while (bench_start()) {
    tfckpt_source *source = NULL;
    tfckpt_array array = {0};
    bench_check(tfckpt_open(argv[1], &options, &source, &bench_error));
    bench_check(tfckpt_find(source, argv[2], &array.tensor, &bench_error));
    bench_check(tfckpt_load_rows(source, &array, rows, count, NULL, &bench_error));
    tfckpt_close(source);
    bench_stop();
    tfckpt_memory_release(array.memory);
  }
  free(rows);
  return 0;
}
