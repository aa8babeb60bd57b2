/* The C interface to statistics, differences and averages, mostly for the sanitizers to watch. The
 * figures are checked against NumPy in tests/python. */
#include <math.h>

#include "jobs/salvage.h"
#include "support.h"

enum { COUNT = 70001 };

static tfckpt_source *open_inputs(const tfckpt_input *inputs, size_t count) {
  tfckpt_source *source;
  assert_ok(tfckpt_open_arrays(inputs, count, &source, ERR));
  return source;
}

static tfckpt_comparison *diff(tfckpt_source *a, tfckpt_source *b) {
  tfckpt_comparison *found;
  assert_ok(tfckpt_diff(a, b, NULL, &found, ERR));
  return found;
}

static void check_counts(tfckpt_source *source) {
  tfckpt_statistics *all;
  assert_ok(tfckpt_stats(source, NULL, &all, ERR));
  const tfckpt_tensor_stats *stats = all->tensors;
  uint64_t binned = 0;
  for (size_t i = 0; i < stats->bin_count; i++) binned += stats->bins[i];
  assert_int_equal(stats->count, COUNT);
  assert_int_equal(binned + stats->nans + stats->infinities, COUNT);
  assert_true(stats->min <= stats->mean && stats->mean <= stats->max && isfinite(stats->std));
  assert_ok(tfckpt_statistics_write_html(all, "page.html", true, ERR));
  tfckpt_statistics_free(all);
}

static void random_bits_of_every_dtype(void **state) {
  (void)state;
  static uint64_t bits[2 * COUNT + 2];
  random_fill(&(uint64_t){1}, bits, sizeof bits);
  for (tfckpt_dtype dtype = 1; dtype <= TFCKPT_FLOAT4_E2M1FN; dtype++) {
    tfckpt_kind kind = tfckpt_dtype_describe(dtype)->kind;
    if (kind == TFCKPT_KIND_UNREADABLE || kind == TFCKPT_KIND_BYTES) continue;
    tfckpt_input input = {.name = "x", .dtype = dtype, SHAPE(COUNT), .data = bits};
    tfckpt_source *a = open_inputs(&input, 1), *mean;
    input.data = bits + 2;
    tfckpt_source *b = open_inputs(&input, 1);
    check_counts(a);
    assert_ok(tfckpt_average((tfckpt_source *[]){a, b}, 2, NULL, &mean, ERR));
    tfckpt_comparison *found = diff(mean, b);
    tfckpt_close(a);
    tfckpt_close(b);
    tfckpt_close(mean);
    assert_int_equal(found->different_count, kind >= TFCKPT_KIND_FLOAT);
    if (found->different_count) assert_string_equal(found->different->b->name, "x");
    tfckpt_comparison_free(found);
  }
}

/* Finite floats of any size and spread, which take the vector path. */
static void every_float_falls_in_a_bin(void **state) {
  (void)state;
  static float values[COUNT];
  uint64_t seed = 2;
  for (int round = 0; round < 60; round++) {
    int size = (int)random_between(&seed, -149, 126), spread = (int)random_between(&seed, 0, 26);
    for (size_t i = 0; i < COUNT; i++) {
      double noise = (double)random_between(&seed, -1000, 1000) / 1000;
      values[i] = (float)ldexp(round % 3 - 1 + ldexp(noise, -spread), size);
    }
    tfckpt_source *source = open_inputs(
        &(tfckpt_input){.name = "x", .dtype = TFCKPT_FLOAT32, SHAPE(COUNT), .data = values}, 1);
    check_counts(source);
    tfckpt_close(source);
  }
}

static void a_table_matches_its_other_form(void **state) {
  (void)state;
  const int64_t ids[] = {5, 6, 7}, keys[] = {7, 5, 6};
  const float rows[] = {50, 60, 70}, values[] = {72, 50, 60};
  tfckpt_source *table = open_inputs(
      &(tfckpt_input){.name = "t", .dtype = TFCKPT_FLOAT32, SHAPE(3, 1), .data = rows, .ids = ids},
      1);
  tfckpt_input halves[] = {
      {.name = "t-keys", .dtype = TFCKPT_INT64, SHAPE(3), .data = keys},
      {.name = "t-values", .dtype = TFCKPT_FLOAT32, SHAPE(3, 1), .data = values}};
  tfckpt_source *pair = open_inputs(halves, 2), *mean;
  tfckpt_comparison *found = diff(table, pair);
  assert_true(found->different_count == 1 && !found->only_in_a_count && !found->only_in_b_count);
  assert_true(found->different->differing == 1 && found->different->max_abs.at[0] == 2);
  tfckpt_comparison_free(found);

  float means[3];
  assert_ok(tfckpt_average((tfckpt_source *[]){table, pair}, 2, NULL, &mean, ERR));
  assert_ok(tfckpt_read(mean, "t-values", NULL, TFCKPT_FLOAT32, means, sizeof means, ERR));
  assert_memory_equal(means, ((float[]){71, 50, 60}), sizeof means);
  tfckpt_close(mean);
  tfckpt_close(pair);

  halves[0].data = (const int64_t[]){7, 5, 8};
  pair = open_inputs(halves, 2);
  assert_fails(tfckpt_average((tfckpt_source *[]){table, pair}, 2, NULL, &mean, ERR),
               TFCKPT_INVALID_ARGUMENT, "keys");
  tfckpt_close(pair);
  tfckpt_close(table);
}

static void salvage_fills_a_hole(void **state) {
  (void)state;
  tfckpt_input input = {.name = "x", .dtype = TFCKPT_INT8, SHAPE(3), .data = "abc"};
  tfckpt_source *spare = open_inputs(&input, 1), *rescued;
  input.slice = &(tfckpt_extent){1, 1};
  input.data = "X";
  tfckpt_source *holed = open_inputs(&input, 1);
  assert_fails(tfckpt_salvage(holed, NULL, false, NULL, &rescued, ERR), TFCKPT_INCOMPLETE, "'x'");
  assert_ok(tfckpt_salvage(holed, spare, false, NULL, &rescued, ERR));
  tfckpt_close(holed);
  tfckpt_close(spare);
  char values[3];
  assert_ok(tfckpt_read(rescued, "x", NULL, TFCKPT_INT8, values, sizeof values, ERR));
  assert_memory_equal(values, "aXc", sizeof values);
  tfckpt_close(rescued);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      test_in_folder(random_bits_of_every_dtype), test_in_folder(every_float_falls_in_a_bin),
      cmocka_unit_test(a_table_matches_its_other_form), cmocka_unit_test(salvage_fills_a_hole)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
