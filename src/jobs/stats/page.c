/* Statistics as one HTML page that loads nothing else. */
#include <math.h>

#include "source/source.h"
#include "storage/publish.h"
#include "storage/sample.h"
#include "tfckpt/compare.h"
#include "tfckpt/text.h"

enum { CHART_HEIGHT = 40 };

static const char HEAD[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
    "<style>\n"
    ":root { color-scheme: light dark; --alarm: #e5383b; --faint: #8883 }\n"
    "body { font: 14px system-ui, sans-serif; margin: 2em }\n"
    "h1 { font-size: 1.3em; overflow-wrap: anywhere }\n"
    "input { font: inherit; padding: .3em .5em; width: 20em; max-width: 100% }\n"
    "table { border-collapse: collapse; margin-top: 1em; font-variant-numeric: tabular-nums }\n"
    "th, td { padding: .3em .6em; text-align: right; white-space: nowrap; "
    "border-bottom: 1px solid var(--faint) }\n"
    "th:nth-child(-n+3), td:nth-child(-n+3), th:last-child, td:last-child { text-align: left }\n"
    "td:first-child { font-family: monospace; white-space: pre-wrap; overflow-wrap: anywhere; "
    "min-width: 16em }\n"
    "th { position: sticky; top: 0; background: Canvas }\n"
    "button { all: unset; cursor: pointer } button:focus-visible { outline: auto }\n"
    "[aria-sort=ascending] button::after { content: ' \\25b4' }\n"
    "[aria-sort=descending] button::after { content: ' \\25be' }\n"
    "tbody tr:hover { background: var(--faint) }\n"
    ".alarm { color: var(--alarm); font-weight: bold } tr.bad { background: #e5383b22 }\n"
    "svg { display: block; width: 192px; height: 28px; fill: #4682b4 }\n"
    "</style>\n";

static const char *const COLUMNS[] = {"name", "dtype", "shape", "values", "min", "max",
                                      "mean", "std",   "zeros", "NaN",    "Inf"};

static const char TAIL[] =
    "</tbody>\n</table>\n<script>\n"
    "const body = document.querySelector('tbody'), rows = [...body.rows];\n"
    "const headings = [...document.querySelectorAll('th')];\n"
    "const words = new Intl.Collator('en', {numeric: true});\n"
    "for (const button of document.querySelectorAll('th button')) button.onclick = () => {\n"
    "  const heading = button.parentNode, column = heading.cellIndex, isText = column < 3;\n"
    "  const was = heading.getAttribute('aria-sort');\n"
    "  const sign = (was ? was == 'descending' : isText) ? 1 : -1;\n"
    "  for (const other of headings) other.removeAttribute('aria-sort');\n"
    "  heading.setAttribute('aria-sort', sign > 0 ? 'ascending' : 'descending');\n"
    "  const keyOf = cell => isText ? cell.textContent : +cell.dataset.value;\n"
    "  const order = (a, b) =>\n"
    "    isText ? sign * words.compare(a, b) : isNaN(a) - isNaN(b) || sign * (a - b);\n"
    "  const keyed = rows.map(row => [keyOf(row.cells[column]), row]);\n"
    "  body.replaceChildren();\n"
    "  for (const [, row] of keyed.sort(([a], [b]) => order(a, b))) body.append(row);\n"
    "};\n"
    "document.querySelector('input').oninput = event => {\n"
    "  const wanted = event.target.value.toLowerCase();\n"
    "  for (const row of rows)\n"
    "    row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);\n"
    "};\n"
    "</script>\n</html>\n";

static void put(tfckpt_buffer *page, const char *markup) {
  tfckpt_buffer_append(page, markup, strlen(markup));
}

/* Untrusted text. What a page cannot show is spelled in hexadecimal. */
static void put_text(tfckpt_buffer *page, tfckpt_bytes text) {
  bool is_utf8 = tfckpt_is_utf8(text);
  for (size_t i = 0; i < text.size; i++) {
    uint8_t byte = (uint8_t)text.data[i];
    if (byte < ' ' || byte == 0x7f || (byte > 0x7f && !is_utf8))
      tfckpt_buffer_printf(page, "\\x%02x", byte);
    else if (strchr("&<>\"'", byte))
      tfckpt_buffer_printf(page, "&#%d;", byte);
    else
      tfckpt_buffer_put(page, byte);
  }
}

static void put_count(tfckpt_buffer *page, uint64_t count, bool alarming) {
  tfckpt_buffer_printf(page, "<td data-value=%" PRIu64 "%s>%" PRIu64, count,
                       alarming && count ? " class=alarm" : "", count);
}

static void put_number(tfckpt_buffer *page, double number) {
  if (isnan(number)) {
    put(page, "<td>");
    return;
  }
  char exact[64];
  tfckpt_element_print(TFCKPT_FLOAT64, &number, exact, sizeof exact);
  bool is_count = fabs(number) < 1e9 && number == trunc(number);
  tfckpt_buffer_printf(page, "<td data-value=%s title=%s>%.*g", exact, exact, is_count ? 9 : 4,
                       number);
}

/* Heights round up, so that a lone outlier shows. */
static void put_chart(tfckpt_buffer *page, const tfckpt_tensor_stats *stats) {
  put(page, "<td>");
  if (stats->bin_count < 2) {
    if (stats->bins && stats->bins[0] > 1 && stats->min == stats->max) put(page, "all alike");
    return;
  }
  uint64_t tallest = 1;
  for (size_t i = 0; i < stats->bin_count; i++) tallest = TFCKPT_MAX(tallest, stats->bins[i]);
  tfckpt_buffer_printf(page,
                       "<svg viewBox=\"0 0 %zu %d\" preserveAspectRatio=none role=img><title>%zu "
                       "bins of width %g from %g</title><path d=\"M0 %d",
                       stats->bin_count, CHART_HEIGHT, stats->bin_count, stats->bin_width,
                       stats->bin_start, CHART_HEIGHT);
  for (size_t i = 0; i < stats->bin_count; i++) {
    int height = (int)ceil((double)stats->bins[i] / (double)tallest * (double)CHART_HEIGHT);
    tfckpt_buffer_printf(page, "V%dh1", CHART_HEIGHT - (height == 1 ? 2 : height));
  }
  tfckpt_buffer_printf(page, "V%dz\"/></svg>", CHART_HEIGHT);
}

static bool is_bad(const tfckpt_tensor_stats *stats) {
  return stats->nans || stats->infinities;
}

static void put_row(tfckpt_buffer *page, const tfckpt_tensor_stats *stats) {
  const tfckpt_tensor *tensor = stats->tensor;
  put(page, is_bad(stats) ? "<tr class=bad><td>" : "<tr><td>");
  put_text(page, tfckpt_name_of(tensor));
  tfckpt_buffer_printf(page, "<td>%s<td>%s", tfckpt_dtype_name(tensor->dtype),
                       TFCKPT_SHAPE_TEXT(tensor->rank, tensor->shape));
  put_count(page, stats->count, false);
  put_number(page, stats->min);
  put_number(page, stats->max);
  put_number(page, stats->mean);
  put_number(page, stats->std);
  put_count(page, stats->zeros, false);
  put_count(page, stats->nans, true);
  put_count(page, stats->infinities, true);
  put_chart(page, stats);
  put(page, "\n");
}

static void put_heading(tfckpt_buffer *page, const tfckpt_statistics *statistics) {
  size_t bad = 0;
  for (size_t i = 0; i < statistics->count; i++) bad += is_bad(&statistics->tensors[i]);
  tfckpt_bytes path = tfckpt_text(statistics->source->path);
  put(page, "<title>");
  put_text(page, path);
  put(page, "</title>\n<h1>");
  put_text(page, path);
  tfckpt_buffer_printf(page, "</h1>\n<p>%zu tensor%s; ", statistics->count,
                       tfckpt_plural(statistics->count));
  if (bad)
    tfckpt_buffer_printf(page, "<span class=alarm>NaN or Inf in %zu</span>", bad);
  else
    put(page, "no NaN or Inf");
  put(page,
      ". Figures are of the finite values, the magnitudes of complex numbers and the lengths of "
      "strings.</p>\n<input type=search placeholder=\"Filter by name\" aria-label=\"Filter by "
      "name\">\n<table>\n<thead><tr>");
  for (size_t i = 0; i < TFCKPT_COUNT(COLUMNS); i++)
    tfckpt_buffer_printf(page, "<th><button>%s</button>", COLUMNS[i]);
  put(page, "<th>histogram</thead>\n<tbody>\n");
}

/* A slip of the hand must not put a page in the place of a checkpoint. */
static tfckpt_status check_replaceable(const char *path, tfckpt_error *err) {
  tfckpt_store *store;
  tfckpt_file *old = NULL;
  tfckpt_sample sample;
  TFCKPT_TRY(tfckpt_local_store_new(false, &store, err));
  tfckpt_status st = tfckpt_store_try(store, path, &old, err);
  if (old && old->size && !(st = tfckpt_sample_take(old, &sample, err)) &&
      !tfckpt_sample_is_html(&sample))
    st = tfckpt_fail(err, TFCKPT_EXISTS, "%s is not a web page, so it will not be replaced", path);
  tfckpt_file_close(old);
  tfckpt_store_close(store);
  return st;
}

tfckpt_status tfckpt_statistics_write_html(const tfckpt_statistics *statistics, const char *path,
                                           bool overwrite, tfckpt_error *err) {
  TFCKPT_TRY(check_replaceable(path, err));
  tfckpt_buffer page = {0};
  put(&page, HEAD);
  put_heading(&page, statistics);
  for (size_t i = 0; i < statistics->count; i++) put_row(&page, &statistics->tensors[i]);
  put(&page, TAIL);
  tfckpt_status st = tfckpt_buffer_check(&page, err);
  if (!st) st = tfckpt_publish_file(path, tfckpt_buffer_bytes(&page), overwrite, err);
  tfckpt_buffer_free(&page);
  return st;
}
