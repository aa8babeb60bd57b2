/* Bytes by range, wherever they are. Files and stores are counted and safe to share. */
#ifndef TFCKPT_STORAGE_FILE_H
#define TFCKPT_STORAGE_FILE_H

#include <stdatomic.h>

#include "base/arena.h"
#include "base/vector.h"
#include "tfckpt/source.h"

/* ---- Files ---- */

typedef struct tfckpt_file tfckpt_file;

typedef struct tfckpt_file_ops {
  /* The range is inside the file and not empty. Callers put the path before a message. */
  tfckpt_status (*read)(tfckpt_file *file, uint64_t offset, size_t size, void *out,
                        tfckpt_error *err);
  void (*close)(tfckpt_file *file);
} tfckpt_file_ops;

struct tfckpt_file {
  const tfckpt_file_ops *ops; /* NULL in a file that only points to memory */
  _Atomic size_t references;
  const char *path; /* for messages */
  uint64_t size;
  uint64_t version;      /* a hash of its time or its ETag; 0 if it has neither */
  const uint8_t *memory; /* all of it, if it is in memory or mapped */
};

/* A file over bytes. It owns nothing, and closing it does nothing. */
static inline tfckpt_file tfckpt_memory_file(const char *path, const void *data, uint64_t size) {
  return (tfckpt_file){.path = path, .size = size, .memory = data ? data : ""};
}

/* A counted file over bytes that are the caller's, or NULL when memory runs out. */
tfckpt_file *tfckpt_memory_file_new(const char *path, const void *data, uint64_t size);

tfckpt_file *tfckpt_file_retain(tfckpt_file *file);
void tfckpt_file_close(tfckpt_file *file);

/* Fails with "truncated", and both sizes, unless the range is inside the file. */
tfckpt_status tfckpt_file_require(const tfckpt_file *file, uint64_t offset, uint64_t size,
                                  tfckpt_error *err);

/* No message of these three names the file: the caller adds it, with whatever else it knows. */
tfckpt_status tfckpt_file_read(tfckpt_file *file, uint64_t offset, size_t size, void *out,
                               tfckpt_error *err);

/* Points to a range: in place if the file is in memory, and otherwise in `arena`. */
tfckpt_status tfckpt_file_view(tfckpt_file *file, uint64_t offset, size_t size, tfckpt_arena *arena,
                               const uint8_t **out, tfckpt_error *err);

/* Fails if a local file was written to since it was opened. A checksum that matched once says
 * nothing of what is read after that. The message does not name the file. */
tfckpt_status tfckpt_file_require_unchanged(const tfckpt_file *file, tfckpt_error *err);

/* Whether it is a local file whose path still leads to it, as it was when it was opened. */
bool tfckpt_file_is_at_its_path(const tfckpt_file *file);

/* ---- Stores: the places that files come from ---- */

/* The names in a folder, of files and folders alike. It starts as {0}. */
typedef struct tfckpt_listing {
  TFCKPT_VECTOR(const char *) names;
  tfckpt_bytes start; /* if it is set beforehand, names that begin otherwise are passed over */
  tfckpt_arena arena;
} tfckpt_listing;

tfckpt_status tfckpt_listing_add(tfckpt_listing *listing, tfckpt_bytes name, tfckpt_error *err);
bool tfckpt_listing_has(const tfckpt_listing *listing, const char *name);
void tfckpt_listing_free(tfckpt_listing *listing);

typedef struct tfckpt_store tfckpt_store;

/* Messages name the path. */
typedef struct tfckpt_store_ops {
  /* TFCKPT_NOT_FOUND if there is no file of that name, though there may be a folder. */
  tfckpt_status (*open)(tfckpt_store *store, const char *path, tfckpt_file **out,
                        tfckpt_error *err);
  /* TFCKPT_NOT_FOUND if there is no such folder, or the store cannot list. */
  tfckpt_status (*list)(tfckpt_store *store, const char *folder, tfckpt_listing *out,
                        tfckpt_error *err);
  /* Optional. Where a store cannot tell an absent file from one that it may not read, adds that to
   * a TFCKPT_NOT_FOUND that is final, and returns the status to report. */
  tfckpt_status (*explain_absence)(tfckpt_store *store, tfckpt_error *err);
  void (*close)(tfckpt_store *store);
} tfckpt_store_ops;

struct tfckpt_store {
  const tfckpt_store_ops *ops;
  _Atomic size_t references;
  /* The path that it was made for, if that had secrets in it, without them; otherwise NULL. */
  const char *path;
  /* A request costs milliseconds, so make few, large ones, many at a time, and none on spec. */
  bool distant;
};

/* The store that serves `path` under these options. */
tfckpt_status tfckpt_store_for(const char *path, const tfckpt_open_options *options,
                               tfckpt_store **out, tfckpt_error *err);
tfckpt_status tfckpt_local_store_new(bool map, tfckpt_store **out, tfckpt_error *err);
tfckpt_status tfckpt_callback_store_new(const struct tfckpt_storage *callbacks, tfckpt_store **out,
                                        tfckpt_error *err);
tfckpt_status tfckpt_remote_store_new(const char *url, tfckpt_store **out, tfckpt_error *err);
tfckpt_store *tfckpt_store_retain(tfckpt_store *store);
void tfckpt_store_close(tfckpt_store *store);

static inline tfckpt_status tfckpt_store_open(tfckpt_store *store, const char *path,
                                              tfckpt_file **out, tfckpt_error *err) {
  return store->ops->open(store, path, out, err);
}

/* Yields `status`, or for a TFCKPT_NOT_FOUND whatever better one the store knows. */
static inline tfckpt_status tfckpt_store_explain(tfckpt_store *store, tfckpt_status status,
                                                 tfckpt_error *err) {
  bool can = status == TFCKPT_NOT_FOUND && store && store->ops->explain_absence;
  return can ? store->ops->explain_absence(store, err) : status;
}

/* Opens a file, but an absent one is no failure: it leaves `*out` NULL. */
tfckpt_status tfckpt_store_try(tfckpt_store *store, const char *path, tfckpt_file **out,
                               tfckpt_error *err);

/* Lists a folder in sorted order. "" is the current one. Free `out` whatever the result. */
tfckpt_status tfckpt_store_list(tfckpt_store *store, const char *folder, tfckpt_listing *out,
                                tfckpt_error *err);

#endif
