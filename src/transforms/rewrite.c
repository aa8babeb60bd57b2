#include "transforms/rewrite.h"

#include <sys/stat.h>

#include "storage/path.h"

typedef struct owned_report {
  tfckpt_rewrite_report report;
  tfckpt_arena arena;
} owned_report;

const char *tfckpt_graph_kind_name(tfckpt_graph_kind kind) {
  static const char *const NAMES[] = {"GraphDef", "MetaGraphDef", "SavedModel"};
  return (size_t)kind < TFCKPT_COUNT(NAMES) ? NAMES[kind] : "unknown";
}

void tfckpt_rewrite_report_free(tfckpt_rewrite_report *report) {
  if (!report) return;
  free((void *)report->contents);
  tfckpt_arena_free(&((owned_report *)report)->arena);
  free(report);
}

const char *tfckpt_rewrite_keep(tfckpt_rewrite *job, tfckpt_bytes text) {
  return tfckpt_graph_got(&job->graph, tfckpt_arena_string(job->kept, text));
}

/* ---- Finding the inputs ---- */

static tfckpt_status try_ending(tfckpt_rewrite *job, tfckpt_store *store, const char *path,
                                const char *ending, tfckpt_file **out, tfckpt_error *err) {
  tfckpt_arena *arena = &job->graph.arena;
  job->path = *ending == '/' ? tfckpt_path_join(arena, path, ending + 1)
                             : tfckpt_arena_printf(arena, "%s%s", path, ending);
  return job->path ? tfckpt_store_try(store, job->path, out, err) : tfckpt_no_memory(err);
}

static tfckpt_status find_graph(tfckpt_rewrite *job, tfckpt_store *store, tfckpt_file **out,
                                tfckpt_error *err) {
  static const char *const ENDINGS[] = {"", "/saved_model.pb", "/saved_model.pbtxt", ".meta"};
  const char *path = job->options.path;
  if (!*path) return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "the path of the graph is empty");
  for (size_t i = 0; !*out && i < TFCKPT_COUNT(ENDINGS); i++)
    TFCKPT_TRY(try_ending(job, store, path, ENDINGS[i], out, err));
  if (*out) return TFCKPT_OK;
  tfckpt_source *latest;
  TFCKPT_TRY(tfckpt_open(path, &job->open, &latest, err));
  const char *ending = latest->format == TFCKPT_FORMAT_GRAPHDEF ? "" : ".meta";
  tfckpt_status st = try_ending(job, store, latest->path, ending, out, err);
  tfckpt_close(latest);
  if (st || *out) return st;
  return tfckpt_fail(err, TFCKPT_NOT_FOUND, "%s is a checkpoint with no graph: there is no %s",
                     path, job->path);
}

/* Works out what comes with the graph file. */
static void find_companions(tfckpt_rewrite *job) {
  tfckpt_graph *graph = &job->graph;
  tfckpt_bytes path = tfckpt_text(job->path);
  if (graph->kind == TFCKPT_SAVED_MODEL &&
      tfckpt_starts_with(tfckpt_text(tfckpt_path_name(job->path)), "saved_model.")) {
    job->folder = tfckpt_graph_got(graph, tfckpt_path_folder(&graph->arena, job->path));
    if (job->folder)
      job->prefix = tfckpt_graph_got(
          graph, tfckpt_path_join(&graph->arena, job->folder, "variables/variables"));
  } else if (tfckpt_ends_with(path, ".meta")) {
    path.size -= strlen(".meta");
    job->prefix = tfckpt_graph_got(graph, tfckpt_arena_string(&graph->arena, path));
  }
}

static tfckpt_status read_graph(tfckpt_rewrite *job, tfckpt_error *err) {
  const tfckpt_rewrite_options *options = &job->options;
  tfckpt_file memory =
      tfckpt_memory_file("<memory>", options->contents.data, options->contents.size);
  tfckpt_file *file = options->path ? NULL : &memory;
  tfckpt_store *store = NULL;
  tfckpt_open_options unmapped = job->open; /* the graph outlasts its file */
  tfckpt_status st = TFCKPT_OK;
  unmapped.map = false;
  job->path = memory.path;
  if (!file && !(st = tfckpt_store_for(options->path, &unmapped, &store, err)))
    st = find_graph(job, store, &file, err);
  if (!st) {
    st = tfckpt_graph_read(&job->graph, file, options->tags, err);
    st = tfckpt_context(err, st, "%s", job->path);
  }
  tfckpt_file_close(file);
  tfckpt_store_close(store);
  if (!st) find_companions(job);
  return st ? st : tfckpt_graph_check(&job->graph, err);
}

