#include "storage/remote/http.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/map.h"
#include "base/system.h"
#include "base/watch.h"

enum {
  MOST_TRIES = 6,
  MOST_TIMEOUTS = 3,
  MOST_REDIRECTS = 8,
  FIRST_BACKOFF_MS = 100,
  DEFAULT_TIMEOUT_S = 15
};

/* Earlier versions leave headers out of the signature, which S3 refuses. */
#define FIRST_CURL_THAT_SIGNS 0x075600

tfckpt_status tfckpt_http_open(tfckpt_http *http, const char *url, tfckpt_error *err) {
  *http = (tfckpt_http){.process = getpid()};
  TFCKPT_TRY(tfckpt_service_for(url, &http->arena, &http->service, err));
  TFCKPT_TRY(tfckpt_libcurl_load(&http->curl, err));
  if (http->service.password &&
      http->curl.version_info(CURLVERSION_NOW)->version_num < FIRST_CURL_THAT_SIGNS)
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "signing S3 requests needs libcurl 7.86 or later");
  if (http->service.region) snprintf(http->region, sizeof http->region, "%s", http->service.region);

  bool failed = false;
  const char *timeout = tfckpt_environment("TFCKPT_HTTP_TIMEOUT", &http->arena, &failed);
  http->certificates = tfckpt_environment("CURL_CA_BUNDLE", &http->arena, &failed);
  if (!http->certificates)
    http->certificates = tfckpt_environment("SSL_CERT_FILE", &http->arena, &failed);
  if (failed) return tfckpt_no_memory(err);
  char *end = NULL;
  unsigned long seconds = timeout ? strtoul(timeout, &end, 10) : DEFAULT_TIMEOUT_S;
  if (!seconds || seconds > 86400 || (end && *end))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "TFCKPT_HTTP_TIMEOUT must be a whole number of seconds, 1 or more");
  http->timeout_ms = seconds * 1000;
  return TFCKPT_OK;
}

/* After a fork, the connections are the parent's: using or even closing one would garble it. */
void tfckpt_http_lock(tfckpt_http *http) {
  if (tfckpt_lock_take(&http->lock)) memset(&http->idle, 0, sizeof http->idle); /* half grown */
  if (http->process != getpid()) http->idle.count = 0;
  http->process = getpid();
}

void tfckpt_http_close(tfckpt_http *http) {
  tfckpt_http_lock(http);
  while (http->idle.count) http->curl.easy_cleanup(http->idle.items[--http->idle.count]);
  free(http->idle.items);
  tfckpt_lock_release(&http->lock);
  tfckpt_arena_free(&http->arena);
}

/* One call's use of a handle. */
typedef struct session {
  tfckpt_http *http;
  tfckpt_get *get;
  CURL *handle;
  char region[TFCKPT_HEADER_SIZE];
  tfckpt_buffer home; /* the service's own URL for the request */
} session;

static bool same_part(const tfckpt_libcurl *curl, CURLU *const *urls, CURLUPart part) {
  char *a = NULL, *b = NULL;
  bool same = !curl->url_get(urls[0], part, &a, CURLU_DEFAULT_PORT) &&
              !curl->url_get(urls[1], part, &b, CURLU_DEFAULT_PORT) && !strcasecmp(a, b);
  curl->free(a);
  curl->free(b);
  return same;
}

/* Credentials go only to the scheme, host and port that they were given for. */
static bool is_home(session *s) {
  if (!s->get->redirected) return true;
  const tfckpt_libcurl *curl = &s->http->curl;
  CURLU *urls[] = {curl->url(), curl->url()};
  bool same = urls[0] && urls[1] &&
              !curl->url_set(urls[0], CURLUPART_URL, tfckpt_buffer_text(&s->home), 0) &&
              !curl->url_set(urls[1], CURLUPART_URL, tfckpt_buffer_text(&s->get->url), 0) &&
              same_part(curl, urls, CURLUPART_SCHEME) && same_part(curl, urls, CURLUPART_HOST) &&
              same_part(curl, urls, CURLUPART_PORT);
  curl->url_cleanup(urls[0]);
  curl->url_cleanup(urls[1]);
  return same;
}

