/* Slicing and joining lists, of exactly that class. */
#include "builtins.h"
#include "runtime/memory/memory.h"

/* Making a list may run Python code. If that has resized a source, the new list is of no use. */
static void drop_unwritten(PyObject *list)
{
    Py_SET_SIZE(list, 0);
    Py_DECREF(list);
}

static void copy_items(PyObject *target, Py_ssize_t at, PyObject *source, Py_ssize_t start,
                       Py_ssize_t step, Py_ssize_t count)
{
    PyObject **to = ((PyListObject *)target)->ob_item, **from = ((PyListObject *)source)->ob_item;
    for (Py_ssize_t i = 0; i < count; i++) {
        to[at + i] = Py_NewRef(from[start + i * step]);
    }
}

/* `list[first:last:step]`. Without a GIL, the step must be 1. */
static PyObject *sublist(PyObject *list, int64_t first, int64_t last, int64_t step)
{
    for (;;) {
        Py_ssize_t start = first, stop = last, length = PyList_GET_SIZE(list);
        Py_ssize_t count = PySlice_AdjustIndices(length, &start, &stop, step);
        if (!HAS_GIL) {
            return PyList_GetSlice(list, start, stop);
        }
        PyObject *part = list_with_room(count);
        if (part == NULL) {
            return NULL;
        }
        if (LIKELY(Py_SIZE(list) == length)) {
            copy_items(part, 0, list, start, step, count);
            return part;
        }
        drop_unwritten(part);
    }
}

/* `left + right`. Only with a GIL. */
static PyObject *joined_lists(PyObject *left, PyObject *right)
{
    Py_ssize_t before = Py_SIZE(left), after = Py_SIZE(right);
    PyObject *whole = list_with_room(before + after);
    if (whole == NULL) {
        return NULL;
    }
    if (Py_SIZE(left) != before || Py_SIZE(right) != after) {
        drop_unwritten(whole);
        return PySequence_Concat(left, right);
    }
    copy_items(whole, 0, left, 0, 1, before);
    copy_items(whole, before, right, 0, 1, after);
    return whole;
}

/* `list[first:last] = items`, where the items are a list too. Only with a GIL. */
static int replace_sublist(PyObject *list, int64_t first, int64_t last, PyObject *items)
{
    Py_ssize_t start = first, stop = last;
    Py_ssize_t count = PySlice_AdjustIndices(Py_SIZE(list), &start, &stop, 1);
    if (count != Py_SIZE(items) || count > LONGEST_BINNED) {
        return PyList_SetSlice(list, start, stop, items);
    }
    PyObject *replaced[LONGEST_BINNED];
    for (Py_ssize_t i = 0; i < count; i++) {
        replaced[i] = PyList_GET_ITEM(list, start + i);
        PyList_SET_ITEM(list, start + i, Py_NewRef(PyList_GET_ITEM(items, i)));
    }
    while (--count >= 0) { /* in CPython's order */
        Py_DECREF(replaced[count]);
    }
    return 0;
}

int export_lists(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(sublist, "ref i64 i64 i64 -> ref", ANYTHING),
        ROUTINE(joined_lists, "ref ref -> ref", ANYTHING),
        ROUTINE(replace_sublist, "ref i64 i64 ref -> i32", ANYTHING),
        {NULL},
    };
    return export_table(runtime, table);
}
