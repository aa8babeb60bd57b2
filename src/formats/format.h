/* A format is one constant table of functions. It knows bytes, and nothing of edits or threads. */
#ifndef TFCKPT_FORMATS_FORMAT_H
#define TFCKPT_FORMATS_FORMAT_H

#include "source/sink.h"
#include "storage/listings.h"
#include "storage/sample.h"

/* One call to open something. */
typedef struct tfckpt_opening {
  tfckpt_store *store; /* NULL when opening memory */
  const char *path;    /* what was asked for, without any secrets in it */
  tfckpt_open_options options;
  tfckpt_file *found; /* what the prefix `found_for` last led to, so as not to fetch it twice */
  const char *found_for;
  tfckpt_listings *listings, own_listings; /* a call that opens many may point to one for all */
  tfckpt_watch watch, *outer_watch;
  tfckpt_arena arena; /* freed when the call returns */
} tfckpt_opening;

/* Hands on a failure or, if salvaging can go on without what failed, records it as damage. */
tfckpt_status tfckpt_opening_tolerate(const tfckpt_opening *opening, tfckpt_source *source,
                                      const tfckpt_error *cause, tfckpt_error *err);

typedef struct tfckpt_format_ops {
  tfckpt_format format;
  const char *suffix;       /* that chooses it for a target; may be NULL */
  const char *index_suffix; /* a path P means P plus this, if that exists; may be NULL */

  /* Whether the file is of this format, though perhaps damaged. It may read more of it. */
  bool (*probe)(const tfckpt_sample *sample);
  /* Retains the file if it needs it. The message of a failure names the file at fault. */
  tfckpt_status (*open)(tfckpt_opening *opening, tfckpt_file *file, tfckpt_source **out,
                        tfckpt_error *err);
  /* Optional, for a format that a folder can be of. Leaves `*out` NULL if this one is not. */
  tfckpt_status (*open_folder)(tfckpt_opening *opening, const char *folder,
                               const tfckpt_listing *listing, tfckpt_source **out,
                               tfckpt_error *err);

  /* NULL for a format that is only read. */
  tfckpt_status (*write)(tfckpt_sink *sink, tfckpt_error *err);
  bool holds_slices; /* and so holes; otherwise only complete tensors reach `write` */
  bool holds_tables; /* otherwise each reaches it as NAME-keys and NAME-values */
  bool has_shards;   /* otherwise the shard options are refused */
  /* The two that the layout option may name, in any letter case; NULL if it is refused. */
  const char *layouts[2];
  /* Optional. Why the format cannot hold this tensor, in words that follow "cannot hold", with what
   * would help; or NULL if it can. Equal reasons must be the same pointer. */
  const char *(*refuses)(const tfckpt_source *source, const tfckpt_tensor *tensor);
  /* Optional. Stands in for `refuses` when the options name a layout. */
  const char *(*refuses_in_layout)(const char *layout, const tfckpt_tensor *tensor);
  /* Optional. The role that a file in the folder has in a checkpoint of this format named `target`,
   * apart from the file of that very name. */
  tfckpt_role (*role_of)(const char *target, const char *name);
  /* Set by a format whose checkpoint is a folder. Gives the folder that a target means, and refuses
   * one that exists unless it may be replaced, with all that it holds. */
  tfckpt_status (*choose_folder)(const tfckpt_source *source, const tfckpt_write_options *options,
                                 const char **path, tfckpt_arena *arena, tfckpt_error *err);
} tfckpt_format_ops;

/* ---- registry.c ---- */

/* In the order in which they are probed, ending with NULL. */
extern const tfckpt_format_ops *const tfckpt_formats[];

/* NULL if there is none. */
const tfckpt_format_ops *tfckpt_format_ops_of(tfckpt_format format);
const tfckpt_format_ops *tfckpt_format_probe(const tfckpt_sample *sample);

/* The format that a file's content shows, or NULL. No message names the file. */
tfckpt_status tfckpt_format_of(tfckpt_file *file, const tfckpt_format_ops **out, tfckpt_error *err);

/* The length of the prefix, if the path is that of the format's index; otherwise its own. */
size_t tfckpt_without_index_suffix(const tfckpt_format_ops *format, const char *path);

/* The format to write `path` in: the one given, or else the one that its suffix stands for. */
tfckpt_status tfckpt_format_for_target(const char *path, tfckpt_format format,
                                       const tfckpt_format_ops **out, tfckpt_error *err);

/* Opens a file in the format that its content shows, or says what else it is. */
tfckpt_status tfckpt_open_file(tfckpt_opening *opening, tfckpt_file *file, tfckpt_source **out,
                               tfckpt_error *err);

#endif
