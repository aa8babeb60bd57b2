/* The usual index lists whole tensors, in order. So each has its place in the catalogue as soon as
 * the blocks are counted, and threads can take a block each. Naming faults is left to read.c. */
#include "codec/tensor_proto.h"
#include "formats/tf_v2/entry.h"

#define INDEX_PER_THREAD (128 * TFCKPT_KIB) /* less is not worth starting one */
#define LEAST_ENTRY_SIZE 8

typedef struct section {
  tfckpt_block block;
  size_t first, count;    /* of its tensors, in the catalogue */
  _Atomic unsigned round; /* the last that took it: 1 to open it, 2 to read it */
  char apart[TFCKPT_CACHE_LINE];
} section;

typedef struct worker {
  tfckpt_arena *blocks, *kept; /* a lone worker uses those of the opening and the source */
  tfckpt_arena own_blocks, own_kept;
  char apart[TFCKPT_CACHE_LINE];
} worker;

typedef struct reader {
  tfckpt_stored *stored;
  tfckpt_file *index;
  tfckpt_table table;
  section *sections; /* one for each block */
  worker *workers;
  unsigned threads;
  tfckpt_bundle_piece *pieces; /* one for each tensor, once they are counted */
} reader;

static tfckpt_status open_section(const reader *r, size_t index, const worker *own) {
  section *part = &r->sections[index];
  TFCKPT_TRY(tfckpt_block_open(&part->block, r->index, &r->table.blocks[index], UINT64_MAX, true,
                               own->blocks, NULL));
  part->count = tfckpt_block_count(&part->block);
  bool is_plausible = part->count && part->count <= part->block.loaded.size / LEAST_ENTRY_SIZE;
  return is_plausible ? TFCKPT_OK : TFCKPT_UNSUPPORTED;
}

/* A model has few shapes, so most tensors can share that of an earlier one. */
typedef struct known_shape {
  tfckpt_bytes encoded;
  const tfckpt_tensor *tensor;
} known_shape;

enum { KNOWN_SHAPES = 32 };

static tfckpt_status describe_anew(tfckpt_tensor *tensor, tfckpt_bytes name, tfckpt_dtype dtype,
                                   tfckpt_bytes encoded_shape, tfckpt_arena *arena) {
  int64_t shape[TFCKPT_MAX_RANK];
  tfckpt_description description = {.name = name, .dtype = dtype, .shape = shape};
  TFCKPT_TRY(tfckpt_shape_decode(encoded_shape, &description.rank, shape, NULL));
  return tfckpt_tensor_describe(tensor, &description, arena, NULL);
}

static tfckpt_status describe(tfckpt_tensor *tensor, tfckpt_bytes name, tfckpt_dtype dtype,
                              tfckpt_bytes shape, known_shape *known, tfckpt_arena *arena) {
  if (shape.size) known += (shape.size + (uint8_t)shape.data[shape.size - 1] * 5u) % KNOWN_SHAPES;
  const tfckpt_tensor *like = known->tensor;
  if (!like || like->dtype != dtype || !tfckpt_bytes_equal(known->encoded, shape)) {
    *known = (known_shape){shape, tensor};
    return describe_anew(tensor, name, dtype, shape, arena);
  }
  tensor->dtype = dtype;
  tensor->rank = like->rank;
  tensor->shape = like->shape;
  tensor->elements = like->elements;
  return tfckpt_tensor_set_name(tensor, name, arena, NULL);
}

static tfckpt_status read_section(const reader *r, size_t index, const worker *own) {
  tfckpt_stored *stored = r->stored;
  section *part = &r->sections[index];
  tfckpt_block *block = &part->block;
  known_shape known[KNOWN_SHAPES] = {0};
  uint64_t shard = 0, needed = 0; /* since the shard last changed; threads share the shards */
  for (size_t i = part->first, end = i + part->count; i < end; i++) {
    tfckpt_bundle_entry entry;
    if (!tfckpt_block_next(block) || !block->key.size || !*block->key.data ||
        !tfckpt_bundle_entry_parse(tfckpt_block_value(block), &entry) || entry.sliced ||
        tfckpt_bundle_entry_fault(stored, &entry))
      return block->scanner.status ? block->scanner.status : TFCKPT_UNSUPPORTED;

    tfckpt_stored_slice *slice = &stored->source.slices.items[i];
    slice->extents = tfckpt_whole_slice;
    tfckpt_bundle_entry_place(stored, &entry, &r->pieces[i], slice);
    tfckpt_entry *listed = &stored->source.entries.items[i];
    *listed = (tfckpt_entry){
        .tensor = {.complete = true, .bytes = entry.size, .slices = slice, .slice_count = 1}};
    TFCKPT_TRY(describe(&listed->tensor, tfckpt_buffer_bytes(&block->key), entry.dtype, entry.shape,
                        known, own->kept));
    tfckpt_tensor_size(&listed->tensor);

    if (entry.shard != shard) {
      tfckpt_shard_require(&stored->shards.items[shard], needed);
      shard = entry.shard;
      needed = 0;
    }
    needed = TFCKPT_MAX(needed, entry.offset + entry.size);
  }
  tfckpt_shard_require(&stored->shards.items[shard], needed);
  /* Its key buffer goes back to this thread's heap, far from what another thread writes. */
  return tfckpt_block_close(block);
}

