#include "jobs/target.h"

#include <sys/stat.h>
#include <unistd.h>

#include "formats/locate.h"
#include "formats/safetensors/safetensors.h"
#include "formats/state_file.h"
#include "formats/tf_v1/tf_v1.h"
#include "formats/tf_v2/tf_v2.h"
#include "storage/path.h"

static bool is_tensorflow(const tfckpt_target *target) {
  return target->format->format == TFCKPT_FORMAT_TF_V2 ||
         target->format->format == TFCKPT_FORMAT_TF_V1;
}

static tfckpt_status check_options(const tfckpt_target *target, tfckpt_error *err) {
  const tfckpt_write_options *options = &target->sink.options;
  const char *format = tfckpt_format_name(options->format);
  if (options->part)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "this cannot be done in parts");
  if (options->shards && options->max_shard_size)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "give --shards or --max-shard-size, not both");
  if (options->shards > TFCKPT_MAX_SHARDS)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "a checkpoint has at most %d shards",
                       TFCKPT_MAX_SHARDS);
  if ((options->shards > 1 || options->max_shard_size) && !target->format->has_shards)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "%s is one file, and has no shards", format);
  const char *layout = options->layout, *const *known = target->format->layouts;
  if (layout && !known[0])
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "%s has only one layout", format);
  if (layout && strcasecmp(layout, known[0]) != 0 && strcasecmp(layout, known[1]) != 0)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "unknown layout '%.100s'; those of %s are '%s' and '%s'", layout, format,
                       known[0], known[1]);
  if (options->set_latest && (!is_tensorflow(target) || !target->path))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "--set-latest is for TensorFlow checkpoints in a folder");
  return TFCKPT_OK;
}

/* A checkpoint named by its index means its prefix, as it does when it is opened. */
static const char *keep_path(tfckpt_target *target, const char *path) {
  return tfckpt_arena_string(&target->sink.arena,
                             tfckpt_span(path, tfckpt_without_index_suffix(target->format, path)));
}

tfckpt_status tfckpt_target_open(tfckpt_target *target, const char *path,
                                 const tfckpt_write_options *options, tfckpt_error *err) {
  *target = (tfckpt_target){.sink.name = ""};
  tfckpt_write_options *own = &target->sink.options;
  if (options) *own = *options;
  if (own->run) target->run = *own->run;
  own->run = &target->run;
  if (!path && !own->format) own->format = TFCKPT_FORMAT_TF_V1;
  TFCKPT_TRY(tfckpt_format_for_target(path ? path : "", own->format, &target->format, err));
  own->format = target->format->format;
  if (path && !(target->path = keep_path(target, path))) return tfckpt_no_memory(err);
  if (own->layout &&
      !(own->layout = tfckpt_arena_string(&target->sink.arena, tfckpt_text(own->layout))))
    return tfckpt_no_memory(err);
  if (!path && target->format->choose_folder)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "%s is a folder, so it cannot be written to memory",
                       tfckpt_format_name(own->format));
  return check_options(target, err);
}

/* The files of whatever checkpoint has the target's name now. */
typedef struct survey {
  tfckpt_opening opening;
  const char *folder;
  TFCKPT_VECTOR(tfckpt_retired) files;
  const char *occupied_by; /* one that makes it more than the leavings of a killed run */
  uint32_t shards;         /* if it is a set of V1 shards that opens, their number */
} survey;

static tfckpt_status holds_checkpoint(survey *old, const char *path, bool *holds,
                                      tfckpt_error *err) {
  tfckpt_file *file = NULL;
  const tfckpt_format_ops *format = NULL;
  tfckpt_status st = tfckpt_store_open(old->opening.store, path, &file, err);
  if (!st) st = tfckpt_format_of(file, &format, err);
  *holds = format && format->write;
  tfckpt_file_close(file);
  return st;
}

