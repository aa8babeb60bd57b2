/* Reading values, and checking them. */
#include "support/internal.h"

static void release_all(tfckpt_array *arrays, size_t count) {
  for (size_t i = 0; i < count; i++) tfckpt_memory_release(arrays[i].memory);
}

static bool add_array(PyObject *dict, tfckpt_py_bases *bases, tfckpt_array *loaded) {
  const tfckpt_tensor *tensor = loaded->tensor;
  PyObject *array = tfckpt_py_from_shared(bases, loaded, tensor->rank, tensor->shape);
  /* Whether an array could be lent depends on the file, so none is writable. */
  if (array && bases->lender) PyArray_CLEARFLAGS((PyArrayObject *)array, NPY_ARRAY_WRITEABLE);
  if (array && tensor->ids)
    array = tfckpt_py_call_python("tfckpt._rows", "with_ids", "(NN)", array,
                                  tfckpt_py_array(TFCKPT_INT64, 1, tensor->shape, tensor->ids));
  PyObject *name = array ? tfckpt_py_from_name(tensor) : NULL;
  bool added = name && !PyDict_SetItem(dict, name, array);
  Py_XDECREF(name);
  Py_XDECREF(array);
  return added;
}

/* A dict that has only ever had text for keys keeps no hashes, and goes to the keys for them. In a
 * large one each such visit is a cache miss. */
static PyObject *new_dict(size_t count) {
  enum { LARGE = 16384 };
  PyObject *dict = PyDict_New();
  if (dict && count >= LARGE &&
      (PyDict_SetItem(dict, Py_None, Py_None) || PyDict_DelItem(dict, Py_None)))
    Py_CLEAR(dict);
  return dict;
}

static PyObject *load(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *handle;
  tfckpt_source *source;
  int borrow;
  if (!PyArg_ParseTuple(args, "O&Op", tfckpt_py_to_call, &call, &handle, &borrow) ||
      !tfckpt_py_to_source(handle, &source))
    return NULL;
  size_t count = tfckpt_tensor_count(source);
  tfckpt_array *arrays;
  tfckpt_load_options options = {.borrow = borrow, .run = &call->run};
  if (!TFCKPT_PY_RUN(call, tfckpt_load_all(source, &options, &arrays, &call->err))) return NULL;

  tfckpt_py_bases bases = {.lender = borrow ? handle : NULL};
  PyObject *dict = new_dict(count);
  for (size_t i = 0; dict && i < count; i++)
    if (!add_array(dict, &bases, &arrays[i])) Py_CLEAR(dict);
  tfckpt_py_bases_end(&bases);
  if (!dict) release_all(arrays, count);
  tfckpt_free(arrays);
  return dict;
}

static bool load_arrays(tfckpt_py_call *call, tfckpt_source *source, tfckpt_array *arrays,
                        size_t count) {
  tfckpt_load_options options = {.run = &call->run};
  return TFCKPT_PY_RUN(call, tfckpt_load(source, arrays, count, &options, &call->err));
}

/* Reads a tensor, or the box given as a list of starts and lengths, into a new array. */
static PyObject *read_box(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_source *source;
  PyObject *name, *box;
  tfckpt_array array = {0};
  if (!PyArg_ParseTuple(args, "O&O&OO", tfckpt_py_to_call, &call, tfckpt_py_to_source, &source,
                        &name, &box) ||
      !(array.tensor = tfckpt_py_find(source, name)))
    return NULL;
  size_t rank = array.tensor->rank;
  tfckpt_extent slice[TFCKPT_MAX_RANK];
  int64_t lengths[TFCKPT_MAX_RANK];
  for (size_t i = 0; box != Py_None && i < rank; i++) {
    PyObject *extent = PyList_GetItem(box, (Py_ssize_t)i);
    if (!extent || !PyArg_ParseTuple(extent, "ll", &slice[i].start, &slice[i].length)) return NULL;
    lengths[i] = slice[i].length;
    array.slice = slice;
  }
  if (!load_arrays(call, source, &array, 1)) return NULL;
  return tfckpt_py_from_loaded(&array, rank, array.slice ? lengths : array.tensor->shape);
}

static PyObject *read_into(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_source *source;
  PyObject *name;
  PyArrayObject *out;
  tfckpt_array array = {0};
  if (!PyArg_ParseTuple(args, "O&O&OO!", tfckpt_py_to_call, &call, tfckpt_py_to_source, &source,
                        &name, &PyArray_Type, &out) ||
      !(array.tensor = tfckpt_py_find(source, name)))
    return NULL;
  if (!PyArray_ISCARRAY(out) || (uint64_t)PyArray_NBYTES(out) != array.tensor->bytes)
    return PyErr_Format(PyExc_ValueError, "the array does not fit the tensor");
  array.data = PyArray_DATA(out);
  if (!load_arrays(call, source, &array, 1)) return NULL;
  tfckpt_memory_release(array.memory);
  Py_RETURN_NONE;
}

