#include "views/keyed.h"

#include "views/keys_and_values.h"

typedef struct split_name {
  tfckpt_bytes stem, suffix;
} split_name;

static int compare_split_name(const void *key, const void *tensor) {
  const split_name *wanted = key;
  tfckpt_bytes name = tfckpt_name_of(tensor);
  size_t split = TFCKPT_MIN(name.size, wanted->stem.size);
  int order = tfckpt_bytes_compare(wanted->stem, tfckpt_span(name.data, split));
  if (order) return order;
  return tfckpt_bytes_compare(wanted->suffix, tfckpt_span(name.data + split, name.size - split));
}

static const tfckpt_tensor *lookup(const tfckpt_source *source, tfckpt_bytes stem,
                                   const char *suffix) {
  if (!source->entries.count) return NULL;
  return bsearch(&(split_name){stem, tfckpt_text(suffix)}, source->entries.items,
                 source->entries.count, sizeof(tfckpt_entry), compare_split_name);
}

/* The names alone prove nothing: attention layers have keys and values too, but of floats. */
static bool are_halves(const tfckpt_tensor *keys, const tfckpt_tensor *values) {
  if (!keys || !values || keys->ids || values->ids) return false;
  bool hashable =
      keys->dtype == TFCKPT_INT64 || keys->dtype == TFCKPT_INT32 || keys->dtype == TFCKPT_STRING;
  return hashable && (keys->rank == 1 || (keys->rank == 2 && keys->shape[1])) && values->rank &&
         keys->shape[0] == values->shape[0];
}

static tfckpt_keyed hash_table(const tfckpt_source *source, tfckpt_bytes name) {
  tfckpt_keyed table = {name, lookup(source, name, TFCKPT_KEYS_SUFFIX),
                        lookup(source, name, TFCKPT_VALUES_SUFFIX)};
  return are_halves(table.keys, table.values) ? table : (tfckpt_keyed){0};
}

tfckpt_keyed tfckpt_keyed_named(const tfckpt_source *source, tfckpt_bytes name) {
  const tfckpt_tensor *tensor = tfckpt_lookup(source, name);
  return tensor && tensor->ids ? (tfckpt_keyed){name, NULL, tensor} : hash_table(source, name);
}

tfckpt_keyed tfckpt_keyed_of(const tfckpt_source *source, const tfckpt_tensor *tensor) {
  static const char *const SUFFIXES[] = {TFCKPT_KEYS_SUFFIX, TFCKPT_VALUES_SUFFIX};
  tfckpt_bytes name = tfckpt_name_of(tensor);
  if (tensor->ids) return (tfckpt_keyed){name, NULL, tensor};
  for (size_t i = 0; i < TFCKPT_COUNT(SUFFIXES); i++)
    if (tfckpt_ends_with(name, SUFFIXES[i]))
      return hash_table(source, tfckpt_span(name.data, name.size - strlen(SUFFIXES[i])));
  return (tfckpt_keyed){0};
}

const tfckpt_tensor *tfckpt_keyed_partner(const tfckpt_source *source,
                                          const tfckpt_tensor *tensor) {
  tfckpt_keyed table = tfckpt_keyed_of(source, tensor);
  return tensor == table.keys ? table.values : table.keys;
}
