/* V1 and V2 from C. What TensorFlow makes of the same files is tested from Python. */
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support.h"
#include "tensor/copy.h"
#include "tensor/dtype.h"

static const tfckpt_format FORMATS[] = {TFCKPT_FORMAT_TF_V2, TFCKPT_FORMAT_TF_V1};

static void save(const char *path, tfckpt_write_options options, const tfckpt_input *inputs,
                 size_t count) {
  tfckpt_source *arrays;
  options.overwrite = true;
  assert_ok(tfckpt_open_arrays(inputs, count, &arrays, ERR));
  assert_ok(tfckpt_write(arrays, path, &options, ERR));
  tfckpt_close(arrays);
}

static void assert_file(const char *path, const char *bytes, size_t size) {
  tfckpt_buffer contents = read_file(path);
  assert_int_equal(contents.size, size);
  assert_memory_equal(contents.data, bytes, size);
  tfckpt_buffer_free(&contents);
}

static void a_bundle_has_the_documented_bytes(void **state) {
  (void)state;
  static const char INDEX[] =
      "\x00\x00\x06\x08\x01\x1a\x02\x08\x01"
      "\x00\x01\x0f\x61\x08\x01\x12\x04\x12\x02\x08\x02\x28\x08\x35\x59\x3c\xe5\x35"
      "\x00\x00\x00\x00\x01\x00\x00\x00\x00\x44\x19\x55\x9e"
      "\x00\x00\x00\x00\x01\x00\x00\x00\x00\xc0\xf2\xa1\xb0"
      "\x00\x01\x02\x62\x00\x24\x00\x00\x00\x00\x01\x00\x00\x00\x00\x5a\x99\x6b\x35"
      "\x29\x08\x36\x0e\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
      "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
  save("a", (tfckpt_write_options){0},
       &(tfckpt_input){.name = "a", .dtype = TFCKPT_FLOAT32, SHAPE(2), .data = (float[]){1, 2}}, 1);
  assert_file("a.index", INDEX, sizeof INDEX - 1);
  const tfckpt_bytes strings[] = {{"ab", 2}, {"", 0}, {"c", 1}};
  save("s", (tfckpt_write_options){0},
       &(tfckpt_input){.name = "s", .dtype = TFCKPT_STRING, SHAPE(3), .data = strings}, 1);
  assert_file("s.data-00000-of-00001", "\x02\x00\x01\x65\x14\x8e\x11\x61\x62\x63", 10);

  tfckpt_source *source;
  float values[2];
  assert_ok(tfckpt_open_memory_bundle(tfckpt_span(INDEX, sizeof INDEX - 1),
                                      &(tfckpt_bytes){"\0\0\x80\x3f\0\0\0\x40", 8}, 1, NULL,
                                      &source, ERR));
  assert_ok(tfckpt_read(source, "a", NULL, TFCKPT_FLOAT32, values, sizeof values, ERR));
  assert_true(values[0] == 1 && values[1] == 2);
  tfckpt_close(source);
}

