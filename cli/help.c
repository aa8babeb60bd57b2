/* --help. */
#include <string.h>

#include "program.h"

enum { HELP_COLUMN = 28, LINE_WIDTH = 80 };

/* Prints words from `column` on, and continues at `indent` whenever a line is full. */
static void print_wrapped(const char *text, int column, int indent) {
  while (*text) {
    int size = (int)strcspn(text, " ");
    if (column > indent && column + 1 + size >= LINE_WIDTH) {
      putchar('\n');
      column = 0;
    }
    int spaces = column < indent ? indent - column : column > 0;
    column += printf("%*s%.*s", spaces, "", size, text);
    text += size + strspn(text + size, " ");
  }
  putchar('\n');
}

static void print_title(FILE *stream, const char *title) {
  fputc('\n', stream);
  cli_putf(stream, CLI_BOLD, "%s:", title);
  fputc('\n', stream);
}

static void print_option(const cli_option *option) {
  char letter = cli_option_letter(option);
  int column =
      letter ? printf("  -%c, --%s", letter, option->name) : printf("  --%s", option->name);
  if (option->argument) column += printf(" %s", option->argument);
  if (column + 2 > HELP_COLUMN) {
    putchar('\n');
    column = 0;
  }
  print_wrapped(option->help, column, HELP_COLUMN);
}

const char *cli_usage(cli_call *call, const cli_command *command) {
  enum { ROOM = 512 };
  char *text = cli_allocate(call, ROOM + 1, 1);
  FILE *stream = fmemopen(text, ROOM, "w");
  if (!stream) return command->name;
  fprintf(stream, "tfckpt %s %s", command->name, command->operands);
  for (const cli_section *section = cli_sections(call, command); section->title; section++) {
    for (const cli_option *option = section->options; option->name; option++) {
      if (option->type != CLI_REQUIRED) continue;
      if (cli_option_letter(option))
        fprintf(stream, " -%c %s", cli_option_letter(option), option->argument);
      else
        fprintf(stream, " --%s %s", option->name, option->argument);
    }
  }
  fputs(cli_has_group(command, CLI_EDIT) ? " [EDITS] [OPTIONS]" : " [OPTIONS]", stream);
  fclose(stream);
  return text;
}

void cli_print_help(cli_call *call, const cli_command *command) {
  printf("tfckpt %s: %s\n\nUsage: %s\n", command->name, command->summary, cli_usage(call, command));
  if (command->description) {
    putchar('\n');
    print_wrapped(command->description, 0, 0);
  }
  const char *title = "";
  for (const cli_section *section = cli_sections(call, command); section->title; section++) {
    if (strcmp(title, section->title) != 0) print_title(stdout, section->title);
    title = section->title;
    for (const cli_option *option = section->options; option->name; option++) print_option(option);
  }
  print_title(stdout, "Examples");
  for (const cli_example *example = command->examples; example->arguments; example++) {
    cli_putf(stdout, CLI_DIM, "  # %s", example->purpose);
    printf("\n  tfckpt %s %s\n", command->name, example->arguments);
  }
}

void cli_print_overview(FILE *stream) {
  fputs("tfckpt: TensorFlow checkpoints without TensorFlow\n\nUsage: tfckpt COMMAND ARGUMENTS\n",
        stream);
  print_title(stream, "Commands");
  for (const cli_command *const *command = cli_commands; *command; command++)
    fprintf(stream, "  %-17s%s\n", (*command)->name, (*command)->summary);
  print_title(stream, "Examples");
  fputs(
      "  tfckpt ls training/\n"
      "  tfckpt show model.ckpt-1000 dense/kernel\n"
      "  tfckpt convert saved_model/ -o model.safetensors\n\n"
      "A path is a checkpoint's prefix, any of its files, or its folder. @FILE reads\n"
      "more arguments from a file. 'tfckpt COMMAND --help' describes a command, and\n"
      "'tfckpt --version' prints the version.\n",
      stream);
}
