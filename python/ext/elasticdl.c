/* ElasticDL's parameter servers, and their tensor message. */
#include "support/binding.h"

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
  tfckpt_py_call *call;
  PyObject *text;
  tfckpt_bytes name;
  unsigned shards;
  if (!PyArg_ParseTuple(args, "O&OI", tfckpt_py_to_call, &call, &text, &shards) ||
      !tfckpt_py_bytes(call, text, &name))
    return NULL;
  return PyLong_FromUnsignedLong(tfckpt_elasticdl_shard_of_name(name, shards));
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
  tfckpt_elasticdl_tensor tensor = {0};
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

TFCKPT_PY_GROUP(elasticdl, TFCKPT_PY_FUNCTION(restore), TFCKPT_PY_FUNCTION(kinds),
                TFCKPT_PY_FUNCTION(shard_of_name), TFCKPT_PY_FUNCTION(encode_tensor),
                TFCKPT_PY_FUNCTION(decode_tensor));
