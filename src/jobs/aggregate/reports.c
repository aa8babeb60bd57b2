/* Expanding folders, so that each checkpoint counts once and the output not at all. */
#include <sys/stat.h>

#include "formats/locate.h"
#include "formats/state_file.h"
#include "formats/tf_v1/tf_v1.h"
#include "formats/tf_v2/tf_v2.h"
#include "jobs/aggregate/aggregate.h"
#include "storage/path.h"

typedef struct expanding {
  const tfckpt_aggregate_options *options;
  tfckpt_report_list *out;
  tfckpt_arena arena;
  const char *folder, *real_folder; /* the last one that was resolved */
  const char *output;               /* its identity; may be NULL */
  tfckpt_map seen;                  /* from identities to the path first given */
  tfckpt_name_list repeated, subfolders;
} expanding;

/* The name that all the files of one checkpoint have in common. */
static tfckpt_bytes stem_of(const char *name) {
  tfckpt_shard_name shard;
  tfckpt_bytes text = tfckpt_text(name);
  if (tfckpt_tf_v2_data_name(name, &shard) || tfckpt_tf_v1_shard_name(name, &shard))
    return shard.stem;
  if (tfckpt_ends_with(text, TFCKPT_INDEX_SUFFIX) || tfckpt_ends_with(text, ".meta"))
    text.size = (size_t)(strrchr(name, '.') - name);
  return text;
}

/* NULL if it cannot be read, or is of no format. */
static const tfckpt_format_ops *format_of(tfckpt_file *file) {
  const tfckpt_format_ops *format;
  return file && !tfckpt_format_of(file, &format, NULL) ? format : NULL;
}

/* Reports may be named like shards, as in client-00001-of-00009, and be nothing of the kind. */
static bool only_looks_like_a_shard(const expanding *job, const char *path) {
  tfckpt_shard_name shard;
  tfckpt_opening opening;
  tfckpt_file *file = NULL;
  if (!tfckpt_tf_v1_shard_name(tfckpt_path_name(path), &shard)) return false;
  if (!tfckpt_opening_begin(&opening, path, &job->options->open, NULL))
    tfckpt_find_literal(&opening, path, &file, NULL);
  bool other = format_of(file) != &tfckpt_tf_v1_format;
  tfckpt_file_close(file);
  tfckpt_opening_end(&opening);
  return other;
}

/* The same text for every way to spell a checkpoint's path. NULL when memory runs out. */
static const char *identity_of(expanding *job, const char *path) {
  const char *name = tfckpt_path_name(path);
  if (!job->folder ||
      !tfckpt_bytes_equal(tfckpt_text(job->folder), tfckpt_span(path, (size_t)(name - path)))) {
    if (!(job->folder = tfckpt_path_folder(&job->arena, path))) return NULL;
    char *real = realpath(*job->folder ? job->folder : ".", NULL);
    job->real_folder = real ? tfckpt_arena_string(&job->arena, tfckpt_text(real)) : job->folder;
    free(real);
  }
  tfckpt_bytes stem = only_looks_like_a_shard(job, path) ? tfckpt_text(name) : stem_of(name);
  return job->real_folder ? tfckpt_arena_printf(&job->arena, "%s/%.*s", job->real_folder,
                                                (int)stem.size, stem.data)
                          : NULL;
}

static bool is_local_folder(const expanding *job, const char *path) {
  struct stat found;
  return !job->options->open.storage && stat(path, &found) == 0 && S_ISDIR(found.st_mode);
}

/* To leave out a state that is about to be replaced would lose its clients. */
static tfckpt_status leave_out_output(const expanding *job, const char *path, tfckpt_error *err) {
  tfckpt_source *source = NULL;
  bool is_state = !tfckpt_open(path, NULL, &source, NULL) && tfckpt_is_aggregator_state(source);
  tfckpt_close(source);
  if (is_state)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "the state %s is both an input and the output; write to a new name", path);
  tfckpt_note(job->options->open.run, "%s is the output, so it is not counted", path);
  return TFCKPT_OK;
}

