#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "excerpt.h"
#include "listing.h"

/* As in NumPy: a tensor of more values than this shows three from each end of each axis. */
enum { DEFAULT_VALUES = 1000, DEFAULT_EACH = 6 };

typedef struct showing {
  cli_call *call;
  tfckpt_source *source;
  cli_json *json; /* NULL for text */
  const char *slice;
  int64_t *rows, *row_indices; /* as given, and in the current tensor */
  size_t row_count;
  size_t shown, failed;
} showing;

static tfckpt_status parse_options(showing *job, tfckpt_error *err) {
  cli_call *call = job->call;
  const char *const *items = cli_split(call, cli_text(call, "rows"), &job->row_count);
  job->slice = cli_text(call, "slice");
  if (job->slice && items) return cli_refuse(err, "give --slice or --rows, not both");
  if (cli_flag(call, "all") && cli_flag(call, "max"))
    return cli_refuse(err, "give --max or --all, not both");
  job->rows = cli_allocate(call, job->row_count, sizeof *job->rows);
  job->row_indices = cli_allocate(call, job->row_count, sizeof *job->rows);
  for (size_t i = 0; items && i < job->row_count; i++) {
    char *end;
    errno = 0;
    job->rows[i] = strtoll(items[i], &end, 10);
    if (errno || *end || end == items[i])
      return cli_refuse(err, "--rows takes whole numbers such as 3,17,4, not '%s'", items[i]);
  }
  return TFCKPT_OK;
}

/* A checkpoint with a damaged catalogue will do, if the tensors named are in the sound part. */
static tfckpt_status open_source(showing *job, tfckpt_error *err) {
  cli_call *call = job->call;
  tfckpt_status st = cli_open(call, call->operands[0], &job->source, err);
  if (st != TFCKPT_CORRUPT || call->operand_count == 1) return st;
  tfckpt_open_options options = cli_open_options(call);
  options.salvage = true;
  options.run = &(tfckpt_run){.threads = call->run.threads};
  if (cli_open_with(call, call->operands[0], &options, &job->source, &(tfckpt_error){0})) return st;
  for (size_t i = 1; i < call->operand_count; i++)
    if (!tfckpt_lookup(job->source, cli_bytes(call->operands[i]))) return st;
  cli_note("%s", err->message);
  return TFCKPT_OK;
}

/* ---- Choosing the values ---- */

typedef struct wanted_id {
  int64_t id, row; /* the row is -1 until it is found */
} wanted_id;

static int compare_ids(const void *a, const void *b) {
  int64_t first = ((const wanted_id *)a)->id, second = ((const wanted_id *)b)->id;
  return (first > second) - (first < second);
}

/* One walk over the table's ids, which are in no order, finds all that are wanted. */
static tfckpt_status find_ids(showing *job, const tfckpt_tensor *table, tfckpt_error *err) {
  size_t count = job->row_count;
  wanted_id *wanted = cli_allocate(job->call, count, sizeof *wanted), *found;
  for (size_t i = 0; i < count; i++) wanted[i] = (wanted_id){job->rows[i], -1};
  qsort(wanted, count, sizeof *wanted, compare_ids);
  for (int64_t row = 0; row < table->shape[0]; row++)
    if ((found = bsearch(&(wanted_id){.id = table->ids[row]}, wanted, count, sizeof *wanted,
                         compare_ids)))
      found->row = row;
  for (size_t i = 0; i < count; i++) {
    found = bsearch(&(wanted_id){.id = job->rows[i]}, wanted, count, sizeof *wanted, compare_ids);
    if (!found || found->row < 0)
      return cli_refuse(err, "no row has the id %" PRId64, job->rows[i]);
    job->row_indices[i] = found->row;
  }
  return TFCKPT_OK;
}

static tfckpt_status find_rows(showing *job, const tfckpt_tensor *tensor, tfckpt_error *err) {
  if (!tensor->rank) return cli_refuse(err, "a scalar has no rows");
  if (tensor->ids) return find_ids(job, tensor, err);
  int64_t height = tensor->shape[0];
  for (size_t i = 0; i < job->row_count; i++) {
    int64_t row = job->rows[i];
    if (row < -height || row >= height)
      return cli_refuse(err, "there is no row %" PRId64 " among its %" PRId64, row, height);
    job->row_indices[i] = row < 0 ? row + height : row;
  }
  return TFCKPT_OK;
}

static void limit(const showing *job, cli_excerpt *excerpt) {
  cli_call *call = job->call;
  if (cli_flag(call, "max")) {
    cli_excerpt_limit(excerpt, cli_count(call, "max", 0), INT64_MAX);
  } else if (cli_flag(call, "all") || job->json) {
    excerpt->whole_strings = true;
  } else if (cli_excerpt_size(excerpt) > DEFAULT_VALUES) {
    cli_excerpt_limit(excerpt, DEFAULT_VALUES, DEFAULT_EACH);
    if (job->row_count) excerpt->axes[0].shown = excerpt->axes[0].length;
  }
}

