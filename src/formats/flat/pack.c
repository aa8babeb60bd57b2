/* From a source to flat arrays and a manifest. */
#include <stdio.h>

#include "codec/json.h"
#include "formats/flat/flat.h"

#define MOST_EMBEDDED 1000000

/* A unit of strings or variants has two payloads, to which its slice's `origin` points. */
enum { LENGTHS, BYTES, STRING_PAYLOADS };

static bool is_strings(const tfckpt_unit *unit) {
  return tfckpt_dtype_is_bytes(unit->tensor->dtype);
}

tfckpt_dtype tfckpt_flat_integers_for(tfckpt_dtype dtype) {
  const tfckpt_dtype_info *info = tfckpt_dtype_describe(dtype);
  bool is_signed = info->kind == TFCKPT_KIND_SIGNED && info->bits >= 8;
  switch (tfckpt_dtype_is_bytes(dtype) ? 1 : info->size) {
    case 1: return is_signed ? TFCKPT_INT8 : TFCKPT_UINT8;
    case 2: return is_signed ? TFCKPT_INT16 : TFCKPT_UINT16;
    case 4: return TFCKPT_INT32;
    default: return TFCKPT_INT64;
  }
}

static tfckpt_status measure_strings(tfckpt_packing *packing, uint64_t *total, tfckpt_error *err) {
  tfckpt_units *units = &packing->units;
  size_t count = 0;
  for (size_t i = 0; i < units->count; i++) count += is_strings(&units->items[i]);
  if (!count) return TFCKPT_OK;
  tfckpt_payload *all = TFCKPT_NEW(&packing->sink->arena, tfckpt_payload, count * STRING_PAYLOADS);
  if (!all) return tfckpt_no_memory(err);
  tfckpt_payload *own = all;
  for (tfckpt_unit *unit = units->items; unit < units->items + units->count; unit++) {
    if (!is_strings(unit)) continue;
    own[LENGTHS].tensor = own[BYTES].tensor = unit->tensor;
    own[LENGTHS].encoder = &tfckpt_string_length_encoder;
    own[BYTES].encoder = &tfckpt_string_bytes_encoder;
    unit->slice.origin = own;
    own += STRING_PAYLOADS;
  }
  TFCKPT_TRY(tfckpt_sink_measure(packing->sink, all, count * STRING_PAYLOADS, err));
  for (tfckpt_unit *unit = units->items; unit < units->items + units->count; unit++) {
    if (!is_strings(unit)) continue;
    own = unit->slice.origin;
    unit->size = own[LENGTHS].size + own[BYTES].size;
    *total += unit->size;
  }
  return TFCKPT_OK;
}

static tfckpt_status put_placed(tfckpt_packing *packing, tfckpt_crc_kind checksum,
                                tfckpt_error *err) {
  size_t count = packing->payloads.count;
  packing->payloads.count = 0;
  return count ? tfckpt_sink_put(packing->sink, packing->payloads.items, count, checksum, err)
               : TFCKPT_OK;
}

/* Moves the units of strings out of the list, and their bytes into memory. */
static tfckpt_status embed_strings(tfckpt_packing *packing, uint64_t total, tfckpt_error *err) {
  tfckpt_units *units = &packing->units;
  size_t kept = 0;
  uint64_t offset = 0;
  TFCKPT_TRY(tfckpt_output_resize(&packing->embedded_bytes, total, err));
  for (size_t i = 0; i < units->count; i++) {
    tfckpt_unit unit = units->items[i];
    if (!is_strings(&unit)) {
      units->items[kept++] = unit;
      continue;
    }
    unit.offset = offset;
    offset += unit.size;
    if (!TFCKPT_PUSH(&packing->embedded, unit)) return tfckpt_no_memory(err);
    TFCKPT_TRY(
        tfckpt_packing_place(packing, &unit, &packing->embedded_bytes, (tfckpt_bytes){0}, err));
  }
  units->count = kept;
  return put_placed(packing, TFCKPT_CRC_NONE, err);
}

