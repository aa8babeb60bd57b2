#include "workloads.h"

#include "tensor/box.h"
#include "tensor/dtype.h"

#define DIGEST(now, value) digest_bytes(now, &(value), sizeof(value))
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

static void digest_text(attempt *now, const char *text) {
  digest_bytes(now, text, text ? strlen(text) : 0);
}

static void digest_and_release(attempt *now, const tfckpt_array *array, uint64_t elements) {
  const tfckpt_bytes *strings = array->data;
  digest_text(now, array->tensor->name);
  if (!tfckpt_dtype_is_bytes(array->tensor->dtype))
    digest_bytes(now, array->data, elements * tfckpt_dtype_size(array->tensor->dtype));
  else
    for (uint64_t i = 0; i < elements; i++) digest_bytes(now, strings[i].data, strings[i].size);
  tfckpt_memory_release(array->memory);
}

tfckpt_status digest_source(attempt *now, tfckpt_source *source) {
  tfckpt_array *arrays;
  tfckpt_load_options options = {.borrow = true, .run = &now->run};
  TFCKPT_TRY(tfckpt_load_all(source, &options, &arrays, &now->err));
  for (size_t i = 0; i < tfckpt_tensor_count(source); i++)
    digest_and_release(now, &arrays[i], arrays[i].tensor->elements);
  tfckpt_free(arrays);
  return TFCKPT_OK;
}

static tfckpt_write_options write_options(const workload *work, const attempt *now) {
  tfckpt_write_options options = work->write;
  options.run = &now->run;
  return options;
}

/* ---- Jobs on one source ---- */

/* Defines a job from a body that is lent the workload's source. */
#define JOB_ON_SOURCE(job)                                                                        \
  static tfckpt_status job##_source(const workload *, attempt *, tfckpt_source *);                \
  static tfckpt_status job(const workload *work, attempt *now) {                                  \
    tfckpt_source *source;                                                                        \
    tfckpt_open_options options = {.map = work->map, .salvage = work->salvage, .run = &now->run}; \
    TFCKPT_TRY(tfckpt_open(work->from, &options, &source, &now->err));                            \
    tfckpt_status st = job##_source(work, now, source);                                           \
    tfckpt_close(source);                                                                         \
    return st;                                                                                    \
  }                                                                                               \
  static tfckpt_status job##_source(__attribute__((unused)) const workload *work, attempt *now,   \
                                    tfckpt_source *source)

JOB_ON_SOURCE(load) {
  return digest_source(now, source);
}

JOB_ON_SOURCE(verify) {
  tfckpt_verdict *verdict;
  TFCKPT_TRY(tfckpt_verify(source, &now->run, &verdict, &now->err));
  for (size_t i = 0; i < verdict->damage_count; i++) digest_text(now, verdict->damage[i].message);
  tfckpt_verdict_free(verdict);
  return TFCKPT_OK;
}

JOB_ON_SOURCE(load_rows) {
  const int64_t rows[] = {3, 1, 3};
  tfckpt_array by_number = {0}, by_id = {0};
  TFCKPT_TRY(tfckpt_find(source, "w", &by_number.tensor, &now->err));
  TFCKPT_TRY(tfckpt_find(source, "table", &by_id.tensor, &now->err));
  TFCKPT_TRY(tfckpt_load_rows(source, &by_number, rows, TFCKPT_COUNT(rows), &now->run, &now->err));
  digest_and_release(now, &by_number, TFCKPT_COUNT(rows) * ROW_WIDTH);
  TFCKPT_TRY(tfckpt_load_ids(source, &by_id, rows, TFCKPT_COUNT(rows), NULL, &now->run, &now->err));
  digest_and_release(now, &by_id, TFCKPT_COUNT(rows) * ROW_WIDTH);
  return TFCKPT_OK;
}

JOB_ON_SOURCE(restore) {
  tfckpt_source *share;
  TFCKPT_TRY(tfckpt_elasticdl_restore(source, 1, 3, &now->run, &share, &now->err));
  tfckpt_status st = digest_source(now, share);
  tfckpt_close(share);
  return st;
}

JOB_ON_SOURCE(summarize) {
  tfckpt_summary *summaries;
  size_t count;
  TFCKPT_TRY(tfckpt_summarize(source, 20, &now->run, &summaries, &count, &now->err));
  for (size_t i = 0; i < count; i++) digest_text(now, summaries[i].text);
  tfckpt_free(summaries);
  return TFCKPT_OK;
}

