/* Writing one process's share of a checkpoint. */
#include "formats/locate.h"
#include "formats/tf_v2/tf_v2.h"
#include "jobs/share.h"
#include "jobs/target.h"
#include "source/view.h"

typedef struct part_writer {
  tfckpt_target target;
  const tfckpt_part_job *job;
  tfckpt_manifest manifest;
} part_writer;

static const part_writer *writer_of(const tfckpt_sink *sink) {
  return (const part_writer *)((const char *)sink - offsetof(part_writer, target.sink));
}

static void put_manifest(tfckpt_sink *sink, tfckpt_buffer *out) {
  tfckpt_manifest_put(out, &writer_of(sink)->manifest);
  tfckpt_manifest_put_tallies(out, sink->source, sink->pass);
}

static tfckpt_status write_with_manifest(tfckpt_sink *sink, tfckpt_error *err) {
  sink->pass->sharing = writer_of(sink)->job->shares_checks;
  sink->put_manifest = put_manifest;
  return tfckpt_tf_v2_write(sink, err);
}

/* Whether the part is there, and is this job's. `*intact` says whether its data files are too. */
static bool was_written(const part_writer *writer, const char *path, bool *intact) {
  tfckpt_source *found;
  tfckpt_manifest manifest;
  if (!writer->job->identified || tfckpt_open(path, NULL, &found, NULL)) return false;
  bool same = found->manifest.size && !tfckpt_manifest_parse(found->manifest, &manifest, NULL) &&
              manifest.job == writer->manifest.job && manifest.index == writer->manifest.index;
  const tfckpt_stored *stored = tfckpt_tf_v2_stored(found);
  *intact = same;
  for (size_t i = 0; same && i < stored->shards.count; i++) {
    const tfckpt_shard *shard = &stored->shards.items[i];
    const tfckpt_file *file = shard->file;
    *intact &= !shard->needed || (file && file->size == shard->needed);
  }
  tfckpt_close(found);
  return same;
}

static tfckpt_status write_own_part(const tfckpt_part_job *job, const char *path,
                                    const tfckpt_write_options *options, tfckpt_error *err) {
  part_writer writer = {.job = job, .manifest = job->manifest};
  writer.manifest.index = options->part->index;
  writer.manifest.count = options->part->count;
  bool intact = false, ours = was_written(&writer, path, &intact);
  if (intact) {
    tfckpt_note(options->run, "%s is already written", path);
    return TFCKPT_OK;
  }
  tfckpt_source *share = NULL;
  tfckpt_write_options own = {.format = TFCKPT_FORMAT_TF_V2,
                              .overwrite = options->overwrite || ours,
                              .shards = 1,
                              .run = options->run};
  tfckpt_status st = tfckpt_target_open(&writer.target, path, &own, err);
  if (!st && (st = tfckpt_target_claim(&writer.target, NULL, err)) == TFCKPT_EXISTS)
    tfckpt_error_append(err, "; it is not known to be this job's");
  if (!st) st = job->make(job->context, &share, err);
  if (!st) st = tfckpt_target_fill(&writer.target, share, write_with_manifest, err);
  if (!st) st = tfckpt_target_commit(&writer.target, err);
  if (!st) tfckpt_source_report(share, options->run);
  tfckpt_close(share);
  tfckpt_target_close(&writer.target);
  return st;
}

static tfckpt_status join(tfckpt_target *whole, const tfckpt_write_options *options,
                          tfckpt_error *err) {
  uint32_t count = options->part->count;
  tfckpt_source **parts = TFCKPT_NEW(&whole->sink.arena, tfckpt_source *, count);
  tfckpt_status st = parts ? TFCKPT_OK : tfckpt_no_memory(err);
  for (uint32_t i = 0; !st && i < count; i++) {
    const char *path = tfckpt_part_path(&whole->sink.arena, whole->path, i, count);
    st = path ? tfckpt_open(path, NULL, &parts[i], err) : tfckpt_no_memory(err);
  }
  tfckpt_write_options own = *options;
  own.part = NULL;
  if (!st) st = tfckpt_merge_move(parts, count, whole->path, &own, err);
  for (uint32_t i = 0; parts && i < count; i++) tfckpt_close(parts[i]);
  return st;
}

