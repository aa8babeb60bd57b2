#include <stdlib.h>

#include "command.h"

static tfckpt_status parse_weights(cli_call *call, tfckpt_average_options *options,
                                   tfckpt_error *err) {
  const char *text = cli_text(call, "weights");
  if (!text) return TFCKPT_OK;
  const char *const *items = cli_split(call, text, &options->weight_count);
  double *weights = cli_allocate(call, options->weight_count, sizeof *weights);
  options->weights = weights;
  bool valid = options->weight_count;
  for (size_t i = 0; valid && i < options->weight_count; i++) {
    char *end;
    weights[i] = strtod(items[i], &end);
    valid = end != items[i] && !*end;
  }
  return valid ? TFCKPT_OK
               : cli_refuse(err, "--weights takes numbers such as 1,2,1, not '%s'", text);
}

static tfckpt_status open_last(cli_call *call, cli_sources *out, tfckpt_error *err) {
  if (call->operand_count != 1) return cli_refuse(err, "--last takes one training folder");
  tfckpt_open_options options = cli_open_options(call);
  size_t count = cli_count(call, "last", 0);
  char **paths;
  CLI_TRY(tfckpt_last_checkpoints(call->operands[0], count, &options, &paths, err));
  tfckpt_status st =
      cli_open_all(call, tfckpt_open_for_average, (const char *const *)paths, count, out, err);
  if (!st)
    cli_note("averaging from %s to %s", tfckpt_source_path(out->items[0]),
             tfckpt_source_path(out->items[out->count - 1]));
  tfckpt_free((void *)paths);
  return st;
}

static tfckpt_status open_named(cli_call *call, cli_sources *out, tfckpt_error *err) {
  CLI_TRY(
      cli_open_all(call, tfckpt_open_for_average, call->operands, call->operand_count, out, err));
  if (out->count > 1) return TFCKPT_OK;
  return cli_refuse(err, "name at least two checkpoints, or a training folder and --last N");
}

static tfckpt_status average(cli_call *call, tfckpt_error *err) {
  tfckpt_average_options options = {.run = &call->run};
  cli_sources inputs = {0};
  tfckpt_source *mean;
  CLI_TRY(parse_weights(call, &options, err));
  CLI_TRY((cli_flag(call, "last") ? open_last : open_named)(call, &inputs, err));
  CLI_TRY(tfckpt_average(inputs.items, inputs.count, &options, &mean, err));
  return cli_write(call, cli_keep(call, mean), err);
}

const cli_command cli_command_average = {
    .name = "average",
    .operands = "SRC...",
    .min_operands = 1,
    .max_operands = CLI_ANY,
    .summary = "write the mean of several checkpoints",
    .description =
        "Floats are summed in float64 and rounded once to their own dtype. Other tensors, the "
        "slices and the object graph come from the last input. The inputs must agree in names, "
        "shapes, dtypes and the keys of tables. Edits apply to the mean.",
    .groups = CLI_OPEN | CLI_WRITE | CLI_EDIT | CLI_JSON | CLI_PART,
    .options =
        (const cli_option[]){
            {"last", "N", "take the newest N checkpoints of a training folder", CLI_POSITIVE},
            {"weights", "1,2,1", "a weight for each input, oldest first with --last", CLI_TEXT},
            {0}},
    .examples =
        (const cli_example[]){
            {"training/ --last 5 -o mean.ckpt", "Average the end of a training run"},
            {"a.ckpt b.ckpt --weights 3,1 -o blend.safetensors", "Blend two models"},
            {0}},
    .run = average};
