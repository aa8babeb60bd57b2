/* Opening sources, and their catalogues. */
#include "support/binding.h"

static PyObject *open_path(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *path_object, *options_object;
  const char *path;
  tfckpt_open_options options;
  tfckpt_source *source;
  if (!PyArg_ParseTuple(args, "O&OO", tfckpt_py_to_call, &call, &path_object, &options_object) ||
      !(path = tfckpt_py_path(call, path_object)) ||
      !tfckpt_py_open_options(call, options_object, &options) ||
      !TFCKPT_PY_RUN(call, tfckpt_open(path, &options, &source, &call->err)))
    return NULL;
  return tfckpt_py_from_source(source, NULL);
}

/* The memoryview is the source's own, so it pins the contents for as long as that lasts. */
static PyObject *open_memory(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *contents, *options_object, *view;
  tfckpt_open_options options;
  Py_buffer buffer;
  tfckpt_source *source;
  if (!PyArg_ParseTuple(args, "O&OO", tfckpt_py_to_call, &call, &contents, &options_object) ||
      !tfckpt_py_open_options(call, options_object, &options) ||
      !(view = tfckpt_py_keep(call, PyMemoryView_FromObject(contents))) ||
      PyObject_GetBuffer(view, &buffer, PyBUF_SIMPLE))
    return NULL;
  bool opened = TFCKPT_PY_RUN(
      call, tfckpt_open_memory(buffer.buf, (size_t)buffer.len, &options, &source, &call->err));
  PyBuffer_Release(&buffer);
  return opened ? tfckpt_py_from_source(source, view) : NULL;
}

/* The source takes all that the call keeps, so the call must not go on to keep the source. */
static PyObject *open_arrays(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *names, *values;
  if (!PyArg_ParseTuple(args, "O&O!O!", tfckpt_py_to_call, &call, &PyTuple_Type, &names,
                        &PyTuple_Type, &values) ||
      !tfckpt_py_keep(call, Py_NewRef(values)))
    return NULL;
  Py_ssize_t count = PyTuple_Size(names);
  tfckpt_input *inputs = PyMem_Calloc((size_t)count, sizeof *inputs);
  if (!inputs) return PyErr_NoMemory();
  bool ok = true;
  for (Py_ssize_t i = 0; ok && i < count; i++) {
    PyObject *value = PyTuple_GetItem(values, i);
    ok = value && tfckpt_py_input(call, PyTuple_GetItem(names, i), value, &inputs[i]);
  }
  tfckpt_source *source;
  ok = ok && TFCKPT_PY_RUN(call, tfckpt_open_arrays(inputs, (size_t)count, &source, &call->err));
  PyMem_Free(inputs);
  return ok ? tfckpt_py_from_source(source, call->kept) : NULL;
}

static PyObject *open_for_merge(PyObject *Py_UNUSED(module), PyObject *args) {
  return tfckpt_py_open_all(args, tfckpt_open_for_merge);
}

/* `texts` holds each key, then its value. */
static PyObject *with_properties(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *handle, *text_objects;
  tfckpt_source *source, *view;
  const char **texts;
  size_t count;
  tfckpt_property *added;
  if (!PyArg_ParseTuple(args, "O&OO", tfckpt_py_to_call, &call, &handle, &text_objects) ||
      !tfckpt_py_to_source(handle, &source) ||
      !(texts = tfckpt_py_texts(call, text_objects, &count)) ||
      !(added = tfckpt_py_scratch(call, count / 2, sizeof *added)))
    return NULL;
  for (size_t i = 0; i < count / 2; i++)
    added[i] = (tfckpt_property){texts[2 * i], texts[2 * i + 1]};
  if (!TFCKPT_PY_RUN(call, tfckpt_with_properties(source, added, count / 2, &view, &call->err)))
    return NULL;
  return tfckpt_py_from_source(view, handle);
}

static PyObject *select_tensors(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *handle, *patterns;
  tfckpt_source *source, *view;
  tfckpt_selection selection;
  if (!PyArg_ParseTuple(args, "O&OO", tfckpt_py_to_call, &call, &handle, &patterns) ||
      !tfckpt_py_to_source(handle, &source) || !tfckpt_py_selection(call, patterns, &selection) ||
      !TFCKPT_PY_RUN(call, tfckpt_select(source, &selection, &view, &call->err)))
    return NULL;
  return tfckpt_py_from_source(view, handle);
}

