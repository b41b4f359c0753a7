/* Quicker ways with Python's own tuples, lists, dicts, heaps and classes. */
#ifndef PK_BUILTINS_H
#define PK_BUILTINS_H

#include "runtime/runtime.h"

/* instances.c. Whether class statements made the class and all its bases but `object`. */
bool is_written_in_python(PyTypeObject *cls);
/* Whether freeing an instance of such a class takes only letting go of its attributes. */
bool is_plain_instance(PyObject *instance);
/* Gives the values of such a one, apart from its slots. The caller must set each to NULL. */
PyObject **forget_values(PyObject *instance, Py_ssize_t *count);
/* Keeps `__del__` from being called on one that the collector can track. */
void mark_finalized(PyObject *instance);
/* Borrows what its class has under this interned name, if `getattr` would start from that. */
PyObject *inherited_by(PyObject *instance, PyObject *name);
/* If so, looking for a string in it calls no key's `__eq__`. */
bool has_only_str_keys(PyObject *dict);

int export_classes(PyObject *runtime);
int export_dicts(PyObject *runtime);
int export_heaps(PyObject *runtime);
int export_instances(PyObject *runtime);
int export_lists(PyObject *runtime);
int export_tuples(PyObject *runtime);

#endif
