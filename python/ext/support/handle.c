/* Python objects that own something of the library's. */
#include "support/internal.h"

typedef struct handle {
  PyObject base;
  const tfckpt_py_kind *kind;
  void *pointer;
  PyObject *owner;
  bool writable;
} handle;

static PyTypeObject *handle_type;

static int traverse(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(((handle *)self)->owner);
  return 0;
}

static void deallocate(PyObject *self) {
  handle *dying = (handle *)self;
  PyObject *type, *value, *traceback;
  PyObject_GC_UnTrack(self);
  PyErr_Fetch(&type, &value, &traceback); /* releasing may call back into Python */
  dying->kind->release(dying->pointer);
  PyErr_Restore(type, value, traceback);
  Py_XDECREF(dying->owner);
  PyObject_GC_Del(self);
  Py_DECREF(handle_type);
}

/* NumPy asks an array's base for a buffer, to learn whether the array may be made writable. */
static int get_buffer(PyObject *self, Py_buffer *view, int flags) {
  return PyBuffer_FillInfo(view, self, self, 0, !((handle *)self)->writable, flags);
}

bool tfckpt_py_init_handles(PyObject *module) {
  static PyType_Slot slots[] = {
      {Py_tp_dealloc, deallocate}, {Py_tp_traverse, traverse}, {Py_bf_getbuffer, get_buffer}, {0}};
  static PyType_Spec spec = {
      .name = "tfckpt._native.Handle",
      .basicsize = sizeof(handle),
      .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
      .slots = slots};
  handle_type = (PyTypeObject *)PyType_FromSpec(&spec);
  return handle_type && !PyModule_AddType(module, handle_type);
}

PyObject *tfckpt_py_wrap(const tfckpt_py_kind *kind, void *pointer, PyObject *owner) {
  handle *made = (handle *)PyType_GenericAlloc(handle_type, 0);
  if (!made) {
    kind->release(pointer);
    return NULL;
  }
  made->kind = kind;
  made->pointer = pointer;
  made->owner = Py_XNewRef(owner);
  return &made->base;
}

PyObject *tfckpt_py_wrap_writable(const tfckpt_py_kind *kind, void *pointer) {
  PyObject *made = tfckpt_py_wrap(kind, pointer, NULL);
  if (made) ((handle *)made)->writable = true;
  return made;
}

void *tfckpt_py_unwrap(const tfckpt_py_kind *kind, PyObject *object) {
  if (Py_IS_TYPE(object, handle_type) && ((handle *)object)->kind == kind)
    return ((handle *)object)->pointer;
  return PyErr_Format(PyExc_TypeError, "expected the handle of a %s, not %R", kind->name, object);
}

static void release_source(void *source) {
  tfckpt_close(source);
}

static const tfckpt_py_kind SOURCE = {"source", release_source};

PyObject *tfckpt_py_from_source(tfckpt_source *source, PyObject *owner) {
  return tfckpt_py_wrap(&SOURCE, source, owner);
}

int tfckpt_py_to_source(PyObject *object, void *source) {
  return (*(tfckpt_source **)source = tfckpt_py_unwrap(&SOURCE, object)) != NULL;
}

static PyObject *from_retained(const void *source, const void *Py_UNUSED(context)) {
  return tfckpt_py_from_source(tfckpt_retain(*(tfckpt_source *const *)source), NULL);
}

PyObject *tfckpt_py_open_all(PyObject *args, __typeof__(tfckpt_open_for_merge) *open) {
  tfckpt_py_call *call;
  PyObject *encoded_paths, *options_object;
  const char **paths;
  tfckpt_open_options options;
  tfckpt_source **opened;
  size_t path_count, count;
  if (!PyArg_ParseTuple(args, "O&OO", tfckpt_py_to_call, &call, &encoded_paths, &options_object) ||
      !(paths = tfckpt_py_texts(call, encoded_paths, &path_count)) ||
      !tfckpt_py_open_options(call, options_object, &options) ||
      !TFCKPT_PY_RUN(call, open(paths, path_count, &options, &opened, &count, &call->err)))
    return NULL;
  PyObject *list = tfckpt_py_list(opened, count, sizeof(tfckpt_source *), from_retained, NULL);
  for (size_t i = 0; i < count; i++) tfckpt_close(opened[i]);
  tfckpt_free(opened);
  return list;
}
