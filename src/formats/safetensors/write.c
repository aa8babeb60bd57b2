/* Writing one file, or shards and their index. */
#include "codec/json.h"
#include "formats/safetensors/safetensors.h"

static bool holds_name(tfckpt_bytes name) {
  return !tfckpt_json_is(name, TFCKPT_SAFETENSORS_METADATA);
}

static const tfckpt_flat_rules RULES = {tfckpt_safetensors_code, holds_name, true};

/* The units of one file. */
typedef struct shard {
  tfckpt_unit *units;
  size_t count;
  uint32_t index;
} shard;

static size_t alignment_of(const tfckpt_unit *unit) {
  return tfckpt_dtype_size(tfckpt_flat_integers_for(unit->tensor->dtype));
}

/* Gaps are not allowed, so the widest dtypes go first, which keeps every array aligned. */
static int compare_units(const void *a, const void *b) {
  const tfckpt_unit *first = a, *second = b;
  int order = TFCKPT_COMPARE(first->slice.shard, second->slice.shard);
  if (!order && first->tensor->dtype != second->tensor->dtype)
    order = TFCKPT_COMPARE(alignment_of(second), alignment_of(first));
  return order ? order : TFCKPT_COMPARE(first->slice.position, second->slice.position);
}

static void put_pair(tfckpt_buffer *out, const char *key, tfckpt_bytes value) {
  tfckpt_json_put_comma(out);
  tfckpt_json_put_string(out, tfckpt_text(key));
  tfckpt_json_put(out, ":");
  tfckpt_json_put_string(out, value);
}

static void put_metadata(const tfckpt_packing *packing, shard file, tfckpt_buffer *out) {
  const tfckpt_source *source = packing->sink->source;
  tfckpt_buffer manifest = {0};
  tfckpt_json_put(out, "\"" TFCKPT_SAFETENSORS_METADATA "\":{");
  /* `transformers` refuses a file without it. */
  if (!tfckpt_source_property(source, "format")) put_pair(out, "format", tfckpt_text("pt"));
  for (size_t i = 0; i < source->properties.count; i++) {
    const tfckpt_property *property = &source->properties.items[i];
    if (tfckpt_packing_keeps(packing, property) &&
        (!file.index || !strcmp(property->key, "format")))
      put_pair(out, property->key, tfckpt_text(property->value));
  }
  tfckpt_packing_manifest(packing, file.units, file.count, file.index, &manifest);
  if (manifest.size) put_pair(out, TFCKPT_MANIFEST_KEY, tfckpt_buffer_bytes(&manifest));
  tfckpt_json_put(out, "}");
  out->failed |= manifest.failed;
  tfckpt_buffer_free(&manifest);
}

static void put_array(const tfckpt_packing *packing, const tfckpt_unit *unit, tfckpt_buffer *out) {
  tfckpt_flat_array array;
  tfckpt_packing_describe(packing, unit, &array);
  tfckpt_json_put(out, ",");
  tfckpt_json_put_string(out, array.key);
  tfckpt_json_put(out, ":{\"dtype\":\"");
  tfckpt_json_put(out, tfckpt_safetensors_code(array.dtype));
  tfckpt_json_put(out, "\",\"shape\":");
  tfckpt_json_put_sizes(out, array.shape, array.rank);
  tfckpt_json_put(out, ",\"data_offsets\":");
  tfckpt_json_put_sizes(
      out, (int64_t[]){(int64_t)unit->offset, (int64_t)(unit->offset + unit->size)}, 2);
  tfckpt_json_put(out, "}");
}

/* Also gives the units their offsets after the header, and sets `data_size`. */
static tfckpt_status make_header(const tfckpt_packing *packing, shard file, tfckpt_buffer *out,
                                 uint64_t *data_size, tfckpt_error *err) {
  uint64_t size = 0;
  tfckpt_buffer_append(out, &size, sizeof size);
  tfckpt_json_put(out, "{");
  put_metadata(packing, file, out);
  for (size_t i = 0; i < file.count; *data_size += file.units[i++].size) {
    file.units[i].offset = *data_size;
    put_array(packing, &file.units[i], out);
  }
  tfckpt_json_put(out, "}");
  tfckpt_buffer_append(out, "       ", tfckpt_round_up(out->size, 8) - out->size);
  TFCKPT_TRY(tfckpt_buffer_check(out, err));
  size = out->size - sizeof size;
  memcpy(out->data, &size, sizeof size);
  if (size <= TFCKPT_SAFETENSORS_MAX_HEADER) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_LIMIT,
                     "the header would take %" PRIu64
                     " bytes, and safetensors allows %d; divide the tensors with --shards",
                     size, TFCKPT_SAFETENSORS_MAX_HEADER);
}

