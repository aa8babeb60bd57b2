/* The place that fails says what happened, and each caller adds where. */
#ifndef TFCKPT_BASE_ERROR_H
#define TFCKPT_BASE_ERROR_H

#include <errno.h>
#include <inttypes.h>

#include "tfckpt/base.h"

#define TFCKPT_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* For functions that own nothing yet. */
#define TFCKPT_TRY(call)            \
  do {                              \
    tfckpt_status failed_ = (call); \
    if (failed_) return failed_;    \
  } while (0)

/* Fills `err` and yields `code`. A macro, so that analysers see that the result is not OK. */
#define tfckpt_fail(err, code, ...) (tfckpt_error_set(err, code, __VA_ARGS__), (code))
#define tfckpt_no_memory(err) tfckpt_fail(err, TFCKPT_NO_MEMORY, "out of memory")

/* The same for a failed system call: appends the text of errno, which also chooses the status. */
#define tfckpt_fail_errno(err, ...) tfckpt_status_of_errno(tfckpt_error_set_errno(err, __VA_ARGS__))

static inline tfckpt_status tfckpt_status_of_errno(int cause) {
  if (cause == ENOENT || cause == ENOTDIR) return TFCKPT_NOT_FOUND;
  return cause == ENOMEM ? TFCKPT_NO_MEMORY : TFCKPT_IO;
}

/* Yields `status`, a plain variable. If that is a failure, puts "where: " before the message. */
#define tfckpt_context(err, status, ...) \
  ((status) ? (tfckpt_error_prefix(err, __VA_ARGS__), (status)) : TFCKPT_OK)

TFCKPT_PRINTF(3, 4)
void tfckpt_error_set(tfckpt_error *err, tfckpt_status code, const char *format, ...);
/* Returns the errno. */
TFCKPT_PRINTF(2, 3) int tfckpt_error_set_errno(tfckpt_error *err, const char *format, ...);
TFCKPT_PRINTF(2, 3) void tfckpt_error_prefix(tfckpt_error *err, const char *format, ...);
TFCKPT_PRINTF(2, 3) void tfckpt_error_append(tfckpt_error *err, const char *format, ...);

/* Hands on a failure that was caught in an error of the callee's own. */
static inline tfckpt_status tfckpt_error_copy(tfckpt_error *err, const tfckpt_error *caught) {
  if (err) *err = *caught;
  return caught->code;
}

/* Tells the user something. Call it on the caller's thread only; `run` may be NULL. */
TFCKPT_PRINTF(2, 3) void tfckpt_note(const tfckpt_run *run, const char *format, ...);

/* The ending of "%zu tensor%s". */
static inline const char *tfckpt_plural(uint64_t count) {
  return count == 1 ? "" : "s";
}

#endif