/* Refuses now whatever would keep the parts from being joined at the target. */
static tfckpt_status check_whole(tfckpt_target *whole, const tfckpt_part_job *job, const char *path,
                                 const tfckpt_write_options *options, tfckpt_error *err) {
  tfckpt_write_options looking = *options;
  looking.dry_run = true;
  looking.part = NULL;
  TFCKPT_TRY(tfckpt_target_open(whole, path, &looking, err));
  bool are_moved = job->manifest.kind == TFCKPT_PART_OF_TENSORS || !options->part->gather;
  if (are_moved &&
      (whole->format != &tfckpt_tf_v2_format || options->shards || options->max_shard_size))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "a job in parts writes tf-v2, with one shard for each part");
  if (options->set_latest && !options->part->gather)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "a part is not a checkpoint yet; give --set-latest to merge --move");
  return whole->format->choose_folder ? TFCKPT_OK : tfckpt_target_claim(whole, NULL, err);
}

tfckpt_status tfckpt_part_job_run(const tfckpt_part_job *job, const char *path,
                                  const tfckpt_write_options *options, tfckpt_error *err) {
  const tfckpt_part *part = options->part;
  TFCKPT_TRY(tfckpt_part_check(part, err));
  tfckpt_target whole;
  tfckpt_arena *arena = &whole.sink.arena;
  tfckpt_status st = check_whole(&whole, job, path, options, err);
  if (!st && !options->dry_run) {
    const char *own = tfckpt_part_path(arena, whole.path, part->index, part->count);
    st = own ? write_own_part(job, own, options, err) : tfckpt_no_memory(err);
  }
  if (part->gather) st = tfckpt_part_exchange(part, st, tfckpt_text(""), arena, NULL, err);
  if (part->gather && !st && !options->dry_run)
    st = tfckpt_part_exchange(part, part->index ? TFCKPT_OK : join(&whole, options, err),
                              tfckpt_text(""), arena, NULL, err);
  tfckpt_target_close(&whole);
  return st;
}

typedef struct sharing {
  tfckpt_source *source;
  const tfckpt_part *part;
} sharing;

static tfckpt_status add_share_of(tfckpt_source *view, tfckpt_source *source,
                                  const tfckpt_unit *units, size_t count, tfckpt_error *err) {
  tfckpt_entry *entry;
  tfckpt_stored_slice *slices = TFCKPT_NEW(&view->arena, tfckpt_stored_slice, count);
  TFCKPT_TRY(slices ? tfckpt_view_add(view, source, units->tensor, &entry, err)
                    : tfckpt_no_memory(err));
  for (size_t i = 0; i < count; i++) slices[i] = units[i].slice;
  entry->tensor.slices = slices;
  entry->tensor.slice_count = count;
  return TFCKPT_OK;
}

/* A view that has only this process's slices. */
static tfckpt_status view_share(void *context, tfckpt_source **out, tfckpt_error *err) {
  const sharing *whole = context;
  tfckpt_source *view;
  tfckpt_units units = {0};
  TFCKPT_TRY(tfckpt_view_new(whole->source, &view, err));
  tfckpt_status st = tfckpt_share_list(whole->source, whole->part, tfckpt_tf_v2_assembles,
                                       &view->arena, &units, err);
  for (size_t i = 0; i < units.count; i++) /* the pieces of one slice keep their order */
    units.items[i].sequence = units.items[i].sequence * units.count + i;
  tfckpt_units_sort_by_sequence(&units);
  for (size_t first = 0, end = 1; !st && first < units.count; first = end++) {
    while (end < units.count && units.items[end].tensor == units.items[first].tensor) end++;
    st = add_share_of(view, whole->source, units.items + first, end - first, err);
  }
  free(units.items);
  return tfckpt_source_hand_over(view, st ? st : tfckpt_source_finish(view, err), out);
}

tfckpt_status tfckpt_write_part(tfckpt_source *source, const char *path,
                                const tfckpt_write_options *options, tfckpt_error *err) {
  sharing whole = {.part = options->part};
  tfckpt_part_job job = {.make = view_share, .context = &whole};
  TFCKPT_TRY(tfckpt_target_adapt(&(tfckpt_target){.format = &tfckpt_tf_v2_format}, source,
                                 &whole.source, err));
  job.identified = tfckpt_source_fingerprint(whole.source, &job.manifest.job);
  job.shares_checks = tfckpt_source_reads_once(whole.source);
  tfckpt_status st = tfckpt_part_job_run(&job, path, options, err);
  tfckpt_close(whole.source);
  return st;
}
