/* What a command is, and what it can call.
 *
 * To add the command `count-rows`, create commands/count_rows.c. The build finds it, and it appears
 * in --help, the man page and the shell completion:
 *
 *     #include "command.h"
 *
 *     static tfckpt_status count_rows(cli_call *call, tfckpt_error *err) {
 *       tfckpt_source *source;
 *       CLI_TRY(cli_open(call, call->operands[0], &source, err));
 *       ... print with terminal.h, table.h or json.h ...
 *       return TFCKPT_OK;
 *     }
 *
 *     const cli_command cli_command_count_rows = {
 *         .name = "count-rows",
 *         .operands = "PATH", .min_operands = 1, .max_operands = 1,
 *         .summary = "count the rows of each tensor",
 *         .groups = CLI_OPEN | CLI_SELECT | CLI_JSON,
 *         .options = (const cli_option[]){{"axis", "N", "count along N", CLI_COUNT}, {0}},
 *         .examples = (const cli_example[]){{"model.ckpt --axis 1", "Count columns"}, {0}},
 *         .run = count_rows};
 *
 * Return a failure rather than print it; the exit status is then 2. Give `&call->run` to every
 * library call, which brings --threads, notes, the progress bar and Ctrl-C. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include <tfckpt.h>

#include "terminal.h"

#define CLI_TRY(call)               \
  do {                              \
    tfckpt_status status_ = (call); \
    if (status_) return status_;    \
  } while (0)

/* ---- Declaring a command ---- */

/* The parser checks each value against its option's type. */
typedef enum cli_type {
  CLI_FLAG, /* takes no value */
  CLI_TEXT,
  CLI_REQUIRED, /* text that must be given */
  CLI_LIST,     /* text, any number of times */
  CLI_COUNT,    /* a whole number, 0 or more */
  CLI_POSITIVE, /* a whole number from 1 to INT32_MAX */
  CLI_SIZE,     /* a count of bytes, such as "5GB" */
  CLI_REAL      /* a finite number */
} cli_type;

typedef struct cli_option {
  const char *name;     /* without the dashes */
  const char *argument; /* its name in the help, "DST" for a target; NULL for a flag */
  const char *help;
  cli_type type;
} cli_option;

/* Options that commands share. Every command has --threads, --quiet and --help. */
typedef enum cli_group {
  CLI_OPEN = 1 << 0,   /* --no-verify */
  CLI_SELECT = 1 << 1, /* --include, --exclude; not with CLI_EDIT, which has its own */
  CLI_JSON = 1 << 2,   /* --json */
  /* --force. A command that makes files must have it: Ctrl-C then cancels through `call->run`,
   * where it would end any other command at once. */
  CLI_FORCE = 1 << 3,
  CLI_OUTPUT = 1 << 4 | CLI_FORCE, /* a required -o DST */
  /* --format, --shards, --max-shard-size, --layout, --set-latest, --dry-run */
  CLI_WRITE = 1 << 5 | CLI_OUTPUT,
  CLI_EDIT = 1 << 6, /* every edit that the library has */
  CLI_PART = 1 << 7  /* --part; the command can also be run by a team of processes */
} cli_group;

typedef struct cli_example {
  const char *arguments; /* what follows the command's name */
  const char *purpose;
} cli_example;

typedef struct cli_call cli_call;

#define CLI_ANY SIZE_MAX

typedef struct cli_command {
  const char *name;
  const char *operands;              /* for the usage line, which adds the required options */
  size_t min_operands, max_operands; /* CLI_ANY for no limit */
  const char *summary;               /* half a line, in lower case */
  const char *description;           /* a paragraph, or NULL */
  unsigned groups;
  const cli_option *options;   /* ends with {0}; may be NULL */
  const cli_example *examples; /* ends with {0} */
  tfckpt_status (*run)(cli_call *call, tfckpt_error *err);
} cli_command;

/* ---- Running one ---- */

