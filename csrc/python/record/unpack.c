/* asdict, astuple and replace. Their rarer cases are in packed/_records/functions.py. */
#include "unpack.h"
#include "python/values/compare.h"

static PyObject *unpack(PyObject *value, const Info *info, bool as_dict);

/* Takes `value`, which may be NULL. */
static inline PyObject *unpacked(PyObject *value, const Info *info, bool as_dict)
{
    if (value != NULL && !pk_is(&info->type, PK_VALUE) && info->type.kind != PK_REF) {
        Py_SETREF(value, unpack(value, info, as_dict));
    }
    return value;
}

static PyObject *unpack_record(PyObject *record, const Info *info, bool as_dict)
{
    bool reads_plainly = Py_TYPE(record) == info->cls && !((RecordClass *)info->cls)->has_read_hook;
    int32_t count = info->type.field_count;
    /* The collector must not find a tuple with gaps while a field is being read. */
    PyObject *few[16], **values = count <= 16 ? few : PyMem_New(PyObject *, (size_t)count);
    if (values == NULL) {
        return PyErr_NoMemory();
    }
    int32_t done = 0;
    for (; done < count; done++) {
        const Field *field = &info->fields[done];
        PyObject *value =
            reads_plainly ? read_field(record, field) : PyObject_GetAttr(record, field->name);
        if ((values[done] = unpacked(value, field->info, as_dict)) == NULL) {
            break;
        }
    }
    PyObject *result = done < count ? NULL : as_dict ? PyDict_New() : PyTuple_New(count);
    for (int32_t i = 0; i < done; i++) {
        if (result != NULL && !as_dict) {
            PyTuple_SET_ITEM(result, i, values[i]);
            continue;
        }
        if (result != NULL && PyDict_SetItem(result, info->fields[i].name, values[i]) < 0) {
            Py_CLEAR(result);
        }
        Py_DECREF(values[i]);
    }
    if (values != few) {
        PyMem_Free(values);
    }
    return result;
}

/* Adds to `result` each item, or for a map each key with its value. */
static PyObject *unpack_items(PyObject *items, const Info *info, bool as_dict, PyObject *result)
{
    PyObject *iterator = result ? PyObject_GetIter(items) : NULL, *item;
    bool goes_on = iterator != NULL;
    while (goes_on && (item = PyIter_Next(iterator)) != NULL) {
        bool is_map = PyDict_CheckExact(result);
        PyObject *value = is_map ? PyObject_GetItem(items, item) : Py_NewRef(item);
        value = unpacked(value, info, as_dict);
        goes_on = value != NULL && (is_map ? PyDict_SetItem(result, item, value)
                                           : PyList_Append(result, value)) == 0;
        Py_XDECREF(value);
        Py_DECREF(item);
    }
    Py_XDECREF(iterator);
    if (PyErr_Occurred()) {
        Py_CLEAR(result);
    }
    return result;
}

static PyObject *unpack_parts(PyObject *value, const Info *info, bool as_dict)
{
    const Info *element = info->element;
    if (info->type.keys) {
        return element->type.field_count == 1
                   ? PySet_New(value)
                   : unpack_items(value, element->fields[1].info, as_dict, PyDict_New());
    }
    if (element != NULL) {
        return unpack_items(value, element, as_dict, PyList_New(0));
    }
    if (info->type.kind == PK_RECORD) {
        return unpack_record(value, info, as_dict);
    }
    for (int32_t i = 0; i < info->type.field_count; i++) { /* a variant's members */
        const Info *member = info->fields[i].info;
        if (Py_TYPE(value) == member->cls || (PyObject *)Py_TYPE(value) == member->ordinary) {
            return unpack(value, member, as_dict);
        }
    }
    return Py_NewRef(info->type.kind == PK_LOCK ? Py_None : value);
}

static PyObject *unpack(PyObject *value, const Info *info, bool as_dict)
{
    if (!enter_level(&info->type, " while unpacking a record")) {
        return NULL;
    }
    PyObject *result = unpack_parts(value, info, as_dict);
    leave_level(&info->type);
    return result;
}

static PyObject *unpack_any(PyObject *record, bool as_dict)
{
    if (LIKELY(is_record(record))) {
        return unpack_record(record, record_info(record), as_dict);
    }
    PyObject *info = call_function(PY_INFO_OF_INSTANCE, "(O)", record);
    PyObject *result = info ? unpack_record(record, (Info *)info, as_dict) : NULL;
    Py_XDECREF(info);
    return result;
}

