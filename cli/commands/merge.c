#include "command.h"

static bool has_edits(const cli_call *call) {
  size_t count;
  const tfckpt_edit_kind *kinds = tfckpt_edit_kinds(&count);
  for (size_t i = 0; i < count; i++)
    if (cli_flag(call, kinds[i].name)) return true;
  return false;
}

static tfckpt_status merge(cli_call *call, tfckpt_error *err) {
  bool move = cli_flag(call, "move");
  if (move && has_edits(call))
    return cli_refuse(err, "--move keeps the data files as they are, so it takes no edits");
  cli_sources inputs;
  tfckpt_source *all;
  CLI_TRY(
      cli_open_all(call, tfckpt_open_for_merge, call->operands, call->operand_count, &inputs, err));
  CLI_TRY(tfckpt_union(inputs.items, inputs.count, &all, err));
  cli_keep(call, all);
  if (!move) return cli_write(call, all, err);
  tfckpt_write_options options;
  CLI_TRY(cli_write_options(call, &options, err));
  CLI_TRY(tfckpt_merge_move(inputs.items, inputs.count, cli_text(call, "output"), &options, err));
  cli_report_written(call, all, &options);
  return TFCKPT_OK;
}

const cli_command cli_command_merge = {
    .name = "merge",
    .operands = "SRC...",
    .min_operands = 1,
    .max_operands = CLI_ANY,
    .summary = "join the tensors and slices of several checkpoints",
    .description =
        "A tensor or an element that two inputs hold is an error. Edits apply to the union. A SRC "
        "that was written with --part stands for all of its parts.",
    .groups = CLI_OPEN | CLI_WRITE | CLI_EDIT | CLI_JSON,
    .options = (const cli_option[]){{"move", NULL,
                                     "join tf-v2 inputs by moving their data files, with no "
                                     "copying; the inputs are removed",
                                     CLI_FLAG},
                                    {0}},
    .examples = (const cli_example[]){{"encoder.ckpt head.safetensors -o model.ckpt",
                                       "Put two parts of a model together"},
                                      {"parts/*.index -o model.ckpt --move",
                                       "Join what several workers saved, without copying"},
                                      {0}},
    .run = merge};
