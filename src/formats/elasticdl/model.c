/* One shard's Model message. Nothing in it names its layout, so that is told from its fields. */
#include "codec/tensor_proto.h"
#include "formats/elasticdl/elasticdl.h"

enum { VERSION = 1, LAST_FIELD = 5 };

typedef enum meaning { UNUSED, OLDEST_ENTRY, TENSOR, INFO, DENSE_ENTRY, TABLE_ENTRY } meaning;

/* What each field of the Model holds, in the layouts from mid-2019 on. The two of February 2020
 * that have a list of tensors differ only in their dtype codes. */
typedef meaning layout[LAST_FIELD + 1];
static const layout OLDEST = {[2] = OLDEST_ENTRY};
static const layout LIST = {[2] = TENSOR, [3] = INFO};
static const layout FIRST_MAPS = {[3] = INFO, [4] = DENSE_ENTRY, [5] = TABLE_ENTRY};
static const layout NEWEST = {[2] = INFO, [3] = DENSE_ENTRY, [4] = TABLE_ENTRY};

typedef struct reader {
  tfckpt_edl_model *model;
  tfckpt_scanner scanner;
  uint32_t shard;
} reader;

static uint64_t bit_of(uint32_t tag) {
  return tag < 64 ? (uint64_t)1 << tag : 0;
}

/* The tags in a message, as a set. Gives the ranges of fields 1 and 2 too, as a map entry has. */
static uint64_t survey(tfckpt_scanner *scanner, tfckpt_edl_range message, tfckpt_edl_range *key,
                       tfckpt_edl_range *value) {
  uint64_t tags = 0;
  *key = *value = (tfckpt_edl_range){0};
  tfckpt_scanner_enter(scanner, message.offset, message.size);
  for (tfckpt_scanned_field field; tfckpt_scanner_field(scanner, &field);) {
    tags |= bit_of(field.tag);
    if (field.tag == TFCKPT_TAG(TFCKPT_EDL_KEY, BYTES)) *key = tfckpt_edl_range_of(&field);
    if (field.tag == TFCKPT_TAG(TFCKPT_EDL_VALUE, BYTES)) *value = tfckpt_edl_range_of(&field);
  }
  return tags;
}

/* Moves past the next of the Model's fields, from `*position` on, wherever the scanner was. */
static bool next_field(tfckpt_scanner *scanner, uint64_t *position, tfckpt_scanned_field *field) {
  tfckpt_scanner_enter(scanner, *position, scanner->file->size - *position);
  if (!tfckpt_scanner_field(scanner, field)) return false;
  *position = scanner->position;
  uint32_t number = field->tag >> 3;
  if (number > LAST_FIELD ||
      field->tag != (number == VERSION ? TFCKPT_TAG(VERSION, VARINT) : TFCKPT_TAG(number, BYTES)))
    tfckpt_scanner_reject(scanner, "no ElasticDL model has such a field");
  return !scanner->status;
}

static const meaning *recognise(tfckpt_scanner *scanner) {
  bool present[LAST_FIELD + 1] = {0};
  uint64_t inside[LAST_FIELD + 1] = {0}, inside_values = 0, position = 0;
  for (tfckpt_scanned_field field; next_field(scanner, &position, &field);) {
    uint32_t number = field.tag >> 3;
    tfckpt_edl_range key, value;
    if (number == VERSION) continue;
    present[number] = true;
    inside[number] |= survey(scanner, tfckpt_edl_range_of(&field), &key, &value);
    if (number == 4) inside_values |= survey(scanner, value, &key, &value);
  }
  if (present[5]) return FIRST_MAPS;
  if (inside[2] & bit_of(TFCKPT_TAG(TFCKPT_EDL_INFO_WIDTH, VARINT))) return NEWEST;
  if (inside[2] & bit_of(TFCKPT_TAG(TFCKPT_EDL_CODE, VARINT))) return LIST;
  if (present[2]) return OLDEST;
  if (inside[3] & bit_of(TFCKPT_TAG(TFCKPT_EDL_VALUE, BYTES))) return NEWEST;
  if (!present[4]) return LIST;
  return inside_values & bit_of(TFCKPT_TAG(TFCKPT_EDL_PROTO_DTYPE, VARINT)) ? FIRST_MAPS : NEWEST;
}

