/* The library's storage callbacks over a Storage of _filesystem.py. Any thread may call them. */
#include "support/internal.h"

/* Turns the exception that is set into the library's error. */
static tfckpt_status report(PyObject *storage, tfckpt_error *err) {
  PyObject *type, *exception, *traceback;
  PyErr_Fetch(&type, &exception, &traceback);
  PyErr_NormalizeException(&type, &exception, &traceback);
  if (traceback) PyException_SetTraceback(exception, traceback);
  tfckpt_status st = TFCKPT_NOT_FOUND;
  if (!PyErr_GivenExceptionMatches(type, PyExc_FileNotFoundError)) {
    st = PyErr_GivenExceptionMatches(type, PyExc_Exception) ? TFCKPT_IO : TFCKPT_CANCELLED;
    PyObject *account = PyObject_CallMethod(storage, "explain", "(O)", exception);
    const char *message;
    if (account && PyArg_ParseTuple(account, "si", &message, &err->system_error))
      PyOS_snprintf(err->message, sizeof err->message, "%s", message);
    Py_XDECREF(account);
    PyErr_Clear();
  }
  Py_XDECREF(type);
  Py_XDECREF(exception);
  Py_XDECREF(traceback);
  return st;
}

/* An exception that is already set, by the progress callback, is cancelling the call. */
static tfckpt_status enter(PyGILState_STATE *gil) {
  *gil = PyGILState_Ensure();
  return PyErr_Occurred() ? TFCKPT_CANCELLED : TFCKPT_OK;
}

static tfckpt_status leave(PyGILState_STATE gil, tfckpt_status st, PyObject *storage,
                           PyObject *result, tfckpt_error *err) {
  if (!st && PyErr_Occurred()) st = report(storage, err);
  Py_XDECREF(result);
  PyGILState_Release(gil);
  return st;
}

static tfckpt_status on_size(void *storage, const char *path, uint64_t *size, tfckpt_error *err) {
  PyGILState_STATE gil;
  tfckpt_status st = enter(&gil);
  PyObject *result = st ? NULL : PyObject_CallMethod(storage, "size", "y", path);
  if (result) *size = PyLong_AsUnsignedLongLong(result);
  return leave(gil, st, storage, result, err);
}

static tfckpt_status on_read(void *storage, const char *path, uint64_t offset, size_t size,
                             void *out, tfckpt_error *err) {
  PyGILState_STATE gil;
  tfckpt_status st = enter(&gil);
  PyObject *result = st ? NULL
                        : PyObject_CallMethod(storage, "read", "yKn", path,
                                              (unsigned long long)offset, (Py_ssize_t)size);
  Py_buffer bytes;
  if (result && !PyObject_GetBuffer(result, &bytes, PyBUF_SIMPLE)) {
    if ((size_t)bytes.len == size)
      memcpy(out, bytes.buf, size);
    else
      PyErr_Format(PyExc_OSError, "asked for %zu bytes and got %zd", size, bytes.len);
    PyBuffer_Release(&bytes);
  }
  return leave(gil, st, storage, result, err);
}

static tfckpt_status on_list(void *storage, const char *folder, tfckpt_list_add add, void *listing,
                             tfckpt_error *err) {
  PyGILState_STATE gil;
  tfckpt_status st = enter(&gil);
  PyObject *names = st ? NULL : PyObject_CallMethod(storage, "names", "y", folder);
  for (Py_ssize_t i = 0; names && !st && i < PyList_Size(names); i++) {
    const char *name = PyBytes_AsString(PyList_GetItem(names, i));
    if (!name) break;
    st = add(listing, name, err);
  }
  return leave(gil, st, storage, names, err);
}

static void on_retain(void *storage) {
  PyGILState_STATE gil = PyGILState_Ensure();
  Py_IncRef(storage);
  PyGILState_Release(gil);
}

static void on_release(void *storage) {
  PyGILState_STATE gil = PyGILState_Ensure();
  Py_DecRef(storage);
  PyGILState_Release(gil);
}

const tfckpt_storage *tfckpt_py_storage(tfckpt_py_call *call, PyObject *filesystem) {
  PyObject *storage = tfckpt_py_keep(
      call, tfckpt_py_call_python("tfckpt._filesystem", "Storage", "(O)", filesystem));
  PyObject *distant =
      storage ? tfckpt_py_keep(call, PyObject_GetAttrString(storage, "distant")) : NULL;
  tfckpt_storage *callbacks = distant ? tfckpt_py_scratch(call, 1, sizeof *callbacks) : NULL;
  if (callbacks)
    *callbacks = (tfckpt_storage){.size = on_size,
                                  .read = on_read,
                                  .list = on_list,
                                  .retain = on_retain,
                                  .release = on_release,
                                  .user = storage,
                                  .distant = distant == Py_True};
  return callbacks;
}
