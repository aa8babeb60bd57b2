/* @FILE: one option or operand a line, as people type them and as editors save them.
 *
 * A value runs to the end of its line, so it needs no quotes, and a backslash is never special, so
 * patterns need no doubling. Quotes around a whole value are removed. */
#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "program.h"

enum { MAX_FILE_SIZE = 64 << 20 };

typedef struct text {
  char *data; /* ends with NUL */
  size_t size;
} text;

static bool starts_with(const char *line, const char *prefix) {
  return !strncmp(line, prefix, strlen(prefix));
}

/* ---- From bytes to UTF-8 ---- */

/* Adds to `out`. The file may be a pipe, whose size is not known beforehand. */
static tfckpt_status read_all(cli_call *call, FILE *file, text *out, tfckpt_error *err) {
  for (size_t room = 4096; room <= MAX_FILE_SIZE; room *= 4) {
    out->data = memcpy(cli_allocate(call, room + 1, 1), out->data, out->size);
    out->size += fread(out->data + out->size, 1, room - out->size, file);
    if (ferror(file)) return cli_refuse(err, "%s", strerror(errno));
    if (out->size < room) return TFCKPT_OK;
  }
  return cli_refuse(err, "it reaches the limit of %d MiB", MAX_FILE_SIZE >> 20);
}

/* Windows PowerShell and Notepad's "Unicode" write UTF-16. */
static bool convert_utf16(cli_call *call, text *contents) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if ((intptr_t)converter == -1) return false;
  size_t room = contents->size * 2;
  char *converted = cli_allocate(call, room + 1, 1), *end = converted;
  bool whole = iconv(converter, &contents->data, &contents->size, &end, &room) != (size_t)-1;
  iconv_close(converter);
  *contents = (text){converted, (size_t)(end - converted)};
  return whole;
}

static tfckpt_status read_text(cli_call *call, const char *path, text *out, tfckpt_error *err) {
  FILE *file = fopen(path, "rb");
  if (!file) return cli_refuse(err, "%s", strerror(errno));
  tfckpt_status st = read_all(call, file, out, err);
  fclose(file);
  if (st) return st;
  bool utf16 = starts_with(out->data, "\xff\xfe") || starts_with(out->data, "\xfe\xff");
  if ((utf16 && !convert_utf16(call, out)) || strlen(out->data) != out->size)
    return cli_refuse(err, "it is not text; save it as UTF-8");
  return TFCKPT_OK;
}

/* ---- One line ---- */

/* The size of the blank at `at`, or 0. Copying from a page, or joining files, brings odd ones. */
static size_t blank_size(const char *at) {
  static const char *const blanks[] = {" ",      "\t",     "\f",     "\x1a",
                                       "\u00a0", "\u200b", "\u3000", "\ufeff"};
  for (size_t i = 0; i < sizeof blanks / sizeof *blanks; i++)
    if (*at == *blanks[i] && starts_with(at, blanks[i])) return strlen(blanks[i]);
  return 0;
}

static char *skip_blanks(char *at) {
  for (size_t size; (size = blank_size(at));) at += size;
  return at;
}

/* Whether all that is left is a comment, or the backslash of a line pasted from a script. */
static bool is_line_end(char *at) {
  char *next = skip_blanks(at);
  return !*next || (next > at && (*next == '#' || (*next == '\\' && !*skip_blanks(next + 1))));
}

static tfckpt_status cut_quoted(char *value, const char *quote, tfckpt_error *err) {
  char *end = strstr(value, quote);
  if (!end) return cli_refuse(err, "the closing %s is missing", quote);
  if (!is_line_end(end + strlen(quote)))
    return cli_refuse(err,
                      "'%s' follows the closing quote; put one option on a line, and quote "
                      "all of its value or none",
                      skip_blanks(end + strlen(quote)));
  *end = '\0';
  return TFCKPT_OK;
}

static tfckpt_status cut_bare(char *value, tfckpt_error *err) {
  while (!is_line_end(value)) {
    char *next = skip_blanks(value);
    if (next > value && (starts_with(next, "--") || starts_with(next, "-o ")))
      return cli_refuse(err, "put '%s' on a line of its own, or quote the value that holds it",
                        next);
    value = next + 1;
  }
  *value = '\0';
  return TFCKPT_OK;
}

/* Ends the value that starts at `at`, and takes off its quotes. */
static tfckpt_status cut_value(char *at, const char **value, tfckpt_error *err) {
  static const char *const quotes[][2] = {
      {"'", "'"}, {"\"", "\""}, {"\u2018", "\u2019"}, {"\u201c", "\u201d"}};
  for (size_t i = 0; i < sizeof quotes / sizeof *quotes; i++) {
    if (!starts_with(at, quotes[i][0])) continue;
    *value = at += strlen(quotes[i][0]);
    return cut_quoted(at, quotes[i][1], err);
  }
  *value = at;
  return cut_bare(at, err);
}

static tfckpt_status parse_line(char *at, cli_line *line, tfckpt_error *err) {
  if (starts_with(at, "\u2013") || starts_with(at, "\u2014"))
    return cli_refuse(err, "'%s' starts with a typographic dash; options start with --", at);
  if (*at != '-') return cut_value(at, &line->word, err);
  line->word = at;
  while (*at && *at != '=' && !blank_size(at)) at++;
  if (!is_line_end(at)) {
    char *value = skip_blanks(at);
    if (value == at || (*value == '=' && blank_size(value + 1))) value = skip_blanks(value + 1);
    CLI_TRY(cut_value(value, &line->value, err));
  }
  *at = '\0';
  return TFCKPT_OK;
}

/* Ends the line at `*rest` and moves past its LF, CRLF or CR. */
static char *next_line(char **rest) {
  char *line = *rest, *end = line + strcspn(line, "\r\n");
  *rest = end + (*end != '\0') + starts_with(end, "\r\n");
  *end = '\0';
  return skip_blanks(line);
}

tfckpt_status cli_read_argument_file(cli_call *call, const char *path, cli_line **lines,
                                     size_t *count, tfckpt_error *err) {
  text contents = {"", 0};
  if (read_text(call, path, &contents, err))
    return cli_error_context(err, "cannot read arguments from '%s'", path);
  size_t most = 1;
  for (const char *at = contents.data; (at = strpbrk(at, "\r\n")); at++) most++;
  *lines = cli_allocate(call, most, sizeof **lines);
  *count = 0;
  char *rest = contents.data;
  for (size_t number = 1; *rest; number++) {
    char *at = next_line(&rest);
    if (!*at || *at == '#') continue;
    cli_line *line = &(*lines)[(*count)++];
    line->number = number;
    if (parse_line(at, line, err)) return cli_error_context(err, "%s:%zu", path, number);
  }
  return TFCKPT_OK;
}
