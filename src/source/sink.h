/* What a format writes through. The format lays out its files and writes their framing; the sink
 * moves the tensor data, encodes it and checksums it, in any order and on all cores. */
#ifndef TFCKPT_SOURCE_SINK_H
#define TFCKPT_SOURCE_SINK_H

#include "base/crc.h"
#include "source/sweep.h"
#include "storage/publish.h"
#include "tfckpt/write.h"

typedef struct tfckpt_sink {
  tfckpt_source *source;
  tfckpt_write_options options; /* with the format decided */
  tfckpt_pass *pass;
  tfckpt_arena arena;              /* lasts to the end of the job */
  const char *name;                /* the last part of the target's path; "" for memory */
  tfckpt_publication *publication; /* NULL when writing to memory */
  tfckpt_output memory;
  /* Set for a part of a job. Called once the data is written. */
  void (*put_manifest)(struct tfckpt_sink *sink, tfckpt_buffer *out);
} tfckpt_sink;

/* Adds a file of a known size to the target's folder. Memory takes only one. */
tfckpt_status tfckpt_sink_create(tfckpt_sink *sink, const char *name, tfckpt_role role,
                                 uint64_t size, tfckpt_output **out, tfckpt_error *err);

/* The same, for a file whose contents are at hand. */
tfckpt_status tfckpt_sink_create_with(tfckpt_sink *sink, const char *name, tfckpt_role role,
                                      tfckpt_bytes contents, tfckpt_error *err);

/* Whether something of that name is in the target's folder now. */
bool tfckpt_sink_finds(tfckpt_sink *sink, const char *name);

/* ---- Planning (units.c) ---- */

/* What a format stores in one piece: a tensor, or one slice of it. */
typedef struct tfckpt_unit {
  const tfckpt_tensor *tensor;
  tfckpt_stored_slice slice; /* with its place in the source, until shards are assigned */
  uint64_t elements;
  uint64_t size;   /* an estimate, until the format sets it */
  size_t sequence; /* its rank in the catalogue's order of tensors and their slices */
  uint64_t offset; /* the rest is the format's */
  uint32_t crc;
} tfckpt_unit;

typedef TFCKPT_VECTOR(tfckpt_unit) tfckpt_units;

/* Lists each stored slice, or each tensor whole, in the catalogue's order. */
tfckpt_status tfckpt_units_list(const tfckpt_source *source, bool whole, tfckpt_units *out,
                                tfckpt_error *err);

/* Replaces each unit that has more elements than `most` allows it with runs of rows that do not. */
tfckpt_status tfckpt_units_cut(tfckpt_sink *sink, tfckpt_units *units,
                               uint64_t (*most)(const tfckpt_sink *sink, const tfckpt_unit *unit),
                               tfckpt_error *err);

/* Sorts them as they lie in the source, or back as they were listed. */
void tfckpt_units_sort_by_place(tfckpt_units *units);
void tfckpt_units_sort_by_sequence(tfckpt_units *units);

/* Deals the units, in the order they are in, to the shards that the options ask for; with no such
 * option, to one or, if `keep`, as in the source. Returns the number of shards. */
uint32_t tfckpt_units_assign_shards(const tfckpt_sink *sink, tfckpt_units *units, bool keep);

/* ---- Moving data (payload.c) ---- */

/* For data that is not stored as a plain array. */
typedef struct tfckpt_encoder {
  uint64_t (*measure)(tfckpt_dtype dtype, const void *elements, uint64_t count);
  /* Returns what it wrote. `out` has `overhead` bytes an element, and room for strings' bytes. */
  size_t (*encode)(tfckpt_dtype dtype, const void *elements, uint64_t count, uint8_t *out);
  size_t overhead;
} tfckpt_encoder;

/* A varint for each number; for each string's length; and the strings' bytes alone (encoders.c). */
extern const tfckpt_encoder tfckpt_varint_encoder, tfckpt_string_length_encoder,
    tfckpt_string_bytes_encoder;

/* A TensorProto's `string_val` field for each string. */
extern const tfckpt_encoder tfckpt_string_list_encoder;

/* Where in its payload a chunk's encoding ends, and how far it was written. */
typedef struct tfckpt_chunk_place {
  uint64_t end, reached;
} tfckpt_chunk_place;

typedef struct tfckpt_band tfckpt_band; /* see bands.h */

/* One range of an output. */
typedef struct tfckpt_payload {
  const tfckpt_tensor *tensor;
  const tfckpt_extent *slice;    /* NULL for the whole tensor */
  const tfckpt_encoder *encoder; /* NULL for a plain array */
  uint64_t size;                 /* set by measuring */
  tfckpt_chunk_place *chunks;    /* likewise; the sink's own */
  const tfckpt_band *band;       /* likewise, or NULL */
  tfckpt_output *output;         /* NULL to get only the checksum */
  uint64_t offset;
  tfckpt_bytes lead;    /* framing to write just before it, in the same call if they are small */
  _Atomic uint32_t crc; /* set by putting */
} tfckpt_payload;

/* Such neighbours in a list share one read. */
static inline bool tfckpt_payloads_share_slice(const tfckpt_payload *a, const tfckpt_payload *b) {
  return a->tensor == b->tensor && a->slice == b->slice && a->encoder && b->encoder;
}

/* Sets each payload's size. Only those with an encoder cost a read. */
tfckpt_status tfckpt_sink_measure(tfckpt_sink *sink, tfckpt_payload *payloads, size_t count,
                                  tfckpt_error *err);

/* Writes payloads that were measured and then given their places; fastest in the source's order. */
tfckpt_status tfckpt_sink_put(tfckpt_sink *sink, tfckpt_payload *payloads, size_t count,
                              tfckpt_crc_kind checksum, tfckpt_error *err);

/* Before any disk is reserved for whole units: their tensors must be as large as they claim.
 * Strings are left out, since measuring them reads them. */
tfckpt_status tfckpt_units_probe(const tfckpt_units *units, tfckpt_sink *sink, tfckpt_error *err);

#endif
