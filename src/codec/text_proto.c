#include "codec/text_proto.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "codec/text_tokens.h"
#include "codec/wire.h"
#include "tfckpt/tensor.h"

enum { MAX_DEPTH = 100, MAX_WORD = 400, REF_DTYPE_OFFSET = 100 };

typedef struct parser {
  tfckpt_tokens tokens;
  tfckpt_buffer *out;
  tfckpt_text_loss *loss;
  tfckpt_error *err;
  locale_t numeric; /* the program's own locale may want a decimal comma */
  unsigned depth;
  const tfckpt_schema *list; /* the packed list that the output ends with, if it is still open */
  size_t list_start;
} parser;

const tfckpt_schema *tfckpt_schema_find(const tfckpt_schema *members, tfckpt_bytes name) {
  for (; name.size && members->name; members++)
    if (*members->name == *name.data && tfckpt_bytes_equal(tfckpt_text(members->name), name))
      return members;
  return NULL;
}

static tfckpt_status expected(const parser *text, const char *what) {
  if (text->tokens.kind == TFCKPT_TOKEN_END)
    return tfckpt_fail(text->err, TFCKPT_CORRUPT, "truncated: the text ends before %s", what);
  tfckpt_bytes found = text->tokens.text;
  return tfckpt_fail(text->err, TFCKPT_CORRUPT, "line %zu: expected %s, but found '%.*s'",
                     text->tokens.line, what, (int)TFCKPT_MIN(found.size, 40), found.data);
}

static void lose(parser *text, tfckpt_bytes name) {
  if (text->loss->line) return;
  text->loss->line = text->tokens.line;
  snprintf(text->loss->name, sizeof text->loss->name, "%.*s", TFCKPT_BYTES_ARGS(name));
}

static void close_list(parser *text) {
  if (text->list) tfckpt_message_end(text->out, text->list_start);
  text->list = NULL;
}

static bool parse_integer(const char *word, tfckpt_text_type type, uint64_t *value) {
  bool negative = *word == '-';
  const char *digits = word + negative;
  char *end;
  errno = 0;
  uint64_t size = strtoull(digits, &end, 0), most = (uint64_t)INT32_MAX + negative;
  if (type == TFCKPT_TEXT_INT64 || type == TFCKPT_TEXT_SINT64)
    most = (uint64_t)INT64_MAX + negative;
  if (type == TFCKPT_TEXT_UINT32) most = negative ? 0 : UINT32_MAX;
  if (type == TFCKPT_TEXT_UINT64 || type == TFCKPT_TEXT_FIXED64) most = negative ? 0 : UINT64_MAX;
  *value = negative ? 0 - size : size;
  if (type == TFCKPT_TEXT_SINT64) *value = *value << 1 ^ (0 - (*value >> 63));
  return *digits >= '0' && *digits <= '9' && !*end && !errno && size <= most;
}

/* A float is rounded from the double, as protobuf's own parsers do. */
static bool parse_real(const parser *text, const char *word, bool narrow, uint64_t *bits) {
  char *end;
  double wide = strtod_l(word, &end, text->numeric);
  float single = (float)wide;
  *bits = narrow ? tfckpt_load32(&single) : tfckpt_load64(&wide);
  return end > word && (!*end || ((*end | 0x20) == 'f' && !end[1]));
}

static bool parse_bool(const char *word, uint64_t *value) {
  static const char *const WORDS[] = {"false", "true", "False", "True", "f", "t", "0", "1"};
  for (size_t i = 0; i < TFCKPT_COUNT(WORDS); i++) {
    *value = i % 2;
    if (!strcmp(word, WORDS[i])) return true;
  }
  return false;
}

static bool find_dtype(tfckpt_bytes name, uint64_t *value) {
  bool is_ref = tfckpt_ends_with(name, "_REF");
  if (is_ref) name.size -= strlen("_REF");
  for (int dtype = 0; dtype < REF_DTYPE_OFFSET; dtype++) {
    *value = (uint64_t)dtype + (is_ref ? REF_DTYPE_OFFSET : 0);
    if (tfckpt_bytes_equal(name,
                           tfckpt_text(tfckpt_dtype_describe((tfckpt_dtype)dtype)->enum_name)))
      return true;
  }
  return false;
}

