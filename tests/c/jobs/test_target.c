/* What writing a checkpoint does about the files that are in its folder already. */
#include <dirent.h>
#include <strings.h>
#include <unistd.h>

#include "support.h"

static const tfckpt_write_options V2 = {.overwrite = true};
static const tfckpt_write_options V1_SHARDS = {
    .format = TFCKPT_FORMAT_TF_V1, .shards = 2, .overwrite = true};

static tfckpt_status save(const char *path, tfckpt_write_options options) {
  tfckpt_input input = {.name = "t", .dtype = TFCKPT_INT32, SHAPE(2), .data = (int32_t[]){1, 2}};
  tfckpt_source *arrays;
  assert_ok(tfckpt_open_arrays(&input, 1, &arrays, ERR));
  tfckpt_status st = tfckpt_write(arrays, path, &options, ERR);
  tfckpt_close(arrays);
  return st;
}

/* Takes the C library's place, and answers for the current folder as macOS or exFAT would. */
int access(const char *name, int type) {
  (void)type;
  DIR *folder = opendir(".");
  bool found = false;
  /* NOLINTNEXTLINE(concurrency-mt-unsafe) */
  for (struct dirent *entry; folder && (entry = readdir(folder));)
    found |= !strcasecmp(entry->d_name, name);
  if (folder) closedir(folder);
  errno = ENOENT;
  return found ? 0 : -1;
}

static void a_name_in_another_letter_case_is_not_replaced_unasked(void **state) {
  (void)state;
  static const char *const NAMES[][2] = {{"model", "Model"}, {"m.npz", "M.npz"}};
  for (size_t i = 0; i < TFCKPT_COUNT(NAMES); i++) {
    assert_ok(save(NAMES[i][0], (tfckpt_write_options){0}));
    assert_fails(save(NAMES[i][1], (tfckpt_write_options){0}), TFCKPT_EXISTS, "--force");
  }
  assert_string_equal(list_folder("."), "m.npz model.data-00000-of-00001 model.index");
  assert_ok(save("Model", V2));
}

static void set_state(const char *text) {
  write_file("checkpoint", text, strlen(text));
}

static void assert_state(const char *expected) {
  tfckpt_buffer text = read_file("checkpoint");
  assert_string_equal(tfckpt_buffer_text(&text), expected);
  tfckpt_buffer_free(&text);
}

#define PATTERN "m-\?\?\?\?\?-of-00002"
#define LATEST(path) "model_checkpoint_path: \"" path "\"\n"
#define LISTED(path) "all_model_checkpoint_paths: \"" path "\"\n"
#define TIME(seconds) "all_model_checkpoint_timestamps: " #seconds "\n"

static void the_state_file_follows_a_checkpoint_into_and_out_of_v1_shards(void **state) {
  (void)state;
  assert_ok(save("m", V1_SHARDS));
  set_state(LATEST("/run/" PATTERN) LISTED("m") LISTED("old") LISTED("/run/" PATTERN));
  assert_ok(save("m", V2));
  assert_state(LATEST("m") LISTED("old") LISTED("m"));

  set_state(LATEST("new") LISTED("m") LISTED("new") TIME(1) TIME(2));
  assert_ok(save("m", V1_SHARDS));
  assert_state(LATEST("new") LISTED(PATTERN) LISTED("new") TIME(1) TIME(2));

  set_state(LATEST("new") LISTED(PATTERN) LISTED("new"));
  assert_ok(save("m", (tfckpt_write_options){.overwrite = true, .set_latest = true}));
  assert_state(LATEST("m") LISTED("new") LISTED("m"));
}

static void any_other_file_of_that_name_is_left_alone(void **state) {
  (void)state;
  assert_ok(save("m", V1_SHARDS));
  assert_ok(save("m", V2));
  assert_string_equal(list_folder("."), "m.data-00000-of-00001 m.index");
  static const char *const TEXTS[] = {"# mine\n" LATEST("other"), "notes on m", ""};
  for (size_t i = 0; i < TFCKPT_COUNT(TEXTS); i++) {
    set_state(TEXTS[i]);
    assert_ok(save("m", V1_SHARDS));
    assert_ok(save("m", V2));
    assert_state(TEXTS[i]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      test_in_folder(a_name_in_another_letter_case_is_not_replaced_unasked),
      test_in_folder(the_state_file_follows_a_checkpoint_into_and_out_of_v1_shards),
      test_in_folder(any_other_file_of_that_name_is_left_alone),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
