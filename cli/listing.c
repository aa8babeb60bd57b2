#include "listing.h"

#include <string.h>

#include "table.h"

void cli_print_heading(const tfckpt_tensor *tensor) {
  char shape[TFCKPT_SLICE_TEXT_SIZE];
  tfckpt_shape_print(tensor->rank, tensor->shape, shape, sizeof shape);
  cli_put(stdout, CLI_BOLD, cli_name(tensor));
  cli_putf(stdout, CLI_CYAN, "  %s", tfckpt_dtype_describe(tensor->dtype)->name);
  printf("  %s", shape);
}

static void fill_description(cli_row *row, const tfckpt_tensor *tensor) {
  char shape[TFCKPT_SLICE_TEXT_SIZE];
  tfckpt_shape_print(tensor->rank, tensor->shape, shape, sizeof shape);
  cli_cell(row, CLI_PLAIN, cli_name(tensor));
  cli_cell(row, CLI_CYAN, cli_bytes(tfckpt_dtype_describe(tensor->dtype)->name));
  cli_cell(row, CLI_PLAIN, cli_bytes(shape));
  cli_cell(row, CLI_PLAIN, cli_bytes(cli_size(tensor->bytes).text));
}

static void fill_tensor(cli_row *row, size_t index, void *source) {
  const tfckpt_tensor *tensor = tfckpt_tensor_at(source, index);
  fill_description(row, tensor);
  if (tensor->ids)
    cli_cell(row, CLI_DIM, cli_bytes("rows have ids"));
  else if (tensor->sliced)
    cli_cellf(row, tensor->complete ? CLI_DIM : CLI_YELLOW, "%s%s",
              cli_counted(tensor->slice_count, "slice").text,
              tensor->complete ? "" : ", incomplete");
}

void cli_list_tensors(tfckpt_source *source) {
  cli_print_table(&(cli_table){.titles = {"name", "dtype", "shape", ">size", ""},
                               .row_count = tfckpt_tensor_count(source),
                               .fill = fill_tensor,
                               .context = source});
}

/* A catalogue can claim any sizes. */
static uint64_t saturating_sum(uint64_t a, uint64_t b) {
  return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

uint64_t cli_total_bytes(const tfckpt_source *source) {
  uint64_t bytes = 0;
  for (size_t i = 0; i < tfckpt_tensor_count(source); i++)
    bytes = saturating_sum(bytes, tfckpt_tensor_at(source, i)->bytes);
  return bytes;
}

void cli_list_totals(FILE *stream, const tfckpt_source *source) {
  size_t count = tfckpt_tensor_count(source);
  uint64_t values = 0;
  for (size_t i = 0; i < count; i++)
    values = saturating_sum(values, tfckpt_tensor_at(source, i)->elements);
  cli_putf(stream, CLI_BOLD, "%s, %s, %s", cli_counted(count, "tensor").text,
           cli_counted(values, "value").text, cli_size(cli_total_bytes(source)).text);
}

void cli_json_describe(cli_json *json, const tfckpt_tensor *tensor) {
  cli_json_bytes(json, "name", cli_name(tensor));
  cli_json_text(json, "dtype", tfckpt_dtype_describe(tensor->dtype)->name);
  cli_json_integers(json, "shape", tensor->shape, tensor->rank);
}

void cli_json_slice(cli_json *json, const char *key, size_t rank, const tfckpt_extent *slice) {
  char text[TFCKPT_SLICE_TEXT_SIZE];
  if (slice) tfckpt_slice_print(rank, slice, text, sizeof text);
  cli_json_text(json, key, slice ? text : NULL);
}

void cli_json_tensors(cli_json *json, const tfckpt_source *source) {
  cli_json_array(json, "tensors");
  for (size_t i = 0; i < tfckpt_tensor_count(source); i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(source, i);
    cli_json_object(json, NULL);
    cli_json_describe(json, tensor);
    cli_json_count(json, "bytes", tensor->bytes);
    cli_json_array(json, "slices");
    for (size_t j = 0; tensor->sliced && j < tensor->slice_count; j++)
      cli_json_slice(json, NULL, tensor->rank, tensor->slices[j].extents);
    cli_json_end_array(json);
    if (!tensor->complete) cli_json_bool(json, "complete", false);
    cli_json_end_object(json);
  }
  cli_json_end_array(json);
}

static void fill_kept(cli_row *row, size_t index, void *plan) {
  const tfckpt_change *change = &((const cli_plan *)plan)->changes[index];
  const tfckpt_tensor *from = change->from, *to = change->to;
  if (!to) return;
  fill_description(row, to);
  cli_cell(row, CLI_GREEN, cli_bytes(change->how));
  bool renamed =
      from->name_size != to->name_size || memcmp(from->name, to->name, to->name_size) != 0;
  cli_cell(row, CLI_DIM, renamed ? cli_name(from) : cli_bytes(""));
}

static void fill_dropped(cli_row *row, size_t index, void *plan) {
  const tfckpt_change *change = &((const cli_plan *)plan)->changes[index];
  if (change->to) return;
  cli_cell(row, CLI_PLAIN, cli_name(change->from));
  cli_cell(row, CLI_PLAIN, cli_bytes(cli_size(change->from->bytes).text));
  cli_cell(row, CLI_YELLOW, cli_bytes(change->how));
}

void cli_list_plan(const cli_plan *plan) {
  size_t dropped = 0;
  for (size_t i = 0; i < plan->count; i++) dropped += !plan->changes[i].to;
  cli_print_table(&(cli_table){{"name", "dtype", "shape", ">size", "change", "old name"},
                               plan->count,
                               fill_kept,
                               (void *)plan});
  if (dropped) putchar('\n');
  cli_print_table(
      &(cli_table){{"dropped", ">size", "reason"}, plan->count, fill_dropped, (void *)plan});
}

void cli_json_plan(cli_json *json, const cli_plan *plan) {
  cli_json_array(json, "changes");
  for (size_t i = 0; i < plan->count; i++) {
    const tfckpt_change *change = &plan->changes[i];
    if (change->to && !*change->how) continue;
    cli_json_object(json, NULL);
    cli_json_bytes(json, "from", cli_name(change->from));
    if (change->to)
      cli_json_bytes(json, "to", cli_name(change->to));
    else
      cli_json_text(json, "to", NULL);
    cli_json_text(json, "how", change->how);
    cli_json_end_object(json);
  }
  cli_json_end_array(json);
}