static uint64_t parse_enum(parser *text, const tfckpt_schema *field, const char *word) {
  uint64_t value;
  if (parse_integer(word, TFCKPT_TEXT_INT32, &value)) return value;
  if (field->type == TFCKPT_TEXT_DTYPE && find_dtype(text->tokens.text, &value)) return value;
  const tfckpt_schema *known =
      field->members ? tfckpt_schema_find(field->members, text->tokens.text) : NULL;
  if (!known) lose(text, text->tokens.text);
  return known ? known->number : 0;
}

static void put_number(parser *text, const tfckpt_schema *field, uint64_t value) {
  bool narrow = field->type == TFCKPT_TEXT_FLOAT;
  bool wide = field->type == TFCKPT_TEXT_DOUBLE || field->type == TFCKPT_TEXT_FIXED64;
  if (!field->packed) {
    tfckpt_put_varint(text->out, narrow ? TFCKPT_TAG(field->number, FIXED32)
                                 : wide ? TFCKPT_TAG(field->number, FIXED64)
                                        : TFCKPT_TAG(field->number, VARINT));
  } else if (!text->list) {
    text->list = field;
    text->list_start = tfckpt_message_begin(text->out, field->number);
  }
  if (narrow || wide)
    tfckpt_buffer_append(text->out, &value, narrow ? sizeof(float) : sizeof(double));
  else
    tfckpt_put_varint(text->out, value);
}

static tfckpt_status parse_number(parser *text, const tfckpt_schema *field) {
  tfckpt_bytes token = text->tokens.text;
  char word[MAX_WORD];
  uint64_t value;
  if (text->tokens.kind != TFCKPT_TOKEN_WORD || token.size >= sizeof word)
    return expected(text, "a number");
  memcpy(word, token.data, token.size);
  word[token.size] = '\0';
  if (field->type == TFCKPT_TEXT_FLOAT || field->type == TFCKPT_TEXT_DOUBLE) {
    if (!parse_real(text, word, field->type == TFCKPT_TEXT_FLOAT, &value))
      return expected(text, "a number");
  } else if (field->type == TFCKPT_TEXT_BOOL) {
    if (!parse_bool(word, &value)) return expected(text, "true or false");
  } else if (field->type == TFCKPT_TEXT_DTYPE || field->type == TFCKPT_TEXT_ENUM) {
    value = parse_enum(text, field, word);
  } else if (!parse_integer(word, field->type, &value)) {
    return expected(text, "an integer that fits its field");
  }
  put_number(text, field, value);
  tfckpt_tokens_next(&text->tokens);
  return TFCKPT_OK;
}

static tfckpt_status parse_string(parser *text, const tfckpt_schema *field) {
  if (text->tokens.kind != TFCKPT_TOKEN_STRING) return expected(text, "a quoted string");
  size_t start = tfckpt_message_begin(text->out, field->number);
  for (; text->tokens.kind == TFCKPT_TOKEN_STRING; tfckpt_tokens_next(&text->tokens))
    if (!tfckpt_text_unescape(text->tokens.text, text->out))
      return expected(text, "a string with valid escapes");
  tfckpt_message_end(text->out, start);
  return TFCKPT_OK;
}

static tfckpt_status parse_fields(parser *text, const tfckpt_schema *fields, char closer);

static tfckpt_status parse_message(parser *text, const tfckpt_schema *field) {
  char closer = tfckpt_tokens_accept(&text->tokens, '<') ? '>' : '}';
  if (closer == '}' && !tfckpt_tokens_accept(&text->tokens, '{')) return expected(text, "'{'");
  if (++text->depth > MAX_DEPTH)
    return tfckpt_fail(text->err, TFCKPT_LIMIT, "line %zu: messages nest more than %d deep",
                       text->tokens.line, MAX_DEPTH);
  if (*field->name == '[')
    tfckpt_put_bytes(text->out, 1, tfckpt_span(field->name + 1, strlen(field->name) - 2));
  size_t start = tfckpt_message_begin(text->out, field->number);
  TFCKPT_TRY(parse_fields(text, field->members, closer));
  tfckpt_message_end(text->out, start);
  text->depth--;
  return TFCKPT_OK;
}

