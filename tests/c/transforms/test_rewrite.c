/* The transforms from C, on graphs that TensorFlow would never write. */
#include "codec/graph_schema.h"
#include "support.h"

#define STRINGS(name, count, values)                             \
  "node { name: '" name                                          \
  "' op: 'Const' attr { key: 'value' value { tensor { dtype: 7 " \
  "tensor_shape { dim { size: " #count " } } string_val: [" values "] } } } }"

/* clang-format off */
static const char MODEL[] =
    "graph_def {"
    "node { name: 'ids' op: 'Placeholder' }"
    "node { name: 'w/part_0' op: 'VariableV2' attr { key: 'dtype' value { type: DT_FLOAT } } }"
    "node { name: 'read' op: 'Identity' input: ['w/part_0', '^ids'] }"
    "node { name: 'b' op: 'VarHandleOp' attr { key: '_class' value { list { s: 'loc:@read' } } } }"
    "node { name: 'b/read' op: 'ReadVariableOp' input: 'b' }"
    "node { name: 'axis' op: 'Const' attr { key: 'value' value { tensor { dtype: DT_INT32 } } } }"
    "node { name: 'wide' op: 'GatherV2' input: ['read', 'ids', 'axis'] }"
    "node { name: 'c' op: 'Const' attr { key: 'value' value { tensor { dtype: DT_INT64"
    "  tensor_shape { dim { size: 3 } dim { size: 2 } } int64_val: [1, 300, 0] } } } }"
    "node { name: 'deep' op: 'Gather' input: ['c', 'ids'] }"
    STRINGS("words", 3, "'x', ''")
    "node { name: 'word' op: 'Gather' input: ['words', 'ids'] }"
    "node { name: 'out' op: 'Sum' input: ['wide', 'deep', 'b/read', 'word'] }"
    "node { name: 'both' op: 'ConcatV2' input: ['read', 'ids', 'axis'] }"
    STRINGS("path", 1, "'p'") STRINGS("keys", 2, "'w', 'b'") STRINGS("specs", 2, "'4 1 1,3:-', ''")
    "node { name: 'restore' op: 'RestoreV2' input: ['path', 'keys', 'specs']"
    "  attr { key: 'dtypes' value { list { type: [1, 1] } } } }"
    "node { name: 'save' op: 'SaveV2' input: ['path', 'keys', 'specs', 'read', 'b/read'] }"
    "node { name: 'a0' op: 'Assign' input: ['w/part_0', 'restore'] }"
    "node { name: 'a1' op: 'AssignVariableOp' input: ['b', 'restore:1'] }"
    "node { name: 'all' op: 'NoOp' input: ['^a0', '^a1'] } }"
    "saver_def { restore_op_name: 'all' }"
    "collection_def { key: 'variables' value { bytes_list { value: ['\\n\\3b:0\\22\\2a0'] } } }"
    "collection_def { key: 'reads' value { node_list { value: ['read:0', 'b/read:0'] } } }"
    "signature_def { key: 'run' value { outputs { key: 'y' value { name: 'out:0' } } } }";
/* clang-format on */

static tfckpt_source *checkpoint(void) {
  static const float W[] = {9, 0, 1e-6f, 2}, B[] = {5};
  const tfckpt_input inputs[] = {{.name = "w", .dtype = TFCKPT_FLOAT32, SHAPE(4, 1), .data = W},
                                 {.name = "b", .dtype = TFCKPT_FLOAT32, SHAPE(1), .data = B}};
  tfckpt_source *source;
  assert_ok(tfckpt_open_arrays(inputs, TFCKPT_COUNT(inputs), &source, ERR));
  return source;
}

static void assert_constant(const tfckpt_rewrite_report *report, const char *name,
                            tfckpt_dtype dtype, const void *expected, size_t size) {
  tfckpt_source *graph;
  int64_t found[8];
  assert_ok(tfckpt_open_memory(report->contents, report->size, NULL, &graph, ERR));
  assert_ok(tfckpt_read(graph, name, NULL, dtype, found, size, ERR));
  assert_memory_equal(found, expected, size);
  tfckpt_close(graph);
}

static void defaults_need_only_a_graph_and_a_checkpoint(void **state) {
  (void)state;
  tfckpt_rewrite_options options = {.contents = tfckpt_text(MODEL), .checkpoint = checkpoint()};
  tfckpt_rewrite_report *report;
  assert_ok(tfckpt_sparsify_gather(&options, NULL, &report, ERR));
  assert_int_equal(report->kind, TFCKPT_META_GRAPH);
  assert_int_equal(report->weight_count, 3);
  assert_true(report->weights[0].largest_dropped == 1e-6f);
  assert_constant(report, "w/part_0/indices", TFCKPT_INT64, (int64_t[]){2}, sizeof(int64_t));
  assert_constant(report, "c/rows", TFCKPT_INT64, (int64_t[]){0, 0, 1, 300}, sizeof(int64_t[4]));
  tfckpt_rewrite_report_free(report);

  assert_ok(tfckpt_freeze(&options, &report, ERR));
  assert_int_equal(report->variables_frozen, 2);
  assert_constant(report, "w/part_0", TFCKPT_FLOAT32, (float[]){0, 1e-6f, 2}, sizeof(float[3]));
  tfckpt_rewrite_report_free(report);

  tfckpt_extent box[TFCKPT_MAX_RANK];
  tfckpt_array part;
  assert_ok(tfckpt_read_variable(options.checkpoint, "w/part_3", "4 1 3,1:-", box, &part, ERR));
  assert_true(box[0].length == 1 && *(float *)part.data == 2);
  tfckpt_memory_release(part.memory);
  tfckpt_close(options.checkpoint);
}

