/* The jobs whose result stays in memory. Opening and closing are timed; freeing the result is not.
 */
#include "library.h"

enum { DIGEST_STRIDE = 1021 };

static const tfckpt_open_options PLAINLY;

/* As `digest` in tallies.py. */
static double digest(const void *data, tfckpt_dtype dtype, uint64_t elements) {
  uint64_t sum = elements;
  size_t size = dtype == TFCKPT_STRING ? 0 : elements * tfckpt_dtype_describe(dtype)->size;
  for (size_t at = 0; at < size; at += DIGEST_STRIDE) sum += ((const unsigned char *)data)[at];
  return (double)sum;
}

/* Adds the digests of all of a source's arrays to the tally, and releases both. */
static void tally_arrays(tfckpt_source *source, tfckpt_array *arrays) {
  size_t count = tfckpt_tensor_count(source);
  for (size_t i = 0; i < count; i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(source, i);
    bench_tally += digest(arrays[i].data, tensor->dtype, tensor->elements);
  }
  bench_release(arrays, count);
  tfckpt_close(source);
}

static void list(char **operands) {
  while (bench_start()) {
    tfckpt_source *source = bench_open(operands[0], PLAINLY);
    for (size_t i = 0; i < tfckpt_tensor_count(source); i++)
      bench_tally += tfckpt_tensor_at(source, i)->dtype == TFCKPT_FLOAT32;
    tfckpt_close(source);
    bench_stop();
  }
}

static void time_loads(const char *path, bool map) {
  while (bench_start()) {
    tfckpt_source *source = bench_open(path, (tfckpt_open_options){.map = map});
    tfckpt_array *arrays = bench_load(source, map);
    tfckpt_close(source);
    bench_stop();
    tally_arrays(bench_open(path, PLAINLY), arrays);
  }
}

static void load(char **operands) {
  time_loads(operands[0], false);
}

static void map(char **operands) {
  time_loads(operands[0], true);
}

static void variable(char **operands) {
  while (bench_start()) {
    tfckpt_extent box[TFCKPT_MAX_RANK];
    tfckpt_array array;
    tfckpt_source *source = bench_open(operands[0], (tfckpt_open_options){.only_for = operands[1]});
    bench_check(tfckpt_read_variable(source, operands[1], NULL, box, &array, &bench_error));
    tfckpt_tensor tensor = *array.tensor;
    tfckpt_close(source);
    bench_stop();
    bench_tally = digest(array.data, tensor.dtype, tensor.elements);
    tfckpt_memory_release(array.memory);
  }
}

static void rows(char **operands) {
  tfckpt_open_options options = {.no_verify = bench_is(operands[1], "unchecked")};
  char **numbers = operands + 2;
  size_t count = 0;
  while (numbers[count]) count++;
  int64_t *wanted = bench_allocate(count, sizeof *wanted);
  for (size_t i = 0; i < count; i++) wanted[i] = strtoll(numbers[i], NULL, 10);

  while (bench_start()) {
    tfckpt_source *source = bench_open(operands[0], options);
    tfckpt_array array = {.tensor = tfckpt_tensor_at(source, 0)};
    bench_check(tfckpt_load_rows(source, &array, wanted, count, NULL, &bench_error));
    uint64_t elements = count * array.tensor->shape[1];
    tfckpt_close(source);
    bench_stop();
    bench_tally = digest(array.data, TFCKPT_FLOAT32, elements);
    tfckpt_memory_release(array.memory);
  }
  free(wanted);
}

static void summarize(char **operands) {
  while (bench_start()) {
    tfckpt_summary *summaries = NULL;
    size_t count = 0;
    tfckpt_source *source = bench_open(operands[0], PLAINLY);
    bench_check(tfckpt_summarize(source, TFCKPT_DEFAULT_MAX_ENTRIES, NULL, &summaries, &count,
                                 &bench_error));
    tfckpt_close(source);
    bench_stop();
    bench_tally = (double)count;
    tfckpt_free(summaries);
  }
}

static void verify(char **operands) {
  while (bench_start()) {
    tfckpt_verdict *verdict = NULL;
    tfckpt_source *source = bench_open(operands[0], PLAINLY);
    bench_check(tfckpt_verify(source, NULL, &verdict, &bench_error));
    bench_require(verdict->damage_count == 0, "the input is damaged");
    bench_tally = (double)verdict->bytes;
    tfckpt_verdict_free(verdict);
    tfckpt_close(source);
    bench_stop();
  }
}

static void stats(char **operands) {
  while (bench_start()) {
    tfckpt_statistics *statistics = NULL;
    tfckpt_source *source = bench_open(operands[0], PLAINLY);
    bench_check(tfckpt_stats(source, NULL, &statistics, &bench_error));
    for (size_t i = 0; i < statistics->count; i++) bench_tally += statistics->tensors[i].max;
    tfckpt_statistics_free(statistics);
    tfckpt_close(source);
    bench_stop();
  }
}

