#include "graph.h"

#include <string.h>

tfckpt_names cli_names(cli_call *call, const char *option) {
  size_t count, room = 0;
  const char *const *lists = cli_list(call, option, &count);
  for (size_t i = 0; i < count; i++) room += strlen(lists[i]) + 1;
  const char **items = cli_allocate(call, room, sizeof(char *));
  tfckpt_names names = {items, 0};
  for (size_t i = 0, length; i < count; i++) {
    const char *const *parts = cli_split(call, lists[i], &length);
    for (size_t j = 0; j < length; j++)
      if (*parts[j]) items[names.count++] = parts[j];
  }
  return names;
}

tfckpt_status cli_respelled(const cli_call *call, const char *option, const char **value,
                            tfckpt_error *err) {
  const char *other = cli_text(call, option);
  if (other && *value && strcmp(other, *value) != 0)
    return cli_refuse(err, "--%s is given twice, as '%s' and '%s'", option, *value, other);
  if (other) *value = other;
  return TFCKPT_OK;
}

tfckpt_status cli_rewrite_options(cli_call *call, tfckpt_rewrite_options *out, tfckpt_error *err) {
  tfckpt_open_options *open = cli_allocate(call, 1, sizeof *open);
  const char *checkpoint = cli_text(call, "input-checkpoint");
  *open = cli_open_options(call);
  *out = (tfckpt_rewrite_options){.path = call->operand_count ? call->operands[0] : NULL,
                                  .tags = cli_names(call, "tags"),
                                  .outputs = cli_names(call, "outputs"),
                                  .target = cli_text(call, "output"),
                                  .overwrite = cli_flag(call, "force"),
                                  .dry_run = cli_flag(call, "dry-run"),
                                  .clear_devices = cli_flag(call, "clear-devices"),
                                  .open = open,
                                  .run = &call->run};
  CLI_TRY(cli_respelled(call, "in_graph", &out->path, err));
  CLI_TRY(cli_respelled(call, "out_graph", &out->target, err));
  CLI_TRY(cli_respelled(call, "input_checkpoint", &checkpoint, err));
  if (!out->path) return cli_refuse(err, "%s needs GRAPH", call->command->name);
  if (!out->target && !out->dry_run)
    return cli_refuse(err, "%s needs --output DST", call->command->name);
  return checkpoint ? cli_open(call, checkpoint, &out->checkpoint, err) : TFCKPT_OK;
}

void cli_report_rewrite(const tfckpt_rewrite_options *options, const tfckpt_rewrite_report *report,
                        cli_json *json) {
  const char *kind = tfckpt_graph_kind_name(report->kind);
  if (json) {
    cli_json_text(json, "path", options->target);
    cli_json_text(json, "kind", kind);
    cli_json_bool(json, "written", !options->dry_run);
    cli_json_count(json, "bytes", report->size);
    cli_json_count(json, "nodes_before", report->nodes_before);
    cli_json_count(json, "nodes_after", report->nodes_after);
    cli_json_text(json, "init_node", report->init_node);
    return;
  }
  cli_say("%s %s (%s): %s, a graph of %s", options->dry_run ? "would write" : "wrote",
          options->target ? options->target : "it", kind,
          cli_counted(report->nodes_after, "node").text, cli_size(report->size).text);
  if (report->init_node && report->kind != TFCKPT_SAVED_MODEL)
    cli_note("run the node '%s'%s once before the outputs, to fill the tables", report->init_node,
             report->kind == TFCKPT_META_GRAPH ? ", or tables_initializer()," : "");
}
