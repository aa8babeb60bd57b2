#include "graph/attrs.h"

#include "graph/constant.h"
#include "tensor/strings.h"

#define COLOCATION "_class"
#define LOCATION "loc:@"

/* Of the strings of a Const that is read whole; a short list could repeat a long one. */
enum { MAX_MEAN_BYTES = 256 };

int64_t tfckpt_attr_number(const tfckpt_node *node, const char *name, int64_t otherwise) {
  tfckpt_wire wire = tfckpt_wire_of(tfckpt_attr(node, name));
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);)
    if (field.tag == TFCKPT_TAG(TFCKPT_ATTR_INT, VARINT) ||
        field.tag == TFCKPT_TAG(TFCKPT_ATTR_TYPE, VARINT))
      otherwise = (int64_t)field.value;
  return otherwise;
}

/* An edit starts the node's new fields in the scratch buffer, less some, and then adopts them. */
static tfckpt_buffer *begin_edit(tfckpt_graph *graph, const tfckpt_node *node, uint32_t without,
                                 const char *key) {
  graph->scratch.size = 0;
  tfckpt_put_without(&graph->scratch, node->fields, without, key);
  return &graph->scratch;
}

static void end_edit(tfckpt_graph *graph, tfckpt_node *node) {
  void *copy = tfckpt_arena_copy(&graph->arena, graph->scratch.data, graph->scratch.size, 1);
  if (tfckpt_graph_got(graph, copy)) node->fields = tfckpt_span(copy, graph->scratch.size);
  node->edited = true;
}

static void drop_field(tfckpt_graph *graph, tfckpt_node *node, uint32_t number) {
  if (!tfckpt_field_of(node->fields, number).data) return;
  begin_edit(graph, node, number, NULL);
  end_edit(graph, node);
}

void tfckpt_attr_set(tfckpt_graph *graph, tfckpt_node *node, const char *name, tfckpt_bytes value) {
  if (!value.size && !tfckpt_attr(node, name).data) return;
  tfckpt_buffer *fields = begin_edit(graph, node, TFCKPT_NODE_ATTR, name);
  if (value.size) tfckpt_put_entry(fields, TFCKPT_NODE_ATTR, tfckpt_text(name), value);
  end_edit(graph, node);
}

void tfckpt_attr_set_number(tfckpt_graph *graph, tfckpt_node *node, const char *name, uint32_t arm,
                            uint64_t number) {
  uint8_t value[2 * TFCKPT_MAX_VARINT];
  uint8_t *end = tfckpt_varint_put(tfckpt_varint_put(value, TFCKPT_TAG(arm, VARINT)), number);
  tfckpt_attr_set(graph, node, name, tfckpt_span(value, (size_t)(end - value)));
}

/* Sets an attribute to the fields of a ListValue, and frees them. */
static void set_list(tfckpt_graph *graph, tfckpt_node *node, const char *name,
                     tfckpt_buffer *list) {
  tfckpt_buffer value = {0};
  if (list->size) tfckpt_put_bytes(&value, TFCKPT_ATTR_LIST, tfckpt_buffer_bytes(list));
  tfckpt_attr_set(graph, node, name, tfckpt_buffer_bytes(&value));
  graph->failed |= list->failed || value.failed;
  tfckpt_buffer_free(&value);
  tfckpt_buffer_free(list);
}

void tfckpt_attr_set_dtypes(tfckpt_graph *graph, tfckpt_node *node, const char *name,
                            const uint64_t *dtypes, size_t count) {
  tfckpt_buffer list = {0};
  size_t start = tfckpt_message_begin(&list, TFCKPT_ATTR_TYPE);
  for (size_t i = 0; i < count; i++) tfckpt_put_varint(&list, dtypes[i]);
  tfckpt_message_end(&list, start);
  set_list(graph, node, name, &list);
}

void tfckpt_node_forget_outputs(tfckpt_graph *graph, tfckpt_node *node) {
  tfckpt_attr_set(graph, node, TFCKPT_OUTPUT_SHAPES, (tfckpt_bytes){0});
  drop_field(graph, node, TFCKPT_NODE_FULL_TYPE);
}

void tfckpt_node_clear_device(tfckpt_graph *graph, tfckpt_node *node) {
  drop_field(graph, node, TFCKPT_NODE_DEVICE);
}

void tfckpt_node_recast(tfckpt_graph *graph, tfckpt_node *node, const char *op, bool same_outputs) {
  tfckpt_bytes shapes = tfckpt_attr(node, TFCKPT_OUTPUT_SHAPES);
  drop_field(graph, node, TFCKPT_NODE_ATTR);
  drop_field(graph, node, TFCKPT_NODE_DEVICE);
  drop_field(graph, node, TFCKPT_NODE_FULL_TYPE);
  if (same_outputs) tfckpt_attr_set(graph, node, TFCKPT_OUTPUT_SHAPES, shapes);
  node->op = tfckpt_text(op);
  node->edited = true;
}

static tfckpt_node *colocated(const tfckpt_graph *graph, tfckpt_bytes entry) {
  if (!tfckpt_starts_with(entry, LOCATION)) return NULL;
  size_t skip = strlen(LOCATION);
  return tfckpt_graph_find(graph, tfckpt_span(entry.data + skip, entry.size - skip)).node;
}

static tfckpt_bytes colocation_of(const tfckpt_node *node) {
  return tfckpt_field_of(tfckpt_attr(node, COLOCATION), TFCKPT_ATTR_LIST);
}

