/* The edit pipeline. Each step works on a list of items, one for each tensor of the source:
 * choose.c says which stay, values.c derives their values, names.c names them, and graph.c makes
 * the object graph agree. */
#ifndef TFCKPT_JOBS_EDIT_EDIT_H
#define TFCKPT_JOBS_EDIT_EDIT_H

#include "base/pattern.h"
#include "jobs/lineage/lineage.h"
#include "source/view.h"

/* In the order of tfckpt_edit_kinds. */
typedef enum tfckpt_verb {
  TFCKPT_EDIT_INCLUDE,
  TFCKPT_EDIT_EXCLUDE,
  TFCKPT_EDIT_DROP_OPTIMIZER,
  TFCKPT_EDIT_USE_EMA,
  TFCKPT_EDIT_CLEAN_NAMES,
  TFCKPT_EDIT_RENAME,
  TFCKPT_EDIT_CAST,
  TFCKPT_EDIT_SATURATE,
  TFCKPT_EDIT_TRANSPOSE,
  TFCKPT_EDIT_RESIZE,
  TFCKPT_EDIT_PARTITION,
  TFCKPT_EDIT_DENSIFY,
  TFCKPT_EDIT_SKIP_DAMAGED,
  TFCKPT_EDIT_FILL_FROM,
  TFCKPT_VERB_COUNT
} tfckpt_verb;

/* One edit, parsed. */
typedef struct tfckpt_rule {
  tfckpt_verb verb;
  const char *spelling; /* as an option of the command, for messages */
  const char *pattern;  /* NULL if it has none */
  const char *text;     /* a replacement or a path */
  tfckpt_dtype dtype;
  int64_t axis, size;  /* the size is also a number of parts or rows */
  const size_t *order; /* NULL if none was given */
  size_t rank;
} tfckpt_rule;

struct tfckpt_edits {
  TFCKPT_VECTOR(tfckpt_rule) rules;
  size_t count, given[TFCKPT_VERB_COUNT];
  uint64_t recipe; /* a hash of all that was added */
  tfckpt_arena arena;
};

typedef struct tfckpt_item {
  const tfckpt_tensor *from; /* what patterns match */
  const tfckpt_tie *tie;
  const char *dropped; /* why; NULL if it stays */
  tfckpt_source *source;
  const tfckpt_tensor *tensor; /* its values after the steps so far */
  tfckpt_bytes name;           /* and its name, which ends with NUL */
  tfckpt_bytes moved; /* the name that it had once it was moved out of an optimizer, if it was */
  const char *how;    /* those steps, in words */
  const tfckpt_rule *rule; /* the one that the current step applies to it */
  unsigned reshapes;
  bool densified;
  bool under_optimizer; /* a weight that TF2 keyed there, as it does with Keras 3 */
} tfckpt_item;

typedef struct tfckpt_editing {
  const tfckpt_edits *edits;
  tfckpt_format target;
  const tfckpt_run *run;
  tfckpt_source *rescued; /* the source, or what is intact of it */
  tfckpt_source *source;  /* the same, once tables are densified */
  tfckpt_source *view;    /* the result; retains all that the steps make, and lends its arena */
  tfckpt_lineage lineage;
  tfckpt_item *items, *end;
  tfckpt_item *graph; /* the object graph's; NULL if there is none */
} tfckpt_editing;

#define TFCKPT_EACH_ITEM(item, work) \
  for (tfckpt_item * (item) = (work)->items; (item) != (work)->end; (item)++)

#define TFCKPT_EACH_RULE(rule, work)                           \
  for (const tfckpt_rule *(rule) = (work)->edits->rules.items; \
       (rule) && (rule) != (work)->edits->rules.items + (work)->edits->rules.count; (rule)++)

static inline bool tfckpt_editing_has(const tfckpt_editing *work, tfckpt_verb verb) {
  return work->edits->given[verb] > 0;
}

/* Whether TensorFlow will restore from the result. */
static inline bool tfckpt_editing_for_tensorflow(const tfckpt_editing *work) {
  return work->target == TFCKPT_FORMAT_TF_V2 || work->target == TFCKPT_FORMAT_TF_V1;
}

static inline bool tfckpt_editing_exports(const tfckpt_editing *work) {
  return work->target == TFCKPT_FORMAT_SAFETENSORS || work->target == TFCKPT_FORMAT_NPZ;
}

/* Whether it matters which tensors are optimizer slots. */
static inline bool tfckpt_editing_needs_slots(const tfckpt_editing *work) {
  return tfckpt_editing_has(work, TFCKPT_EDIT_DROP_OPTIMIZER) ||
         tfckpt_editing_has(work, TFCKPT_EDIT_TRANSPOSE) ||
         tfckpt_editing_has(work, TFCKPT_EDIT_RESIZE);
}

/* The item of the variable whose slot or average this one is, or NULL. */
static inline tfckpt_item *tfckpt_item_variable(const tfckpt_editing *work,
                                                const tfckpt_item *item) {
  const tfckpt_tensor *variable = item->tie->variable;
  return variable ? &work->items[tfckpt_index_of(work->source, variable)] : NULL;
}

/* ---- items.c ---- */

/* Makes the items, once the lineage is traced. */
tfckpt_status tfckpt_editing_list(tfckpt_editing *work, tfckpt_error *err);

/* Adds a few words to `how`. */
tfckpt_status tfckpt_item_record(tfckpt_editing *work, tfckpt_item *item, const char *step,
                                 tfckpt_error *err);

/* Fails, saying that the option matches no such `thing`. */
tfckpt_status tfckpt_editing_no_match(const tfckpt_editing *work, const char *option,
                                      const char *thing, tfckpt_error *err);

/* Whether a rule can apply to a tensor; those for which it cannot do not count as matches. */
typedef bool (*tfckpt_suits)(const tfckpt_rule *rule, const tfckpt_item *item);

/* Sets `rule` in each item, kept or not, that it suits and whose name in the source it matches.
 * `suits` may be NULL. */
tfckpt_status tfckpt_editing_try_match(tfckpt_editing *work, const tfckpt_rule *rule,
                                       tfckpt_suits suits, bool *any, tfckpt_error *err);

/* The same, but fails if there is no such `thing`. */
tfckpt_status tfckpt_editing_match(tfckpt_editing *work, const tfckpt_rule *rule,
                                   tfckpt_suits suits, const char *thing, tfckpt_error *err);

/* Appends the key that a weight under an optimizer would have had without that optimizer; nothing
 * if only the optimizer leads to it. */
tfckpt_status tfckpt_item_model_key(const tfckpt_editing *work, const tfckpt_item *item,
                                    tfckpt_buffer *out, tfckpt_error *err);

/* ---- shared.c ---- */

/* Also sets `rule` in each weight that a matching scope reaches by a path that matches. */
tfckpt_status tfckpt_editing_match_shared(tfckpt_editing *work, const tfckpt_rule *rule,
                                          tfckpt_pattern *pattern, bool *any, tfckpt_error *err);

/* Names the excluded weights that the objects of kept ones also lead to. */
tfckpt_status tfckpt_editing_note_excluded_shared(const tfckpt_editing *work, tfckpt_error *err);

/* ---- The steps ---- */

tfckpt_status tfckpt_editing_choose(tfckpt_editing *work, tfckpt_error *err);
tfckpt_status tfckpt_editing_derive_values(tfckpt_editing *work, tfckpt_error *err);
tfckpt_status tfckpt_editing_name(tfckpt_editing *work, tfckpt_error *err);
tfckpt_status tfckpt_editing_rewrite_graph(tfckpt_editing *work, tfckpt_error *err);

#endif
