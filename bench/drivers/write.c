/* The jobs that write. The arguments are spelled as the command's are:
 *
 *     bench_write VERB SOURCE... --output=TARGET [--OPTION[=VALUE]]...
 */
#include "library.h"

enum { MAX_SOURCES = 8 };

typedef struct job {
  const char *verb, *target, *outputs;
  const char *paths[MAX_SOURCES];
  size_t count;
  bool move;
  tfckpt_part shard;
  tfckpt_edits *edits;
  tfckpt_write_options write;
} job;

static void parse_option(job *work, char *name) {
  char *value = strchr(name, '=');
  if (value) *value++ = '\0';
  if (bench_is(name, "move"))
    work->move = true;
  else if (bench_is(name, "output"))
    work->target = value;
  else if (bench_is(name, "outputs"))
    work->outputs = value;
  else if (bench_is(name, "layout"))
    work->write.layout = value;
  else if (value && bench_is(name, "shards"))
    work->write.shards = (uint32_t)strtoul(value, NULL, 10);
  else if (value && bench_is(name, "format"))
    bench_check(tfckpt_format_parse(value, &work->write.format, &bench_error));
  else if (value && bench_is(name, "shard"))
    bench_check(tfckpt_part_parse(value, &work->shard, &bench_error));
  else
    bench_check(tfckpt_edits_add(work->edits, name, value, &bench_error));
}

static job parse(int argc, char **argv) {
  job work = {.verb = argv[1]};
  bench_check(tfckpt_edits_new(&work.edits, &bench_error));
  for (int i = 2; i < argc; i++) {
    if (strncmp(argv[i], "--", 2) == 0) {
      parse_option(&work, argv[i] + 2);
      continue;
    }
    bench_require(work.count < MAX_SOURCES, "too many sources");
    work.paths[work.count++] = argv[i];
  }
  bench_require(work.count && work.target, "usage: bench_write VERB SOURCE... --output=TARGET");
  bench_check(
      tfckpt_target_format(work.target, work.write.format, &work.write.format, &bench_error));
  return work;
}

/* Saves arrays from memory. Loading them first is not timed. */
static void time_saves(const job *work) {
  tfckpt_source *source = bench_open(work->paths[0], (tfckpt_open_options){0});
  size_t count = tfckpt_tensor_count(source);
  tfckpt_array *arrays = bench_load(source, false);
  tfckpt_input *inputs = bench_allocate(count, sizeof *inputs);
  for (size_t i = 0; i < count; i++) {
    const tfckpt_tensor *tensor = arrays[i].tensor;
    inputs[i] = (tfckpt_input){.name = tensor->name,
                               .dtype = tensor->dtype,
                               .rank = tensor->rank,
                               .shape = tensor->shape,
                               .data = arrays[i].data};
  }

  while (bench_start()) {
    tfckpt_source *in_memory = NULL;
    bench_check(tfckpt_open_arrays(inputs, count, &in_memory, &bench_error));
    bench_check(tfckpt_write(in_memory, work->target, &work->write, &bench_error));
    tfckpt_close(in_memory);
    bench_stop();
  }
  free(inputs);
  bench_release(arrays, count);
  tfckpt_close(source);
}

static void freeze(const job *work) {
  tfckpt_rewrite_options options = {
      .path = work->paths[0], .target = work->target, .outputs = {&work->outputs, 1}};
  bench_check(tfckpt_freeze(&options, NULL, &bench_error));
}

/* The view that the verb makes of its sources. */
static tfckpt_source *combine(const job *work, tfckpt_source **sources) {
  if (bench_is(work->verb, "convert")) return tfckpt_retain(sources[0]);
  tfckpt_source *view = NULL;
  if (bench_is(work->verb, "merge"))
    bench_check(tfckpt_union(sources, work->count, &view, &bench_error));
  else if (bench_is(work->verb, "average"))
    bench_check(tfckpt_average(sources, work->count, NULL, &view, &bench_error));
  else if (bench_is(work->verb, "extract-shard"))
    bench_check(tfckpt_elasticdl_restore(sources[0], work->shard.index, work->shard.count, NULL,
                                         &view, &bench_error));
  bench_require(view != NULL, "no such verb");
  return view;
}

static void edit_and_write(const job *work, tfckpt_source **sources) {
  tfckpt_source *view = combine(work, sources), *edited = NULL;
  bench_check(tfckpt_edit(view, work->edits, work->write.format, NULL, &edited, &bench_error));
  bench_check(tfckpt_write(edited, work->target, &work->write, &bench_error));
  tfckpt_close(edited);
  tfckpt_close(view);
}

static void rewrite(const job *work) {
  tfckpt_open_options options = {.salvage = tfckpt_edits_salvage(work->edits)};
  tfckpt_source *sources[MAX_SOURCES] = {0};
  for (size_t i = 0; i < work->count; i++) sources[i] = bench_open(work->paths[i], options);
  if (work->move)
    bench_check(tfckpt_merge_move(sources, work->count, work->target, &work->write, &bench_error));
  else
    edit_and_write(work, sources);
  for (size_t i = 0; i < work->count; i++) tfckpt_close(sources[i]);
}

static void time_calls(void (*run)(const job *), const job *work) {
  while (bench_start()) {
    run(work);
    bench_stop();
  }
}

int main(int argc, char **argv) {
  job work = parse(argc, argv);
  if (bench_is(work.verb, "save"))
    time_saves(&work);
  else
    time_calls(bench_is(work.verb, "freeze") ? freeze : rewrite, &work);
  tfckpt_edits_free(work.edits);
  return EXIT_SUCCESS;
}
