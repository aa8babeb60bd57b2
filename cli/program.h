/* The parts of the framework that commands do not see. */
#ifndef CLI_PROGRAM_H
#define CLI_PROGRAM_H

#include "command.h"

/* Ends with NULL. The build makes it from the files in commands/. */
extern const cli_command *const cli_commands[];

/* Runs a command line, and returns the exit status. `team` is NULL, or this process's place among
 * several that run the same line; all but the first of them print only errors. */
int cli_main(int argc, char **argv, const tfckpt_part *team);

/* ---- call.c ---- */

void cli_add_operand(cli_call *call, const char *operand);
void cli_add_given(cli_call *call, cli_given given);
void cli_call_free(cli_call *call);

/* ---- values.c ---- */

/* Whether `value` is of the option's type. */
tfckpt_status cli_check_value(const cli_option *option, const char *value, tfckpt_error *err);

/* ---- options.c ---- */

typedef struct cli_section {
  const char *title;
  const cli_option *options; /* ends with {0} */
  unsigned group;            /* 0 for a command's own options, and for those of every command */
} cli_section;

/* All the options of a command. The list ends with {0}. */
const cli_section *cli_sections(cli_call *call, const cli_command *command);

bool cli_has_group(const cli_command *command, unsigned group);

/* The one-letter form of an option, or 0. */
char cli_option_letter(const cli_option *option);

/* ---- arguments.c ---- */

/* Fills `call`, whose command is set, from the arguments after the command's name. */
tfckpt_status cli_parse(cli_call *call, size_t count, char *const *arguments, tfckpt_error *err);

/* ---- guess.c ---- */

/* Finds the known word that a mistyped one most resembles. */
typedef struct cli_guess {
  const char *typed;
  const char *best; /* NULL while none is near */
  size_t distance;
} cli_guess;

void cli_guess_consider(cli_guess *guess, const char *known);

/* ---- argument_file.c ---- */

/* A line of an @FILE: an option and its value, if any, or an operand alone. */
typedef struct cli_line {
  const char *word, *value;
  size_t number;
} cli_line;

tfckpt_status cli_read_argument_file(cli_call *call, const char *path, cli_line **lines,
                                     size_t *count, tfckpt_error *err);

/* ---- help.c ---- */

void cli_print_overview(FILE *stream);
void cli_print_help(cli_call *call, const cli_command *command);
const char *cli_usage(cli_call *call, const cli_command *command);

/* ---- signals.c ---- */

/* With `cancel`, a signal to stop only makes cli_interrupted true, so that files get cleaned up. */
void cli_catch_signals(bool cancel);
bool cli_interrupted(void);

/* Ends the program by the signal that it caught, if any, so that the shell's script stops too. */
void cli_resume_signal(void);

#endif
