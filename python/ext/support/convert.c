/* Text, lists and options, between Python and the library. */
#include "support/internal.h"

bool tfckpt_py_bytes(tfckpt_py_call *call, PyObject *text, tfckpt_bytes *out) {
  Py_ssize_t size;
  char *data;
  if (PyUnicode_CheckExact(text) || (!PyBytes_CheckExact(text) && PyUnicode_Check(text))) {
    if ((out->data = PyUnicode_AsUTF8AndSize(text, &size))) {
      out->size = (size_t)size;
      return true;
    }
    PyErr_Clear();
    PyObject *encoded = PyUnicode_AsEncodedString(text, "utf-8", "surrogateescape");
    if (!encoded) {
      PyErr_Clear();
      return tfckpt_py_fail("InvalidArgumentError", "%.80R cannot be encoded as UTF-8", text);
    }
    if (!(text = tfckpt_py_keep(call, encoded))) return false;
  }
  if (!PyBytes_Check(text))
    return tfckpt_py_fail("WrongTypeError", "expected str or bytes, not %.80R", text);
  PyBytes_AsStringAndSize(text, &data, &size);
  *out = (tfckpt_bytes){data, (size_t)size};
  return true;
}

const char *tfckpt_py_text(tfckpt_py_call *call, PyObject *text) {
  tfckpt_bytes bytes = {"", 0};
  if (!tfckpt_py_bytes(call, text, &bytes)) return NULL;
  if (strlen(bytes.data) == bytes.size) return bytes.data;
  tfckpt_py_fail("InvalidArgumentError", "%.200R holds a NUL character", text);
  return NULL;
}

const char *tfckpt_py_path(tfckpt_py_call *call, PyObject *path) {
  PyObject *text = tfckpt_py_keep(call, PyOS_FSPath(path));
  if (!text && PyErr_ExceptionMatches(PyExc_TypeError)) {
    PyErr_Clear();
    tfckpt_py_fail("WrongTypeError", "expected a path, not %R", Py_TYPE(path));
  }
  if (text && PyUnicode_Check(text)) text = tfckpt_py_keep(call, PyUnicode_EncodeFSDefault(text));
  return text ? tfckpt_py_text(call, text) : NULL;
}

typedef bool item_converter(tfckpt_py_call *call, PyObject *item, void *out);

static void *convert_items(tfckpt_py_call *call, PyObject *sequence, size_t size,
                           item_converter *convert, size_t *count) {
  PyObject *items = tfckpt_py_keep(call, PySequence_Tuple(sequence));
  if (!items) return NULL;
  *count = (size_t)PyTuple_Size(items);
  char *out = tfckpt_py_scratch(call, *count, size);
  for (size_t i = 0; out && i < *count; i++)
    if (!convert(call, PyTuple_GetItem(items, (Py_ssize_t)i), out + i * size)) return NULL;
  return out;
}

static bool convert_text(tfckpt_py_call *call, PyObject *item, void *out) {
  return (*(const char **)out = tfckpt_py_text(call, item));
}

static bool convert_source(tfckpt_py_call *Py_UNUSED(call), PyObject *item, void *out) {
  return tfckpt_py_to_source(item, out);
}

static bool convert_size(tfckpt_py_call *Py_UNUSED(call), PyObject *item, void *out) {
  if ((*(int64_t *)out = PyLong_AsLongLong(item)) >= 0) return true;
  PyErr_Clear();
  return tfckpt_py_fail("InvalidArgumentError", "%.80R is not the size of a dimension", item);
}

const char **tfckpt_py_texts(tfckpt_py_call *call, PyObject *texts, size_t *count) {
  return convert_items(call, texts, sizeof(char *), convert_text, count);
}

tfckpt_source **tfckpt_py_sources(tfckpt_py_call *call, PyObject *handles, size_t *count) {
  return convert_items(call, handles, sizeof(tfckpt_source *), convert_source, count);
}

const int64_t *tfckpt_py_shape(tfckpt_py_call *call, PyObject *sizes, size_t *rank) {
  const int64_t *shape = convert_items(call, sizes, sizeof *shape, convert_size, rank);
  if (!shape || *rank <= TFCKPT_MAX_RANK) return shape;
  tfckpt_py_fail("LimitError", "a shape has at most %d dimensions", TFCKPT_MAX_RANK);
  return NULL;
}

int tfckpt_py_to_dtype(PyObject *name, void *dtype) {
  tfckpt_error err;
  const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
  return text && tfckpt_py_check(tfckpt_dtype_parse(text, dtype, &err), &err);
}

bool tfckpt_py_open_options(tfckpt_py_call *call, PyObject *options, tfckpt_open_options *out) {
  int verify, map, salvage;
  const char *only_for;
  Py_ssize_t only_for_size;
  PyObject *filesystem;
  if (!PyArg_ParseTuple(options, "pppz#O", &verify, &map, &salvage, &only_for, &only_for_size,
                        &filesystem))
    return false;
  if (only_for && strlen(only_for) != (size_t)only_for_size) only_for = NULL; /* it holds a NUL */
  *out = (tfckpt_open_options){.no_verify = !verify,
                               .map = map,
                               .salvage = salvage,
                               .run = &call->run,
                               .only_for = only_for};
  return filesystem == Py_None || (out->storage = tfckpt_py_storage(call, filesystem));
}

bool tfckpt_py_part(tfckpt_py_call *call, const char *text, const tfckpt_part **out) {
  tfckpt_part *part = text ? tfckpt_py_scratch(call, 1, sizeof *part) : NULL;
  *out = part;
  return !text || (part && tfckpt_py_check(tfckpt_part_parse(text, part, &call->err), &call->err));
}

