/* Dtypes, slices, and sets of slices. */
#ifndef TFCKPT_TENSOR_H
#define TFCKPT_TENSOR_H

#include "base.h"

/* ---- Dtypes ---- */

/* The numbers are TensorFlow's. A file may hold one that is not listed: such a tensor can be
 * listed but not read. In memory, an element of a string or variant tensor is a tfckpt_bytes, a
 * quantized type is a plain integer, and a type narrower than a byte takes the low bits of one. */
typedef enum tfckpt_dtype {
  TFCKPT_FLOAT32 = 1,
  TFCKPT_FLOAT64 = 2,
  TFCKPT_INT32 = 3,
  TFCKPT_UINT8 = 4,
  TFCKPT_INT16 = 5,
  TFCKPT_INT8 = 6,
  TFCKPT_STRING = 7,
  TFCKPT_COMPLEX64 = 8,
  TFCKPT_INT64 = 9,
  TFCKPT_BOOL = 10,
  TFCKPT_QINT8 = 11,
  TFCKPT_QUINT8 = 12,
  TFCKPT_QINT32 = 13,
  TFCKPT_BFLOAT16 = 14,
  TFCKPT_QINT16 = 15,
  TFCKPT_QUINT16 = 16,
  TFCKPT_UINT16 = 17,
  TFCKPT_COMPLEX128 = 18,
  TFCKPT_FLOAT16 = 19,
  TFCKPT_RESOURCE = 20, /* has a name, but no values */
  TFCKPT_VARIANT = 21,  /* each element is a serialized VariantTensorDataProto, kept opaque */
  TFCKPT_UINT32 = 22,
  TFCKPT_UINT64 = 23,
  TFCKPT_FLOAT8_E5M2 = 24,
  TFCKPT_FLOAT8_E4M3FN = 25,
  TFCKPT_FLOAT8_E4M3FNUZ = 26,
  TFCKPT_FLOAT8_E4M3B11FNUZ = 27,
  TFCKPT_FLOAT8_E5M2FNUZ = 28,
  TFCKPT_INT4 = 29,
  TFCKPT_UINT4 = 30,
  TFCKPT_INT2 = 31,
  TFCKPT_UINT2 = 32,
  TFCKPT_FLOAT4_E2M1FN = 33,
  TFCKPT_DTYPE_MAX = INT32_MAX /* makes room for whatever number a file holds */
} tfckpt_dtype;

typedef enum tfckpt_kind {
  TFCKPT_KIND_UNREADABLE = 0,
  TFCKPT_KIND_BOOL,
  TFCKPT_KIND_SIGNED,
  TFCKPT_KIND_UNSIGNED,
  TFCKPT_KIND_FLOAT,
  TFCKPT_KIND_COMPLEX,
  TFCKPT_KIND_BYTES /* strings and variants */
} tfckpt_kind;

typedef struct tfckpt_dtype_info {
  const char *name;      /* as in TensorFlow's Python: "float32" */
  const char *enum_name; /* as in its protobufs: "DT_FLOAT" */
  tfckpt_kind kind;
  uint8_t size; /* bytes that an element takes in memory */
  uint8_t bits; /* how many of their bits carry the value */
  bool quantized;
  bool tf_assembles; /* TensorFlow can join V2 slices of this type */
} tfckpt_dtype_info;

/* Never NULL: a number that is not listed gives the name "unknown" and the size 0. */
TFCKPT_API const tfckpt_dtype_info *tfckpt_dtype_describe(tfckpt_dtype dtype);

/* Takes either name in any letter case, and the usual short ones: "bf16", "f32", "half". */
TFCKPT_API tfckpt_status tfckpt_dtype_parse(const char *name, tfckpt_dtype *out, tfckpt_error *err);

/* ---- Slices ----
 *
 * A slice is one extent for each dimension of a tensor. Where a call takes a slice, NULL is the
 * whole tensor. Where it gives one, pass an array of TFCKPT_MAX_RANK. */

#define TFCKPT_MAX_RANK 254
#define TFCKPT_WHOLE (-1)

/* `{0, TFCKPT_WHOLE}` is the whole dimension, TensorFlow's "-". It covers what `{0, size}` covers,
 * but files store the two differently, so the spelling is kept. */
typedef struct tfckpt_extent {
  int64_t start, length;
} tfckpt_extent;

/* Parses TensorFlow's text form, such as "0,2:-": for each dimension, "start,length" or "-". */
TFCKPT_API tfckpt_status tfckpt_slice_parse(const char *text, size_t *rank, tfckpt_extent *slice,
                                            tfckpt_error *err);

