/* Elements and whole tensors as text. */
#include <stdio.h>

#include "base/arena.h"
#include "base/printer.h"
#include "base/vector.h"
#include "codec/wire.h"
#include "tensor/box.h"
#include "tensor/dtype.h"
#include "tensor/number_text.h"
#include "tfckpt/read.h"

/* ---- One element ---- */

static void print_escaped(tfckpt_printer *p, tfckpt_bytes string) {
  static const char special[] = "\n\r\t\"'\\", letters[] = "nrt\"'\\";
  for (size_t i = 0; i < string.size; i++) {
    unsigned char byte = (unsigned char)string.data[i];
    const char *found = byte ? strchr(special, byte) : NULL;
    char text[8] = {(char)byte};
    if (found)
      snprintf(text, sizeof text, "\\%c", letters[found - special]);
    else if (byte < ' ' || byte == 0x7f)
      snprintf(text, sizeof text, "\\%03o", byte);
    tfckpt_print(p, text);
  }
}

/* The type_name of a VariantTensorDataProto, without its C++ namespaces. */
static tfckpt_bytes variant_type(tfckpt_bytes variant) {
  tfckpt_wire wire = tfckpt_wire_of(variant);
  tfckpt_bytes name = tfckpt_text("Variant");
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);)
    if (field.tag == TFCKPT_TAG(1, BYTES)) name = field.bytes;
  const char *colon = memrchr(name.data, ':', name.size);
  return colon ? tfckpt_span(colon + 1, (size_t)(name.data + name.size - colon - 1)) : name;
}

static void print_element(tfckpt_printer *p, tfckpt_dtype dtype, const void *element,
                          tfckpt_notation notation) {
  char number[TFCKPT_NUMBER_TEXT_SIZE] = "?";
  if (dtype == TFCKPT_STRING) {
    print_escaped(p, *(const tfckpt_bytes *)element);
  } else if (dtype == TFCKPT_VARIANT) {
    tfckpt_print(p, "<");
    print_escaped(p, variant_type(*(const tfckpt_bytes *)element));
    tfckpt_print(p, ">");
  } else {
    if (tfckpt_dtype_describe(dtype)->kind != TFCKPT_KIND_UNREADABLE)
      tfckpt_number_text(dtype, element, notation, number);
    tfckpt_print(p, number);
  }
}

size_t tfckpt_element_print(tfckpt_dtype dtype, const void *element, char *out, size_t size) {
  if (size >= TFCKPT_NUMBER_TEXT_SIZE && tfckpt_dtype_describe(dtype)->kind == TFCKPT_KIND_FLOAT)
    return (size_t)(tfckpt_number_text(dtype, element, TFCKPT_SHORTEST, out) - out);
  tfckpt_printer p = {out, size, 0};
  print_element(&p, dtype, element, TFCKPT_SHORTEST);
  return tfckpt_printer_end(&p);
}

/* ---- One tensor ---- */

static bool tensorflow_prints(tfckpt_dtype dtype) {
  switch (dtype) {
    case TFCKPT_COMPLEX64:
    case TFCKPT_COMPLEX128:
    case TFCKPT_QINT32:
    case TFCKPT_FLOAT8_E4M3FNUZ:
    case TFCKPT_FLOAT8_E4M3B11FNUZ:
    case TFCKPT_FLOAT8_E5M2FNUZ: return false;
    default: return true;
  }
}

static void append(tfckpt_buffer *out, const char *text, size_t times) {
  while (times--) tfckpt_buffer_append(out, text, strlen(text));
}

static void append_element(tfckpt_buffer *out, tfckpt_dtype dtype, const void *element) {
  size_t room = TFCKPT_NUMBER_TEXT_SIZE;
  if (tfckpt_dtype_is_bytes(dtype)) room += 4 * ((const tfckpt_bytes *)element)->size;
  tfckpt_printer p = {tfckpt_buffer_room(out, room), room, 0};
  if (!p.out) return;
  if (tensorflow_prints(dtype))
    print_element(&p, dtype, element, TFCKPT_TENSORFLOW);
  else
    tfckpt_print(&p, "?");
  out->size += p.length;
}

/* How many of the `depth` innermost sub-arrays start at element `index`. */
static size_t arrays_starting(const tfckpt_tensor *tensor, size_t depth, uint64_t index) {
  size_t count = 0;
  for (; count < depth; count++) {
    uint64_t size = (uint64_t)tensor->shape[tensor->rank - 1 - count];
    if (index % size) break;
    index /= size;
  }
  return count;
}

