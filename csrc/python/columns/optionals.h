/* The module's functions for columns of `X | None`. */
#ifndef PK_OPTIONALS_H
#define PK_OPTIONALS_H

#include "python/values.h"

int add_optionals(PyObject *module);

#endif
