/* The aggregator. */
#include "support/binding.h"

static void free_aggregator(void *aggregator) {
  tfckpt_aggregator_free(aggregator);
}

static const tfckpt_py_kind AGGREGATOR = {"aggregator", free_aggregator};

static int to_aggregator(PyObject *handle, void *out) {
  return (*(tfckpt_aggregator **)out = tfckpt_py_unwrap(&AGGREGATOR, handle)) != NULL;
}

static PyObject *new_aggregator(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *sum, *mean, *group_by, *selection;
  int wide;
  const char *size;
  tfckpt_aggregator_options options = {0};
  tfckpt_aggregator *aggregator;
  if (!PyArg_ParseTuple(args, "O&OOzOOpksk", tfckpt_py_to_call, &call, &sum, &mean, &options.weight,
                        &group_by, &selection, &wide, &options.min_clients, &size,
                        &options.max_groups) ||
      !(options.sum = tfckpt_py_texts(call, sum, &options.sum_count)) ||
      !(options.mean = tfckpt_py_texts(call, mean, &options.mean_count)) ||
      !(options.group_by = tfckpt_py_texts(call, group_by, &options.group_by_count)) ||
      !tfckpt_py_selection(call, selection, &options.selection) ||
      (*size &&
       !tfckpt_py_check(tfckpt_size_parse(size, &options.max_report_size, &call->err), &call->err)))
    return NULL;
  options.wide = wide;
  if (!TFCKPT_PY_RUN(call, tfckpt_aggregator_new(&options, &aggregator, &call->err))) return NULL;
  return tfckpt_py_wrap(&AGGREGATOR, aggregator, NULL);
}

typedef tfckpt_status (*taker)(tfckpt_aggregator *, tfckpt_source *, const tfckpt_run *,
                               tfckpt_error *);

static PyObject *take(PyObject *args, taker step) {
  tfckpt_py_call *call;
  tfckpt_aggregator *aggregator;
  tfckpt_source *source;
  if (!PyArg_ParseTuple(args, "O&O&O&", tfckpt_py_to_call, &call, to_aggregator, &aggregator,
                        tfckpt_py_to_source, &source) ||
      !TFCKPT_PY_RUN(call, step(aggregator, source, &call->run, &call->err)))
    return NULL;
  Py_RETURN_NONE;
}

static tfckpt_status expect_step(tfckpt_aggregator *aggregator, tfckpt_source *example,
                                 const tfckpt_run *Py_UNUSED(run), tfckpt_error *err) {
  return tfckpt_aggregator_expect(aggregator, example, err);
}

static PyObject *expect(PyObject *Py_UNUSED(module), PyObject *args) {
  return take(args, expect_step);
}

static PyObject *add(PyObject *Py_UNUSED(module), PyObject *args) {
  return take(args, tfckpt_aggregator_add);
}

static PyObject *merge(PyObject *Py_UNUSED(module), PyObject *args) {
  return take(args, tfckpt_aggregator_merge);
}

/* A report is a path as str, the contents as bytes, or a source. */
static bool to_report(tfckpt_py_call *call, PyObject *object, tfckpt_report *out) {
  if (PyUnicode_Check(object)) return (out->path = tfckpt_py_path(call, object)) != NULL;
  return PyBytes_Check(object) ? tfckpt_py_bytes(call, object, &out->contents)
                               : tfckpt_py_to_source(object, &out->source);
}

/* With a target, which is None or (path, partial, write options), it writes too. */
static PyObject *add_all(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_aggregator *aggregator;
  PyObject *items, *open_options, *target, *path, *write_options;
  int skip_bad, partial = false;
  tfckpt_aggregate_options options = {0};
  tfckpt_write_options write;
  tfckpt_aggregate_counts counts;
  if (!PyArg_ParseTuple(args, "O&O&O!pOO", tfckpt_py_to_call, &call, to_aggregator, &aggregator,
                        &PyTuple_Type, &items, &skip_bad, &open_options, &target) ||
      !tfckpt_py_open_options(call, open_options, &options.open) ||
      (target != Py_None && (!PyArg_ParseTuple(target, "OpO", &path, &partial, &write_options) ||
                             !(options.output = tfckpt_py_path(call, path)) ||
                             !tfckpt_py_write_options(call, write_options, &write))))
    return NULL;
  options.skip_bad = skip_bad;
  size_t count = (size_t)PyTuple_Size(items);
  tfckpt_report *reports = tfckpt_py_scratch(call, count, sizeof *reports);
  if (!reports) return NULL;
  for (size_t i = 0; i < count; i++)
    if (!to_report(call, PyTuple_GetItem(items, (Py_ssize_t)i), &reports[i])) return NULL;
  if (!TFCKPT_PY_RUN(call, options.output
                               ? tfckpt_aggregate(aggregator, reports, count, &options, partial,
                                                  &write, &counts, NULL, &call->err)
                               : tfckpt_aggregator_add_all(aggregator, reports, count, &options,
                                                           &counts, &call->err)))
    return NULL;
  return Py_BuildValue("kk", counts.counted, counts.skipped);
}

static PyObject *clients(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_aggregator *aggregator;
  if (!PyArg_ParseTuple(args, "O&", to_aggregator, &aggregator)) return NULL;
  return PyLong_FromUnsignedLong(tfckpt_aggregator_clients(aggregator));
}

static PyObject *contents(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_aggregator *aggregator;
  int partial;
  tfckpt_source *source;
  if (!PyArg_ParseTuple(args, "O&O&p", tfckpt_py_to_call, &call, to_aggregator, &aggregator,
                        &partial) ||
      !TFCKPT_PY_RUN(call, (partial ? tfckpt_aggregator_state : tfckpt_aggregator_result)(
                               aggregator, &source, &call->err)))
    return NULL;
  return tfckpt_py_from_source(source, NULL);
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_source *source;
  tfckpt_summary *descriptions;
  size_t count;
  if (!PyArg_ParseTuple(args, "O&O&", tfckpt_py_to_call, &call, tfckpt_py_to_source, &source) ||
      !TFCKPT_PY_RUN(call, tfckpt_describe(source, &call->run, &descriptions, &count, &call->err)))
    return NULL;
  return tfckpt_py_take_summaries(descriptions, count);
}

TFCKPT_PY_GROUP(federated, TFCKPT_PY_FUNCTION(new_aggregator), TFCKPT_PY_FUNCTION(expect),
                TFCKPT_PY_FUNCTION(add), TFCKPT_PY_FUNCTION(merge), TFCKPT_PY_FUNCTION(add_all),
                TFCKPT_PY_FUNCTION(clients), TFCKPT_PY_FUNCTION(contents),
                TFCKPT_PY_FUNCTION(describe));
