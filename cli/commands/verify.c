#include <inttypes.h>

#include "command.h"
#include "listing.h"

static void print_json(const cli_call *call, const char *path, const tfckpt_source *source,
                       const tfckpt_verdict *verdict) {
  cli_json json = {0};
  cli_json_object(&json, NULL);
  cli_json_text(&json, "path", path);
  cli_json_text(&json, "format", source ? tfckpt_format_name(tfckpt_source_format(source)) : NULL);
  if (cli_is_lone_part(call)) cli_json_text(&json, "part", cli_text(call, "part"));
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

static void begin_conclusion(const cli_call *call, const char *path, bool sound) {
  cli_put(stdout, sound ? CLI_GREEN : CLI_RED, cli_bytes(sound ? "ok" : "damaged"));
  cli_putf(stdout, CLI_PLAIN, ": %s: ", path);
  if (cli_is_lone_part(call))
    printf("part %" PRIu32 " of %" PRIu32 ", ", call->part->index, call->part->count);
}

static void print_damage(const cli_call *call, const char *path, const tfckpt_source *source,
                         const tfckpt_verdict *verdict) {
  size_t tensors = 0;
  for (size_t i = 0; i < verdict->damage_count; i++) {
    const tfckpt_damage *damage = &verdict->damage[i];
    tensors += damage->tensor && (!i || damage->tensor != damage[-1].tensor);
    cli_put(stdout, CLI_PLAIN, cli_bytes(damage->message));
    putchar('\n');
  }
  begin_conclusion(call, path, false);
  if (!source) {
    puts("it cannot be opened");
    return;
  }
  if (!verdict->damage->tensor) fputs("its catalogue, and ", stdout);
  printf("%zu of %s\n", tensors, cli_counted(tfckpt_tensor_count(source), "tensor").text);
}

/* `source` is NULL if the damage kept it from opening. */
static void report(cli_call *call, const tfckpt_source *source, const tfckpt_verdict *verdict) {
  const char *path =
      source ? tfckpt_source_path(source) : cli_without_secrets(call, call->operands[0]);
  call->found_fault = verdict->damage_count;
  if (cli_flag(call, "json")) {
    print_json(call, path, source, verdict);
  } else if (verdict->damage_count) {
    print_damage(call, path, source, verdict);
  } else {
    begin_conclusion(call, path, true);
    if (!cli_is_lone_part(call))
      printf("%s, ", cli_counted(tfckpt_tensor_count(source), "tensor").text);
    printf("%s%s\n", cli_size(verdict->bytes).text,
           verdict->checksummed ? "" : "; it has no checksums, so changed values would not show");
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
  CLI_TRY(tfckpt_verify_part(source, call->part, &call->run, &verdict, err));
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
    .groups = CLI_SELECT | CLI_JSON | CLI_PART,
    .examples = (const cli_example[]){{"training/", "Check the latest checkpoint of a run"},
                                      {"model.ckpt --json", "List the damage for a script"},
                                      {0}},
    .run = verify};
