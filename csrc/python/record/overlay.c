/* The quick path of packed.view. It only ever accepts or declines: whatever is unusual or wrong
 * is left to packed/_storage/mapped.py, which has the rules and the messages. */
#include "python/container/container.h"

static bool holds_record(const Py_buffer *buffer, const Info *info, int64_t offset)
{
    const char *format = buffer->format ? buffer->format : "B";
    format += *format == '<' || *format == '>';
    bool is_bytes = buffer->itemsize == 1 && *format && strchr("Bbc", *format);
    return is_bytes && offset >= 0 && offset <= buffer->len - info->type.size;
}

/* A root of one record. Takes `buffer`, which must be from PyMem_Malloc. */
static Container *root_over(PyTypeObject *cls, const Info *info, Py_buffer *buffer, int64_t offset)
{
    pk_store *store = pk_store_new(&info->type, false);
    if (store == NULL) {
        PyErr_NoMemory();
    } else {
        store->columns[0] = (char *)buffer->buf + offset;
        store->length = store->capacity = 1;
        store->guard.state = PK_FOREIGN | (buffer->readonly ? PK_READONLY : 0);
    }
    Container *root = store ? (Container *)container_adopt(cls, store) : NULL;
    if (root == NULL) {
        PyBuffer_Release(buffer);
        PyMem_Free(buffer);
        return NULL;
    }
    root->buffers = buffer;
    root->buffer_count = 1;
    root->at.collected |= has_attributes(buffer->obj);
    return root;
}

static PyObject *view_with(PyTypeObject *array, const Info *info, PyObject *source, int64_t offset)
{
    Py_buffer *buffer = PyMem_Malloc(sizeof *buffer);
    if (buffer == NULL) {
        return PyErr_NoMemory();
    }
    if (PyObject_GetBuffer(source, buffer, PyBUF_ND | PyBUF_FORMAT) < 0) {
        PyMem_Free(buffer);
        if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)) {
            return NULL;
        }
        PyErr_Clear();
        Py_RETURN_NONE;
    }
    if (!holds_record(buffer, info, offset)) {
        PyBuffer_Release(buffer);
        PyMem_Free(buffer);
        Py_RETURN_NONE;
    }
    Container *root = root_over(array, info, buffer, offset);
    PyObject *record = root ? container_item(root, 0) : NULL;
    Py_XDECREF(root);
    return record;
}

static PyObject *try_view(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    if (count != 3 || !PyObject_TypeCheck(args[0], &RecordMetaType) ||
        !PyLong_CheckExact(args[2])) {
        Py_RETURN_NONE;
    }
    int overflow; /* gives -1, which is declined like any negative offset */
    int64_t offset = PyLong_AsLongLongAndOverflow(args[2], &overflow);
    const Info *info = ((RecordClass *)args[0])->info;
    if (info == NULL || info->type.size == 0 || (info->type.holds & PK_HOLDS_POINTERS)) {
        Py_RETURN_NONE;
    }
    PyObject *array = info->view_class;
    if (array == NULL || !PyType_Check(array) ||
        !PyType_IsSubtype((PyTypeObject *)array, &ContainerType)) {
        Py_RETURN_NONE;
    }
    return view_with((PyTypeObject *)array, info, args[1], offset);
}

int add_borrowing(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"try_view", AS_METHOD(try_view), METH_FASTCALL,
         "try_view(cls, buffer, offset, /)\n--\n\n"},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
