/* The checks of csrc/core/overflow.h, on one-dimensional buffers of native integers. */
#include "python/values.h"
#include "core/overflow.h"

static int borrow_integers(PyObject *source, Py_buffer *buffer, pk_integers *values)
{
    if (PyObject_GetBuffer(source, buffer, PyBUF_RECORDS_RO) < 0) {
        return -1;
    }
    const char *format = buffer->format;
    format += *format != '\0' && strchr(PY_LITTLE_ENDIAN ? "@=<" : "@=>", *format) != NULL;
    Py_ssize_t size = buffer->itemsize;
    if (buffer->ndim != 1 || *format == '\0' || !strchr("bhilqBHILQ", *format) ||
        (size != 1 && size != 2 && size != 4 && size != 8)) {
        PyBuffer_Release(buffer);
        PyErr_SetString(PyExc_TypeError, "expected a vector of native integers");
        return -1;
    }
    *values =
        (pk_integers){{buffer->buf, buffer->strides[0]}, buffer->shape[0], size, *format > 'Z'};
    return 0;
}

static PyObject *all_within(PyObject *module, PyObject *args)
{
    PyObject *source;
    unsigned long long low, high;
    Py_buffer buffer;
    pk_integers values;
    if (!PyArg_ParseTuple(args, "OKK", &source, &low, &high) ||
        borrow_integers(source, &buffer, &values) < 0) {
        return NULL;
    }
    bool found = pk_all_within(values, low, high);
    PyBuffer_Release(&buffer);
    return PyBool_FromLong(found);
}

static PyObject *any_overflows(PyObject *module, PyObject *args)
{
    PyObject *left, *right, *result = NULL;
    int sign;
    Py_buffer buffers[2];
    pk_integers first, second;
    if (!PyArg_ParseTuple(args, "OCO", &left, &sign, &right) ||
        borrow_integers(left, &buffers[0], &first) < 0) {
        return NULL;
    }
    if (borrow_integers(right, &buffers[1], &second) == 0) {
        pk_operation operation = sign == '+' ? PK_ADD : sign == '-' ? PK_SUBTRACT : PK_MULTIPLY;
        bool are_alike = first.count == second.count && first.size == second.size &&
                         first.is_signed == second.is_signed;
        result = are_alike
                     ? PyBool_FromLong(pk_any_overflows(operation, first, second))
                     : PyErr_Format(PyExc_TypeError, "expected vectors of one type and length");
        PyBuffer_Release(&buffers[1]);
    }
    PyBuffer_Release(&buffers[0]);
    return result;
}

static PyObject *exact_sum(PyObject *module, PyObject *source)
{
    Py_buffer buffer;
    pk_integers values;
    if (borrow_integers(source, &buffer, &values) < 0) {
        return NULL;
    }
    pk_int128 sum = values.size == 8 ? pk_exact_sum(values) : (pk_int128){0, 0};
    PyBuffer_Release(&buffer);
    return values.size == 8 ? Py_BuildValue("LK", (long long)sum.high, (unsigned long long)sum.low)
                            : PyErr_Format(PyExc_TypeError, "expected integers of 64 bits");
}

static PyMethodDef functions[] = {
    {"all_within", all_within, METH_VARARGS},
    {"any_overflows", any_overflows, METH_VARARGS},
    {"exact_sum", exact_sum, METH_O},
    {NULL},
};

int add_overflow_checks(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
