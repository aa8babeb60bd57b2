#include <inttypes.h>
#include <math.h>

#include "command.h"
#include "listing.h"
#include "table.h"

enum { SPARK_WIDTH = 16 };

static bool is_integer(const tfckpt_tensor *tensor) {
  tfckpt_kind kind = tfckpt_dtype_describe(tensor->dtype)->kind;
  return kind == TFCKPT_KIND_BOOL || kind == TFCKPT_KIND_SIGNED || kind == TFCKPT_KIND_UNSIGNED;
}

static tfckpt_dtype widened(const tfckpt_tensor *tensor) {
  return tensor->dtype == TFCKPT_UINT64 ? TFCKPT_UINT64 : TFCKPT_INT64;
}

static cli_words integer_text(const tfckpt_tensor *tensor, int64_t value) {
  cli_words words;
  tfckpt_element_print(widened(tensor), &value, words.text, sizeof words.text);
  return words;
}

/* ---- JSON ---- */

static void json_histogram(cli_json *json, const tfckpt_tensor_stats *stats) {
  cli_json_object(json, "histogram");
  cli_json_real(json, "start", stats->bin_start);
  cli_json_real(json, "width", stats->bin_width);
  cli_json_integers(json, "counts", (const int64_t *)stats->bins, stats->bin_count);
  cli_json_end_object(json);
}

static void json_figures(cli_json *json, const tfckpt_tensor_stats *stats) {
  static const char *const KEYS[] = {"min", "max", "mean", "std", "histogram", NULL};
  if (!stats->bin_count) {
    for (const char *const *key = KEYS; *key; key++) cli_json_text(json, *key, NULL);
    return;
  }
  if (is_integer(stats->tensor)) {
    cli_json_numbers(json, "min", widened(stats->tensor), &stats->integer_min, 1);
    cli_json_numbers(json, "max", widened(stats->tensor), &stats->integer_max, 1);
  } else {
    cli_json_real(json, "min", stats->min);
    cli_json_real(json, "max", stats->max);
  }
  cli_json_real(json, "mean", stats->mean);
  cli_json_real(json, "std", stats->std);
  json_histogram(json, stats);
}

static void print_json(const tfckpt_statistics *all) {
  cli_json json = {0};
  cli_json_object(&json, NULL);
  cli_json_text(&json, "path", tfckpt_source_path(all->source));
  cli_json_text(&json, "format", tfckpt_format_name(tfckpt_source_format(all->source)));
  cli_json_array(&json, "tensors");
  for (size_t i = 0; i < all->count; i++) {
    const tfckpt_tensor_stats *stats = &all->tensors[i];
    cli_json_object(&json, NULL);
    cli_json_describe(&json, stats->tensor);
    cli_json_count(&json, "count", stats->count);
    cli_json_count(&json, "zeros", stats->zeros);
    cli_json_count(&json, "nan", stats->nans);
    cli_json_count(&json, "inf", stats->infinities);
    json_figures(&json, stats);
    cli_json_end_object(&json);
  }
  cli_json_end_array(&json);
  cli_json_end_object(&json);
}

/* ---- The table ---- */

static bool is_bad(const tfckpt_tensor_stats *stats) {
  return stats->nans || stats->infinities;
}

