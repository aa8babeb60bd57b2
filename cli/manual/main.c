/* Prints the man page or the bash completion, from the same table as --help. The build runs it. */
#include <string.h>

#include "program.h"

/* ---- The man page ---- */

static void put_roff(const char *text) {
  fputs("\\&", stdout); /* or a line that starts with a dot or a quote would be a request */
  for (; *text; text++) {
    switch (*text) {
      case '\\': fputs("\\e", stdout); break;
      case '-': fputs("\\-", stdout); break;
      case '\'': fputs("\\(aq", stdout); break;
      case '^': fputs("\\(ha", stdout); break;
      default: putchar(*text);
    }
  }
}

static void man_line(const char *before, const char *text) {
  fputs(before, stdout);
  put_roff(text);
  putchar('\n');
}

static void man_options(const cli_option *option) {
  for (; option->name; option++) {
    fputs(".TP\n\\fB", stdout);
    if (cli_option_letter(option)) printf("\\-%c, ", cli_option_letter(option));
    fputs("\\-\\-", stdout);
    put_roff(option->name);
    man_line(option->argument ? " \\fI" : "", option->argument ? option->argument : "");
    man_line("\\fR", option->help);
  }
}

/* A command's own options are described with it. Those that it shares are only named there. */
static void man_command(cli_call *call, const cli_command *command) {
  man_line(".SS\n", command->name);
  man_line(".B\n", cli_usage(call, command));
  printf(".PP\n%c", command->summary[0] - 'a' + 'A');
  put_roff(command->summary + 1);
  puts(".");
  if (command->description) man_line("", command->description);
  if (command->options) man_options(command->options);
  fputs(".PP\nShared options:\n", stdout);
  for (const cli_section *section = cli_sections(call, command); section->title; section++)
    for (const cli_option *option = section->options;
         option->name && section->options != command->options; option++)
      man_line("\\%\\-\\-", option->name);
  for (const cli_example *example = command->examples; example->arguments; example++) {
    man_line(".PP\n.EX\n# ", example->purpose);
    fputs("tfckpt ", stdout);
    put_roff(command->name);
    man_line(" ", example->arguments);
    puts(".EE");
  }
}

static void man_shared_options(cli_call *call) {
  const char *title = "";
  for (const cli_section *section = cli_sections(call, &(cli_command){.groups = ~0U});
       section->title; section++) {
    if (strcmp(title, section->title) != 0) man_line(".SS\n", title = section->title);
    man_options(section->options);
  }
}

static void print_man_page(cli_call *call) {
  printf(".TH TFCKPT 1 \"\" \"tfckpt %s\" \"User Commands\"\n.ad l\n", tfckpt_version());
  puts(".SH NAME\ntfckpt \\- TensorFlow checkpoints without TensorFlow");
  puts(".SH SYNOPSIS\n.nf");
  for (const cli_command *const *command = cli_commands; *command; command++)
    man_line("", cli_usage(call, *command));
  man_line(".fi\n.SH DESCRIPTION\n",
           "A path is a checkpoint's prefix, any of its files, a training or SavedModel folder, or "
           "a pattern of V1 files. The format is recognised by content. RE is a PCRE2 pattern, "
           "searched for anywhere in a name.");
  man_line(".PP\n",
           "An argument @FILE stands for the arguments in FILE: one option or operand a line, with "
           "# comments. Values there need no quotes, and a backslash is not special.");
  puts(".SH COMMANDS");
  for (const cli_command *const *command = cli_commands; *command; command++)
    man_command(call, *command);
  puts(".SH SHARED OPTIONS");
  man_shared_options(call);
  puts(
      ".SH EXIT STATUS\n.TP\n0\nSuccess.\n.TP\n1\ndiff found a difference, or verify found "
      "damage.\n.TP\n2\nAnything else.\n"
      ".SH ENVIRONMENT\n.TP\n.B NO_COLOR\nIf it is not empty, nothing is coloured.");
}

/* ---- The completion ---- */

static void print_option_names(cli_call *call, const cli_command *command, bool valued) {
  for (const cli_section *section = cli_sections(call, command); section->title; section++)
    for (const cli_option *option = section->options; option->name; option++)
      if ((option->type != CLI_FLAG) == valued) printf(" --%s", option->name);
}

static void print_completion(cli_call *call) {
  fputs(
      "# bash completion for tfckpt\n"
      "_tfckpt() {\n"
      "  local word=$2 previous=$3 flags valued words\n"
      "  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
      "  local commands='help --help --version",
      stdout);
  for (const cli_command *const *command = cli_commands; *command; command++)
    printf(" %s", (*command)->name);
  puts("'\n  case ${COMP_WORDS[1]} in");
  for (const cli_command *const *command = cli_commands; *command; command++) {
    printf("    %s)\n      flags='", (*command)->name);
    print_option_names(call, *command, false);
    fputs("'\n      valued='", stdout);
    print_option_names(call, *command, true);
    puts("' ;;");
  }
  fputs(
      "  esac\n"
      "  if ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == help ]]; then\n"
      "    words=$commands\n"
      "  elif [[ $previous == --format ]]; then\n"
      "    words='",
      stdout);
  for (tfckpt_format format = TFCKPT_FORMAT_TF_V2; format < TFCKPT_FORMAT_GRAPHDEF; format++)
    printf(" %s", tfckpt_format_name(format));
  puts(
      "'\n"
      "  elif [[ $word == -* && \"$valued \" != *\" $previous \"* ]]; then\n"
      "    words=$flags$valued\n"
      "  fi\n"
      "  mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
      "}\n"
      "complete -o default -F _tfckpt tfckpt");
}

int main(int argc, char **argv) {
  if (argc != 3 || !freopen(argv[1], "w", stdout)) return 2;
  cli_call call = {0};
  print_man_page(&call);
  bool written = !fflush(stdout) && freopen(argv[2], "w", stdout);
  if (written) print_completion(&call);
  cli_call_free(&call);
  return written && !fflush(stdout) ? 0 : 2;
}
