/* Editing: a list of edits turns a source into a view, which is then written or read.
 *
 * Every edit matches the source's names, except that renames come last and chain in the order
 * given. An edit that matches nothing, and two tensors ending with one name, are errors. A TF2
 * object graph is rewritten to match, and an edit that it cannot express is refused. */
#ifndef TFCKPT_EDIT_H
#define TFCKPT_EDIT_H

#include "source.h"

/* An edit has the name of the command's option, without the dashes, and takes the same text. */
typedef struct tfckpt_edit_kind {
  const char *name;     /* "cast" */
  const char *argument; /* "[RE=]DTYPE"; NULL if it takes none */
  const char *help;
} tfckpt_edit_kind;

TFCKPT_API const tfckpt_edit_kind *tfckpt_edit_kinds(size_t *count);

typedef struct tfckpt_edits tfckpt_edits;

TFCKPT_API tfckpt_status tfckpt_edits_new(tfckpt_edits **out, tfckpt_error *err);
TFCKPT_API void tfckpt_edits_free(tfckpt_edits *edits);

/* Parses and appends one edit, such as ("rename", "^model/=") or ("drop-optimizer", NULL). */
TFCKPT_API tfckpt_status tfckpt_edits_add(tfckpt_edits *edits, const char *name,
                                          const char *argument, tfckpt_error *err);

/* Whether the source should be opened with `salvage`. */
TFCKPT_API bool tfckpt_edits_salvage(const tfckpt_edits *edits);

/* The edited view. `target` is the format that it will be written in, which some edits depend on,
 * or TFCKPT_FORMAT_AUTO if it will only be read. `edits` may be NULL, and may be freed at once. */
TFCKPT_API tfckpt_status tfckpt_edit(tfckpt_source *source, const tfckpt_edits *edits,
                                     tfckpt_format target, const tfckpt_run *run,
                                     tfckpt_source **out, tfckpt_error *err);

/* What becomes of one tensor. */
typedef struct tfckpt_change {
  const tfckpt_tensor *from;
  const tfckpt_tensor *to; /* in the view; NULL if it is dropped */
  const char *how; /* "transposed, cast, renamed", or why it is dropped; "" if it is only copied */
} tfckpt_change;

/* The same, and unless `plan` is NULL one change for each tensor, in the order of `from`. They last
 * as long as `*out`. */
TFCKPT_API tfckpt_status tfckpt_edit_with_plan(tfckpt_source *source, const tfckpt_edits *edits,
                                               tfckpt_format target, const tfckpt_run *run,
                                               tfckpt_source **out, const tfckpt_change **plan,
                                               size_t *count, tfckpt_error *err);

/* ---- Telling weights from optimizer state ---- */

typedef enum tfckpt_purpose {
  TFCKPT_WEIGHT = 0,      /* or anything else that is not known to be one of the others */
  TFCKPT_OPTIMIZER_STATE, /* what "drop-optimizer" drops */
  TFCKPT_OBJECT_GRAPH     /* a TF2 checkpoint's description of itself */
} tfckpt_purpose;

/* Sets `purposes[i]` for each tensor. Of tensor data it reads only a TF2 object graph. If that
 * cannot be read it goes by names, which may take optimizer state for a weight. It may also read
 * the .meta file beside a TF1 checkpoint. */
TFCKPT_API tfckpt_status tfckpt_classify(tfckpt_source *source, tfckpt_purpose *purposes,
                                         tfckpt_error *err);

#endif
