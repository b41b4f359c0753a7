/* From Python objects to the keys of a table, so that keys are equal just when Python says so. */
#include "table.h"

static bool is_refusal(void)
{
    return PyErr_ExceptionMatches(PyExc_TypeError) || PyErr_ExceptionMatches(PyExc_ValueError) ||
           PyErr_ExceptionMatches(PyExc_OverflowError);
}

static bool has_exact_items(const Info *info, PyObject *tuple);

/* Whether storing the object, if that succeeds, is sure to keep its value. */
static inline bool is_stored_exactly(const Field *field, PyObject *object)
{
    pk_kind kind = field->at.type->kind;
    if (PyTuple_CheckExact(object)) {
        return has_exact_items(field->info, object);
    }
    if (PyLong_CheckExact(object)) {
        return field->info->is_number && kind != PK_FLOAT;
    }
    if (PyUnicode_CheckExact(object)) {
        return kind == PK_TEXT || kind == PK_BLOB;
    }
    return PyFloat_CheckExact(object) ? field->quick == QUICK_F64
                                      : is_record(object) && record_info(object) == field->info;
}

static inline bool is_tuple_for(const Info *info, PyObject *tuple)
{
    return info->ordinary == (PyObject *)&PyTuple_Type &&
           PyTuple_GET_SIZE(tuple) == info->type.field_count;
}

static bool has_exact_items(const Info *info, PyObject *tuple)
{
    bool is_exact = is_tuple_for(info, tuple);
    for (int32_t i = 0; is_exact && i < info->type.field_count; i++) {
        is_exact = is_stored_exactly(&info->fields[i], PyTuple_GET_ITEM(tuple, i));
    }
    return is_exact;
}

static int refuse_nan(const Field *field)
{
    PyErr_Format(PyExc_ValueError, "%U cannot hold NaN, which equals nothing", field->label);
    return -1;
}

/* 1, or else 0 with the reason raised that `object` has no stored form which equals it, or -1. */
static int encode_key(Key *key, const Field *field, PyObject *object, bool is_exact)
{
    char *row = key->staged.span.rows;
    if (encode_value(field, object, row, EXACT) < 0 ||
        (!pk_key_tidy(field->at.type, row) && refuse_nan(field) < 0)) {
        return is_refusal() ? 0 : -1;
    }
    if (is_exact) {
        return 1;
    }
    PyObject *stored = decode_copy(field, &key->staged.span);
    int equal = stored ? PyObject_RichCompareBool(stored, object, Py_EQ) : -1;
    if (equal > 0) { /* NumPy's == rounds, and its hash does not */
        Py_hash_t hash = PyObject_Hash(stored), other = hash == -1 ? -1 : PyObject_Hash(object);
        equal = other == -1 ? -1 : hash == other;
    }
    if (equal == 0) {
        refuse_value(PyExc_ValueError, field, object, "it would be stored as another key, %.60R",
                     stored);
    }
    Py_XDECREF(stored);
    return equal;
}

/* After encode_key has given 0: tries a value of the key's own type that equals `object`. */
static int encode_stand_in(Key *key, Container *self, PyObject *object)
{
    const Field *field = key_field(self);
    PyObject *reason = PyErr_GetRaisedException();
    PyObject *other = call_method(PY_EQUAL_KEY, self, "(O)", object);
    int result = other == NULL ? -1 : other != Py_NotImplemented;
    if (result > 0) {
        release_values(&key->staged.span);
        pk_span_zero(&key->staged.span);
        result = encode_key(key, field, other, false);
    }
    Py_XDECREF(other);
    if (result == 0) {
        PyErr_Clear();
        PyErr_SetRaisedException(reason);
    } else {
        Py_DECREF(reason);
    }
    return result;
}

static int hash_by_host(Key *key)
{
    int64_t hash = key->object ? PyObject_Hash(key->object) : -1;
    key->hash = pk_hash_bytes(pk_hash_seed.start, (const char *)&hash, sizeof hash);
    return hash == -1 ? -1 : 1;
}

static inline bool quick_integer(const Field *field, PyObject *object, char *at)
{
    return field->quick < QUICK_F32 && quick_store(field->quick, at, object);
}

bool quick_key(const Field *field, PyObject *object, char *at)
{
    const Info *info = field->info;
    if (PyUnicode_CheckExact(object)) {
        return quick_store_text(info, at, object);
    }
    if (!PyTuple_CheckExact(object)) {
        return quick_integer(field, object, at);
    }
    bool is_stored = is_tuple_for(info, object);
    for (int32_t i = 0; is_stored && i < info->type.field_count; i++) {
        const Field *item = &info->fields[i];
        is_stored = quick_integer(item, PyTuple_GET_ITEM(object, i), at + item->at.part.offset);
    }
    return is_stored;
}