/* A copy of a short field: a name, or a shape's message. */
static tfckpt_bytes keep(reader *r, tfckpt_edl_range range) {
  tfckpt_scanner *scanner = &r->scanner;
  if (!scanner->status)
    scanner->status = tfckpt_name_check(tfckpt_span(NULL, range.size), scanner->err);
  tfckpt_scanner_enter(scanner, range.offset, range.size);
  const uint8_t *bytes = range.size ? tfckpt_scanner_take(scanner, range.size) : NULL;
  const char *copy =
      bytes ? tfckpt_arena_string(&r->model->arena, tfckpt_span(bytes, range.size)) : "";
  if (!copy) scanner->status = tfckpt_no_memory(scanner->err);
  return scanner->status ? tfckpt_text("") : tfckpt_span(copy, range.size);
}

static void scan_info(reader *r, tfckpt_edl_range message) {
  tfckpt_edl_info info = {.shard = r->shard, .sequence = r->model->infos.count};
  tfckpt_edl_range name = {0}, initializer = {0};
  tfckpt_scanner_enter(&r->scanner, message.offset, message.size);
  for (tfckpt_scanned_field field; tfckpt_scanner_field(&r->scanner, &field);) {
    switch (field.tag) {
      case TFCKPT_TAG(TFCKPT_EDL_NAME, BYTES): name = tfckpt_edl_range_of(&field); break;
      case TFCKPT_TAG(TFCKPT_EDL_INFO_WIDTH, VARINT): info.width = (int64_t)field.value; break;
      case TFCKPT_TAG(TFCKPT_EDL_INFO_DTYPE, VARINT): info.code = field.value; break;
      case TFCKPT_TAG(TFCKPT_EDL_INFO_INITIALIZER, BYTES):
        initializer = tfckpt_edl_range_of(&field);
        break;
      default: break;
    }
  }
  info.name = keep(r, name);
  info.initializer = keep(r, initializer);
  if (strlen(info.name.data) != info.name.size || info.width < 1)
    tfckpt_scanner_reject(&r->scanner, "a table's description has no valid name or row width");
  if (!r->scanner.status && !TFCKPT_PUSH(&r->model->infos, info))
    r->scanner.status = tfckpt_no_memory(r->scanner.err);
}

static void scan_tensor_proto(reader *r, tfckpt_edl_range message, tfckpt_edl_part *part,
                              tfckpt_number_list *dims) {
  tfckpt_scanner *scanner = &r->scanner;
  tfckpt_edl_range shape = {0};
  tfckpt_scanner_enter(scanner, message.offset, message.size);
  for (tfckpt_scanned_field field; tfckpt_scanner_field(scanner, &field);) {
    if (field.tag == TFCKPT_TAG(TFCKPT_EDL_PROTO_DTYPE, VARINT)) part->code = field.value;
    if (field.tag == TFCKPT_TAG(TFCKPT_EDL_PROTO_SHAPE, BYTES)) shape = tfckpt_edl_range_of(&field);
    if (field.tag == TFCKPT_TAG(TFCKPT_EDL_PROTO_CONTENT, BYTES))
      part->content = tfckpt_edl_range_of(&field);
  }
  part->codes = TFCKPT_EDL_TF_CODES;
  part->may_be_scalar = !part->is_rows;
  tfckpt_bytes bytes = keep(r, shape);
  if (!scanner->status)
    scanner->status = tfckpt_shape_decode(bytes, &dims->count, dims->items, scanner->err);
}

/* Returns where the rows' own message lies. */
static tfckpt_edl_range scan_slices(reader *r, tfckpt_edl_range message, tfckpt_edl_part *part) {
  tfckpt_edl_range rows = {0};
  part->is_rows = true;
  part->ids_message = message;
  part->ids_field = TFCKPT_EDL_SLICES_IDS;
  tfckpt_scanner_enter(&r->scanner, message.offset, message.size);
  for (tfckpt_scanned_field field; tfckpt_scanner_field(&r->scanner, &field);) {
    if (field.tag == TFCKPT_TAG(TFCKPT_EDL_SLICES_ROWS, BYTES)) rows = tfckpt_edl_range_of(&field);
    if (tfckpt_field_is_list(&field, TFCKPT_EDL_SLICES_IDS)) part->ids_size += field.size;
  }
  return rows;
}

