/* Registers every row of a [COUNT, 41] tensor as a slice of its own. */
#include "driver.h"

static void shuffle(int64_t *rows, size_t count) {
  srandom(1);
  for (size_t left = count; left > 1; left--) {
    size_t pick = (size_t)random() % left;
    int64_t picked = rows[pick];
    rows[pick] = rows[left - 1];
    rows[left - 1] = picked;
  }
}

int main(int argc, char **argv) {
  bench_require(argc == 3, "usage: bench_register COUNT ordered|shuffled");
  size_t count = strtoull(argv[1], NULL, 10);
  const int64_t shape[] = {(int64_t)count, 41};
  int64_t *rows = bench_allocate(count, sizeof *rows);
  for (size_t i = 0; i < count; i++) rows[i] = (int64_t)i;
  if (bench_flag(argc, argv, "shuffled")) shuffle(rows, count);

  while (bench_start()) {
    tfckpt_slice_set *set = NULL;
    bench_check(tfckpt_slice_set_new(TFCKPT_INT32, 2, shape, &set, &bench_error));
    for (size_t i = 0; i < count; i++) {
      const tfckpt_extent slice[] = {{rows[i], 1}, {0, TFCKPT_WHOLE}};
      bench_check(tfckpt_slice_set_register(set, slice, "row", NULL, &bench_error));
    }
    bench_stop();
    tfckpt_slice_set_free(set);
  }
  free(rows);
  return 0;
}
