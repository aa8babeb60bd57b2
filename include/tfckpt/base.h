/* Errors, byte strings, and the settings that every long call takes. */
#ifndef TFCKPT_BASE_H
#define TFCKPT_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TFCKPT_VERSION "0.1.0"

#ifdef __cplusplus
#define TFCKPT_API extern "C" __attribute__((visibility("default")))
#else
#define TFCKPT_API __attribute__((visibility("default")))
#endif

/* The version of the library in use, which may be later than TFCKPT_VERSION. */
TFCKPT_API const char *tfckpt_version(void);

typedef enum tfckpt_status {
  TFCKPT_OK = 0,
  TFCKPT_INVALID_ARGUMENT, /* the request is wrong, whatever the files hold */
  TFCKPT_NOT_FOUND,        /* no such file or checkpoint */
  TFCKPT_NO_SUCH_KEY,      /* no such tensor, node or id */
  TFCKPT_EXISTS,           /* the target is there and may not be replaced */
  TFCKPT_CORRUPT,          /* an input is damaged, or is no checkpoint */
  TFCKPT_INCOMPLETE,       /* the stored slices leave out part of what was asked for */
  TFCKPT_UNSUPPORTED,      /* valid, but the format or this build cannot do it */
  TFCKPT_LIMIT,            /* an input is beyond a stated limit */
  TFCKPT_IO,               /* the system or a server refused */
  TFCKPT_NO_MEMORY,
  TFCKPT_CANCELLED /* the progress callback asked to stop */
} tfckpt_status;

/* `message` names the file, the tensor and the cause. It quotes untrusted names as they are, so
 * escape it before showing it on a terminal or a page. */
typedef struct tfckpt_error {
  tfckpt_status code;
  int system_error; /* the errno behind the failure, or 0 */
  char message[1024];
} tfckpt_error;

/* Bytes that someone else owns. They may hold NUL and need not end with one. */
typedef struct tfckpt_bytes {
  const char *data;
  size_t size;
} tfckpt_bytes;

/* How a call runs and what it tells its caller. Callbacks come on the calling thread only. */
typedef struct tfckpt_run {
  /* The most threads to use. 0: the CPUs that the process may use. Small jobs start none. */
  unsigned threads;
  /* Called when work starts, then up to 50 times a second, and last before anything is published.
   * The counts are bytes, and `total` grows when a job needs another pass. Return false to cancel:
   * the call fails with TFCKPT_CANCELLED and leaves no file behind. */
  bool (*progress)(void *user, uint64_t done, uint64_t total);
  /* Receives one line for each thing that a user should know but that is no failure. */
  void (*note)(void *user, const char *message);
  void *user;
  void *reserved[4];
} tfckpt_run;

/* Frees a result whose description says so. */
TFCKPT_API void tfckpt_free(void *memory);

#endif