PyObject *record_asdict(PyObject *module, PyObject *record)
{
    return unpack_any(record, true);
}

PyObject *record_astuple(PyObject *module, PyObject *record)
{
    return unpack_any(record, false);
}

/* An independent copy that no other code can reach yet. */
static PyObject *untracked_copy(PyObject *record)
{
    const pk_type *type = &record_info(record)->type;
    PyObject *copy = record_untracked(Py_TYPE(record));
    if (copy == NULL) {
        return NULL;
    }
    pk_span from, to = pk_rows(type, record_bytes(copy), 1);
    int result;
    LOCK(record_root(record));
    if ((result = resolve_row(record, &from)) == 0) {
        pk_span_copy(&to, &from);
        if (type->spot_count > 0 && (result = check_status(pk_own(&to), NULL)) < 0) {
            pk_span_zero(&to);
        }
    }
    UNLOCK();
    if (result < 0) {
        Py_CLEAR(copy);
    }
    return copy;
}

/* As the constructor would have stored it. */
static int change_field(PyObject *copy, const Field *field, PyObject *value)
{
    char *at = record_bytes(copy) + field->at.part.offset;
    if (quick_store(field->quick, at, value)) {
        return 0;
    }
    if (field->at.bit_width > 0) {
        pk_store_bits(&field->at, at, 0);
    } else {
        pk_span old = pk_rows(field->at.type, at, 1);
        release_values(&old);
        pk_span_zero(&old);
    }
    return encode_value(field, value, at, AS_ROWS);
}

/* Whether the class's constructor takes just its fields, and each name is one of them. */
static bool takes_its_fields(PyObject *record, PyObject *names, Py_ssize_t named)
{
    const RecordClass *cls = (RecordClass *)Py_TYPE(record);
    bool takes = is_record(record) && cls->info->ordinary == NULL && !cls->info->type.is_union &&
                 !cls->has_read_hook && Py_TYPE(record)->tp_init == record_init;
    for (Py_ssize_t i = 0; takes && i < named; i++) {
        takes = field_named(cls->info, PyTuple_GET_ITEM(names, i)) != NULL;
    }
    return takes;
}

/* For a class with a hook, such as __post_init__, that has to see the new values. */
static PyObject *construct_changed(PyObject *record, PyObject *const *changes, PyObject *names,
                                   Py_ssize_t named)
{
    const Info *info = record_info(record);
    PyObject *all = PyDict_New();
    for (Py_ssize_t i = 0; all != NULL && i < named; i++) {
        if (PyDict_SetItem(all, PyTuple_GET_ITEM(names, i), changes[i]) < 0) {
            Py_CLEAR(all);
        }
    }
    for (int32_t i = 0; all != NULL && i < info->type.field_count; i++) {
        int is_given = PyDict_Contains(all, info->fields[i].name);
        PyObject *kept = is_given ? NULL : read_field(record, &info->fields[i]);
        if (is_given <= 0 &&
            (kept == NULL || PyDict_SetItem(all, info->fields[i].name, kept) < 0)) {
            Py_CLEAR(all);
        }
        Py_XDECREF(kept);
    }
    PyObject *result =
        all ? PyObject_VectorcallDict((PyObject *)Py_TYPE(record), NULL, 0, all) : NULL;
    Py_XDECREF(all);
    return result;
}

PyObject *record_replace(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *names)
{
    Py_ssize_t named = names ? PyTuple_GET_SIZE(names) : 0;
    if (count != 1) {
        return PyErr_Format(PyExc_TypeError, "replace() takes a record, and its changes by name");
    }
    if (!takes_its_fields(args[0], names, named)) {
        PyObject *replace = python_function(PY_REPLACE_OTHER);
        PyObject *result = replace ? PyObject_Vectorcall(replace, args, 1, names) : NULL;
        Py_XDECREF(replace);
        return result;
    }
    if (!has_stock_constructor(Py_TYPE(args[0]))) {
        return construct_changed(args[0], args + 1, names, named);
    }
    const Info *info = record_info(args[0]);
    PyObject *copy = untracked_copy(args[0]);
    for (Py_ssize_t i = 0; copy != NULL && i < named; i++) {
        if (change_field(copy, field_named(info, PyTuple_GET_ITEM(names, i)), args[1 + i]) < 0) {
            Py_CLEAR(copy);
        }
    }
    if (copy != NULL && (info->type.holds & PK_HOLDS_REFS)) {
        PyObject_GC_Track(copy);
    }
    return copy;
}
