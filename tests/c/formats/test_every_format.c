/* What must hold for every format that can be written, whatever is added to the registry. */
#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/format.h"
#include "storage/path.h"
#include "support.h"
#include "tensor/copy.h"

#define TARGET "saved"

enum { MOST_INPUTS = 160 };

/* Whole tensors with random values, and the format that they are tried in. */
typedef struct trial {
  const tfckpt_format_ops *format;
  const char *layout;
  tfckpt_input inputs[MOST_INPUTS];
  size_t count;
  tfckpt_arena arena;
  uint64_t random;
} trial;

static void *new_array(trial *t, uint64_t count, size_t size) {
  void *array = tfckpt_arena_zeroed(&t->arena, count + 1, size);
  assert_non_null(array);
  return array;
}

static void *random_values(trial *t, tfckpt_dtype dtype, uint64_t count) {
  const tfckpt_dtype_info *info = tfckpt_dtype_describe(dtype);
  uint8_t *values = new_array(t, count, info->size);
  if (info->kind != TFCKPT_KIND_BYTES) random_fill(&t->random, values, count * info->size);
  for (uint64_t i = 0; info->bits && info->bits < 8 && i < count; i++)
    values[i] &= (uint8_t)((1 << info->bits) - 1);
  for (uint64_t i = 0; info->kind == TFCKPT_KIND_BYTES && i < count; i++) {
    size_t size = (size_t)random_between(&t->random, 0, i % 16 == 15 ? 300 : 9);
    char *bytes = new_array(t, size, 1);
    random_fill(&t->random, bytes, size);
    if (size && i % 3 == 0) bytes[size - 1] = '\0';
    ((tfckpt_bytes *)values)[i] = tfckpt_span(bytes, size);
  }
  return values;
}

static tfckpt_write_options options_of(const trial *t) {
  return (tfckpt_write_options){
      .format = t->format->format, .layout = t->layout, .overwrite = true};
}

/* Adds the tensor or, if the format says that it cannot hold it, checks that writing it fails. */
static void add(trial *t, tfckpt_input input) {
  tfckpt_source *alone;
  input.shape = tfckpt_arena_copy(&t->arena, input.shape, input.rank, sizeof *input.shape);
  input.data = random_values(t, input.dtype, tfckpt_slice_elements(input.rank, input.shape, NULL));
  assert_ok(tfckpt_open_arrays(&input, 1, &alone, ERR));
  if (t->format->refuses && t->format->refuses(alone, tfckpt_tensor_at(alone, 0))) {
    tfckpt_write_options options = options_of(t);
    assert_fails(tfckpt_write(alone, "refused", &options, ERR), TFCKPT_UNSUPPORTED, "cannot hold");
    assert_int_not_equal(access("refused", F_OK), 0);
  } else {
    assert_in_range(t->count, 0, MOST_INPUTS - 1);
    t->inputs[t->count++] = input;
  }
  tfckpt_close(alone);
}

static const char *new_name(trial *t) {
  return tfckpt_arena_printf(&t->arena, "t%" PRIx64, random_next(&t->random));
}

static tfckpt_status try_to_save(const trial *t, const tfckpt_input *inputs, size_t count) {
  tfckpt_source *arrays;
  tfckpt_write_options options = options_of(t);
  assert_ok(tfckpt_open_arrays(inputs, count, &arrays, ERR));
  tfckpt_status st = tfckpt_write(arrays, TARGET, &options, ERR);
  tfckpt_close(arrays);
  return st;
}

static tfckpt_bytes name_of(const tfckpt_input *input) {
  return input->name_size ? tfckpt_span(input->name, input->name_size) : tfckpt_text(input->name);
}

static void assert_same_elements(tfckpt_dtype dtype, const void *got, const void *expected,
                                 uint64_t count) {
  if (!tfckpt_dtype_is_bytes(dtype))
    assert_memory_equal(got, expected, count * tfckpt_dtype_size(dtype));
  for (uint64_t i = 0; tfckpt_dtype_is_bytes(dtype) && i < count; i++)
    assert_true(
        tfckpt_bytes_equal(((const tfckpt_bytes *)got)[i], ((const tfckpt_bytes *)expected)[i]));
}