/* A file of the target's very name is in the way of any format but V2, whose index hides it. */
static tfckpt_status role_of_namesake(const tfckpt_target *target, survey *old, tfckpt_role *role,
                                      tfckpt_error *err) {
  struct stat found;
  bool replaced = true;
  if (stat(target->path, &found) != 0) {
    if (errno != ENOENT) return tfckpt_fail_errno(err, "%s", target->path);
  } else if (S_ISDIR(found.st_mode)) {
    return tfckpt_fail(err, TFCKPT_EXISTS,
                       "%s is a folder; name the checkpoint inside it, as in %s/model",
                       target->path, target->path);
  } else if (!S_ISREG(found.st_mode)) {
    return tfckpt_fail(err, TFCKPT_EXISTS, "%s is a pipe or a device, and cannot be replaced",
                       target->path);
  } else if (target->format == &tfckpt_tf_v2_format) {
    TFCKPT_TRY(holds_checkpoint(old, target->path, &replaced, err));
  }
  *role = replaced ? TFCKPT_ROLE_HEAD : TFCKPT_ROLE_NONE;
  return TFCKPT_OK;
}

static uint32_t shards_guarded_by(const char *guard) {
  tfckpt_shard_name shard;
  return tfckpt_shard_name_parse(tfckpt_text(guard), &shard) ? shard.count : 0;
}

static tfckpt_status consider(const tfckpt_target *target, survey *old, const char *name,
                              tfckpt_error *err) {
  tfckpt_role role = TFCKPT_ROLE_NONE;
  if (!strcmp(name, target->sink.name)) TFCKPT_TRY(role_of_namesake(target, old, &role, err));
  for (const tfckpt_format_ops *const *format = tfckpt_formats; !role && *format; format++)
    if ((*format)->role_of) role = (*format)->role_of(target->sink.name, name);
  if (!role) return TFCKPT_OK;

  const char *path = tfckpt_path_join(&old->opening.arena, old->folder, name);
  if (!path || !TFCKPT_PUSH(&old->files, (tfckpt_retired){tfckpt_path_name(path), role}))
    return tfckpt_no_memory(err);
  struct stat found;
  bool live_guard = role == TFCKPT_ROLE_GUARD && (stat(path, &found) != 0 || found.st_size);
  if (live_guard) old->shards = shards_guarded_by(name);
  if (role == TFCKPT_ROLE_HEAD || live_guard ||
      (!old->occupied_by && !target->publication.staging.interrupted))
    old->occupied_by = path;
  return TFCKPT_OK;
}

static tfckpt_status survey_begin(const tfckpt_target *target, survey *old, tfckpt_error *err) {
  /* The names of a checkpoint's files begin with its own, less any safetensors suffix. */
  tfckpt_listing listing = {0};
  if (!tfckpt_safetensors_stem(target->sink.name, &listing.start))
    listing.start = tfckpt_text(target->sink.name);
  *old = (survey){0};
  tfckpt_status st = tfckpt_opening_begin(&old->opening, target->path, NULL, err);
  if (!st && !(old->folder = tfckpt_path_folder(&old->opening.arena, target->path)))
    st = tfckpt_no_memory(err);
  if (!st) st = tfckpt_list_if_possible(&old->opening, old->folder, &listing, err);
  for (size_t i = 0; !st && i < listing.names.count; i++)
    st = consider(target, old, listing.names.items[i], err);
  tfckpt_listing_free(&listing);
  if (!st && old->occupied_by && !target->sink.options.overwrite)
    st = tfckpt_fail_exists(err, old->occupied_by);
  return st;
}

static void survey_end(survey *old) {
  free(old->files.items);
  tfckpt_opening_end(&old->opening);
}

/* Reads the folder's state file, if it has one. Anything else of that name must stay. */
static tfckpt_status read_state(const tfckpt_target *target, survey *old, tfckpt_state *state,
                                tfckpt_error *err) {
  tfckpt_file *file = NULL;
  *state = (tfckpt_state){0};
  if (!strcmp(target->sink.name, TFCKPT_STATE_FILE) && target->format != &tfckpt_tf_v2_format)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "--set-latest would replace %s itself with a state file", target->path);
  const char *path = tfckpt_path_join(&old->opening.arena, old->folder, TFCKPT_STATE_FILE);
  if (!path) return tfckpt_no_memory(err);
  struct stat found;
  tfckpt_status st = stat(path, &found) == 0 && !S_ISREG(found.st_mode)
                         ? TFCKPT_CORRUPT
                         : tfckpt_store_try(old->opening.store, path, &file, err);
  if (file && file->size) st = tfckpt_state_read(file, &old->opening.arena, state, err);
  tfckpt_file_close(file);
  if (st != TFCKPT_CORRUPT) return st;
  return tfckpt_fail(err, TFCKPT_EXISTS,
                     "%s is not a state file, so --set-latest will not replace it", path);
}

