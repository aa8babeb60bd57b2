/* Sparsifies a graph whose output is named "output", into memory. */
#include "driver.h"

int main(int argc, char **argv) {
  bench_require(argc == 3, "usage: bench_sparsify GRAPH CHECKPOINT");
  const char *output = "output";
  while (bench_start()) {
    tfckpt_rewrite_options options = {.path = argv[1], .outputs = {&output, 1}};
    tfckpt_rewrite_report *report = NULL;
    bench_check(tfckpt_open(argv[2], NULL, &options.checkpoint, &bench_error));
    bench_check(tfckpt_sparsify_gather(&options, NULL, &report, &bench_error));
    bench_require(report->init_node != NULL, "no weight became a table");
    tfckpt_rewrite_report_free(report);
    tfckpt_close(options.checkpoint);
    bench_stop();
  }
  return 0;
}