/* Reading may fail, but if it does not, it gives exactly the box of the input. */
static tfckpt_status read_box(tfckpt_source *source, const tfckpt_input *input,
                              const tfckpt_extent *slice, bool borrow) {
  tfckpt_array array = {.tensor = tfckpt_lookup(source, name_of(input)), .slice = slice};
  assert_non_null(array.tensor);
  TFCKPT_TRY(tfckpt_load(source, &array, 1, &(tfckpt_load_options){.borrow = borrow}, ERR));
  assert_int_equal(array.tensor->dtype, input->dtype);
  assert_true(
      tfckpt_shape_equal(array.tensor->rank, array.tensor->shape, input->rank, input->shape));
  uint64_t count = tfckpt_slice_elements(input->rank, input->shape, slice);
  void *expected = calloc(count + 1, tfckpt_dtype_size(input->dtype));
  assert_ok(tfckpt_slice_copy(input->dtype, input->rank, input->shape, NULL, input->data, slice,
                              expected, ERR));
  assert_same_elements(input->dtype, array.data, expected, count);
  free(expected);
  tfckpt_memory_release(array.memory);
  return TFCKPT_OK;
}

/* Closes the source. */
static void assert_holds(const trial *t, tfckpt_source *source, bool borrow) {
  tfckpt_verdict *verdict;
  assert_int_equal(tfckpt_source_format(source), t->format->format);
  assert_int_equal(tfckpt_tensor_count(source), t->count);
  for (size_t i = 0; i < t->count; i++) assert_ok(read_box(source, &t->inputs[i], NULL, borrow));
  assert_ok(tfckpt_verify(source, NULL, &verdict, ERR));
  assert_int_equal(verdict->damage_count, 0);
  tfckpt_verdict_free(verdict);
  tfckpt_close(source);
}

static tfckpt_source *open_saved(bool map) {
  tfckpt_source *source;
  assert_ok(tfckpt_open(TARGET, &(tfckpt_open_options){.map = map}, &source, ERR));
  return source;
}

static bool is_one_file(void) {
  struct stat found;
  return stat(TARGET, &found) == 0 && S_ISREG(found.st_mode);
}

/* Through a file, a mapped file and, where the format is one file, memory. */
static void assert_round_trip(const trial *t) {
  assert_ok(try_to_save(t, t->inputs, t->count));
  assert_holds(t, open_saved(false), false);
  assert_holds(t, open_saved(true), true);

  tfckpt_source *source;
  tfckpt_write_options options = options_of(t);
  void *data = NULL;
  size_t size = 0;
  assert_ok(tfckpt_open_arrays(t->inputs, t->count, &source, ERR));
  tfckpt_status st = tfckpt_write_memory(source, &options, &data, &size, ERR);
  tfckpt_close(source);
  assert_int_equal(st, is_one_file() ? TFCKPT_OK : TFCKPT_INVALID_ARGUMENT);
  if (st) return;
  assert_ok(tfckpt_open_memory(data, size, NULL, &source, ERR));
  assert_holds(t, source, true);
  tfckpt_free(data);
}

static void all_dtypes_scalars_and_empty_tensors_come_back(void **state) {
  trial *t = *state;
  for (tfckpt_dtype dtype = 1; dtype <= TFCKPT_FLOAT4_E2M1FN; dtype++) {
    if (!tfckpt_dtype_size(dtype)) continue;
    add(t, (tfckpt_input){.name = new_name(t), .dtype = dtype, SHAPE(3, 5)});
    add(t, (tfckpt_input){.name = new_name(t), .dtype = dtype});
    add(t, (tfckpt_input){.name = new_name(t), .dtype = dtype, SHAPE(0)});
    add(t, (tfckpt_input){.name = new_name(t), .dtype = dtype, SHAPE(2, 0, 3)});
  }
  assert_round_trip(t);
}

