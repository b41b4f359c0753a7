/* The objects that a call's serial numbers stand for. transforms/serials.py says what gets one.
 *
 * An object to which only this table refers is dropped whenever the table is full. Its number may
 * then be given to a new one, and nothing can tell. A frozen dataclass that has been changed stays,
 * since its copies in registers must go on failing. */
#include "memory.h"
#include "core/table/keys.h"

enum { FEWEST_ENTRIES = 32 };

/* A serial is odd. So the key can also be an address, by which an object's serial is found. */
struct SerialEntry {
    int64_t key, serial;
    PyObject *object; /* counted only under its serial */
    PyObject *fields; /* null, or a dict of those that registers have copies of */
    bool stays;       /* while the table is rebuilt */
};
typedef struct SerialEntry Entry;

static _Thread_local Serials current; /* which is never open in the threads of the pool */
static _Thread_local int64_t serials_made;

/* Of a table that is not empty: the entry with this key, or else the free one for it. */
static Entry *entry_for(int64_t key)
{
    size_t at = (size_t)((uint64_t)key * PK_GOLDEN >> 32);
    for (;; at++) {
        Entry *entry = &current.entries[at & (current.size - 1)];
        if (entry->key == key || entry->key == 0) {
            return entry;
        }
    }
}

static Entry *find(int64_t key)
{
    Entry *entry = current.entries ? entry_for(key) : NULL;
    return entry && entry->key ? entry : NULL;
}

/* There must be room for two entries. A record is never unboxed, so it needs only the first. */
static void enter(Entry entry)
{
    *entry_for(entry.key) = entry;
    current.used++;
    if (!is_record(entry.object)) {
        entry.key = (intptr_t)entry.object;
        *entry_for(entry.key) = entry;
        current.used++;
    }
}

/* Python code may run, so the entries must no longer be those of the table. */
static void free_entries(Entry *entries, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (entries[i].key & 1) {
            release_object(entries[i].object);
            release_object(entries[i].fields);
        }
    }
    PyMem_Free(entries);
}

Serials open_serials(void)
{
    Serials outer = current;
    current = (Serials){.is_open = true};
    return outer;
}

void close_serials(Serials outer)
{
    Serials own = current;
    current = outer;
    if (own.entries != NULL) {
        free_entries(own.entries, own.size);
    }
}

/* No exception may be set. */
static bool has_its_fields(const Entry *entry)
{
    PyObject *name, *value;
    bool is_same = true;
    for (Py_ssize_t at = 0; is_same && PyDict_Next(entry->fields, &at, &name, &value);) {
        int was_on = pause_collector();
        PyObject *present = PyObject_GenericGetAttr(entry->object, name);
        is_same = present == value;
        Py_XDECREF(present);
        PyErr_Clear();
        resume_collector(was_on);
    }
    return is_same;
}

/* Freeing an instance of a class that is not built in may run Python code. */
static bool can_drop(const Entry *entry, bool may_run_python)
{
    bool is_plain = !PyType_HasFeature(Py_TYPE(entry->object), Py_TPFLAGS_HEAPTYPE);
    return Py_REFCNT(entry->object) == 1 && (is_plain || may_run_python) &&
           (entry->fields == NULL || has_its_fields(entry));
}

/* It sets no exception, and does nothing if memory has run out. */
static void rebuild_table(bool may_run_python)
{
    Serials old = current;
    size_t kept = 0, size = FEWEST_ENTRIES;
    for (size_t i = 0; i < old.size; i++) {
        Entry *each = &old.entries[i];
        each->stays = (each->key & 1) && !can_drop(each, may_run_python);
        kept += each->stays ? 1 + !is_record(each->object) : 0;
    }
    while (size < 4 * kept) {
        size *= 2;
    }
    Entry *entries = PyMem_Calloc(size, sizeof *entries);
    if (entries == NULL) {
        return;
    }
    current.entries = entries;
    current.size = size;
    current.used = 0;
    for (size_t i = 0; i < old.size; i++) {
        if (old.entries[i].stays) {
            enter(old.entries[i]);
            old.entries[i].key = 0;
        }
    }
    free_entries(old.entries, old.size);
}

/* False, with no exception set, if memory has run out. */
static bool number_object(PyObject *object, int64_t serial, PyObject *fields, bool may_run_python)
{
    if (2 * current.used >= current.size) {
        rebuild_table(may_run_python);
    }
    if (current.used + 3 > current.size) {
        return false;
    }
    enter((Entry){serial, serial, Py_NewRef(object), Py_XNewRef(fields), false});
    return true;
}

static int64_t new_serial(void)
{
    return current.is_open ? 2 * serials_made++ + 1 : 0;
}

/* It runs no Python code, and may be called without the GIL or with an exception set. */
static int64_t serial_of_object(PyObject *object)
{
    Entry *found = find((intptr_t)object);
    int64_t serial = found ? found->serial : new_serial();
    if (found == NULL && serial != 0) {
        PyGILState_STATE state = PyGILState_Ensure();
        current.has_failed |= !number_object(object, serial, NULL, false);
        PyGILState_Release(state);
    }
    return serial;
}

static PyObject *fields_of(PyObject *object, PyObject *names)
{
    PyObject *fields = PyDict_New();
    for (Py_ssize_t i = 0; fields != NULL && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *name = PyTuple_GET_ITEM(names, i), *value = PyObject_GenericGetAttr(object, name);
        if (value == NULL || PyDict_SetItem(fields, name, value) < 0) {
            Py_CLEAR(fields);
        }
        Py_XDECREF(value);
    }
    return fields;
}

static PyObject *object_for(int64_t serial, PyObject *made, PyObject *names, bool may_run_python)
{
    if (serial == 0 || !current.is_open) {
        return Py_NewRef(made);
    }
    Entry *found = find(serial);
    if (found != NULL) {
        return Py_NewRef(found->object);
    }
    PyObject *fields = names ? fields_of(made, names) : NULL;
    if (names != NULL && fields == NULL) {
        return NULL;
    }
    bool has_room = !current.has_failed && number_object(made, serial, fields, may_run_python);
    Py_XDECREF(fields);
    return has_room ? Py_NewRef(made) : PyErr_NoMemory();
}

/* The object that has the number, which is the one just `made` if none has it yet. `names` is null,
 * or those of the fields that registers have copies of. */
static PyObject *numbered_object(PyObject *made, int64_t serial, PyObject *names)
{
    return object_for(serial, made, names, true);
}

/* The object if that is not null, and otherwise the float's own. It runs no Python code. */
static PyObject *numbered_float(PyObject *object, double value, int64_t serial)
{
    PyObject *made = object ? Py_NewRef(object) : box_float(value);
    if (serial != 0 && object == NULL && made != NULL) {
        Py_SETREF(made, object_for(serial, made, NULL, false));
    }
    return made;
}

/* Whether the copies with this number still have the fields that its object has. */
static int is_unchanged(int64_t serial)
{
    Entry *found = find(serial);
    if (found == NULL || found->fields == NULL) {
        return true;
    }
    PyGILState_STATE state = PyGILState_Ensure();
    bool is_same = has_its_fields(found);
    PyGILState_Release(state);
    return is_same;
}

int export_serials(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(new_serial, "-> i64", WRITES),
        ROUTINE(serial_of_object, "ref -> i64", WRITES),
        ROUTINE(numbered_object, "ref i64 ref -> ref", ANYTHING),
        ROUTINE(numbered_float, "ref f64 i64 -> ref", ALLOCATES),
        ROUTINE(is_unchanged, "i64 -> i32", READS),
        {NULL},
    };
    return export_table(runtime, table);
}
