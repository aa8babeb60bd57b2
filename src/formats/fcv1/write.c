/* Tensors are written in the order in which the source stores them, as upstream's builder writes
 * them in the order added. */
#include "codec/number_list.h"
#include "formats/fcv1/fcv1.h"

#define MAX_SIZE ((uint64_t)INT32_MAX) /* upstream's reader counts in 32 bits */

static const char END_MARKER[4] = {0};

typedef struct writer {
  tfckpt_sink *sink;
  tfckpt_units units;
  TFCKPT_VECTOR(tfckpt_payload) payloads;
  tfckpt_buffer lead, fields;
  uint64_t size;
} writer;

static tfckpt_status list_payloads(writer *w, tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_units_list(w->sink->source, true, &w->units, err));
  tfckpt_units_sort_by_place(&w->units);
  if (!TFCKPT_RESERVE(&w->payloads, 2 * w->units.count)) return tfckpt_no_memory(err);
  for (size_t i = 0; i < w->units.count; i++) {
    const tfckpt_tensor *tensor = w->units.items[i].tensor;
    bool strings = tensor->dtype == TFCKPT_STRING;
    if (strings)
      w->payloads.items[w->payloads.count++] =
          (tfckpt_payload){.tensor = tensor, .encoder = &tfckpt_string_length_encoder};
    w->payloads.items[w->payloads.count++] = (tfckpt_payload){
        .tensor = tensor, .encoder = strings ? &tfckpt_string_bytes_encoder : NULL};
  }
  return tfckpt_sink_measure(w->sink, w->payloads.items, w->payloads.count, err);
}

/* All of a record that comes before its content. */
static tfckpt_status frame(writer *w, const tfckpt_tensor *tensor, uint64_t content,
                           tfckpt_bytes *out, tfckpt_error *err) {
  w->lead.size = w->fields.size = 0;
  tfckpt_put_number(&w->fields, TFCKPT_FCV1_DTYPE, tensor->dtype);
  size_t shape = tfckpt_message_begin(&w->fields, TFCKPT_FCV1_SHAPE);
  tfckpt_put_numbers(&w->fields, TFCKPT_FCV1_DIMS, tensor->shape, tensor->rank);
  tfckpt_message_end(&w->fields, shape);
  if (content) tfckpt_put_length(&w->fields, TFCKPT_FCV1_CONTENT, content);

  tfckpt_put_varint(&w->lead, tensor->name_size);
  tfckpt_buffer_append(&w->lead, tensor->name, tensor->name_size);
  tfckpt_put_varint(&w->lead, w->fields.size + content);
  tfckpt_buffer_append(&w->lead, w->fields.data, w->fields.size);
  *out =
      tfckpt_span(tfckpt_arena_copy(&w->sink->arena, w->lead.data, w->lead.size, 1), w->lead.size);
  return out->data && !w->lead.failed && !w->fields.failed ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status lay_out(writer *w, tfckpt_error *err) {
  w->size = strlen(TFCKPT_FCV1_MAGIC);
  for (size_t i = 0; i < w->payloads.count; i++) {
    tfckpt_payload *payload = &w->payloads.items[i];
    if (payload->encoder != &tfckpt_string_bytes_encoder)
      TFCKPT_TRY(frame(w, payload->tensor, payload->size + (payload->encoder ? payload[1].size : 0),
                       &payload->lead, err));
    payload->offset = w->size + payload->lead.size;
    w->size = payload->offset + payload->size;
    if (w->size > MAX_SIZE - sizeof END_MARKER)
      return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                         "cannot write '%s': fcv1 cannot hold more than 2 GiB in all; --exclude "
                         "some tensors, or use another --format",
                         payload->tensor->name);
  }
  return TFCKPT_OK;
}

static tfckpt_status put(writer *w, tfckpt_error *err) {
  tfckpt_output *output;
  TFCKPT_TRY(tfckpt_sink_create(w->sink, w->sink->name, TFCKPT_ROLE_HEAD,
                                w->size + sizeof END_MARKER, &output, err));
  for (size_t i = 0; i < w->payloads.count; i++) w->payloads.items[i].output = output;
  TFCKPT_TRY(tfckpt_output_write(output, 0, TFCKPT_FCV1_MAGIC, strlen(TFCKPT_FCV1_MAGIC), err));
  TFCKPT_TRY(tfckpt_sink_put(w->sink, w->payloads.items, w->payloads.count, TFCKPT_CRC_NONE, err));
  return tfckpt_output_write(output, w->size, END_MARKER, sizeof END_MARKER, err);
}

tfckpt_status tfckpt_fcv1_write(tfckpt_sink *sink, tfckpt_error *err) {
  writer w = {.sink = sink};
  tfckpt_status st = list_payloads(&w, err);
  if (!st) st = lay_out(&w, err);
  if (!st) st = put(&w, err);
  free(w.units.items);
  free(w.payloads.items);
  tfckpt_buffer_free(&w.lead);
  tfckpt_buffer_free(&w.fields);
  return st;
}
