#include "excerpt.h"

#include <stdlib.h>
#include <string.h>

enum { BATCH = 4096, STRING_PREVIEW = 200 };

/* ---- Choosing ---- */

static int64_t least(int64_t a, int64_t b) {
  return a < b ? a : b;
}

uint64_t cli_excerpt_size(const cli_excerpt *excerpt) {
  uint64_t size = 1;
  for (size_t i = 0; i < excerpt->tensor->rank; i++)
    if (__builtin_mul_overflow(size, (uint64_t)excerpt->axes[i].shown, &size)) size = UINT64_MAX;
  return size;
}

static uint64_t show_of_each(cli_excerpt *excerpt, int64_t count) {
  for (size_t i = 0; i < excerpt->tensor->rank; i++)
    excerpt->axes[i].shown = least(excerpt->axes[i].length, count);
  return cli_excerpt_size(excerpt);
}

void cli_excerpt_limit(cli_excerpt *excerpt, uint64_t most_values, int64_t most_each) {
  int64_t fits = 1;
  for (int64_t most = most_each; fits < most;) {
    int64_t middle = most - (most - fits) / 2;
    if (show_of_each(excerpt, middle) <= most_values)
      fits = middle;
    else
      most = middle - 1;
  }
  show_of_each(excerpt, fits);
  for (size_t i = excerpt->tensor->rank; i-- > 0;) {
    cli_axis *axis = &excerpt->axes[i];
    if (axis->shown == least(axis->length, most_each)) continue;
    axis->shown++;
    if (cli_excerpt_size(excerpt) > most_values) axis->shown--;
  }
}

/* ---- Reading ---- */

/* A place among the values shown. */
typedef struct cursor {
  int64_t at[TFCKPT_MAX_RANK];
  uint64_t passed;
} cursor;

typedef struct batch {
  size_t count, run_count;
  union {
    max_align_t alignment;
    char bytes[BATCH * sizeof(tfckpt_bytes)];
  } values;
  char numbers[BATCH][TFCKPT_NUMBER_TEXT_SIZE];
  tfckpt_array runs[BATCH];
  tfckpt_extent boxes[]; /* of the runs */
} batch;

/* Moves on within the last axis, and returns how many axes then start again. */
static size_t advance(const cli_excerpt *excerpt, cursor *place, int64_t steps) {
  size_t rank = excerpt->tensor->rank, axis = rank;
  place->passed += (uint64_t)steps;
  for (; axis && (place->at[axis - 1] += steps) == excerpt->axes[axis - 1].shown; steps = 1)
    place->at[--axis] = 0;
  return rank - axis;
}

/* How many values from `place` on lie side by side in the tensor. */
static int64_t run_length(const cli_excerpt *excerpt, const cursor *place) {
  size_t rank = excerpt->tensor->rank;
  if (!rank || excerpt->axes[rank - 1].indices) return 1;
  const cli_axis *last = &excerpt->axes[rank - 1];
  int64_t at = place->at[rank - 1], gap = cli_axis_gap(last);
  return (at < gap ? gap : last->shown) - at;
}

static void release(batch *values) {
  for (size_t i = 0; i < values->run_count; i++) tfckpt_memory_release(values->runs[i].memory);
  values->count = values->run_count = 0;
}

static tfckpt_status read_batch(const cli_excerpt *excerpt, cursor place, batch *values,
                                tfckpt_error *err) {
  const tfckpt_tensor *tensor = excerpt->tensor;
  size_t size = tfckpt_dtype_describe(tensor->dtype)->size;
  for (uint64_t total = cli_excerpt_size(excerpt); values->count < BATCH && place.passed < total;) {
    int64_t length = least(run_length(excerpt, &place), (int64_t)(BATCH - values->count));
    tfckpt_extent *box = values->boxes + values->run_count * tensor->rank;
    for (size_t i = 0; i < tensor->rank; i++)
      box[i] = (tfckpt_extent){cli_axis_index(&excerpt->axes[i], place.at[i]),
                               i + 1 < tensor->rank ? 1 : length};
    values->runs[values->run_count++] = (tfckpt_array){
        .tensor = tensor, .slice = box, .data = values->values.bytes + values->count * size};
    values->count += (size_t)length;
    advance(excerpt, &place, length);
  }
  return tfckpt_load(excerpt->source, values->runs, values->run_count,
                     &(tfckpt_load_options){.run = excerpt->run}, err);
}

