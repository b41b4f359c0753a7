/* Numbers, strings and references as they are stored. Nothing is wrapped, cut or reinterpreted. */
#include "python/record/conversions.h"
#include "python/values.h"

static PyObject *short_repr(PyObject *value)
{
    PyObject *text = PyObject_Repr(value);
    if (text == NULL) {
        PyErr_Clear(); /* an int of thousands of digits has none */
        return PyUnicode_FromFormat("this %s", Py_TYPE(value)->tp_name);
    }
    if (PyUnicode_GET_LENGTH(text) > 60) {
        Py_SETREF(text, PyUnicode_FromFormat("%.57U...", text));
    }
    return text;
}

int refuse_value(PyObject *error, const Field *field, PyObject *value, const char *detail, ...)
{
    va_list arguments;
    va_start(arguments, detail);
    PyObject *cause = PyUnicode_FromFormatV(detail, arguments);
    va_end(arguments);
    PyObject *shown = cause ? short_repr(value) : NULL;
    char width[16] = "";
    if (field->at.bit_width) {
        snprintf(width, sizeof width, " in %d bits", field->at.bit_width);
    }
    if (shown != NULL && PyUnicode_FindChar(field->label, ']', -1, PY_SSIZE_T_MAX, 1) >= 0) {
        PyErr_Format(error, "%U cannot hold %U (%U)", field->label, shown, cause); /* "Array[u8]" */
    } else if (shown != NULL) {
        PyErr_Format(error, "%U is %U%s and cannot hold %U (%U)", field->label, field->info->name,
                     width, shown, cause);
    }
    Py_XDECREF(cause);
    Py_XDECREF(shown);
    return -1;
}

static int refuse_type(const Field *field, PyObject *value, const char *wanted)
{
    return refuse_value(PyExc_TypeError, field, value, "it takes %s, not %s", wanted,
                        Py_TYPE(value)->tp_name);
}

int refuse_kind(const pk_type *type)
{
    PyErr_Format(PyExc_SystemError, "%U is stored as %s, which this operation does not know",
                 info_of(type)->name, pk_kinds[type->kind].name);
    return -1;
}

PyObject *decode_stored(const Field *field, const char *at)
{
    pk_string string;
    switch (field->at.type->kind) {
    case PK_INT:
        return PyLong_FromLongLong((int64_t)pk_load_bits(&field->at, at));
    case PK_UINT:
        return PyLong_FromUnsignedLongLong(pk_load_bits(&field->at, at));
    case PK_FLOAT:
        return PyFloat_FromDouble(pk_load_float(&field->at, at));
    case PK_BOOL:
        return PyBool_FromLong(pk_load_bits(&field->at, at) != 0);
    case PK_BYTES:
    case PK_TEXT:
    case PK_BLOB:
        string = pk_string_at(field->at.type, at);
        return PyBytes_FromStringAndSize(string.data, (Py_ssize_t)string.length);
    case PK_REF:
        return Py_NewRef(*(PyObject *const *)at ? *(PyObject *const *)at : Py_None);
    case PK_NONE:
        Py_RETURN_NONE;
    default:
        refuse_kind(field->at.type);
        return NULL;
    }
}

static bool has_prefix(PyTypeObject *cls, const char *prefix)
{
    return strncmp(cls->tp_name, prefix, strlen(prefix)) == 0;
}

bool is_numpy_bool_class(PyTypeObject *cls)
{
    return has_prefix(cls, "numpy.bool");
}

bool is_numpy_bool(PyObject *value)
{
    return is_numpy_bool_class(Py_TYPE(value));
}

static int integer_bits(const Field *field, PyObject *value, uint64_t *bits)
{
    pk_kind kind = field->at.type->kind;
    PyObject *number;
    if (PyIndex_Check(value) && !is_numpy_bool(value)) {
        number = PyNumber_Index(value);
    } else if (is_numpy_bool(value)) {
        number = PyNumber_Long(value);
    } else {
        return refuse_type(field, value, kind == PK_BOOL ? "a bool" : "an integer");
    }
    if (number == NULL) {
        return -1;
    }
    uint64_t most = kind == PK_BOOL ? 1 : UINT64_MAX >> (64 - pk_bit_width(&field->at));
    most >>= kind == PK_INT;
    long long least = kind == PK_INT ? -(long long)most - 1 : 0;
    int overflow;
    long long small = PyLong_AsLongLongAndOverflow(number, &overflow);
    *bits = overflow > 0 ? PyLong_AsUnsignedLongLong(number) : (uint64_t)small;
    Py_DECREF(number);
    if (overflow < 0 || PyErr_Occurred() ||
        (!overflow && small < 0 ? small < least : *bits > most)) {
        PyErr_Clear();
        return refuse_value(PyExc_OverflowError, field, value, "range %lld to %llu", least,
                            (unsigned long long)most);
    }
    return 0;
}

