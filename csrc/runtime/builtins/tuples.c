/* Making tuples. Many last only for one look-up, so a few that compiled code drops are kept to be
 * filled again. Those are untracked, have a count of one, and their items mean nothing. */
#include "builtins.h"

enum { FEW_ITEMS = 5, MOST_SPARE = 8 };

static struct {
    int count;
    PyObject *tuples[MOST_SPARE];
} spare[FEW_ITEMS + 1];

bool recycle_tuple(PyObject *tuple)
{
    Py_ssize_t length = PyTuple_GET_SIZE(tuple);
    if (!HAS_GIL || length == 0 || length > FEW_ITEMS) {
        return false;
    }
    PyObject_GC_UnTrack(tuple);
    for (Py_ssize_t i = length - 1; i >= 0; i--) { /* in CPython's order */
        Py_XDECREF(PyTuple_GET_ITEM(tuple, i));
    }
    if (spare[length].count < MOST_SPARE) {
        spare[length].tuples[spare[length].count++] = tuple;
    } else {
        PyObject_GC_Del(tuple);
    }
    return true;
}

/* Untracked, and with its items still to be written. It starts no collection. */
static inline PyObject *blank_tuple(int length)
{
    if (HAS_GIL && spare[length].count > 0) {
        PyObject *tuple = spare[length].tuples[--spare[length].count];
#if PY_VERSION_HEX >= 0x030E0000
        ((PyTupleObject *)tuple)->ob_hash = -1;
#endif
        return tuple;
    }
    int was_on = pause_collector();
    PyObject *tuple = PyTuple_New(length);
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

int export_tuples(PyObject *runtime)
{
    const Export table[] = {ROUTINE(box_tuple), ROUTINE(new_tuple), ROUTINE(put_in_tuple), {NULL}};
    return export_table(runtime, table);
}
