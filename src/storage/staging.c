#include "storage/staging.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/crc.h"
#include "storage/path.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define LOCK_FLAGS (O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
#define NUMBERED "%s.%zu"

tfckpt_status tfckpt_sync_folder(const char *folder, tfckpt_error *err) {
  if (!*folder) folder = ".";
  int fd = open(folder, FOLDER_FLAGS);
  /* Some file systems cannot sync a folder, and say so with EINVAL. */
  bool synced = fd >= 0 && (fsync(fd) == 0 || errno == EINVAL);
  tfckpt_status st = synced ? TFCKPT_OK : tfckpt_fail_errno(err, "cannot sync folder %s", folder);
  if (fd >= 0) close(fd);
  return st;
}

tfckpt_status tfckpt_make_folders(const char *path, size_t *existing, tfckpt_error *err) {
  char folder[PATH_MAX];
  struct stat found;
  size_t parent = *path == '/';
  if (existing) *existing = strlen(path);
  for (const char *slash; (slash = strchr(path + parent, '/'));
       parent = (size_t)(slash - path) + 1) {
    snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
    if (stat(folder, &found) == 0) continue;
    if (mkdir(folder, 0777) != 0 && errno != EEXIST)
      return tfckpt_fail_errno(err, "cannot create folder %s", folder);
    if (existing) *existing = TFCKPT_MIN(*existing, parent);
    folder[TFCKPT_MIN(parent, sizeof folder - 1)] = '\0';
    TFCKPT_TRY(tfckpt_sync_folder(folder, err));
  }
  return TFCKPT_OK;
}

/* Removes a file, or a folder with all that is in it, following no link. */
static void remove_tree(int parent, const char *name, int depth) { /* NOLINT(misc-no-recursion) */
  enum { MAX_DEPTH = 32 };
  if (unlinkat(parent, name, 0) == 0 || errno == ENOENT || depth == MAX_DEPTH) return;
  int fd = openat(parent, name, FOLDER_FLAGS | O_NOFOLLOW);
  DIR *entries = fd < 0 ? NULL : fdopendir(fd);
  for (const struct dirent *entry; entries && (entry = readdir(entries));)
    if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
      remove_tree(fd, entry->d_name, depth + 1);
  if (entries)
    closedir(entries);
  else if (fd >= 0)
    close(fd);
  unlinkat(parent, name, AT_REMOVEDIR);
}

/* Removes what has a numbered name. Returns whether there was anything. */
static bool clear_leavings(const char *folder, const char *lock_name) {
  DIR *entries = opendir(*folder ? folder : ".");
  size_t size = strlen(lock_name);
  bool found = false;
  for (const struct dirent *entry; entries && (entry = readdir(entries));) {
    const char *name = entry->d_name;
    if (strncmp(name, lock_name, size) != 0 || name[size] != '.' ||
        name[size + 1 + strspn(name + size + 1, "0123456789")])
      continue;
    remove_tree(dirfd(entries), name, 0);
    found = true;
  }
  if (entries) closedir(entries);
  return found;
}

static tfckpt_status fail_busy(const char *target, tfckpt_error *err) {
  return tfckpt_fail(err, TFCKPT_EXISTS, "%s is being written by another process or thread",
                     target);
}

/* Fails if another writer holds the file, or has just removed it. */
static tfckpt_status lock(int fd, const char *path, const char *target, struct stat *held,
                          tfckpt_error *err) {
  struct stat named;
  /* On a file system without locks, writers are not kept apart. */
  bool busy = flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  bool gone = stat(path, &named) != 0;
  if ((gone && errno != ENOENT) || fstat(fd, held) != 0)
    return tfckpt_fail_errno(err, "cannot write %s", target);
  return busy || gone || named.st_ino != held->st_ino ? fail_busy(target, err) : TFCKPT_OK;
}

