/* What every source is: a catalogue, and one thread-safe operation that reads boxes. */
#ifndef TFCKPT_SOURCE_SOURCE_H
#define TFCKPT_SOURCE_SOURCE_H

#include <stdatomic.h>

#include "base/arena.h"
#include "base/lock.h"
#include "tensor/box_tree.h"
#include "tensor/dtype.h"
#include "tfckpt/source.h"

typedef struct tfckpt_lane tfckpt_lane;

/* A tensor, with what only the library sees of it. Every tfckpt_tensor is the start of one. */
typedef struct tfckpt_entry {
  tfckpt_tensor tensor;
  const int64_t *tile; /* the least box shape that reads fast; NULL if any run of rows does */
  bool in_order;       /* reads are fast only from front to back, as in a deflate stream */
  bool stacked;        /* its slices are runs of whole rows, in order, so it needs no tree */
  void *origin;        /* for the source's own use */
  _Atomic(tfckpt_box_tree *) tree;                  /* of the slices, once a read has needed it */
  _Atomic(const struct tfckpt_id_index *) id_index; /* of a table, once an id was looked up */
} tfckpt_entry;

static inline tfckpt_entry *tfckpt_entry_of(const tfckpt_tensor *tensor) {
  return (tfckpt_entry *)tensor;
}
static inline tfckpt_bytes tfckpt_name_of(const tfckpt_tensor *tensor) {
  return tfckpt_span(tensor->name, tensor->name_size);
}

/* Of a slice that is known to fit, or of the whole tensor for NULL. */
static inline uint64_t tfckpt_elements_of(const tfckpt_tensor *tensor, const tfckpt_extent *slice) {
  return slice && slice != tfckpt_whole_slice
             ? tfckpt_slice_elements(tensor->rank, tensor->shape, slice)
             : tensor->elements;
}

/* A graph calls the value of the variable "w" "w:0". */
static inline tfckpt_bytes tfckpt_bare_name(const char *name) {
  tfckpt_bytes bare = tfckpt_text(name);
  if (tfckpt_ends_with(bare, ":0")) bare.size -= strlen(":0");
  return bare;
}

/* One box to read. Strings and variants point into the lane's `strings`, unless they were lent. */
typedef struct tfckpt_request {
  const tfckpt_tensor *tensor;
  const tfckpt_extent *box;
  uint64_t elements; /* in the box */
  void *data;        /* an array over the box, aligned for its dtype */
} tfckpt_request;

typedef struct tfckpt_source_ops {
  /* Fills each request, none of which is empty. A list lets storage sort and merge the ranges. */
  tfckpt_status (*read)(tfckpt_source *source, const tfckpt_request *requests, size_t count,
                        tfckpt_lane *lane, tfckpt_error *err);
  /* Optional. Points `data` to the source's own bytes if they lie as needed, or leaves it NULL. */
  tfckpt_status (*lend)(tfckpt_source *source, tfckpt_request *request, tfckpt_lane *lane,
                        tfckpt_error *err);
  /* Optional. Releases what the source holds beyond its arena and its inputs. */
  void (*close)(tfckpt_source *source);
} tfckpt_source_ops;

/* A kind of source puts this at the start of its own struct. */
struct tfckpt_source {
  const tfckpt_source_ops *ops;
  _Atomic size_t references;
  tfckpt_lock lock; /* guards the arena once the source is finished */
  tfckpt_arena arena;

  const char *path;
  tfckpt_format format;
  uint32_t shard_count;
  bool checksummed;        /* reads are checked */
  bool distant;            /* see tfckpt_store */
  uint32_t working_chunks; /* the memory that reading a chunk takes beside it; it limits threads */
  uint64_t read_limit;     /* unless 0, the most that a job may read: its values are not stored */
  const char *caveat;      /* what to tell a user who writes it somewhere; may be NULL */
  /* Optional. Called once the source was written, to tell the user what only reading it showed. */
  void (*report)(tfckpt_source *source, const tfckpt_run *run);
  /* A hash of whatever decides a view's values but does not show in its catalogue or its inputs,
   * such as weights. Processes that share a job compare it. */
  uint64_t recipe;
  tfckpt_bytes manifest; /* if it was opened from a part of a job; see manifest.h */
  const char *unjoined;  /* the path of any such part that it holds without the rest */
  TFCKPT_VECTOR(tfckpt_property) properties;
  TFCKPT_VECTOR(const char *) damage; /* to the catalogue, found when opening to salvage */

  TFCKPT_VECTOR(tfckpt_entry) entries;
  bool has_trees;                            /* some entry may have one; set under `lock` */
  TFCKPT_VECTOR(tfckpt_stored_slice) slices; /* those that came through tfckpt_source_add */
  TFCKPT_VECTOR(tfckpt_source *) inputs;     /* retained */
};

/* The place of a tensor in its source's catalogue. */
static inline size_t tfckpt_index_of(const tfckpt_source *source, const tfckpt_tensor *tensor) {
  return (size_t)(tfckpt_entry_of(tensor) - source->entries.items);
}