static void a_stored_slice_reads_though_the_rest_is_missing(void **state) {
  (void)state;
  const float stored[] = {0.2F, 0.000001F};
  for (size_t i = 0; i < TFCKPT_COUNT(FORMATS); i++) {
    tfckpt_source *source;
    float values[4];
    save("ck", (tfckpt_write_options){.format = FORMATS[i]},
         &(tfckpt_input){.name = "w",
                         .dtype = TFCKPT_FLOAT32,
                         SHAPE(4, 1),
                         .slice = (tfckpt_extent[]){{0, 2}, {0, 1}},
                         .data = stored},
         1);
    assert_ok(tfckpt_open("ck", NULL, &source, ERR));
    assert_ok(tfckpt_read(source, "w", "4 1 0,2:0,1", TFCKPT_FLOAT32, values, sizeof stored, ERR));
    assert_memory_equal(values, stored, sizeof stored);
    assert_fails(tfckpt_read(source, "w", "", TFCKPT_FLOAT32, values, sizeof values, ERR),
                 TFCKPT_INCOMPLETE, "missing in rows 2 to 3");
    assert_fails(tfckpt_read(source, "w", "5 1 0,2:0,1", TFCKPT_FLOAT32, values, 8, ERR),
                 TFCKPT_INVALID_ARGUMENT, "[4, 1], not [5, 1]");
    assert_fails(tfckpt_read(source, "w", "[:2]", TFCKPT_INT32, values, 8, ERR),
                 TFCKPT_INVALID_ARGUMENT, "float32, not int32");
    assert_fails(tfckpt_read(source, "w", "[:2]", TFCKPT_FLOAT32, values, 4, ERR),
                 TFCKPT_INVALID_ARGUMENT, "take 8 bytes");
    assert_fails(tfckpt_read(source, "w/part_3", NULL, TFCKPT_FLOAT32, values, 4, ERR),
                 TFCKPT_NO_SUCH_KEY, "whole tensor, 'w'");
    tfckpt_close(source);
  }
}

/* A tensor of random values, cut at random into slices that form no grid. */
typedef struct tiled {
  int64_t shape[3], strides[3];
  tfckpt_extent whole[3], boxes[48][3];
  tfckpt_input inputs[48];
  size_t count, size;
  char *values;
} tiled;

static void make_tiled(uint64_t *seed, tfckpt_dtype dtype, int64_t longest, tiled *t) {
  static const char TEXT[] = "The quick brown fox jumps over the lazy dog";
  for (int i = 0; i < 3; i++) t->shape[i] = random_between(seed, 1, longest);
  uint64_t elements = tfckpt_box_of(3, t->shape, NULL, t->whole);
  t->size = tfckpt_dtype_size(dtype);
  t->values = malloc(elements * t->size);
  random_fill(seed, t->values, elements * t->size);
  for (uint64_t i = 0; tfckpt_dtype_is_bytes(dtype) && i < elements; i++)
    ((tfckpt_bytes *)t->values)[i] =
        tfckpt_span(TEXT + random_next(seed) % 20, random_next(seed) % 20);
  tfckpt_box_strides(3, t->whole, t->size, t->strides);
  memcpy(t->boxes[0], t->whole, sizeof t->whole);
  t->count = 1;
  for (int64_t cuts = random_between(seed, -10, 47); cuts > 0; cuts--) {
    tfckpt_extent *box = t->boxes[random_next(seed) % t->count], *other = t->boxes[t->count];
    size_t axis = random_next(seed) % 3;
    if (box[axis].length == 1) continue;
    memcpy(other, box, sizeof t->whole);
    box[axis].length = random_between(seed, 1, box[axis].length - 1);
    other[axis] =
        (tfckpt_extent){box[axis].start + box[axis].length, other[axis].length - box[axis].length};
    t->count++;
  }
  for (size_t i = 0; i < t->count; i++)
    t->inputs[i] = (tfckpt_input){
        .name = "t",
        .dtype = dtype,
        .rank = 3,
        .shape = t->shape,
        .slice = t->boxes[i],
        .strides = t->strides,
        .data = t->values + tfckpt_box_place(3, t->whole, t->boxes[i]).first * t->size};
}

static void assert_box(tfckpt_source *source, const tiled *t, const tfckpt_extent *box,
                       unsigned threads) {
  tfckpt_array array = {.tensor = tfckpt_tensor_at(source, 0), .slice = box};
  uint64_t elements = tfckpt_box_elements(3, box);
  char *expected = malloc(elements * t->size);
  tfckpt_copy_box(3, box, t->size, t->whole, t->values, box, expected);
  assert_ok(tfckpt_load(
      source, &array, 1,
      &(tfckpt_load_options){.borrow = true, .run = &(tfckpt_run){.threads = threads}}, ERR));
  bool strings = tfckpt_dtype_is_bytes(array.tensor->dtype),
       same = strings || !memcmp(array.data, expected, elements * t->size);
  for (uint64_t i = 0; strings && i < elements; i++)
    same &= tfckpt_bytes_equal(((tfckpt_bytes *)array.data)[i], ((tfckpt_bytes *)expected)[i]);
  assert_true(same);
  tfckpt_memory_release(array.memory);
  free(expected);
}

