/* The catalogue of a source, as `ls` and --dry-run print it. */
#ifndef CLI_LISTING_H
#define CLI_LISTING_H

#include "json.h"
#include "terminal.h"

void cli_list_tensors(tfckpt_source *source);

/* The name, dtype and shape, with no newline. */
void cli_print_heading(const tfckpt_tensor *tensor);

/* "194 tensors, 109,482,240 values, 438 MB", with no newline. */
void cli_list_totals(FILE *stream, const tfckpt_source *source);
uint64_t cli_total_bytes(const tfckpt_source *source);

/* The member "tensors". */
void cli_json_tensors(cli_json *json, const tfckpt_source *source);

/* The members "name", "dtype" and "shape". */
void cli_json_describe(cli_json *json, const tfckpt_tensor *tensor);

void cli_json_slice(cli_json *json, const char *key, size_t rank, const tfckpt_extent *slice);

typedef struct cli_plan {
  const tfckpt_change *changes;
  size_t count;
} cli_plan;

void cli_list_plan(const cli_plan *plan);

/* The member "changes", which leaves out the tensors that are only copied. */
void cli_json_plan(cli_json *json, const cli_plan *plan);

#endif
