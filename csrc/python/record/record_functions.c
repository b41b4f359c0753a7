/* What the Python layer asks of a single record. */
#include "python/values/compare.h"
#include "unpack.h"

static PyObject *blank(PyObject *module, PyObject *argument)
{
    Info *info = (Info *)argument;
    if (!Py_IS_TYPE(argument, &InfoType) || info->type.kind != PK_RECORD || info->cls == NULL) {
        return PyErr_Format(PyExc_TypeError, "%R is not a record class", argument);
    }
    return record_new_zeroed(info);
}

static PyObject *from_bytes(PyObject *module, PyObject *args)
{
    Info *info;
    Py_buffer data;
    if (!PyArg_ParseTuple(args, "O!y*", &InfoType, &info, &data)) {
        return NULL;
    }
    PyObject *value = NULL;
    if (data.len != info->type.size) {
        PyErr_Format(PyExc_ValueError, "%U takes %lld bytes, not %zd", info->name,
                     (long long)info->type.size, data.len);
    } else if (require_byte_form(info) == 0) {
        Field whole = bare_field(info, info->name);
        pk_span row = pk_rows(&info->type, data.buf, 1);
        value = decode_copy(&whole, &row);
    }
    PyBuffer_Release(&data);
    return value;
}

static PyObject *copy_record(PyObject *module, PyObject *record)
{
    if (require_record(record) < 0) {
        return NULL;
    }
    Field whole = bare_field(record_info(record), record_info(record)->name);
    Place place;
    PyObject *copy;
    LOCK(record_root(record));
    copy = resolve_record(record, &place) < 0 ? NULL : decode_copy(&whole, &place.span);
    UNLOCK();
    return copy;
}

static PyObject *record_to_bytes(PyObject *module, PyObject *record)
{
    if (require_record(record) < 0 || require_byte_form(record_info(record)) < 0) {
        return NULL;
    }
    const pk_type *type = &record_info(record)->type;
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)type->size);
    Place place;
    LOCK(record_root(record));
    if (bytes != NULL && resolve_record(record, &place) == 0) {
        pk_span row = pk_rows(type, PyBytes_AS_STRING(bytes), 1);
        pk_span_copy(&row, &place.span);
    } else {
        Py_CLEAR(bytes);
    }
    UNLOCK();
    return bytes;
}

