/* Edits through the C interface, and object graphs that TensorFlow would never write. */
#include "codec/wire.h"
#include "graph/object_graph.h"
#include "support.h"

#define VALUE "/.ATTRIBUTES/VARIABLE_VALUE"
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

static const float ONE = 1;

/* `list` holds a name and an argument for each edit. */
static tfckpt_status edit(tfckpt_source *source, const char *const *list, tfckpt_source **out) {
  tfckpt_edits *edits;
  assert_ok(tfckpt_edits_new(&edits, ERR));
  for (; *list; list += 2) assert_ok(tfckpt_edits_add(edits, list[0], list[1], ERR));
  tfckpt_status st = tfckpt_edit(source, edits, TFCKPT_FORMAT_TF_V2, NULL, out, ERR);
  tfckpt_edits_free(edits);
  return st;
}

static void put_child(tfckpt_buffer *out, uint64_t id, const char *name) {
  size_t start = tfckpt_message_begin(out, 1);
  tfckpt_put_number(out, 1, id);
  tfckpt_put_bytes(out, 2, tfckpt_text(name));
  tfckpt_message_end(out, start);
}

static void put_slot(tfckpt_buffer *out, uint64_t variable, uint64_t slot) {
  size_t start = tfckpt_message_begin(out, 3);
  tfckpt_put_number(out, 1, variable);
  tfckpt_put_number(out, 3, slot);
  tfckpt_message_end(out, start);
}

static void put_key(tfckpt_buffer *out, const char *key) {
  size_t start = tfckpt_message_begin(out, 2);
  tfckpt_put_bytes(out, 3, tfckpt_text(key));
  tfckpt_message_end(out, start);
}

/* A node, whose fields the other arguments add. */
#define NODE(out, ...)                          \
  do {                                          \
    size_t node = tfckpt_message_begin(out, 1); \
    __VA_ARGS__;                                \
    tfckpt_message_end(out, node);              \
  } while (0)

/* A scalar under each key, and the graph, which must outlast the source. */
static tfckpt_source *checkpoint(const tfckpt_bytes *graph, const char *const *keys) {
  tfckpt_input inputs[8] = {
      {.name = TFCKPT_OBJECT_GRAPH_KEY, .dtype = TFCKPT_STRING, .data = graph}};
  size_t count = 1;
  for (; *keys; keys++)
    inputs[count++] = (tfckpt_input){.name = *keys, .dtype = TFCKPT_FLOAT32, .data = &ONE};
  tfckpt_source *source;
  assert_ok(tfckpt_open_arrays(inputs, count, &source, ERR));
  return source;
}

/* The object that a path leads to in the graph of a source, which must be valid. */
static uint32_t follow(tfckpt_source *source, const char *path) {
  tfckpt_array array = {0};
  tfckpt_object_graph graph = {0};
  assert_ok(tfckpt_find(source, TFCKPT_OBJECT_GRAPH_KEY, &array.tensor, ERR));
  assert_ok(tfckpt_load(source, &array, 1, NULL, ERR));
  assert_ok(tfckpt_object_graph_parse(&graph, *(tfckpt_bytes *)array.data, ERR));
  assert_ok(tfckpt_object_graph_index(&graph, ERR));
  uint32_t object = tfckpt_object_graph_follow(&graph, tfckpt_text(path));
  tfckpt_object_graph_free(&graph);
  tfckpt_memory_release(array.memory);
  return object;
}

static void views_outlive_their_source_and_edits(void **state) {
  (void)state;
  const float values[] = {1, 2, 3, 4, 5, 6};
  const double expected[] = {1, 4, 0, 2, 5, 0, 3, 6, 0};
  double read[9];
  tfckpt_input input = {.name = "w", .dtype = TFCKPT_FLOAT32, SHAPE(2, 3), .data = values};
  tfckpt_source *source, *view;
  assert_ok(tfckpt_open_arrays(&input, 1, &source, ERR));
  assert_ok(edit(
      source,
      LIST("rename", "w=k", "transpose", "w", "resize", "w=1:3", "cast", "f64", "partition", "w=2"),
      &view));
  tfckpt_close(source);
  assert_ok(tfckpt_read(view, "k", NULL, TFCKPT_FLOAT64, read, sizeof read, ERR));
  assert_memory_equal(read, expected, sizeof read);
  assert_int_equal(tfckpt_tensor_at(view, 0)->slice_count, 2);
  tfckpt_close(view);
}

