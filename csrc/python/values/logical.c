/* From stored values to what they mean, and back.
 *
 * A logical type's `load` and `store`, in packed/_types/logical, are its definition. It may name a
 * shortcut from this file, which handles the common values and passes the rest to those methods. */
#include "python/values.h"

static bool is_refusal(void)
{
    return PyErr_ExceptionMatches(PyExc_TypeError) || PyErr_ExceptionMatches(PyExc_ValueError) ||
           PyErr_ExceptionMatches(PyExc_OverflowError);
}

static PyObject *call_load(const Field *field, PyObject *stored)
{
    PyObject *value = PyObject_CallMethod(field->info->logical, "load", "(O)", stored);
    if (value == NULL && is_refusal()) {
        PyObject *cause = PyErr_GetRaisedException();
        bool overflows = PyErr_GivenExceptionMatches(cause, PyExc_OverflowError);
        PyErr_Format(overflows ? PyExc_OverflowError : PyExc_ValueError,
                     "%U holds %.80R, which is %S", field->label, stored, cause);
        Py_DECREF(cause);
    }
    return value;
}

PyObject *decode_by_call(const Field *field, const char *at)
{
    PyObject *stored = decode_stored(field, at);
    PyObject *value = stored ? call_load(field, stored) : NULL;
    Py_XDECREF(stored);
    return value;
}

int encode_by_call(const Field *field, PyObject *value, char *at)
{
    PyObject *stored = PyObject_CallMethod(field->info->logical, "store", "(O)", value);
    if (stored != NULL) {
        int result = encode_stored(field, stored, value, at);
        Py_DECREF(stored);
        return result;
    }
    if (is_refusal()) {
        PyObject *error = PyErr_ExceptionMatches(PyExc_TypeError)    ? PyExc_TypeError
                          : PyErr_ExceptionMatches(PyExc_ValueError) ? PyExc_ValueError
                                                                     : PyExc_OverflowError;
        PyObject *cause = PyErr_GetRaisedException();
        refuse_value(error, field, value, "%S", cause);
        Py_DECREF(cause);
    }
    return -1;
}

/* The argument is a dict that remembers members. Values with no member stay integers. */
static PyObject *decode_enum(const Field *field, const char *at)
{
    PyObject *known = field->info->shortcut_argument, *number = decode_stored(field, at);
    PyObject *member = number ? Py_XNewRef(PyDict_GetItemWithError(known, number)) : NULL;
    if (member == NULL && !PyErr_Occurred()) {
        member = call_load(field, number);
        if (member != NULL && member != number && PyDict_Size(known) < 4096 &&
            PyDict_SetDefault(known, number, member) == NULL) {
            Py_CLEAR(member);
        }
    }
    Py_XDECREF(number);
    return member;
}

static int encode_unchanged(const Field *field, PyObject *value, char *at)
{
    return encode_stored(field, value, value, at);
}

/* The argument is the tuple of values. */
static PyObject *decode_choice(const Field *field, const char *at)
{
    PyObject *value = borrowed_choice(field->info, &field->at, at);
    return value ? Py_NewRef(value) : decode_by_call(field, at);
}

PyObject *borrowed_choice(const Info *info, const pk_field *field, const char *at)
{
    PyObject *values = info->shortcut->decode == decode_choice ? info->shortcut_argument : NULL;
    uint64_t position = values ? pk_load_bits(field, at) : 0;
    return values && position < (uint64_t)PyTuple_GET_SIZE(values)
               ? PyTuple_GET_ITEM(values, position)
               : NULL;
}

static int encode_choice(const Field *field, PyObject *value, char *at)
{
    PyObject *values = field->info->shortcut_argument;
    for (Py_ssize_t i = 0; i < Py_MIN(PyTuple_GET_SIZE(values), 256); i++) {
        PyObject *each = PyTuple_GET_ITEM(values, i);
        if (each == value || (PyUnicode_CheckExact(each) && PyUnicode_CheckExact(value) &&
                              PyUnicode_Compare(each, value) == 0)) {
            pk_store_bits(&field->at, at, (uint64_t)i);
            return 0;
        }
    }
    return encode_by_call(field, value, at);
}

static inline bool is_ascii(pk_string string)
{
    char bits = 0;
    for (int64_t i = 0; i < string.length; i++) {
        bits |= string.data[i];
    }
    return !(bits & 0x80);
}

