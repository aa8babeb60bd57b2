/* The header of a .npy array: a Python dict, of which only the literal forms are understood. */
#include <ctype.h>

#include "formats/npz/npz.h"
#include "source/decoders.h"

#define MAGIC "\x93NUMPY"

enum { MAGIC_SIZE = sizeof MAGIC - 1, MAX_HEADER = 1 << 20, ALIGNMENT = 64 };

static const char *const CODES[] = {
    [TFCKPT_FLOAT32] = "<f4",   [TFCKPT_FLOAT64] = "<f8",     [TFCKPT_FLOAT16] = "<f2",
    [TFCKPT_COMPLEX64] = "<c8", [TFCKPT_COMPLEX128] = "<c16", [TFCKPT_BOOL] = "|b1",
    [TFCKPT_INT8] = "|i1",      [TFCKPT_INT16] = "<i2",       [TFCKPT_INT32] = "<i4",
    [TFCKPT_INT64] = "<i8",     [TFCKPT_UINT8] = "|u1",       [TFCKPT_UINT16] = "<u2",
    [TFCKPT_UINT32] = "<u4",    [TFCKPT_UINT64] = "<u8",
};

const char *tfckpt_npy_code(tfckpt_dtype dtype) {
  return (size_t)dtype < TFCKPT_COUNT(CODES) ? CODES[dtype] : NULL;
}

/* Each `take` skips white space, then takes what it is for off the front of the text. */
static void advance(tfckpt_bytes *text, size_t size) {
  *text = tfckpt_span(text->data + size, text->size - size);
}

static bool take(tfckpt_bytes *text, const char *word) {
  while (text->size && (*text->data == ' ' || *text->data == '\n' || *text->data == '\t'))
    advance(text, 1);
  if (!tfckpt_starts_with(*text, word)) return false;
  advance(text, strlen(word));
  return true;
}

static bool take_quoted(tfckpt_bytes *text, tfckpt_bytes *out) {
  if (!take(text, "'") && !take(text, "\"")) return false;
  const char *end = memchr(text->data, text->data[-1], text->size);
  if (!end) return false;
  *out = tfckpt_span(text->data, (size_t)(end - text->data));
  advance(text, out->size + 1);
  return true;
}

static bool take_number(tfckpt_bytes *text, uint64_t *out) {
  take(text, "");
  size_t before = text->size;
  for (*out = 0; text->size && isdigit((unsigned char)*text->data); advance(text, 1))
    if (!tfckpt_multiply(*out, 10, out) || !tfckpt_add(*out, (uint64_t)(*text->data - '0'), out))
      return false;
  return text->size < before;
}

static bool take_shape(tfckpt_bytes *text, tfckpt_npy *out) {
  if (!take(text, "(")) return false;
  for (out->rank = 0; !take(text, ")");) {
    uint64_t size;
    if (out->rank == TFCKPT_MAX_RANK || !take_number(text, &size)) return false;
    out->shape[out->rank++] = (int64_t)size;
    take(text, "L"); /* Python 2 */
    if (!take(text, ",")) return take(text, ")");
  }
  return true;
}

/* Stops early at a structured dtype, which it gives as "[". */
static bool take_dict(tfckpt_bytes text, tfckpt_npy *out, tfckpt_bytes *code) {
  unsigned seen = 0;
  if (!take(&text, "{")) return false;
  for (tfckpt_bytes key; take_quoted(&text, &key) && take(&text, ":"); take(&text, ",")) {
    if (tfckpt_bytes_equal(key, tfckpt_text("descr"))) {
      *code = tfckpt_text("[");
      if (take(&text, "[")) return true;
      if (!take_quoted(&text, code)) return false;
      seen |= 1;
    } else if (tfckpt_bytes_equal(key, tfckpt_text("fortran_order"))) {
      if (!(out->fortran_order = take(&text, "True")) && !take(&text, "False")) return false;
      seen |= 2;
    } else {
      if (!tfckpt_bytes_equal(key, tfckpt_text("shape")) || !take_shape(&text, out)) return false;
      seen |= 4;
    }
  }
  return seen == 7 && take(&text, "}") && take(&text, "") && !text.size;
}

static bool take_string_dtype(tfckpt_bytes code, bool big_endian, tfckpt_npy *out) {
  bool text = take(&code, "U");
  if ((!text && !take(&code, "S")) || !take_number(&code, &out->item_size) || code.size ||
      !out->item_size || out->item_size > INT32_MAX)
    return false;
  out->dtype = TFCKPT_STRING;
  out->item_size *= text ? sizeof(uint32_t) : 1;
  out->decoder = !text        ? &tfckpt_npy_bytes_decoder
                 : big_endian ? &tfckpt_npy_big_endian_text_decoder
                              : &tfckpt_npy_text_decoder;
  return true;
}