int key_open(Key *key, Container *self, PyObject *object, bool storing)
{
    const Field *field = key_field(self);
    const pk_type *type = table_type(self);
    key->object = NULL;
    if (staged_open(&key->staged, field->at.type, 1) < 0) {
        return -1;
    }
    if (type->keys == PK_KEYS_BY_HOST) {
        key->object = Py_NewRef(object);
        int fits = hash_by_host(key) < 0 ? -1 : storing ? encode_key(key, field, object, false) : 1;
        return (fits == 0 ? encode_stand_in(key, self, object) : fits) > 0 ? 1 : -1;
    }
    int result = 1;
    if (!quick_key(field, object, key->staged.span.rows)) {
        bool is_exact = is_stored_exactly(field, object);
        /* What a dict would refuse as unhashable is refused here. */
        result =
            is_exact || PyObject_Hash(object) != -1 ? encode_key(key, field, object, is_exact) : -1;
        result = result == 0 && !is_exact ? encode_stand_in(key, self, object) : result;
    }
    if (result > 0) {
        key->hash = pk_table_hash(type, key->staged.span.rows);
    } else if (result == 0 && !storing) {
        PyErr_Clear();
    }
    return result == 0 && storing ? -1 : result;
}

int key_open_entry(Key *key, const Container *self, const char *entry)
{
    const Field *field = key_field(self);
    pk_span held = pk_rows(field->at.type, (char *)entry, 1);
    key->object = NULL;
    if (staged_copy(&key->staged, &held) < 0) {
        return -1;
    }
    if (!pk_key_tidy(field->at.type, key->staged.span.rows)) {
        return refuse_nan(field);
    }
    if (table_type(self)->keys == PK_KEYS_BY_HOST) {
        key->object = decode_copy(field, &key->staged.span);
        return hash_by_host(key);
    }
    key->hash = pk_table_hash(table_type(self), key->staged.span.rows);
    return 1;
}

void key_close(Key *key)
{
    staged_close(&key->staged);
    Py_XDECREF(key->object);
}

#define CHANGED 2

/* As find_key, or CHANGED if a comparison changed the table. */
static int find_by_host(Container *self, const Key *key, Search *search)
{
    const pk_index *index = table_of(&search->run)->index;
    if (index == NULL) {
        return 0;
    }
    TableStamp stamp = table_stamp(&search->run);
    pk_probe probe = pk_probe_start(index, key->hash);
    while ((search->slot = pk_probe_next(&probe)) >= 0) {
        search->position = pk_position_in(index, search->slot);
        if (pk_index_hashes(index)[search->position] != key->hash) {
            continue;
        }
        pk_span span =
            pk_span_field(&search->run.place.span, search->position, &key_field(self)->at);
        PyObject *held = decode_copy(key_field(self), &span);
        int equal = held ? PyObject_RichCompareBool(held, key->object, Py_EQ) : -1;
        Py_XDECREF(held);
        if (equal < 0 || resolve_container(self, &search->run) < 0) {
            return -1;
        }
        if (!has_stamp(&search->run, stamp) || table_of(&search->run)->index != index) {
            return CHANGED;
        }
        if (equal) {
            return 1;
        }
    }
    return 0;
}

int find_key(Container *self, const Key *key, Search *search)
{
    int found = resolve_container(self, &search->run);
    if (found == 0 && key->object == NULL) {
        const pk_table *table = table_of(&search->run);
        search->slot = pk_table_find(table_type(self), table, key->staged.span.rows, key->hash);
        search->position = search->slot < 0 ? -1 : pk_position_in(table->index, search->slot);
        return search->slot >= 0;
    }
    /* As in a dict, a search that is disturbed starts again. */
    while (found >= 0 && (found = find_by_host(self, key, search)) == CHANGED) {
        found = PyErr_CheckSignals() < 0 ? -1 : resolve_container(self, &search->run);
    }
    return found;
}

int find_object(Container *self, PyObject *object, Search *search)
{
    Key key;
    int found = key_open(&key, self, object, false);
    if (found >= 0) {
        found = found ? find_key(self, &key, search) : resolve_container(self, &search->run);
    }
    /* This runs no Python code: the caller holds `object`, and a staged key has no references. */
    key_close(&key);
    return found;
}
