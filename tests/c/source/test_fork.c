/* A process that forks while another of its threads is in the middle of a read. */
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

#ifdef TFCKPT_HAVE_REMOTE
#include "storage/remote/http.h"
#endif

enum { COUNT = 20000, PATIENCE_SECONDS = 20 };

/* The child dies if it hangs or crashes. With cmocka's handler it would go on to the next test. */
static pid_t fork_child(void) {
  pid_t child = fork();
  if (!child) {
    signal(SIGSEGV, SIG_DFL);
    alarm(PATIENCE_SECONDS);
  }
  return child;
}

/* Storage of local files, which can hold up a chosen read. */
typedef struct stalling {
  _Atomic int reads_before_stall; /* negative for none */
  sem_t stalled, resume;
  tfckpt_source *source;
  bool (*check)(tfckpt_source *source);
  bool stalled_reader_succeeded;
} stalling;

static tfckpt_status size_of(void *user, const char *path, uint64_t *size, tfckpt_error *err) {
  (void)user;
  (void)err;
  struct stat info;
  if (stat(path, &info) != 0 || !S_ISREG(info.st_mode)) return TFCKPT_NOT_FOUND;
  *size = (uint64_t)info.st_size;
  return TFCKPT_OK;
}

static tfckpt_status read_or_stall(void *user, const char *path, uint64_t offset, size_t size,
                                   void *out, tfckpt_error *err) {
  (void)err;
  stalling *storage = user;
  if (storage->reads_before_stall-- == 0) {
    sem_post(&storage->stalled);
    sem_wait(&storage->resume);
  }
  int fd = open(path, O_RDONLY);
  if (fd < 0) return TFCKPT_IO;
  bool filled = pread(fd, out, size, (off_t)offset) == (ssize_t)size;
  close(fd);
  return filled ? TFCKPT_OK : TFCKPT_IO;
}

static int64_t value_at(size_t index) {
  return (int64_t)tfckpt_mix(index);
}

static bool reads_right(tfckpt_source *source) {
  int64_t *values = malloc(COUNT * sizeof *values);
  bool right =
      values && !tfckpt_read(source, "t", NULL, TFCKPT_INT64, values, COUNT * sizeof *values, NULL);
  for (size_t i = 0; right && i < COUNT; i++) right = values[i] == value_at(i);
  free(values);
  return right;
}

static void *read_in_thread(void *argument) {
  stalling *storage = argument;
  storage->stalled_reader_succeeded = storage->check(storage->source);
  sem_post(&storage->stalled); /* in case it needed fewer reads */
  return NULL;
}

/* Returns false if there is no such read. */
static bool fork_during_read(const char *path, bool (*check)(tfckpt_source *), int read) {
  stalling storage = {.check = check, .reads_before_stall = -1};
  sem_init(&storage.stalled, 0, 0);
  sem_init(&storage.resume, 0, 0);
  tfckpt_storage callbacks = {.size = size_of, .read = read_or_stall, .user = &storage};
  assert_ok(tfckpt_open(path, &(tfckpt_open_options){.storage = &callbacks}, &storage.source, ERR));
  storage.reads_before_stall = read;
  pthread_t reader;
  assert_int_equal(pthread_create(&reader, NULL, read_in_thread, &storage), 0);
  sem_wait(&storage.stalled);
  bool stalled = atomic_exchange(&storage.reads_before_stall, -1) < 0;

  /* A thread that did not stall is ending, and may hold a lock of a sanitizer's allocator. */
  int status = 0;
  if (stalled) {
    pid_t child = fork_child();
    if (!child) _exit(!check(storage.source));
    assert_int_equal(waitpid(child, &status, 0), child);
  }
  sem_post(&storage.resume);
  pthread_join(reader, NULL);
  tfckpt_close(storage.source);
  assert_int_equal(status, 0);
  assert_true(storage.stalled_reader_succeeded);
  return stalled;
}

static void fork_during_each_read(const char *path, bool (*check)(tfckpt_source *)) {
  int read = 0;
  while (fork_during_read(path, check, read)) read++;
  assert_true(read > 0);
}

/* Saves a tensor "t" of COUNT elements. */
static void save(const char *path, tfckpt_dtype dtype, const void *data,
                 const tfckpt_write_options *options) {
  tfckpt_input input = {.name = "t", .dtype = dtype, SHAPE(COUNT), .data = data};
  tfckpt_source *arrays;
  assert_ok(tfckpt_open_arrays(&input, 1, &arrays, ERR));
  assert_ok(tfckpt_write(arrays, path, options, ERR));
  tfckpt_close(arrays);
}

