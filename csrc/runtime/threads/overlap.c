/* The tests that a parallel loop makes as it starts. One that fails leaves the loop one chunk. */
#include "threads.h"

/* Addresses that take in all of an object's values. */
typedef struct {
    uintptr_t low, high;
    bool overlaps_itself;
} Extent;

static const Extent everywhere = {0, UINTPTR_MAX, true};

static Extent extent_of_store(const pk_store *store)
{
    Extent extent = {UINTPTR_MAX, 0};
    for (int32_t i = 0; i < (store->split ? store->type->column_count : 1); i++) {
        int64_t size = store->split ? store->type->columns[i].size : store->type->size;
        extent.low = Py_MIN(extent.low, (uintptr_t)store->columns[i]);
        extent.high = Py_MAX(extent.high, (uintptr_t)(store->columns[i] + size * store->length));
    }
    return store->guard.list_exports != NULL ? everywhere : extent;
}

static Extent extent_of_root(PyObject *root)
{
    if (!is_record(root)) {
        return extent_of_store(((Container *)root)->store);
    }
    const pk_guard *guard = record_guard(root);
    uintptr_t low = (uintptr_t)record_bytes(root);
    return guard && guard->list_exports != NULL
               ? everywhere
               : (Extent){low, low + (uintptr_t)record_info(root)->type.size};
}

/* An array is clear of itself if each stride steps over all that the shorter ones reach. */
static Extent extent_of_buffer(const Py_buffer *view)
{
    Extent extent = {(uintptr_t)view->buf, (uintptr_t)view->buf + (uintptr_t)view->itemsize};
    for (int i = 0; i < view->ndim; i++) {
        Py_ssize_t stride = view->strides[i], reach = view->itemsize;
        *(stride < 0 ? &extent.low : &extent.high) += (uintptr_t)(stride * (view->shape[i] - 1));
        for (int j = 0; j < view->ndim; j++) {
            if (j != i && Py_ABS(view->strides[j]) <= Py_ABS(stride)) {
                reach += Py_ABS(view->strides[j]) * (view->shape[j] - 1);
            }
        }
        extent.overlaps_itself |= view->shape[i] > 1 && Py_ABS(stride) < reach;
    }
    return view->len > 0 ? extent : (Extent){0};
}

static Extent extent_of(PyObject *object)
{
    PyObject *root = root_of(object);
    if (root != NULL) {
        return extent_of_root(root);
    }
    Py_buffer view;
    if (object == NULL || !PyObject_CheckBuffer(object)) {
        return (Extent){(uintptr_t)object, (uintptr_t)object + 1};
    }
    if (PyObject_GetBuffer(object, &view, PyBUF_STRIDES) < 0) {
        PyErr_Clear(); /* the loop raises its own error, if it gets as far as this object */
        return everywhere;
    }
    Extent extent = extent_of_buffer(&view);
    PyBuffer_Release(&view);
    return extent;
}

/* Takes what the loop's `warning` answered: whether the loop must stay on one thread. */
static int64_t after_warning(int64_t chunks, PyObject *answer)
{
    chunks = answer == NULL ? -1 : answer == Py_True ? 1 : chunks;
    Py_XDECREF(answer);
    return chunks;
}

/* For an object that the loop writes, and another that it reads or writes. */
static int64_t chunks_if_apart(int64_t chunks, PyObject *first, PyObject *second, PyObject *warning)
{
    if (chunks == 1 || first == NULL || second == NULL) {
        return chunks;
    }
    Extent one = extent_of(first), other = extent_of(second);
    bool is_shared = root_of(first) != NULL && root_of(first) == root_of(second);
    if (!is_shared && (one.high <= other.low || other.high <= one.low)) {
        return chunks;
    }
    return after_warning(chunks, PyObject_CallFunctionObjArgs(warning, first, second, NULL));
}

static int64_t chunks_if_true(int64_t chunks, int64_t margin, PyObject *warning)
{
    return chunks == 1 || margin >= 0 ? chunks
                                      : after_warning(chunks, PyObject_CallNoArgs(warning));
}

/* For an array that the loop writes. */
static int64_t chunks_if_unrepeated(int64_t chunks, PyObject *array, PyObject *warning)
{
    bool is_clear = chunks == 1 || root_of(array) != NULL || !extent_of(array).overlaps_itself;
    return chunks_if_true(chunks, is_clear ? 0 : -1, warning);
}

int export_overlap(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(chunks_if_apart, "i64 ref ref ref -> i64", ANYTHING),
        ROUTINE(chunks_if_true, "i64 i64 ref -> i64", ANYTHING),
        ROUTINE(chunks_if_unrepeated, "i64 ref ref -> i64", ANYTHING),
        {NULL},
    };
    return export_table(runtime, table);
}
