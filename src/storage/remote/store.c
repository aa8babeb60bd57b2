/* The store behind a URL. */
#include "base/map.h"
#include "storage/remote/listing.h"

/* Opening a file fetches its start along with its size. An index is needed whole, so that saves a
 * round trip; of other files, formats need only enough to recognise them. */
#define INDEX_START (16 * TFCKPT_MIB)
#define FILE_START (4 * TFCKPT_KIB)

#define MAX_PAGE_SIZE (32 * TFCKPT_MIB)
enum { MOST_PAGES = 2000 };

typedef struct remote_store {
  tfckpt_store store;
  tfckpt_http http;
  const char *as_given;
  tfckpt_error doubt; /* why a file that counted as absent may not be; under the http's lock */
} remote_store;

typedef struct remote_file {
  tfckpt_file file;
  remote_store *store;
  const char *key;
  tfckpt_get first; /* the answer that opened it */
  char path[];
} remote_file;

static uint64_t version_of(const tfckpt_get *get) {
  return tfckpt_hash(
      tfckpt_text(*get->headers.etag ? get->headers.etag : get->headers.last_modified), 0);
}

static bool take_number(const char **at, const char *before, uint64_t *number) {
  if (!tfckpt_starts_with(tfckpt_text(*at), before)) return false;
  const char *start = *at + strlen(before);
  char *end;
  *number = strtoull(start, &end, 10);
  *at = end;
  return end > start && *number <= INT64_MAX;
}

/* Checks that the answer is the range that was asked for, as far as the object goes. */
static tfckpt_status check_range(const remote_store *store, const tfckpt_get *get,
                                 uint64_t *object_size, tfckpt_error *err) {
  if (get->status == 200)
    return tfckpt_fail(
        err, TFCKPT_UNSUPPORTED,
        "the server ignores range requests (HTTP 200, not 206), so download the checkpoint first");
  if (get->status != 206) return tfckpt_get_fail(&store->http, get, err);
  const char *at = get->headers.content_range;
  uint64_t first, last;
  if (take_number(&at, "bytes ", &first) && take_number(&at, "-", &last) &&
      take_number(&at, "/", object_size) && first == get->offset && first <= last &&
      last + 1 == TFCKPT_MIN(first + get->size, *object_size) && get->received == last + 1 - first)
    return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_IO,
                     "the server sent the wrong range: asked for %" PRIu64 " bytes from %" PRIu64
                     ", it sent %" PRIu64 " with Content-Range '%s'",
                     get->size, get->offset, get->received, get->headers.content_range);
}

static tfckpt_status read_remote(tfckpt_file *file, uint64_t offset, size_t size, void *out,
                                 tfckpt_error *err) {
  const remote_file *remote = (remote_file *)file;
  const tfckpt_buffer *start = &remote->first.body;
  if (tfckpt_fits(offset, size, start->size)) {
    memcpy(out, start->data + offset, size);
    return TFCKPT_OK;
  }
  tfckpt_get get = {.key = remote->key,
                    .offset = offset,
                    .size = size,
                    .into = out,
                    .shortcut = remote->first.redirected ? remote->first.url.data : NULL};
  uint64_t object_size = 0;
  tfckpt_status st = tfckpt_http_get(&remote->store->http, &get, err);
  bool gone = !st && (get.status == 404 || get.status == 416);
  if (!st && !gone) st = check_range(remote->store, &get, &object_size, err);
  if (!st && (gone || object_size != file->size || version_of(&get) != file->version))
    st = tfckpt_fail(err, TFCKPT_IO, "the object changed while it was being read");
  tfckpt_get_free(&get);
  return st;
}

static void close_remote(tfckpt_file *file) {
  remote_file *remote = (remote_file *)file;
  tfckpt_get_free(&remote->first);
  tfckpt_store_close(&remote->store->store);
  free(remote);
}

/* Finding a checkpoint means asking for names that may not exist, and many servers answer those
 * with "forbidden", or with a web page. Such a file counts as absent; the reason is kept in case no
 * other is found. */
static bool counts_as_absent(remote_store *store, const tfckpt_get *get) {
  bool is_page = get->status == 200 && strstr(get->headers.content_type, "html");
  bool doubtful = get->status == 400 || get->status == 401 || get->status == 403;
  tfckpt_http_lock(&store->http);
  if (doubtful) tfckpt_get_fail(&store->http, get, &store->doubt);
  if (is_page && !get->listing)
    tfckpt_error_set(&store->doubt, TFCKPT_IO,
                     "the server answers with an HTML page, not with a range of a file; use the "
                     "direct (raw) link");
  tfckpt_lock_release(&store->http.lock);
  return is_page || doubtful || get->status == 404 || get->status == 410;
}

static tfckpt_status fetch_start(remote_file *remote, tfckpt_error *err) {
  tfckpt_get *get = &remote->first;
  *get = (tfckpt_get){
      .key = remote->key,
      .size = tfckpt_ends_with(tfckpt_text(remote->key), ".index") ? INDEX_START : FILE_START};
  TFCKPT_TRY(tfckpt_http_get(&remote->store->http, get, err));
  if (counts_as_absent(remote->store, get))
    return tfckpt_fail(err, TFCKPT_NOT_FOUND, "no such object (HTTP %ld)", get->status);
  remote->file.version = version_of(get);
  bool is_empty = get->status == 416 || (get->status == 200 && !get->received);
  if (is_empty) get->body.size = 0;
  return is_empty ? TFCKPT_OK : check_range(remote->store, get, &remote->file.size, err);
}

