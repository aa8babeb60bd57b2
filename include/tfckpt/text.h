/* Values as text. Nothing here depends on the program's locale. */
#ifndef TFCKPT_TEXT_H
#define TFCKPT_TEXT_H

#include "source.h"

/* Room for the text of any number. */
#define TFCKPT_NUMBER_TEXT_SIZE 64

/* Prints one element for people. Like snprintf, it cuts the text to fit `size` and returns its full
 * length.
 *
 * A float has the fewest digits that read back as the same value of its dtype (of float32, for
 * types of 8 bits or fewer), laid out as in Python: "0.1", "3.0", "1e-05", "nan", "-inf". Others
 * look like "-7", "true" and "1.0-2.5j". A string has C's escapes and no quotes, and its bytes from
 * 0x80 up are left as they are. A variant gives its type: "<TensorList>". */
TFCKPT_API size_t tfckpt_element_print(tfckpt_dtype dtype, const void *element, char *out,
                                       size_t size);

/* ---- Summaries ----
 *
 * The text of TensorFlow's Tensor::SummarizeValue: the first `max_entries` values, or all if that
 * is negative, as in "[0 1 2][3...]...". Only those values are read. Complex numbers and other
 * types that TensorFlow cannot print are "?" here too. Variants are opaque, so each gives its type
 * where TensorFlow may say more. */

#define TFCKPT_DEFAULT_MAX_ENTRIES 10

/* Free `*text` with tfckpt_free. */
TFCKPT_API tfckpt_status tfckpt_summarize_tensor(tfckpt_source *source, const tfckpt_tensor *tensor,
                                                 int64_t max_entries, const tfckpt_run *run,
                                                 char **text, tfckpt_error *err);

typedef struct tfckpt_summary {
  tfckpt_bytes name; /* followed by NUL */
  const char *text;
} tfckpt_summary;

/* Every tensor, in the order of their names. `*out` is one allocation that holds the names and
 * texts too; free it with tfckpt_free. */
TFCKPT_API tfckpt_status tfckpt_summarize(tfckpt_source *source, int64_t max_entries,
                                          const tfckpt_run *run, tfckpt_summary **out,
                                          size_t *count, tfckpt_error *err);

/* The same for the contents of a one-file checkpoint, with TFCKPT_DEFAULT_MAX_ENTRIES. */
TFCKPT_API tfckpt_status tfckpt_summarize_memory(const void *data, size_t size,
                                                 tfckpt_summary **out, size_t *count,
                                                 tfckpt_error *err);

/* Like tfckpt_summarize, but the text is Federated Compute's DescribeTensor, with the first 100
 * values: "{dtype: 1, shape: {2}, values: {1, 2.5}}". Floats have six digits. Strings are raw, but
 * for NUL, which is "\000". */
TFCKPT_API tfckpt_status tfckpt_describe(tfckpt_source *source, const tfckpt_run *run,
                                         tfckpt_summary **out, size_t *count, tfckpt_error *err);

#endif
