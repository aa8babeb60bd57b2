/* The store of local files. */
#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "storage/descriptor.h"
#include "storage/file.h"

/* Without O_NONBLOCK, opening a pipe would hang. */
#define READ_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK)

typedef struct local_store {
  tfckpt_store store;
  bool map;
} local_store;

typedef struct local_file {
  tfckpt_file file;
  int fd;          /* -1 if it is mapped, or reopened for each read */
  char *full_path; /* to reopen it by, whatever the current folder is then */
  struct stat opened;
  char path[];
} local_file;

static tfckpt_status read_fully(int fd, uint64_t offset, size_t size, char *out,
                                tfckpt_error *err) {
  for (size_t done = 0; done < size;) {
    ssize_t got = pread(fd, out + done, size - done, (off_t)(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return tfckpt_fail_errno(err, "cannot read");
    if (!got) return tfckpt_fail(err, TFCKPT_CORRUPT, "the file was truncated after it was opened");
    done += (size_t)got;
  }
  return TFCKPT_OK;
}

static bool is_unchanged(const struct stat *a, const struct stat *b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
         a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static tfckpt_status require_unchanged(const local_file *local, int fd, tfckpt_error *err) {
  struct stat now;
  if (fstat(fd, &now) != 0) return tfckpt_fail_errno(err, "cannot read");
  return is_unchanged(&now, &local->opened)
             ? TFCKPT_OK
             : tfckpt_fail(err, TFCKPT_IO, "the file changed after it was opened");
}

static tfckpt_status read_local(tfckpt_file *file, uint64_t offset, size_t size, void *out,
                                tfckpt_error *err) {
  local_file *local = (local_file *)file;
  if (local->fd >= 0) return read_fully(local->fd, offset, size, out, err);
  int fd = open(local->full_path, READ_FLAGS);
  if (fd < 0) return tfckpt_fail_errno(err, "cannot reopen");
  tfckpt_status st = require_unchanged(local, fd, err);
  if (!st) st = read_fully(fd, offset, size, out, err);
  close(fd);
  return st;
}

static const local_file *as_local(const tfckpt_file *file) {
  return file->ops && file->ops->read == read_local ? (const local_file *)file : NULL;
}

tfckpt_status tfckpt_file_require_unchanged(const tfckpt_file *file, tfckpt_error *err) {
  const local_file *local = as_local(file);
  return local && local->fd >= 0 ? require_unchanged(local, local->fd, err) : TFCKPT_OK;
}

bool tfckpt_file_is_at_its_path(const tfckpt_file *file) {
  const local_file *local = as_local(file);
  struct stat now;
  return local && stat(file->path, &now) == 0 && is_unchanged(&now, &local->opened);
}

static void close_local(tfckpt_file *file) {
  local_file *local = (local_file *)file;
  if (file->memory) munmap((void *)file->memory, file->size);
  if (local->fd >= 0) close(local->fd);
  free(local->full_path);
  free(local);
}

static tfckpt_status attach(local_file *local, bool map, tfckpt_error *err) {
  const char *path = local->path;
  if ((local->fd = open(path, READ_FLAGS)) < 0 || fstat(local->fd, &local->opened) != 0)
    return tfckpt_fail_errno(err, "%s", path);
  if (S_ISDIR(local->opened.st_mode))
    return tfckpt_fail(err, TFCKPT_NOT_FOUND, "%s is a folder, not a file", path);
  if (!S_ISREG(local->opened.st_mode))
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "%s is a pipe or a device, not a file", path);
  local->file.size = (uint64_t)local->opened.st_size;
  local->file.version =
      tfckpt_mix((uint64_t)local->opened.st_mtim.tv_sec) + (uint64_t)local->opened.st_mtim.tv_nsec;

  if (map && local->file.size) {
    void *memory = mmap(NULL, local->file.size, PROT_READ, MAP_PRIVATE, local->fd, 0);
    if (memory == MAP_FAILED) return tfckpt_fail_errno(err, "cannot map %s", path);
    local->file.memory = memory;
  } else if (tfckpt_descriptor_may_stay(local->fd)) {
    return TFCKPT_OK;
  } else if (!(local->full_path = realpath(path, NULL))) {
    return tfckpt_fail_errno(err, "%s", path);
  }
  close(local->fd);
  local->fd = -1;
  return TFCKPT_OK;
}

static tfckpt_status open_local(tfckpt_store *store, const char *path, tfckpt_file **out,
                                tfckpt_error *err) {
  static const tfckpt_file_ops OPS = {read_local, close_local};
  size_t path_size = strlen(path) + 1;
  local_file *local = calloc(1, sizeof *local + path_size);
  if (!local) return tfckpt_no_memory(err);
  local->file =
      (tfckpt_file){.ops = &OPS, .references = 1, .path = memcpy(local->path, path, path_size)};
  tfckpt_status st = attach(local, ((local_store *)store)->map, err);
  if (st)
    close_local(&local->file);
  else
    *out = &local->file;
  return st;
}

static tfckpt_status list_local(tfckpt_store *store, const char *folder, tfckpt_listing *out,
                                tfckpt_error *err) {
  (void)store;
  DIR *entries = opendir(folder);
  if (!entries) return tfckpt_fail_errno(err, "%s", folder);
  tfckpt_status st = TFCKPT_OK;
  while (!st) {
    errno = 0;
    const struct dirent *entry = readdir(entries);
    if (!entry) {
      if (errno) st = tfckpt_fail_errno(err, "cannot list %s", folder);
      break;
    }
    if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
      st = tfckpt_listing_add(out, tfckpt_text(entry->d_name), err);
  }
  closedir(entries);
  return st;
}

static void close_store(tfckpt_store *store) {
  free(store);
}

tfckpt_status tfckpt_local_store_new(bool map, tfckpt_store **out, tfckpt_error *err) {
  static const tfckpt_store_ops OPS = {
      .open = open_local, .list = list_local, .close = close_store};
  local_store *local = malloc(sizeof *local);
  if (!local) return tfckpt_no_memory(err);
  *local = (local_store){{.ops = &OPS, .references = 1}, map};
  *out = &local->store;
  return TFCKPT_OK;
}
