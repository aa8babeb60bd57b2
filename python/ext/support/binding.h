/* What all bindings share.
 *
 * To add a group of bindings, NAME, add three files and edit none:
 *
 * 1. ext/NAME.c becomes the module tfckpt._native.NAME. Its functions take positional arguments.
 *
 *        static PyObject *count(PyObject *Py_UNUSED(module), PyObject *args) {
 *          tfckpt_py_call *call;
 *          tfckpt_source *source;
 *          size_t n;
 *          if (!PyArg_ParseTuple(args, "O&O&", tfckpt_py_to_call, &call,
 *                                tfckpt_py_to_source, &source) ||
 *              !TFCKPT_PY_RUN(call, tfckpt_count(source, &call->run, &n, &call->err)))
 *            return NULL;
 *          return PyLong_FromSize_t(n);
 *        }
 *        TFCKPT_PY_GROUP(NAME, TFCKPT_PY_FUNCTION(count));
 *
 * 2. tfckpt/_native/NAME.pyi gives their types.
 * 3. A module of tfckpt/ gives them keywords, defaults and docstrings, with the help of
 *    _options.py, of as_source in _checkpoint.py and, to write with edits, of Output in
 *    _convert.py. Its public names are listed in __init__.py.
 *
 *        def count(src: AnySource, *, threads: int | None = None,
 *                  progress: Progress | None = None) -> int:
 *            call = new_call(threads, progress)
 *            return NAME.count(call, as_source(src, call))
 *
 * Whatever a helper here makes from a call lasts as long as that call, so a binding frees only the
 * library's results. A helper that returns NULL, false or 0 has set an exception. */
#ifndef TFCKPT_PY_BINDING_H
#define TFCKPT_PY_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <string.h>
#include <tfckpt.h>

/* ---- Groups ---- */

