/* Making tuples. */
#include "builtins.h"
#include "runtime/memory/memory.h"
#include "runtime/dispatch/rechecks.h"

enum { FEW_ITEMS = 5 };

/* Untracked, and with its items still to be written. It starts no collection. */
static inline PyObject *blank_tuple(int length)
{
    PyObject *tuple = take_from_bin(&tuple_bins[length]);
    if (tuple != NULL) {
#if PY_VERSION_HEX >= 0x030E0000
        ((PyTupleObject *)tuple)->ob_hash = -1;
#endif
        return tuple;
    }
    open_bin(&tuple_bins[length]);
    int was_on = pause_collector();
    tuple = PyTuple_New(length);
    resume_collector(was_on);
    if (tuple != NULL && length > 0) {
        PyObject_GC_UnTrack(tuple);
    }
    return tuple;
}

static bool may_be_in_cycle(PyObject *object)
{
    return PyType_IS_GC(Py_TYPE(object)) &&
           (!PyTuple_CheckExact(object) || PyObject_GC_IsTracked(object));
}

/* Of as many items as come before a NULL. It runs no Python code. */
static PyObject *box_tuple(PyObject *a, PyObject *b, PyObject *c, PyObject *d, PyObject *e)
{
    PyObject *items[FEW_ITEMS] = {a, b, c, d, e};
    int count = !!a + !!b + !!c + !!d + !!e;
    PyObject *tuple = blank_tuple(count);
    bool needs_tracking = false; /* or else the collector would untrack it on first meeting it */
    for (int i = 0; tuple != NULL && i < count; i++) {
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i]));
        needs_tracking = needs_tracking || may_be_in_cycle(items[i]);
    }
    if (needs_tracking) {
        PyObject_GC_Track(tuple);
    }
    return tuple;
}

static PyObject *new_tuple(int64_t length)
{
    return PyTuple_New((Py_ssize_t)length);
}

static void put_in_tuple(PyObject *tuple, int64_t index, PyObject *item)
{
    PyTuple_SET_ITEM(tuple, (Py_ssize_t)index, Py_NewRef(item));
}

/* A frozenset takes items only while it has one reference, which here is the tuple's. */
static int add_to_held_set(PyObject *holder, PyObject *item)
{
    int status = PySet_Add(PyTuple_GET_ITEM(holder, 0), item);
    return recheck_after(NULL) < 0 ? -1 : status;
}

int export_tuples(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(box_tuple, "ref ref ref ref ref -> ref", ALLOCATES | BOXES),
        ROUTINE(new_tuple, "i64 -> ref", ANYTHING),
        ROUTINE(put_in_tuple, "ref i64 ref ->", WRITES | NEEDS_GIL),
        ROUTINE(add_to_held_set, "ref ref -> i32", ANYTHING),
        {NULL},
    };
    return export_table(runtime, table);
}