static bool is_part_of_output(const expanding *job, const char *identity) {
  if (!job->output || !tfckpt_starts_with(tfckpt_text(identity), job->output)) return false;
  tfckpt_bytes rest = tfckpt_text(identity + strlen(job->output));
  tfckpt_shard_name part;
  return tfckpt_bytes_equal(tfckpt_shard_name_parse(rest, &part) ? part.stem : rest,
                            tfckpt_text(TFCKPT_PART_SUFFIX));
}

static tfckpt_status add_path(expanding *job, const char *path, bool named, tfckpt_error *err) {
  const char *identity = identity_of(job, path);
  if (!identity) return tfckpt_no_memory(err);
  if (job->output && !strcmp(identity, job->output))
    return named ? leave_out_output(job, path, err) : TFCKPT_OK;
  if (is_part_of_output(job, identity)) return TFCKPT_OK;
  size_t next = job->out->reports.count;
  const size_t *first = tfckpt_map_insert(&job->seen, tfckpt_text(identity), next);
  if (!first) return tfckpt_no_memory(err);
  if (*first == next)
    return TFCKPT_PUSH(&job->out->reports, (tfckpt_listed_report){{.path = path}, named})
               ? TFCKPT_OK
               : tfckpt_no_memory(err);
  tfckpt_listed_report *earlier = &job->out->reports.items[*first];
  if (!strcmp(tfckpt_path_name(earlier->report.path), tfckpt_path_name(path)))
    tfckpt_name_list_add(&job->repeated, tfckpt_text(path));
  earlier->may_be_state |= named;
  return TFCKPT_OK;
}

/* Such a file only names another checkpoint of the folder. */
static bool is_state_file(tfckpt_opening *opening, const char *path) {
  tfckpt_file *file = NULL;
  tfckpt_state state;
  bool parses = !strcmp(tfckpt_path_name(path), TFCKPT_STATE_FILE) &&
                !tfckpt_store_open(opening->store, path, &file, NULL) &&
                !tfckpt_state_read(file, &opening->arena, &state, NULL);
  tfckpt_file_close(file);
  return parses;
}

