#include "codec/number_list.h"
#include "formats/fcv1/fcv1.h"
#include "source/decoders.h"

typedef struct reader {
  tfckpt_opening *opening;
  tfckpt_stored *stored;
  tfckpt_scanner scanner;
  tfckpt_map names;
  tfckpt_name_list repeated;
} reader;

static void scan_shape(tfckpt_scanner *scanner, const tfckpt_scanned_field *shape,
                       tfckpt_number_list *dims) {
  uint64_t end = scanner->end;
  tfckpt_scanner_enter(scanner, shape->offset, shape->size);
  for (tfckpt_scanned_field field; tfckpt_scanner_field(scanner, &field);)
    if (tfckpt_field_is_list(&field, TFCKPT_FCV1_DIMS))
      tfckpt_scanner_numbers(scanner, &field, dims);
  scanner->end = end;
}

static tfckpt_status check_content(const tfckpt_description *tensor, uint64_t size,
                                   tfckpt_error *err) {
  uint64_t elements;
  if (!tfckpt_fcv1_holds(tensor->dtype))
    return tfckpt_fail(err, TFCKPT_CORRUPT, "FCv1 has no dtype %d", (int)tensor->dtype);
  TFCKPT_TRY(tfckpt_blame_file(
      tfckpt_shape_check(tensor->dtype, tensor->rank, tensor->shape, &elements, err), err));
  /* A string takes at least the byte of its length. */
  bool strings = tensor->dtype == TFCKPT_STRING;
  uint64_t needed = strings ? elements : elements * tfckpt_dtype_size(tensor->dtype);
  if (strings ? size >= needed : size == needed) return TFCKPT_OK;
  return tfckpt_fail(
      err, TFCKPT_CORRUPT, "its content is %" PRIu64 " bytes, but %s %s needs %" PRIu64, size,
      tfckpt_dtype_name(tensor->dtype), TFCKPT_SHAPE_TEXT(tensor->rank, tensor->shape), needed);
}

/* The scanner is over the tensor's message. */
static tfckpt_status add_tensor(reader *r, tfckpt_bytes name, tfckpt_error *err) {
  int64_t shape[TFCKPT_MAX_RANK];
  tfckpt_number_list dims = {shape, TFCKPT_MAX_RANK, 0};
  tfckpt_description tensor = {.name = name, .shape = shape, .slice.position = r->scanner.position};
  tfckpt_piece piece = {.size = 0};
  for (tfckpt_scanned_field field; tfckpt_scanner_field(&r->scanner, &field);) {
    if (field.tag == TFCKPT_TAG(TFCKPT_FCV1_DTYPE, VARINT))
      tensor.dtype = tfckpt_dtype_from_wire(field.value);
    if (field.tag == TFCKPT_TAG(TFCKPT_FCV1_SHAPE, BYTES)) scan_shape(&r->scanner, &field, &dims);
    if (field.tag == TFCKPT_TAG(TFCKPT_FCV1_CONTENT, BYTES))
      piece = (tfckpt_piece){.offset = field.offset, .size = field.size};
  }
  tensor.rank = dims.count;
  tfckpt_status st =
      r->scanner.status ? r->scanner.status : check_content(&tensor, piece.size, err);
  if (st) return tfckpt_context(err, st, "tensor '%.*s'", TFCKPT_BYTES_ARGS(name));
  if (tensor.dtype == TFCKPT_STRING) {
    piece.decoder = &tfckpt_joined_strings_decoder;
    tensor.string_bytes = piece.size;
  }
  const size_t *first = tfckpt_map_insert(&r->names, name, tensor.slice.position);
  if (!first) return tfckpt_no_memory(err);
  if (*first == tensor.slice.position) return tfckpt_stored_add(r->stored, &tensor, &piece, err);
  tfckpt_name_list_add(&r->repeated, name);
  return TFCKPT_OK;
}

/* Reads a length, and checks that the file has that many more bytes. */
static tfckpt_status read_length(reader *r, uint64_t *size, tfckpt_error *err) {
  tfckpt_scanner *scanner = &r->scanner;
  if (scanner->position == scanner->end)
    return tfckpt_fail(err, TFCKPT_CORRUPT,
                       "truncated: it ends after %" PRIu64 " bytes, with no end marker",
                       scanner->end);
  *size = tfckpt_scanner_varint(scanner);
  if (scanner->status) return scanner->status;
  return tfckpt_file_require(scanner->file, scanner->position, *size, err);
}

static tfckpt_status read_records(reader *r, tfckpt_error *err) {
  tfckpt_scanner *scanner = &r->scanner;
  for (uint64_t size;; scanner->end = scanner->file->size) {
    TFCKPT_TRY(read_length(r, &size, err));
    if (!size) return TFCKPT_OK;
    TFCKPT_TRY(tfckpt_name_check(tfckpt_span(NULL, size), err));
    const uint8_t *bytes = tfckpt_scanner_take(scanner, size);
    if (!bytes) return scanner->status;
    tfckpt_bytes name = tfckpt_span(tfckpt_arena_copy(&r->opening->arena, bytes, size, 1), size);
    if (!name.data) return tfckpt_no_memory(err);
    tfckpt_status st = read_length(r, &size, err);
    if (st) return tfckpt_context(err, st, "tensor '%.*s'", TFCKPT_BYTES_ARGS(name));
    tfckpt_scanner_enter(scanner, scanner->position, size);
    TFCKPT_TRY(add_tensor(r, name, err));
  }
}

tfckpt_status tfckpt_fcv1_open(tfckpt_opening *opening, tfckpt_file *file, tfckpt_source **out,
                               tfckpt_error *err) {
  tfckpt_error cause;
  size_t magic = strlen(TFCKPT_FCV1_MAGIC);
  reader r = {.opening = opening,
              .scanner = tfckpt_scanner_of(file, magic, file->size - magic, &cause)};
  TFCKPT_TRY(tfckpt_stored_new(TFCKPT_FORMAT_FCV1, file->path, opening->store, &r.stored, err));
  tfckpt_source *source = &r.stored->source;
  tfckpt_status st = tfckpt_stored_add_shard(r.stored, file->path, file, err);
  if (!st && read_records(&r, &cause)) {
    tfckpt_error_prefix(&cause, "%s", file->path);
    st = tfckpt_opening_tolerate(opening, source, &cause, err);
  }
  if (!st) st = tfckpt_source_finish(source, err);
  if (!st && r.repeated.count)
    tfckpt_note(opening->options.run, "%s repeats %s; the first of each name counts", file->path,
                tfckpt_name_list_text(&r.repeated));
  tfckpt_scanner_close(&r.scanner);
  tfckpt_map_free(&r.names);
  return tfckpt_source_hand_over(source, st, out);
}
