/* The module tfckpt._native, and a submodule for each group of bindings. */
#define TFCKPT_PY_IMPORTS_NUMPY
#include "support/internal.h"

#define GROUP(name) extern PyMethodDef tfckpt_py_group_##name[];
#include "groups.inc"
#undef GROUP

static const struct group {
  const char *name, *full_name;
  PyMethodDef *functions;
} GROUPS[] = {
#define GROUP(name) {#name, "tfckpt._native." #name, tfckpt_py_group_##name},
#include "groups.inc"
#undef GROUP
};

PyObject *tfckpt_py_call_python(const char *module, const char *function, const char *format, ...) {
  va_list values;
  va_start(values, format);
  PyObject *args = Py_VaBuildValue(format, values);
  va_end(values);
  PyObject *imported = args ? PyImport_ImportModule(module) : NULL;
  PyObject *name = imported ? PyUnicode_InternFromString(function) : NULL;
  PyObject *callable = name ? PyObject_GetAttr(imported, name) : NULL;
  PyObject *result = callable ? PyObject_CallObject(callable, args) : NULL;
  Py_XDECREF(callable);
  Py_XDECREF(name);
  Py_XDECREF(imported);
  Py_XDECREF(args);
  return result;
}

static bool add_group(PyObject *module, const struct group *group) {
  PyObject *submodule = PyImport_AddModule(group->full_name);
  return submodule && !PyModule_AddFunctions(submodule, group->functions) &&
         !PyModule_AddObjectRef(module, group->name, submodule);
}

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
  static PyMethodDef functions[] = {{"new_call", tfckpt_py_new_call, METH_VARARGS, NULL}, {0}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tfckpt._native", .m_size = -1,
                                   .m_methods = functions};
  import_array();
  PyObject *module = PyModule_Create(&definition);
  bool ok = module && tfckpt_py_init_handles(module) && tfckpt_py_init_arrays() &&
            !PyModule_AddStringConstant(module, "version", tfckpt_version());
  for (size_t i = 0; ok && i < sizeof GROUPS / sizeof *GROUPS; i++)
    ok = add_group(module, &GROUPS[i]);
  if (!ok) Py_CLEAR(module);
  return module;
}
