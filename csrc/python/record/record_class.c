/* The metaclass of records, which ties a class to its type information. */
#include "conversions.h"
#include "python/values.h"

#define MOST_SHARED 64
#define DEEPEST_KEPT 4

/* A record without references has no collector header, so nothing reports its hold on its class,
 * and `Vec.ORIGIN = Vec()` would keep Vec for ever. A class reports the holds of the records that
 * can be reached only through it, since they live exactly as long as it does. */
typedef struct {
    visitproc visit;
    void *arg;
    PyTypeObject *only; /* the one class whose records count, or NULL */
    int depth, shared_count;
    struct {
        PyObject *record;
        Py_ssize_t found;
    } shared[MOST_SHARED];
} Kept;

/* Whether this is the last of the references to the record. */
static bool is_last_reference(Kept *kept, PyObject *record)
{
    if (Py_REFCNT(record) == 1) {
        return true;
    }
    for (int i = 0; i < kept->shared_count; i++) {
        if (kept->shared[i].record == record) {
            return ++kept->shared[i].found == Py_REFCNT(record);
        }
    }
    if (kept->shared_count < MOST_SHARED) {
        kept->shared[kept->shared_count].record = record;
        kept->shared[kept->shared_count++].found = 1;
    }
    return false;
}

static int visit_kept(PyObject *value, void *state)
{
    Kept *kept = state;
    if (is_record(value)) {
        bool counts = !PyObject_IS_GC(value) && (!kept->only || Py_IS_TYPE(value, kept->only));
        return counts && is_last_reference(kept, value)
                   ? kept->visit((PyObject *)Py_TYPE(value), kept->arg)
                   : 0;
    }
    bool is_plain =
        PyDict_CheckExact(value) || PyTuple_CheckExact(value) || PyList_CheckExact(value);
    if (!is_plain || Py_REFCNT(value) != 1 || kept->depth == DEEPEST_KEPT) {
        return 0;
    }
    kept->depth++;
    int result = Py_TYPE(value)->tp_traverse(value, visit_kept, kept);
    kept->depth--;
    return result;
}

static int class_traverse(RecordClass *cls, visitproc visit, void *arg)
{
    Py_VISIT(cls->info);
    PyObject *attributes = ((PyTypeObject *)cls)->tp_dict;
    /* Without the GIL, a count may leave out references on the stack. */
    if (HAS_GIL && attributes != NULL) {
        /* Others may hold the dict, as annotations do from 3.14 on. It is emptied with its class
         * all the same, so the class's own records still go with it. */
        Kept kept = {visit, arg, Py_REFCNT(attributes) == 1 ? NULL : (PyTypeObject *)cls};
        int result = PyDict_Type.tp_traverse(attributes, visit_kept, &kept);
        if (result != 0) {
            return result;
        }
    }
    return PyType_Type.tp_traverse((PyObject *)cls, visit, arg);
}

/* `info` stays, for the instances that die with the class; the cycle is broken from its side. */
static int class_clear(PyObject *cls)
{
    return PyType_Type.tp_clear(cls);
}

static void class_dealloc(RecordClass *cls)
{
    Info *info = cls->info;
    PyType_Type.tp_dealloc((PyObject *)cls);
    Py_XDECREF(info);
}

PyTypeObject RecordMetaType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.RecordMeta",
    .tp_basicsize = sizeof(RecordClass),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC |
                Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_TYPE_SUBCLASS,
    .tp_vectorcall_offset = offsetof(PyTypeObject, tp_vectorcall),
    .tp_call = record_class_call,
    .tp_dealloc = (destructor)class_dealloc,
    .tp_traverse = (traverseproc)class_traverse,
    .tp_clear = class_clear,
};

static void take_over_layout(PyTypeObject *cls, const Info *info)
{
    Py_ssize_t body_offset = sizeof(PyObject);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(cls->tp_mro); i++) {
        PyTypeObject *base = (PyTypeObject *)PyTuple_GET_ITEM(cls->tp_mro, i);
        if ((base->tp_flags & Py_TPFLAGS_HEAPTYPE) && Py_SIZE(base) > 0) { /* it has __slots__ */
            body_offset = Py_MAX(body_offset, base->tp_basicsize);
        }
    }
    ((RecordClass *)cls)->body_offset = body_offset;
    cls->tp_flags = (cls->tp_flags & ~MANAGED_FLAGS) | Py_TPFLAGS_HAVE_GC;
    cls->tp_dictoffset = cls->tp_weaklistoffset = 0;
    /* Only its difference from the base's size matters: that makes CPython refuse assignment to
     * __class__ between layouts, and two bases with fields. */
    const RecordClass *base = (RecordClass *)cls->tp_base;
    const Info *inherited = cls->tp_base->tp_dealloc == record_dealloc ? base->info : NULL;
    if (inherited == NULL || inherited->type.field_count != info->type.field_count) {
        cls->tp_basicsize += info->type.field_count > 0 ? 3 * sizeof(void *) : 0;
    }
    give_record_slots(cls, info);
    if (info->ordinary == NULL) {
        cls->tp_vectorcall = record_vectorcall;
        /* Python 3.11 does not pass this on to a metaclass written in Python. */
        Py_TYPE(cls)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    }
    PyType_Modified(cls);
}

