#include <stdio.h>

#include "support.h"

enum { CLIENTS = 150 };

static const tfckpt_aggregator_options OPTIONS = {.sum = (const char *[]){"votes"},
                                                  .sum_count = 1,
                                                  .mean = (const char *[]){"^w$"},
                                                  .mean_count = 1,
                                                  .weight = "n",
                                                  .group_by = (const char *[]){"key"},
                                                  .group_by_count = 1};

static tfckpt_buffer report_of(int32_t client, tfckpt_format format) {
  char own[16];
  snprintf(own, sizeof own, "client %d", client);
  const tfckpt_input inputs[] = {
      {.name = "w", .dtype = TFCKPT_FLOAT32, SHAPE(2), .data = (float[]){(float)client, 2}},
      {.name = "n", .dtype = TFCKPT_INT32, .data = &client},
      {.name = "key",
       .dtype = TFCKPT_STRING,
       SHAPE(2),
       .data = (tfckpt_bytes[]){tfckpt_text("all"), tfckpt_text(own)}},
      {.name = "votes", .dtype = TFCKPT_INT64, SHAPE(2), .data = (int64_t[]){1, client}}};
  tfckpt_source *source;
  void *data;
  size_t size;
  assert_ok(tfckpt_open_arrays(inputs, TFCKPT_COUNT(inputs), &source, ERR));
  assert_ok(
      tfckpt_write_memory(source, &(tfckpt_write_options){.format = format}, &data, &size, ERR));
  tfckpt_close(source);
  return (tfckpt_buffer){data, size, size, false};
}

static void files_add_up_in_order_and_survive_a_merge(void **state) {
  (void)state;
  for (int32_t client = 0; client <= CLIENTS; client++) {
    char name[16];
    tfckpt_buffer report = report_of(client, client % 2 ? TFCKPT_FORMAT_TF_V1 : TFCKPT_FORMAT_FCV1);
    snprintf(name, sizeof name, "%d", client);
    write_file(name, report.data, report.size);
    tfckpt_buffer_free(&report);
  }
  tfckpt_aggregator *first, *resumed;
  tfckpt_source *saved, *result;
  tfckpt_aggregate_counts counts;
  tfckpt_aggregate_options options = {
      .skip_bad = true, .output = "state", .open.run = &(tfckpt_run){.threads = 4}};
  assert_ok(tfckpt_aggregator_new(&OPTIONS, &first, ERR));
  assert_ok(tfckpt_aggregate(first, &(tfckpt_report){.path = "."}, 1, &options, true, NULL, &counts,
                             &saved, ERR));
  assert_int_equal(counts.counted, CLIENTS);
  assert_int_equal(counts.skipped, 1); /* the first has no weight */
  assert_ok(tfckpt_aggregator_new(NULL, &resumed, ERR));
  assert_ok(tfckpt_aggregator_merge(resumed, saved, NULL, ERR));
  assert_ok(tfckpt_aggregator_result(resumed, &result, ERR));
  tfckpt_aggregator_free(first);
  tfckpt_aggregator_free(resumed);

  float mean[2];
  int64_t votes[CLIENTS + 1];
  assert_ok(tfckpt_read(result, "w", NULL, TFCKPT_FLOAT32, mean, sizeof mean, ERR));
  assert_ok(tfckpt_read(result, "votes", NULL, TFCKPT_INT64, votes, sizeof votes, ERR));
  assert_true(mean[0] == (float)((2 * CLIENTS + 1) / 3.0) && mean[1] == 2);
  for (int i = 0; i <= CLIENTS; i++) assert_int_equal(votes[i], i ? i : CLIENTS);
  tfckpt_close(result);
  tfckpt_close(saved);
}

static tfckpt_buffer state_of(tfckpt_aggregator *aggregator) {
  tfckpt_source *source;
  void *data;
  size_t size;
  assert_ok(tfckpt_aggregator_state(aggregator, &source, ERR));
  assert_ok(tfckpt_write_memory(source, NULL, &data, &size, ERR));
  tfckpt_close(source);
  return (tfckpt_buffer){data, size, size, false};
}

static void a_damaged_report_counts_in_full_or_not_at_all(void **state) {
  (void)state;
  tfckpt_aggregator *aggregator;
  tfckpt_buffer report = report_of(1, TFCKPT_FORMAT_FCV1);
  uint64_t counted = 1;
  assert_ok(tfckpt_aggregator_new(&OPTIONS, &aggregator, ERR));
  assert_ok(tfckpt_aggregator_add_memory(aggregator, report.data, report.size, NULL, ERR));
  for (size_t bit = 0; bit < report.size * 8; bit++) {
    tfckpt_buffer before = state_of(aggregator);
    ((uint8_t *)report.data)[bit / 8] ^= (uint8_t)(1 << bit % 8);
    bool added = !tfckpt_aggregator_add_memory(aggregator, report.data, report.size, NULL, ERR);
    ((uint8_t *)report.data)[bit / 8] ^= (uint8_t)(1 << bit % 8);
    tfckpt_buffer after = state_of(aggregator);
    assert_true(added !=
                tfckpt_bytes_equal(tfckpt_buffer_bytes(&before), tfckpt_buffer_bytes(&after)));
    counted += added;
    tfckpt_buffer_free(&before);
    tfckpt_buffer_free(&after);
  }
  assert_int_equal(tfckpt_aggregator_clients(aggregator), counted);
  assert_in_range(counted, 2, report.size * 6);
  tfckpt_aggregator_free(aggregator);
  tfckpt_buffer_free(&report);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      test_in_folder(files_add_up_in_order_and_survive_a_merge),
      cmocka_unit_test(a_damaged_report_counts_in_full_or_not_at_all)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
