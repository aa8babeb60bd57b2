/* Telling the rows that a table keeps from those that it drops. */
#ifndef TFCKPT_TRANSFORMS_SPARSIFY_SIEVE_H
#define TFCKPT_TRANSFORMS_SPARSIFY_SIEVE_H

#include "source/source.h"

typedef struct tfckpt_sieved {
  uint64_t *rows; /* those to keep, ascending, counted from the first in the request */
  size_t count;
  uint64_t values_dropped;
  double largest_dropped;
} tfckpt_sieved;

/* A row goes if each magnitude in it is below the threshold, which that of NaN never is; with a
 * threshold of 0, if all its bytes are zero; and a row of strings, if all are empty. The request
 * holds whole rows of `width` elements. False if `scratch` runs out of memory. */
bool tfckpt_sieve(const tfckpt_request *read, uint64_t width, double threshold,
                  tfckpt_arena *scratch, tfckpt_sieved *out);

#endif