static void high_ranks_come_back(void **state) {
  trial *t = *state;
  static const tfckpt_dtype DTYPES[] = {TFCKPT_FLOAT32, TFCKPT_COMPLEX128, TFCKPT_STRING};
  static const size_t RANKS[] = {9, 31, 32, 33, TFCKPT_MAX_RANK};
  int64_t shape[TFCKPT_MAX_RANK];
  for (size_t i = 0; i < TFCKPT_MAX_RANK; i++) shape[i] = i == 2 || i == 8 ? 3 : 1;
  add(t, (tfckpt_input){.name = "plain", .dtype = TFCKPT_FLOAT32, SHAPE(2)});
  for (size_t i = 0; i < TFCKPT_COUNT(DTYPES); i++)
    for (size_t j = 0; j < TFCKPT_COUNT(RANKS); j++)
      add(t, (tfckpt_input){
                 .name = new_name(t), .dtype = DTYPES[i], .rank = RANKS[j], .shape = shape});
  assert_round_trip(t);
}

static void odd_names_come_back_or_are_refused(void **state) {
  trial *t = *state;
  static const char *const NAMES[] = {
      "",        " ",      "a/b:0",        "../up",      "/root",        "dir/",
      "a\"b\\c", "\t\n\1", "\xe5\x90\x8d", "\xff\xfe",   "\xed\xa0\x80", "\xf0\x9f\x98\x80",
      "x",       "x.npy",  "__metadata__", "__tfckpt__", "__tfckpt__.0", "__tfckpt__.1",
      "100%s%n"};
  static const tfckpt_dtype DTYPES[] = {TFCKPT_FLOAT32, TFCKPT_QINT8, TFCKPT_STRING};
  enum { LONGEST = 65536 };
  char *longest = memset(new_array(t, LONGEST, 1), 'n', LONGEST);
  for (size_t i = 0; i < TFCKPT_COUNT(DTYPES); i++) {
    t->count = 0;
    add(t, (tfckpt_input){.name = "plain", .dtype = TFCKPT_FLOAT32, SHAPE(2)});
    for (size_t j = 0; j < TFCKPT_COUNT(NAMES); j++)
      add(t, (tfckpt_input){.name = NAMES[j], .dtype = DTYPES[i], SHAPE(2)});
    add(t, (tfckpt_input){.name = "a\0b", .name_size = 3, .dtype = DTYPES[i], SHAPE(2)});
    add(t, (tfckpt_input){.name = longest, .dtype = DTYPES[i], SHAPE(2)});
    assert_round_trip(t);
  }
}

static void random_boxes_of_large_and_small_tensors_are_exact(void **state) {
  trial *t = *state;
  add(t, (tfckpt_input){.name = "wide", .dtype = TFCKPT_FLOAT32, SHAPE(600, 1100)});
  add(t, (tfckpt_input){.name = "deep", .dtype = TFCKPT_INT64, SHAPE(30, 41, 7, 9)});
  add(t, (tfckpt_input){.name = "small", .dtype = TFCKPT_INT16, SHAPE(4, 3, 5)});
  add(t, (tfckpt_input){.name = "pairs", .dtype = TFCKPT_COMPLEX128, SHAPE(9, 11)});
  add(t, (tfckpt_input){.name = "words", .dtype = TFCKPT_STRING, SHAPE(900, 100)});
  add(t, (tfckpt_input){.name = "opaque", .dtype = TFCKPT_VARIANT, SHAPE(20, 30)});
  assert_round_trip(t);
  tfckpt_source *source = NULL;
  for (size_t round = 0; round < 90; round++) {
    /* The first read of a fresh source also checks what lies outside its box. */
    if (round % 30 == 0) {
      tfckpt_close(source);
      source = open_saved(round == 30);
    }
    const tfckpt_input *input = &t->inputs[round % t->count];
    tfckpt_extent box[TFCKPT_MAX_RANK];
    for (size_t i = 0; i < input->rank; i++) {
      box[i].start = random_between(&t->random, 0, input->shape[i] - 1);
      box[i].length = random_between(&t->random, round % 17 != 0, input->shape[i] - box[i].start);
    }
    assert_ok(read_box(source, input, box, round % 2));
  }
  tfckpt_close(source);
}

