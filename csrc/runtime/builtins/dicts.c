/* A loop over a dict, with a GIL. It makes the checks of CPython's iterators, in their order. */
#include "builtins.h"

static int64_t refuse_change(const char *how)
{
    PyErr_Format(PyExc_RuntimeError, "dictionary %s during iteration", how);
    return -1;
}

/* Lends the next key and value through `entry`, and gives the position after them, or 0 at the end.
 * The dict had `size` entries when the loop started, of which `left` are still to come. */
static int64_t next_entry(PyObject *dict, int64_t position, int64_t size, int64_t left,
                          PyObject **entry)
{
    Py_ssize_t next = (Py_ssize_t)position;
    if (PyDict_GET_SIZE(dict) != size) {
        return refuse_change("changed size");
    }
    if (!PyDict_Next(dict, &next, &entry[0], &entry[1])) {
        return 0;
    }
    return left > 0 ? next : refuse_change("keys changed");
}

int export_dicts(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(next_entry, "ref i64 i64 i64 ptr -> i64", LOOKS | WRITES | FAILS),
        {NULL},
    };
    return export_table(runtime, table);
}