#define TFCKPT_PY_FUNCTION(name) \
  { #name, name, METH_VARARGS, NULL }
#define TFCKPT_PY_GROUP(name, ...) PyMethodDef tfckpt_py_group_##name[] = {__VA_ARGS__, {0}}

/* ---- Handles: Python objects that own something of the library's ---- */

/* A handle's kind is the address of one of these. */
typedef struct tfckpt_py_kind {
  const char *name;
  void (*release)(void *pointer);
} tfckpt_py_kind;

/* Takes over `pointer`, even on failure. `owner`, which may be NULL, outlives every use of it but
 * the release: the garbage collector may empty that first. A handle has no close: dropping the last
 * reference is safe even while another thread is in a call. */
PyObject *tfckpt_py_wrap(const tfckpt_py_kind *kind, void *pointer, PyObject *owner);
void *tfckpt_py_unwrap(const tfckpt_py_kind *kind, PyObject *object);

/* `owner` is whatever holds the memory that the source reads: for a view, its inputs' handles. */
PyObject *tfckpt_py_from_source(tfckpt_source *source, PyObject *owner);
int tfckpt_py_to_source(PyObject *object, void *source); /* for "O&": tfckpt_source * */

/* All of a binding for tfckpt_open_for_merge or the like. `args` are a call, a list of paths as
 * bytes, and open options; the result is a list of sources. */
PyObject *tfckpt_py_open_all(PyObject *args, __typeof__(tfckpt_open_for_merge) *open);

/* ---- Calls ---- */

/* One call from Python, on one thread. `run` carries `threads=` and `progress=`, answers Ctrl-C,
 * and logs notes. */
typedef struct tfckpt_py_call {
  tfckpt_run run;
  tfckpt_error err;
  PyObject *kept; /* a list of all that must last as long as the call */
  PyObject *progress;
  PyThreadState *thread;
  int64_t next_signal_check;
} tfckpt_py_call;

int tfckpt_py_to_call(PyObject *handle, void *call); /* for "O&": tfckpt_py_call * */

/* Evaluates a library call that reports to `call->err`, without the GIL. True if it succeeded. */
#define TFCKPT_PY_RUN(call, status) \
  ((call)->thread = PyEval_SaveThread(), tfckpt_py_resume(call, status))
bool tfckpt_py_resume(tfckpt_py_call *call, tfckpt_status status);

/* The same for a quick call that keeps the GIL. */
bool tfckpt_py_check(tfckpt_status status, const tfckpt_error *err);

/* Raises the tfckpt.Error of that class name, with PyUnicode_FromFormat's format. Returns NULL. */
PyObject *tfckpt_py_fail(const char *class_name, const char *format, ...);

/* Takes over a new reference, or NULL, and lends it back. */
PyObject *tfckpt_py_keep(tfckpt_py_call *call, PyObject *object);
/* Zeroed memory. */
void *tfckpt_py_scratch(tfckpt_py_call *call, size_t count, size_t size);

/* ---- Arguments ---- */

/* A str, as UTF-8, or bytes. It ends with NUL. tfckpt_py_text refuses any other NUL. */
bool tfckpt_py_bytes(tfckpt_py_call *call, PyObject *text, tfckpt_bytes *out);
const char *tfckpt_py_text(tfckpt_py_call *call, PyObject *text);
/* A str or a PathLike. */
const char *tfckpt_py_path(tfckpt_py_call *call, PyObject *path);

/* Each of these takes a list or a tuple. */
const char **tfckpt_py_texts(tfckpt_py_call *call, PyObject *texts, size_t *count);
tfckpt_source **tfckpt_py_sources(tfckpt_py_call *call, PyObject *handles, size_t *count);
const int64_t *tfckpt_py_shape(tfckpt_py_call *call, PyObject *sizes, size_t *rank);

/* These take the results of open_options, write_options and selection in _options.py. */
bool tfckpt_py_open_options(tfckpt_py_call *call, PyObject *options, tfckpt_open_options *out);
bool tfckpt_py_write_options(tfckpt_py_call *call, PyObject *options, tfckpt_write_options *out);
bool tfckpt_py_selection(tfckpt_py_call *call, PyObject *selection, tfckpt_selection *out);

/* `text` is "I/N", or NULL, which gives NULL. */
bool tfckpt_py_part(tfckpt_py_call *call, const char *text, const tfckpt_part **out);

int tfckpt_py_to_dtype(PyObject *name, void *dtype); /* for "O&": tfckpt_dtype */

/* The tensor of that name. If there is none, only tfckpt_py_find raises. */
const tfckpt_tensor *tfckpt_py_lookup(const tfckpt_source *source, PyObject *name);
const tfckpt_tensor *tfckpt_py_find(const tfckpt_source *source, PyObject *name);

/* Describes any array that `save` takes as a whole tensor, in place if it can. The result points
 * into `name` and `value` too. */
bool tfckpt_py_input(tfckpt_py_call *call, PyObject *name, PyObject *value, tfckpt_input *out);

/* Makes `input` a slice, given as text, of a tensor of that shape. Its values must have the slice's
 * shape, or be flat. */
bool tfckpt_py_input_slice(tfckpt_py_call *call, size_t rank, const int64_t *shape,
                           const char *text, tfckpt_input *input);

/* Gives the shape of a slice that fits its tensor, and returns its count of elements. */
size_t tfckpt_py_lengths(size_t rank, const int64_t *shape, const tfckpt_extent *slice,
                         int64_t *lengths);

/* The elements of a contiguous int64 array, as made by int64_array in _arrays.py. */
const int64_t *tfckpt_py_int64s(PyObject *object, size_t *count);

/* ---- Results ---- */

/* A str. Bytes that are not UTF-8 are escaped as in file names, so that they can be given back. */
PyObject *tfckpt_py_from_bytes(tfckpt_bytes text);
PyObject *tfckpt_py_from_text(const char *text); /* None for NULL */
PyObject *tfckpt_py_from_name(const tfckpt_tensor *tensor);
PyObject *tfckpt_py_from_shape(size_t rank, const int64_t *shape);
PyObject *tfckpt_py_from_slice(size_t rank, const tfckpt_extent *slice); /* "0,2:-" */

/* A list of `convert(items + i * size, context)`. */
PyObject *tfckpt_py_list(const void *items, size_t count, size_t size,
                         PyObject *(*convert)(const void *item, const void *context),
                         const void *context);
/* A list of str. Frees the paths. */
PyObject *tfckpt_py_take_paths(char **paths, size_t count);
/* A list of (name, text). Frees the summaries. */
PyObject *tfckpt_py_take_summaries(tfckpt_summary *summaries, size_t count);

/* A NumPy array with a copy of `data`; if that is NULL, with numbers yet to be filled in. */
PyObject *tfckpt_py_array(tfckpt_dtype dtype, size_t rank, const int64_t *shape, const void *data);
void *tfckpt_py_array_data(PyObject *array);

/* A NumPy array over what the library loaded. Takes over `array->memory`, even on failure. */
PyObject *tfckpt_py_from_loaded(tfckpt_array *array, size_t rank, const int64_t *shape);

#endif
