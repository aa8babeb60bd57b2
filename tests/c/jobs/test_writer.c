/* The write job, the incremental writer, and merging. */
#include <sys/stat.h>

#include "support.h"
#include "tensor/dtype.h"

static const float VALUES[] = {0, 1, 2, 3, 4, 5, 6, 7};

static tfckpt_input rows_of(const char *name, const tfckpt_extent *slice) {
  static const int64_t FULL[] = {4, 2};
  return (tfckpt_input){.name = name,
                        .dtype = TFCKPT_FLOAT32,
                        .rank = 2,
                        .shape = FULL,
                        .slice = slice,
                        .data = VALUES + (slice ? 2 * slice->start : 0)};
}

static const tfckpt_extent TOP[] = {{0, 2}, {0, TFCKPT_WHOLE}}, MIDDLE[] = {{1, 2}, {0, 2}},
                           BOTTOM[] = {{2, 2}, {0, 2}};

static tfckpt_status save(const char *path, tfckpt_write_options options, tfckpt_input input) {
  tfckpt_source *arrays;
  assert_ok(tfckpt_open_arrays(&input, 1, &arrays, ERR));
  tfckpt_status st = tfckpt_write(arrays, path, &options, ERR);
  tfckpt_close(arrays);
  return st;
}

static void assert_whole(const char *path, const char *name) {
  tfckpt_source *source;
  float read[8];
  assert_ok(tfckpt_open(path, NULL, &source, ERR));
  assert_ok(tfckpt_read(source, name, NULL, TFCKPT_FLOAT32, read, sizeof read, ERR));
  assert_memory_equal(read, VALUES, sizeof read);
  tfckpt_close(source);
}

static tfckpt_status add(tfckpt_writer *writer, tfckpt_input input) {
  return tfckpt_writer_add(writer, &input, ERR);
}

static void a_refused_call_leaves_the_writer_usable(void **state) {
  (void)state;
  for (tfckpt_format format = TFCKPT_FORMAT_TF_V2; format <= TFCKPT_FORMAT_NPZ; format++) {
    tfckpt_writer *writer;
    tfckpt_input other_dtype = rows_of("w", BOTTOM), other_shape = other_dtype,
                 reused = rows_of("b", NULL);
    float buffer[8];
    other_dtype.dtype = TFCKPT_INT32;
    other_shape.shape = (int64_t[]){5, 2};
    reused.data = memcpy(buffer, VALUES, sizeof buffer);
    assert_ok(tfckpt_writer_new("ck", &(tfckpt_write_options){.format = format, .overwrite = true},
                                &writer, ERR));
    assert_ok(add(writer, rows_of("w", TOP)));
    assert_ok(add(writer, reused));
    memset(buffer, 0, sizeof buffer);
    assert_fails(add(writer, rows_of("b", NULL)), TFCKPT_INVALID_ARGUMENT, "duplicate");
    assert_fails(add(writer, rows_of("b", TOP)), TFCKPT_INVALID_ARGUMENT, "overlap");
    assert_fails(add(writer, rows_of("w", NULL)), TFCKPT_INVALID_ARGUMENT, "overlap");
    assert_fails(add(writer, rows_of("w", MIDDLE)), TFCKPT_INVALID_ARGUMENT, "overlap");
    assert_fails(add(writer, other_dtype), TFCKPT_INVALID_ARGUMENT, "mismatching dtypes");
    assert_fails(add(writer, other_shape), TFCKPT_INVALID_ARGUMENT, "mismatching shapes");
    assert_ok(add(writer, rows_of("w", BOTTOM)));
    assert_ok(tfckpt_writer_commit(writer, ERR));
    assert_fails(add(writer, rows_of("late", NULL)), TFCKPT_INVALID_ARGUMENT, "committed");
    tfckpt_writer_free(writer);
    assert_whole("ck", "w");
    assert_whole("ck", "b");
    assert_string_equal(list_folder("."),
                        format == TFCKPT_FORMAT_TF_V2 ? "ck.data-00000-of-00001 ck.index" : "ck");
  }
}

