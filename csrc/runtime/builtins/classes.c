/* What classes hold: special methods, and data that changes, such as a count of instances. A class
 * with such data can be changed, and its metaclass does nothing about the name. */
#include "builtins.h"
#include "runtime/dispatch/rechecks.h"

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
    return find_own_data(cls, name, &found) ? found : rechecked(PyObject_GetAttr(cls, name), NULL);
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

int get_class_attribute(PyTypeObject *cls, PyObject *name, PyObject **value)
{
    int found = 0;
    PyObject *order = get_mro(cls);
    if (order == NULL) {
        return -1;
    }
    for (Py_ssize_t i = 0; found == 0 && i < PyTuple_GET_SIZE(order); i++) {
        PyObject *names = PyType_GetDict((PyTypeObject *)PyTuple_GET_ITEM(order, i));
        found = PyDict_GetItemRef(names, name, value);
        Py_DECREF(names);
    }
    Py_DECREF(order);
    return found;
}

/* Takes an object, a name and a default. Only the object's class is asked, as by an operator. */
static PyObject *bind_special(PyObject *self, PyObject *const *given, Py_ssize_t count)
{
    if (count != 3) {
        return PyErr_Format(PyExc_TypeError, "expected an object, a name and a default");
    }
    PyObject *found = NULL;
    int status = get_class_attribute(Py_TYPE(given[0]), given[1], &found);
    descrgetfunc bind = found ? Py_TYPE(found)->tp_descr_get : NULL;
    if (bind != NULL) {
        Py_SETREF(found, bind(found, given[0], (PyObject *)Py_TYPE(given[0])));
    }
    return status == 0 ? Py_NewRef(given[2]) : found;
}

int export_classes(PyObject *runtime)
{
    static PyMethodDef bind = {"bind_special", (PyCFunction)(void (*)(void))bind_special,
                               METH_FASTCALL, NULL};
    const Export table[] = {
        ROUTINE(load_class_data, "ref ref -> ref", ANYTHING),
        ROUTINE(store_class_data, "ref ref ref -> i32", ANYTHING),
        {NULL},
    };
    return export_table(runtime, table) < 0
               ? -1
               : export_object(runtime, bind.ml_name, PyCFunction_New(&bind, NULL));
}
