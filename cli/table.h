/* Aligned tables on stdout. Nothing is stored: each row is asked for twice, to measure and then to
 * print. Cells are untrusted text. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include "terminal.h"

#define CLI_MAX_COLUMNS 16

typedef struct cli_row cli_row;

typedef struct cli_table {
  /* Up to the first NULL. A title that starts with '>' aligns its column to the right. */
  const char *titles[CLI_MAX_COLUMNS];
  size_t row_count;
  /* Gives the cells of a row from the left, and may stop early. A row with none is left out. */
  void (*fill)(cli_row *row, size_t index, void *context);
  void *context;
} cli_table;

/* Prints nothing, not even the titles, if there are no rows. */
void cli_print_table(const cli_table *table);

void cli_cell(cli_row *row, cli_style style, tfckpt_bytes text);
CLI_PRINTF(3) void cli_cellf(cli_row *row, cli_style style, const char *format, ...);

#endif
