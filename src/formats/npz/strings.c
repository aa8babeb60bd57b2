/* NumPy's strings all have one width, and are padded to it with NULs. Text becomes UTF-8. */
#include "tensor/strings.h"
#include "codec/utf8.h"
#include "formats/npz/npz.h"

/* In place, since no character grows. False if one is not Unicode. */
static bool utf32_to_utf8(char *text, size_t *size, bool big_endian) {
  size_t used = 0;
  for (size_t at = 0; at < *size; at += sizeof(uint32_t)) {
    uint32_t code = tfckpt_load32(text + at);
    size_t added = tfckpt_utf8_put(big_endian ? __builtin_bswap32(code) : code, text + used);
    if (!added) return false;
    used += added;
  }
  *size = used;
  return true;
}

static tfckpt_status decode(tfckpt_cursor *cursor, uint64_t first, uint64_t count, void *out,
                            tfckpt_error *err) {
  const tfckpt_piece *piece = cursor->piece;
  size_t width = piece->size / cursor->elements;
  tfckpt_bytes *strings = out;
  char *cell = tfckpt_arena_alloc(&cursor->lane->scratch, count, width);
  if (!cell) return tfckpt_no_memory(err);
  TFCKPT_TRY(tfckpt_cursor_read(cursor, piece->offset + first * width, count * width, cell, err));
  for (uint64_t i = 0; i < count; i++, cell += width) {
    size_t size = width;
    while (size && !cell[size - 1]) size--;
    if (piece->decoder != &tfckpt_npy_bytes_decoder &&
        !utf32_to_utf8(cell, &size, piece->decoder == &tfckpt_npy_big_endian_text_decoder))
      return tfckpt_fail(err, TFCKPT_CORRUPT, "string %" PRIu64 " is not valid Unicode", first + i);
    strings[i] = tfckpt_span(cell, size);
  }
  return tfckpt_strings_adopt(strings, count, &cursor->lane->strings) ? TFCKPT_OK
                                                                      : tfckpt_no_memory(err);
}

const tfckpt_decoder tfckpt_npy_bytes_decoder = {.decode = decode},
                     tfckpt_npy_text_decoder = {.decode = decode},
                     tfckpt_npy_big_endian_text_decoder = {.decode = decode};
