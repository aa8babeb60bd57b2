/* Byte strings: borrowed ones, and a buffer that grows. */
#ifndef TFCKPT_BASE_BYTES_H
#define TFCKPT_BASE_BYTES_H

#include "base/error.h"
#include "base/number.h"

/* Arguments for "%.*s". */
#define TFCKPT_BYTES_ARGS(bytes) (int)TFCKPT_MIN((bytes).size, 300), (bytes).data

static inline tfckpt_bytes tfckpt_span(const void *data, size_t size) {
  return (tfckpt_bytes){data, size};
}
static inline tfckpt_bytes tfckpt_text(const char *text) {
  return (tfckpt_bytes){text, strlen(text)};
}

/* Unsigned bytewise order, in which a prefix comes first. */
static inline int tfckpt_bytes_compare(tfckpt_bytes a, tfckpt_bytes b) {
  size_t shared = TFCKPT_MIN(a.size, b.size);
  int order = shared ? memcmp(a.data, b.data, shared) : 0;
  return order ? order : TFCKPT_COMPARE(a.size, b.size);
}
static inline bool tfckpt_bytes_equal(tfckpt_bytes a, tfckpt_bytes b) {
  return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}
static inline bool tfckpt_starts_with(tfckpt_bytes bytes, const char *prefix) {
  tfckpt_bytes start = tfckpt_text(prefix);
  return bytes.size >= start.size && tfckpt_bytes_equal(tfckpt_span(bytes.data, start.size), start);
}
static inline bool tfckpt_ends_with(tfckpt_bytes bytes, const char *suffix) {
  tfckpt_bytes end = tfckpt_text(suffix);
  return bytes.size >= end.size &&
         tfckpt_bytes_equal(tfckpt_span(bytes.data + bytes.size - end.size, end.size), end);
}

bool tfckpt_is_utf8(tfckpt_bytes bytes);
bool tfckpt_is_all_zero(const void *data, size_t size);

/* Starts as {0}. Running out of memory sets `failed` and makes later calls do nothing, so a run of
 * appends needs one check, with tfckpt_buffer_check, at its end. */
typedef struct tfckpt_buffer {
  char *data;
  size_t size, capacity;
  bool failed;
} tfckpt_buffer;

bool tfckpt_buffer_grow(tfckpt_buffer *buffer, size_t extra);
void tfckpt_buffer_free(tfckpt_buffer *buffer);

/* Room for `extra` more bytes, or NULL. The caller adds to `size` what it fills. */
static inline char *tfckpt_buffer_room(tfckpt_buffer *buffer, size_t extra) {
  bool fits = buffer->data && extra <= buffer->capacity - buffer->size;
  return fits || tfckpt_buffer_grow(buffer, extra) ? buffer->data + buffer->size : NULL;
}

static inline void tfckpt_buffer_append(tfckpt_buffer *buffer, const void *data, size_t size) {
  char *room = size ? tfckpt_buffer_room(buffer, size) : NULL;
  if (!room) return;
  memcpy(room, data, size);
  buffer->size += size;
}

static inline void tfckpt_buffer_put(tfckpt_buffer *buffer, uint8_t byte) {
  tfckpt_buffer_append(buffer, &byte, 1);
}

TFCKPT_PRINTF(2, 3) void tfckpt_buffer_printf(tfckpt_buffer *buffer, const char *format, ...);

/* The contents as a C string, good until the next change; "" after a failure. */
const char *tfckpt_buffer_text(tfckpt_buffer *buffer);

static inline tfckpt_bytes tfckpt_buffer_bytes(const tfckpt_buffer *buffer) {
  return tfckpt_span(buffer->data, buffer->size);
}

static inline tfckpt_status tfckpt_buffer_check(const tfckpt_buffer *buffer, tfckpt_error *err) {
  return buffer->failed ? tfckpt_no_memory(err) : TFCKPT_OK;
}

/* For messages: "'a', 'b', 'c' and 7 more". Starts as {0} and needs no freeing. */
typedef struct tfckpt_name_list {
  char text[480];
  size_t used, shown, count;
} tfckpt_name_list;

void tfckpt_name_list_add(tfckpt_name_list *list, tfckpt_bytes name);
const char *tfckpt_name_list_text(tfckpt_name_list *list);

#endif
