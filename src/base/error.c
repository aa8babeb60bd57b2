#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A very long name must not push the cause out of the message. */
enum { MAX_PREFIX = 320 };

void tfckpt_error_set(tfckpt_error *err, tfckpt_status code, const char *format, ...) {
  if (!err) return;
  va_list args;
  va_start(args, format);
  vsnprintf(err->message, sizeof err->message, format, args);
  va_end(args);
  err->code = code;
  err->system_error = 0;
}

int tfckpt_error_set_errno(tfckpt_error *err, const char *format, ...) {
  int cause = errno;
  if (!err) return cause;
  va_list args;
  va_start(args, format);
  vsnprintf(err->message, sizeof err->message - 64, format, args);
  va_end(args);
  size_t used = strlen(err->message);
  snprintf(err->message + used, sizeof err->message - used, ": %s", strerror(cause));
  err->code = tfckpt_status_of_errno(cause);
  err->system_error = cause;
  return cause;
}

void tfckpt_error_prefix(tfckpt_error *err, const char *format, ...) {
  if (!err) return;
  char where[MAX_PREFIX], cause[sizeof err->message];
  va_list args;
  va_start(args, format);
  bool cut = vsnprintf(where, sizeof where, format, args) >= MAX_PREFIX;
  va_end(args);
  memcpy(cause, err->message, sizeof cause);
  err->message[0] = '\0';
  tfckpt_error_append(err, "%s%s: %s", where, cut ? "..." : "", cause);
}

void tfckpt_error_append(tfckpt_error *err, const char *format, ...) {
  if (!err) return;
  size_t used = strlen(err->message);
  va_list args;
  va_start(args, format);
  vsnprintf(err->message + used, sizeof err->message - used, format, args);
  va_end(args);
}

void tfckpt_note(const tfckpt_run *run, const char *format, ...) {
  if (!run || !run->note) return;
  char message[2048];
  va_list args;
  va_start(args, format);
  vsnprintf(message, sizeof message, format, args);
  va_end(args);
  run->note(run->user, message);
}