static void save_numbers(const char *path, const tfckpt_write_options *options) {
  static int64_t values[COUNT];
  for (size_t i = 0; i < COUNT; i++) values[i] = value_at(i);
  save(path, TFCKPT_INT64, values, options);
}

static void the_child_reads_what_the_thread_had_locked(void **state) {
  (void)state;
  save_numbers("v1", &(tfckpt_write_options){.format = TFCKPT_FORMAT_TF_V1});
  fork_during_each_read("v1", reads_right);
  save_numbers("m.npz", &(tfckpt_write_options){.layout = "deflate"});
  fork_during_each_read("m.npz", reads_right);
}

static tfckpt_bytes string_at(size_t index) {
  static const char LETTERS[] = "abcdefghijklmnopqrstuvwxyz";
  return tfckpt_span(LETTERS + index % 7, tfckpt_mix(index) % 20);
}

static bool reads_strings_right(tfckpt_source *source) {
  tfckpt_array array = {.tensor = tfckpt_tensor_at(source, 0)};
  tfckpt_load_options options = {.run = &(tfckpt_run){.threads = 1}};
  bool right = !tfckpt_load(source, &array, 1, &options, NULL);
  const tfckpt_bytes *strings = array.data;
  for (size_t i = 0; right && i < COUNT; i++) right = tfckpt_bytes_equal(strings[i], string_at(i));
  tfckpt_memory_release(array.memory);
  return right;
}

/* V2 strings are indexed, and only after one more read is their checksum set up. */
static void the_child_reads_strings_that_the_thread_had_half_prepared(void **state) {
  (void)state;
  static tfckpt_bytes strings[COUNT];
  for (size_t i = 0; i < COUNT; i++) strings[i] = string_at(i);
  save("v2", TFCKPT_STRING, strings, &(tfckpt_write_options){.format = TFCKPT_FORMAT_TF_V2});
  fork_during_each_read("v2", reads_strings_right);
}

enum { ROWS = 8, WIDTH = 1 << 16 };

/* Going backwards makes the library inflate the member into a temporary file. */
static bool reads_backwards_as(tfckpt_source *source, const char *name, int64_t expected) {
  bool right = true;
  for (int row = ROWS - 1; right && row > 0; row--) {
    char slice[32];
    int64_t value;
    snprintf(slice, sizeof slice, "%d,1:0,1", row);
    right = !tfckpt_read(source, name, slice, TFCKPT_INT64, &value, sizeof value, NULL) &&
            value == expected;
  }
  return right;
}

static void parent_and_child_inflate_into_different_places(void **state) {
  (void)state;
  static const int64_t VALUES[] = {1, 2, 3}, SHAPE[] = {ROWS, WIDTH}, REPEATED[] = {0, 0};
  static const char *const NAMES[] = {"a", "b", "c"};
  tfckpt_input inputs[3];
  for (size_t i = 0; i < 3; i++)
    inputs[i] = (tfckpt_input){.name = NAMES[i],
                               .dtype = TFCKPT_INT64,
                               .rank = 2,
                               .shape = SHAPE,
                               .strides = REPEATED,
                               .data = &VALUES[i]};
  tfckpt_source *source;
  assert_ok(tfckpt_open_arrays(inputs, 3, &source, ERR));
  assert_ok(tfckpt_write(source, "m.npz", &(tfckpt_write_options){.layout = "deflate"}, ERR));
  tfckpt_close(source);
  assert_ok(tfckpt_open("m.npz", NULL, &source, ERR));
  assert_true(reads_backwards_as(source, "a", 1));

  int turn[2], status;
  assert_int_equal(pipe(turn), 0);
  pid_t child = fork_child();
  if (!child) _exit(read(turn[0], &(char){0}, 1) != 1 || !reads_backwards_as(source, "c", 3));
  assert_true(reads_backwards_as(source, "b", 2));
  assert_int_equal(write(turn[1], "", 1), 1);
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
  assert_true(reads_backwards_as(source, "b", 2));
  close(turn[0]);
  close(turn[1]);
  tfckpt_close(source);
}

#ifdef TFCKPT_HAVE_REMOTE

