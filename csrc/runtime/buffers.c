/* Where Python's own buffers keep their items. */
#include "runtime.h"

/* How `array.array` and `mmap.mmap` begin. CPython does not publish these, so each object is
 * compared with what the buffer protocol says of it before compiled code reads it this way. */
typedef struct {
    PyObject_VAR_HEAD char *items;
    Py_ssize_t capacity;
    const void *item_type; /* the same for all arrays of one type code */
} ArrayHead;

typedef struct {
    PyObject_HEAD
    char *data;
    Py_ssize_t size;
} MmapHead;

enum { READ_ONLY = 256, LARGEST_CLEARED = 1 << 16 };

static bool has_known_head(PyObject *object, const Py_buffer *view)
{
    Py_ssize_t length = view->shape[0];
    if (PyMemoryView_Check(object)) {
        return ((PyMemoryViewObject *)object)->ob_array[0] == length;
    }
    if (strcmp(Py_TYPE(object)->tp_name, "mmap.mmap") == 0) {
        return ((MmapHead *)object)->data == view->buf && ((MmapHead *)object)->size == length;
    }
    const ArrayHead *head = (ArrayHead *)object;
    return Py_SIZE(object) == length && head->capacity >= length && head->item_type != NULL &&
           (length == 0 || head->items == view->buf);
}

/* Of a memoryview, an array or an mmap: the letter of its format, plus READ_ONLY. It is 0 unless
 * the object is open, contiguous, of one dimension and no longer than memory could be. */
static int buffer_form(PyObject *object)
{
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_ND | PyBUF_FORMAT) < 0) {
        PyErr_Clear();
        return 0;
    }
    const char *format = view.format + (view.format[0] == '@');
    bool is_plain = view.ndim == 1 && strlen(format) == 1 && view.len <= PK_MAX_BYTES &&
                    has_known_head(object, &view);
    int form = is_plain ? (unsigned char)format[0] + (view.readonly ? READ_ONLY : 0) : 0;
    PyBuffer_Release(&view);
    return form;
}

/* Memory for an array that only compiled code sees. A large block is zeroed by the system. */
static PyObject *new_block(int64_t size, int64_t is_zeroed)
{
    if (size > PY_SSIZE_T_MAX / 2) {
        return PyErr_NoMemory();
    }
    Py_ssize_t length = (Py_ssize_t)size + 2; /* Python shares those that are shorter than 2 */
    if (is_zeroed && length > LARGEST_CLEARED) {
        return PyObject_CallFunction((PyObject *)&PyBytes_Type, "n", length);
    }
    PyObject *block = PyBytes_FromStringAndSize(NULL, length);
    if (block != NULL && is_zeroed) {
        memset(PyBytes_AS_STRING(block), 0, (size_t)length);
    }
    return block;
}

static PyObject *form_of_buffer(PyObject *module, PyObject *object)
{
    return PyLong_FromLong(buffer_form(object));
}

int export_buffers(PyObject *runtime)
{
    static PyMethodDef describing = {"form_of_buffer", form_of_buffer, METH_O};
    const Export table[] = {
        ROUTINE(buffer_form, "ref -> i32", LOOKS),
        ROUTINE(new_block, "i64 i64 -> ref", ALLOCATES),
        OFFSET(PyBytesObject, ob_sval),
        OFFSET(PyByteArrayObject, ob_start),
        OFFSET(PyMemoryViewObject, flags),
        OFFSET(PyMemoryViewObject, view.buf),
        OFFSET(PyMemoryViewObject, ob_array),
        OFFSET(ArrayHead, items),
        OFFSET(ArrayHead, item_type),
        OFFSET(MmapHead, data),
        OFFSET(MmapHead, size),
        NUMBER("RELEASED", _Py_MEMORYVIEW_RELEASED),
        {NULL},
    };
    return export_table(runtime, table) < 0
               ? -1
               : export_object(runtime, describing.ml_name, PyCFunction_New(&describing, NULL));
}
