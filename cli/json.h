/* JSON, streamed to stdout. Start from `cli_json json = {0}`.
 *
 * `key` names a member of an object, and is NULL in an array and at the top. The output is always
 * valid: a byte that is not UTF-8 becomes \udc80 to \udcff, as in Python's "surrogateescape", and
 * numbers that JSON lacks become the strings "NaN", "Infinity" and "-Infinity". */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include <tfckpt.h>

typedef struct cli_json {
  size_t depth;
  bool needs_comma;
} cli_json;

void cli_json_object(cli_json *json, const char *key);
void cli_json_end_object(cli_json *json);
void cli_json_array(cli_json *json, const char *key);
void cli_json_end_array(cli_json *json);

/* For a key that is untrusted: call this, then give the value with a NULL key. */
void cli_json_key(cli_json *json, tfckpt_bytes key);

void cli_json_bytes(cli_json *json, const char *key, tfckpt_bytes value);
void cli_json_text(cli_json *json, const char *key, const char *value); /* NULL gives null */
void cli_json_bool(cli_json *json, const char *key, bool value);
void cli_json_integer(cli_json *json, const char *key, int64_t value);
void cli_json_count(cli_json *json, const char *key, uint64_t value);
void cli_json_real(cli_json *json, const char *key, double value);
void cli_json_integers(cli_json *json, const char *key, const int64_t *values, size_t count);

/* One or more numbers side by side in the open array, or one as a member. They are not complex. */
void cli_json_numbers(cli_json *json, const char *key, tfckpt_dtype dtype, const void *values,
                      size_t count);

#endif
