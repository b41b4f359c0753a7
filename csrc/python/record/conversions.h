/* Keeps a record from being mistaken for a single value. */
#ifndef PK_CONVERSIONS_H
#define PK_CONVERSIONS_H

#include "python/objects.h"

/* The nb_int and nb_float of a record class that defines neither. */
PyObject *refuse_as_number(PyObject *record);
/* Called again whenever an attribute of the record class changes. */
void guard_conversions(PyTypeObject *cls);

/* Refuses a request for a record's bare bytes, if NumPy would fill a row wrongly from them. */
int check_simple_buffer(const Info *info);

#endif
