/* Writing V1 files. Every length comes before what it counts, so values are measured first. */
#include "codec/table_builder.h"
#include "codec/tensor_proto.h"
#include "formats/tf_v1/tf_v1.h"

/* TensorFlow refuses a record if its estimate of the size, with this margin, is above 2 GiB. */
#define MAX_RECORD (2 * TFCKPT_GIB)
#define RECORD_MARGIN 1024

static const tfckpt_encoder *encoder_for(tfckpt_dtype dtype) {
  if (dtype == TFCKPT_STRING) return &tfckpt_string_list_encoder;
  return (tfckpt_value_list_tag(dtype) & 7) == TFCKPT_WIRE_VARINT ? &tfckpt_varint_encoder : NULL;
}

static uint64_t bound_per_element(tfckpt_dtype dtype) {
  size_t bound = tfckpt_v1_max_bytes_per_element(dtype);
  return bound ? bound : TFCKPT_MAX_VARINT;
}

static void put_name_and_slice(tfckpt_buffer *out, tfckpt_bytes name, size_t rank,
                               const tfckpt_extent *slice) {
  if (name.size) tfckpt_put_bytes(out, 1, name);
  tfckpt_put_slice(out, 2, rank, slice ? slice : tfckpt_whole_slice);
}

tfckpt_status tfckpt_tf_v1_check_size(const tfckpt_description *slice, tfckpt_error *err) {
  uint64_t elements = tfckpt_slice_elements(slice->rank, slice->shape, slice->slice.extents),
           estimate;
  if (!tfckpt_multiply(elements, bound_per_element(slice->dtype), &estimate)) estimate = INT64_MAX;
  /* Stored bytes include a length for each string, which the bound has counted already. */
  estimate += RECORD_MARGIN + slice->string_bytes - TFCKPT_MIN(slice->string_bytes, elements);
  if (estimate < MAX_RECORD / 2) return TFCKPT_OK;
  tfckpt_buffer head = {0};
  put_name_and_slice(&head, slice->name, slice->rank, slice->slice.extents);
  estimate += head.size;
  tfckpt_buffer_free(&head);
  if (estimate <= MAX_RECORD) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "Tensor slice is too large to serialize (conservative estimate: %" PRIu64
                     " bytes; a V1 record holds 2 GiB); add it in smaller slices, or use tf-v2",
                     estimate);
}

static tfckpt_status check_unit(const tfckpt_unit *unit, tfckpt_error *err) {
  const tfckpt_tensor *tensor = unit->tensor;
  uint64_t tags =
      tensor->dtype == TFCKPT_STRING ? TFCKPT_MIN(unit->elements, unit->size) : unit->size;
  tfckpt_description slice = {.name = tfckpt_name_of(tensor),
                              .dtype = tensor->dtype,
                              .rank = tensor->rank,
                              .shape = tensor->shape,
                              .slice = unit->slice,
                              .string_bytes = unit->size - tags};
  tfckpt_status st = tfckpt_tf_v1_check_size(&slice, err);
  return tfckpt_context(err, st, "tensor '%s'", tensor->name);
}

/* Cuts what is too large into equal parts of about 1 GiB, by the same estimate. */
static uint64_t most_elements(const tfckpt_sink *sink, const tfckpt_unit *unit) {
  (void)sink;
  if (!check_unit(unit, NULL)) return UINT64_MAX;
  uint64_t each = bound_per_element(unit->tensor->dtype);
  if (unit->tensor->dtype == TFCKPT_STRING) each += unit->size / unit->elements;
  return TFCKPT_MAX(TFCKPT_MIN(MAX_RECORD / 2 / each, unit->elements / 2), 1);
}

/* A unit with what its file needs to know of it. */
typedef struct record {
  tfckpt_unit *unit;
  tfckpt_payload payload;
  tfckpt_bytes key;
  uint64_t rank; /* of its tensor in the meta record */
} record;

typedef struct writer {
  tfckpt_sink *sink;
  bool as_added;
  tfckpt_units units;
  tfckpt_payload *payloads; /* one for each unit, in the sink's arena */
} writer;

