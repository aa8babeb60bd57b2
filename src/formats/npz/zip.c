/* The records of a zip archive, as in PKWARE's APPNOTE.TXT. */
#include "formats/npz/npz.h"

#define LOCAL_MAGIC "PK\3\4"
#define CENTRAL_MAGIC "PK\1\2"
#define END_MAGIC "PK\5\6"
#define END64_MAGIC "PK\6\6"
#define LOCATOR_MAGIC "PK\6\7"

enum { LOCAL_SIZE = 30, CENTRAL_SIZE = 46, END_SIZE = 22, END64_SIZE = 56, LOCATOR_SIZE = 20 };
enum { FLAG_ENCRYPTED = 1, FLAG_UTF8 = 0x800, EXTRA_ZIP64 = 1, EXTRA_PADDING = 0xd935 };
enum { VERSION = 20, VERSION_ZIP64 = 45, MADE_ON_UNIX = 0x300, JANUARY_1_1980 = 0x21 };
enum { ALIGNMENT = 64 };

static uint16_t load16(const uint8_t *at) {
  return (uint16_t)(at[0] | at[1] << 8);
}

static bool is_record(const uint8_t *at, const char *magic) {
  return at && memcmp(at, magic, 4) == 0;
}

bool tfckpt_zip_begins_with(const tfckpt_sample *sample, const char *suffix) {
  if (sample->file->size == END_SIZE) return tfckpt_starts_with(sample->head, END_MAGIC);
  if (sample->head.size < LOCAL_SIZE || !tfckpt_starts_with(sample->head, LOCAL_MAGIC))
    return false;
  size_t size = strlen(suffix), name_size = load16((const uint8_t *)sample->head.data + 26);
  if (name_size < size) return false;
  tfckpt_error cause;
  tfckpt_scanner scanner =
      tfckpt_scanner_of(sample->file, LOCAL_SIZE + name_size - size, size, &cause);
  const uint8_t *ending = tfckpt_scanner_take(&scanner, size);
  bool matches = ending && memcmp(ending, suffix, size) == 0;
  return tfckpt_sample_witness(sample, tfckpt_scanner_close(&scanner), &cause) && matches;
}

typedef struct directory {
  uint64_t offset, size, count;
  uint64_t end; /* where the record after it begins */
} directory;

static tfckpt_status read_end64(tfckpt_file *file, const uint8_t *locator, directory *out,
                                tfckpt_error *err) {
  uint8_t end[END64_SIZE];
  uint64_t offset = tfckpt_load64(locator + 8);
  if (tfckpt_fits(offset, sizeof end, file->size)) {
    TFCKPT_TRY(tfckpt_file_read(file, offset, sizeof end, end, err));
    *out = (directory){tfckpt_load64(end + 48), tfckpt_load64(end + 40), tfckpt_load64(end + 32),
                       offset};
    if (is_record(end, END64_MAGIC)) return TFCKPT_OK;
  }
  return tfckpt_fail(err, TFCKPT_CORRUPT, "damaged: its zip64 record is not where it should be");
}

/* The last record ends the file, but for a comment whose size it gives. */
static tfckpt_status find_directory(tfckpt_file *file, tfckpt_arena *arena, directory *out,
                                    tfckpt_error *err) {
  uint64_t size = TFCKPT_MIN(file->size, LOCATOR_SIZE + END_SIZE + UINT16_MAX);
  const uint8_t *tail;
  TFCKPT_TRY(tfckpt_file_view(file, file->size - size, size, arena, &tail, err));
  for (uint64_t comment = 0; END_SIZE + comment <= size; comment++) {
    const uint8_t *end = tail + size - END_SIZE - comment;
    if (!is_record(end, END_MAGIC) || load16(end + 20) != comment) continue;
    if (end - tail >= LOCATOR_SIZE && is_record(end - LOCATOR_SIZE, LOCATOR_MAGIC))
      return read_end64(file, end - LOCATOR_SIZE, out, err);
    *out = (directory){tfckpt_load32(end + 16), tfckpt_load32(end + 12), load16(end + 10),
                       file->size - END_SIZE - comment};
    return TFCKPT_OK;
  }
  return tfckpt_fail(err, TFCKPT_CORRUPT,
                     "truncated, or damaged at its end: its %" PRIu64
                     " bytes do not end with a zip directory",
                     file->size);
}

/* The zip64 field holds, in this order, those numbers that did not fit their own. */
static void widen(tfckpt_zip_member *member, const uint8_t *extra, size_t size) {
  uint64_t *numbers[] = {&member->size, &member->packed_size, &member->offset};
  for (size_t at = 4, end; at <= size; at = end + 4) {
    end = TFCKPT_MIN(at + load16(extra + at - 2), size);
    if (load16(extra + at - 4) != EXTRA_ZIP64) continue;
    for (size_t i = 0; i < TFCKPT_COUNT(numbers) && at + 8 <= end; i++) {
      if (*numbers[i] != UINT32_MAX) continue;
      *numbers[i] = tfckpt_load64(extra + at);
      at += 8;
    }
  }
}

