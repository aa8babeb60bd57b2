/* From an archive to a catalogue. Shard 0 is the archive, and each deflated member is a further
 * one that users never see. */
#include "formats/npz/npz.h"
#include "source/view.h"

#define MAX_MANIFEST (256 * TFCKPT_MIB)

enum { MOST_INFLATION = 1032 }; /* deflate's own limit */

/* The `origin` of each stored slice. */
typedef struct npz_piece {
  tfckpt_piece piece;
  tfckpt_check check;
  bool fortran_order; /* it is listed as its own transpose */
} npz_piece;

typedef struct reader {
  tfckpt_opening *opening;
  tfckpt_stored *stored;
  tfckpt_file *archive;
  tfckpt_zip_members members;
  tfckpt_scanner scanner; /* of the archive; one read serves many small members */
  tfckpt_error cause;     /* of the last member's failure */
  tfckpt_flat_manifest manifest;
  tfckpt_name_list unreadable;
} reader;

static tfckpt_status refuse(tfckpt_cursor *cursor, uint64_t first, uint64_t count, void *out,
                            tfckpt_error *err) {
  (void)first, (void)count, (void)out;
  return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "%s; --exclude it",
                     (const char *)cursor->piece->state);
}

static const tfckpt_decoder REFUSING_DECODER = {.decode = refuse};

static tfckpt_bytes key_of(const tfckpt_zip_member *member) {
  bool suffixed = tfckpt_ends_with(member->name, TFCKPT_NPY_SUFFIX);
  return tfckpt_span(member->name.data,
                     member->name.size - (suffixed ? strlen(TFCKPT_NPY_SUFFIX) : 0));
}

static tfckpt_status locate(reader *r, tfckpt_zip_member *member) {
  bool last = member + 1 == r->members.items + r->members.count;
  r->scanner.status = TFCKPT_OK;
  tfckpt_zip_locate(&r->scanner, member, last ? UINT64_MAX : member[1].offset);
  return r->scanner.status;
}

static tfckpt_status read_deflated(reader *r, const tfckpt_zip_member *member, tfckpt_npy *npy,
                                   tfckpt_piece *piece, tfckpt_error *err) {
  if (member->size / MOST_INFLATION > member->packed_size)
    return tfckpt_fail(err, TFCKPT_CORRUPT, "damaged: %" PRIu64 " bytes cannot inflate to %" PRIu64,
                       member->packed_size, member->size);
  piece->shard = (uint32_t)r->stored->shards.count;
  tfckpt_file *file = tfckpt_inflated_new(r->archive, member, r->stored->context);
  if (!file) return tfckpt_no_memory(err);
  piece->file = file;
  tfckpt_scanner scanner = tfckpt_scanner_of(file, 0, member->size, err);
  tfckpt_status st = tfckpt_npy_read(&scanner, npy, err);
  tfckpt_scanner_close(&scanner);
  tfckpt_inflated_rest(file);
  if (!st) st = tfckpt_stored_add_shard(r->stored, r->archive->path, file, err);
  tfckpt_file_close(file);
  return st;
}

/* Describes the array of a located member. A failure goes to `r->cause`. */
static tfckpt_status read_array(reader *r, const tfckpt_zip_member *member, tfckpt_npy *npy,
                                npz_piece *out) {
  tfckpt_error *err = &r->cause;
  tfckpt_piece *piece = &out->piece;
  *out = (npz_piece){.piece = {.file = r->archive, .stage = TFCKPT_LOCATED}};
  if (member->method == TFCKPT_ZIP_DEFLATED) {
    TFCKPT_TRY(read_deflated(r, member, npy, piece, err));
  } else if (member->method != TFCKPT_ZIP_STORED) {
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "it is %s",
                       member->method == TFCKPT_ZIP_ENCRYPTED
                           ? "encrypted"
                           : "compressed by a method other than deflate");
  } else if (member->size != member->packed_size) {
    return tfckpt_fail(err, TFCKPT_CORRUPT, "damaged: the zip directory gives it two sizes");
  } else {
    tfckpt_scanner_enter(&r->scanner, piece->offset = member->start, member->size);
    TFCKPT_TRY(tfckpt_npy_read(&r->scanner, npy, err));
  }
  piece->offset += npy->header_size;
  piece->size = member->size - npy->header_size;
  piece->decoder = npy->decoder;
  piece->check = &out->check;
  out->check = (tfckpt_check){.offset = piece->offset,
                              .size = piece->size,
                              .expected = member->crc,
                              .seed = npy->header_crc,
                              .kind = TFCKPT_CRC32};
  /* No read will ever check an empty array. */
  if (piece->size || tfckpt_crc_matches(npy->header_crc, member->crc) ||
      r->opening->options.no_verify)
    return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_CORRUPT, "its checksum does not match: the file is damaged");
}