static tfckpt_status stage_file(tfckpt_packing *packing, shard file, const char *name,
                                tfckpt_role role, tfckpt_error *err) {
  tfckpt_buffer header = {0};
  tfckpt_output *output = NULL;
  uint64_t data_size = 0;
  tfckpt_status st = make_header(packing, file, &header, &data_size, err);
  uint64_t start = header.size;
  if (!st) st = tfckpt_sink_create(packing->sink, name, role, start + data_size, &output, err);
  if (!st) st = tfckpt_output_write(output, 0, header.data, start, err);
  tfckpt_buffer_free(&header);
  for (size_t i = 0; !st && i < file.count; i++) {
    file.units[i].offset += start;
    st = tfckpt_packing_place(packing, &file.units[i], output, (tfckpt_bytes){0}, err);
  }
  return st;
}

/* The names of `used` shards of a set of `count`; NULL when memory runs out. */
static const char **shard_names(tfckpt_sink *sink, uint32_t used, uint32_t count) {
  tfckpt_arena *arena = &sink->publication->arena;
  tfckpt_shard_name name = {.count = count};
  const char **names = TFCKPT_NEW(arena, const char *, used);
  tfckpt_safetensors_stem(sink->name, &name.stem);
  for (; names && name.index < used; name.index++)
    if (!(names[name.index] = tfckpt_safetensors_shard_path(arena, name))) return NULL;
  return names;
}

static bool any_is_taken(tfckpt_sink *sink, const char *const *names, uint32_t count) {
  for (uint32_t i = 0; i < count; i++)
    if (tfckpt_sink_finds(sink, names[i])) return true;
  return false;
}

static tfckpt_status stage_index(const tfckpt_packing *packing, const char *const *names,
                                 tfckpt_role role, tfckpt_error *err) {
  tfckpt_sink *sink = packing->sink;
  const tfckpt_units *units = &packing->units;
  tfckpt_buffer text = {0};
  uint64_t total = 0;
  for (size_t i = 0; i < units->count; i++) total += units->items[i].size;
  tfckpt_buffer_printf(
      &text, "{\n  \"metadata\": {\n    \"total_size\": %" PRIu64 "\n  },\n  \"weight_map\": {",
      total);
  for (size_t i = 0; i < units->count; i++) {
    tfckpt_flat_array array;
    tfckpt_packing_describe(packing, &units->items[i], &array);
    tfckpt_json_put_comma(&text);
    tfckpt_json_put(&text, "\n    ");
    tfckpt_json_put_string(&text, array.key);
    tfckpt_json_put(&text, ": ");
    tfckpt_json_put_string(&text, tfckpt_text(names[units->items[i].slice.shard]));
  }
  tfckpt_json_put(&text, "\n  }\n}\n");
  const char *name =
      tfckpt_arena_printf(&sink->arena, "%s" TFCKPT_SAFETENSORS_INDEX_SUFFIX, sink->name);
  tfckpt_status st = name && !text.failed ? tfckpt_sink_create_with(sink, name, role,
                                                                    tfckpt_buffer_bytes(&text), err)
                                          : tfckpt_no_memory(err);
  tfckpt_buffer_free(&text);
  return st;
}

/* While old shards are replaced, an index leads to the new ones under names with a higher count. */
static tfckpt_status stage_interim(const tfckpt_packing *packing, size_t first_file, uint32_t count,
                                   tfckpt_error *err) {
  tfckpt_sink *sink = packing->sink;
  for (uint32_t unused = count + 1; unused <= TFCKPT_SAFETENSORS_MAX_SHARDS; unused++) {
    const char **aliases = shard_names(sink, count, unused);
    if (!aliases) return tfckpt_no_memory(err);
    if (any_is_taken(sink, aliases, count)) continue;
    for (uint32_t i = 0; i < count; i++)
      sink->publication->files.items[first_file + i]->alias = aliases[i];
    return stage_index(packing, aliases, TFCKPT_ROLE_INTERIM_HEAD, err);
  }
  return tfckpt_fail(err, TFCKPT_LIMIT,
                     "no name is free for the shards while the old ones are replaced");
}