static int compare_naturally(const void *a, const void *b) {
  return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static tfckpt_status add_entry(expanding *job, tfckpt_opening *opening, const char *folder,
                               const char *name, tfckpt_error *err) {
  const char *path = tfckpt_path_join(&job->out->arena, folder, name);
  if (!path) return tfckpt_no_memory(err);
  if (*name == '.' || is_state_file(opening, path)) return TFCKPT_OK;
  if (!is_local_folder(job, path)) return add_path(job, path, false, err);
  tfckpt_name_list_add(&job->subfolders, tfckpt_text(path));
  return TFCKPT_OK;
}

static tfckpt_status add_folder(expanding *job, const char *folder, tfckpt_error *err) {
  tfckpt_opening opening;
  tfckpt_listing listing = {0};
  tfckpt_status st = tfckpt_opening_begin(&opening, folder, &job->options->open, err);
  if (!st) st = tfckpt_store_list(opening.store, folder, &listing, err);
  tfckpt_sort(listing.names.items, listing.names.count, sizeof(char *), compare_naturally);
  for (size_t i = 0; !st && i < listing.names.count; i++)
    st = add_entry(job, &opening, folder, listing.names.items[i], err);
  tfckpt_listing_free(&listing);
  tfckpt_opening_end(&opening);
  return st;
}

static tfckpt_status add_named(expanding *job, const char *path, tfckpt_error *err) {
  if (tfckpt_ends_with(tfckpt_text(path), "/") || is_local_folder(job, path))
    return add_folder(job, path, err);
  /* A shell's pattern takes in a state file along with the checkpoint that it names. */
  tfckpt_opening opening = {0};
  bool redundant = !strcmp(tfckpt_path_name(path), TFCKPT_STATE_FILE) &&
                   !tfckpt_opening_begin(&opening, path, &job->options->open, NULL) &&
                   is_state_file(&opening, path);
  tfckpt_opening_end(&opening);
  if (!redundant) return add_path(job, path, true, err);
  tfckpt_note(job->options->open.run, "%s only names a checkpoint, so it is not counted", path);
  return TFCKPT_OK;
}

tfckpt_status tfckpt_reports_expand(const tfckpt_report *reports, size_t count,
                                    const tfckpt_aggregate_options *options,
                                    tfckpt_report_list *out, tfckpt_error *err) {
  expanding job = {.options = options, .out = out};
  tfckpt_status st = TFCKPT_OK;
  if (options->output && !(job.output = identity_of(&job, options->output)))
    st = tfckpt_no_memory(err);
  for (size_t i = 0; !st && i < count; i++) {
    if (reports[i].path)
      st = add_named(&job, reports[i].path, err);
    else if (!TFCKPT_PUSH(&out->reports, (tfckpt_listed_report){reports[i], false}))
      st = tfckpt_no_memory(err);
  }
  if (job.repeated.count)
    tfckpt_note(options->open.run, "given more than once, but counted once: %s",
                tfckpt_name_list_text(&job.repeated));
  if (job.subfolders.count)
    tfckpt_note(options->open.run, "folders inside a folder are not searched: %s",
                tfckpt_name_list_text(&job.subfolders));
  tfckpt_map_free(&job.seen);
  tfckpt_arena_free(&job.arena);
  return st;
}

void tfckpt_report_list_free(tfckpt_report_list *list) {
  free(list->reports.items);
  tfckpt_arena_free(&list->arena);
}

/* Whether a file is a whole report, and so small that one read of it beats many. */
static bool is_small_report(tfckpt_file *file, const char *path) {
  const char *name = tfckpt_path_name(path);
  if (file->size > 4 * TFCKPT_MIB || strcmp(file->path, path) != 0 ||
      stem_of(name).size != strlen(name))
    return false;
  const tfckpt_format_ops *ops = format_of(file);
  return ops && (ops->format == TFCKPT_FORMAT_TF_V1 || ops->format == TFCKPT_FORMAT_FCV1);
}

/* Returns the size. Leaves `*out` NULL for anything else, or on any failure, which tfckpt_open can
 * explain. */
static uint64_t open_if_small(const char *path, const tfckpt_open_options *options,
                              tfckpt_arena *arena, tfckpt_source **out) {
  tfckpt_opening opening;
  tfckpt_file *file = NULL, *copy = NULL;
  const uint8_t *bytes;
  if (!tfckpt_opening_begin(&opening, path, options, NULL) && !opening.store->distant &&
      !tfckpt_find_literal(&opening, path, &file, NULL) && file && !file->memory &&
      is_small_report(file, path) && !tfckpt_file_view(file, 0, file->size, arena, &bytes, NULL) &&
      (copy = tfckpt_memory_file_new(path, bytes, file->size)))
    tfckpt_open_file(&opening, copy, out, NULL);
  uint64_t size = copy && *out ? copy->size : 0;
  tfckpt_file_close(copy);
  tfckpt_file_close(file);
  tfckpt_opening_end(&opening);
  return size;
}

tfckpt_status tfckpt_report_open(const tfckpt_listed_report *listed,
                                 const tfckpt_open_options *options, tfckpt_listings *listings,
                                 tfckpt_arena *arena, tfckpt_source **out, uint64_t *held,
                                 tfckpt_error *err) {
  const tfckpt_report *report = &listed->report;
  *out = NULL;
  *held = report->path && arena ? open_if_small(report->path, options, arena, out) : 0;
  if (report->path)
    TFCKPT_TRY(*out ? TFCKPT_OK
                    : tfckpt_open_one_of_many(report->path, options, listings, out, err));
  else if (report->source)
    *out = tfckpt_retain(report->source);
  else
    TFCKPT_TRY(tfckpt_open_memory(report->contents.data, report->contents.size, options, out, err));
  return tfckpt_aggregator_screen(*out, listed->may_be_state, err);
}
