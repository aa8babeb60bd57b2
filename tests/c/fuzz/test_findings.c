/* What the fuzzers found, each as the smallest input that shows it. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "codec/table_builder.h"
#include "codec/wire.h"
#include "formats/format.h"
#include "support.h"

/* A shape of one dimension of 2^60. */
#define HUGE_SHAPE "\x12\x0c\x12\x0a\x08\x80\x80\x80\x80\x80\x80\x80\x80\x10"
#define LITERAL(text) tfckpt_span(text, sizeof(text) - 1)

static tfckpt_status write_v1(tfckpt_source *source) {
  void *data;
  size_t size;
  tfckpt_status st = tfckpt_write_memory(source, NULL, &data, &size, ERR);
  tfckpt_free(data);
  return st;
}

static tfckpt_bytes finish(tfckpt_table_builder *table) {
  assert_ok(tfckpt_table_finish(table, ERR));
  tfckpt_table_seal(table);
  return tfckpt_buffer_bytes(&table->framing);
}

/* Frees the table. */
static void assert_opens_but_cannot_be_written(tfckpt_table_builder *table, const char *words) {
  tfckpt_bytes file = finish(table);
  tfckpt_source *source;
  assert_ok(tfckpt_open_memory(file.data, file.size, NULL, &source, ERR));
  assert_fails(write_v1(source), TFCKPT_CORRUPT, words);
  tfckpt_close(source);
  tfckpt_table_builder_free(table);
}

/* A claimed size must be refused before slices are planned or memory is taken for it. */
static void a_v1_file_that_claims_an_exabyte_is_refused(void **state) {
  (void)state;
  tfckpt_table_builder table = {0};
  tfckpt_table_add(&table, LITERAL(""),
                   LITERAL("\x0a\x19\x0a\x17\x0a\x01t" HUGE_SHAPE "\x18\x04\x22\x02\x0a\x00"), 0);
  assert_opens_but_cannot_be_written(&table, "the file ends before its values");
}

/* No tensor is large enough to be doubted, but no machine could hold them all. */
static void modest_claims_that_add_up_are_refused(void **state) {
  (void)state;
  tfckpt_table_builder table = {0};
  tfckpt_table_add(&table, LITERAL(""), LITERAL("\x08\x01\x1a\x02\x08\x01"), 0);
  for (uint64_t i = 0, size = 64 * TFCKPT_MIB; i < 100000; i++) {
    char name[16];
    snprintf(name, sizeof name, "%06d", (int)i);
    tfckpt_buffer entry = {0};
    tfckpt_buffer_append(&entry, "\x08\x04\x12\x07\x12\x05\x08\x80\x80\x80\x20", 11);
    tfckpt_put_number(&entry, 4, i * size);
    tfckpt_put_number(&entry, 5, size);
    tfckpt_table_add(&table, tfckpt_text(name), tfckpt_buffer_bytes(&entry), 0);
    tfckpt_buffer_free(&entry);
  }
  tfckpt_bytes data = LITERAL("\1\2\3");
  tfckpt_source *source;
  assert_ok(tfckpt_open_memory_bundle(finish(&table), &data, 1, NULL, &source, ERR));
  void *written;
  tfckpt_write_options options = {.format = TFCKPT_FORMAT_SAFETENSORS};
  assert_fails(tfckpt_write_memory(source, &options, &written, &(size_t){0}, ERR), TFCKPT_CORRUPT,
               "truncated");
  tfckpt_close(source);
  tfckpt_table_builder_free(&table);
}

static void a_v2_index_that_claims_an_exabyte_is_refused(void **state) {
  (void)state;
  tfckpt_table_builder table = {0};
  tfckpt_table_add(&table, LITERAL(""), LITERAL("\x08\x01\x1a\x02\x08\x01"), 0);
  tfckpt_table_add(&table, LITERAL("t"),
                   LITERAL("\x08\x04" HUGE_SHAPE "\x28\x80\x80\x80\x80\x80\x80\x80\x80\x10"), 0);
  tfckpt_bytes data = LITERAL("\1\2\3");
  tfckpt_source *source;
  assert_ok(tfckpt_open_memory_bundle(finish(&table), &data, 1, NULL, &source, ERR));
  assert_fails(write_v1(source), TFCKPT_CORRUPT, "truncated");
  tfckpt_close(source);
  tfckpt_table_builder_free(&table);
}

