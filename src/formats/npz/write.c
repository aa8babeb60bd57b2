/* Writing an archive. A deflated one is first written stored, to a scratch file, so that the
 * source is read in whatever order suits it. */
#include <strings.h>

#include "formats/npz/npz.h"

typedef struct writer {
  tfckpt_packing packing;
  tfckpt_zip_members members; /* the manifest's, if there is one, then one for each unit */
  tfckpt_buffer manifest, text;
  tfckpt_output *output, scratch_memory;
  uint64_t end; /* of the members */
} writer;

/* Python's zipfile cuts a name at a NUL, and on Windows changes its backslashes. */
static bool holds_name(tfckpt_bytes name) {
  return name.size + strlen(TFCKPT_NPY_SUFFIX) <= UINT16_MAX && !memchr(name.data, 0, name.size) &&
         !memchr(name.data, '\\', name.size);
}

static const tfckpt_flat_rules RULES = {tfckpt_npy_code, holds_name, false};

/* Adds a member whose CRC so far is that of its .npy header, and gives all that precedes its
 * elements. */
static tfckpt_status add_member(writer *w, const tfckpt_flat_array *array, uint64_t size,
                                tfckpt_bytes *lead, tfckpt_error *err) {
  tfckpt_arena *arena = &w->packing.sink->arena;
  tfckpt_buffer *text = &w->text;
  char *name = tfckpt_arena_alloc(arena, array->key.size + sizeof TFCKPT_NPY_SUFFIX, 1);
  text->size = 0;
  tfckpt_npy_put_header(text, array->dtype, array->rank, array->shape);
  if (!name || text->failed) return tfckpt_no_memory(err);
  memcpy(mempcpy(name, array->key.data, array->key.size), TFCKPT_NPY_SUFFIX,
         sizeof TFCKPT_NPY_SUFFIX);
  size_t npy_size = text->size;
  tfckpt_zip_member member = {.name = tfckpt_text(name),
                              .offset = w->end,
                              .size = npy_size + size,
                              .packed_size = npy_size + size,
                              .crc = tfckpt_crc(TFCKPT_CRC32, 0, text->data, npy_size)};
  tfckpt_zip_put_local_header(text, &member);
  size_t local_size = text->size - npy_size;
  member.start = member.offset + local_size;
  w->end = member.start + member.size;
  char *both = tfckpt_arena_alloc(arena, text->size, 1);
  if (!both || text->failed || !TFCKPT_PUSH(&w->members, member)) return tfckpt_no_memory(err);
  memcpy(mempcpy(both, text->data + npy_size, local_size), text->data, npy_size);
  *lead = tfckpt_span(both, text->size);
  return TFCKPT_OK;
}

static tfckpt_status place_units(writer *w, tfckpt_error *err) {
  for (size_t i = 0; i < w->packing.units.count; i++) {
    tfckpt_unit *unit = &w->packing.units.items[i];
    tfckpt_flat_array array;
    tfckpt_bytes lead;
    tfckpt_packing_describe(&w->packing, unit, &array);
    TFCKPT_TRY(add_member(w, &array, unit->size, &lead, err));
    unit->offset = w->end - unit->size;
    TFCKPT_TRY(tfckpt_packing_place(&w->packing, unit, w->output, lead, err));
  }
  return TFCKPT_OK;
}

/* It comes first, so that whatever can be rescued from a truncated file has its true dtype. */
static tfckpt_status put_manifest(writer *w, tfckpt_error *err) {
  tfckpt_buffer *text = &w->manifest;
  tfckpt_packing_manifest(&w->packing, w->packing.units.items, w->packing.units.count, 0, text);
  TFCKPT_TRY(tfckpt_buffer_check(text, err));
  if (!text->size) return TFCKPT_OK;
  tfckpt_flat_array array = {.key = tfckpt_text(TFCKPT_MANIFEST_KEY),
                             .dtype = TFCKPT_UINT8,
                             .rank = 1,
                             .shape = &(int64_t){(int64_t)text->size}};
  tfckpt_bytes lead;
  TFCKPT_TRY(add_member(w, &array, text->size, &lead, err));
  w->members.items->crc = tfckpt_crc(TFCKPT_CRC32, w->members.items->crc, text->data, text->size);
  TFCKPT_TRY(tfckpt_output_resize(w->output, w->end, err));
  TFCKPT_TRY(tfckpt_output_write(w->output, 0, lead.data, lead.size, err));
  return tfckpt_output_write(w->output, lead.size, text->data, text->size, err);
}