static PyObject *install(PyObject *module, PyObject *args)
{
    RecordClass *cls;
    Info *info;
    PyObject *ordinary, *defaults, *factories, *positional;
    if (!PyArg_ParseTuple(args, "O!O!OO!O!O!", &RecordMetaType, &cls, &InfoType, &info, &ordinary,
                          &PyDict_Type, &defaults, &PyDict_Type, &factories, &PyTuple_Type,
                          &positional)) {
        return NULL;
    }
    if (cls->info != NULL || info->cls != NULL || info->type.kind != PK_RECORD) {
        return PyErr_Format(LayoutError, "%U is laid out already", info->name);
    }
    for (int32_t i = 0; i < info->type.field_count; i++) {
        Field *field = &info->fields[i];
        field->fallback = Py_XNewRef(PyDict_GetItem(defaults, field->name));
        field->factory = Py_XNewRef(PyDict_GetItem(factories, field->name));
        info->has_defaults |= field->fallback || field->factory;
        field->position = -1;
    }
    for (int32_t i = 0; i < PyTuple_GET_SIZE(positional); i++) {
        const Field *field = field_named(info, PyTuple_GET_ITEM(positional, i));
        if (field != NULL) { /* else an InitVar */
            info->fields[field - info->fields].position = i;
            info->positional_count++;
        }
    }
    info->ordinary = ordinary == Py_None ? NULL : Py_NewRef(ordinary);
    info->cls = (PyTypeObject *)Py_NewRef(cls);
    cls->info = (Info *)Py_NewRef(info);
    take_over_layout((PyTypeObject *)cls, info);
    Py_RETURN_NONE;
}

/* Chooses the attribute slots. Called again whenever an attribute of the class changes. */
static PyObject *tune(PyObject *module, PyObject *args)
{
    PyTypeObject *cls;
    int has_post_init, has_quick_init;
    if (!PyArg_ParseTuple(args, "O!pp", &RecordMetaType, &cls, &has_post_init, &has_quick_init)) {
        return NULL;
    }
    const Info *info = ((RecordClass *)cls)->info;
    if (info == NULL) {
        Py_RETURN_NONE;
    }
    ((RecordClass *)cls)->has_post_init = has_post_init;
    if (has_quick_init) {
        cls->tp_init = record_init; /* does what the generated __init__ would */
    }
    if (cls->tp_new == PyBaseObject_Type.tp_new) {
        cls->tp_new = record_new; /* CPython takes it from the first base, which may be a mixin */
    }
    if (HAS_GIL && cls->tp_getattro == PyObject_GenericGetAttr) {
        cls->tp_getattro = record_getattro; /* it switches slots, which needs the GIL */
    }
    guard_conversions(cls);
    /* Before 3.13, object.__setattr__ refuses to go around a slot of our own, in any base. */
    bool is_stock =
        cls->tp_setattro == PyObject_GenericSetAttr || cls->tp_setattro == record_setattro;
    if (is_stock && info->type.field_count > 0 && !info->type.is_frozen &&
        !(info->type.holds & PK_HOLDS_FINALS)) {
        cls->tp_setattro = record_setattro;
    } else {
        for (PyTypeObject *base = cls; base != NULL; base = base->tp_base) {
            if (base->tp_setattro == record_setattro) {
                base->tp_setattro = PyObject_GenericSetAttr;
            }
        }
    }
    PyType_Modified(cls);
    Py_RETURN_NONE;
}

static PyObject *class_info(PyObject *module, PyObject *cls)
{
    Info *info = PyObject_TypeCheck(cls, &RecordMetaType) ? ((RecordClass *)cls)->info : NULL;
    return Py_NewRef(info ? (PyObject *)info : Py_None);
}

static PyObject *initialise(PyObject *module, PyObject *args)
{
    PyObject *record, *positional, *keywords;
    int own;
    return !PyArg_ParseTuple(args, "OiO!O!", &record, &own, &PyTuple_Type, &positional,
                             &PyDict_Type, &keywords) ||
                   require_record(record) < 0 ||
                   initialise_fields(record, own, positional, keywords) < 0
               ? NULL
               : Py_NewRef(Py_None);
}

static PyObject *is_view(PyObject *module, PyObject *record)
{
    return PyBool_FromLong(is_record(record) && record_is_view(record));
}

static PyMethodDef functions[] = {
    {"install", install, METH_VARARGS},       {"tune", tune, METH_VARARGS},
    {"initialise", initialise, METH_VARARGS}, {"is_view", is_view, METH_O},
    {"class_info", class_info, METH_O},       {NULL},
};

int add_record_classes(PyObject *module)
{
    RecordMetaType.tp_base = &PyType_Type;
    return PyModule_AddType(module, &RecordMetaType) < 0 ? -1
                                                         : PyModule_AddFunctions(module, functions);
}
