/* The objects that serial numbers stand for. transforms/serials.py says what gets one.
 *
 * An object to which only this table refers is dropped by the next sweep that reaches it. Its
 * number may then be given to a new one, and nothing can tell. A frozen dataclass that has been
 * changed stays, since its copies in registers must go on failing.
 *
 * The calls of a thread share one table, since greenlets can resume and end them in any order. */
#include "memory.h"
#include "core/table/keys.h"

enum { FEWEST_ENTRIES = 16, MOST_ENTRIES = 1 << 30, SLOTS_PER_ENTRY = 4 };
enum { RECENT_ENTRIES = 8 };

/* A serial is odd, so no address is one. It also tells if it was made for an object that is not a
 * plain float, such as NumPy's. */
enum { SERIAL_OF_OTHER_CLASS = 2, SERIAL_STEP = 4 };

typedef struct {
    int64_t serial;
    PyObject *object;
    PyObject *fields; /* null, or a dict of those that registers have copies of */
} Entry;

/* As in a dict, the entries are in order and a hash table of slots leads to them. Each entry has
 * two keys, its serial and its object's address. The keys are counted from 1, and a slot has the
 * number of one, or 0. */
typedef struct {
    Entry *entries;
    uint32_t *slots;
    size_t count, room;
    size_t open_calls; /* which is 0 in the threads of the pool */
    bool has_failed;   /* memory ran out where that could not be raised */
} Table;

static _Thread_local Table current;
static _Thread_local int64_t serials_made;

static Entry *entry_of(const Table *table, uint32_t number)
{
    return &table->entries[(number - 1) / 2];
}

static int64_t key_of(const Table *table, uint32_t number)
{
    const Entry *entry = entry_of(table, number);
    return number % 2 ? entry->serial : (intptr_t)entry->object;
}

static size_t first_slot(const Table *table, int64_t key)
{
    return (size_t)((uint64_t)key * PK_GOLDEN >> 32) & (SLOTS_PER_ENTRY * table->room - 1);
}

static size_t next_slot(const Table *table, size_t at)
{
    return (at + 1) & (SLOTS_PER_ENTRY * table->room - 1);
}

static Entry *find(int64_t key)
{
    const Table *table = &current;
    if (table->count == 0) {
        return NULL;
    }
    for (size_t at = first_slot(table, key); table->slots[at] != 0; at = next_slot(table, at)) {
        if (key_of(table, table->slots[at]) == key) {
            return entry_of(table, table->slots[at]);
        }
    }
    return NULL;
}

/* The first slot that has `content`, of those where the key with this number is looked for. */
static uint32_t *slot_with(const Table *table, uint32_t number, uint32_t content)
{
    size_t at = first_slot(table, key_of(table, number));
    while (table->slots[at] != content) {
        at = next_slot(table, at);
    }
    return &table->slots[at];
}

/* There must be room. */
static void push(Table *table, Entry entry)
{
    table->entries[table->count++] = entry;
    uint32_t last = (uint32_t)(2 * table->count);
    *slot_with(table, last - 1, 0) = last - 1;
    *slot_with(table, last, 0) = last;
}

/* No other key was placed after those of the last entry, so their slots can simply be cleared. */
static Entry pop(Table *table)
{
    uint32_t last = (uint32_t)(2 * table->count);
    *slot_with(table, last, last) = 0;
    *slot_with(table, last - 1, last - 1) = 0;
    return table->entries[--table->count];
}

/* Python code may run, so the entries must no longer be those of the table. */
static void free_entries(Entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        release_object(entries[i].object);
        release_object(entries[i].fields);
    }
    PyMem_Free(entries);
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

/* Drops what it can from entry `first` on. It does nothing if memory has run out. */
static void sweep(Table *table, size_t first, bool may_run_python)
{
    while (first < table->count && !can_drop(&table->entries[first], may_run_python)) {
        first++;
    }
    size_t count = first < table->count ? table->count - first : 0, dropped = 0;
    Entry *taken = count > 0 ? PyMem_Malloc(count * sizeof *taken) : NULL;
    if (taken == NULL) {
        return;
    }
    for (size_t i = count; i-- > 0;) {
        taken[i] = pop(table);
    }
    for (size_t i = 0; i < count; i++) {
        if (can_drop(&taken[i], may_run_python)) {
            taken[dropped++] = taken[i];
        } else {
            push(table, taken[i]);
        }
    }
    free_entries(taken, dropped);
}

/* It sets no exception, and does nothing if memory has run out. */
static void grow(Table *table)
{
    size_t room = Py_MAX(2 * table->room, FEWEST_ENTRIES), count = table->count;
    uint32_t *slots =
        room <= MOST_ENTRIES ? PyMem_Calloc(room, SLOTS_PER_ENTRY * sizeof *slots) : NULL;
    Entry *entries = slots ? PyMem_Realloc(table->entries, room * sizeof *entries) : NULL;
    if (entries == NULL) {
        PyMem_Free(slots);
        return;
    }
    PyMem_Free(table->slots);
    table->entries = entries;
    table->slots = slots;
    table->room = room;
    for (table->count = 0; table->count < count;) {
        push(table, entries[table->count]);
    }
}

/* False, with no exception set, if memory has run out. */
static bool number_object(PyObject *object, int64_t serial, PyObject *fields, bool may_run_python)
{
    Table *table = &current;
    if (may_run_python) { /* most are soon done with, and a view may be all that holds an array */
        sweep(table, table->count - Py_MIN(table->count, RECENT_ENTRIES), true);
    }
    if (table->count == table->room) {
        sweep(table, 0, may_run_python);
        if (2 * table->count >= table->room) {
            grow(table);
        }
    }
    if (table->count == table->room) {
        return false;
    }
    push(table, (Entry){serial, Py_NewRef(object), Py_XNewRef(fields)});
    return true;
}

size_t open_serials(void)
{
    current.open_calls++;
    return current.count;
}

void close_serials(size_t first)
{
    Table *table = &current;
    if (table->open_calls > 1 && table->count > first) {
        PyObject *exception = PyErr_GetRaisedException();
        sweep(table, first, true);
        if (exception != NULL) {
            PyErr_SetRaisedException(exception);
        }
    }
    if (--table->open_calls == 0 && (table->room > 0 || table->has_failed)) {
        Table last = *table;
        *table = (Table){0};
        PyMem_Free(last.slots);
        free_entries(last.entries, last.count);
    }
}

static int64_t new_serial(void)
{
    return current.open_calls > 0 ? SERIAL_STEP * serials_made++ + 1 : 0;
}

/* It runs no Python code, and may be called without the GIL or with an exception set. */
static int64_t serial_of_object(PyObject *object)
{
    Entry *found = find((intptr_t)object);
    int64_t serial = found ? found->serial : new_serial();
    if (found == NULL && serial != 0) {
        serial |= PyFloat_CheckExact(object) ? 0 : SERIAL_OF_OTHER_CLASS;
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
    if (serial == 0 || current.open_calls == 0) {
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
        NUMBER("SERIAL_OF_OTHER_CLASS", SERIAL_OF_OTHER_CLASS),
        {NULL},
    };
    return export_table(runtime, table);
}