/* Heights round up, so that a lone outlier shows. */
static cli_words sparkline(const tfckpt_tensor_stats *stats) {
  static const char *const BARS[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  size_t group = (stats->bin_count + SPARK_WIDTH - 1) / SPARK_WIDTH, used = 0;
  double sums[SPARK_WIDTH] = {0}, tallest = 1;
  for (size_t i = 0; i < stats->bin_count; i++)
    tallest = fmax(tallest, sums[i / group] += (double)stats->bins[i]);
  cli_words line = {{0}};
  for (size_t i = 0; i * group < stats->bin_count; i++) {
    const char *bar = BARS[(size_t)ceil(sums[i] / tallest * 8)];
    used += (size_t)snprintf(line.text + used, sizeof line.text - used, "%s", bar);
  }
  return line;
}

static void fill_extreme(cli_row *row, const tfckpt_tensor *tensor, double value, int64_t exact) {
  if (is_integer(tensor))
    cli_cell(row, CLI_PLAIN, cli_bytes(integer_text(tensor, exact).text));
  else
    cli_cellf(row, CLI_PLAIN, "%.4g", value);
}

static void fill_figures(cli_row *row, const tfckpt_tensor_stats *stats) {
  if (!stats->bin_count) {
    for (int column = 0; column < 4; column++) cli_cell(row, CLI_DIM, cli_bytes("-"));
    return;
  }
  fill_extreme(row, stats->tensor, stats->min, stats->integer_min);
  fill_extreme(row, stats->tensor, stats->max, stats->integer_max);
  cli_cellf(row, CLI_PLAIN, "%.4g", stats->mean);
  cli_cellf(row, CLI_PLAIN, "%.4g", stats->std);
}

static void fill_count(cli_row *row, uint64_t count, cli_style style) {
  cli_cellf(row, count ? style : CLI_DIM, "%" PRIu64, count);
}

static void fill(cli_row *row, size_t index, void *context) {
  const tfckpt_tensor_stats *stats = &((const tfckpt_statistics *)context)->tensors[index];
  const tfckpt_tensor *tensor = stats->tensor;
  char shape[TFCKPT_SLICE_TEXT_SIZE];
  tfckpt_shape_print(tensor->rank, tensor->shape, shape, sizeof shape);
  cli_cell(row, is_bad(stats) ? CLI_RED : CLI_PLAIN, cli_name(tensor));
  cli_cell(row, CLI_CYAN, cli_bytes(tfckpt_dtype_describe(tensor->dtype)->name));
  cli_cell(row, CLI_PLAIN, cli_bytes(shape));
  fill_figures(row, stats);
  fill_count(row, stats->zeros, CLI_PLAIN);
  fill_count(row, stats->nans, CLI_RED);
  fill_count(row, stats->infinities, CLI_RED);
  if (cli_is_terminal(stdout) && stats->min < stats->max)
    cli_cell(row, CLI_PLAIN, cli_bytes(sparkline(stats).text));
}

/* What went wrong comes last, where it cannot scroll away. */
static void print_summary(const tfckpt_statistics *all) {
  enum { MOST_NAMED = 10 };
  size_t bad = 0;
  for (size_t i = 0; i < all->count; i++) bad += is_bad(&all->tensors[i]);
  cli_list_totals(stdout, all->source);
  if (bad)
    cli_putf(stdout, CLI_RED, "; NaN or Inf in %s:", cli_counted(bad, "tensor").text);
  else
    fputs("; no NaN or Inf", stdout);
  putchar('\n');
  for (size_t i = 0, named = 0; i < all->count && named < MOST_NAMED; i++) {
    const tfckpt_tensor_stats *stats = &all->tensors[i];
    if (!is_bad(stats)) continue;
    fputs("  ", stdout);
    cli_put(stdout, CLI_RED, cli_name(stats->tensor));
    printf(": %" PRIu64 " NaN and %" PRIu64 " Inf in %s\n", stats->nans, stats->infinities,
           cli_counted(stats->count, "value").text);
    named++;
  }
  if (bad > MOST_NAMED) printf("  and %zu more\n", bad - MOST_NAMED);
}

static tfckpt_status report(cli_call *call, tfckpt_statistics *all, tfckpt_error *err) {
  const char *page = cli_text(call, "html");
  if (page) {
    CLI_TRY(tfckpt_statistics_write_html(all, page, cli_flag(call, "force"), err));
    cli_say("wrote %s", page);
  }
  if (cli_flag(call, "json")) {
    print_json(all);
    return TFCKPT_OK;
  }
  if (!page)
    cli_print_table(
        &(cli_table){.titles = {"name", "dtype", "shape", ">min", ">max", ">mean", ">std", ">zeros",
                                ">NaN", ">Inf", cli_is_terminal(stdout) ? "histogram" : NULL},
                     .row_count = all->count,
                     .fill = fill,
                     .context = all});
  print_summary(all);
  return TFCKPT_OK;
}

static tfckpt_status stats(cli_call *call, tfckpt_error *err) {
  tfckpt_source *source;
  tfckpt_statistics *all;
  CLI_TRY(cli_open(call, call->operands[0], &source, err));
  CLI_TRY(tfckpt_stats(source, &call->run, &all, err));
  tfckpt_status st = report(call, all, err);
  tfckpt_statistics_free(all);
  return st;
}

const cli_command cli_command_stats = {
    .name = "stats",
    .operands = "PATH",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "range, mean, zeros, NaN and histogram of each tensor",
    .description =
        "Min, max, mean and std are of the finite values. Complex numbers count as their "
        "magnitudes, and strings as their lengths. On a terminal each row ends with a histogram.",
    .groups = CLI_OPEN | CLI_SELECT | CLI_JSON | CLI_FORCE,
    .options =
        (const cli_option[]){
            {"html", "DST", "write the table as a self-contained web page", CLI_TEXT}, {0}},
    .examples =
        (const cli_example[]){{"training/", "Find where a NaN is"},
                              {"model.ckpt --html stats.html", "Make a page to sort and share"},
                              {0}},
    .run = stats};
