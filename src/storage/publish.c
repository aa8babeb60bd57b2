#include "storage/publish.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "base/system.h"
#include "storage/file.h"
#include "storage/path.h"

typedef struct path_text {
  char text[2 * PATH_MAX]; /* so that an overlong path is refused by the system, not cut to fit */
} path_text;

/* A name's path in the target's folder. Takes no memory, so that a commit cannot run out. */
static const char *in_folder(const tfckpt_publication *publication, const char *name,
                             path_text *out) {
  snprintf(out->text, sizeof out->text, "%s%s", publication->staging.folder, name);
  return out->text;
}

tfckpt_status tfckpt_target_check(const char *target, tfckpt_error *err) {
  const char *name = tfckpt_path_name(target);
  if (tfckpt_path_is_url(target))
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                       "a URL cannot be a target; write to a local path and upload that");
  if (!*name || !strcmp(name, ".") || !strcmp(name, ".."))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "the target '%s' has no name; give one, as in folder/model", target);
  return TFCKPT_OK;
}

tfckpt_status tfckpt_publication_begin(tfckpt_publication *publication, const char *target,
                                       tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_target_check(target, err));
  if (!(publication->target = tfckpt_arena_string(&publication->arena, tfckpt_text(target))))
    return tfckpt_no_memory(err);
  return tfckpt_staging_open(&publication->staging, target, &publication->arena, err);
}

tfckpt_status tfckpt_publication_begin_folder(tfckpt_publication *publication, const char *target,
                                              tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_publication_begin(publication, target, err));
  return tfckpt_staging_folder(&publication->staging, &publication->arena, &publication->root, err);
}

static tfckpt_status stage(tfckpt_publication *publication, const char *name, tfckpt_role role,
                           tfckpt_staged **out, tfckpt_error *err) {
  tfckpt_arena *arena = &publication->arena;
  tfckpt_staged *file = TFCKPT_NEW(arena, tfckpt_staged, 1);
  if (!file) return tfckpt_no_memory(err);
  file->role = role;
  file->output.fd = -1;
  file->output.durable = true;
  file->name = tfckpt_arena_string(arena, tfckpt_text(name));
  const char *root = publication->root;
  file->output.final_path =
      tfckpt_path_join(arena, root ? publication->target : publication->staging.folder, name);
  file->output.path = root ? tfckpt_path_join(arena, root, name)
                           : tfckpt_staging_name(&publication->staging, arena);
  if (!file->name || !file->output.final_path || !file->output.path ||
      !TFCKPT_PUSH(&publication->files, file))
    return tfckpt_no_memory(err);
  if (root && strchr(name, '/')) TFCKPT_TRY(tfckpt_make_folders(file->output.path, NULL, err));
  *out = file;
  return TFCKPT_OK;
}

tfckpt_status tfckpt_publication_add(tfckpt_publication *publication, const char *name,
                                     tfckpt_role role, tfckpt_staged **out, tfckpt_error *err) {
  TFCKPT_TRY(stage(publication, name, role, out, err));
  return tfckpt_output_create(&(*out)->output, err);
}

static tfckpt_status copy_file(const char *from, tfckpt_output *to, tfckpt_error *err) {
  const size_t step = TFCKPT_MIB;
  tfckpt_store *store = NULL;
  tfckpt_file *file = NULL;
  char *buffer = malloc(step);
  tfckpt_status st = buffer ? tfckpt_local_store_new(false, &store, err) : tfckpt_no_memory(err);
  if (!st) st = tfckpt_store_open(store, from, &file, err);
  if (!st) st = tfckpt_output_create(to, err);
  for (uint64_t at = 0; !st && at < file->size; at += step) {
    size_t size = TFCKPT_MIN(step, file->size - at);
    if (!(st = tfckpt_file_read(file, at, size, buffer, err)))
      st = tfckpt_output_write(to, at, buffer, size, err);
  }
  tfckpt_file_close(file);
  tfckpt_store_close(store);
  free(buffer);
  return tfckpt_context(err, st, "copying %s", from);
}

tfckpt_status tfckpt_publication_copy(tfckpt_publication *publication, const char *name,
                                      const char *existing, tfckpt_error *err) {
  tfckpt_staged *file;
  TFCKPT_TRY(stage(publication, name, TFCKPT_ROLE_PART, &file, err));
  return copy_file(existing, &file->output, err);
}

