/* The header of an index. */
#include "codec/tensor_proto.h"
#include "formats/locate.h"
#include "formats/tf_v2/entry.h"

const char tfckpt_bundle_big_endian = 0;

static tfckpt_status add_shards(tfckpt_opening *opening, tfckpt_stored *stored, uint64_t count,
                                tfckpt_error *err) {
  if (!count || count > TFCKPT_MAX_SHARDS)
    return tfckpt_fail(err, TFCKPT_CORRUPT,
                       "its header counts %" PRIu64 " shards; from 1 to %d are possible", count,
                       TFCKPT_MAX_SHARDS);
  stored->source.shard_count = (uint32_t)count;
  for (uint32_t shard = 0; shard < count; shard++) {
    const char *path =
        tfckpt_tf_v2_data_path(&opening->arena, stored->source.path, shard, (uint32_t)count);
    TFCKPT_TRY(path ? tfckpt_stored_add_shard(stored, path, NULL, err) : tfckpt_no_memory(err));
  }
  return TFCKPT_OK;
}

static tfckpt_status keep_manifest(tfckpt_source *source, tfckpt_bytes manifest,
                                   tfckpt_error *err) {
  source->manifest = tfckpt_span(tfckpt_arena_string(&source->arena, manifest), manifest.size);
  source->unjoined = source->path;
  return source->manifest.data ? TFCKPT_OK : tfckpt_no_memory(err);
}

tfckpt_status tfckpt_bundle_header_read(tfckpt_opening *opening, tfckpt_stored *stored,
                                        tfckpt_bytes message, tfckpt_error *err) {
  tfckpt_wire wire = tfckpt_wire_of(message);
  uint64_t shards = 0;
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);) {
    if (field.tag == TFCKPT_TAG(1, VARINT)) shards = field.value;
    if (field.tag == TFCKPT_TAG(2, VARINT))
      stored->context = field.value == 1 ? (void *)&tfckpt_bundle_big_endian : NULL;
    if (field.tag == TFCKPT_TAG(3, BYTES))
      TFCKPT_TRY(tfckpt_checkpoint_version_check(field.bytes, err));
    if (field.tag == TFCKPT_TAG(TFCKPT_MANIFEST_FIELD, BYTES))
      TFCKPT_TRY(keep_manifest(&stored->source, field.bytes, err));
  }
  return wire.malformed ? tfckpt_fail(err, TFCKPT_CORRUPT, "its header is malformed")
                        : add_shards(opening, stored, shards, err);
}

tfckpt_status tfckpt_bundle_header_guess(tfckpt_opening *opening, tfckpt_stored *stored,
                                         tfckpt_error *err) {
  const char *prefix = stored->source.path, *folder = tfckpt_path_folder(&opening->arena, prefix);
  tfckpt_listing listing = {0};
  tfckpt_bytes name = tfckpt_text(tfckpt_path_name(prefix));
  tfckpt_shard_name data;
  uint32_t count = 1;
  if (folder && opening->store) tfckpt_list_starting(opening, folder, name, &listing, NULL);
  for (size_t i = 0; i < listing.names.count; i++)
    if (tfckpt_tf_v2_data_name(listing.names.items[i], &data) &&
        tfckpt_bytes_equal(data.stem, name))
      count = data.count;
  tfckpt_listing_free(&listing);
  return add_shards(opening, stored, count, err);
}