/* Files may have 1 MiB here, so reserving the gigabyte would fail in another way. */
static void no_format_reserves_disk_for_a_claim(void **state) {
  (void)state;
  tfckpt_table_builder table = {0};
  tfckpt_table_add(&table, LITERAL(""), LITERAL("\x08\x01\x1a\x02\x08\x01"), 0);
  tfckpt_table_add(
      &table, LITERAL("t"),
      LITERAL("\x08\x01\x12\x08\x12\x06\x08\x80\x80\x80\x80\x01\x28\x80\x80\x80\x80\x04"), 0);
  tfckpt_bytes data = LITERAL("\1\2\3");
  tfckpt_source *source;
  assert_ok(tfckpt_open_memory_bundle(finish(&table), &data, 1, NULL, &source, ERR));
  struct rlimit before;
  assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
  assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
  for (const tfckpt_format_ops *const *ops = tfckpt_formats; *ops; ops++) {
    if (!(*ops)->write) continue;
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){TFCKPT_MIB, before.rlim_max}), 0);
    tfckpt_status st =
        tfckpt_write(source, "out", &(tfckpt_write_options){.format = (*ops)->format}, ERR);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
    assert_fails(st, TFCKPT_CORRUPT, "truncated");
  }
  tfckpt_close(source);
  tfckpt_table_builder_free(&table);
}

static void a_constant_that_repeats_to_an_exabyte_is_refused(void **state) {
  (void)state;
  tfckpt_bytes graph = LITERAL(
      "node { name: 'c' op: 'Const' attr { key: 'value' value { tensor { dtype: DT_UINT8"
      " tensor_shape { dim { size: 1152921504606846976 } } int_val: 7 } } } }");
  tfckpt_source *source;
  tfckpt_verdict *verdict;
  tfckpt_statistics *statistics;
  assert_ok(tfckpt_open_memory(graph.data, graph.size, NULL, &source, ERR));
  assert_fails(write_v1(source), TFCKPT_LIMIT, "short lists");
  assert_fails(tfckpt_stats(source, NULL, &statistics, ERR), TFCKPT_LIMIT, "short lists");
  assert_ok(tfckpt_verify(source, NULL, &verdict, ERR));
  assert_int_equal(verdict->damage_count, 1);
  assert_int_equal(verdict->damage->code, TFCKPT_LIMIT);
  tfckpt_verdict_free(verdict);
  tfckpt_close(source);
}

/* It was once written twice, which made a file that could not be read. */
static void an_empty_tensor_that_is_listed_twice_is_refused(void **state) {
  (void)state;
#define EMPTY_TENSOR "\x0a\x0d\x0a\x01t\x12\x02\x12\x00\x18\x01\x22\x02\x0a\x00"
  tfckpt_table_builder table = {0};
  tfckpt_table_add(&table, LITERAL(""), LITERAL("\x0a\x1e" EMPTY_TENSOR EMPTY_TENSOR), 0);
  assert_opens_but_cannot_be_written(&table, "twice");
}

/* Such a slice has all of the elements, but not the shape, and V2 once stored it as the tensor. */
static void a_slice_of_an_empty_tensor_keeps_the_shape_of_the_whole(void **state) {
  (void)state;
  tfckpt_input input = {.name = "t",
                        .dtype = TFCKPT_FLOAT32,
                        SHAPE(0, 6),
                        .slice = (tfckpt_extent[]){{0, TFCKPT_WHOLE}, {2, 1}},
                        .data = ""};
  tfckpt_source *source, *copy;
  assert_ok(tfckpt_open_arrays(&input, 1, &source, ERR));
  for (const tfckpt_format_ops *const *ops = tfckpt_formats; *ops; ops++) {
    if (!(*ops)->write) continue;
    const char *path = tfckpt_format_name((*ops)->format);
    assert_ok(tfckpt_write(source, path, &(tfckpt_write_options){.format = (*ops)->format}, ERR));
    assert_ok(tfckpt_open(path, NULL, &copy, ERR));
    assert_int_equal(tfckpt_tensor_at(copy, 0)->shape[1], 6);
    tfckpt_close(copy);
  }
  tfckpt_close(source);
}

/* Walking an empty list once added an offset to NULL, which only clang's sanitizer reports. */
static void no_edits_of_no_tensors_can_be_written(void **state) {
  (void)state;
  tfckpt_source *source, *view;
  tfckpt_edits *edits;
  assert_ok(tfckpt_open_arrays(NULL, 0, &source, ERR));
  assert_ok(tfckpt_edits_new(&edits, ERR));
  assert_ok(tfckpt_edits_add(edits, "skip-damaged", NULL, ERR));
  assert_ok(tfckpt_edit(source, edits, TFCKPT_FORMAT_TF_V1, NULL, &view, ERR));
  assert_ok(write_v1(view));
  tfckpt_close(view);
  tfckpt_edits_free(edits);
  tfckpt_close(source);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_v1_file_that_claims_an_exabyte_is_refused),
      cmocka_unit_test(modest_claims_that_add_up_are_refused),
      cmocka_unit_test(a_v2_index_that_claims_an_exabyte_is_refused),
      test_in_folder(no_format_reserves_disk_for_a_claim),
      cmocka_unit_test(a_constant_that_repeats_to_an_exabyte_is_refused),
      cmocka_unit_test(an_empty_tensor_that_is_listed_twice_is_refused),
      test_in_folder(a_slice_of_an_empty_tensor_keeps_the_shape_of_the_whole),
      cmocka_unit_test(no_edits_of_no_tensors_can_be_written),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
