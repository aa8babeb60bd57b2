/* The two ends of a file, by which formats recognise it and errors say what else it is. */
#ifndef TFCKPT_STORAGE_SAMPLE_H
#define TFCKPT_STORAGE_SAMPLE_H

#include "storage/file.h"

typedef struct tfckpt_sample {
  tfckpt_file *file;
  tfckpt_bytes head, tail; /* the first and last bytes; in a short file, they overlap */
  char head_bytes[1024], tail_bytes[64];
  tfckpt_error *failure, failure_room; /* why a probe could not read more, if one could not */
} tfckpt_sample;

tfckpt_status tfckpt_sample_take(tfckpt_file *file, tfckpt_sample *sample, tfckpt_error *err);

/* A probe that reads more of the file passes the result through here, so that a failure of the
 * system is not taken for a file of another kind. Returns whether the read succeeded. */
bool tfckpt_sample_witness(const tfckpt_sample *sample, tfckpt_status status,
                           const tfckpt_error *cause);

/* After probing: fails if the answer cannot be trusted. */
static inline tfckpt_status tfckpt_sample_check(const tfckpt_sample *sample, tfckpt_error *err) {
  return sample->failure->code ? tfckpt_error_copy(err, sample->failure) : TFCKPT_OK;
}

bool tfckpt_sample_is_html(const tfckpt_sample *sample);

/* If the file is plainly something other than a checkpoint, says what, in words that follow "it
 * is"; otherwise NULL. */
const char *tfckpt_sample_foreign_kind(const tfckpt_sample *sample);

/* The same, for only what a failed download leaves in a file's place. */
const char *tfckpt_sample_stand_in_kind(const tfckpt_sample *sample);

#endif
