/* The profile of `packed.explain`. Code that is compiled for it stores the number of each line that
 * it comes to, and a thread that needs no GIL counts what it finds there. One runs at a time. */
#include "frames.h"

enum { INTERVAL = 100 }; /* microseconds */

static volatile int32_t sampled_line;

typedef struct {
    int64_t *counts;
    Py_ssize_t length;
    PyThread_type_lock running, finished;
} Sampler;

static int64_t process_id(void)
{
#ifdef HAVE_FORK
    return getpid();
#else
    return 0;
#endif
}

static void take_samples(void *argument)
{
    Sampler *sampler = argument;
    while (PyThread_acquire_lock_timed(sampler->running, INTERVAL, 0) != PY_LOCK_ACQUIRED) {
        int32_t line = sampled_line;
        if (line < sampler->length) {
            sampler->counts[line]++;
        }
    }
    PyThread_release_lock(sampler->finished);
}

static PyObject *call_beside(Sampler *sampler, PyObject *function)
{
    sampled_line = 0;
    PyThread_acquire_lock(sampler->running, WAIT_LOCK);
    PyThread_acquire_lock(sampler->finished, WAIT_LOCK);
    if (PyThread_start_new_thread(take_samples, sampler) == PYTHREAD_INVALID_THREAD_ID) {
        return PyErr_Format(PyExc_RuntimeError, "cannot start the thread that takes samples");
    }
    int64_t process = process_id();
    PyObject *result = PyObject_CallNoArgs(function);
    PyThread_release_lock(sampler->running);
    if (process_id() == process) { /* a child of a fork has no such thread */
        PyThread_acquire_lock(sampler->finished, WAIT_LOCK);
    }
    return result;
}

/* Takes a function, and a buffer with an i64 for each line. Gives the function's result. */
static PyObject *call_with_samples(PyObject *self, PyObject *arguments)
{
    PyObject *function;
    Py_buffer counts;
    if (!PyArg_ParseTuple(arguments, "Ow*", &function, &counts)) {
        return NULL;
    }
    Sampler sampler = {counts.buf, counts.len / (Py_ssize_t)sizeof(int64_t),
                       PyThread_allocate_lock(), PyThread_allocate_lock()};
    PyObject *result =
        sampler.running && sampler.finished ? call_beside(&sampler, function) : PyErr_NoMemory();
    if (sampler.running) {
        PyThread_free_lock(sampler.running);
    }
    if (sampler.finished) {
        PyThread_free_lock(sampler.finished);
    }
    PyBuffer_Release(&counts);
    return result;
}

int export_sampler(PyObject *runtime)
{
    static PyMethodDef call = {"call_with_samples", call_with_samples, METH_VARARGS, NULL};
    const Export table[] = {NUMBER("sampled_line", (uintptr_t)&sampled_line), {NULL}};
    return export_table(runtime, table) < 0
               ? -1
               : export_object(runtime, call.ml_name, PyCFunction_New(&call, NULL));
}