/* The number is the highest code point of the encoding: ASCII, Latin-1 or UTF-8. */
static PyObject *decode_text(const Field *field, const char *at)
{
    pk_string string = pk_string_at(field->at.type, at);
    int64_t highest = field->info->shortcut_number;
    if (LIKELY(is_ascii(string))) {
        PyObject *text = PyUnicode_New(string.length, 0x7f);
        if (text != NULL) {
            memcpy(PyUnicode_1BYTE_DATA(text), string.data, (size_t)string.length);
        }
        return text;
    }
    /* A copy, since a codec's exception can start a collection. */
    PyObject *stored = decode_stored(field, at);
    const char *encoding = highest > 0xff ? "utf-8" : highest > 0x7f ? "latin-1" : "ascii";
    PyObject *text = stored ? PyUnicode_FromEncodedObject(stored, encoding, NULL) : NULL;
    if (text == NULL && PyErr_ExceptionMatches(PyExc_UnicodeError)) {
        PyErr_Clear();
        text = call_load(field, stored);
    }
    Py_XDECREF(stored);
    return text;
}

static int encode_text(const Field *field, PyObject *value, char *at)
{
    if (PyUnicode_CheckExact(value) && PyUnicode_IS_COMPACT_ASCII(value)) {
        pk_string string = {PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value)};
        return store_string(field, string, value, at);
    }
    PyObject *bytes = PyUnicode_CheckExact(value) && field->info->shortcut_number > 0xff
                          ? PyUnicode_AsUTF8String(value)
                          : NULL;
    if (bytes == NULL) {
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_UnicodeError)) {
            return -1;
        }
        PyErr_Clear();
        return encode_by_call(field, value, at);
    }
    int result = encode_stored(field, bytes, value, at);
    Py_DECREF(bytes);
    return result;
}

bool is_ascii_text(const Info *info, pk_string stored)
{
    return info->shortcut->decode == decode_text && is_ascii(stored);
}

bool quick_store_text(const Info *info, char *at, PyObject *text)
{
    const pk_type *type = &info->type;
    return type->kind == PK_BLOB && info->shortcut != NULL &&
           info->shortcut->encode == encode_text && PyUnicode_IS_COMPACT_ASCII(text) &&
           PyUnicode_GET_LENGTH(text) <= type->length &&
           pk_string_store(type, at,
                           (pk_string){PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text)}) == PK_OK;
}

static const Shortcut shortcuts[] = {
    {"none", decode_by_call, encode_by_call},
    {"stored", decode_stored, encode_unchanged},
    {"enum", decode_enum, encode_unchanged, Py_TPFLAGS_DICT_SUBCLASS},
    {"choice", decode_choice, encode_choice, Py_TPFLAGS_TUPLE_SUBCLASS},
    {"text", decode_text, encode_text},
    {"datetime", decode_datetime, encode_datetime, 0, prepare_times},
    {"date", decode_date, encode_date, 0, prepare_times},
    {"timedelta", decode_timedelta, encode_timedelta, 0, prepare_times},
    {"time", decode_time, encode_time, 0, prepare_times},
    {"numpy time", decode_numpy_time, encode_numpy_time},
    {"handle", decode_handle, encode_handle},
    {"decimal", decode_decimal, encode_decimal, Py_TPFLAGS_TUPLE_SUBCLASS},
};

int adopt_logical(Info *info, PyObject *logical)
{
    info->logical = Py_NewRef(logical);
    info->classes = PyObject_GetAttrString(logical, "classes");
    PyObject *is_number = info->classes ? PyObject_GetAttrString(logical, "is_number") : NULL;
    PyObject *named = is_number ? PyObject_CallMethod(logical, "shortcut", NULL) : NULL;
    info->is_number = is_number == Py_True;
    Py_XDECREF(is_number);
    PyObject *as_stored = named ? PyObject_CallMethod(logical, "compares_as_stored", NULL) : NULL;
    info->compares_as_stored = as_stored == Py_True;
    Py_XDECREF(as_stored);
    info->exact_classes = as_stored ? PyObject_CallMethod(logical, "exact_classes", NULL) : NULL;
    const char *name;
    long long number;
    PyObject *argument;
    if (info->exact_classes == NULL || !PyArg_ParseTuple(named, "sLO", &name, &number, &argument)) {
        Py_XDECREF(named);
        return -1;
    }
    for (size_t i = 0; i < Py_ARRAY_LENGTH(shortcuts); i++) {
        const Shortcut *each = &shortcuts[i];
        if (strcmp(name, each->name) == 0 && PyTuple_Check(info->classes) &&
            PyTuple_Check(info->exact_classes) &&
            (each->argument_flag == 0 ||
             PyType_HasFeature(Py_TYPE(argument), each->argument_flag))) {
            info->shortcut = each;
        }
    }
    info->shortcut_number = number;
    info->shortcut_argument = Py_NewRef(argument);
    Py_DECREF(named);
    if (info->shortcut == NULL) {
        PyErr_Format(PyExc_SystemError, "%U names no shortcut that the extension has", info->name);
        return -1;
    }
    return info->shortcut->prepare ? info->shortcut->prepare() : 0;
}