static void go_to(session *s, const char *elsewhere) {
  tfckpt_get *get = s->get;
  s->home.size = get->url.size = 0;
  if (get->listing)
    tfckpt_service_listing_url(&s->http->service, s->region, get->key, get->page_token, &s->home);
  else
    tfckpt_service_object_url(&s->http->service, s->region, get->key, &s->home);
  tfckpt_buffer_printf(&get->url, "%s", elsewhere ? elsewhere : tfckpt_buffer_text(&s->home));
  get->url.failed |= s->home.failed;
  get->redirected = elsewhere;
}

static bool is_https(const char *url) {
  return !strncasecmp(url, "https://", strlen("https://"));
}

/* S3 says which region a bucket is in when it is asked in another. */
static bool learn_region(session *s) {
  const char *region = s->get->headers.region;
  if (s->http->service.kind != TFCKPT_S3 || s->get->status < 300 || s->get->redirected ||
      !tfckpt_service_is_name(region) || !strcmp(region, s->region))
    return false;
  memcpy(s->region, region, sizeof s->region);
  return true;
}

/* A server's way to say that a path is a folder. */
static bool only_adds_slash(const session *s, const char *location) {
  tfckpt_bytes path = tfckpt_span(location, strcspn(location, "?"));
  return s->http->service.kind == TFCKPT_WEB && tfckpt_ends_with(path, "/");
}

/* Follows redirects. A failure in transit is left in `*result`, for the caller to retry. */
static tfckpt_status follow(session *s, CURLcode *result, tfckpt_error *err) {
  tfckpt_get *get = s->get;
  go_to(s, get->shortcut);
  for (int hop = 0; hop <= MOST_REDIRECTS; hop++) {
    const char *location;
    if ((*result = tfckpt_http_transfer(s->http, s->handle, get, is_home(s) ? s->region : NULL,
                                        &location)))
      return TFCKPT_OK;
    bool expired = get->shortcut && get->status >= 400 && get->status < 500;
    if (expired || learn_region(s)) {
      go_to(s, get->shortcut = NULL);
    } else if (!location) {
      return TFCKPT_OK;
    } else if (only_adds_slash(s, location)) {
      get->status = 404;
      return TFCKPT_OK;
    } else if (is_https(location) ||
               (!is_https(get->url.data) && !strncasecmp(location, "http://", strlen("http://")))) {
      go_to(s, location);
    } else {
      return tfckpt_fail(err, TFCKPT_IO, "the server redirects to an address that is not HTTPS");
    }
  }
  return tfckpt_fail(err, TFCKPT_IO, "the server redirects more than %d times", MOST_REDIRECTS);
}

static bool may_pass(CURLcode result, long status) {
  switch (result) {
    case CURLE_OK: return status == 408 || status == 429 || (status >= 500 && status != 501);
    case CURLE_COULDNT_CONNECT:
    case CURLE_GOT_NOTHING:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_SSL_CONNECT_ERROR: return true;
    default: return false;
  }
}

/* Doubles with each try, with jitter so that many processes do not come back as one. */
static tfckpt_status back_off(int tries, tfckpt_error *err) {
  uint64_t most = (uint64_t)FIRST_BACKOFF_MS << (tries - 1);
  for (uint64_t until = tfckpt_milliseconds() + most / 2 + tfckpt_hash_seed() % (most / 2);
       tfckpt_milliseconds() < until;) {
    usleep(TFCKPT_POLL_MS * 1000);
    TFCKPT_TRY(tfckpt_watch_poll(err));
  }
  return TFCKPT_OK;
}

