/* The saved state, which docs/federated.md defines. Every later release must read version 1. It is
 * all in tensors, of the dtypes that every format has, since some formats have no metadata. */
#include "jobs/aggregate/aggregate.h"
#include "tfckpt/read.h"

#define HEADER "tfckpt.aggregate/header"

enum { VERSION = 1 };
enum { VERSION_AT, CLIENTS_AT, HEADER_SIZE };

bool tfckpt_is_aggregator_state(const tfckpt_source *source) {
  return tfckpt_lookup(source, tfckpt_text(HEADER));
}

tfckpt_status tfckpt_aggregator_screen(const tfckpt_source *source, bool may_be_state,
                                       tfckpt_error *err) {
  if (source->unjoined)
    return tfckpt_fail(err, TFCKPT_INCOMPLETE,
                       "%s is only one part of a job; merge joins it with the others",
                       source->unjoined);
  if (may_be_state || !tfckpt_is_aggregator_state(source)) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                     "%s is an aggregator's saved state, not a client's report; if you trust it, "
                     "merge it, or name it as an input",
                     source->path);
}

bool tfckpt_state_header(uint64_t clients, tfckpt_arena *arena, tfckpt_input *out) {
  static const int64_t shape = HEADER_SIZE;
  int64_t header[HEADER_SIZE] = {[VERSION_AT] = VERSION, [CLIENTS_AT] = (int64_t)clients};
  *out = (tfckpt_input){.name = HEADER,
                        .dtype = TFCKPT_INT64,
                        .rank = 1,
                        .shape = &shape,
                        .data = tfckpt_arena_copy(arena, header, 1, sizeof header)};
  return out->data;
}

bool tfckpt_state_dress(tfckpt_term_use use, tfckpt_arena *arena, tfckpt_input *array) {
  tfckpt_buffer name = {0};
  tfckpt_buffer_printf(&name, "%s/%s/", tfckpt_use_names[use], tfckpt_dtype_name(array->dtype));
  tfckpt_buffer_append(&name, array->name, array->name_size);
  array->name = name.failed ? NULL : tfckpt_arena_string(arena, tfckpt_buffer_bytes(&name));
  array->name_size = name.size;
  tfckpt_buffer_free(&name);
  if (!tfckpt_use_adds(use)) return array->name;

  int64_t *shape = tfckpt_arena_alloc(arena, array->rank + 1, sizeof *shape);
  if (!shape) return false;
  memcpy(shape, array->shape, array->rank * sizeof *shape);
  if (tfckpt_total_parts(array->dtype) > 1) shape[array->rank++] = 2;
  array->shape = shape;
  array->dtype = tfckpt_total_dtype(array->dtype);
  return array->name;
}

/* Moves past a word and the slash after it. */
static bool take_word(tfckpt_bytes *text, const char *word) {
  size_t size = strlen(word);
  if (!tfckpt_starts_with(*text, word) || text->size == size || text->data[size] != '/')
    return false;
  *text = tfckpt_span(text->data + size + 1, text->size - size - 1);
  return true;
}

/* The reverse of tfckpt_state_dress. */
static bool undress(const tfckpt_tensor *tensor, tfckpt_term *out) {
  *out = (tfckpt_term){tfckpt_name_of(tensor), .dtype = TFCKPT_FLOAT32,      .rank = tensor->rank,
                       .shape = tensor->shape, .elements = tensor->elements, .tensor = tensor};
  while (out->use < TFCKPT_USES && !take_word(&out->name, tfckpt_use_names[out->use])) out->use++;
  while (tfckpt_dtype_describe(out->dtype) != tfckpt_dtype_describe(0) &&
         !take_word(&out->name, tfckpt_dtype_name(out->dtype)))
    out->dtype++;
  if (out->use == TFCKPT_USES || !tfckpt_dtype_size(out->dtype)) return false;
  if (!tfckpt_use_adds(out->use)) return tensor->dtype == out->dtype;
  if (tfckpt_total_parts(out->dtype) > 1) {
    if (!out->rank || out->shape[--out->rank] != 2) return false;
    out->elements /= 2;
  }
  return tensor->dtype == tfckpt_total_dtype(out->dtype);
}

tfckpt_status tfckpt_state_clients(tfckpt_source *source, uint64_t *clients, tfckpt_error *err) {
  int64_t header[HEADER_SIZE];
  /* A later version may have a longer header, which starts the same. */
  TFCKPT_TRY(tfckpt_blame_file(
      tfckpt_read(source, HEADER, "0,2", TFCKPT_INT64, header, sizeof header, err), err));
  if (header[VERSION_AT] != VERSION)
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                       "the state is of version %" PRId64 ", and this release reads only %d",
                       header[VERSION_AT], VERSION);
  *clients = (uint64_t)header[CLIENTS_AT];
  return header[CLIENTS_AT] < 0
             ? tfckpt_fail(err, TFCKPT_CORRUPT, "its count of clients is negative")
             : TFCKPT_OK;
}

tfckpt_status tfckpt_state_describe(tfckpt_source *source, tfckpt_contribution *out,
                                    tfckpt_error *err) {
  size_t uses[TFCKPT_USES] = {0};
  TFCKPT_TRY(tfckpt_state_clients(source, &out->clients, err));
  out->weight = (double)out->clients;
  for (size_t i = 0; i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = &source->entries.items[i].tensor;
    if (tfckpt_bytes_equal(tfckpt_name_of(tensor), tfckpt_text(HEADER))) continue;
    tfckpt_term *term = &out->terms.items[out->terms.count++];
    if (!undress(tensor, term))
      return tfckpt_fail(err, TFCKPT_CORRUPT,
                         "tensor '%s': no state has one of this name, dtype and shape",
                         tensor->name);
    uses[term->use]++;
  }
  if (!out->clients == !out->terms.count && uses[TFCKPT_USE_WEIGHT] <= 1 &&
      (uses[TFCKPT_USE_KEY] || !uses[TFCKPT_USE_COLUMN]))
    return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_CORRUPT, "its tensors do not make up a whole state");
}
