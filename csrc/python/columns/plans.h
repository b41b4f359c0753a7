/* Columns as NumPy arrays, made and stored without a call to Python. See plans.c. */
#ifndef PK_PLANS_H
#define PK_PLANS_H

#include "python/container/container.h"

/* `a[path]`. */
PyObject *read_column(Container *self, PyObject *path);
/* `a[path] = values`, for an array like the one that reading gives. 1 if it is done, 0 if not, or
 * -1. */
int store_planned_column(Container *self, PyObject *path, PyObject *values);
int add_column_plans(PyObject *module);

/* export.c. An export of one part of every element, which keeps the storage in place while it
 * lives. */
PyObject *export_part(Container *self, const Run *run, const pk_part *part, bool writable);

#endif