/* Lists the member as one opaque value, which tells whoever reads it why that fails. */
static tfckpt_status make_unreadable(reader *r, tfckpt_description *array, npz_piece *out,
                                     tfckpt_error *err) {
  const char *reason = tfckpt_arena_string(&r->stored->source.arena, tfckpt_text(r->cause.message));
  *out = (npz_piece){.piece = {.file = r->archive,
                               .decoder = &REFUSING_DECODER,
                               .state = reason,
                               .fault = r->cause.code == TFCKPT_CORRUPT ? reason : NULL,
                               .stage = TFCKPT_LOCATED}};
  array->dtype = TFCKPT_VARIANT;
  tfckpt_name_list_add(&r->unreadable, array->name);
  return reason ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status describe(reader *r, const tfckpt_npy *npy, tfckpt_description *array,
                              npz_piece *piece, int64_t *reversed, tfckpt_error *err) {
  array->dtype = npy->dtype;
  array->rank = npy->rank;
  array->shape = npy->shape;
  array->string_bytes = piece->piece.size;
  TFCKPT_TRY(tfckpt_flat_manifest_restore(&r->manifest, array, &piece->piece, err));
  piece->fortran_order = npy->fortran_order && array->rank > 1;
  if (!piece->fortran_order) return TFCKPT_OK;
  for (size_t i = 0; i < array->rank; i++) reversed[i] = array->shape[array->rank - 1 - i];
  array->shape = reversed;
  return TFCKPT_OK;
}

/* Hands on the failure in `r->cause` or, when opening to salvage, records it as damage. */
static tfckpt_status fail_or_salvage(reader *r, tfckpt_error *err) {
  if (r->cause.code != TFCKPT_CORRUPT) return tfckpt_error_copy(err, &r->cause);
  if (!r->opening->options.salvage) {
    tfckpt_error_append(&r->cause, "; --skip-damaged rescues the intact arrays");
    return tfckpt_error_copy(err, &r->cause);
  }
  tfckpt_error_prefix(&r->cause, "%s", r->archive->path);
  return tfckpt_source_add_damage(&r->stored->source, r->cause.message, err);
}

static tfckpt_status add_array(reader *r, tfckpt_zip_member *member, tfckpt_error *err) {
  tfckpt_source *source = &r->stored->source;
  if (locate(r, member)) {
    /* Its very name is in doubt. */
    tfckpt_error_prefix(&r->cause, "member '%.*s'", TFCKPT_BYTES_ARGS(member->name));
    return fail_or_salvage(r, err);
  }
  tfckpt_npy npy;
  int64_t reversed[TFCKPT_MAX_RANK];
  npz_piece *piece = TFCKPT_NEW(&source->arena, npz_piece, 1);
  if (!piece) return tfckpt_no_memory(err);
  tfckpt_description array = {.name = key_of(member),
                              .slice = {.position = member->offset, .origin = piece}};
  tfckpt_status st = read_array(r, member, &npy, piece);
  if (st && st != TFCKPT_CORRUPT && st != TFCKPT_UNSUPPORTED)
    return tfckpt_error_copy(err, &r->cause);
  TFCKPT_TRY(st ? make_unreadable(r, &array, piece, err)
                : describe(r, &npy, &array, piece, reversed, err));
  return tfckpt_blame_file(tfckpt_source_add(source, &array, err), err);
}

/* A failure goes to `r->cause`. */
static tfckpt_status view_manifest(reader *r, tfckpt_zip_member *member, tfckpt_bytes *out) {
  tfckpt_error *err = &r->cause;
  tfckpt_npy npy;
  npz_piece found;
  const uint8_t *text;
  if (member->size > MAX_MANIFEST)
    return tfckpt_fail(err, TFCKPT_LIMIT, "it is larger than 256 MiB");
  TFCKPT_TRY(locate(r, member));
  TFCKPT_TRY(read_array(r, member, &npy, &found));
  TFCKPT_TRY(tfckpt_file_view(found.piece.file, found.piece.offset, found.piece.size,
                              &r->opening->arena, &text, err));
  *out = tfckpt_span(text, found.piece.size);
  if (tfckpt_crc_matches(tfckpt_crc(TFCKPT_CRC32, npy.header_crc, text, out->size), member->crc))
    return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_CORRUPT, "its checksum does not match: the file is damaged");
}

static bool is_manifest(const tfckpt_zip_member *member) {
  return tfckpt_bytes_equal(member->name, tfckpt_text(TFCKPT_MANIFEST_KEY TFCKPT_NPY_SUFFIX));
}

