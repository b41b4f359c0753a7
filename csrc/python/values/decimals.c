#include "decimals.h"

int split_decimal(PyObject *value, int64_t *count, int *scale)
{
    PyObject *text = PyObject_Str(value);
    const char *digits = text ? PyUnicode_AsUTF8(text) : NULL;
    int result = digits ? pk_decimal_parse(digits, count, scale) : -1;
    Py_XDECREF(text);
    return result;
}

/* The shortcut's number is the scale. Its argument is the last place as a Decimal, and an exact
 * `multiply`, which is quicker than the constructor. */
enum { QUANTUM, MULTIPLY };

static PyObject *given(const Field *field, int which)
{
    return PyTuple_GET_ITEM(field->info->shortcut_argument, which);
}

PyObject *decode_decimal(const Field *field, const char *at)
{
    PyObject *factors[] = {PyLong_FromLongLong((int64_t)pk_load_bits(&field->at, at)),
                           given(field, QUANTUM)};
    PyObject *value =
        factors[0] ? PyObject_Vectorcall(given(field, MULTIPLY), factors, 2, NULL) : NULL;
    Py_XDECREF(factors[0]);
    return value;
}

int encode_decimal(const Field *field, PyObject *value, char *at)
{
    int64_t count = 0;
    int scale = 0, is_plain = 0;
    if (PyLong_CheckExact(value)) {
        int overflows;
        count = PyLong_AsLongLongAndOverflow(value, &overflows);
        is_plain = !overflows;
    } else if (Py_TYPE(value) == Py_TYPE(given(field, QUANTUM))) {
        is_plain = split_decimal(value, &count, &scale);
    }
    if (is_plain > 0 && pk_decimal_rescale(&count, scale, (int)field->info->shortcut_number)) {
        pk_store_bits(&field->at, at, (uint64_t)count);
        return 0;
    }
    return is_plain < 0 ? -1 : encode_by_call(field, value, at);
}

/* The counts are a vector with any stride. */
static PyObject *convert(PyObject *column, Py_buffer *wide, bool widens)
{
    PyObject *result = NULL;
    Py_buffer counts;
    if (PyObject_GetBuffer(column, &counts, widens ? PyBUF_STRIDED_RO : PyBUF_STRIDED) == 0) {
        int64_t length = counts.len / 8, width = length ? wide->len / length : 16;
        bool is_known = width == 16 || (!widens && (width == 4 || width == 8 || width == 32));
        if (counts.ndim != 1 || counts.itemsize != 8 || !is_known) {
            PyErr_SetString(PyExc_ValueError, "the counts do not match the decimals");
        } else if (widens) {
            result =
                PyBool_FromLong(pk_decimals_widen(wide->buf, counts.buf, *counts.strides, length));
        } else {
            result = PyBool_FromLong(
                pk_decimals_narrow(counts.buf, *counts.strides, wide->buf, width, length));
        }
        PyBuffer_Release(&counts);
    }
    PyBuffer_Release(wide);
    return result;
}

static PyObject *widen_decimals(PyObject *module, PyObject *args)
{
    PyObject *column;
    Py_buffer wide;
    return PyArg_ParseTuple(args, "Ow*", &column, &wide) ? convert(column, &wide, true) : NULL;
}

static PyObject *narrow_decimals(PyObject *module, PyObject *args)
{
    PyObject *column;
    Py_buffer wide;
    return PyArg_ParseTuple(args, "y*O", &wide, &column) ? convert(column, &wide, false) : NULL;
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