/* Strings are uneven, so a part of them can prove too large in its turn. */
static tfckpt_status cut_and_measure(writer *w, tfckpt_error *err) {
  for (bool again = true; again;) {
    TFCKPT_TRY(tfckpt_units_cut(w->sink, &w->units, most_elements, err));
    if (!(w->payloads = TFCKPT_NEW(&w->sink->arena, tfckpt_payload, w->units.count)))
      return tfckpt_no_memory(err);
    for (size_t i = 0; i < w->units.count; i++) {
      const tfckpt_unit *unit = &w->units.items[i];
      w->payloads[i] = (tfckpt_payload){.tensor = unit->tensor,
                                        .slice = unit->slice.extents,
                                        .encoder = encoder_for(unit->tensor->dtype)};
    }
    TFCKPT_TRY(tfckpt_sink_measure(w->sink, w->payloads, w->units.count, err));
    again = false;
    for (size_t i = 0; i < w->units.count; i++) {
      tfckpt_unit *unit = &w->units.items[i];
      unit->size = w->payloads[i].size;
      if (unit->elements == 1) TFCKPT_TRY(check_unit(unit, err));
      again |= check_unit(unit, NULL) != TFCKPT_OK;
    }
  }
  return TFCKPT_OK;
}

static int compare_for_meta(const void *a, const void *b) {
  const record *first = a, *second = b;
  int order = TFCKPT_COMPARE(first->rank, second->rank);
  return order ? order : TFCKPT_COMPARE(first->unit, second->unit);
}

static int compare_keys(const void *a, const void *b) {
  return tfckpt_bytes_compare(((const record *)a)->key, ((const record *)b)->key);
}

static void put_tensor_meta(tfckpt_buffer *out, const tfckpt_tensor *tensor, const record *slices,
                            size_t count) {
  size_t message = tfckpt_message_begin(out, 1);
  if (tensor->name_size) tfckpt_put_bytes(out, 1, tfckpt_name_of(tensor));
  tfckpt_put_shape(out, 2, tensor->rank, tensor->shape);
  tfckpt_put_number(out, 3, tensor->dtype);
  for (size_t i = 0; i < count; i++)
    tfckpt_put_slice(out, 4, tensor->rank, slices[i].unit->slice.extents);
  tfckpt_message_end(out, message);
}

static void put_meta(tfckpt_buffer *out, const tfckpt_source *source, record *records, size_t count,
                     bool first_shard) {
  size_t meta = tfckpt_message_begin(out, 1);
  tfckpt_sort(records, count, sizeof *records, compare_for_meta);
  for (size_t first = 0, end = 1; first < count; first = end++) {
    while (end < count && records[end].unit->tensor == records[first].unit->tensor) end++;
    put_tensor_meta(out, records[first].unit->tensor, records + first, end - first);
  }
  for (size_t i = 0; first_shard && i < source->entries.count; i++)
    if (!source->entries.items[i].tensor.slice_count)
      put_tensor_meta(out, &source->entries.items[i].tensor, NULL, 0);
  tfckpt_put_checkpoint_version(out, 2);
  tfckpt_message_end(out, meta);
}

/* All of a record but its values, which end it. */
static void put_record_head(tfckpt_buffer *out, tfckpt_buffer *scratch, const tfckpt_unit *unit) {
  const tfckpt_tensor *tensor = unit->tensor;
  uint32_t list = tfckpt_value_list_tag(tensor->dtype) >> 3;
  bool packed = tensor->dtype != TFCKPT_STRING && unit->size;
  scratch->size = 0;
  put_name_and_slice(scratch, tfckpt_name_of(tensor), tensor->rank, unit->slice.extents);
  tfckpt_put_length(scratch, 3, packed ? tfckpt_field_size(list, unit->size) : unit->size);
  if (packed) tfckpt_put_length(scratch, list, unit->size);
  tfckpt_put_length(out, 2, scratch->size + unit->size);
  tfckpt_buffer_append(out, scratch->data, scratch->size);
  out->failed |= scratch->failed;
}

static tfckpt_status lay_out(writer *w, record *records, size_t count, bool first_shard,
                             tfckpt_table_builder *table, tfckpt_error *err) {
  tfckpt_buffer value = {0}, scratch = {0};
  put_meta(&value, w->sink->source, records, count, first_shard);
  tfckpt_table_add(table, tfckpt_text(""), tfckpt_buffer_bytes(&value), 0);
  tfckpt_sort(records, count, sizeof *records, compare_keys);
  for (size_t i = 0; i < count; i++) {
    value.size = 0;
    put_record_head(&value, &scratch, records[i].unit);
    tfckpt_table_add(table, records[i].key, tfckpt_buffer_bytes(&value), records[i].unit->size);
  }
  tfckpt_status st = value.failed ? tfckpt_no_memory(err) : tfckpt_table_finish(table, err);
  tfckpt_buffer_free(&value);
  tfckpt_buffer_free(&scratch);
  return st;
}

