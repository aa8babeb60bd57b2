#include "graph.h"

static tfckpt_status freeze(cli_call *call, tfckpt_error *err) {
  tfckpt_rewrite_options options;
  tfckpt_rewrite_report *report;
  CLI_TRY(cli_rewrite_options(call, &options, err));
  CLI_TRY(tfckpt_freeze(&options, &report, err));
  if (cli_flag(call, "json")) {
    cli_json json = {0};
    cli_json_object(&json, NULL);
    cli_report_rewrite(&options, report, &json);
    cli_json_count(&json, "variables_frozen", report->variables_frozen);
    cli_json_end_object(&json);
  } else {
    cli_say("froze %s", cli_counted(report->variables_frozen, "variable").text);
    cli_report_rewrite(&options, report, NULL);
  }
  tfckpt_rewrite_report_free(report);
  return TFCKPT_OK;
}

const cli_command cli_command_freeze = {
    .name = "freeze",
    .operands = "GRAPH -o DST",
    .max_operands = 1,
    .summary = "make a graph's variables constants",
    .description =
        "Writes one GraphDef with all that the outputs need. GRAPH is a GraphDef, a .meta file or "
        "a TF1 SavedModel, in binary or as text, or a training folder.",
    .groups = CLI_OPEN | CLI_FORCE | CLI_JSON,
    .options = (const cli_option[]){CLI_GRAPH_OPTIONS, {0}},
    .examples = (const cli_example[]){{"training/ -o frozen.pb --outputs logits",
                                       "Freeze the latest checkpoint into its own graph"},
                                      {"graph.pbtxt -o frozen.pb --outputs logits "
                                       "--input-checkpoint model.ckpt-900",
                                       "Freeze a checkpoint into another graph"},
                                      {0}},
    .run = freeze};
