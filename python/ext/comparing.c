/* Statistics, differences and averages. */
#include "support/binding.h"

/* The structs' counts are uint64_t, which "K" does not promise to be. */
#define COUNT(value) ((unsigned long long)(value))

static PyObject *from_extreme(const tfckpt_tensor_stats *stats, double value, int64_t exact) {
  tfckpt_kind kind = tfckpt_dtype_describe(stats->tensor->dtype)->kind;
  if (kind == TFCKPT_KIND_SIGNED) return PyLong_FromLongLong(exact);
  return kind <= TFCKPT_KIND_UNSIGNED ? PyLong_FromUnsignedLongLong(COUNT(exact))
                                      : PyFloat_FromDouble(value);
}

static PyObject *from_figures(const tfckpt_tensor_stats *stats) {
  if (!stats->bin_count) return Py_NewRef(Py_None);
  return Py_BuildValue("NNddddN", from_extreme(stats, stats->min, stats->integer_min),
                       from_extreme(stats, stats->max, stats->integer_max), stats->mean, stats->std,
                       stats->bin_start, stats->bin_width,
                       tfckpt_py_from_shape(stats->bin_count, (const int64_t *)stats->bins));
}

static PyObject *from_stats(const void *item, const void *Py_UNUSED(context)) {
  const tfckpt_tensor_stats *stats = item;
  const tfckpt_tensor *tensor = stats->tensor;
  return Py_BuildValue(
      "N(sNKKKK)N", tfckpt_py_from_name(tensor), tfckpt_dtype_describe(tensor->dtype)->name,
      tfckpt_py_from_shape(tensor->rank, tensor->shape), COUNT(stats->count), COUNT(stats->zeros),
      COUNT(stats->nans), COUNT(stats->infinities), from_figures(stats));
}

static PyObject *stats(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_source *source;
  PyObject *html, *result = NULL;
  const char *path = NULL;
  int overwrite;
  tfckpt_statistics *all;
  if (!PyArg_ParseTuple(args, "O&O&Op", tfckpt_py_to_call, &call, tfckpt_py_to_source, &source,
                        &html, &overwrite) ||
      (html != Py_None && !(path = tfckpt_py_path(call, html))) ||
      !TFCKPT_PY_RUN(call, tfckpt_stats(source, &call->run, &all, &call->err)))
    return NULL;
  if (!path || TFCKPT_PY_RUN(call, tfckpt_statistics_write_html(all, path, overwrite, &call->err)))
    result = tfckpt_py_list(all->tensors, all->count, sizeof *all->tensors, from_stats, NULL);
  tfckpt_statistics_free(all);
  return result;
}

static PyObject *from_place(const tfckpt_difference *found, const int64_t *at) {
  return at ? tfckpt_py_from_shape(found->a->rank, at) : Py_NewRef(Py_None);
}

static PyObject *from_peak(tfckpt_peak peak, uint64_t exact) {
  if (exact) return PyLong_FromUnsignedLongLong(exact);
  return peak.at ? PyFloat_FromDouble(peak.value) : Py_NewRef(Py_None);
}

/* In the order of the fields of Difference. */
static PyObject *from_difference(const void *item, const void *Py_UNUSED(context)) {
  const tfckpt_difference *found = item;
  const tfckpt_tensor *a = found->a, *b = found->b;
  return Py_BuildValue(
      "NsssNNKKNNNNNKKKKKK", tfckpt_py_from_name(a), found->reason,
      tfckpt_dtype_describe(a->dtype)->name, tfckpt_dtype_describe(b->dtype)->name,
      tfckpt_py_from_shape(a->rank, a->shape), tfckpt_py_from_shape(b->rank, b->shape),
      COUNT(found->compared), COUNT(found->differing), from_place(found, found->first_at),
      from_peak(found->max_abs, found->integer_max_abs), from_place(found, found->max_abs.at),
      from_peak(found->max_rel, 0), from_place(found, found->max_rel.at), COUNT(found->new_nans),
      COUNT(found->gone_nans), COUNT(found->new_infinities), COUNT(found->gone_infinities),
      COUNT(found->keys_only_in_a), COUNT(found->keys_only_in_b));
}

