/* Columns of `X | None` to and from flags and values, all as NumPy arrays of bytes. */
#include "optionals.h"
#include "core/optional.h"

static bool shapes_agree(const Py_buffer *rows, Py_ssize_t offset, const Py_buffer *flags,
                         const Py_buffer *values)
{
    if (rows->ndim != 2 || rows->itemsize != 1 || values->ndim != 2 || values->itemsize != 1) {
        return false;
    }
    Py_ssize_t count = rows->shape[0], width = rows->shape[1];
    return (width <= 1 || count == 0 || rows->strides[1] == 1) && flags->len == count &&
           values->shape[0] == count && offset > 0 && offset <= width - values->shape[1];
}

/* The arguments are the rows, the value's offset in a row, the flags and the values. */
static PyObject *convert(PyObject *args, bool joins)
{
    PyObject *given[3];
    Py_ssize_t offset;
    if (!PyArg_ParseTuple(args, "OnOO", &given[0], &offset, &given[1], &given[2])) {
        return NULL;
    }
    Py_buffer rows = {0}, flags = {0}, values = {0};
    int parts = joins ? PyBUF_CONTIG_RO : PyBUF_CONTIG;
    bool is_open =
        PyObject_GetBuffer(given[0], &rows, joins ? PyBUF_STRIDED : PyBUF_STRIDES) == 0 &&
        PyObject_GetBuffer(given[1], &flags, parts) == 0 &&
        PyObject_GetBuffer(given[2], &values, parts) == 0;
    bool fits = is_open && shapes_agree(&rows, offset, &flags, &values);
    if (fits) {
        pk_optionals optionals = {rows.buf, rows.shape[0], rows.strides[0], offset,
                                  values.shape[1]};
        if (joins) {
            pk_optionals_join(optionals, flags.buf, values.buf);
        } else {
            pk_optionals_split(optionals, flags.buf, values.buf);
        }
    } else if (is_open) {
        PyErr_SetString(PyExc_ValueError, "the flags and values do not fit the rows");
    }
    PyBuffer_Release(&rows);
    PyBuffer_Release(&flags);
    PyBuffer_Release(&values);
    return fits ? Py_NewRef(Py_None) : NULL;
}

static PyObject *join_optionals(PyObject *module, PyObject *args)
{
    return convert(args, true);
}

static PyObject *split_optionals(PyObject *module, PyObject *args)
{
    return convert(args, false);
}

int add_optionals(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"join_optionals", join_optionals, METH_VARARGS},
        {"split_optionals", split_optionals, METH_VARARGS},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