static bool link_file(const char *existing, const char *path) {
  return linkat(AT_FDCWD, existing, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

tfckpt_status tfckpt_publication_adopt(tfckpt_publication *publication, const char *name,
                                       const char *existing, tfckpt_staged **out,
                                       tfckpt_error *err) {
  TFCKPT_TRY(stage(publication, name, TFCKPT_ROLE_PART, out, err));
  tfckpt_output *output = &(*out)->output;
  (*out)->adopted = link_file(existing, output->path);
  return (*out)->adopted ? TFCKPT_OK : copy_file(existing, output, err);
}

tfckpt_status tfckpt_publication_retire(tfckpt_publication *publication, const char *name,
                                        tfckpt_role role, tfckpt_error *err) {
  tfckpt_retired old = {tfckpt_arena_string(&publication->arena, tfckpt_text(name)), role};
  return old.name && TFCKPT_PUSH(&publication->retired, old) ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_staged *with_role(const tfckpt_publication *publication, tfckpt_role role) {
  for (size_t i = 0; i < publication->files.count; i++)
    if (publication->files.items[i]->role == role) return publication->files.items[i];
  return NULL;
}

static tfckpt_status move(const char *from, const char *to, tfckpt_error *err) {
  return rename(from, to) == 0 ? TFCKPT_OK : tfckpt_fail_errno(err, "cannot publish %s", to);
}

static tfckpt_status place(tfckpt_publication *publication, tfckpt_staged *file,
                           tfckpt_error *err) {
  TFCKPT_TRY(move(file->output.path, in_folder(publication, file->name, &(path_text){{0}}), err));
  file->placed = true;
  return TFCKPT_OK;
}

static tfckpt_status settle(const tfckpt_publication *publication, tfckpt_error *err) {
  return tfckpt_sync_folder(publication->staging.folder, err);
}

/* Makes the file of that name empty, in one step. */
static tfckpt_status blank(tfckpt_publication *publication, const char *name, tfckpt_error *err) {
  tfckpt_staged *empty;
  TFCKPT_TRY(tfckpt_publication_add(publication, name, TFCKPT_ROLE_NONE, &empty, err));
  TFCKPT_TRY(place(publication, empty, err));
  return settle(publication, err);
}

/* Leaves the bits in `kept` as they are. On a file system without permissions, such as FAT, every
 * file has the same, and they cannot be set. */
static bool set_mode(const char *path, mode_t mode, mode_t kept) {
  struct stat now;
  if (stat(path, &now) != 0) return false;
  mode_t differing = (now.st_mode ^ mode) & 0666;
  return chmod(path, mode | (now.st_mode & kept)) == 0 || !differing;
}

static bool is_ours(const tfckpt_staged *file) {
  return file->role && !file->adopted;
}

/* Files are private while they are written. A private checkpoint must not become readable by being
 * replaced, either. */
static tfckpt_status set_permissions(const tfckpt_publication *publication, tfckpt_error *err) {
  mode_t allowed = publication->staging.usual_mode & 0666;
  for (size_t i = 0; i < publication->retired.count; i++) {
    struct stat old;
    const char *name = publication->retired.items[i].name;
    if (stat(in_folder(publication, name, &(path_text){{0}}), &old) == 0)
      allowed &= old.st_mode | S_IRWXU;
  }
  for (size_t i = 0; i < publication->files.count; i++) {
    const tfckpt_staged *file = publication->files.items[i];
    if (is_ours(file) && !set_mode(file->output.path, allowed, 0))
      return tfckpt_fail_errno(err, "cannot set the permissions of %s", file->output.final_path);
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_publication_start_sync(tfckpt_publication *publication, tfckpt_error *err) {
  for (size_t i = 0; i < publication->files.count; i++)
    if (is_ours(publication->files.items[i]))
      TFCKPT_TRY(tfckpt_output_start_sync(&publication->files.items[i]->output, err));
  return TFCKPT_OK;
}

/* An adopted file's writer may never have synced it. It may be read-only, which is enough. */
static tfckpt_status sync_file(tfckpt_staged *file, tfckpt_error *err) {
  if (!file->adopted) return tfckpt_output_sync(&file->output, err);
  int fd = open(file->output.path, O_RDONLY | O_CLOEXEC);
  tfckpt_status st = fd >= 0 && fsync(fd) == 0
                         ? TFCKPT_OK
                         : tfckpt_fail_errno(err, "cannot write %s", file->output.final_path);
  if (fd >= 0) close(fd);
  return st;
}

static tfckpt_status sync_files(tfckpt_publication *publication, tfckpt_error *err) {
  TFCKPT_TRY(set_permissions(publication, err));
  for (size_t i = 0; i < publication->files.count; i++)
    if (publication->files.items[i]->role) TFCKPT_TRY(sync_file(publication->files.items[i], err));
  return TFCKPT_OK;
}

static tfckpt_status publish_interim(tfckpt_publication *publication, tfckpt_staged *interim,
                                     tfckpt_error *err) {
  for (size_t i = 0; i < publication->files.count; i++) {
    tfckpt_staged *part = publication->files.items[i], *twin;
    if (!part->alias) continue;
    TFCKPT_TRY(tfckpt_publication_adopt(publication, part->alias, part->output.path, &twin, err));
    twin->role = TFCKPT_ROLE_NONE;
    TFCKPT_TRY(sync_file(twin, err));
    TFCKPT_TRY(place(publication, twin, err));
  }
  TFCKPT_TRY(settle(publication, err));
  TFCKPT_TRY(place(publication, interim, err));
  return settle(publication, err);
}

static tfckpt_status publish_new_set(tfckpt_publication *publication, tfckpt_error *err) {
  tfckpt_staged *interim = with_role(publication, TFCKPT_ROLE_INTERIM_HEAD);
  tfckpt_staged *guard = with_role(publication, TFCKPT_ROLE_GUARD);
  tfckpt_staged *head = guard ? guard : with_role(publication, TFCKPT_ROLE_HEAD);
  if (interim) TFCKPT_TRY(publish_interim(publication, interim, err));
  if (guard) TFCKPT_TRY(blank(publication, guard->name, err));
  for (size_t i = 0; i < publication->files.count; i++)
    if (publication->files.items[i]->role == TFCKPT_ROLE_PART)
      TFCKPT_TRY(place(publication, publication->files.items[i], err));
  if (with_role(publication, TFCKPT_ROLE_PART)) TFCKPT_TRY(settle(publication, err));
  TFCKPT_TRY(place(publication, head, err));
  return settle(publication, err);
}

/* Takes back the files of a set that never got a head. */
static void withdraw(const tfckpt_publication *publication) {
  for (size_t i = 0; i < publication->files.count; i++) {
    const tfckpt_staged *file = publication->files.items[i];
    if (file->placed && file->role > TFCKPT_ROLE_PART) return;
  }
  /* A guard was staged last, so it goes last. */
  for (size_t i = 0; i < publication->files.count; i++)
    if (publication->files.items[i]->placed)
      unlink(in_folder(publication, publication->files.items[i]->name, &(path_text){{0}}));
}

static tfckpt_status remove_file(const tfckpt_publication *publication, const char *name,
                                 tfckpt_error *err) {
  const char *path = in_folder(publication, name, &(path_text){{0}});
  if (unlink(path) == 0 || errno == ENOENT) return TFCKPT_OK;
  return tfckpt_fail_errno(err, "cannot remove the old %s", path);
}

/* Closes each way into the old set before removing what it leads to. */
static tfckpt_status remove_old_set(tfckpt_publication *publication, const tfckpt_map *new_names,
                                    tfckpt_error *err) {
  static const tfckpt_role ORDER[] = {TFCKPT_ROLE_HEAD, TFCKPT_ROLE_PART, TFCKPT_ROLE_GUARD};
  for (size_t i = 0; i < publication->retired.count; i++) {
    tfckpt_retired *old = &publication->retired.items[i];
    if (tfckpt_map_find(new_names, tfckpt_text(old->name))) old->role = TFCKPT_ROLE_NONE;
    if (old->role == TFCKPT_ROLE_GUARD) TFCKPT_TRY(blank(publication, old->name, err));
  }
  for (size_t step = 0; step < TFCKPT_COUNT(ORDER); step++) {
    bool removed = false;
    for (size_t i = 0; i < publication->retired.count; i++) {
      if (publication->retired.items[i].role != ORDER[step]) continue;
      TFCKPT_TRY(remove_file(publication, publication->retired.items[i].name, err));
      removed = true;
    }
    if (removed) TFCKPT_TRY(settle(publication, err));
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_publication_commit(tfckpt_publication *publication, tfckpt_error *err) {
  tfckpt_map new_names = {0};
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < publication->files.count; i++) {
    const tfckpt_staged *file = publication->files.items[i];
    if (file->role && !tfckpt_map_insert(&new_names, tfckpt_text(file->name), i))
      st = tfckpt_no_memory(err);
  }
  if (!st) st = sync_files(publication, err);
  for (size_t i = 0; !st && i < publication->files.count; i++)
    if (publication->files.items[i]->alias)
      st = tfckpt_publication_retire(publication, publication->files.items[i]->alias,
                                     TFCKPT_ROLE_PART, err);
  if (!st && (st = publish_new_set(publication, err))) withdraw(publication);
  if (!st) st = remove_old_set(publication, &new_names, err);
  tfckpt_map_free(&new_names);
  return st;
}

static tfckpt_status sync_folders(tfckpt_publication *publication, tfckpt_error *err) {
  for (size_t i = 0; i < publication->files.count; i++) {
    const tfckpt_staged *file = publication->files.items[i];
    if (!strchr(file->name, '/')) continue;
    const char *folder = tfckpt_path_folder(&publication->arena, file->output.path);
    TFCKPT_TRY(folder ? tfckpt_sync_folder(folder, err) : tfckpt_no_memory(err));
  }
  return tfckpt_sync_folder(publication->root, err);
}

tfckpt_status tfckpt_publication_commit_folder(tfckpt_publication *publication, bool replace,
                                               tfckpt_error *err) {
  const char *target = publication->target, *root = publication->root;
  TFCKPT_TRY(tfckpt_publication_start_sync(publication, err));
  struct stat old;
  bool exists = stat(target, &old) == 0 && S_ISDIR(old.st_mode);
  if (!(exists ? set_mode(root, (old.st_mode & 07777) | S_IRWXU, 0)
               : set_mode(root, publication->staging.usual_mode, S_ISGID)))
    return tfckpt_fail_errno(err, "cannot set the permissions of %s", target);
  TFCKPT_TRY(sync_files(publication, err));
  TFCKPT_TRY(sync_folders(publication, err));
  if (rename(root, target) != 0) {
    if (errno != ENOTEMPTY && errno != EEXIST)
      return tfckpt_fail_errno(err, "cannot publish %s", target);
    if (!replace) return tfckpt_fail_exists(err, target);
    if (tfckpt_rename_exchange(root, target) != 0)
      return tfckpt_fail_errno(err, "cannot replace the folder %s in one step", target);
  }
  return settle(publication, err);
}

void tfckpt_publication_close(tfckpt_publication *publication) {
  for (size_t i = 0; i < publication->files.count; i++)
    tfckpt_output_close(&publication->files.items[i]->output);
  tfckpt_staging_close(&publication->staging);
  free(publication->files.items);
  free(publication->retired.items);
  tfckpt_arena_free(&publication->arena);
  *publication = (tfckpt_publication){0};
}

tfckpt_status tfckpt_publication_begin_file(tfckpt_publication *publication, const char *path,
                                            bool overwrite, tfckpt_output **out,
                                            tfckpt_error *err) {
  const char *name = tfckpt_path_name(path);
  tfckpt_staged *file;
  struct stat old;
  TFCKPT_TRY(tfckpt_publication_begin(publication, path, err));
  if (stat(path, &old) == 0) {
    if (!S_ISREG(old.st_mode))
      return tfckpt_fail(err, TFCKPT_EXISTS, "%s exists and is no file", path);
    if (!overwrite) return tfckpt_fail_exists(err, path);
    TFCKPT_TRY(tfckpt_publication_retire(publication, name, TFCKPT_ROLE_HEAD, err));
  } else if (errno != ENOENT) {
    return tfckpt_fail_errno(err, "%s", path);
  }
  TFCKPT_TRY(tfckpt_publication_add(publication, name, TFCKPT_ROLE_HEAD, &file, err));
  *out = &file->output;
  return TFCKPT_OK;
}

tfckpt_status tfckpt_publish_file(const char *path, tfckpt_bytes contents, bool overwrite,
                                  tfckpt_error *err) {
  tfckpt_publication publication = {0};
  tfckpt_output *output;
  tfckpt_status st = tfckpt_publication_begin_file(&publication, path, overwrite, &output, err);
  if (!st) st = tfckpt_output_write(output, 0, contents.data, contents.size, err);
  if (!st) st = tfckpt_publication_commit(&publication, err);
  tfckpt_publication_close(&publication);
  return st;
}
