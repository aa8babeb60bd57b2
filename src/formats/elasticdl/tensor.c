#include "formats/elasticdl/elasticdl.h"

static const tfckpt_dtype OWN_CODES[] = {0,
                                         TFCKPT_INT8,
                                         TFCKPT_INT16,
                                         TFCKPT_INT32,
                                         TFCKPT_INT64,
                                         TFCKPT_FLOAT16,
                                         TFCKPT_FLOAT32,
                                         TFCKPT_FLOAT64,
                                         TFCKPT_BOOL};

uint64_t tfckpt_edl_own_code(tfckpt_dtype dtype) {
  uint64_t code = TFCKPT_COUNT(OWN_CODES) - 1;
  while (code && OWN_CODES[code] != dtype) code--;
  return code;
}

tfckpt_dtype tfckpt_edl_dtype(tfckpt_edl_codes codes, uint64_t code) {
  if (codes == TFCKPT_EDL_OWN_CODES) return OWN_CODES[code < TFCKPT_COUNT(OWN_CODES) ? code : 0];
  tfckpt_dtype dtype = tfckpt_dtype_from_wire(code);
  return dtype == TFCKPT_BFLOAT16 || (dtype != TFCKPT_FLOAT16 && tfckpt_edl_own_code(dtype)) ? dtype
                                                                                             : 0;
}

void tfckpt_edl_scan_tensor(tfckpt_scanner *scanner, tfckpt_edl_range message, bool oldest,
                            tfckpt_edl_part *part, tfckpt_number_list *dims,
                            tfckpt_edl_range *name) {
  part->ids_message = message;
  part->ids_field = TFCKPT_EDL_IDS - oldest;
  tfckpt_scanner_enter(scanner, message.offset, message.size);
  for (tfckpt_scanned_field field; tfckpt_scanner_field(scanner, &field);) {
    field.tag += TFCKPT_TAG(oldest, VARINT);
    if (field.tag == TFCKPT_TAG(TFCKPT_EDL_NAME, BYTES)) *name = tfckpt_edl_range_of(&field);
    if (field.tag == TFCKPT_TAG(TFCKPT_EDL_CONTENT, BYTES))
      part->content = tfckpt_edl_range_of(&field);
    if (field.tag == TFCKPT_TAG(TFCKPT_EDL_CODE, VARINT)) part->code = field.value;
    if (tfckpt_field_is_list(&field, TFCKPT_EDL_DIMS))
      tfckpt_scanner_numbers(scanner, &field, dims);
    if (tfckpt_field_is_list(&field, TFCKPT_EDL_IDS)) part->ids_size += field.size;
  }
  part->is_rows = part->ids_size;
}

tfckpt_status tfckpt_edl_check(tfckpt_edl_part *part, tfckpt_edl_codes codes, tfckpt_error *err) {
  uint64_t elements;
  if (!part->rank && !part->may_be_scalar)
    return tfckpt_fail(err, TFCKPT_CORRUPT, "it has no dims, and this layout has no scalars");
  if (!(part->dtype = tfckpt_edl_dtype(codes, part->code)))
    return tfckpt_fail(err, TFCKPT_CORRUPT, "its dtype, %" PRIu64 ", is not one of ElasticDL's",
                       part->code);
  TFCKPT_TRY(tfckpt_blame_file(
      tfckpt_shape_check(part->dtype, part->rank, part->shape, &elements, err), err));
  uint64_t size = elements * tfckpt_dtype_size(part->dtype);
  if (size == part->content.size) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_CORRUPT,
                     "its content has a size of %" PRIu64 " bytes, but %s %s needs %" PRIu64,
                     part->content.size, tfckpt_dtype_name(part->dtype),
                     TFCKPT_SHAPE_TEXT(part->rank, part->shape), size);
}

#define fail_id_count(err, code, rows, format, ...) \
  tfckpt_fail(err, code, "it has %" PRId64 " rows, but " format " ids", rows, __VA_ARGS__)

tfckpt_status tfckpt_edl_check_id_room(const tfckpt_edl_part *part, tfckpt_error *err) {
  if ((uint64_t)part->shape[0] <= part->ids_size) return TFCKPT_OK;
  return fail_id_count(err, TFCKPT_CORRUPT, part->shape[0], "%s", part->ids_size ? "fewer" : "no");
}

tfckpt_status tfckpt_edl_read_ids(tfckpt_file *file, const tfckpt_edl_part *part, int64_t *ids,
                                  tfckpt_error *err) {
  tfckpt_number_list list = {.room = (uint64_t)part->shape[0]};
  list.items = ids;
  tfckpt_scanner scanner =
      tfckpt_scanner_of(file, part->ids_message.offset, part->ids_message.size, err);
  for (tfckpt_scanned_field field; tfckpt_scanner_field(&scanner, &field);)
    if (tfckpt_field_is_list(&field, part->ids_field))
      tfckpt_scanner_numbers(&scanner, &field, &list);
  TFCKPT_TRY(tfckpt_scanner_close(&scanner));
  if (list.count == list.room) return TFCKPT_OK;
  return fail_id_count(err, TFCKPT_CORRUPT, part->shape[0], "%" PRIu64, list.count);
}

