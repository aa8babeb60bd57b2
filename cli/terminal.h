/* Printing for people. Results go to stdout; notes, errors and progress go to stderr. */
#ifndef CLI_TERMINAL_H
#define CLI_TERMINAL_H

#include <stdio.h>
#include <tfckpt.h>

#define CLI_PRINTF(position) __attribute__((format(printf, position, (position) + 1)))

typedef enum cli_style {
  CLI_PLAIN,
  CLI_BOLD,
  CLI_DIM,
  CLI_RED,
  CLI_GREEN,
  CLI_YELLOW,
  CLI_CYAN
} cli_style;

bool cli_is_terminal(FILE *stream);

/* The width of the terminal, or 80. */
size_t cli_columns(FILE *stream);

/* Prints untrusted text. On a terminal, controls (newlines too) and invalid UTF-8 are escaped and
 * the style applies. Text of the program's own can go through stdio. */
void cli_put(FILE *stream, cli_style style, tfckpt_bytes text);
CLI_PRINTF(3) void cli_putf(FILE *stream, cli_style style, const char *format, ...);

/* The columns that cli_put takes for `text`. */
size_t cli_width(FILE *stream, tfckpt_bytes text);

/* Lines on stderr. --quiet silences the first two. */
CLI_PRINTF(1) void cli_say(const char *format, ...);
CLI_PRINTF(1) void cli_note(const char *format, ...);
void cli_complain(const char *message);
void cli_set_quiet(void);

/* The bar appears once work has lasted a moment. Anything printed above erases it. */
void cli_show_progress(uint64_t done, uint64_t total);
void cli_erase_progress(void); /* safe in a signal handler */

/* ---- words.c ---- */

tfckpt_bytes cli_bytes(const char *text);
tfckpt_bytes cli_name(const tfckpt_tensor *tensor);

/* Short text by value, for use within one expression: `cli_size(n).text`. */
typedef struct cli_words {
  char text[64];
} cli_words;

cli_words cli_size(uint64_t bytes);                      /* "436 MB" */
cli_words cli_counted(uint64_t count, const char *noun); /* "1 tensor", "1,024 tensors" */

/* The size of the well-formed UTF-8 character that `text` starts with, or 0. */
size_t cli_decode_utf8(tfckpt_bytes text, uint32_t *character);

/* True for what a terminal acts on rather than shows. */
bool cli_is_control(uint32_t character);

#endif
