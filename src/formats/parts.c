/* Finding the parts that a job in parts has written. */
#include "formats/locate.h"
#include "formats/tf_v2/tf_v2.h"

char *tfckpt_part_path(tfckpt_arena *arena, const char *prefix, uint32_t index, uint32_t count) {
  return tfckpt_shard_path(arena, prefix, TFCKPT_PART_SUFFIX, index, count);
}

bool tfckpt_is_part_index(const char *name, const char *target, uint32_t *count) {
  tfckpt_bytes text = tfckpt_text(name);
  tfckpt_shard_name part;
  if (!tfckpt_ends_with(text, TFCKPT_INDEX_SUFFIX)) return false;
  text.size -= strlen(TFCKPT_INDEX_SUFFIX);
  if (!tfckpt_shard_name_parse(text, &part) || !tfckpt_ends_with(part.stem, TFCKPT_PART_SUFFIX))
    return false;
  part.stem.size -= strlen(TFCKPT_PART_SUFFIX);
  *count = part.count;
  return !target || tfckpt_bytes_equal(part.stem, tfckpt_text(target));
}

static tfckpt_status list_parts(tfckpt_opening *opening, const char *folder, const char *target,
                                tfckpt_paths *out, uint32_t *count, tfckpt_error *err) {
  tfckpt_listing listing = {0};
  tfckpt_status st =
      tfckpt_list_starting(opening, folder, tfckpt_text(target ? target : ""), &listing, err);
  for (size_t i = 0; !st && i < listing.names.count; i++) {
    uint32_t of;
    if (!tfckpt_is_part_index(listing.names.items[i], target, &of)) continue;
    const char *path = tfckpt_path_join(&opening->arena, folder, listing.names.items[i]);
    if (!path || !TFCKPT_PUSH(out, path)) st = tfckpt_no_memory(err);
    *count = of;
  }
  tfckpt_listing_free(&listing);
  return st;
}

/* A whole set of parts comes before the checkpoint that it is to replace. */
tfckpt_status tfckpt_find_parts(tfckpt_opening *opening, tfckpt_paths *out, tfckpt_error *err) {
  const char *path = opening->path, *folder = tfckpt_path_folder(&opening->arena, path);
  uint32_t count = 0;
  bool exists = false;
  if (!folder) return tfckpt_no_memory(err);
  if (opening->store->distant) return TFCKPT_OK;
  TFCKPT_TRY(tfckpt_prefix_exists(opening, path, &exists, err));
  /* A file of a checkpoint, as a shell's pattern gives, needs no listing. */
  if (exists && opening->found && !strcmp(opening->found->path, path)) return TFCKPT_OK;
  TFCKPT_TRY(list_parts(opening, folder, tfckpt_path_name(path), out, &count, err));
  if (!exists && !out->count) TFCKPT_TRY(list_parts(opening, path, NULL, out, &count, err));
  if (exists && out->count != count) out->count = 0;
  return TFCKPT_OK;
}