/* Parses a slice of a tensor of known shape, and checks that it fits. Takes TensorFlow's form, or
 * NumPy's in brackets: "[0:2, :]", "[-1]", "[..., 3:]". An index keeps its dimension. */
TFCKPT_API tfckpt_status tfckpt_slice_parse_within(const char *text, size_t rank,
                                                   const int64_t *shape, tfckpt_extent *slice,
                                                   tfckpt_error *err);

/* Parses a shape-and-slice spec: the full shape, then the slice, as in "4 1 0,2:0,1". The empty
 * spec, which stands for a whole tensor of any shape, gives rank 0. */
TFCKPT_API tfckpt_status tfckpt_spec_parse(const char *text, size_t *rank, int64_t *shape,
                                           tfckpt_extent *slice, tfckpt_error *err);

/* Room for any text that the three calls below print. Like snprintf, they cut the text to fit
 * `size` and return its full length. A shape prints as "[4, 5]". */
#define TFCKPT_SLICE_TEXT_SIZE (TFCKPT_MAX_RANK * 64)
TFCKPT_API size_t tfckpt_slice_print(size_t rank, const tfckpt_extent *slice, char *out,
                                     size_t size);
TFCKPT_API size_t tfckpt_spec_print(size_t rank, const int64_t *shape, const tfckpt_extent *slice,
                                    char *out, size_t size);
TFCKPT_API size_t tfckpt_shape_print(size_t rank, const int64_t *shape, char *out, size_t size);

/* Checks that `slice` lies inside `shape`, and gives it with every length spelled out. */
TFCKPT_API tfckpt_status tfckpt_slice_resolve(size_t rank, const int64_t *shape,
                                              const tfckpt_extent *slice, tfckpt_extent *out,
                                              tfckpt_error *err);

/* Says whether two slices share an element, and if so sets `out` to what they share. */
TFCKPT_API bool tfckpt_slice_intersect(size_t rank, const tfckpt_extent *a, const tfckpt_extent *b,
                                       tfckpt_extent *out);

/* `from` and `to` hold two slices of one tensor. Copies the elements that they share. */
TFCKPT_API tfckpt_status tfckpt_slice_copy(tfckpt_dtype dtype, size_t rank, const int64_t *shape,
                                           const tfckpt_extent *from_slice, const void *from,
                                           const tfckpt_extent *to_slice, void *to,
                                           tfckpt_error *err);

/* ---- Slice sets ----
 *
 * The slices of one tensor, none overlapping, indexed so that adding or finding one among n takes
 * time that grows with log n. Many threads may query a set that none is adding to. */

typedef struct tfckpt_slice_set tfckpt_slice_set;

/* A slice as it was registered. The set owns what it points to. */
typedef struct tfckpt_tagged_slice {
  const tfckpt_extent *slice;
  const char *tag;
} tfckpt_tagged_slice;

TFCKPT_API tfckpt_status tfckpt_slice_set_new(tfckpt_dtype dtype, size_t rank, const int64_t *shape,
                                              tfckpt_slice_set **out, tfckpt_error *err);
TFCKPT_API void tfckpt_slice_set_free(tfckpt_slice_set *set);

/* Adds a slice with a copy of its tag and of its elements; either may be NULL. A slice that
 * overlaps an earlier one is refused, and the set stays as it was. */
TFCKPT_API tfckpt_status tfckpt_slice_set_register(tfckpt_slice_set *set,
                                                   const tfckpt_extent *slice, const char *tag,
                                                   const void *data, tfckpt_error *err);

/* Copies the elements of `slice` to `out`; strings point into the set. Fails with
 * TFCKPT_INCOMPLETE, leaving `out` untouched, unless slices with data cover all of it. */
TFCKPT_API tfckpt_status tfckpt_slice_set_query(const tfckpt_slice_set *set,
                                                const tfckpt_extent *slice, void *out,
                                                tfckpt_error *err);

/* Lists the slices that `slice` needs, in the order registered; free `*out` with tfckpt_free.
 * Fails with TFCKPT_INCOMPLETE and no results unless they cover all of it. */
TFCKPT_API tfckpt_status tfckpt_slice_set_query_meta(const tfckpt_slice_set *set,
                                                     const tfckpt_extent *slice,
                                                     tfckpt_tagged_slice **out, size_t *count,
                                                     tfckpt_error *err);

#endif
