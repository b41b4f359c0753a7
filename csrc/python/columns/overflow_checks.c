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

static int borrow_alike(PyObject *source, Py_buffer *buffer, pk_integers first, pk_integers *second)
{
    if (borrow_integers(source, buffer, second) < 0) {
        return -1;
    }
    if (first.count == second->count && first.size == second->size &&
        first.is_signed == second->is_signed) {
        return 0;
    }
    PyBuffer_Release(buffer);
    PyErr_SetString(PyExc_TypeError, "expected vectors of one type and length");
    return -1;
}

static pk_operation operation_for(int sign)
{
    return sign == '+' ? PK_ADD : sign == '-' ? PK_SUBTRACT : PK_MULTIPLY;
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
    if (borrow_alike(right, &buffers[1], first, &second) == 0) {
        result = PyBool_FromLong(pk_any_overflows(operation_for(sign), first, second));
        PyBuffer_Release(&buffers[1]);
    }
    PyBuffer_Release(&buffers[0]);
    return result;
}

/* (results, first, second) */
static PyObject *multiply_into(PyObject *module, PyObject *args)
{
    PyObject *left, *right, *result = NULL;
    Py_buffer results, buffers[2];
    pk_integers first, second;
    if (!PyArg_ParseTuple(args, "w*OO", &results, &left, &right)) {
        return NULL;
    }
    if (borrow_integers(left, &buffers[0], &first) == 0) {
        if (borrow_alike(right, &buffers[1], first, &second) == 0) {
            result = results.len == first.count * first.size
                         ? PyBool_FromLong(pk_multiply(results.buf, first, second))
                         : PyErr_Format(PyExc_TypeError, "expected room for each result");
            PyBuffer_Release(&buffers[1]);
        }
        PyBuffer_Release(&buffers[0]);
    }
    PyBuffer_Release(&results);
    return result;
}

static bool add_number(pk_operation operation, pk_integers target, PyObject *number)
{
    int overflow;
    int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
    int64_t most = (int64_t)(UINT64_MAX >> Py_MAX(64 - 8 * target.size + target.is_signed, 1));
    char *low_bytes = (char *)&value + (PY_LITTLE_ENDIAN ? 0 : 8 - target.size);
    return !overflow && value <= most && value >= (target.is_signed ? -most - 1 : 0) &&
           pk_add_in_place(operation, target, (pk_lane){low_bytes, 0});
}

static bool add_vector(pk_operation operation, pk_integers target, PyObject *vector)
{
    Py_buffer buffer;
    pk_integers other;
    if (borrow_alike(vector, &buffer, target, &other) < 0) {
        return false;
    }
    bool is_done = !pk_lanes_overlap(target.lane, other.lane, target.size, target.count) &&
                   pk_add_in_place(operation, target, other.lane);
    PyBuffer_Release(&buffer);
    return is_done;
}

/* (target, subtracts, other). False, with nothing changed, for whatever is not the usual case. */
static PyObject *add_in_place(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    Py_buffer buffer;
    pk_integers target;
    bool is_done = false;
    if (count == 3 && borrow_integers(args[0], &buffer, &target) == 0) {
        pk_operation operation = args[1] == Py_True ? PK_SUBTRACT : PK_ADD;
        is_done =
            !buffer.readonly && Py_ABS(target.lane.stride) >= target.size &&
            (PyLong_CheckExact(args[2]) ? add_number : add_vector)(operation, target, args[2]);
        PyBuffer_Release(&buffer);
    }
    PyErr_Clear();
    return PyBool_FromLong(is_done);
}

static PyObject *exact_dot(PyObject *module, PyObject *args)
{
    PyObject *left, *right, *result = NULL;
    Py_buffer buffers[2];
    pk_integers first, second;
    if (!PyArg_ParseTuple(args, "OO", &left, &right) ||
        borrow_integers(left, &buffers[0], &first) < 0) {
        return NULL;
    }
    if (borrow_alike(right, &buffers[1], first, &second) == 0) {
        result = first.size <= 2 && first.count <= INT32_MAX
                     ? PyLong_FromLongLong(pk_exact_dot(first, second.lane))
                     : PyErr_Format(PyExc_TypeError, "expected integers of 8 or 16 bits");
        PyBuffer_Release(&buffers[1]);
    }
    PyBuffer_Release(&buffers[0]);
    return result;
}

/* (vector, n): whether the magnitude of each native float32 is below 2**n. */
static PyObject *all_below_power(PyObject *module, PyObject *args)
{
    PyObject *source;
    unsigned char power;
    Py_buffer buffer;
    if (!PyArg_ParseTuple(args, "Ob", &source, &power) ||
        PyObject_GetBuffer(source, &buffer, PyBUF_STRIDED_RO) < 0) {
        return NULL;
    }
    bool found = buffer.ndim == 1 && buffer.itemsize == 4 &&
                 pk_all_smaller((pk_lane){buffer.buf, buffer.strides[0]}, buffer.shape[0],
                                (uint32_t)(127 + power) << 23);
    PyBuffer_Release(&buffer);
    return PyBool_FromLong(found);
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
    {"multiply_into", multiply_into, METH_VARARGS},
    {"add_in_place", AS_METHOD(add_in_place), METH_FASTCALL},
    {"exact_dot", exact_dot, METH_VARARGS},
    {"all_below_power", all_below_power, METH_VARARGS},
    {"exact_sum", exact_sum, METH_O},
    {NULL},
};

int add_overflow_checks(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