static tfckpt_status stage_shards(tfckpt_packing *packing, uint32_t count, tfckpt_error *err) {
  tfckpt_sink *sink = packing->sink;
  const tfckpt_unit *end = packing->units.items + packing->units.count;
  size_t first_file = sink->publication->files.count;
  const char **names = shard_names(sink, count, count);
  if (!names) return tfckpt_no_memory(err);
  for (shard file = {packing->units.items, 0, 0}; file.index < count; file.index++) {
    file.units += file.count;
    file.count = 0;
    while (file.units + file.count < end && file.units[file.count].slice.shard == file.index)
      file.count++;
    TFCKPT_TRY(stage_file(packing, file, names[file.index], TFCKPT_ROLE_PART, err));
  }
  TFCKPT_TRY(stage_index(packing, names, TFCKPT_ROLE_HEAD, err));
  return any_is_taken(sink, names, count) ? stage_interim(packing, first_file, count, err)
                                          : TFCKPT_OK;
}

static bool can_shard(const tfckpt_sink *sink) {
  tfckpt_bytes stem;
  return tfckpt_safetensors_stem(sink->name, &stem) && tfckpt_safetensors_is_bare_name(stem) &&
         tfckpt_is_utf8(stem);
}

/* Files that were merged count as shards too, but nobody asked for those. */
static bool is_sharded_model(const tfckpt_source *source) {
  tfckpt_bytes stem;
  return source->format == TFCKPT_FORMAT_SAFETENSORS &&
         tfckpt_safetensors_sharded_stem(tfckpt_path_name(source->path), &stem);
}

/* An index finds shards through their tensors, so there can be no empty one. */
static uint32_t assign_shards(tfckpt_sink *sink, tfckpt_units *units) {
  tfckpt_write_options *options = &sink->options;
  if (options->shards > TFCKPT_MAX(units->count, 1)) {
    options->shards = (uint32_t)TFCKPT_MAX(units->count, 1);
    tfckpt_note(options->run,
                "safetensors does not cut tensors, so there are only %" PRIu32 " shard%s",
                options->shards, tfckpt_plural(options->shards));
  }
  bool keep = !options->shards && !options->max_shard_size && is_sharded_model(sink->source) &&
              can_shard(sink);
  uint32_t count = tfckpt_units_assign_shards(sink, units, keep);
  if (keep && count > 1)
    tfckpt_note(options->run, "keeping the source's shards; --shards 1 writes one file");
  tfckpt_name_list oversized = {0};
  for (size_t i = 0; i < units->count; i++) {
    units->items[i].slice.position = i;
    if (options->max_shard_size && units->items[i].size > options->max_shard_size)
      tfckpt_name_list_add(&oversized, tfckpt_name_of(units->items[i].tensor));
  }
  if (oversized.count)
    tfckpt_note(options->run, "safetensors cannot cut %s to fit the shard size",
                tfckpt_name_list_text(&oversized));
  tfckpt_sort(units->items, units->count, sizeof(tfckpt_unit), compare_units);
  return count;
}

static tfckpt_status stage(tfckpt_packing *packing, tfckpt_error *err) {
  tfckpt_sink *sink = packing->sink;
  tfckpt_units *units = &packing->units;
  uint32_t count = assign_shards(sink, units);
  if (count == 1)
    return stage_file(packing, (shard){units->items, units->count, 0}, sink->name, TFCKPT_ROLE_HEAD,
                      err);
  if (count > TFCKPT_SAFETENSORS_MAX_SHARDS)
    return tfckpt_fail(err, TFCKPT_LIMIT, "%" PRIu32 " shards are more than the %d possible", count,
                       TFCKPT_SAFETENSORS_MAX_SHARDS);
  if (can_shard(sink)) return stage_shards(packing, count, err);
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "%s",
                     sink->publication ? "the name of a sharded model must end with .safetensors, "
                                         "be UTF-8, and have no \\, : or %"
                                       : "shards are several files, so they cannot be in memory");
}

tfckpt_status tfckpt_safetensors_write(tfckpt_sink *sink, tfckpt_error *err) {
  tfckpt_packing packing;
  tfckpt_status st = tfckpt_packing_begin(&packing, sink, &RULES, err);
  if (!st) st = stage(&packing, err);
  if (!st) st = tfckpt_packing_put(&packing, TFCKPT_CRC_NONE, err);
  tfckpt_packing_end(&packing);
  return st;
}
