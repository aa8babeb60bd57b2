/* NumPy arrays from the library's values. */
#include "support/internal.h"

#define DTYPE_COUNT (TFCKPT_FLOAT4_E2M1FN + 1)
#define STRINGS_BETWEEN_SIGNAL_CHECKS (1 << 20)

PyObject *tfckpt_py_variant;
static PyObject *descrs[DTYPE_COUNT]; /* filled on demand, since some need ml_dtypes */

bool tfckpt_py_init_arrays(void) {
  PyObject *module = PyImport_ImportModule("tfckpt._dtypes");
  tfckpt_py_variant = module ? PyObject_GetAttrString(module, "Variant") : NULL;
  Py_XDECREF(module);
  return tfckpt_py_variant;
}

PyArray_Descr *tfckpt_py_descr(tfckpt_dtype dtype) {
  if (dtype >= DTYPE_COUNT)
    return (PyArray_Descr *)tfckpt_py_fail("UnsupportedError", "dtype %d is unknown", dtype);
  if (!descrs[dtype])
    descrs[dtype] = tfckpt_py_call_python("tfckpt._dtypes", "numpy_dtype", "(s)",
                                          tfckpt_dtype_describe(dtype)->name);
  return (PyArray_Descr *)descrs[dtype];
}

tfckpt_dtype tfckpt_py_known_dtype(const PyArray_Descr *descr) {
  for (int dtype = 1; dtype < DTYPE_COUNT; dtype++)
    if (descrs[dtype] == (const PyObject *)descr) return (tfckpt_dtype)dtype;
  return 0;
}

/* With `data`, the array only points to it. */
static PyObject *new_array(tfckpt_dtype dtype, size_t rank, const int64_t *shape, void *data,
                           int flags) {
  PyArray_Descr *descr = tfckpt_py_descr(dtype);
  if (!descr) return NULL;
  Py_INCREF((PyObject *)descr);
  PyObject *array =
      PyArray_NewFromDescr(&PyArray_Type, descr, (int)rank, shape, NULL, data, flags, NULL);
  if (array || !PyErr_ExceptionMatches(PyExc_ValueError)) return array;
  PyErr_Clear();
  return tfckpt_py_fail("UnsupportedError",
                        "NumPy cannot hold this %zu-dimensional shape: it is too deep or too large",
                        rank);
}

static bool fill_strings(PyObject *array, const tfckpt_bytes *strings, bool variants) {
  PyObject **items = tfckpt_py_array_data(array);
  for (npy_intp i = 0, count = PyArray_SIZE((PyArrayObject *)array); i < count; i++) {
    const char *data = strings[i].size ? strings[i].data : "";
    Py_ssize_t size = (Py_ssize_t)strings[i].size;
    items[i] = variants ? PyObject_CallFunction(tfckpt_py_variant, "y#", data, size)
                        : PyBytes_FromStringAndSize(data, size);
    if (!items[i] || (i % STRINGS_BETWEEN_SIGNAL_CHECKS == 0 && PyErr_CheckSignals())) return false;
  }
  return true;
}

PyObject *tfckpt_py_array(tfckpt_dtype dtype, size_t rank, const int64_t *shape, const void *data) {
  const tfckpt_dtype_info *info = tfckpt_dtype_describe(dtype);
  PyObject *array = new_array(dtype, rank, shape, NULL, 0);
  if (!array || !data) return array;
  if (info->kind != TFCKPT_KIND_BYTES)
    memcpy(tfckpt_py_array_data(array), data,
           (size_t)PyArray_SIZE((PyArrayObject *)array) * info->size);
  else if (!fill_strings(array, data, dtype == TFCKPT_VARIANT))
    Py_CLEAR(array);
  return array;
}

void *tfckpt_py_array_data(PyObject *array) {
  return PyArray_DATA((PyArrayObject *)array);
}

static void release_memory(void *memory) {
  tfckpt_memory_release(memory);
}

/* Takes over `memory`, and lends the object that keeps it. */
static PyObject *base_for(tfckpt_py_bases *bases, tfckpt_memory *memory, bool borrowed) {
  static const tfckpt_py_kind MEMORY = {"memory", release_memory};
  if (bases->base[borrowed] && bases->memory[borrowed] == memory) {
    tfckpt_memory_release(memory);
    return bases->base[borrowed];
  }
  Py_XDECREF(bases->base[borrowed]);
  bases->memory[borrowed] = memory;
  return bases->base[borrowed] = borrowed ? tfckpt_py_wrap(&MEMORY, memory, bases->lender)
                                          : tfckpt_py_wrap_writable(&MEMORY, memory);
}

static PyObject *take_over(tfckpt_py_bases *bases, tfckpt_array *array, size_t rank,
                           const int64_t *shape) {
  tfckpt_dtype dtype = array->tensor->dtype;
  tfckpt_memory *memory = array->memory;
  array->memory = NULL;
  if (tfckpt_dtype_describe(dtype)->kind == TFCKPT_KIND_BYTES) {
    PyObject *strings = tfckpt_py_array(dtype, rank, shape, array->data);
    tfckpt_memory_release(memory);
    return strings;
  }
  PyObject *base = base_for(bases, memory, array->borrowed);
  PyObject *numbers =
      base ? new_array(dtype, rank, shape, array->data, array->borrowed ? 0 : NPY_ARRAY_WRITEABLE)
           : NULL;
  if (numbers && PyArray_SetBaseObject((PyArrayObject *)numbers, Py_NewRef(base)))
    Py_CLEAR(numbers);
  return numbers;
}

PyObject *tfckpt_py_from_shared(tfckpt_py_bases *bases, tfckpt_array *array, size_t rank,
                                const int64_t *shape) {
  PyObject *result = take_over(bases, array, rank, shape);
  return result ? result
                : tfckpt_py_blame((tfckpt_bytes){array->tensor->name, array->tensor->name_size});
}

void tfckpt_py_bases_end(tfckpt_py_bases *bases) {
  Py_XDECREF(bases->base[false]);
  Py_XDECREF(bases->base[true]);
}

PyObject *tfckpt_py_from_loaded(tfckpt_array *array, size_t rank, const int64_t *shape) {
  tfckpt_py_bases bases = {0};
  PyObject *result = tfckpt_py_from_shared(&bases, array, rank, shape);
  tfckpt_py_bases_end(&bases);
  return result;
}
