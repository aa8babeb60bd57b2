/* The targets that are jobs with parsers of their own: edits, aggregation and graph rewrites. */
#include "fuzz.h"

/* The first file is the object graph, and the names of the others are those of the tensors. */
static bool open_objects(const fuzz_input *input, tfckpt_source **out) {
  static const float VALUES[4] = {1, 2, 3, 4};
  static const int64_t SHAPE[2] = {2, 2};
  tfckpt_input tensors[MAX_FILES] = {{.name = "_CHECKPOINTABLE_OBJECT_GRAPH",
                                      .dtype = TFCKPT_STRING,
                                      .data = &input->files->contents}};
  for (size_t i = 1; i < input->file_count; i++)
    tensors[i] = (tfckpt_input){.name = input->files[i].name,
                                .dtype = TFCKPT_FLOAT32,
                                .rank = 2,
                                .shape = SHAPE,
                                .data = VALUES};
  return succeeds(tfckpt_open_arrays(tensors, input->file_count, out, ERR));
}

enum { UNEDITED_V1 = 0xf0 }; /* the edits of the object graph take up all of the choice */

/* Merges it with a copy whose objects lie one level deeper. */
static void merge_with_twin(tfckpt_source *source) {
  tfckpt_edits *edits;
  tfckpt_source *both[2] = {source}, *view;
  REQUIRE(!tfckpt_edits_new(&edits, ERR));
  REQUIRE(!tfckpt_edits_add(edits, "rename", "^(\\w+/)=$1twin/", ERR));
  if (succeeds(tfckpt_edit(source, edits, TFCKPT_FORMAT_NPZ, &RUN, &both[1], ERR))) {
    if (succeeds(tfckpt_union(both, 2, &view, ERR))) exercise(view, UNEDITED_V1);
    tfckpt_close(both[1]);
  }
  tfckpt_edits_free(edits);
}

void fuzz_object_graph(const fuzz_input *input) {
  static const char *const EDITS[8][2] = {{"drop-optimizer"},
                                          {"use-ema"},
                                          {"clean-names"},
                                          {"exclude", "bias"},
                                          {"include", "model"},
                                          {"rename", "^model/=net/inner/"},
                                          {"rename", "kernel=weight"},
                                          {"rename", "^model/(\\w+)/=$1/"}};
  tfckpt_source *source, *view;
  tfckpt_edits *edits;
  tfckpt_purpose purposes[MAX_FILES];
  if (!open_objects(input, &source)) return;
  succeeds(tfckpt_classify(source, purposes, ERR));
  REQUIRE(!tfckpt_edits_new(&edits, ERR));
  for (size_t i = 0; i < TFCKPT_COUNT(EDITS); i++)
    if (input->choice >> i & 1) succeeds(tfckpt_edits_add(edits, EDITS[i][0], EDITS[i][1], ERR));
  if (succeeds(tfckpt_edit(source, edits, TFCKPT_FORMAT_TF_V2, &RUN, &view, ERR)))
    exercise(view, UNEDITED_V1);
  tfckpt_edits_free(edits);
  merge_with_twin(source);
  tfckpt_close(source);
}

/* Each file is a report or a saved state. */
void fuzz_aggregate(const fuzz_input *input) {
  static const char *const SUM[] = {"^s"}, *const MEAN[] = {"^m"}, *const KEYS[] = {"k0", "k1"};
  static const tfckpt_aggregator_options KINDS[] = {
      {.sum = SUM, .sum_count = 1},
      {.sum = SUM, .sum_count = 1, .mean = MEAN, .mean_count = 1, .weight = "w"},
      {.sum = SUM, .sum_count = 1, .group_by = KEYS, .group_by_count = 2},
      {0}};
  tfckpt_aggregator_options options = KINDS[input->choice % TFCKPT_COUNT(KINDS)];
  options.wide = input->choice & 4;
  options.max_report_size = 1 << 16;
  tfckpt_report reports[MAX_FILES];
  for (size_t i = 0; i < input->file_count; i++)
    reports[i] = input->in_memory ? (tfckpt_report){.contents = input->files[i].contents}
                                  : (tfckpt_report){.path = input->files[i].name};
  tfckpt_aggregate_options how = {.skip_bad = input->choice & 8, .open = input->open};
  tfckpt_aggregator *aggregator;
  tfckpt_aggregate_counts counts;
  tfckpt_source *made;
  REQUIRE(!tfckpt_aggregator_new(&options, &aggregator, ERR));
  succeeds(tfckpt_aggregator_add_all(aggregator, reports, input->file_count, &how, &counts, ERR));
  if (succeeds(tfckpt_aggregator_state(aggregator, &made, ERR))) {
    succeeds(tfckpt_aggregator_merge(aggregator, made, &RUN, ERR));
    tfckpt_close(made);
  }
  if (succeeds(tfckpt_aggregator_result(aggregator, &made, ERR))) exercise(made, input->choice);
  tfckpt_aggregator_free(aggregator);
}

static const char *const OUTPUTS[] = {"out"}, *const INPUTS[] = {"ids"};

static tfckpt_rewrite_options rewrite_options(const fuzz_input *input) {
  return (tfckpt_rewrite_options){.path = input->in_memory ? NULL : input->text,
                                  .contents = input->files->contents,
                                  .outputs = {OUTPUTS, !(input->choice & 1)},
                                  .clear_devices = input->choice & 2,
                                  .open = &input->open,
                                  .run = &RUN};
}

static void check_rewrite(tfckpt_rewrite_report *report) {
  tfckpt_source *source;
  for (size_t i = 0; i < report->weight_count; i++)
    REQUIRE(report->weights[i].rows_kept <= report->weights[i].rows);
  if (succeeds(tfckpt_open_memory(report->contents, report->size, NULL, &source, ERR)))
    tfckpt_close(source);
  tfckpt_rewrite_report_free(report);
}

void fuzz_freeze(const fuzz_input *input) {
  tfckpt_rewrite_options options = rewrite_options(input);
  tfckpt_rewrite_report *report;
  if (succeeds(tfckpt_freeze(&options, &report, ERR))) check_rewrite(report);
}

void fuzz_sparsify(const fuzz_input *input) {
  tfckpt_rewrite_options options = rewrite_options(input);
  tfckpt_sparsify_options how = {
      .inputs = {INPUTS, 1}, .exact = input->choice & 4, .no_range_check = input->choice & 8};
  tfckpt_rewrite_report *report;
  if (succeeds(tfckpt_sparsify_gather(&options, &how, &report, ERR))) check_rewrite(report);
}
