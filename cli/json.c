#include "json.h"

#include <string.h>

#include "terminal.h"

static void put(const char *text) {
  for (; *text; text++) putchar_unlocked(*text);
}

static void put_string(tfckpt_bytes text) {
  putchar_unlocked('"');
  for (size_t at = 0, size; at < text.size; at += size) {
    uint32_t character = (unsigned char)text.data[at];
    size = 1;
    if (character >= ' ' && character <= '~') {
      if (character == '"' || character == '\\') putchar_unlocked('\\');
      putchar_unlocked((int)character);
      continue;
    }
    size = cli_decode_utf8((tfckpt_bytes){text.data + at, text.size - at}, &character);
    if (size && !cli_is_control(character))
      fwrite_unlocked(text.data + at, 1, size, stdout);
    else
      printf("\\u%04x", size ? character : 0xdc00 | character);
    if (!size) size = 1;
  }
  putchar_unlocked('"');
}

/* Through cli_json_numbers, a long listing would take a third more work. */
static void put_digits(uint64_t value) {
  char digits[24] = {0}, *first = digits + sizeof digits - 1;
  do *--first = (char)('0' + value % 10);
  while (value /= 10);
  put(first);
}

void cli_json_key(cli_json *json, tfckpt_bytes key) {
  if (json->needs_comma) put(", ");
  put_string(key);
  put(": ");
  json->needs_comma = false;
}

static void begin_value(cli_json *json, const char *key) {
  if (key) cli_json_key(json, cli_bytes(key));
  if (json->needs_comma) put(", ");
  json->needs_comma = true;
}

static void open_container(cli_json *json, const char *key, char bracket) {
  if (!json->depth) cli_erase_progress();
  begin_value(json, key);
  putchar_unlocked(bracket);
  json->depth++;
  json->needs_comma = false;
}

static void close_container(cli_json *json, char bracket) {
  putchar_unlocked(bracket);
  json->needs_comma = --json->depth;
  if (!json->depth) putchar_unlocked('\n');
}

void cli_json_object(cli_json *json, const char *key) {
  if (!key && json->depth) { /* one record a line, for grep and diff */
    put(json->needs_comma ? ",\n  " : "\n  ");
    json->needs_comma = false;
  }
  open_container(json, key, '{');
}

void cli_json_end_object(cli_json *json) {
  close_container(json, '}');
}

void cli_json_array(cli_json *json, const char *key) {
  open_container(json, key, '[');
}

void cli_json_end_array(cli_json *json) {
  close_container(json, ']');
}

void cli_json_bytes(cli_json *json, const char *key, tfckpt_bytes value) {
  begin_value(json, key);
  put_string(value);
}

/* JSON has no numbers that are not finite. */
static char *put_number(char *out, tfckpt_dtype dtype, const void *value) {
  size_t length = tfckpt_element_print(dtype, value, out, TFCKPT_NUMBER_TEXT_SIZE);
  char first = out[*out == '-'];
  if (first == 'n') return stpcpy(out, "\"NaN\"");
  if (first == 'i') return stpcpy(out, *out == '-' ? "\"-Infinity\"" : "\"Infinity\"");
  return out + length;
}

void cli_json_numbers(cli_json *json, const char *key, tfckpt_dtype dtype, const void *values,
                      size_t count) {
  size_t size = tfckpt_dtype_describe(dtype)->size;
  char text[4096], *at = text;
  begin_value(json, key);
  for (size_t i = 0; i < count; i++) {
    if (i) at = stpcpy(at, ", ");
    at = put_number(at, dtype, (const char *)values + i * size);
    if (i + 1 < count && text + sizeof text - at > 2 * (ptrdiff_t)TFCKPT_NUMBER_TEXT_SIZE) continue;
    fwrite_unlocked(text, 1, (size_t)(at - text), stdout);
    at = text;
  }
}

void cli_json_text(cli_json *json, const char *key, const char *value) {
  begin_value(json, key);
  if (value)
    put_string(cli_bytes(value));
  else
    put("null");
}

void cli_json_bool(cli_json *json, const char *key, bool value) {
  begin_value(json, key);
  put(value ? "true" : "false");
}

void cli_json_integer(cli_json *json, const char *key, int64_t value) {
  begin_value(json, key);
  if (value < 0) putchar_unlocked('-');
  put_digits(value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void cli_json_count(cli_json *json, const char *key, uint64_t value) {
  begin_value(json, key);
  put_digits(value);
}

void cli_json_real(cli_json *json, const char *key, double value) {
  cli_json_numbers(json, key, TFCKPT_FLOAT64, &value, 1);
}

void cli_json_integers(cli_json *json, const char *key, const int64_t *values, size_t count) {
  cli_json_array(json, key);
  for (size_t i = 0; i < count; i++) cli_json_integer(json, NULL, values[i]);
  cli_json_end_array(json);
}
