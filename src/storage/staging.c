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

/* Removes all that is in a folder, following no link. Returns whether there was anything. */
static bool clear(int parent, const char *name, int depth_left) { /* NOLINT(misc-no-recursion) */
  int fd = depth_left ? openat(parent, name, FOLDER_FLAGS | O_NOFOLLOW) : -1;
  DIR *entries = fd < 0 ? NULL : fdopendir(fd);
  bool found = false;
  for (const struct dirent *entry; entries && (entry = readdir(entries));) {
    if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
    found = true;
    if (unlinkat(fd, entry->d_name, 0) == 0) continue;
    clear(fd, entry->d_name, depth_left - 1);
    unlinkat(fd, entry->d_name, AT_REMOVEDIR);
  }
  if (entries)
    closedir(entries);
  else if (fd >= 0)
    close(fd);
  return found;
}

static bool clear_staging(const tfckpt_staging *staging) {
  enum { MAX_DEPTH = 32 };
  return clear(staging->lock, ".", MAX_DEPTH);
}

static tfckpt_status fail_busy(const char *target, tfckpt_error *err) {
  return tfckpt_fail(err, TFCKPT_EXISTS, "%s is being written by another process or thread",
                     target);
}

/* Fails if another writer holds the folder, or has just removed it. */
static tfckpt_status lock(int fd, const char *path, const char *target, tfckpt_error *err) {
  struct stat held, named;
  /* On a file system without locks, writers are not kept apart. */
  bool busy = flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  bool gone = stat(path, &named) != 0;
  if ((gone && errno != ENOENT) || fstat(fd, &held) != 0)
    return tfckpt_fail_errno(err, "cannot write %s", target);
  return busy || gone || named.st_ino != held.st_ino ? fail_busy(target, err) : TFCKPT_OK;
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
  TFCKPT_TRY(tfckpt_make_folders(folder, &staging->existing, err));

  bool made = mkdir(path, 0700) == 0;
  if (!made && errno != EEXIST) return tfckpt_fail_errno(err, "cannot write %s", target);
  int fd = open(path, FOLDER_FLAGS | O_NOFOLLOW);
  if (fd < 0 && errno == ENOENT) return fail_busy(target, err);
  tfckpt_status st = fd < 0 ? tfckpt_fail_errno(err, "cannot write %s by way of %s", target, path)
                            : lock(fd, path, target, err);
  if (st) {
    if (fd >= 0) close(fd);
    if (made && st != TFCKPT_EXISTS) rmdir(path);
    return st;
  }
  staging->path = path;
  staging->lock = fd;
  staging->interrupted = !made && clear_staging(staging);
  return TFCKPT_OK;
}

void tfckpt_staging_close(tfckpt_staging *staging) {
  if (staging->path) {
    clear_staging(staging);
    rmdir(staging->path);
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
