/* Averages all tensors of the reports in a folder. */
#include "driver.h"

int main(int argc, char **argv) {
  bench_require(argc == 2, "usage: bench_aggregate FOLDER");
  const tfckpt_aggregator_options options = {.mean = (const char *[]){"."}, .mean_count = 1};
  while (bench_start()) {
    tfckpt_aggregator *aggregator = NULL;
    tfckpt_source *result = NULL;
    tfckpt_aggregate_counts counts;
    bench_check(tfckpt_aggregator_new(&options, &aggregator, &bench_error));
    bench_check(tfckpt_aggregator_add_all(aggregator, &(tfckpt_report){.path = argv[1]}, 1, NULL,
                                          &counts, &bench_error));
    bench_check(tfckpt_aggregator_result(aggregator, &result, &bench_error));
    bench_stop();
    tfckpt_close(result);
    tfckpt_aggregator_free(aggregator);
  }
  return 0;
}
