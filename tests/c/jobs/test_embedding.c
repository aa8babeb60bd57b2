#include <stdlib.h>

#include "support.h"

enum { ROWS = 5000, WIDTH = 3 };

static int32_t value_of(int64_t id, size_t column) {
  return (int32_t)(id % 1000003) * WIDTH + (int32_t)column;
}

static void assert_rows(const int32_t *rows, const int64_t *ids, size_t count) {
  for (size_t i = 0; i < count * WIDTH; i++)
    assert_int_equal(rows[i], value_of(ids[i / WIDTH], i % WIDTH));
}

/* Sets rows a few at a time, so that the table has to grow. */
static tfckpt_embedding *random_table(int64_t *ids) {
  tfckpt_embedding *table;
  uint64_t seed = 1;
  assert_ok(tfckpt_embedding_new(TFCKPT_INT32, WIDTH, &table, ERR));
  for (size_t i = 0; i < ROWS; i++) {
    ids[i] = (int64_t)random_next(&seed);
    int32_t row[WIDTH] = {value_of(ids[i], 0), value_of(ids[i], 1), value_of(ids[i], 2)};
    assert_ok(tfckpt_embedding_set(table, &ids[i], 1, row, ERR));
  }
  return table;
}

static void save(const tfckpt_embedding *table, const char *layout) {
  tfckpt_embedding_rows all = tfckpt_embedding_snapshot(table);
  tfckpt_input input = {.name = "e",
                        .dtype = all.dtype,
                        .rank = 2,
                        .shape = all.shape,
                        .data = all.data,
                        .ids = all.ids};
  tfckpt_property version = {TFCKPT_ELASTICDL_VERSION, "12"};
  tfckpt_write_options options = {
      .format = TFCKPT_FORMAT_ELASTICDL, .overwrite = true, .shards = 3, .layout = layout};
  tfckpt_source *arrays, *model;
  assert_ok(tfckpt_open_arrays(&input, 1, &arrays, ERR));
  assert_ok(tfckpt_with_properties(arrays, &version, 1, &model, ERR));
  assert_ok(tfckpt_write(model, "root", &options, ERR));
  assert_string_equal(list_folder("root"), "version-12");
  tfckpt_close(model);
  tfckpt_close(arrays);
  tfckpt_memory_release(all.memory);
}

static size_t check_share(tfckpt_source *model, uint32_t shard, uint32_t shards) {
  tfckpt_source *share;
  tfckpt_embedding *table;
  assert_ok(tfckpt_elasticdl_restore(model, shard, shards, NULL, &share, ERR));
  assert_ok(tfckpt_embedding_load(share, tfckpt_tensor_at(share, 0), NULL, &table, ERR));
  tfckpt_close(share);
  tfckpt_embedding_rows all = tfckpt_embedding_snapshot(table);
  tfckpt_embedding_free(table);
  assert_rows(all.data, all.ids, (size_t)all.shape[0]);
  for (int64_t i = 0; i < all.shape[0]; i++)
    assert_int_equal(tfckpt_elasticdl_shard_of_id(all.ids[i], shards), shard);
  tfckpt_memory_release(all.memory);
  return (size_t)all.shape[0];
}

static void saved_tables_restore_by_id_and_by_share(void **state) {
  (void)state;
  static int64_t ids[ROWS];
  tfckpt_embedding *table = random_table(ids);
  for (int old = 0; old < 2; old++) {
    tfckpt_source *model;
    save(table, old ? "2019" : NULL);
    assert_ok(tfckpt_open("root", NULL, &model, ERR));
    for (size_t count = 0; count <= ROWS; count = count * 8 + 1) {
      tfckpt_array array = {.tensor = tfckpt_tensor_at(model, 0)};
      assert_ok(tfckpt_load_ids(model, &array, ids, count, NULL, NULL, ERR));
      assert_rows(array.data, ids, count);
      tfckpt_memory_release(array.memory);
    }
    assert_int_equal(check_share(model, 0, 2) + check_share(model, 1, 2), ROWS);
    tfckpt_array absent = {.tensor = tfckpt_tensor_at(model, 0)};
    assert_fails(tfckpt_load_ids(model, &absent, &(int64_t){4}, 1, NULL, NULL, ERR),
                 TFCKPT_NO_SUCH_KEY, "id 4");
    tfckpt_close(model);
  }
  tfckpt_embedding_free(table);
}

/* Whatever becomes of a shard, opening it fails or gives tensors that can be read. */
static void damaged_shards_never_mislead_the_reader(void **state) {
  (void)state;
  const char *path = "root/version-12/variables-1-of-3.ckpt";
  tfckpt_embedding *table;
  assert_ok(tfckpt_embedding_new(TFCKPT_INT8, 2, &table, ERR));
  assert_ok(tfckpt_embedding_set(table, (int64_t[]){1, -2, 4}, 3, "abcdef", ERR));
  for (int old = 0; old < 2; old++) {
    save(table, old ? "2019" : NULL);
    tfckpt_buffer good = read_file(path);
    size_t refused = 0;
    for (size_t bit = 0; bit < good.size * 8; bit++) {
      tfckpt_source *model;
      tfckpt_verdict *verdict;
      ((uint8_t *)good.data)[bit / 8] ^= (uint8_t)(1 << bit % 8);
      write_file(path, good.data, good.size);
      ((uint8_t *)good.data)[bit / 8] ^= (uint8_t)(1 << bit % 8);
      if (tfckpt_open("root", NULL, &model, ERR)) {
        refused++;
        continue;
      }
      assert_ok(tfckpt_verify(model, NULL, &verdict, ERR));
      assert_int_equal(verdict->damage_count, 0);
      tfckpt_verdict_free(verdict);
      tfckpt_close(model);
    }
    assert_true(refused > good.size);
    tfckpt_buffer_free(&good);
  }
  tfckpt_embedding_free(table);
}

static void the_tensor_message_copies_no_content(void **state) {
  (void)state;
  const float values[] = {1, 2};
  tfckpt_elasticdl_tensor back, tensor = {tfckpt_text("e"),
                                          TFCKPT_FLOAT32,
                                          2,
                                          {1, 2},
                                          tfckpt_span(values, sizeof values),
                                          &(int64_t){7},
                                          1};
  tfckpt_bytes parts[3];
  tfckpt_buffer message = {0};
  void *framing;
  assert_ok(tfckpt_elasticdl_encode_tensor(&tensor, parts, &framing, ERR));
  assert_ptr_equal(parts[1].data, values);
  for (size_t i = 0; i < 3; i++) tfckpt_buffer_append(&message, parts[i].data, parts[i].size);
  assert_ok(tfckpt_elasticdl_decode_tensor(tfckpt_buffer_bytes(&message), &back, ERR));
  assert_ptr_equal(back.content.data, message.data + parts[0].size);
  assert_int_equal(back.ids[0], 7);
  tfckpt_free(back.ids);
  tfckpt_free(framing);
  tfckpt_buffer_free(&message);
}

int main(void) {
  const struct CMUnitTest tests[] = {test_in_folder(saved_tables_restore_by_id_and_by_share),
                                     test_in_folder(damaged_shards_never_mislead_the_reader),
                                     cmocka_unit_test(the_tensor_message_copies_no_content)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
