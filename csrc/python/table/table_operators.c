/* Operations on two whole tables or a map and a dict, and adding many keys at once.
 *
 * Each on two tables gives NotImplemented unless both tables are of one type, whose keys C
 * compares. They then run no Python code, so both stay locked and resolved throughout. */
#include "table.h"
#include "core/storage/bulk.h"
#include "core/table/table_algebra.h"

static bool are_alike(const Container *self, PyObject *other)
{
    return is_table(other) && ((Container *)other)->field_info == self->field_info &&
           table_type(self)->keys != PK_KEYS_BY_HOST;
}

typedef bool (*Relation)(const pk_type *type, const pk_table *first, const pk_table *second);

static PyObject *relate(Container *self, PyObject *other, Relation relation)
{
    if (!are_alike(self, other)) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    Run ours, theirs;
    PyObject *result = NULL;
    LOCK_BOTH(self->at.root, ((Container *)other)->at.root);
    if (resolve_container(self, &ours) == 0 &&
        resolve_container((Container *)other, &theirs) == 0) {
        result = PyBool_FromLong(relation(table_type(self), table_of(&ours), table_of(&theirs)));
    }
    UNLOCK_BOTH();
    return result;
}

static int has_item(Container *self, PyObject *key, PyObject *value)
{
    Search search;
    int found = find_object(self, key, &search);
    PyObject *held = found > 0 ? read_entry_value(self, &search) : NULL;
    if (found > 0 && held != value) {
        found = held == NULL ? -1 : is_record(held) ? same_storage(held, value) : 0;
        found = found ? found : PyObject_RichCompareBool(held, value, Py_EQ);
    }
    Py_XDECREF(held);
    return found;
}

/* How many items of a dict ahead a search is begun, in a table too large for the cache. */
#define AHEAD 16
#define LONGEST_FETCHED 32 /* bytes of a key */

/* The searches that have been begun, by their hashes. */
typedef struct {
    Py_ssize_t position; /* in the dict */
    size_t count;
    uint64_t hashes[AHEAD];
} Lookahead;

/* Fetches the part of the index for the dict's next key, if that is a plain one. By now the part
 * for an earlier key has arrived, so it fetches that key's likely entry too. */
static void fetch_next(Container *self, PyObject *dict, Lookahead *ahead)
{
    const pk_type *type = table_type(self);
    PyObject *key;
    Run run;
    char stored[LONGEST_FETCHED] = {0};
    if (!PyDict_Next(dict, &ahead->position, &key, NULL) ||
        !quick_key(key_field(self), key, stored) || resolve_container(self, &run) < 0 ||
        table_of(&run)->index == NULL) {
        return;
    }
    const pk_table *table = table_of(&run);
    uint64_t hash = ahead->hashes[ahead->count++ % AHEAD] = pk_table_hash(type, stored);
    pk_index_fetch(table->index, hash);
    pk_probe probe =
        pk_probe_start(table->index, ahead->hashes[(ahead->count + AHEAD / 2) % AHEAD]);
    int64_t slot = pk_probe_next(&probe);
    if (slot >= 0) {
        pk_prefetch(pk_table_entry(type, table, pk_position_in(table->index, slot)));
    }
}

/* Calls `act` on each item of a dict, and stops at its first result but 1. */
static int for_each_item(Container *self, PyObject *dict,
                         int (*act)(Container *, PyObject *, PyObject *))
{
    int result = 1;
    LOCK_BOTH(self->at.root, dict);
    PyObject *key, *value;
    Py_ssize_t position = 0, size = PyDict_GET_SIZE(dict);
    Lookahead ahead = {0};
    bool fetches = size >= PK_LEAST_FETCHED && stands_alone(self) &&
                   table_type(self)->keys != PK_KEYS_BY_HOST &&
                   key_field(self)->at.type->size <= LONGEST_FETCHED;
    for (int i = 0; fetches && i < AHEAD; i++) {
        fetch_next(self, dict, &ahead);
    }
    while (result == 1 && PyDict_Next(dict, &position, &key, &value)) {
        if (fetches) {
            fetch_next(self, dict, &ahead);
        }
        Py_INCREF(key);
        Py_INCREF(value);
        result = act(self, key, value);
        Py_DECREF(key);
        Py_DECREF(value);
        if (result == 1 && PyDict_GET_SIZE(dict) != size) {
            PyErr_SetString(PyExc_RuntimeError, "dictionary changed size during iteration");
            result = -1;
        } else if (result == 1 && position % 65536 == 0 && PyErr_CheckSignals() < 0) {
            result = -1;
        }
    }
    UNLOCK_BOTH();
    return result;
}

static int put_item(Container *self, PyObject *key, PyObject *value)
{
    PyObject *done = table_put(self, (PyObject *[]){key, value}, 2);
    Py_XDECREF(done);
    return done ? 1 : -1;
}

