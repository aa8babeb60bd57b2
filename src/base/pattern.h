/* PCRE2 searches in tensor names. A pattern belongs to one thread at a time. */
#ifndef TFCKPT_BASE_PATTERN_H
#define TFCKPT_BASE_PATTERN_H

#include "base/bytes.h"

typedef struct tfckpt_pattern tfckpt_pattern;

tfckpt_status tfckpt_pattern_new(tfckpt_bytes text, tfckpt_pattern **out, tfckpt_error *err);
void tfckpt_pattern_free(tfckpt_pattern *pattern);

/* Fails only if the search runs past PCRE2's limits. */
tfckpt_status tfckpt_pattern_search(tfckpt_pattern *pattern, tfckpt_bytes name, bool *found,
                                    tfckpt_error *err);

/* Appends `name` to `out` with every match replaced. `$1`, `${1}`, `\1` and `\g<1>`
 * stand for groups. */
tfckpt_status tfckpt_pattern_replace(tfckpt_pattern *pattern, tfckpt_bytes name,
                                     const char *replacement, tfckpt_buffer *out, bool *found,
                                     tfckpt_error *err);

#endif
