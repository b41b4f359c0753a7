#include "callbacks.h"

typedef struct {
    const char *owner, *name;
} Callback;

#define AS_ENTRY(constant, owner, name) {owner, name},
static const Callback functions[] = {PYTHON_FUNCTIONS(AS_ENTRY)};
static const Callback methods[] = {PYTHON_METHODS(AS_ENTRY)};

PyObject *python_names[PYTHON_NAME_COUNT];
static PyObject *method_names[sizeof methods / sizeof *methods];
static PyObject *module_names[sizeof functions / sizeof *functions];
static PyObject *function_names[sizeof functions / sizeof *functions];

static int intern(PyObject **names, const Callback *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if ((names[i] = PyUnicode_InternFromString(entries[i].name)) == NULL) {
            return -1;
        }
    }
    return 0;
}

int intern_names(void)
{
    static const Callback attributes[] = {PYTHON_ATTRIBUTES(AS_ENTRY)};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(functions); i++) {
        if ((module_names[i] = PyUnicode_InternFromString(functions[i].owner)) == NULL) {
            return -1;
        }
    }
    return intern(method_names, methods, Py_ARRAY_LENGTH(methods)) < 0 ||
                   intern(function_names, functions, Py_ARRAY_LENGTH(functions)) < 0
               ? -1
               : intern(python_names, attributes, PYTHON_NAME_COUNT);
}

PyObject *python_function(PythonFunction which)
{
    PyObject *module = PyImport_GetModule(module_names[which]); /* much the quicker */
    if (module == NULL && !PyErr_Occurred()) {
        module = PyImport_Import(module_names[which]);
    }
    PyObject *function = module ? PyObject_GetAttr(module, function_names[which]) : NULL;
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
    PyObject *result = call(PyObject_GetAttr(self, method_names[which]), format, values);
    va_end(values);
    return result;
}