static void any_box_of_any_tiling_reads_back(void **state) {
  (void)state;
  static const tfckpt_dtype DTYPES[] = {TFCKPT_FLOAT32, TFCKPT_INT64, TFCKPT_STRING,
                                        TFCKPT_FLOAT16, TFCKPT_INT8,  TFCKPT_COMPLEX128,
                                        TFCKPT_VARIANT};
  uint64_t seed = 6;
  for (int round = 0; round < 84; round++) {
    tfckpt_dtype dtype = DTYPES[round % 7];
    tiled t;
    tfckpt_source *source;
    make_tiled(&seed, dtype, round % 3 ? 9 : 130, &t);
    tfckpt_format format = FORMATS[dtype == TFCKPT_VARIANT ? 0 : round % 2];
    char path[] = {'t', (char)('0' + round / 10), (char)('0' + round % 10), '\0'};
    save(path,
         (tfckpt_write_options){.format = format,
                                .shards = (uint32_t)random_between(&seed, 1, 3),
                                .run = &(tfckpt_run){.threads = 3}},
         t.inputs, t.count);
    for (int open = 0; open < 4; open++) {
      assert_ok(tfckpt_open(path, &(tfckpt_open_options){.map = open == 1, .no_verify = open == 2},
                            &source, ERR));
      for (int query = 0; query < 3; query++) {
        tfckpt_extent box[3];
        for (int i = 0; i < 3; i++) {
          box[i].start = random_between(&seed, 0, t.shape[i] - 1);
          box[i].length = random_between(&seed, 1, t.shape[i] - box[i].start);
        }
        assert_box(source, &t, open == 3 && !query ? t.whole : box, (unsigned)open + 1);
      }
      tfckpt_close(source);
    }
    free(t.values);
  }
}

static void narrow_columns_read_in_tiles(void **state) {
  (void)state;
  enum { ROWS = 9000, COLUMNS = 40 };
  uint64_t seed = 7;
  tiled t = {.shape = {ROWS, COLUMNS, 1},
             .size = 4,
             .count = COLUMNS,
             .values = malloc((size_t)ROWS * COLUMNS * 4)};
  tfckpt_source *source, *copy;
  random_fill(&seed, t.values, tfckpt_box_of(3, t.shape, NULL, t.whole) * 4);
  tfckpt_box_strides(3, t.whole, 4, t.strides);
  for (int64_t i = 0; i < COLUMNS; i++) {
    memcpy(t.boxes[i], (tfckpt_extent[]){{0, TFCKPT_WHOLE}, {i, 1}, {0, 1}}, sizeof t.whole);
    t.inputs[i] = (tfckpt_input){.name = "t",
                                 .dtype = TFCKPT_FLOAT32,
                                 .rank = 3,
                                 .shape = t.shape,
                                 .slice = t.boxes[i],
                                 .strides = t.strides,
                                 .data = t.values + 4 * i};
  }
  save("ck", (tfckpt_write_options){0}, t.inputs, t.count);
  assert_ok(tfckpt_open("ck", NULL, &source, ERR));
  assert_box(source, &t, t.whole, 2);
  assert_ok(tfckpt_write(source, "ck",
                         &(tfckpt_write_options){.format = TFCKPT_FORMAT_TF_V1, .overwrite = true},
                         ERR));
  assert_string_equal(list_folder("."), "ck");
  assert_ok(tfckpt_open("ck", NULL, &copy, ERR));
  assert_box(copy, &t, t.whole, 2);
  tfckpt_close(source);
  tfckpt_close(copy);
  free(t.values);
}