static int make_room(Container *self, int64_t count)
{
    Run run;
    int result;
    LOCK(self->at.root);
    result = resolve_for_change(self, &run, PK_REALLOCATE, true) < 0
                 ? -1
                 : check_status(pk_table_make_room(table_type(self), table_of(&run), count), NULL);
    UNLOCK();
    return result;
}

PyObject *map_put_all(Container *self, PyObject *dict)
{
    if (!PyDict_CheckExact(dict)) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    return none_unless(
        make_room(self, PyDict_Size(dict)) < 0 ? -1 : for_each_item(self, dict, put_item));
}

/* The number of keys, or 0 if asking could run Python code. */
static int64_t known_count(PyObject *keys)
{
    bool is_sized = PyList_CheckExact(keys) || PyTuple_CheckExact(keys) ||
                    PyAnySet_CheckExact(keys) || PyDict_CheckExact(keys);
    return is_sized ? PyObject_Length(keys) : 0;
}

/* Growing from nothing would hash the first keys several times over. The keys may repeat, so room
 * is made for only so many. */
#define FIRST_ROOM 64

static PyObject *begin_filling(Container *self, PyObject *keys)
{
    int64_t count = Py_MIN(known_count(keys), FIRST_ROOM);
    return count > 0 && make_room(self, count) < 0 ? NULL : PyObject_GetIter(keys);
}

METHOD(map_put_each)
{
    PyObject *iterator = begin_filling(self, args[0]), *key;
    for (int64_t i = 1; iterator != NULL && (key = PyIter_Next(iterator)) != NULL; i++) {
        int result = put_item(self, key, count > 1 ? args[1] : NULL);
        Py_DECREF(key);
        if (result < 0 || (i % 65536 == 0 && PyErr_CheckSignals() < 0)) {
            break;
        }
    }
    Py_XDECREF(iterator);
    return none_unless(PyErr_Occurred() ? -1 : 0);
}

PyObject *table_equals(Container *self, PyObject *other)
{
    const Field *value = value_field(self);
    if (value != NULL && PyDict_CheckExact(other)) {
        Py_ssize_t length = PyObject_Length((PyObject *)self);
        int equal = length < 0                     ? -1
                    : length == PyDict_Size(other) ? for_each_item(self, other, has_item)
                                                   : 0;
        return equal < 0 ? NULL : PyBool_FromLong(equal);
    }
    return value && !pk_compares_in_bulk(value->at.type) ? Py_NewRef(Py_NotImplemented)
                                                         : relate(self, other, pk_tables_equal);
}

PyObject *set_is_subset(Container *self, PyObject *other)
{
    return relate(self, other, pk_table_is_subset);
}

PyObject *set_is_disjoint(Container *self, PyObject *other)
{
    return relate(self, other, pk_tables_are_disjoint);
}

static PyObject *combine(Container *self, PyObject *other, pk_set_operation operation)
{
    if (!are_alike(self, other)) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    /* It is filled apart, and only then made an object, which may run Python code. */
    pk_table made = {0};
    Run ours, theirs;
    pk_status status = PK_OK;
    bool is_resolved;
    LOCK_BOTH(self->at.root, ((Container *)other)->at.root);
    is_resolved =
        resolve_container(self, &ours) == 0 && resolve_container((Container *)other, &theirs) == 0;
    if (is_resolved) {
        status = operation(table_type(self), &made, table_of(&ours), table_of(&theirs));
    }
    UNLOCK_BOTH();
    return is_resolved ? table_adopt_like(self, &made, status) : NULL;
}

/* A subclass's result starts as its copy(), which has its attributes. */
static PyObject *combine_unless_subclass(Container *self, PyObject *other,
                                         pk_set_operation operation)
{
    return Py_TYPE(self) == self->field_info->cls ? combine(self, other, operation)
                                                  : Py_NewRef(Py_NotImplemented);
}

PyObject *set_union(Container *self, PyObject *other)
{
    return combine_unless_subclass(self, other, pk_set_union);
}

PyObject *set_intersection(Container *self, PyObject *other)
{
    return combine(self, other, pk_set_intersection);
}

PyObject *set_difference(Container *self, PyObject *other)
{
    return combine(self, other, pk_set_difference);
}

PyObject *set_symmetric_difference(Container *self, PyObject *other)
{
    return combine_unless_subclass(self, other, pk_set_symmetric_difference);
}

typedef enum { INCLUDE, EXCLUDE, TOGGLE } Change;

/* An operation that would change nothing needs no permission to. */
static PyObject *change_locked(Container *self, Container *other, Change how)
{
    const pk_type *type = table_type(self);
    Run ours, theirs;
    if (resolve_container(self, &ours) < 0 || resolve_container(other, &theirs) < 0) {
        return NULL;
    }
    pk_table *set = table_of(&ours), *keys = table_of(&theirs);
    if (set == keys) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    if (how == INCLUDE   ? pk_table_is_subset(type, keys, set)
        : how == EXCLUDE ? pk_tables_are_disjoint(type, set, keys)
                         : keys->count == 0) {
        Py_RETURN_NONE;
    }
    if (resolve_for_change(self, &ours, PK_REALLOCATE, true) < 0) {
        return NULL;
    }
    if (how != EXCLUDE) {
        return none_unless(
            check_status((how == INCLUDE ? pk_set_include : pk_set_toggle)(type, set, keys), NULL));
    }
    pk_set_exclude(type, set, keys);
    Py_RETURN_NONE;
}