JOB_ON_SOURCE(convert) {
  tfckpt_edits *edits;
  tfckpt_source *view = NULL;
  tfckpt_write_options options = write_options(work, now);
  TFCKPT_TRY(tfckpt_edits_new(&edits, &now->err));
  tfckpt_status st = TFCKPT_OK;
  for (const char *const *edit = work->edits; !st && edit && *edit; edit += 2)
    st = tfckpt_edits_add(edits, edit[0], edit[1], &now->err);
  tfckpt_format format;
  if (!st) st = tfckpt_target_format(work->to, options.format, &format, &now->err);
  if (!st) st = tfckpt_edit(source, edits, format, &now->run, &view, &now->err);
  if (!st) st = tfckpt_write(view, work->to, &options, &now->err);
  tfckpt_close(view);
  tfckpt_edits_free(edits);
  return st;
}

JOB_ON_SOURCE(through_memory) {
  void *data;
  size_t size;
  tfckpt_source *copy = NULL;
  tfckpt_write_options options = write_options(work, now);
  TFCKPT_TRY(tfckpt_write_memory(source, &options, &data, &size, &now->err));
  tfckpt_status st = tfckpt_open_memory(data, size, NULL, &copy, &now->err);
  if (!st) st = digest_source(now, copy);
  tfckpt_close(copy);
  tfckpt_free(data);
  return st;
}

JOB_ON_SOURCE(write_one_by_one) {
  tfckpt_writer *writer;
  tfckpt_write_options options = write_options(work, now);
  TFCKPT_TRY(tfckpt_writer_new(work->to, &options, &writer, &now->err));
  tfckpt_status st = TFCKPT_OK;
  const tfckpt_tensor *tensor;
  for (size_t i = 0; !st && (tensor = tfckpt_tensor_at(source, i)); i++) {
    tfckpt_array array = {.tensor = tensor};
    if ((st = tfckpt_load(source, &array, 1, NULL, &now->err))) break;
    tfckpt_input input = {.name = tensor->name,
                          .dtype = tensor->dtype,
                          .rank = tensor->rank,
                          .shape = tensor->shape,
                          .data = array.data,
                          .ids = tensor->ids};
    st = tfckpt_writer_add(writer, &input, &now->err);
    tfckpt_memory_release(array.memory);
  }
  if (!st) st = tfckpt_writer_commit(writer, &now->err);
  tfckpt_writer_free(writer);
  return st;
}

JOB_ON_SOURCE(stats) {
  tfckpt_statistics *statistics;
  TFCKPT_TRY(tfckpt_stats(source, &now->run, &statistics, &now->err));
  for (size_t i = 0; i < statistics->count; i++) DIGEST(now, statistics->tensors[i].std);
  tfckpt_status st = tfckpt_statistics_write_html(statistics, work->to, false, &now->err);
  tfckpt_statistics_free(statistics);
  return st;
}

/* ---- Jobs on several ---- */

JOB_ON_SOURCE(diff) {
  tfckpt_source *other;
  tfckpt_comparison *result;
  TFCKPT_TRY(tfckpt_open("in/training", NULL, &other, &now->err));
  tfckpt_diff_options options = {.run = &now->run};
  tfckpt_status st = tfckpt_diff(source, other, &options, &result, &now->err);
  tfckpt_close(other);
  if (st) return st;
  for (size_t i = 0; i < result->different_count; i++) {
    DIGEST(now, result->different[i].differing);
    DIGEST(now, result->different[i].max_abs.value);
  }
  tfckpt_comparison_free(result);
  return TFCKPT_OK;
}

static tfckpt_status average(const workload *work, attempt *now) {
  const char *paths[] = {work->from, "in/training", "in/training/checkpoint"};
  tfckpt_source **inputs, *mean = NULL;
  size_t count;
  TFCKPT_TRY(tfckpt_open_for_average(paths, 3, NULL, &inputs, &count, &now->err));
  tfckpt_status st =
      tfckpt_average(inputs, count, &(tfckpt_average_options){.run = &now->run}, &mean, &now->err);
  if (!st) st = digest_source(now, mean);
  tfckpt_close(mean);
  while (count) tfckpt_close(inputs[--count]);
  tfckpt_free(inputs);
  return st;
}

/* Closes `other`. */
static tfckpt_status merge_with(const workload *work, attempt *now, tfckpt_source *source,
                                tfckpt_source *other) {
  tfckpt_source *both[] = {source, other}, *all = NULL;
  tfckpt_write_options options = write_options(work, now);
  tfckpt_status st = tfckpt_union(both, 2, &all, &now->err);
  if (!st) st = tfckpt_write(all, work->to, &options, &now->err);
  tfckpt_close(all);
  tfckpt_close(other);
  return st;
}

