/* From an index to a catalogue. */
#include "codec/table_seek.h"
#include "codec/tensor_proto.h"
#include "formats/table_open.h"
#include "formats/tf_v2/entry.h"

#define MAX_INDEX_SIZE (4 * TFCKPT_GIB)
#define TYPICAL_ENTRY_SIZE 28 /* on the small side, so that the catalogue seldom has to grow */

/* An entry whose key begins with NUL. It is a slice if some tensor lists it, and those come later.
 */
typedef struct early_entry {
  tfckpt_bytes key, value;
  bool is_slice;
} early_entry;

typedef struct reader {
  tfckpt_opening *opening;
  tfckpt_stored *stored;
  TFCKPT_VECTOR(early_entry) early;
  size_t next_early; /* where the next slice is if they are listed in key order */
  tfckpt_buffer key;
} reader;

typedef tfckpt_bundle_entry entry;

static tfckpt_status parse_entry(tfckpt_bytes message, entry *out, tfckpt_error *err) {
  return tfckpt_bundle_entry_parse(message, out)
             ? TFCKPT_OK
             : tfckpt_fail(err, TFCKPT_CORRUPT, "its entry is malformed");
}

tfckpt_stored *tfckpt_tf_v2_stored(tfckpt_source *source) {
  return source->format == TFCKPT_FORMAT_TF_V2 ? tfckpt_stored_of(source) : NULL;
}

tfckpt_status tfckpt_tf_v2_add(tfckpt_stored *stored, tfckpt_description *description,
                               uint64_t size, uint32_t crc, tfckpt_error *err) {
  tfckpt_bundle_piece *piece = tfckpt_arena_alloc(&stored->source.arena, 1, sizeof *piece);
  if (!piece) return tfckpt_no_memory(err);
  entry where = {.dtype = description->dtype,
                 .shard = description->slice.shard,
                 .offset = description->slice.position,
                 .size = size,
                 .crc = crc};
  tfckpt_bundle_entry_place(stored, &where, piece, &description->slice);
  tfckpt_shard_require(&stored->shards.items[where.shard], where.offset + size);
  description->string_bytes = size;
  return tfckpt_blame_file(tfckpt_source_add(&stored->source, description, err), err);
}

/* A fault in one entry is that tensor's alone, so it is kept for whoever reads it. */
static tfckpt_status add_piece(reader *r, tfckpt_description *description, entry where,
                               const char *fault, tfckpt_error *err) {
  if (!fault) fault = tfckpt_bundle_entry_fault(r->stored, &where);
  if (fault) where = (entry){0};
  description->slice.shard = (uint32_t)where.shard;
  description->slice.position = where.offset;
  TFCKPT_TRY(tfckpt_tf_v2_add(r->stored, description, where.size, where.crc, err));
  ((tfckpt_piece *)description->slice.origin)->fault = fault;
  return TFCKPT_OK;
}

static int compare_key(const void *key, const void *candidate) {
  return tfckpt_bytes_compare(*(const tfckpt_bytes *)key, ((const early_entry *)candidate)->key);
}

static early_entry *find_early(reader *r, tfckpt_bytes key) {
  if (!r->early.count) return NULL;
  early_entry *found = &r->early.items[r->next_early % r->early.count];
  if (!tfckpt_bytes_equal(key, found->key))
    found = bsearch(&key, r->early.items, r->early.count, sizeof *found, compare_key);
  if (found) r->next_early = (size_t)(found - r->early.items) + 1;
  return found;
}

static tfckpt_status add_slice(reader *r, tfckpt_description description,
                               const tfckpt_extent *slice, tfckpt_error *err) {
  r->key.size = 0;
  tfckpt_put_slice_key(&r->key, description.name, description.rank, slice);
  TFCKPT_TRY(tfckpt_buffer_check(&r->key, err));
  early_entry *found = find_early(r, tfckpt_buffer_bytes(&r->key));
  entry where = {0};
  const char *fault = NULL;
  if (!found)
    fault = "the index lists a slice but has no entry for it";
  else if (parse_entry(found->value, &where, NULL) || where.dtype != description.dtype)
    fault = "the entry of a slice is malformed, or has another dtype";
  if (found) found->is_slice = true;
  description.slice.extents = slice;
  return add_piece(r, &description, where, fault, err);
}

