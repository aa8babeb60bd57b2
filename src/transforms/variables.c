/* The evidence, best first: the edge from a restore op; the variable's slice in a collection; its
 * name. While they are being tied, the `state` of each variable's node is its tfckpt_variable. */
#include "transforms/variables.h"

#include "codec/tensor_proto.h"
#include "graph/saver.h"

#define AMBIGUOUS SIZE_MAX

/* An output of a restore op that is assigned to a variable. */
typedef struct claim {
  tfckpt_node *variable;
  size_t entry;
} claim;

typedef struct tying {
  tfckpt_rewrite *job;
  TFCKPT_VECTOR(claim) claims; /* of the op at hand */
  tfckpt_map claimed_keys;
} tying;

static void trace_use(tying *work, tfckpt_use use, size_t entry) {
  tfckpt_graph *graph = &work->job->graph;
  if (tfckpt_use_is_control(use)) return;
  if (use.input == 0 && tfckpt_node_is(use.node, "Identity"))
    tfckpt_graph_reach(graph, use.node, TFCKPT_TRACED);
  if (use.input == 1 &&
      (tfckpt_node_is(use.node, "Assign") || tfckpt_node_is(use.node, "AssignVariableOp")))
    graph->failed |= !TFCKPT_PUSH(&work->claims, (claim){use.node->inputs[0].node, entry});
}

static void find_claims(tying *work, const tfckpt_node *restore, size_t entries) {
  work->claims.count = 0;
  for (const tfckpt_use *use = restore->uses; use < restore->uses + restore->use_count; use++) {
    size_t entry = (size_t)use->node->inputs[use->input].port;
    if (entry < entries) trace_use(work, *use, entry);
    for (const tfckpt_node *copy; (copy = tfckpt_graph_next(&work->job->graph));)
      for (uint32_t i = 0; i < copy->use_count; i++) trace_use(work, copy->uses[i], entry);
  }
}

/* Where several variables claim one output, their names decide, if they can. */
static bool settle_disputes(tying *work, const tfckpt_saver_entries *entries) {
  size_t *claimants = calloc(entries->count + 1, sizeof *claimants);
  if (!claimants) return false;
  bool disputed = false, fits = true;
  for (size_t i = 0; i < work->claims.count; i++)
    disputed |= ++claimants[work->claims.items[i].entry] > 1;
  tfckpt_map entry_of_key = {0};
  for (size_t i = 0; disputed && fits && i < entries->count; i++) {
    size_t *entry = tfckpt_map_insert(&entry_of_key, entries->keys[i], i);
    if ((fits = entry) && *entry != i) *entry = AMBIGUOUS;
  }
  for (size_t i = 0; disputed && i < work->claims.count; i++) {
    claim *made = &work->claims.items[i];
    const size_t *named = tfckpt_map_find(&entry_of_key, tfckpt_variable_key(made->variable->name));
    if (claimants[made->entry] > 1 && named && *named != AMBIGUOUS) made->entry = *named;
  }
  tfckpt_map_free(&entry_of_key);
  free(claimants);
  return fits;
}

/* A graph may restore a variable in several ways: from a warm start, say, or its moving average. */
static void weigh_claim(const tfckpt_source *checkpoint, const tfckpt_node *restore,
                        const tfckpt_saver_entries *entries, claim made) {
  tfckpt_variable *variable = made.variable->state;
  if (!variable) return;
  tfckpt_bytes key = entries->keys[made.entry];
  int weight = 1 + tfckpt_bytes_equal(key, tfckpt_variable_key(made.variable->name)) +
               (restore->marks & TFCKPT_RESTORING ? 2 : 0) +
               (tfckpt_lookup(checkpoint, key) ? 4 : 0);
  if (weight <= variable->weight) return;
  variable->weight = weight;
  variable->key = key;
  variable->spec = entries->specs ? entries->specs[made.entry] : tfckpt_text("");
}

static void follow_savers(tying *work) {
  tfckpt_graph *graph = &work->job->graph;
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tfckpt_node *node = graph->nodes.items[i];
    const tfckpt_saver_op *op = tfckpt_saver_op_of(node);
    tfckpt_saver_entries entries;
    if (!op || !op->restores || !tfckpt_saver_entries_of(graph, node, &entries)) continue;
    find_claims(work, node, entries.count);
    graph->failed |= !settle_disputes(work, &entries);
    for (size_t j = 0; j < work->claims.count; j++) {
      claim made = work->claims.items[j];
      graph->failed |= !tfckpt_map_insert(&work->claimed_keys, entries.keys[made.entry], 0);
      weigh_claim(work->job->checkpoint, node, &entries, made);
    }
  }
}

static void take_slice_info(tfckpt_graph *graph, tfckpt_node *node, tfckpt_bytes definition) {
  (void)graph;
  tfckpt_variable *variable = node->state;
  if (variable) variable->slice_info = tfckpt_field_of(definition, TFCKPT_VARIABLE_SLICE_INFO);
}

/* Spells a SaveSliceInfoDef as a saver would. */
static void use_slice_info(tfckpt_graph *graph, tfckpt_variable *variable) {
  tfckpt_buffer numbers = {0}, *spec = &graph->scratch;
  for (uint32_t field = TFCKPT_SLICE_FULL_SHAPE; field <= TFCKPT_SLICE_SHAPE; field++)
    tfckpt_numbers_of(variable->slice_info, field, &numbers);
  const int64_t *full = (const int64_t *)numbers.data;
  size_t rank = numbers.size / sizeof *full / 3;
  spec->size = 0;
  for (size_t i = 0; i < rank; i++) tfckpt_buffer_printf(spec, "%" PRId64 " ", full[i]);
  for (size_t i = 0; i < rank; i++)
    tfckpt_buffer_printf(spec, "%s%" PRId64 ",%" PRId64, i ? ":" : "", full[rank + i],
                         full[2 * rank + i]);
  variable->key = tfckpt_field_of(variable->slice_info, TFCKPT_SLICE_KEY);
  variable->spec = tfckpt_span(
      tfckpt_graph_got(graph, tfckpt_arena_copy(&graph->arena, spec->data, spec->size, 1)),
      spec->size);
  graph->failed |= numbers.failed;
  tfckpt_buffer_free(&numbers);
}

