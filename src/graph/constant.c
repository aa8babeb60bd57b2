#include "graph/constant.h"

#include "codec/tensor_proto.h"
#include "codec/varints.h"
#include "graph/proto.h"
#include "source/decoders.h"

enum { FIELD_COUNT = TFCKPT_TENSOR_FLOAT8S + 1 };
#define MAX_SHAPE_BYTES TFCKPT_MIB

/* ---- Lists of values. A short one repeats its last value, and an empty one stands for zeros. ----
 */

/* The `state` of such a piece, which spans the whole TensorProto. */
typedef struct value_list {
  tfckpt_piece values; /* just those that are stored */
  uint64_t count;
  tfckpt_file gathered; /* for numbers that were not stored as one packed run */
} value_list;

static uint32_t list_tag(tfckpt_dtype dtype) {
  const tfckpt_dtype_info *info = tfckpt_dtype_describe(dtype);
  if (dtype == TFCKPT_VARIANT) return TFCKPT_TAG(TFCKPT_TENSOR_VARIANTS, BYTES);
  if (info->kind == TFCKPT_KIND_FLOAT && info->size == 1)
    return TFCKPT_TAG(TFCKPT_TENSOR_FLOAT8S, BYTES);
  return tfckpt_value_list_tag(dtype);
}

/* Moves to the next single value of the list, or packed run of values. */
static bool next_run(tfckpt_scanner *scanner, uint32_t tag, uint64_t *offset, uint64_t *size) {
  for (tfckpt_scanned_field field; tfckpt_scanner_field(scanner, &field);) {
    *offset = field.offset;
    *size = field.size;
    if (field.tag == tag || field.tag == TFCKPT_TAG(tag >> 3, BYTES)) return true;
  }
  return false;
}

static bool next_variant(tfckpt_scanner *scanner, void *context, uint64_t *offset, uint64_t *size) {
  (void)context;
  return next_run(scanner, TFCKPT_TAG(TFCKPT_TENSOR_VARIANTS, BYTES), offset, size);
}

static tfckpt_status prepare_variants(tfckpt_cursor *cursor, tfckpt_error *err) {
  return tfckpt_framed_strings_prepare(cursor, next_variant, NULL, err);
}

static tfckpt_status decode_variants(tfckpt_cursor *cursor, uint64_t first, uint64_t count,
                                     void *out, tfckpt_error *err) {
  return tfckpt_framed_strings_decode(cursor, next_variant, first, count, out, err);
}

static const tfckpt_decoder VARIANT_DECODER = {prepare_variants, decode_variants};

/* Joins the runs of a list in memory, which makes them one packed run. */
static tfckpt_status gather(const tfckpt_cursor *cursor, value_list *list, tfckpt_error *err) {
  tfckpt_scanner scanner = tfckpt_cursor_scanner(cursor, cursor->piece->offset, err);
  tfckpt_buffer joined = {0};
  for (uint64_t offset, size;
       next_run(&scanner, list_tag(cursor->tensor->dtype), &offset, &size);) {
    scanner.position = offset;
    const uint8_t *run = size ? tfckpt_scanner_take(&scanner, size) : NULL;
    if (run) tfckpt_buffer_append(&joined, run, size);
  }
  const void *kept = tfckpt_source_keep(&cursor->stored->source, joined.data, joined.size, 1);
  bool failed = joined.failed || !kept;
  list->gathered = tfckpt_memory_file(cursor->piece->file->path, kept, joined.size);
  list->values = (tfckpt_piece){.file = &list->gathered, .size = joined.size};
  tfckpt_buffer_free(&joined);
  TFCKPT_TRY(tfckpt_scanner_close(&scanner));
  return failed ? tfckpt_no_memory(err) : TFCKPT_OK;
}

static tfckpt_cursor cursor_on_values(const tfckpt_cursor *cursor, value_list *list) {
  tfckpt_cursor inner = *cursor;
  inner.piece = &list->values;
  inner.elements = list->count;
  if (list->values.file == &list->gathered) inner.window = (tfckpt_bytes){0};
  return inner;
}

