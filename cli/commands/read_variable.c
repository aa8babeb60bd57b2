#include "excerpt.h"
#include "listing.h"

static tfckpt_status read_variable(cli_call *call, tfckpt_error *err) {
  cli_excerpt excerpt = {.run = &call->run, .whole_strings = true};
  tfckpt_extent box[TFCKPT_MAX_RANK];
  const char *spec = call->operand_count > 2 ? call->operands[2] : NULL;
  tfckpt_open_options options = cli_open_options(call);
  options.only_for = spec ? NULL : call->operands[1];
  CLI_TRY(cli_open_with(call, call->operands[0], &options, &excerpt.source, err));
  CLI_TRY(tfckpt_find_variable(excerpt.source, call->operands[1], spec, &excerpt.tensor, box, err));
  for (size_t i = 0; i < excerpt.tensor->rank; i++)
    excerpt.axes[i] = (cli_axis){box[i].start, box[i].length, NULL, box[i].length};
  if (!cli_flag(call, "json")) return cli_excerpt_print(&excerpt, NULL, err);
  cli_json json = {0};
  cli_json_object(&json, NULL);
  cli_json_describe(&json, excerpt.tensor);
  cli_json_slice(&json, "slice", excerpt.tensor->rank, box);
  tfckpt_status st = cli_excerpt_print(&excerpt, &json, err);
  cli_json_end_object(&json);
  return st;
}

const cli_command cli_command_read_variable = {
    .name = "read-variable",
    .operands = "PATH NODE [SPEC]",
    .min_operands = 2,
    .max_operands = 3,
    .summary = "print all the values of a graph's variable",
    .description =
        "NODE is the variable's name in the graph, where w/part_0 is a part of the tensor w. SPEC "
        "is its saver's shape-and-slice spec; without one, the whole tensor is printed.",
    .groups = CLI_OPEN | CLI_JSON,
    .examples = (const cli_example[]){{"model.ckpt w/part_0 '4 1 0,2:0,1'",
                                       "Print the first part of a partitioned variable"},
                                      {0}},
    .run = read_variable};
