/* Restores a checkpoint's first tensor as an embedding table, ready for lookups. */
#include "driver.h"

int main(int argc, char **argv) {
  bench_require(argc == 2, "usage: bench_restore PATH");
  while (bench_start()) {
    tfckpt_source *source = NULL;
    tfckpt_embedding *table = NULL;
    bench_check(tfckpt_open(argv[1], NULL, &source, &bench_error));
    bench_check(
        tfckpt_embedding_load(source, tfckpt_tensor_at(source, 0), NULL, &table, &bench_error));
    tfckpt_close(source);
    bench_stop();
    tfckpt_embedding_free(table);
  }
  return 0;
}