/* The framing before each run of values goes out with it; checksums and the end follow. */
static tfckpt_status fill(tfckpt_sink *sink, const record *records, size_t count,
                          tfckpt_table_builder *table, tfckpt_output *output, tfckpt_error *err) {
  const char *framing = table->framing.data;
  tfckpt_payload *payloads = TFCKPT_NEW(&sink->arena, tfckpt_payload, table->gaps.count);
  if (!payloads) return tfckpt_no_memory(err);
  size_t framed = 0;
  for (size_t i = 0, gap = 0; i < count; i++) {
    if (!records[i].unit->size) continue;
    const tfckpt_table_gap *place = &table->gaps.items[gap];
    tfckpt_payload *payload = &payloads[gap++];
    *payload = records[i].payload;
    payload->output = output;
    payload->offset = place->offset;
    payload->lead = tfckpt_span(framing + framed, place->position - framed);
    framed = place->position;
  }
  TFCKPT_TRY(tfckpt_sink_put(sink, payloads, table->gaps.count, TFCKPT_CRC32C, err));
  for (size_t i = 0; i < table->gaps.count; i++) table->gaps.items[i].crc = payloads[i].crc;
  tfckpt_table_seal(table);
  for (const tfckpt_table_block *block = table->blocks.items; block->trailer < framed; block++)
    TFCKPT_TRY(tfckpt_output_write(output, block->trailer_offset, framing + block->trailer,
                                   TFCKPT_TABLE_TRAILER, err));
  return tfckpt_output_write(output, framed + table->gap_bytes, framing + framed,
                             table->framing.size - framed, err);
}

static tfckpt_status write_shard(writer *w, record *records, size_t count, uint32_t shard,
                                 uint32_t shards, tfckpt_error *err) {
  tfckpt_sink *sink = w->sink;
  const char *name =
      shards > 1 ? tfckpt_shard_path(&sink->arena, sink->name, "", shard, shards) : sink->name;
  tfckpt_role role = shards == 1 ? TFCKPT_ROLE_HEAD : shard ? TFCKPT_ROLE_PART : TFCKPT_ROLE_GUARD;
  tfckpt_table_builder table = {0};
  tfckpt_output *output;
  tfckpt_status st = name ? lay_out(w, records, count, !shard, &table, err) : tfckpt_no_memory(err);
  if (!st) st = tfckpt_sink_create(sink, name, role, tfckpt_table_size(&table), &output, err);
  if (!st) st = fill(sink, records, count, &table, output, err);
  tfckpt_table_builder_free(&table);
  return st;
}

static tfckpt_status list_records(writer *w, record *records, tfckpt_error *err) {
  tfckpt_buffer key = {0};
  bool fits = true;
  for (size_t i = 0; fits && i < w->units.count; i++) {
    tfckpt_unit *unit = &w->units.items[i];
    const tfckpt_tensor *tensor = unit->tensor;
    key.size = 0;
    tfckpt_put_slice_key(&key, tfckpt_name_of(tensor), tensor->rank, unit->slice.extents);
    records[i] = (record){
        unit, w->payloads[i],
        tfckpt_span(tfckpt_arena_string(&w->sink->arena, tfckpt_buffer_bytes(&key)), key.size),
        w->as_added ? tensor->slices->position : 0};
    fits = records[i].key.data && !key.failed;
  }
  tfckpt_buffer_free(&key);
  return fits ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status write_shards(writer *w, tfckpt_error *err) {
  uint32_t shards = tfckpt_units_assign_shards(w->sink, &w->units, false);
  TFCKPT_TRY(tfckpt_shard_count_check(shards, err));
  record *records = tfckpt_arena_alloc(&w->sink->arena, w->units.count, sizeof *records);
  TFCKPT_TRY(records ? list_records(w, records, err) : tfckpt_no_memory(err));
  size_t first = 0, end = 0;
  for (uint32_t shard = 0; shard < shards; shard++, first = end) {
    while (end < w->units.count && w->units.items[end].slice.shard == shard) end++;
    TFCKPT_TRY(write_shard(w, records + first, end - first, shard, shards, err));
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_tf_v1_write(tfckpt_sink *sink, bool as_added, tfckpt_error *err) {
  writer w = {.sink = sink, .as_added = as_added};
  tfckpt_status st = tfckpt_units_list(sink->source, false, &w.units, err);
  if (!st) st = cut_and_measure(&w, err);
  if (!st) st = write_shards(&w, err);
  free(w.units.items);
  return st;
}
