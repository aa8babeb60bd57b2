/* Opens a checkpoint, makes one edit, and writes the result. */
#include "driver.h"

int main(int argc, char **argv) {
  bench_require(argc == 5, "usage: bench_convert SOURCE TARGET EDIT ARGUMENT");
  tfckpt_format format = TFCKPT_FORMAT_AUTO;
  tfckpt_edits *edits = NULL;
  bench_check(tfckpt_target_format(argv[2], format, &format, &bench_error));
  bench_check(tfckpt_edits_new(&edits, &bench_error));
  bench_check(tfckpt_edits_add(edits, argv[3], argv[4], &bench_error));

  while (bench_start()) {
    tfckpt_source *source = NULL, *edited = NULL;
    bench_check(tfckpt_open(argv[1], NULL, &source, &bench_error));
    bench_check(tfckpt_edit(source, edits, format, NULL, &edited, &bench_error));
    bench_check(tfckpt_write(edited, argv[2], NULL, &bench_error));
    tfckpt_close(edited);
    tfckpt_close(source);
    bench_stop();
  }
  tfckpt_edits_free(edits);
  return 0;
}
