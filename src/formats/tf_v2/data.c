/* Writing the data files of a bundle. */
#include "codec/wire.h"
#include "formats/tf_v2/tf_v2.h"

/* A string unit has three payloads. The second is never stored: it is what the checksums cover. */
enum { LENGTHS, FIXED_LENGTHS, BYTES, STRING_PAYLOADS };

static size_t fixed_length_size(size_t length) {
  return length > UINT32_MAX ? 8 : 4;
}

static uint64_t measure_fixed_lengths(tfckpt_dtype dtype, const void *elements, uint64_t count) {
  (void)dtype;
  uint64_t size = 0;
  for (uint64_t i = 0; i < count; i++)
    size += fixed_length_size(((const tfckpt_bytes *)elements)[i].size);
  return size;
}

static size_t encode_fixed_lengths(tfckpt_dtype dtype, const void *elements, uint64_t count,
                                   uint8_t *out) {
  (void)dtype;
  const tfckpt_bytes *strings = elements;
  size_t size = 0;
  for (uint64_t i = 0; i < count; size += fixed_length_size(strings[i++].size))
    memcpy(out + size, &strings[i].size, sizeof(uint64_t));
  return size;
}

static const tfckpt_encoder FIXED_LENGTH_ENCODER = {measure_fixed_lengths, encode_fixed_lengths, 8};

static size_t count_payloads(const tfckpt_unit *unit) {
  return tfckpt_dtype_is_bytes(unit->tensor->dtype) ? STRING_PAYLOADS : 1;
}

tfckpt_status tfckpt_tf_v2_measure(tfckpt_sink *sink, tfckpt_units *units,
                                   tfckpt_payloads *payloads, tfckpt_error *err) {
  static const tfckpt_encoder *const STRING_ENCODERS[] = {
      &tfckpt_string_length_encoder, &FIXED_LENGTH_ENCODER, &tfckpt_string_bytes_encoder};
  if (!TFCKPT_RESERVE(payloads, units->count)) return tfckpt_no_memory(err);
  for (size_t i = 0; i < units->count; i++) {
    const tfckpt_unit *unit = &units->items[i];
    for (size_t j = 0, count = count_payloads(unit); j < count; j++) {
      tfckpt_payload payload = {.tensor = unit->tensor,
                                .slice = unit->slice.extents,
                                .encoder = count > 1 ? STRING_ENCODERS[j] : NULL};
      if (!TFCKPT_PUSH(payloads, payload)) return tfckpt_no_memory(err);
    }
  }
  TFCKPT_TRY(tfckpt_sink_measure(sink, payloads->items, payloads->count, err));
  for (size_t i = 0, first = 0; i < units->count; first += count_payloads(&units->items[i++])) {
    tfckpt_unit *unit = &units->items[i];
    const tfckpt_payload *own = &payloads->items[first];
    uint64_t checks = unit->tensor->dtype == TFCKPT_VARIANT ? unit->elements : 1;
    unit->size =
        count_payloads(unit) == 1 ? own->size : own[LENGTHS].size + 4 * checks + own[BYTES].size;
  }
  return TFCKPT_OK;
}

typedef struct variant_writer {
  tfckpt_unit *unit;
  tfckpt_output *output;
  uint64_t written;
  tfckpt_buffer framed;
} variant_writer;

static tfckpt_status put_variant_batch(void *context, const tfckpt_batch *batch, tfckpt_lane *lane,
                                       tfckpt_error *err) {
  (void)lane;
  variant_writer *writer = context;
  const tfckpt_bytes *elements = batch->requests->data;
  writer->framed.size = 0;
  for (uint64_t i = 0; i < batch->requests->elements; i++) {
    uint32_t check;
    writer->unit->crc = tfckpt_bundle_variant_crc(writer->unit->crc, elements[i], &check);
    tfckpt_put_varint(&writer->framed, elements[i].size);
    tfckpt_buffer_append(&writer->framed, elements[i].data, elements[i].size);
    tfckpt_put_u32(&writer->framed, check);
  }
  TFCKPT_TRY(tfckpt_buffer_check(&writer->framed, err));
  uint64_t offset = writer->unit->offset + writer->written;
  writer->written += writer->framed.size;
  return tfckpt_output_write(writer->output, offset, writer->framed.data, writer->framed.size, err);
}

/* Each element's check depends on all before it, so variants are written in order. */
static tfckpt_status put_variants(tfckpt_sink *sink, tfckpt_unit *unit, tfckpt_output *output,
                                  tfckpt_error *err) {
  variant_writer writer = {.unit = unit, .output = output};
  tfckpt_region region = {.tensor = unit->tensor, .slice = unit->slice.extents, .in_order = true};
  tfckpt_sweep sweep = {.source = sink->source,
                        .regions = &region,
                        .count = 1,
                        .visit = put_variant_batch,
                        .context = &writer,
                        .divisible = true};
  tfckpt_status st = tfckpt_sweep_run(&sweep, sink->pass, err);
  tfckpt_buffer_free(&writer.framed);
  if (st || writer.written == unit->size) return st;
  return tfckpt_fail(err, TFCKPT_IO, "tensor '%s' changed while it was being written",
                     unit->tensor->name);
}

static tfckpt_status seal_strings(tfckpt_unit *unit, const tfckpt_payload *own, tfckpt_error *err) {
  uint32_t check = tfckpt_crc_mask(own[FIXED_LENGTHS].crc);
  uint32_t before_bytes = tfckpt_crc32c(own[FIXED_LENGTHS].crc, &check, sizeof check);
  unit->crc = tfckpt_crc_join(TFCKPT_CRC32C, before_bytes, own[BYTES].crc, own[BYTES].size);
  return tfckpt_output_write(own[LENGTHS].output, own[BYTES].offset - sizeof check, &check,
                             sizeof check, err);
}

tfckpt_status tfckpt_tf_v2_put(tfckpt_sink *sink, tfckpt_units *units, tfckpt_payloads *payloads,
                               tfckpt_output *const *shards, tfckpt_error *err) {
  for (size_t i = 0, first = 0; i < units->count; first += count_payloads(&units->items[i++])) {
    const tfckpt_unit *unit = &units->items[i];
    tfckpt_payload *own = &payloads->items[first];
    if (unit->tensor->dtype == TFCKPT_VARIANT) continue;
    own->output = shards[unit->slice.shard];
    own->offset = unit->offset;
    if (unit->tensor->dtype != TFCKPT_STRING) continue;
    own[BYTES].output = own->output;
    own[BYTES].offset = unit->offset + unit->size - own[BYTES].size;
  }
  TFCKPT_TRY(tfckpt_sink_put(sink, payloads->items, payloads->count, TFCKPT_CRC32C, err));
  for (size_t i = 0, first = 0; i < units->count; first += count_payloads(&units->items[i++])) {
    tfckpt_unit *unit = &units->items[i];
    if (unit->tensor->dtype == TFCKPT_VARIANT)
      TFCKPT_TRY(put_variants(sink, unit, shards[unit->slice.shard], err));
    else if (unit->tensor->dtype == TFCKPT_STRING)
      TFCKPT_TRY(seal_strings(unit, &payloads->items[first], err));
    else
      unit->crc = payloads->items[first].crc;
  }
  return TFCKPT_OK;
}
