/* Python's Decimal as a count of its last place. It has no C API, so its text is read. */
#ifndef PK_DECIMALS_H
#define PK_DECIMALS_H

#include "python/values.h"
#include "core/decimal.h"

/* 1 with a Decimal's count and scale, or 0 if it has none that fit, or -1. */
int split_decimal(PyObject *value, int64_t *count, int *scale);

int add_decimals(PyObject *module);

#endif
