/* Quicker ways with Python's own tuples, lists, dicts, heaps and classes. */
#ifndef PK_BUILTINS_H
#define PK_BUILTINS_H

#include "runtime/runtime.h"

int export_classes(PyObject *runtime);
int export_dicts(PyObject *runtime);
int export_heaps(PyObject *runtime);
int export_lists(PyObject *runtime);
int export_tuples(PyObject *runtime);

#endif