static void a_writer_that_is_not_committed_leaves_nothing(void **state) {
  (void)state;
  tfckpt_writer *writer, *second;
  assert_ok(tfckpt_writer_new("new/folder/ck", NULL, &writer, ERR));
  assert_ok(add(writer, rows_of("w", NULL)));
  assert_fails(tfckpt_writer_new("new/folder/ck", NULL, &second, ERR), TFCKPT_EXISTS,
               "being written");
  tfckpt_writer_free(writer);
  assert_string_equal(list_folder("."), "");
}

static void a_v1_slice_that_is_too_large_fails_at_once(void **state) {
  (void)state;
  static char text[8192];
  const int64_t broadcast[] = {0, 0};
  tfckpt_writer *writer;
  assert_ok(tfckpt_writer_new("ck", &(tfckpt_write_options){.format = TFCKPT_FORMAT_TF_V1}, &writer,
                              ERR));
  assert_fails(add(writer, (tfckpt_input){.name = "t",
                                          .dtype = TFCKPT_INT8,
                                          SHAPE(300, 1000000),
                                          .data = "\xff",
                                          .strides = broadcast}),
               TFCKPT_INVALID_ARGUMENT, "Tensor slice is too large to serialize");
  assert_fails(add(writer, (tfckpt_input){.name = "a",
                                          .dtype = TFCKPT_INT8,
                                          SHAPE(214748300),
                                          .data = "\xff",
                                          .strides = broadcast}),
               TFCKPT_INVALID_ARGUMENT, "conservative estimate: 2147484031 bytes");
  assert_fails(add(writer, (tfckpt_input){.name = "t",
                                          .dtype = TFCKPT_STRING,
                                          SHAPE(256, 1024),
                                          .data = &(tfckpt_bytes){text, sizeof text},
                                          .strides = broadcast}),
               TFCKPT_INVALID_ARGUMENT, "Tensor slice is too large to serialize");
  assert_fails(add(writer, (tfckpt_input){.name = "t", .dtype = TFCKPT_BFLOAT16, .data = text}),
               TFCKPT_UNSUPPORTED, "cannot hold bfloat16");
  assert_ok(add(writer, rows_of("t", NULL)));
  assert_ok(tfckpt_writer_commit(writer, ERR));
  tfckpt_writer_free(writer);
  assert_whole("ck", "t");
}

static size_t v1_size(tfckpt_dtype dtype, int64_t count) {
  static const uint64_t ALL_ONES[] = {UINT64_MAX, UINT64_MAX};
  tfckpt_source *arrays;
  void *data;
  size_t size;
  assert_ok(tfckpt_open_arrays(
      &(tfckpt_input){
          .name = "t", .dtype = dtype, SHAPE(count), .data = ALL_ONES, .strides = (int64_t[]){0}},
      1, &arrays, ERR));
  tfckpt_status st = tfckpt_write_memory(arrays, NULL, &data, &size, ERR);
  assert_true(!st || st == TFCKPT_UNSUPPORTED);
  tfckpt_close(arrays);
  tfckpt_free(data);
  return size;
}

static void the_v1_bound_is_the_growth_of_a_worst_case_record(void **state) {
  (void)state;
  int compared = 0;
  for (tfckpt_dtype dtype = TFCKPT_FLOAT32; dtype <= TFCKPT_FLOAT4_E2M1FN; dtype++) {
    if (!tfckpt_v1_max_bytes_per_element(dtype) || !v1_size(dtype, 1)) continue;
    assert_int_equal((v1_size(dtype, 1001) - v1_size(dtype, 1)) / 1000,
                     tfckpt_v1_max_bytes_per_element(dtype));
    compared++;
  }
  assert_int_equal(compared, 15);
}

