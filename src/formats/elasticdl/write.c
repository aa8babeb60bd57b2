/* Lays out each shard as the protobuf runtime would, with fields in the order of their numbers. */
#include "codec/tensor_proto.h"
#include "formats/elasticdl/elasticdl.h"
#include "source/rows.h"

#define MAX_SHARD_SIZE ((uint64_t)INT32_MAX) /* of any message that a protobuf runtime parses */
#define DEFAULT_INITIALIZER "uniform"        /* upstream's */

/* The Model's fields in the two layouts. */
enum { VERSION = 1, OLD_TENSOR, OLD_INFO };
enum { NEW_INFO = 2, NEW_DENSE, NEW_TABLE };

typedef struct table {
  const tfckpt_tensor *tensor;
  tfckpt_edl_share *shares;
} table;

typedef struct framing {
  uint32_t shard;
  uint64_t offset;
  tfckpt_bytes bytes;
} framing;

typedef struct shard {
  uint64_t size;
  tfckpt_buffer pending; /* the framing that comes next */
  tfckpt_output *output;
} shard;

typedef struct writer {
  tfckpt_sink *sink;
  bool old;
  uint32_t count;
  shard *shards;
  tfckpt_units units;
  TFCKPT_VECTOR(table) tables;
  TFCKPT_VECTOR(tfckpt_payload) payloads; /* of the dense units */
  TFCKPT_VECTOR(framing) framings;
  tfckpt_buffer infos, head;
  bool out_of_memory;
} writer;

/* Ends a shard's pending framing, and leaves `size` bytes after it. Returns where they are. */
static uint64_t leave_room(writer *w, shard *in, uint64_t size, tfckpt_bytes *before) {
  *before = tfckpt_span(tfckpt_arena_copy(&w->sink->arena, in->pending.data, in->pending.size, 1),
                        in->pending.size);
  w->out_of_memory |= !before->data || in->pending.failed;
  uint64_t offset = in->size + before->size;
  in->size = TFCKPT_MIN(offset + size, INT64_MAX);
  in->pending.size = 0;
  return offset;
}

/* The same, for data that no payload will write the framing of. */
static uint64_t leave_framed_room(writer *w, shard *in, uint64_t size) {
  framing before = {.shard = (uint32_t)(in - w->shards), .offset = in->size};
  uint64_t offset = leave_room(w, in, size, &before.bytes);
  w->out_of_memory |= before.bytes.size && !TFCKPT_PUSH(&w->framings, before);
  return offset;
}

/* One tensor's record. `ids_size` is 0 for a dense one. */
typedef struct record {
  const tfckpt_tensor *tensor;
  const int64_t *shape;
  uint64_t content_size, ids_size;
} record;

static uint64_t ids_field_size(const record *r) {
  return r->ids_size ? tfckpt_field_size(TFCKPT_EDL_IDS, r->ids_size) : 0;
}

static void begin_old_record(writer *w, tfckpt_buffer *out, const record *r) {
  enum { CODE_FIELD_SIZE = 2 };
  tfckpt_edl_put_tensor_head(&w->head, tfckpt_name_of(r->tensor), r->tensor->rank, r->shape,
                             r->content_size);
  tfckpt_put_length(out, OLD_TENSOR,
                    w->head.size + r->content_size + ids_field_size(r) + CODE_FIELD_SIZE);
}

static void begin_new_record(writer *w, tfckpt_buffer *out, const record *r) {
  const tfckpt_tensor *tensor = r->tensor;
  tfckpt_put_number(&w->head, TFCKPT_EDL_PROTO_DTYPE, tensor->dtype);
  tfckpt_put_shape(&w->head, TFCKPT_EDL_PROTO_SHAPE, tensor->rank, r->shape);
  if (r->content_size) tfckpt_put_length(&w->head, TFCKPT_EDL_PROTO_CONTENT, r->content_size);
  uint64_t proto = w->head.size + r->content_size;
  uint64_t value =
      tensor->ids ? tfckpt_field_size(TFCKPT_EDL_SLICES_ROWS, proto) + ids_field_size(r) : proto;
  tfckpt_put_length(out, tensor->ids ? NEW_TABLE : NEW_DENSE,
                    tfckpt_field_size(TFCKPT_EDL_KEY, tensor->name_size) +
                        tfckpt_field_size(TFCKPT_EDL_VALUE, value));
  tfckpt_put_bytes(out, TFCKPT_EDL_KEY, tfckpt_name_of(tensor));
  tfckpt_put_length(out, TFCKPT_EDL_VALUE, value);
  if (tensor->ids) tfckpt_put_length(out, TFCKPT_EDL_SLICES_ROWS, proto);
}

