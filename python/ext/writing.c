/* Writing whole sources, or a tensor at a time. */
#include "support/binding.h"

#include <unistd.h>

static PyObject *write_path(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_source *source;
  PyObject *path_object, *options_object;
  const char *path;
  tfckpt_write_options options;
  if (!PyArg_ParseTuple(args, "O&O&OO", tfckpt_py_to_call, &call, tfckpt_py_to_source, &source,
                        &path_object, &options_object) ||
      !(path = tfckpt_py_path(call, path_object)) ||
      !tfckpt_py_write_options(call, options_object, &options) ||
      !TFCKPT_PY_RUN(call, tfckpt_write(source, path, &options, &call->err)))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *target_format(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *path_object, *options_object;
  const char *path;
  tfckpt_write_options options;
  tfckpt_format format;
  if (!PyArg_ParseTuple(args, "O&OO", tfckpt_py_to_call, &call, &path_object, &options_object) ||
      !(path = tfckpt_py_path(call, path_object)) ||
      !tfckpt_py_write_options(call, options_object, &options) ||
      !TFCKPT_PY_RUN(call, tfckpt_target_format(path, options.format, &format, &call->err)))
    return NULL;
  return PyUnicode_FromString(tfckpt_format_name(format));
}

static PyObject *write_memory(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_source *source;
  PyObject *options_object;
  tfckpt_write_options options;
  void *data;
  size_t size;
  if (!PyArg_ParseTuple(args, "O&O&O", tfckpt_py_to_call, &call, tfckpt_py_to_source, &source,
                        &options_object) ||
      !tfckpt_py_write_options(call, options_object, &options) ||
      !TFCKPT_PY_RUN(call, tfckpt_write_memory(source, &options, &data, &size, &call->err)))
    return NULL;
  PyObject *bytes = PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
  tfckpt_free(data);
  return bytes;
}

static PyObject *merge_move(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *handles, *path_object, *options_object;
  tfckpt_source **sources;
  size_t count;
  const char *path;
  tfckpt_write_options options;
  if (!PyArg_ParseTuple(args, "O&OOO", tfckpt_py_to_call, &call, &handles, &path_object,
                        &options_object) ||
      !(sources = tfckpt_py_sources(call, handles, &count)) ||
      !(path = tfckpt_py_path(call, path_object)) ||
      !tfckpt_py_write_options(call, options_object, &options) ||
      !TFCKPT_PY_RUN(call, tfckpt_merge_move(sources, count, path, &options, &call->err)))
    return NULL;
  Py_RETURN_NONE;
}

typedef struct owned_writer {
  tfckpt_writer *writer; /* NULL once it is finished */
  pid_t process;
} owned_writer;

/* A forked child must not remove the files that its parent is writing. */
static void discard(owned_writer *owned) {
  if (owned->process == getpid()) tfckpt_writer_free(owned->writer);
  owned->writer = NULL;
}

static void release_writer(void *owned) {
  discard(owned);
  PyMem_Free(owned);
}

static const tfckpt_py_kind WRITER = {"writer", release_writer};

/* The call lasts as long as the writer, whose progress and notes it reports. */
static PyObject *new_writer(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *call_handle, *path_object, *options_object;
  const char *path;
  tfckpt_write_options options;
  if (!PyArg_ParseTuple(args, "OOO", &call_handle, &path_object, &options_object) ||
      !tfckpt_py_to_call(call_handle, &call) || !(path = tfckpt_py_path(call, path_object)) ||
      !tfckpt_py_write_options(call, options_object, &options))
    return NULL;
  owned_writer *owned = PyMem_Calloc(1, sizeof *owned);
  if (!owned) return PyErr_NoMemory();
  owned->process = getpid();
  PyObject *handle = tfckpt_py_wrap(&WRITER, owned, call_handle);
  if (handle && !TFCKPT_PY_RUN(call, tfckpt_writer_new(path, &options, &owned->writer, &call->err)))
    Py_CLEAR(handle);
  return handle;
}

static int to_writer(PyObject *handle, void *out) {
  const owned_writer *owned = tfckpt_py_unwrap(&WRITER, handle);
  if (!owned) return 0;
  *(tfckpt_writer **)out = owned->writer;
  if (owned->writer) return 1;
  tfckpt_py_fail("InvalidArgumentError", "the writer is closed");
  return 0;
}

static PyObject *add(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_writer *writer;
  PyObject *name, *value, *sizes = NULL;
  const char *slice = "";
  tfckpt_input input;
  const int64_t *shape;
  size_t rank;
  if (!PyArg_ParseTuple(args, "O&O&OO|Os", tfckpt_py_to_call, &call, to_writer, &writer, &name,
                        &value, &sizes, &slice) ||
      !tfckpt_py_input(call, name, value, &input) ||
      (sizes && !((shape = tfckpt_py_shape(call, sizes, &rank)) &&
                  tfckpt_py_input_slice(call, rank, shape, slice, &input))) ||
      !TFCKPT_PY_RUN(call, tfckpt_writer_add(writer, &input, &call->err)))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *commit(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_writer *writer;
  if (!PyArg_ParseTuple(args, "O&O&", tfckpt_py_to_call, &call, to_writer, &writer) ||
      !TFCKPT_PY_RUN(call, tfckpt_writer_commit(writer, &call->err)))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *close_writer(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *handle;
  owned_writer *owned;
  if (!PyArg_ParseTuple(args, "O", &handle) || !(owned = tfckpt_py_unwrap(&WRITER, handle)))
    return NULL;
  discard(owned);
  Py_RETURN_NONE;
}

TFCKPT_PY_GROUP(writing, TFCKPT_PY_FUNCTION(write_path), TFCKPT_PY_FUNCTION(target_format),
                TFCKPT_PY_FUNCTION(write_memory), TFCKPT_PY_FUNCTION(merge_move),
                TFCKPT_PY_FUNCTION(new_writer), TFCKPT_PY_FUNCTION(add), TFCKPT_PY_FUNCTION(commit),
                TFCKPT_PY_FUNCTION(close_writer));