static tfckpt_status choose(showing *job, cli_excerpt *excerpt, tfckpt_extent *slice,
                            tfckpt_error *err) {
  const tfckpt_tensor *tensor = excerpt->tensor;
  tfckpt_extent box[TFCKPT_MAX_RANK];
  if (job->slice)
    CLI_TRY(tfckpt_slice_parse_within(job->slice, tensor->rank, tensor->shape, slice, err));
  CLI_TRY(tfckpt_slice_resolve(tensor->rank, tensor->shape, job->slice ? slice : NULL, box, err));
  for (size_t i = 0; i < tensor->rank; i++)
    excerpt->axes[i] = (cli_axis){box[i].start, box[i].length, NULL, box[i].length};
  if (job->row_count) {
    CLI_TRY(find_rows(job, tensor, err));
    excerpt->axes[0] =
        (cli_axis){0, (int64_t)job->row_count, job->row_indices, (int64_t)job->row_count};
  }
  limit(job, excerpt);
  return TFCKPT_OK;
}

/* ---- Saying which they are ---- */

static int64_t row_label(const cli_excerpt *excerpt, int64_t position) {
  int64_t index = cli_axis_index(excerpt->axes, position);
  return excerpt->tensor->ids ? excerpt->tensor->ids[index] : index;
}

static void describe_as_text(const showing *job, const cli_excerpt *excerpt) {
  const tfckpt_tensor *tensor = excerpt->tensor;
  if (job->shown) putchar('\n');
  cli_print_heading(tensor);
  if (job->slice) cli_putf(stdout, CLI_PLAIN, "  slice %s", job->slice);
  if (tensor->ids || job->row_count) {
    fputs(tensor->ids ? "  ids" : "  rows", stdout);
    for (int64_t i = 0; i < excerpt->axes->shown; i++)
      printf(" %" PRId64 "%s", row_label(excerpt, i),
             i + 1 == cli_axis_gap(excerpt->axes) ? " ..." : "");
  }
  putchar('\n');
}

static void describe_as_json(const showing *job, const cli_excerpt *excerpt,
                             const tfckpt_extent *slice) {
  const tfckpt_tensor *tensor = excerpt->tensor;
  cli_json *json = job->json;
  if (job->slice) cli_json_slice(json, "slice", tensor->rank, slice);
  if (tensor->ids || job->row_count) {
    cli_json_array(json, tensor->ids ? "ids" : "rows");
    for (int64_t i = 0; i < excerpt->axes->shown; i++)
      cli_json_integer(json, NULL, row_label(excerpt, i));
    cli_json_end_array(json);
  }
  if (!cli_flag(job->call, "max") || !cli_excerpt_size(excerpt)) return;
  cli_json_array(json, "indices");
  for (const cli_axis *axis = excerpt->axes; axis < excerpt->axes + tensor->rank; axis++) {
    cli_json_array(json, NULL);
    for (int64_t i = 0; i < axis->shown; i++) cli_json_integer(json, NULL, cli_axis_index(axis, i));
    cli_json_end_array(json);
  }
  cli_json_end_array(json);
}

static tfckpt_status show_values(showing *job, const tfckpt_tensor *tensor, tfckpt_error *err) {
  cli_excerpt excerpt = {.source = job->source, .tensor = tensor, .run = &job->call->run};
  tfckpt_extent slice[TFCKPT_MAX_RANK];
  if (choose(job, &excerpt, slice, err)) return cli_error_context(err, "tensor '%s'", tensor->name);
  if (job->json)
    describe_as_json(job, &excerpt, slice);
  else
    describe_as_text(job, &excerpt);
  job->shown++;
  return cli_excerpt_print(&excerpt, job->json, err);
}

/* Showing any value of a tensor checks all of it, which goes faster for many in one job. So this
 * reads a value each of the next few, and returns how many. A fault will show again in its turn. */
static size_t check_ahead(const showing *job, const tfckpt_tensor *const *tensors, size_t count) {
  enum { MOST_TENSORS = 256, MOST_BYTES = 256 << 20 };
  tfckpt_extent first[TFCKPT_MAX_RANK];
  tfckpt_array arrays[MOST_TENSORS];
  size_t taken = 0, used = 0;
  if (job->slice || job->row_count || cli_flag(job->call, "no-verify")) return count;
  for (size_t i = 0; i < TFCKPT_MAX_RANK; i++) first[i] = (tfckpt_extent){0, 1};
  for (uint64_t bytes = 0; taken < count && used < MOST_TENSORS && bytes < MOST_BYTES; taken++) {
    const tfckpt_tensor *tensor = tensors[taken];
    if (tensor->elements <= DEFAULT_VALUES) continue;
    arrays[used++] = (tfckpt_array){.tensor = tensor, .slice = first};
    bytes += tensor->bytes;
  }
  tfckpt_load_options options = {.run = &job->call->run};
  if (used > 1) tfckpt_load(job->source, arrays, used, &options, NULL);
  for (size_t i = 0; i < used; i++) tfckpt_memory_release(arrays[i].memory);
  return taken;
}

