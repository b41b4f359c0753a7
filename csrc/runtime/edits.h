/* The part of the storage's exports that changes it. */
#ifndef PK_RUNTIME_EDITS_H
#define PK_RUNTIME_EDITS_H

#include "runtime.h"

int export_edits(PyObject *runtime);

#endif
