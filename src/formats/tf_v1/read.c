/* From the meta record of each shard to a catalogue. */
#include "codec/tensor_proto.h"
#include "formats/table_open.h"
#include "formats/tf_v1/tf_v1.h"

typedef struct reader {
  tfckpt_opening *opening;
  tfckpt_stored *stored;
  uint32_t shard;
  TFCKPT_VECTOR(tfckpt_v1_record *) records; /* of the current shard */
  tfckpt_buffer key;
} reader;

static tfckpt_status add_slice(reader *r, tfckpt_description description,
                               const tfckpt_extent *slice, tfckpt_error *err) {
  tfckpt_arena *arena = &r->stored->source.arena;
  r->key.size = 0;
  tfckpt_put_slice_key(&r->key, description.name, description.rank, slice);
  tfckpt_v1_record *record = TFCKPT_NEW(arena, tfckpt_v1_record, 1);
  const char *key = tfckpt_arena_string(arena, tfckpt_buffer_bytes(&r->key));
  if (!record || !key || r->key.failed || !TFCKPT_PUSH(&r->records, record))
    return tfckpt_no_memory(err);
  *record =
      (tfckpt_v1_record){{.shard = r->shard}, tfckpt_span(key, r->key.size), description.dtype};
  description.slice = (tfckpt_stored_slice){slice, r->records.count, r->shard, record};
  description.absent = false;
  return tfckpt_source_add(&r->stored->source, &description, err);
}

static tfckpt_status add_tensor(reader *r, tfckpt_bytes message, tfckpt_error *err) {
  int64_t shape[TFCKPT_MAX_RANK];
  tfckpt_extent slice[TFCKPT_MAX_RANK];
  tfckpt_description description = {.name = tfckpt_text(""), .shape = shape, .absent = true};
  tfckpt_bytes shape_message = {0};
  tfckpt_wire wire = tfckpt_wire_of(message);
  tfckpt_field field;
  while (tfckpt_wire_next(&wire, &field)) {
    if (field.tag == TFCKPT_TAG(1, BYTES)) description.name = field.bytes;
    if (field.tag == TFCKPT_TAG(2, BYTES)) shape_message = field.bytes;
    if (field.tag == TFCKPT_TAG(3, VARINT)) description.dtype = tfckpt_dtype_from_wire(field.value);
  }
  tfckpt_status st = wire.malformed
                         ? tfckpt_fail(err, TFCKPT_CORRUPT, "its description is malformed")
                         : tfckpt_shape_decode(shape_message, &description.rank, shape, err);
  if (!st) TFCKPT_TRY(tfckpt_source_add(&r->stored->source, &description, err));
  for (wire = tfckpt_wire_of(message); !st && tfckpt_wire_next(&wire, &field);)
    if (field.tag == TFCKPT_TAG(4, BYTES) &&
        !(st = tfckpt_slice_decode(field.bytes, description.rank, slice, err)))
      TFCKPT_TRY(add_slice(r, description, slice, err));
  return tfckpt_context(err, st, "tensor '%.*s'", TFCKPT_BYTES_ARGS(description.name));
}

static tfckpt_status parse_meta(reader *r, tfckpt_bytes record, tfckpt_error *err) {
  tfckpt_wire outer = tfckpt_wire_of(record);
  for (tfckpt_field meta, field; tfckpt_wire_next(&outer, &meta);) {
    if (meta.tag == TFCKPT_TAG(1, VARINT))
      return tfckpt_fail(err, TFCKPT_CORRUPT,
                         "it is the index of a V2 checkpoint, whose name must end in .index");
    if (meta.tag != TFCKPT_TAG(1, BYTES)) continue;
    tfckpt_wire wire = tfckpt_wire_of(meta.bytes);
    while (tfckpt_wire_next(&wire, &field)) {
      if (field.tag == TFCKPT_TAG(1, BYTES))
        TFCKPT_TRY(tfckpt_blame_file(add_tensor(r, field.bytes, err), err));
      if (field.tag == TFCKPT_TAG(2, BYTES))
        TFCKPT_TRY(tfckpt_checkpoint_version_check(field.bytes, err));
    }
    outer.malformed = wire.malformed;
  }
  return outer.malformed ? tfckpt_fail(err, TFCKPT_CORRUPT, "its list of tensors is malformed")
                         : TFCKPT_OK;
}

/* The catalogue is always checked, though its block may hold tensors too. */
static tfckpt_status read_meta(reader *r, tfckpt_file *file, const tfckpt_table *table,
                               tfckpt_error *err) {
  if (!table->block_count)
    return tfckpt_fail(err, TFCKPT_CORRUPT, "it is a table with nothing in it");
  tfckpt_arena_mark mark = tfckpt_arena_here(&r->opening->arena);
  tfckpt_block block;
  tfckpt_status st = tfckpt_block_open(&block, file, table->blocks, 4 * TFCKPT_V1_LOADED_BLOCK,
                                       true, &r->opening->arena, err);
  if (!st) st = tfckpt_block_verify(&block, table->blocks, err);
  bool has_meta = !st && tfckpt_block_next(&block) && !block.key.size;
  if (has_meta) st = parse_meta(r, tfckpt_block_value(&block), err);
  tfckpt_status walked = tfckpt_block_close(&block);
  tfckpt_arena_rewind(&r->opening->arena, mark);
  if (st || walked || has_meta) return st ? st : walked;
  return tfckpt_fail(err, TFCKPT_CORRUPT,
                     "it is a table, but does not begin with a checkpoint's list of tensors");
}

