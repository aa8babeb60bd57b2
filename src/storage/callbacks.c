/* The store that is the caller's callbacks. */
#include "storage/file.h"
#include "tfckpt/storage.h"

typedef struct callback_store {
  tfckpt_store store;
  tfckpt_storage callbacks;
} callback_store;

typedef struct callback_file {
  tfckpt_file file;
  callback_store *store;
  char path[];
} callback_file;

/* A callback need fill in no more of its error than the message. */
static tfckpt_status adopt_error(tfckpt_status status, tfckpt_error *cause, tfckpt_error *err) {
  if (!status) return TFCKPT_OK;
  cause->code = status;
  cause->message[sizeof cause->message - 1] = '\0';
  if (!*cause->message)
    tfckpt_error_append(cause, status == TFCKPT_NOT_FOUND ? "not found" : "the storage failed");
  return tfckpt_error_copy(err, cause);
}

static tfckpt_status read_file(tfckpt_file *file, uint64_t offset, size_t size, void *out,
                               tfckpt_error *err) {
  const tfckpt_storage *callbacks = &((callback_file *)file)->store->callbacks;
  tfckpt_error cause = {0};
  return adopt_error(callbacks->read(callbacks->user, file->path, offset, size, out, &cause),
                     &cause, err);
}

static void close_file(tfckpt_file *file) {
  tfckpt_store_close(&((callback_file *)file)->store->store);
  free(file);
}

static tfckpt_status open_file(tfckpt_store *store, const char *path, tfckpt_file **out,
                               tfckpt_error *err) {
  static const tfckpt_file_ops OPS = {read_file, close_file};
  const tfckpt_storage *callbacks = &((callback_store *)store)->callbacks;
  tfckpt_error cause = {0};
  uint64_t size = 0, path_size = strlen(path) + 1;
  tfckpt_status st =
      adopt_error(callbacks->size(callbacks->user, path, &size, &cause), &cause, err);
  if (st) return tfckpt_context(err, st, "%s", path);
  callback_file *opened = malloc(sizeof *opened + path_size);
  if (!opened) return tfckpt_no_memory(err);
  opened->file = (tfckpt_file){.ops = &OPS,
                               .references = 1,
                               .path = memcpy(opened->path, path, path_size),
                               .size = TFCKPT_MIN(size, INT64_MAX)};
  opened->store = (callback_store *)tfckpt_store_retain(store);
  *out = &opened->file;
  return TFCKPT_OK;
}

static tfckpt_status add_name(void *listing, const char *name, tfckpt_error *err) {
  return tfckpt_listing_add(listing, tfckpt_text(name), err);
}

static tfckpt_status list_folder(tfckpt_store *store, const char *folder, tfckpt_listing *out,
                                 tfckpt_error *err) {
  const tfckpt_storage *callbacks = &((callback_store *)store)->callbacks;
  tfckpt_error cause = {0};
  tfckpt_status st = callbacks->list
                         ? callbacks->list(callbacks->user, folder, add_name, out, &cause)
                         : TFCKPT_NOT_FOUND;
  st = adopt_error(st, &cause, err);
  return tfckpt_context(err, st, "%s", folder);
}

static void close_store(tfckpt_store *store) {
  const tfckpt_storage *callbacks = &((callback_store *)store)->callbacks;
  if (callbacks->release) callbacks->release(callbacks->user);
  free(store);
}

tfckpt_status tfckpt_callback_store_new(const tfckpt_storage *callbacks, tfckpt_store **out,
                                        tfckpt_error *err) {
  static const tfckpt_store_ops OPS = {
      .open = open_file, .list = list_folder, .close = close_store};
  if (!callbacks->size || !callbacks->read)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "storage needs callbacks for size and read");
  callback_store *store = malloc(sizeof *store);
  if (!store) return tfckpt_no_memory(err);
  *store =
      (callback_store){{.ops = &OPS, .references = 1, .distant = callbacks->distant}, *callbacks};
  if (callbacks->retain) callbacks->retain(callbacks->user);
  *out = &store->store;
  return TFCKPT_OK;
}
