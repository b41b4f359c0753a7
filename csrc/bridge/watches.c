/* Finding out, at each call, whether anything that compiled code was built on has changed.
 *
 * packed/_jit/codegen/survey.py lists what to watch. A watch takes a few nanoseconds, as it hashes
 * nothing while its dict stays as it was. */
#include "bridge.h"

#include <stdatomic.h>

typedef enum {
    ITEM,       /* dict `owner` has `expected` at `key` */
    CELL,       /* cell `owner` holds `expected`, or nothing if that is the cell itself */
    ABSENT,     /* dict `owner` has none of the keys in `expected`; None is for any new key */
    FUNCTION,   /* `expected` is the code, defaults and keyword defaults of `owner` */
    CLASS,      /* while `owner` keeps its version, the next `number` watches hold */
    SUBCLASSES, /* `owner` has `number` of them */
    MEMORY,     /* the bytes `expected` are at the address `number`, within `owner` */
} Kind;

typedef struct {
    Kind kind;
    PyObject *owner, *key, *expected;
    /* For an item or cell, the address of a slot if it is not 0. Any number of the class `expected`
     * will then do, and is copied there. */
    Py_ssize_t number;
    Py_ssize_t position, size; /* of an entry in the dict, and of the dict */
    _Atomic unsigned int version;
} Watch;

typedef struct {
    PyVarObject ob_base;
    PyObject *specs; /* holds what the watches borrow */
    bool reads_copies;
    LatestCall latest;
    Watch watches[];
} Watches;

/* The number of calls under way that may be reading the copy in a slot. */
#if HAS_GIL
static Py_ssize_t readers;
#else
static _Atomic Py_ssize_t readers;
#endif

static inline bool accept(const Watch *watch, PyObject *value)
{
    if (watch->number == 0 || value == NULL) {
        return value == watch->expected;
    }
    if (Py_TYPE(value) != (PyTypeObject *)watch->expected) {
        return false;
    }
    int overflow = 0;
    int64_t bits;
    if (!PyLong_CheckExact(value)) {
        memcpy(&bits, &((PyFloatObject *)value)->ob_fval, sizeof bits);
    } else if (!small_int_value(value, &bits)) {
        bits = PyLong_AsLongLongAndOverflow(value, &overflow);
    }
    _Atomic int64_t *slot = (_Atomic int64_t *)watch->number;
    if (!overflow && atomic_load_explicit(slot, memory_order_relaxed) != bits) {
        atomic_store_explicit(slot, bits, memory_order_relaxed);
    }
    return !overflow;
}

static PyObject *dict_of(const Watch *watch)
{
    return PyType_Check(watch->owner) ? ((PyTypeObject *)watch->owner)->tp_dict : watch->owner;
}

/* The key at a position in a dict, which must be locked, and moves on from there. */
static PyObject *next_key(PyObject *dict, Py_ssize_t *position, PyObject **value)
{
    PyObject *key;
    return PyDict_Next(dict, position, &key, value) ? key : NULL;
}

static bool item_holds(Watch *watch, PyObject *dict)
{
    PyObject *key, *value;
    Py_ssize_t position = watch->position;
    if (next_key(dict, &position, &value) == watch->key) {
        return accept(watch, value);
    }
    for (position = 0; (key = next_key(dict, &position, &value));) {
        if (key == watch->key || (PyUnicode_Check(key) && !PyUnicode_Compare(key, watch->key))) {
            watch->position = position - 1;
            return accept(watch, value);
        }
    }
    return false;
}

static void note_last_key(Watch *watch, PyObject *dict)
{
    PyObject *key, *last = NULL;
    for (Py_ssize_t position = 0; (key = next_key(dict, &position, NULL)); last = key) {
        watch->position = position - 1;
    }
    watch->size = PyDict_GET_SIZE(dict);
    Py_XSETREF(watch->key, Py_XNewRef(last));
}

/* A new key goes at the end of a dict. */
static bool absence_holds(Watch *watch, PyObject *dict)
{
    Py_ssize_t position = watch->position;
    if (PyDict_GET_SIZE(dict) == watch->size && next_key(dict, &position, NULL) == watch->key &&
        next_key(dict, &position, NULL) == NULL) {
        return true;
    }
    if (watch->expected == Py_None) {
        return false;
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(watch->expected); i++) {
        if (PyDict_Contains(dict, PyTuple_GET_ITEM(watch->expected, i)) != 0) {
            PyErr_Clear();
            return false;
        }
    }
    note_last_key(watch, dict);
    return true;
}

static bool is_same(PyObject *found, PyObject *expected)
{
    return (found ? found : Py_None) == expected;
}

static Py_ssize_t count_subclasses(PyObject *cls)
{
    PyObject *subclasses = ((PyTypeObject *)cls)->tp_subclasses;
    return subclasses ? PyDict_GET_SIZE(subclasses) : 0;
}