static void a_renamed_tensor_is_still_lent(void **state) {
  (void)state;
  tfckpt_input input = {.name = "w", .dtype = TFCKPT_FLOAT32, .data = &ONE};
  tfckpt_source *source, *view;
  assert_ok(tfckpt_open_arrays(&input, 1, &source, ERR));
  assert_ok(edit(source, LIST("rename", "w=k", "cast", "float32"), &view));
  tfckpt_array array = {.tensor = tfckpt_tensor_at(view, 0)};
  assert_ok(tfckpt_load(view, &array, 1, &(tfckpt_load_options){.borrow = true}, ERR));
  assert_ptr_equal(array.data, &ONE);
  tfckpt_memory_release(array.memory);
  tfckpt_close(view);
  tfckpt_close(source);
}

static void arguments_are_checked_when_added(void **state) {
  (void)state;
  tfckpt_edits *edits;
  assert_ok(tfckpt_edits_new(&edits, ERR));
  assert_fails(tfckpt_edits_add(edits, "melt", NULL, ERR), TFCKPT_INVALID_ARGUMENT, "no edit");
  assert_fails(tfckpt_edits_add(edits, "cast", NULL, ERR), TFCKPT_INVALID_ARGUMENT, "[RE=]DTYPE");
  assert_fails(tfckpt_edits_add(edits, "use-ema", "1", ERR), TFCKPT_INVALID_ARGUMENT,
               "no argument");
  assert_false(tfckpt_edits_salvage(edits));
  assert_ok(tfckpt_edits_add(edits, "fill-from", "a", ERR));
  assert_fails(tfckpt_edits_add(edits, "fill-from", "b", ERR), TFCKPT_INVALID_ARGUMENT, "once");
  assert_true(tfckpt_edits_salvage(edits));
  tfckpt_edits_free(edits);
}

static void a_slot_is_what_an_update_writes(void **state) {
  (void)state;
  static const char META[] =
      "graph_def { node { name: 'w' op: 'VariableV2' } node { name: 'w/read_only' op: 'VariableV2' "
      "}"
      "node { name: 'w/slot' op: 'VariableV2' } node { name: 'w/statistic' op: 'VariableV2' }"
      "node { name: 'x/update_w/a' op: 'Assign' input: ['w/slot', 'w/read_only'] }"
      "node { name: 'x/update_/a' op: 'Assign' input: 'w/statistic' } }";
  const char *const names[] = {"w", "w/read_only", "w/slot", "w/statistic"};
  tfckpt_input inputs[TFCKPT_COUNT(names)];
  tfckpt_purpose purposes[TFCKPT_COUNT(names)];
  for (size_t i = 0; i < TFCKPT_COUNT(names); i++)
    inputs[i] = (tfckpt_input){.name = names[i], .dtype = TFCKPT_FLOAT32, .data = &ONE};
  tfckpt_source *source;
  assert_ok(tfckpt_open_arrays(inputs, TFCKPT_COUNT(inputs), &source, ERR));
  assert_ok(tfckpt_write(source, "model", NULL, ERR));
  tfckpt_close(source);
  write_file("model.meta", META, strlen(META));
  assert_ok(tfckpt_open("model", NULL, &source, ERR));
  assert_ok(tfckpt_classify(source, purposes, ERR));
  for (size_t i = 0; i < TFCKPT_COUNT(names); i++)
    assert_int_equal(purposes[i],
                     strcmp(names[i], "w/slot") ? TFCKPT_WEIGHT : TFCKPT_OPTIMIZER_STATE);
  tfckpt_close(source);
}

/* A lookup of -2 starts at an empty bucket; one of -8 starts at the first, and goes on to the next.
 */
