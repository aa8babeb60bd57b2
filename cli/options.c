/* The options that commands share. */
#include <string.h>

#include "program.h"

static const cli_option output_options[] = {{"output", "DST", "where to write", CLI_REQUIRED}, {0}};

static const cli_option force_options[] = {
    {"force", NULL, "replace the target if it exists", CLI_FLAG}, {0}};

static const cli_option write_options[] = {
    {"format", "FORMAT",
     "tf-v2, tf-v1, safetensors, npz, elasticdl or fcv1; by default the suffix of DST decides, "
     "or else it is tf-v2",
     CLI_TEXT},
    {"shards", "N", "write N data files", CLI_POSITIVE},
    {"max-shard-size", "SIZE", "write data files of at most SIZE, such as 5GB", CLI_SIZE},
    {"layout", "NAME", "the variety of the format, where it has several", CLI_TEXT},
    {"set-latest", NULL, "record DST in its folder's 'checkpoint' state file", CLI_FLAG},
    {"dry-run", NULL, "print the plan, and write nothing", CLI_FLAG},
    {0}};

static const cli_option select_options[] = {
    {"include", "RE", "only the tensors whose names match", CLI_LIST},
    {"exclude", "RE", "leave out the tensors whose names match", CLI_LIST},
    {0}};

static const cli_option part_options[] = {
    {"part", "I/N", "do only share I of N, counting from 0, while other processes do the rest",
     CLI_TEXT},
    {0}};

static const cli_option json_options[] = {{"json", NULL, "print JSON", CLI_FLAG}, {0}};

static const cli_option open_options[] = {
    {"no-verify", NULL, "skip the checksums of tensor data", CLI_FLAG}, {0}};

static const cli_option common_options[] = {
    {"threads", "N", "use at most N threads; by default, one for each CPU", CLI_COUNT},
    {"quiet", NULL, "print no notes and no progress", CLI_FLAG},
    {"help", NULL, "describe the command", CLI_FLAG},
    {0}};

static const cli_option *edit_options(cli_call *call) {
  size_t count;
  const tfckpt_edit_kind *kinds = tfckpt_edit_kinds(&count);
  cli_option *options = cli_allocate(call, count + 1, sizeof *options);
  for (size_t i = 0; i < count; i++)
    options[i] = (cli_option){kinds[i].name, kinds[i].argument, kinds[i].help,
                              kinds[i].argument ? CLI_LIST : CLI_FLAG};
  return options;
}

bool cli_has_group(const cli_command *command, unsigned group) {
  return (command->groups & group) == group;
}

const cli_section *cli_sections(cli_call *call, const cli_command *command) {
  const cli_section all[] = {
      {"Options", command->options, 0},       {"Options", select_options, CLI_SELECT},
      {"Output", output_options, CLI_OUTPUT}, {"Output", force_options, CLI_FORCE},
      {"Output", write_options, CLI_WRITE},   {"Edits", edit_options(call), CLI_EDIT},
      {"General", json_options, CLI_JSON},    {"General", open_options, CLI_OPEN},
      {"General", part_options, CLI_PART},    {"General", common_options, 0}};
  size_t count = sizeof all / sizeof *all, kept = 0;
  cli_section *sections = cli_allocate(call, count + 1, sizeof *sections);
  for (size_t i = 0; i < count; i++)
    if (all[i].options && cli_has_group(command, all[i].group)) sections[kept++] = all[i];
  return sections;
}

char cli_option_letter(const cli_option *option) {
  static const char *const abbreviated[] = {"output", "force", "quiet", "help"};
  for (size_t i = 0; i < sizeof abbreviated / sizeof *abbreviated; i++)
    if (!strcmp(option->name, abbreviated[i])) return option->name[0];
  return 0;
}
