/* Statistics, differences and averages. Each streams its sources once, and gives the same result on
 * any number of threads.
 *
 * The rows of a *table* have keys and no set order, so they are matched by key. A table is an
 * embedding table, or a hash table: NAME-keys, of int32, int64 or strings, and NAME-values, with as
 * many rows. The two forms of one table are alike, and a DenseHashTable's unused buckets are
 * ignored. Matching holds a table's keys in memory, and keeps 4 bytes for each row out of order. */
#ifndef TFCKPT_COMPARE_H
#define TFCKPT_COMPARE_H

#include "source.h"

/* ---- Statistics ---- */

/* Complex numbers count as their magnitudes, and strings and variants as their lengths. */
typedef struct tfckpt_tensor_stats {
  const tfckpt_tensor *tensor;
  uint64_t count; /* of the values read: not holes, and none of an unreadable dtype */
  uint64_t zeros, nans, infinities;
  /* Of the finite values; NaN if there are none. `std` is the population's, as in NumPy. */
  double min, max, mean, std;
  /* For integers and bools, `min` and `max` exactly. Those of uint64 keep their bits. */
  int64_t integer_min, integer_max;
  /* Bin i counts the finite values from `bin_start + i * bin_width` up to the next bin. There are
   * at most 64. The width is a power of two, and at least 1 for integers. */
  const uint64_t *bins;
  size_t bin_count;
  double bin_start, bin_width;
} tfckpt_tensor_stats;

/* It retains the source. */
typedef struct tfckpt_statistics {
  tfckpt_source *source;
  const tfckpt_tensor_stats *tensors; /* in catalogue order */
  size_t count;
} tfckpt_statistics;

TFCKPT_API tfckpt_status tfckpt_stats(tfckpt_source *source, const tfckpt_run *run,
                                      tfckpt_statistics **out, tfckpt_error *err);
TFCKPT_API void tfckpt_statistics_free(tfckpt_statistics *statistics);

/* Writes one self-contained HTML page, with a sortable table and histograms. */
TFCKPT_API tfckpt_status tfckpt_statistics_write_html(const tfckpt_statistics *statistics,
                                                      const char *path, bool overwrite,
                                                      tfckpt_error *err);

/* ---- Differences ---- */

/* Two numbers agree if |a - b| <= atol + rtol * |b|. NaN agrees with NaN, and 0 with -0. */
typedef struct tfckpt_diff_options {
  double rtol, atol;
  const tfckpt_selection *selection; /* each pattern must match in at least one source */
  const tfckpt_run *run;
  void *reserved[4];
} tfckpt_diff_options;

/* A difference, and the first element of A where it is found. With no `at`, there was none. */
typedef struct tfckpt_peak {
  double value;
  const int64_t *at; /* an index for each dimension */
} tfckpt_peak;

typedef struct tfckpt_difference {
  const tfckpt_tensor *a, *b; /* a table in `b` has the form and rows of that in `a` */
  /* The first that applies: "shape", "dtype", "keys" (of a table), "slices" (their holes are not
   * the same), "unreadable" (their dtype has no values to compare) or "values". */
  const char *reason;
  /* Values are compared wherever they can be, even across dtypes. */
  uint64_t compared, differing;
  const int64_t *first_at;      /* the first element that differs; NULL if none does */
  tfckpt_peak max_abs;          /* of |a - b|, over pairs of finite numbers */
  tfckpt_peak max_rel;          /* of |a - b| / |b|, likewise, where b is not zero */
  uint64_t integer_max_abs;     /* between integers, `max_abs.value` exactly; otherwise 0 */
  uint64_t new_nans, gone_nans; /* where B has one and A does not, and the reverse */
  uint64_t new_infinities, gone_infinities;
  uint64_t keys_only_in_a, keys_only_in_b;
} tfckpt_difference;

/* Each list is in the order of names. It retains the sources. */
typedef struct tfckpt_comparison {
  const tfckpt_tensor *const *only_in_a, *const *only_in_b;
  size_t only_in_a_count, only_in_b_count;
  const tfckpt_difference *different;
  size_t different_count;
  size_t equal_count; /* tensors whose values are all the same */
  size_t close_count; /* tensors whose values agree thanks to the tolerances */
} tfckpt_comparison;

/* Compares the values themselves, whatever the formats, slices and checksums. */
TFCKPT_API tfckpt_status tfckpt_diff(tfckpt_source *a, tfckpt_source *b,
                                     const tfckpt_diff_options *options, tfckpt_comparison **out,
                                     tfckpt_error *err);
TFCKPT_API void tfckpt_comparison_free(tfckpt_comparison *comparison);

/* ---- Averages ---- */

typedef struct tfckpt_average_options {
  /* One for each source, none negative; only their ratios matter. With none, all count alike. */
  const double *weights;
  size_t weight_count;
  const tfckpt_run *run;
  void *reserved[4];
} tfckpt_average_options;

/* A view of the mean of sources that agree in names, shapes, dtypes and the keys of tables. Floats
 * and complex numbers are summed in float64, in the order given, and rounded once to their own
 * dtype. All other tensors, the slices and the object graph are those of the last source. */
TFCKPT_API tfckpt_status tfckpt_average(tfckpt_source *const *sources, size_t count,
                                        const tfckpt_average_options *options, tfckpt_source **out,
                                        tfckpt_error *err);

/* Opens the inputs of an average. Paths that lead to one checkpoint, such as its files, are one
 * input, in the place of the last; a path that is repeated to the letter counts each time. Close
 * each of `*out`, then free it with tfckpt_free. */
TFCKPT_API tfckpt_status tfckpt_open_for_average(const char *const *paths, size_t path_count,
                                                 const tfckpt_open_options *options,
                                                 tfckpt_source ***out, size_t *count,
                                                 tfckpt_error *err);

/* The newest `count` of tfckpt_list_checkpoints, oldest first; an error if there are fewer. Free
 * `*paths` with tfckpt_free. */
TFCKPT_API tfckpt_status tfckpt_last_checkpoints(const char *folder, size_t count,
                                                 const tfckpt_open_options *options, char ***paths,
                                                 tfckpt_error *err);

#endif
