/* The objects that compiled code makes and the cycle collector tracks.
 *
 * Python collects after every few hundred of them, which would take most of a compiled program's
 * time: nearly all are soon freed by their counts. So here the collector is let in only after each
 * BETWEEN_COLLECTIONS bytes or so, and then goes by its own settings. Any routine here may thus run
 * Python code, but only before it allocates. */
#include "runtime.h"

#include <stdatomic.h>

enum { BETWEEN_COLLECTIONS = 2 << 20, TYPICAL_SIZE = 96 };

/* Threads may lose one another's subtractions, which only delays a collection. */
static _Atomic int64_t allowance = BETWEEN_COLLECTIONS;

static inline int spend(int64_t bytes)
{
    int64_t left = atomic_load_explicit(&allowance, memory_order_relaxed) - bytes;
    atomic_store_explicit(&allowance, left < 0 ? BETWEEN_COLLECTIONS : left, memory_order_relaxed);
    return LIKELY(left >= 0) ? 0 : collect_if_due();
}

/* A zeroed record that holds references. */
static PyObject *linked_record(RecordClass *cls)
{
    if (spend(TYPICAL_SIZE + cls->info->type.size) < 0) {
        return NULL;
    }
    return record_new_quietly(cls->info);
}

/* Its items are still to be written. */
static PyObject *list_with_room(int64_t length)
{
    if (spend(TYPICAL_SIZE + 8 * Py_MIN(length, BETWEEN_COLLECTIONS)) < 0) {
        return NULL;
    }
    int was_on = pause_collector();
    PyObject *list = PyList_New((Py_ssize_t)length);
    resume_collector(was_on);
    return list;
}

/* `[item] * count` */
static PyObject *repeated_list(PyObject *item, int64_t count)
{
    PyObject *list = list_with_room(Py_MAX(count, 0));
    for (int64_t i = 0; list != NULL && i < count; i++) {
        PyList_SET_ITEM(list, i, Py_NewRef(item));
    }
    return list;
}

/* Of as many items as come before a NULL. */
static PyObject *short_list(PyObject *a, PyObject *b, PyObject *c, PyObject *d)
{
    PyObject *items[] = {a, b, c, d};
    int count = !!a + !!b + !!c + !!d;
    PyObject *list = list_with_room(count);
    for (int i = 0; list != NULL && i < count; i++) {
        PyList_SET_ITEM(list, i, Py_NewRef(items[i]));
    }
    return list;
}

/* An empty one for NULL. */
static PyObject *new_cell(PyObject *content)
{
    if (spend(TYPICAL_SIZE) < 0) {
        return NULL;
    }
    int was_on = pause_collector();
    PyObject *cell = PyCell_New(content);
    resume_collector(was_on);
    return cell;
}

int export_allocation(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(linked_record),
        ROUTINE(repeated_list),
        ROUTINE(short_list),
        ROUTINE(new_cell),
        OFFSET(PyCellObject, ob_ref),
        OFFSET(PyMethodObject, im_func),
        OFFSET(PyMethodObject, im_self),
        {NULL},
    };
    return export_table(runtime, table);
}
