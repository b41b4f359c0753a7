/* Python's own lists. An item that leaves one is lent, so that it outlives the operation. */
#include "references.h"

static PyObject *lend_list(PyObject *list)
{
    return lend_new(list, list ? PyList_GET_SIZE(list) * (int64_t)sizeof list : 0);
}

PyObject *packed_new_list(int64_t capacity)
{
    int was_on = pause_collector();
    PyObject *list = PyList_New((Py_ssize_t)capacity);
    resume_collector(was_on);
    if (list != NULL) {
        Py_SET_SIZE(list, 0);
    }
    return lend_list(list);
}

PyObject *packed_list_get(PyObject *list, int64_t index)
{
    return lend(PyList_GetItemRef(list, (Py_ssize_t)index));
}

int packed_list_set(PyObject *list, int64_t index, PyObject *item)
{
    if (packed_list_get(list, index) == NULL) {
        packed_release(item);
        return -1;
    }
    return PyList_SetItem(list, (Py_ssize_t)index, item);
}

int packed_list_insert(PyObject *list, int64_t index, PyObject *item)
{
    if (index ==
        INT64_MAX) { /* compiled code comes here once the list is full, and it grows an eighth */
        note_growth(HAS_GIL ? PyList_GET_SIZE(list) : (int64_t)sizeof item);
    }
    int result = index == INT64_MAX ? PyList_Append(list, item)
                                    : PyList_Insert(list, (Py_ssize_t)index, item);
    if (result < 0) {
        packed_release(item);
    } else {
        Py_DECREF(item);
    }
    return result;
}

static PyObject *pop_locked(PyObject *list, Py_ssize_t index)
{
    Py_ssize_t length = PyList_GET_SIZE(list);
    index += index < 0 ? length : 0;
    PyObject *item = packed_list_get(list, index);
    if (item == NULL) {
        return NULL;
    }
    /* A list gives memory back once it is empty or under half full, which is left to Python. */
    Py_ssize_t capacity = ((PyListObject *)list)->allocated;
    if (!HAS_GIL || length == 1 || (capacity > 8 && length - 1 < capacity / 2)) {
        return PyList_SetSlice(list, index, index + 1, NULL) < 0 ? NULL : item;
    }
    PyObject **items = ((PyListObject *)list)->ob_item;
    for (Py_ssize_t i = index + 1; i < length; i++) {
        items[i - 1] = items[i];
    }
    Py_SET_SIZE(list, length - 1);
    Py_DECREF(item);
    return item;
}

PyObject *packed_list_pop(PyObject *list, int64_t index)
{
    PyObject *item;
    LOCK(list);
    item = pop_locked(list, (Py_ssize_t)index);
    UNLOCK();
    return item;
}

static PyObject *new_slice(int64_t start, int64_t stop, int64_t step)
{
    return PyObject_CallFunction((PyObject *)&PySlice_Type, "LLL", (long long)start,
                                 (long long)stop, (long long)step);
}

static PyObject *part_of(PyObject *list, int64_t start, int64_t stop, int64_t step)
{
    if (step == 1 && start >= 0 && stop >= 0) {
        return PyList_GetSlice(list, (Py_ssize_t)start, (Py_ssize_t)stop);
    }
    PyObject *slice = new_slice(start, stop, step);
    PyObject *part = slice ? PyObject_GetItem(list, slice) : NULL;
    Py_XDECREF(slice);
    return part;
}

PyObject *packed_list_slice(PyObject *list, int64_t start, int64_t stop, int64_t step)
{
    int was_on = pause_collector();
    PyObject *part = part_of(list, start, stop, step);
    resume_collector(was_on);
    return lend_list(part);
}

static int replace(PyObject *list, int64_t start, int64_t stop, int64_t step, PyObject *items)
{
    if (start != INT64_MAX && lend(part_of(list, start, stop, step)) == NULL) {
        return -1;
    }
    if (step == 1 && start >= 0 && stop >= 0) {
        return PyList_SetSlice(list, (Py_ssize_t)start, (Py_ssize_t)stop, items);
    }
    PyObject *slice = new_slice(start, stop, step);
    int result = slice == NULL ? -1
                 : items       ? PyObject_SetItem(list, slice, items)
                               : PyObject_DelItem(list, slice);
    Py_XDECREF(slice);
    return result;
}

int packed_list_replace(PyObject *list, int64_t start, int64_t stop, int64_t step, PyObject *items)
{
    note_growth(items ? PyList_GET_SIZE(items) * (int64_t)sizeof items : 0);
    int was_on = pause_collector();
    /* A backward slice that starts at the very end is not empty, unlike a forward one. */
    int result = replace(list, step < 0 ? Py_MIN(start, INT64_MAX - 1) : start, stop, step, items);
    resume_collector(was_on);
    return result;
}

PyObject *packed_list_repeat(PyObject *list, int64_t count)
{
    int was_on = pause_collector();
    PyObject *repeated = PySequence_Repeat(list, (Py_ssize_t)count);
    resume_collector(was_on);
    return lend_list(repeated);
}

int packed_list_reverse(PyObject *list)
{
    return PyList_Reverse(list);
}

PyObject *packed_list_for(PyObject **copies, void *address, int64_t *is_new)
{
    int was_on = pause_collector();
    if (*copies == NULL) {
        *copies = lend_new(PyDict_New(), 0);
    }
    PyObject *key = *copies ? lend(PyLong_FromVoidPtr(address)) : NULL;
    PyObject *fresh = key ? packed_new_list(0) : NULL;
    PyObject *list = fresh ? PyDict_SetDefault(*copies, key, fresh) : NULL;
    resume_collector(was_on);
    *is_new = list == fresh;
    return list;
}
