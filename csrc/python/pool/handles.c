/* Handle: 64 bits that only a pool can interpret. */
#include "pools.h"

PyObject *handle_new(uint64_t bits)
{
    Handle *self = PyObject_New(Handle, &HandleType);
    if (self != NULL) {
        self->bits = bits;
    }
    return (PyObject *)self;
}

static uint64_t bits_of(PyObject *handle)
{
    return ((Handle *)handle)->bits;
}

static PyObject *handle_from_bits(PyTypeObject *cls, PyObject *args, PyObject *keywords)
{
    PyObject *given, *number = NULL;
    if (PyArg_ParseTupleAndKeywords(args, keywords, "O:Handle", (char *[]){"", NULL}, &given)) {
        number = PyNumber_Index(given);
    }
    uint64_t bits = number ? PyLong_AsUnsignedLongLong(number) : 0;
    Py_XDECREF(number);
    return PyErr_Occurred() ? NULL : handle_new(bits);
}

static PyObject *handle_repr(PyObject *self)
{
    return PyUnicode_FromFormat("Handle(%llu)", (unsigned long long)bits_of(self));
}

static Py_hash_t handle_hash(PyObject *self)
{
    uint64_t mixed = bits_of(self) * UINT64_C(0x9e3779b97f4a7c15);
    return (Py_hash_t)((size_t)(mixed ^ mixed >> 32) >> 1);
}

static PyObject *handle_compare(PyObject *self, PyObject *other, int operator)
{
    if (!Py_IS_TYPE(other, &HandleType)) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    Py_RETURN_RICHCOMPARE(bits_of(self), bits_of(other), operator);
}

static PyObject *handle_reduce(PyObject *self, PyObject *unused)
{
    return Py_BuildValue("O(K)", &HandleType, (unsigned long long)bits_of(self));
}

static PyMethodDef handle_methods[] = {
    {"__reduce__", handle_reduce, METH_NOARGS},
    {"__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS},
    {NULL},
};

static PyMemberDef handle_members[] = {
    {"bits", T_ULONGLONG, offsetof(Handle, bits), READONLY,
     "The number that is stored and exported. Handle(bits) gives the handle back."},
    {NULL},
};

PyTypeObject HandleType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed.Handle",
    .tp_doc = "Handle(bits, /)\n--\n\n"
              "Names one record of a Pool for as long as that is there, and never another.",
    .tp_basicsize = sizeof(Handle),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = handle_from_bits,
    .tp_repr = handle_repr,
    .tp_hash = handle_hash,
    .tp_richcompare = handle_compare,
    .tp_methods = handle_methods,
    .tp_members = handle_members,
};

/* The shortcut's number says whether zero stands for None. */
PyObject *decode_handle(const Field *field, const char *at)
{
    uint64_t bits = pk_load_bits(&field->at, at);
    return bits == 0 && field->info->shortcut_number ? Py_NewRef(Py_None) : handle_new(bits);
}

int encode_handle(const Field *field, PyObject *value, char *at)
{
    if (Py_IS_TYPE(value, &HandleType) && bits_of(value) != 0) {
        pk_store_bits(&field->at, at, bits_of(value));
        return 0;
    }
    return value == Py_None && field->info->shortcut_number ? 0 : encode_by_call(field, value, at);
}
