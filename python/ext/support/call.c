/* Running the library from Python: the GIL, signals, progress, notes and errors.
 *
 * An exception that a callback raises stays set on the calling thread while the library unwinds. */
#include "support/internal.h"

#include <time.h>

/* Taking the GIL can mean waiting for another thread, so signals are looked for sparingly. */
#define SIGNAL_INTERVAL_MS 50

static const tfckpt_py_kind CALL = {"call", PyMem_Free}, SCRATCH = {"scratch", PyMem_Free};

static int64_t milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool on_progress(void *user, uint64_t done, uint64_t total) {
  tfckpt_py_call *call = user;
  int64_t now = milliseconds();
  if (!call->progress && now < call->next_signal_check) return true;
  call->next_signal_check = now + SIGNAL_INTERVAL_MS;
  PyGILState_STATE gil = PyGILState_Ensure();
  if (!PyErr_Occurred() && !PyErr_CheckSignals() && call->progress)
    Py_XDECREF(PyObject_CallFunction(call->progress, "KK", (unsigned long long)done,
                                     (unsigned long long)total));
  bool proceed = !PyErr_Occurred();
  PyGILState_Release(gil);
  return proceed;
}

static void on_note(void *user, const char *message) {
  PyGILState_STATE gil = PyGILState_Ensure();
  if (!PyErr_Occurred())
    Py_XDECREF(
        tfckpt_py_call_python("tfckpt._errors", "note", "(N)", tfckpt_py_from_text(message)));
  if (PyErr_Occurred()) ((tfckpt_py_call *)user)->next_signal_check = 0;
  PyGILState_Release(gil);
}

PyObject *tfckpt_py_new_call(PyObject *Py_UNUSED(module), PyObject *args) {
  int threads;
  PyObject *progress;
  if (!PyArg_ParseTuple(args, "iO", &threads, &progress)) return NULL;
  PyObject *kept = progress == Py_None ? PyList_New(0) : Py_BuildValue("[O]", progress);
  if (!kept) return NULL;
  tfckpt_py_call *call = PyMem_Malloc(sizeof *call);
  if (call)
    *call = (tfckpt_py_call){.run = {.threads = (unsigned)threads,
                                     .progress = on_progress,
                                     .note = on_note,
                                     .user = call},
                             .kept = kept,
                             .progress = progress == Py_None ? NULL : progress,
                             .next_signal_check = milliseconds() + SIGNAL_INTERVAL_MS};
  PyObject *handle = call ? tfckpt_py_wrap(&CALL, call, kept) : PyErr_NoMemory();
  Py_DECREF(kept);
  return handle;
}

int tfckpt_py_to_call(PyObject *handle, void *call) {
  return (*(tfckpt_py_call **)call = tfckpt_py_unwrap(&CALL, handle)) != NULL;
}

static PyObject *raise_error(const char *class_name, PyObject *message, int system_error) {
  PyObject *error = tfckpt_py_call_python("tfckpt._errors", "make_error", "(sNi)", class_name,
                                          message, system_error);
  if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
  Py_XDECREF(error);
  return NULL;
}

PyObject *tfckpt_py_fail(const char *class_name, const char *format, ...) {
  va_list values;
  va_start(values, format);
  PyObject *message = PyUnicode_FromFormatV(format, values);
  va_end(values);
  return raise_error(class_name, message, 0);
}

PyObject *tfckpt_py_blame(tfckpt_bytes name) {
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  Py_XDECREF(
      tfckpt_py_call_python("tfckpt._errors", "blame", "(ON)", error, tfckpt_py_from_bytes(name)));
  PyErr_Restore(type, error, traceback);
  return NULL;
}

static const char *class_of(tfckpt_status status) {
  switch (status) {
    case TFCKPT_INVALID_ARGUMENT: return "InvalidArgumentError";
    case TFCKPT_NOT_FOUND: return "NotFoundError";
    case TFCKPT_NO_SUCH_KEY: return "NoSuchKeyError";
    case TFCKPT_EXISTS: return "ExistsError";
    case TFCKPT_CORRUPT: return "CorruptError";
    case TFCKPT_INCOMPLETE: return "IncompleteError";
    case TFCKPT_UNSUPPORTED: return "UnsupportedError";
    case TFCKPT_LIMIT: return "LimitError";
    case TFCKPT_IO: return "StorageError";
    case TFCKPT_NO_MEMORY: return "OutOfMemoryError";
    default: return "Error";
  }
}

bool tfckpt_py_check(tfckpt_status status, const tfckpt_error *err) {
  if (status && !PyErr_Occurred())
    raise_error(class_of(status), tfckpt_py_from_text(err->message), err->system_error);
  return !status;
}

/* A note's handler raised, too late to stop the call. The caller has a result to deliver. */
static void defer_exception(void) {
  if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
    PyErr_Clear();
    PyErr_SetInterrupt();
  } else {
    PyErr_WriteUnraisable(NULL);
  }
}

bool tfckpt_py_resume(tfckpt_py_call *call, tfckpt_status status) {
  PyEval_RestoreThread(call->thread);
  if (!status && PyErr_Occurred()) defer_exception();
  return tfckpt_py_check(status, &call->err);
}

PyObject *tfckpt_py_keep(tfckpt_py_call *call, PyObject *object) {
  bool kept = object && !PyList_Append(call->kept, object);
  Py_XDECREF(object);
  return kept ? object : NULL;
}

void *tfckpt_py_scratch(tfckpt_py_call *call, size_t count, size_t size) {
  void *memory = PyMem_Calloc(count, size);
  if (!memory) return PyErr_NoMemory();
  return tfckpt_py_keep(call, tfckpt_py_wrap(&SCRATCH, memory, NULL)) ? memory : NULL;
}