static tfckpt_status read_manifest(reader *r, tfckpt_zip_member *member, tfckpt_error *err) {
  tfckpt_bytes text;
  if (!view_manifest(r, member, &text))
    return tfckpt_flat_manifest_read(&r->manifest, r->opening, text, r->stored, 0, err);
  tfckpt_error_prefix(&r->cause, "the metadata " TFCKPT_MANIFEST_KEY);
  return tfckpt_error_copy(err, &r->cause);
}

static tfckpt_status read_archive(reader *r, tfckpt_error *err) {
  tfckpt_source *source = &r->stored->source;
  TFCKPT_TRY(tfckpt_stored_add_shard(r->stored, r->archive->path, r->archive, err));
  if (tfckpt_zip_list(r->archive, &r->opening->arena, &r->members, &r->cause)) {
    TFCKPT_TRY(fail_or_salvage(r, err));
    TFCKPT_TRY(tfckpt_zip_walk(r->archive, &r->opening->arena, &r->members, err));
  }
  for (size_t i = 0; i < r->members.count; i++)
    if (is_manifest(&r->members.items[i])) TFCKPT_TRY(read_manifest(r, &r->members.items[i], err));
  for (size_t i = 0; i < r->members.count; i++) {
    tfckpt_zip_member *member = &r->members.items[i];
    bool folder = !member->size && tfckpt_ends_with(member->name, "/");
    if (!folder && !is_manifest(member)) TFCKPT_TRY(add_array(r, member, err));
  }
  TFCKPT_TRY(tfckpt_flat_finish(source, err));
  for (size_t i = 0; i < source->entries.count; i++) {
    tfckpt_entry *entry = &source->entries.items[i];
    entry->in_order = ((const tfckpt_piece *)entry->tensor.slices->origin)->shard != 0;
  }
  if (r->unreadable.count)
    tfckpt_note(r->opening->options.run,
                "%s: pickled, damaged or no tensor, and so listed as a variant that cannot be "
                "read: %s",
                source->path, tfckpt_name_list_text(&r->unreadable));
  return TFCKPT_OK;
}

/* Embedded strings have plain pieces, with no check. */
static bool is_fortran(const tfckpt_tensor *tensor) {
  const npz_piece *piece = tensor->slices->origin;
  return ((const tfckpt_piece *)tensor->slices->origin)->check && piece->fortran_order;
}

static tfckpt_status add_upright(tfckpt_source *view, tfckpt_source *source,
                                 const tfckpt_tensor *tensor, tfckpt_error *err) {
  tfckpt_entry *entry;
  size_t order[TFCKPT_MAX_RANK];
  TFCKPT_TRY(tfckpt_view_add(view, source, tensor, &entry, err));
  if (!is_fortran(tensor)) return TFCKPT_OK;
  for (size_t i = 0; i < tensor->rank; i++) order[i] = tensor->rank - 1 - i;
  return tfckpt_view_permute(view, entry, order, err);
}

/* Gives the source itself, unless some array is in Fortran order. */
static tfckpt_status turn_upright(tfckpt_source *source, tfckpt_source **out, tfckpt_error *err) {
  size_t count = source->entries.count, upright = 0;
  while (upright < count && !is_fortran(&source->entries.items[upright].tensor)) upright++;
  if (upright == count) return tfckpt_source_hand_over(tfckpt_retain(source), TFCKPT_OK, out);
  tfckpt_source *view;
  TFCKPT_TRY(tfckpt_view_new(source, &view, err));
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < count; i++)
    st = add_upright(view, source, &source->entries.items[i].tensor, err);
  return tfckpt_source_hand_over(view, st ? st : tfckpt_source_finish(view, err), out);
}

static void close_archive(tfckpt_stored *stored) {
  tfckpt_spill_close(stored->context);
}

tfckpt_status tfckpt_npz_open(tfckpt_opening *opening, tfckpt_file *file, tfckpt_source **out,
                              tfckpt_error *err) {
  reader r = {.opening = opening, .archive = file};
  TFCKPT_TRY(tfckpt_stored_new(TFCKPT_FORMAT_NPZ, file->path, opening->store, &r.stored, err));
  tfckpt_source *source = &r.stored->source;
  source->checksummed = !opening->options.no_verify;
  r.scanner = tfckpt_scanner_of(file, 0, file->size, &r.cause);
  r.stored->context =
      tfckpt_arena_copy(&source->arena, &(tfckpt_spill){.fd = -1}, 1, sizeof(tfckpt_spill));
  if (r.stored->context) r.stored->close = close_archive;
  tfckpt_status st = r.stored->context ? read_archive(&r, err) : tfckpt_no_memory(err);
  if (!st) st = turn_upright(source, out, err);
  tfckpt_scanner_close(&r.scanner);
  tfckpt_flat_manifest_free(&r.manifest);
  free(r.members.items);
  tfckpt_close(source);
  return tfckpt_context(err, st, "%s", file->path);
}
