#include "command.h"

static tfckpt_status extract_shard(cli_call *call, tfckpt_error *err) {
  tfckpt_part shard;
  tfckpt_source *model, *share;
  if (tfckpt_part_parse(cli_text(call, "shard"), &shard, err))
    return cli_refuse(err, "--shard takes I/N, such as 0/4, where I counts from 0 and is below N");
  CLI_TRY(cli_open(call, call->operands[0], &model, err));
  CLI_TRY(tfckpt_elasticdl_restore(model, shard.index, shard.count, &call->run, &share, err));
  return cli_write(call, cli_keep(call, share), err);
}

const cli_command cli_command_extract_shard = {
    .name = "extract-shard",
    .operands = "SRC",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "write what one ElasticDL parameter server would restore",
    .description =
        "That is the dense tensors and the rows of each embedding table that fall to server I of "
        "N, however many servers wrote SRC.",
    .groups = CLI_OPEN | CLI_WRITE | CLI_EDIT | CLI_JSON,
    .options =
        (const cli_option[]){{"shard", "I/N", "the server, counting from 0", CLI_REQUIRED}, {0}},
    .examples = (const cli_example[]){{"checkpoints/ --shard 0/8 -o server0.safetensors",
                                       "Export the first of eight servers' share"},
                                      {0}},
    .run = extract_shard};
