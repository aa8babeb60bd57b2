/* One process's share of a job, and what the processes tell each other. */
#ifndef TFCKPT_JOBS_SHARE_H
#define TFCKPT_JOBS_SHARE_H

#include "source/manifest.h"
#include "source/sink.h"
#include "tfckpt/parts.h"

tfckpt_status tfckpt_part_check(const tfckpt_part *part, tfckpt_error *err);

/* Which process the byte at `at` of `total` falls to. */
uint32_t tfckpt_part_owner(const tfckpt_part *part, uint64_t at, uint64_t total);

/* Lists this process's stored slices, in the order in which they lie. A large one that straddles
 * two shares is cut by rows, if `may_cut`, which may be NULL, allows. */
tfckpt_status tfckpt_share_list(const tfckpt_source *source, const tfckpt_part *part,
                                bool (*may_cut)(const tfckpt_tensor *tensor), tfckpt_arena *arena,
                                tfckpt_units *out, tfckpt_error *err);

/* Tells the others how this process fared, and gives them `message`. If any failed, fails as the
 * first of them did; otherwise sets `*all`, which may be NULL, to the messages, in `arena`. */
tfckpt_status tfckpt_part_exchange(const tfckpt_part *part, tfckpt_status status,
                                   tfckpt_bytes message, tfckpt_arena *arena, tfckpt_bytes **all,
                                   tfckpt_error *err);

/* ---- write_part.c ---- */

/* tfckpt_write, for options that have a part. */
tfckpt_status tfckpt_write_part(tfckpt_source *source, const char *path,
                                const tfckpt_write_options *options, tfckpt_error *err);

/* A job that is done in parts. */
typedef struct tfckpt_part_job {
  tfckpt_manifest manifest; /* its `job` and `kind` */
  bool identified;          /* a part with the same `job` has the same values, and can be kept */
  bool shares_checks;       /* see tfckpt_source_reads_once */
  /* Gives what this process is to write. Not called if it has done so before. */
  tfckpt_status (*make)(void *context, tfckpt_source **out, tfckpt_error *err);
  void *context;
} tfckpt_part_job;

/* Writes this process's part and, if the processes can talk, has the first one join them. */
tfckpt_status tfckpt_part_job_run(const tfckpt_part_job *job, const char *path,
                                  const tfckpt_write_options *options, tfckpt_error *err);

#endif