static tfckpt_status set_dtype(tfckpt_bytes code, tfckpt_npy *out, tfckpt_error *err) {
  tfckpt_bytes kind = code;
  bool big_endian = take(&kind, ">");
  if (!big_endian && !take(&kind, "<") && !take(&kind, "|")) take(&kind, "=");
  for (size_t i = 0; i < TFCKPT_COUNT(CODES); i++) {
    if (!CODES[i] || !tfckpt_bytes_equal(kind, tfckpt_text(CODES[i] + 1))) continue;
    out->dtype = (tfckpt_dtype)i;
    out->item_size = tfckpt_dtype_size(out->dtype);
    out->decoder = big_endian && out->item_size > 1 ? &tfckpt_big_endian_decoder : NULL;
    return TFCKPT_OK;
  }
  if (take_string_dtype(kind, big_endian, out)) return TFCKPT_OK;
  if (take(&kind, "O"))
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                       "it is a pickled object array, and unpickling could run any code");
  if (take(&kind, "["))
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "it is a structured array, which is no tensor");
  return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "NumPy's dtype '%.*s' is none of TensorFlow's%s",
                     TFCKPT_BYTES_ARGS(code),
                     take(&kind, "V") ? " (numpy.savez forgets bfloat16 and the like)" : "");
}

/* Points `dict` into the scanner's buffer. */
static tfckpt_status take_header(tfckpt_scanner *scanner, tfckpt_npy *out, tfckpt_bytes *dict,
                                 tfckpt_error *err) {
  enum { LONGEST_LEAD = MAGIC_SIZE + 2 + 4 };
  uint64_t left = scanner->end - scanner->position;
  const uint8_t *lead = left < LONGEST_LEAD ? NULL : tfckpt_scanner_peek(scanner, LONGEST_LEAD);
  TFCKPT_TRY(scanner->status);
  if (!lead || memcmp(lead, MAGIC, MAGIC_SIZE) != 0)
    return tfckpt_fail(err, TFCKPT_CORRUPT, "it is not a NumPy array, or its start is damaged");
  unsigned version = lead[MAGIC_SIZE];
  if (version < 1 || version > 3)
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "it has .npy version %u; 1 to 3 are known",
                       version);
  size_t lead_size = version == 1 ? LONGEST_LEAD - 2 : LONGEST_LEAD;
  uint32_t size = tfckpt_load32(lead + MAGIC_SIZE + 2) & (version == 1 ? UINT16_MAX : UINT32_MAX);
  if (size > MAX_HEADER) tfckpt_scanner_reject(scanner, "a .npy header is longer than 1 MiB");
  out->header_size = lead_size + size;
  const uint8_t *header = tfckpt_scanner_take(scanner, out->header_size);
  if (!header) return scanner->status;
  out->header_crc = tfckpt_crc(TFCKPT_CRC32, 0, header, out->header_size);
  *dict = tfckpt_span(header + lead_size, size);
  return TFCKPT_OK;
}

tfckpt_status tfckpt_npy_read(tfckpt_scanner *scanner, tfckpt_npy *out, tfckpt_error *err) {
  tfckpt_bytes dict = {"", 0}, code = {"", 0};
  uint64_t elements, size;
  TFCKPT_TRY(take_header(scanner, out, &dict, err));
  if (!take_dict(dict, out, &code))
    return tfckpt_fail(err, TFCKPT_CORRUPT, "damaged: its .npy header is malformed");
  TFCKPT_TRY(set_dtype(code, out, err));
  TFCKPT_TRY(tfckpt_blame_file(
      tfckpt_shape_check(out->dtype, out->rank, out->shape, &elements, err), err));
  if (tfckpt_multiply(elements, out->item_size, &size) && size == scanner->end - scanner->position)
    return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_CORRUPT,
                     "damaged: it is stored in %" PRIu64 " bytes, which does not fit '%.*s' %s",
                     scanner->end - scanner->position, TFCKPT_BYTES_ARGS(code),
                     TFCKPT_SHAPE_TEXT(out->rank, out->shape));
}

void tfckpt_npy_put_header(tfckpt_buffer *out, tfckpt_dtype dtype, size_t rank,
                           const int64_t *shape) {
  enum { LEAD_SIZE = MAGIC_SIZE + 2 + 2 };
  size_t start = out->size;
  tfckpt_buffer_append(out, MAGIC "\1\0\0\0", LEAD_SIZE);
  tfckpt_buffer_printf(out, "{'descr': '%s', 'fortran_order': False, 'shape': (", CODES[dtype]);
  for (size_t i = 0; i < rank; i++)
    tfckpt_buffer_printf(out, "%s%" PRId64, i ? ", " : "", shape[i]);
  size_t size = out->size - start;
  tfckpt_buffer_printf(out, "%-*s\n", (int)(tfckpt_round_up(size + 6, ALIGNMENT) - size - 1),
                       rank == 1 ? ",), }" : "), }");
  uint16_t dict_size = (uint16_t)(out->size - start - LEAD_SIZE);
  if (!out->failed) memcpy(out->data + start + MAGIC_SIZE + 2, &dict_size, sizeof dict_size);
}
