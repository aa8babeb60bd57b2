/* Embedding tables, and what is ElasticDL's alone. Calls on a table keep the GIL, which is its
 * lock. */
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

static PyObject *restore(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *handle;
  tfckpt_source *source, *view;
  unsigned shard, shards;
  if (!PyArg_ParseTuple(args, "O&OII", tfckpt_py_to_call, &call, &handle, &shard, &shards) ||
      !tfckpt_py_to_source(handle, &source) ||
      !TFCKPT_PY_RUN(
          call, tfckpt_elasticdl_restore(source, shard, shards, &call->run, &view, &call->err)))
    return NULL;
  return tfckpt_py_from_source(view, handle);
}

/* Each tensor's name, and whether it is a table. */
static PyObject *kinds(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_source *source;
  if (!PyArg_ParseTuple(args, "O&", tfckpt_py_to_source, &source)) return NULL;
  PyObject *dict = PyDict_New();
  for (size_t i = 0; dict && i < tfckpt_tensor_count(source); i++) {
    const tfckpt_tensor *tensor = tfckpt_tensor_at(source, i);
    PyObject *name = tfckpt_py_from_name(tensor);
    if (!name || PyDict_SetItem(dict, name, tensor->ids ? Py_True : Py_False)) Py_CLEAR(dict);
    Py_XDECREF(name);
  }
  return dict;
}

static PyObject *shard_of_name(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *name;
  Py_ssize_t size;
  unsigned shards;
  if (!PyArg_ParseTuple(args, "s#I", &name, &size, &shards)) return NULL;
  return PyLong_FromUnsignedLong(
      tfckpt_elasticdl_shard_of_name((tfckpt_bytes){name, (size_t)size}, shards));
}

static PyObject *join(const tfckpt_bytes parts[3]) {
  PyObject *bytes =
      PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(parts[0].size + parts[1].size + parts[2].size));
  char *at = bytes ? PyBytes_AsString(bytes) : NULL;
  for (size_t i = 0; at && i < 3; at += parts[i++].size)
    if (parts[i].size) memcpy(at, parts[i].data, parts[i].size);
  return bytes;
}

/* The array is contiguous and little-endian. */
static PyObject *encode_tensor(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *name, *array, *ids;
  Py_ssize_t size;
  tfckpt_input input;
  tfckpt_elasticdl_tensor tensor = {0};
  tfckpt_bytes parts[3];
  void *framing;
  if (!PyArg_ParseTuple(args, "O&OOnO", tfckpt_py_to_call, &call, &name, &array, &size, &ids) ||
      !tfckpt_py_input(call, name, array, &input) || !tfckpt_py_bytes(call, name, &tensor.name) ||
      !(tensor.ids = (int64_t *)tfckpt_py_int64s(ids, &tensor.id_count)))
    return NULL;
  tensor.dtype = input.dtype;
  tensor.content = (tfckpt_bytes){input.data, (size_t)size};
  for (; tensor.rank < input.rank; tensor.rank++)
    tensor.shape[tensor.rank] = input.shape[tensor.rank];
  if (!TFCKPT_PY_RUN(call, tfckpt_elasticdl_encode_tensor(&tensor, parts, &framing, &call->err)))
    return NULL;
  PyObject *bytes = join(parts);
  tfckpt_free(framing);
  return bytes;
}

static PyObject *from_tensor(const tfckpt_elasticdl_tensor *tensor) {
  PyObject *values =
      tfckpt_py_array(tensor->dtype, tensor->rank, tensor->shape, tensor->content.data);
  if (!values) return NULL;
  return Py_BuildValue("NNN", tfckpt_py_from_bytes(tensor->name), values,
                       tensor->id_count
                           ? tfckpt_py_array(TFCKPT_INT64, 1, tensor->shape, tensor->ids)
                           : Py_NewRef(Py_None));
}

static PyObject *decode_tensor(PyObject *Py_UNUSED(module), PyObject *args) {
  Py_buffer message;
  tfckpt_elasticdl_tensor tensor;
  tfckpt_error err;
  if (!PyArg_ParseTuple(args, "y*", &message)) return NULL;
  tfckpt_bytes bytes = {message.buf, (size_t)message.len};
  PyObject *result = tfckpt_py_check(tfckpt_elasticdl_decode_tensor(bytes, &tensor, &err), &err)
                         ? from_tensor(&tensor)
                         : NULL;
  tfckpt_free(tensor.ids);
  PyBuffer_Release(&message);
  return result;
}

TFCKPT_PY_GROUP(tables, TFCKPT_PY_FUNCTION(new_table), TFCKPT_PY_FUNCTION(load_table),
                TFCKPT_PY_FUNCTION(overview), TFCKPT_PY_FUNCTION(snapshot),
                TFCKPT_PY_FUNCTION(lookup), TFCKPT_PY_FUNCTION(assign), TFCKPT_PY_FUNCTION(restore),
                TFCKPT_PY_FUNCTION(kinds), TFCKPT_PY_FUNCTION(shard_of_name),
                TFCKPT_PY_FUNCTION(encode_tensor), TFCKPT_PY_FUNCTION(decode_tensor));
