/* The caller's arrays, described to the library where they lie. */
#include "support/internal.h"

const int64_t *tfckpt_py_int64s(PyObject *object, size_t *count) {
  PyArrayObject *array = (PyArrayObject *)object;
  if (!PyArray_Check(object) || !PyArray_EquivTypenums(PyArray_TYPE(array), NPY_INT64) ||
      !PyArray_ISCARRAY_RO(array)) {
    PyErr_SetString(PyExc_TypeError, "expected a contiguous array of int64");
    return NULL;
  }
  *count = (size_t)PyArray_SIZE(array);
  return PyArray_DATA(array);
}

/* A private copy of the array keeps its elements alive, whatever happens to the original. */
static bool describe_strings(tfckpt_py_call *call, PyArrayObject *array, tfckpt_input *out) {
  size_t count = (size_t)PyArray_SIZE(array), variants = 0;
  PyObject *copy = tfckpt_py_keep(call, PyArray_NewCopy(array, NPY_CORDER));
  tfckpt_bytes *strings = copy ? tfckpt_py_scratch(call, count, sizeof *strings) : NULL;
  if (!strings) return false;
  PyObject **items = tfckpt_py_array_data(copy);
  for (size_t i = 0; i < count; i++) {
    PyObject *item = items[i] ? items[i] : Py_None;
    if (!PyBytes_CheckExact(item) && !PyUnicode_CheckExact(item))
      variants += PyObject_TypeCheck(item, (PyTypeObject *)tfckpt_py_variant);
    if (!tfckpt_py_bytes(call, item, &strings[i])) return false;
  }
  if (variants && variants < count)
    return tfckpt_py_fail("WrongTypeError", "it mixes variants and strings");
  if (count) out->dtype = variants ? TFCKPT_VARIANT : TFCKPT_STRING;
  out->data = strings;
  out->strides = NULL;
  return true;
}

/* Whatever is not a plain array of a dtype seen before is left to _arrays.py. */
static PyArrayObject *adapt(tfckpt_py_call *call, PyObject *name, PyObject *value,
                            tfckpt_input *out) {
  PyObject *adapted =
      tfckpt_py_keep(call, tfckpt_py_call_python("tfckpt._arrays", "adapt", "(OO)", name, value));
  PyObject *array, *ids;
  if (!adapted ||
      !PyArg_ParseTuple(adapted, "O!O&O", &PyArray_Type, &array, tfckpt_py_to_dtype, &out->dtype,
                        &ids) ||
      !tfckpt_py_descr(out->dtype) ||
      (ids != Py_None && !(out->ids = tfckpt_py_int64s(ids, &(size_t){0}))))
    return NULL;
  return (PyArrayObject *)array;
}

bool tfckpt_py_input(tfckpt_py_call *call, PyObject *name, PyObject *value, tfckpt_input *out) {
  tfckpt_bytes text;
  if (!tfckpt_py_bytes(call, name, &text)) return false;
  *out = (tfckpt_input){.name = text.data, .name_size = text.size};
  PyArrayObject *array = (PyArrayObject *)value;
  if (PyArray_CheckExact(value)) out->dtype = tfckpt_py_known_dtype(PyArray_DESCR(array));
  if (!out->dtype && !(array = adapt(call, name, value, out))) return false;
  out->rank = (size_t)PyArray_NDIM(array);
  out->shape = PyArray_DIMS(array);
  out->data = PyArray_DATA(array);
  out->strides = PyArray_IS_C_CONTIGUOUS(array) ? NULL : PyArray_STRIDES(array);
  out->big_endian = PyArray_ISBYTESWAPPED(array);
  return PyArray_TYPE(array) != NPY_OBJECT || describe_strings(call, array, out) ||
         tfckpt_py_blame(text);
}

size_t tfckpt_py_lengths(size_t rank, const int64_t *shape, const tfckpt_extent *slice,
                         int64_t *lengths) {
  size_t count = 1;
  for (size_t i = 0; i < rank; i++) {
    lengths[i] = slice[i].length == TFCKPT_WHOLE ? shape[i] : slice[i].length;
    if (__builtin_mul_overflow(count, lengths[i], &count)) count = SIZE_MAX;
  }
  return count;
}

bool tfckpt_py_input_slice(tfckpt_py_call *call, size_t rank, const int64_t *shape,
                           const char *text, tfckpt_input *input) {
  tfckpt_extent *slice = tfckpt_py_scratch(call, rank, sizeof *slice);
  if (!slice ||
      !tfckpt_py_check(tfckpt_slice_parse_within(text, rank, shape, slice, &call->err), &call->err))
    return false;
  int64_t lengths[TFCKPT_MAX_RANK];
  size_t count = tfckpt_py_lengths(rank, shape, slice, lengths);
  bool fits = input->rank == rank, flat = input->rank == 1 && (size_t)input->shape[0] == count;
  for (size_t i = 0; fits && i < rank; i++) fits = input->shape[i] == lengths[i];
  if (!fits && (!flat || input->strides)) {
    char wanted[256], given[256];
    tfckpt_shape_print(rank, lengths, wanted, sizeof wanted);
    tfckpt_shape_print(input->rank, input->shape, given, sizeof given);
    return tfckpt_py_fail("InvalidArgumentError",
                          "slice %s of '%s' has shape %s, but its values have shape %s", text,
                          input->name, wanted, given);
  }
  input->rank = rank;
  input->shape = shape;
  input->slice = slice;
  return true;
}
