#include "jobs/graph_tensor.h"

#include "graph/object_graph_infer.h"
#include "source/view.h"
#include "views/keyed.h"

const tfckpt_tensor *tfckpt_graph_tensor_of(const tfckpt_source *source) {
  const tfckpt_tensor *tensor = tfckpt_lookup(source, tfckpt_text(TFCKPT_OBJECT_GRAPH_KEY));
  return tensor && tensor->dtype == TFCKPT_STRING && !tensor->rank ? tensor : NULL;
}

tfckpt_status tfckpt_graph_tensor_read(tfckpt_source *source, const tfckpt_tensor *tensor,
                                       tfckpt_object_graph *graph, tfckpt_memory **memory,
                                       tfckpt_error *err) {
  tfckpt_array array = {.tensor = tensor};
  tfckpt_status st;
  if (tensor->bytes > TFCKPT_OBJECT_GRAPH_MAX_BYTES) {
    st = tfckpt_fail(err, TFCKPT_LIMIT, "it is larger than %" PRIu64 " bytes",
                     TFCKPT_OBJECT_GRAPH_MAX_BYTES);
  } else {
    TFCKPT_TRY(tfckpt_load(source, &array, 1, NULL, err));
    *memory = array.memory;
    st = tfckpt_object_graph_parse(graph, *(const tfckpt_bytes *)array.data, err);
  }
  return tfckpt_context(err, st, "%s: the object graph", source->path);
}

tfckpt_status tfckpt_graph_from_keys(const tfckpt_source *source, const tfckpt_object_graph *known,
                                     tfckpt_object_graph *out, tfckpt_error *err) {
  for (size_t i = 0; i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(source, i);
    tfckpt_bytes name = tfckpt_name_of(tensor);
    tfckpt_keyed table = tfckpt_keyed_of(source, tensor);
    if (tensor != table.keys &&
        (!known || tfckpt_object_graph_attribute(known, name) == TFCKPT_NONE))
      TFCKPT_TRY(tfckpt_object_graph_infer(out, table.keys ? table.name : name, err));
  }
  tfckpt_object_graph_group_slots(out);
  return TFCKPT_OK;
}

static bool describes(tfckpt_object_graph *graph, const tfckpt_source *source, bool exactly) {
  size_t used = 0;
  for (size_t i = 0; i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(source, i);
    uint32_t index = tfckpt_object_graph_attribute(graph, tfckpt_name_of(tensor));
    if (index == TFCKPT_NONE && strstr(tensor->name, TFCKPT_ATTRIBUTE_MARK)) return false;
    if (index == TFCKPT_NONE) continue;
    used += !graph->attributes.items[index].dropped; /* as a mark, since a table comes twice */
    graph->attributes.items[index].dropped = true;
  }
  return !exactly || used == graph->attributes.count;
}

tfckpt_status tfckpt_graph_tensor_fits(tfckpt_source *other, const tfckpt_tensor *tensor,
                                       const tfckpt_source *source, bool exactly, bool *fits,
                                       tfckpt_error *err) {
  tfckpt_object_graph graph = {0};
  tfckpt_memory *memory = NULL;
  tfckpt_status st = tfckpt_graph_tensor_read(other, tensor, &graph, &memory, err);
  *fits = !st && describes(&graph, source, exactly);
  tfckpt_object_graph_free(&graph);
  tfckpt_memory_release(memory);
  return st == TFCKPT_CORRUPT ? TFCKPT_OK : st;
}

tfckpt_status tfckpt_graph_tensor_add(tfckpt_source *view, const tfckpt_object_graph *graph,
                                      tfckpt_error *err) {
  tfckpt_buffer bytes = {0};
  tfckpt_status st = tfckpt_object_graph_write(graph, &bytes, err);
  tfckpt_bytes value = {tfckpt_arena_string(&view->arena, tfckpt_buffer_bytes(&bytes)), bytes.size};
  tfckpt_buffer_free(&bytes);
  if (st) return st;
  tfckpt_input input = {.name = TFCKPT_OBJECT_GRAPH_KEY,
                        .dtype = TFCKPT_STRING,
                        .data = tfckpt_arena_copy(&view->arena, &value, 1, sizeof value)};
  if (!value.data || !input.data) return tfckpt_no_memory(err);
  return tfckpt_view_add_array(view, &input, NULL, err);
}
