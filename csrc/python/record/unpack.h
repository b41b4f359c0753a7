/* The functions of unpack.c, as the module offers them. */
#ifndef PK_UNPACK_H
#define PK_UNPACK_H

#include "python/compat.h"

PyObject *record_asdict(PyObject *module, PyObject *record);
PyObject *record_astuple(PyObject *module, PyObject *record);
PyObject *record_replace(PyObject *module, PyObject *const *args, Py_ssize_t count,
                         PyObject *names);

#endif
