#include "command.h"

static tfckpt_status convert(cli_call *call, tfckpt_error *err) {
  tfckpt_source *source;
  CLI_TRY(cli_open(call, call->operands[0], &source, err));
  return cli_write(call, source, err);
}

const cli_command cli_command_convert = {
    .name = "convert",
    .operands = "SRC",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "write a checkpoint in any format, with any edits",
    .description =
        "Streams SRC to DST, checking every checksum. DST appears only when all of it is written, "
        "and may be SRC itself. RE is a PCRE2 pattern, searched for in the names that SRC has; "
        "renames come last, in the order given. An edit that matches nothing is an error.",
    .groups = CLI_OPEN | CLI_WRITE | CLI_EDIT | CLI_JSON | CLI_PART,
    .examples =
        (const cli_example[]){
            {"training/ -o model.safetensors", "Export the latest checkpoint of a training run"},
            {"model.ckpt -o small.safetensors --drop-optimizer --cast bf16",
             "Keep the weights alone, at half the size"},
            {"model.ckpt -o new.ckpt --rename '^encoder/=backbone/' --dry-run",
             "See what a rename would do"},
            {"model.ckpt -o model.safetensors @rules.txt", "Take the edits from a file"},
            {0}},
    .run = convert};
