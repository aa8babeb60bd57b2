#include "terminal.h"

#include <locale.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

typedef struct device {
  bool known, terminal, redraws, colours;
} device;

static bool quiet;
static volatile sig_atomic_t progress_visible;

static const device *device_of(FILE *stream) {
  static device devices[2];
  device *found = &devices[stream == stderr];
  if (!found->known) {
    const char *term = getenv("TERM"), *no_colour = getenv("NO_COLOR");
    found->known = true;
    found->terminal = isatty(fileno(stream));
    found->redraws = found->terminal && !(term && !strcmp(term, "dumb"));
    found->colours = found->redraws && !(no_colour && *no_colour);
  }
  return found;
}

bool cli_is_terminal(FILE *stream) {
  return device_of(stream)->terminal;
}

size_t cli_columns(FILE *stream) {
  struct winsize size;
  return !ioctl(fileno(stream), TIOCGWINSZ, &size) && size.ws_col ? size.ws_col : 80;
}

/* ---- Untrusted text ---- */

enum { ESCAPE_WIDTH = sizeof "\\x00" - 1 };

/* The size of the first character if it can be printed as it is, or else 0. */
static size_t printable(tfckpt_bytes text, size_t at, uint32_t *character) {
  size_t size = cli_decode_utf8((tfckpt_bytes){text.data + at, text.size - at}, character);
  return size && !cli_is_control(*character) ? size : 0;
}

static void put_escaped(FILE *stream, tfckpt_bytes text) {
  for (size_t at = 0; at < text.size;) {
    uint32_t character;
    size_t size = printable(text, at, &character);
    if (size)
      fwrite_unlocked(text.data + at, 1, size, stream);
    else
      fprintf(stream, "\\x%02x", (unsigned char)text.data[at]);
    at += size ? size : 1;
  }
}

static size_t character_width(uint32_t character) {
  static bool locale_loaded;
  if (!locale_loaded) setlocale(LC_CTYPE, "C.UTF-8");
  locale_loaded = true;
  int width = wcwidth((wchar_t)character);
  return width < 0 ? 1 : (size_t)width;
}

size_t cli_width(FILE *stream, tfckpt_bytes text) {
  size_t width = 0;
  while (width < text.size && text.data[width] >= ' ' && text.data[width] <= '~') width++;
  for (size_t at = width; at < text.size;) {
    uint32_t character;
    size_t size = printable(text, at, &character);
    if (size)
      width += size == 1 ? 1 : character_width(character);
    else
      width += cli_is_terminal(stream) ? ESCAPE_WIDTH : 1;
    at += size ? size : 1;
  }
  return width;
}

void cli_put(FILE *stream, cli_style style, tfckpt_bytes text) {
  static const char *const codes[] = {[CLI_BOLD] = "1",   [CLI_DIM] = "2",     [CLI_RED] = "1;31",
                                      [CLI_GREEN] = "32", [CLI_YELLOW] = "33", [CLI_CYAN] = "36"};
  const device *to = device_of(stream);
  if (!text.size) return;
  if (!to->terminal) {
    fwrite_unlocked(text.data, 1, text.size, stream);
    return;
  }
  cli_erase_progress();
  if (style && to->colours) fprintf(stream, "\033[%sm", codes[style]);
  put_escaped(stream, text);
  if (style && to->colours) fputs("\033[0m", stream);
}

__attribute__((format(printf, 3, 0))) static void put_formatted(FILE *stream, cli_style style,
                                                                const char *format, va_list args) {
  char *text;
  int size = vasprintf(&text, format, args);
  if (size < 0) return;
  cli_put(stream, style, (tfckpt_bytes){text, (size_t)size});
  free(text);
}

void cli_putf(FILE *stream, cli_style style, const char *format, ...) {
  va_list args;
  va_start(args, format);
  put_formatted(stream, style, format, args);
  va_end(args);
}

/* ---- Messages ---- */

void cli_set_quiet(void) {
  quiet = true;
}

__attribute__((format(printf, 3, 0))) static void put_message(cli_style style, const char *label,
                                                              const char *format, va_list args) {
  fflush(stdout); /* keeps the order when both streams go to one place */
  cli_put(stderr, style, cli_bytes(label));
  put_formatted(stderr, CLI_PLAIN, format, args);
  fputc('\n', stderr);
}

void cli_say(const char *format, ...) {
  va_list args;
  va_start(args, format);
  if (!quiet) put_message(CLI_PLAIN, "", format, args);
  va_end(args);
}

void cli_note(const char *format, ...) {
  va_list args;
  va_start(args, format);
  if (!quiet) put_message(CLI_YELLOW, "note: ", format, args);
  va_end(args);
}

void cli_complain(const char *message) {
  fflush(stdout);
  cli_put(stderr, CLI_RED, cli_bytes("tfckpt: "));
  cli_put(stderr, CLI_PLAIN, cli_bytes(message));
  fputc('\n', stderr);
}

/* ---- Progress ---- */

static void draw_progress(uint64_t done, uint64_t total, double seconds) {
  static const char full[] = "==============================";
  int width = (int)sizeof full - 1;
  double part = done < total ? (double)done / (double)total : 1;
  char line[256];
  snprintf(line, sizeof line, "%3d%% [%-*.*s] %s of %s, %s/s", (int)(part * 100), width,
           (int)(part * width), full, cli_size(done).text, cli_size(total).text,
           cli_size((uint64_t)((double)done / seconds)).text);
  progress_visible = true;
  fprintf(stderr, "\r%.*s\033[K", (int)cli_columns(stderr) - 1, line);
  fflush(stderr);
}

void cli_show_progress(uint64_t done, uint64_t total) {
  static const double first_delay = 0.25, interval = 0.1;
  static double started, due;
  if (quiet || !device_of(stderr)->redraws) return;
  struct timespec clock;
  clock_gettime(CLOCK_MONOTONIC, &clock);
  double now = (double)clock.tv_sec + (double)clock.tv_nsec / 1e9;
  if (!done || started == 0) {
    started = now;
    due = now + first_delay;
  }
  if (done >= total) {
    cli_erase_progress();
  } else if (now >= due) {
    due = now + interval;
    draw_progress(done, total, now - started);
  }
}

void cli_erase_progress(void) {
  static const char erase[] = "\r\033[K";
  if (progress_visible && write(STDERR_FILENO, erase, sizeof erase - 1) > 0)
    progress_visible = false;
}
