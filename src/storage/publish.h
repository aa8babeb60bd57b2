/* Putting new files in place so that a crash at any moment leaves the old set or the new one.
 *
 * A set has one *head*, the file that a reader opens first, and any number of *parts* that the head
 * refers to. Files are staged and synced; parts are renamed into place; renaming the head commits;
 * then what is left of the old set is removed. docs/architecture.md has the full argument. */
#ifndef TFCKPT_STORAGE_PUBLISH_H
#define TFCKPT_STORAGE_PUBLISH_H

#include "base/vector.h"
#include "storage/output.h"
#include "storage/staging.h"

typedef enum tfckpt_role {
  TFCKPT_ROLE_NONE = 0,
  TFCKPT_ROLE_PART,
  TFCKPT_ROLE_HEAD,
  /* A head that refers to the parts by their aliases. It stands in while parts of the old set are
   * replaced by new ones of the same names. */
  TFCKPT_ROLE_INTERIM_HEAD,
  /* For a set that is found by a pattern and has no head: its first file. It is empty, so that the
   * set does not open, for as long as any other is missing. */
  TFCKPT_ROLE_GUARD
} tfckpt_role;

typedef struct tfckpt_staged {
  tfckpt_output output;
  tfckpt_role role;
  const char *name;  /* inside the target's folder */
  const char *alias; /* for a part, if there is an interim head: a name that no file has */
  bool adopted;      /* it is another name for a file that is not ours to change */
  bool placed;
} tfckpt_staged;

typedef struct tfckpt_retired {
  const char *name;
  tfckpt_role role;
} tfckpt_retired;

/* It starts as {0}. */
typedef struct tfckpt_publication {
  const char *target;
  tfckpt_staging staging;
  const char *root; /* for a target that is a folder, the hidden one that will become it */
  TFCKPT_VECTOR(tfckpt_staged *) files;
  TFCKPT_VECTOR(tfckpt_retired) retired;
  tfckpt_arena arena;
} tfckpt_publication;

/* Refuses a URL, or a path that cannot name a file. */
tfckpt_status tfckpt_target_check(const char *target, tfckpt_error *err);

/* Takes the target for this writer. Call tfckpt_publication_close whatever the result. */
tfckpt_status tfckpt_publication_begin(tfckpt_publication *publication, const char *target,
                                       tfckpt_error *err);

/* The same for a target that is a folder. The names of its files are final, and may have folders in
 * them. */
tfckpt_status tfckpt_publication_begin_folder(tfckpt_publication *publication, const char *target,
                                              tfckpt_error *err);

/* Stages an empty file. With TFCKPT_ROLE_NONE it is scratch, unless it is given a role and a name
 * before the commit. */
tfckpt_status tfckpt_publication_add(tfckpt_publication *publication, const char *name,
                                     tfckpt_role role, tfckpt_staged **out, tfckpt_error *err);

/* Stages an existing file as a part: by a hard link, or where there can be none, a copy. */
tfckpt_status tfckpt_publication_adopt(tfckpt_publication *publication, const char *name,
                                       const char *existing, tfckpt_staged **out,
                                       tfckpt_error *err);

/* The same, always by a copy, so that the two can change apart. */
tfckpt_status tfckpt_publication_copy(tfckpt_publication *publication, const char *name,
                                      const char *existing, tfckpt_error *err);

/* Names a file of the old set. It is removed after the commit, unless a new one took its name. */
tfckpt_status tfckpt_publication_retire(tfckpt_publication *publication, const char *name,
                                        tfckpt_role role, tfckpt_error *err);

/* Optional, once all is written: sets the disk to work, so that the commit waits less. */
tfckpt_status tfckpt_publication_start_sync(tfckpt_publication *publication, tfckpt_error *err);

tfckpt_status tfckpt_publication_commit(tfckpt_publication *publication, tfckpt_error *err);

/* The same for a folder. With `replace`, an old one is swapped out and deleted with all that it
 * holds. */
tfckpt_status tfckpt_publication_commit_folder(tfckpt_publication *publication, bool replace,
                                               tfckpt_error *err);

/* Removes all that was not published. */
void tfckpt_publication_close(tfckpt_publication *publication);

/* Begins, and stages a head, for a target that is one plain file. */
tfckpt_status tfckpt_publication_begin_file(tfckpt_publication *publication, const char *path,
                                            bool overwrite, tfckpt_output **out, tfckpt_error *err);

/* All of the above, for one file whose contents are at hand. */
tfckpt_status tfckpt_publish_file(const char *path, tfckpt_bytes contents, bool overwrite,
                                  tfckpt_error *err);

/* The refusal that every existing target gets. */
#define tfckpt_fail_exists(err, path) \
  tfckpt_fail(err, TFCKPT_EXISTS, "%s exists; replace it with --force (overwrite=True)", path)

#endif
