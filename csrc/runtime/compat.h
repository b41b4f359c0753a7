/* What the dispatcher reads of classes and code, which differs between CPython's versions. */
#ifndef PK_RUNTIME_COMPAT_H
#define PK_RUNTIME_COMPAT_H

#include "../python/compat.h"

#if PY_VERSION_HEX < 0x030D0000
static inline int PyDict_GetItemRef(PyObject *dict, PyObject *key, PyObject **value)
{
    *value = Py_XNewRef(PyDict_GetItemWithError(dict, key));
    return *value ? 1 : PyErr_Occurred() ? -1 : 0;
}
#endif

#if PY_VERSION_HEX < 0x030C0000
static inline PyObject *PyType_GetDict(PyTypeObject *cls)
{
    return Py_NewRef(cls->tp_dict);
}
#endif

static inline PyObject *parameter_name(PyCodeObject *code, Py_ssize_t position)
{
    return PyTuple_GET_ITEM(code->co_localsplusnames, position);
}

/* A new reference. Without the GIL, only the attribute takes the lock on classes. */
static inline PyObject *get_mro(PyTypeObject *cls)
{
#if HAS_GIL
    return Py_NewRef(cls->tp_mro);
#else
    PyGetSetDef *attribute = PyType_Type.tp_getset;
    while (strcmp(attribute->name, "__mro__") != 0) {
        attribute++;
    }
    return attribute->get((PyObject *)cls, NULL);
#endif
}

/* The number that a class keeps until it or a base changes, or 0 if it cannot have one. */
static inline unsigned int assign_class_version(PyTypeObject *cls, PyObject *any_name)
{
#if PY_VERSION_HEX >= 0x030C0000
    return PyUnstable_Type_AssignVersionTag(cls) ? cls->tp_version_tag : 0;
#else
    (void)_PyType_Lookup(cls, any_name);
    return PyType_HasFeature(cls, Py_TPFLAGS_VALID_VERSION_TAG) ? cls->tp_version_tag : 0;
#endif
}

/* The number of direct subclasses, or -1 where only `__subclasses__` can tell. */
static inline Py_ssize_t count_subclasses_quickly(PyTypeObject *cls)
{
    if (!HAS_GIL || !PyType_HasFeature(cls, Py_TPFLAGS_HEAPTYPE)) {
        return -1;
    }
    PyObject *subclasses = cls->tp_subclasses;
    return subclasses ? PyDict_GET_SIZE(subclasses) : 0;
}

#endif
