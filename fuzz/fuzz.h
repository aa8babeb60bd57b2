/* What the fuzz targets share. */
#ifndef TFCKPT_FUZZ_H
#define TFCKPT_FUZZ_H

#include <stdlib.h>

#include "base/bytes.h"
#include "tfckpt.h"

/* ---- Inputs (input.c) ----
 *
 * An input is a byte of switches, a byte that picks among jobs, a text, and a folder of files:
 *
 *     SWITCHES CHOICE TEXT "\n==> " NAME "\n" CONTENTS "\n==> " NAME "\n" CONTENTS ...
 *
 * For most targets the text is the path to open. */

#define SEPARATOR "\n==> "
enum { MAX_FILES = 32 };

typedef struct fuzz_file {
  char *name;
  tfckpt_bytes contents; /* an allocation of exactly that size, so that overruns are seen */
} fuzz_file;

typedef struct fuzz_input {
  char *text;
  fuzz_file files[MAX_FILES];
  size_t file_count;
  unsigned choice;
  bool in_memory;           /* give the library the contents, rather than a path */
  tfckpt_open_options open; /* its storage serves the files, and nothing else */
  tfckpt_storage storage;
} fuzz_input;

/* False, with nothing to free, if it is too short to be one. */
bool input_parse(tfckpt_bytes bytes, fuzz_input *out);
void input_free(fuzz_input *input);

/* ---- Checks (exercise.c) ---- */

extern const tfckpt_run RUN;
extern tfckpt_error fuzz_error;
#define ERR (&fuzz_error)

__attribute__((noreturn)) void report_finding(const char *file, int line, const char *claim);
#define REQUIRE(claim) ((claim) ? (void)0 : report_finding(__FILE__, __LINE__, #claim))

/* Whether a call succeeded. One that did not must have said why, and not for lack of memory. */
bool succeeds(tfckpt_status status);

/* Whether reading all of it takes only milliseconds. */
bool is_small(const tfckpt_source *source);
/* Whether verifying it finds no damage. */
bool is_sound(tfckpt_source *source);
/* Checks its catalogue, and loads a little of its first tensors. */
void read_parts(tfckpt_source *source);

/* The low three bits of `choice` pick a format, and the high four an edit or none (convert.c). */
void convert(tfckpt_source *source, unsigned choice);

/* Reads a source in every way, converts it as `choice` says, and closes it. */
void exercise(tfckpt_source *source, unsigned choice);

/* ---- Targets ---- */

void fuzz_table(const fuzz_input *input);
void fuzz_checkpoint(const fuzz_input *input);
void fuzz_bundle(const fuzz_input *input);
void fuzz_elasticdl(const fuzz_input *input);
void fuzz_object_graph(const fuzz_input *input);
void fuzz_aggregate(const fuzz_input *input);
void fuzz_state_file(const fuzz_input *input);
void fuzz_slice_text(const fuzz_input *input);
void fuzz_freeze(const fuzz_input *input);
void fuzz_sparsify(const fuzz_input *input);

#endif
