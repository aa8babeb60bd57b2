/* libcurl, loaded when a URL is first opened. Linking it would cost every run milliseconds and
 * megabytes, and a wheel would have to carry its own TLS library and certificate paths. */
#ifndef TFCKPT_STORAGE_REMOTE_LIBCURL_H
#define TFCKPT_STORAGE_REMOTE_LIBCURL_H

#include <curl/curl.h>

#include "base/error.h"

/* clang-format off */
#define TFCKPT_CURL_FUNCTIONS(X)                                                               \
  X(global_init_mem) X(version_info) X(free) X(slist_append) X(slist_free_all)                     \
  X(easy_init) X(easy_reset) X(easy_setopt) X(easy_perform) X(easy_getinfo) X(easy_cleanup)    \
  X(easy_strerror) X(easy_unescape) X(url) X(url_set) X(url_get) X(url_cleanup)
/* clang-format on */

typedef struct tfckpt_libcurl {
#define TFCKPT_MEMBER(name)                                            \
  __typeof__(curl_##name) *name; /* NOLINT(bugprone-macro-parentheses) \
                                  */
  TFCKPT_CURL_FUNCTIONS(TFCKPT_MEMBER)
#undef TFCKPT_MEMBER
} tfckpt_libcurl;

/* It stays loaded for as long as the process runs. */
tfckpt_status tfckpt_libcurl_load(tfckpt_libcurl *curl, tfckpt_error *err);

#endif
