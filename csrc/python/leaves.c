/* Numbers, bytes, text and references. Nothing is wrapped, cut or reinterpreted. */
#include "values.h"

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

/* Takes `number`. Values with no member stay plain, and are not remembered. */
static PyObject *as_enum(const Info *info, PyObject *number)
{
    PyObject *member = Py_XNewRef(PyDict_GetItemWithError(info->enum_members, number));
    if (member == NULL && !PyErr_Occurred()) {
        member = PyObject_CallOneArg(info->enum_class, number);
        int same = member ? PyObject_RichCompareBool(member, number, Py_EQ) : -1;
        if (same == 0 || (member == NULL && PyErr_ExceptionMatches(PyExc_ValueError))) {
            PyErr_Clear();
            Py_XDECREF(member);
            return number;
        }
        if (same < 0 || (PyDict_Size(info->enum_members) < 4096 &&
                         PyDict_SetDefault(info->enum_members, number, member) == NULL)) {
            Py_CLEAR(member);
        }
    }
    Py_DECREF(number);
    return member;
}

static PyObject *decode_text(const Field *field, const char *at)
{
    const Info *info = field->info;
    Py_ssize_t length = (Py_ssize_t)text_length(&info->type, at);
    PyObject *bytes = PyBytes_FromStringAndSize(at, length); /* a codec can run Python code */
    const char *encoding = bytes ? PyUnicode_AsUTF8(info->encoding) : NULL;
    PyObject *text = encoding ? PyUnicode_FromEncodedObject(bytes, encoding, NULL) : NULL;
    if (text == NULL && PyErr_ExceptionMatches(PyExc_UnicodeError)) {
        PyErr_Clear();
        PyErr_Format(PyExc_ValueError, "%U holds %.80R, which is not %s text", field->label, bytes,
                     encoding);
    }
    Py_XDECREF(bytes);
    return text;
}

PyObject *decode_leaf(const Field *field, const char *at)
{
    const Info *info = field->info;
    PyObject *number;
    switch (info->type.kind) {
    case PK_INT:
        number = PyLong_FromLongLong((int64_t)pk_load_bits(&field->at, at));
        break;
    case PK_UINT:
        number = PyLong_FromUnsignedLongLong(pk_load_bits(&field->at, at));
        break;
    case PK_FLOAT:
        return PyFloat_FromDouble(pk_load_float(&field->at, at));
    case PK_BOOL:
        return PyBool_FromLong(pk_load_bits(&field->at, at) != 0);
    case PK_BYTES:
        return PyBytes_FromStringAndSize(at, (Py_ssize_t)info->type.size);
    case PK_TEXT:
        return decode_text(field, at);
    case PK_REF:
        return Py_NewRef(*(PyObject *const *)at ? *(PyObject *const *)at : Py_None);
    default:
        Py_RETURN_NONE;
    }
    return number && info->enum_class ? as_enum(info, number) : number;
}

static bool has_type_prefix(PyObject *value, const char *prefix)
{
    return strncmp(Py_TYPE(value)->tp_name, prefix, strlen(prefix)) == 0;
}

bool is_numpy_bool(PyObject *value)
{
    return has_type_prefix(value, "numpy.bool");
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
        found = has_type_prefix(value, names[i]);
    }
    return found;
}

static int float_bits(const Field *field, PyObject *value, uint64_t *bits)
{
    PyNumberMethods *methods = Py_TYPE(value)->tp_as_number;
    /* NumPy's strings have a __float__. */
    if (methods == NULL || !(methods->nb_float || methods->nb_index) || PyUnicode_Check(value) ||
        PyBytes_Check(value) || (!PyFloat_Check(value) && is_numpy_lookalike(value))) {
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

static int encode_bytes(const Field *field, PyObject *value, char *at)
{
    Py_buffer buffer;
    if (!PyBytes_Check(value) && !PyByteArray_Check(value) && !PyMemoryView_Check(value)) {
        return refuse_type(field, value, "bytes");
    }
    if (PyObject_GetBuffer(value, &buffer, PyBUF_FULL_RO) < 0) {
        return -1;
    }
    int result = buffer.len == field->at.part.size
                     ? PyBuffer_ToContiguous(at, &buffer, buffer.len, 'C')
                     : refuse_value(PyExc_ValueError, field, value, "%zd bytes, not exactly %d",
                                    buffer.len, field->at.part.size);
    PyBuffer_Release(&buffer);
    return result;
}

static int encode_text(const Field *field, PyObject *value, char *at)
{
    if (!PyUnicode_Check(value)) {
        return refuse_type(field, value, "a str");
    }
    const Info *info = field->info;
    const char *encoding = PyUnicode_AsUTF8(info->encoding);
    PyObject *bytes = encoding ? PyUnicode_AsEncodedString(value, encoding, NULL) : NULL;
    if (bytes == NULL) {
        if (!PyErr_ExceptionMatches(PyExc_UnicodeError)) {
            return -1;
        }
        PyErr_Clear();
        return refuse_value(PyExc_ValueError, field, value, "%s cannot encode it", encoding);
    }
    Py_ssize_t length = PyBytes_GET_SIZE(bytes), size = field->at.part.size;
    int result = 0;
    if (length > size) {
        result = refuse_value(PyExc_ValueError, field, value, "%zd bytes of %s, more than %zd",
                              length, encoding, size);
    } else if (length > 0 && is_padding(info, PyBytes_AS_STRING(bytes)[length - 1])) {
        result = refuse_value(PyExc_ValueError, field, value,
                              "it ends in the padding character, which reading strips");
    } else {
        memcpy(at, PyBytes_AS_STRING(bytes), (size_t)length);
        memset(at + length, info->pad, (size_t)(size - length));
    }
    Py_DECREF(bytes);
    return result;
}

/* None or packed.ZERO. */
static bool is_no_value(PyObject *value)
{
    return value == Py_None || strcmp(Py_TYPE(value)->tp_name, "_Zero") == 0;
}

int encode_leaf(const Field *field, PyObject *value, char *at)
{
    uint64_t bits = 0;
    switch (field->at.type->kind) {
    case PK_BYTES:
        return encode_bytes(field, value, at);
    case PK_TEXT:
        return encode_text(field, value, at);
    case PK_REF:
        *(PyObject **)at = value == Py_None ? NULL : Py_NewRef(value);
        return 0;
    case PK_LOCK: /* a new lock is unlocked, whatever it was copied from */
        return is_no_value(value) || is_lock(value) ? 0 : refuse_type(field, value, "no value");
    case PK_NONE:
        return is_no_value(value) ? 0 : refuse_type(field, value, "None");
    default:
        if ((field->at.type->kind == PK_FLOAT ? float_bits : integer_bits)(field, value, &bits) <
            0) {
            return -1;
        }
        pk_store_bits(&field->at, at, bits);
        return 0;
    }
}
