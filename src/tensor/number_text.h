/* Numbers as text, whatever the locale. */
#ifndef TFCKPT_TENSOR_NUMBER_TEXT_H
#define TFCKPT_TENSOR_NUMBER_TEXT_H

#include "tfckpt/text.h"

typedef enum tfckpt_notation {
  TFCKPT_SHORTEST,   /* as tfckpt_element_print describes */
  TFCKPT_TENSORFLOW, /* as in its summaries */
  TFCKPT_SIX_DIGITS  /* as "%g" does */
} tfckpt_notation;

/* Prints a bool, an integer, a float or a complex number, and returns the end, where it puts NUL.
 * `out` has room for TFCKPT_NUMBER_TEXT_SIZE. */
char *tfckpt_number_text(tfckpt_dtype dtype, const void *element, tfckpt_notation notation,
                         char *out);

#endif