static void flip(const char *path, size_t byte, int bit) {
  tfckpt_buffer contents = read_file(path);
  contents.data[byte] = (char)(contents.data[byte] ^ 1 << bit);
  write_file(path, contents.data, contents.size);
  tfckpt_buffer_free(&contents);
}

static const tfckpt_bytes WORDS[] = {{"ab", 2}, {"", 0}, {"cde", 3}};
static const tfckpt_input SMALL[] = {
    {.name = "f",
     .dtype = TFCKPT_FLOAT32,
     SHAPE(2, 2),
     .slice = (const tfckpt_extent[]){{0, 1}, {0, 2}},
     .data = (const float[]){1, 2}},
    {.name = "f",
     .dtype = TFCKPT_FLOAT32,
     SHAPE(2, 2),
     .slice = (const tfckpt_extent[]){{1, 1}, {0, 2}},
     .data = (const float[]){3, 4}},
    {.name = "i", .dtype = TFCKPT_INT32, SHAPE(3), .data = (const int32_t[]){-1, 300, 5}},
    {.name = "s", .dtype = TFCKPT_STRING, SHAPE(3), .data = WORDS},
    {.name = "v", .dtype = TFCKPT_VARIANT, SHAPE(3), .data = WORDS},
};

/* Returns how many of SMALL's tensors are unreadable; the others must have their values. */
static size_t count_unreadable(tfckpt_source *source, const char *damaged_file) {
  size_t unreadable = 0;
  for (size_t i = 0; i < tfckpt_tensor_count(source); i++) {
    tfckpt_array array = {.tensor = tfckpt_tensor_at(source, i)};
    if (tfckpt_load(source, &array, 1, NULL, ERR)) {
      char quoted[] = {'\'', *array.tensor->name, '\'', '\0'};
      assert_true(strstr(test_error.message, damaged_file) && strstr(test_error.message, quoted));
      unreadable++;
    } else if (i < 2) {
      assert_memory_equal(array.data, i ? SMALL[2].data : ((float[]){1, 2, 3, 4}),
                          array.tensor->bytes);
    } else {
      for (size_t j = 0; j < 3; j++)
        assert_true(tfckpt_bytes_equal(((tfckpt_bytes *)array.data)[j], WORDS[j]));
    }
    tfckpt_memory_release(array.memory);
  }
  return unreadable;
}

static void flip_every_byte(const char *file, size_t tensors, size_t most_unreadable) {
  struct stat info;
  assert_int_equal(stat(file, &info), 0);
  for (size_t byte = 0; byte < (size_t)info.st_size; byte++) {
    tfckpt_source *source;
    tfckpt_verdict *verdict;
    flip(file, byte, (int)(byte % 8));
    if (tfckpt_open("ck", NULL, &source, ERR)) {
      assert_non_null(strstr(test_error.message, file));
    } else {
      assert_int_equal(tfckpt_tensor_count(source), tensors);
      size_t unreadable = count_unreadable(source, file);
      assert_true(unreadable <= most_unreadable);
      tfckpt_close(source);
      assert_ok(tfckpt_open("ck", NULL, &source, ERR));
      assert_ok(tfckpt_verify(source, NULL, &verdict, ERR));
      assert_int_equal(verdict->damage_count, unreadable);
      tfckpt_verdict_free(verdict);
      tfckpt_close(source);
    }
    flip(file, byte, (int)(byte % 8));
  }
}

static void a_flipped_bit_changes_no_value_or_is_an_error(void **state) {
  (void)state;
  save("ck", (tfckpt_write_options){0}, SMALL, 5);
  flip_every_byte("ck.data-00000-of-00001", 4, 1);
  flip_every_byte("ck.index", 4, 0);
  save("ck", (tfckpt_write_options){.format = TFCKPT_FORMAT_TF_V1}, SMALL, 4);
  flip_every_byte("ck", 3, 0);
}