static void slices_are_kept_or_joined_and_holes_kept_or_refused(void **state) {
  trial *t = *state;
  static const tfckpt_extent SLICES[][2] = {
      {{0, 2}, {0, TFCKPT_WHOLE}}, {{2, 2}, {3, 2}}, {{2, 2}, {0, 3}}};
  add(t, (tfckpt_input){.name = "w", .dtype = TFCKPT_FLOAT32, SHAPE(4, 5)});
  tfckpt_input parts[TFCKPT_COUNT(SLICES)], *whole = t->inputs;
  for (size_t i = 0; i < TFCKPT_COUNT(SLICES); i++) {
    void *values = new_array(t, 10, sizeof(float));
    assert_ok(tfckpt_slice_copy(whole->dtype, 2, whole->shape, NULL, whole->data, SLICES[i], values,
                                ERR));
    parts[i] = *whole;
    parts[i].slice = SLICES[i];
    parts[i].data = values;
  }
  assert_ok(try_to_save(t, parts, 3));
  tfckpt_source *source = open_saved(false);
  assert_int_equal(tfckpt_tensor_at(source, 0)->slice_count, t->format->holds_slices ? 3 : 1);
  assert_holds(t, source, false);

  if (!t->format->holds_slices) {
    assert_fails(try_to_save(t, parts, 2), TFCKPT_UNSUPPORTED, "holes");
    assert_holds(t, open_saved(false), false);
    return;
  }
  assert_ok(try_to_save(t, parts, 2));
  source = open_saved(false);
  assert_ok(read_box(source, whole, SLICES[1], false));
  assert_int_equal(read_box(source, whole, NULL, false), TFCKPT_INCOMPLETE);
  tfckpt_close(source);
}

/* Returns whether all of the checkpoint was read. Whatever is read must be right, and a format
 * with checksums must not lose a tensor unnoticed. */
