/* What a part of a job records, so that joining can tell that the parts belong together and finish
 * the checks that they share. It is a protobuf, in a header field that TensorFlow passes over:
 *
 *     1 version (1)   2 index   3 count   4 job   5 kind
 *     6 tally, repeated: 1 id, 2 size, 3 expected crc, 4 crc, 5 cover, 6 the framing's cover,
 *                        7 file, 8 tensor
 *     for an aggregate: 7 min clients   8 max groups   9 wide   10 partial
 *
 * A tally is a tfckpt_crc_share. Its numbers, the expected one too, leave the framing out. */
#ifndef TFCKPT_SOURCE_MANIFEST_H
#define TFCKPT_SOURCE_MANIFEST_H

#include "source/pass.h"

typedef enum tfckpt_part_kind { TFCKPT_PART_OF_TENSORS, TFCKPT_PART_OF_AGGREGATE } tfckpt_part_kind;

typedef struct tfckpt_manifest {
  uint32_t index, count;
  uint64_t job; /* a hash of all that decides the result */
  tfckpt_part_kind kind;
  uint64_t min_clients, max_groups; /* these four say how the join finishes an aggregate */
  bool wide, partial;
} tfckpt_manifest;

void tfckpt_manifest_put(tfckpt_buffer *out, const tfckpt_manifest *manifest);
tfckpt_status tfckpt_manifest_parse(tfckpt_bytes message, tfckpt_manifest *out, tfckpt_error *err);

/* Appends the tallies of the checks that a pass over `source` shares with other processes, and
 * relieves the pass of them. */
void tfckpt_manifest_put_tallies(tfckpt_buffer *out, const tfckpt_source *source,
                                 tfckpt_pass *pass);

/* Hears of a shared check that fails. With NULL in its place, the first one ends the call. */
typedef tfckpt_status (*tfckpt_on_failed_check)(void *context, tfckpt_bytes tensor,
                                                const tfckpt_error *cause, tfckpt_error *err);

/* Adds up the tallies in the messages of all the processes, and makes those checks. */
tfckpt_status tfckpt_manifests_check(const tfckpt_bytes *messages, size_t count,
                                     tfckpt_on_failed_check on_failure, void *context,
                                     tfckpt_error *err);

/* If any of the sources is a part, they must be all the parts of one job, and their shared checks
 * must hold. Sets `out->count` to 0 if none is. */
tfckpt_status tfckpt_parts_check(tfckpt_source *const *sources, size_t count, tfckpt_manifest *out,
                                 tfckpt_error *err);

/* ---- What is behind a source (identity.c) ---- */

/* A hash of the catalogue and of all that its values come from. Returns false if some of that, such
 * as the caller's memory, has no identity, so that equal hashes do not mean equal values. */
bool tfckpt_source_fingerprint(tfckpt_source *source, uint64_t *hash);

/* Whether reading each of its elements once reads each stored byte behind it once. */
bool tfckpt_source_reads_once(const tfckpt_source *source);

/* The number of `leaf` among the sources behind `source`, which is the same in every process. */
size_t tfckpt_source_number(const tfckpt_source *source, const tfckpt_source *leaf);

#endif
