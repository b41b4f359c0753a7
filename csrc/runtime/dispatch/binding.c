/* Binding a call's arguments to a function's parameters, in the order of co_varnames. */
#include "dispatcher.h"

/* The parameter that a keyword names, or -1. */
static Py_ssize_t find_parameter(PyCodeObject *code, PyObject *keyword)
{
    Py_ssize_t end = code->co_argcount + code->co_kwonlyargcount;
    for (Py_ssize_t i = code->co_posonlyargcount; i < end; i++) {
        if (parameter_name(code, i) == keyword) {
            return i;
        }
    }
    for (Py_ssize_t i = code->co_posonlyargcount; i < end; i++) {
        if (PyUnicode_Compare(parameter_name(code, i), keyword) == 0) {
            return i;
        }
    }
    return -1;
}

static int bind_positional(PyCodeObject *code, Arguments given, PyObject **places)
{
    Py_ssize_t named = Py_MIN(given.count, code->co_argcount);
    for (Py_ssize_t i = 0; i < named; i++) {
        places[i] = Py_NewRef(given.args[i]);
    }
    if (!(code->co_flags & CO_VARARGS)) {
        return named == given.count;
    }
    PyObject *rest = PyTuple_New(given.count - named);
    for (Py_ssize_t i = named; rest != NULL && i < given.count; i++) {
        PyTuple_SET_ITEM(rest, i - named, Py_NewRef(given.args[i]));
    }
    places[code->co_argcount + code->co_kwonlyargcount] = rest;
    return rest ? 1 : -1;
}

static int bind_keywords(PyCodeObject *code, Arguments given, PyObject **places)
{
    PyObject *rest = NULL;
    if (code->co_flags & CO_VARKEYWORDS) {
        rest = places[count_parameters(code) - 1] = PyDict_New();
        if (rest == NULL) {
            return -1;
        }
    }
    for (Py_ssize_t i = 0; given.keywords != NULL && i < PyTuple_GET_SIZE(given.keywords); i++) {
        PyObject *keyword = PyTuple_GET_ITEM(given.keywords, i);
        PyObject *value = given.args[given.count + i];
        if (!PyUnicode_CheckExact(keyword)) {
            return 0; /* it may have an __eq__ of its own */
        }
        Py_ssize_t position = find_parameter(code, keyword);
        if (position >= 0 ? places[position] != NULL : rest == NULL) {
            return 0;
        }
        if (position >= 0) {
            places[position] = Py_NewRef(value);
        } else if (PyDict_SetItem(rest, keyword, value) < 0) {
            return -1;
        }
    }
    return 1;
}

static int bind_defaults(PyObject *function, PyCodeObject *code, PyObject **places)
{
    PyObject *defaults = PyFunction_GET_DEFAULTS(function);
    Py_ssize_t first = code->co_argcount - (defaults ? PyTuple_GET_SIZE(defaults) : 0);
    for (Py_ssize_t i = 0; i < code->co_argcount; i++) {
        if (places[i] == NULL) {
            if (i < first) {
                return 0;
            }
            places[i] = Py_NewRef(PyTuple_GET_ITEM(defaults, i - first));
        }
    }
    int found = 1;
    Py_ssize_t end = code->co_argcount + code->co_kwonlyargcount;
    for (Py_ssize_t i = code->co_argcount; found > 0 && i < end; i++) {
        if (places[i] == NULL) {
            found = get_keyword_default(function, parameter_name(code, i), &places[i]);
        }
    }
    return found;
}

int get_keyword_default(PyObject *function, PyObject *name, PyObject **value)
{
    PyObject *defaults = Py_XNewRef(PyFunction_GET_KW_DEFAULTS(function));
    *value = NULL;
    int found = defaults ? PyDict_GetItemRef(defaults, name, value) : 0;
    Py_XDECREF(defaults);
    return found;
}

int bind_arguments(PyObject *function, PyCodeObject *code, Arguments given, PyObject **places)
{
    int result = bind_positional(code, given, places);
    result = result > 0 ? bind_keywords(code, given, places) : result;
    return result > 0 ? bind_defaults(function, code, places) : result;
}