/* `arrays` hold the tensor's first elements, in order. */
static void append_summary(tfckpt_buffer *out, const tfckpt_tensor *tensor,
                           const tfckpt_array *arrays, size_t count) {
  bool nests = tensor->rank && tensorflow_prints(tensor->dtype) && tensor->dtype != TFCKPT_VARIANT;
  size_t depth = nests ? tensor->rank - 1 : 0, size = tfckpt_dtype_size(tensor->dtype);
  uint64_t index = 0;
  for (size_t box = 0; box < count; box++) {
    const tfckpt_array *array = &arrays[box];
    uint64_t elements = tfckpt_box_elements(tensor->rank, array->slice);
    for (uint64_t i = 0; i < elements; i++, index++) {
      size_t starting = arrays_starting(tensor, depth, index);
      if (index) append(out, starting ? "]" : " ", TFCKPT_MAX(starting, 1));
      append(out, "[", starting);
      append_element(out, tensor->dtype, (const char *)array->data + i * size);
    }
  }
  if (index && depth && !arrays_starting(tensor, depth, index)) append(out, "...", 1);
  if (index) append(out, "]", depth);
  if (index < tensor->elements && (index || tensor->dtype != TFCKPT_BOOL)) append(out, "...", 1);
}

/* As it is, but for NUL, which would end the text. */
static void append_raw(tfckpt_buffer *out, tfckpt_bytes string) {
  for (size_t i = 0; i < string.size; i++) {
    if (string.data[i])
      tfckpt_buffer_put(out, (uint8_t)string.data[i]);
    else
      append(out, "\\000", 1);
  }
}

static void append_description(tfckpt_buffer *out, const tfckpt_tensor *tensor,
                               const tfckpt_array *arrays, size_t count) {
  size_t size = tfckpt_dtype_size(tensor->dtype);
  uint64_t index = 0;
  tfckpt_buffer_printf(out, "{dtype: %d, shape: {", (int)tensor->dtype);
  for (size_t i = 0; i < tensor->rank; i++)
    tfckpt_buffer_printf(out, "%s%" PRId64, i ? ", " : "", tensor->shape[i]);
  append(out, "}, values: {", 1);
  for (size_t box = 0; box < count; box++) {
    for (uint64_t i = 0; i < tfckpt_box_elements(tensor->rank, arrays[box].slice); i++, index++) {
      const void *element = (const char *)arrays[box].data + i * size;
      char number[TFCKPT_NUMBER_TEXT_SIZE] = "";
      if (index) append(out, ", ", 1);
      if (tfckpt_dtype_is_bytes(tensor->dtype))
        append_raw(out, *(const tfckpt_bytes *)element);
      else
        tfckpt_number_text(tensor->dtype, element, TFCKPT_SIX_DIGITS, number);
      append(out, number, 1);
    }
  }
  append(out, index < tensor->elements ? "...}}" : "}}", 1);
}

/* ---- Many tensors, read as one job ---- */

typedef struct summarizing {
  tfckpt_source *source;
  int64_t max_entries;
  const tfckpt_run *run;
  bool describing;
  TFCKPT_VECTOR(tfckpt_array) arrays;
  tfckpt_arena boxes;
  tfckpt_buffer out;
} summarizing;

static tfckpt_status plan_box(summarizing *job, const tfckpt_tensor *tensor,
                              const tfckpt_extent *box, tfckpt_error *err) {
  tfckpt_array array = {.tensor = tensor,
                        .slice = tfckpt_arena_copy(&job->boxes, box, tensor->rank, sizeof *box)};
  return array.slice && TFCKPT_PUSH(&job->arrays, array) ? TFCKPT_OK : tfckpt_no_memory(err);
}

/* The first elements are some whole rows, then some whole rows of the next row, and so on. */
static tfckpt_status plan_tensor(summarizing *job, const tfckpt_tensor *tensor, tfckpt_error *err) {
  tfckpt_extent box[TFCKPT_MAX_RANK];
  uint64_t row = tfckpt_box_of(tensor->rank, tensor->shape, NULL, box);
  uint64_t left = job->max_entries < 0 ? row : TFCKPT_MIN(row, (uint64_t)job->max_entries);
  if (left && left == row) return plan_box(job, tensor, box, err);
  for (size_t axis = 0; left && axis < tensor->rank; axis++) {
    row /= (uint64_t)tensor->shape[axis];
    box[axis].length = (int64_t)(left / row);
    if (box[axis].length) TFCKPT_TRY(plan_box(job, tensor, box, err));
    box[axis] = (tfckpt_extent){box[axis].length, 1};
    left %= row;
  }
  return TFCKPT_OK;
}

