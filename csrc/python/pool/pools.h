/* Pool and Handle. A pool is a pile that nothing else changes, and an index beside it.
 *
 * The pile's lock and guard cover the index too. The two change together, before anything that was
 * removed is released. */
#ifndef PK_POOLS_H
#define PK_POOLS_H

#include "python/container/container.h"
#include "core/storage/slots.h"

typedef struct {
    PyObject_HEAD
    uint64_t bits;
} Handle;

typedef struct {
    PyObject_HEAD
    Container *rows; /* NULL until _adopt, and then never changed */
    pk_slots index;
    PyObject *weak_references;
} Pool;

/* handles.c */
extern PyTypeObject HandleType;
PyObject *handle_new(uint64_t bits);

/* pools.c. These need the rows locked. */
/* Moves one value to the end. It returns 0, which is no handle, if it fails. */
uint64_t pool_move_in(Pool *self, const pk_span *value);
/* Raises KeyError for a handle that is absent. */
int pool_remove(Pool *self, uint64_t handle);

#endif
