#include "base/bytes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/vector.h"

/* The length of the well-formed sequence of several bytes at `at`, or 0 (Unicode, table 3-7). */
static size_t utf8_sequence(const uint8_t *at, size_t left) {
  uint8_t lead = at[0];
  size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || length > left) return 0;
  uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  if (at[1] < low || at[1] > high) return 0;
  for (size_t i = 2; i < length; i++)
    if ((at[i] & 0xc0) != 0x80) return 0;
  return length;
}

bool tfckpt_is_utf8(tfckpt_bytes bytes) {
  const uint8_t *text = (const uint8_t *)bytes.data;
  for (size_t i = 0, length; i < bytes.size; i += length) {
    length = text[i] < 0x80 ? 1 : utf8_sequence(text + i, bytes.size - i);
    if (!length) return false;
  }
  return true;
}

bool tfckpt_is_all_zero(const void *data, size_t size) {
  const char *bytes = data;
  return !size || (!bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0);
}

bool tfckpt_buffer_grow(tfckpt_buffer *buffer, size_t extra) {
  if (!buffer->failed &&
      tfckpt_vector_grow(&buffer->data, &buffer->capacity, buffer->size, TFCKPT_MAX(extra, 64), 1))
    return true;
  buffer->capacity = buffer->size; /* so that no later append fits */
  buffer->failed = true;
  return false;
}

void tfckpt_buffer_free(tfckpt_buffer *buffer) {
  free(buffer->data);
  *buffer = (tfckpt_buffer){0};
}

void tfckpt_buffer_printf(tfckpt_buffer *buffer, const char *format, ...) {
  for (size_t needed = 64;;) {
    char *room = tfckpt_buffer_room(buffer, needed);
    if (!room) return;
    size_t available = buffer->capacity - buffer->size;
    va_list args;
    va_start(args, format);
    size_t length = (size_t)vsnprintf(room, available, format, args);
    va_end(args);
    if (length < available) {
      buffer->size += length;
      return;
    }
    needed = TFCKPT_MAX(length, length + 1); /* an error's -1 must not wrap to 0 */
  }
}

const char *tfckpt_buffer_text(tfckpt_buffer *buffer) {
  char *end = tfckpt_buffer_room(buffer, 1);
  if (!end) return "";
  *end = '\0';
  return buffer->data;
}

void tfckpt_name_list_add(tfckpt_name_list *list, tfckpt_bytes name) {
  enum { MOST_SHOWN = 8, LONGEST = 160, ROOM_FOR_ENDING = 48 };
  size_t size = TFCKPT_MIN(name.size, LONGEST);
  bool fits = list->used + size + ROOM_FOR_ENDING < sizeof list->text;
  if (list->shown == list->count++ && list->shown < MOST_SHOWN && fits) {
    list->used += (size_t)snprintf(list->text + list->used, sizeof list->text - list->used,
                                   "%s'%.*s%s'", list->shown ? ", " : "", (int)size,
                                   size ? name.data : "", size < name.size ? "..." : "");
    list->shown++;
  }
}

const char *tfckpt_name_list_text(tfckpt_name_list *list) {
  if (list->count > list->shown)
    snprintf(list->text + list->used, sizeof list->text - list->used, " and %zu more",
             list->count - list->shown);
  return list->text;
}