static tfckpt_status decode_ids(tfckpt_file *file, const tfckpt_edl_part *part,
                                tfckpt_elasticdl_tensor *out, tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_edl_check_id_room(part, err));
  int64_t *ids = malloc(((size_t)part->shape[0] + 1) * sizeof *ids);
  tfckpt_status st = ids ? tfckpt_edl_read_ids(file, part, ids, err) : tfckpt_no_memory(err);
  if (st) {
    free(ids);
    return st;
  }
  out->ids = ids;
  out->id_count = (size_t)part->shape[0];
  return TFCKPT_OK;
}

tfckpt_status tfckpt_elasticdl_decode_tensor(tfckpt_bytes message, tfckpt_elasticdl_tensor *out,
                                             tfckpt_error *err) {
  tfckpt_file file = tfckpt_memory_file("<memory>", message.data, message.size);
  tfckpt_scanner scanner = tfckpt_scanner_of(&file, 0, file.size, err);
  tfckpt_number_list dims = {out->shape, TFCKPT_MAX_RANK, 0};
  tfckpt_edl_part part = {.shape = out->shape};
  tfckpt_edl_range name = {0};
  out->ids = NULL;
  out->id_count = 0;
  tfckpt_edl_scan_tensor(&scanner, (tfckpt_edl_range){0, file.size}, false, &part, &dims, &name);
  out->name = tfckpt_span(file.memory + name.offset, name.size);
  out->content = tfckpt_span(file.memory + part.content.offset, part.content.size);
  out->rank = part.rank = dims.count;
  tfckpt_status st = tfckpt_scanner_close(&scanner);
  if (!st) st = tfckpt_edl_check(&part, TFCKPT_EDL_OWN_CODES, err);
  if (!st && part.is_rows) st = decode_ids(&file, &part, out, err);
  out->dtype = part.dtype;
  return tfckpt_context(err, st, "tensor '%.*s'", TFCKPT_BYTES_ARGS(out->name));
}

void tfckpt_edl_put_tensor_head(tfckpt_buffer *out, tfckpt_bytes name, size_t rank,
                                const int64_t *shape, uint64_t content_size) {
  if (name.size) tfckpt_put_bytes(out, TFCKPT_EDL_NAME, name);
  tfckpt_put_numbers(out, TFCKPT_EDL_DIMS, shape, rank);
  if (content_size) tfckpt_put_length(out, TFCKPT_EDL_CONTENT, content_size);
}

static tfckpt_status check_encodable(const tfckpt_elasticdl_tensor *tensor, tfckpt_error *err) {
  tfckpt_edl_part part = {.code = tfckpt_edl_own_code(tensor->dtype),
                          .rank = tensor->rank,
                          .shape = tensor->shape,
                          .content.size = tensor->content.size};
  if (!tensor->rank)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "a scalar could not be read back; give it the shape [1]");
  if (!part.code)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "the message has no code for the dtype %s",
                       tfckpt_dtype_name(tensor->dtype));
  if (!tfckpt_is_utf8(tensor->name))
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "its name is not UTF-8");
  if (tfckpt_edl_check(&part, TFCKPT_EDL_OWN_CODES, err)) {
    if (err) err->code = TFCKPT_INVALID_ARGUMENT;
    return TFCKPT_INVALID_ARGUMENT;
  }
  if (!tensor->id_count || tensor->id_count == (uint64_t)tensor->shape[0]) return TFCKPT_OK;
  return fail_id_count(err, TFCKPT_INVALID_ARGUMENT, tensor->shape[0], "%zu", tensor->id_count);
}

tfckpt_status tfckpt_elasticdl_encode_tensor(const tfckpt_elasticdl_tensor *tensor,
                                             tfckpt_bytes parts[3], void **framing,
                                             tfckpt_error *err) {
  tfckpt_status st = check_encodable(tensor, err);
  if (st) return tfckpt_context(err, st, "tensor '%.*s'", TFCKPT_BYTES_ARGS(tensor->name));
  tfckpt_buffer out = {0};
  tfckpt_edl_put_tensor_head(&out, tensor->name, tensor->rank, tensor->shape, tensor->content.size);
  size_t head = out.size;
  tfckpt_put_numbers(&out, TFCKPT_EDL_IDS, tensor->ids, tensor->id_count);
  tfckpt_put_number(&out, TFCKPT_EDL_CODE, tfckpt_edl_own_code(tensor->dtype));
  if (out.failed) {
    tfckpt_buffer_free(&out);
    return tfckpt_no_memory(err);
  }
  parts[0] = tfckpt_span(out.data, head);
  parts[1] = tensor->content;
  parts[2] = tfckpt_span(out.data + head, out.size - head);
  *framing = out.data;
  return TFCKPT_OK;
}
