/* Edits, and the views that they make. */
#include "support/binding.h"

static void release_edits(void *edits) {
  tfckpt_edits_free(edits);
}

static const tfckpt_py_kind EDITS = {"list of edits", release_edits};

static PyObject *from_kind(const void *item, const void *Py_UNUSED(context)) {
  const tfckpt_edit_kind *kind = item;
  return Py_BuildValue("sz", kind->name, kind->argument);
}

static PyObject *kinds(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
  size_t count;
  const tfckpt_edit_kind *all = tfckpt_edit_kinds(&count);
  return tfckpt_py_list(all, count, sizeof *all, from_kind, NULL);
}

static PyObject *new_edits(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
  tfckpt_error err;
  tfckpt_edits *edits;
  return tfckpt_py_check(tfckpt_edits_new(&edits, &err), &err) ? tfckpt_py_wrap(&EDITS, edits, NULL)
                                                               : NULL;
}

static int to_edits(PyObject *handle, void *edits) {
  return (*(tfckpt_edits **)edits = tfckpt_py_unwrap(&EDITS, handle)) != NULL;
}

static PyObject *add(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_edits *edits;
  const char *name, *argument = NULL;
  PyObject *text;
  if (!PyArg_ParseTuple(args, "O&O&sO", tfckpt_py_to_call, &call, to_edits, &edits, &name, &text) ||
      (text != Py_None && !(argument = tfckpt_py_text(call, text))) ||
      !tfckpt_py_check(tfckpt_edits_add(edits, name, argument, &call->err), &call->err))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *salvage(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_edits *edits;
  if (!PyArg_ParseTuple(args, "O&", to_edits, &edits)) return NULL;
  return PyBool_FromLong(tfckpt_edits_salvage(edits));
}

static PyObject *from_change(const void *item, const void *Py_UNUSED(context)) {
  const tfckpt_change *change = item;
  return Py_BuildValue("NNN", tfckpt_py_from_name(change->from),
                       change->to ? tfckpt_py_from_name(change->to) : Py_NewRef(Py_None),
                       tfckpt_py_from_text(change->how));
}

/* Gives the view for a target, and for a dry run, the plan. */
static PyObject *apply(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *handle, *path_object, *options_object;
  tfckpt_source *source, *view;
  tfckpt_edits *edits;
  const char *path;
  tfckpt_write_options options;
  tfckpt_format format;
  const tfckpt_change *plan = NULL;
  size_t count = 0;
  if (!PyArg_ParseTuple(args, "O&OO&OO", tfckpt_py_to_call, &call, &handle, to_edits, &edits,
                        &path_object, &options_object) ||
      !tfckpt_py_to_source(handle, &source) || !(path = tfckpt_py_path(call, path_object)) ||
      !tfckpt_py_write_options(call, options_object, &options) ||
      !TFCKPT_PY_RUN(call, tfckpt_target_format(path, options.format, &format, &call->err)) ||
      !TFCKPT_PY_RUN(call,
                     tfckpt_edit_with_plan(source, edits, format, &call->run, &view,
                                           options.dry_run ? &plan : NULL, &count, &call->err)))
    return NULL;
  PyObject *edited = tfckpt_py_from_source(view, handle);
  if (!edited) return NULL;
  return Py_BuildValue("NN", edited,
                       options.dry_run
                           ? tfckpt_py_list(plan, count, sizeof *plan, from_change, NULL)
                           : Py_NewRef(Py_None));
}

TFCKPT_PY_GROUP(editing, TFCKPT_PY_FUNCTION(kinds), TFCKPT_PY_FUNCTION(new_edits),
                TFCKPT_PY_FUNCTION(add), TFCKPT_PY_FUNCTION(salvage), TFCKPT_PY_FUNCTION(apply));