static tfckpt_status refuse_shards_over_shards(const tfckpt_target *target, tfckpt_error *err) {
  return tfckpt_fail(err, TFCKPT_EXISTS,
                     "%s is a set of V1 shards, which another such set cannot replace in one step; "
                     "choose a new name",
                     target->path);
}

/* The commit looks at what is there in any case. An earlier look only spares a job its work. */
static bool is_worth_looking_first(const tfckpt_target *target, const tfckpt_source *source) {
  const tfckpt_write_options *options = &target->sink.options;
  return options->dry_run || options->set_latest || !source || source->distant ||
         tfckpt_weigh_source(source) > TFCKPT_MIB;
}

tfckpt_status tfckpt_target_claim(tfckpt_target *target, const tfckpt_source *source,
                                  tfckpt_error *err) {
  tfckpt_sink *sink = &target->sink;
  if (!target->path) return TFCKPT_OK;
  if (target->format->choose_folder && !tfckpt_path_is_url(target->path))
    TFCKPT_TRY(
        target->format->choose_folder(source, &sink->options, &target->path, &sink->arena, err));
  sink->name = tfckpt_path_name(target->path);
  sink->publication = &target->publication;
  if (sink->options.dry_run)
    TFCKPT_TRY(tfckpt_target_check(target->path, err));
  else if (target->format->choose_folder)
    TFCKPT_TRY(tfckpt_publication_begin_folder(sink->publication, target->path, err));
  else
    TFCKPT_TRY(tfckpt_publication_begin(sink->publication, target->path, err));
  if (target->format->choose_folder || !is_worth_looking_first(target, source)) return TFCKPT_OK;

  survey old;
  tfckpt_state state;
  tfckpt_status st = survey_begin(target, &old, err);
  if (!st && sink->options.set_latest) st = read_state(target, &old, &state, err);
  if (!st && old.shards && sink->options.format == TFCKPT_FORMAT_TF_V1 && sink->options.shards > 1)
    st = refuse_shards_over_shards(target, err);
  survey_end(&old);
  return st;
}

/* How many V1 shards were staged; 0 if it is no such set. */
static uint32_t count_guarded(const tfckpt_publication *publication) {
  for (size_t i = 0; i < publication->files.count; i++)
    if (publication->files.items[i]->role == TFCKPT_ROLE_GUARD)
      return shards_guarded_by(publication->files.items[i]->name);
  return 0;
}

/* Writers of different checkpoints share the state file, so each waits for its turn. */
static tfckpt_status take_state_file(tfckpt_publication *publication, const char *path,
                                     tfckpt_output **out, tfckpt_error *err) {
  enum { PAUSE_US = 10000, MOST_PAUSES = 3000 };
  for (int pauses = 0;; pauses++) {
    tfckpt_publication_close(publication);
    tfckpt_status st = tfckpt_publication_begin_file(publication, path, true, out, err);
    if (st != TFCKPT_EXISTS || pauses == MOST_PAUSES) return st;
    usleep(PAUSE_US);
  }
}

/* What a state file calls the target. NULL when memory runs out. */
static const char *recorded_name(tfckpt_target *target, uint32_t shards) {
  return shards ? tfckpt_tf_v1_pattern(&target->sink.arena, target->sink.name, shards)
                : target->sink.name;
}