/* How much to read at a time: little enough to stay in cache, or enough to be worth a request. */
static inline uint64_t tfckpt_chunk_bytes(const tfckpt_source *source) {
  return source->distant ? 2 * TFCKPT_MIB : 256 * TFCKPT_KIB;
}

/* Puts the source and the tensor before the message of a failure. */
#define tfckpt_tensor_context(err, status, source, tensor) \
  tfckpt_context(err, status, "%s: tensor '%s'", (source)->path, (tensor)->name)

/* ---- Building one (catalogue.c). ---- */

/* `size` is that of the struct that begins with the tfckpt_source. All of it starts as zero. */
tfckpt_status tfckpt_source_new(const tfckpt_source_ops *ops, size_t size, const char *path,
                                tfckpt_source **out, tfckpt_error *err);

typedef struct tfckpt_description {
  tfckpt_bytes name;
  tfckpt_dtype dtype;
  size_t rank;
  const int64_t *shape;
  tfckpt_stored_slice slice; /* its `extents` may be NULL, for the whole tensor */
  bool absent;               /* the tensor is listed, but this is no slice of it */
  uint64_t string_bytes;     /* what a slice of strings or variants takes where it is stored */
  const int64_t *ids;        /* not copied */
} tfckpt_description;

/* Checks and copies the description of one stored slice. Those of one name become one tensor. */
tfckpt_status tfckpt_source_add(tfckpt_source *source, const tfckpt_description *description,
                                tfckpt_error *err);

/* The steps of that, for a format that lays out its entries itself: checking and copying the name,
 * or all but the slice, and setting `bytes` unless they are strings'. */
tfckpt_status tfckpt_tensor_set_name(tfckpt_tensor *tensor, tfckpt_bytes name, tfckpt_arena *arena,
                                     tfckpt_error *err);
tfckpt_status tfckpt_tensor_describe(tfckpt_tensor *tensor, const tfckpt_description *description,
                                     tfckpt_arena *arena, tfckpt_error *err);
static inline void tfckpt_tensor_size(tfckpt_tensor *tensor) {
  if (!tfckpt_dtype_is_bytes(tensor->dtype))
    tensor->bytes = tensor->elements * tfckpt_dtype_size(tensor->dtype);
}

/* Copies both texts. A key that is there already gets the new value. */
tfckpt_status tfckpt_source_set_property(tfckpt_source *source, const char *key, const char *value,
                                         tfckpt_error *err);
const char *tfckpt_source_property(const tfckpt_source *source, const char *key);

/* Records damage to the catalogue, which a source opened to salvage reports in place of failing. */
tfckpt_status tfckpt_source_add_damage(tfckpt_source *source, const char *message,
                                       tfckpt_error *err);

/* Sorts the catalogue, joins slices, and works out each tensor's `elements`, `bytes`, `sliced` and
 * `complete`. Entries do not move after this. */
tfckpt_status tfckpt_source_finish(tfckpt_source *source, tfckpt_error *err);

/* Refuses a repeated name or an overlap now, rather than when that tensor is read. */
tfckpt_status tfckpt_source_check_overlaps(tfckpt_source *source, tfckpt_error *err);

/* Ends the building of a source: gives it to the caller, or closes it if `status` is a failure. */
static inline tfckpt_status tfckpt_source_hand_over(tfckpt_source *source, tfckpt_status status,
                                                    tfckpt_source **out) {
  if (status) tfckpt_close(source);
  *out = status ? NULL : source;
  return status;
}

/* Refuses a name that is too long. */
tfckpt_status tfckpt_name_check(tfckpt_bytes name, tfckpt_error *err);

/* Refuses two descriptions of one tensor that disagree. */
tfckpt_status tfckpt_tensor_check_alike(const tfckpt_tensor *known, tfckpt_dtype dtype, size_t rank,
                                        const int64_t *shape, tfckpt_error *err);

/* What would be a caller's mistake is, when a file says it, damage to the file. */
static inline tfckpt_status tfckpt_blame_file(tfckpt_status status, tfckpt_error *err) {
  if (status != TFCKPT_INVALID_ARGUMENT) return status;
  if (err) err->code = TFCKPT_CORRUPT;
  return TFCKPT_CORRUPT;
}

/* ---- Reading (source.c) ---- */

/* Reads the requests, skipping empty ones. Where `data` is NULL it is set to memory that is lent or
 * comes from the lane's scratch, and is then only to be read. */
tfckpt_status tfckpt_source_read(tfckpt_source *source, tfckpt_request *requests, size_t count,
                                 tfckpt_lane *lane, tfckpt_error *err);

/* Sets `hits` to the indexes of the stored slices that a box needs; fails at a hole or an overlap.
 * NULL is the whole tensor. */
tfckpt_status tfckpt_source_cover(tfckpt_source *source, const tfckpt_tensor *tensor,
                                  const tfckpt_extent *box, tfckpt_hits *hits, tfckpt_error *err);

/* Calls the `report` of a source's inputs, then its own. */
void tfckpt_source_report(tfckpt_source *source, const tfckpt_run *run);

/* tfckpt_arena_copy into a finished source, from any thread. */
void *tfckpt_source_keep(tfckpt_source *source, const void *items, size_t count, size_t item_size);

#endif
