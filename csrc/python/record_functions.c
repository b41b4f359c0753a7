/* What the Python layer asks of a single record. */
#include "values.h"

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

static PyObject *store_field(PyObject *module, PyObject *args)
{
    PyObject *record, *name, *value;
    int force;
    if (!PyArg_ParseTuple(args, "OUOp", &record, &name, &value, &force) ||
        require_record(record) < 0) {
        return NULL;
    }
    const Field *field = field_named(record_info(record), name);
    if (field == NULL) {
        return PyErr_Format(PyExc_AttributeError, "%U has no field %R", record_info(record)->name,
                            name);
    }
    return write_field(record, field, value, force ? FORCE : COPY) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *same(PyObject *module, PyObject *args)
{
    PyObject *first, *second;
    int result = PyArg_ParseTuple(args, "OO", &first, &second) ? same_storage(first, second) : -1;
    return result < 0 ? NULL : PyBool_FromLong(result);
}

static PyObject *equal(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    if (count != 2 || !is_record(args[0]) || !is_record(args[1]) ||
        record_info(args[0]) != record_info(args[1])) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    int result = records_equal(args[0], args[1]);
    return result < 0 ? NULL : PyBool_FromLong(result);
}

static PyObject *hash(PyObject *module, PyObject *record)
{
    Py_hash_t result = require_record(record) < 0 ? -1 : record_hash(record);
    return result == -1 ? NULL : PyLong_FromSsize_t(result);
}

static PyMethodDef functions[] = {
    {"blank", blank, METH_O},
    {"from_bytes", from_bytes, METH_VARARGS},
    {"copy_record", copy_record, METH_O},
    {"record_bytes", record_to_bytes, METH_O},
    {"store_field", store_field, METH_VARARGS},
    {"same", same, METH_VARARGS,
     "same(first, second, /)\n--\n\nWhether both name the same storage."},
    {"records_equal", AS_METHOD(equal), METH_FASTCALL},
    {"record_hash", hash, METH_O},
    {NULL},
};

int add_record_functions(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
