/* Records and other objects that compiled code reaches by reference. */
#include "references.h"

PyObject *packed_new_record(const Info *info)
{
    if (!is_known(info)) {
        return NULL;
    }
    int was_on = pause_collector();
    PyObject *record = record_new_zeroed(info);
    resume_collector(was_on);
    return lend_new(record, info->type.size);
}

/* Through tuple.__new__, which knows what else a tuple keeps. Its items are left NULL. */
static PyObject *new_named_tuple(PyTypeObject *cls, int64_t count)
{
    PyObject *nones = PyTuple_New((Py_ssize_t)count);
    for (int64_t i = 0; nones != NULL && i < count; i++) {
        PyTuple_SET_ITEM(nones, i, Py_NewRef(Py_None));
    }
    PyObject *args = nones ? Py_BuildValue("(N)", nones) : NULL;
    PyObject *tuple = args ? PyTuple_Type.tp_new(cls, args, NULL) : NULL;
    Py_XDECREF(args);
    for (int64_t i = 0; tuple != NULL && i < count; i++) {
        Py_CLEAR(((PyTupleObject *)tuple)->ob_item[i]);
    }
    return tuple;
}

PyObject *packed_new_tuple(PyTypeObject *cls, int64_t count)
{
    int was_on = pause_collector();
    PyObject *tuple =
        cls == &PyTuple_Type ? PyTuple_New((Py_ssize_t)count) : new_named_tuple(cls, count);
    resume_collector(was_on);
    return lend_new(tuple, 0);
}

PyObject *packed_lend(PyObject *item)
{
    return lend_new(item, 0);
}

static PyObject *exchange(PyObject **slot, PyObject *item, bool stores)
{
    PyObject *old = *slot;
    if (stores) {
        *slot = item;
        return old;
    }
    return Py_XNewRef(old);
}

static PyObject *exchange_in(PyObject *root, PyObject **slot, PyObject *item, bool stores)
{
    if (root == NULL) {
        return exchange(slot, item, stores);
    }
    PyObject *old;
    LOCK(root);
    old = exchange(slot, item, stores);
    UNLOCK();
    return old;
}

PyObject *packed_load(PyObject *root, PyObject **slot)
{
    PyObject *object = exchange_in(root, slot, NULL, false);
    return object == NULL || lend(object) != NULL ? object : Py_None;
}

void packed_store(PyObject *root, PyObject **slot, PyObject *item)
{
    release_object(exchange_in(root, slot, item, true));
}

PyObject *packed_root_of(PyObject *record)
{
    return record_root(record);
}

static bool is_own_claim(const pk_guard *guard)
{
    return (guard->state & PK_CLAIMED) && guard->pin_thread == current_pinner();
}

/* The position of the byte at `offset` in a record's row. */
static Position position_within(PyObject *record, int64_t offset)
{
    Position at = record_is_view(record) ? *record_body(record) : free_standing_position(record);
    pk_part part = {.column_offset = (int32_t)offset};
    if (at.split && !pk_part_at(&record_info(record)->type, offset, 0, &part)) {
        part = (pk_part){0}; /* an empty field, which has no column */
    }
    at.column += part.column;
    at.offset += part.column_offset;
    return at;
}

/* Runs the interpreter's own checks, as if this thread had made no claim. */
static int check_record(PyObject *record, pk_guard *guard)
{
    Place place;
    uint64_t claim = guard && is_own_claim(guard) ? PK_CLAIMED : 0;
    int was_on = pause_collector();
    if (claim) {
        guard->state &= ~claim;
    }
    int result = resolve_record(record, &place);
    if (claim) {
        guard->state |= claim;
    }
    resume_collector(was_on);
    return result;
}

static char *resolve_locked(PyObject *record, PyObject *root, int64_t offset)
{
    pk_guard *guard = root_guard(root);
    Position at = position_within(record, offset);
    bool is_open = !guard || !(guard->state & (PK_CLOSED | PK_CLAIMED)) || is_own_claim(guard);
    char *address = is_open ? locate_position(&at) : NULL;
    if (address == NULL && check_record(record, guard) == 0) {
        PyErr_Format(StaleViewError, "this view of %U is stale", record_info(record)->name);
    }
    return address == NULL || (guard && pin_for_now(root, guard) < 0) ? NULL : address;
}

char *packed_resolve(PyObject *record, int64_t offset)
{
    if (!packed_is_entered()) {
        PyGILState_STATE state = PyGILState_Ensure();
        PyErr_Format(PyExc_BufferError, "a view of %U cannot be followed without the GIL",
                     record_info(record)->name);
        PyGILState_Release(state);
        return NULL;
    }
    char *address;
    PyObject *root = record_root(record);
    LOCK(root);
    address = resolve_locked(record, root, offset);
    UNLOCK();
    return address;
}

