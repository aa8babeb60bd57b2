#include "storage/remote/service.h"

#include <stdlib.h>
#include <strings.h>

#define UNRESERVED "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~"

const char *tfckpt_environment(const char *name, tfckpt_arena *arena, bool *failed) {
  const char *value = getenv(name);
  if (!value) return NULL;
  /* Stopping at a line's end also keeps a value from becoming a header of its own. */
  value += strspn(value, " \t\r\n");
  tfckpt_bytes text = tfckpt_span(value, strcspn(value, "\r\n"));
  while (tfckpt_ends_with(text, " ") || tfckpt_ends_with(text, "\t")) text.size--;
  const char *copy = text.size ? tfckpt_arena_string(arena, text) : NULL;
  *failed |= text.size && !copy;
  return copy;
}

bool tfckpt_service_is_name(const char *text) {
  return *text && *text != '.' && !text[strspn(text, UNRESERVED)];
}

typedef struct builder {
  tfckpt_service *service;
  tfckpt_arena *arena;
  bool failed;
} builder;

static const char *kept(builder *b, const char *text) {
  b->failed |= !text;
  return text ? text : "";
}

static const char *copy(builder *b, const char *start, const char *end) {
  return kept(b, tfckpt_arena_string(b->arena, tfckpt_span(start, (size_t)(end - start))));
}

static const char *variable(builder *b, const char *name, const char *other_name) {
  const char *value = tfckpt_environment(name, b->arena, &b->failed);
  return value || !other_name ? value : tfckpt_environment(other_name, b->arena, &b->failed);
}

/* Emulators are often named as a bare host and port. */
static const char *endpoint_of(builder *b, const char *value) {
  size_t size = strlen(value);
  while (size && value[size - 1] == '/') size--;
  return kept(b, tfckpt_arena_printf(b->arena, "%s%.*s", strstr(value, "://") ? "" : "http://",
                                     (int)size, value));
}

/* The question marks of a V1 pattern begin no query. */
static const char *find_query(const char *path) {
  static const char PATTERN[] = "\?\?\?\?\?-of-";
  for (path += strcspn(path, "?#"); tfckpt_starts_with(tfckpt_text(path), PATTERN);
       path += strcspn(path, "?#"))
    path += strlen(PATTERN);
  return path;
}

static void describe_web(builder *b, const char *url, const char *host) {
  tfckpt_service *service = b->service;
  const char *scheme = copy(b, url, host), *path = host + strcspn(host, "/?#"),
             *query = find_query(path);
  const char *at = memrchr(host, '@', (size_t)(path - host));
  if (at) {
    service->user = copy(b, host, at);
    host = at + 1;
  }
  if (*query == '?') service->query = copy(b, query, query + strcspn(query, "#"));
  service->root = service->endpoint =
      kept(b, tfckpt_arena_printf(b->arena, "%s%s", scheme, copy(b, host, path)));
  service->path =
      kept(b, tfckpt_arena_printf(b->arena, "%s%s", service->root, copy(b, path, query)));
}

static tfckpt_status describe_s3(builder *b, tfckpt_error *err) {
  tfckpt_service *service = b->service;
  const char *endpoint = variable(b, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
  const char *region = variable(b, "AWS_REGION", "AWS_DEFAULT_REGION"),
             *token = variable(b, "AWS_SESSION_TOKEN", NULL);
  service->endpoint = endpoint ? endpoint_of(b, endpoint) : NULL;
  service->region = region ? region : "us-east-1";
  service->user = variable(b, "AWS_ACCESS_KEY_ID", NULL);
  service->password = variable(b, "AWS_SECRET_ACCESS_KEY", NULL);
  if (token && service->user)
    service->header = kept(b, tfckpt_arena_printf(b->arena, "x-amz-security-token: %s", token));
  if (!b->failed && !service->user != !service->password)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
  if (!tfckpt_service_is_name(service->region))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "AWS_REGION is not a region's name");
  return TFCKPT_OK;
}

static void describe_gcs(builder *b) {
  const char *emulator = variable(b, "STORAGE_EMULATOR_HOST", NULL),
             *token = variable(b, "GOOGLE_OAUTH_ACCESS_TOKEN", NULL);
  b->service->endpoint = emulator ? endpoint_of(b, emulator) : "https://storage.googleapis.com";
  if (token)
    b->service->header = kept(b, tfckpt_arena_printf(b->arena, "Authorization: Bearer %s", token));
}

