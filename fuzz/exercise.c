/* All that a user might do with a source that opened, and what must hold when they do. */
#include <stdio.h>

#include "fuzz.h"

/* These keep one execution to milliseconds. Larger tensors are read only in part. */
enum { MAX_ELEMENTS = 1 << 14, MAX_BYTES = 1 << 20, MAX_TENSORS_LOADED = 8 };

/* The sanitizer reports any byte that is not. */
static void require_readable(const void *data, size_t size) {
  for (size_t i = 0; i < size; i++) (void)((const volatile char *)data)[i];
}

static void take_note(void *user, const char *message) {
  (void)user;
  REQUIRE(*message);
}

const tfckpt_run RUN = {.threads = 1, .note = take_note};
tfckpt_error fuzz_error;

void report_finding(const char *file, int line, const char *claim) {
  fprintf(stderr, "%s:%d: not true: %s\nThe last error: %s\n", file, line, claim, ERR->message);
  abort();
}

bool succeeds(tfckpt_status status) {
  REQUIRE(!status || (status == ERR->code && *ERR->message));
  REQUIRE(status != TFCKPT_NO_MEMORY);
  return !status;
}

static void check_catalogue(const tfckpt_source *source) {
  const tfckpt_tensor *tensor;
  for (size_t i = 0; (tensor = tfckpt_tensor_at(source, i)); i++) {
    REQUIRE(tfckpt_lookup(source, tfckpt_span(tensor->name, tensor->name_size)) == tensor);
    REQUIRE(!tensor->name[tensor->name_size] && tensor->rank <= TFCKPT_MAX_RANK);
    uint64_t elements = 1;
    for (size_t axis = 0; axis < tensor->rank; axis++) {
      REQUIRE(tensor->shape[axis] >= 0);
      elements *= tensor->shape[axis];
    }
    REQUIRE(elements == tensor->elements);
    tfckpt_extent box[TFCKPT_MAX_RANK];
    for (size_t j = 0; j < tensor->slice_count; j++)
      REQUIRE(
          !tfckpt_slice_resolve(tensor->rank, tensor->shape, tensor->slices[j].extents, box, ERR));
    if (tensor->ids) require_readable(tensor->ids, tensor->shape[0] * sizeof *tensor->ids);
  }
  size_t count;
  const tfckpt_property *properties = tfckpt_source_properties(source, &count);
  for (size_t i = 0; i < count; i++) {
    require_readable(properties[i].key, strlen(properties[i].key));
    require_readable(properties[i].value, strlen(properties[i].value));
  }
}

bool is_small(const tfckpt_source *source) {
  uint64_t elements = 0, bytes = 0;
  const tfckpt_tensor *tensor;
  for (size_t i = 0; (tensor = tfckpt_tensor_at(source, i)); i++) {
    elements += TFCKPT_MIN(tensor->elements, MAX_ELEMENTS);
    bytes += TFCKPT_MIN(tensor->bytes, MAX_BYTES);
  }
  return elements < MAX_ELEMENTS && bytes < MAX_BYTES;
}

static void use_values(tfckpt_array *array, uint64_t count) {
  const tfckpt_dtype_info *info = tfckpt_dtype_describe(array->tensor->dtype);
  const tfckpt_bytes *strings = array->data;
  char text[TFCKPT_NUMBER_TEXT_SIZE];
  require_readable(array->data, count * info->size);
  for (uint64_t i = 0; info->kind == TFCKPT_KIND_BYTES && i < count; i++)
    require_readable(strings[i].data, strings[i].size);
  if (count) tfckpt_element_print(array->tensor->dtype, array->data, text, sizeof text);
  tfckpt_memory_release(array->memory);
}

static void load_whole(tfckpt_source *source, const tfckpt_tensor *tensor) {
  tfckpt_array array = {.tensor = tensor};
  if (tensor->elements < MAX_ELEMENTS && tensor->bytes < MAX_BYTES &&
      succeeds(tfckpt_load(source, &array, 1, &(tfckpt_load_options){.run = &RUN}, ERR)))
    use_values(&array, tensor->elements);
}

/* A few elements from the middle of each dimension. */
static void load_box(tfckpt_source *source, const tfckpt_tensor *tensor) {
  tfckpt_extent box[TFCKPT_MAX_RANK];
  uint64_t count = 1;
  for (size_t axis = 0; axis < tensor->rank; axis++) {
    int64_t start = tensor->shape[axis] / 2, most = count < 64 ? 3 : 1;
    box[axis] = (tfckpt_extent){start, TFCKPT_MIN(tensor->shape[axis] - start, most)};
    count *= box[axis].length;
  }
  tfckpt_array array = {.tensor = tensor, .slice = box};
  tfckpt_load_options options = {.borrow = true, .run = &RUN};
  if (succeeds(tfckpt_load(source, &array, 1, &options, ERR))) use_values(&array, count);
}

static void load_rows(tfckpt_source *source, const tfckpt_tensor *tensor) {
  if (!tensor->rank || !tensor->shape[0]) return;
  uint64_t width = tensor->elements / tensor->shape[0];
  if (width > MAX_ELEMENTS) return;
  tfckpt_array array = {.tensor = tensor};
  tfckpt_status st =
      tensor->ids
          ? tfckpt_load_ids(source, &array, (int64_t[]){*tensor->ids, 1}, 2, NULL, &RUN, ERR)
          : tfckpt_load_rows(source, &array, (int64_t[]){-1, 0}, 2, &RUN, ERR);
  if (succeeds(st)) use_values(&array, 2 * width);
}

static void summarize(tfckpt_source *source, bool as_federated) {
  tfckpt_summary *summaries;
  size_t count;
  if (!succeeds(as_federated ? tfckpt_describe(source, &RUN, &summaries, &count, ERR)
                             : tfckpt_summarize(source, 3, &RUN, &summaries, &count, ERR)))
    return;
  for (size_t i = 0; i < count; i++) require_readable(summaries[i].text, strlen(summaries[i].text));
  tfckpt_free(summaries);
}

bool is_sound(tfckpt_source *source) {
  tfckpt_verdict *verdict;
  if (!succeeds(tfckpt_verify(source, &RUN, &verdict, ERR))) return false;
  for (size_t i = 0; i < verdict->damage_count; i++) REQUIRE(*verdict->damage[i].message);
  bool sound = !verdict->damage_count;
  tfckpt_verdict_free(verdict);
  return sound;
}

void read_parts(tfckpt_source *source) {
  check_catalogue(source);
  for (size_t i = 0; i < TFCKPT_MIN(tfckpt_tensor_count(source), MAX_TENSORS_LOADED); i++) {
    load_box(source, tfckpt_tensor_at(source, i));
    load_rows(source, tfckpt_tensor_at(source, i));
    load_whole(source, tfckpt_tensor_at(source, i));
  }
}

void exercise(tfckpt_source *source, unsigned choice) {
  read_parts(source);
  summarize(source, choice & 4);
  /* A graph's constant can repeat one value any number of times. In any other format, reading all
   * that is stored must be quick, whatever sizes the file claims. */
  if (is_small(source) || tfckpt_source_format(source) != TFCKPT_FORMAT_GRAPHDEF) {
    tfckpt_statistics *statistics;
    is_sound(source);
    if (succeeds(tfckpt_stats(source, &RUN, &statistics, ERR))) tfckpt_statistics_free(statistics);
    convert(source, choice);
  }
  tfckpt_close(source);
}