int packed_resolve_span(PyObject *record, int64_t offset, pk_span *span)
{
    bool is_steady = !record_is_view(record) && record_guard(record) == NULL;
    *span = (pk_span){.rows = is_steady ? record_bytes(record) + offset
                                        : packed_resolve(record, offset)};
    if (span->rows == NULL) {
        return -1;
    }
    if (is_in_pile(record)) {
        Position at = position_within(record, offset);
        *span = (pk_span){.columns = ((Container *)at.root)->store->columns + at.column,
                          .start = at.index};
    }
    return 0;
}

int64_t packed_is_writable(PyObject *record)
{
    const pk_guard *guard = root_guard(record_root(record));
    return guard == NULL || !(guard->state & PK_READONLY);
}

void packed_borrow(Pin *pin, PyObject *record)
{
    PyObject *root = record_root(record);
    const pk_type *type =
        is_record(root) ? &record_info(root)->type : ((Container *)root)->store->type;
    pin->root = root;
    pin->guard = root_guard(root);
    pin->holds_refs = type->holds & PK_HOLDS_REFS;
}

void packed_find_part(Found *found, PyObject *record, int64_t offset, int64_t split)
{
    found->holder = Py_NewRef(record);
    LOCK(record_root(record));
    Position within = position_within(record, offset);
    found->at = record_position(record);
    found->at.column = within.column;
    found->at.offset = within.offset;
    found->at.split &= split != 0;
    UNLOCK();
}

int packed_pin_object(Pin *pin, PyObject *object)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *root = is_record(object) ? record_root(object) : ((Container *)object)->at.root;
    int result, was_on = pause_collector();
    LOCK(root);
    pk_guard *guard = root_guard(root);
    bool has_claim = guard != NULL && is_own_claim(guard);
    if (has_claim) {
        guard->state &= ~(uint64_t)PK_CLAIMED;
    }
    result = packed_pin(pin, Py_NewRef(object));
    if (has_claim) {
        guard->state |= PK_CLAIMED;
    }
    UNLOCK();
    resume_collector(was_on);
    PyGILState_Release(state);
    return result;
}

void packed_drop_pin(Pin *pin, size_t size, void *unused)
{
    PyGILState_STATE state = PyGILState_Ensure();
    packed_unpin(pin);
    release_object(pin->object);
    PyGILState_Release(state);
}

void packed_mismatch(const char *expectation, PyObject *object)
{
    bool is_new = is_record(object) && ((RecordClass *)Py_TYPE(object))->stamp == 0;
    int was_on = pause_collector();
    PyErr_Format(PyExc_TypeError, "%s, but holds %s%s%s", expectation,
                 object == Py_None ? "" : "an instance of ",
                 object == Py_None ? "None" : Py_TYPE(object)->tp_name,
                 is_new ? ", a class that this compiled code does not know" : "");
    resume_collector(was_on);
}

int64_t packed_whole(PyObject *number, int64_t is_signed, int64_t *bits)
{
    int overflow = 0;
    if (!small_int_value(number, bits)) {
        *bits = PyLong_AsLongLongAndOverflow(number, &overflow);
    }
    if (is_signed || overflow <= 0) {
        return !overflow && (is_signed || *bits >= 0);
    }
    int was_on = pause_collector();
    *bits = (int64_t)PyLong_AsUnsignedLongLong(number);
    bool fits = !PyErr_Occurred();
    PyErr_Clear();
    resume_collector(was_on);
    return fits;
}

int64_t packed_real(PyObject *number, double *value)
{
    int64_t whole = 0;
    bool is_whole = PyLong_Check(number) && quick_int_value(number, &whole);
    *value = PyFloat_Check(number) ? PyFloat_AS_DOUBLE(number) : (double)whole;
    return is_whole || PyFloat_Check(number);
}

void packed_characters(PyObject *text, int64_t *data_length_width_ascii)
{
    int64_t facts[] = {(int64_t)(intptr_t)PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text),
                       PyUnicode_KIND(text), PyUnicode_IS_ASCII(text)};
    memcpy(data_length_width_ascii, facts, sizeof facts);
}

/* Unlike the rest, this runs Python code. */
int packed_equal(PyObject *first, PyObject *second)
{
    return PyObject_RichCompareBool(first, second, Py_EQ);
}

static PyObject *stamp(PyObject *module, PyObject *args)
{
    RecordClass *cls;
    long long number;
    if (!PyArg_ParseTuple(args, "O!L", &RecordMetaType, &cls, &number)) {
        return NULL;
    }
    cls->stamp = number;
    Py_RETURN_NONE;
}

