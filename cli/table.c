#include "table.h"

#include <stdarg.h>

/* One very long cell overflows, rather than widen every row. */
enum { MAX_WIDTH = 120, GAP = 2 };

struct cli_row {
  const cli_table *table;
  size_t widths[CLI_MAX_COLUMNS];
  bool printing;
  size_t column;
  size_t spaces; /* owed to the next cell that has text, so that no line ends with spaces */
};

void cli_cell(cli_row *row, cli_style style, tfckpt_bytes text) {
  size_t column = row->column++, width = cli_width(stdout, text);
  if (!row->printing) {
    if (width > row->widths[column] && width <= MAX_WIDTH) row->widths[column] = width;
    return;
  }
  size_t padding = row->widths[column] > width ? row->widths[column] - width : 0;
  bool right = row->table->titles[column][0] == '>';
  if (right) row->spaces += padding;
  for (; text.size && row->spaces; row->spaces--) putchar_unlocked(' ');
  cli_put(stdout, style, text);
  row->spaces += GAP + (right ? 0 : padding);
}

void cli_cellf(cli_row *row, cli_style style, const char *format, ...) {
  char text[TFCKPT_SLICE_TEXT_SIZE];
  va_list args;
  va_start(args, format);
  vsnprintf(text, sizeof text, format, args);
  va_end(args);
  cli_cell(row, style, cli_bytes(text));
}

/* Says whether the row had any cells. */
static bool end_row(cli_row *row) {
  bool any = row->column;
  if (any && row->printing) putchar_unlocked('\n');
  row->column = row->spaces = 0;
  return any;
}

static bool run_through(cli_row *row) {
  const cli_table *table = row->table;
  for (size_t i = 0; i < CLI_MAX_COLUMNS && table->titles[i]; i++)
    cli_cell(row, CLI_BOLD, cli_bytes(table->titles[i] + (table->titles[i][0] == '>')));
  end_row(row);
  bool any = false;
  for (size_t i = 0; i < table->row_count; i++) {
    table->fill(row, i, table->context);
    any |= end_row(row);
  }
  return any;
}

void cli_print_table(const cli_table *table) {
  cli_row row = {.table = table};
  if (!run_through(&row)) return;
  cli_erase_progress();
  row.printing = true;
  run_through(&row);
}
