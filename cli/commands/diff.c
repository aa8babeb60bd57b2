#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "command.h"
#include "listing.h"

static const char *dtype_of(const tfckpt_tensor *tensor) {
  return tfckpt_dtype_describe(tensor->dtype)->name;
}

/* ---- JSON ---- */

static void json_names(cli_json *json, const char *key, const tfckpt_tensor *const *tensors,
                       size_t count) {
  cli_json_array(json, key);
  for (size_t i = 0; i < count; i++) cli_json_bytes(json, NULL, cli_name(tensors[i]));
  cli_json_end_array(json);
}

static void json_place(cli_json *json, const char *key, const int64_t *at, size_t rank) {
  if (at)
    cli_json_integers(json, key, at, rank);
  else
    cli_json_text(json, key, NULL);
}

static void json_peak(cli_json *json, const char *key, tfckpt_peak peak, uint64_t exact) {
  if (exact)
    cli_json_count(json, key, exact);
  else if (peak.at)
    cli_json_real(json, key, peak.value);
  else
    cli_json_text(json, key, NULL);
}

static void json_difference(cli_json *json, const tfckpt_difference *found) {
  const tfckpt_tensor *a = found->a, *b = found->b;
  cli_json_object(json, NULL);
  cli_json_bytes(json, "name", cli_name(a));
  cli_json_text(json, "reason", found->reason);
  cli_json_text(json, "dtype_a", dtype_of(a));
  cli_json_text(json, "dtype_b", dtype_of(b));
  cli_json_integers(json, "shape_a", a->shape, a->rank);
  cli_json_integers(json, "shape_b", b->shape, b->rank);
  cli_json_count(json, "compared", found->compared);
  cli_json_count(json, "differing", found->differing);
  json_place(json, "first_at", found->first_at, a->rank);
  json_peak(json, "max_abs", found->max_abs, found->integer_max_abs);
  json_place(json, "max_abs_at", found->max_abs.at, a->rank);
  json_peak(json, "max_rel", found->max_rel, 0);
  json_place(json, "max_rel_at", found->max_rel.at, a->rank);
  cli_json_count(json, "new_nan", found->new_nans);
  cli_json_count(json, "gone_nan", found->gone_nans);
  cli_json_count(json, "new_inf", found->new_infinities);
  cli_json_count(json, "gone_inf", found->gone_infinities);
  cli_json_count(json, "keys_only_in_a", found->keys_only_in_a);
  cli_json_count(json, "keys_only_in_b", found->keys_only_in_b);
  cli_json_end_object(json);
}

static void print_json(const tfckpt_comparison *all) {
  cli_json json = {0};
  cli_json_object(&json, NULL);
  json_names(&json, "only_in_a", all->only_in_a, all->only_in_a_count);
  json_names(&json, "only_in_b", all->only_in_b, all->only_in_b_count);
  cli_json_array(&json, "different");
  for (size_t i = 0; i < all->different_count; i++) json_difference(&json, &all->different[i]);
  cli_json_end_array(&json);
  cli_json_count(&json, "equal", all->equal_count);
  cli_json_count(&json, "close", all->close_count);
  cli_json_end_object(&json);
}

/* ---- Text: a line for each tensor, of clauses ---- */

CLI_PRINTF(3) static void clause(size_t *count, cli_style style, const char *format, ...) {
  char text[128];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fputs((*count)++ ? "; " : ": ", stdout);
  cli_put(stdout, style, cli_bytes(text));
}

static void print_indexes(const char *word, size_t rank, const int64_t *indexes) {
  char text[TFCKPT_SLICE_TEXT_SIZE];
  tfckpt_shape_print(rank, indexes, text, sizeof text);
  printf("%s%s", word, text);
}

static void print_place(const tfckpt_difference *found, const char *word, const int64_t *at) {
  if (found->a->rank) print_indexes(word, found->a->rank, at);
}

static void print_structure(const tfckpt_difference *found, size_t *clauses) {
  const tfckpt_tensor *a = found->a, *b = found->b;
  if (!strcmp(found->reason, "shape")) {
    clause(clauses, CLI_YELLOW, "shape");
    print_indexes(" ", a->rank, a->shape);
    print_indexes(" vs ", b->rank, b->shape);
  }
  if (a->dtype != b->dtype) clause(clauses, CLI_YELLOW, "dtype %s vs %s", dtype_of(a), dtype_of(b));
  if (found->keys_only_in_a || found->keys_only_in_b)
    clause(clauses, CLI_YELLOW, "%s only in A, %" PRIu64 " only in B",
           cli_counted(found->keys_only_in_a, "key").text, found->keys_only_in_b);
  if (!a->ids != !b->ids)
    clause(clauses, CLI_YELLOW, "its rows have ids only in %s", a->ids ? "A" : "B");
  if (!strcmp(found->reason, "slices")) clause(clauses, CLI_YELLOW, "other parts of it are stored");
  if (!strcmp(found->reason, "unreadable"))
    clause(clauses, CLI_YELLOW, "values of dtype %s cannot be compared", dtype_of(a));
}

