/* Pairing the rows of two tables by their keys. */
#ifndef TFCKPT_VIEWS_KEY_MATCH_H
#define TFCKPT_VIEWS_KEY_MATCH_H

#include "tensor/dtype.h"
#include "tensor/id_index.h"

/* The keys of a table, in memory. */
typedef struct tfckpt_keys {
  tfckpt_dtype dtype;
  const void *data;
  uint64_t rows, width; /* a key is `width` elements */
  bool buckets;         /* they may be a DenseHashTable's, in which only markers repeat */
} tfckpt_keys;

typedef struct tfckpt_key_match {
  const uint32_t *rows; /* for each row of A, that of B or TFCKPT_NO_ROW; NULL if each is its own */
  uint64_t only_in_a, only_in_b;
} tfckpt_key_match;

/* The keys have one dtype and width. `out->rows` is allocated in `arena`. */
tfckpt_status tfckpt_keys_match(const tfckpt_keys *a, const tfckpt_keys *b, tfckpt_arena *arena,
                                tfckpt_key_match *out, tfckpt_error *err);

#endif
