#include <inttypes.h>

#include "command.h"
#include "listing.h"

static tfckpt_status new_aggregator(cli_call *call, tfckpt_aggregator **out, tfckpt_error *err) {
  tfckpt_aggregator_options options = {.weight = cli_text(call, "weight"),
                                       .selection = cli_selection(call),
                                       .wide = cli_flag(call, "wide"),
                                       .min_clients = cli_count(call, "min-clients", 0),
                                       .max_report_size = cli_count(call, "max-report-size", 0),
                                       .max_groups = cli_count(call, "max-groups", 0)};
  options.sum = cli_list(call, "sum", &options.sum_count);
  options.mean = cli_list(call, "mean", &options.mean_count);
  options.group_by = cli_split(call, cli_text(call, "group-by"), &options.group_by_count);
  return tfckpt_aggregator_new(&options, out, err);
}

static tfckpt_status expect(cli_call *call, tfckpt_aggregator *aggregator, tfckpt_error *err) {
  if (!cli_flag(call, "like")) return TFCKPT_OK;
  tfckpt_open_options options = cli_open_options(call);
  tfckpt_source *example;
  CLI_TRY(tfckpt_open(cli_text(call, "like"), &options, &example, err));
  return tfckpt_aggregator_expect(aggregator, cli_keep(call, example), err);
}

/* `written` is NULL after a failure, and the counts are told even then. */
static void report(cli_call *call, tfckpt_aggregate_counts counts, tfckpt_source *written,
                   const tfckpt_write_options *options) {
  if (cli_flag(call, "json")) {
    cli_json json = {0};
    cli_json_object(&json, NULL);
    cli_json_count(&json, "counted", counts.counted);
    cli_json_count(&json, "skipped", counts.skipped);
    cli_json_text(&json, "path", written ? cli_text(call, "output") : NULL);
    if (written) cli_json_text(&json, "format", tfckpt_format_name(options->format));
    cli_json_bool(&json, "written", written && !options->dry_run);
    if (written) cli_json_tensors(&json, written);
    cli_json_end_object(&json);
    return;
  }
  cli_erase_progress();
  printf("counted %" PRIu64 " report%s", counts.counted, counts.counted == 1 ? "" : "s");
  if (counts.skipped) printf(", skipped %" PRIu64, counts.skipped);
  printf("\n");
  fflush(stdout);
  if (written) cli_report_written(call, written, options);
}

static tfckpt_status add_and_write(cli_call *call, tfckpt_aggregator *aggregator,
                                   tfckpt_error *err) {
  tfckpt_write_options write;
  CLI_TRY(cli_write_options(call, &write, err));
  CLI_TRY(expect(call, aggregator, err));
  tfckpt_report *reports = cli_allocate(call, call->operand_count, sizeof *reports);
  for (size_t i = 0; i < call->operand_count; i++) reports[i].path = call->operands[i];
  tfckpt_aggregate_options options = {.skip_bad = cli_flag(call, "skip-bad"),
                                      .output = cli_text(call, "output"),
                                      .open = cli_open_options(call)};
  tfckpt_aggregate_counts counts;
  tfckpt_source *written = NULL;
  tfckpt_status st = tfckpt_aggregate(aggregator, reports, call->operand_count, &options,
                                      cli_flag(call, "partial"), &write, &counts, &written, err);
  report(call, counts, written, &write);
  tfckpt_close(written);
  return st;
}

static tfckpt_status aggregate(cli_call *call, tfckpt_error *err) {
  tfckpt_aggregator *aggregator;
  CLI_TRY(new_aggregator(call, &aggregator, err));
  tfckpt_status st = add_and_write(call, aggregator, err);
  tfckpt_aggregator_free(aggregator);
  return st;
}

static const cli_option OPTIONS[] = {
    {"sum", "RE", "add up the tensors that match", CLI_LIST},
    {"mean", "RE", "average the float tensors that match", CLI_LIST},
    {"weight", "NAME", "weigh each report's share of the means by this tensor", CLI_TEXT},
    {"group-by", "KEY,KEY", "add up the rows of the summed vectors by these key vectors", CLI_TEXT},
    {"wide", NULL, "give results as int64, uint64 or float64", CLI_FLAG},
    {"min-clients", "N", "fail if fewer reports are counted (default 1)", CLI_POSITIVE},
    {"skip-bad", NULL, "leave out bad reports, and say why, rather than stop", CLI_FLAG},
    {"like", "PATH", "expect the names, dtypes and shapes of this checkpoint", CLI_TEXT},
    {"partial", NULL, "write a state that a later run takes as an input, not the result", CLI_FLAG},
    {"max-report-size", "SIZE", "reject a report whose tensors take more (default 2GiB)", CLI_SIZE},
    {"max-groups", "N", "reject a report that would make more groups (default 10000000)",
     CLI_POSITIVE},
    {0}};

const cli_command cli_command_aggregate = {
    .name = "aggregate",
    .operands = "REPORT...",
    .min_operands = 1,
    .max_operands = CLI_ANY,
    .summary = "sum or average the reports of federated clients",
    .description =
        "A REPORT is a checkpoint in any format, a folder of them, or a state written with "
        "--partial. Every tensor must be matched by an option, or excluded. A report with a NaN or "
        "an infinity, a weight that is not positive, or other tensors than the rest is bad.",
    .groups = CLI_OPEN | CLI_SELECT | CLI_WRITE | CLI_JSON | CLI_PART,
    .options = OPTIONS,
    .examples =
        (const cli_example[]){
            {"reports/ -o update.ckpt --mean . --weight examples",
             "Average model updates by each client's count of examples"},
            {"reports/ -o totals.fcv1 --group-by city,day --sum .", "Add up columns by key"},
            {"east.state west.state -o update.ckpt", "Finish what two runs wrote with --partial"},
            {0}},
    .run = aggregate};
