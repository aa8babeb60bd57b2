/* The files that the workloads read and write. */
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/crc.h"
#include "codec/graph_schema.h"
#include "graph/object_graph_infer.h"
#include "workloads.h"

#define VALUE "/.ATTRIBUTES/VARIABLE_VALUE"
#define SAVE(path, inputs, ...) \
  save(path, inputs, TFCKPT_COUNT(inputs), &(tfckpt_write_options){__VA_ARGS__})

/* clang-format off */
static const char META_GRAPH[] =
    "graph_def {"
    "node { name: 'ids' op: 'Placeholder' }"
    "node { name: 'w' op: 'VariableV2' attr { key: 'dtype' value { type: DT_FLOAT } } }"
    "node { name: 'read' op: 'Identity' input: 'w' }"
    "node { name: 'b' op: 'VarHandleOp' }"
    "node { name: 'b/read' op: 'ReadVariableOp' input: 'b' }"
    "node { name: 'wide' op: 'Gather' input: ['read', 'ids'] }"
    "node { name: 'c' op: 'Const' attr { key: 'value' value { tensor { dtype: DT_INT64"
    "  tensor_shape { dim { size: %" PRId64 " } dim { size: 8 } } int64_val: [1, 300, 0] } } } }"
    "node { name: 'deep' op: 'Gather' input: ['c', 'ids'] }"
    "node { name: 'out' op: 'Sum' input: ['wide', 'deep', 'b/read'] }"
    "node { name: 'path' op: 'Placeholder' }"
    "node { name: 'keys' op: 'Const' attr { key: 'value' value { tensor { dtype: DT_STRING"
    "  tensor_shape { dim { size: 2 } } string_val: ['w', 'b'] } } } }"
    "node { name: 'specs' op: 'Const' attr { key: 'value' value { tensor { dtype: DT_STRING"
    "  tensor_shape { dim { size: 2 } } string_val: ['', ''] } } } }"
    "node { name: 'restore' op: 'RestoreV2' input: ['path', 'keys', 'specs']"
    "  attr { key: 'dtypes' value { list { type: [1, 1] } } } }"
    "node { name: 'save' op: 'SaveV2' input: ['path', 'keys', 'specs', 'read', 'b/read'] }"
    "node { name: 'a0' op: 'Assign' input: ['w', 'restore'] }"
    "node { name: 'a1' op: 'AssignVariableOp' input: ['b', 'restore:1'] }"
    "node { name: 'all' op: 'NoOp' input: ['^a0', '^a1'] } }"
    "saver_def { restore_op_name: 'all' }"
    "collection_def { key: 'reads' value { node_list { value: ['read:0', 'b/read:0'] } } }"
    "signature_def { key: 'run' value { outputs { key: 'y' value { name: 'out:0' } } } }";
/* clang-format on */

typedef struct columns {
  int64_t rows;
  float *floats; /* ROW_WIDTH for each row, and every third row is zero */
  int64_t *ids;  /* in an order that depends on the seed */
  tfckpt_bytes *words;
} columns;

static columns random_columns(tfckpt_arena *arena, int64_t rows, uint64_t seed) {
  static const char LETTERS[] = "abcdefghijklmnopqrstuvwxyz";
  columns c = {rows, TFCKPT_NEW(arena, float, rows *ROW_WIDTH), TFCKPT_NEW(arena, int64_t, rows),
               TFCKPT_NEW(arena, tfckpt_bytes, rows)};
  if (!c.floats || !c.ids || !c.words) abort();
  for (int64_t i = 0; i < rows; i++) c.ids[i] = (i + (int64_t)seed) % rows;
  for (int64_t i = 0; i < rows; i++) c.words[i] = tfckpt_span(LETTERS, random_next(&seed) % 26);
  for (int64_t i = 0; i < rows * ROW_WIDTH; i++)
    c.floats[i] = i / ROW_WIDTH % 3 ? (float)(random_next(&seed) % 999) / 8 : 0;
  return c;
}

static void save(const char *path, const tfckpt_input *inputs, size_t count,
                 const tfckpt_write_options *options) {
  tfckpt_source *source;
  assert_ok(tfckpt_open_arrays(inputs, count, &source, ERR));
  assert_ok(tfckpt_write(source, path, options, ERR));
  tfckpt_close(source);
}