static void print_special(size_t *clauses, const char *kind, uint64_t come, uint64_t gone) {
  if (come) clause(clauses, CLI_RED, "%" PRIu64 " %s appeared", come, kind);
  if (gone) clause(clauses, CLI_PLAIN, "%" PRIu64 " %s gone", gone, kind);
}

static void print_values(const tfckpt_difference *found, size_t *clauses) {
  print_special(clauses, "NaN", found->new_nans, found->gone_nans);
  print_special(clauses, "Inf", found->new_infinities, found->gone_infinities);
  if (found->compared)
    clause(clauses, CLI_PLAIN, "%" PRIu64 " of %" PRIu64 " differ", found->differing,
           found->compared);
  if (found->first_at && (!found->max_abs.at || found->new_nans || found->new_infinities))
    print_place(found, ", first at ", found->first_at);
  if (!found->max_abs.at) return;
  if (found->integer_max_abs)
    clause(clauses, CLI_PLAIN, "max abs %" PRIu64, found->integer_max_abs);
  else
    clause(clauses, CLI_PLAIN, "max abs %.4g", found->max_abs.value);
  print_place(found, " at ", found->max_abs.at);
  if (!found->max_rel.at) return;
  clause(clauses, CLI_PLAIN, "max rel %.4g", found->max_rel.value);
  print_place(found, " at ", found->max_rel.at);
}

static void print_only(const char *side, cli_style style, const tfckpt_tensor *const *tensors,
                       size_t count) {
  for (size_t i = 0; i < count; i++) {
    cli_putf(stdout, style, "only in %s: ", side);
    cli_print_heading(tensors[i]);
    putchar('\n');
  }
}

static void print_totals(const tfckpt_comparison *all, bool differs) {
  size_t clauses = 0;
  cli_put(stdout, differs ? CLI_RED : CLI_GREEN, cli_bytes(differs ? "different" : "same"));
  clause(&clauses, CLI_PLAIN, "%s equal", cli_counted(all->equal_count, "tensor").text);
  if (all->close_count) printf(", %zu within tolerance", all->close_count);
  if (all->different_count) printf(", %zu different", all->different_count);
  if (all->only_in_a_count) printf(", %zu only in A", all->only_in_a_count);
  if (all->only_in_b_count) printf(", %zu only in B", all->only_in_b_count);
  putchar('\n');
}

static void print_text(const tfckpt_comparison *all, bool differs) {
  print_only("A", CLI_RED, all->only_in_a, all->only_in_a_count);
  print_only("B", CLI_GREEN, all->only_in_b, all->only_in_b_count);
  for (size_t i = 0; i < all->different_count; i++) {
    size_t clauses = 0;
    cli_put(stdout, CLI_BOLD, cli_name(all->different[i].a));
    print_structure(&all->different[i], &clauses);
    print_values(&all->different[i], &clauses);
    putchar('\n');
  }
  print_totals(all, differs);
}

static tfckpt_status diff(cli_call *call, tfckpt_error *err) {
  /* A pattern need match in only one of the two, so the library selects, not cli_open. */
  tfckpt_open_options opening = cli_open_options(call);
  tfckpt_source *sources[2];
  for (size_t i = 0; i < 2; i++) {
    CLI_TRY(tfckpt_open(call->operands[i], &opening, &sources[i], err));
    cli_keep(call, sources[i]);
  }
  tfckpt_selection selection = cli_selection(call);
  tfckpt_diff_options options = {.rtol = cli_real(call, "rtol", 0),
                                 .atol = cli_real(call, "atol", 0),
                                 .selection = &selection,
                                 .run = &call->run};
  tfckpt_comparison *all;
  CLI_TRY(tfckpt_diff(sources[0], sources[1], &options, &all, err));
  call->found_fault = all->only_in_a_count || all->only_in_b_count || all->different_count;
  if (cli_flag(call, "json"))
    print_json(all);
  else
    print_text(all, call->found_fault);
  tfckpt_comparison_free(all);
  return TFCKPT_OK;
}

const cli_command cli_command_diff = {
    .name = "diff",
    .operands = "A B",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "compare two checkpoints, of any formats",
    .description =
        "Compares names, shapes, dtypes and every value; the rows of tables are matched by key. "
        "Numbers agree if |a - b| <= atol + rtol * |b|, and NaN agrees with NaN. The exit status "
        "is 1 if anything differs.",
    .groups = CLI_OPEN | CLI_SELECT | CLI_JSON,
    .options = (const cli_option[]){{"rtol", "R", "relative tolerance (default 0)", CLI_REAL},
                                    {"atol", "A", "absolute tolerance (default 0)", CLI_REAL},
                                    {0}},
    .examples = (const cli_example[]){{"model.ckpt model.safetensors", "Check an export"},
                                      {"training/ckpt-10 training/ckpt-20 --atol 1e-3",
                                       "See which weights moved"},
                                      {0}},
    .run = diff};
