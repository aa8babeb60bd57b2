/* The entries of an index, for the two ways of reading one. */
#ifndef TFCKPT_FORMATS_TF_V2_ENTRY_H
#define TFCKPT_FORMATS_TF_V2_ENTRY_H

#include "codec/table.h"
#include "formats/tf_v2/tf_v2.h"
#include "source/decoders.h"

typedef struct tfckpt_bundle_entry {
  tfckpt_dtype dtype;
  tfckpt_bytes shape; /* still encoded */
  uint64_t shard, offset, size;
  uint32_t crc;
  bool sliced;
} tfckpt_bundle_entry;

TFCKPT_INLINE bool tfckpt_bundle_entry_take(tfckpt_wire *wire, tfckpt_bundle_entry *out) {
  tfckpt_field field;
  if (!tfckpt_wire_next(wire, &field)) return false;
  switch (field.tag) {
    case TFCKPT_TAG(1, VARINT): out->dtype = tfckpt_dtype_from_wire(field.value); break;
    case TFCKPT_TAG(2, BYTES): out->shape = field.bytes; break;
    case TFCKPT_TAG(3, VARINT): out->shard = field.value; break;
    case TFCKPT_TAG(4, VARINT): out->offset = field.value; break;
    case TFCKPT_TAG(5, VARINT): out->size = field.value; break;
    case TFCKPT_TAG(6, FIXED32): out->crc = tfckpt_crc_unmask((uint32_t)field.value); break;
    case TFCKPT_TAG(7, BYTES): out->sliced = true; break;
    default: break;
  }
  return true;
}

/* False if it is malformed. */
TFCKPT_INLINE bool tfckpt_bundle_entry_parse(tfckpt_bytes message, tfckpt_bundle_entry *out) {
  static const uint8_t USUAL_TAGS[] = {TFCKPT_TAG(1, VARINT), TFCKPT_TAG(2, BYTES),
                                       TFCKPT_TAG(3, VARINT), TFCKPT_TAG(4, VARINT),
                                       TFCKPT_TAG(5, VARINT), TFCKPT_TAG(6, FIXED32)};
  tfckpt_wire wire = tfckpt_wire_of(message);
  *out = (tfckpt_bundle_entry){.crc = tfckpt_crc_unmask(0)};
  /* Expecting the fields in turn lets the compiler drop the decoding of tags, and the switch. */
#pragma GCC unroll 6
  for (size_t i = 0; i < sizeof USUAL_TAGS; i++)
    if (wire.at != wire.end && *wire.at == USUAL_TAGS[i]) tfckpt_bundle_entry_take(&wire, out);
  while (tfckpt_bundle_entry_take(&wire, out)) continue;
  return !wire.malformed;
}

/* Why the entry's bytes can be nowhere in the bundle, or NULL. */
static inline const char *tfckpt_bundle_entry_fault(const tfckpt_stored *stored,
                                                    const tfckpt_bundle_entry *entry) {
  uint64_t end;
  if (entry->shard >= stored->shards.count)
    return "its entry names a shard that the index does not have";
  return tfckpt_add(entry->offset, entry->size, &end)
             ? NULL
             : "its entry has an impossible offset or size";
}

static inline const tfckpt_decoder *tfckpt_bundle_decoder(const tfckpt_stored *stored,
                                                          tfckpt_dtype dtype) {
  if (dtype == TFCKPT_STRING) return &tfckpt_bundle_string_decoder;
  if (dtype == TFCKPT_VARIANT) return &tfckpt_bundle_variant_decoder;
  return tfckpt_tf_v2_is_big_endian(stored) && tfckpt_dtype_size(dtype) > 1
             ? &tfckpt_big_endian_decoder
             : NULL;
}

/* Fills in the piece that holds an entry's bytes, and points `slice` to it. */
TFCKPT_INLINE void tfckpt_bundle_entry_place(const tfckpt_stored *stored,
                                             const tfckpt_bundle_entry *entry,
                                             tfckpt_bundle_piece *piece,
                                             tfckpt_stored_slice *slice) {
  *piece = (tfckpt_bundle_piece){.piece = {.offset = entry->offset,
                                           .size = entry->size,
                                           .decoder = tfckpt_bundle_decoder(stored, entry->dtype),
                                           .check = &piece->check,
                                           .shard = (uint32_t)entry->shard},
                                 .check = {.offset = entry->offset,
                                           .size = entry->size,
                                           .expected = entry->crc,
                                           .kind = TFCKPT_CRC32C}};
  slice->shard = (uint32_t)entry->shard;
  /* An empty tensor comes before the one that starts at its offset. */
  slice->position = entry->offset << 1 | (entry->size != 0);
  slice->origin = piece;
}

/* ---- header.c ---- */

/* Takes in the entry with the empty key, and adds the shards that it counts. */
tfckpt_status tfckpt_bundle_header_read(tfckpt_opening *opening, tfckpt_stored *stored,
                                        tfckpt_bytes message, tfckpt_error *err);

/* With the header lost, only the names of the data files tell how many there are. */
tfckpt_status tfckpt_bundle_header_guess(tfckpt_opening *opening, tfckpt_stored *stored,
                                         tfckpt_error *err);

/* ---- read_whole.c ---- */

/* Builds the finished catalogue of a sound index without sliced tensors, on all threads. Any other
 * index is TFCKPT_UNSUPPORTED, and leaves the source with no entries and no shards. */
tfckpt_status tfckpt_bundle_read_whole(tfckpt_opening *opening, tfckpt_stored *stored,
                                       tfckpt_file *index, tfckpt_error *err);

#endif