static void save_model(const char *path, columns c, tfckpt_write_options options) {
  const int64_t shape[] = {c.rows, ROW_WIDTH}, half = ROW_WIDTH / 2;
  const tfckpt_extent left[] = {{0, TFCKPT_WHOLE}, {0, half}},
                      right[] = {{0, TFCKPT_WHOLE}, {half, half}};
  const tfckpt_input inputs[] = {
      {.name = "b", .dtype = TFCKPT_FLOAT32, SHAPE(2), .data = c.floats + ROW_WIDTH},
      {.name = "w",
       .dtype = TFCKPT_FLOAT32,
       .rank = 2,
       .shape = shape,
       .slice = left,
       .data = c.floats},
      {.name = "w",
       .dtype = TFCKPT_FLOAT32,
       .rank = 2,
       .shape = shape,
       .slice = right,
       .data = c.floats + half},
      {.name = "table",
       .dtype = TFCKPT_FLOAT32,
       .rank = 2,
       .shape = shape,
       .data = c.floats,
       .ids = c.ids},
      {.name = "counts", .dtype = TFCKPT_INT64, SHAPE(c.rows), .data = c.ids},
      {.name = "words", .dtype = TFCKPT_STRING, SHAPE(c.rows), .data = c.words}};
  bool has_strings =
      options.format != TFCKPT_FORMAT_SAFETENSORS && options.format != TFCKPT_FORMAT_ELASTICDL;
  save(path, inputs, TFCKPT_COUNT(inputs) - !has_strings, &options);
}

/* As many whole tensors as rows. A few are strings. */
static void save_many(tfckpt_arena *arena, const char *path, columns c) {
  static const int64_t WIDTHS[] = {1, 3, ROW_WIDTH};
  tfckpt_input *inputs = TFCKPT_NEW(arena, tfckpt_input, c.rows);
  if (!inputs) abort();
  for (int64_t i = 0; i < c.rows; i++) {
    inputs[i] = (tfckpt_input){.name = tfckpt_arena_printf(arena, "layer_%" PRId64 "/bias", i),
                               .dtype = TFCKPT_FLOAT32,
                               .rank = 1,
                               .shape = &WIDTHS[i % 3],
                               .data = c.floats + i * ROW_WIDTH};
    if (i % 9000) continue;
    inputs[i].dtype = TFCKPT_STRING;
    inputs[i].data = &c.words[i];
  }
  save(path, inputs, (size_t)c.rows, &(tfckpt_write_options){.shards = 2});
}

static void save_report(const char *path, columns c, tfckpt_format format) {
  const tfckpt_input inputs[] = {
      {.name = "w", .dtype = TFCKPT_FLOAT32, SHAPE(c.rows, ROW_WIDTH), .data = c.floats},
      {.name = "key", .dtype = TFCKPT_STRING, SHAPE(c.rows), .data = c.words},
      {.name = "counts", .dtype = TFCKPT_INT64, SHAPE(c.rows), .data = c.ids}};
  SAVE(path, inputs, .format = format);
}

static void save_objects(const char *path, columns c) {
  tfckpt_bytes encoded;
  const tfckpt_input inputs[] = {
      {.name = TFCKPT_OBJECT_GRAPH_KEY, .dtype = TFCKPT_STRING, .data = &encoded},
      {.name = "net/bias" VALUE, .dtype = TFCKPT_FLOAT32, .data = c.floats},
      {.name = "net/kernel" VALUE,
       .dtype = TFCKPT_FLOAT32,
       SHAPE(c.rows, ROW_WIDTH),
       .data = c.floats},
      {.name = "net/kernel/.OPTIMIZER_SLOT/optimizer/m" VALUE,
       .dtype = TFCKPT_FLOAT32,
       SHAPE(c.rows, ROW_WIDTH),
       .data = c.floats},
      {.name = "optimizer/iter" VALUE, .dtype = TFCKPT_INT64, .data = c.ids}};
  tfckpt_object_graph graph = {0};
  tfckpt_buffer buffer = {0};
  for (size_t i = 1; i < TFCKPT_COUNT(inputs); i++)
    assert_ok(tfckpt_object_graph_infer(&graph, tfckpt_text(inputs[i].name), ERR));
  tfckpt_object_graph_group_slots(&graph);
  assert_ok(tfckpt_object_graph_write(&graph, &buffer, ERR));
  encoded = tfckpt_buffer_bytes(&buffer);
  SAVE(path, inputs, 0);
  tfckpt_buffer_free(&buffer);
  tfckpt_object_graph_free(&graph);
}

