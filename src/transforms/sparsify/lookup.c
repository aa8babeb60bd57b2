/* The nodes that take the place of a weight and its gathers. Where TensorFlow's own transform has
 * such a node, the name is the same. */
#include "transforms/sparsify/sparsify.h"

/* A node's data inputs, ending with {0}. */
#define INPUTS(...) ((const tfckpt_edge[]){__VA_ARGS__, {0}})

typedef struct table {
  tfckpt_graph *graph;
  const tfckpt_weight *weight;
  tfckpt_edge handle, rows; /* the latter only if it has slots */
  tfckpt_dtype value_dtype;
} table;

static void feed_all(tfckpt_graph *graph, tfckpt_node *node, const tfckpt_edge *inputs) {
  for (; inputs->node; inputs++) tfckpt_node_feed(graph, node, *inputs);
}

/* Adds a node under the name of `owner`, with one dtype attribute unless `attr` is NULL. */
static tfckpt_edge add(tfckpt_graph *graph, const tfckpt_node *owner, const char *suffix,
                       const char *op, const tfckpt_edge *inputs, const char *attr,
                       tfckpt_dtype dtype) {
  tfckpt_node *node = tfckpt_graph_add(graph, owner->name, suffix, op);
  if (inputs) feed_all(graph, node, inputs);
  if (attr) tfckpt_attr_set_dtype(graph, node, attr, dtype);
  return tfckpt_output_of(node);
}

static tfckpt_edge add_const(tfckpt_graph *graph, const tfckpt_node *owner, const char *suffix,
                             tfckpt_const_value value) {
  tfckpt_node *node = tfckpt_graph_add(graph, owner->name, suffix, "Const");
  tfckpt_const_set(graph, node, value);
  return tfckpt_output_of(node);
}

static tfckpt_edge add_integer(tfckpt_graph *graph, const tfckpt_node *owner, const char *suffix,
                               tfckpt_dtype dtype, size_t rank, int64_t number) {
  return tfckpt_output_of(
      tfckpt_const_add_integer(graph, owner->name, suffix, dtype, rank, number));
}

/* The table maps each id to its row, or for a weight with slots, to the number of its row. */
static table add_table(tfckpt_graph *graph, const tfckpt_weight *weight, tfckpt_node *init) {
  const tfckpt_const_value *dense = &weight->dense;
  const tfckpt_node *owner = weight->node;
  bool has_slots = tfckpt_weight_has_slots(weight);
  uint64_t kept = weight->report->rows_kept, count = TFCKPT_MAX(kept, 1);
  int64_t *length = tfckpt_arena_copy(&graph->arena, &count, 1, sizeof count);
  int64_t *shape = tfckpt_arena_copy(&graph->arena, dense->shape, dense->rank, sizeof *shape);
  int64_t *slots = tfckpt_arena_alloc(&graph->arena, has_slots ? count : 0, sizeof *slots);
  table made = {graph, weight, .value_dtype = has_slots ? TFCKPT_INT64 : dense->dtype};
  if (!length || !shape || !slots) {
    graph->failed = true;
    return made;
  }
  tfckpt_const_value keys = {TFCKPT_INT64, 1, length,
                             .bytes = tfckpt_span(weight->ids, count * sizeof(int64_t))};
  tfckpt_const_value values = {made.value_dtype, 1, length, .bytes = weight->rows};
  if (has_slots) {
    for (uint64_t i = 0; i < count; i++) slots[i] = kept ? (int64_t)i + 1 : 0;
    values.bytes = tfckpt_span(slots, keys.bytes.size);
    shape[0] = (int64_t)kept + 1;
    made.rows =
        add_const(graph, owner, "/rows",
                  (tfckpt_const_value){dense->dtype, dense->rank, shape, .bytes = weight->rows});
  }
  tfckpt_edge key_list = add_const(graph, owner, "/indices", keys);
  tfckpt_edge value_list = add_const(graph, owner, "/values", values);
  made.handle = add(graph, owner, "/HashTable", "HashTable", NULL, "key_dtype", TFCKPT_INT64);
  tfckpt_attr_set_dtype(graph, made.handle.node, "value_dtype", made.value_dtype);
  tfckpt_edge fill = add(graph, owner, "/InitializeTable", "InitializeTable",
                         INPUTS(made.handle, key_list, value_list), "Tkey", TFCKPT_INT64);
  tfckpt_attr_set_dtype(graph, fill.node, "Tval", made.value_dtype);
  tfckpt_node_feed(graph, init, tfckpt_control_of(fill.node));
  return made;
}

static void copy_controls(tfckpt_graph *graph, const tfckpt_node *from, tfckpt_node *to) {
  for (uint32_t i = from->data_count, end = from->input_count; i < end; i++)
    tfckpt_node_feed(graph, to, from->inputs[i]);
}