static bool survives(const trial *t, bool *checksummed) {
  tfckpt_source *source;
  if (tfckpt_open(TARGET, NULL, &source, ERR)) return false;
  size_t listed = 0, read = 0;
  for (size_t i = 0; i < t->count; i++) {
    if (!tfckpt_lookup(source, name_of(&t->inputs[i]))) continue;
    listed++;
    read += !read_box(source, &t->inputs[i], NULL, false);
  }
  assert_int_equal(listed, tfckpt_tensor_count(source));
  if (source->checksummed) assert_int_equal(listed, t->count);
  if (checksummed) *checksummed = source->checksummed;
  tfckpt_close(source);
  return read == t->count;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as a checkpoint's folders */
static void each_file(trial *t, const char *path, void (*harm)(trial *t, const char *path)) {
  DIR *folder = opendir(path);
  if (!folder) {
    harm(t, path);
    return;
  }
  for (struct dirent *entry; (entry = readdir(folder));) /* NOLINT(concurrency-mt-unsafe) */
    if (*entry->d_name != '.') each_file(t, tfckpt_path_join(&t->arena, path, entry->d_name), harm);
  closedir(folder);
}

static void save_small(trial *t) {
  add(t, (tfckpt_input){.name = "a", .dtype = TFCKPT_FLOAT32, SHAPE(2, 3)});
  add(t, (tfckpt_input){.name = "b", .dtype = TFCKPT_STRING, SHAPE(3)});
  add(t, (tfckpt_input){.name = "c", .dtype = TFCKPT_QINT8, SHAPE(5)});
  add(t, (tfckpt_input){.name = "d", .dtype = TFCKPT_INT64, SHAPE(4)});
  add(t, (tfckpt_input){.name = "e", .dtype = TFCKPT_INT32, SHAPE(0, 2)});
  assert_ok(try_to_save(t, t->inputs, t->count));
}

static void cut_at_every_length(trial *t, const char *path) {
  tfckpt_buffer contents = read_file(path);
  for (size_t size = contents.size; size-- > 0;) {
    assert_int_equal(truncate(path, (off_t)size), 0);
    survives(t, NULL);
  }
  write_file(path, contents.data, contents.size);
  tfckpt_buffer_free(&contents);
}

static void a_truncated_file_never_gives_wrong_values(void **state) {
  trial *t = *state;
  save_small(t);
  each_file(t, ".", cut_at_every_length);
  assert_true(survives(t, NULL));
}

/* Without checksums, any values may come out; but nothing may crash. */
static void flip_a_bit_of_every_byte(trial *t, const char *path) {
  bool checksummed = false;
  assert_true(survives(t, &checksummed));
  tfckpt_buffer contents = read_file(path);
  FILE *file = fopen(path, "r+b");
  assert_non_null(file);
  for (size_t i = 0; i < contents.size; i++) {
    char flipped = (char)(contents.data[i] ^ 1 << random_between(&t->random, 0, 7));
    tfckpt_source *source = NULL;
    tfckpt_verdict *verdict = NULL;
    assert_int_equal(pwrite(fileno(file), &flipped, 1, (off_t)i), 1);
    if (checksummed) survives(t, NULL);
    if (!tfckpt_open(TARGET, &(tfckpt_open_options){.salvage = true}, &source, ERR))
      assert_ok(tfckpt_verify(source, NULL, &verdict, ERR));
    tfckpt_verdict_free(verdict);
    tfckpt_close(source);
    assert_int_equal(pwrite(fileno(file), contents.data + i, 1, (off_t)i), 1);
  }
  assert_int_equal(fclose(file), 0);
  tfckpt_buffer_free(&contents);
}

static void a_flipped_bit_changes_no_checked_value(void **state) {
  trial *t = *state;
  save_small(t);
  each_file(t, ".", flip_a_bit_of_every_byte);
}

static void an_existing_target_is_refused_or_replaced_even_by_itself(void **state) {
  trial *t = *state;
  save_small(t);
  tfckpt_source *source = open_saved(false);
  tfckpt_write_options options = options_of(t);
  options.overwrite = false;
  assert_fails(tfckpt_write(source, TARGET, &options, ERR), TFCKPT_EXISTS, "--force");
  options.overwrite = true;
  assert_ok(tfckpt_write(source, TARGET, &options, ERR));
  tfckpt_close(source);
  assert_holds(t, open_saved(false), false);
}

static void the_incremental_writer_writes_it(void **state) {
  trial *t = *state;
  tfckpt_writer *writer;
  tfckpt_write_options options = options_of(t);
  add(t, (tfckpt_input){.name = "z", .dtype = TFCKPT_FLOAT32, SHAPE(300, 300)});
  add(t, (tfckpt_input){.name = "m", .dtype = TFCKPT_STRING, SHAPE(7)});
  add(t, (tfckpt_input){.name = "a", .dtype = TFCKPT_INT64});
  assert_ok(tfckpt_writer_new(TARGET, &options, &writer, ERR));
  for (size_t i = 0; i < t->count; i++) assert_ok(tfckpt_writer_add(writer, &t->inputs[i], ERR));
  assert_ok(tfckpt_writer_commit(writer, ERR));
  tfckpt_writer_free(writer);
  assert_holds(t, open_saved(false), false);
}

static trial current;
static void *folder_state;

static int begin(void **state) {
  current = (trial){.format = current.format, .layout = current.layout, .random = 1};
  *state = &current;
  return enter_new_folder(&folder_state);
}

static int end(void **state) {
  (void)state;
  tfckpt_arena_free(&current.arena);
  return remove_folder(&folder_state);
}

#define TRIAL(test) cmocka_unit_test_setup_teardown(test, begin, end)

static int run_suite(const tfckpt_format_ops *format, const char *layout) {
  const struct CMUnitTest tests[] = {
      TRIAL(all_dtypes_scalars_and_empty_tensors_come_back),
      TRIAL(high_ranks_come_back),
      TRIAL(odd_names_come_back_or_are_refused),
      TRIAL(random_boxes_of_large_and_small_tensors_are_exact),
      TRIAL(slices_are_kept_or_joined_and_holes_kept_or_refused),
      TRIAL(a_truncated_file_never_gives_wrong_values),
      TRIAL(a_flipped_bit_changes_no_checked_value),
      TRIAL(an_existing_target_is_refused_or_replaced_even_by_itself),
      TRIAL(the_incremental_writer_writes_it),
  };
  current = (trial){.format = format, .layout = layout};
  print_message("%s %s\n", tfckpt_format_name(format->format), layout ? layout : "");
  return cmocka_run_group_tests_name(tfckpt_format_name(format->format), tests, NULL, NULL);
}

int main(void) {
  int failures = run_suite(tfckpt_format_ops_of(TFCKPT_FORMAT_NPZ), "deflate");
  for (const tfckpt_format_ops *const *format = tfckpt_formats; *format; format++)
    if ((*format)->write) failures += run_suite(*format, NULL);
  return failures != 0;
}
