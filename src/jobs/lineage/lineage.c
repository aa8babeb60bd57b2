#include "jobs/lineage/lineage.h"

#include "jobs/graph_tensor.h"

static tfckpt_status read_graph(tfckpt_lineage *lineage, tfckpt_error *err) {
  tfckpt_status st = tfckpt_graph_tensor_read(lineage->source, lineage->graph_tensor,
                                              &lineage->graph, &lineage->graph_memory, err);
  if (!st) st = tfckpt_object_graph_find_optimizers(&lineage->graph, err);
  if (st) tfckpt_object_graph_free(&lineage->graph);
  return st;
}

/* The tensor that holds the value of a variable, or NULL. */
static const tfckpt_tensor *value_of(const tfckpt_lineage *lineage, uint32_t id) {
  const tfckpt_object *object = &lineage->graph.objects.items[id];
  if (object->attribute_count != 1) return NULL;
  return tfckpt_lookup(lineage->source,
                       lineage->graph.attributes.items[object->first_attribute].key);
}

static void tie_by_graph(const tfckpt_lineage *lineage, tfckpt_tie *tie) {
  const tfckpt_object_graph *graph = &lineage->graph;
  const tfckpt_object *object =
      &graph->objects.items[graph->attributes.items[tie->attribute].object];
  if (object->state) tie->purpose = TFCKPT_OPTIMIZER_STATE;
  if (object->slot == TFCKPT_NONE) return;
  const tfckpt_object_slot *slot = &graph->slots.items[object->slot];
  /* A slot of a slot is tied to nothing, which keeps ties from forming chains. */
  if (graph->objects.items[slot->variable].slot == TFCKPT_NONE)
    tie->variable = value_of(lineage, slot->variable);
  tie->average = tfckpt_bytes_equal(slot->name, tfckpt_text("average"));
}

/* Maps the name that each weight has in the program to its tensor, or to SIZE_MAX if it is shared.
 */
static bool index_full_names(const tfckpt_lineage *lineage, tfckpt_map *weights) {
  for (size_t i = 0; i < lineage->source->entries.count; i++) {
    const tfckpt_tie *tie = &lineage->ties[i];
    if (tie->purpose != TFCKPT_WEIGHT || tie->attribute == TFCKPT_NONE) continue;
    tfckpt_bytes name = lineage->graph.attributes.items[tie->attribute].full_name;
    if (!name.size) continue;
    size_t *known = tfckpt_map_insert(weights, name, i);
    if (!known) return false;
    if (*known != i) *known = SIZE_MAX;
  }
  return true;
}

/* Keras 2 calls an average "OPTIMIZER/average/VARIABLE", or "average/VARIABLE" if a wrapper built
 * the optimizer. */
static bool take_average_scope(tfckpt_bytes *name) {
  tfckpt_bytes optimizer;
  if (!tfckpt_starts_with(*name, "average/"))
    return tfckpt_key_split(*name, "/average/", &optimizer, name);
  tfckpt_path_take(name);
  return true;
}

/* Keras 3 lists weights and averages in one order. Keras 2 lists no weights, so names must do. */
static void tie_keras_average(tfckpt_lineage *lineage, const tfckpt_object_edge *edge,
                              uint32_t trained, const tfckpt_map *weights) {
  const tfckpt_object_graph *graph = &lineage->graph;
  const tfckpt_tensor *average = value_of(lineage, edge->to);
  if (!average) return;
  tfckpt_tie *tie = &lineage->ties[tfckpt_index_of(lineage->source, average)];
  if (tie->purpose != TFCKPT_OPTIMIZER_STATE || tie->attribute == TFCKPT_NONE) return;
  tie->average = true;
  tfckpt_bytes name = graph->attributes.items[tie->attribute].full_name;
  if (trained != TFCKPT_NONE) {
    uint32_t twin = tfckpt_object_graph_find(graph, trained, edge->name);
    if (twin != TFCKPT_NONE) tie->variable = value_of(lineage, graph->edges.items[twin].to);
  } else if (take_average_scope(&name)) {
    const size_t *index = tfckpt_map_find(weights, name);
    if (index) tie->variable = tfckpt_tensor_at(lineage->source, *index);
  }
}

static tfckpt_status tie_keras_averages(tfckpt_lineage *lineage, tfckpt_map *weights,
                                        tfckpt_error *err) {
  tfckpt_object_graph *graph = &lineage->graph;
  bool *done = NULL;
  for (uint32_t id = 0; id < graph->objects.count; id++) {
    if (!graph->objects.items[id].optimizer) continue;
    uint32_t averages = tfckpt_object_graph_child(graph, id, TFCKPT_KERAS_AVERAGES);
    if (averages == TFCKPT_NONE || (done && done[averages])) continue;
    if (!done && (!(done = TFCKPT_NEW(&graph->arena, bool, graph->objects.count)) ||
                  !index_full_names(lineage, weights)))
      return tfckpt_no_memory(err);
    done[averages] = true;
    TFCKPT_TRY(tfckpt_object_graph_index(graph, err));
    uint32_t trained = tfckpt_object_graph_child(graph, id, TFCKPT_KERAS_WEIGHTS);
    TFCKPT_EACH_EDGE(edge, graph, averages) {
      tie_keras_average(lineage, edge, trained, weights);
    }
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_lineage_trace(tfckpt_lineage *lineage, tfckpt_source *source,
                                   tfckpt_error *err) {
  *lineage = (tfckpt_lineage){.source = source};
  if (!(lineage->ties = calloc(source->entries.count + 1, sizeof *lineage->ties)))
    return tfckpt_no_memory(err);
  TFCKPT_TRY(tfckpt_pieces_join(&lineage->pieces, source, err));
  lineage->graph_tensor = tfckpt_graph_tensor_of(source);
  if (lineage->graph_tensor && read_graph(lineage, &lineage->graph_fault) == TFCKPT_NO_MEMORY)
    return tfckpt_no_memory(err);
  for (size_t i = 0; i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(source, i);
    tfckpt_tie *tie = &lineage->ties[i];
    tie->attribute = TFCKPT_NONE;
    tie->whole = tfckpt_pieces_whole(&lineage->pieces, i);
    if (tensor == lineage->graph_tensor) {
      tie->purpose = TFCKPT_OBJECT_GRAPH;
      continue;
    }
    if (lineage->graph.attributes.items)
      tie->attribute = tfckpt_object_graph_attribute(&lineage->graph, tfckpt_name_of(tensor));
    if (tie->attribute == TFCKPT_NONE)
      tfckpt_tie_by_name(source, tensor, tie);
    else
      tie_by_graph(lineage, tie);
  }
  tfckpt_map weights = {0};
  tfckpt_status st = tie_keras_averages(lineage, &weights, err);
  tfckpt_map_free(&weights);
  return st;
}

void tfckpt_lineage_free(tfckpt_lineage *lineage) {
  tfckpt_object_graph_free(&lineage->graph);
  tfckpt_memory_release(lineage->graph_memory);
  tfckpt_close(lineage->pieces.joined);
  free(lineage->ties);
}

tfckpt_status tfckpt_classify(tfckpt_source *source, tfckpt_purpose *purposes, tfckpt_error *err) {
  tfckpt_lineage lineage;
  tfckpt_status st = tfckpt_lineage_trace(&lineage, source, err);
  if (!st) st = tfckpt_lineage_consult_meta(&lineage, err);
  for (size_t i = 0; !st && i < source->entries.count; i++) purposes[i] = lineage.ties[i].purpose;
  tfckpt_lineage_free(&lineage);
  return st;
}