/* The shape that the node declares, if any. An old graph spells an unknown one as a scalar. */
static bool declared_shape(const tfckpt_node *node, size_t *rank, int64_t *shape) {
  tfckpt_bytes message = tfckpt_field_of(tfckpt_attr(node, "shape"), TFCKPT_ATTR_SHAPE);
  return message.data && !tfckpt_shape_decode(message, rank, shape, NULL) &&
         (*rank || !tfckpt_node_is(node, "Variable"));
}

static tfckpt_status check_fit(const tfckpt_variable *variable, bool guessed, tfckpt_error *err) {
  const tfckpt_const_value *value = &variable->value;
  int64_t shape[TFCKPT_MAX_RANK];
  size_t rank;
  bool declared = declared_shape(variable->node, &rank, shape);
  if (guessed && !(declared && tfckpt_shape_equal(rank, shape, value->rank, value->shape)))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "it is a part of '%s', but the graph has no saver to say which; use the "
                       "checkpoint's .meta file as the graph",
                       value->tensor->name);
  if (value->tensor->ids)
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                       "the checkpoint's '%s' is an embedding table, whose rows go by id; convert "
                       "it with --densify first",
                       value->tensor->name);
  tfckpt_dtype dtype = tfckpt_attr_dtype(variable->node, "dtype", value->dtype);
  if (dtype != value->dtype)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "it is %s, but the checkpoint's '%s' is %s",
                       tfckpt_dtype_name(dtype), value->tensor->name,
                       tfckpt_dtype_name(value->dtype));
  bool fits = !declared || rank == value->rank;
  for (size_t i = 0; declared && fits && i < rank; i++)
    fits = shape[i] < 0 || shape[i] == value->shape[i];
  if (fits) return tfckpt_dtype_check(dtype, err);
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "its shape is %s, but the checkpoint's '%s' gives it %s",
                     TFCKPT_SHAPE_TEXT(rank, shape), value->tensor->name,
                     TFCKPT_SHAPE_TEXT(value->rank, value->shape));
}

static tfckpt_status set_value(tfckpt_rewrite *job, tfckpt_variable *variable, tfckpt_error *err) {
  tfckpt_arena *arena = &job->graph.arena;
  const char *key = tfckpt_arena_string(arena, variable->key);
  const char *spec = tfckpt_arena_string(arena, variable->spec);
  const tfckpt_tensor *tensor;
  tfckpt_extent box[TFCKPT_MAX_RANK];
  if (!key || !spec) return tfckpt_no_memory(err);
  TFCKPT_TRY(tfckpt_find_by_spec(job->checkpoint, key, spec, &tensor, box, err));
  int64_t *shape = TFCKPT_NEW(arena, int64_t, tensor->rank);
  const tfckpt_extent *slice = tfckpt_arena_copy(arena, box, tensor->rank, sizeof *box);
  if (!shape || !slice) return tfckpt_no_memory(err);
  for (size_t i = 0; i < tensor->rank; i++) shape[i] = box[i].length;
  variable->value = (tfckpt_const_value){tensor->dtype, tensor->rank, shape, {0}, tensor, slice};
  return TFCKPT_OK;
}

static tfckpt_status resolve(tying *work, tfckpt_variable *variable, tfckpt_error *err) {
  tfckpt_rewrite *job = work->job;
  tfckpt_bytes name = variable->node->name;
  bool guessed = false;
  if (!variable->weight) {
    if (variable->slice_info.size) {
      use_slice_info(&job->graph, variable);
    } else {
      variable->key = tfckpt_lookup(job->checkpoint, name) ? name : tfckpt_variable_key(name);
      guessed = variable->key.size < name.size;
    }
    TFCKPT_TRY(tfckpt_graph_check(&job->graph, err));
    bool taken = !variable->slice_info.size && tfckpt_map_find(&work->claimed_keys, variable->key);
    if (work->claimed_keys.count && (taken || !tfckpt_lookup(job->checkpoint, variable->key)))
      return TFCKPT_OK;
  }
  TFCKPT_TRY(set_value(job, variable, err));
  return check_fit(variable, guessed, err);
}

tfckpt_status tfckpt_variables_tie(tfckpt_rewrite *job, tfckpt_variable *variables, size_t count,
                                   tfckpt_error *err) {
  if (!count) return TFCKPT_OK;
  TFCKPT_TRY(tfckpt_rewrite_open_checkpoint(job, err));
  tying work = {.job = job};
  for (size_t i = 0; i < count; i++) variables[i].node->state = &variables[i];
  follow_savers(&work);
  tfckpt_meta_each_variable(&job->graph, take_slice_info);
  tfckpt_status st = tfckpt_graph_check(&job->graph, err);
  for (size_t i = 0; !st && i < count; i++) {
    variables[i].node->state = NULL;
    st = resolve(&work, &variables[i], err);
    st = tfckpt_context(err, st, "variable '%.*s'", TFCKPT_BYTES_ARGS(variables[i].node->name));
  }
  free(work.claims.items);
  tfckpt_map_free(&work.claimed_keys);
  return st;
}
