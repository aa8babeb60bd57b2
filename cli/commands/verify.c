#include "command.h"
#include "listing.h"

static void print_json(const char *path, const tfckpt_source *source,
                       const tfckpt_verdict *verdict) {
  cli_json json = {0};
  cli_json_object(&json, NULL);
  cli_json_text(&json, "path", path);
  cli_json_text(&json, "format", source ? tfckpt_format_name(tfckpt_source_format(source)) : NULL);
  cli_json_bool(&json, "ok", !verdict->damage_count);
  cli_json_bool(&json, "checksummed", verdict->checksummed);
  cli_json_count(&json, "tensors", source ? tfckpt_tensor_count(source) : 0);
  cli_json_count(&json, "bytes", verdict->bytes);
  cli_json_array(&json, "damage");
  for (size_t i = 0; i < verdict->damage_count; i++) {
    const tfckpt_damage *damage = &verdict->damage[i];
    cli_json_object(&json, NULL);
    if (damage->tensor)
      cli_json_bytes(&json, "name", cli_name(damage->tensor));
    else
      cli_json_text(&json, "name", NULL);
    cli_json_slice(&json, "slice", damage->tensor ? damage->tensor->rank : 0, damage->slice);
    cli_json_text(&json, "message", damage->message);
    cli_json_end_object(&json);
  }
  cli_json_end_array(&json);
  cli_json_end_object(&json);
}

static void print_damage(const char *path, const tfckpt_source *source,
                         const tfckpt_verdict *verdict) {
  size_t tensors = 0;
  for (size_t i = 0; i < verdict->damage_count; i++) {
    const tfckpt_damage *damage = &verdict->damage[i];
    tensors += damage->tensor && (!i || damage->tensor != damage[-1].tensor);
    cli_put(stdout, CLI_PLAIN, cli_bytes(damage->message));
    putchar('\n');
  }
  cli_put(stdout, CLI_RED, cli_bytes("damaged"));
  cli_putf(stdout, CLI_PLAIN, ": %s: ", path);
  if (!source) {
    puts("it cannot be opened");
    return;
  }
  if (!verdict->damage->tensor) fputs("its catalogue, and ", stdout);
  printf("%zu of %s\n", tensors, cli_counted(tfckpt_tensor_count(source), "tensor").text);
}

/* `source` is NULL if the damage kept it from opening. */
static void report(cli_call *call, const tfckpt_source *source, const tfckpt_verdict *verdict) {
  const char *path = source ? tfckpt_source_path(source) : call->operands[0];
  call->found_fault = verdict->damage_count;
  if (cli_flag(call, "json")) {
    print_json(path, source, verdict);
  } else if (verdict->damage_count) {
    print_damage(path, source, verdict);
  } else {
    cli_put(stdout, CLI_GREEN, cli_bytes("ok"));
    cli_putf(stdout, CLI_PLAIN, ": %s: %s, %s%s", path,
             cli_counted(tfckpt_tensor_count(source), "tensor").text, cli_size(verdict->bytes).text,
             verdict->checksummed ? "" : "; it has no checksums, so changed values would not show");
    putchar('\n');
  }
}

static tfckpt_status verify(cli_call *call, tfckpt_error *err) {
  tfckpt_open_options options = cli_open_options(call);
  options.salvage = true;
  tfckpt_source *source;
  tfckpt_status st = cli_open_with(call, call->operands[0], &options, &source, err);
  if (st == TFCKPT_CORRUPT) {
    tfckpt_damage damage = {.code = st, .message = err->message};
    report(call, NULL, &(tfckpt_verdict){.damage = &damage, .damage_count = 1});
    return TFCKPT_OK;
  }
  if (st) return st;
  tfckpt_verdict *verdict;
  CLI_TRY(tfckpt_verify(source, &call->run, &verdict, err));
  report(call, source, verdict);
  tfckpt_verdict_free(verdict);
  return TFCKPT_OK;
}

const cli_command cli_command_verify = {
    .name = "verify",
    .operands = "PATH",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "check every checksum, size, overlap and hole",
    .description =
        "Reads all of the checkpoint and lists all the damage, not only the first. The exit status "
        "is 1 if there is any. 'tfckpt convert --skip-damaged' rescues what is intact.",
    .groups = CLI_SELECT | CLI_JSON,
    .examples = (const cli_example[]){{"training/", "Check the latest checkpoint of a run"},
                                      {"model.ckpt --json", "List the damage for a script"},
                                      {0}},
    .run = verify};