/* One tensor that cannot be read does not hide the others. */
static tfckpt_status show_all(showing *job, const tfckpt_tensor *const *tensors, size_t count,
                              tfckpt_error *err) {
  for (size_t i = 0, checked = 0; i < count && !ferror(stdout); i++) {
    if (i == checked) checked += check_ahead(job, tensors + i, count - i);
    if (job->json) {
      cli_json_object(job->json, NULL);
      cli_json_describe(job->json, tensors[i]);
    }
    if (show_values(job, tensors[i], err)) {
      job->failed++;
      if (job->json) cli_json_text(job->json, "error", err->message);
      if (!job->json && count > 1) cli_complain(err->message);
    }
    if (job->json) cli_json_end_object(job->json);
  }
  if (!job->failed) return TFCKPT_OK;
  if (count == 1) return err->code;
  return cli_refuse(err, "could not show %zu of %s", job->failed,
                    cli_counted(count, "tensor").text);
}

static tfckpt_status describe(showing *job, tfckpt_error *err) {
  cli_call *call = job->call;
  if (call->operand_count > 1 || job->slice || job->row_count || cli_flag(call, "max") ||
      cli_flag(call, "all"))
    return cli_refuse(
        err, "--describe has a fixed form; choose its tensors with --include and --exclude");
  tfckpt_summary *summaries;
  size_t count;
  CLI_TRY(tfckpt_describe(job->source, &call->run, &summaries, &count, err));
  if (job->json) cli_json_object(job->json, NULL);
  for (size_t i = 0; i < count; i++) {
    if (job->json) {
      cli_json_key(job->json, summaries[i].name);
      cli_json_text(job->json, NULL, summaries[i].text);
    } else {
      cli_put(stdout, CLI_BOLD, summaries[i].name);
      cli_putf(stdout, CLI_PLAIN, " %s", summaries[i].text);
      putchar('\n');
    }
  }
  if (job->json) cli_json_end_object(job->json);
  tfckpt_free(summaries);
  return TFCKPT_OK;
}

static tfckpt_status show(cli_call *call, tfckpt_error *err) {
  cli_json json = {0};
  showing job = {.call = call, .json = cli_flag(call, "json") ? &json : NULL};
  CLI_TRY(parse_options(&job, err));
  CLI_TRY(open_source(&job, err));
  if (cli_flag(call, "describe")) return describe(&job, err);
  size_t named = call->operand_count - 1, count = named ? named : tfckpt_tensor_count(job.source);
  const tfckpt_tensor **tensors = cli_allocate(call, count, sizeof(tfckpt_tensor *));
  for (size_t i = 0; i < count; i++) {
    if (named)
      CLI_TRY(tfckpt_find(job.source, call->operands[i + 1], &tensors[i], err));
    else
      tensors[i] = tfckpt_tensor_at(job.source, i);
  }
  if (!job.json) return show_all(&job, tensors, count, err);
  cli_json_object(&json, NULL);
  cli_json_text(&json, "path", tfckpt_source_path(job.source));
  cli_json_array(&json, "tensors");
  tfckpt_status st = show_all(&job, tensors, count, err);
  cli_json_end_array(&json);
  cli_json_end_object(&json);
  return st;
}

const cli_command cli_command_show = {
    .name = "show",
    .operands = "PATH [NAME...]",
    .min_operands = 1,
    .max_operands = CLI_ANY,
    .summary = "print the values of tensors",
    .description =
        "Prints the tensors named, or else all. Past 1,000 values, it prints three from each end "
        "of each axis; --json prints every value unless --max is given.",
    .groups = CLI_OPEN | CLI_SELECT | CLI_JSON,
    .options =
        (const cli_option[]){
            {"slice", "SLICE", "only this part, as TensorFlow's 0,2:- or NumPy's '[0:2, :]'",
             CLI_TEXT},
            {"rows", "LIST", "only these rows, such as 3,17,4; of an embedding table, these ids",
             CLI_TEXT},
            {"max", "N", "print at most N values of each tensor", CLI_POSITIVE},
            {"all", NULL, "print every value, and long strings in full", CLI_FLAG},
            {"describe", NULL,
             "print one line a tensor, as Federated Compute's DescribeTensor does", CLI_FLAG},
            {0}},
    .examples =
        (const cli_example[]){
            {"model.ckpt global_step dense/bias", "Print two tensors"},
            {"model.ckpt dense/kernel --slice '[0:2, -4:]'", "Print a corner of a matrix"},
            {"model.ckpt embedding --rows 3,17,4 --json", "Look up rows for a script"},
            {0}},
    .run = show};