static PyObject *from_listed(const void *item, const void *Py_UNUSED(context)) {
  return tfckpt_py_from_name(*(const tfckpt_tensor *const *)item);
}

static PyObject *from_names(const tfckpt_tensor *const *tensors, size_t count) {
  return tfckpt_py_list((const void *)tensors, count, sizeof(void *), from_listed, NULL);
}

static PyObject *diff(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_source *a, *b;
  PyObject *patterns;
  tfckpt_selection selection;
  tfckpt_diff_options options = {.selection = &selection};
  tfckpt_comparison *all;
  if (!PyArg_ParseTuple(args, "O&O&O&ddO", tfckpt_py_to_call, &call, tfckpt_py_to_source, &a,
                        tfckpt_py_to_source, &b, &options.rtol, &options.atol, &patterns) ||
      !tfckpt_py_selection(call, patterns, &selection))
    return NULL;
  options.run = &call->run;
  if (!TFCKPT_PY_RUN(call, tfckpt_diff(a, b, &options, &all, &call->err))) return NULL;
  PyObject *result = Py_BuildValue("NNNKK", from_names(all->only_in_a, all->only_in_a_count),
                                   from_names(all->only_in_b, all->only_in_b_count),
                                   tfckpt_py_list(all->different, all->different_count,
                                                  sizeof *all->different, from_difference, NULL),
                                   COUNT(all->equal_count), COUNT(all->close_count));
  tfckpt_comparison_free(all);
  return result;
}

static bool to_weights(tfckpt_py_call *call, PyObject *tuple, tfckpt_average_options *options) {
  options->weight_count = (size_t)PyTuple_Size(tuple);
  double *weights = tfckpt_py_scratch(call, options->weight_count, sizeof *weights);
  for (size_t i = 0; weights && i < options->weight_count && !PyErr_Occurred(); i++)
    weights[i] = PyFloat_AsDouble(PyTuple_GetItem(tuple, (Py_ssize_t)i));
  options->weights = weights;
  return !PyErr_Occurred();
}

static PyObject *mean(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *handles, *weights;
  tfckpt_source **sources, *view;
  size_t count;
  if (!PyArg_ParseTuple(args, "O&O!O!", tfckpt_py_to_call, &call, &PyTuple_Type, &handles,
                        &PyTuple_Type, &weights) ||
      !(sources = tfckpt_py_sources(call, handles, &count)))
    return NULL;
  tfckpt_average_options options = {.run = &call->run};
  if (!to_weights(call, weights, &options) ||
      !TFCKPT_PY_RUN(call, tfckpt_average(sources, count, &options, &view, &call->err)))
    return NULL;
  return tfckpt_py_from_source(view, handles);
}

static PyObject *last_checkpoints(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *folder_object, *options_object;
  Py_ssize_t count;
  const char *folder;
  tfckpt_open_options options;
  char **paths;
  if (!PyArg_ParseTuple(args, "O&OnO", tfckpt_py_to_call, &call, &folder_object, &count,
                        &options_object) ||
      !(folder = tfckpt_py_path(call, folder_object)) ||
      !tfckpt_py_open_options(call, options_object, &options) ||
      !TFCKPT_PY_RUN(call,
                     tfckpt_last_checkpoints(folder, (size_t)count, &options, &paths, &call->err)))
    return NULL;
  return tfckpt_py_take_paths(paths, (size_t)count);
}

static PyObject *open_for_average(PyObject *Py_UNUSED(module), PyObject *args) {
  return tfckpt_py_open_all(args, tfckpt_open_for_average);
}

TFCKPT_PY_GROUP(comparing, TFCKPT_PY_FUNCTION(stats), TFCKPT_PY_FUNCTION(diff),
                TFCKPT_PY_FUNCTION(mean), TFCKPT_PY_FUNCTION(last_checkpoints),
                TFCKPT_PY_FUNCTION(open_for_average));
