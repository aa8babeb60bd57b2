#include "listing.h"

#include "table.h"

static void fill_tensor(cli_row *row, size_t index, void *source) {
  const tfckpt_tensor *tensor = tfckpt_tensor_at(source, index);
  char shape[TFCKPT_SLICE_TEXT_SIZE];
  tfckpt_shape_print(tensor->rank, tensor->shape, shape, sizeof shape);
  cli_cell(row, CLI_PLAIN, cli_name(tensor));
  cli_cell(row, CLI_CYAN, cli_bytes(tfckpt_dtype_describe(tensor->dtype)->name));
  cli_cell(row, CLI_PLAIN, cli_bytes(shape));
  cli_cell(row, CLI_PLAIN, cli_bytes(cli_size(tensor->bytes).text));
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
