/* The two loops of packed/_compiler/stdlib/heaps.py, for a list of tuples, with a GIL. Numbers,
 * strings and tuples of them are compared here, and anything else by CPython. */
#include "builtins.h"
#include "runtime/dispatch/rechecks.h"

enum { DEEPEST = 4 };

/* A NaN is AFTER any other object, since it is neither less nor equal. */
typedef enum { BEFORE, LEVEL, AFTER, UNKNOWN } Order;

#define ORDER_OF(a, b) ((a) < (b) ? BEFORE : (a) == (b) ? LEVEL : AFTER)

static Order order_of_tuples(PyObject *a, PyObject *b, int depth);

static inline Order order_of(PyObject *a, PyObject *b, int depth)
{
    int64_t first, second;
    if (Py_TYPE(a) != Py_TYPE(b)) {
        return UNKNOWN;
    }
    if (PyFloat_CheckExact(a)) {
        return ORDER_OF(PyFloat_AS_DOUBLE(a), PyFloat_AS_DOUBLE(b));
    }
    if (PyLong_CheckExact(a) && small_int_value(a, &first) && small_int_value(b, &second)) {
        return ORDER_OF(first, second);
    }
    if (PyUnicode_CheckExact(a) && PyUnicode_IS_COMPACT(a) && PyUnicode_IS_COMPACT(b)) {
        int difference = PyUnicode_Compare(a, b);
        return ORDER_OF(difference, 0);
    }
    return PyTuple_CheckExact(a) && depth < DEEPEST ? order_of_tuples(a, b, depth + 1) : UNKNOWN;
}

static Order order_of_tuples(PyObject *a, PyObject *b, int depth)
{
    for (Py_ssize_t i = 0; i < Py_SIZE(a) && i < Py_SIZE(b); i++) {
        PyObject *first = PyTuple_GET_ITEM(a, i), *second = PyTuple_GET_ITEM(b, i);
        Order order = first == second ? LEVEL : order_of(first, second, depth);
        if (order != LEVEL) {
            return order;
        }
    }
    return ORDER_OF(Py_SIZE(a), Py_SIZE(b));
}

static Py_NO_INLINE int ask_if_less(PyObject *heap, PyObject *a, PyObject *b)
{
    Py_ssize_t length = PyList_GET_SIZE(heap);
    Py_INCREF(a);
    Py_INCREF(b);
    int answer = PyObject_RichCompareBool(a, b, Py_LT);
    Py_DECREF(a);
    Py_DECREF(b);
    answer = recheck_after(NULL) < 0 ? -1 : answer;
    if (answer >= 0 && PyList_GET_SIZE(heap) != length) {
        PyErr_SetString(PyExc_RuntimeError, "list changed size during iteration");
        return -1;
    }
    return answer;
}

static inline int is_less(PyObject *heap, int64_t first, int64_t second)
{
    PyObject *a = PyList_GET_ITEM(heap, first), *b = PyList_GET_ITEM(heap, second);
    Order order = order_of(a, b, 0);
    return order == UNKNOWN ? ask_if_less(heap, a, b) : order == BEFORE;
}

static inline void swap_items(PyObject *heap, int64_t first, int64_t second)
{
    PyObject **items = ((PyListObject *)heap)->ob_item, *item = items[first];
    items[first] = items[second];
    items[second] = item;
}

/* The position is within the list. */
static int rise_in_heap(PyObject *heap, int64_t top, int64_t position)
{
    for (int64_t parent; position > top; position = parent) {
        parent = (position - 1) >> 1;
        int rises = is_less(heap, position, parent);
        if (rises <= 0) {
            return rises;
        }
        swap_items(heap, parent, position);
    }
    return 0;
}

static int sink_in_heap(PyObject *heap, int64_t top)
{
    int64_t length = PyList_GET_SIZE(heap), position = top;
    for (int64_t child; position < length >> 1; position = child) {
        child = 2 * position + 1;
        int goes_left = child + 1 < length ? is_less(heap, child, child + 1) : 1;
        if (goes_left < 0) {
            return -1;
        }
        child += !goes_left;
        swap_items(heap, position, child);
    }
    return rise_in_heap(heap, top, position);
}

int export_heaps(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(rise_in_heap, "ref i64 i64 -> i32", ANYTHING),
        ROUTINE(sink_in_heap, "ref i64 -> i32", ANYTHING),
        {NULL},
    };
    return export_table(runtime, table);
}
