/* Every job of the library, on inputs of any size, for tests that run each under some hardship. */
#ifndef TFCKPT_TESTS_WORKLOADS_H
#define TFCKPT_TESTS_WORKLOADS_H

#include "support.h"

typedef struct attempt {
  tfckpt_run run;
  uint64_t digest; /* of all that the job gave back */
  tfckpt_error err;
} attempt;

/* Reads from the folder "in", and may write to "out". */
typedef struct workload {
  const char *name;
  tfckpt_status (*job)(const struct workload *self, attempt *now);
  const char *from, *to;
  tfckpt_write_options write;
  const char *const *edits; /* a name and an argument for each, then NULL */
  bool map, salvage;
  void (*prepare)(const struct workload *self); /* optional: fills "out" first */
} workload;

/* Ends with one that has no name. */
extern const workload workloads[];

/* Makes the folder "in", whose largest tensors have this many rows of ROW_WIDTH floats. */
enum { ROW_WIDTH = 16 };
void make_inputs(int64_t rows);

/* Makes "out" as the workload expects to find it. */
void reset_output(const workload *work);

/* Of the name and contents of everything in "out". */
uint64_t digest_output(void);

void digest_bytes(attempt *now, const void *data, size_t size);
tfckpt_status digest_source(attempt *now, tfckpt_source *source);

#endif
