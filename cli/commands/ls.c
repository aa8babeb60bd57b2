#include "command.h"
#include "listing.h"
#include "slice_map.h"

typedef struct shares {
  uint64_t bytes[TFCKPT_OBJECT_GRAPH + 1]; /* for each purpose */
} shares;

/* The purposes come from the whole source, since a selection may lack the object graph. */
static tfckpt_status add_up(cli_call *call, tfckpt_source *whole, const tfckpt_source *listed,
                            shares *out, tfckpt_error *err) {
  tfckpt_purpose *purposes = cli_allocate(call, tfckpt_tensor_count(whole), sizeof *purposes);
  CLI_TRY(tfckpt_classify(whole, purposes, err));
  for (size_t i = 0; i < tfckpt_tensor_count(whole); i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(whole, i);
    if (listed == whole || tfckpt_lookup(listed, cli_name(tensor)))
      out->bytes[purposes[i]] += tensor->bytes;
  }
  return TFCKPT_OK;
}

static void print_json(const tfckpt_source *source, const shares *sizes) {
  cli_json json = {0};
  cli_json_object(&json, NULL);
  cli_json_text(&json, "path", tfckpt_source_path(source));
  cli_json_text(&json, "format", tfckpt_format_name(tfckpt_source_format(source)));
  cli_json_count(&json, "weight_bytes", sizes->bytes[TFCKPT_WEIGHT]);
  cli_json_count(&json, "optimizer_bytes", sizes->bytes[TFCKPT_OPTIMIZER_STATE]);
  cli_json_tensors(&json, source);
  cli_json_end_object(&json);
}

static void print_totals(const tfckpt_source *source, const shares *sizes) {
  size_t shards = tfckpt_source_shards(source);
  cli_putf(stdout, CLI_PLAIN, "%s (%s%s%s): ", tfckpt_source_path(source),
           tfckpt_format_name(tfckpt_source_format(source)), shards > 1 ? ", " : "",
           shards > 1 ? cli_counted(shards, "shard").text : "");
  cli_list_totals(stdout, source);
  putchar('\n');
  if (sizes->bytes[TFCKPT_OPTIMIZER_STATE])
    printf("weights %s, optimizer state %s\n", cli_size(sizes->bytes[TFCKPT_WEIGHT]).text,
           cli_size(sizes->bytes[TFCKPT_OPTIMIZER_STATE]).text);
}

static void print_slices(const tfckpt_source *source) {
  bool any = false;
  for (size_t i = 0; i < tfckpt_tensor_count(source); i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(source, i);
    if (!tensor->sliced) continue;
    putchar('\n');
    cli_print_slice_map(tensor, tfckpt_source_shards(source) > 1);
    any = true;
  }
  if (!any) cli_note("every tensor is stored whole");
}

static tfckpt_status list(cli_call *call, tfckpt_error *err) {
  tfckpt_open_options options = cli_open_options(call);
  tfckpt_source *whole, *source;
  shares sizes = {0};
  CLI_TRY(tfckpt_open(call->operands[0], &options, &whole, err));
  CLI_TRY(cli_select(call, cli_keep(call, whole), &source, err));
  CLI_TRY(add_up(call, whole, source, &sizes, err));
  if (cli_flag(call, "json")) {
    print_json(source, &sizes);
    return TFCKPT_OK;
  }
  cli_list_tensors(source);
  if (cli_flag(call, "slices")) print_slices(source);
  if (tfckpt_tensor_count(source)) putchar('\n');
  print_totals(source, &sizes);
  return TFCKPT_OK;
}

const cli_command cli_command_ls = {
    .name = "ls",
    .operands = "PATH",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "list names, dtypes, shapes and sizes",
    .description =
        "Reads no weights, so it is quick at any size and works when only the index is there.",
    .groups = CLI_OPEN | CLI_SELECT | CLI_JSON,
    .options =
        (const cli_option[]){
            {"slices", NULL, "list the stored slices, and draw them and any holes", CLI_FLAG}, {0}},
    .examples =
        (const cli_example[]){
            {"training/", "List the latest checkpoint of a training run"},
            {"model.ckpt --include embedding --slices", "See how the embeddings are partitioned"},
            {"saved_model/ --json", "List a SavedModel's variables for a script"},
            {0}},
    .run = list};