static void markers_are_not_rows(void **state) {
  (void)state;
  enum { EMPTY = -1, DELETED = -2 };
  int64_t keys[] = {0, DELETED, 2, EMPTY, EMPTY, EMPTY, EMPTY, EMPTY};
  const tfckpt_input inputs[] = {
      {.name = "t-keys", .dtype = TFCKPT_INT64, SHAPE(8, 1), .data = keys},
      {.name = "t-values", .dtype = TFCKPT_INT8, SHAPE(8, 1), .data = "abc\0\0\0\0"}};
  tfckpt_source *source, *view;
  char rows[3];
  assert_ok(tfckpt_open_arrays(inputs, TFCKPT_COUNT(inputs), &source, ERR));
  assert_ok(edit(source, LIST("densify", "t=3"), &view));
  assert_ok(tfckpt_read(view, "t", NULL, TFCKPT_INT8, rows, sizeof rows, ERR));
  assert_memory_equal(rows, "a\0c", sizeof rows);
  tfckpt_close(view);
  keys[1] = -8;
  assert_fails(edit(source, LIST("densify", "t=3"), &view), TFCKPT_INVALID_ARGUMENT, "the id -8,");
  tfckpt_close(source);
}

static void a_damaged_graph_stops_only_the_edits_that_need_it(void **state) {
  (void)state;
  tfckpt_buffer graphs[5] = {{0}};
  const char *faults[] = {"no root", "no valid protobuf", "node that it lacks",
                          "node that it lacks", "twice"};
  tfckpt_put_length(&graphs[1], 1, 100);
  NODE(&graphs[2], put_child(&graphs[2], (uint64_t)1 << 32, "w"));
  NODE(&graphs[3], put_slot(&graphs[3], 0, UINT64_MAX));
  NODE(&graphs[4], put_key(&graphs[4], "w" VALUE), put_key(&graphs[4], "w" VALUE));
  for (size_t i = 0; i < TFCKPT_COUNT(graphs); i++) {
    tfckpt_bytes bytes = tfckpt_buffer_bytes(&graphs[i]);
    tfckpt_source *view,
        *source = checkpoint(&bytes, LIST("w" VALUE, "w/.OPTIMIZER_SLOT/o/m" VALUE));
    tfckpt_purpose purposes[3];
    assert_ok(tfckpt_classify(source, purposes, ERR));
    assert_true(purposes[0] == TFCKPT_OBJECT_GRAPH && purposes[1] == TFCKPT_WEIGHT &&
                purposes[2] == TFCKPT_OPTIMIZER_STATE);
    assert_fails(edit(source, LIST("rename", "w=v"), &view), TFCKPT_CORRUPT, faults[i]);
    assert_ok(edit(source, LIST("cast", "f16"), &view));
    tfckpt_close(view);
    assert_ok(edit(source, LIST("exclude", "GRAPH", "drop-optimizer", NULL), &view));
    assert_int_equal(tfckpt_tensor_count(view), 1);
    tfckpt_close(view);
    tfckpt_close(source);
    tfckpt_buffer_free(&graphs[i]);
  }
}

/* The root leads to an optimizer, and through a long chain with a cycle to the weight it trains. */
static void a_million_nodes_take_no_recursion(void **state) {
  (void)state;
  enum { OPTIMIZER = 1, WEIGHT, SLOT, CHAIN, COUNT = 1000000 };
  tfckpt_buffer graph = {0}, *out = &graph;
  NODE(out, put_child(out, OPTIMIZER, "opt"), put_child(out, CHAIN, "model"));
  NODE(out, put_child(out, WEIGHT, "w"), put_slot(out, WEIGHT, SLOT));
  NODE(out, put_key(out, "opt/w" VALUE));
  NODE(out, put_key(out, "slot" VALUE));
  for (uint64_t id = CHAIN; id < COUNT; id++) NODE(out, put_child(out, id + 1, "n"));
  NODE(out, put_child(out, 0, "root"), put_child(out, WEIGHT, "w"));
  tfckpt_bytes bytes = tfckpt_buffer_bytes(out);
  tfckpt_source *view, *source = checkpoint(&bytes, LIST("opt/w" VALUE, "slot" VALUE));
  assert_fails(edit(source, LIST("drop-optimizer", NULL), &view), TFCKPT_LIMIT, "path");
  assert_ok(edit(source, LIST("exclude", "slot", "rename", "/w=/v"), &view));
  assert_int_equal(follow(view, "opt/v"), WEIGHT);
  tfckpt_close(view);
  tfckpt_close(source);
  tfckpt_buffer_free(out);
}