/* A file's offsets must fit, with room to spare for its framing. */
static tfckpt_status check_total(const tfckpt_packing *packing, tfckpt_error *err) {
  uint64_t total = INT64_MAX / 2;
  for (size_t i = 0; i < packing->units.count; i++)
    if (!tfckpt_add(total, packing->units.items[i].size, &total))
      return tfckpt_fail(err, TFCKPT_LIMIT, "the tensors are too large for any file");
  return TFCKPT_OK;
}

tfckpt_status tfckpt_packing_begin(tfckpt_packing *packing, tfckpt_sink *sink,
                                   const tfckpt_flat_rules *rules, tfckpt_error *err) {
  *packing = (tfckpt_packing){.sink = sink, .rules = rules};
  uint64_t string_bytes = 0;
  TFCKPT_TRY(tfckpt_units_list(sink->source, true, &packing->units, err));
  tfckpt_units_sort_by_place(&packing->units);
  TFCKPT_TRY(measure_strings(packing, &string_bytes, err));
  if (string_bytes <= MOST_EMBEDDED) TFCKPT_TRY(embed_strings(packing, string_bytes, err));
  TFCKPT_TRY(tfckpt_units_probe(&packing->units, sink, err));
  return check_total(packing, err);
}

void tfckpt_packing_end(tfckpt_packing *packing) {
  free(packing->units.items);
  free(packing->embedded.items);
  free(packing->payloads.items);
  tfckpt_output_close(&packing->embedded_bytes);
}

static bool is_plain_name(tfckpt_bytes name) {
  return !tfckpt_starts_with(name, TFCKPT_MANIFEST_KEY) && tfckpt_is_utf8(name);
}

void tfckpt_packing_describe(const tfckpt_packing *packing, const tfckpt_unit *unit,
                             tfckpt_flat_array *out) {
  const tfckpt_tensor *tensor = unit->tensor;
  out->key = tfckpt_name_of(tensor);
  if (!is_plain_name(out->key) || !packing->rules->holds_name(out->key)) {
    snprintf(out->own_key, sizeof out->own_key, TFCKPT_MANIFEST_KEY ".%zu", unit->sequence);
    out->key = tfckpt_text(out->own_key);
  }
  bool as_it_is = tensor->rank <= TFCKPT_FLAT_MAX_RANK && packing->rules->dtype_code(tensor->dtype);
  out->dtype = as_it_is ? tensor->dtype : tfckpt_flat_integers_for(tensor->dtype);
  out->rank = tensor->rank;
  out->shape = tensor->shape;
  if (as_it_is) return;
  size_t size = tfckpt_dtype_size(out->dtype), parts = tfckpt_dtype_size(tensor->dtype) / size;
  if (is_strings(unit) || tensor->rank + (parts > 1) > TFCKPT_FLAT_MAX_RANK) {
    out->own_shape[0] = (int64_t)(unit->size / size);
    out->shape = out->own_shape;
    out->rank = 1;
  } else if (parts > 1) {
    for (size_t i = 0; i < tensor->rank; i++) out->own_shape[i] = tensor->shape[i];
    out->own_shape[out->rank++] = (int64_t)parts;
    out->shape = out->own_shape;
  }
}

bool tfckpt_packing_keeps(const tfckpt_packing *packing, const tfckpt_property *property) {
  return packing->rules->holds_properties && is_plain_name(tfckpt_text(property->key)) &&
         tfckpt_is_utf8(tfckpt_text(property->value));
}

/* "FIELD":"text", or for bytes that JSON cannot hold, "FIELD_hex":"digits". */
static void put_text(tfckpt_buffer *out, const char *field, tfckpt_bytes text) {
  bool readable = tfckpt_is_utf8(text);
  tfckpt_json_put_comma(out);
  tfckpt_buffer_printf(out, "\"%s%s\":", field, readable ? "" : "_hex");
  (readable ? tfckpt_json_put_string : tfckpt_json_put_hex)(out, text);
}

