#include "codec/json.h"

#include "base/printer.h"
#include "codec/utf8.h"

enum { MAX_DEPTH = 64 };

static const tfckpt_bytes NOTHING = {"", 0};

tfckpt_json tfckpt_json_of(tfckpt_bytes text, tfckpt_arena *arena) {
  const char *start = text.data ? text.data : "";
  tfckpt_json json = {.start = start, .at = start, .end = start + text.size, .arena = arena};
  if (tfckpt_starts_with(text, "\xef\xbb\xbf")) json.at += 3;
  return json;
}

/* Ending the text here makes every later call fail on its own. */
void tfckpt_json_reject(tfckpt_json *json, const char *cause) {
  if (!json->fault) json->fault = cause;
  json->end = json->at;
}

void tfckpt_json_no_memory(tfckpt_json *json) {
  json->out_of_memory = true;
  tfckpt_json_reject(json, "out of memory");
}

/* The next byte that is not white space; NUL at the end. */
static inline char peek(tfckpt_json *json) {
  for (; json->at < json->end; json->at++) {
    char next = *json->at;
    if (next > ' ' || (next != ' ' && next != '\n' && next != '\r' && next != '\t')) return next;
  }
  return '\0';
}

static inline bool take(tfckpt_json *json, char wanted) {
  bool found = peek(json) == wanted;
  json->at += found;
  return found;
}

static inline bool expect(tfckpt_json *json, char wanted, const char *cause) {
  if (take(json, wanted)) return true;
  tfckpt_json_reject(json, json->at == json->end ? "the text ends too soon" : cause);
  return false;
}

tfckpt_status tfckpt_json_finish(tfckpt_json *json, tfckpt_error *err) {
  peek(json);
  if (json->at != json->end) tfckpt_json_reject(json, "more follows the end");
  if (json->out_of_memory) return tfckpt_no_memory(err);
  if (!json->fault) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_CORRUPT, "its JSON is damaged at byte %td: %s",
                     json->at - json->start, json->fault);
}

void tfckpt_json_object(tfckpt_json *json) {
  json->just_opened = expect(json, '{', "an object is expected");
}

void tfckpt_json_array(tfckpt_json *json) {
  json->just_opened = expect(json, '[', "an array is expected");
}

static inline bool next_value(tfckpt_json *json, char closing) {
  bool first = json->just_opened;
  json->just_opened = false;
  return !take(json, closing) && (first || expect(json, ',', "a comma is expected"));
}

bool tfckpt_json_member(tfckpt_json *json, tfckpt_bytes *key) {
  if (!next_value(json, '}')) return false;
  *key = tfckpt_json_string(json);
  return expect(json, ':', "a colon is expected");
}

bool tfckpt_json_item(tfckpt_json *json) {
  return next_value(json, ']');
}

/* The value of `count` hex digits, or UINT32_MAX. */
static uint32_t hex_value(const char *digits, size_t count) {
  uint32_t value = 0;
  for (size_t i = 0; i < count; i++) {
    uint32_t digit = (uint32_t)digits[i] - '0', letter = (uint32_t)(digits[i] | 0x20) - 'a';
    if (digit > 9 && letter > 5) return UINT32_MAX;
    value = value << 4 | (digit > 9 ? letter + 10 : digit);
  }
  return value;
}

/* Moves past "\uXXXX" and gives its number, or UINT32_MAX. */
static uint32_t take_code_unit(const char **at, const char *end) {
  if (end - *at < 6 || memcmp(*at, "\\u", 2) != 0) return UINT32_MAX;
  *at += 6;
  return hex_value(*at - 4, 4);
}

/* Moves past one escape, and returns the size of what it stands for; 0 if it is not valid. */
static size_t take_escape(const char **at, const char *end, char *out) {
  static const char LETTERS[] = "\"\\/bfnrt", MEANINGS[] = "\"\\/\b\f\n\r\t";
  const char *letter = memchr(LETTERS, (*at)[1], sizeof LETTERS - 1);
  if (letter) {
    *out = MEANINGS[letter - LETTERS];
    *at += 2;
    return 1;
  }
  uint32_t code = take_code_unit(at, end);
  if (code >> 10 == 0xd800 >> 10) {
    uint32_t low = take_code_unit(at, end);
    if (low >> 10 == 0xdc00 >> 10) code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
  }
  return tfckpt_utf8_put(code, out);
}

static tfckpt_bytes unescape(tfckpt_json *json, tfckpt_bytes raw) {
  char *out = tfckpt_arena_alloc(json->arena, raw.size, 1);
  size_t size = 0;
  if (!out) tfckpt_json_no_memory(json);
  for (const char *at = raw.data, *end = at + raw.size; out && at < end;) {
    size_t added = 1;
    if (*at != '\\')
      out[size] = *at++;
    else if (!(added = take_escape(&at, end, out + size)))
      tfckpt_json_reject(json, "a string has an escape that is not valid");
    if (!added) break;
    size += added;
  }
  return json->fault ? NOTHING : tfckpt_span(out, size);
}

tfckpt_bytes tfckpt_json_string(tfckpt_json *json) {
  if (!expect(json, '"', "a string is expected")) return NOTHING;
  const char *at = json->at;
  bool escaped = false;
  uint8_t bits = 0;
  for (; at < json->end && *at != '"' && (uint8_t)*at >= ' '; at++) {
    bits |= (uint8_t)*at;
    if (*at != '\\' || at + 1 == json->end) continue;
    escaped = true;
    at++;
  }
  tfckpt_bytes raw = tfckpt_span(json->at, (size_t)(at - json->at));
  json->at = at;
  if (at < json->end && *at != '"') tfckpt_json_reject(json, "a string has a control character");
  if (bits >= 0x80 && !tfckpt_is_utf8(raw)) tfckpt_json_reject(json, "a string is not UTF-8");
  if (!expect(json, '"', "a string is not closed")) return NOTHING;
  return escaped ? unescape(json, raw) : raw;
}

