/* Strict JSON, read a value at a time with no tree, so that a million entries cost no memory:
 *
 *     tfckpt_json_object(&json);
 *     for (tfckpt_bytes key; tfckpt_json_member(&json, &key);) ...read or skip one value...
 *     status = tfckpt_json_finish(&json, err);
 *
 * A fault sticks: later calls give nothing and loops end. Repeated keys are the caller's to find.
 */
#ifndef TFCKPT_CODEC_JSON_H
#define TFCKPT_CODEC_JSON_H

#include "base/arena.h"

typedef struct tfckpt_json {
  const char *start, *at, *end;
  tfckpt_arena *arena; /* for strings that have escapes; others point into the text */
  const char *fault;
  bool out_of_memory;
  bool just_opened; /* no comma is due before the next member or item */
} tfckpt_json;

tfckpt_json tfckpt_json_of(tfckpt_bytes text, tfckpt_arena *arena);

/* Records a fault at the current place, unless there is one already. */
void tfckpt_json_reject(tfckpt_json *json, const char *cause);
void tfckpt_json_no_memory(tfckpt_json *json);

/* Reports the fault, or anything but white space that is left. */
tfckpt_status tfckpt_json_finish(tfckpt_json *json, tfckpt_error *err);

/* Each pair opens a container, then moves to each of its values, giving false past the last. */
void tfckpt_json_object(tfckpt_json *json);
bool tfckpt_json_member(tfckpt_json *json, tfckpt_bytes *key);
void tfckpt_json_array(tfckpt_json *json);
bool tfckpt_json_item(tfckpt_json *json);

tfckpt_bytes tfckpt_json_string(tfckpt_json *json);
tfckpt_bytes tfckpt_json_hex(tfckpt_json *json); /* the bytes that a string of hex digits spells */
int64_t tfckpt_json_size(tfckpt_json *json);     /* a whole number, not negative */
/* An array of at most `most` sizes. Returns how many it has. */
size_t tfckpt_json_sizes(tfckpt_json *json, int64_t *out, size_t most);
bool tfckpt_json_null(tfckpt_json *json); /* takes the next value only if it is null */
void tfckpt_json_skip(tfckpt_json *json); /* any value, nested at most 64 deep */

static inline bool tfckpt_json_is(tfckpt_bytes key, const char *name) {
  return tfckpt_bytes_equal(key, tfckpt_text(name));
}

/* ---- Writing ---- */

static inline void tfckpt_json_put(tfckpt_buffer *out, const char *syntax) {
  tfckpt_buffer_append(out, syntax, strlen(syntax));
}

/* A comma, unless a container was just opened. */
void tfckpt_json_put_comma(tfckpt_buffer *out);
void tfckpt_json_put_string(tfckpt_buffer *out, tfckpt_bytes utf8);
void tfckpt_json_put_hex(tfckpt_buffer *out, tfckpt_bytes bytes);
void tfckpt_json_put_sizes(tfckpt_buffer *out, const int64_t *sizes, size_t count);

#endif