static void diff(char **operands) {
  while (bench_start()) {
    tfckpt_comparison *comparison = NULL;
    tfckpt_source *a = bench_open(operands[0], PLAINLY), *b = bench_open(operands[1], PLAINLY);
    bench_check(tfckpt_diff(a, b, NULL, &comparison, &bench_error));
    for (size_t i = 0; i < comparison->different_count; i++)
      bench_tally += comparison->different[i].max_abs.value;
    tfckpt_comparison_free(comparison);
    tfckpt_close(a);
    tfckpt_close(b);
    bench_stop();
  }
}

static void aggregate(char **operands) {
  const tfckpt_aggregator_options options = {.mean = (const char *[]){"."}, .mean_count = 1};
  const tfckpt_report folder = {.path = operands[0]};
  while (bench_start()) {
    tfckpt_aggregator *aggregator = NULL;
    tfckpt_source *result = NULL;
    tfckpt_aggregate_counts counts;
    bench_check(tfckpt_aggregator_new(&options, &aggregator, &bench_error));
    bench_check(tfckpt_aggregator_add_all(aggregator, &folder, 1, NULL, &counts, &bench_error));
    bench_check(tfckpt_aggregator_result(aggregator, &result, &bench_error));
    tfckpt_array *arrays = bench_load(result, false);
    bench_stop();
    tally_arrays(result, arrays);
    tfckpt_aggregator_free(aggregator);
  }
}

/* The first tensor as an embedding table, ready for lookups. */
static void restore(char **operands) {
  while (bench_start()) {
    tfckpt_embedding *table = NULL;
    tfckpt_source *source = bench_open(operands[0], PLAINLY);
    bench_check(
        tfckpt_embedding_load(source, tfckpt_tensor_at(source, 0), NULL, &table, &bench_error));
    tfckpt_close(source);
    bench_stop();
    tfckpt_embedding_rows contents = tfckpt_embedding_snapshot(table);
    bench_tally = (double)contents.shape[0];
    tfckpt_memory_release(contents.memory);
    tfckpt_embedding_free(table);
  }
}

static void sparsify(char **operands) {
  const char *output = "output";
  while (bench_start()) {
    tfckpt_rewrite_report *report = NULL;
    tfckpt_rewrite_options options = {.path = operands[0],
                                      .checkpoint = bench_open(operands[1], PLAINLY),
                                      .outputs = {&output, 1}};
    bench_check(tfckpt_sparsify_gather(&options, NULL, &report, &bench_error));
    tfckpt_close(options.checkpoint);
    bench_stop();
    for (size_t i = 0; i < report->weight_count; i++) bench_tally += !report->weights[i].skipped;
    tfckpt_rewrite_report_free(report);
  }
}

static void shuffle(int64_t *numbers, size_t count) {
  srandom(1);
  for (size_t left = count; left > 1; left--) {
    size_t pick = (size_t)random() % left;
    int64_t picked = numbers[pick];
    numbers[pick] = numbers[left - 1];
    numbers[left - 1] = picked;
  }
}

/* Every row of a [COUNT, 41] tensor as a slice of its own. */
static void register_slices(char **operands) {
  size_t count = strtoull(operands[0], NULL, 10);
  const int64_t shape[] = {(int64_t)count, 41};
  int64_t *order = bench_allocate(count, sizeof *order);
  for (size_t i = 0; i < count; i++) order[i] = (int64_t)i;
  if (bench_is(operands[1], "shuffled")) shuffle(order, count);

  while (bench_start()) {
    tfckpt_slice_set *set = NULL;
    bench_check(tfckpt_slice_set_new(TFCKPT_INT32, 2, shape, &set, &bench_error));
    for (size_t i = 0; i < count; i++) {
      const tfckpt_extent slice[] = {{order[i], 1}, {0, TFCKPT_WHOLE}};
      bench_check(tfckpt_slice_set_register(set, slice, "row", NULL, &bench_error));
    }
    bench_stop();
    tfckpt_slice_set_free(set);
  }
  free(order);
}

static const struct {
  const char *name;
  int least_operands;
  void (*run)(char **operands);
} VERBS[] = {
    {"list", 1, list},                /* PATH */
    {"load", 1, load},                /* PATH */
    {"map", 1, map},                  /* PATH */
    {"variable", 2, variable},        /* PATH NAME */
    {"rows", 2, rows},                /* PATH checked|unchecked ROW... */
    {"summarize", 1, summarize},      /* PATH */
    {"verify", 1, verify},            /* PATH */
    {"stats", 1, stats},              /* PATH */
    {"diff", 2, diff},                /* PATH PATH */
    {"aggregate", 1, aggregate},      /* FOLDER */
    {"restore", 1, restore},          /* PATH */
    {"sparsify", 2, sparsify},        /* GRAPH CHECKPOINT */
    {"register", 2, register_slices}, /* COUNT ordered|shuffled */
};

int main(int argc, char **argv) {
  for (size_t i = 0; i < sizeof VERBS / sizeof *VERBS; i++) {
    if (argc < 2 + VERBS[i].least_operands || !bench_is(argv[1], VERBS[i].name)) continue;
    VERBS[i].run(argv + 2);
    return EXIT_SUCCESS;
  }
  fputs("usage: bench_read VERB OPERAND...\n", stderr);
  return EXIT_FAILURE;
}