static tfckpt_status load(summarizing *job, tfckpt_error *err) {
  return tfckpt_load(job->source, job->arrays.items, job->arrays.count,
                     &(tfckpt_load_options){.run = job->run}, err);
}

/* Gives away the output, or frees it after a failure. */
static tfckpt_status finish(summarizing *job, tfckpt_status st, char **out, tfckpt_error *err) {
  for (size_t i = 0; i < job->arrays.count; i++) tfckpt_memory_release(job->arrays.items[i].memory);
  free(job->arrays.items);
  tfckpt_arena_free(&job->boxes);
  tfckpt_buffer_put(&job->out, 0);
  if (!st) st = tfckpt_buffer_check(&job->out, err);
  if (st) tfckpt_buffer_free(&job->out);
  *out = st ? NULL : job->out.data;
  return st;
}

tfckpt_status tfckpt_summarize_tensor(tfckpt_source *source, const tfckpt_tensor *tensor,
                                      int64_t max_entries, const tfckpt_run *run, char **text,
                                      tfckpt_error *err) {
  summarizing job = {.source = source, .max_entries = max_entries, .run = run};
  tfckpt_status st = plan_tensor(&job, tensor, err);
  if (!st) st = load(&job, err);
  if (!st) append_summary(&job.out, tensor, job.arrays.items, job.arrays.count);
  return finish(&job, st, text, err);
}

/* Leaves room for the summaries, then puts each name and text, each with its NUL. */
static void append_all(summarizing *job, size_t count) {
  if (tfckpt_buffer_room(&job->out, count * sizeof(tfckpt_summary)))
    job->out.size = count * sizeof(tfckpt_summary);
  for (size_t i = 0, first = 0, end = 0; i < count; i++, first = end) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(job->source, i);
    while (end < job->arrays.count && job->arrays.items[end].tensor == tensor) end++;
    tfckpt_buffer_append(&job->out, tensor->name, tensor->name_size + 1);
    (job->describing ? append_description : append_summary)(
        &job->out, tensor, end > first ? &job->arrays.items[first] : NULL, end - first);
    tfckpt_buffer_put(&job->out, 0);
  }
}

static tfckpt_status print_all(summarizing job, tfckpt_summary **out, size_t *count,
                               tfckpt_error *err) {
  const tfckpt_source *source = job.source;
  size_t tensors = tfckpt_tensor_count(source);
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < tensors; i++)
    st = plan_tensor(&job, tfckpt_tensor_at(source, i), err);
  if (!st) st = load(&job, err);
  if (!st) append_all(&job, tensors);
  char *block;
  st = finish(&job, st, &block, err);
  *out = (tfckpt_summary *)block;
  *count = st ? 0 : tensors;
  for (size_t i = 0, at = *count * sizeof **out; i < *count; i++) {
    tfckpt_bytes name = {block + at, tfckpt_tensor_at(source, i)->name_size};
    (*out)[i] = (tfckpt_summary){name, name.data + name.size + 1};
    at += name.size + strlen((*out)[i].text) + 2;
  }
  return st;
}

tfckpt_status tfckpt_summarize(tfckpt_source *source, int64_t max_entries, const tfckpt_run *run,
                               tfckpt_summary **out, size_t *count, tfckpt_error *err) {
  return print_all((summarizing){.source = source, .max_entries = max_entries, .run = run}, out,
                   count, err);
}

tfckpt_status tfckpt_describe(tfckpt_source *source, const tfckpt_run *run, tfckpt_summary **out,
                              size_t *count, tfckpt_error *err) {
  return print_all(
      (summarizing){.source = source, .max_entries = 100, .run = run, .describing = true}, out,
      count, err);
}

tfckpt_status tfckpt_summarize_memory(const void *data, size_t size, tfckpt_summary **out,
                                      size_t *count, tfckpt_error *err) {
  tfckpt_source *source;
  *out = NULL;
  *count = 0;
  TFCKPT_TRY(tfckpt_open_memory(data, size, NULL, &source, err));
  tfckpt_status st = tfckpt_summarize(source, TFCKPT_DEFAULT_MAX_ENTRIES, NULL, out, count, err);
  tfckpt_close(source);
  return st;
}