/* Each tensor is large enough for a V1 block of its own, and for several chunks. */
static void damage_far_from_a_partial_read_is_found(void **state) {
  (void)state;
  enum { COUNT = 300000 };
  static int32_t values[COUNT];
  uint64_t seed = 8;
  for (size_t i = 0; i < COUNT; i++) values[i] = (int32_t)(random_next(&seed) >> 36 | 1 << 27);
  const tfckpt_input inputs[] = {
      {.name = "a", .dtype = TFCKPT_FLOAT32, SHAPE(COUNT), .data = values},
      {.name = "b", .dtype = TFCKPT_INT32, SHAPE(COUNT), .data = values},
      {.name = "c", .dtype = TFCKPT_FLOAT32, SHAPE(COUNT), .data = values}};
  for (size_t i = 0; i < TFCKPT_COUNT(FORMATS); i++) {
    const char *file = i ? "ck" : "ck.data-00000-of-00001";
    tfckpt_source *source;
    tfckpt_verdict *verdict;
    int32_t first;
    save("ck", (tfckpt_write_options){.format = FORMATS[i]}, inputs, 3);
    flip(file, sizeof values - 1000, 0);
    flip(file, 2 * sizeof values - 1000, 0);
    assert_ok(tfckpt_open("ck", NULL, &source, ERR));
    assert_fails(tfckpt_read(source, "a", "0,1", TFCKPT_FLOAT32, &first, 4, ERR), TFCKPT_CORRUPT,
                 "tensor 'a': its checksum");
    assert_fails(tfckpt_read(source, "b", "0,1", TFCKPT_INT32, &first, 4, ERR), TFCKPT_CORRUPT,
                 "tensor 'b': its checksum");
    assert_ok(tfckpt_read(source, "c", "0,1", TFCKPT_FLOAT32, &first, 4, ERR));
    assert_fails(tfckpt_write(source, "copy", NULL, ERR), TFCKPT_CORRUPT, file);
    assert_null(strstr(list_folder("."), "copy"));
    tfckpt_close(source);

    assert_ok(tfckpt_open("ck", NULL, &source, ERR));
    assert_ok(tfckpt_verify(source, NULL, &verdict, ERR));
    assert_int_equal(verdict->damage_count, 2);
    assert_string_equal(verdict->damage[0].tensor->name, "a");
    assert_string_equal(verdict->damage[1].tensor->name, "b");
    tfckpt_verdict_free(verdict);
    tfckpt_close(source);

    assert_ok(tfckpt_open("ck", &(tfckpt_open_options){.no_verify = true}, &source, ERR));
    assert_ok(tfckpt_read(source, "a", "0,1", TFCKPT_FLOAT32, &first, 4, ERR));
    assert_int_equal(first, values[0]);
    tfckpt_close(source);
  }
}

static void rows_come_in_the_order_asked(void **state) {
  (void)state;
  tfckpt_source *source;
  save("ck", (tfckpt_write_options){0}, SMALL, 4);
  assert_ok(tfckpt_open("ck", NULL, &source, ERR));
  tfckpt_array numbers = {.tensor = tfckpt_tensor_at(source, 0)},
               strings = {.tensor = tfckpt_tensor_at(source, 2)};
  assert_fails(tfckpt_load_rows(source, &numbers, (int64_t[]){2}, 1, NULL, ERR),
               TFCKPT_INVALID_ARGUMENT, "row 2 is out of bounds");
  assert_ok(tfckpt_load_rows(source, &numbers, (int64_t[]){-1, 0, 1, 1}, 4, NULL, ERR));
  assert_ok(tfckpt_load_rows(source, &strings, (int64_t[]){2, 0}, 2, NULL, ERR));
  tfckpt_close(source);
  assert_memory_equal(numbers.data, ((float[]){3, 4, 1, 2, 3, 4, 3, 4}), 32);
  assert_true(tfckpt_bytes_equal(*(tfckpt_bytes *)strings.data, WORDS[2]));
  tfckpt_memory_release(numbers.memory);
  tfckpt_memory_release(strings.memory);
}