static void what_is_at_the_target_is_refused_or_replaced_whole(void **state) {
  (void)state;
  const tfckpt_write_options v1_shards = {
      .format = TFCKPT_FORMAT_TF_V1, .shards = 2, .overwrite = true};
  tfckpt_input w = rows_of("w", NULL);
  struct stat info;
  write_file("ck", "notes", 5);
  assert_ok(save("ck", (tfckpt_write_options){.shards = 2}, w));
  assert_fails(save("ck", (tfckpt_write_options){0}, w), TFCKPT_EXISTS, "--force");
  assert_fails(save("ck", (tfckpt_write_options){.dry_run = true}, w), TFCKPT_EXISTS, "--force");
  assert_int_equal(chmod("ck.index", 0600), 0);
  assert_ok(save("ck.index", (tfckpt_write_options){.overwrite = true}, w));
  assert_string_equal(list_folder("."), "ck ck.data-00000-of-00001 ck.index");
  assert_true(stat("ck.data-00000-of-00001", &info) == 0 && (info.st_mode & 0777) == 0600);
  assert_ok(save("ck", v1_shards, w));
  assert_string_equal(list_folder("."), "ck-00000-of-00002 ck-00001-of-00002");
  assert_fails(save("ck", v1_shards, w), TFCKPT_EXISTS, "choose a new name");
  assert_whole("ck", "w");
  assert_ok(save("ck", (tfckpt_write_options){.overwrite = true}, w));
  assert_string_equal(list_folder("."), "ck.data-00000-of-00001 ck.index");
  assert_fails(save(".", (tfckpt_write_options){0}, w), TFCKPT_INVALID_ARGUMENT, "has no name");
  assert_fails(save("model.pt", (tfckpt_write_options){0}, w), TFCKPT_INVALID_ARGUMENT,
               ".safetensors");
  assert_fails(save("http://127.0.0.1/ck", (tfckpt_write_options){0}, w), TFCKPT_UNSUPPORTED,
               "URL");
}

static void set_latest_keeps_the_history_and_spares_a_v1_checkpoint(void **state) {
  (void)state;
  const tfckpt_write_options latest = {.set_latest = true, .overwrite = true};
  char **paths;
  size_t count;
  assert_ok(save("run/ck-1", latest, rows_of("a", NULL)));
  assert_ok(save("run/ck-\"2", latest, rows_of("b", NULL)));
  assert_ok(save("run/ck-1", latest, rows_of("c", NULL)));
  assert_whole("run", "c");
  assert_ok(tfckpt_list_checkpoints("run", NULL, &paths, &count, ERR));
  assert_int_equal(count, 2);
  assert_string_equal(paths[0], "run/ck-\"2");
  tfckpt_free(paths);
  assert_ok(save("checkpoint", (tfckpt_write_options){.format = TFCKPT_FORMAT_TF_V1},
                 rows_of("v1", NULL)));
  assert_fails(save("ck", latest, rows_of("a", NULL)), TFCKPT_EXISTS, "not a state file");
  assert_whole(".", "v1");
}

static bool cancel_when_done(void *user, uint64_t done, uint64_t total) {
  (void)user;
  return !total || done < total;
}

static void cancelling_at_the_last_moment_leaves_the_old_checkpoint(void **state) {
  (void)state;
  assert_ok(save("ck", (tfckpt_write_options){0}, rows_of("old", NULL)));
  assert_fails(save("ck",
                    (tfckpt_write_options){.overwrite = true,
                                           .run = &(tfckpt_run){.progress = cancel_when_done}},
                    rows_of("new", NULL)),
               TFCKPT_CANCELLED, "cancelled");
  assert_string_equal(list_folder("."), "ck.data-00000-of-00001 ck.index");
  assert_whole("ck", "old");
}

static tfckpt_status merge(const char *a, const char *b, const char *target, bool move) {
  tfckpt_source *parts[2], *both = NULL;
  const tfckpt_write_options options = {.overwrite = true};
  assert_ok(tfckpt_open(a, NULL, &parts[0], ERR));
  assert_ok(tfckpt_open(b, NULL, &parts[1], ERR));
  tfckpt_status st = move ? tfckpt_merge_move(parts, 2, target, &options, ERR)
                          : tfckpt_union(parts, 2, &both, ERR);
  tfckpt_close(parts[0]);
  tfckpt_close(parts[1]);
  if (both) st = tfckpt_write(both, target, &options, ERR);
  tfckpt_close(both);
  return st;
}