/* Adds a member from the fields that both kinds of header share, and takes its name and its extra
 * field. False when memory runs out. */
static bool take_member(tfckpt_scanner *scanner, const uint8_t *common, uint64_t offset,
                        tfckpt_arena *arena, tfckpt_zip_members *out) {
  size_t name_size = load16(common + 22), extra_size = load16(common + 24);
  tfckpt_zip_member member = {
      .method = load16(common + 2) & FLAG_ENCRYPTED ? TFCKPT_ZIP_ENCRYPTED : load16(common + 4),
      .crc = tfckpt_load32(common + 10),
      .packed_size = tfckpt_load32(common + 14),
      .size = tfckpt_load32(common + 18),
      .offset = offset};
  const uint8_t *rest = tfckpt_scanner_take(scanner, name_size + extra_size);
  if (!rest) return true;
  widen(&member, rest + name_size, extra_size);
  member.name = tfckpt_span(tfckpt_arena_string(arena, tfckpt_span(rest, name_size)), name_size);
  return member.name.data && TFCKPT_PUSH(out, member);
}

static void take_central_header(tfckpt_scanner *scanner, tfckpt_arena *arena,
                                tfckpt_zip_members *out) {
  const uint8_t *fixed = tfckpt_scanner_take(scanner, CENTRAL_SIZE);
  if (!is_record(fixed, CENTRAL_MAGIC)) {
    tfckpt_scanner_reject(scanner, "the zip directory is malformed");
    return;
  }
  size_t comment_size = load16(fixed + 32);
  if (!take_member(scanner, fixed + 6, tfckpt_load32(fixed + 42), arena, out))
    scanner->status = tfckpt_no_memory(scanner->err);
  tfckpt_scanner_skip(scanner, comment_size);
}

tfckpt_status tfckpt_zip_walk(tfckpt_file *file, tfckpt_arena *arena, tfckpt_zip_members *out,
                              tfckpt_error *err) {
  tfckpt_scanner scanner = tfckpt_scanner_of(file, 0, file->size, err);
  out->count = 0;
  for (uint64_t offset = 0;; offset = scanner.position) {
    const uint8_t *fixed = tfckpt_scanner_take(&scanner, LOCAL_SIZE);
    if (!is_record(fixed, LOCAL_MAGIC)) break;
    if (!take_member(&scanner, fixed + 4, offset, arena, out))
      scanner.status = tfckpt_no_memory(err);
    if (!scanner.status) tfckpt_scanner_skip(&scanner, out->items[out->count - 1].packed_size);
  }
  tfckpt_status st = tfckpt_scanner_close(&scanner);
  return st == TFCKPT_CORRUPT ? TFCKPT_OK : st;
}

static int compare_offsets(const void *a, const void *b) {
  return TFCKPT_COMPARE(((const tfckpt_zip_member *)a)->offset,
                        ((const tfckpt_zip_member *)b)->offset);
}

tfckpt_status tfckpt_zip_list(tfckpt_file *file, tfckpt_arena *arena, tfckpt_zip_members *out,
                              tfckpt_error *err) {
  directory found;
  TFCKPT_TRY(find_directory(file, arena, &found, err));
  if (found.offset > found.end || found.size != found.end - found.offset)
    return tfckpt_fail(err, TFCKPT_CORRUPT,
                       "damaged: its zip directory is not where it should be; bytes were lost or "
                       "added, or line ends were converted");
  tfckpt_scanner scanner = tfckpt_scanner_of(file, found.offset, found.size, err);
  while (tfckpt_scanner_more(&scanner)) take_central_header(&scanner, arena, out);
  if ((uint16_t)out->count != (uint16_t)found.count)
    tfckpt_scanner_reject(&scanner, "the zip directory miscounts its members");
  tfckpt_sort(out->items, out->count, sizeof *out->items, compare_offsets);
  return tfckpt_scanner_close(&scanner);
}

void tfckpt_zip_locate(tfckpt_scanner *scanner, tfckpt_zip_member *member, uint64_t limit) {
  limit = TFCKPT_MIN(limit, scanner->file->size);
  scanner->position = TFCKPT_MIN(member->offset, limit);
  scanner->end = limit;
  const uint8_t *header = tfckpt_scanner_take(scanner, LOCAL_SIZE + member->name.size);
  if (!is_record(header, LOCAL_MAGIC) || load16(header + 26) != member->name.size ||
      memcmp(header + LOCAL_SIZE, member->name.data, member->name.size) != 0) {
    tfckpt_scanner_reject(scanner, "its header does not match the zip directory");
    return;
  }
  tfckpt_scanner_skip(scanner, load16(header + 28));
  member->start = scanner->position;
  tfckpt_scanner_skip(scanner, member->packed_size);
}