/* Ends the checkpoint's publication first, since its prefix may be the state file's name. */
static tfckpt_status rewrite_state(tfckpt_target *target, survey *old, const char *old_name,
                                   const char *name, tfckpt_error *err) {
  tfckpt_arena *arena = &old->opening.arena;
  const char *path = tfckpt_path_join(arena, old->folder, TFCKPT_STATE_FILE);
  if (!path) return tfckpt_no_memory(err);
  tfckpt_output *output;
  tfckpt_state state;
  tfckpt_buffer text = {0};
  tfckpt_status st = take_state_file(&target->publication, path, &output, err);
  if (!st) st = read_state(target, old, &state, err);
  if (!st) tfckpt_state_rename(&state, old_name, name);
  if (!st && target->sink.options.set_latest && !tfckpt_state_set_latest(&state, name, arena))
    st = tfckpt_no_memory(err);
  if (!st && state.latest.path) { /* or it has just been removed */
    tfckpt_state_print(&state, &text);
    st = tfckpt_buffer_check(&text, err);
    if (!st) st = tfckpt_output_write(output, 0, text.data, text.size, err);
    if (!st) st = tfckpt_publication_commit(&target->publication, err);
  }
  tfckpt_publication_close(&target->publication);
  tfckpt_buffer_free(&text);
  return st;
}

/* V1 shards go by a pattern, so replacing a checkpoint can change the name that it is recorded
 * under. With the old one, TensorFlow would find no checkpoint, and start training afresh. */
static tfckpt_status update_state(tfckpt_target *target, survey *old, tfckpt_error *err) {
  const char *old_name = recorded_name(target, old->shards),
             *name = recorded_name(target, count_guarded(&target->publication));
  if (!old_name || !name) return tfckpt_no_memory(err);
  if (!target->sink.options.set_latest) {
    if (!old->files.count || !strcmp(old_name, name)) return TFCKPT_OK;
    tfckpt_state state;
    tfckpt_error cause;
    tfckpt_status st = read_state(target, old, &state, &cause);
    if (st == TFCKPT_NO_MEMORY || st == TFCKPT_IO) return tfckpt_error_copy(err, &cause);
    if (st || !tfckpt_state_rename(&state, old_name, name)) return TFCKPT_OK;
  }
  return rewrite_state(target, old, old_name, name, err);
}

/* A listing does not show that `Model` and `model` are one file, as on macOS or exFAT. */
static tfckpt_status check_names_are_free(const tfckpt_publication *publication, survey *old,
                                          tfckpt_error *err) {
  for (size_t i = 0; i < publication->files.count; i++) {
    const tfckpt_staged *file = publication->files.items[i];
    const char *path = tfckpt_path_join(&old->opening.arena, old->folder, file->name);
    if (!path) return tfckpt_no_memory(err);
    if (file->role && access(path, F_OK) == 0) return tfckpt_fail_exists(err, path);
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_target_commit(tfckpt_target *target, tfckpt_error *err) {
  tfckpt_publication *publication = &target->publication;
  if (target->format->choose_folder)
    return tfckpt_publication_commit_folder(publication, target->sink.options.overwrite, err);
  TFCKPT_TRY(tfckpt_publication_start_sync(publication, err));
  /* The folder may have changed while a long job ran, so look again. */
  survey old;
  tfckpt_status st = survey_begin(target, &old, err);
  if (!st && !old.files.count && !target->sink.options.overwrite)
    st = check_names_are_free(publication, &old, err);
  if (!st && old.shards && count_guarded(publication)) st = refuse_shards_over_shards(target, err);
  for (size_t i = 0; !st && i < old.files.count; i++)
    st = tfckpt_publication_retire(publication, old.files.items[i].name, old.files.items[i].role,
                                   err);
  if (!st) st = tfckpt_publication_commit(publication, err);
  if (!st && (st = update_state(target, &old, err)))
    tfckpt_error_prefix(err, "%s was written, but not recorded %s", target->path,
                        target->sink.options.set_latest ? "as the latest" : "in the state file");
  survey_end(&old);
  return st;
}

void tfckpt_target_close(tfckpt_target *target) {
  tfckpt_publication_close(&target->publication);
  tfckpt_output_close(&target->sink.memory);
  tfckpt_arena_free(&target->sink.arena);
}
