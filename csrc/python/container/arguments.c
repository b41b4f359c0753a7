/* Reading and checking the arguments of container methods. */
#include "container.h"

void *copy_buffer(PyObject *source, int64_t size, int64_t *count)
{
    Py_buffer buffer;
    if (PyObject_GetBuffer(source, &buffer, PyBUF_FULL_RO) < 0) {
        return NULL;
    }
    void *copy = pk_allocate(buffer.len, 1, false);
    *count = buffer.len / size;
    if (check_status(copy ? PK_OK : PK_NO_MEMORY, NULL) == 0 &&
        PyBuffer_ToContiguous(copy, &buffer, buffer.len, 'C') < 0) {
        pk_host.free(copy);
        copy = NULL;
    }
    PyBuffer_Release(&buffer);
    return copy;
}

PyObject *new_int64_array(int64_t count)
{
    /* Resized rather than made whole: Python 3.11 mishandles a bytearray that it fails to fill. */
    PyObject *array =
        pk_fits(count, sizeof count) ? PyByteArray_FromStringAndSize(NULL, 0) : PyErr_NoMemory();
    if (array != NULL && PyByteArray_Resize(array, (Py_ssize_t)(count * sizeof count)) < 0) {
        Py_CLEAR(array);
    }
    return array;
}

int check_stamp(const Container *self, const Run *run, PyObject *stamp)
{
    unsigned long long epoch;
    long long length;
    if (!PyArg_ParseTuple(stamp, "KL", &epoch, &length)) {
        return -1;
    }
    if (epoch != run->epoch || length != run->place.span.length) {
        PyErr_Format(StaleViewError, "%U was resized or reordered while it was being read",
                     self->item.label);
        return -1;
    }
    return 0;
}

int check_count(const Container *self, const Run *run, int64_t count)
{
    if (count != run->place.span.length) {
        PyErr_Format(PyExc_ValueError, "%U has %lld elements, but %lld values were given",
                     self->item.label, (long long)run->place.span.length, (long long)count);
        return -1;
    }
    return 0;
}
