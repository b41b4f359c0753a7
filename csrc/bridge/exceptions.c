/* Exceptions that compiled code makes, catches and raises again.
 *
 * They travel as Numba's descriptions, never in the thread's state, so they can cross from the
 * threads of a parallel loop. Each function takes the GIL itself if it needs it. */
#include "bridge.h"

#include <frameobject.h>
#include <stdatomic.h>

static PyObject *pickle_in(const Description *description)
{
    return PyBytes_FromStringAndSize(description->pickled, description->pickled_size);
}

/* The `arguments` of a description that carries an object. Its pickle takes the object back. */
PyObject *packed_deliver(void *exception)
{
    return call_hook("deliver", Py_BuildValue("(N)", exception));
}

PyObject *packed_catch(const Description *description)
{
    if (description != NULL && description->arguments == packed_deliver) {
        return description->data;
    }
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *exception = NULL;
    if (description != NULL) {
        PyObject *arguments = description->argument_count > 0
                                  ? description->arguments(description->data)
                                  : Py_NewRef(Py_None);
        exception = call_hook("rebuild", Py_BuildValue("NN", pickle_in(description), arguments));
    } else if (!PyErr_Occurred()) {
        PyErr_SetNone(PyExc_StopIteration);
    }
    exception = exception ? exception : PyErr_GetRaisedException();
    PyGILState_Release(state);
    return exception;
}

PyObject *packed_new_exception(const Description *recipe, PyObject **values, int64_t count)
{
    PyObject *arguments = PyErr_Occurred() ? NULL : PyTuple_New((Py_ssize_t)count);
    for (int64_t i = 0; i < count; i++) {
        if (arguments != NULL) {
            PyTuple_SET_ITEM(arguments, i, values[i]);
        } else {
            Py_XDECREF(values[i]);
        }
    }
    return arguments ? call_hook("new_exception", Py_BuildValue("NN", pickle_in(recipe), arguments))
                     : NULL;
}

void packed_trace(PyObject *exception, const char *function, const char *file, int64_t line)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *globals = PyDict_New();
    PyCodeObject *code = globals ? PyCode_NewEmpty(file, function, (int)line) : NULL;
    PyFrameObject *frame = code ? PyFrame_New(PyThreadState_Get(), code, globals, NULL) : NULL;
    if (frame != NULL) {
        PyErr_SetRaisedException(Py_NewRef(exception));
        PyTraceBack_Here(frame);
        Py_DECREF(PyErr_GetRaisedException());
    }
    PyErr_Clear(); /* without memory, the traceback lacks a line */
    Py_XDECREF(frame);
    Py_XDECREF(code);
    Py_XDECREF(globals);
    Py_INCREF(exception);
    PyGILState_Release(state);
}

int64_t packed_matches(const Description *constant, PyObject *exception, const Description *classes,
                       _Atomic(const Description *) latest[2])
{
    for (int answer = 0; constant != NULL && answer < 2; answer++) {
        if (atomic_load_explicit(&latest[answer], memory_order_relaxed) == constant) {
            return answer;
        }
    }
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *subject = constant ? pickle_in(constant) : Py_NewRef(exception);
    PyObject *found = call_hook("matches", Py_BuildValue("NN", subject, pickle_in(classes)));
    int64_t answer = found ? found == Py_True : -1;
    if (found != NULL && constant != NULL) {
        atomic_store_explicit(&latest[answer], constant, memory_order_relaxed);
    }
    Py_XDECREF(found);
    PyGILState_Release(state);
    return answer;
}

void packed_drop_exception(PyObject **exception, size_t size, void *unused)
{
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(*exception);
    PyGILState_Release(state);
}