static void save_graphs(tfckpt_arena *arena, columns c) {
  const char *text = tfckpt_arena_printf(arena, META_GRAPH, c.rows);
  const char *saved_model = tfckpt_arena_printf(arena, "meta_graphs { %s }", text);
  tfckpt_buffer binary = {0};
  assert_ok(tfckpt_text_to_wire(tfckpt_text(text), tfckpt_meta_graph_schema, &binary,
                                &(tfckpt_text_loss){0}, ERR));
  write_file("in/v2.meta", binary.data, binary.size);
  tfckpt_buffer_free(&binary);
  save_model("in/saved/variables/variables", c, (tfckpt_write_options){0});
  write_file("in/saved/saved_model.pbtxt", saved_model, strlen(saved_model));
  assert_int_equal(mkdir("in/saved/assets", 0777), 0);
  write_file("in/saved/assets/words.txt", "one\n", 4);
  assert_ok(tfckpt_freeze(&(tfckpt_rewrite_options){.path = "in/v2", .target = "in/graph.pb"}, NULL,
                          ERR));
}

/* Flips a bit in the middle. */
static void damage(const char *path) {
  tfckpt_buffer contents = read_file(path);
  contents.data[contents.size / 2] ^= 1;
  write_file(path, contents.data, contents.size);
  tfckpt_buffer_free(&contents);
}

void make_inputs(int64_t rows) {
  tfckpt_arena arena = {0};
  columns c = random_columns(&arena, rows, 1), other = random_columns(&arena, rows, 2);
  for (const workload *work = workloads; work->name; work++)
    if (work->write.format && !work->prepare)
      save_model(tfckpt_arena_printf(&arena, "in%s", strchr(work->to, '/')), c, work->write);
  save_model("in/training/ckpt-1", other, (tfckpt_write_options){.set_latest = true});
  save_model("in/series/step-1.npz", c, (tfckpt_write_options){0});
  save_model("in/series/step-2.npz", other, (tfckpt_write_options){0});
  save_model("in/bad-data", c, (tfckpt_write_options){0});
  damage("in/bad-data.data-00000-of-00001");
  save_model("in/bad-index", c, (tfckpt_write_options){0});
  damage("in/bad-index.index");
  save_report("in/reports/1", c, TFCKPT_FORMAT_FCV1);
  save_report("in/reports/2", other, TFCKPT_FORMAT_TF_V1);
  save_report("in/reports/3", other, TFCKPT_FORMAT_FCV1);
  save_objects("in/objects", c);
  save_many(&arena, "in/many", c);
  save_graphs(&arena, c);
  tfckpt_arena_free(&arena);
}

void reset_output(const workload *work) {
  remove_tree("out");
  assert_int_equal(mkdir("out", 0777), 0);
  if (work->prepare) work->prepare(work);
}

void digest_bytes(attempt *now, const void *data, size_t size) {
  now->digest = tfckpt_mix(now->digest + size + (size ? tfckpt_crc32c(0, data, size) : 0));
}

static uint64_t folder_digest;

static int digest_entry(const char *path, const struct stat *info, int type) {
  attempt entry = {0};
  digest_bytes(&entry, path, strlen(path));
  /* How ISA-L deflates depends, now and then, on the address of its state. */
  if (tfckpt_ends_with(tfckpt_text(path), "/small.npz")) {
    tfckpt_source *source;
    entry.run.threads = 1;
    assert_ok(tfckpt_open(path, NULL, &source, ERR));
    assert_ok(digest_source(&entry, source));
    tfckpt_close(source);
  } else if (type == FTW_F && info->st_size) {
    tfckpt_buffer contents = read_file(path);
    /* A state file holds the time. */
    if (!tfckpt_ends_with(tfckpt_text(path), "/checkpoint"))
      digest_bytes(&entry, contents.data, contents.size);
    tfckpt_buffer_free(&contents);
  }
  folder_digest += entry.digest;
  return 0;
}

uint64_t digest_output(void) {
  folder_digest = 0;
  assert_int_equal(ftw("out", digest_entry, 16), 0);
  return folder_digest;
}
