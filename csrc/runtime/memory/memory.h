/* The objects that compiled code makes and frees. */
#ifndef PK_RUNTIME_MEMORY_H
#define PK_RUNTIME_MEMORY_H

#include "runtime/runtime.h"

/* The sanitizer must see each block freed, and without a GIL a bin would need a lock. */
#define RECYCLES (INLINE_COUNT_BITS > 0 && MAX_SPARES > 0)

enum { LONGEST_BINNED = 16 };

/* allocation.c. A list whose items are still to be written. Python code may run beforehand. */
PyObject *list_with_room(int64_t length);
PyObject *box_float(double value);

/* recycling.c. The bins of lists are by their room for items, and those of tuples by length. */
extern Bin list_bins[LONGEST_BINNED + 1], tuple_bins[LONGEST_BINNED + 1], float_bin, int_bin;

/* Has dead objects put in the bin from now until a compiled call ends. */
void open_bin(Bin *bin);
void open_record_bin(RecordClass *cls);
/* Ordinary classes share a few bins. This one is the class's only if that is its owner. */
Bin *instance_bin(PyTypeObject *cls);
void open_instance_bin(PyTypeObject *cls);
void empty_bins(void);

/* For an object whose count the caller has just brought down to zero, with no exception set. */
void free_object(PyObject *object);

/* Only None and the bools may lose references here. From Python 3.12 they have no count. */
static inline void add_references(PyObject *object, Py_ssize_t change)
{
    if (INLINE_COUNT_BITS == 64) {
        Py_SET_REFCNT(object, Py_REFCNT(object) + change);
    }
    for (; INLINE_COUNT_BITS != 64 && change > 0; change--) {
        Py_INCREF(object);
    }
}

/* NULL if the bin is empty. Otherwise a new reference to an untracked object, which holds nothing:
 * a zeroed record or instance, a list of no items, or a tuple whose items are NULL. */
static inline PyObject *take_from_bin(Bin *bin)
{
    PyObject *object = RECYCLES ? bin->first : NULL;
    if (object != NULL) {
        memcpy(&bin->first, object, sizeof(void *));
        memcpy(object, &(intptr_t){1}, sizeof(void *));
        bin->room++;
    }
    return object;
}

#endif