JOB_ON_SOURCE(merge) {
  tfckpt_source *objects;
  TFCKPT_TRY(tfckpt_open("in/objects", NULL, &objects, &now->err));
  return merge_with(work, now, source, objects);
}

JOB_ON_SOURCE(merge_keys) {
  tfckpt_input input = {
      .name = "net/head/.ATTRIBUTES/VARIABLE_VALUE", .dtype = TFCKPT_INT32, .data = &(int32_t){1}};
  tfckpt_source *head;
  TFCKPT_TRY(tfckpt_open_arrays(&input, 1, &head, &now->err));
  return merge_with(work, now, source, head);
}

static tfckpt_status join_parts(const workload *work, attempt *now) {
  tfckpt_source **parts;
  size_t count;
  tfckpt_write_options options = write_options(work, now);
  TFCKPT_TRY(tfckpt_open_for_merge(&work->to, 1, NULL, &parts, &count, &now->err));
  tfckpt_status st = tfckpt_merge_move(parts, count, work->to, &options, &now->err);
  while (count) tfckpt_close(parts[--count]);
  tfckpt_free(parts);
  return st;
}

static tfckpt_status aggregate_with(const tfckpt_aggregator_options *rules, bool partial,
                                    const workload *work, attempt *now) {
  tfckpt_aggregator *aggregator;
  tfckpt_aggregate_counts counts;
  tfckpt_write_options write = write_options(work, now);
  tfckpt_aggregate_options options = {
      .skip_bad = work->salvage, .output = work->to, .open.run = &now->run};
  TFCKPT_TRY(tfckpt_aggregator_new(rules, &aggregator, &now->err));
  tfckpt_status st = tfckpt_aggregate(aggregator, &(tfckpt_report){.path = work->from}, 1, &options,
                                      partial, &write, &counts, NULL, &now->err);
  tfckpt_aggregator_free(aggregator);
  return st;
}

static tfckpt_status aggregate(const workload *work, attempt *now) {
  const tfckpt_aggregator_options rules = {
      .mean = LIST("^w"),
      .mean_count = 1,
      .sum = LIST("counts"),
      .sum_count = 1,
      .selection = {.exclude = LIST("key"), .exclude_count = 1}};
  return aggregate_with(&rules, false, work, now);
}

static tfckpt_status save_groups(const workload *work, attempt *now) {
  const tfckpt_aggregator_options rules = {
      .group_by = LIST("key"),
      .group_by_count = 1,
      .sum = LIST("counts"),
      .sum_count = 1,
      .selection = {.exclude = LIST("^w"), .exclude_count = 1}};
  return aggregate_with(&rules, true, work, now);
}

static tfckpt_status resume(const workload *work, attempt *now) {
  return aggregate_with(&(tfckpt_aggregator_options){0}, false, work, now);
}

static tfckpt_status freeze(const workload *work, attempt *now) {
  tfckpt_rewrite_options options = {.path = work->from, .target = work->to, .run = &now->run};
  return tfckpt_freeze(&options, NULL, &now->err);
}

static tfckpt_status sparsify(const workload *work, attempt *now) {
  tfckpt_rewrite_options options = {.path = work->from, .target = work->to, .run = &now->run};
  tfckpt_rewrite_report *report;
  TFCKPT_TRY(tfckpt_sparsify_gather(&options, NULL, &report, &now->err));
  for (size_t i = 0; i < report->weight_count; i++) DIGEST(now, report->weights[i].rows_kept);
  tfckpt_rewrite_report_free(report);
  return TFCKPT_OK;
}

/* ---- What some jobs find in "out" ---- */

static void must_run(workload work) {
  attempt now = {0};
  if (work.job(&work, &now)) fail_msg("%s", now.err.message);
}

static void write_old_target(const workload *work) {
  must_run((workload){.job = convert,
                      .from = "in/reports/2",
                      .to = work->to,
                      .write = work->write,
                      .edits = LIST("exclude", "key")});
}

static void write_parts(const workload *work) {
  for (tfckpt_part part = {.count = 2}; part.index < part.count; part.index++)
    must_run((workload){.job = convert, .from = work->from, .to = work->to, .write.part = &part});
}

static void write_state(const workload *work) {
  must_run((workload){.job = save_groups, .from = "in/reports", .to = work->from});
}