tfckpt_status tfckpt_rewrite_open_checkpoint(tfckpt_rewrite *job, tfckpt_error *err) {
  if (job->checkpoint) return TFCKPT_OK;
  if (!job->prefix)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "it has variables, so name their checkpoint with --input-checkpoint "
                       "(input_checkpoint=)");
  tfckpt_status st = tfckpt_open(job->prefix, &job->open, &job->checkpoint, err);
  if (st == TFCKPT_NOT_FOUND)
    tfckpt_error_append(err, "; name the checkpoint with --input-checkpoint (input_checkpoint=)");
  return st;
}

tfckpt_status tfckpt_rewrite_reach(tfckpt_rewrite *job, tfckpt_names names, const char *role,
                                   uint16_t mark, tfckpt_error *err) {
  for (size_t i = 0; i < names.count; i++) {
    tfckpt_node *node = tfckpt_graph_find(&job->graph, tfckpt_text(names.items[i])).node;
    tfckpt_graph_reach(&job->graph, node, mark);
    if (node) continue;
    tfckpt_name_list alike = {0};
    for (size_t j = 0; j < job->graph.nodes.count; j++) {
      tfckpt_bytes name = job->graph.nodes.items[j]->name;
      if (memmem(name.data, name.size, names.items[i], strcspn(names.items[i], ":")))
        tfckpt_name_list_add(&alike, name);
    }
    return tfckpt_fail(err, TFCKPT_NO_SUCH_KEY, "the %s '%.300s' is not in the graph%s%s", role,
                       names.items[i], alike.count ? "; it has " : "",
                       tfckpt_name_list_text(&alike));
  }
  return TFCKPT_OK;
}

static bool looks_like_output(const tfckpt_node *node) {
  static const char *const PLUMBING[] = {"Assign", "Save", "IsVariableInitialized",
                                         "VarIsInitialized", "ReadVariableOp"};
  for (size_t i = 0; i < TFCKPT_COUNT(PLUMBING); i++)
    if (tfckpt_starts_with(node->op, PLUMBING[i])) return false;
  return !node->use_count && node->data_count && !tfckpt_ends_with(node->name, "/read") &&
         !tfckpt_node_is(node->inputs[0].node, "Switch") &&
         !tfckpt_starts_with(node->name, "save") && !tfckpt_starts_with(node->name, "gradients");
}

tfckpt_status tfckpt_rewrite_fail_no_outputs(const tfckpt_rewrite *job, tfckpt_error *err) {
  tfckpt_name_list ends = {0};
  TFCKPT_TRY(tfckpt_graph_check(&job->graph, err));
  for (size_t i = 0; i < job->graph.nodes.count; i++)
    if (looks_like_output(job->graph.nodes.items[i]))
      tfckpt_name_list_add(&ends, job->graph.nodes.items[i]->name);
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "it has no signatures, so name its outputs with --outputs (outputs=)%s%s",
                     ends.count ? "; nothing uses " : "", tfckpt_name_list_text(&ends));
}

/* ---- Writing the result ---- */

/* Whether the suffix is that of a checkpoint or of another framework's model. */
static bool promises_no_graph(const char *path) {
  tfckpt_bytes name = tfckpt_text(path);
  tfckpt_format format;
  if (tfckpt_ends_with(name, ".pb") || tfckpt_ends_with(name, ".meta")) return false;
  return tfckpt_ends_with(name, ".index") ||
         tfckpt_target_format(path, TFCKPT_FORMAT_AUTO, &format, NULL) ||
         format != TFCKPT_FORMAT_TF_V2;
}

/* Refuses before the work what publishing would refuse after it. */
static tfckpt_status check_target(tfckpt_rewrite *job, tfckpt_error *err) {
  tfckpt_bytes target = tfckpt_text(job->options.target);
  if (job->graph.kind == TFCKPT_SAVED_MODEL) {
    while (target.size > 1 && tfckpt_ends_with(target, "/")) target.size--;
    if (!(job->options.target = tfckpt_arena_string(&job->graph.arena, target)))
      return tfckpt_no_memory(err);
  }
  const char *path = job->options.target;
  TFCKPT_TRY(tfckpt_target_check(path, err));
  if (job->graph.kind == TFCKPT_SAVED_MODEL) return tfckpt_saved_model_check_target(job, err);
  if (tfckpt_ends_with(target, "txt") || promises_no_graph(path))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "%s: the result is a %s in binary, so end the name with %s", path,
                       tfckpt_graph_kind_name(job->graph.kind),
                       job->graph.kind == TFCKPT_META_GRAPH ? ".meta" : ".pb");
  struct stat old;
  if (stat(path, &old) != 0) return TFCKPT_OK;
  if (!S_ISREG(old.st_mode))
    return tfckpt_fail(err, TFCKPT_EXISTS, "%s is no file, and the new %s is one", path,
                       tfckpt_graph_kind_name(job->graph.kind));
  return job->options.overwrite ? TFCKPT_OK : tfckpt_fail_exists(err, path);
}