static tfckpt_status skip_value(parser *text) {
  static const tfckpt_schema NO_FIELDS[1], UNKNOWN = {.name = "", .members = NO_FIELDS};
  if (text->tokens.kind == TFCKPT_TOKEN_WORD) {
    tfckpt_tokens_next(&text->tokens);
    return TFCKPT_OK;
  }
  size_t before = text->out->size;
  tfckpt_status st = text->tokens.kind == TFCKPT_TOKEN_STRING ? parse_string(text, &UNKNOWN)
                                                              : parse_message(text, &UNKNOWN);
  text->out->size = before;
  return st;
}

static tfckpt_status parse_value(parser *text, const tfckpt_schema *field) {
  if (!field) return skip_value(text);
  if (field->type == TFCKPT_TEXT_MESSAGE) return parse_message(text, field);
  return field->type == TFCKPT_TEXT_STRING ? parse_string(text, field) : parse_number(text, field);
}

/* A word, or a URL in brackets. */
static tfckpt_status parse_name(parser *text, tfckpt_bytes *name) {
  tfckpt_tokens *tokens = &text->tokens;
  *name = tokens->text;
  if (tfckpt_tokens_accept(tokens, '[')) {
    while (tokens->kind == TFCKPT_TOKEN_WORD) {
      tfckpt_tokens_next(tokens);
      tfckpt_tokens_accept(tokens, '/');
    }
    name->size = (size_t)(tokens->at - name->data);
    return tfckpt_tokens_accept(tokens, ']') ? TFCKPT_OK : expected(text, "']'");
  }
  if (tokens->kind != TFCKPT_TOKEN_WORD)
    return expected(text, text->depth ? "a field or a closing brace" : "a field");
  tfckpt_tokens_next(tokens);
  return TFCKPT_OK;
}

static tfckpt_status parse_field(parser *text, const tfckpt_schema *fields) {
  tfckpt_tokens *tokens = &text->tokens;
  tfckpt_bytes name;
  TFCKPT_TRY(parse_name(text, &name));
  const tfckpt_schema *field = tfckpt_schema_find(fields, name);
  if (!field) lose(text, name);
  if (field != text->list) close_list(text);
  tfckpt_tokens_accept(tokens, ':');
  if (!tfckpt_tokens_accept(tokens, '[')) return parse_value(text, field);
  for (bool first = true; !tfckpt_tokens_accept(tokens, ']'); first = false) {
    if (!first && !tfckpt_tokens_accept(tokens, ',')) return expected(text, "',' or ']'");
    TFCKPT_TRY(parse_value(text, field));
  }
  return TFCKPT_OK;
}

/* The outermost message has no closer. */
static tfckpt_status parse_fields(parser *text, const tfckpt_schema *fields, char closer) {
  tfckpt_tokens *tokens = &text->tokens;
  while (closer ? !tfckpt_tokens_accept(tokens, closer) : tokens->kind != TFCKPT_TOKEN_END) {
    TFCKPT_TRY(parse_field(text, fields));
    if (!tfckpt_tokens_accept(tokens, ',')) tfckpt_tokens_accept(tokens, ';');
  }
  close_list(text);
  return tfckpt_buffer_check(text->out, text->err);
}

tfckpt_status tfckpt_text_to_wire(tfckpt_bytes text, const tfckpt_schema *fields,
                                  tfckpt_buffer *out, tfckpt_text_loss *loss, tfckpt_error *err) {
  parser state = {.tokens = tfckpt_tokens_of(text), .out = out, .loss = loss, .err = err};
  loss->line = 0;
  if (!(state.numeric = newlocale(LC_ALL_MASK, "C", (locale_t)0))) return tfckpt_no_memory(err);
  tfckpt_status st = parse_fields(&state, fields, '\0');
  freelocale(state.numeric);
  return st;
}
