/* From nodes to a binary file. All that is small is gathered in a frame; what is large is spliced
 * in from where it lies, in memory or in the checkpoint. */
#include "codec/tensor_proto.h"
#include "graph/encoding.h"
#include "graph/graph.h"

#define SPLICE_FROM (64 * TFCKPT_KIB)

typedef struct insert {
  size_t at; /* in the frame */
  tfckpt_bytes bytes;
  tfckpt_payload *payload; /* in place of the bytes */
} insert;

typedef struct writer {
  tfckpt_buffer head, frame, node, tensor;
  TFCKPT_VECTOR(insert) inserts;
  uint64_t inserted;
  TFCKPT_VECTOR(tfckpt_payload) payloads;
  size_t payloads_placed;
} writer;

static uint64_t size_so_far(const writer *out) {
  return out->head.size + out->frame.size + out->inserted;
}

static void put_contents(writer *out, tfckpt_bytes bytes, tfckpt_payload *payload) {
  if (!payload && bytes.size < SPLICE_FROM) {
    tfckpt_buffer_append(&out->frame, bytes.data, bytes.size);
    return;
  }
  out->frame.failed |= !TFCKPT_PUSH(&out->inserts, (insert){out->frame.size, bytes, payload});
  out->inserted += bytes.size;
}

static void put_input(tfckpt_buffer *out, tfckpt_edge edge) {
  size_t start = tfckpt_message_begin(out, TFCKPT_NODE_INPUT);
  if (edge.port == TFCKPT_CONTROL) tfckpt_buffer_put(out, '^');
  tfckpt_buffer_append(out, edge.node->name.data, edge.node->name.size);
  if (edge.port > 0) tfckpt_buffer_printf(out, ":%" PRId32, edge.port);
  tfckpt_message_end(out, start);
}

static void put_fields(tfckpt_buffer *out, const tfckpt_node *node) {
  tfckpt_put_bytes(out, TFCKPT_NODE_NAME, node->name);
  tfckpt_put_bytes(out, TFCKPT_NODE_OP, node->op);
  for (uint32_t i = 0; i < node->input_count && out->size <= TFCKPT_MAX_GRAPH_BYTES; i++)
    put_input(out, node->inputs[i]);
  tfckpt_wire wire = tfckpt_wire_of(node->fields);
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);)
    if (field.tag >> 3 > TFCKPT_NODE_INPUT || (field.tag & 7) != TFCKPT_WIRE_BYTES)
      tfckpt_buffer_append(out, field.whole.data, field.whole.size);
}

/* The attribute `value`, up to its elements, which take `size` and end the node. */
static void put_value_head(writer *out, const tfckpt_const_value *value, uint64_t size) {
  tfckpt_bytes key = tfckpt_text("value");
  out->tensor.size = 0;
  tfckpt_put_number(&out->tensor, TFCKPT_TENSOR_DTYPE, value->dtype);
  tfckpt_put_shape(&out->tensor, TFCKPT_TENSOR_SHAPE, value->rank, value->shape);
  if (size && value->dtype != TFCKPT_STRING)
    tfckpt_put_length(&out->tensor, TFCKPT_TENSOR_CONTENT, size);
  uint64_t tensor = out->tensor.size + size, attr = tfckpt_field_size(TFCKPT_ATTR_TENSOR, tensor);
  tfckpt_put_length(
      &out->node, TFCKPT_NODE_ATTR,
      tfckpt_field_size(TFCKPT_ENTRY_KEY, key.size) + tfckpt_field_size(TFCKPT_ENTRY_VALUE, attr));
  tfckpt_put_bytes(&out->node, TFCKPT_ENTRY_KEY, key);
  tfckpt_put_length(&out->node, TFCKPT_ENTRY_VALUE, attr);
  tfckpt_put_length(&out->node, TFCKPT_ATTR_TENSOR, tensor);
  tfckpt_buffer_append(&out->node, out->tensor.data, out->tensor.size);
}

static void put_node(writer *out, const tfckpt_node *node) {
  const tfckpt_const_value *value = node->value;
  tfckpt_bytes rest = node->edited ? (tfckpt_bytes){0} : node->fields;
  tfckpt_payload *payload = NULL;
  out->node.size = 0;
  if (node->edited) put_fields(&out->node, node);
  if (value) {
    if (value->tensor) payload = &out->payloads.items[out->payloads_placed++];
    rest = payload ? tfckpt_span(NULL, payload->size) : value->bytes;
    put_value_head(out, value, rest.size);
  }
  tfckpt_put_length(&out->frame, TFCKPT_NODE_FIELD, out->node.size + rest.size);
  tfckpt_buffer_append(&out->frame, out->node.data, out->node.size);
  put_contents(out, rest, payload);
}

