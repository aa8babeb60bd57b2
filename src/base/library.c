#include <stdlib.h>

#include "tfckpt/base.h"

const char *tfckpt_version(void) {
  return TFCKPT_VERSION;
}

void tfckpt_free(void *memory) {
  free(memory);
}
