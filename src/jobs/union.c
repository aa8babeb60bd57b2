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
} merging;

static bool has_tf2_keys(const tfckpt_source *source) {
  for (size_t i = 0; i < source->entries.count; i++)
    if (strstr(source->entries.items[i].tensor.name, TFCKPT_ATTRIBUTE_MARK)) return true;
  return false;
}

static size_t count_graphs(tfckpt_source *const *sources, size_t count) {
  size_t graphs = 0;
  for (size_t i = 0; i < count; i++) graphs += tfckpt_graph_tensor_of(sources[i]) != NULL;
  return graphs;
}

/* TensorFlow silently passes over a key that the graph lacks. */
static bool may_need_joining(tfckpt_source *const *sources, size_t count) {
  size_t graphs = count_graphs(sources, count);
  for (size_t i = 0; graphs == 1 && i < count; i++)
    if (!tfckpt_graph_tensor_of(sources[i]) && has_tf2_keys(sources[i])) return true;
  return graphs > 1;
}

static tfckpt_status join_input(merging *job, size_t index, tfckpt_error *err) {
  const tfckpt_object_graph *graph = &job->inputs[index].graph;
  if (graph == job->joined || !graph->objects.count) return TFCKPT_OK;
  job->grew = true;
  tfckpt_status st = tfckpt_object_graph_join(job->joined, graph, err);
  if (st != TFCKPT_UNSUPPORTED) return st;
  return tfckpt_context(err, st, "the object graph of %s does not fit those of the other inputs",
                        job->sources[index]->path);
}

static tfckpt_status join_graphs(merging *job, tfckpt_error *err) {
  for (size_t i = 0; i < job->count; i++) {
    input *own = &job->inputs[i];
    const tfckpt_tensor *stored = tfckpt_graph_tensor_of(job->sources[i]);
    if (!stored) continue;
    TFCKPT_TRY(tfckpt_graph_tensor_read(job->sources[i], stored, &own->graph, &own->memory, err));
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

/* A view of a source without its graph or `also`, and with `graph` unless that is NULL. */
static tfckpt_status regraph(tfckpt_source *source, const tfckpt_tensor *also,
                             const tfckpt_object_graph *graph, tfckpt_source **out,
                             tfckpt_error *err) {
  tfckpt_source *view;
  TFCKPT_TRY(tfckpt_view_new(source, &view, err));
  const tfckpt_tensor *old = tfckpt_graph_tensor_of(source);
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(source, i);
    if (tensor != old && tensor != also) st = tfckpt_view_add(view, source, tensor, NULL, err);
  }
  if (!st && graph) st = tfckpt_graph_tensor_add(view, graph, err);
  if (!st) st = tfckpt_source_finish(view, err);
  return tfckpt_source_hand_over(view, st, out);
}

/* The last input carries the graph, since TensorFlow stores it last. */
static tfckpt_status unite_under_graph(const merging *job, tfckpt_source **out, tfckpt_error *err) {
  tfckpt_source **views = calloc(job->count, sizeof(tfckpt_source *));
  if (!views) return tfckpt_no_memory(err);
  tfckpt_status st = TFCKPT_OK;
  bool has_counter = false;
  for (size_t i = 0; !st && i < job->count; i++) {
    const tfckpt_tensor *counter = tfckpt_lookup(job->sources[i], tfckpt_text(SAVE_COUNTER));
    st = regraph(job->sources[i], has_counter ? counter : NULL,
                 i + 1 == job->count ? job->joined : NULL, &views[i], err);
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
  /* A lone graph that is damaged is reported, or rebuilt, along with any other damage. */
  bool damaged = st == TFCKPT_CORRUPT || st == TFCKPT_NOT_FOUND;
  if (st ? damaged && count_graphs(sources, count) == 1 : !job.grew)
    st = tfckpt_view_union(sources, count, out, err);
  else if (!st)
    st = unite_under_graph(&job, out, err);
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