static PyObject *unite(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *handles;
  tfckpt_source **sources, *view;
  size_t count;
  if (!PyArg_ParseTuple(args, "O&O!", tfckpt_py_to_call, &call, &PyTuple_Type, &handles) ||
      !(sources = tfckpt_py_sources(call, handles, &count)) ||
      !TFCKPT_PY_RUN(call, tfckpt_union(sources, count, &view, &call->err)))
    return NULL;
  return tfckpt_py_from_source(view, handles);
}

static PyObject *latest_checkpoint(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *folder_object, *options_object;
  const char *folder, *state_name;
  tfckpt_open_options options;
  char *path;
  if (!PyArg_ParseTuple(args, "O&OzO", tfckpt_py_to_call, &call, &folder_object, &state_name,
                        &options_object) ||
      !(folder = tfckpt_py_path(call, folder_object)) ||
      !tfckpt_py_open_options(call, options_object, &options) ||
      !TFCKPT_PY_RUN(call,
                     tfckpt_latest_checkpoint(folder, state_name, &options, &path, &call->err)))
    return NULL;
  PyObject *result = PyUnicode_DecodeFSDefault(path);
  tfckpt_free(path);
  return result;
}

static PyObject *list_checkpoints(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *folder_object, *options_object;
  const char *folder;
  tfckpt_open_options options;
  char **paths;
  size_t count;
  if (!PyArg_ParseTuple(args, "O&OO", tfckpt_py_to_call, &call, &folder_object, &options_object) ||
      !(folder = tfckpt_py_path(call, folder_object)) ||
      !tfckpt_py_open_options(call, options_object, &options) ||
      !TFCKPT_PY_RUN(call, tfckpt_list_checkpoints(folder, &options, &paths, &count, &call->err)))
    return NULL;
  return tfckpt_py_take_paths(paths, count);
}

static PyObject *overview(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_source *source;
  if (!PyArg_ParseTuple(args, "O&", tfckpt_py_to_source, &source)) return NULL;
  return Py_BuildValue("Nsnn", PyUnicode_DecodeFSDefault(tfckpt_source_path(source)),
                       tfckpt_format_name(tfckpt_source_format(source)),
                       (Py_ssize_t)tfckpt_tensor_count(source),
                       (Py_ssize_t)tfckpt_source_shards(source));
}

static PyObject *from_property(const void *item, const void *Py_UNUSED(context)) {
  const tfckpt_property *property = item;
  return Py_BuildValue("NN", tfckpt_py_from_text(property->key),
                       tfckpt_py_from_text(property->value));
}

static PyObject *properties(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_source *source;
  size_t count;
  if (!PyArg_ParseTuple(args, "O&", tfckpt_py_to_source, &source)) return NULL;
  const tfckpt_property *all = tfckpt_source_properties(source, &count);
  return tfckpt_py_list(all, count, sizeof *all, from_property, NULL);
}

static PyObject *list_tensors(PyObject *args, PyObject *(*convert)(const tfckpt_tensor *)) {
  tfckpt_source *source;
  if (!PyArg_ParseTuple(args, "O&", tfckpt_py_to_source, &source)) return NULL;
  size_t count = tfckpt_tensor_count(source);
  PyObject *list = PyList_New((Py_ssize_t)count);
  int collecting = PyGC_Disable(); /* so many new containers would set it off again and again */
  for (size_t i = 0; list && i < count; i++) {
    PyObject *item = convert(tfckpt_tensor_at(source, i));
    if (!item || PyList_SetItem(list, (Py_ssize_t)i, item)) Py_CLEAR(list);
  }
  if (collecting) PyGC_Enable();
  return list;
}

static PyObject *names(PyObject *Py_UNUSED(module), PyObject *args) {
  return list_tensors(args, tfckpt_py_from_name);
}

static PyObject *dtype_of(const tfckpt_tensor *tensor) {
  static PyObject *known[TFCKPT_FLOAT4_E2M1FN + 1];
  const char *name = tfckpt_dtype_describe(tensor->dtype)->name;
  if (tensor->dtype > TFCKPT_FLOAT4_E2M1FN) return PyUnicode_InternFromString(name);
  if (!known[tensor->dtype]) known[tensor->dtype] = PyUnicode_InternFromString(name);
  return Py_XNewRef(known[tensor->dtype]);
}

static PyObject *dtypes(PyObject *Py_UNUSED(module), PyObject *args) {
  return list_tensors(args, dtype_of);
}

static PyObject *from_size(const void *size, const void *Py_UNUSED(context)) {
  return PyLong_FromLongLong(*(const int64_t *)size);
}

