#include "storage/listings.h"

enum { MOST_KEPT = 16 };

typedef struct tfckpt_listed_folder {
  const char *path; /* in the listing's arena */
  tfckpt_listing listing;
} listed_folder;

static tfckpt_status copy_names(const tfckpt_listing *from, tfckpt_bytes start, tfckpt_listing *out,
                                tfckpt_error *err) {
  const char *const *names = from->names.items;
  size_t first = 0, count = from->names.count;
  for (size_t end = count; first < end;) {
    size_t middle = first + (end - first) / 2;
    if (strncmp(names[middle], start.data, start.size) < 0)
      first = middle + 1;
    else
      end = middle;
  }
  for (size_t i = first; i < count && !strncmp(names[i], start.data, start.size); i++)
    TFCKPT_TRY(tfckpt_listing_add(out, tfckpt_text(names[i]), err));
  return TFCKPT_OK;
}

static const tfckpt_listing *recall(const tfckpt_listings *listings, const char *folder) {
  for (size_t i = 0; i < listings->folders.count; i++)
    if (!strcmp(listings->folders.items[i].path, folder))
      return &listings->folders.items[i].listing;
  return NULL;
}

/* Takes the listing over, unless memory runs out. */
static bool keep(tfckpt_listings *listings, const char *folder, tfckpt_listing *listing) {
  const char *path = tfckpt_arena_string(&listing->arena, tfckpt_text(folder));
  tfckpt_lock_take(&listings->lock);
  if (listings->folders.count == MOST_KEPT) {
    listed_folder *oldest = listings->folders.items;
    tfckpt_listing_free(&oldest->listing);
    memmove(oldest, oldest + 1, --listings->folders.count * sizeof *oldest);
  }
  bool kept = path && TFCKPT_PUSH(&listings->folders, (listed_folder){path, *listing});
  tfckpt_lock_release(&listings->lock);
  return kept;
}

tfckpt_status tfckpt_listings_find(tfckpt_listings *listings, tfckpt_store *store,
                                   const char *folder, tfckpt_bytes start, tfckpt_listing *out,
                                   tfckpt_error *err) {
  tfckpt_lock_take(&listings->lock);
  const tfckpt_listing *known = recall(listings, folder);
  tfckpt_status st = known ? copy_names(known, start, out, err) : TFCKPT_OK;
  tfckpt_lock_release(&listings->lock);
  if (known) return st;

  /* With no lock, since a server may be slow. Two threads may then list one folder. */
  tfckpt_listing whole = {0};
  st = tfckpt_store_list(store, folder, &whole, err);
  if (!st) st = copy_names(&whole, start, out, err);
  if (!st && !keep(listings, folder, &whole)) st = tfckpt_no_memory(err);
  if (st) tfckpt_listing_free(&whole);
  return st;
}

void tfckpt_listings_free(tfckpt_listings *listings) {
  for (size_t i = 0; i < listings->folders.count; i++)
    tfckpt_listing_free(&listings->folders.items[i].listing);
  free(listings->folders.items);
}