static PyObject *is_steady(PyObject *module, PyObject *object)
{
    bool is_free = is_record(object) && !record_is_view(object) && record_guard(object) == NULL;
    return PyBool_FromLong(is_free && !(record_info(object)->type.holds & PK_HOLDS_LOCKS));
}

#define FUNCTION(name) {"packed_" #name, (uintptr_t)packed_##name}
#define OBJECT(name, address) {"packed_" #name, (uintptr_t)(address)}

int add_references(PyObject *bridge)
{
    static PyMethodDef functions[] = {
        {"stamp", stamp, METH_VARARGS, "Gives a record class the number that compiled code tests."},
        {"is_steady", is_steady, METH_O, "Whether this is a record that needs no pin or GIL."},
    };
    const struct {
        const char *name;
        uintptr_t value;
    } entries[] = {
        {"object.count_bits", INLINE_COUNT_BITS},
        {"object.has_gil", HAS_GIL},
        {"object.type", offsetof(PyObject, ob_type)},
        {"object.size", offsetof(PyVarObject, ob_size)},
        {"type.dealloc", offsetof(PyTypeObject, tp_dealloc)},
        {"type.flags", offsetof(PyTypeObject, tp_flags)},
        {"int.digit", (uintptr_t)((char *)first_digit(Py_True) - (char *)Py_True)},
        {"type.stamp", offsetof(RecordClass, stamp)},
        {"record.owner", sizeof(PyObject)},
        {"record.bytes", sizeof(PyObject) + sizeof(PyObject *)},
        {"pylist.items", offsetof(PyListObject, ob_item)},
        {"pylist.capacity", offsetof(PyListObject, allocated)},
        {"tuple.items", offsetof(PyTupleObject, ob_item)},
        {"float.value", offsetof(PyFloatObject, ob_fval)},
        {"bytes.data", offsetof(PyBytesObject, ob_sval)},
        {"pin.object", offsetof(Pin, object)},
        {"pin.root", offsetof(Pin, root)},
        {"span.size", sizeof(pk_span)},
        {"span.rows", offsetof(pk_span, rows)},
        {"span.columns", offsetof(pk_span, columns)},
        {"span.start", offsetof(pk_span, start)},
        OBJECT(garbage_is_due, &packed_garbage_is_due),
        OBJECT(record_dealloc, record_dealloc),
        OBJECT(None, Py_None),
        OBJECT(True, Py_True),
        OBJECT(False, Py_False),
        OBJECT(bool, &PyBool_Type),
        OBJECT(int, &PyLong_Type),
        OBJECT(float, &PyFloat_Type),
        OBJECT(str, &PyUnicode_Type),
        OBJECT(bytes, &PyBytes_Type),
        OBJECT(tuple, &PyTuple_Type),
        OBJECT(list, &PyList_Type),
        OBJECT(call, PyObject_CallNoArgs),
        OBJECT(new_int, PyLong_FromLongLong),
        OBJECT(new_unsigned, PyLong_FromUnsignedLongLong),
        OBJECT(new_float, PyFloat_FromDouble),
        OBJECT(new_str, PyUnicode_FromKindAndData),
        OBJECT(new_bytes, PyBytes_FromStringAndSize),
        FUNCTION(enter),
        FUNCTION(leave),
        FUNCTION(is_entered),
        FUNCTION(collect),
        FUNCTION(retain),
        FUNCTION(release),
        FUNCTION(new_record),
        FUNCTION(new_tuple),
        FUNCTION(lend),
        FUNCTION(load),
        FUNCTION(store),
        FUNCTION(root_of),
        FUNCTION(resolve),
        FUNCTION(resolve_span),
        FUNCTION(is_writable),
        FUNCTION(borrow),
        FUNCTION(find_part),
        FUNCTION(pin_object),
        FUNCTION(drop_pin),
        FUNCTION(mismatch),
        FUNCTION(whole),
        FUNCTION(real),
        FUNCTION(drop_item),
        FUNCTION(characters),
        FUNCTION(equal),
        FUNCTION(new_list),
        FUNCTION(list_get),
        FUNCTION(list_set),
        FUNCTION(list_insert),
        FUNCTION(list_pop),
        FUNCTION(list_slice),
        FUNCTION(list_replace),
        FUNCTION(list_repeat),
        FUNCTION(list_reverse),
        FUNCTION(list_for),
    };
    int result = 0;
    for (size_t i = 0; result == 0 && i < Py_ARRAY_LENGTH(functions); i++) {
        result = put(bridge, functions[i].ml_name, PyCFunction_New(&functions[i], NULL));
    }
    for (size_t i = 0; result == 0 && i < Py_ARRAY_LENGTH(entries); i++) {
        result = put(bridge, entries[i].name, PyLong_FromSize_t(entries[i].value));
    }
    return result;
}