static void a_registered_saver_keeps_its_keys(void **state) {
  (void)state;
  tfckpt_buffer graph = {0}, *out = &graph;
  NODE(out, put_child(out, 1, "w"), put_child(out, 2, "custom"));
  NODE(out, put_key(out, "w" VALUE));
  NODE(out, tfckpt_put_bytes(out, 4, tfckpt_text("\x0a\x01S")));
  tfckpt_bytes bytes = tfckpt_buffer_bytes(out);
  tfckpt_source *view, *source = checkpoint(&bytes, LIST("w" VALUE, "custom/part"));
  assert_fails(edit(source, LIST("rename", "custom=c"), &view), TFCKPT_UNSUPPORTED, "registered");
  assert_ok(edit(source, LIST("exclude", "^w"), &view));
  assert_int_equal(follow(view, "w"), TFCKPT_NONE);
  assert_int_equal(follow(view, "custom"), 2);
  tfckpt_close(view);
  tfckpt_close(source);
  tfckpt_buffer_free(out);
}

static void random_graph(uint64_t *seed, const char *const *keys, tfckpt_buffer *out) {
  static const char *const NAMES[] = {
      "a", "b", "", "_iterations", "_variables", TFCKPT_KERAS_WEIGHTS, TFCKPT_KERAS_AVERAGES};
  int64_t last = random_between(seed, 1, 6);
  for (int64_t id = 0; id <= last; id++) {
    size_t start = tfckpt_message_begin(out, 1);
    for (int64_t i = random_between(seed, 0, 4); i > 0; i--)
      put_child(out, random_between(seed, 0, last),
                NAMES[random_between(seed, 0, random_next(seed) % 2 ? 1 : 6)]);
    if (*keys && random_next(seed) % 2) put_key(out, *keys++);
    if (random_next(seed) % 6 == 0)
      put_slot(out, random_between(seed, 0, last), random_between(seed, 0, last));
    tfckpt_message_end(out, start);
  }
  if (random_next(seed) % 4 == 0) out->data[random_next(seed) % out->size] = (char)*seed;
}

static void tangled_graphs_are_edited_or_refused(void **state) {
  (void)state;
  const char *const *keys =
      LIST("a" VALUE, "b/a" VALUE, "a/b/b" VALUE, "a/.OPTIMIZER_SLOT/b/m" VALUE);
  const char *const *lists[] = {LIST("rename", "^a=b/b"),
                                LIST("rename", "^b/=a/"),
                                LIST("rename", "^=a/", "exclude", "^b"),
                                LIST("rename", "b/=c/"),
                                LIST("drop-optimizer", NULL, "rename", "a=c"),
                                LIST("use-ema", NULL, "include", "^a")};
  unsigned edited = 0, refused = 0;
  for (uint64_t round = 0; round < 6000; round++) {
    uint64_t seed = round;
    tfckpt_buffer graph = {0};
    random_graph(&seed, keys, &graph);
    tfckpt_bytes bytes = tfckpt_buffer_bytes(&graph);
    tfckpt_source *view, *source = checkpoint(&bytes, keys);
    tfckpt_status st = edit(source, lists[round % TFCKPT_COUNT(lists)], &view);
    if (!st) assert_int_equal(follow(view, ""), 0);
    edited += !st;
    refused += st == TFCKPT_UNSUPPORTED;
    tfckpt_close(view);
    tfckpt_close(source);
    tfckpt_buffer_free(&graph);
  }
  assert_true(edited > 300 && refused > 300);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(views_outlive_their_source_and_edits),
      cmocka_unit_test(a_renamed_tensor_is_still_lent),
      cmocka_unit_test(arguments_are_checked_when_added),
      test_in_folder(a_slot_is_what_an_update_writes),
      cmocka_unit_test(markers_are_not_rows),
      cmocka_unit_test(a_damaged_graph_stops_only_the_edits_that_need_it),
      cmocka_unit_test(a_million_nodes_take_no_recursion),
      cmocka_unit_test(a_registered_saver_keeps_its_keys),
      cmocka_unit_test(tangled_graphs_are_edited_or_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
