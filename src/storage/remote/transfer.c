/* One request and its answer. */
#include <stdio.h>
#include <strings.h>

#include "base/system.h"
#include "base/watch.h"
#include "storage/remote/http.h"

#define EMPTY_BODY_HASH "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

enum { RECEIVE_BUFFER = 256 << 10, MOST_KEPT_OF_ERROR = 16 << 10 };

typedef struct transfer {
  const tfckpt_http *http;
  CURL *handle;
  tfckpt_get *get;
  uint64_t heard_at; /* when the server last sent something */
  bool unwanted, stalled;
} transfer;

static void keep_header(tfckpt_bytes line, const char *name, char *out) {
  size_t start = strlen(name), end = line.size;
  if (line.size < start || strncasecmp(line.data, name, start) != 0) return;
  while (start < end && line.data[start] == ' ') start++;
  while (start < end && (unsigned char)line.data[end - 1] <= ' ') end--;
  snprintf(out, TFCKPT_HEADER_SIZE, "%.*s", (int)(end - start), line.data + start);
}

static size_t on_header(char *data, size_t one, size_t size, void *context) {
  (void)one;
  transfer *t = context;
  struct tfckpt_headers *headers = &t->get->headers;
  tfckpt_bytes line = tfckpt_span(data, size);
  t->heard_at = tfckpt_milliseconds();
  if (tfckpt_starts_with(line, "HTTP/")) memset(headers, 0, sizeof *headers);
  keep_header(line, "content-range:", headers->content_range);
  keep_header(line, "content-type:", headers->content_type);
  keep_header(line, "etag:", headers->etag);
  keep_header(line, "last-modified:", headers->last_modified);
  keep_header(line, "x-amz-bucket-region:", headers->region);
  return size;
}

static size_t on_body(char *data, size_t one, size_t size, void *context) {
  (void)one;
  transfer *t = context;
  tfckpt_get *get = t->get;
  t->heard_at = tfckpt_milliseconds();
  if (!get->received) t->http->curl.easy_getinfo(t->handle, CURLINFO_RESPONSE_CODE, &get->status);
  bool expected = get->status == (get->listing ? 200 : 206);
  /* Hang up on a server that sends a whole object in place of a range. */
  t->unwanted = !tfckpt_fits(get->received, size, expected ? get->size : MOST_KEPT_OF_ERROR);
  if (!t->unwanted && expected && get->into)
    memcpy(get->into + get->received, data, size);
  else if (!t->unwanted)
    tfckpt_buffer_append(&get->body, data, size);
  get->received += size;
  return t->unwanted || get->body.failed ? 0 : size;
}

static int on_progress(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d) {
  (void)a, (void)b, (void)c, (void)d;
  transfer *t = context;
  t->stalled = tfckpt_milliseconds() - t->heard_at > t->http->timeout_ms;
  return t->stalled || tfckpt_watch_poll(NULL);
}

#define SET(option, value) \
  (result = result ? result : curl->easy_setopt(t->handle, CURLOPT_##option, value))

static CURLcode add_header(const tfckpt_libcurl *curl, struct curl_slist **headers,
                           const char *line) {
  struct curl_slist *longer = curl->slist_append(*headers, line);
  if (longer) *headers = longer;
  return longer ? CURLE_OK : CURLE_OUT_OF_MEMORY;
}

static CURLcode set_credentials(transfer *t, const char *region, struct curl_slist **headers) {
  const tfckpt_libcurl *curl = &t->http->curl;
  const tfckpt_service *service = &t->http->service;
  CURLcode result = service->header ? add_header(curl, headers, service->header) : CURLE_OK;
  if (service->user && service->kind == TFCKPT_WEB) {
    char *login = curl->easy_unescape(t->handle, service->user, 0, NULL);
    if (!login) return CURLE_OUT_OF_MEMORY;
    SET(USERPWD, login);
    curl->free(login);
  } else if (service->user) {
    char provider[32 + TFCKPT_HEADER_SIZE];
    snprintf(provider, sizeof provider, "aws:amz:%s:s3", region);
    if (!result) result = add_header(curl, headers, "x-amz-content-sha256: " EMPTY_BODY_HASH);
    SET(AWS_SIGV4, provider);
    SET(USERNAME, service->user);
    SET(PASSWORD, service->password);
  }
  return result;
}

static CURLcode set_request(transfer *t) {
  const tfckpt_libcurl *curl = &t->http->curl;
  tfckpt_get *get = t->get;
  char range[48];
  snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, get->offset, get->offset + get->size - 1);
  CURLcode result = CURLE_OK;
  SET(URL, tfckpt_buffer_text(&get->url));
  SET(RANGE, get->listing ? NULL : range);
  SET(PATH_AS_IS, (long)(t->http->service.kind == TFCKPT_S3));
  SET(USERAGENT, "tfckpt/" TFCKPT_VERSION);
  SET(NOSIGNAL, 1L);
  SET(BUFFERSIZE, (long)RECEIVE_BUFFER);
  SET(CONNECTTIMEOUT_MS, (long)t->http->timeout_ms);
  if (t->http->certificates) SET(CAINFO, t->http->certificates);
  SET(HEADERFUNCTION, on_header);
  SET(HEADERDATA, t);
  SET(WRITEFUNCTION, on_body);
  SET(WRITEDATA, t);
  SET(XFERINFOFUNCTION, on_progress);
  SET(XFERINFODATA, t);
  SET(NOPROGRESS, 0L);
  return result;
}

CURLcode tfckpt_http_transfer(const tfckpt_http *http, CURL *handle, tfckpt_get *get,
                              const char *region, const char **location) {
  const tfckpt_libcurl *curl = &http->curl;
  transfer own = {.http = http, .handle = handle, .get = get, .heard_at = tfckpt_milliseconds()},
           *t = &own;
  struct curl_slist *headers = NULL;
  get->status = 0;
  get->received = get->body.size = 0;
  *location = NULL;
  curl->easy_reset(handle);
  CURLcode result = set_request(t);
  if (!result && region) result = set_credentials(t, region, &headers);
  SET(HTTPHEADER, headers);
  if (!result) result = curl->easy_perform(handle);
  curl->easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &get->status);
  curl->easy_getinfo(handle, CURLINFO_REDIRECT_URL, location);
  /* Closing the handle later may call back, and by then `own` is gone. */
  curl->easy_setopt(handle, CURLOPT_NOPROGRESS, 1L);
  curl->slist_free_all(headers);
  if (get->body.failed || get->url.failed) return CURLE_OUT_OF_MEMORY;
  return own.stalled ? CURLE_OPERATION_TIMEDOUT : own.unwanted ? CURLE_OK : result;
}
