#include <inttypes.h>

#include "graph.h"
#include "table.h"

static void fill_row(cli_row *row, size_t index, void *context) {
  const tfckpt_weight_report *weight = &((const tfckpt_rewrite_report *)context)->weights[index];
  if (weight->skipped) return;
  cli_cell(row, CLI_BOLD, cli_bytes(weight->name));
  cli_cellf(row, CLI_PLAIN, "%" PRIu64, weight->rows);
  cli_cellf(row, CLI_PLAIN, "%" PRIu64, weight->rows_kept);
  cli_cellf(row, CLI_PLAIN, "%s", cli_size(weight->bytes_before).text);
  cli_cellf(row, CLI_PLAIN, "%s", cli_size(weight->bytes_after).text);
  cli_cellf(row, CLI_PLAIN, "%" PRIu64, weight->values_dropped);
  cli_cellf(row, CLI_PLAIN, "%.3g", weight->largest_dropped);
}

static void print_weights(tfckpt_rewrite_report *report) {
  cli_print_table(&(cli_table){
      {"weight", ">rows", ">kept", ">before", ">after", ">values dropped", ">largest dropped"},
      report->weight_count,
      fill_row,
      report});
  for (size_t i = 0; i < report->weight_count; i++) {
    const tfckpt_weight_report *weight = &report->weights[i];
    if (!weight->skipped) continue;
    cli_putf(stdout, CLI_YELLOW, "skipped %s: %s", weight->name, weight->skipped);
    putchar('\n');
  }
}

static void json_weights(cli_json *json, const tfckpt_rewrite_report *report) {
  cli_json_array(json, "weights");
  for (size_t i = 0; i < report->weight_count; i++) {
    const tfckpt_weight_report *weight = &report->weights[i];
    cli_json_object(json, NULL);
    cli_json_text(json, "name", weight->name);
    cli_json_text(json, "skipped", weight->skipped);
    if (!weight->skipped) {
      cli_json_count(json, "rows", weight->rows);
      cli_json_count(json, "rows_kept", weight->rows_kept);
      cli_json_count(json, "bytes_before", weight->bytes_before);
      cli_json_count(json, "bytes_after", weight->bytes_after);
      cli_json_count(json, "values_dropped", weight->values_dropped);
      cli_json_real(json, "largest_dropped", weight->largest_dropped);
    }
    cli_json_end_object(json);
  }
  cli_json_end_array(json);
}

static tfckpt_status sparsify_gather(cli_call *call, tfckpt_error *err) {
  tfckpt_sparsify_options how = {.inputs = cli_names(call, "inputs"),
                                 .group_init_node = cli_text(call, "group-init-node"),
                                 .threshold = cli_real(call, "threshold", TFCKPT_DEFAULT_THRESHOLD),
                                 .max_density = cli_real(call, "max-density", 1),
                                 .no_range_check = cli_flag(call, "no-range-check"),
                                 .weights = cli_selection(call)};
  how.exact = how.threshold == 0;
  if (how.max_density == 0) return cli_refuse(err, "--max-density must be above 0");
  tfckpt_rewrite_options options;
  tfckpt_rewrite_report *report;
  CLI_TRY(cli_respelled(call, "group_init_node", &how.group_init_node, err));
  CLI_TRY(cli_rewrite_options(call, &options, err));
  CLI_TRY(tfckpt_sparsify_gather(&options, &how, &report, err));
  if (cli_flag(call, "json")) {
    cli_json json = {0};
    cli_json_object(&json, NULL);
    cli_report_rewrite(&options, report, &json);
    json_weights(&json, report);
    cli_json_end_object(&json);
  } else {
    print_weights(report);
    cli_report_rewrite(&options, report, NULL);
  }
  tfckpt_rewrite_report_free(report);
  return TFCKPT_OK;
}

const cli_command cli_command_sparsify_gather = {
    .name = "sparsify-gather",
    .operands = "GRAPH -o DST",
    .max_operands = 1,
    .summary = "turn a graph's sparse weights into hash tables",
    .description =
        "Each weight that the outputs only gather from becomes a table of its rows that are not "
        "zero. GRAPH is a GraphDef, a .meta file or a TF1 SavedModel, in binary or as text, or a "
        "training folder; DST is of the same kind, in binary.",
    .groups = CLI_OPEN | CLI_FORCE | CLI_JSON,
    .options =
        (const cli_option[]){
            CLI_GRAPH_OPTIONS,
            {"inputs", "A,B", "the nodes that will be fed, unless signatures name them", CLI_LIST},
            {"threshold", "T",
             "drop a row if each magnitude in it is below T, by default 1e-5; with 0, only if all "
             "its bytes are zero",
             CLI_REAL},
            {"max-density", "D", "leave a weight dense if over this share of its rows would stay",
             CLI_REAL},
            {"include", "RE", "only the weights whose names match", CLI_LIST},
            {"exclude", "RE", "leave dense the weights whose names match", CLI_LIST},
            {"no-range-check", NULL, "give zeros, not an error, for an id that is out of range",
             CLI_FLAG},
            {"group-init-node", "NAME", "the NoOp that fills the tables; by default group_deps",
             CLI_TEXT},
            {"group_init_node", "NAME", "the same as --group-init-node", CLI_TEXT},
            {0}},
    .examples = (const cli_example[]){{"export/1 -o sparse/1", "Shrink a SavedModel"},
                                      {"graph.pb -o sparse.pb --inputs ids --outputs logits "
                                       "--input-checkpoint model.ckpt --threshold 0",
                                       "Rewrite a GraphDef, and change no result"},
                                      {0}},
    .run = sparsify_gather};
