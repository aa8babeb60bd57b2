/* Finding the checkpoint that a path means. Paths that these give are in the opening's arena. */
#ifndef TFCKPT_FORMATS_LOCATE_H
#define TFCKPT_FORMATS_LOCATE_H

#include "formats/format.h"

/* Call tfckpt_opening_end whatever the result. `options` may be NULL. */
tfckpt_status tfckpt_opening_begin(tfckpt_opening *opening, const char *path,
                                   const tfckpt_open_options *options, tfckpt_error *err);
void tfckpt_opening_end(tfckpt_opening *opening);

/* As tfckpt_open, without listing again a folder that is in `shared`. */
tfckpt_status tfckpt_open_one_of_many(const char *path, const tfckpt_open_options *options,
                                      tfckpt_listings *shared, tfckpt_source **out,
                                      tfckpt_error *err);

/* ---- prefix.c ---- */

typedef TFCKPT_VECTOR(const char *) tfckpt_paths;

/* Opens the file of this name, or the index that it is the prefix of; else leaves `*out` NULL. */
tfckpt_status tfckpt_find_literal(tfckpt_opening *opening, const char *prefix, tfckpt_file **out,
                                  tfckpt_error *err);

/* Whether a checkpoint goes by this name, prefix or pattern. */
tfckpt_status tfckpt_prefix_exists(tfckpt_opening *opening, const char *prefix, bool *exists,
                                   tfckpt_error *err);

/* Opens what matches a pattern, or the V1 shards of this stem; else leaves `*out` NULL. */
tfckpt_status tfckpt_open_matches(tfckpt_opening *opening, const char *pattern, tfckpt_source **out,
                                  tfckpt_error *err);

/* Tries both of those ways to open it. */
tfckpt_status tfckpt_open_prefix(tfckpt_opening *opening, const char *prefix, tfckpt_source **out,
                                 tfckpt_error *err);

/* Explains that there is nothing of this name, with whatever lies near it. */
tfckpt_status tfckpt_fail_absent(tfckpt_opening *opening, const char *prefix, tfckpt_error *err);

/* Lists a folder; one that is absent or cannot be listed counts as empty. */
tfckpt_status tfckpt_list_if_possible(tfckpt_opening *opening, const char *folder,
                                      tfckpt_listing *out, tfckpt_error *err);

/* The same for the names that begin with `start`, at little cost if the folder was listed before.
 */
tfckpt_status tfckpt_list_starting(tfckpt_opening *opening, const char *folder, tfckpt_bytes start,
                                   tfckpt_listing *out, tfckpt_error *err);

/* ---- candidates.c ---- */

/* The format of a file; TFCKPT_FORMAT_AUTO if it has none or cannot be read. Returns false if
 * memory runs out, as a NULL `path` says that it has. */
bool tfckpt_format_at(tfckpt_opening *opening, const char *path, tfckpt_format *out);

/* The paths of the checkpoints in a listed folder, in natural order, so that a series ascends. */
tfckpt_status tfckpt_list_candidates(tfckpt_opening *opening, const char *folder,
                                     const tfckpt_listing *listing, tfckpt_paths *out,
                                     tfckpt_error *err);

/* Whether they differ only in their step numbers. */
bool tfckpt_is_one_series(const tfckpt_paths *paths);

/* Appends "; the folder holds 'a', 'b'" to a message. */
void tfckpt_append_candidates(tfckpt_opening *opening, const char *folder, tfckpt_error *err);

/* ---- parts.c ---- */

#define TFCKPT_PART_SUFFIX ".part"

char *tfckpt_part_path(tfckpt_arena *arena, const char *prefix, uint32_t index, uint32_t count);

/* Whether a file is the index of a part of `target`, or with NULL of anything; and of how many. */
bool tfckpt_is_part_index(const char *name, const char *target, uint32_t *count);

/* The parts that the opening's path stands for in a merge; none if it means a checkpoint. */
tfckpt_status tfckpt_find_parts(tfckpt_opening *opening, tfckpt_paths *out, tfckpt_error *err);

/* ---- folder.c ---- */

/* Opens the checkpoint that a folder stands for, or leaves `*out` NULL if there is no such folder.
 */
tfckpt_status tfckpt_open_folder(tfckpt_opening *opening, const char *folder, tfckpt_source **out,
                                 tfckpt_error *err);

/* The same for a SavedModel only. */
tfckpt_status tfckpt_open_saved_model(tfckpt_opening *opening, const char *folder,
                                      tfckpt_source **out, tfckpt_error *err);

/* Opens a file named `checkpoint`, which is a checkpoint or names one. */
tfckpt_status tfckpt_open_state_file(tfckpt_opening *opening, tfckpt_file *file,
                                     tfckpt_source **out, tfckpt_error *err);

#endif