static int compare_records(const void *a, const void *b) {
  return tfckpt_bytes_compare((*(tfckpt_v1_record *const *)a)->key,
                              (*(tfckpt_v1_record *const *)b)->key);
}

/* The keys tell which block each record is in, with no need to read any. */
static tfckpt_status assign_blocks(reader *r, const tfckpt_table *table, tfckpt_error *err) {
  tfckpt_arena *arena = &r->stored->source.arena;
  size_t count = r->records.count, next = 0;
  tfckpt_sort(r->records.items, count, sizeof(void *), compare_records);
  tfckpt_v1_record **records = tfckpt_arena_copy(arena, r->records.items, count, sizeof(void *));
  tfckpt_v1_block *blocks = TFCKPT_NEW(arena, tfckpt_v1_block, table->block_count);
  if (!records || !blocks) return tfckpt_no_memory(err);
  for (size_t i = 0; i < table->block_count; i++) {
    tfckpt_block_handle handle = table->blocks[i];
    tfckpt_v1_block *block = &blocks[i];
    block->handle = (tfckpt_block_handle){.offset = handle.offset, .size = handle.size};
    block->check =
        (tfckpt_check){.offset = handle.offset, .size = handle.size + 1, .kind = TFCKPT_CRC32C};
    block->records = records + next;
    for (; next < count && tfckpt_bytes_compare(records[next]->key, handle.last_key) <= 0; next++) {
      records[next]->piece.check = &block->check;
      block->record_count++;
    }
  }
  for (; next < count; next++) {
    records[next]->piece.fault = "it is listed, but the file ends before its values";
    records[next]->piece.stage = TFCKPT_LOCATED;
  }
  return TFCKPT_OK;
}

static tfckpt_status read_shard(reader *r, const char *path, tfckpt_file *at_hand,
                                tfckpt_error *err) {
  r->shard = (uint32_t)r->stored->shards.count;
  r->records.count = 0;
  TFCKPT_TRY(tfckpt_stored_add_shard(
      r->stored, path, at_hand && !strcmp(at_hand->path, path) ? at_hand : NULL, err));
  TFCKPT_TRY(tfckpt_stored_open_shard(r->stored, r->shard, err));
  tfckpt_file *file = r->stored->shards.items[r->shard].file;
  tfckpt_table table = {0};
  tfckpt_status st = tfckpt_opening_table(r->opening, &r->stored->source, file, &table, err);
  if (!st) st = read_meta(r, file, &table, err);
  /* Even after a failure, each slice that was added must lead somewhere. */
  if (r->records.count) TFCKPT_TRY(assign_blocks(r, &table, err));
  return tfckpt_context(err, st, "%s", path);
}

/* The catalogue does not say how large strings are, and jobs need to know. Damage can wait. */
static void measure_strings(tfckpt_stored *stored) {
  tfckpt_pass pass;
  tfckpt_pass_begin(&pass, NULL);
  for (size_t i = 0; i < stored->source.entries.count; i++) {
    tfckpt_tensor *tensor = &stored->source.entries.items[i].tensor;
    for (size_t j = 0; tensor->dtype == TFCKPT_STRING && j < tensor->slice_count; j++) {
      tfckpt_cursor cursor = {.stored = stored,
                              .tensor = tensor,
                              .piece = tensor->slices[j].origin,
                              .lane = &pass.first_lane};
      if (cursor.piece->stage || !tfckpt_tf_v1_locate(&cursor, NULL))
        tensor->bytes += cursor.piece->size;
    }
  }
  tfckpt_pass_end(&pass, TFCKPT_OK, NULL);
}

tfckpt_status tfckpt_tf_v1_open_files(tfckpt_opening *opening, const char *path,
                                      const char *const *files, size_t count, tfckpt_file *at_hand,
                                      tfckpt_source **out, tfckpt_error *err) {
  reader r = {.opening = opening};
  TFCKPT_TRY(tfckpt_stored_new(TFCKPT_FORMAT_TF_V1, path, opening->store, &r.stored, err));
  tfckpt_source *source = &r.stored->source;
  source->checksummed = !opening->options.no_verify;
  source->shard_count = (uint32_t)count;
  r.stored->locate = tfckpt_tf_v1_locate;
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < count; i++) {
    tfckpt_error cause;
    if (read_shard(&r, files[i], at_hand, &cause))
      st = tfckpt_opening_tolerate(opening, source, &cause, err);
  }
  if (!st && (st = tfckpt_blame_file(tfckpt_source_finish(source, err), err)))
    tfckpt_error_prefix(err, "%s", path);
  if (!st) measure_strings(r.stored);
  free(r.records.items);
  tfckpt_buffer_free(&r.key);
  return tfckpt_source_hand_over(source, st, out);
}