static void scan_part(reader *r, meaning kind, tfckpt_edl_range message) {
  tfckpt_scanner *scanner = &r->scanner;
  int64_t shape[TFCKPT_MAX_RANK];
  tfckpt_number_list dims = {shape, TFCKPT_MAX_RANK, 0};
  tfckpt_edl_part part = {.shard = r->shard, .sequence = r->model->parts.count};
  tfckpt_edl_range name = {0};
  if (kind != TENSOR) survey(scanner, message, &name, &message);
  if (kind == TABLE_ENTRY) message = scan_slices(r, message, &part);
  if (kind == TENSOR || kind == OLDEST_ENTRY)
    tfckpt_edl_scan_tensor(scanner, message, kind == OLDEST_ENTRY, &part, &dims, &name);
  else
    scan_tensor_proto(r, message, &part, &dims);
  if (kind == TENSOR) part.codes = TFCKPT_EDL_EITHER_CODES;
  if (kind == OLDEST_ENTRY && !part.code) part.code = tfckpt_edl_own_code(TFCKPT_FLOAT32);
  part.name = keep(r, name);
  if (scanner->status) return;
  part.rank = dims.count; /* one that is too high is refused before the shape is looked at */
  part.shape = tfckpt_arena_copy(&r->model->arena, shape, part.rank > dims.room ? 0 : part.rank,
                                 sizeof *shape);
  if (!part.shape || !TFCKPT_PUSH(&r->model->parts, part))
    scanner->status = tfckpt_no_memory(scanner->err);
}

tfckpt_status tfckpt_edl_scan_shard(tfckpt_edl_model *model, tfckpt_file *file, uint32_t shard,
                                    int32_t *version, tfckpt_error *err) {
  reader r = {model, tfckpt_scanner_of(file, 0, file->size, err), shard};
  size_t parts = model->parts.count, infos = model->infos.count;
  const meaning *meanings = recognise(&r.scanner);
  uint64_t position = 0;
  *version = 0;
  for (tfckpt_scanned_field field; next_field(&r.scanner, &position, &field);) {
    meaning kind = meanings[field.tag >> 3];
    if (field.tag == TFCKPT_TAG(VERSION, VARINT))
      *version = (int32_t)field.value;
    else if (kind == UNUSED)
      tfckpt_scanner_reject(&r.scanner, "its fields are of different ElasticDL layouts");
    else if (kind == INFO)
      scan_info(&r, tfckpt_edl_range_of(&field));
    else
      scan_part(&r, kind, tfckpt_edl_range_of(&field));
  }
  if (r.scanner.status) {
    model->parts.count = parts;
    model->infos.count = infos;
  }
  return tfckpt_scanner_close(&r.scanner);
}

void tfckpt_edl_settle_codes(tfckpt_edl_model *model) {
  size_t own_fit = 0, tensorflows_fit = 0;
  for (size_t i = 0; i < model->parts.count; i++) {
    tfckpt_edl_part *part = &model->parts.items[i];
    if (part->codes != TFCKPT_EDL_EITHER_CODES) continue;
    own_fit += !tfckpt_edl_check(part, TFCKPT_EDL_OWN_CODES, NULL);
    tensorflows_fit += !tfckpt_edl_check(part, TFCKPT_EDL_TF_CODES, NULL);
  }
  for (size_t i = 0; i < model->parts.count; i++)
    if (model->parts.items[i].codes == TFCKPT_EDL_EITHER_CODES)
      model->parts.items[i].codes =
          tensorflows_fit > own_fit ? TFCKPT_EDL_TF_CODES : TFCKPT_EDL_OWN_CODES;
}

void tfckpt_edl_model_free(tfckpt_edl_model *model) {
  free(model->parts.items);
  free(model->infos.items);
  tfckpt_arena_free(&model->arena);
}
