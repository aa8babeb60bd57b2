/* Hash tables and embedding tables, whose rows have keys and no set order. */
#ifndef TFCKPT_VIEWS_KEYED_H
#define TFCKPT_VIEWS_KEYED_H

#include "source/source.h"

typedef struct tfckpt_keyed {
  tfckpt_bytes name;           /* without "-keys" or "-values" */
  const tfckpt_tensor *keys;   /* NULL for an embedding table, whose keys are its ids */
  const tfckpt_tensor *values; /* NULL if there is no such table */
} tfckpt_keyed;

/* Whether its keys are shaped as the buckets of a DenseHashTable are; see buckets.h. */
static inline bool tfckpt_keyed_has_buckets(const tfckpt_keyed *table) {
  return table->keys && table->keys->rank == 2 &&
         __builtin_popcountll((uint64_t)table->keys->shape[0]) <= 1;
}

/* The table that has this name, in either form. */
tfckpt_keyed tfckpt_keyed_named(const tfckpt_source *source, tfckpt_bytes name);

/* The table that a tensor is, or is half of. */
tfckpt_keyed tfckpt_keyed_of(const tfckpt_source *source, const tfckpt_tensor *tensor);

/* The other half of a hash table; NULL for any other tensor. */
const tfckpt_tensor *tfckpt_keyed_partner(const tfckpt_source *source, const tfckpt_tensor *tensor);

#endif
