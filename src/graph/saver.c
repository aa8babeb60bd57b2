#include "graph/saver.h"

#include "graph/attrs.h"

enum { KEYS_INPUT = 1, SPECS_INPUT = 2 };

static const tfckpt_saver_op OPS[] = {
    {"RestoreV2", true, true, "dtypes"}, {"SaveV2", false, true, "dtypes"},
    {"RestoreSlice", true, true, NULL},  {"SaveSlices", false, true, "T"},
    {"Restore", true, false, NULL},      {"Save", false, false, "T"}};

const tfckpt_saver_op *tfckpt_saver_op_of(const tfckpt_node *node) {
  if (!tfckpt_starts_with(node->op, "Restore") && !tfckpt_starts_with(node->op, "Save"))
    return NULL;
  for (const tfckpt_saver_op *op = OPS; op < OPS + TFCKPT_COUNT(OPS); op++)
    if (tfckpt_node_is(node, op->op))
      return node->data_count >= tfckpt_saver_first_tensor(op) ? op : NULL;
  return NULL;
}

static const tfckpt_elements *strings_of(tfckpt_graph *graph, tfckpt_node *node, uint64_t most) {
  const tfckpt_elements *list = tfckpt_const_elements(graph, node, most);
  return list && list->dtype == TFCKPT_STRING ? list : NULL;
}

bool tfckpt_saver_entries_of(tfckpt_graph *graph, const tfckpt_node *node,
                             tfckpt_saver_entries *out) {
  const tfckpt_saver_op *op = tfckpt_saver_op_of(node);
  if (!op) return false;
  /* Each entry is an edge of the op or a field of the list, which bounds a list in short form. */
  tfckpt_node *holder = node->inputs[KEYS_INPUT].node;
  const tfckpt_elements *keys =
      strings_of(graph, holder, holder->fields.size + node->input_count + node->use_count);
  if (!keys) return false;
  *out = (tfckpt_saver_entries){keys->data, NULL, keys->count};
  if (!op->has_specs) return true;
  const tfckpt_elements *specs = strings_of(graph, node->inputs[SPECS_INPUT].node, keys->count);
  if (specs) out->specs = specs->data;
  return specs && specs->count == keys->count;
}

static void keep_strings(tfckpt_graph *graph, tfckpt_node *node, uint32_t input,
                         const tfckpt_bytes *strings, size_t count, const bool *kept) {
  tfckpt_node *list = node->inputs[input].node;
  if (list->use_count > 1) {
    list = tfckpt_graph_add(graph, node->name,
                            input == KEYS_INPUT ? "/tensor_names" : "/shape_and_slices", "Const");
    node->inputs[input] = tfckpt_output_of(list);
  }
  tfckpt_elements *left = TFCKPT_NEW(&graph->arena, tfckpt_elements, 1);
  tfckpt_bytes *items = TFCKPT_NEW(&graph->arena, tfckpt_bytes, count);
  int64_t *shape = TFCKPT_NEW(&graph->arena, int64_t, 1);
  if (!left || !items || !shape) {
    graph->failed = true;
    return;
  }
  for (size_t i = 0; i < count; i++)
    if (kept[i]) items[(*shape)++] = strings[i];
  *left = (tfckpt_elements){TFCKPT_STRING, (size_t)*shape, items};
  list->elements = left;

  const tfckpt_encoder *encoder = &tfckpt_string_list_encoder;
  uint64_t size = encoder->measure(TFCKPT_STRING, items, left->count);
  uint8_t *fields = tfckpt_graph_got(graph, tfckpt_arena_alloc(&graph->arena, size, 1));
  if (fields) encoder->encode(TFCKPT_STRING, items, left->count, fields);
  tfckpt_const_set(
      graph, list,
      (tfckpt_const_value){
          .dtype = TFCKPT_STRING, .rank = 1, .shape = shape, .bytes = tfckpt_span(fields, size)});
}

static void keep_dtypes(tfckpt_graph *graph, tfckpt_node *node, const char *attr, size_t count,
                        const bool *kept) {
  tfckpt_buffer list = {0};
  tfckpt_numbers_of(tfckpt_field_of(tfckpt_attr(node, attr), TFCKPT_ATTR_LIST), TFCKPT_ATTR_TYPE,
                    &list);
  uint64_t *dtypes = (uint64_t *)list.data;
  size_t left = 0;
  for (size_t i = 0; i < TFCKPT_MIN(count, list.size / sizeof *dtypes); i++)
    if (kept[i]) dtypes[left++] = dtypes[i];
  if (list.size) tfckpt_attr_set_dtypes(graph, node, attr, dtypes, left);
  graph->failed |= list.failed;
  tfckpt_buffer_free(&list);
}

static void renumber_outputs(tfckpt_graph *graph, const tfckpt_node *node, size_t count,
                             const bool *kept) {
  int32_t *ports = tfckpt_graph_got(graph, TFCKPT_NEW(&graph->arena, int32_t, count + 1));
  if (!ports) return;
  for (size_t i = 0; i < count; i++) ports[i + 1] = ports[i] + kept[i];
  for (const tfckpt_use *use = node->uses; use < node->uses + node->use_count; use++) {
    int32_t *port = &use->node->inputs[use->input].port;
    if (*port == TFCKPT_CONTROL || (size_t)*port >= count || ports[*port] == *port) continue;
    *port = ports[*port];
    use->node->edited = true;
  }
}

void tfckpt_saver_keep(tfckpt_graph *graph, tfckpt_node *node, const tfckpt_saver_entries *entries,
                       const bool *kept) {
  const tfckpt_saver_op *op = tfckpt_saver_op_of(node);
  if (!op->dtypes) return;
  keep_strings(graph, node, KEYS_INPUT, entries->keys, entries->count, kept);
  if (entries->specs) keep_strings(graph, node, SPECS_INPUT, entries->specs, entries->count, kept);
  keep_dtypes(graph, node, op->dtypes, entries->count, kept);
  tfckpt_node_forget_outputs(graph, node);
  if (op->restores) renumber_outputs(graph, node, entries->count, kept);
  node->edited = true;
}
