/* The objects that compiled code makes.
 *
 * Python collects after every few hundred containers, which would take most of a compiled program's
 * time: nearly all are soon freed by their counts. So here the collector is let in only after an
 * interval of bytes, and then goes by its own settings. The interval doubles for as long as little
 * garbage is found. Whatever spends bytes may thus run Python code, but only before it allocates.
 */
#include "memory.h"
#include "python/callbacks.h"

#include <stdatomic.h>

enum { SHORTEST_INTERVAL = 2 << 20, LONGEST_INTERVAL = 32 << 20, TYPICAL_SIZE = 96 };

/* Threads may lose one another's changes to these, which only moves a collection. */
static _Atomic int64_t allowance = SHORTEST_INTERVAL, interval = SHORTEST_INTERVAL, collected;
#define GET(variable) atomic_load_explicit(&variable, memory_order_relaxed)
#define SET(variable, value) atomic_store_explicit(&variable, value, memory_order_relaxed)

static Py_NO_INLINE int let_collector_in(void)
{
    int64_t spent = GET(interval), before = GET(collected);
    SET(allowance, spent); /* first, since a finalizer may come back here */
    PyObject *total = collect_if_due() < 0 ? NULL : call_function(PY_OBJECTS_COLLECTED, "()");
    if (total == NULL) {
        return -1;
    }
    SET(collected, PyLong_AsLongLong(total));
    Py_DECREF(total);
    bool found_much = (GET(collected) - before) * TYPICAL_SIZE > spent / 4;
    SET(interval, found_much ? SHORTEST_INTERVAL : Py_MIN(2 * spent, LONGEST_INTERVAL));
    SET(allowance, GET(interval));
    return 0;
}

static inline int spend(int64_t bytes)
{
    int64_t left = GET(allowance) - bytes;
    SET(allowance, left);
    return LIKELY(left >= 0) ? 0 : let_collector_in();
}

void finish_allocating(void)
{
    empty_bins();
    if (GET(interval) != SHORTEST_INTERVAL) {
        SET(interval, SHORTEST_INTERVAL);
        SET(allowance, SHORTEST_INTERVAL);
    }
}

static Py_NO_INLINE PyObject *new_record(RecordClass *cls)
{
    open_record_bin(cls);
    int was_on = (cls->info->type.holds & PK_HOLDS_REFS) && pause_collector();
    PyObject *record = record_new_zeroed(cls->info);
    resume_collector(was_on);
    return record;
}

/* A zeroed record. It runs no Python code. */
static PyObject *blank_record(RecordClass *cls)
{
    PyObject *record = take_from_bin(&cls->bin);
    if (record == NULL) {
        return new_record(cls);
    }
    if (cls->bin.references != 0) {
        PyObject_GC_Track(record);
    }
    return record;
}

/* The same for one that holds references. */
static PyObject *linked_record(RecordClass *cls)
{
    bool is_new = cls->bin.first == NULL;
    return is_new && spend(TYPICAL_SIZE + cls->info->type.size) < 0 ? NULL : blank_record(cls);
}

static PyObject *list_from_bin(int64_t room, int64_t length)
{
    PyObject *list = take_from_bin(&list_bins[room]);
    if (list == NULL) {
        open_bin(&list_bins[room]);
        return NULL;
    }
    Py_SET_SIZE(list, length);
    PyObject_GC_Track(list);
    return list;
}

/* An empty one may have the room that a few appends gave. */
PyObject *list_with_room(int64_t length)
{
    PyObject *list = length <= LONGEST_BINNED ? list_from_bin(length, length) : NULL;
    for (int room = 4; list == NULL && length == 0 && room <= 8; room += 4) {
        list = list_from_bin(room, 0);
    }
    if (list != NULL || spend(TYPICAL_SIZE + 8 * Py_MIN(length, LONGEST_INTERVAL)) < 0) {
        return list;
    }
    int was_on = pause_collector();
    list = PyList_New((Py_ssize_t)length);
    resume_collector(was_on);
    return list;
}

