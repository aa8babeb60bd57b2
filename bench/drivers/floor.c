/* Plain loops that move and checksum the bytes of some files, knowing nothing of formats. They show
 * what the machine allows.
 *
 *     bench_floor KIND THREADS FOLDER WRITTEN OTHERS FILE...
 *
 *   load     read into fresh memory          write   from memory to a file in FOLDER, then sync
 *   map      checksum a mapping              copy    read all, write WRITTEN bytes, then sync
 *   verify   read through a small buffer     move    give files in FOLDER new names, and an index
 *   decode   turn varints into WRITTEN bytes of int64 in fresh memory
 *
 * Decoding borrows the library's vector kernel, since plain C would set a far lower bar. It makes
 * one pass, which no real reader can: it guesses where the numbers of each chunk belong.
 *
 * Where a format takes several files, a writer also makes and syncs that many OTHERS, of one byte.
 * Writers publish as any must that is to survive a crash: under hidden names, then renaming, the
 * last file only when the others are in place.
 */
#include <fcntl.h>
#include <isa-l/crc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "codec/varints.h"
#include "driver.h"

enum { PAGE = 4 << 10, CHUNK = 256 << 10, HUGE_PAGE = 2 << 20, STRIPE = 8 << 20 };
enum { MAX_THREADS = 256, MAX_OTHERS = 8 };

/* The input is the files laid end to end. */
typedef struct loop {
  char **paths;
  size_t *starts;         /* of each file, and then `size` */
  size_t size;            /* of the input */
  size_t length;          /* of the output; `size` if there is none */
  unsigned char *memory;  /* all of the input, or NULL to pass it through a buffer */
  unsigned char *numbers; /* the output, if it is decoded */
  bool reads;             /* otherwise `memory` holds the input already */
  int to;                 /* the file to write, or -1 */
  size_t threads;
  atomic_size_t next;
} loop;

/* The one input file that a thread has open. */
typedef struct cursor {
  size_t index;
  int file;
} cursor;

static size_t smaller(size_t a, size_t b) {
  return a < b ? a : b;
}

/* Asks for the size too, as any reader must. */
static int open_input(const char *path, size_t *size) {
  struct stat status = {0};
  int file = open(path, O_RDONLY);
  bench_require(file >= 0 && !fstat(file, &status), "cannot open a file");
  if (size) *size = (size_t)status.st_size;
  return file;
}

/* Reads from `at` until `size` or the end of the file there, and returns how much that was. */
static size_t read_some(const loop *work, cursor *from, unsigned char *bytes, size_t size,
                        size_t at) {
  if (from->file < 0 || at >= work->starts[from->index + 1]) {
    if (from->file >= 0) close(from->file);
    while (at >= work->starts[from->index + 1]) from->index++;
    from->file = open_input(work->paths[from->index], NULL);
  }
  size = smaller(size, work->starts[from->index + 1] - at);
  off_t offset = (off_t)(at - work->starts[from->index]);
  bench_require(pread(from->file, bytes, size, offset) == (ssize_t)size, "cannot read");
  return size;
}

/* The place in the input that is as far along as `at` is in the output. */
static size_t input_at(const loop *work, size_t at) {
  if (at == work->length) return work->size;
  return (size_t)((double)at * ((double)work->size / (double)work->length)) / PAGE * PAGE;
}

static void decode(const unsigned char *bytes, size_t size, void *out, size_t room) {
  size_t count = smaller(tfckpt_varints_count(bytes, size), room / sizeof(int64_t));
  bench_require(tfckpt_varints_decode(bytes, bytes + size, TFCKPT_INT64, count, out) != NULL,
                "these are no varints");
}

static void move_chunk(const loop *work, cursor *from, unsigned char *buffer, size_t start,
                       size_t end) {
  for (size_t at = input_at(work, start), stop = input_at(work, end); at < stop;) {
    unsigned char *bytes = work->memory ? work->memory + at : buffer;
    size_t size = smaller(CHUNK, stop - at);
    if (work->reads) size = read_some(work, from, bytes, size, at);
    crc32_iscsi(bytes, (int)size, 0);
    if (work->numbers) decode(bytes, size, work->numbers + start, end - start);
    at += size;
  }
  if (work->to < 0) return;
  const unsigned char *bytes = work->memory ? work->memory + start : buffer;
  ssize_t written = pwrite(work->to, bytes, end - start, (off_t)start);
  bench_require(written == (ssize_t)(end - start), "cannot write");
}

