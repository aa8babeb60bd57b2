/* A process that forks while another of its threads is in the middle of a read. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

enum { COUNT = 20000, PATIENCE_SECONDS = 20 };

/* Storage of one file, which can hold up a chosen read. */
typedef struct stalling {
  tfckpt_bytes file;
  _Atomic int reads_before_stall; /* negative for none */
  sem_t stalled, resume;
  tfckpt_source *source;
  bool stalled_reader_succeeded;
} stalling;

static tfckpt_status size_of(void *user, const char *path, uint64_t *size, tfckpt_error *err) {
  (void)err;
  *size = ((stalling *)user)->file.size;
  return strcmp(path, "file") != 0 ? TFCKPT_NOT_FOUND : TFCKPT_OK;
}

static tfckpt_status read_or_stall(void *user, const char *path, uint64_t offset, size_t size,
                                   void *out, tfckpt_error *err) {
  (void)path;
  (void)err;
  stalling *storage = user;
  if (storage->reads_before_stall-- == 0) {
    sem_post(&storage->stalled);
    sem_wait(&storage->resume);
  }
  memcpy(out, storage->file.data + offset, size);
  return TFCKPT_OK;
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
  storage->stalled_reader_succeeded = reads_right(storage->source);
  sem_post(&storage->stalled); /* in case it needed fewer reads */
  return NULL;
}

/* Returns false if there is no such read. */
static bool fork_during_read(tfckpt_bytes file, int read) {
  stalling storage = {.file = file, .reads_before_stall = -1};
  sem_init(&storage.stalled, 0, 0);
  sem_init(&storage.resume, 0, 0);
  tfckpt_storage callbacks = {.size = size_of, .read = read_or_stall, .user = &storage};
  assert_ok(
      tfckpt_open("file", &(tfckpt_open_options){.storage = &callbacks}, &storage.source, ERR));
  storage.reads_before_stall = read;
  pthread_t reader;
  assert_int_equal(pthread_create(&reader, NULL, read_in_thread, &storage), 0);
  sem_wait(&storage.stalled);
  bool stalled = atomic_exchange(&storage.reads_before_stall, -1) < 0;

  pid_t child = fork();
  if (!child) {
    alarm(PATIENCE_SECONDS);
    _exit(!reads_right(storage.source));
  }
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  sem_post(&storage.resume);
  pthread_join(reader, NULL);
  tfckpt_close(storage.source);
  assert_int_equal(status, 0);
  assert_true(storage.stalled_reader_succeeded);
  return stalled;
}

static void the_child_reads_what_the_thread_had_locked(void **state) {
  (void)state;
  static int64_t values[COUNT];
  for (size_t i = 0; i < COUNT; i++) values[i] = value_at(i);
  tfckpt_source *arrays;
  assert_ok(tfckpt_open_arrays(
      &(tfckpt_input){.name = "t", .dtype = TFCKPT_INT64, SHAPE(COUNT), .data = values}, 1, &arrays,
      ERR));
  const tfckpt_write_options read_under_locks[] = {
      {.format = TFCKPT_FORMAT_TF_V1},
      {.format = TFCKPT_FORMAT_NPZ, .layout = "deflate"},
  };
  for (size_t i = 0; i < sizeof read_under_locks / sizeof *read_under_locks; i++) {
    void *data;
    size_t size;
    assert_ok(tfckpt_write_memory(arrays, &read_under_locks[i], &data, &size, ERR));
    int read = 0;
    while (fork_during_read(tfckpt_span(data, size), read)) read++;
    assert_true(read > 0);
    tfckpt_free(data);
  }
  tfckpt_close(arrays);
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
  pid_t child = fork();
  if (!child) {
    alarm(PATIENCE_SECONDS);
    _exit(read(turn[0], &(char){0}, 1) != 1 || !reads_backwards_as(source, "c", 3));
  }
  assert_true(reads_backwards_as(source, "b", 2));
  assert_int_equal(write(turn[1], "", 1), 1);
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
  assert_true(reads_backwards_as(source, "b", 2));
  close(turn[0]);
  close(turn[1]);
  tfckpt_close(source);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_child_reads_what_the_thread_had_locked),
      test_in_folder(parent_and_child_inflate_into_different_places)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
