/* Optimizer state by the names that optimizers give it. A name alone is never enough for a slot:
 * its variable must be there, and unless the slot is factored, with the same shape. */
#include <ctype.h>

#include "jobs/lineage/lineage.h"

#define VALUE_ENDING TFCKPT_ATTRIBUTE_MARK "VARIABLE_VALUE"

enum { MAX_SCOPES = 8 }; /* that may stand before the variable's name in a slot's */

/* Lists of names, with a space on both sides of each. A name may go on with "_1", "_2" and so on.
 */
static const char OPTIMIZERS[] =
    " Adadelta Adafactor Adagrad AdagradDA Adam AdaMax Adamax AdamW AdamWeightDecayOptimizer"
    " AMSGrad Ftrl LAMB LARSOptimizer LazyAdam Momentum MomentumW Nadam ProximalAdagrad RAdam"
    " RMSProp RMSprop SGD ";
static const char BERT_SLOTS[] = " adam_m adam_v lamb_m lamb_v ";
static const char MESH_SLOTS[] = " m v vc vr ";
static const char POWERS[] = " beta1_power beta2_power ";
static const char AVERAGES[] = " ExponentialMovingAverage ";
/* Keras's own, which count only in an optimizer's scope. */
static const char KERAS_SLOTS[] =
    " accum_grad accum_var accumulator linear m mg momentum rms v vhat ";
static const char KERAS_SCALARS[] =
    " _iterations _learning_rate beta beta1_power beta2_power decay iter iterations learning_rate"
    " lr momentum rho ";

static tfckpt_bytes without_digits(tfckpt_bytes name) {
  while (name.size && isdigit((unsigned char)name.data[name.size - 1])) name.size--;
  return name;
}

static bool is_among(tfckpt_bytes name, const char *list) {
  tfckpt_bytes stem = without_digits(name);
  if (stem.size < name.size && tfckpt_ends_with(stem, "_")) name.size = stem.size - 1;
  if (!name.size || !name.data[0]) return false;
  for (const char *at = list + 1; (at = strchr(at, name.data[0])); at++)
    if (at[-1] == ' ' && strcspn(at, " ") == name.size && !memcmp(at, name.data, name.size))
      return true;
  return false;
}

static tfckpt_bytes last_part(tfckpt_bytes name, tfckpt_bytes *scope) {
  *scope = tfckpt_span(name.data, 0);
  tfckpt_key_split(name, "/", scope, &name);
  return name;
}

static bool same_shape(const tfckpt_tensor *a, const tfckpt_tensor *b) {
  return tfckpt_shape_equal(a->rank, a->shape, b->rank, b->shape);
}

/* The variable that `scope` names, perhaps after the scopes that the optimizer was made in. */
static const tfckpt_tensor *find_variable(const tfckpt_source *source, tfckpt_bytes scope,
                                          const tfckpt_tensor *shaped_like, bool after_optimizer) {
  bool allowed = !after_optimizer;
  for (int skipped = 0; scope.size && skipped <= MAX_SCOPES; skipped++) {
    const tfckpt_tensor *found = allowed ? tfckpt_lookup(source, scope) : NULL;
    if (found && (!shaped_like || same_shape(found, shaped_like))) return found;
    allowed |= is_among(tfckpt_path_take(&scope), OPTIMIZERS);
  }
  return NULL;
}

static void tie_saver_name(const tfckpt_source *source, const tfckpt_tensor *tensor,
                           tfckpt_tie *tie) {
  tfckpt_bytes scope, outer, name = last_part(tfckpt_name_of(tensor), &scope);
  bool scalar_state =
      !tensor->rank && (is_among(name, POWERS) || (is_among(name, KERAS_SCALARS) &&
                                                   is_among(last_part(scope, &outer), OPTIMIZERS)));
  if (scalar_state) {
    tie->purpose = TFCKPT_OPTIMIZER_STATE;
  } else if (is_among(name, AVERAGES)) {
    tie->variable = find_variable(source, scope, tensor, false);
    if (!tie->variable) tie->variable = tfckpt_piece_variable(source, tensor);
    tie->average = !tie->whole || tfckpt_piece_at(tie->whole, 0) == tensor;
  } else {
    bool keras = is_among(name, KERAS_SLOTS), factored = tfckpt_starts_with(name, "Adafactor");
    if (keras || is_among(name, OPTIMIZERS) || is_among(name, BERT_SLOTS))
      tie->variable = find_variable(source, scope, factored ? NULL : tensor, keras);
    if (!tie->variable && is_among(name, OPTIMIZERS))
      tie->variable = tfckpt_piece_variable(source, tensor);
    if (tie->variable) tie->purpose = TFCKPT_OPTIMIZER_STATE;
  }
}

/* Mesh TensorFlow, which trained T5, puts the slot's name right after the variable's. */
static bool tie_mesh_slot(const tfckpt_source *source, const tfckpt_tensor *tensor,
                          tfckpt_tie *tie) {
  tfckpt_bytes variable, slot;
  if (!tfckpt_key_split(tfckpt_name_of(tensor), "_slot_", &variable, &slot) ||
      !is_among(slot, MESH_SLOTS))
    return false;
  tie->variable = tfckpt_lookup(source, variable);
  return tie->variable != NULL;
}

/* A TF2 key whose graph is gone, with or without its ending. */
static bool tie_object_key(const tfckpt_source *source, const tfckpt_tensor *tensor,
                           tfckpt_tie *tie) {
  tfckpt_bytes path = tfckpt_name_of(tensor), variable, slot, scope, outer;
  bool ending = tfckpt_ends_with(path, VALUE_ENDING);
  if (ending) path.size -= strlen(VALUE_ENDING);
  if (memchr(path.data, '.', path.size) &&
      tfckpt_key_split(path, TFCKPT_SLOT_MARK, &variable, &slot)) {
    char key[TFCKPT_OBJECT_PATH_MAX + sizeof VALUE_ENDING];
    if (ending && variable.size <= TFCKPT_OBJECT_PATH_MAX) {
      memcpy(key, variable.data, variable.size);
      memcpy(key + variable.size, VALUE_ENDING, sizeof VALUE_ENDING);
      variable = tfckpt_span(key, variable.size + strlen(VALUE_ENDING));
    }
    tie->variable = tfckpt_lookup(source, variable);
    tie->average = tfckpt_ends_with(slot, "/average");
    return true;
  }
  tfckpt_bytes name = last_part(path, &scope);
  if (!tensor->rank && is_among(name, KERAS_SCALARS))
    return tfckpt_bytes_equal(last_part(scope, &outer), tfckpt_text("optimizer"));
  return tfckpt_ends_with(without_digits(path), "optimizer/_variables/");
}

void tfckpt_tie_by_name(const tfckpt_source *source, const tfckpt_tensor *tensor, tfckpt_tie *tie) {
  if (tie_object_key(source, tensor, tie) || tie_mesh_slot(source, tensor, tie))
    tie->purpose = TFCKPT_OPTIMIZER_STATE;
  else
    tie_saver_name(source, tensor, tie);
}

bool tfckpt_may_be_slot(const tfckpt_source *source, const tfckpt_tensor *tensor,
                        const tfckpt_tie *tie) {
  if (tie->purpose != TFCKPT_WEIGHT || tfckpt_tie_in_average(tie) || tie->attribute != TFCKPT_NONE)
    return false;
  tfckpt_bytes scope, name = last_part(tfckpt_name_of(tensor), &scope);
  return is_among(name, OPTIMIZERS) || find_variable(source, scope, tensor, false) ||
         tfckpt_piece_variable(source, tensor);
}