/* Reading a value of each chosen row makes all their checks in one job, not in one a batch. */
static tfckpt_status check_rows(cli_excerpt firsts, batch *values, tfckpt_error *err) {
  if (cli_excerpt_size(&firsts) <= BATCH || !firsts.axes->indices) return TFCKPT_OK;
  for (size_t i = 1; i < firsts.tensor->rank; i++) firsts.axes[i].shown = 1;
  tfckpt_status st = read_batch(&firsts, (cursor){0}, values, err);
  release(values);
  return st;
}

/* ---- As text ---- */

typedef struct printing {
  const cli_excerpt *excerpt;
  cli_json *json;
  cursor place;
  size_t restarted;     /* axes that start again at `place` */
  size_t column, width; /* of the line */
  size_t padding;       /* owed by the last number, unless the line ends there */
  size_t left, right;   /* the widest numbers so far, before their point and from it on */
} printing;

static void repeat(char character, size_t times) {
  while (times--) putchar_unlocked(character);
}

static void pad_then(printing *p, char character) {
  repeat(' ', p->padding);
  p->padding = 0;
  putchar_unlocked(character);
}

static void break_line(printing *p, size_t lines, size_t indent) {
  p->padding = 0;
  repeat('\n', lines);
  repeat(' ', p->column = indent);
}

/* Makes way for an item of a row, on the same line if that leaves room to close the arrays. */
static void space_for(printing *p, size_t width, bool first) {
  size_t rank = p->excerpt->tensor->rank;
  if (!first && p->column + 1 + width + rank > p->width) {
    break_line(p, 1, rank);
  } else if (!first) {
    pad_then(p, ' ');
    p->column++;
  }
  p->column += width;
}

/* Marks the values left out of `axis`, if they come at `position`. */
static void mark_gap(printing *p, size_t axis, int64_t position) {
  size_t inner = p->excerpt->tensor->rank - 1 - axis;
  if (position != cli_axis_gap(&p->excerpt->axes[axis])) return;
  if (inner)
    break_line(p, inner > 1 ? 2 : 1, axis + 1);
  else
    space_for(p, strlen("..."), false);
  fputs("...", stdout);
}

static void close_arrays(printing *p, size_t count) {
  for (size_t axis = p->excerpt->tensor->rank; count--;) {
    axis--;
    if (p->json) {
      cli_json_end_array(p->json);
    } else {
      mark_gap(p, axis, p->excerpt->axes[axis].shown);
      pad_then(p, ']');
    }
  }
}

static void open_text_arrays(printing *p) {
  size_t outer = p->excerpt->tensor->rank - p->restarted;
  if (outer) mark_gap(p, outer - 1, p->place.at[outer - 1]);
  if (outer && p->restarted) break_line(p, p->restarted > 1 ? 2 : 1, outer);
  repeat('[', p->restarted);
  p->column += p->restarted;
}

static size_t before_point(const char *number) {
  return strchr(number, 'j') ? strlen(number) : strcspn(number, ".");
}

static void format_numbers(printing *p, batch *values) {
  tfckpt_dtype dtype = p->excerpt->tensor->dtype;
  size_t size = tfckpt_dtype_describe(dtype)->size;
  for (size_t i = 0; i < values->count; i++) {
    char *number = values->numbers[i];
    size_t length = tfckpt_element_print(dtype, values->values.bytes + i * size, number,
                                         TFCKPT_NUMBER_TEXT_SIZE);
    size_t left = before_point(number);
    if (left > p->left) p->left = left;
    if (length - left > p->right) p->right = length - left;
  }
}

static void print_number(printing *p, const char *number) {
  size_t left = before_point(number);
  space_for(p, p->left + p->right, !p->place.passed || p->restarted);
  repeat(' ', p->left - left);
  cli_put(stdout, strchr(number, 'n') ? CLI_RED : CLI_PLAIN, cli_bytes(number)); /* nan, inf */
  p->padding = p->right - (strlen(number) - left);
}

