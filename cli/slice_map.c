#include "slice_map.h"

#include <inttypes.h>

#include "listing.h"

enum { MAX_ROWS = 16, MAX_COLUMNS = 48, LETTERS = 26 };

/* One dimension, cut into cells of `step` elements; the last may have fewer. */
typedef struct scale {
  int64_t size, step, cells;
} scale;

typedef struct cell {
  uint64_t stored, largest; /* elements: in all, and of the slice that has the most here */
  size_t slice;             /* that slice */
} cell;

typedef struct picture {
  scale down, across;
  cell cells[MAX_ROWS][MAX_COLUMNS];
} picture;

static scale scale_of(int64_t size, int64_t most_cells) {
  int64_t step = (size - 1) / most_cells + 1;
  return (scale){size, step, (size - 1) / step + 1};
}

static tfckpt_extent extent_of(const scale *axis, int64_t index) {
  int64_t start = index * axis->step, left = axis->size - start;
  return (tfckpt_extent){start, left < axis->step ? left : axis->step};
}

/* `box` has two extents, of which the first is {0, 1} for a vector. */
static void paint(picture *map, const tfckpt_extent *box, size_t slice) {
  int64_t bottom = box[0].start + box[0].length - 1, right = box[1].start + box[1].length - 1;
  for (int64_t y = box[0].start / map->down.step; y <= bottom / map->down.step; y++) {
    for (int64_t x = box[1].start / map->across.step; x <= right / map->across.step; x++) {
      tfckpt_extent area[] = {extent_of(&map->down, y), extent_of(&map->across, x)}, shared[2];
      if (!tfckpt_slice_intersect(2, area, box, shared)) continue;
      uint64_t elements = (uint64_t)(shared[0].length * shared[1].length);
      cell *painted = &map->cells[y][x];
      painted->stored += elements;
      if (elements > painted->largest) *painted = (cell){painted->stored, elements, slice};
    }
  }
}

static void print_letter(size_t slice) {
  cli_putf(stdout, slice % 2 ? CLI_GREEN : CLI_CYAN, "%c", (char)('a' + slice % LETTERS));
}

static void print_row(const picture *map, int64_t y) {
  for (int64_t x = 0; x < map->across.cells; x++) {
    const cell *here = &map->cells[y][x];
    int64_t area = extent_of(&map->down, y).length * extent_of(&map->across, x).length;
    if (here->stored >= (uint64_t)area)
      print_letter(here->slice);
    else
      cli_put(stdout, CLI_RED, cli_bytes(here->stored ? ":" : "."));
  }
  putchar('\n');
}

static void draw(const tfckpt_tensor *tensor) {
  bool matrix = tensor->rank == 2;
  picture map = {.down = scale_of(matrix ? tensor->shape[0] : 1, MAX_ROWS),
                 .across = scale_of(tensor->shape[matrix], MAX_COLUMNS)};
  for (size_t i = 0; i < tensor->slice_count; i++) {
    tfckpt_extent box[2] = {{0, 1}};
    if (!tfckpt_slice_resolve(tensor->rank, tensor->shape, tensor->slices[i].extents, &box[!matrix],
                              NULL))
      paint(&map, box, i);
  }
  int label_width = snprintf(NULL, 0, "%" PRId64, map.down.size - 1);
  for (int64_t y = 0; y < map.down.cells; y++) {
    fputs("  ", stdout);
    if (matrix) cli_putf(stdout, CLI_DIM, "%*" PRId64 " ", label_width, y * map.down.step);
    print_row(&map, y);
  }
  bool scaled = map.down.step > 1 || map.across.step > 1;
  if (scaled && matrix)
    printf("  each character is %" PRId64 " x %" PRId64 " values\n", map.down.step,
           map.across.step);
  else if (scaled)
    printf("  each character is %" PRId64 " values\n", map.across.step);
  if (!tensor->complete) puts(scaled ? "  . missing  : partly missing" : "  . missing");
}

/* The library names a hole, or an overlap, when asked for the whole tensor. */
static void print_hole(const tfckpt_tensor *tensor) {
  tfckpt_slice_set *set = NULL;
  tfckpt_tagged_slice *found = NULL;
  tfckpt_error err;
  size_t count;
  tfckpt_status st = tfckpt_slice_set_new(TFCKPT_BOOL, tensor->rank, tensor->shape, &set, &err);
  for (size_t i = 0; !st && i < tensor->slice_count; i++)
    st = tfckpt_slice_set_register(set, tensor->slices[i].extents, NULL, NULL, &err);
  if (st || tfckpt_slice_set_query_meta(set, NULL, &found, &count, &err)) {
    cli_putf(stdout, CLI_RED, "  %s", err.message);
    putchar('\n');
  }
  tfckpt_free(found);
  tfckpt_slice_set_free(set);
}

void cli_print_slice_map(const tfckpt_tensor *tensor, bool with_shards) {
  cli_print_heading(tensor);
  putchar('\n');
  bool drawn = (tensor->rank == 1 || tensor->rank == 2) && tensor->elements;
  if (drawn) draw(tensor);
  for (size_t i = 0; i < tensor->slice_count; i++) {
    char text[TFCKPT_SLICE_TEXT_SIZE];
    tfckpt_slice_print(tensor->rank, tensor->slices[i].extents, text, sizeof text);
    fputs("  ", stdout);
    if (drawn) print_letter(i);
    printf("%s%s", drawn ? " " : "", text);
    if (with_shards) printf("  in shard %" PRIu32, tensor->slices[i].shard);
    putchar('\n');
  }
  if (!tensor->complete) print_hole(tensor);
}