static tfckpt_status add_tensor(reader *r, tfckpt_bytes name, tfckpt_bytes message,
                                tfckpt_error *err) {
  int64_t shape[TFCKPT_MAX_RANK];
  tfckpt_extent slice[TFCKPT_MAX_RANK];
  tfckpt_description description = {.name = name, .shape = shape};
  entry parsed;
  tfckpt_status st = parse_entry(message, &parsed, err);
  if (!st) st = tfckpt_shape_decode(parsed.shape, &description.rank, shape, err);
  description.dtype = parsed.dtype;
  if (!st && !parsed.sliced) return add_piece(r, &description, parsed, NULL, err);
  tfckpt_wire wire = tfckpt_wire_of(message);
  for (tfckpt_field field; !st && tfckpt_wire_next(&wire, &field);)
    if (field.tag == TFCKPT_TAG(7, BYTES) &&
        !(st = tfckpt_slice_decode(field.bytes, description.rank, slice, err)))
      TFCKPT_TRY(add_slice(r, description, slice, err));
  return tfckpt_context(err, st, "tensor '%.*s'", TFCKPT_BYTES_ARGS(name));
}

/* Tensors whose own names begin with NUL. Those with slices go first, to claim them. */
static tfckpt_status add_early_tensors(reader *r, tfckpt_error *err) {
  /* After damage, what is unclaimed is likelier a slice whose tensor was lost. */
  for (int sliced = 1; sliced >= 0 && !r->stored->source.damage.count; sliced--) {
    for (size_t i = 0; i < r->early.count; i++) {
      early_entry early = r->early.items[i];
      entry parsed;
      if (early.is_slice) continue;
      TFCKPT_TRY(parse_entry(early.value, &parsed, err));
      if (parsed.sliced == sliced) TFCKPT_TRY(add_tensor(r, early.key, early.value, err));
    }
  }
  return TFCKPT_OK;
}

