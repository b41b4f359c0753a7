#include "callbacks.h"

typedef struct {
    const char *owner, *name;
} Callback;

#define AS_ENTRY(constant, owner, name) {owner, name},
static const Callback functions[] = {PYTHON_FUNCTIONS(AS_ENTRY)};
static const Callback methods[] = {PYTHON_METHODS(AS_ENTRY)};

PyObject *python_function(PythonFunction which)
{
    PyObject *module = PyImport_ImportModule(functions[which].owner);
    PyObject *function = module ? PyObject_GetAttrString(module, functions[which].name) : NULL;
    Py_XDECREF(module);
    return function;
}

/* Takes `callable`, which may be NULL. */
static PyObject *call(PyObject *callable, const char *format, va_list values)
{
    PyObject *arguments = callable ? Py_VaBuildValue(format, values) : NULL;
    PyObject *result = arguments ? PyObject_Call(callable, arguments, NULL) : NULL;
    Py_XDECREF(arguments);
    Py_XDECREF(callable);
    return result;
}

PyObject *call_function(PythonFunction which, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *result = call(python_function(which), format, values);
    va_end(values);
    return result;
}

PyObject *call_method(PythonMethod which, void *self, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *result = call(PyObject_GetAttrString(self, methods[which].name), format, values);
    va_end(values);
    return result;
}
