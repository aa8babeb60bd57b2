/* Opens a checkpoint and checks all of it. */
#include "driver.h"

int main(int argc, char **argv) {
  bench_require(argc == 2, "usage: bench_verify PATH");
  while (bench_start()) {
    tfckpt_source *source = NULL;
    tfckpt_verdict *verdict = NULL;
    bench_check(tfckpt_open(argv[1], NULL, &source, &bench_error));
    bench_check(tfckpt_verify(source, NULL, &verdict, &bench_error));
    bench_require(verdict->damage_count == 0, "the input is damaged");
    tfckpt_verdict_free(verdict);
    tfckpt_close(source);
    bench_stop();
  }
  return 0;
}
