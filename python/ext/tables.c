/* Embedding tables in memory. Calls on a table keep the GIL, which is its lock. */
#include "support/binding.h"

static void free_table(void *table) {
  tfckpt_embedding_free(table);
}

static const tfckpt_py_kind TABLE = {"embedding table", free_table};

static int to_table(PyObject *handle, void *out) {
  return (*(tfckpt_embedding **)out = tfckpt_py_unwrap(&TABLE, handle)) != NULL;
}

static PyObject *new_table(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_dtype dtype;
  Py_ssize_t width;
  tfckpt_embedding *table;
  tfckpt_error err;
  if (!PyArg_ParseTuple(args, "O&n", tfckpt_py_to_dtype, &dtype, &width) ||
      !tfckpt_py_check(tfckpt_embedding_new(dtype, width < 0 ? 0 : (size_t)width, &table, &err),
                       &err))
    return NULL;
  return tfckpt_py_wrap(&TABLE, table, NULL);
}

static PyObject *load_table(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_source *source;
  PyObject *name;
  const tfckpt_tensor *tensor;
  tfckpt_embedding *table;
  if (!PyArg_ParseTuple(args, "O&O&O", tfckpt_py_to_call, &call, tfckpt_py_to_source, &source,
                        &name) ||
      !(tensor = tfckpt_py_find(source, name)) ||
      !TFCKPT_PY_RUN(call, tfckpt_embedding_load(source, tensor, &call->run, &table, &call->err)))
    return NULL;
  return tfckpt_py_wrap(&TABLE, table, NULL);
}

static PyObject *overview(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_embedding *table;
  if (!PyArg_ParseTuple(args, "O&", to_table, &table)) return NULL;
  tfckpt_embedding_rows all = tfckpt_embedding_snapshot(table);
  tfckpt_memory_release(all.memory);
  return Py_BuildValue("sll", tfckpt_dtype_describe(all.dtype)->name, all.shape[0], all.shape[1]);
}

/* A read-only array over the ids or the rows of the table as it is now. */
static PyObject *share(tfckpt_embedding *table, bool ids) {
  tfckpt_embedding_rows all = tfckpt_embedding_snapshot(table);
  tfckpt_array array = {
      .tensor = &(tfckpt_tensor){.name = "", .dtype = ids ? TFCKPT_INT64 : all.dtype},
      .data = (void *)(ids ? (const void *)all.ids : all.data),
      .memory = all.memory,
      .borrowed = true};
  return tfckpt_py_from_loaded(&array, ids ? 1 : 2, all.shape);
}

static PyObject *snapshot(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_embedding *table;
  if (!PyArg_ParseTuple(args, "O&", to_table, &table)) return NULL;
  PyObject *ids = share(table, true);
  return ids ? Py_BuildValue("NN", ids, share(table, false)) : NULL;
}

/* The arrays of these two are contiguous, and of the table's dtype and width. */
static PyObject *lookup(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_embedding *table;
  PyObject *ids_object, *absent, *rows;
  const int64_t *ids;
  size_t count;
  tfckpt_error err;
  if (!PyArg_ParseTuple(args, "O&OOO", to_table, &table, &ids_object, &absent, &rows) ||
      !(ids = tfckpt_py_int64s(ids_object, &count)) ||
      !tfckpt_py_check(
          tfckpt_embedding_lookup(table, ids, count,
                                  absent == Py_None ? NULL : tfckpt_py_array_data(absent),
                                  tfckpt_py_array_data(rows), &err),
          &err))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *assign(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_embedding *table;
  PyObject *ids_object, *rows;
  const int64_t *ids;
  size_t count;
  tfckpt_error err;
  if (!PyArg_ParseTuple(args, "O&OO", to_table, &table, &ids_object, &rows) ||
      !(ids = tfckpt_py_int64s(ids_object, &count)) ||
      !tfckpt_py_check(tfckpt_embedding_set(table, ids, count, tfckpt_py_array_data(rows), &err),
                       &err))
    return NULL;
  Py_RETURN_NONE;
}

TFCKPT_PY_GROUP(tables, TFCKPT_PY_FUNCTION(new_table), TFCKPT_PY_FUNCTION(load_table),
                TFCKPT_PY_FUNCTION(overview), TFCKPT_PY_FUNCTION(snapshot),
                TFCKPT_PY_FUNCTION(lookup), TFCKPT_PY_FUNCTION(assign));