static tfckpt_status write_graph(tfckpt_rewrite *job, tfckpt_output *output, tfckpt_error *err) {
  tfckpt_pass pass;
  tfckpt_sink sink = {.source = job->checkpoint, .pass = &pass};
  tfckpt_pass_begin(&pass, job->options.run);
  tfckpt_status st = tfckpt_graph_write(&job->graph, &sink, output, &job->report->size, err);
  st = tfckpt_pass_end(&pass, st, err);
  tfckpt_arena_free(&sink.arena);
  return st;
}

static tfckpt_status publish(tfckpt_rewrite *job, tfckpt_error *err) {
  const tfckpt_rewrite_options *options = &job->options;
  bool is_folder = job->graph.kind == TFCKPT_SAVED_MODEL;
  tfckpt_publication publication = {0};
  tfckpt_output *output;
  tfckpt_status st = is_folder ? tfckpt_saved_model_stage(job, &publication, &output, err)
                               : tfckpt_publication_begin_file(&publication, options->target,
                                                               options->overwrite, &output, err);
  if (!st) st = write_graph(job, output, err);
  /* The folder may have changed while the job ran, so look again. */
  if (!st && is_folder) st = tfckpt_saved_model_check_target(job, err);
  if (!st)
    st = is_folder ? tfckpt_publication_commit_folder(&publication, options->overwrite, err)
                   : tfckpt_publication_commit(&publication, err);
  tfckpt_publication_close(&publication);
  return st;
}

static tfckpt_status deliver(tfckpt_rewrite *job, tfckpt_error *err) {
  for (size_t i = 0; i < job->graph.nodes.count; i++) {
    tfckpt_node *node = job->graph.nodes.items[i];
    job->report->nodes_after += !node->removed;
    if (job->options.clear_devices && !node->removed) tfckpt_node_clear_device(&job->graph, node);
  }
  if (job->options.dry_run) return write_graph(job, NULL, err);
  if (job->options.target) return publish(job, err);
  tfckpt_output memory = {.fd = -1};
  tfckpt_status st = write_graph(job, &memory, err);
  job->report->contents = memory.memory;
  return st;
}

static tfckpt_status run(tfckpt_rewrite *job, bool bare, tfckpt_transform transform,
                         const void *settings, tfckpt_error *err) {
  tfckpt_graph *graph = &job->graph;
  TFCKPT_TRY(read_graph(job, err));
  if (bare) graph->kind = TFCKPT_GRAPH_DEF;
  job->report->kind = graph->kind;
  job->report->nodes_before = graph->nodes.count;
  if (job->options.target) TFCKPT_TRY(check_target(job, err));
  tfckpt_graph_reach(graph, tfckpt_meta_restore_op(graph), TFCKPT_RESTORING);
  tfckpt_graph_reach_ancestors(graph, TFCKPT_RESTORING);
  tfckpt_status st = transform(job, settings, err);
  if (!st) st = tfckpt_graph_check(graph, err);
  return st ? tfckpt_context(err, st, "%s", job->path) : deliver(job, err);
}

tfckpt_status tfckpt_rewrite_run(const tfckpt_rewrite_options *options, bool bare,
                                 tfckpt_transform transform, const void *settings,
                                 tfckpt_rewrite_report **report, tfckpt_error *err) {
  if (report) *report = NULL;
  if (!options) return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "no graph was given");
  owned_report *owned = calloc(1, sizeof *owned);
  if (!owned) return tfckpt_no_memory(err);
  tfckpt_rewrite job = {.options = *options, .report = &owned->report, .kept = &owned->arena};
  if (options->open) job.open = *options->open;
  if (!job.open.run) job.open.run = options->run;
  if (options->checkpoint) job.checkpoint = tfckpt_retain(options->checkpoint);
  tfckpt_status st = run(&job, bare, transform, settings, err);
  tfckpt_close(job.variables);
  tfckpt_close(job.checkpoint);
  tfckpt_graph_free(&job.graph);
  if (report && !st)
    *report = job.report;
  else
    tfckpt_rewrite_report_free(job.report);
  return st;
}
