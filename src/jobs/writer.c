/* Writing a tensor at a time. What is added goes to a spool laid out as a V2 data file. A V2 target
 * adopts the spool; for any other, it is the source of the write job. */
#include <limits.h>
#include <unistd.h>

#include "formats/tf_v1/tf_v1.h"
#include "formats/tf_v2/tf_v2.h"
#include "jobs/target.h"
#include "source/arrays.h"

/* Smaller arrays are gathered in memory, and spooled together. */
#define GATHER_BELOW (128 * TFCKPT_KIB)
#define GATHER_SIZE TFCKPT_MIB

/* A tensor that has been added to. */
typedef struct known_tensor {
  tfckpt_tensor tensor;    /* its dtype and shape */
  tfckpt_box_tree *slices; /* NULL if it came whole */
} known_tensor;

struct tfckpt_writer {
  tfckpt_target target;
  tfckpt_publication *staging; /* the target's, or `own_staging` until a folder target is claimed */
  tfckpt_publication own_staging;
  tfckpt_staged *spool;
  uint64_t spooled; /* bytes, with those gathered */
  tfckpt_buffer gathered;
  tfckpt_stored *contents;
  tfckpt_map by_name;
  TFCKPT_VECTOR(known_tensor) tensors;
  bool closed; /* by a commit, or by a failure that left it in doubt */
};

/* The program runs on between calls, and may change its current folder. */
static tfckpt_status anchor(tfckpt_target *target, tfckpt_error *err) {
  const char *path = target->path;
  char current[PATH_MAX];
  if (!*path || *path == '/' || tfckpt_path_is_url(path) || !getcwd(current, sizeof current))
    return TFCKPT_OK;
  target->path = tfckpt_path_join(&target->sink.arena, current, path);
  return target->path ? TFCKPT_OK : tfckpt_no_memory(err);
}

static bool can_adopt_spool(const tfckpt_write_options *options) {
  return options->format == TFCKPT_FORMAT_TF_V2 && options->shards <= 1 && !options->max_shard_size;
}

static tfckpt_status begin(tfckpt_writer *writer, const char *path,
                           const tfckpt_write_options *options, tfckpt_error *err) {
  tfckpt_target *target = &writer->target;
  TFCKPT_TRY(tfckpt_target_open(target, path ? path : "", options, err));
  if (target->sink.options.dry_run)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "a writer has no dry run");
  TFCKPT_TRY(anchor(target, err));
  writer->staging = &target->publication;
  if (target->format->choose_folder) {
    const char *beside = tfckpt_arena_printf(&target->sink.arena, "%s.spool", target->path);
    writer->staging = &writer->own_staging;
    TFCKPT_TRY(beside ? tfckpt_publication_begin(writer->staging, beside, err)
                      : tfckpt_no_memory(err));
  } else {
    TFCKPT_TRY(tfckpt_target_claim(target, NULL, err));
  }
  TFCKPT_TRY(tfckpt_publication_add(writer->staging, tfckpt_path_name(path), TFCKPT_ROLE_NONE,
                                    &writer->spool, err));
  writer->spool->output.durable = can_adopt_spool(&target->sink.options);
  tfckpt_store *store;
  TFCKPT_TRY(tfckpt_local_store_new(false, &store, err));
  tfckpt_status st = tfckpt_stored_new(TFCKPT_FORMAT_AUTO, path, store, &writer->contents, err);
  tfckpt_store_close(store);
  if (st) return st;
  writer->contents->source.checksummed = true;
  return tfckpt_stored_add_shard(writer->contents, writer->spool->output.path, NULL, err);
}

tfckpt_status tfckpt_writer_new(const char *path, const tfckpt_write_options *options,
                                tfckpt_writer **out, tfckpt_error *err) {
  tfckpt_writer *writer = calloc(1, sizeof *writer);
  tfckpt_status st = writer ? begin(writer, path, options, err) : tfckpt_no_memory(err);
  if (st) tfckpt_writer_free(writer);
  *out = st ? NULL : writer;
  return st;
}

void tfckpt_writer_free(tfckpt_writer *writer) {
  if (!writer) return;
  for (size_t i = 0; i < writer->tensors.count; i++)
    if (writer->tensors.items[i].slices) tfckpt_box_tree_free(writer->tensors.items[i].slices);
  free(writer->tensors.items);
  tfckpt_map_free(&writer->by_name);
  tfckpt_buffer_free(&writer->gathered);
  if (writer->contents) tfckpt_close(&writer->contents->source);
  tfckpt_publication_close(&writer->own_staging);
  tfckpt_target_close(&writer->target);
  free(writer);
}

