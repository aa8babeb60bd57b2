#include "storage/remote/libcurl.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"

static bool find(void *library, const char *name, void *function) {
  void *address = dlsym(library, name);
  memcpy(function, &address, sizeof address);
  return address;
}

tfckpt_status tfckpt_libcurl_load(tfckpt_libcurl *curl, tfckpt_error *err) {
  /* TensorFlow, for one, exports its own curl and TLS library to the whole process, and libcurl
   * would crash on those. Keeping it to its own also hides the program's malloc, so that is passed.
   */
  void *library = tfckpt_library_open("libcurl.so.4", "SSL_CTX_new");
  bool loaded = library;
#define FIND(name) loaded = loaded && find(library, "curl_" #name, &curl->name);
  TFCKPT_CURL_FUNCTIONS(FIND)

  if (!loaded)
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                       "reading a URL needs libcurl 7.75 or later (Debian and Ubuntu: libcurl4)");
  CURLcode result =
      curl->global_init_mem(CURL_GLOBAL_DEFAULT, malloc, free, realloc, strdup, calloc);
  return result
             ? tfckpt_fail(err, TFCKPT_IO, "libcurl cannot start: %s", curl->easy_strerror(result))
             : TFCKPT_OK;
}
