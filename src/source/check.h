/* Making the checks of stored pieces, from shares that the reads of a pass gather in any order. */
#ifndef TFCKPT_SOURCE_CHECK_H
#define TFCKPT_SOURCE_CHECK_H

#include "source/stored.h"

/* What a pass has gathered so far for one check. */
typedef struct tfckpt_tally {
  tfckpt_check *check;
  tfckpt_crc_share share;
  tfckpt_cursor first_visit; /* says whose it is */
  bool handed_on;            /* to whoever joins the parts of the job */
} tfckpt_tally;

/* Records that the piece was read, and adds a share. Fails if its check fails now or did before. */
tfckpt_status tfckpt_check_contribute(const tfckpt_cursor *cursor, tfckpt_crc_share share,
                                      tfckpt_error *err);

/* Streams every extent of the pass that its reads did not cover exactly once. */
tfckpt_status tfckpt_checks_finish(tfckpt_pass *pass, tfckpt_error *err);

/* Fails with the likeliest cause of a checksum that does not match (diagnose.c). */
tfckpt_status tfckpt_check_fail(const tfckpt_cursor *cursor, tfckpt_error *err);

/* Puts the file and the tensor before the message of a failure. */
#define tfckpt_piece_context(err, status, cursor)                             \
  tfckpt_context(err, status, "%s: tensor '%s'",                              \
                 (cursor)->stored->shards.items[(cursor)->piece->shard].path, \
                 (cursor)->tensor->name)

#endif