static bool has_scheme(const char *url, const char *scheme) {
  return !strncasecmp(url, scheme, strlen(scheme));
}

tfckpt_status tfckpt_service_for(const char *url, tfckpt_arena *arena, tfckpt_service *out,
                                 tfckpt_error *err) {
  builder b = {out, arena, false};
  const char *host = strstr(url, "://") + strlen("://");
  *out = (tfckpt_service){.kind = has_scheme(url, "s3://")   ? TFCKPT_S3
                                  : has_scheme(url, "gs://") ? TFCKPT_GCS
                                                             : TFCKPT_WEB};
  if (out->kind == TFCKPT_WEB) {
    if (!has_scheme(url, "http://") && !has_scheme(url, "https://"))
      return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                         "cannot read %.*s URLs, only http://, https://, s3:// and gs://",
                         (int)TFCKPT_MIN(host - url, 32), url);
    describe_web(&b, url, host);
    return b.failed ? tfckpt_no_memory(err) : TFCKPT_OK;
  }
  const char *key = host + strcspn(host, "/");
  out->path = copy(&b, url, url + strlen(url));
  out->root = copy(&b, url, key);
  out->bucket = copy(&b, host, key);
  if (out->kind == TFCKPT_S3)
    TFCKPT_TRY(describe_s3(&b, err));
  else
    describe_gcs(&b);
  if (b.failed) return tfckpt_no_memory(err);
  if (tfckpt_service_is_name(out->bucket)) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "the URL does not start with a bucket's name, as in %.5sbucket/key", url);
}

const char *tfckpt_service_key(const tfckpt_service *service, const char *path) {
  if (!tfckpt_starts_with(tfckpt_text(path), service->root)) return NULL;
  path += strlen(service->root);
  return *path == '/' ? path + 1 : *path ? NULL : path;
}

static void put_encoded(tfckpt_buffer *out, const char *text, const char *also_plain) {
  for (; *text; text++)
    if (strchr(UNRESERVED, *text) || strchr(also_plain, *text))
      tfckpt_buffer_put(out, (uint8_t)*text);
    else
      tfckpt_buffer_printf(out, "%%%02X", (unsigned char)*text);
}

static void put_bucket(const tfckpt_service *service, const char *region, tfckpt_buffer *out) {
  if (service->kind == TFCKPT_GCS)
    tfckpt_buffer_printf(out, "%s/storage/v1/b/%s/o", service->endpoint, service->bucket);
  else if (service->endpoint)
    tfckpt_buffer_printf(out, "%s/%s", service->endpoint, service->bucket);
  else
    tfckpt_buffer_printf(out, "https://s3.%s.amazonaws.com/%s", region, service->bucket);
}

void tfckpt_service_object_url(const tfckpt_service *service, const char *region, const char *key,
                               tfckpt_buffer *out) {
  if (service->kind == TFCKPT_WEB) {
    /* A web address is sent as it was typed, apart from what cannot be in one. */
    tfckpt_buffer_printf(out, "%s/", service->endpoint);
    put_encoded(out, key, "/%!$&'()*+,;=:@");
    tfckpt_buffer_printf(out, "%s", service->query ? service->query : "");
    return;
  }
  put_bucket(service, region, out);
  tfckpt_buffer_put(out, '/');
  put_encoded(out, key, service->kind == TFCKPT_S3 ? "/" : "");
  if (service->kind == TFCKPT_GCS) tfckpt_buffer_printf(out, "?alt=media");
}

/* The parameters are in sorted order, as signing needs. */
void tfckpt_service_listing_url(const tfckpt_service *service, const char *region,
                                const char *prefix, const char *token, tfckpt_buffer *out) {
  bool s3 = service->kind == TFCKPT_S3;
  put_bucket(service, region, out);
  tfckpt_buffer_put(out, '?');
  if (token) {
    tfckpt_buffer_printf(out, "%s=", s3 ? "continuation-token" : "pageToken");
    put_encoded(out, token, "");
    tfckpt_buffer_put(out, '&');
  }
  tfckpt_buffer_printf(out, "delimiter=%%2F%s&prefix=", s3 ? "&list-type=2" : "");
  put_encoded(out, prefix, "");
}
