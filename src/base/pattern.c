#include "base/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>
#include <stdlib.h>

struct tfckpt_pattern {
  pcre2_code *code;
  pcre2_match_data *match;
  char text[];
};

static tfckpt_status fail(const tfckpt_pattern *pattern, int code, tfckpt_error *err) {
  if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED) return tfckpt_no_memory(err);
  PCRE2_UCHAR cause[160];
  pcre2_get_error_message(code, cause, sizeof cause);
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "regular expression '%.300s': %s", pattern->text,
                     (const char *)cause);
}

tfckpt_status tfckpt_pattern_new(tfckpt_bytes text, tfckpt_pattern **out, tfckpt_error *err) {
  tfckpt_pattern *pattern = calloc(1, sizeof *pattern + text.size + 1);
  if (!pattern) return tfckpt_no_memory(err);
  memcpy(pattern->text, text.data, text.size);
  int code;
  PCRE2_SIZE offset;
  /* Names are UTF-8 as a rule, but a file may hold any bytes. */
  pattern->code =
      pcre2_compile((PCRE2_SPTR)pattern->text, text.size,
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF, &code, &offset, NULL);
  tfckpt_status st = pattern->code ? TFCKPT_OK : fail(pattern, code, err);
  if (!st && !(pattern->match = pcre2_match_data_create_from_pattern(pattern->code, NULL)))
    st = tfckpt_no_memory(err);
  if (st) {
    tfckpt_pattern_free(pattern);
    return st;
  }
  pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE); /* without it, matching is only slower */
  *out = pattern;
  return TFCKPT_OK;
}

void tfckpt_pattern_free(tfckpt_pattern *pattern) {
  if (!pattern) return;
  pcre2_match_data_free(pattern->match);
  pcre2_code_free(pattern->code);
  free(pattern);
}

tfckpt_status tfckpt_pattern_search(tfckpt_pattern *pattern, tfckpt_bytes name, bool *found,
                                    tfckpt_error *err) {
  int result =
      pcre2_match(pattern->code, (PCRE2_SPTR)name.data, name.size, 0, 0, pattern->match, NULL);
  *found = result >= 0;
  return *found || result == PCRE2_ERROR_NOMATCH ? TFCKPT_OK : fail(pattern, result, err);
}

/* Respells Python's `\1` and `\g<name>` as PCRE2's `${1}` and `${name}`. */
static void respell(const char *replacement, tfckpt_buffer *out) {
  for (const char *at = replacement; *at; at++) {
    const char *close = tfckpt_starts_with(tfckpt_text(at), "\\g<") ? strchr(at, '>') : NULL;
    if (close) {
      at += strlen("\\g<");
      tfckpt_buffer_printf(out, "${%.*s}", (int)(close - at), at);
      at = close;
    } else if (at[0] == '\\' && isdigit((unsigned char)at[1])) {
      tfckpt_buffer_printf(out, "${%c}", *++at);
    } else {
      at += at[0] == '\\' && (at[1] == '\\' || at[1] == '=');
      tfckpt_buffer_put(out, (uint8_t)*at);
    }
  }
}

tfckpt_status tfckpt_pattern_replace(tfckpt_pattern *pattern, tfckpt_bytes name,
                                     const char *replacement, tfckpt_buffer *out, bool *found,
                                     tfckpt_error *err) {
  const uint32_t options =
      PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_OVERFLOW_LENGTH | PCRE2_SUBSTITUTE_UNSET_EMPTY;
  tfckpt_buffer spelled = {0};
  respell(replacement, &spelled);
  const char *text = tfckpt_buffer_text(&spelled);
  int result = PCRE2_ERROR_NOMEMORY;
  PCRE2_SIZE size = name.size + spelled.size + 1;
  /* A first try that lacks room says how much it needs. */
  for (int tries = 0; tries < 2 && result == PCRE2_ERROR_NOMEMORY && !spelled.failed; tries++) {
    char *room = tfckpt_buffer_room(out, size);
    if (!room) break;
    result = pcre2_substitute(pattern->code, (PCRE2_SPTR)name.data, name.size, 0, options,
                              pattern->match, NULL, (PCRE2_SPTR)text, spelled.size,
                              (PCRE2_UCHAR *)room, &size);
  }
  tfckpt_buffer_free(&spelled);
  if (result < 0) return fail(pattern, result, err);
  out->size += size;
  *found = result > 0;
  return TFCKPT_OK;
}
