/* Guessing which command or option a typo means. */
#include <ctype.h>
#include <string.h>

#include "program.h"

enum { MAX_WORD = 40 };

static size_t least(size_t a, size_t b) {
  return a < b ? a : b;
}

/* Insertions, deletions, changes and swaps of neighbours; letter case is free. */
static size_t edit_distance(const char *typed, size_t rows, const char *known, size_t columns) {
  size_t cost[MAX_WORD + 1][MAX_WORD + 1];
  for (size_t i = 0; i <= rows; i++) cost[i][0] = i;
  for (size_t j = 0; j <= columns; j++) cost[0][j] = j;
  for (size_t i = 1; i <= rows; i++) {
    for (size_t j = 1; j <= columns; j++) {
      bool differ = tolower((unsigned char)typed[i - 1]) != known[j - 1];
      cost[i][j] = least(least(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differ);
      if (i > 1 && j > 1 && typed[i - 1] == known[j - 2] && typed[i - 2] == known[j - 1])
        cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost[rows][columns];
}

void cli_guess_consider(cli_guess *guess, const char *known) {
  size_t typed_size = strlen(guess->typed), known_size = strlen(known);
  if (typed_size > MAX_WORD || known_size > MAX_WORD) return;
  size_t distance = edit_distance(guess->typed, typed_size, known, known_size);
  bool near = distance <= (known_size + 2) / 3 || (typed_size > 2 && strstr(known, guess->typed));
  if (near && (!guess->best || distance < guess->distance))
    *guess = (cli_guess){guess->typed, known, distance};
}