static void *move_stripes(void *argument) {
  loop *work = argument;
  _Alignas(64) unsigned char buffer[CHUNK];
  cursor from = {.file = -1};
  size_t stripe = work->length / work->threads < (size_t)4 * STRIPE ? HUGE_PAGE : STRIPE;
  for (size_t start; (start = atomic_fetch_add(&work->next, stripe)) < work->length;) {
    size_t end = smaller(start + stripe, work->length);
    for (size_t at = start; at < end; at += CHUNK)
      move_chunk(work, &from, buffer, at, smaller(at + CHUNK, end));
    if (work->to >= 0 && end < work->length)
      sync_file_range(work->to, (off_t)start, (off_t)stripe, SYNC_FILE_RANGE_WRITE);
  }
  if (from.file >= 0) close(from.file);
  return NULL;
}

static void move_all(loop *work) {
  pthread_t helpers[MAX_THREADS];
  size_t threads = work->threads;
  work->next = 0;
  for (size_t i = 1; i < threads; i++)
    bench_require(!pthread_create(&helpers[i], NULL, move_stripes, work), "cannot start a thread");
  move_stripes(work);
  for (size_t i = 1; i < threads; i++) pthread_join(helpers[i], NULL);
}

static size_t in_huge_pages(size_t size) {
  return (size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
}

/* Huge pages, unless the input is small. Undo with release. */
static unsigned char *fresh_memory(size_t size) {
  if (size < HUGE_PAGE) return bench_allocate(size, 1);
  size = in_huge_pages(size);
  void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  bench_require(memory != MAP_FAILED, "cannot map");
  madvise(memory, size, MADV_HUGEPAGE);
  return memory;
}

static void release(unsigned char *memory, size_t size) {
  if (size < HUGE_PAGE)
    free(memory);
  else
    munmap(memory, in_huge_pages(size));
}

/* `*kept`, unless that is NULL, gets fresh memory for each run. */
static void time_reads(loop *work, unsigned char **kept) {
  while (bench_start()) {
    if (kept) *kept = fresh_memory(work->length);
    move_all(work);
    bench_stop();
    if (kept) release(*kept, work->length);
  }
}

/* Of the first file alone. */
static void time_maps(loop *work) {
  work->reads = false;
  while (bench_start()) {
    int file = open_input(work->paths[0], &work->size);
    work->length = work->size;
    work->memory = mmap(NULL, work->size, PROT_READ, MAP_SHARED, file, 0);
    bench_require(work->memory != MAP_FAILED && !close(file), "cannot map");
    move_all(work);
    bench_stop();
    munmap(work->memory, work->size);
  }
}

/* The hidden name is this, and the final one lacks its dot. */
#define HIDDEN(number) ((const char[]){'.', (char)('a' + (number)), '\0'})

static int create(int folder, size_t number) {
  int file = openat(folder, HIDDEN(number), O_WRONLY | O_CREAT | O_EXCL, 0666);
  bench_require(file >= 0, "cannot make a file");
  return file;
}

static void publish(int folder, size_t first, size_t end) {
  for (size_t i = first; i < end; i++)
    bench_require(!renameat(folder, HIDDEN(i), folder, HIDDEN(i) + 1), "cannot rename");
  bench_require(first == end || !fsync(folder), "cannot sync");
}

static void sync_and_close(int file) {
  bench_require(!fsync(file) && !close(file), "cannot sync");
}

/* So that the disk empties its cache while the loop is still at work. */
static void *keep_syncing(void *argument) {
  loop *work = argument;
  while (!usleep(10000) && work->next < work->length) fdatasync(work->to);
  return NULL;
}

static void write_all(loop *work) {
  pthread_t syncer;
  work->next = 0;
  bool large = work->length >= (size_t)4 * STRIPE;
  bench_require(!large || !pthread_create(&syncer, NULL, keep_syncing, work),
                "cannot start a thread");
  move_all(work);
  bench_require(!fsync(work->to), "cannot sync");
  if (large) pthread_join(syncer, NULL);
  close(work->to);
}

static void time_writes(loop *work, const char *folder_path, size_t other_count) {
  while (bench_start()) {
    int folder = open(folder_path, O_RDONLY | O_DIRECTORY), others[MAX_OTHERS];
    for (size_t i = 0; i < other_count; i++) {
      others[i] = create(folder, i);
      bench_require(write(others[i], "", 1) == 1, "cannot write");
      sync_file_range(others[i], 0, 0, SYNC_FILE_RANGE_WRITE);
    }
    work->to = create(folder, other_count);
    if (work->length >= HUGE_PAGE)
      bench_require(!posix_fallocate(work->to, 0, (off_t)work->length), "cannot reserve space");
    write_all(work);
    for (size_t i = 0; i < other_count; i++) sync_and_close(others[i]);
    publish(folder, 0, other_count);
    publish(folder, other_count, other_count + 1);
    close(folder);
    bench_stop();
  }
}

/* The paths are pairs of a data file and its index. Until the new index is in place the old ones
 * must stay whole, and each must be gone before its data is. */
static void time_moves(const char *folder_path, char **paths, size_t pairs) {
  while (bench_start()) {
    int folder = open(folder_path, O_RDONLY | O_DIRECTORY), index = create(folder, pairs);
    bench_require(write(index, "", 1) == 1, "cannot write");
    for (size_t i = 0; i < pairs; i++) {
      bench_require(!linkat(AT_FDCWD, paths[2 * i], folder, HIDDEN(i) + 1, 0), "cannot link");
      sync_and_close(open(paths[2 * i], O_RDONLY));
    }
    sync_and_close(index);
    bench_require(!fsync(folder), "cannot sync");
    publish(folder, pairs, pairs + 1);
    close(folder);
    for (size_t i = 0; i < pairs; i++) {
      char *old = paths[2 * i + 1], *slash = strrchr(old, '/');
      bench_require(slash && !unlink(old), "cannot remove an index");
      *slash = '\0';
      sync_and_close(open(old, O_RDONLY | O_DIRECTORY));
      *slash = '/';
      bench_require(!unlink(paths[2 * i]), "cannot remove a data file");
    }
    bench_stop();
  }
}

int main(int argc, char **argv) {
  bench_require(argc > 6, "usage: bench_floor KIND THREADS FOLDER WRITTEN OTHERS FILE...");
  const char *kind = argv[1];
  size_t count = (size_t)argc - 6, others = smaller(strtoull(argv[5], NULL, 10), MAX_OTHERS);
  if (bench_is(kind, "move")) {
    time_moves(argv[3], argv + 6, count / 2);
    return EXIT_SUCCESS;
  }
  loop work = {.paths = argv + 6,
               .starts = bench_allocate(count + 1, sizeof *work.starts),
               .reads = true,
               .to = -1,
               .threads = smaller(strtoull(argv[2], NULL, 10), MAX_THREADS)};
  for (size_t i = 0, size; i < count; i++) {
    close(open_input(work.paths[i], &size));
    work.starts[i + 1] = work.starts[i] + size;
  }
  work.length = work.size = work.starts[count];

  if (bench_is(kind, "copy")) {
    work.length = strtoull(argv[4], NULL, 10);
    time_writes(&work, argv[3], others);
  } else if (bench_is(kind, "write")) {
    work.memory = fresh_memory(work.size);
    move_all(&work);
    work.reads = false;
    time_writes(&work, argv[3], others);
    release(work.memory, work.size);
  } else if (bench_is(kind, "map")) {
    time_maps(&work);
  } else if (bench_is(kind, "decode")) {
    work.length = strtoull(argv[4], NULL, 10);
    time_reads(&work, &work.numbers);
  } else {
    time_reads(&work, bench_is(kind, "load") ? &work.memory : NULL);
  }
  free(work.starts);
  return EXIT_SUCCESS;
}