/* Unless the writer that made the lock file is alive, removes it and all that the writer left. */
static tfckpt_status take_over(tfckpt_staging *staging, const char *path, const char *target,
                               tfckpt_error *err) {
  int fd = open(path, LOCK_FLAGS);
  if (fd < 0 && errno == ENOENT) return TFCKPT_OK;
  if (fd < 0) return tfckpt_fail_errno(err, "cannot write %s by way of %s", target, path);
  tfckpt_status st = lock(fd, path, target, &(struct stat){0}, err);
  if (!st) staging->interrupted = clear_leavings(staging->folder, tfckpt_path_name(path));
  if (!st && unlink(path) != 0) st = tfckpt_fail_errno(err, "cannot remove %s", path);
  close(fd);
  return st;
}

/* It is always made anew, so that its permissions show what the umask or the folder's ACL allow. */
static int create_lock(const char *path) {
  return open(path, LOCK_FLAGS | O_CREAT | O_EXCL, 0777);
}

tfckpt_status tfckpt_staging_open(tfckpt_staging *staging, const char *target, tfckpt_arena *arena,
                                  tfckpt_error *err) {
  const char *name = tfckpt_path_name(target), *folder = tfckpt_path_folder(arena, target);
  /* A name may be as long as the system allows, so use its start and its checksum. */
  const char *path = folder
                         ? tfckpt_arena_printf(arena, "%s.%.100s.%08" PRIx32 ".tfckpt-tmp", folder,
                                               name, tfckpt_crc32c(0, name, strlen(name)))
                         : NULL;
  if (!path) return tfckpt_no_memory(err);
  staging->folder = folder;
  staging->existing = strlen(folder);

  int fd = create_lock(path);
  if (fd < 0 && errno != EEXIST) {
    TFCKPT_TRY(tfckpt_make_folders(folder, &staging->existing, err));
    fd = create_lock(path);
  }
  if (fd < 0 && errno == EEXIST) {
    TFCKPT_TRY(take_over(staging, path, target, err));
    if ((fd = create_lock(path)) < 0 && errno == EEXIST) return fail_busy(target, err);
  }
  if (fd < 0) return tfckpt_fail_errno(err, "cannot write %s", target);
  struct stat held;
  tfckpt_status st = lock(fd, path, target, &held, err);
  if (st) {
    if (st != TFCKPT_EXISTS) unlink(path);
    close(fd);
    return st;
  }
  staging->path = path;
  staging->lock = fd;
  staging->usual_mode = held.st_mode & 0777;
  return TFCKPT_OK;
}

const char *tfckpt_staging_name(tfckpt_staging *staging, tfckpt_arena *arena) {
  const char *path = tfckpt_arena_printf(arena, NUMBERED, staging->path, staging->count++);
  /* A crash of the machine can lose the lock file and keep these. */
  if (path) remove_tree(AT_FDCWD, path, 0);
  return path;
}

tfckpt_status tfckpt_staging_folder(tfckpt_staging *staging, tfckpt_arena *arena, const char **out,
                                    tfckpt_error *err) {
  const char *path = tfckpt_staging_name(staging, arena);
  if (!path || !(*out = TFCKPT_JOIN(arena, path, "/"))) return tfckpt_no_memory(err);
  return mkdir(path, 0700) == 0 ? TFCKPT_OK : tfckpt_fail_errno(err, "cannot create %s", path);
}

void tfckpt_staging_close(tfckpt_staging *staging) {
  if (staging->path) {
    char path[2 * PATH_MAX];
    /* Published names too: renaming one link to a file onto another leaves both. */
    for (size_t i = 0; i < staging->count; i++) {
      snprintf(path, sizeof path, NUMBERED, staging->path, i);
      remove_tree(AT_FDCWD, path, 0);
    }
    unlink(staging->path);
    close(staging->lock);
  }
  char folder[PATH_MAX];
  for (size_t end = staging->folder ? strlen(staging->folder) : 0; end > staging->existing; end--) {
    if (staging->folder[end - 1] != '/') continue;
    snprintf(folder, sizeof folder, "%.*s", (int)end, staging->folder);
    rmdir(folder);
  }
  *staging = (tfckpt_staging){0};
}
