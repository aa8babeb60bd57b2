/* Rewriting graphs. */
#include "support/binding.h"

static bool to_names(tfckpt_py_call *call, PyObject *list, tfckpt_names *out) {
  return (out->items = tfckpt_py_texts(call, list, &out->count));
}

/* Takes the result of _rewrite_options in _graph.py. */
static bool to_options(tfckpt_py_call *call, PyObject *tuple, tfckpt_rewrite_options *out) {
  PyObject *graph, *target, *checkpoint, *outputs, *tags, *opening;
  int overwrite, dry_run, clear_devices;
  tfckpt_open_options *open = tfckpt_py_scratch(call, 1, sizeof *open);
  if (!open || !PyArg_ParseTuple(tuple, "OOOOOpppO", &graph, &target, &checkpoint, &outputs, &tags,
                                 &overwrite, &dry_run, &clear_devices, &opening))
    return false;
  *out = (tfckpt_rewrite_options){.overwrite = overwrite,
                                  .dry_run = dry_run,
                                  .clear_devices = clear_devices,
                                  .open = open,
                                  .run = &call->run};
  if (PyBytes_Check(graph))
    out->contents = (tfckpt_bytes){PyBytes_AsString(graph), (size_t)PyBytes_Size(graph)};
  else if (!(out->path = tfckpt_py_path(call, graph)))
    return false;
  return (target == Py_None || (out->target = tfckpt_py_path(call, target))) &&
         (checkpoint == Py_None || tfckpt_py_to_source(checkpoint, &out->checkpoint)) &&
         to_names(call, outputs, &out->outputs) && to_names(call, tags, &out->tags) &&
         tfckpt_py_open_options(call, opening, open);
}

static PyObject *from_weight(const void *item, const void *Py_UNUSED(context)) {
  const tfckpt_weight_report *weight = item;
  return Py_BuildValue("NNkkkkkd", tfckpt_py_from_text(weight->name),
                       tfckpt_py_from_text(weight->skipped), weight->rows, weight->rows_kept,
                       weight->bytes_before, weight->bytes_after, weight->values_dropped,
                       weight->largest_dropped);
}

static PyObject *take_report(tfckpt_rewrite_report *report) {
  PyObject *result = Py_BuildValue("(y#skkkNk)N", report->contents, (Py_ssize_t)report->size,
                                   tfckpt_graph_kind_name(report->kind), report->size,
                                   report->nodes_before, report->nodes_after,
                                   tfckpt_py_from_text(report->init_node), report->variables_frozen,
                                   tfckpt_py_list(report->weights, report->weight_count,
                                                  sizeof *report->weights, from_weight, NULL));
  tfckpt_rewrite_report_free(report);
  return result;
}

static PyObject *freeze(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *given;
  tfckpt_rewrite_options options;
  tfckpt_rewrite_report *report;
  if (!PyArg_ParseTuple(args, "O&O", tfckpt_py_to_call, &call, &given) ||
      !to_options(call, given, &options) ||
      !TFCKPT_PY_RUN(call, tfckpt_freeze(&options, &report, &call->err)))
    return NULL;
  return take_report(report);
}

static PyObject *sparsify_gather(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *given, *inputs, *weights;
  tfckpt_rewrite_options options;
  tfckpt_sparsify_options how = {0};
  tfckpt_rewrite_report *report;
  int range_check;
  if (!PyArg_ParseTuple(args, "O&OOzddpO", tfckpt_py_to_call, &call, &given, &inputs,
                        &how.group_init_node, &how.threshold, &how.max_density, &range_check,
                        &weights) ||
      !to_options(call, given, &options) || !to_names(call, inputs, &how.inputs) ||
      !tfckpt_py_selection(call, weights, &how.weights))
    return NULL;
  how.exact = how.threshold == 0;
  how.no_range_check = !range_check;
  if (!TFCKPT_PY_RUN(call, tfckpt_sparsify_gather(&options, &how, &report, &call->err)))
    return NULL;
  return take_report(report);
}

static PyObject *read_variable(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_source *source;
  PyObject *name;
  const char *node, *spec;
  tfckpt_extent box[TFCKPT_MAX_RANK];
  int64_t lengths[TFCKPT_MAX_RANK];
  tfckpt_array array;
  if (!PyArg_ParseTuple(args, "O&O&Oz", tfckpt_py_to_call, &call, tfckpt_py_to_source, &source,
                        &name, &spec) ||
      !(node = tfckpt_py_text(call, name)) ||
      !TFCKPT_PY_RUN(call, tfckpt_read_variable(source, node, spec, box, &array, &call->err)))
    return NULL;
  tfckpt_py_lengths(array.tensor->rank, array.tensor->shape, box, lengths);
  return tfckpt_py_from_loaded(&array, array.tensor->rank, lengths);
}

TFCKPT_PY_GROUP(graph, TFCKPT_PY_FUNCTION(freeze), TFCKPT_PY_FUNCTION(sparsify_gather),
                TFCKPT_PY_FUNCTION(read_variable));