/* Adds all that comes before the content. */
static void begin_record(writer *w, shard *in, const record *r) {
  w->head.size = 0;
  (w->old ? begin_old_record : begin_new_record)(w, &in->pending, r);
  tfckpt_buffer_append(&in->pending, w->head.data, w->head.size);
}

static void end_record(const writer *w, shard *in, const tfckpt_tensor *tensor) {
  if (w->old) tfckpt_put_number(&in->pending, TFCKPT_EDL_CODE, tfckpt_edl_own_code(tensor->dtype));
}

static void lay_out_dense(writer *w, tfckpt_unit *unit) {
  const tfckpt_tensor *tensor = unit->tensor;
  unit->slice.shard = tfckpt_elasticdl_shard_of_name(tfckpt_name_of(tensor), w->count);
  shard *in = &w->shards[unit->slice.shard];
  tfckpt_payload payload = {.tensor = tensor, .size = tensor->bytes};
  begin_record(w, in, &(record){tensor, tensor->shape, tensor->bytes, 0});
  payload.offset = leave_room(w, in, tensor->bytes, &payload.lead);
  end_record(w, in, tensor);
  w->out_of_memory |= !TFCKPT_PUSH(&w->payloads, payload);
}

/* Every shard gets a part of every table, even an empty one. */
static void lay_out_table(writer *w, const tfckpt_tensor *tensor) {
  table laid = {tensor, TFCKPT_NEW(&w->sink->arena, tfckpt_edl_share, w->count)};
  if ((w->out_of_memory |= !laid.shares || !TFCKPT_PUSH(&w->tables, laid))) return;
  tfckpt_edl_measure_shares(tensor, laid.shares, w->count);
  for (uint32_t i = 0; i < w->count; i++) {
    tfckpt_edl_share *share = &laid.shares[i];
    shard *in = &w->shards[i];
    record part = {tensor, (int64_t[]){(int64_t)share->rows, tensor->shape[1]},
                   share->rows * tfckpt_row_bytes(tensor), share->ids_size};
    begin_record(w, in, &part);
    if (share->rows) {
      share->rows_offset = leave_framed_room(w, in, part.content_size);
      tfckpt_put_length(&in->pending, w->old ? TFCKPT_EDL_IDS : TFCKPT_EDL_SLICES_IDS,
                        share->ids_size);
      share->ids_offset = leave_framed_room(w, in, share->ids_size);
    }
    end_record(w, in, tensor);
  }
}

static void describe_table(writer *w, const tfckpt_tensor *tensor, tfckpt_name_list *defaulted) {
  const char *key =
      tfckpt_arena_printf(&w->sink->arena, TFCKPT_ELASTICDL_INITIALIZER "%s", tensor->name);
  const char *initializer = key ? tfckpt_source_property(w->sink->source, key) : NULL;
  w->out_of_memory |= !key;
  if (!initializer || !tfckpt_is_utf8(tfckpt_text(initializer))) {
    initializer = DEFAULT_INITIALIZER;
    tfckpt_name_list_add(defaulted, tfckpt_name_of(tensor));
  }
  size_t info = tfckpt_message_begin(&w->infos, w->old ? OLD_INFO : NEW_INFO);
  if (tensor->name_size) tfckpt_put_bytes(&w->infos, TFCKPT_EDL_NAME, tfckpt_name_of(tensor));
  tfckpt_put_number(&w->infos, TFCKPT_EDL_INFO_WIDTH, (uint64_t)tensor->shape[1]);
  if (*initializer)
    tfckpt_put_bytes(&w->infos, TFCKPT_EDL_INFO_INITIALIZER, tfckpt_text(initializer));
  /* The old layout's readers skip this field, and only an empty table needs it. */
  if (!w->old || (!tensor->elements && tensor->dtype != TFCKPT_FLOAT32))
    tfckpt_put_number(&w->infos, TFCKPT_EDL_INFO_DTYPE, tensor->dtype);
  tfckpt_message_end(&w->infos, info);
}

