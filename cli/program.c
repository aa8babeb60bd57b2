/* From a command line to an exit status. */
#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_FINE = 0, EXIT_FOUND_FAULT = 1, EXIT_TROUBLE = 2 };

static bool on_progress(void *user, uint64_t done, uint64_t total) {
  const cli_call *call = user;
  if (!call->part || cli_is_lone_part(call)) cli_show_progress(done, total);
  return !cli_interrupted();
}

static void on_note(void *user, const char *message) {
  (void)user;
  cli_note("%s", message);
}

static tfckpt_status find_command(const char *name, const cli_command **out, tfckpt_error *err) {
  /* Words that people try, which are no misspelling of what they mean. */
  static const char *const synonyms[][2] = {
      {"list", "ls"},  {"info", "ls"},      {"inspect", "ls"},     {"print", "show"},
      {"cat", "show"}, {"check", "verify"}, {"export", "convert"}, {"compare", "diff"}};
  cli_guess guess = {.typed = name};
  for (const cli_command *const *command = cli_commands; *command; command++) {
    *out = *command;
    if (!strcmp(name, (*command)->name)) return TFCKPT_OK;
    cli_guess_consider(&guess, (*command)->name);
  }
  *out = NULL;
  for (size_t i = 0; i < sizeof synonyms / sizeof *synonyms; i++)
    if (!strcmp(name, synonyms[i][0])) guess.best = synonyms[i][1];
  if (*name == '-')
    return cli_refuse(err, "the command comes before %s; 'tfckpt --help' lists them", name);
  if (guess.best) return cli_refuse(err, "no command '%s'; did you mean %s?", name, guess.best);
  if (!access(name, F_OK))
    return cli_refuse(err, "the command comes first, as in: tfckpt ls %s", name);
  return cli_refuse(err, "no command '%s'; 'tfckpt --help' lists them", name);
}

/* Until now, `call->part` is the team, if there is one. */
static tfckpt_status settle_part(cli_call *call, tfckpt_error *err) {
  const char *text = cli_text(call, "part");
  if (call->part && text)
    return cli_refuse(err, "the processes share the job by themselves; leave out --part");
  if (call->part && !cli_has_group(call->command, CLI_PART))
    return cli_refuse(err, "%s cannot be shared among processes; run it with tfckpt",
                      call->command->name);
  if (!text) return TFCKPT_OK;
  tfckpt_part *part = cli_allocate(call, 1, sizeof *part);
  call->part = part;
  return tfckpt_part_parse(text, part, err);
}

static int run_command(cli_call *call) {
  if (cli_flag(call, "quiet")) cli_set_quiet();
  uint64_t threads = cli_count(call, "threads", 0);
  call->run = (tfckpt_run){.threads = threads < INT32_MAX ? (unsigned)threads : INT32_MAX,
                           .progress = on_progress,
                           .note = on_note,
                           .user = call};
  cli_catch_signals(cli_has_group(call->command, CLI_FORCE) && !cli_flag(call, "dry-run"));
  tfckpt_error err = {0};
  tfckpt_status st = call->command->run(call, &err);
  cli_erase_progress();
  if (!st) return call->found_fault ? EXIT_FOUND_FAULT : EXIT_FINE;
  cli_complain(st == TFCKPT_CANCELLED ? "interrupted; nothing was written" : err.message);
  return EXIT_TROUBLE;
}

static int refuse_usage(cli_call *call, const tfckpt_error *err) {
  cli_complain(cli_without_secrets(call, err->message));
  if (call->command)
    fprintf(stderr, "Usage: %s\n'tfckpt %s --help' says more.\n", cli_usage(call, call->command),
            call->command->name);
  return EXIT_TROUBLE;
}

static int dispatch(cli_call *call, size_t count, char **words) {
  if (!count) {
    cli_print_overview(stderr);
    return EXIT_TROUBLE;
  }
  if (!strcmp(words[0], "--version") || !strcmp(words[0], "-V")) {
    printf("tfckpt %s\n", tfckpt_version());
    return EXIT_FINE;
  }
  bool help = !strcmp(words[0], "help") || !strcmp(words[0], "--help") || !strcmp(words[0], "-h");
  if (help && count == 1) {
    cli_print_overview(stdout);
    return EXIT_FINE;
  }
  tfckpt_error err;
  if (find_command(words[help], &call->command, &err) ||
      (!help && cli_parse(call, count - 1, words + 1, &err)))
    return refuse_usage(call, &err);
  if (!help && !cli_flag(call, "help"))
    return settle_part(call, &err) ? refuse_usage(call, &err) : run_command(call);
  cli_print_help(call, call->command);
  return EXIT_FINE;
}

static void prepare_streams(bool silent) {
  static char buffer[1 << 16];
  /* Were stderr closed, the next file opened would take its place, and notes would land in it. */
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
    if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0) _exit(EXIT_TROUBLE);
  if (silent) cli_set_quiet();
  if (silent && !freopen("/dev/null", "w", stdout)) _exit(EXIT_TROUBLE);
  if (!cli_is_terminal(stdout)) setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
  setvbuf(stderr, NULL, _IOLBF, 0);
}

static bool finish_output(void) {
  errno = 0;
  if (!fflush(stdout) && !ferror(stdout)) return true;
  if (errno == EPIPE) return false; /* the reader has seen enough */
  tfckpt_error err;
  cli_refuse(&err, "cannot write to standard output%s%s", errno ? ": " : "",
             errno ? strerror(errno) : "");
  cli_complain(err.message);
  return false;
}

int cli_main(int argc, char **argv, const tfckpt_part *team) {
  cli_call call = {.part = team};
  prepare_streams(team && team->index);
  int status = dispatch(&call, argc > 1 ? (size_t)argc - 1 : 0, argv + 1);
  if (!finish_output()) status = EXIT_TROUBLE;
  cli_call_free(&call);
  cli_resume_signal();
  return status;
}
