#include "codec/text_tokens.h"

#include "codec/utf8.h"

/* Each character that has a one-letter escape, and that letter. TensorFlow writes the first six. */
static const char ESCAPED[] = "\n\r\t\"'\\\a\b\f\v?", LETTERS[] = "nrt\"'\\abfv?";
enum { WRITTEN_ESCAPES = 6 };

static bool is_word_character(char c) {
  return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' ||
         c == '.' || c == '-' || c == '+';
}

static void skip_space(tfckpt_tokens *tokens) {
  for (bool in_comment = false; tokens->at < tokens->end; tokens->at++) {
    char c = *tokens->at;
    tokens->line += c == '\n';
    in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
    if (!in_comment && c != ' ' && (c < '\t' || c > '\r')) return;
  }
}

/* The closing quote of the literal that opens at `at`, or NULL. */
static const char *closing_quote(const char *at, const char *end) {
  for (const char quote = *at++; at < end && *at != '\n'; at++) {
    if (*at == quote) return at;
    if (*at == '\\' && at + 1 < end) at++;
  }
  return NULL;
}

void tfckpt_tokens_next(tfckpt_tokens *tokens) {
  skip_space(tokens);
  const char *start = tokens->at, *close;
  if (start == tokens->end) {
    tokens->kind = TFCKPT_TOKEN_END;
  } else if ((*start == '"' || *start == '\'') && (close = closing_quote(start, tokens->end))) {
    tokens->kind = TFCKPT_TOKEN_STRING;
    tokens->text = tfckpt_span(start + 1, (size_t)(close - start) - 1);
    tokens->at = close + 1;
    return;
  } else if (is_word_character(*tokens->at++)) {
    tokens->kind = TFCKPT_TOKEN_WORD;
    while (tokens->at < tokens->end && is_word_character(*tokens->at)) tokens->at++;
  } else {
    tokens->kind = TFCKPT_TOKEN_SYMBOL;
  }
  tokens->text = tfckpt_span(start, (size_t)(tokens->at - start));
}

tfckpt_tokens tfckpt_tokens_of(tfckpt_bytes text) {
  const char *at = text.data ? text.data : "";
  tfckpt_tokens tokens = {.line = 1, .at = at, .end = at + text.size};
  if (tfckpt_starts_with(text, "\xef\xbb\xbf")) tokens.at += 3;
  tfckpt_tokens_next(&tokens);
  return tokens;
}

bool tfckpt_tokens_accept(tfckpt_tokens *tokens, char symbol) {
  if (tokens->kind != TFCKPT_TOKEN_SYMBOL || *tokens->text.data != symbol) return false;
  tfckpt_tokens_next(tokens);
  return true;
}

/* Takes from `least` to `most` digits. */
static bool take_digits(const char **at, const char *end, uint32_t base, int least, int most,
                        uint32_t *value) {
  int count = 0;
  for (*value = 0; count < most && *at < end; count++, ++*at) {
    int c = (unsigned char)**at, letter = (c | 0x20) - 'a';
    uint32_t digit = (uint32_t)(c >= '0' && c <= '9' ? c - '0' : letter >= 0 ? letter + 10 : 16);
    if (digit >= base) break;
    *value = *value * base + digit;
  }
  return count >= least;
}

/* `*at` is just past a backslash. */
static bool take_escape(const char **at, const char *end, tfckpt_buffer *out) {
  uint32_t value;
  if (*at == end) return false;
  if (!take_digits(at, end, 8, 1, 3, &value)) {
    char letter = *(*at)++;
    const char *simple = memchr(LETTERS, letter, sizeof LETTERS - 1);
    if (letter == 'u' || letter == 'U') {
      int digits = letter == 'u' ? 4 : 8;
      char encoded[4];
      size_t size =
          take_digits(at, end, 16, digits, digits, &value) ? tfckpt_utf8_put(value, encoded) : 0;
      tfckpt_buffer_append(out, encoded, size);
      return size;
    }
    if (simple)
      value = (uint8_t)ESCAPED[simple - LETTERS];
    else if ((letter | 0x20) != 'x' || !take_digits(at, end, 16, 1, 2, &value))
      return false;
  }
  tfckpt_buffer_put(out, (uint8_t)value);
  return value <= 0xff;
}

bool tfckpt_text_unescape(tfckpt_bytes literal, tfckpt_buffer *out) {
  for (const char *at = literal.data, *end = at + literal.size; at < end;) {
    if (*at++ != '\\')
      tfckpt_buffer_put(out, (uint8_t)at[-1]);
    else if (!take_escape(&at, end, out))
      return false;
  }
  return true;
}

void tfckpt_text_escape(tfckpt_bytes bytes, tfckpt_buffer *out) {
  for (size_t i = 0; i < bytes.size; i++) {
    uint8_t byte = (uint8_t)bytes.data[i];
    const char *simple = memchr(ESCAPED, byte, WRITTEN_ESCAPES);
    if (simple)
      tfckpt_buffer_printf(out, "\\%c", LETTERS[simple - ESCAPED]);
    else if (byte < 0x20 || byte == 0x7f)
      tfckpt_buffer_printf(out, "\\%03o", byte);
    else
      tfckpt_buffer_put(out, byte);
  }
}