/* In pieces that end between characters, so that a string of any size needs no more memory. */
static void print_string(printing *p, tfckpt_dtype dtype, tfckpt_bytes rest) {
  const char *quote = dtype == TFCKPT_STRING ? "\"" : "";
  size_t size = rest.size;
  do {
    tfckpt_bytes piece = rest;
    if (*quote && piece.size > STRING_PREVIEW) {
      piece.size = STRING_PREVIEW;
      while (piece.size > STRING_PREVIEW - 3 && (piece.data[piece.size] & 0xc0) == 0x80)
        piece.size--;
    }
    char text[4 * STRING_PREVIEW + 1];
    tfckpt_element_print(dtype, &piece, text, sizeof text);
    if (rest.size == size) {
      space_for(p, cli_width(stdout, cli_bytes(text)) + 2, !p->place.passed || p->restarted);
      fputs(quote, stdout);
    }
    cli_put(stdout, CLI_PLAIN, cli_bytes(text));
    if (rest.size -= piece.size) rest.data += piece.size;
  } while (rest.size && p->excerpt->whole_strings);
  fputs(quote, stdout);
  if (rest.size) cli_putf(stdout, CLI_DIM, "...(%s)", cli_size(size).text);
}

/* ---- As JSON ---- */

/* Prints the next value or, of plain numbers, the rest of the row. Returns how many that was. */
static size_t print_as_json(printing *p, const char *values, size_t count) {
  const tfckpt_tensor *tensor = p->excerpt->tensor;
  tfckpt_dtype dtype = tensor->dtype;
  tfckpt_kind kind = tfckpt_dtype_describe(dtype)->kind;
  if (!p->place.passed) cli_json_key(p->json, cli_bytes("values"));
  for (size_t i = 0; i < p->restarted; i++) cli_json_array(p->json, NULL);
  if (kind == TFCKPT_KIND_BYTES) {
    cli_json_bytes(p->json, NULL, *(const tfckpt_bytes *)values);
    return 1;
  }
  if (kind == TFCKPT_KIND_COMPLEX) {
    cli_json_array(p->json, NULL);
    cli_json_numbers(p->json, NULL, dtype == TFCKPT_COMPLEX64 ? TFCKPT_FLOAT32 : TFCKPT_FLOAT64,
                     values, 2);
    cli_json_end_array(p->json);
    return 1;
  }
  size_t last = tensor->rank - 1;
  if (tensor->rank)
    count = (size_t)least((int64_t)count, p->excerpt->axes[last].shown - p->place.at[last]);
  cli_json_numbers(p->json, NULL, dtype, values, count);
  return count;
}

/* ---- Either ---- */

static void print_batch(printing *p, batch *values) {
  tfckpt_dtype dtype = p->excerpt->tensor->dtype;
  const tfckpt_dtype_info *info = tfckpt_dtype_describe(dtype);
  if (!p->json && info->kind != TFCKPT_KIND_BYTES) format_numbers(p, values);
  for (size_t i = 0, printed = 1; i < values->count; i += printed) {
    const char *value = values->values.bytes + i * info->size;
    if (p->json) {
      printed = print_as_json(p, value, values->count - i);
    } else {
      open_text_arrays(p);
      if (info->kind == TFCKPT_KIND_BYTES)
        print_string(p, dtype, *(const tfckpt_bytes *)value);
      else
        print_number(p, values->numbers[i]);
    }
    close_arrays(p, p->restarted = advance(p->excerpt, &p->place, (int64_t)printed));
  }
}

tfckpt_status cli_excerpt_print(const cli_excerpt *excerpt, cli_json *json, tfckpt_error *err) {
  size_t rank = excerpt->tensor->rank;
  uint64_t total = cli_excerpt_size(excerpt);
  if (!total) {
    if (json)
      cli_json_integers(json, "values", NULL, 0);
    else
      puts("[]");
    return TFCKPT_OK;
  }
  batch *values = malloc(sizeof *values + BATCH * rank * sizeof *values->boxes);
  if (!values) return cli_refuse(err, "out of memory");
  values->count = values->run_count = 0;
  printing p = {.excerpt = excerpt, .json = json, .restarted = rank, .width = cli_columns(stdout)};
  tfckpt_status st = check_rows(*excerpt, values, err);
  while (!st && p.place.passed < total && !ferror(stdout)) {
    st = read_batch(excerpt, p.place, values, err);
    if (!st) print_batch(&p, values);
    release(values);
  }
  close_arrays(&p, rank - p.restarted);
  if (!json && p.place.passed) putchar('\n');
  free(values);
  return st;
}
