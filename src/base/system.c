#include "base/system.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/number.h"

static bool read_small_file(const char *path, char *text, size_t size) {
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  ssize_t length = read(fd, text, size - 1);
  close(fd);
  text[TFCKPT_MAX(length, 0)] = '\0';
  return length > 0;
}

/* The tightest `cpu.max` from our cgroup up to the root, in whole CPUs. */
static uint64_t cgroup_quota(void) {
  char membership[PATH_MAX], path[PATH_MAX + 32], limit[64];
  uint64_t cpus = UINT_MAX;
  /* Version 1 shows a container its own limit at the root, in two files; -1 is none. */
  if (read_small_file("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", limit, sizeof limit)) {
    long long quota = strtoll(limit, NULL, 10);
    if (quota <= 0 || !read_small_file("/sys/fs/cgroup/cpu/cpu.cfs_period_us", limit, sizeof limit))
      return cpus;
    uint64_t period = strtoull(limit, NULL, 10);
    return period ? tfckpt_divide_up((uint64_t)quota, period) : cpus;
  }
  if (!read_small_file("/proc/self/cgroup", membership, sizeof membership)) return cpus;
  char *group = strstr(membership, "0::");
  if (!group) return cpus;
  group += strlen("0::");
  for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
    *end = '\0';
    snprintf(path, sizeof path, "/sys/fs/cgroup%s/cpu.max", group);
    if (!read_small_file(path, limit, sizeof limit)) continue;
    char *rest;
    uint64_t quota = strtoull(limit, &rest, 10), period = strtoull(rest, NULL, 10);
    if (quota && period) cpus = TFCKPT_MIN(cpus, tfckpt_divide_up(quota, period));
  }
  return cpus;
}

unsigned tfckpt_cpu_count(void) {
  cpu_set_t allowed;
  long cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                  : sysconf(_SC_NPROCESSORS_ONLN);
  if (cpus <= 1) return 1;
  uint64_t quota = cgroup_quota();
  return (unsigned)TFCKPT_MIN((uint64_t)cpus, quota);
}

uint64_t tfckpt_milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

void tfckpt_thread_move_away(pthread_t thread) {
  cpu_set_t allowed, others;
  int own = sched_getcpu();
  if (own < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  others = allowed;
  CPU_CLR((size_t)own, &others);
  if (pthread_setaffinity_np(thread, sizeof others, &others) == 0)
    pthread_setaffinity_np(thread, sizeof allowed, &allowed);
}

bool tfckpt_thread_join(pthread_t thread, unsigned milliseconds) {
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  long nanoseconds = until.tv_nsec + milliseconds * 1000000L;
  until.tv_sec += nanoseconds / 1000000000;
  until.tv_nsec = nanoseconds % 1000000000;
  return pthread_timedjoin_np(thread, NULL, &until) != ETIMEDOUT;
}

/* Clearing a huge page costs less than faulting in a quarter of it in small ones. */
static size_t whole_pages(size_t size) {
  bool has_long_tail = size % TFCKPT_HUGE_PAGE >= TFCKPT_HUGE_PAGE / 4;
  return tfckpt_round_up(size, has_long_tail ? TFCKPT_HUGE_PAGE : (uint64_t)sysconf(_SC_PAGESIZE));
}

/* A fuzzer sees the size and the bounds only of what comes from the heap. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define LEAST_MAPPED ((size_t)INT64_MAX)
#else
#define LEAST_MAPPED TFCKPT_HUGE_PAGE
#endif

void *tfckpt_pages_alloc(size_t size) {
  if (size < LEAST_MAPPED)
    return aligned_alloc(TFCKPT_CACHE_LINE, tfckpt_round_up(size + !size, TFCKPT_CACHE_LINE));
  if (size > INT64_MAX) return NULL;
  size = whole_pages(size);
  /* Map one huge page too many, and trim to the part that is aligned. */
  char *mapped = mmap(NULL, size + TFCKPT_HUGE_PAGE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return NULL;
  size_t before = -(uintptr_t)mapped % TFCKPT_HUGE_PAGE;
  if (before) munmap(mapped, before);
  munmap(mapped + before + size, TFCKPT_HUGE_PAGE - before);
  tfckpt_pages_advise(mapped + before, size);
  return mapped + before;
}

void tfckpt_pages_free(void *pages, size_t size) {
  if (size < LEAST_MAPPED)
    free(pages);
  else if (pages)
    munmap(pages, whole_pages(size));
}

void *tfckpt_heap_alloc(size_t size) {
  if (size < TFCKPT_HUGE_PAGE) return malloc(size);
  size = tfckpt_round_up(size, TFCKPT_HUGE_PAGE);
  void *memory = aligned_alloc(TFCKPT_HUGE_PAGE, size);
  if (memory) tfckpt_pages_advise(memory, size);
  return memory;
}

void tfckpt_pages_advise(void *memory, size_t size) {
  size_t before = -(uintptr_t)memory % TFCKPT_HUGE_PAGE;
  if (size < before + TFCKPT_HUGE_PAGE) return;
  size_t whole = (size - before) / TFCKPT_HUGE_PAGE * TFCKPT_HUGE_PAGE;
  madvise((char *)memory + before, whole, MADV_HUGEPAGE);
}

/* There is no call for this, but a fault in a mapping does it. Only these file systems are known to
 * read reserved space without going to the disk or the network. */
void tfckpt_file_advise_pages(int fd, uint64_t offset, uint64_t size) {
  struct statfs kind;
  if (fstatfs(fd, &kind) != 0 ||
      (kind.f_type != EXT4_SUPER_MAGIC && kind.f_type != XFS_SUPER_MAGIC))
    return;
  uint64_t first = tfckpt_divide_up(offset, TFCKPT_HUGE_PAGE),
           end = (offset + size) / TFCKPT_HUGE_PAGE;
  /* Threads with nearly the same range start at different pages, rather than wait for each other.
   */
  for (uint64_t i = first, turn = tfckpt_mix(offset) >> 1; i < end; i++) {
    uint64_t at = (first + (turn + i) % (end - first)) * TFCKPT_HUGE_PAGE;
    void *page = mmap(NULL, TFCKPT_HUGE_PAGE, PROT_READ, MAP_SHARED, fd, (off_t)at);
    if (page == MAP_FAILED) return;
    bool heeded = madvise(page, TFCKPT_HUGE_PAGE, MADV_HUGEPAGE) == 0 &&
                  madvise(page, TFCKPT_HUGE_PAGE, MADV_RANDOM) == 0 &&
                  madvise(page, 1, MADV_POPULATE_READ) == 0;
    munmap(page, TFCKPT_HUGE_PAGE);
    if (!heeded) return;
  }
}

void *tfckpt_library_open(const char *name, const char *rival) {
  int flags = RTLD_NOW;
#ifdef RTLD_DEEPBIND
  if (dlsym(RTLD_DEFAULT, rival)) flags |= RTLD_DEEPBIND;
#endif
  return dlopen(name, flags);
}

int tfckpt_file_preallocate(int fd, uint64_t size) {
  if (!size || fallocate(fd, 0, 0, (off_t)size) == 0) return 0;
  return errno == EOPNOTSUPP || errno == ENOSYS || errno == EINTR ? 0 : -1;
}

int tfckpt_file_start_writeback(int fd) {
  if (sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE) == 0) return 0;
  return errno == EIO || errno == ENOSPC ? -1 : 0;
}

int tfckpt_rename_exchange(const char *a, const char *b) {
  return renameat2(AT_FDCWD, a, AT_FDCWD, b, RENAME_EXCHANGE);
}