static tfckpt_status count_varints(const tfckpt_cursor *cursor, value_list *list,
                                   tfckpt_error *err) {
  tfckpt_cursor inner = cursor_on_values(cursor, list);
  tfckpt_scanner scanner = tfckpt_cursor_scanner(&inner, list->values.offset, err);
  for (list->count = 0; tfckpt_scanner_more(&scanner);) {
    size_t size = TFCKPT_MIN(scanner.end - scanner.position, 256 * TFCKPT_KIB);
    const uint8_t *bytes = tfckpt_scanner_take(&scanner, size);
    if (!bytes) break;
    list->count += tfckpt_varints_count(bytes, size);
    if (!tfckpt_scanner_more(&scanner) && bytes[size - 1] & 0x80)
      tfckpt_scanner_reject(&scanner, "a number is cut off");
  }
  return tfckpt_scanner_close(&scanner);
}

static tfckpt_status find_numbers(const tfckpt_cursor *cursor, value_list *list, uint64_t runs,
                                  tfckpt_error *err) {
  tfckpt_dtype dtype = cursor->tensor->dtype;
  if (runs > 1) TFCKPT_TRY(gather(cursor, list, err));
  if ((list_tag(dtype) & 7) == TFCKPT_WIRE_VARINT) {
    list->values.decoder = &tfckpt_varint_decoder;
    return count_varints(cursor, list, err);
  }
  size_t size = TFCKPT_MAX(tfckpt_dtype_size(dtype), 1);
  list->count = list->values.size / size;
  if (list->values.size % size == 0) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_CORRUPT, "damaged: its last value is cut off");
}

static tfckpt_status prepare_list(tfckpt_cursor *cursor, tfckpt_error *err) {
  tfckpt_piece *piece = cursor->piece;
  tfckpt_dtype dtype = cursor->tensor->dtype;
  value_list start = {.values = {.file = piece->file, .offset = piece->offset}};
  value_list *list = tfckpt_source_keep(&cursor->stored->source, &start, 1, sizeof start);
  if (!(piece->state = list)) return tfckpt_no_memory(err);
  tfckpt_scanner scanner = tfckpt_cursor_scanner(cursor, piece->offset, err);
  uint64_t runs = 0;
  for (uint64_t offset, size; next_run(&scanner, list_tag(dtype), &offset, &size); runs++) {
    list->values.offset = offset;
    list->values.size = size;
  }
  TFCKPT_TRY(tfckpt_scanner_close(&scanner));
  if (tfckpt_dtype_is_bytes(dtype)) {
    list->count = runs;
    list->values.offset = piece->offset;
    list->values.size = piece->size;
    list->values.decoder = dtype == TFCKPT_STRING ? &tfckpt_string_list_decoder : &VARIANT_DECODER;
  } else {
    TFCKPT_TRY(find_numbers(cursor, list, runs, err));
  }
  tfckpt_cursor inner = cursor_on_values(cursor, list);
  return list->count && list->values.decoder ? list->values.decoder->prepare(&inner, err)
                                             : TFCKPT_OK;
}

static tfckpt_status decode_list(tfckpt_cursor *cursor, uint64_t first, uint64_t count, void *out,
                                 tfckpt_error *err) {
  value_list *list = (value_list *)cursor->piece->state;
  tfckpt_cursor inner = cursor_on_values(cursor, list);
  size_t size = tfckpt_dtype_size(cursor->tensor->dtype);
  uint64_t stored = 1;
  if (list->count) {
    first = TFCKPT_MIN(first, list->count - 1);
    stored = TFCKPT_MIN(count, list->count - first);
    TFCKPT_TRY(list->values.decoder ? list->values.decoder->decode(&inner, first, stored, out, err)
                                    : tfckpt_cursor_read(&inner, list->values.offset + first * size,
                                                         stored * size, out, err));
  } else if (tfckpt_dtype_is_bytes(cursor->tensor->dtype)) {
    *(tfckpt_bytes *)out = tfckpt_text("");
  } else {
    memset(out, 0, size);
  }
  char *last = (char *)out + (stored - 1) * size;
  for (size_t filled = size, wanted = (count - stored + 1) * size; filled < wanted; filled *= 2)
    memcpy(last + filled, last, TFCKPT_MIN(filled, wanted - filled));
  return TFCKPT_OK;
}