static void an_input_saved_again_since_it_was_opened_is_not_moved(void **state) {
  (void)state;
  tfckpt_source *old;
  assert_ok(save("ck", (tfckpt_write_options){0}, rows_of("old", NULL)));
  assert_ok(tfckpt_open("ck", NULL, &old, ERR));
  assert_ok(save("ck", (tfckpt_write_options){.overwrite = true}, rows_of("new", NULL)));
  assert_fails(tfckpt_merge_move(&old, 1, "moved", NULL, ERR), TFCKPT_IO, "nothing was moved");
  tfckpt_close(old);
  assert_string_equal(list_folder("."), "ck.data-00000-of-00001 ck.index");
  assert_whole("ck", "new");
}

static void merging_joins_slices_and_refuses_a_clash(void **state) {
  (void)state;
  struct stat before, after;
  assert_ok(save("top", (tfckpt_write_options){0}, rows_of("w", TOP)));
  assert_ok(
      save("middle", (tfckpt_write_options){.format = TFCKPT_FORMAT_TF_V1}, rows_of("w", MIDDLE)));
  assert_ok(save("bottom", (tfckpt_write_options){0}, rows_of("w", BOTTOM)));
  assert_fails(merge("top", "middle", "out/ck", false), TFCKPT_INVALID_ARGUMENT, "overlap");
  assert_fails(merge("top", "top", "out/ck", true), TFCKPT_INVALID_ARGUMENT, "clash");
  assert_fails(merge("top", "middle", "out/ck", true), TFCKPT_INVALID_ARGUMENT,
               "only whole, local tf-v2");
  assert_ok(merge("top", "bottom", "out/ck.safetensors", false));
  assert_whole("out/ck.safetensors", "w");

  assert_int_equal(stat("bottom.data-00000-of-00001", &before), 0);
  assert_ok(merge("top", "bottom", "top", true));
  assert_string_equal(list_folder("."),
                      "middle out top.data-00000-of-00002 top.data-00001-of-00002 top.index");
  assert_true(stat("top.data-00001-of-00002", &after) == 0 && after.st_ino == before.st_ino);
  assert_whole("top", "w");
}

static void a_size_limit_cuts_only_what_tensorflow_can_assemble(void **state) {
  (void)state;
  tfckpt_source *source;
  tfckpt_input half = rows_of("w", NULL);
  half.dtype = TFCKPT_FLOAT16;
  assert_ok(save("single", (tfckpt_write_options){.max_shard_size = 8}, rows_of("w", NULL)));
  assert_ok(save("half", (tfckpt_write_options){.max_shard_size = 8}, half));
  assert_whole("single", "w");
  assert_ok(tfckpt_open("single", NULL, &source, ERR));
  assert_int_equal(tfckpt_source_shards(source), 4);
  tfckpt_close(source);
  assert_ok(tfckpt_open("half", NULL, &source, ERR));
  assert_false(tfckpt_tensor_at(source, 0)->sliced);
  tfckpt_close(source);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      test_in_folder(a_refused_call_leaves_the_writer_usable),
      test_in_folder(a_writer_that_is_not_committed_leaves_nothing),
      test_in_folder(a_v1_slice_that_is_too_large_fails_at_once),
      test_in_folder(the_v1_bound_is_the_growth_of_a_worst_case_record),
      test_in_folder(what_is_at_the_target_is_refused_or_replaced_whole),
      test_in_folder(set_latest_keeps_the_history_and_spares_a_v1_checkpoint),
      test_in_folder(cancelling_at_the_last_moment_leaves_the_old_checkpoint),
      test_in_folder(an_input_saved_again_since_it_was_opened_is_not_moved),
      test_in_folder(merging_joins_slices_and_refuses_a_clash),
      test_in_folder(a_size_limit_cuts_only_what_tensorflow_can_assemble),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