static tfckpt_tensor tensor_of(const tfckpt_description *slice) {
  return (tfckpt_tensor){.name = slice->name.data,
                         .name_size = slice->name.size,
                         .dtype = slice->dtype,
                         .rank = slice->rank,
                         .shape = slice->shape,
                         .slice_count = 1,
                         .ids = slice->ids};
}

static tfckpt_status admit(const tfckpt_writer *writer, const tfckpt_description *slice,
                           tfckpt_error *err) {
  const tfckpt_format_ops *format = writer->target.format;
  const size_t *index = tfckpt_map_find(&writer->by_name, slice->name);
  if (index) {
    const known_tensor *known = &writer->tensors.items[*index];
    TFCKPT_TRY(
        tfckpt_tensor_check_alike(&known->tensor, slice->dtype, slice->rank, slice->shape, err));
    if (!known->slices)
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                         "it was added whole already (a duplicate name, or an overlap)");
    TFCKPT_TRY(tfckpt_box_tree_admit(known->slices, slice->slice.extents, err));
  }
  TFCKPT_TRY(tfckpt_name_check(slice->name, err));
  tfckpt_tensor tensor = tensor_of(slice);
  const char *reason = format->refuses ? format->refuses(&writer->contents->source, &tensor) : NULL;
  if (reason)
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "%s cannot hold %s",
                       tfckpt_format_name(format->format), reason);
  return format == &tfckpt_tf_v1_format ? tfckpt_tf_v1_check_size(slice, err) : TFCKPT_OK;
}

static tfckpt_status flush(tfckpt_writer *writer, tfckpt_error *err) {
  tfckpt_buffer *gathered = &writer->gathered;
  TFCKPT_TRY(tfckpt_output_write(&writer->spool->output, writer->spooled - gathered->size,
                                 gathered->data, gathered->size, err));
  gathered->size = 0;
  return TFCKPT_OK;
}

static tfckpt_status spool_small(tfckpt_writer *writer, const tfckpt_input *input,
                                 const tfckpt_extent *held, tfckpt_unit *spooled,
                                 tfckpt_error *err) {
  if (writer->gathered.size >= GATHER_SIZE) TFCKPT_TRY(flush(writer, err));
  char *room = tfckpt_buffer_room(&writer->gathered, spooled->size);
  if (!room) return tfckpt_no_memory(err);
  tfckpt_input_copy(input, held, held, held, room);
  writer->gathered.size += spooled->size;
  spooled->crc = tfckpt_crc32c(0, room, spooled->size);
  return TFCKPT_OK;
}

static tfckpt_status spool_large(tfckpt_writer *writer, const tfckpt_input *input,
                                 tfckpt_unit *spooled, tfckpt_error *err) {
  tfckpt_pass pass;
  tfckpt_sink sink = {.pass = &pass};
  tfckpt_units units = {0};
  tfckpt_payloads payloads = {0};
  tfckpt_output *output = &writer->spool->output;
  tfckpt_pass_begin(&pass, &writer->target.run);
  tfckpt_status st = flush(writer, err);
  if (!st) st = tfckpt_open_arrays(input, 1, &sink.source, err);
  if (!st) st = tfckpt_units_list(sink.source, false, &units, err);
  if (!st) st = tfckpt_tf_v2_measure(&sink, &units, &payloads, err);
  if (!st) units.items->offset = writer->spooled;
  if (!st) st = tfckpt_tf_v2_put(&sink, &units, &payloads, &output, err);
  if (!st) *spooled = *units.items;
  st = tfckpt_pass_end(&pass, st, err);
  free(payloads.items);
  free(units.items);
  tfckpt_arena_free(&sink.arena);
  tfckpt_close(sink.source);
  return st;
}

