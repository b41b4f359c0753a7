/* The variables and literals of the compiler's IR, which ir/nodes.py describes.
 *
 * A class written in Python is always tracked by the collector. These hold only a str and a number,
 * so they need not be, and then neither are the tuples of them. That halves the objects that each
 * collection walks while a program is being compiled. */
#include "compat.h"

typedef struct {
    PyObject ob_base;
    PyObject *kind, *value; /* a variable has no value */
} Atom;

static PyObject *new_atom(PyTypeObject *cls, PyObject *arguments, PyObject *keywords, int count)
{
    PyObject *kind, *value = NULL;
    if (keywords != NULL && PyDict_GET_SIZE(keywords) > 0) {
        return PyErr_Format(PyExc_TypeError, "%s takes no keyword arguments", cls->tp_name);
    }
    if (!PyArg_UnpackTuple(arguments, cls->tp_name, count, count, &kind, &value)) {
        return NULL;
    }
    Atom *atom = PyObject_New(Atom, cls);
    if (atom != NULL) {
        atom->kind = Py_NewRef(kind);
        atom->value = Py_XNewRef(value);
    }
    return (PyObject *)atom;
}

static PyObject *new_variable(PyTypeObject *cls, PyObject *arguments, PyObject *keywords)
{
    return new_atom(cls, arguments, keywords, 1);
}

static PyObject *new_literal(PyTypeObject *cls, PyObject *arguments, PyObject *keywords)
{
    return new_atom(cls, arguments, keywords, 2);
}

static void free_atom(Atom *atom)
{
    PyTypeObject *cls = Py_TYPE(atom);
    Py_XDECREF(atom->kind);
    Py_XDECREF(atom->value);
    PyObject_Free(atom);
    Py_DECREF(cls);
}

static PyMemberDef members[] = {
    {"value", T_OBJECT_EX, offsetof(Atom, value), READONLY},
    {"kind", T_OBJECT_EX, offsetof(Atom, kind)},
    {NULL},
};

static int add_atom(PyObject *module, const char *name, newfunc make, bool has_value)
{
    PyType_Slot slots[] = {{Py_tp_new, make},
                           {Py_tp_dealloc, free_atom},
                           {Py_tp_members, has_value ? members : members + 1},
                           {0, NULL}};
    PyType_Spec spec = {name, sizeof(Atom), 0, Py_TPFLAGS_DEFAULT, slots};
    PyObject *names = Py_BuildValue(has_value ? "(ss)" : "(s)", "kind", "value");
    PyObject *cls = names ? PyType_FromSpec(&spec) : NULL;
    int result = cls ? PyObject_SetAttrString(cls, "__match_args__", names) : -1;
    result = result < 0 ? -1 : PyModule_AddType(module, (PyTypeObject *)cls);
    Py_XDECREF(names);
    Py_XDECREF(cls);
    return result;
}

int add_ir_atoms(PyObject *module)
{
    return add_atom(module, "packed._core.IRVariable", new_variable, false) < 0
               ? -1
               : add_atom(module, "packed._core.IRLiteral", new_literal, true);
}
