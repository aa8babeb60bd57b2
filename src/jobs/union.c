/* Merging sources, which may be the parts of a job, or TF2 checkpoints with a graph each. */
#include "views/union.h"

#include "graph/object_graph_join.h"
#include "jobs/aggregate/aggregate.h"
#include "jobs/graph_tensor.h"
#include "source/view.h"

/* Each call of tf.train.Checkpoint.save stores one, so it is no clash. */
#define SAVE_COUNTER "save_counter" TFCKPT_ATTRIBUTE_MARK "VARIABLE_VALUE"

typedef struct input {
  tfckpt_object_graph graph;
  tfckpt_memory *memory;
} input;

typedef struct merging {
  tfckpt_source *const *sources;
  size_t count;
  input *inputs;
  tfckpt_object_graph *joined; /* the first that was stored */
  bool grew;
  const input *damaged; /* one whose graph cannot be read */
} merging;

static bool has_tf2_keys(const tfckpt_source *source) {
  for (size_t i = 0; i < source->entries.count; i++)
    if (strstr(source->entries.items[i].tensor.name, TFCKPT_ATTRIBUTE_MARK)) return true;
  return false;
}

/* TensorFlow silently passes over a key that the graph lacks. */
static bool may_need_joining(tfckpt_source *const *sources, size_t count) {
  size_t graphs = 0;
  for (size_t i = 0; i < count; i++) graphs += tfckpt_graph_tensor_of(sources[i]) != NULL;
  for (size_t i = 0; graphs == 1 && i < count; i++)
    if (!tfckpt_graph_tensor_of(sources[i]) && has_tf2_keys(sources[i])) return true;
  return graphs > 1;
}

static tfckpt_status join_input(merging *job, size_t index, tfckpt_error *err) {
  tfckpt_object_graph *graph = &job->inputs[index].graph;
  TFCKPT_TRY(tfckpt_object_graph_prepare_join(graph, err));
  if (graph == job->joined || !graph->objects.count) return TFCKPT_OK;
  job->grew = true;
  tfckpt_status st = tfckpt_object_graph_join(job->joined, graph, err);
  if (st != TFCKPT_UNSUPPORTED) return st;
  tfckpt_error_prefix(err, "the object graph of %s does not fit those of the other inputs",
                      job->sources[index]->path);
  tfckpt_error_append(
      err, "; to go by keys alone, first convert one with --exclude " TFCKPT_OBJECT_GRAPH_KEY);
  return st;
}

static tfckpt_status join_graphs(merging *job, tfckpt_error *err) {
  for (size_t i = 0; i < job->count; i++) {
    input *own = &job->inputs[i];
    const tfckpt_tensor *stored = tfckpt_graph_tensor_of(job->sources[i]);
    if (!stored) continue;
    tfckpt_status st =
        tfckpt_graph_tensor_read(job->sources[i], stored, &own->graph, &own->memory, err);
    if ((st == TFCKPT_CORRUPT || st == TFCKPT_NOT_FOUND) && !own->memory) job->damaged = own;
    TFCKPT_TRY(st);
    if (!job->joined) job->joined = &own->graph;
    TFCKPT_TRY(join_input(job, i, err));
  }
  for (size_t i = 0; i < job->count; i++) {
    if (tfckpt_graph_tensor_of(job->sources[i])) continue;
    TFCKPT_TRY(tfckpt_graph_from_keys(job->sources[i], job->joined, &job->inputs[i].graph, err));
    TFCKPT_TRY(join_input(job, i, err));
  }
  tfckpt_object_graph_group_slots(job->joined);
  return TFCKPT_OK;
}

/* A view of a source without two tensors, and with a graph. Each of them may be NULL. */
static tfckpt_status regraph(tfckpt_source *source, const tfckpt_tensor *one,
                             const tfckpt_tensor *other, const tfckpt_object_graph *graph,
                             tfckpt_source **out, tfckpt_error *err) {
  tfckpt_source *view;
  TFCKPT_TRY(tfckpt_view_new(source, &view, err));
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(source, i);
    if (tensor != one && tensor != other) st = tfckpt_view_add(view, source, tensor, NULL, err);
  }
  if (!st && graph) st = tfckpt_graph_tensor_add(view, graph, err);
  if (!st) st = tfckpt_source_finish(view, err);
  return tfckpt_source_hand_over(view, st, out);
}

/* The last input carries the graph, since TensorFlow stores it last. A damaged graph stands in for
 * it, to be reported or rebuilt along with any other damage. */
static tfckpt_status unite_under_graph(const merging *job, tfckpt_source **out, tfckpt_error *err) {
  tfckpt_source **views = calloc(job->count, sizeof(tfckpt_source *));
  if (!views) return tfckpt_no_memory(err);
  tfckpt_status st = TFCKPT_OK;
  bool has_counter = false;
  for (size_t i = 0; !st && i < job->count; i++) {
    tfckpt_source *source = job->sources[i];
    const tfckpt_tensor *counter = tfckpt_lookup(source, tfckpt_text(SAVE_COUNTER));
    st = regraph(source, job->damaged == &job->inputs[i] ? NULL : tfckpt_graph_tensor_of(source),
                 has_counter ? counter : NULL,
                 i + 1 == job->count && !job->damaged ? job->joined : NULL, &views[i], err);
    has_counter |= counter != NULL;
  }
  if (!st) st = tfckpt_view_union(views, job->count, out, err);
  for (size_t i = 0; i < job->count; i++) tfckpt_close(views[i]);
  free(views);
  return st;
}

static tfckpt_status unite_tf2(tfckpt_source *const *sources, size_t count, tfckpt_source **out,
                               tfckpt_error *err) {
  merging job = {.sources = sources, .count = count, .inputs = calloc(count, sizeof *job.inputs)};
  if (!job.inputs) return tfckpt_no_memory(err);
  tfckpt_status st = join_graphs(&job, err);
  if (job.damaged || (!st && job.grew))
    st = unite_under_graph(&job, out, err);
  else if (!st)
    st = tfckpt_view_union(sources, count, out, err);
  for (size_t i = 0; i < count; i++) {
    tfckpt_object_graph_free(&job.inputs[i].graph);
    tfckpt_memory_release(job.inputs[i].memory);
  }
  free(job.inputs);
  return st;
}

tfckpt_status tfckpt_union(tfckpt_source *const *sources, size_t count, tfckpt_source **out,
                           tfckpt_error *err) {
  if (!count) return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "there is nothing to merge");
  tfckpt_manifest job;
  TFCKPT_TRY(tfckpt_parts_check(sources, count, &job, err));
  if (job.kind == TFCKPT_PART_OF_AGGREGATE) return tfckpt_aggregate_join(sources, &job, out, err);
  if (!job.count && may_need_joining(sources, count)) return unite_tf2(sources, count, out, err);
  TFCKPT_TRY(tfckpt_view_union(sources, count, out, err));
  if (job.count) (*out)->unjoined = NULL;
  return TFCKPT_OK;
}
