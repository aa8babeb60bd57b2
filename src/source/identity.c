#include "source/manifest.h"
#include "source/stored.h"
#include "source/view.h"

/* NOLINTBEGIN(misc-no-recursion): as deep as views nest. */

static void mix_in(uint64_t *hash, uint64_t number) {
  *hash = tfckpt_mix(*hash + 0x9e3779b97f4a7c15) ^ number;
}

/* A bundle's index has a checksum of every value. Other files go by their size and their time. */
static bool mix_files(tfckpt_stored *stored, uint64_t *hash) {
  const tfckpt_source *source = &stored->source;
  bool identified = true;
  mix_in(hash, source->checksummed);
  for (size_t i = 0; source->format == TFCKPT_FORMAT_TF_V2 && i < source->slices.count; i++)
    mix_in(hash, ((const tfckpt_piece *)source->slices.items[i].origin)->check->expected);
  for (uint32_t i = 0; source->format != TFCKPT_FORMAT_TF_V2 && i < stored->shards.count; i++) {
    const tfckpt_file *file =
        tfckpt_stored_open_shard(stored, i, NULL) ? NULL : stored->shards.items[i].file;
    identified &= file && file->version;
    mix_in(hash, file ? file->size ^ file->version : 0);
  }
  return identified;
}

static bool mix_origins(tfckpt_source *source, uint64_t *hash) {
  tfckpt_stored *stored = tfckpt_stored_of(source);
  bool identified = stored ? mix_files(stored, hash) : tfckpt_is_view(source) || source->recipe;
  mix_in(hash, source->recipe);
  for (size_t i = 0; i < source->inputs.count; i++)
    identified &= mix_origins(source->inputs.items[i], hash);
  return identified;
}

bool tfckpt_source_fingerprint(tfckpt_source *source, uint64_t *hash) {
  *hash = 0;
  for (size_t i = 0; i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = &source->entries.items[i].tensor;
    *hash = tfckpt_hash(tfckpt_name_of(tensor), *hash + tensor->dtype);
    *hash = tfckpt_hash(tfckpt_span(tensor->shape, tensor->rank * sizeof(int64_t)),
                        *hash + tensor->bytes);
    for (size_t j = 0; j < tensor->slice_count; j++) {
      const tfckpt_stored_slice *slice = &tensor->slices[j];
      mix_in(hash, slice->position + slice->shard);
      *hash = tfckpt_hash(tfckpt_span(slice->extents, tensor->rank * sizeof(tfckpt_extent)), *hash);
    }
  }
  return mix_origins(source, hash);
}

/* Records an address, and says whether it is new. `addresses` holds the keys. */
static bool is_first_use(tfckpt_map *seen, tfckpt_arena *addresses, const void *address) {
  const void *key = tfckpt_arena_copy(addresses, &address, 1, sizeof address);
  size_t before = seen->count;
  return key && tfckpt_map_insert(seen, tfckpt_span(key, sizeof address), 0) &&
         seen->count > before;
}

static bool reads_once(const tfckpt_source *source, tfckpt_map *seen, tfckpt_arena *addresses) {
  if (!is_first_use(seen, addresses, source)) return false;
  for (size_t i = 0; tfckpt_is_view(source) && i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = &source->entries.items[i].tensor;
    const tfckpt_derivation *from = tfckpt_derivation_of(tensor);
    if (from->compute && !from->same_box) return false;
    if (from->input &&
        (!tfckpt_shape_equal(tensor->rank, tensor->shape, from->input->rank, from->input->shape) ||
         !is_first_use(seen, addresses, from->input)))
      return false;
  }
  for (size_t i = 0; i < source->inputs.count; i++)
    if (!reads_once(source->inputs.items[i], seen, addresses)) return false;
  return true;
}

bool tfckpt_source_reads_once(const tfckpt_source *source) {
  tfckpt_map seen = {0};
  tfckpt_arena addresses = {0};
  bool once = reads_once(source, &seen, &addresses);
  tfckpt_map_free(&seen);
  tfckpt_arena_free(&addresses);
  return once;
}

static bool count_up_to(const tfckpt_source *source, const tfckpt_source *leaf, size_t *number) {
  for (size_t i = 0; i < source->inputs.count; i++)
    if (count_up_to(source->inputs.items[i], leaf, number)) return true;
  *number += tfckpt_stored_of((tfckpt_source *)source) != NULL;
  return source == leaf;
}

size_t tfckpt_source_number(const tfckpt_source *source, const tfckpt_source *leaf) {
  size_t number = 0;
  count_up_to(source, leaf, &number);
  return number;
}

/* NOLINTEND(misc-no-recursion) */
