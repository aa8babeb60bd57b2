/* Some of the values of a tensor, read a batch at a time and printed as nested arrays. */
#ifndef CLI_EXCERPT_H
#define CLI_EXCERPT_H

#include "command.h"
#include "json.h"

/* What was asked for along one dimension, and how much of it is shown. When that is not all, it is
 * the two ends, and the first has the odd one. */
typedef struct cli_axis {
  int64_t start, length;
  const int64_t *indices; /* the `length` indices, if they do not simply count up from `start` */
  int64_t shown;
} cli_axis;

typedef struct cli_excerpt {
  tfckpt_source *source;
  const tfckpt_tensor *tensor;
  const tfckpt_run *run;
  cli_axis axes[TFCKPT_MAX_RANK];
  bool whole_strings;
} cli_excerpt;

/* Where the values left out would come, or -1. */
static inline int64_t cli_axis_gap(const cli_axis *axis) {
  return axis->shown < axis->length ? (axis->shown + 1) / 2 : -1;
}

/* The tensor's index for the one shown at `position`. */
static inline int64_t cli_axis_index(const cli_axis *axis, int64_t position) {
  if (position >= (axis->shown + 1) / 2) position += axis->length - axis->shown;
  return axis->indices ? axis->indices[position] : axis->start + position;
}

/* How many values are shown, or UINT64_MAX if more than that. */
uint64_t cli_excerpt_size(const cli_excerpt *excerpt);

/* Shows as much as it can of every axis alike: at most `most_values`, and `most_each` of each. */
void cli_excerpt_limit(cli_excerpt *excerpt, uint64_t most_values, int64_t most_each);

/* Prints as NumPy does or, given `json`, as its member "values". Even after a failure, what was
 * opened is closed. */
tfckpt_status cli_excerpt_print(const cli_excerpt *excerpt, cli_json *json, tfckpt_error *err);

#endif