/* ---- Writing ---- */

static void put(tfckpt_buffer *out, uint64_t number, size_t size) {
  tfckpt_buffer_append(out, &number, size);
}

/* With room to spare, since deflating may add a little. */
static bool is_large(const tfckpt_zip_member *member) {
  return member->size >= 0xe0000000;
}

/* The fields that local and central headers share. */
static void put_common(tfckpt_buffer *out, const tfckpt_zip_member *member, bool zip64,
                       size_t extra_size) {
  put(out, zip64 ? VERSION_ZIP64 : VERSION, 2);
  put(out, FLAG_UTF8, 2);
  put(out, member->method, 2);
  put(out, (uint32_t)JANUARY_1_1980 << 16, 4);
  put(out, member->crc, 4);
  put(out, zip64 ? UINT32_MAX : member->packed_size, 4);
  put(out, zip64 ? UINT32_MAX : member->size, 4);
  put(out, member->name.size, 2);
  put(out, extra_size, 2);
}

static void put_zip64(tfckpt_buffer *out, const tfckpt_zip_member *member, size_t size) {
  const uint64_t numbers[] = {member->size, member->packed_size, member->offset};
  if (!size) return;
  put(out, EXTRA_ZIP64, 2);
  put(out, size - 4, 2);
  tfckpt_buffer_append(out, numbers, size - 4);
}

/* Stored arrays are aligned, so that a mapped file can lend them. */
void tfckpt_zip_put_local_header(tfckpt_buffer *out, const tfckpt_zip_member *member) {
  static const char ZEROS[ALIGNMENT] = {0};
  size_t zip64_size = is_large(member) ? 4 + 2 * 8 : 0, padding = 0;
  uint64_t end = member->offset + LOCAL_SIZE + member->name.size + zip64_size;
  if (member->method == TFCKPT_ZIP_STORED && end % ALIGNMENT)
    padding = tfckpt_round_up(end + 4, ALIGNMENT) - end;
  tfckpt_buffer_append(out, LOCAL_MAGIC, 4);
  put_common(out, member, zip64_size, zip64_size + padding);
  tfckpt_buffer_append(out, member->name.data, member->name.size);
  put_zip64(out, member, zip64_size);
  if (!padding) return;
  put(out, EXTRA_PADDING, 2);
  put(out, padding - 4, 2);
  tfckpt_buffer_append(out, ZEROS, padding - 4);
}

static void put_central_header(tfckpt_buffer *out, const tfckpt_zip_member *member) {
  size_t zip64_size = is_large(member) || member->offset >= UINT32_MAX ? 4 + 3 * 8 : 0;
  tfckpt_buffer_append(out, CENTRAL_MAGIC, 4);
  put(out, MADE_ON_UNIX | VERSION_ZIP64, 2);
  put_common(out, member, zip64_size, zip64_size);
  put(out, 0, 6); /* no comment, the first disk, binary */
  put(out, (uint32_t)0100600 << 16, 4);
  put(out, zip64_size ? UINT32_MAX : member->offset, 4);
  tfckpt_buffer_append(out, member->name.data, member->name.size);
  put_zip64(out, member, zip64_size);
}

static void put_end64(tfckpt_buffer *out, directory written) {
  tfckpt_buffer_append(out, END64_MAGIC, 4);
  put(out, END64_SIZE - 12, 8);
  put(out, VERSION_ZIP64, 2);
  put(out, VERSION_ZIP64, 2);
  put(out, 0, 8); /* the first disk, twice */
  put(out, written.count, 8);
  put(out, written.count, 8);
  put(out, written.size, 8);
  put(out, written.offset, 8);
  tfckpt_buffer_append(out, LOCATOR_MAGIC, 4);
  put(out, 0, 4);
  put(out, written.end, 8);
  put(out, 1, 4); /* one disk */
}

void tfckpt_zip_put_directory(tfckpt_buffer *out, const tfckpt_zip_members *members,
                              uint64_t offset) {
  size_t before = out->size;
  for (size_t i = 0; i < members->count; i++) put_central_header(out, &members->items[i]);
  directory written = {offset, out->size - before, members->count, offset + out->size - before};
  if (written.count >= UINT16_MAX || written.end >= UINT32_MAX) put_end64(out, written);
  tfckpt_buffer_append(out, END_MAGIC, 4);
  put(out, 0, 4); /* the first disk, twice */
  put(out, TFCKPT_MIN(written.count, UINT16_MAX), 2);
  put(out, TFCKPT_MIN(written.count, UINT16_MAX), 2);
  put(out, TFCKPT_MIN(written.size, UINT32_MAX), 4);
  put(out, TFCKPT_MIN(written.offset, UINT32_MAX), 4);
  put(out, 0, 2); /* no comment */
}
