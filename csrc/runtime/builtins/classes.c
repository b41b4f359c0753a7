/* Data that changes on a class, such as a count of its instances, or on an ordinary instance. The
 * class can be changed, and its metaclass does nothing about the name. */
#include "builtins.h"

/* 1 with a new reference if the class itself has the name, and not as a descriptor. Going by the
 * class's dict spares CPython from setting up its cache of look-ups again after each store. */
static int find_own_data(PyObject *cls, PyObject *name, PyObject **found)
{
    int status = PyDict_GetItemRef(((PyTypeObject *)cls)->tp_dict, name, found);
    if (status > 0 && Py_TYPE(*found)->tp_descr_get != NULL) {
        Py_CLEAR(*found);
        return 0;
    }
    return status;
}

static PyObject *load_class_data(PyObject *cls, PyObject *name)
{
    PyObject *found;
    return find_own_data(cls, name, &found) ? found : PyObject_GetAttr(cls, name);
}

PyObject *peek_at_attribute(PyObject *owner, PyObject *name)
{
    bool is_class = PyType_Check(owner);
    PyTypeObject *cls = is_class ? (PyTypeObject *)owner : Py_TYPE(owner);
    PyObject *found = is_class && cls->tp_dict ? PyDict_GetItem(cls->tp_dict, name) : NULL;
    found = found ? found : find_in_class(cls, name);
    bool is_data = found == NULL || Py_TYPE(found)->tp_descr_get == NULL;
    if (is_class || cls->tp_getattro != PyObject_GenericGetAttr) {
        return is_class && is_data ? found : NULL;
    }
    if (is_data) { /* so whatever is found is held by the instance or its class */
        if (PyObject_GetOptionalAttr(owner, name, &found) < 0) {
            PyErr_Clear();
        }
        Py_XDECREF(found);
        return found;
    }
    if (!Py_IS_TYPE(found, &PyMemberDescr_Type) || !PyType_IsSubtype(cls, PyDescr_TYPE(found))) {
        return NULL;
    }
    const PyMemberDef *slot = ((PyMemberDescrObject *)found)->d_member;
    return slot->type == T_OBJECT_EX ? *(PyObject **)((char *)owner + slot->offset) : NULL;
}

static int store_class_data(PyObject *cls, PyObject *name, PyObject *value)
{
    PyObject *old;
    int status = find_own_data(cls, name, &old);
    if (status <= 0) {
        return status < 0 ? -1 : PyObject_SetAttr(cls, name, value);
    }
    status = PyType_Type.tp_setattro(cls, name, value);
    Py_DECREF(old);
    return status;
}

int export_classes(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(load_class_data, "ref ref -> ref", ANYTHING),
        ROUTINE(store_class_data, "ref ref ref -> i32", ANYTHING),
        {NULL},
    };
    return export_table(runtime, table);
}