static tfckpt_status read_entry(reader *r, tfckpt_bytes key, tfckpt_bytes value,
                                tfckpt_error *err) {
  if (!r->stored->shards.count) {
    if (!key.size) return tfckpt_bundle_header_read(r->opening, r->stored, value, err);
    if (!r->stored->source.damage.count)
      return tfckpt_fail(err, TFCKPT_CORRUPT, "it has no header");
    TFCKPT_TRY(tfckpt_bundle_header_guess(r->opening, r->stored, err));
  }
  if (!key.size || *key.data) return add_tensor(r, key, value, err);
  early_entry early = {tfckpt_span(tfckpt_arena_string(&r->opening->arena, key), key.size), value,
                       false};
  return early.key.data && TFCKPT_PUSH(&r->early, early) ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status read_block(reader *r, tfckpt_file *index, const tfckpt_block_handle *handle,
                                tfckpt_error *err) {
  tfckpt_block block;
  tfckpt_status st =
      tfckpt_block_open(&block, index, handle, UINT64_MAX, true, &r->opening->arena, err);
  while (!st && tfckpt_block_next(&block))
    st = read_entry(r, tfckpt_buffer_bytes(&block.key), tfckpt_block_value(&block), err);
  tfckpt_status walked = tfckpt_block_close(&block);
  return st ? st : walked;
}

static tfckpt_status read_blocks(reader *r, tfckpt_file *index, tfckpt_error *err) {
  tfckpt_table table;
  TFCKPT_TRY(tfckpt_opening_table(r->opening, &r->stored->source, index, &table, err));
  size_t likely = index->size / TYPICAL_ENTRY_SIZE;
  if (!TFCKPT_RESERVE(&r->stored->source.entries, likely) ||
      !TFCKPT_RESERVE(&r->stored->source.slices, likely))
    return tfckpt_no_memory(err);
  for (size_t i = 0; i < table.block_count; i++) {
    tfckpt_error cause;
    tfckpt_status st = read_block(r, index, &table.blocks[i], &cause);
    if (!st) continue;
    if (st != TFCKPT_CORRUPT || !r->opening->options.salvage) {
      if (st == TFCKPT_CORRUPT && table.block_count > 1)
        tfckpt_error_append(&cause, "; --skip-damaged rescues the tensors that other blocks list");
      return tfckpt_error_copy(err, &cause);
    }
    tfckpt_error_prefix(&cause, "%s", index->path);
    tfckpt_error_append(&cause, "; the tensors that it lists are lost");
    TFCKPT_TRY(tfckpt_source_add_damage(&r->stored->source, cause.message, err));
  }
  if (!r->stored->shards.count && !r->stored->source.damage.count)
    return tfckpt_fail(err, TFCKPT_CORRUPT, "it has no header");
  TFCKPT_TRY(add_early_tensors(r, err));
  return tfckpt_blame_file(tfckpt_source_finish(&r->stored->source, err), err);
}

static tfckpt_status read_index(reader *r, tfckpt_file *index, tfckpt_error *err) {
  if (index->size > MAX_INDEX_SIZE)
    return tfckpt_fail(err, TFCKPT_LIMIT, "an index may have 4 GiB at most");
  tfckpt_file loaded;
  if (r->stored->source.distant || index->size <= tfckpt_chunk_bytes(&r->stored->source)) {
    const uint8_t *bytes;
    TFCKPT_TRY(tfckpt_file_view(index, 0, index->size, &r->opening->arena, &bytes, err));
    loaded = tfckpt_memory_file(index->path, bytes, index->size);
    index = &loaded;
  }
  tfckpt_status st = tfckpt_bundle_read_whole(r->opening, r->stored, index, err);
  return st == TFCKPT_UNSUPPORTED ? read_blocks(r, index, err) : st;
}

/* Finds the header and the entry of the one tensor wanted. If that is absent or in slices, or there
 * is any fault, reading the whole index deals with it. */
static bool seek_only_entry(const reader *r, tfckpt_file *index, tfckpt_bytes *header,
                            tfckpt_bytes *name, tfckpt_bytes *value) {
  const tfckpt_open_options *options = &r->opening->options;
  tfckpt_arena *arena = &r->opening->arena;
  const tfckpt_source *source = &r->stored->source;
  if (!options->only_for || options->salvage || index->size > MAX_INDEX_SIZE ||
      (source->distant && index->size <= tfckpt_chunk_bytes(source)))
    return false;
  *name = tfckpt_bare_name(options->only_for);
  tfckpt_table table;
  entry parsed;
  return name->size && !tfckpt_table_open(index, arena, &table, NULL) &&
         !tfckpt_table_seek(&table, index, *name, arena, value, NULL) && value->data &&
         !parse_entry(*value, &parsed, NULL) && !parsed.sliced &&
         !tfckpt_table_seek(&table, index, tfckpt_text(""), arena, header, NULL) && header->data;
}

static tfckpt_status read_catalogue(reader *r, tfckpt_file *index, tfckpt_error *err) {
  tfckpt_bytes header, name, value;
  if (!seek_only_entry(r, index, &header, &name, &value)) return read_index(r, index, err);
  TFCKPT_TRY(tfckpt_bundle_header_read(r->opening, r->stored, header, err));
  TFCKPT_TRY(add_tensor(r, name, value, err));
  return tfckpt_blame_file(tfckpt_source_finish(&r->stored->source, err), err);
}

/* Holding the data files open keeps them readable while training deletes old checkpoints. */
static void open_shards(tfckpt_stored *stored, const tfckpt_run *run) {
  enum { MOST_NOTES = 4 };
  size_t faults = 0;
  for (uint32_t i = 0; i < stored->shards.count; i++) {
    const tfckpt_shard *shard = &stored->shards.items[i];
    tfckpt_error cause;
    tfckpt_status st =
        shard->needed ? tfckpt_stored_open_shard_alone(stored, i, &cause) : TFCKPT_OK;
    if (!st && shard->needed && (st = tfckpt_file_require(shard->file, 0, shard->needed, &cause)))
      tfckpt_error_prefix(&cause, "%s", shard->path);
    if (st && faults++ < MOST_NOTES)
      tfckpt_note(run, "%s; tensors there can be listed but not read", cause.message);
  }
  if (faults > MOST_NOTES)
    tfckpt_note(run, "%zu more data files are missing or short", faults - MOST_NOTES);
}

static tfckpt_status attach_memory(tfckpt_stored *stored, const tfckpt_bytes *shards, size_t count,
                                   tfckpt_error *err) {
  for (size_t i = 0; i < count && i < stored->shards.count; i++) {
    tfckpt_shard *shard = &stored->shards.items[i];
    tfckpt_file *file = tfckpt_memory_file_new(shard->path, shards[i].data, shards[i].size);
    if (!file) return tfckpt_no_memory(err);
    shard->file = file;
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_tf_v2_open(tfckpt_opening *opening, tfckpt_file *index,
                                const tfckpt_bytes *shards, size_t shard_count, tfckpt_source **out,
                                tfckpt_error *err) {
  tfckpt_bytes path = tfckpt_text(index->path);
  if (tfckpt_ends_with(path, TFCKPT_INDEX_SUFFIX)) path.size -= strlen(TFCKPT_INDEX_SUFFIX);
  const char *prefix = tfckpt_arena_string(&opening->arena, path);
  reader r = {.opening = opening};
  TFCKPT_TRY(prefix ? tfckpt_stored_new(TFCKPT_FORMAT_TF_V2, prefix, opening->store, &r.stored, err)
                    : tfckpt_no_memory(err));
  r.stored->source.checksummed = !opening->options.no_verify;
  tfckpt_status st = read_catalogue(&r, index, err);
  if (!st) st = attach_memory(r.stored, shards, shard_count, err);
  if (!st && !r.stored->source.distant) open_shards(r.stored, opening->options.run);
  free(r.early.items);
  tfckpt_buffer_free(&r.key);
  return tfckpt_source_hand_over(&r.stored->source, tfckpt_context(err, st, "%s", index->path),
                                 out);
}
