/* libFuzzer's entry points. The argument --target=NAME, which it passes over, picks the target. */
#include <stdio.h>

#include "fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Formats are recognised by content, so targets that share a function differ in their seeds. */
static const struct target {
  const char *name;
  void (*run)(const fuzz_input *input);
} TARGETS[] =
    {
        {"table", fuzz_table},
        {"tf_v1", fuzz_checkpoint},
        {"tf_v2", fuzz_bundle},
        {"object_graph", fuzz_object_graph},
        {"state_file", fuzz_state_file},
        {"slice_text", fuzz_slice_text},
        {"safetensors", fuzz_checkpoint},
        {"npz", fuzz_checkpoint},
        {"elasticdl", fuzz_elasticdl},
        {"fcv1", fuzz_checkpoint},
        {"aggregate", fuzz_aggregate},
        {"graph_binary", fuzz_checkpoint},
        {"graph_text", fuzz_checkpoint},
        {"freeze", fuzz_freeze},
        {"sparsify", fuzz_sparsify},
},
  *chosen;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  static const char OPTION[] = "--target=";
  for (int i = 1; i < *argc; i++) {
    if (!tfckpt_starts_with(tfckpt_text((*argv)[i]), OPTION)) continue;
    for (size_t j = 0; j < TFCKPT_COUNT(TARGETS); j++)
      if (!strcmp((*argv)[i] + strlen(OPTION), TARGETS[j].name)) chosen = &TARGETS[j];
  }
  if (chosen) return 0;
  fprintf(stderr, "Give %sNAME, with one of these names:\n", OPTION);
  for (size_t j = 0; j < TFCKPT_COUNT(TARGETS); j++) fprintf(stderr, "  %s\n", TARGETS[j].name);
  exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_input input;
  if (!input_parse(tfckpt_span(data, size), &input)) return 0;
  chosen->run(&input);
  input_free(&input);
  return 0;
}
