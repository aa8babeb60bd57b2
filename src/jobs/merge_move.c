/* Joining bundles without copying: their data files get second names, and then lose their first. */
#include <sys/stat.h>
#include <unistd.h>

#include "formats/tf_v2/tf_v2.h"
#include "jobs/target.h"
#include "views/union.h"

typedef struct input_state {
  struct stat index; /* before anything changed */
  bool retired;      /* the index is gone */
} input_state;

typedef struct moving {
  tfckpt_target target;
  tfckpt_source *const *inputs;
  size_t input_count;
  tfckpt_source *merged;
  tfckpt_units units;
  TFCKPT_VECTOR(const tfckpt_shard *) files; /* the data files, in their new order */
  input_state *states;
} moving;

static const char *index_path(moving *job, const char *prefix) {
  return tfckpt_arena_printf(&job->target.sink.arena, "%s" TFCKPT_INDEX_SUFFIX, prefix);
}

/* Files are linked and removed by name, so a later save must not have taken their names. */
static tfckpt_status check_not_replaced(const tfckpt_shard *shard, tfckpt_error *err) {
  if (!shard->file || tfckpt_file_is_at_its_path(shard->file)) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_IO, "%s changed after it was opened; nothing was moved",
                     shard->path);
}

static tfckpt_status check_input(moving *job, size_t index, tfckpt_error *err) {
  tfckpt_source *input = job->inputs[index];
  const tfckpt_stored *bundle = tfckpt_tf_v2_stored(input);
  if (!bundle || !bundle->store || input->distant)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "%s: --move takes only whole, local tf-v2 checkpoints", input->path);
  if (input->caveat)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "%s: --move would take the variables out of a SavedModel", input->path);
  if (tfckpt_tf_v2_is_big_endian(bundle) !=
      tfckpt_tf_v2_is_big_endian((tfckpt_stored *)job->inputs[0]))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "%s: --move cannot join checkpoints of different byte order", input->path);
  const char *path = index_path(job, input->path);
  if (!path) return tfckpt_no_memory(err);
  if (stat(path, &job->states[index].index) != 0) return tfckpt_fail_errno(err, "%s", path);
  for (size_t i = 0; i < bundle->shards.count; i++)
    TFCKPT_TRY(check_not_replaced(&bundle->shards.items[i], err));
  return TFCKPT_OK;
}

/* Numbers the data files that hold something, input by input, and points each unit into its own. */
static tfckpt_status plan(moving *job, tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_units_list(job->merged, false, &job->units, err));
  tfckpt_units_sort_by_place(&job->units);
  for (size_t i = 0; i < job->units.count; i++) {
    tfckpt_unit *unit = &job->units.items[i];
    const tfckpt_member *member = unit->slice.origin;
    tfckpt_stored *bundle = (tfckpt_stored *)member->source;
    const tfckpt_piece *piece = member->slice->origin;
    const tfckpt_shard *shard = &bundle->shards.items[piece->shard];
    tfckpt_status st = piece->fault ? tfckpt_fail(err, TFCKPT_CORRUPT, "%s", piece->fault)
                                    : tfckpt_stored_open_shard(bundle, piece->shard, err);
    if (!st) st = tfckpt_file_require(shard->file, 0, shard->needed, err);
    if (st) return tfckpt_tensor_context(err, st, member->source, unit->tensor);
    if ((!job->files.count || job->files.items[job->files.count - 1] != shard) &&
        !TFCKPT_PUSH(&job->files, shard))
      return tfckpt_no_memory(err);
    unit->slice.shard = (uint32_t)job->files.count - 1;
    unit->offset = piece->offset;
    unit->size = piece->size;
    unit->crc = piece->check->expected;
  }
  return tfckpt_shard_count_check(job->files.count, err);
}

static tfckpt_status stage(moving *job, tfckpt_error *err) {
  tfckpt_sink *sink = &job->target.sink;
  uint32_t count = (uint32_t)job->files.count;
  if (!count) return tfckpt_target_fill(&job->target, job->merged, NULL, err);
  tfckpt_staged **shards = TFCKPT_NEW(&sink->arena, tfckpt_staged *, count);
  if (!shards) return tfckpt_no_memory(err);
  for (uint32_t i = 0; i < count; i++) {
    TFCKPT_TRY(tfckpt_publication_adopt(sink->publication, sink->name, job->files.items[i]->path,
                                        &shards[i], err));
    TFCKPT_TRY(check_not_replaced(job->files.items[i], err));
  }
  TFCKPT_TRY(tfckpt_tf_v2_publish(sink, &job->units, shards, count,
                                  tfckpt_tf_v2_is_big_endian((tfckpt_stored *)job->inputs[0]),
                                  err));
  tfckpt_watch watch;
  tfckpt_watch_init(&watch, &job->target.run);
  return tfckpt_watch_report(&watch, err);
}

