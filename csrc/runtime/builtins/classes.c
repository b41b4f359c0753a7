/* Data that changes on a class, such as a count of its instances. The class can be changed, and its
 * metaclass does nothing about the name. */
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
