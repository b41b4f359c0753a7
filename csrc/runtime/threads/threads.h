/* What the parts that deal with threads share. */
#ifndef PK_THREADS_H
#define PK_THREADS_H

#include "runtime/runtime.h"

/* NULL for anything but a record, a container or a view. */
static inline PyObject *root_of(PyObject *object)
{
    return object == NULL                             ? NULL
           : is_record(object)                        ? record_root(object)
           : is_container(object) || is_table(object) ? ((Container *)object)->at.root
                                                      : NULL;
}

/* The NumPy array whose `resize` would move this one's data, or NULL if this is no array. */
PyObject *resizable_array(PyObject *object);

/* A hash table that holds a reference to each of its members. */
typedef struct {
    PyObject **members;
    size_t size, count, next_sweep;
} PinSet;

/* The roots that one call has pinned, and the weak references of the NumPy arrays that it holds. */
typedef struct Pins {
    struct Pins *outer;
    PinSet roots, arrays;
} Pins;

/* What the thread pins between these two goes into `pins`. Neither needs the GIL. */
void open_pins(Pins *pins);
void close_pins(Pins *pins);
/* With 1, stops even this thread from changing what its call has pinned. -1 undoes that. */
void share_pins(int change);

/* Runs signal handlers, and raises if the thread is in a chunk that is to stop. It needs no GIL. */
int poll_chunk(void);

/* The state of the running chunk's random numbers, or NULL outside a chunk. */
uint64_t *stream_of_chunk(void);

/* overlap.c. It is part of what thread_pool.c exports. */
int export_overlap(PyObject *runtime);

#endif
