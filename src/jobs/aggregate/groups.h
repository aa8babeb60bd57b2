/* The distinct keys of a group-by, numbered in the order first seen. Unlike a tfckpt_map, it can
 * forget the latest ones, as it must when their report is rejected. */
#ifndef TFCKPT_JOBS_AGGREGATE_GROUPS_H
#define TFCKPT_JOBS_AGGREGATE_GROUPS_H

#include "base/arena.h"
#include "base/vector.h"
#include "tfckpt/tensor.h"

#define TFCKPT_MOST_GROUPS ((uint64_t)1 << 30)

typedef struct tfckpt_group {
  uint64_t end; /* of its key in `keys` */
  uint64_t hash;
} tfckpt_group;

/* Set `limit` and `seed`, and zero the rest. */
typedef struct tfckpt_groups {
  uint64_t limit, seed;
  TFCKPT_VECTOR(tfckpt_group) list;
  tfckpt_buffer keys; /* for each key column, a number's bytes or a string's length and bytes */
  uint32_t *slots;    /* 0, or a group plus one */
  size_t slot_count;
} tfckpt_groups;

typedef struct tfckpt_key_column {
  tfckpt_dtype dtype;
  void *data;
} tfckpt_key_column;

/* Sets the group of each row, adding new ones. After a failure, some may have been added. */
tfckpt_status tfckpt_groups_assign(tfckpt_groups *groups, const tfckpt_key_column *columns,
                                   size_t column_count, uint64_t rows, uint32_t *places,
                                   tfckpt_error *err);

/* Forgets all but the first `count`. */
void tfckpt_groups_truncate(tfckpt_groups *groups, size_t count);

/* Sets each column's data to the keys of all groups, in `arena`. False when memory runs out. */
bool tfckpt_groups_export(const tfckpt_groups *groups, tfckpt_key_column *columns,
                          size_t column_count, tfckpt_arena *arena);

void tfckpt_groups_free(tfckpt_groups *groups);

#endif