static bool claim(const reader *r, size_t index) {
  unsigned round = r->pieces ? 2 : 1;
  return atomic_exchange(&r->sections[index].round, round) != round;
}

/* Each step has the same sections both times, so that a thread finds them in its own cache. If it
 * is done early, it helps the next from the far end. */
static tfckpt_status take_share(void *context, uint64_t share, unsigned thread, tfckpt_error *err) {
  (void)thread;
  (void)err;
  const reader *r = context;
  tfckpt_status (*take)(const reader *, size_t, const worker *) =
      r->pieces ? read_section : open_section;
  size_t count = r->table.block_count, next = (share + 1) % r->threads;
  for (size_t i = count * share / r->threads; i < count * (share + 1) / r->threads; i++)
    if (claim(r, i)) TFCKPT_TRY(take(r, i, &r->workers[share]));
  for (size_t i = count * (next + 1) / r->threads; i > count * next / r->threads && claim(r, --i);)
    TFCKPT_TRY(take(r, i, &r->workers[share]));
  return TFCKPT_OK;
}

static bool sections_ascend(const reader *r, size_t total) {
  const tfckpt_entry *entries = r->stored->source.entries.items;
  for (size_t i = 1; i < r->table.block_count; i++) {
    size_t first = r->sections[i].first;
    if (first && first < total &&
        tfckpt_bytes_compare(tfckpt_name_of(&entries[first - 1].tensor),
                             tfckpt_name_of(&entries[first].tensor)) >= 0)
      return false;
  }
  return true;
}

static tfckpt_status read_sections(reader *r, tfckpt_opening *opening) {
  tfckpt_source *source = &r->stored->source;
  size_t count = r->table.block_count, total = 0;
  TFCKPT_TRY(tfckpt_parallel_for(r->threads, 1, r->threads, take_share, r, NULL));

  tfckpt_block *first = &r->sections->block;
  if (!tfckpt_block_next(first) || first->key.size)
    return first->scanner.status ? first->scanner.status : TFCKPT_UNSUPPORTED;
  TFCKPT_TRY(tfckpt_bundle_header_read(opening, r->stored, tfckpt_block_value(first), NULL));
  r->sections->count--;

  for (section *part = r->sections; part < r->sections + count; total += part++->count)
    part->first = total;
  if (!TFCKPT_RESERVE(&source->entries, total) || !TFCKPT_RESERVE(&source->slices, total) ||
      !(r->pieces = tfckpt_arena_alloc(&source->arena, total, sizeof *r->pieces)))
    return TFCKPT_NO_MEMORY;
  TFCKPT_TRY(tfckpt_parallel_for(r->threads, 1, r->threads, take_share, r, NULL));
  if (!sections_ascend(r, total)) return TFCKPT_UNSUPPORTED;
  source->entries.count = source->slices.count = total;
  return TFCKPT_OK;
}

static tfckpt_status read_table(reader *r, tfckpt_opening *opening) {
  TFCKPT_TRY(tfckpt_table_open(r->index, &opening->arena, &r->table, NULL));
  size_t count = r->table.block_count;
  tfckpt_bytes last_key = count ? r->table.blocks->last_key : tfckpt_text("");
  /* The keys of slices begin with NUL. */
  if (!count || (last_key.size && !*last_key.data)) return TFCKPT_UNSUPPORTED;
  uint64_t useful = TFCKPT_MIN(count, r->index->size / INDEX_PER_THREAD);
  unsigned allowed = useful > 1 ? tfckpt_thread_limit(opening->options.run) : 1;
  r->threads = (unsigned)TFCKPT_MAX(1, TFCKPT_MIN(useful, allowed));
  if (!(r->sections = TFCKPT_NEW(&opening->arena, section, count)) ||
      !(r->workers = TFCKPT_NEW(&opening->arena, worker, r->threads)))
    return TFCKPT_NO_MEMORY;

  for (worker *each = r->workers; each < r->workers + r->threads; each++) {
    each->blocks = r->threads > 1 ? &each->own_blocks : &opening->arena;
    each->kept = r->threads > 1 ? &each->own_kept : &r->stored->source.arena;
    tfckpt_arena_expect(each->blocks, r->index->size / r->threads);
    tfckpt_arena_expect(each->kept, r->index->size / r->threads);
  }
  tfckpt_status st = read_sections(r, opening);
  for (size_t i = 0; i < count; i++) tfckpt_block_close(&r->sections[i].block);
  for (worker *done = r->workers; done < r->workers + r->threads; done++) {
    if (!st) tfckpt_arena_absorb(&r->stored->source.arena, &done->own_kept);
    tfckpt_arena_free(&done->own_kept);
    tfckpt_arena_free(&done->own_blocks);
  }
  return st;
}

tfckpt_status tfckpt_bundle_read_whole(tfckpt_opening *opening, tfckpt_stored *stored,
                                       tfckpt_file *index, tfckpt_error *err) {
  tfckpt_status st = read_table(&(reader){.stored = stored, .index = index}, opening);
  if (!st) return TFCKPT_OK;
  stored->shards.count = 0;
  return st == TFCKPT_NO_MEMORY ? tfckpt_no_memory(err) : TFCKPT_UNSUPPORTED;
}