static void more_shards_than_open_files(void **state) {
  (void)state;
  enum { SHARDS = 100 };
  tfckpt_extent rows[SHARDS];
  tfckpt_input inputs[SHARDS];
  int32_t values[SHARDS], read[SHARDS];
  const int64_t shape[] = {SHARDS};
  struct rlimit before, low;
  for (int32_t i = 0; i < SHARDS; i++) {
    rows[i] = (tfckpt_extent){values[i] = i, 1};
    inputs[i] = (tfckpt_input){.name = "t",
                               .dtype = TFCKPT_INT32,
                               .rank = 1,
                               .shape = shape,
                               .slice = &rows[i],
                               .data = &values[i]};
  }
  assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
  low = (struct rlimit){32, before.rlim_max};
  assert_int_equal(setrlimit(RLIMIT_NOFILE, &low), 0);
  for (size_t i = 0; i < TFCKPT_COUNT(FORMATS); i++) {
    tfckpt_source *source;
    save("ck", (tfckpt_write_options){.format = FORMATS[i], .shards = SHARDS}, inputs, SHARDS);
    assert_ok(tfckpt_open("ck", NULL, &source, ERR));
    assert_int_equal(tfckpt_source_shards(source), SHARDS);
    assert_ok(tfckpt_read(source, "t", NULL, TFCKPT_INT32, read, sizeof read, ERR));
    assert_memory_equal(read, values, sizeof read);
    write_file(i ? "ck-00099-of-00100" : "ck.data-00099-of-00100", "other", 5);
    assert_fails(tfckpt_read(source, "t", NULL, TFCKPT_INT32, read, sizeof read, ERR), TFCKPT_IO,
                 "changed after it was opened");
    tfckpt_close(source);
  }
  assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
}

static void a_rank_above_8_is_not_converted_to_v1(void **state) {
  (void)state;
  static const tfckpt_format FROM[] = {TFCKPT_FORMAT_TF_V2,     TFCKPT_FORMAT_SAFETENSORS,
                                       TFCKPT_FORMAT_NPZ,       TFCKPT_FORMAT_FCV1,
                                       TFCKPT_FORMAT_ELASTICDL, TFCKPT_FORMAT_TF_V1};
  static const int64_t ONES[] = {1, 1, 1, 1, 1, 1, 1, 1, 1};
  const tfckpt_write_options v1 = {.format = TFCKPT_FORMAT_TF_V1, .overwrite = true};
  for (size_t i = 0; i < TFCKPT_COUNT(FROM); i++) {
    for (size_t rank = 8; rank <= 9; rank++) {
      const char *path = tfckpt_format_name(FROM[i]);
      tfckpt_input input = {
          .name = "t", .dtype = TFCKPT_FLOAT32, .rank = rank, .shape = ONES, .data = &(float){1}};
      tfckpt_source *source;
      save(path, (tfckpt_write_options){.format = FROM[i]}, &input, 1);
      assert_ok(tfckpt_open(path, NULL, &source, ERR));
      if (rank == 8 || FROM[i] == TFCKPT_FORMAT_TF_V1)
        assert_ok(tfckpt_write(source, "out", &v1, ERR));
      else
        assert_fails(tfckpt_write(source, "out", &v1, ERR), TFCKPT_UNSUPPORTED, "a rank above 8");
      tfckpt_close(source);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      test_in_folder(a_bundle_has_the_documented_bytes),
      test_in_folder(a_stored_slice_reads_though_the_rest_is_missing),
      test_in_folder(any_box_of_any_tiling_reads_back),
      test_in_folder(narrow_columns_read_in_tiles),
      test_in_folder(a_flipped_bit_changes_no_value_or_is_an_error),
      test_in_folder(damage_far_from_a_partial_read_is_found),
      test_in_folder(rows_come_in_the_order_asked),
      test_in_folder(more_shards_than_open_files),
      test_in_folder(a_rank_above_8_is_not_converted_to_v1),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
