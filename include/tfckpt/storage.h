/* Where bytes come from.
 *
 * Any path that is opened may be a URL: http://, https://, s3://BUCKET/KEY or gs://BUCKET/KEY.
 * Only the bytes that a call needs are fetched. docs/remote.md lists the environment variables that
 * give credentials; without them, access is anonymous.
 *
 * For any other place, set `storage` in tfckpt_open_options to callbacks of your own. */
#ifndef TFCKPT_STORAGE_H
#define TFCKPT_STORAGE_H

#include "base.h"

/* Adds one name to a listing; pass on a failure. */
typedef tfckpt_status (*tfckpt_list_add)(void *listing, const char *name, tfckpt_error *err);

/* The struct is copied. Its callbacks come from many threads at once, for as long as the source is
 * open. Paths are the one that was opened, and others made from it with "/" between their parts. A
 * callback that fails returns a status and writes the cause in `err->message`. */
typedef struct tfckpt_storage {
  /* TFCKPT_NOT_FOUND if there is no such file, or it is a folder. */
  tfckpt_status (*size)(void *user, const char *path, uint64_t *size, tfckpt_error *err);
  /* Fills all of `out`. The range is inside the file. */
  tfckpt_status (*read)(void *user, const char *path, uint64_t offset, size_t size, void *out,
                        tfckpt_error *err);
  /* Optional. Adds the last part of the path of each file and folder that is directly in `folder`;
   * TFCKPT_NOT_FOUND if there is no such folder. */
  tfckpt_status (*list)(void *user, const char *folder, tfckpt_list_add add, void *listing,
                        tfckpt_error *err);
  /* Optional. `retain` is called when a call takes these callbacks, and `release`, on any thread,
   * once all that it opened with them is closed. */
  void (*retain)(void *user);
  void (*release)(void *user);
  void *user;
  /* Each call is slow to answer, so make few, large ones, and more at once than there are CPUs. */
  bool distant;
  void *reserved[4];
} tfckpt_storage;

#endif
