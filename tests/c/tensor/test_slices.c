#include "support.h"
#include "tensor/box_tree.h"
#include "tensor/copy.h"

static const tfckpt_extent *parse(const char *text) {
  static tfckpt_extent slices[4][TFCKPT_MAX_RANK];
  static size_t turn;
  size_t rank;
  tfckpt_extent *slice = slices[turn++ % 4];
  assert_ok(tfckpt_slice_parse(text, &rank, slice, ERR));
  return slice;
}

static void text_parses_and_prints(void **state) {
  (void)state;
  const char *cases[][2] = {{"0,2:-", "0,2:-"},        {"", ""},         {":0,2:", "0,2"},
                            {"0,,2", "0,2"},           {",0,2,", "0,2"}, {"-:-", "-:-"},
                            {" +01 , 2 : - ", "1,2:-"}};
  const char *bad[] = {"0",    "0,2,3", "0x0,2", "9223372036854775808,1", "0,0", "-1,2",
                       "0,-1", "--",    "1,:2"};
  tfckpt_extent slice[TFCKPT_MAX_RANK];
  size_t rank;
  for (size_t i = 0; i < TFCKPT_COUNT(cases); i++) {
    assert_ok(tfckpt_slice_parse(cases[i][0], &rank, slice, ERR));
    assert_string_equal(TFCKPT_SLICE_TEXT(rank, slice), cases[i][1]);
  }
  for (size_t i = 0; i < TFCKPT_COUNT(bad); i++)
    assert_fails(tfckpt_slice_parse(bad[i], &rank, slice, ERR), TFCKPT_INVALID_ARGUMENT, bad[i]);
  char cut[4];
  assert_int_equal(tfckpt_slice_print(2, parse("10,2:-"), cut, sizeof cut), 6);
  assert_string_equal(cut, "10,");
}

static void numpy_text_parses_within_a_shape(void **state) {
  (void)state;
  const int64_t shape[] = {4, 5, 6};
  const char *cases[][2] = {{"[0:2, :]", "0,2:-:-"},        {"[-1]", "3,1:-:-"},
                            {"[..., 3:]", "-:-:3,3"},       {" [ ] ", "-:-:-"},
                            {"[:-1,2,:99]", "0,3:2,1:0,6"}, {"[3:1]", "3,0:-:-"},
                            {"[1,...,1,]", "1,1:-:1,1"},    {"1,1:-:0,6", "1,1:-:0,6"}};
  const char *bad[][2] = {{"[4]", "out of bounds"},  {"[::2]", "without steps"},
                          {"[0,0,0,0]", "too many"}, {"[0", "expected indexes"},
                          {"0,2:-", "has rank 2"},   {"3,2:-:-", "out of bounds"}};
  tfckpt_extent slice[TFCKPT_MAX_RANK];
  for (size_t i = 0; i < TFCKPT_COUNT(cases); i++) {
    assert_ok(tfckpt_slice_parse_within(cases[i][0], 3, shape, slice, ERR));
    assert_string_equal(TFCKPT_SLICE_TEXT(3, slice), cases[i][1]);
  }
  for (size_t i = 0; i < TFCKPT_COUNT(bad); i++)
    assert_fails(tfckpt_slice_parse_within(bad[i][0], 3, shape, slice, ERR),
                 TFCKPT_INVALID_ARGUMENT, bad[i][1]);
}

static void specs_parse_and_print(void **state) {
  (void)state;
  const char *bad[] = {"0,2", "x 0,2", "4  0,2", " 4 0,2", "4 0,2 ", "4 0,2:-", "4 3,2", "-4 -"};
  int64_t shape[TFCKPT_MAX_RANK];
  tfckpt_extent slice[TFCKPT_MAX_RANK];
  char text[64];
  size_t rank;
  assert_ok(tfckpt_spec_parse("4 1 0,2:-", &rank, shape, slice, ERR));
  tfckpt_spec_print(rank, shape, slice, text, sizeof text);
  assert_string_equal(text, "4 1 0,2:-");
  assert_ok(tfckpt_spec_parse("", &rank, shape, slice, ERR));
  assert_int_equal(rank, 0);
  for (size_t i = 0; i < TFCKPT_COUNT(bad); i++)
    assert_fails(tfckpt_spec_parse(bad[i], &rank, shape, slice, ERR), TFCKPT_INVALID_ARGUMENT,
                 bad[i]);
}

