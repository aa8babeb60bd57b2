/* The folders that one call listed last. Without it, a call that looks for each of N checkpoints in
 * one folder would list that N times. */
#ifndef TFCKPT_STORAGE_LISTINGS_H
#define TFCKPT_STORAGE_LISTINGS_H

#include "base/lock.h"
#include "storage/file.h"

/* It starts as {0}, and is safe to share. */
typedef struct tfckpt_listings {
  tfckpt_lock lock;
  TFCKPT_VECTOR(struct tfckpt_listed_folder) folders; /* the oldest first */
} tfckpt_listings;

/* As tfckpt_store_list, but only the names that begin with `start`. */
tfckpt_status tfckpt_listings_find(tfckpt_listings *listings, tfckpt_store *store,
                                   const char *folder, tfckpt_bytes start, tfckpt_listing *out,
                                   tfckpt_error *err);

void tfckpt_listings_free(tfckpt_listings *listings);

#endif
