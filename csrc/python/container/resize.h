/* The steps of resize.c that compiled code takes too, on storage that it has resolved itself. */
#ifndef PK_RESIZE_H
#define PK_RESIZE_H

#include "container.h"

/* Raises unless a store or list, which is open and writable, may change in this way. */
int permit_change(const Run *run, PyObject *label, pk_change change, bool changes_length);
/* Moves `values` in before `index`, which is clamped as list.insert does. */
int insert_values(Run *run, PyObject *label, int64_t index, const pk_span *values);
/* Moves the last element over one that owns nothing any longer. */
void fill_with_last(const Run *run, int64_t index);
/* Removes an element by moving the last into its place. */
int swap_out(const Run *run, int64_t index);

#endif