/* These have a __float__ too, though they are not real numbers. */
static bool is_numpy_lookalike(PyObject *value)
{
    static const char *const names[] = {"numpy.complex", "numpy.clongdouble", "numpy.datetime",
                                        "numpy.timedelta", "numpy.void"};
    bool found = false;
    for (size_t i = 0; !found && i < Py_ARRAY_LENGTH(names); i++) {
        found = has_prefix(Py_TYPE(value), names[i]);
    }
    return found;
}

static int float_bits(const Field *field, PyObject *value, uint64_t *bits)
{
    PyNumberMethods *methods = Py_TYPE(value)->tp_as_number;
    /* NumPy's strings have a __float__. */
    if (methods == NULL || !(methods->nb_float || methods->nb_index) ||
        methods->nb_float == refuse_as_number || PyUnicode_Check(value) || PyBytes_Check(value) ||
        (!PyFloat_Check(value) && is_numpy_lookalike(value))) {
        return refuse_type(field, value, "a real number");
    }
    double real = PyFloat_AsDouble(value);
    bool fits = !(real == -1.0 && PyErr_Occurred());
    if (!fits && !PyErr_ExceptionMatches(PyExc_OverflowError)) {
        return -1;
    }
    PyErr_Clear();
    if (isinf(real) && !PyFloat_Check(value)) {
        /* A wider type, such as Decimal, may have overflowed on the way. */
        PyObject *infinity = PyFloat_FromDouble(real);
        int same = infinity ? PyObject_RichCompareBool(value, infinity, Py_EQ) : -1;
        Py_XDECREF(infinity);
        if (same < 0) {
            return -1;
        }
        fits = same;
    }
    if (!fits || !pk_float_bits(field->at.type, real, bits)) {
        return refuse_value(PyExc_OverflowError, field, value, "the largest is about %s",
                            field->at.type->size == 4 ? "3.4e38" : "1.8e308");
    }
    return 0;
}

int store_string(const Field *field, pk_string string, PyObject *value, char *at)
{
    const pk_type *type = field->at.type;
    pk_status status = pk_string_store(type, at, string);
    if (status == PK_WRONG_LENGTH) {
        return refuse_value(
            PyExc_ValueError, field, value, "%lld bytes, %s %lld", (long long)string.length,
            type->kind == PK_BYTES ? "not exactly" : "more than", (long long)type->size);
    }
    if (status == PK_LOOKS_LIKE_PADDING) {
        return refuse_value(PyExc_ValueError, field, value,
                            type->is_terminated
                                ? "it holds a NUL, at which reading stops"
                                : "it ends in the padding character, which reading strips");
    }
    return status == PK_OK ? 0 : check_status(status, NULL);
}

static int encode_string(const Field *field, PyObject *stored, PyObject *value, char *at)
{
    if (!PyBytes_Check(stored) && !PyByteArray_Check(stored) && !PyMemoryView_Check(stored)) {
        return refuse_type(field, value, "bytes");
    }
    PyObject *bytes = PyBytes_Check(stored) ? Py_NewRef(stored) : PyBytes_FromObject(stored);
    if (bytes == NULL) {
        return -1;
    }
    pk_string string = {PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes)};
    int result = store_string(field, string, value, at);
    Py_DECREF(bytes);
    return result;
}

/* None or packed.ZERO. */
static bool is_no_value(PyObject *value)
{
    return value == Py_None || strcmp(Py_TYPE(value)->tp_name, "_Zero") == 0;
}

static int check_own_class(const Field *field, PyObject *value)
{
    pk_kind kind = field->at.type->kind;
    PyTypeObject *own = kind == PK_FLOAT  ? &PyFloat_Type
                        : kind == PK_BOOL ? &PyBool_Type
                                          : &PyLong_Type;
    return Py_IS_TYPE(value, own)
               ? 0
               : refuse_value(PyExc_TypeError, field, value,
                              "it is Strict, so it takes only %s, not %s: convert the value, or "
                              "declare a type that keeps it",
                              own->tp_name, Py_TYPE(value)->tp_name);
}

int encode_stored(const Field *field, PyObject *stored, PyObject *value, char *at)
{
    uint64_t bits = 0;
    switch (field->at.type->kind) {
    case PK_BYTES:
    case PK_TEXT:
    case PK_BLOB:
        return encode_string(field, stored, value, at);
    case PK_REF:
        *(PyObject **)at = value == Py_None ? NULL : Py_NewRef(value);
        return 0;
    case PK_LOCK: /* a new lock is unlocked, whatever it was copied from */
        return is_no_value(value) || is_lock(value) ? 0 : refuse_type(field, value, "no value");
    case PK_NONE:
        return is_no_value(value) ? 0 : refuse_type(field, value, "None");
    case PK_INT:
    case PK_UINT:
    case PK_BOOL:
    case PK_FLOAT:
        if (field->info->is_strict && check_own_class(field, value) < 0) {
            return -1;
        }
        if ((field->at.type->kind == PK_FLOAT ? float_bits : integer_bits)(field, stored, &bits) <
            0) {
            return -1;
        }
        pk_store_bits(&field->at, at, bits);
        return 0;
    default:
        return refuse_kind(field->at.type);
    }
}