static void slices_intersect(void **state) {
  (void)state;
  tfckpt_extent shared[3];
  assert_true(tfckpt_slice_intersect(3, parse("1,4:-:-"), parse("3,9:2,2:-"), shared));
  assert_string_equal(TFCKPT_SLICE_TEXT(3, shared), "3,2:2,2:-");
  assert_false(tfckpt_slice_intersect(2, parse("0,2:-"), parse("2,2:-"), shared));
  assert_true(tfckpt_slice_intersect(0, NULL, NULL, shared));
  for (size_t i = 0; i < TFCKPT_MAX_RANK; i++)
    assert_int_equal(tfckpt_whole_slice[i].length, TFCKPT_WHOLE);
}

/* Rows 0 and 1, the left of rows 2 and 3, and the right of row 3, of the numbers 0 to 19. */
static tfckpt_slice_set *set_with_a_hole(bool with_data) {
  const float top[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, left[] = {10, 11, 12, 15, 16, 17},
              corner[] = {18, 19};
  tfckpt_slice_set *set;
  assert_ok(tfckpt_slice_set_new(TFCKPT_FLOAT32, 2, (int64_t[]){4, 5}, &set, ERR));
  assert_ok(tfckpt_slice_set_register(set, parse("0,2:-"), "top", with_data ? top : NULL, ERR));
  assert_ok(tfckpt_slice_set_register(set, parse("2,2:0,3"), "left", with_data ? left : NULL, ERR));
  assert_ok(
      tfckpt_slice_set_register(set, parse("3,1:3,2"), "corner", with_data ? corner : NULL, ERR));
  return set;
}

static void a_set_answers_queries(void **state) {
  (void)state;
  tfckpt_slice_set *set = set_with_a_hole(true);
  float out[10];
  assert_ok(tfckpt_slice_set_query(set, parse("0,2:-"), out, ERR));
  assert_memory_equal(out, ((float[]){0, 1, 2, 3, 4, 5, 6, 7, 8, 9}), 10 * sizeof(float));
  assert_ok(tfckpt_slice_set_query(set, parse("1,1:-"), out, ERR));
  assert_memory_equal(out, ((float[]){5, 6, 7, 8, 9}), 5 * sizeof(float));
  assert_ok(tfckpt_slice_set_query(set, parse("1,2:0,3"), out, ERR));
  assert_memory_equal(out, ((float[]){5, 6, 7, 10, 11, 12}), 6 * sizeof(float));
  assert_fails(tfckpt_slice_set_query(set, parse("1,2:2,3"), out, ERR), TFCKPT_INCOMPLETE,
               "2,1:3,2");
  assert_fails(tfckpt_slice_set_register(set, parse("2,2:2,2"), NULL, NULL, ERR),
               TFCKPT_INVALID_ARGUMENT, "overlap");
  assert_fails(tfckpt_slice_set_register(set, parse("4,1:-"), NULL, NULL, ERR),
               TFCKPT_INVALID_ARGUMENT, "out of bounds");
  assert_ok(tfckpt_slice_set_register(set, parse("2,1:3,2"), NULL, (float[]){13, 14}, ERR));
  assert_ok(tfckpt_slice_set_query(set, parse("1,2:2,3"), out, ERR));
  assert_memory_equal(out, ((float[]){7, 8, 9, 12, 13, 14}), 6 * sizeof(float));
  tfckpt_slice_set_free(set);
}

static void assert_needs(const tfckpt_slice_set *set, const char *query, const char *expected) {
  tfckpt_tagged_slice *found;
  tfckpt_buffer text = {0};
  size_t count;
  assert_ok(tfckpt_slice_set_query_meta(set, parse(query), &found, &count, ERR));
  for (size_t i = 0; i < count; i++)
    tfckpt_buffer_printf(&text, "%s=%s ", found[i].tag, TFCKPT_SLICE_TEXT(2, found[i].slice));
  assert_string_equal(tfckpt_buffer_text(&text), expected);
  tfckpt_buffer_free(&text);
  tfckpt_free(found);
}

static void a_set_lists_the_slices_needed(void **state) {
  (void)state;
  tfckpt_slice_set *set = set_with_a_hole(false);
  tfckpt_tagged_slice *found;
  size_t count;
  assert_needs(set, "0,2:-", "top=0,2:- ");
  assert_needs(set, "1,1:-", "top=0,2:- ");
  assert_needs(set, "1,2:0,3", "top=0,2:- left=2,2:0,3 ");
  assert_fails(tfckpt_slice_set_query_meta(set, parse("1,2:2,3"), &found, &count, ERR),
               TFCKPT_INCOMPLETE, "missing");
  assert_true(!found && !count);
  assert_fails(tfckpt_slice_set_query(set, parse("0,1:-"), (float[5]){0}, ERR), TFCKPT_INCOMPLETE,
               "without data");
  tfckpt_slice_set_free(set);
}

static void a_set_owns_its_strings(void **state) {
  (void)state;
  char text[] = "ab";
  tfckpt_slice_set *set;
  tfckpt_bytes out;
  assert_ok(tfckpt_slice_set_new(TFCKPT_STRING, 0, NULL, &set, ERR));
  assert_fails(tfckpt_slice_set_query(set, NULL, &out, ERR), TFCKPT_INCOMPLETE, "missing");
  assert_ok(tfckpt_slice_set_register(set, NULL, NULL, &(tfckpt_bytes){text, 2}, ERR));
  text[0] = 'x';
  assert_ok(tfckpt_slice_set_query(set, NULL, &out, ERR));
  assert_true(tfckpt_bytes_equal(out, tfckpt_text("ab")));
  assert_fails(tfckpt_slice_set_register(set, NULL, NULL, NULL, ERR), TFCKPT_INVALID_ARGUMENT,
               "twice");
  tfckpt_slice_set_free(set);
}

static void random_box(uint64_t *seed, size_t rank, const int64_t *shape, int64_t longest,
                       tfckpt_extent *box) {
  for (size_t i = 0; i < rank; i++) {
    box[i].start = random_between(seed, 0, shape[i] - 1);
    box[i].length = random_between(seed, 1, TFCKPT_MIN(longest, shape[i] - box[i].start));
  }
}

static void the_tree_agrees_with_a_plain_search(void **state) {
  (void)state;
  static tfckpt_extent kept[600][3];
  uint64_t seed = 2;
  for (int round = 0; round < 30; round++) {
    size_t rank = (size_t)round % 3 + 1, count = 0;
    const int64_t side = rank == 1 ? 400 : rank == 2 ? 24 : 9, shape[] = {side, side, side};
    tfckpt_box_tree grown = {.rank = rank, .shape = shape}, built = grown;
    tfckpt_extent box[3], shared[3];
    tfckpt_hits hits = {0};
    for (size_t i = 0; i < TFCKPT_COUNT(kept); i++) {
      random_box(&seed, rank, shape, 3, box);
      if (round % 2)
        box[0] = (tfckpt_extent){(int64_t)i * side / 600, 1}; /* in order, to unbalance it */
      uint64_t covered = 0, touched = 0;
      for (size_t j = 0; j < count; j++) {
        if (!tfckpt_slice_intersect(rank, kept[j], box, shared)) continue;
        covered += tfckpt_box_elements(rank, shared);
        touched++;
      }
      assert_int_equal(tfckpt_box_tree_cover(&grown, box, &hits, ERR),
                       covered == tfckpt_box_elements(rank, box) ? TFCKPT_OK : TFCKPT_INCOMPLETE);
      assert_int_equal(hits.count, touched);
      for (size_t j = 0; j < hits.count; j++)
        assert_true(tfckpt_slice_intersect(rank, kept[hits.items[j]], box, shared));
      assert_int_equal(tfckpt_box_tree_admit(&grown, box, ERR),
                       touched ? TFCKPT_INVALID_ARGUMENT : TFCKPT_OK);
      if (touched) continue;
      assert_ok(tfckpt_box_tree_insert(&grown, box, ERR));
      assert_ok(tfckpt_box_tree_append(&built, box, ERR));
      memcpy(kept[count++], box, sizeof box);
    }
    assert_ok(tfckpt_box_tree_build(&built, ERR));
    memcpy(box, kept[random_next(&seed) % TFCKPT_MAX(count, 1)], sizeof box);
    box[0] = (tfckpt_extent){box[0].start + box[0].length - 1, 1};
    assert_ok(tfckpt_box_tree_append(&built, box, ERR));
    assert_fails(tfckpt_box_tree_build(&built, ERR), TFCKPT_INVALID_ARGUMENT, "overlap");
    free(hits.items);
    tfckpt_box_tree_free(&grown);
    tfckpt_box_tree_free(&built);
  }
}

static void strided_copies_agree_with_a_plain_loop(void **state) {
  (void)state;
  static char from[16 << 14], to[sizeof from];
  uint64_t seed = 3;
  random_fill(&seed, from, sizeof from);
  for (int round = 0; round < 400; round++) {
    size_t rank = (size_t)random_between(&seed, 0, 10), size = (size_t)1 << round % 5,
           order[10] = {0};
    tfckpt_extent box[10];
    int64_t from_strides[10], to_strides[10], room = 1 << 14, stride = (int64_t)size;
    for (size_t i = 0; i < rank; room /= box[i++].length) {
      box[i] = (tfckpt_extent){0, random_between(&seed, 1, TFCKPT_MIN(room, rank < 4 ? 130 : 4))};
      size_t other = (size_t)random_between(&seed, 0, (int64_t)i);
      order[i] = order[other];
      order[other] = i;
    }
    for (size_t i = 0; i < rank; stride *= box[order[i++]].length) from_strides[order[i]] = stride;
    tfckpt_box_strides(rank, box, size, to_strides);
    tfckpt_copy_strided(rank, box, size, from, from_strides, to, to_strides);
    for (int64_t element = 0; element < (int64_t)tfckpt_box_elements(rank, box); element++) {
      int64_t offset = 0, rest = element;
      for (size_t i = rank; i-- > 0; rest /= box[i].length)
        offset += rest % box[i].length * from_strides[i];
      if (memcmp(to + element * (int64_t)size, from + offset, size) != 0)
        fail_msg("round %d", round);
    }
  }
}

static void a_copy_takes_what_two_slices_share(void **state) {
  (void)state;
  int16_t to[6] = {0};
  assert_ok(tfckpt_slice_copy(TFCKPT_INT16, 2, (int64_t[]){4, 5}, parse("0,2:-"),
                              (int16_t[]){0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, parse("1,2:2,3"), to,
                              ERR));
  assert_memory_equal(to, ((int16_t[]){7, 8, 9, 0, 0, 0}), sizeof to);
}

static void grown_tiles_cut_a_box_into_ascending_runs(void **state) {
  (void)state;
  const int64_t shape[] = {9, 9, 9, 9};
  uint64_t seed = 4;
  for (int round = 0; round < 500; round++) {
    tfckpt_extent box[4], piece[4];
    int64_t tile[4] = {0};
    uint64_t most = (uint64_t)random_between(&seed, 1, 200), next = 0;
    random_box(&seed, 4, shape, 9, box);
    tfckpt_tile_grow(4, box, most, tile);
    for (uint64_t i = 0; i < tfckpt_tile_count(4, box, tile); i++) {
      tfckpt_tile_piece(4, box, tile, i, piece);
      tfckpt_placement place = tfckpt_box_place(4, box, piece);
      assert_true(place.first == next && place.span == place.elements && place.elements <= most);
      next += place.elements;
    }
    assert_int_equal(next, tfckpt_box_elements(4, box));
  }
}

static void dtypes_parse_by_any_name(void **state) {
  (void)state;
  const char *names[] = {"float16", "DT_HALF", "half", "F16", "fp16"};
  tfckpt_dtype dtype;
  for (size_t i = 0; i < TFCKPT_COUNT(names); i++) {
    assert_ok(tfckpt_dtype_parse(names[i], &dtype, ERR));
    assert_int_equal(dtype, TFCKPT_FLOAT16);
  }
  assert_fails(tfckpt_dtype_parse("float17", &dtype, ERR), TFCKPT_INVALID_ARGUMENT, "float17");
  assert_string_equal(tfckpt_dtype_describe((tfckpt_dtype)101)->name, "unknown");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(text_parses_and_prints),
      cmocka_unit_test(numpy_text_parses_within_a_shape),
      cmocka_unit_test(specs_parse_and_print),
      cmocka_unit_test(slices_intersect),
      cmocka_unit_test(a_set_answers_queries),
      cmocka_unit_test(a_set_lists_the_slices_needed),
      cmocka_unit_test(a_set_owns_its_strings),
      cmocka_unit_test(the_tree_agrees_with_a_plain_search),
      cmocka_unit_test(strided_copies_agree_with_a_plain_loop),
      cmocka_unit_test(a_copy_takes_what_two_slices_share),
      cmocka_unit_test(grown_tiles_cut_a_box_into_ascending_runs),
      cmocka_unit_test(dtypes_parse_by_any_name),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