bool tfckpt_py_write_options(tfckpt_py_call *call, PyObject *options, tfckpt_write_options *out) {
  const char *format, *max_shard_size, *layout, *part;
  int overwrite, dry_run, set_latest, shards;
  if (!PyArg_ParseTuple(options, "zpppizzz", &format, &overwrite, &dry_run, &set_latest, &shards,
                        &max_shard_size, &layout, &part))
    return false;
  *out = (tfckpt_write_options){.overwrite = overwrite,
                                .dry_run = dry_run,
                                .set_latest = set_latest,
                                .shards = (uint32_t)shards,
                                .layout = layout,
                                .run = &call->run};
  tfckpt_status st = format ? tfckpt_format_parse(format, &out->format, &call->err) : TFCKPT_OK;
  if (!st && max_shard_size)
    st = tfckpt_size_parse(max_shard_size, &out->max_shard_size, &call->err);
  return tfckpt_py_check(st, &call->err) && tfckpt_py_part(call, part, &out->part) &&
         tfckpt_py_keep(call, Py_NewRef(options));
}

bool tfckpt_py_selection(tfckpt_py_call *call, PyObject *selection, tfckpt_selection *out) {
  PyObject *include, *exclude;
  return PyArg_ParseTuple(selection, "OO", &include, &exclude) &&
         (out->include = tfckpt_py_texts(call, include, &out->include_count)) &&
         (out->exclude = tfckpt_py_texts(call, exclude, &out->exclude_count));
}

PyObject *tfckpt_py_from_bytes(tfckpt_bytes text) {
  return PyUnicode_DecodeUTF8(text.data, (Py_ssize_t)text.size, "surrogateescape");
}

PyObject *tfckpt_py_from_text(const char *text) {
  return text ? tfckpt_py_from_bytes((tfckpt_bytes){text, strlen(text)}) : Py_NewRef(Py_None);
}

PyObject *tfckpt_py_from_name(const tfckpt_tensor *tensor) {
  return tfckpt_py_from_bytes((tfckpt_bytes){tensor->name, tensor->name_size});
}

PyObject *tfckpt_py_from_shape(size_t rank, const int64_t *shape) {
  PyObject *tuple = PyTuple_New((Py_ssize_t)rank);
  for (size_t i = 0; tuple && i < rank; i++) {
    PyObject *size = PyLong_FromLongLong(shape[i]);
    if (!size || PyTuple_SetItem(tuple, (Py_ssize_t)i, size)) Py_CLEAR(tuple);
  }
  return tuple;
}

PyObject *tfckpt_py_from_slice(size_t rank, const tfckpt_extent *slice) {
  char text[TFCKPT_SLICE_TEXT_SIZE];
  tfckpt_slice_print(rank, slice, text, sizeof text);
  return PyUnicode_FromString(text);
}

PyObject *tfckpt_py_list(const void *items, size_t count, size_t size,
                         PyObject *(*convert)(const void *item, const void *context),
                         const void *context) {
  PyObject *list = PyList_New((Py_ssize_t)count);
  for (size_t i = 0; list && i < count; i++) {
    PyObject *item = convert((const char *)items + i * size, context);
    if (!item || PyList_SetItem(list, (Py_ssize_t)i, item)) Py_CLEAR(list);
  }
  return list;
}

static PyObject *from_path(const void *item, const void *Py_UNUSED(context)) {
  return PyUnicode_DecodeFSDefault(*(char *const *)item);
}

PyObject *tfckpt_py_take_paths(char **paths, size_t count) {
  PyObject *list = tfckpt_py_list((void *)paths, count, sizeof *paths, from_path, NULL);
  tfckpt_free((void *)paths);
  return list;
}

static PyObject *from_summary(const void *item, const void *Py_UNUSED(context)) {
  const tfckpt_summary *summary = item;
  return Py_BuildValue("NN", tfckpt_py_from_bytes(summary->name),
                       tfckpt_py_from_text(summary->text));
}

PyObject *tfckpt_py_take_summaries(tfckpt_summary *summaries, size_t count) {
  PyObject *list = tfckpt_py_list(summaries, count, sizeof *summaries, from_summary, NULL);
  tfckpt_free(summaries);
  return list;
}

const tfckpt_tensor *tfckpt_py_lookup(const tfckpt_source *source, PyObject *name) {
  char *data;
  Py_ssize_t size;
  PyObject *bytes = PyBytes_Check(name)
                        ? Py_NewRef(name)
                        : PyUnicode_AsEncodedString(name, "utf-8", "surrogateescape");
  const tfckpt_tensor *tensor = bytes && !PyBytes_AsStringAndSize(bytes, &data, &size)
                                    ? tfckpt_lookup(source, (tfckpt_bytes){data, (size_t)size})
                                    : NULL;
  Py_XDECREF(bytes);
  PyErr_Clear(); /* what is not text names no tensor */
  return tensor;
}

const tfckpt_tensor *tfckpt_py_find(const tfckpt_source *source, PyObject *name) {
  const tfckpt_tensor *tensor = tfckpt_py_lookup(source, name);
  if (tensor) return tensor;
  /* The library's message suggests the nearest name, if this one can be put to it. */
  tfckpt_error err;
  const char *text;
  if (PyArg_Parse(name, "s", &text) &&
      !tfckpt_py_check(tfckpt_find(source, text, &tensor, &err), &err))
    return NULL;
  PyErr_Clear();
  tfckpt_py_fail("NoSuchKeyError", "%s has no tensor %.200R", tfckpt_source_path(source), name);
  return NULL;
}