static inline Py_ALWAYS_INLINE bool holds(Watch *watch)
{
    PyObject *owner = watch->owner, *expected = watch->expected;
    bool result = false;
    switch (watch->kind) {
    case ITEM:
    case ABSENT: {
        PyObject *dict = dict_of(watch);
        LOCK(dict);
        result = watch->kind == ITEM ? item_holds(watch, dict) : absence_holds(watch, dict);
        UNLOCK();
        return result;
    }
    case CELL:
        LOCK(owner);
        result = accept(watch, PyCell_GET(owner) ? PyCell_GET(owner) : owner);
        UNLOCK();
        return result;
    case FUNCTION:
        return is_same(PyFunction_GET_CODE(owner), PyTuple_GET_ITEM(expected, 0)) &&
               is_same(PyFunction_GET_DEFAULTS(owner), PyTuple_GET_ITEM(expected, 1)) &&
               is_same(PyFunction_GET_KW_DEFAULTS(owner), PyTuple_GET_ITEM(expected, 2));
    case CLASS:
        return ((PyTypeObject *)owner)->tp_mro == expected;
    case SUBCLASSES:
        return count_subclasses(owner) == watch->number;
    case MEMORY:
        return !memcmp((void *)watch->number, PyBytes_AS_STRING(expected),
                       (size_t)PyBytes_GET_SIZE(expected));
    }
    return false;
}

static bool class_holds(Watch *watch)
{
    PyTypeObject *cls = (PyTypeObject *)watch->owner;
    unsigned int known = atomic_load_explicit(&watch->version, memory_order_relaxed);
    if (known != 0 && known == cls->tp_version_tag) {
        return true;
    }
    /* A class that has changed gets its next version when an attribute is looked up. */
    Py_XDECREF(PyType_Type.tp_getattro(watch->owner, watch->key));
    PyErr_Clear();
    unsigned int version = cls->tp_version_tag;
    for (Py_ssize_t i = 0; i <= watch->number; i++) {
        if (!holds(watch + i)) {
            return false;
        }
    }
    atomic_store_explicit(&watch->version, version, memory_order_relaxed);
    return true;
}

bool watches_hold(PyObject *self)
{
    Watch *watch = ((Watches *)self)->watches, *end = watch + Py_SIZE(self);
    for (; watch < end; watch += 1 + (watch->kind == CLASS ? watch->number : 0)) {
        if (!(watch->kind == CLASS ? class_holds(watch) : holds(watch))) {
            return false;
        }
    }
    return true;
}

LatestCall *latest_call(PyObject *self)
{
    return HAS_GIL && Py_IS_TYPE(self, &WatchesType) ? &((Watches *)self)->latest : NULL;
}

void count_reader(PyObject *self, int change)
{
    /* A function that has yet to be compiled has None. */
    if (!Py_IS_TYPE(self, &WatchesType) || ((Watches *)self)->reads_copies) {
        readers += change;
    }
}

static PyObject *watches_new(PyTypeObject *cls, PyObject *args, PyObject *keywords)
{
    PyObject *specs;
    int reads_copies;
    if (!PyArg_ParseTuple(args, "O!p", &PyTuple_Type, &specs, &reads_copies)) {
        return NULL;
    }
    Watches *self = (Watches *)cls->tp_alloc(cls, PyTuple_GET_SIZE(specs));
    if (self == NULL) {
        return NULL;
    }
    self->specs = Py_NewRef(specs);
    self->reads_copies = reads_copies;
    for (Py_ssize_t i = 0; i < Py_SIZE(self); i++) {
        Watch *watch = &self->watches[i];
        PyObject *key;
        int kind;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(specs, i), "iOOOn", &kind, &watch->owner, &key,
                              &watch->expected, &watch->number)) {
            Py_DECREF(self);
            return NULL;
        }
        watch->kind = (Kind)kind;
        watch->key = Py_NewRef(key);
        if (kind == ABSENT && watch->expected == Py_None) {
            LOCK(dict_of(watch));
            note_last_key(watch, dict_of(watch));
            UNLOCK();
        } else if (kind == SUBCLASSES) {
            watch->number = count_subclasses(watch->owner);
        }
    }
    return (PyObject *)self;
}

/* It needs no `clear`: a cycle through it passes through its dispatcher's dict. */
static int watches_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((Watches *)self)->specs);
    return 0;
}

static void watches_dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    for (Py_ssize_t i = 0; i < Py_SIZE(self); i++) {
        Py_XDECREF(((Watches *)self)->watches[i].key);
    }
    Py_XDECREF(((Watches *)self)->specs);
    Py_XDECREF(((Watches *)self)->latest.entry);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *watches_check(PyObject *self, PyObject *unused)
{
    return PyBool_FromLong(watches_hold(self));
}

static PyObject *watches_forget_call(PyObject *self, PyObject *unused)
{
    Py_CLEAR(((Watches *)self)->latest.entry);
    Py_RETURN_NONE;
}

static PyObject *watches_readers(PyObject *unused, PyObject *no_arguments)
{
    return PyLong_FromSsize_t(readers);
}

static PyMethodDef methods[] = {
    {"hold", watches_check, METH_NOARGS, "Whether all is as it was; updates the slots of numbers."},
    {"forget_call", watches_forget_call, METH_NOARGS, "For when the code has been dropped."},
    {"readers", watches_readers, METH_NOARGS | METH_STATIC, "The calls that may read a copy."},
    {NULL},
};

PyTypeObject WatchesType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "packed._core.Watches",
    .tp_doc = "What a compiled function relies on.",
    .tp_basicsize = offsetof(Watches, watches),
    .tp_itemsize = sizeof(Watch),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = watches_new,
    .tp_traverse = watches_traverse,
    .tp_dealloc = watches_dealloc,
    .tp_methods = methods,
};