/* Puts the MetaGraphDef and the SavedModel around the GraphDef, in TensorFlow's order. */
static void wrap(writer *out, const tfckpt_graph *graph) {
  tfckpt_bytes meta = tfckpt_buffer_bytes(&graph->meta);
  uint64_t graph_size = size_so_far(out);
  tfckpt_buffer *opening = &out->node;
  opening->size = 0;
  TFCKPT_EACH_FIELD(info, meta, TFCKPT_META_INFO) {
    tfckpt_put_bytes(opening, TFCKPT_META_INFO, info.bytes);
  }
  tfckpt_put_length(opening, TFCKPT_INNER_GRAPH_FIELD, graph_size);
  tfckpt_put_without(&out->frame, meta, TFCKPT_META_INFO, NULL);
  if (graph->kind == TFCKPT_SAVED_MODEL) {
    uint64_t meta_size = opening->size + size_so_far(out);
    tfckpt_buffer_append(&out->head, graph->model.data, graph->model.size);
    tfckpt_put_length(&out->head, TFCKPT_INNER_GRAPH_FIELD, meta_size);
  }
  tfckpt_buffer_append(&out->head, opening->data, opening->size);
}

static tfckpt_status measure_values(writer *out, const tfckpt_graph *graph, tfckpt_sink *sink,
                                    tfckpt_error *err) {
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tfckpt_const_value *value = graph->nodes.items[i]->value;
    if (!value || !value->tensor || graph->nodes.items[i]->removed) continue;
    const tfckpt_encoder *encoder =
        value->dtype == TFCKPT_STRING ? &tfckpt_string_list_encoder : NULL;
    if (!TFCKPT_PUSH(
            &out->payloads,
            (tfckpt_payload){.tensor = value->tensor, .slice = value->slice, .encoder = encoder}))
      return tfckpt_no_memory(err);
  }
  return out->payloads.count
             ? tfckpt_sink_measure(sink, out->payloads.items, out->payloads.count, err)
             : TFCKPT_OK;
}

static tfckpt_status lay_out(writer *out, const tfckpt_graph *graph, tfckpt_error *err) {
  for (size_t i = 0; i < graph->nodes.count && size_so_far(out) <= TFCKPT_MAX_GRAPH_BYTES; i++)
    if (!graph->nodes.items[i]->removed) put_node(out, graph->nodes.items[i]);
  put_contents(out, tfckpt_buffer_bytes(&graph->beside_nodes), NULL);
  if (graph->kind != TFCKPT_GRAPH_DEF) wrap(out, graph);
  if (out->head.failed || out->frame.failed || out->node.failed || out->tensor.failed)
    return tfckpt_no_memory(err);
  if (size_so_far(out) <= TFCKPT_MAX_GRAPH_BYTES) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_LIMIT,
                     "the new graph would take more than 2 GiB, which TensorFlow cannot read");
}

static tfckpt_status append(tfckpt_output *output, uint64_t *offset, tfckpt_bytes bytes,
                            tfckpt_error *err) {
  *offset += bytes.size;
  return tfckpt_output_write(output, *offset - bytes.size, bytes.data, bytes.size, err);
}

static tfckpt_status emit(writer *out, tfckpt_sink *sink, tfckpt_output *output,
                          tfckpt_error *err) {
  const char *frame = out->frame.data;
  uint64_t offset = 0;
  size_t done = 0;
  TFCKPT_TRY(tfckpt_output_resize(output, size_so_far(out), err));
  TFCKPT_TRY(append(output, &offset, tfckpt_buffer_bytes(&out->head), err));
  for (size_t i = 0; i < out->inserts.count; done = out->inserts.items[i++].at) {
    const insert *next = &out->inserts.items[i];
    tfckpt_bytes lead = tfckpt_span(frame + done, next->at - done);
    if (next->payload) {
      next->payload->output = output;
      next->payload->lead = lead;
      next->payload->offset = offset + lead.size;
      offset += lead.size + next->payload->size;
    } else {
      TFCKPT_TRY(append(output, &offset, lead, err));
      TFCKPT_TRY(append(output, &offset, next->bytes, err));
    }
  }
  TFCKPT_TRY(append(output, &offset, tfckpt_span(frame + done, out->frame.size - done), err));
  if (!out->payloads.count) return TFCKPT_OK;
  return tfckpt_sink_put(sink, out->payloads.items, out->payloads.count, TFCKPT_CRC_NONE, err);
}

tfckpt_status tfckpt_graph_write(const tfckpt_graph *graph, tfckpt_sink *sink,
                                 tfckpt_output *output, uint64_t *size, tfckpt_error *err) {
  writer out = {0};
  tfckpt_status st = tfckpt_graph_check(graph, err);
  if (!st) st = measure_values(&out, graph, sink, err);
  if (!st) st = lay_out(&out, graph, err);
  if (!st && output) st = emit(&out, sink, output, err);
  *size = size_so_far(&out);
  tfckpt_buffer_free(&out.head);
  tfckpt_buffer_free(&out.frame);
  tfckpt_buffer_free(&out.node);
  tfckpt_buffer_free(&out.tensor);
  free(out.inserts.items);
  free(out.payloads.items);
  return st;
}
