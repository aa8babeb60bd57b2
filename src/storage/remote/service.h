/* What a URL and the environment say: which server to ask, for what, and with which credentials. */
#ifndef TFCKPT_STORAGE_REMOTE_SERVICE_H
#define TFCKPT_STORAGE_REMOTE_SERVICE_H

#include "base/arena.h"

typedef enum tfckpt_service_kind { TFCKPT_WEB, TFCKPT_S3, TFCKPT_GCS } tfckpt_service_kind;

/* It serves one host or one bucket. Its strings are in the arena that it was made with. */
typedef struct tfckpt_service {
  tfckpt_service_kind kind;
  const char *path; /* the URL that was given, less any password and query: fit for messages */
  const char *root; /* how all its paths start, without the slash that follows */
  const char *bucket;
  const char *endpoint; /* where requests go; NULL for Amazon's, which depends on the region */
  const char *region;   /* S3's first guess */

  /* Secrets, each NULL if there is none. */
  const char *user, *password; /* for S3, the key that signs */
  const char *header;          /* a whole line, with a token */
  const char *query;           /* of a presigned URL */
} tfckpt_service;

tfckpt_status tfckpt_service_for(const char *url, tfckpt_arena *arena, tfckpt_service *out,
                                 tfckpt_error *err);

/* What follows the root and its slash, or NULL if the path is of another host or bucket. */
const char *tfckpt_service_key(const tfckpt_service *service, const char *path);

/* Whether the text can be a bucket's or a region's name, and so is safe in a URL. */
bool tfckpt_service_is_name(const char *text);

/* Each appends a URL: of an object, and of a page of a folder's listing. `token` may be NULL. */
void tfckpt_service_object_url(const tfckpt_service *service, const char *region, const char *key,
                               tfckpt_buffer *out);
void tfckpt_service_listing_url(const tfckpt_service *service, const char *region,
                                const char *prefix, const char *token, tfckpt_buffer *out);

/* A variable's value without the white space around it; NULL if that is empty, or memory runs out
 * and `*failed` is set. */
const char *tfckpt_environment(const char *name, tfckpt_arena *arena, bool *failed);

#endif