/* An option as the user gave it. */
typedef struct cli_given {
  const cli_option *option;
  const char *value; /* NULL for a flag */
} cli_given;

struct cli_call {
  const cli_command *command;
  const char **operands;
  size_t operand_count;
  cli_given *given; /* in order */
  size_t given_count;
  tfckpt_edits *edits; /* those given */
  tfckpt_run run;
  const tfckpt_part *part; /* this process's share of the job; NULL for all of it */
  bool found_fault;        /* set it for exit status 1: a difference, or damage */
  struct cli_resource *resources;
};

/* The value of an option, by name: false, NULL, no items or `otherwise` if it was not given. */
bool cli_flag(const cli_call *call, const char *name);
const char *cli_text(const cli_call *call, const char *name);
const char *const *cli_list(cli_call *call, const char *name, size_t *count);
uint64_t cli_count(const cli_call *call, const char *name, uint64_t otherwise); /* sizes too */
double cli_real(const cli_call *call, const char *name, double otherwise);

/* Cuts "a, b,c" at the commas, and trims the items. */
const char *const *cli_split(cli_call *call, const char *text, size_t *count);

/* True if the job is shared with processes that this one cannot talk to, so that its result is of
 * its own part alone. */
static inline bool cli_is_lone_part(const cli_call *call) {
  return call->part && !call->part->gather;
}

/* A copy of what the user typed, fit to print: URLs lose their passwords and queries. */
const char *cli_without_secrets(cli_call *call, const char *text);

/* Fills in `err` and returns TFCKPT_INVALID_ARGUMENT. */
CLI_PRINTF(2) tfckpt_status cli_refuse(tfckpt_error *err, const char *format, ...);

/* Puts text and ": " in front of the message, and returns its code. */
CLI_PRINTF(2) tfckpt_status cli_error_context(tfckpt_error *err, const char *format, ...);

/* These last until the command returns. Memory is zeroed, and the program ends if there is none. */
void *cli_allocate(cli_call *call, size_t count, size_t size);
char *cli_copy(cli_call *call, const char *text, size_t size);
tfckpt_source *cli_keep(cli_call *call, tfckpt_source *source);

/* ---- Opening and writing. Do not close the sources that these give: they are kept. ---- */

tfckpt_open_options cli_open_options(cli_call *call);
tfckpt_selection cli_selection(cli_call *call);

/* Applies --include and --exclude, if any were given. */
tfckpt_status cli_select(cli_call *call, tfckpt_source *source, tfckpt_source **out,
                         tfckpt_error *err);

/* Opens `path`, and applies --include and --exclude if the command has CLI_SELECT. */
tfckpt_status cli_open(cli_call *call, const char *path, tfckpt_source **out, tfckpt_error *err);
tfckpt_status cli_open_with(cli_call *call, const char *path, const tfckpt_open_options *options,
                            tfckpt_source **out, tfckpt_error *err);

typedef struct cli_sources {
  tfckpt_source **items;
  size_t count;
} cli_sources;

/* Opens the inputs of a job, with tfckpt_open_for_merge or the like. */
typedef __typeof__(tfckpt_open_for_merge) cli_opener;
tfckpt_status cli_open_all(cli_call *call, cli_opener *open, const char *const *paths,
                           size_t path_count, cli_sources *out, tfckpt_error *err);

/* The options of CLI_WRITE, with the format settled. The target is cli_text(call, "output"). */
tfckpt_status cli_write_options(cli_call *call, tfckpt_write_options *out, tfckpt_error *err);

/* Applies any edits, writes to -o and says so; with --dry-run, prints the plan instead. */
tfckpt_status cli_write(cli_call *call, tfckpt_source *source, tfckpt_error *err);

/* What cli_write prints once `written` has been written with `options`, or checked by a dry run. */
void cli_report_written(cli_call *call, tfckpt_source *written,
                        const tfckpt_write_options *options);

#endif
