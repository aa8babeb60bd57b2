/* Opening and writing checkpoints as the shared options say. */
#include <inttypes.h>

#include "listing.h"
#include "program.h"

tfckpt_open_options cli_open_options(cli_call *call) {
  return (tfckpt_open_options){.no_verify = cli_flag(call, "no-verify"),
                               .salvage = tfckpt_edits_salvage(call->edits),
                               .run = &call->run};
}

tfckpt_selection cli_selection(cli_call *call) {
  tfckpt_selection selection;
  selection.include = cli_list(call, "include", &selection.include_count);
  selection.exclude = cli_list(call, "exclude", &selection.exclude_count);
  return selection;
}

tfckpt_status cli_select(cli_call *call, tfckpt_source *source, tfckpt_source **out,
                         tfckpt_error *err) {
  *out = source;
  if (!cli_flag(call, "include") && !cli_flag(call, "exclude")) return TFCKPT_OK;
  tfckpt_selection selection = cli_selection(call);
  CLI_TRY(tfckpt_select(source, &selection, out, err));
  cli_keep(call, *out);
  return TFCKPT_OK;
}

tfckpt_status cli_open_with(cli_call *call, const char *path, const tfckpt_open_options *options,
                            tfckpt_source **out, tfckpt_error *err) {
  CLI_TRY(tfckpt_open(path, options, out, err));
  cli_keep(call, *out);
  return cli_has_group(call->command, CLI_SELECT) ? cli_select(call, *out, out, err) : TFCKPT_OK;
}

tfckpt_status cli_open(cli_call *call, const char *path, tfckpt_source **out, tfckpt_error *err) {
  tfckpt_open_options options = cli_open_options(call);
  return cli_open_with(call, path, &options, out, err);
}

tfckpt_status cli_open_all(cli_call *call, cli_opener *open, const char *const *paths,
                           size_t path_count, cli_sources *out, tfckpt_error *err) {
  tfckpt_open_options options = cli_open_options(call);
  tfckpt_source **opened;
  CLI_TRY(open(paths, path_count, &options, &opened, &out->count, err));
  out->items = cli_allocate(call, out->count, sizeof(tfckpt_source *));
  for (size_t i = 0; i < out->count; i++) out->items[i] = cli_keep(call, opened[i]);
  tfckpt_free(opened);
  return TFCKPT_OK;
}

tfckpt_status cli_write_options(cli_call *call, tfckpt_write_options *out, tfckpt_error *err) {
  *out = (tfckpt_write_options){.overwrite = cli_flag(call, "force"),
                                .dry_run = cli_flag(call, "dry-run"),
                                .set_latest = cli_flag(call, "set-latest"),
                                .shards = (uint32_t)cli_count(call, "shards", 0),
                                .max_shard_size = cli_count(call, "max-shard-size", 0),
                                .layout = cli_text(call, "layout"),
                                .part = call->part,
                                .run = &call->run};
  const char *format = cli_text(call, "format");
  if (format) CLI_TRY(tfckpt_format_parse(format, &out->format, err));
  return tfckpt_target_format(cli_text(call, "output"), out->format, &out->format, err);
}

/* `plan` may be NULL. */
static void report(cli_call *call, tfckpt_source *written, const tfckpt_write_options *options,
                   const cli_plan *plan) {
  const char *path = cli_text(call, "output"), *format = tfckpt_format_name(options->format);
  if (cli_flag(call, "json")) {
    cli_json json = {0};
    cli_json_object(&json, NULL);
    cli_json_text(&json, "path", path);
    cli_json_text(&json, "format", format);
    cli_json_bool(&json, "written", !options->dry_run);
    if (cli_is_lone_part(call)) cli_json_text(&json, "part", cli_text(call, "part"));
    cli_json_tensors(&json, written);
    if (plan) cli_json_plan(&json, plan);
    cli_json_end_object(&json);
    return;
  }
  if (options->dry_run && plan) cli_list_plan(plan);
  if (options->dry_run && !plan) cli_list_tensors(written);
  const char *verb = options->dry_run ? "would write" : "wrote";
  if (cli_is_lone_part(call))
    cli_say("%s part %" PRIu32 " of %" PRIu32 " of %s; join with: tfckpt merge %s -o %s --move",
            verb, call->part->index, call->part->count, path, path, path);
  else
    cli_say("%s %s (%s): %s, %s", verb, path, format,
            cli_counted(tfckpt_tensor_count(written), "tensor").text,
            cli_size(cli_total_bytes(written)).text);
}

void cli_report_written(cli_call *call, tfckpt_source *written,
                        const tfckpt_write_options *options) {
  report(call, written, options, NULL);
}

tfckpt_status cli_write(cli_call *call, tfckpt_source *source, tfckpt_error *err) {
  tfckpt_write_options options;
  CLI_TRY(cli_write_options(call, &options, err));
  tfckpt_source *edited;
  cli_plan plan;
  bool planned = options.dry_run || cli_flag(call, "json");
  CLI_TRY(planned ? tfckpt_edit_with_plan(source, call->edits, options.format, &call->run, &edited,
                                          &plan.changes, &plan.count, err)
                  : tfckpt_edit(source, call->edits, options.format, &call->run, &edited, err));
  cli_keep(call, edited);
  CLI_TRY(tfckpt_write(edited, cli_text(call, "output"), &options, err));
  report(call, edited, &options, planned ? &plan : NULL);
  return TFCKPT_OK;
}
