/* NumPy's npz: a zip archive with a member NAME.npy for each array, stored or deflated.
 *
 *     archive   local header, contents, ..., a central header for each, [zip64 end], end
 *     contents  "\x93NUMPY", version, size, {'descr': '<f4', 'fortran_order': False,
 *               'shape': (2, 3), }, then the elements */
#ifndef TFCKPT_FORMATS_NPZ_H
#define TFCKPT_FORMATS_NPZ_H

#include "formats/flat/flat.h"

#define TFCKPT_NPY_SUFFIX ".npy"

extern const tfckpt_format_ops tfckpt_npz_format;

tfckpt_status tfckpt_npz_open(tfckpt_opening *opening, tfckpt_file *file, tfckpt_source **out,
                              tfckpt_error *err);
tfckpt_status tfckpt_npz_write(tfckpt_sink *sink, tfckpt_error *err);

/* ---- The archive (zip.c) ---- */

enum { TFCKPT_ZIP_STORED = 0, TFCKPT_ZIP_DEFLATED = 8, TFCKPT_ZIP_ENCRYPTED = 0xffff };
enum { TFCKPT_ZIP_CRC_OFFSET = 14 }; /* in a local header */

typedef struct tfckpt_zip_member {
  tfckpt_bytes name;
  uint64_t offset, start;     /* of its local header, and of its contents */
  uint64_t size, packed_size; /* of its contents, and of what the archive holds for them */
  uint32_t crc;
  uint16_t method;
} tfckpt_zip_member;

typedef TFCKPT_VECTOR(tfckpt_zip_member) tfckpt_zip_members;

/* Whether the archive is empty, or the name of its first member ends so. */
bool tfckpt_zip_begins_with(const tfckpt_sample *sample, const char *suffix);

/* Lists the members in the order in which they lie, but for their `start`. */
tfckpt_status tfckpt_zip_list(tfckpt_file *file, tfckpt_arena *arena, tfckpt_zip_members *out,
                              tfckpt_error *err);

/* The same for an archive with no directory, by its local headers, as far as they lead. */
tfckpt_status tfckpt_zip_walk(tfckpt_file *file, tfckpt_arena *arena, tfckpt_zip_members *out,
                              tfckpt_error *err);

/* Checks a member's local header, and that it ends before `limit`, and sets its `start`. */
void tfckpt_zip_locate(tfckpt_scanner *scanner, tfckpt_zip_member *member, uint64_t limit);

/* Its size depends on nothing that packing changes, unless the member is stored. */
void tfckpt_zip_put_local_header(tfckpt_buffer *out, const tfckpt_zip_member *member);
void tfckpt_zip_put_directory(tfckpt_buffer *out, const tfckpt_zip_members *members,
                              uint64_t offset);

/* ---- One array (npy.c) ---- */

typedef struct tfckpt_npy {
  tfckpt_dtype dtype;
  const tfckpt_decoder *decoder;
  uint64_t item_size;
  bool fortran_order;
  size_t rank;
  int64_t shape[TFCKPT_MAX_RANK];
  uint64_t header_size;
  uint32_t header_crc;
} tfckpt_npy;

/* Reads the header of an array that fills the rest of the scanner's range. TFCKPT_UNSUPPORTED is
 * for anything but numbers and strings. Closing the scanner is left to the caller. */
tfckpt_status tfckpt_npy_read(tfckpt_scanner *scanner, tfckpt_npy *out, tfckpt_error *err);

const char *tfckpt_npy_code(tfckpt_dtype dtype); /* NULL for a dtype that NumPy lacks */
void tfckpt_npy_put_header(tfckpt_buffer *out, tfckpt_dtype dtype, size_t rank,
                           const int64_t *shape);

/* For strings of one width: NumPy's S, <U and >U (strings.c). */
extern const tfckpt_decoder tfckpt_npy_bytes_decoder, tfckpt_npy_text_decoder,
    tfckpt_npy_big_endian_text_decoder;

/* ---- Deflated members (inflate.c, deflate.c) ---- */

/* A nameless temporary file that the members of one archive share. It starts as {.fd = -1}. */
typedef struct tfckpt_spill {
  _Atomic int fd;
} tfckpt_spill;

void tfckpt_spill_close(tfckpt_spill *spill);

/* A member's contents as a file, or NULL when memory runs out. It borrows its arguments. */
tfckpt_file *tfckpt_inflated_new(tfckpt_file *archive, const tfckpt_zip_member *member,
                                 tfckpt_spill *spill);

/* Frees what would let it go on from the end of the last read. */
void tfckpt_inflated_rest(tfckpt_file *file);

/* Writes the members, which lie stored in `plain`, to `output`; updates them and sets `end`. */
tfckpt_status tfckpt_zip_deflate(tfckpt_pass *pass, tfckpt_file *plain, tfckpt_zip_members *members,
                                 tfckpt_output *output, uint64_t *end, tfckpt_error *err);

#endif