tfckpt_bytes tfckpt_json_hex(tfckpt_json *json) {
  tfckpt_bytes digits = tfckpt_json_string(json);
  char *out = tfckpt_arena_alloc(json->arena, digits.size / 2 + 1, 1);
  bool valid = digits.size % 2 == 0;
  if (!out) tfckpt_json_no_memory(json);
  for (size_t i = 0; out && i < digits.size / 2; i++) {
    uint32_t value = hex_value(digits.data + 2 * i, 2);
    valid &= value <= UINT8_MAX;
    out[i] = (char)value;
  }
  if (!valid) tfckpt_json_reject(json, "pairs of hex digits are expected");
  return json->fault ? NOTHING : tfckpt_span(out, digits.size / 2);
}

static inline bool at_digit(const tfckpt_json *json) {
  return json->at < json->end && *json->at >= '0' && *json->at <= '9';
}

int64_t tfckpt_json_size(tfckpt_json *json) {
  uint64_t value = 0;
  if (take(json, '0')) return 0;
  if (!at_digit(json)) tfckpt_json_reject(json, "a whole number, not negative, is expected");
  while (at_digit(json))
    if (!tfckpt_multiply(value, 10, &value) ||
        !tfckpt_add(value, (uint64_t)(*json->at++ - '0'), &value))
      tfckpt_json_reject(json, "a number is too large");
  return json->fault ? 0 : (int64_t)value;
}

size_t tfckpt_json_sizes(tfckpt_json *json, int64_t *out, size_t most) {
  size_t count = 0;
  for (tfckpt_json_array(json); tfckpt_json_item(json);) {
    if (count < most)
      out[count++] = tfckpt_json_size(json);
    else
      tfckpt_json_reject(json, "an array has too many numbers");
  }
  return count;
}

static bool take_word(tfckpt_json *json, const char *word) {
  bool found = tfckpt_starts_with(tfckpt_span(json->at, (size_t)(json->end - json->at)), word);
  if (found) json->at += strlen(word);
  return found;
}

bool tfckpt_json_null(tfckpt_json *json) {
  return peek(json) == 'n' && take_word(json, "null");
}

static void skip_digits(tfckpt_json *json) {
  if (!at_digit(json)) tfckpt_json_reject(json, "a value is expected");
  while (at_digit(json)) json->at++;
}

static void skip_number(tfckpt_json *json) {
  take_word(json, "-");
  if (!take_word(json, "0")) skip_digits(json);
  if (take_word(json, ".")) skip_digits(json);
  if (!take_word(json, "e") && !take_word(json, "E")) return;
  if (!take_word(json, "+")) take_word(json, "-");
  skip_digits(json);
}

static void skip(tfckpt_json *json, int depth) { /* NOLINT(misc-no-recursion): to MAX_DEPTH */
  tfckpt_bytes key;
  char next = peek(json);
  if (depth == MAX_DEPTH)
    tfckpt_json_reject(json, "values are nested too deeply");
  else if (next == '{')
    for (tfckpt_json_object(json); tfckpt_json_member(json, &key);) skip(json, depth + 1);
  else if (next == '[')
    for (tfckpt_json_array(json); tfckpt_json_item(json);) skip(json, depth + 1);
  else if (next == '"')
    tfckpt_json_string(json);
  else if (!take_word(json, "true") && !take_word(json, "false") && !take_word(json, "null"))
    skip_number(json);
}

void tfckpt_json_skip(tfckpt_json *json) {
  skip(json, 0);
}

void tfckpt_json_put_comma(tfckpt_buffer *out) {
  if (out->size && !strchr("[{", out->data[out->size - 1])) tfckpt_buffer_put(out, ',');
}

void tfckpt_json_put_string(tfckpt_buffer *out, tfckpt_bytes utf8) {
  size_t done = 0;
  tfckpt_buffer_put(out, '"');
  for (size_t i = 0; i < utf8.size; i++) {
    uint8_t byte = (uint8_t)utf8.data[i];
    if (byte >= ' ' && byte != '"' && byte != '\\') continue;
    tfckpt_buffer_append(out, utf8.data + done, i - done);
    tfckpt_buffer_printf(out, byte < ' ' ? "\\u%04x" : "\\%c", byte);
    done = i + 1;
  }
  if (done < utf8.size) tfckpt_buffer_append(out, utf8.data + done, utf8.size - done);
  tfckpt_buffer_put(out, '"');
}

void tfckpt_json_put_hex(tfckpt_buffer *out, tfckpt_bytes bytes) {
  static const uint8_t DIGITS[] = "0123456789abcdef";
  tfckpt_buffer_put(out, '"');
  for (size_t i = 0; i < bytes.size; i++) {
    tfckpt_buffer_put(out, DIGITS[(uint8_t)bytes.data[i] >> 4]);
    tfckpt_buffer_put(out, DIGITS[bytes.data[i] & 15]);
  }
  tfckpt_buffer_put(out, '"');
}

void tfckpt_json_put_sizes(tfckpt_buffer *out, const int64_t *sizes, size_t count) {
  tfckpt_buffer_put(out, '[');
  for (size_t i = 0; i < count; i++) {
    if (i) tfckpt_buffer_put(out, ',');
    tfckpt_json_put(out, TFCKPT_UNSIGNED_TEXT((uint64_t)sizes[i]));
  }
  tfckpt_buffer_put(out, ']');
}