PyObject *box_float(double value)
{
    PyObject *number = take_from_bin(&float_bin);
    if (number == NULL) {
        open_bin(&float_bin);
        return PyFloat_FromDouble(value);
    }
    ((PyFloatObject *)number)->ob_fval = value;
    return number;
}

/* `object.__new__(cls)`, for a class that has no `__new__` of its own. */
static PyObject *new_instance(PyTypeObject *cls)
{
    Bin *bin = instance_bin(cls);
    PyObject *instance = bin->owner == (PyObject *)cls ? take_from_bin(bin) : NULL;
    if (instance != NULL) {
        PyObject_GC_Track(instance);
        return instance;
    }
    if (spend(TYPICAL_SIZE + cls->tp_basicsize) < 0) {
        return NULL;
    }
    PyObject *nothing = PyTuple_New(0);
    int was_on = pause_collector();
    instance = nothing ? PyBaseObject_Type.tp_new(cls, nothing, NULL) : NULL;
    resume_collector(was_on);
    Py_XDECREF(nothing);
    if (instance != NULL) {
        open_instance_bin(cls);
    }
    return instance;
}

/* An empty instance of a subclass of `list`. */
static PyObject *list_of_class(PyTypeObject *cls)
{
    if (spend(TYPICAL_SIZE) < 0) {
        return NULL;
    }
    int was_on = pause_collector();
    PyObject *list = cls->tp_alloc(cls, 0);
    resume_collector(was_on);
    return list;
}

/* `[item] * count` */
static PyObject *repeated_list(PyObject *item, int64_t count)
{
    PyObject *list = list_with_room(Py_MAX(count, 0));
    if (list != NULL && count > 0) {
        PyObject **items = ((PyListObject *)list)->ob_item;
        for (int64_t i = 0; i < count; i++) {
            items[i] = item;
        }
        add_references(item, (Py_ssize_t)count);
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

static PyObject *new_dict(void)
{
    if (spend(2 * TYPICAL_SIZE) < 0) {
        return NULL;
    }
    int was_on = pause_collector();
    PyObject *dict = PyDict_New();
    resume_collector(was_on);
    return dict;
}

static PyObject *new_set(void)
{
    if (spend(2 * TYPICAL_SIZE) < 0) {
        return NULL;
    }
    int was_on = pause_collector();
    PyObject *set = PySet_New(NULL);
    resume_collector(was_on);
    return set;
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

static PyObject *new_function(PyObject *code, PyObject *globals, PyObject *defaults,
                              PyObject *cells)
{
    if (spend(2 * TYPICAL_SIZE) < 0) {
        return NULL;
    }
    int was_on = pause_collector();
    PyObject *function = PyFunction_New(code, globals);
    resume_collector(was_on);
    if (function != NULL &&
        ((defaults != Py_None && PyFunction_SetDefaults(function, defaults) < 0) ||
         (PyTuple_GET_SIZE(cells) > 0 && PyFunction_SetClosure(function, cells) < 0))) {
        Py_CLEAR(function);
    }
    return function;
}

int export_allocation(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(blank_record, "ref -> ref", ALLOCATES | WRITES),
        ROUTINE(linked_record, "ref -> ref", ANYTHING),
        ROUTINE(box_float, "f64 -> ref", ALLOCATES),
        ROUTINE(repeated_list, "ref i64 -> ref", ANYTHING),
        ROUTINE(short_list, "ref ref ref ref -> ref", ANYTHING),
        ROUTINE(new_instance, "ref -> ref", ANYTHING),
        ROUTINE(list_of_class, "ref -> ref", ANYTHING),
        ROUTINE(new_dict, "-> ref", ANYTHING),
        ROUTINE(new_set, "-> ref", ANYTHING),
        ROUTINE(new_cell, "ref -> ref", ANYTHING),
        ROUTINE(new_function, "ref ref ref ref -> ref", ANYTHING),
        OFFSET(PyCellObject, ob_ref),
        OFFSET(PyMethodObject, im_func),
        OFFSET(PyMethodObject, im_self),
        {NULL},
    };
    return export_table(runtime, table);
}