void tfckpt_reach_colocated(tfckpt_graph *graph, const tfckpt_node *node, uint16_t mark) {
  TFCKPT_EACH_FIELD(entry, colocation_of(node), TFCKPT_ATTR_STRING) {
    tfckpt_graph_reach(graph, colocated(graph, entry.bytes), mark);
  }
}

void tfckpt_drop_stale_colocation(tfckpt_graph *graph, tfckpt_node *node) {
  tfckpt_buffer list = {0};
  bool stale = false;
  TFCKPT_EACH_FIELD(entry, colocation_of(node), TFCKPT_ATTR_STRING) {
    const tfckpt_node *other = colocated(graph, entry.bytes);
    if (other && other->removed)
      stale = true;
    else
      tfckpt_put_bytes(&list, TFCKPT_ATTR_STRING, entry.bytes);
  }
  if (stale)
    set_list(graph, node, COLOCATION, &list);
  else
    tfckpt_buffer_free(&list);
}

void tfckpt_const_set(tfckpt_graph *graph, tfckpt_node *node, tfckpt_const_value value) {
  tfckpt_node_recast(graph, node, "Const", false);
  tfckpt_attr_set_dtype(graph, node, "dtype", value.dtype);
  node->value = tfckpt_graph_got(graph, tfckpt_arena_copy(&graph->arena, &value, 1, sizeof value));
}

tfckpt_node *tfckpt_const_add_integer(tfckpt_graph *graph, tfckpt_bytes base, const char *suffix,
                                      tfckpt_dtype dtype, size_t rank, int64_t number) {
  static const int64_t ONE = 1;
  tfckpt_node *node = tfckpt_graph_add(graph, base, suffix, "Const");
  /* The low half of an int64 is the int32. */
  void *kept = tfckpt_graph_got(graph, tfckpt_arena_copy(&graph->arena, &number, 1, sizeof number));
  tfckpt_const_set(graph, node,
                   (tfckpt_const_value){.dtype = dtype,
                                        .rank = rank,
                                        .shape = &ONE,
                                        .bytes = tfckpt_span(kept, tfckpt_dtype_size(dtype))});
  return node;
}

tfckpt_status tfckpt_const_expose(tfckpt_stored *stored, const tfckpt_node *node,
                                  tfckpt_error *err) {
  tfckpt_file *file = stored->shards.items[0].file;
  tfckpt_bytes tensor = tfckpt_field_of(tfckpt_attr(node, "value"), TFCKPT_ATTR_TENSOR);
  if (!tensor.data) return tfckpt_fail(err, TFCKPT_CORRUPT, "it has no value");
  uint64_t offset = (uint64_t)((const uint8_t *)tensor.data - file->memory);
  tfckpt_scanner scanner = tfckpt_scanner_of(file, offset, tensor.size, err);
  tfckpt_status st = tfckpt_constant_add(stored, node->name, &scanner, err);
  tfckpt_scanner_close(&scanner);
  return st;
}

static tfckpt_status read_whole(tfckpt_graph *graph, tfckpt_source *source, uint64_t most,
                                tfckpt_elements *out) {
  const tfckpt_tensor *tensor = tfckpt_tensor_at(source, 0);
  TFCKPT_TRY(tfckpt_dtype_check(tensor->dtype, NULL));
  if (tensor->elements > most || tensor->bytes / MAX_MEAN_BYTES > most) return TFCKPT_LIMIT;
  tfckpt_extent box[TFCKPT_MAX_RANK];
  tfckpt_request request = {
      tensor, box, tfckpt_box_of(tensor->rank, tensor->shape, NULL, box),
      tfckpt_arena_alloc(&graph->arena, tensor->elements, tfckpt_dtype_size(tensor->dtype))};
  if (!request.data) return TFCKPT_NO_MEMORY;
  *out = (tfckpt_elements){tensor->dtype, tensor->elements, request.data};
  tfckpt_pass pass;
  tfckpt_error ignored;
  tfckpt_pass_begin(&pass, NULL);
  tfckpt_status st = tfckpt_source_read(source, &request, 1, &pass.first_lane, &ignored);
  if (!st && tfckpt_dtype_is_bytes(tensor->dtype) &&
      !tfckpt_strings_adopt(request.data, request.elements, &graph->arena))
    st = TFCKPT_NO_MEMORY;
  return tfckpt_pass_end(&pass, st, &ignored);
}

const tfckpt_elements *tfckpt_const_elements(tfckpt_graph *graph, tfckpt_node *node,
                                             uint64_t most) {
  static const tfckpt_elements UNREADABLE;
  if (!node->elements && tfckpt_node_is(node, "Const")) {
    tfckpt_file file = tfckpt_memory_file("", node->fields.data, node->fields.size);
    tfckpt_elements *elements = TFCKPT_NEW(&graph->arena, tfckpt_elements, 1);
    tfckpt_stored *stored = NULL;
    tfckpt_status st = elements ? tfckpt_stored_new(TFCKPT_FORMAT_GRAPHDEF, "", NULL, &stored, NULL)
                                : TFCKPT_NO_MEMORY;
    if (!st) st = tfckpt_stored_add_shard(stored, "", &file, NULL);
    if (!st) st = tfckpt_const_expose(stored, node, NULL);
    if (!st) st = tfckpt_source_finish(&stored->source, NULL);
    if (!st) st = read_whole(graph, &stored->source, most, elements);
    if (stored) tfckpt_close(&stored->source);
    graph->failed |= st == TFCKPT_NO_MEMORY;
    node->elements = st ? &UNREADABLE : elements;
  }
  return node->elements && node->elements->data && node->elements->count <= most ? node->elements
                                                                                 : NULL;
}
