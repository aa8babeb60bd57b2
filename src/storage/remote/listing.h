#ifndef TFCKPT_STORAGE_REMOTE_LISTING_H
#define TFCKPT_STORAGE_REMOTE_LISTING_H

#include "storage/file.h"
#include "storage/remote/http.h"

/* Adds the names directly under `prefix`, which is "" or ends with a slash, from one page of a
 * bucket's listing. Sets `token` to that of the next page, or empties it after the last. */
tfckpt_status tfckpt_listing_add_page(tfckpt_service_kind kind, tfckpt_bytes text,
                                      const char *prefix, tfckpt_listing *out, tfckpt_buffer *token,
                                      tfckpt_error *err);

#endif
