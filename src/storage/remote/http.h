/* GET requests to one service: over reused connections, with time-outs, retries and redirects. */
#ifndef TFCKPT_STORAGE_REMOTE_HTTP_H
#define TFCKPT_STORAGE_REMOTE_HTTP_H

#include <sys/types.h>

#include "base/lock.h"
#include "base/vector.h"
#include "storage/remote/libcurl.h"
#include "storage/remote/service.h"

enum { TFCKPT_HEADER_SIZE = 160 };

/* Many threads may use one at once. */
typedef struct tfckpt_http {
  tfckpt_service service;
  tfckpt_libcurl curl;
  const char *certificates; /* NULL for the system's */
  uint64_t timeout_ms;
  tfckpt_arena arena;

  tfckpt_lock lock; /* guards the rest */
  TFCKPT_VECTOR(CURL *) idle;
  pid_t process; /* whose connections those hold */
  char region[TFCKPT_HEADER_SIZE];
} tfckpt_http;

/* Call tfckpt_http_close whatever the result. */
tfckpt_status tfckpt_http_open(tfckpt_http *http, const char *url, tfckpt_error *err);
void tfckpt_http_close(tfckpt_http *http);

/* Release it with tfckpt_lock_release. */
void tfckpt_http_lock(tfckpt_http *http);

typedef struct tfckpt_get {
  /* What to ask for: an object's bytes, or with `listing`, a page of the keys that start so. */
  const char *key, *page_token;
  bool listing;
  uint64_t offset, size; /* for a listing, the most to accept */
  char *into;            /* room for `size` bytes; with NULL they go to `body` */
  const char *shortcut;  /* optional: where this object was redirected to before */

  /* The answer. Only a 206, or a 200 for a listing, has its body kept; of any other, the start. */
  long status;
  uint64_t received;
  tfckpt_buffer body;
  tfckpt_buffer url; /* that gave the answer. It may hold secrets */
  bool redirected;
  struct tfckpt_headers {
    char content_range[TFCKPT_HEADER_SIZE], content_type[TFCKPT_HEADER_SIZE],
        etag[TFCKPT_HEADER_SIZE], last_modified[TFCKPT_HEADER_SIZE], region[TFCKPT_HEADER_SIZE];
  } headers;
} tfckpt_get;

/* Succeeds with whatever status the server settles on. No message holds a URL or a secret. Call
 * tfckpt_get_free whatever the result. */
tfckpt_status tfckpt_http_get(tfckpt_http *http, tfckpt_get *get, tfckpt_error *err);
void tfckpt_get_free(tfckpt_get *get);

/* Fails with the status that the server gave, and what would help. */
tfckpt_status tfckpt_get_fail(const tfckpt_http *http, const tfckpt_get *get, tfckpt_error *err);

/* ---- transfer.c ---- */

/* One request to `get->url` on one handle. If the answer is a redirect, sets
 * `*location`, which lasts until the handle's next use. `region` is NULL unless credentials may go
 * with it. */
CURLcode tfckpt_http_transfer(const tfckpt_http *http, CURL *handle, tfckpt_get *get,
                              const char *region, const char **location);

#endif
