/* Dtypes, and sets of slices. A set keeps the GIL, which makes it safe for many threads. */
#include "support/binding.h"

static PyObject *describe_dtype(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_dtype dtype;
  if (!PyArg_ParseTuple(args, "O&", tfckpt_py_to_dtype, &dtype)) return NULL;
  return Py_BuildValue("si", tfckpt_dtype_describe(dtype)->name, (int)dtype);
}

static PyObject *v1_max_bytes_per_element(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_dtype dtype;
  if (!PyArg_ParseTuple(args, "O&", tfckpt_py_to_dtype, &dtype)) return NULL;
  return PyLong_FromSize_t(tfckpt_v1_max_bytes_per_element(dtype));
}

typedef struct shaped_set {
  tfckpt_slice_set *set;
  tfckpt_dtype dtype;
  size_t rank;
  const int64_t *shape;
} shaped_set;

static void release_set(void *shaped) {
  tfckpt_slice_set_free(((shaped_set *)shaped)->set);
  PyMem_Free(shaped);
}

static const tfckpt_py_kind SET = {"slice set", release_set};

static int to_set(PyObject *handle, void *shaped) {
  return (*(shaped_set **)shaped = tfckpt_py_unwrap(&SET, handle)) != NULL;
}

static PyObject *new_set(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  PyObject *sizes;
  shaped_set made;
  if (!PyArg_ParseTuple(args, "O&OO&", tfckpt_py_to_call, &call, &sizes, tfckpt_py_to_dtype,
                        &made.dtype) ||
      !(made.shape = tfckpt_py_shape(call, sizes, &made.rank)) ||
      !tfckpt_py_check(
          tfckpt_slice_set_new(made.dtype, made.rank, made.shape, &made.set, &call->err),
          &call->err))
    return NULL;
  shaped_set *owned = PyMem_Malloc(sizeof *owned);
  if (owned) return tfckpt_py_wrap(&SET, memcpy(owned, &made, sizeof made), call->kept);
  tfckpt_slice_set_free(made.set);
  return PyErr_NoMemory();
}

static bool parse(const shaped_set *shaped, const char *text, tfckpt_extent *slice) {
  tfckpt_error err;
  return tfckpt_py_check(tfckpt_slice_parse_within(text, shaped->rank, shaped->shape, slice, &err),
                         &err);
}

static PyObject *add_to(shaped_set *shaped, const tfckpt_extent *slice, const char *tag,
                        const void *data) {
  tfckpt_error err;
  if (!tfckpt_py_check(tfckpt_slice_set_register(shaped->set, slice, tag, data, &err), &err))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *register_tag(PyObject *Py_UNUSED(module), PyObject *args) {
  shaped_set *shaped;
  const char *text, *tag;
  tfckpt_extent slice[TFCKPT_MAX_RANK];
  if (!PyArg_ParseTuple(args, "O&ss", to_set, &shaped, &text, &tag) || !parse(shaped, text, slice))
    return NULL;
  return add_to(shaped, slice, tag, NULL);
}

static PyObject *register_data(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  shaped_set *shaped;
  const char *text;
  PyObject *tag, *data;
  tfckpt_input input;
  if (!PyArg_ParseTuple(args, "O&O&sOO", tfckpt_py_to_call, &call, to_set, &shaped, &text, &tag,
                        &data) ||
      !tfckpt_py_input(call, tag, data, &input) ||
      !tfckpt_py_input_slice(call, shaped->rank, shaped->shape, text, &input))
    return NULL;
  if (input.dtype != shaped->dtype || input.strides || input.big_endian)
    return tfckpt_py_fail("WrongTypeError", "the set holds %s, not %s",
                          tfckpt_dtype_describe(shaped->dtype)->name,
                          tfckpt_dtype_describe(input.dtype)->name);
  const char *tag_text = tfckpt_py_text(call, tag);
  return tag_text ? add_to(shaped, input.slice, tag_text, input.data) : NULL;
}

static PyObject *from_tagged(const void *item, const void *shaped) {
  const tfckpt_tagged_slice *tagged = item;
  return Py_BuildValue("NN",
                       tfckpt_py_from_slice(((const shaped_set *)shaped)->rank, tagged->slice),
                       tfckpt_py_from_text(tagged->tag));
}

static PyObject *query_meta(PyObject *Py_UNUSED(module), PyObject *args) {
  shaped_set *shaped;
  const char *text;
  tfckpt_extent slice[TFCKPT_MAX_RANK];
  tfckpt_tagged_slice *found;
  size_t count;
  tfckpt_error err;
  if (!PyArg_ParseTuple(args, "O&s", to_set, &shaped, &text) || !parse(shaped, text, slice) ||
      !tfckpt_py_check(tfckpt_slice_set_query_meta(shaped->set, slice, &found, &count, &err), &err))
    return NULL;
  PyObject *list = tfckpt_py_list(found, count, sizeof *found, from_tagged, shaped);
  tfckpt_free(found);
  return list;
}

/* Asks before any memory is taken, since a set may be far larger than what is registered. */
static bool covers(const shaped_set *shaped, const tfckpt_extent *slice) {
  tfckpt_tagged_slice *found = NULL;
  tfckpt_error err;
  tfckpt_status st = tfckpt_slice_set_query_meta(shaped->set, slice, &found, &(size_t){0}, &err);
  tfckpt_free(found);
  return tfckpt_py_check(st, &err);
}

static PyObject *query(PyObject *Py_UNUSED(module), PyObject *args) {
  tfckpt_py_call *call;
  shaped_set *shaped;
  const char *text;
  tfckpt_extent slice[TFCKPT_MAX_RANK];
  if (!PyArg_ParseTuple(args, "O&O&s", tfckpt_py_to_call, &call, to_set, &shaped, &text) ||
      !parse(shaped, text, slice) || !covers(shaped, slice))
    return NULL;
  int64_t lengths[TFCKPT_MAX_RANK];
  size_t count = tfckpt_py_lengths(shaped->rank, shaped->shape, slice, lengths);
  const tfckpt_dtype_info *info = tfckpt_dtype_describe(shaped->dtype);
  bool strings = info->kind == TFCKPT_KIND_BYTES;
  PyObject *numbers =
      strings ? NULL
              : tfckpt_py_keep(call, tfckpt_py_array(shaped->dtype, shaped->rank, lengths, NULL));
  void *out = strings   ? tfckpt_py_scratch(call, count, info->size)
              : numbers ? tfckpt_py_array_data(numbers)
                        : NULL;
  if (!out ||
      !tfckpt_py_check(tfckpt_slice_set_query(shaped->set, slice, out, &call->err), &call->err))
    return NULL;
  return strings ? tfckpt_py_array(shaped->dtype, shaped->rank, lengths, out) : Py_NewRef(numbers);
}

TFCKPT_PY_GROUP(slices, TFCKPT_PY_FUNCTION(describe_dtype),
                TFCKPT_PY_FUNCTION(v1_max_bytes_per_element), TFCKPT_PY_FUNCTION(new_set),
                TFCKPT_PY_FUNCTION(register_tag), TFCKPT_PY_FUNCTION(register_data),
                TFCKPT_PY_FUNCTION(query_meta), TFCKPT_PY_FUNCTION(query));
