/* How an export keeps its root's memory.
 *
 * The collector cannot see into a NumPy array, so a root that kept an array of its own memory would
 * never be freed if the array held a reference to it. A root that can keep objects therefore counts
 * its exports instead. If it dies first, it lets go of its references and leaves a husk, which
 * nothing but those exports can reach, for the last of them to free. */
#include "values.h"

#include <stdatomic.h>

/* NULL for a root that its exports hold by reference. */
static _Atomic int64_t *holds_of(PyObject *root)
{
    if (is_record(root)) {
        Py_ssize_t offset = ((RecordClass *)Py_TYPE(root))->holds_offset;
        return offset ? (_Atomic int64_t *)((char *)root + offset) : NULL;
    }
    return ((Container *)root)->at.collected ? &((Container *)root)->holds : NULL;
}

bool counts_holds(PyObject *root)
{
    return holds_of(root) != NULL;
}

bool has_holds(PyObject *root)
{
    _Atomic int64_t *holds = holds_of(root);
    return holds != NULL && atomic_load(holds) > 0;
}

void hold_root(PyObject *root)
{
    _Atomic int64_t *holds = holds_of(root);
    if (holds != NULL) {
        atomic_fetch_add(holds, 1);
    } else {
        Py_INCREF(root);
    }
}

/* The count leaves out the root's own life, so whichever ends last takes it below zero. */
void release_root(PyObject *root)
{
    _Atomic int64_t *holds = holds_of(root);
    if (holds == NULL) {
        Py_DECREF(root);
    } else if (atomic_fetch_sub(holds, 1) == 0) {
        PyTypeObject *cls = Py_TYPE(root);
        if (is_record(root)) {
            free_collected_record(root);
        } else {
            free_container((Container *)root);
        }
        Py_DECREF(cls);
    }
}

void leave_husk(PyObject *root, const pk_span *values, pk_guard *guard)
{
    Py_INCREF(Py_TYPE(root));
    clear_values(values, guard);
    release_root(root);
}