static PyObject *name_and_shape_of(const tfckpt_tensor *tensor) {
  return Py_BuildValue(
      "NN", tfckpt_py_from_name(tensor),
      tfckpt_py_list(tensor->shape, tensor->rank, sizeof(int64_t), from_size, NULL));
}

static PyObject *shapes(PyObject *Py_UNUSED(module), PyObject *args) {
  return list_tensors(args, name_and_shape_of);
}

/* As in "w (DT_FLOAT) [4,2], 2 slices". */
static PyObject *debug_line_of(const tfckpt_tensor *tensor) {
  char shape[TFCKPT_SLICE_TEXT_SIZE], *end = shape;
  tfckpt_shape_print(tensor->rank, tensor->shape, shape, sizeof shape);
  for (const char *c = shape; *c; c++)
    if (*c != ' ') *end++ = *c;
  *end = '\0';
  PyObject *line = PyBytes_FromStringAndSize(tensor->name, (Py_ssize_t)tensor->name_size);
  PyBytes_ConcatAndDel(
      &line, PyBytes_FromFormat(tensor->slice_count > 1 ? " (%s) %s, %zu slices\n" : " (%s) %s\n",
                                tfckpt_dtype_describe(tensor->dtype)->enum_name, shape,
                                tensor->slice_count));
  return line;
}

static PyObject *debug_lines(PyObject *Py_UNUSED(module), PyObject *args) {
  return list_tensors(args, debug_line_of);
}

static PyObject *contains(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_source *source;
  PyObject *name;
  if (!PyArg_ParseTuple(args, "O&O", tfckpt_py_to_source, &source, &name)) return NULL;
  return PyBool_FromLong(tfckpt_py_lookup(source, name) != NULL);
}

static const tfckpt_tensor *parse_tensor(PyObject *args) {
  tfckpt_source *source;
  PyObject *name;
  return PyArg_ParseTuple(args, "O&O", tfckpt_py_to_source, &source, &name)
             ? tfckpt_py_find(source, name)
             : NULL;
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *args) {
  const tfckpt_tensor *tensor = parse_tensor(args);
  if (!tensor) return NULL;
  return Py_BuildValue("NNKNN", dtype_of(tensor), tfckpt_py_from_shape(tensor->rank, tensor->shape),
                       (unsigned long long)tensor->bytes, PyBool_FromLong(tensor->complete),
                       PyBool_FromLong(tensor->ids != NULL));
}

static PyObject *from_stored_slice(const void *slice, const void *tensor) {
  return tfckpt_py_from_slice(((const tfckpt_tensor *)tensor)->rank,
                              ((const tfckpt_stored_slice *)slice)->extents);
}

static PyObject *slices(PyObject *Py_UNUSED(module), PyObject *args) {
  const tfckpt_tensor *tensor = parse_tensor(args);
  if (!tensor) return NULL;
  return tfckpt_py_list(tensor->slices, tensor->sliced ? tensor->slice_count : 0,
                        sizeof *tensor->slices, from_stored_slice, tensor);
}

static PyObject *ids(PyObject *Py_UNUSED(module), PyObject *args) {
  const tfckpt_tensor *tensor = parse_tensor(args);
  if (!tensor) return NULL;
  return tensor->ids ? tfckpt_py_array(TFCKPT_INT64, 1, tensor->shape, tensor->ids)
                     : Py_NewRef(Py_None);
}

TFCKPT_PY_GROUP(sources, TFCKPT_PY_FUNCTION(open_path), TFCKPT_PY_FUNCTION(open_memory),
                TFCKPT_PY_FUNCTION(open_arrays), TFCKPT_PY_FUNCTION(select_tensors),
                TFCKPT_PY_FUNCTION(open_for_merge), TFCKPT_PY_FUNCTION(with_properties),
                TFCKPT_PY_FUNCTION(unite), TFCKPT_PY_FUNCTION(latest_checkpoint),
                TFCKPT_PY_FUNCTION(list_checkpoints), TFCKPT_PY_FUNCTION(overview),
                TFCKPT_PY_FUNCTION(properties), TFCKPT_PY_FUNCTION(names),
                TFCKPT_PY_FUNCTION(dtypes), TFCKPT_PY_FUNCTION(shapes),
                TFCKPT_PY_FUNCTION(debug_lines), TFCKPT_PY_FUNCTION(contains),
                TFCKPT_PY_FUNCTION(describe), TFCKPT_PY_FUNCTION(slices), TFCKPT_PY_FUNCTION(ids));