static bool cancel(void *user, uint64_t done, uint64_t total) {
  (void)user;
  return done < total;
}

static void cancelling_leaves_no_file(void **state) {
  (void)state;
  tfckpt_rewrite_options options = {.contents = tfckpt_text(MODEL),
                                    .checkpoint = checkpoint(),
                                    .target = "new/graph.pb",
                                    .run = &(tfckpt_run){.progress = cancel}};
  assert_fails(tfckpt_freeze(&options, NULL, ERR), TFCKPT_CANCELLED, "cancelled");
  assert_string_equal(list_folder("."), "");
  tfckpt_close(options.checkpoint);
}

static void a_long_chain_takes_no_stack(void **state) {
  (void)state;
  enum { LINKS = 100000 };
  const char *output = "out";
  tfckpt_buffer text = {0};
  for (int i = 1; i <= LINKS; i++)
    tfckpt_buffer_printf(&text, "node { name: 'n%d' op: 'Identity' input: 'n%d' }", i, i - 1);
  tfckpt_buffer_printf(&text, STRINGS("n0", 2, "'a'") "node { name: 'ids' }");
  tfckpt_buffer_printf(&text, "node { name: 'out' op: 'Gather' input: ['n%d', 'ids'] }", LINKS);
  tfckpt_rewrite_options options = {.contents = tfckpt_buffer_bytes(&text),
                                    .outputs = {&output, 1}};
  tfckpt_rewrite_report *report;
  assert_ok(tfckpt_freeze(&options, &report, ERR));
  assert_int_equal(report->nodes_after, LINKS + 3);
  tfckpt_rewrite_report_free(report);
  assert_ok(tfckpt_sparsify_gather(&options, NULL, &report, ERR));
  assert_in_range(report->nodes_after, 3, 30);
  tfckpt_rewrite_report_free(report);
  tfckpt_buffer_free(&text);
}

/* Whatever a transform writes must be a graph again: no name twice, and no edge to nothing. */
static bool rewrites(tfckpt_bytes graph, tfckpt_source *values, bool sparsify) {
  tfckpt_rewrite_options options = {.contents = graph, .checkpoint = values};
  tfckpt_rewrite_report *report;
  if (sparsify ? tfckpt_sparsify_gather(&options, NULL, &report, ERR)
               : tfckpt_freeze(&options, &report, ERR))
    return false;
  options.contents = tfckpt_span(report->contents, report->size);
  if (tfckpt_freeze(&options, NULL, ERR)) {
    assert_null(strstr(test_error.message, "has the input"));
    assert_null(strstr(test_error.message, "two nodes"));
  }
  tfckpt_rewrite_report_free(report);
  return true;
}

static void verify_constants(tfckpt_bytes graph) {
  tfckpt_source *constants;
  tfckpt_verdict *verdict;
  if (tfckpt_open_memory(graph.data, graph.size, NULL, &constants, ERR)) return;
  assert_ok(tfckpt_verify(constants, NULL, &verdict, ERR));
  tfckpt_verdict_free(verdict);
  tfckpt_close(constants);
}

static void damage_is_an_error_or_harmless(void **state) {
  (void)state;
  enum { ROUNDS = 4000 };
  tfckpt_buffer binary = {0};
  tfckpt_source *values = checkpoint();
  assert_ok(tfckpt_text_to_wire(tfckpt_text(MODEL), tfckpt_meta_graph_schema, &binary,
                                &(tfckpt_text_loss){0}, ERR));
  uint64_t seed = 7;
  int rewritten = 0;
  for (int round = 0; round < ROUNDS; round++) {
    tfckpt_bytes form = round % 4 ? tfckpt_buffer_bytes(&binary) : tfckpt_text(MODEL);
    char *damaged = test_malloc(form.size);
    memcpy(damaged, form.data, form.size);
    for (int64_t changes = random_between(&seed, 1, 3); changes > 0; changes--) {
      size_t at = random_next(&seed) % form.size;
      damaged[at] = form.data[random_next(&seed) % form.size];
    }
    rewritten += rewrites(tfckpt_span(damaged, form.size), values, round % 3);
    verify_constants(tfckpt_span(damaged, form.size));
    test_free(damaged);
  }
  assert_in_range(rewritten, ROUNDS / 20, ROUNDS / 2);
  tfckpt_close(values);
  tfckpt_buffer_free(&binary);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(defaults_need_only_a_graph_and_a_checkpoint),
      test_in_folder(cancelling_leaves_no_file),
      cmocka_unit_test(a_long_chain_takes_no_stack),
      cmocka_unit_test(damage_is_an_error_or_harmless),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