static const tfckpt_decoder LIST_DECODER = {prepare_list, decode_list};

/* ---- The TensorProto ---- */

/* What it has of each length-delimited field. */
typedef struct occurrences {
  uint64_t count, bytes;
  uint64_t offset, size; /* of the last */
} occurrences;

/* What the strings take once a short list is expanded, so that jobs cut them into fitting chunks.
 */
static uint64_t string_bytes(const occurrences *list, const tfckpt_description *tensor) {
  uint64_t elements = tfckpt_slice_elements(tensor->rank, tensor->shape, NULL), bytes;
  uint64_t repeats = elements - TFCKPT_MIN(elements, list->count);
  bool fits =
      tfckpt_multiply(repeats, list->size, &bytes) && tfckpt_add(bytes, list->bytes, &bytes);
  return fits ? bytes : INT64_MAX;
}

static tfckpt_piece choose_piece(const occurrences *fields, tfckpt_piece list,
                                 tfckpt_description *tensor) {
  const occurrences *content = &fields[TFCKPT_TENSOR_CONTENT];
  if (!content->size) {
    if (tfckpt_dtype_is_bytes(tensor->dtype))
      tensor->string_bytes = string_bytes(&fields[list_tag(tensor->dtype) >> 3], tensor);
    return list;
  }
  tfckpt_piece piece = {.offset = content->offset, .size = content->size};
  if (tfckpt_dtype_is_bytes(tensor->dtype)) {
    piece.decoder = &tfckpt_joined_strings_decoder;
    tensor->string_bytes = content->size;
  }
  return piece;
}

static tfckpt_status read_shape(tfckpt_scanner *scanner, const occurrences *field, size_t *rank,
                                int64_t *shape, tfckpt_error *err) {
  if (field->size > MAX_SHAPE_BYTES || field->count > 1)
    return tfckpt_fail(err, TFCKPT_CORRUPT, "its shape is malformed");
  if (!field->size) return TFCKPT_OK;
  tfckpt_scanner_enter(scanner, field->offset, field->size);
  const uint8_t *message = tfckpt_scanner_take(scanner, field->size);
  return message ? tfckpt_shape_decode(tfckpt_span(message, field->size), rank, shape, err)
                 : scanner->status;
}

tfckpt_status tfckpt_constant_add(tfckpt_stored *stored, tfckpt_bytes name, tfckpt_scanner *scanner,
                                  tfckpt_error *err) {
  tfckpt_piece piece = {.offset = scanner->position,
                        .size = scanner->end - scanner->position,
                        .decoder = &LIST_DECODER};
  int64_t shape[TFCKPT_MAX_RANK];
  tfckpt_description tensor = {.name = name, .shape = shape, .slice.position = piece.offset};
  occurrences fields[FIELD_COUNT] = {{0}};
  for (tfckpt_scanned_field field; tfckpt_scanner_field(scanner, &field);) {
    if (field.tag == TFCKPT_TAG(TFCKPT_TENSOR_DTYPE, VARINT))
      tensor.dtype = tfckpt_dtype_from_wire(field.value);
    if ((field.tag & 7) != TFCKPT_WIRE_BYTES || field.tag >> 3 >= FIELD_COUNT) continue;
    occurrences *seen = &fields[field.tag >> 3];
    *seen = (occurrences){seen->count + 1, seen->bytes + field.size, field.offset, field.size};
  }
  tfckpt_status st = scanner->status;
  if (!st) st = read_shape(scanner, &fields[TFCKPT_TENSOR_SHAPE], &tensor.rank, shape, err);
  if (st) return tfckpt_context(err, st, "tensor '%.*s'", TFCKPT_BYTES_ARGS(name));
  piece = choose_piece(fields, piece, &tensor);
  return tfckpt_stored_add(stored, &tensor, &piece, err);
}
