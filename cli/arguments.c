/* Parsing a command's arguments. Unlike getopt_long, this takes no abbreviations, which would
 * break scripts whenever an option is added, and it can name the line of an @FILE at fault. */
#include <string.h>

#include "program.h"

enum { MAX_FILE_DEPTH = 8, MAX_FILES = 1000 };

typedef struct parser {
  cli_call *call;
  const cli_section *sections;
  size_t depth, files;
} parser;

/* ---- Options ---- */

static bool is_option(const char *word) {
  return word[0] == '-' && word[1];
}

static bool is_spelled(const cli_option *option, const char *word) {
  if (word[1] == '-') return !strcmp(word + 2, option->name);
  return word[1] == cli_option_letter(option) && !word[2];
}

/* The section of the option that `word` spells, or NULL. */
static const cli_section *find_option(const parser *p, const char *word, const cli_option **out) {
  for (const cli_section *section = p->sections; section->title; section++)
    for (*out = section->options; (*out)->name; ++*out)
      if (is_spelled(*out, word)) return section;
  return NULL;
}

static tfckpt_status refuse_unknown(const parser *p, const char *word, tfckpt_error *err) {
  const char *command = p->call->command->name;
  cli_guess guess = {.typed = word + strspn(word, "-")};
  for (const cli_section *section = p->sections; section->title; section++)
    for (const cli_option *option = section->options; option->name; option++)
      cli_guess_consider(&guess, option->name);
  if (guess.best)
    return cli_refuse(err, "%s has no option %s; did you mean --%s?", command, word, guess.best);
  return cli_refuse(err, "%s has no option %s", command, word);
}

static tfckpt_status take_option(parser *p, const char *word, const char *value,
                                 tfckpt_error *err) {
  const cli_option *option;
  const cli_section *section = find_option(p, word, &option);
  if (!section) return refuse_unknown(p, word, err);
  if (option->type == CLI_FLAG && value)
    return cli_refuse(err, "%s takes no value, but was given '%s'", word, value);
  if (option->type != CLI_FLAG && (!value || !*value))
    return cli_refuse(err, "%s needs a value: %s %s", word, word, option->argument);
  if (value && !strcmp(option->argument, "DST") && !strcmp(value, "-"))
    return cli_refuse(err, "%s takes a path; it cannot write to standard output", word);
  if (value && option->type != CLI_LIST) {
    const char *earlier = cli_text(p->call, option->name);
    if (earlier && strcmp(earlier, value) != 0)
      return cli_refuse(err, "%s is given twice, as '%s' and '%s'", word, earlier, value);
    CLI_TRY(cli_check_value(option, value, err));
  }
  if (section->group == CLI_EDIT)
    CLI_TRY(tfckpt_edits_add(p->call->edits, option->name, value, err));
  cli_add_given(p->call, (cli_given){option, value});
  return TFCKPT_OK;
}

/* ---- Operands and files ---- */

static tfckpt_status take_operand(parser *p, const char *word, tfckpt_error *err) {
  const cli_command *command = p->call->command;
  if (p->call->operand_count == command->max_operands)
    return cli_refuse(
        err, "%s takes %s, so '%s' is one too many%s", command->name, command->operands, word,
        cli_has_group(command, CLI_OUTPUT) && !cli_flag(p->call, "output") ? "; a target follows -o"
                                                                           : "");
  cli_add_operand(p->call, word);
  return TFCKPT_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_FILE_DEPTH bounds it */
static tfckpt_status take_file(parser *p, const char *path, tfckpt_error *err) {
  if (p->depth == MAX_FILE_DEPTH || ++p->files > MAX_FILES)
    return cli_refuse(err, "too many argument files; does @%s include itself?", path);
  cli_line *lines;
  size_t count;
  CLI_TRY(cli_read_argument_file(p->call, path, &lines, &count, err));
  p->depth++;
  for (const cli_line *line = lines; line < lines + count; line++) {
    tfckpt_status st;
    if (line->word[0] == '@')
      st = take_file(p, line->word + 1, err);
    else if (is_option(line->word))
      st = take_option(p, line->word, line->value, err);
    else
      st = take_operand(p, line->word, err);
    if (st) return cli_error_context(err, "%s:%zu", path, line->number);
  }
  p->depth--;
  return TFCKPT_OK;
}

/* One-letter options written together, as in `-qf`. */
static bool is_bundle(const parser *p, const char *word) {
  const cli_option *option;
  for (const char *at = word + 1; *at; at++)
    if (!find_option(p, (char[]){'-', *at, '\0'}, &option)) return false;
  return true;
}

/* Takes the option at `*at`, and moves on to its value if that is the next argument. */
static tfckpt_status take_typed_option(parser *p, char *const **at, char *const *end,
                                       tfckpt_error *err) {
  const char *word = **at, *equals = strchr(word, '=');
  if (equals)
    return take_option(p, cli_copy(p->call, word, (size_t)(equals - word)), equals + 1, err);
  char letter[] = "-?";
  if (is_bundle(p, word)) {
    for (word++; letter[1] = *word, word[1]; word++) CLI_TRY(take_option(p, letter, NULL, err));
    word = letter;
  }
  const cli_option *option, *next;
  bool has_value = find_option(p, word, &option) && option->type != CLI_FLAG && *at + 1 < end;
  /* In `-o --force`, the value was forgotten. */
  if (has_value && is_option((*at)[1]) && find_option(p, (*at)[1], &next)) has_value = false;
  return take_option(p, word, has_value ? *++*at : NULL, err);
}

static tfckpt_status check_complete(const parser *p, tfckpt_error *err) {
  const cli_command *command = p->call->command;
  if (p->call->operand_count < command->min_operands)
    return cli_refuse(err, "%s needs %s", command->name, command->operands);
  for (const cli_section *section = p->sections; section->title; section++)
    for (const cli_option *option = section->options; option->name; option++)
      if (option->type == CLI_REQUIRED && !cli_text(p->call, option->name))
        return cli_refuse(err, "%s needs --%s %s", command->name, option->name, option->argument);
  return TFCKPT_OK;
}

tfckpt_status cli_parse(cli_call *call, size_t count, char *const *arguments, tfckpt_error *err) {
  parser p = {.call = call, .sections = cli_sections(call, call->command)};
  CLI_TRY(tfckpt_edits_new(&call->edits, err));
  bool literal = false;
  for (char *const *at = arguments, *const *end = at + count; at < end; at++) {
    if (!literal && !strcmp(*at, "--"))
      literal = true;
    else if (!literal && is_option(*at))
      CLI_TRY(take_typed_option(&p, &at, end, err));
    else if (!literal && **at == '@')
      CLI_TRY(take_file(&p, *at + 1, err));
    else
      CLI_TRY(take_operand(&p, *at, err));
    if (call->given_count && !strcmp(call->given[call->given_count - 1].option->name, "help"))
      return TFCKPT_OK;
  }
  return check_complete(&p, err);
}