/* make_inputs writes "in/" FILE with the same options. */
#define READ(file)                                                                                \
  {"load " file, load, .from = "in/" file}, {"map " file, load, .from = "in/" file, .map = true}, \
  {                                                                                               \
    "verify " file, verify, .from = "in/" file                                                    \
  }
#define FORMAT(file, ...)                                                                  \
  READ(file), {"write " file, convert, "in/" file, "out/" file, .write = {__VA_ARGS__}}, { \
    "replace " file, write_one_by_one, "in/" file, "out/" file,                            \
        .write = {__VA_ARGS__, .overwrite = true}, .prepare = write_old_target             \
  }

const workload workloads[] = {
    FORMAT("v2", .format = TFCKPT_FORMAT_TF_V2, .shards = 2),
    FORMAT("v1", .format = TFCKPT_FORMAT_TF_V1),
    FORMAT("one.safetensors", .format = TFCKPT_FORMAT_SAFETENSORS),
    FORMAT("two.safetensors", .format = TFCKPT_FORMAT_SAFETENSORS, .shards = 2),
    FORMAT("plain.npz", .format = TFCKPT_FORMAT_NPZ),
    FORMAT("small.npz", .format = TFCKPT_FORMAT_NPZ, .layout = "deflate"),
    FORMAT("fcv1", .format = TFCKPT_FORMAT_FCV1),
    FORMAT("servers", .format = TFCKPT_FORMAT_ELASTICDL, .shards = 2),
    FORMAT("old-servers", .format = TFCKPT_FORMAT_ELASTICDL, .layout = "2019"),
    READ("graph.pb"),
    READ("many"),
    {"search a folder", summarize, .from = "in/series"},
    {"verify bad data", verify, .from = "in/bad-data"},
    {"verify a bad index", verify, .from = "in/bad-index", .salvage = true},
    {"load rows", load_rows, .from = "in/servers"},
    {"restore a server", restore, .from = "in/servers"},
    {"summarize", summarize, .from = "in/v1"},
    {"write to memory", through_memory, .from = "in/v2"},
    {"set the latest", convert, "in/training", "out/new/ckpt-2", .write.set_latest = true},
    {"reshape", convert, "in/servers", "out/new",
     .edits = LIST("transpose", "^w", "resize", "^w=0:20", "cast", "bf16", "partition", "^w=3",
                   "densify", "table=100000")},
    {"partition by columns", convert, "in/v2", "out/new", .edits = LIST("partition", "^w$=4:1")},
    /* It matches floats and integers, which a failure must not make it take in their place. */
    {"cast by a pattern", convert, "in/v2", "out/new", .edits = LIST("cast", "^(w|counts)$=f64")},
    {"edit objects", convert, "in/objects", "out/new",
     .edits = LIST("drop-optimizer", NULL, "rename", "^net/=model/net/")},
    {"select objects", convert, "in/objects", "out/new",
     .edits = LIST("include", "^net/", "exclude", "bias")},
    {"clean names", convert, "in/objects", "out/new.npz",
     .edits = LIST("clean-names", NULL, "exclude", "bias")},
    {"skip damage", convert, "in/bad-data", "out/new", .edits = LIST("skip-damaged", NULL)},
    {"repair", convert, "in/bad-data", "out/new", .edits = LIST("fill-from", "in/v2")},
    {"write a part", convert, "in/v2", "out/new",
     .write.part = &(const tfckpt_part){.index = 1, .count = 2}},
    {"join parts", join_parts, "in/v2", "out/new", .prepare = write_parts},
    {"merge into an object graph", merge_keys, .from = "in/objects", .to = "out/new"},
    {"merge", merge, .from = "in/v2", .to = "out/new"},
    {"stats", stats, .from = "in/v2", .to = "out/stats.html"},
    {"diff", diff, .from = "in/servers"},
    {"average", average, .from = "in/v1"},
    {"aggregate", aggregate, .from = "in/reports", .to = "out/new"},
    {"aggregate, skipping", aggregate, "in/reports", "out/new", .salvage = true},
    {"save groups", save_groups, .from = "in/reports", .to = "out/new"},
    {"resume", resume, "out/state", "out/new", .prepare = write_state},
    {"freeze", freeze, .from = "in/v2.meta", .to = "out/new.pb"},
    {"freeze a SavedModel", freeze, .from = "in/saved", .to = "out/new.pb"},
    {"sparsify", sparsify, .from = "in/v2.meta", .to = "out/new.meta"},
    {"sparsify a SavedModel", sparsify, .from = "in/saved", .to = "out/new"},
    {0},
};