static tfckpt_status fail_in_transit(const tfckpt_http *http, CURLcode result, tfckpt_error *err) {
  if (result == CURLE_OUT_OF_MEMORY) return tfckpt_no_memory(err);
  if (result == CURLE_OPERATION_TIMEDOUT)
    return tfckpt_fail(err, TFCKPT_IO,
                       "timed out: the server sent nothing for %" PRIu64 " s (TFCKPT_HTTP_TIMEOUT)",
                       http->timeout_ms / 1000);
  return tfckpt_fail(err, TFCKPT_IO, "the request failed: %s%s", http->curl.easy_strerror(result),
                     result == CURLE_PEER_FAILED_VERIFICATION
                         ? " (CURL_CA_BUNDLE names the certificates to trust)"
                         : "");
}

static tfckpt_status persist(session *s, tfckpt_error *err) {
  for (int tries = 1, timeouts = 0;; tries++) {
    CURLcode result;
    TFCKPT_TRY(follow(s, &result, err));
    TFCKPT_TRY(tfckpt_watch_poll(err));
    if (!may_pass(result, s->get->status))
      return result ? fail_in_transit(s->http, result, err) : TFCKPT_OK;
    timeouts += result == CURLE_OPERATION_TIMEDOUT;
    if (tries == MOST_TRIES || timeouts == MOST_TIMEOUTS) {
      tfckpt_status st =
          result ? fail_in_transit(s->http, result, err) : tfckpt_get_fail(s->http, s->get, err);
      tfckpt_error_append(err, "; gave up after %d tries", tries);
      return st;
    }
    TFCKPT_TRY(back_off(tries, err));
  }
}

tfckpt_status tfckpt_http_get(tfckpt_http *http, tfckpt_get *get, tfckpt_error *err) {
  session s = {.http = http, .get = get};
  tfckpt_http_lock(http);
  if (http->idle.count) s.handle = http->idle.items[--http->idle.count];
  memcpy(s.region, http->region, sizeof s.region);
  tfckpt_lock_release(&http->lock);
  if (!s.handle && !(s.handle = http->curl.easy_init())) return tfckpt_no_memory(err);

  tfckpt_status st = persist(&s, err);

  tfckpt_http_lock(http);
  memcpy(http->region, s.region, sizeof s.region);
  bool kept = TFCKPT_PUSH(&http->idle, s.handle);
  tfckpt_lock_release(&http->lock);
  if (!kept) http->curl.easy_cleanup(s.handle);
  tfckpt_buffer_free(&s.home);
  return st;
}

void tfckpt_get_free(tfckpt_get *get) {
  tfckpt_buffer_free(&get->body);
  tfckpt_buffer_free(&get->url);
}

/* The rest of an error's body may repeat the credentials, so only its code is shown. */
static tfckpt_bytes error_code(const tfckpt_get *get) {
  const char *start =
      get->body.size ? memmem(get->body.data, get->body.size, "<Code>", strlen("<Code>")) : NULL;
  if (!start) return tfckpt_text("");
  tfckpt_bytes code = tfckpt_span(start + strlen("<Code>"), 0);
  const char *end = get->body.data + get->body.size;
  while (code.data + code.size < end && (code.data[code.size] | 0x20) >= 'a' &&
         (code.data[code.size] | 0x20) <= 'z')
    code.size++;
  return code;
}

tfckpt_status tfckpt_get_fail(const tfckpt_http *http, const tfckpt_get *get, tfckpt_error *err) {
  static const char *const VARIABLES[] = {
      [TFCKPT_S3] = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
      [TFCKPT_GCS] = "GOOGLE_OAUTH_ACCESS_TOKEN"};
  const tfckpt_service *service = &http->service;
  bool denied = get->status == 401 || get->status == 403;
  tfckpt_bytes code = error_code(get);
  tfckpt_error_set(err, TFCKPT_IO, "the server %s (HTTP %ld%s%.*s)",
                   denied ? "denied access" : "refused the request", get->status,
                   code.size ? " " : "", TFCKPT_BYTES_ARGS(code));
  if (denied && VARIABLES[service->kind])
    tfckpt_error_append(err, "; %s %s",
                        service->user || service->header ? "check" : "access was anonymous, so set",
                        VARIABLES[service->kind]);
  if (err && denied) err->system_error = EACCES;
  return TFCKPT_IO;
}
