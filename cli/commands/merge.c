#include "command.h"

static bool has_edits(const cli_call *call) {
  size_t count;
  const tfckpt_edit_kind *kinds = tfckpt_edit_kinds(&count);
  for (size_t i = 0; i < count; i++)
    if (cli_flag(call, kinds[i].name)) return true;
  return false;
}

static tfckpt_status open_inputs(cli_call *call, tfckpt_source ***out, size_t *count,
                                 tfckpt_error *err) {
  tfckpt_open_options options = cli_open_options(call);
  tfckpt_source **opened;
  CLI_TRY(
      tfckpt_open_for_merge(call->operands, call->operand_count, &options, &opened, count, err));
  *out = cli_allocate(call, *count, sizeof(tfckpt_source *));
  for (size_t i = 0; i < *count; i++) (*out)[i] = cli_keep(call, opened[i]);
  tfckpt_free(opened);
  return TFCKPT_OK;
}

static tfckpt_status merge(cli_call *call, tfckpt_error *err) {
  bool move = cli_flag(call, "move");
  if (move && has_edits(call))
    return cli_refuse(err, "--move keeps the data files as they are, so it takes no edits");
  tfckpt_source **sources, *all;
  size_t count;
  CLI_TRY(open_inputs(call, &sources, &count, err));
  CLI_TRY(tfckpt_union(sources, count, &all, err));
  cli_keep(call, all);
  if (!move) return cli_write(call, all, err);
  tfckpt_write_options options;
  CLI_TRY(cli_write_options(call, &options, err));
  CLI_TRY(tfckpt_merge_move(sources, count, cli_text(call, "output"), &options, err));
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