static PyObject *change(Container *self, PyObject *other, Change how)
{
    if (!are_alike(self, other)) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    PyObject *result;
    LOCK_BOTH(self->at.root, ((Container *)other)->at.root);
    result = change_locked(self, (Container *)other, how);
    UNLOCK_BOTH();
    return result;
}

PyObject *set_include(Container *self, PyObject *other)
{
    return change(self, other, INCLUDE);
}

PyObject *set_exclude(Container *self, PyObject *other)
{
    return change(self, other, EXCLUDE);
}

PyObject *set_toggle(Container *self, PyObject *other)
{
    return change(self, other, TOGGLE);
}

static int add_keys(Container *self, const pk_span *keys, pk_forecast *forecast)
{
    Run run;
    if (keys->length == 0) {
        return 0;
    }
    return resolve_for_change(self, &run, PK_REALLOCATE, true) < 0
               ? -1
               : check_status(pk_set_add_keys(table_type(self), table_of(&run), keys, forecast),
                              NULL);
}

static bool has_nan(const Field *key, const pk_span *floats)
{
    pk_field whole = pk_bare_field(key->at.type);
    pk_lane lane = pk_span_lane(floats, &whole.part);
    bool found = false;
    for (int64_t i = 0; !found && i < floats->length; i++) {
        found = isnan(pk_load_float(&whole, pk_lane_at(lane, i)));
    }
    return found;
}

/* 1 if `keys` is a buffer whose numbers are now added, 0 if they must go one by one, or -1. */
static int add_buffer(Container *self, PyObject *keys)
{
    const Field *key = key_field(self);
    pk_kind kind = key->at.type->kind;
    Py_buffer buffer;
    pk_span numbers;
    int result = kind == PK_BOOL ? 0 : borrow_numbers(key, keys, &buffer, &numbers);
    if (result > 0) {
        /* Numbers that had to be converted to floats may have been rounded. */
        bool are_keys = kind != PK_FLOAT || (buffer.obj == keys && !has_nan(key, &numbers));
        pk_forecast forecast = {0, numbers.length};
        result = !are_keys ? 0 : add_keys(self, &numbers, &forecast) < 0 ? -1 : 1;
        PyBuffer_Release(&buffer);
    }
    return result;
}

/* Whether an exact int fits, and is now stored. This runs no Python code. */
static bool quick_store_key(const Field *key, char *at, PyObject *value)
{
    if (key->at.type->size < 8) {
        return quick_store(key->quick, at, value);
    }
    int overflow;
    int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
    memcpy(at, &number, sizeof number);
    return !overflow && (number >= 0 || key->at.type->kind == PK_INT);
}

/* Plain keys wait in a batch, which any other key ends. */
static int add_each(Container *self, PyObject *iterator, pk_forecast *forecast)
{
    const Field *key = key_field(self);
    const pk_type *type = key->at.type;
    const bool takes_integers = (type->kind == PK_INT || type->kind == PK_UINT) &&
                                pk_is_native(type) && key->info->logical == NULL;
    int64_t room[256], taken = 0;
    const bool is_plain = table_type(self)->keys != PK_KEYS_BY_HOST && type->size > 0 &&
                          type->size == self->item.at.type->size;
    const int64_t most = is_plain ? (int64_t)sizeof room / type->size : 0;
    pk_span batch = pk_rows(type, (char *)room, 0);
    int result = 0;
    for (PyObject *value; result == 0 && (value = PyIter_Next(iterator)) != NULL;) {
        char *at = batch.rows + batch.length * type->size;
        bool waits = takes_integers
                         ? PyLong_CheckExact(value) && quick_store_key(key, at, value)
                         : most > 0 && quick_key(key, value, memset(at, 0, (size_t)type->size));
        batch.length += waits;
        if (!waits || batch.length == most) {
            result = add_keys(self, &batch, forecast);
            batch.length = 0;
        }
        if (result == 0 && ++taken % 4096 == 0) {
            result = PyErr_CheckSignals();
        }
        if (!waits && result == 0 && put_item(self, value, NULL) < 0) {
            result = -1;
        }
        Py_DECREF(value);
    }
    return PyErr_Occurred() ? -1 : add_keys(self, &batch, forecast);
}

METHOD(set_add_all)
{
    int result = add_buffer(self, args[0]);
    if (result == 0) {
        PyObject *iterator = begin_filling(self, args[0]);
        pk_forecast forecast = {0, known_count(args[0])};
        result = iterator ? add_each(self, iterator, &forecast) : -1;
        Py_XDECREF(iterator);
    }
    return none_unless(result);
}
