#include "storage/file.h"
#include "storage/path.h"

tfckpt_status tfckpt_store_for(const char *path, const tfckpt_open_options *options,
                               tfckpt_store **out, tfckpt_error *err) {
  if (options->storage) return tfckpt_callback_store_new(options->storage, out, err);
  if (!tfckpt_path_is_url(path)) return tfckpt_local_store_new(options->map, out, err);
#ifdef TFCKPT_HAVE_REMOTE
  return tfckpt_remote_store_new(path, out, err);
#else
  return tfckpt_fail(
      err, TFCKPT_UNSUPPORTED,
      "this build cannot read URLs; build with libcurl, Expat and Jansson installed");
#endif
}

tfckpt_store *tfckpt_store_retain(tfckpt_store *store) {
  if (store) store->references++;
  return store;
}

void tfckpt_store_close(tfckpt_store *store) {
  if (store && --store->references == 0) store->ops->close(store);
}

tfckpt_status tfckpt_store_try(tfckpt_store *store, const char *path, tfckpt_file **out,
                               tfckpt_error *err) {
  *out = NULL;
  tfckpt_status st = tfckpt_store_open(store, path, out, err);
  return st == TFCKPT_NOT_FOUND ? TFCKPT_OK : st;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

tfckpt_status tfckpt_store_list(tfckpt_store *store, const char *folder, tfckpt_listing *out,
                                tfckpt_error *err) {
  TFCKPT_TRY(store->ops->list(store, *folder ? folder : ".", out, err));
  tfckpt_sort(out->names.items, out->names.count, sizeof *out->names.items, compare_names);
  return TFCKPT_OK;
}

tfckpt_status tfckpt_listing_add(tfckpt_listing *listing, tfckpt_bytes name, tfckpt_error *err) {
  tfckpt_bytes start = listing->start;
  if (start.size && (name.size < start.size || memcmp(name.data, start.data, start.size) != 0))
    return TFCKPT_OK;
  const char *copy = tfckpt_arena_string(&listing->arena, name);
  return copy && TFCKPT_PUSH(&listing->names, copy) ? TFCKPT_OK : tfckpt_no_memory(err);
}

bool tfckpt_listing_has(const tfckpt_listing *listing, const char *name) {
  return listing->names.count &&
         bsearch(&name, listing->names.items, listing->names.count, sizeof name, compare_names);
}

void tfckpt_listing_free(tfckpt_listing *listing) {
  free(listing->names.items);
  tfckpt_arena_free(&listing->arena);
  *listing = (tfckpt_listing){0};
}