/* Reads boxes of one shape, given as an array [..., rank, 2], into one flat array. */
static PyObject *read_boxes(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_source *source;
  PyObject *name, *boxes;
  Py_ssize_t count, box_elements;
  const tfckpt_tensor *tensor;
  const int64_t *numbers;
  if (!PyArg_ParseTuple(args, "O&O&OOnn", tfckpt_py_to_call, &call, tfckpt_py_to_source, &source,
                        &name, &boxes, &count, &box_elements) ||
      !(tensor = tfckpt_py_find(source, name)) ||
      !(numbers = tfckpt_py_int64s(boxes, &(size_t){0})))
    return NULL;
  size_t box_size = (size_t)box_elements * tfckpt_dtype_describe(tensor->dtype)->size;
  tfckpt_array *arrays = PyMem_Calloc((size_t)count, sizeof *arrays + box_size);
  if (!arrays) return PyErr_NoMemory();
  char *values = (char *)(arrays + count);
  for (size_t i = 0; i < (size_t)count; i++)
    arrays[i] = (tfckpt_array){.tensor = tensor,
                               .slice = (const tfckpt_extent *)numbers + i * tensor->rank,
                               .data = values + i * box_size};
  PyObject *result =
      load_arrays(call, source, arrays, (size_t)count)
          ? tfckpt_py_array(tensor->dtype, 1, &(int64_t){count * box_elements}, values)
          : NULL;
  release_all(arrays, (size_t)count);
  PyMem_Free(arrays);
  return result;
}

/* `absent` is None, or a contiguous row of the tensor's dtype. */
static PyObject *read_rows(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_source *source;
  PyObject *name, *rows_object, *absent;
  tfckpt_input absent_row = {0};
  tfckpt_array array = {0};
  const int64_t *rows;
  size_t count;
  if (!PyArg_ParseTuple(args, "O&O&OOO", tfckpt_py_to_call, &call, tfckpt_py_to_source, &source,
                        &name, &rows_object, &absent) ||
      !(array.tensor = tfckpt_py_find(source, name)) ||
      !(rows = tfckpt_py_int64s(rows_object, &count)) ||
      (absent != Py_None && !tfckpt_py_input(call, name, absent, &absent_row)) ||
      !TFCKPT_PY_RUN(call,
                     array.tensor->ids
                         ? tfckpt_load_ids(source, &array, rows, count, absent_row.data, &call->run,
                                           &call->err)
                         : tfckpt_load_rows(source, &array, rows, count, &call->run, &call->err)))
    return NULL;
  int64_t shape[TFCKPT_MAX_RANK];
  memcpy(shape, array.tensor->shape, array.tensor->rank * sizeof *shape);
  shape[0] = (int64_t)count;
  return tfckpt_py_from_loaded(&array, array.tensor->rank, shape);
}

static PyObject *from_damage(const void *item, const void *Py_UNUSED(context)) {
  const tfckpt_damage *damage = item;
  const tfckpt_tensor *tensor = damage->tensor;
  return Py_BuildValue("NNN", tensor ? tfckpt_py_from_name(tensor) : Py_NewRef(Py_None),
                       tensor && damage->slice ? tfckpt_py_from_slice(tensor->rank, damage->slice)
                                               : Py_NewRef(Py_None),
                       tfckpt_py_from_text(damage->message));
}

static PyObject *verify(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_source *source;
  tfckpt_verdict *verdict;
  const char *part_text;
  const tfckpt_part *part;
  if (!PyArg_ParseTuple(args, "O&O&z", tfckpt_py_to_call, &call, tfckpt_py_to_source, &source,
                        &part_text) ||
      !tfckpt_py_part(call, part_text, &part) ||
      !TFCKPT_PY_RUN(call, tfckpt_verify_part(source, part, &call->run, &verdict, &call->err)))
    return NULL;
  PyObject *result =
      Py_BuildValue("NKN",
                    tfckpt_py_list(verdict->damage, verdict->damage_count, sizeof *verdict->damage,
                                   from_damage, NULL),
                    (unsigned long long)verdict->bytes, PyBool_FromLong(verdict->checksummed));
  tfckpt_verdict_free(verdict);
  return result;
}

static PyObject *summarize(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  tfckpt_source *source;
  long long max_entries;
  tfckpt_summary *summaries;
  size_t count;
  if (!PyArg_ParseTuple(args, "O&O&L", tfckpt_py_to_call, &call, tfckpt_py_to_source, &source,
                        &max_entries) ||
      !TFCKPT_PY_RUN(
          call, tfckpt_summarize(source, max_entries, &call->run, &summaries, &count, &call->err)))
    return NULL;
  return tfckpt_py_take_summaries(summaries, count);
}

TFCKPT_PY_GROUP(reading, TFCKPT_PY_FUNCTION(load), TFCKPT_PY_FUNCTION(read_box),
                TFCKPT_PY_FUNCTION(read_into), TFCKPT_PY_FUNCTION(read_boxes),
                TFCKPT_PY_FUNCTION(read_rows), TFCKPT_PY_FUNCTION(verify),
                TFCKPT_PY_FUNCTION(summarize));