/* An input that was also the target has been replaced, and its names are now the result's. */
static tfckpt_status remove_index(moving *job, size_t index, tfckpt_error *err) {
  const char *path = index_path(job, job->inputs[index]->path);
  const struct stat *before = &job->states[index].index;
  struct stat now;
  if (!path) return tfckpt_no_memory(err);
  if (stat(path, &now) != 0 || now.st_ino != before->st_ino || now.st_dev != before->st_dev ||
      now.st_ctim.tv_sec != before->st_ctim.tv_sec ||
      now.st_ctim.tv_nsec != before->st_ctim.tv_nsec)
    return TFCKPT_OK;
  if (unlink(path) != 0) return tfckpt_fail_errno(err, "cannot remove %s", path);
  job->states[index].retired = true;
  return TFCKPT_OK;
}

static tfckpt_status remove_data(const tfckpt_stored *bundle, tfckpt_error *err) {
  for (size_t i = 0; i < bundle->shards.count; i++)
    if (unlink(bundle->shards.items[i].path) != 0 && errno != ENOENT)
      return tfckpt_fail_errno(err, "cannot remove %s", bundle->shards.items[i].path);
  return TFCKPT_OK;
}

/* Removes the inputs from `*next` on that share a folder, with one sync after all their indexes. */
static tfckpt_status remove_neighbours(moving *job, size_t *next, tfckpt_error *err) {
  size_t first = *next;
  const char *folder = tfckpt_path_folder(&job->target.sink.arena, job->inputs[first]->path);
  if (!folder) return tfckpt_no_memory(err);
  tfckpt_status st = TFCKPT_OK;
  for (; !st && *next < job->input_count; ++*next) {
    const char *path = job->inputs[*next]->path;
    tfckpt_bytes own_folder = tfckpt_span(path, (size_t)(tfckpt_path_name(path) - path));
    if (!tfckpt_bytes_equal(own_folder, tfckpt_text(folder))) break;
    st = remove_index(job, *next, err);
  }
  TFCKPT_TRY(tfckpt_sync_folder(folder, err));
  for (size_t i = first; i < *next; i++)
    if (job->states[i].retired) TFCKPT_TRY(remove_data((tfckpt_stored *)job->inputs[i], err));
  return st;
}

static tfckpt_status relink(moving *job, tfckpt_error *err) {
  const tfckpt_write_options *options = &job->target.sink.options;
  if (options->format != TFCKPT_FORMAT_TF_V2 || options->shards || options->max_shard_size)
    return tfckpt_fail(
        err, TFCKPT_INVALID_ARGUMENT,
        "--move keeps the data files as they are, so the target is tf-v2 with their shards");
  if (job->merged->inputs.items[0] != job->inputs[0])
    return tfckpt_fail(
        err, TFCKPT_INVALID_ARGUMENT,
        "these need one new object graph, which --move cannot write; merge without it");
  TFCKPT_TRY(tfckpt_target_admit(&job->target, job->merged, err));
  TFCKPT_TRY(plan(job, err));
  TFCKPT_TRY(tfckpt_target_claim(&job->target, job->merged, err));
  if (options->dry_run) return TFCKPT_OK;
  TFCKPT_TRY(stage(job, err));
  return tfckpt_target_commit(&job->target, err);
}

static tfckpt_status move(moving *job, tfckpt_error *err) {
  const tfckpt_write_options *options = &job->target.sink.options;
  if (!(job->states = TFCKPT_NEW(&job->target.sink.arena, input_state, job->input_count)))
    return tfckpt_no_memory(err);
  for (size_t i = 0; i < job->input_count; i++) TFCKPT_TRY(check_input(job, i, err));
  TFCKPT_TRY(tfckpt_union(job->inputs, job->input_count, &job->merged, err));
  /* The parts of an aggregate give new values, which have no files yet to be moved. */
  TFCKPT_TRY(job->merged->inputs.count ? relink(job, err)
                                       : tfckpt_write(job->merged, job->target.path, options, err));
  if (options->dry_run) return TFCKPT_OK;
  tfckpt_status st = TFCKPT_OK;
  for (size_t next = 0; !st && next < job->input_count;) st = remove_neighbours(job, &next, err);
  return tfckpt_context(err, st, "%s is complete, but some inputs remain", job->target.path);
}

tfckpt_status tfckpt_merge_move(tfckpt_source *const *sources, size_t count, const char *path,
                                const tfckpt_write_options *options, tfckpt_error *err) {
  moving job = {.inputs = sources, .input_count = count};
  tfckpt_status st = tfckpt_target_open(&job.target, path ? path : "", options, err);
  if (!st) st = move(&job, err);
  free(job.units.items);
  free(job.files.items);
  tfckpt_close(job.merged);
  tfckpt_target_close(&job.target);
  return st;
}
