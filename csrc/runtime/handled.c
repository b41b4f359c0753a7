/* The exception that is being handled: what sys.exception() gives, and a new error's context. */
#include "runtime.h"

/* Gives the last one, or None. */
static PyObject *start_handling(PyObject *error)
{
    PyObject *previous = PyErr_GetHandledException();
    PyErr_SetHandledException(error);
    return previous ? previous : Py_NewRef(Py_None);
}

/* Within a generator, the last one may have been its caller's, which it must not keep. */
static void stop_handling(PyObject *previous)
{
    PyErr_SetHandledException(Py_None);
    PyObject *callers = previous == Py_None ? NULL : PyErr_GetHandledException();
    if (previous != Py_None && previous != callers) {
        PyErr_SetHandledException(previous);
    }
    Py_XDECREF(callers);
}

static PyObject *push_handled(PyObject *Py_UNUSED(module), PyObject *error)
{
    if (!PyExceptionInstance_Check(error)) {
        PyErr_SetString(PyExc_TypeError, "only an exception can be handled");
        return NULL;
    }
    return start_handling(error);
}

static PyObject *pop_handled(PyObject *Py_UNUSED(module), PyObject *previous)
{
    if (previous != Py_None && !PyExceptionInstance_Check(previous)) {
        PyErr_SetString(PyExc_TypeError, "only an exception can be handled");
        return NULL;
    }
    stop_handling(previous);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"push_handled", push_handled, METH_O, "Starts to handle an error, and gives the last one."},
    {"pop_handled", pop_handled, METH_O, "Goes back to what push_handled gave."},
    {NULL, NULL, 0, NULL},
};

int add_handled(PyObject *module)
{
    const Export table[] = {
        ROUTINE(start_handling, "ref -> ref", ANYTHING & ~FAILS),
        ROUTINE(stop_handling, "ref ->", ANYTHING & ~FAILS),
        {NULL},
    };
    PyObject *runtime = PyObject_GetAttrString(module, "runtime");
    int result = runtime ? export_table(runtime, table) : -1;
    Py_XDECREF(runtime);
    return result < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