/* Leaves the record open. */
static void put_record(tfckpt_buffer *out, const tfckpt_tensor *tensor) {
  tfckpt_json_put_comma(out);
  tfckpt_json_put(out, "{");
  put_text(out, "name", tfckpt_name_of(tensor));
  put_text(out, "dtype", tfckpt_text(tfckpt_dtype_name(tensor->dtype)));
  tfckpt_json_put(out, ",\"shape\":");
  tfckpt_json_put_sizes(out, tensor->shape, tensor->rank);
}

static void put_stand_in(const tfckpt_packing *packing, const tfckpt_unit *unit,
                         tfckpt_buffer *out) {
  const tfckpt_tensor *tensor = unit->tensor;
  tfckpt_flat_array array;
  tfckpt_packing_describe(packing, unit, &array);
  bool renamed = array.key.data != tensor->name;
  if (!renamed && array.dtype == tensor->dtype && array.rank == tensor->rank) return;
  put_record(out, tensor);
  if (renamed) put_text(out, "key", array.key);
  tfckpt_json_put(out, "}");
}

static void put_embedded(const tfckpt_packing *packing, const tfckpt_unit *unit,
                         tfckpt_buffer *out) {
  put_record(out, unit->tensor);
  tfckpt_json_put(out, ",\"data\":");
  tfckpt_json_put_hex(out, tfckpt_span(packing->embedded_bytes.memory + unit->offset, unit->size));
  tfckpt_json_put(out, "}");
}

static void put_property(const tfckpt_property *property, tfckpt_buffer *out) {
  tfckpt_json_put_comma(out);
  tfckpt_json_put(out, "{");
  put_text(out, "key", tfckpt_text(property->key));
  put_text(out, "value", tfckpt_text(property->value));
  tfckpt_json_put(out, "}");
}

void tfckpt_packing_manifest(const tfckpt_packing *packing, const tfckpt_unit *units, size_t count,
                             uint32_t shard, tfckpt_buffer *out) {
  static const char BETWEEN[] = "],\"properties\":[";
  const tfckpt_source *source = packing->sink->source;
  tfckpt_buffer_printf(out, "{\"version\":%d,\"tensors\":[", TFCKPT_MANIFEST_VERSION);
  size_t bare_size = out->size + strlen(BETWEEN);
  for (size_t i = 0; i < count; i++) put_stand_in(packing, &units[i], out);
  for (size_t i = 0; !shard && i < packing->embedded.count; i++)
    put_embedded(packing, &packing->embedded.items[i], out);
  tfckpt_json_put(out, BETWEEN);
  for (size_t i = 0; !shard && i < source->properties.count; i++)
    if (!tfckpt_packing_keeps(packing, &source->properties.items[i]))
      put_property(&source->properties.items[i], out);
  if (out->size == bare_size)
    out->size = 0;
  else
    tfckpt_json_put(out, "]}");
}

tfckpt_status tfckpt_packing_place(tfckpt_packing *packing, const tfckpt_unit *unit,
                                   tfckpt_output *output, tfckpt_bytes lead, tfckpt_error *err) {
  const tfckpt_payload plain = {.tensor = unit->tensor, .size = unit->size};
  const tfckpt_payload *own = is_strings(unit) ? unit->slice.origin : &plain;
  uint64_t offset = unit->offset;
  for (size_t i = 0; i < (is_strings(unit) ? STRING_PAYLOADS : 1); offset += own[i++].size) {
    tfckpt_payload payload = own[i];
    payload.output = output;
    payload.offset = offset;
    if (!i) payload.lead = lead;
    if (!TFCKPT_PUSH(&packing->payloads, payload)) return tfckpt_no_memory(err);
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_packing_put(tfckpt_packing *packing, tfckpt_crc_kind checksum,
                                 tfckpt_error *err) {
  TFCKPT_TRY(put_placed(packing, checksum, err));
  const tfckpt_payload *payload = packing->payloads.items;
  for (size_t i = 0; checksum && i < packing->units.count; i++, payload++) {
    tfckpt_unit *unit = &packing->units.items[i];
    unit->crc = payload->crc;
    if (!is_strings(unit)) continue;
    payload++;
    unit->crc = tfckpt_crc_join(checksum, unit->crc, payload->crc, payload->size);
  }
  return TFCKPT_OK;
}
