/* What the support files share, NumPy's C API among it. */
#ifndef TFCKPT_PY_INTERNAL_H
#define TFCKPT_PY_INTERNAL_H

#include "support/binding.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL tfckpt_py_numpy_api
#ifndef TFCKPT_PY_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

_Static_assert(_Generic((npy_intp)0, int64_t : 1, default : 0), "shapes pass to NumPy as they are");

bool tfckpt_py_init_handles(PyObject *module);
bool tfckpt_py_init_arrays(void);
PyObject *tfckpt_py_new_call(PyObject *module, PyObject *args);

/* A handle that NumPy takes for writable memory, if it is an array's base. */
PyObject *tfckpt_py_wrap_writable(const tfckpt_py_kind *kind, void *pointer);

/* Calls a function of one of the package's modules. `format` builds a tuple, as Py_BuildValue. */
PyObject *tfckpt_py_call_python(const char *module, const char *function, const char *format, ...);

/* Names a tensor in the tfckpt.Error that is set. Returns NULL. */
PyObject *tfckpt_py_blame(tfckpt_bytes name);

const tfckpt_storage *tfckpt_py_storage(tfckpt_py_call *call, PyObject *filesystem);

/* The class tfckpt.Variant. */
extern PyObject *tfckpt_py_variant;

/* The NumPy dtype that a tensor loads as; a borrowed reference. */
PyArray_Descr *tfckpt_py_descr(tfckpt_dtype dtype);
/* The reverse, for the very objects that it has returned; otherwise 0, with no exception. */
tfckpt_dtype tfckpt_py_known_dtype(const PyArray_Descr *descr);

/* Arrays that were loaded together share the object that keeps their memory. */
typedef struct tfckpt_py_bases {
  PyObject *lender; /* in: the handle of the source, if arrays may be borrowed */
  tfckpt_memory *memory[2];
  PyObject *base[2]; /* the latest for owned arrays, and for borrowed ones */
} tfckpt_py_bases;

PyObject *tfckpt_py_from_shared(tfckpt_py_bases *bases, tfckpt_array *array, size_t rank,
                                const int64_t *shape);
void tfckpt_py_bases_end(tfckpt_py_bases *bases);

#endif
