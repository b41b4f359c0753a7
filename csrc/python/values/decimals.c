#include "decimals.h"

PyObject *new_decimal(PyObject *cls, bool is_negative, uint64_t magnitude, int scale)
{
    char buffer[PK_DECIMAL_TEXT], *end = buffer + sizeof buffer;
    const char *start = pk_decimal_format(end, is_negative, magnitude, scale);
    PyObject *text = PyUnicode_New(end - start, 0x7f);
    if (text == NULL) {
        return NULL;
    }
    memcpy(PyUnicode_1BYTE_DATA(text), start, (size_t)(end - start));
    PyObject *value = PyObject_CallOneArg(cls, text);
    Py_DECREF(text);
    return value;
}

int split_decimal(PyObject *value, int64_t *count, int *scale)
{
    PyObject *text = PyObject_Str(value);
    const char *digits = text ? PyUnicode_AsUTF8(text) : NULL;
    int result = digits ? pk_decimal_parse(digits, count, scale) : -1;
    Py_XDECREF(text);
    return result;
}

/* The shortcut's number is the scale, and its argument the class. */
PyObject *decode_decimal(const Field *field, const char *at)
{
    uint64_t bits = pk_load_bits(&field->at, at);
    bool is_negative = bits >> 63;
    return new_decimal(field->info->shortcut_argument, is_negative, is_negative ? 0 - bits : bits,
                       (int)field->info->shortcut_number);
}

int encode_decimal(const Field *field, PyObject *value, char *at)
{
    int64_t count = 0;
    int scale = 0, is_plain = 0;
    if (PyLong_CheckExact(value)) {
        int overflows;
        count = PyLong_AsLongLongAndOverflow(value, &overflows);
        is_plain = !overflows;
    } else if ((PyObject *)Py_TYPE(value) == field->info->shortcut_argument) {
        is_plain = split_decimal(value, &count, &scale);
    }
    if (is_plain > 0 && pk_decimal_rescale(&count, scale, (int)field->info->shortcut_number)) {
        pk_store_bits(&field->at, at, (uint64_t)count);
        return 0;
    }
    return is_plain < 0 ? -1 : encode_by_call(field, value, at);
}

static PyObject *refuse_sizes(void)
{
    PyErr_SetString(PyExc_ValueError, "the counts and the decimals differ in number");
    return NULL;
}

static PyObject *widen_decimals(PyObject *module, PyObject *args)
{
    PyObject *given, *result = NULL;
    Py_buffer counts, wide;
    if (!PyArg_ParseTuple(args, "Ow*", &given, &wide)) {
        return NULL;
    }
    if (PyObject_GetBuffer(given, &counts, PyBUF_STRIDES) == 0) {
        bool fits = counts.ndim == 1 && counts.itemsize == 8 && wide.len == 2 * counts.len;
        result = fits ? PyBool_FromLong(pk_decimals_widen(wide.buf, counts.buf, counts.strides[0],
                                                          counts.shape[0]))
                      : refuse_sizes();
        PyBuffer_Release(&counts);
    }
    PyBuffer_Release(&wide);
    return result;
}

static PyObject *narrow_decimals(PyObject *module, PyObject *args)
{
    Py_buffer wide, counts;
    if (!PyArg_ParseTuple(args, "y*w*", &wide, &counts)) {
        return NULL;
    }
    int64_t length = counts.len / 8, width = length ? wide.len / length : 0;
    bool fits = width == 4 || (width > 0 && width % 8 == 0);
    PyObject *result =
        fits ? PyBool_FromLong(pk_decimals_narrow(counts.buf, wide.buf, width, length))
             : refuse_sizes();
    PyBuffer_Release(&wide);
    PyBuffer_Release(&counts);
    return result;
}

int add_decimals(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"widen_decimals", widen_decimals, METH_VARARGS},
        {"narrow_decimals", narrow_decimals, METH_VARARGS},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
