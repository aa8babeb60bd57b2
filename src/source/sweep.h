/* The one loop behind every job: pulls regions of a source through in bounded chunks, on all cores.
 */
#ifndef TFCKPT_SOURCE_SWEEP_H
#define TFCKPT_SOURCE_SWEEP_H

#include "source/pass.h"

#define TFCKPT_CHUNK_BUDGET (32 * TFCKPT_MIB) /* for the chunks of all threads together */

typedef struct tfckpt_region {
  const tfckpt_tensor *tensor;
  const tfckpt_extent *slice; /* known to fit; NULL for the whole tensor */
  void *destination;          /* optional: an array over the slice, to read it into */
  bool gapless;               /* each chunk is one run of the region, and they ascend by index */
  bool in_order;              /* so too, and one thread visits them in that order */
  uint32_t chunk_elements;    /* unless 0, replaces the usual size; exactly so if `gapless` */
} tfckpt_region;

/* One chunk of a large region, or several small regions whole: request i is of `region + i`. The
 * data is only to be read, and lasts until the visit returns. */
typedef struct tfckpt_batch {
  size_t region;
  uint64_t chunk; /* its index in the region */
  const tfckpt_request *requests;
  size_t count;
  bool continued, unfinished; /* see `divisible`: other parts of the chunk came before, or follow */
} tfckpt_batch;

typedef struct tfckpt_sweep {
  tfckpt_source *source;
  const tfckpt_region *regions; /* fastest in the order in which they are stored */
  size_t count;
  /* Optional. Called from many threads, with `lane->worker` below tfckpt_pass_threads(). */
  tfckpt_status (*visit)(void *context, const tfckpt_batch *batch, tfckpt_lane *lane,
                         tfckpt_error *err);
  /* Optional. Hears of a region that cannot be read, maybe several times, and the sweep goes on
   * with the others. */
  tfckpt_status (*salvage)(void *context, size_t region, const tfckpt_error *cause,
                           tfckpt_error *err);
  void *context;
  bool keep_strings;   /* their bytes stay in the lanes' arenas until the pass ends */
  bool lend_unaligned; /* the visitor takes data at any address */
  /* Threads take neighbouring chunks, so that a cold disk serves one stream. From the page cache
   * that is a few percent slower. */
  bool abreast;
  /* Chunks are sized by a tensor's mean string. With this, one whose strings turn out far longer
   * comes in parts, in order and on one thread. A visitor that reads too must do that first. */
  bool divisible;
} tfckpt_sweep;

tfckpt_status tfckpt_sweep_run(const tfckpt_sweep *sweep, tfckpt_pass *pass, tfckpt_error *err);

/* Before a sweep of small slices of large tensors, in stored order: makes their checks now, which
 * is faster from a cold disk than at the end of the pass (check_ahead.c). */
tfckpt_status tfckpt_sweep_check_ahead(const tfckpt_sweep *sweep, tfckpt_pass *pass,
                                       tfckpt_error *err);

/* The regions that a job has taken on trust since its last probe. It starts as {0}. */
typedef struct tfckpt_claims {
  uint64_t total, largest_weight;
  tfckpt_region largest;
} tfckpt_claims;

/* If the region is very large, reads one element of it. Smaller ones add up in `claims`, if given,
 * until the largest of them is read. A file that only claims to hold so much is found out this way
 * before anything of that size is allocated or planned. */
tfckpt_status tfckpt_sweep_probe(tfckpt_source *source, const tfckpt_region *region,
                                 tfckpt_claims *claims, tfckpt_pass *pass, tfckpt_error *err);

/* How many chunks a region is cut into. The cut depends on nothing else, not even on threads. */
uint64_t tfckpt_sweep_chunks(const tfckpt_source *source, const tfckpt_region *region);

/* About what these elements of a tensor take, with the bytes of strings. */
uint64_t tfckpt_weigh(const tfckpt_tensor *tensor, uint64_t elements);

/* The same for every tensor, whole. */
uint64_t tfckpt_weigh_source(const tfckpt_source *source);

/* Refuses a job that would read more than the source's `read_limit`. Sweeps call it. */
tfckpt_status tfckpt_check_read_limit(const tfckpt_source *source, uint64_t bytes,
                                      tfckpt_error *err);

/* Orders stored slices as they lie. */
static inline int tfckpt_compare_places(const tfckpt_stored_slice *a,
                                        const tfckpt_stored_slice *b) {
  int order = TFCKPT_COMPARE(a->shard, b->shard);
  return order ? order : TFCKPT_COMPARE(a->position, b->position);
}

/* For tfckpt_sort: orders regions as their tensors lie, and those of one tensor by first row. */
int tfckpt_compare_regions(const void *a, const void *b);

#endif
