/* Makes a function of Numba's refuse a record or a container, with nothing installed in Numba.
 *
 * Numba would take an Array for a plain buffer. But first it looks for `_numba_type_` on each
 * argument, and reads `_code` from what it finds. Only that raises, so listing attributes works. */
#include "values.h"

static PyObject *refuse(PyObject *self, void *unused)
{
    return PyErr_Format(PyExc_TypeError,
                        "Numba cannot take packed's records or containers: compile the function "
                        "with packed.jit, or pass columns such as points[\"x\"]");
}

/* For a value within a tuple or in a global, this name is all that Numba's error shows. */
static PyTypeObject RefusalType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.UsePackedJitNotNumba",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_getset = (PyGetSetDef[]){{"_code", refuse}, {NULL}},
};

static PyObject *new_refusal(PyObject *self, void *unused)
{
    return PyObject_CallNoArgs((PyObject *)&RefusalType);
}

static int add_getter(PyTypeObject *cls)
{
    static PyGetSetDef definition = {"_numba_type_", new_refusal};
    PyObject *getter = PyDescr_NewGetSet(cls, &definition);
    int result = getter ? PyDict_SetItemString(cls->tp_dict, definition.name, getter) : -1;
    Py_XDECREF(getter);
    PyType_Modified(cls);
    return result;
}

int add_numba_refusal(void)
{
    RefusalType.tp_new = PyType_GenericNew;
    return PyType_Ready(&RefusalType) < 0 || add_getter(&RecordType) < 0 ||
                   add_getter(&ContainerType) < 0 || add_getter(&TableType) < 0
               ? -1
               : 0;
}