static tfckpt_status remember(tfckpt_writer *writer, tfckpt_description *slice,
                              const tfckpt_unit *spooled, tfckpt_error *err) {
  tfckpt_source *contents = &writer->contents->source;
  slice->slice.position = writer->spooled;
  writer->spooled += spooled->size;
  if (slice->ids && !(slice->ids = tfckpt_arena_copy(&contents->arena, slice->ids,
                                                     (size_t)slice->shape[0], sizeof *slice->ids)))
    return tfckpt_no_memory(err);
  TFCKPT_TRY(tfckpt_tf_v2_add(writer->contents, slice, spooled->size, spooled->crc, err));
  /* Empty tensors share their offsets, so the order of adding is kept apart from those. */
  contents->slices.items[contents->slices.count - 1].position = contents->slices.count;

  known_tensor added = {contents->entries.items[contents->entries.count - 1].tensor, NULL};
  const size_t *index =
      tfckpt_map_insert(&writer->by_name, tfckpt_name_of(&added.tensor), writer->tensors.count);
  if (!index || (*index == writer->tensors.count && !TFCKPT_PUSH(&writer->tensors, added)))
    return tfckpt_no_memory(err);
  known_tensor *known = &writer->tensors.items[*index];
  if (!slice->slice.extents) return TFCKPT_OK;
  if (!known->slices && (known->slices = TFCKPT_NEW(&contents->arena, tfckpt_box_tree, 1)))
    *known->slices = (tfckpt_box_tree){.rank = slice->rank, .shape = known->tensor.shape};
  return known->slices ? tfckpt_box_tree_insert(known->slices, slice->slice.extents, err)
                       : tfckpt_no_memory(err);
}

static tfckpt_status check_open(const tfckpt_writer *writer, tfckpt_error *err) {
  return writer->closed ? tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                                      "the writer was committed, or ran out of memory")
                        : TFCKPT_OK;
}

tfckpt_status tfckpt_writer_add(tfckpt_writer *writer, const tfckpt_input *input,
                                tfckpt_error *err) {
  tfckpt_description slice;
  tfckpt_extent held[TFCKPT_MAX_RANK];
  TFCKPT_TRY(check_open(writer, err));
  TFCKPT_TRY(tfckpt_input_describe(input, &slice, err));
  tfckpt_status st = admit(writer, &slice, err);
  if (st) return tfckpt_context(err, st, "tensor '%.*s'", TFCKPT_BYTES_ARGS(slice.name));
  tfckpt_unit spooled = {.size = tfckpt_box_of(input->rank, input->shape, input->slice, held) *
                                 tfckpt_dtype_size(input->dtype)};
  TFCKPT_TRY(spooled.size < GATHER_BELOW && !tfckpt_dtype_is_bytes(input->dtype)
                 ? spool_small(writer, input, held, &spooled, err)
                 : spool_large(writer, input, &spooled, err));
  st = remember(writer, &slice, &spooled, err);
  writer->closed = st != TFCKPT_OK;
  return st;
}

static tfckpt_status adopt_spool(tfckpt_sink *sink, tfckpt_error *err) {
  tfckpt_units units = {0};
  tfckpt_status st = tfckpt_units_list(sink->source, false, &units, err);
  for (size_t i = 0; !st && i < units.count; i++) {
    const tfckpt_piece *piece = units.items[i].slice.origin;
    units.items[i].offset = piece->offset;
    units.items[i].size = piece->size;
    units.items[i].crc = piece->check->expected;
  }
  tfckpt_staged *spool = sink->publication->files.items[0];
  if (!st) st = tfckpt_tf_v2_publish(sink, &units, &spool, 1, false, err);
  tfckpt_tf_v2_note_unassembled(sink->source, sink->options.run);
  free(units.items);
  return st;
}

static tfckpt_status write_as_added(tfckpt_sink *sink, tfckpt_error *err) {
  return tfckpt_tf_v1_write(sink, true, err);
}

static tfckpt_status stage(tfckpt_writer *writer, tfckpt_source *source, tfckpt_error *err) {
  tfckpt_target *target = &writer->target;
  const tfckpt_write_options *options = &target->sink.options;
  bool adoptable = can_adopt_spool(options) && source == &writer->contents->source;
  if (target->format->choose_folder) TFCKPT_TRY(tfckpt_target_claim(target, source, err));
  return tfckpt_target_fill(target, source,
                            adoptable                                ? adopt_spool
                            : options->format == TFCKPT_FORMAT_TF_V1 ? write_as_added
                                                                     : NULL,
                            err);
}

tfckpt_status tfckpt_writer_commit(tfckpt_writer *writer, tfckpt_error *err) {
  tfckpt_source *contents = &writer->contents->source, *source = NULL;
  TFCKPT_TRY(check_open(writer, err));
  writer->closed = true;
  TFCKPT_TRY(flush(writer, err));
  /* An add that failed may have left bytes past the end. */
  TFCKPT_TRY(tfckpt_output_resize(&writer->spool->output, writer->spooled, err));
  TFCKPT_TRY(tfckpt_source_finish(contents, err));
  TFCKPT_TRY(tfckpt_target_adapt(&writer->target, contents, &source, err));
  tfckpt_status st = stage(writer, source, err);
  tfckpt_close(source);
  return st ? st : tfckpt_target_commit(&writer->target, err);
}
