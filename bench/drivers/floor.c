/* Plain loops that move and checksum a file's bytes, knowing nothing of formats or of the library.
 * They show what the machine allows.
 *
 *   load     read into fresh huge pages      write   from memory to TARGET, then fsync
 *   map      checksum a mapping              copy    from the file to TARGET, then fsync
 *   verify   read through a small buffer
 */
#include <fcntl.h>
#include <isa-l/crc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

enum { CHUNK = 256 << 10, STRIPE = 8 << 20, MAX_THREADS = 256 };

typedef struct loop {
  int from, to;          /* files to read and to write, or -1 */
  unsigned char *memory; /* all of the bytes, or NULL to pass them through a buffer */
  size_t size;
  atomic_size_t next;
} loop;

static size_t smaller(size_t a, size_t b) {
  return a < b ? a : b;
}

static void move_chunk(const loop *work, unsigned char *bytes, size_t size, off_t at) {
  if (work->from >= 0)
    bench_require(pread(work->from, bytes, size, at) == (ssize_t)size, "cannot read");
  crc32_iscsi(bytes, (int)size, 0);
  if (work->to >= 0)
    bench_require(pwrite(work->to, bytes, size, at) == (ssize_t)size, "cannot write");
}

static void *move_stripes(void *argument) {
  loop *work = argument;
  _Alignas(64) unsigned char buffer[CHUNK];
  for (size_t start; (start = atomic_fetch_add(&work->next, STRIPE)) < work->size;) {
    size_t end = smaller(start + STRIPE, work->size);
    for (size_t at = start; at < end; at += CHUNK)
      move_chunk(work, work->memory ? work->memory + at : buffer, smaller(CHUNK, end - at),
                 (off_t)at);
    if (work->to >= 0) sync_file_range(work->to, (off_t)start, STRIPE, SYNC_FILE_RANGE_WRITE);
  }
  return NULL;
}

static void move_all(loop work, size_t threads) {
  pthread_t helpers[MAX_THREADS];
  for (size_t i = 1; i < threads; i++)
    bench_require(!pthread_create(&helpers[i], NULL, move_stripes, &work), "cannot start a thread");
  move_stripes(&work);
  for (size_t i = 1; i < threads; i++) pthread_join(helpers[i], NULL);
}

/* Maps a file or, given -1, fresh huge pages. */
static unsigned char *map(int file, size_t size) {
  void *memory = file >= 0
                     ? mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0)
                     : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  bench_require(memory != MAP_FAILED, "cannot map");
  if (file < 0) madvise(memory, size, MADV_HUGEPAGE);
  return memory;
}

static void time_reads(int file, size_t size, size_t threads, bool load, bool mapped) {
  while (bench_start()) {
    unsigned char *memory = load ? map(-1, size) : mapped ? map(file, size) : NULL;
    move_all((loop){.from = mapped ? -1 : file, .to = -1, .memory = memory, .size = size}, threads);
    bench_stop();
    if (memory) munmap(memory, size);
  }
}

static void time_writes(int file, size_t size, size_t threads, bool copy, const char *target) {
  unsigned char *memory = copy ? NULL : map(-1, size);
  if (memory) move_all((loop){.from = file, .to = -1, .memory = memory, .size = size}, threads);
  while (bench_start()) {
    int to = open(target, O_WRONLY | O_CREAT | O_EXCL, 0666);
    bench_require(to >= 0 && !posix_fallocate(to, 0, (off_t)size), "cannot make the target");
    move_all((loop){.from = copy ? file : -1, .to = to, .memory = memory, .size = size}, threads);
    bench_require(!fsync(to) && !close(to), "cannot sync");
    bench_stop();
  }
}

int main(int argc, char **argv) {
  bench_require(argc == 5, "usage: bench_floor load|map|verify|write|copy THREADS FILE TARGET");
  size_t threads = smaller(strtoull(argv[2], NULL, 10), MAX_THREADS);
  int file = open(argv[3], O_RDONLY);
  bench_require(file >= 0, "cannot open the file");
  size_t size = (size_t)lseek(file, 0, SEEK_END);
  bool copy = bench_flag(argc, argv, "copy");
  if (copy || bench_flag(argc, argv, "write"))
    time_writes(file, size, threads, copy, argv[4]);
  else
    time_reads(file, size, threads, bench_flag(argc, argv, "load"), bench_flag(argc, argv, "map"));
  return 0;
}