static tfckpt_status put_contents(writer *w, tfckpt_error *err) {
  TFCKPT_TRY(put_manifest(w, err));
  size_t first = w->members.count;
  TFCKPT_TRY(place_units(w, err));
  TFCKPT_TRY(tfckpt_output_resize(w->output, w->end, err));
  TFCKPT_TRY(tfckpt_packing_put(&w->packing, TFCKPT_CRC32, err));
  for (size_t i = 0; i < w->packing.units.count; i++) {
    const tfckpt_unit *unit = &w->packing.units.items[i];
    uint32_t *crc = &w->members.items[first + i].crc;
    *crc = tfckpt_crc_join(TFCKPT_CRC32, *crc, unit->crc, unit->size);
  }
  return TFCKPT_OK;
}

static tfckpt_status create_archive(writer *w, tfckpt_error *err) {
  tfckpt_sink *sink = w->packing.sink;
  return tfckpt_sink_create(sink, sink->name, TFCKPT_ROLE_HEAD, 0, &w->output, err);
}

static tfckpt_status put_stored(writer *w, tfckpt_error *err) {
  TFCKPT_TRY(create_archive(w, err));
  TFCKPT_TRY(put_contents(w, err));
  for (size_t i = 0; i < w->members.count; i++) {
    const tfckpt_zip_member *member = &w->members.items[i];
    TFCKPT_TRY(tfckpt_output_write(w->output, member->offset + TFCKPT_ZIP_CRC_OFFSET, &member->crc,
                                   sizeof member->crc, err));
  }
  return TFCKPT_OK;
}

static tfckpt_status reopen(const tfckpt_output *scratch, tfckpt_file **out, tfckpt_error *err) {
  if (!scratch->path) {
    *out = tfckpt_memory_file_new("<memory>", scratch->memory, scratch->size);
    return *out ? TFCKPT_OK : tfckpt_no_memory(err);
  }
  tfckpt_store *store;
  TFCKPT_TRY(tfckpt_local_store_new(false, &store, err));
  tfckpt_status st = tfckpt_store_open(store, scratch->path, out, err);
  tfckpt_store_close(store);
  return st;
}

static tfckpt_status put_deflated(writer *w, tfckpt_error *err) {
  tfckpt_sink *sink = w->packing.sink;
  tfckpt_file *plain = NULL;
  w->output = &w->scratch_memory;
  if (sink->publication)
    TFCKPT_TRY(tfckpt_sink_create(sink, sink->name, TFCKPT_ROLE_NONE, 0, &w->output, err));
  TFCKPT_TRY(put_contents(w, err));
  TFCKPT_TRY(reopen(w->output, &plain, err));
  tfckpt_status st = create_archive(w, err);
  if (!st) st = tfckpt_zip_deflate(sink->pass, plain, &w->members, w->output, &w->end, err);
  tfckpt_file_close(plain);
  return st;
}

static tfckpt_status put_directory(writer *w, tfckpt_error *err) {
  w->text.size = 0;
  tfckpt_zip_put_directory(&w->text, &w->members, w->end);
  TFCKPT_TRY(tfckpt_buffer_check(&w->text, err));
  TFCKPT_TRY(tfckpt_output_resize(w->output, w->end + w->text.size, err));
  return tfckpt_output_write(w->output, w->end, w->text.data, w->text.size, err);
}

tfckpt_status tfckpt_npz_write(tfckpt_sink *sink, tfckpt_error *err) {
  bool deflate = sink->options.layout && !strcasecmp(sink->options.layout, "deflate");
  writer w = {0};
  tfckpt_status st = tfckpt_packing_begin(&w.packing, sink, &RULES, err);
  if (!st) st = deflate ? put_deflated(&w, err) : put_stored(&w, err);
  if (!st) st = put_directory(&w, err);
  tfckpt_packing_end(&w.packing);
  free(w.members.items);
  tfckpt_buffer_free(&w.manifest);
  tfckpt_buffer_free(&w.text);
  tfckpt_output_close(&w.scratch_memory);
  return st;
}