/* A table gives zeros for an id that it lacks, where a gather fails if the id is out of range. */
static void add_range_check(const table *from, tfckpt_node *gather, tfckpt_edge ids) {
  static const uint64_t SHOWN[] = {TFCKPT_INT64};
  tfckpt_graph *graph = from->graph;
  int64_t rows = from->weight->dense.shape[0];
  tfckpt_edge zero = add_integer(graph, gather, "/InRange/start", TFCKPT_INT64, 0, 0);
  tfckpt_edge limit = add_integer(graph, gather, "/InRange/limit", TFCKPT_INT64, 0, rows);
  tfckpt_edge flat = add_integer(graph, gather, "/InRange/shape", TFCKPT_INT32, 1, -1);
  tfckpt_edge axis = add_integer(graph, gather, "/InRange/axis", TFCKPT_INT32, 0, 0);
  tfckpt_edge above = add(graph, gather, "/InRange/GreaterEqual", "GreaterEqual", INPUTS(ids, zero),
                          "T", TFCKPT_INT64);
  tfckpt_edge below =
      add(graph, gather, "/InRange/Less", "Less", INPUTS(ids, limit), "T", TFCKPT_INT64);
  tfckpt_edge each =
      add(graph, gather, "/InRange/LogicalAnd", "LogicalAnd", INPUTS(above, below), NULL, 0);
  tfckpt_edge list =
      add(graph, gather, "/InRange/Reshape", "Reshape", INPUTS(each, flat), "T", TFCKPT_BOOL);
  tfckpt_edge all = add(graph, gather, "/InRange/All", "All", INPUTS(list, axis), NULL, 0);
  tfckpt_node *check =
      add(graph, gather, "/InRange/Assert", "Assert", INPUTS(all, ids), NULL, 0).node;
  tfckpt_attr_set_dtypes(graph, check, "T", SHOWN, TFCKPT_COUNT(SHOWN));
  /* In a branch that is not taken, the check must not run either. */
  copy_controls(graph, gather, check);
  tfckpt_node_feed(graph, gather, tfckpt_control_of(check));
}

static bool carries_data(tfckpt_edge edge) {
  return edge.port != TFCKPT_CONTROL;
}

/* Takes away a gather's data inputs, but keeps all that they made it wait for. Returns its ids. */
static tfckpt_edge detach(tfckpt_graph *graph, tfckpt_node *gather) {
  tfckpt_node *gate = gather->inputs[0].node->state;
  tfckpt_node *axis = gather->data_count > 2 ? gather->inputs[2].node : NULL;
  tfckpt_edge ids = gather->inputs[1];
  tfckpt_node_cut(gather, carries_data);
  if (gate) tfckpt_node_feed(graph, gather, tfckpt_control_of(gate));
  if (axis) axis->marks |= TFCKPT_LOOSE;
  if (axis && axis->input_count) tfckpt_node_feed(graph, gather, tfckpt_control_of(axis));
  tfckpt_dtype dtype = tfckpt_attr_dtype(gather, "Tindices", TFCKPT_INT64);
  if (dtype == TFCKPT_INT64) return ids;
  ids = add(graph, gather, "/Cast", "Cast", INPUTS(ids), "SrcT", dtype);
  tfckpt_attr_set_dtype(graph, ids.node, "DstT", TFCKPT_INT64);
  return ids;
}

/* The gather keeps its name and its outputs, so that its users need no change. */
static void add_lookup(const table *from, tfckpt_node *gather, bool check_range) {
  static const char ZERO[sizeof(int64_t)];
  tfckpt_graph *graph = from->graph;
  tfckpt_edge ids = detach(graph, gather);
  if (check_range) add_range_check(from, gather, ids);
  tfckpt_edge absent = add_const(
      graph, gather, "/Const",
      (tfckpt_const_value){from->value_dtype,
                           .bytes = tfckpt_span(ZERO, tfckpt_dtype_size(from->value_dtype))});
  tfckpt_edge found = add(graph, gather, "/LookupTableFind", "LookupTableFind",
                          INPUTS(from->handle, ids, absent), "Tin", TFCKPT_INT64);
  tfckpt_attr_set_dtype(graph, found.node, "Tout", from->value_dtype);
  if (from->rows.node) {
    tfckpt_edge axis = add_integer(graph, gather, "/rows/axis", TFCKPT_INT32, 0, 0);
    tfckpt_node_recast(graph, gather, "GatherV2", true);
    feed_all(graph, gather, INPUTS(from->rows, found, axis));
    tfckpt_attr_set_dtype(graph, gather, "Tparams", from->weight->dense.dtype);
    tfckpt_attr_set_dtype(graph, gather, "Tindices", TFCKPT_INT64);
    tfckpt_attr_set_dtype(graph, gather, "Taxis", TFCKPT_INT32);
    return;
  }
  bool is_column = from->weight->dense.rank == 2;
  tfckpt_node_recast(graph, gather, is_column ? "ExpandDims" : "Identity", true);
  tfckpt_attr_set_dtype(graph, gather, "T", from->value_dtype);
  tfckpt_node_feed(graph, gather, found);
  if (is_column)
    tfckpt_node_feed(graph, gather,
                     add_integer(graph, gather, "/ExpandDims/Const", TFCKPT_INT32, 0, -1));
}

/* What a read waited for, its gate waits for. */
static void remove_read(tfckpt_graph *graph, tfckpt_node *read) {
  tfckpt_node *gate = read->data_count ? read->inputs[0].node->state : NULL;
  if (read->input_count > read->data_count) {
    tfckpt_node *earlier = gate;
    gate = tfckpt_graph_add(graph, read->name, "/NoOp", "NoOp");
    gate->marks = TFCKPT_LOOSE;
    copy_controls(graph, read, gate);
    if (earlier) tfckpt_node_feed(graph, gate, tfckpt_control_of(earlier));
  }
  read->state = gate;
  read->removed = true;
}

void tfckpt_weight_replace(tfckpt_sparsify *work, tfckpt_weight *weight, tfckpt_node *init) {
  tfckpt_node **members = work->members.items;
  for (size_t i = 0; i < weight->reads.count; i++)
    remove_read(work->graph, members[weight->reads.first + i]);
  table made = add_table(work->graph, weight, init);
  for (size_t i = 0; !work->graph->failed && i < weight->gathers.count; i++)
    add_lookup(&made, members[weight->gathers.first + i], !work->how.no_range_check);
}