static const char *without_secrets(const remote_store *store, const char *path) {
  return strcmp(path, store->as_given) == 0 ? store->store.path : path;
}

static tfckpt_status open_remote(tfckpt_store *base, const char *path, tfckpt_file **out,
                                 tfckpt_error *err) {
  static const tfckpt_file_ops OPS = {read_remote, close_remote};
  remote_store *store = (remote_store *)base;
  path = without_secrets(store, path);
  const char *key = tfckpt_service_key(&store->http.service, path);
  if (!key || !*key) return tfckpt_fail(err, TFCKPT_NOT_FOUND, "%s names no object", path);
  size_t path_size = strlen(path) + 1;
  remote_file *remote = calloc(1, sizeof *remote + path_size);
  if (!remote) return tfckpt_no_memory(err);
  remote->file =
      (tfckpt_file){.ops = &OPS, .references = 1, .path = memcpy(remote->path, path, path_size)};
  remote->store = (remote_store *)tfckpt_store_retain(base);
  remote->key = remote->path + (key - path);
  tfckpt_status st = fetch_start(remote, err);
  if (st)
    close_remote(&remote->file);
  else
    *out = &remote->file;
  return tfckpt_context(err, st, "%s", path);
}

static tfckpt_status list_page(remote_store *store, const char *prefix, tfckpt_buffer *token,
                               tfckpt_listing *out, tfckpt_error *err) {
  bool is_first = !token->size;
  tfckpt_get get = {.key = prefix,
                    .listing = true,
                    .page_token = is_first ? NULL : tfckpt_buffer_text(token),
                    .size = MAX_PAGE_SIZE};
  tfckpt_status st = tfckpt_http_get(&store->http, &get, err);
  if (!st && get.status == 200)
    st = tfckpt_listing_add_page(store->http.service.kind, tfckpt_buffer_bytes(&get.body), prefix,
                                 out, token, err);
  else if (!st && !(is_first && counts_as_absent(store, &get)))
    st = tfckpt_get_fail(&store->http, &get, err);
  tfckpt_get_free(&get);
  return st;
}

static tfckpt_status list_pages(remote_store *store, const char *key, tfckpt_listing *out,
                                tfckpt_error *err) {
  bool bare = !*key || tfckpt_ends_with(tfckpt_text(key), "/");
  const char *prefix = tfckpt_arena_printf(&out->arena, "%s%s", key, bare ? "" : "/");
  if (!prefix) return tfckpt_no_memory(err);
  tfckpt_buffer token = {0};
  tfckpt_status st = TFCKPT_OK;
  for (int page = 0; !st && (!page || token.size); page++)
    st = page < MOST_PAGES
             ? list_page(store, prefix, &token, out, err)
             : tfckpt_fail(err, TFCKPT_LIMIT, "its listing has more than %d pages", MOST_PAGES);
  tfckpt_buffer_free(&token);
  return st;
}

static tfckpt_status list_remote(tfckpt_store *base, const char *folder, tfckpt_listing *out,
                                 tfckpt_error *err) {
  remote_store *store = (remote_store *)base;
  folder = without_secrets(store, folder);
  const char *key = tfckpt_service_key(&store->http.service, folder);
  tfckpt_status st =
      key && store->http.service.kind != TFCKPT_WEB ? list_pages(store, key, out, err) : TFCKPT_OK;
  if (!st && !out->names.count)
    st = tfckpt_fail(err, TFCKPT_NOT_FOUND, "no such folder, or it cannot be listed");
  return tfckpt_context(err, st, "%s", folder);
}

static tfckpt_status explain_absence(tfckpt_store *base, tfckpt_error *err) {
  remote_store *store = (remote_store *)base;
  tfckpt_http_lock(&store->http);
  tfckpt_status st = store->doubt.code ? store->doubt.code : TFCKPT_NOT_FOUND;
  if (store->doubt.code && err) {
    tfckpt_error_append(err, ", or it cannot be read: %s", store->doubt.message);
    err->code = st;
    err->system_error = store->doubt.system_error;
  }
  tfckpt_lock_release(&store->http.lock);
  return st;
}

static void close_store(tfckpt_store *store) {
  tfckpt_http_close(&((remote_store *)store)->http);
  free(store);
}

tfckpt_status tfckpt_remote_store_new(const char *url, tfckpt_store **out, tfckpt_error *err) {
  static const tfckpt_store_ops OPS = {open_remote, list_remote, explain_absence, close_store};
  remote_store *store = calloc(1, sizeof *store);
  if (!store) return tfckpt_no_memory(err);
  tfckpt_status st = tfckpt_http_open(&store->http, url, err);
  if (!st && !(store->as_given = tfckpt_arena_string(&store->http.arena, tfckpt_text(url))))
    st = tfckpt_no_memory(err);
  store->store = (tfckpt_store){
      .ops = &OPS, .references = 1, .path = store->http.service.path, .distant = true};
  if (st)
    close_store(&store->store);
  else
    *out = &store->store;
  return st;
}