/* Serves ranges of "/file" on loopback, one to a connection. */
typedef struct server {
  tfckpt_buffer file;
  int listener;
  pthread_t thread;
  char url[64];
  _Atomic int ranges_sent;
} server;

static void answer(server *web, int client) {
  char text[1024] = "", *end;
  for (size_t size = 0; !strstr(text, "\r\n\r\n"); size++)
    if (size == sizeof text - 1 || read(client, text + size, 1) != 1) return;
  const char *range = strstr(text, "Range: bytes=");
  if (!range || !tfckpt_starts_with(tfckpt_text(text), "GET /file ")) {
    static const char ABSENT[] = "HTTP/1.0 404 Not Found\r\n\r\n";
    send(client, ABSENT, strlen(ABSENT), MSG_NOSIGNAL);
    return;
  }
  size_t first = strtoul(range + strlen("Range: bytes="), &end, 10),
         last = strtoul(end + 1, NULL, 10);
  last = TFCKPT_MIN(last, web->file.size - 1);
  snprintf(text, sizeof text,
           "HTTP/1.0 206 Partial Content\r\nContent-Range: bytes %zu-%zu/%zu\r\n\r\n", first, last,
           web->file.size);
  web->ranges_sent++;
  send(client, text, strlen(text), MSG_NOSIGNAL);
  send(client, web->file.data + first, last + 1 - first, MSG_NOSIGNAL);
}

static void *serve(void *argument) {
  server *web = argument;
  for (int client; (client = accept(web->listener, NULL, NULL)) >= 0; close(client))
    answer(web, client);
  return NULL;
}

static void start_server(server *web, const char *path) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof address;
  web->file = read_file(path);
  web->listener = socket(AF_INET, SOCK_STREAM, 0);
  assert_int_equal(bind(web->listener, (struct sockaddr *)&address, size), 0);
  assert_int_equal(getsockname(web->listener, (struct sockaddr *)&address, &size), 0);
  assert_int_equal(listen(web->listener, SOMAXCONN), 0);
  snprintf(web->url, sizeof web->url, "http://127.0.0.1:%d/file", ntohs(address.sin_port));
  assert_int_equal(setenv("no_proxy", "*", 1), 0);
  assert_int_equal(pthread_create(&web->thread, NULL, serve, web), 0);
}

static void stop_server(server *web) {
  shutdown(web->listener, SHUT_RDWR);
  pthread_join(web->thread, NULL);
  close(web->listener);
  tfckpt_buffer_free(&web->file);
}

static tfckpt_http *last_opened;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker's names */
tfckpt_status __real_tfckpt_http_open(tfckpt_http *http, const char *url, tfckpt_error *err);
tfckpt_status __wrap_tfckpt_http_open(tfckpt_http *http, const char *url, tfckpt_error *err);
tfckpt_status __wrap_tfckpt_http_open(tfckpt_http *http, const char *url, tfckpt_error *err) {
  last_opened = http;
  return __real_tfckpt_http_open(http, url, err);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

/* No request runs under this lock, so a slow server cannot keep it held. The test holds it instead,
 * as a thread would whose list of idle connections is moving to a larger block. */
static void the_child_takes_over_the_lock_of_a_url(void **state) {
  (void)state;
  static server web; /* its thread outlasts a failed assertion */
  tfckpt_source *source;
  save_numbers("m.safetensors", NULL);
  start_server(&web, "m.safetensors");
  assert_ok(tfckpt_open(web.url, NULL, &source, ERR));
  web.ranges_sent = 0;

  tfckpt_http_lock(last_opened);
  CURL **idle = last_opened->idle.items;
  last_opened->idle.items = NULL;
  pid_t child = fork_child();
  if (!child) {
    bool right = reads_right(source);
    tfckpt_close(source);
    _exit(!right);
  }
  last_opened->idle.items = idle;
  tfckpt_lock_release(&last_opened->lock);

  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
  assert_true(web.ranges_sent > 0);
  assert_true(reads_right(source));
  tfckpt_close(source);
  stop_server(&web);
}

#endif

int main(void) {
  const struct CMUnitTest tests[] = {
      test_in_folder(the_child_reads_what_the_thread_had_locked),
      test_in_folder(the_child_reads_strings_that_the_thread_had_half_prepared),
#ifdef TFCKPT_HAVE_REMOTE
      test_in_folder(the_child_takes_over_the_lock_of_a_url),
#endif
      test_in_folder(parent_and_child_inflate_into_different_places)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
