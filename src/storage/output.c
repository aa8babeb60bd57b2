#include "storage/output.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/number.h"
#include "base/system.h"
#include "storage/descriptor.h"

#define WRITEBACK_STEP (8 * TFCKPT_MIB)
#define LEAST_STEADY_WRITE (64 * TFCKPT_KIB)
#define SCATTERED_DISCOUNT 64
/* A smaller file meets a full disk soon enough, and reserved space takes longer to sync. */
#define LEAST_RESERVED TFCKPT_MIB
/* Past this, a file would only push what others need out of the page cache. */
#define MOST_CACHED TFCKPT_GIB

tfckpt_status tfckpt_output_create(tfckpt_output *output, tfckpt_error *err) {
  output->fd = -1;
  if (!output->path) return TFCKPT_OK;
  int fd = open(output->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (fd < 0) return tfckpt_fail_errno(err, "cannot create %s", output->final_path);
  if (tfckpt_descriptor_may_stay(fd))
    output->fd = fd;
  else
    close(fd);
  return TFCKPT_OK;
}

static int acquire(const tfckpt_output *output) {
  return output->fd >= 0 ? output->fd : open(output->path, O_WRONLY | O_CLOEXEC);
}

/* Ends a use that began with acquire(). If it failed, errno says why. */
static tfckpt_status release(const tfckpt_output *output, int fd, bool succeeded,
                             tfckpt_error *err) {
  int cause = errno;
  /* Network file systems report failed writes when a file is closed. */
  bool closed = fd < 0 || fd == output->fd || close(fd) == 0;
  if (succeeded && closed) return TFCKPT_OK;
  if (!succeeded) errno = cause;
  return tfckpt_fail_errno(err, "cannot write %s", output->final_path);
}

tfckpt_status tfckpt_output_resize(tfckpt_output *output, uint64_t size, tfckpt_error *err) {
  if (output->path) {
    int fd = acquire(output);
    bool reserved = fd >= 0 && (size < LEAST_RESERVED || tfckpt_file_preallocate(fd, size) == 0);
    return release(output, fd, reserved && ftruncate(fd, (off_t)size) == 0, err);
  }
  char *memory = realloc(output->memory, size + !size);
  if (!memory) return tfckpt_no_memory(err);
  tfckpt_pages_advise(memory, size);
  output->memory = memory;
  output->size = size;
  return TFCKPT_OK;
}

static bool write_fully(int fd, uint64_t offset, const char *data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t put = pwrite(fd, data + done, size - done, (off_t)(offset + done));
    if (put < 0 && errno != EINTR) return false;
    if (put > 0) done += (size_t)put;
  }
  return true;
}

/* Keeps the disk busy all along, so that the last sync has little left to do. */
static bool write_back(tfckpt_output *output, int fd, uint64_t offset, size_t size) {
  /* Short writes are as a rule scattered, as a transpose's are. To flush those soon, before their
   * neighbours arrive, would write pages twice. */
  uint64_t counted = size >= LEAST_STEADY_WRITE ? size : size / SCATTERED_DISCOUNT,
           before = atomic_fetch_add(&output->written, counted);
  if (before / WRITEBACK_STEP == (before + counted) / WRITEBACK_STEP) return true;
  if (tfckpt_file_start_writeback(fd) != 0) return false;
  if (fd == output->fd) tfckpt_flusher_nudge(&output->flusher, fd, offset > MOST_CACHED);
  return true;
}

tfckpt_status tfckpt_output_write(tfckpt_output *output, uint64_t offset, const void *data,
                                  size_t size, tfckpt_error *err) {
  if (!size) return TFCKPT_OK;
  if (!output->path) {
    if (!tfckpt_fits(offset, size, output->size))
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "a write runs past the planned size");
    memcpy(output->memory + offset, data, size);
    return TFCKPT_OK;
  }
  int fd = acquire(output);
  bool succeeded = fd >= 0 && write_fully(fd, offset, data, size) &&
                   (!output->durable || write_back(output, fd, offset, size));
  return release(output, fd, succeeded, err);
}

/* Short writes would get small pages, which take the kernel and the disk half as long again. */
void tfckpt_output_expect_runs(tfckpt_output *output, uint64_t offset, uint64_t size,
                               uint64_t count, uint64_t run_size) {
  if (output->path && output->fd >= 0 && run_size < LEAST_STEADY_WRITE && size >= WRITEBACK_STEP &&
      size / count <= TFCKPT_HUGE_PAGE)
    tfckpt_file_advise_pages(output->fd, offset, size);
}

tfckpt_status tfckpt_output_start_sync(tfckpt_output *output, tfckpt_error *err) {
  int fd = acquire(output);
  return release(output, fd, fd >= 0 && tfckpt_file_start_writeback(fd) == 0, err);
}

tfckpt_status tfckpt_output_sync(tfckpt_output *output, tfckpt_error *err) {
  int fd = acquire(output);
  return release(output, fd, fd >= 0 && fsync(fd) == 0 && tfckpt_flusher_finish(&output->flusher),
                 err);
}

void tfckpt_output_close(tfckpt_output *output) {
  tfckpt_flusher_finish(&output->flusher);
  if (output->path && output->fd >= 0) close(output->fd);
  free(output->memory);
}