static PyObject *store_named(PyObject *record, PyObject *name, PyObject *value, WriteMode mode)
{
    if (require_record(record) < 0) {
        return NULL;
    }
    const Field *field = field_named(record_info(record), name);
    if (field == NULL) {
        return PyErr_Format(PyExc_AttributeError, "%U has no field %R", record_info(record)->name,
                            name);
    }
    return write_field(record, field, value, mode) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *store_field(PyObject *module, PyObject *args)
{
    PyObject *record, *name, *value;
    int force;
    return PyArg_ParseTuple(args, "OUOp", &record, &name, &value, &force)
               ? store_named(record, name, value, force ? FORCE : COPY)
               : NULL;
}

static PyObject *store(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    if (count != 3 || !PyUnicode_Check(args[1])) {
        return PyErr_Format(PyExc_TypeError, "store() takes a record, a field's name and a value");
    }
    PyObject *path = args[1];
    Py_ssize_t length = PyUnicode_GET_LENGTH(path), start = 0, dot;
    PyObject *record = Py_NewRef(args[0]);
    for (; record && (dot = PyUnicode_FindChar(path, '.', start, length, 1)) >= 0;
         start = dot + 1) {
        PyObject *parent = PyUnicode_Substring(path, start, dot);
        Py_SETREF(record, parent ? PyObject_GetAttr(record, parent) : NULL);
        Py_XDECREF(parent);
    }
    PyObject *name = record ? PyUnicode_Substring(path, start, length) : NULL;
    PyObject *result = name ? store_named(record, name, args[2], COPY) : NULL;
    Py_XDECREF(name);
    Py_XDECREF(record);
    return result;
}

static PyObject *same(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    if (count != 2) {
        return PyErr_Format(PyExc_TypeError, "same() takes 2 arguments, but got %zd", count);
    }
    int result = same_storage(args[0], args[1]);
    return result < 0 ? NULL : PyBool_FromLong(result);
}

static PyObject *compare(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    long op = count == 3 ? PyLong_AsLong(args[2]) : -1;
    if (op < Py_LT || op > Py_GE) {
        return PyErr_Format(PyExc_TypeError, "compare_records() takes two records and an operator");
    }
    return compare_records(args[0], args[1], (int)op);
}

/* Takes over the slots for the methods that are generated, so that no Python frame is entered. */
static PyObject *tune_comparisons(PyObject *module, PyObject *args)
{
    RecordClass *cls;
    const char *compared, *ordered;
    Py_ssize_t compared_count, ordered_count;
    PyObject *methods;
    unsigned generated;
    int mixins_end, has_read_hook, hashes_fields;
    if (!PyArg_ParseTuple(args, "O!y#y#IO!ipp", &RecordMetaType, &cls, &compared, &compared_count,
                          &ordered, &ordered_count, &generated, &PyTuple_Type, &methods,
                          &mixins_end, &has_read_hook, &hashes_fields)) {
        return NULL;
    }
    PyTypeObject *type = (PyTypeObject *)cls;
    Py_ssize_t count = cls->info ? cls->info->type.field_count : -1;
    if (compared_count != count || ordered_count != count || PyTuple_GET_SIZE(methods) != 6 ||
        mixins_end > PyTuple_GET_SIZE(type->tp_mro)) {
        return PyErr_Format(PyExc_TypeError, "these are not the comparisons of %s", type->tp_name);
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        cls->info->fields[i].is_compared = compared[i];
        cls->info->fields[i].is_ordered = ordered[i];
    }
    for (int op = Py_LT; op <= Py_GE; op++) {
        PyObject *method = PyTuple_GET_ITEM(methods, op);
        cls->ordinary_methods[op] = PyFunction_Check(method) ? method : NULL;
    }
    cls->generated = generated;
    cls->mixins_end = mixins_end;
    cls->has_read_hook = has_read_hook;
    if (generated && type->tp_richcompare != record_richcompare) {
        cls->written_compare = type->tp_richcompare;
        type->tp_richcompare = record_richcompare;
    }
    if (hashes_fields) {
        type->tp_hash = record_hash;
    }
    Py_RETURN_NONE;
}

static PyObject *hash(PyObject *module, PyObject *record)
{
    Py_hash_t result = record_hash(record);
    return result == -1 ? NULL : PyLong_FromSsize_t(result);
}

static PyMethodDef functions[] = {
    {"blank", blank, METH_O},
    {"from_bytes", from_bytes, METH_VARARGS},
    {"copy_record", copy_record, METH_O},
    {"record_bytes", record_to_bytes, METH_O},
    {"store_field", store_field, METH_VARARGS},
    {"store", AS_METHOD(store), METH_FASTCALL,
     "store(record, path, value, /)\n--\n\n"
     "Copies a value into a field of any kind, such as a nested record or a variant."},
    {"same", AS_METHOD(same), METH_FASTCALL,
     "same(first, second, /)\n--\n\nWhether both name the same storage."},
    {"compare_records", AS_METHOD(compare), METH_FASTCALL},
    {"tune_comparisons", tune_comparisons, METH_VARARGS},
    {"asdict", record_asdict, METH_O,
     "asdict($module, record, /)\n--\n\n"
     "The fields by name: nested records as dicts, arrays as lists, references as they are."},
    {"astuple", record_astuple, METH_O,
     "astuple($module, record, /)\n--\n\n"
     "The fields in order: nested records as tuples, arrays as lists, references as they are."},
    {"replace", AS_METHOD(record_replace), METH_FASTCALL | METH_KEYWORDS,
     "replace($module, record, /, **changes)\n--\n\n"
     "A new record like this one, but for the given fields."},
    {"record_hash", hash, METH_O},
    {NULL},
};

int add_record_functions(PyObject *module)
{
    static const char *const names[] = {"__lt__", "__le__", "__eq__", "__ne__", "__gt__", "__ge__"};
    for (int op = Py_LT; op <= Py_GE; op++) {
        if ((operator_names[op] = PyUnicode_InternFromString(names[op])) == NULL) {
            return -1;
        }
    }
    return PyModule_AddFunctions(module, functions);
}
