/* Stopping on Ctrl-C, SIGTERM and SIGHUP without leaving files behind. */
#include <signal.h>
#include <time.h>

#include "program.h"

/* A signal repeated sooner than this is impatience; later, it is a job that cannot be cancelled. */
enum { GRACE_SECONDS = 3 };

static volatile sig_atomic_t caught, caught_at;

static void stop_now(int number) {
  cli_erase_progress();
  signal(number, SIG_DFL);
  raise(number);
}

static void ask_to_stop(int number) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  if (!caught) {
    caught_at = (sig_atomic_t)now.tv_sec;
    caught = number;
  } else if (now.tv_sec - caught_at > GRACE_SECONDS) {
    stop_now(number);
  }
}

void cli_catch_signals(bool cancel) {
  static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
    struct sigaction before, action = {.sa_handler = cancel ? ask_to_stop : stop_now};
    if (!sigaction(numbers[i], NULL, &before) && before.sa_handler != SIG_IGN) /* as under nohup */
      sigaction(numbers[i], &action, NULL);
  }
  /* Either would kill a writer halfway. Ignored, they become errors of the call that met them. */
  signal(SIGXFSZ, SIG_IGN);
  if (cancel) signal(SIGPIPE, SIG_IGN);
}

bool cli_interrupted(void) {
  return caught;
}

void cli_resume_signal(void) {
  if (caught) stop_now(caught);
}
