/* Letting go of the GIL around a loop, and taking it within one. */
#include "threads.h"

#define BRIEF_SECONDS 20e-6 /* many times what it costs to let go of the GIL and take it back */
#define MOST_SKIPS 1024

typedef struct {
    PyThreadState *thread; /* NULL if the GIL was kept */
    double start;          /* 0 unless it is timed */
} Release;

/* How many repeated releases are to be left out, and how many were after the last brief one. */
static _Thread_local struct {
    int left, last;
} skips;

/* A REPEATED release lies in a loop that needs the GIL, and is skipped while it proves brief. */
enum { ONCE, REPEATED, NEVER };

static void release_gil(Release *release, int64_t when)
{
    bool is_repeated = when == REPEATED;
    *release = (Release){0};
    if (when == NEVER || (is_repeated && skips.left > 0)) {
        skips.left -= is_repeated;
        return;
    }
    release->thread = PyEval_SaveThread();
    release->start = is_repeated ? pk_seconds_now() : 0;
}

static void restore_gil(const Release *release)
{
    if (release->start != 0) {
        bool was_brief = pk_seconds_now() - release->start < BRIEF_SECONDS;
        skips.left = skips.last = was_brief ? Py_MIN(2 * skips.last + 1, MOST_SKIPS) : 0;
    }
    if (release->thread != NULL) {
        PyEval_RestoreThread(release->thread);
    }
}

/* These two work whether or not the thread has the GIL. */
static void take_gil(PyGILState_STATE *state)
{
    *state = PyGILState_Ensure();
}

static void give_back_gil(const PyGILState_STATE *state)
{
    PyGILState_Release(*state);
}

static bool is_numpy_array(PyObject *object)
{
    PyTypeObject *cls = Py_TYPE(object);
    while (cls != NULL && strcmp(cls->tp_name, "numpy.ndarray") != 0) {
        cls = cls->tp_base;
    }
    return cls != NULL;
}

/* The start of NumPy's PyArrayObject, which is part of its ABI. */
typedef struct {
    PyObject head;
    char *data;
    int ndim;
    Py_ssize_t *shape, *strides;
    PyObject *base;
} NumpyArray;

PyObject *resizable_array(PyObject *object)
{
    PyObject *found = NULL;
    for (; object != NULL && is_numpy_array(object); object = ((NumpyArray *)object)->base) {
        found = object;
    }
    return found;
}

/* Whether it is one of the buffers that compiled code reads, and that Python can resize or close.
 */
static bool is_movable(PyObject *object)
{
    const char *name = Py_TYPE(object)->tp_name;
    return PyByteArray_Check(object) || PyMemoryView_Check(object) ||
           strcmp(name, "array.array") == 0 || strcmp(name, "mmap.mmap") == 0 ||
           is_numpy_array(object);
}

static PyObject *is_movable_buffer(PyObject *unused, PyObject *object)
{
    return PyBool_FromLong(is_movable(object));
}

/* Gives an object that keeps such a buffer's memory in place, or else None. */
static PyObject *hold_buffer(PyObject *object)
{
    if (object == NULL || !PyObject_CheckBuffer(object) || !is_movable(object)) {
        Py_RETURN_NONE;
    }
    if (is_numpy_array(object)) { /* `resize` ignores exports, but never a weak reference */
        return PyWeakref_NewRef(resizable_array(object), NULL);
    }
    PyObject *view = PyMemoryView_FromObject(object);
    if (view == NULL && PyErr_ExceptionMatches(PyExc_ValueError)) {
        PyErr_Clear(); /* it is closed, as any use of it will say */
        Py_RETURN_NONE;
    }
    return view;
}

int export_gil(PyObject *runtime)
{
    static PyMethodDef test = {"is_movable_buffer", is_movable_buffer, METH_O, NULL};
    const Export table[] = {
        ROUTINE(release_gil, "ptr i64 ->", ANYTHING & ~FAILS),
        ROUTINE(restore_gil, "ptr ->", ANYTHING & ~FAILS),
        ROUTINE(take_gil, "ptr ->", ANYTHING & ~FAILS),
        ROUTINE(give_back_gil, "ptr ->", ANYTHING & ~FAILS),
        ROUTINE(hold_buffer, "ref -> ref", ANYTHING),
        NUMBER("NEVER", NEVER),
        NUMBER("sizeof(Release)", sizeof(Release)),
        {NULL},
    };
    return export_table(runtime, table) < 0
               ? -1
               : export_object(runtime, test.ml_name, PyCFunction_New(&test, NULL));
}
