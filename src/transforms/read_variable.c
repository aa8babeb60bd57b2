/* One variable's value, by the name of its node. */
#include "transforms/variables.h"

tfckpt_bytes tfckpt_variable_key(tfckpt_bytes node) {
  const char *slash = memrchr(node.data, '/', node.size);
  size_t before = slash ? (size_t)(slash - node.data) : 0;
  bool is_part = slash && tfckpt_starts_with(tfckpt_span(slash, node.size - before), "/part_");
  return tfckpt_span(node.data, is_part ? before : node.size);
}

static tfckpt_status box_of_spec(const tfckpt_tensor *tensor, const char *spec, tfckpt_extent *box,
                                 tfckpt_error *err) {
  if (!*spec) return tfckpt_slice_resolve(tensor->rank, tensor->shape, NULL, box, err);
  int64_t shape[TFCKPT_MAX_RANK];
  tfckpt_extent slice[TFCKPT_MAX_RANK];
  size_t rank;
  TFCKPT_TRY(tfckpt_spec_parse(spec, &rank, shape, slice, err));
  if (tfckpt_shape_equal(rank, shape, tensor->rank, tensor->shape))
    return tfckpt_slice_resolve(rank, shape, slice, box, err);
  return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "the spec '%.100s' does not fit its shape, %s",
                     spec, TFCKPT_SHAPE_TEXT(tensor->rank, tensor->shape));
}

tfckpt_status tfckpt_find_by_spec(const tfckpt_source *checkpoint, const char *key,
                                  const char *spec, const tfckpt_tensor **tensor,
                                  tfckpt_extent *box, tfckpt_error *err) {
  TFCKPT_TRY(tfckpt_find(checkpoint, key, tensor, err));
  tfckpt_status st = box_of_spec(*tensor, spec, box, err);
  return tfckpt_tensor_context(err, st, checkpoint, *tensor);
}

tfckpt_status tfckpt_find_variable(const tfckpt_source *checkpoint, const char *node,
                                   const char *spec, const tfckpt_tensor **tensor,
                                   tfckpt_extent *box, tfckpt_error *err) {
  tfckpt_bytes name = tfckpt_bare_name(node);
  if (!spec) spec = "";
  /* A variable that only looks like a part has a key of its own. */
  tfckpt_bytes whole = tfckpt_variable_key(name);
  bool own_key = tfckpt_lookup(checkpoint, name) && !(*spec && tfckpt_lookup(checkpoint, whole));
  char *key = strndup(node, own_key ? name.size : whole.size);
  tfckpt_status st =
      key ? tfckpt_find_by_spec(checkpoint, key, spec, tensor, box, err) : tfckpt_no_memory(err);
  free(key);
  return st;
}

tfckpt_status tfckpt_read_variable(tfckpt_source *checkpoint, const char *node, const char *spec,
                                   tfckpt_extent *box, tfckpt_array *out, tfckpt_error *err) {
  *out = (tfckpt_array){.slice = box};
  TFCKPT_TRY(tfckpt_find_variable(checkpoint, node, spec, &out->tensor, box, err));
  return tfckpt_load(checkpoint, out, 1, NULL, err);
}
