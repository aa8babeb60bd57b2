/* Slices and specs from text, in TensorFlow's form and NumPy's. */
#include <stdlib.h>

#include "tensor/box.h"

#define SPACES " \t\n\v\f\r"

/* Takes a decimal number, and the white space around it. */
static bool take_number(const char **at, int64_t *number) {
  char *end;
  errno = 0;
  long long value = strtoll(*at, &end, 10);
  if (end == *at || errno) return false;
  *number = value;
  *at = end + strspn(end, SPACES);
  return true;
}

static bool take_word(const char **at, const char *word) {
  const char *start = *at + strspn(*at, SPACES);
  if (strncmp(start, word, strlen(word)) != 0) return false;
  start += strlen(word);
  *at = start + strspn(start, SPACES);
  return true;
}

static tfckpt_status too_many_dimensions(tfckpt_error *err) {
  return tfckpt_fail(err, TFCKPT_LIMIT, "more than %d dimensions", TFCKPT_MAX_RANK);
}

/* As in TensorFlow, empty pieces between commas are dropped. */
static tfckpt_status parse_extent(tfckpt_bytes item, tfckpt_extent *extent, tfckpt_error *err) {
  const char *at = item.data, *end = item.data + item.size;
  *extent = (tfckpt_extent){0, TFCKPT_WHOLE};
  if (take_word(&at, "-") && at == end) return TFCKPT_OK;
  at = item.data + strspn(item.data, ",");
  bool paired = take_number(&at, &extent->start) && *at == ',';
  at += strspn(at, ",");
  if (!paired || !take_number(&at, &extent->length) || at + strspn(at, ",") != end)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "expected 'start,length' or '-' but got '%.*s'", TFCKPT_BYTES_ARGS(item));
  if (extent->start < 0 || extent->length <= 0)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "expected a non-negative start and a positive length but got '%.*s'",
                       TFCKPT_BYTES_ARGS(item));
  return TFCKPT_OK;
}

tfckpt_status tfckpt_slice_parse(const char *text, size_t *rank, tfckpt_extent *slice,
                                 tfckpt_error *err) {
  tfckpt_status st = TFCKPT_OK;
  *rank = 0;
  for (const char *at = text; !st && *(at += strspn(at, ":"));) {
    tfckpt_bytes item = tfckpt_span(at, strcspn(at, ":"));
    st = *rank < TFCKPT_MAX_RANK ? parse_extent(item, &slice[(*rank)++], err)
                                 : too_many_dimensions(err);
    at += item.size;
  }
  return tfckpt_context(err, st, "slice '%s'", text);
}

/* One of NumPy's indexes, before the size of its dimension is known. */
typedef struct numpy_index {
  int64_t start, stop;
  bool is_range, has_start, has_stop;
} numpy_index;

static int64_t clamp_position(int64_t position, int64_t size) {
  return position < 0 ? TFCKPT_MAX(position + size, 0) : TFCKPT_MIN(position, size);
}

static tfckpt_status place_index(numpy_index index, int64_t size, tfckpt_extent *extent,
                                 tfckpt_error *err) {
  if (!index.is_range && (index.start < -size || index.start >= size))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "index %" PRId64 " is out of bounds for a dimension of size %" PRId64,
                       index.start, size);
  int64_t start = clamp_position(index.start, size);
  int64_t stop = !index.is_range  ? start + 1
                 : index.has_stop ? clamp_position(index.stop, size)
                                  : size;
  bool whole = !index.has_start && !index.has_stop;
  *extent = (tfckpt_extent){start, whole ? TFCKPT_WHOLE : TFCKPT_MAX(stop - start, 0)};
  return TFCKPT_OK;
}

static tfckpt_status parse_numpy(const char *at, size_t rank, const int64_t *shape,
                                 tfckpt_extent *slice, tfckpt_error *err) {
  numpy_index indexes[TFCKPT_MAX_RANK];
  size_t count = 0, ellipsis = SIZE_MAX;
  while (*at && *at != ']') {
    if (ellipsis == SIZE_MAX && take_word(&at, "...")) {
      ellipsis = count;
    } else {
      numpy_index index = {0};
      index.has_start = take_number(&at, &index.start);
      index.is_range = take_word(&at, ":");
      index.has_stop = index.is_range && take_number(&at, &index.stop);
      if (!index.has_start && !index.is_range) break;
      if (count == rank)
        return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "too many indexes for shape %s",
                           TFCKPT_SHAPE_TEXT(rank, shape));
      indexes[count++] = index;
    }
    if (!take_word(&at, ",")) break;
  }
  if (!take_word(&at, "]") || *at)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "expected indexes and ranges without steps, like [0:2, :, -1]");
  memcpy(slice, tfckpt_whole_slice, rank * sizeof *slice);
  for (size_t i = 0; i < count; i++) {
    size_t axis = i < ellipsis ? i : i + rank - count;
    TFCKPT_TRY(place_index(indexes[i], shape[axis], &slice[axis], err));
  }
  return TFCKPT_OK;
}

static tfckpt_status parse_tensorflow(const char *text, size_t rank, const int64_t *shape,
                                      tfckpt_extent *slice, tfckpt_error *err) {
  tfckpt_extent box[TFCKPT_MAX_RANK];
  size_t found;
  tfckpt_status st = tfckpt_slice_parse(text, &found, slice, err);
  if (st == TFCKPT_INVALID_ARGUMENT)
    tfckpt_error_append(err, "; NumPy's form goes in brackets, as in [0:2, :]");
  if (st) return st;
  if (found != rank)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "slice '%.300s' has rank %zu, but shape %s has rank %zu", text, found,
                       TFCKPT_SHAPE_TEXT(rank, shape), rank);
  return tfckpt_slice_resolve(rank, shape, slice, box, err);
}

tfckpt_status tfckpt_slice_parse_within(const char *text, size_t rank, const int64_t *shape,
                                        tfckpt_extent *slice, tfckpt_error *err) {
  const char *at = text;
  if (rank > TFCKPT_MAX_RANK) return too_many_dimensions(err);
  if (!take_word(&at, "[")) return parse_tensorflow(text, rank, shape, slice, err);
  tfckpt_status st = parse_numpy(at, rank, shape, slice, err);
  return tfckpt_context(err, st, "slice '%s'", text);
}

static tfckpt_status parse_spec(const char *at, size_t *rank, int64_t *shape, tfckpt_extent *slice,
                                tfckpt_error *err) {
  const char *last_space = strrchr(at, ' ');
  if (!last_space)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "expected the sizes, then the slice, like '4 1 0,2:0,1'");
  while (at <= last_space) {
    const char *next = strchr(at, ' ') + 1;
    if (*rank == TFCKPT_MAX_RANK) return too_many_dimensions(err);
    int64_t *size = &shape[(*rank)++];
    if (!take_number(&at, size) || at != next || *size < 0)
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                         "expected sizes that are not negative, with one space after each");
  }
  return parse_tensorflow(at, *rank, shape, slice, err);
}

tfckpt_status tfckpt_spec_parse(const char *text, size_t *rank, int64_t *shape,
                                tfckpt_extent *slice, tfckpt_error *err) {
  *rank = 0;
  tfckpt_status st = *text ? parse_spec(text, rank, shape, slice, err) : TFCKPT_OK;
  return tfckpt_context(err, st, "shape-and-slice spec '%s'", text);
}
