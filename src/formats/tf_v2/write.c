/* Planning a bundle: what is cut, and what goes in which data file. */
#include "formats/tf_v2/tf_v2.h"

enum { MAX_ASSEMBLED_RANK = 8 }; /* above it, TensorFlow aborts when it joins slices */

bool tfckpt_tf_v2_assembles(const tfckpt_tensor *tensor) {
  return tfckpt_dtype_describe(tensor->dtype)->tf_assembles && tensor->rank <= MAX_ASSEMBLED_RANK;
}

/* A whole tensor is cut to fit a shard only if TensorFlow can put it back together. */
static uint64_t most_elements(const tfckpt_sink *sink, const tfckpt_unit *unit) {
  uint64_t limit = sink->options.max_shard_size;
  if (!limit || unit->tensor->sliced || !tfckpt_tf_v2_assembles(unit->tensor)) return UINT64_MAX;
  return TFCKPT_MAX(limit / tfckpt_dtype_size(unit->tensor->dtype), 1);
}

void tfckpt_tf_v2_note_unassembled(const tfckpt_source *source, const tfckpt_run *run) {
  tfckpt_name_list names = {0};
  for (size_t i = 0; i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = &source->entries.items[i].tensor;
    if (tensor->sliced && !tfckpt_tf_v2_assembles(tensor))
      tfckpt_name_list_add(&names, tfckpt_name_of(tensor));
  }
  if (names.count)
    tfckpt_note(run,
                "TensorFlow cannot assemble the slices of %s, and restores them only one by one; "
                "convert --partition RE=1 joins them",
                tfckpt_name_list_text(&names));
}

static void note_oversized(const tfckpt_sink *sink, const tfckpt_units *units) {
  tfckpt_name_list names = {0};
  for (size_t i = 0; sink->options.max_shard_size && i < units->count; i++)
    if (units->items[i].size > sink->options.max_shard_size)
      tfckpt_name_list_add(&names, tfckpt_name_of(units->items[i].tensor));
  if (names.count)
    tfckpt_note(sink->options.run, "some shards are above the size asked for, so as not to cut %s",
                tfckpt_name_list_text(&names));
}

static tfckpt_status write_units(tfckpt_sink *sink, tfckpt_units *units, tfckpt_payloads *payloads,
                                 tfckpt_error *err) {
  tfckpt_format from = sink->source->format;
  uint32_t count = tfckpt_units_assign_shards(
      sink, units, from == TFCKPT_FORMAT_TF_V2 || from == TFCKPT_FORMAT_TF_V1);
  TFCKPT_TRY(tfckpt_shard_count_check(count, err));
  uint64_t *sizes = TFCKPT_NEW(&sink->arena, uint64_t, count);
  tfckpt_staged **files = TFCKPT_NEW(&sink->arena, tfckpt_staged *, count);
  tfckpt_output **outputs = TFCKPT_NEW(&sink->arena, tfckpt_output *, count);
  if (!sizes || !files || !outputs) return tfckpt_no_memory(err);
  for (size_t i = 0; i < units->count; i++) {
    tfckpt_unit *unit = &units->items[i];
    unit->offset = sizes[unit->slice.shard];
    sizes[unit->slice.shard] += unit->size;
  }
  for (uint32_t i = 0; i < count; i++) {
    const char *name = tfckpt_tf_v2_data_path(&sink->arena, sink->name, i, count);
    TFCKPT_TRY(
        name ? tfckpt_publication_add(sink->publication, name, TFCKPT_ROLE_PART, &files[i], err)
             : tfckpt_no_memory(err));
    outputs[i] = &files[i]->output;
    TFCKPT_TRY(tfckpt_output_resize(outputs[i], sizes[i], err));
  }
  note_oversized(sink, units);
  tfckpt_tf_v2_note_unassembled(sink->source, sink->options.run);
  TFCKPT_TRY(tfckpt_tf_v2_put(sink, units, payloads, outputs, err));
  return tfckpt_tf_v2_publish(sink, units, files, count, false, err);
}

tfckpt_status tfckpt_tf_v2_write(tfckpt_sink *sink, tfckpt_error *err) {
  if (!sink->publication)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "a tf-v2 checkpoint is several files, so it cannot be written to memory");
  tfckpt_units units = {0};
  tfckpt_payloads payloads = {0};
  tfckpt_status st = tfckpt_units_list(sink->source, false, &units, err);
  if (!st) st = tfckpt_units_cut(sink, &units, most_elements, err);
  tfckpt_units_sort_by_place(&units);
  if (!st) st = tfckpt_tf_v2_measure(sink, &units, &payloads, err);
  if (!st) st = write_units(sink, &units, &payloads, err);
  free(payloads.items);
  free(units.items);
  return st;
}