static void lay_out(writer *w, int32_t version) {
  tfckpt_unit *units = w->units.items;
  tfckpt_name_list defaulted = {0};
  for (size_t i = 0; i < w->units.count; i++)
    if (units[i].tensor->ids) describe_table(w, units[i].tensor, &defaulted);
  if (defaulted.count)
    tfckpt_note(w->sink->options.run,
                "no initializer is known for %s; writing '" DEFAULT_INITIALIZER "'",
                tfckpt_name_list_text(&defaulted));
  for (shard *in = w->shards; in < w->shards + w->count; in++) {
    tfckpt_put_number_unless_zero(&in->pending, VERSION, (uint64_t)version);
    if (!w->old) tfckpt_buffer_append(&in->pending, w->infos.data, w->infos.size);
  }
  for (size_t i = 0; i < w->units.count; i++)
    if (!units[i].tensor->ids) lay_out_dense(w, &units[i]);
  for (size_t i = 0; i < w->units.count; i++)
    if (units[i].tensor->ids) lay_out_table(w, units[i].tensor);
  for (shard *in = w->shards; in < w->shards + w->count; in++) {
    if (w->old) tfckpt_buffer_append(&in->pending, w->infos.data, w->infos.size);
    leave_framed_room(w, in, 0);
  }
}

static tfckpt_status create_files(writer *w, tfckpt_error *err) {
  for (uint32_t i = 0; i < w->count; i++)
    if (w->shards[i].size > MAX_SHARD_SIZE)
      return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                         "shard %" PRIu32 " of %" PRIu32 " would take %" PRIu64
                         " bytes, but a protobuf message holds 2 GiB; use more --shards (a dense "
                         "tensor is never split)",
                         i, w->count, w->shards[i].size);
  for (uint32_t i = 0; i < w->count; i++) {
    const char *name = tfckpt_arena_printf(&w->sink->arena, TFCKPT_EDL_SHARD_NAME, i, w->count);
    if (!name) return tfckpt_no_memory(err);
    TFCKPT_TRY(tfckpt_sink_create(w->sink, name, TFCKPT_ROLE_PART, w->shards[i].size,
                                  &w->shards[i].output, err));
  }
  return TFCKPT_OK;
}

static tfckpt_status put(writer *w, tfckpt_error *err) {
  for (size_t i = 0; i < w->framings.count; i++) {
    const framing *next = &w->framings.items[i];
    TFCKPT_TRY(tfckpt_output_write(w->shards[next->shard].output, next->offset, next->bytes.data,
                                   next->bytes.size, err));
  }
  for (size_t i = 0, dense = 0; i < w->units.count; i++)
    if (!w->units.items[i].tensor->ids)
      w->payloads.items[dense++].output = w->shards[w->units.items[i].slice.shard].output;
  TFCKPT_TRY(tfckpt_sink_put(w->sink, w->payloads.items, w->payloads.count, TFCKPT_CRC_NONE, err));
  for (size_t i = 0; i < w->tables.count; i++) {
    const table *next = &w->tables.items[i];
    for (uint32_t j = 0; j < w->count; j++) next->shares[j].output = w->shards[j].output;
    TFCKPT_TRY(tfckpt_edl_put_shares(w->sink, next->tensor, next->shares, w->count, err));
  }
  return TFCKPT_OK;
}

tfckpt_status tfckpt_edl_write(tfckpt_sink *sink, tfckpt_error *err) {
  const tfckpt_source *source = sink->source;
  writer w = {.sink = sink,
              .old = sink->options.layout && !strcmp(sink->options.layout, TFCKPT_EDL_OLD_LAYOUT),
              .count = sink->options.shards};
  if (!w.count) w.count = source->format == TFCKPT_FORMAT_ELASTICDL ? source->shard_count : 1;
  if (!(w.shards = TFCKPT_NEW(&sink->arena, shard, w.count))) return tfckpt_no_memory(err);
  int32_t version = 0;
  tfckpt_edl_version_name(sink->name, &version);
  tfckpt_status st = tfckpt_units_list(source, true, &w.units, err);
  tfckpt_units_sort_by_place(&w.units);
  if (!st) st = tfckpt_units_probe(&w.units, sink, err);
  if (!st) lay_out(&w, version);
  if (!st && (w.out_of_memory || w.infos.failed || w.head.failed)) st = tfckpt_no_memory(err);
  if (!st) st = create_files(&w, err);
  if (!st) st = put(&w, err);
  for (uint32_t i = 0; i < w.count; i++) tfckpt_buffer_free(&w.shards[i].pending);
  free(w.units.items);
  free(w.tables.items);
  free(w.payloads.items);
  free(w.framings.items);
  tfckpt_buffer_free(&w.infos);
  tfckpt_buffer_free(&w.head);
  return st;
}
