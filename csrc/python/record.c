/* Record objects and their classes.
 *
 * Views and free-standing records share a class but differ in size, and only those that can be
 * part of a cycle have a collector header. So a record class gives up the instance layout that
 * `type` chose for it, with any __dict__ a mixin brought, and allocates by itself. */
#include "values.h"

Spares spares;

static size_t free_standing_size(const RecordClass *cls)
{
    const pk_type *type = &cls->info->type;
    return (size_t)cls->body_offset + sizeof(PyObject *) + (size_t)type->size +
           (type->holds & PK_HOLDS_LISTS ? sizeof(pk_guard) : 0);
}

static int record_traverse(PyObject *record, visitproc visit, void *arg);

static PyTypeObject StandInType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.StandIn",
    .tp_basicsize = sizeof(PyVarObject),
    .tp_itemsize = 1,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_traverse = record_traverse,
};

/* An untracked instance of `size` bytes with a collector header, whatever size its class states.
 * The header is made for a stand-in whose size is per byte, and then given its class. */
static PyObject *new_collected_object(PyTypeObject *cls, size_t size)
{
    PyObject *object = (PyObject *)PyObject_GC_NewVar(PyVarObject, &StandInType,
                                                      (Py_ssize_t)(size - sizeof(PyVarObject)));
    if (object != NULL) {
        Py_SET_TYPE(object, (PyTypeObject *)Py_NewRef(cls));
    }
    return object;
}

static inline PyObject *allocate(PyTypeObject *cls, size_t size, bool collected)
{
    PyObject *record = collected ? new_collected_object(cls, size) : PyObject_Malloc(size);
    if (record == NULL) {
        return PyErr_NoMemory();
    }
    memset(record + 1, 0, size - sizeof(PyObject));
    return collected ? record : PyObject_Init(record, cls);
}

PyObject *record_untracked(PyTypeObject *cls)
{
    const RecordClass *record_class = (RecordClass *)cls;
    return allocate(cls, free_standing_size(record_class),
                    record_class->info->type.holds & PK_HOLDS_REFS);
}

static PyObject *record_alloc(PyTypeObject *cls, Py_ssize_t unused)
{
    PyObject *record = record_untracked(cls);
    if (record != NULL && (record_info(record)->type.holds & PK_HOLDS_REFS)) {
        PyObject_GC_Track(record);
    }
    return record;
}

PyObject *record_new_zeroed(const Info *info)
{
    return record_alloc(info->cls, 0);
}

PyObject *view_new(const Info *info, const Position *at)
{
    size_t size = (size_t)((RecordClass *)info->cls)->body_offset + sizeof(Position);
    PyObject *view = at->collected ? NULL : spare_view(info);
    if (view != NULL) {
        *record_body(view) = *at;
        Py_INCREF(at->owner);
        return view;
    }
    Py_INCREF(at->owner); /* first: a collection can move the cursor that `at` was taken from */
    if ((view = allocate(info->cls, size, at->collected)) == NULL) {
        Py_DECREF(at->owner);
        return NULL;
    }
    *record_body(view) = *at;
    if (at->collected) {
        PyObject_GC_Track(view);
    }
    return view;
}

static int record_is_gc(PyObject *record)
{
    return record_is_view(record) ? record_body(record)->collected
                                  : (record_info(record)->type.holds & PK_HOLDS_REFS) != 0;
}

static pk_span own_row(PyObject *free_standing)
{
    return pk_rows(&record_info(free_standing)->type, record_bytes(free_standing), 1);
}

static void release_contents(PyObject *record)
{
    if (record_is_view(record)) {
        Py_DECREF(*record_owner(record));
    } else if (record_info(record)->type.holds & PK_HOLDS_POINTERS) {
        pk_span row = own_row(record);
        pk_release(&row);
    }
}

static Py_NO_INLINE void dealloc_collected(PyObject *record)
{
    PyTypeObject *cls = Py_TYPE(record);
    PyObject_GC_UnTrack(record);
    Py_TRASHCAN_BEGIN(record, record_dealloc)
    release_contents(record);
    PyObject_GC_Del(record);
    Py_DECREF(cls);
    Py_TRASHCAN_END
}

void record_dealloc(PyObject *record)
{
    PyTypeObject *cls = Py_TYPE(record);
    if (record_is_gc(record)) {
        dealloc_collected(record);
        return;
    }
    if (record_is_view(record) && fits_spare(cls) && spares.count < MAX_SPARES) {
        PyObject *owner = *record_owner(record);
        spares.blocks[spares.count++] = record;
        Py_DECREF(owner);
    } else {
        release_contents(record);
        PyObject_Free(record);
    }
    Py_DECREF(cls);
}

typedef struct {
    visitproc visit;
    void *arg;
} Visitor;

static int visit_slot(void **slot, void *visitor)
{
    return ((Visitor *)visitor)->visit(*slot, ((Visitor *)visitor)->arg);
}

int traverse_values(const pk_span *span, const pk_guard *guard, visitproc visit, void *arg)
{
    /* A compiled call may be moving them. Unvisited, they count as reachable from outside. */
    return guard && (guard->state & PK_CLAIMED)
               ? 0
               : pk_visit_refs(span, visit_slot, &(Visitor){visit, arg});
}

static int clear_slot(void **slot, void *unused)
{
    Py_CLEAR(*(PyObject **)slot);
    return 0;
}

void clear_values(const pk_span *span)
{
    pk_visit_refs(span, clear_slot, NULL);
}

static int record_traverse(PyObject *record, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(record));
    if (record_is_view(record)) {
        Py_VISIT(*record_owner(record));
        return 0;
    }
    pk_span row = own_row(record);
    return traverse_values(&row, record_guard(record), visit, arg);
}

/* A view keeps its owner: any cycle through it also runs through a reference field or a dict. */
static int record_clear(PyObject *record)
{
    if (!record_is_view(record)) {
        pk_span row = own_row(record);
        clear_values(&row);
    }
    return 0;
}

static int require_record(PyObject *object)
{
    if (!is_record(object)) {
        PyErr_Format(PyExc_TypeError, "expected a packed record, not %s", Py_TYPE(object)->tp_name);
        return -1;
    }
    return 0;
}

static PyObject *record_copy_from(PyObject *record, PyObject *value)
{
    return require_record(record) < 0 || write_record(record, value) < 0 ? NULL
                                                                         : Py_NewRef(Py_None);
}

static PyObject *record_sizeof(PyObject *record, PyObject *unused)
{
    if (require_record(record) < 0) {
        return NULL;
    }
    const RecordClass *cls = (RecordClass *)Py_TYPE(record);
    int64_t size = cls->body_offset + (int64_t)sizeof(Position);
    if (!record_is_view(record)) {
        Place place;
        LOCK(record);
        size = resolve_record(record, &place) < 0
                   ? -1
                   : (int64_t)free_standing_size(cls) + pk_moved_out_bytes(&place.span);
        UNLOCK();
    }
    /* sys.getsizeof adds a collector header to every instance of the class. */
    return size < 0
               ? NULL
               : PyLong_FromLongLong(size - (record_is_gc(record) ? 0 : COLLECTOR_HEADER_SIZE));
}

static PyMethodDef record_methods[] = {
    {"copy_from", record_copy_from, METH_O,
     "copy_from($self, value, /)\n--\n\nOverwrite this record with a copy of one of its class."},
    {"__sizeof__", record_sizeof, METH_NOARGS},
    {NULL},
};

PyTypeObject RecordType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.Record",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = record_new,
    .tp_init = record_init,
    .tp_as_buffer = &byte_form_buffer,
    .tp_methods = record_methods,
};

static int class_traverse(RecordClass *cls, visitproc visit, void *arg)
{
    Py_VISIT(cls->info);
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
    cls->tp_alloc = record_alloc;
    cls->tp_dealloc = record_dealloc;
    cls->tp_free = PyObject_GC_Del;
    cls->tp_is_gc = record_is_gc;
    cls->tp_traverse = record_traverse;
    cls->tp_clear = record_clear;
    if (info->plain == NULL) {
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
    PyObject *plain, *defaults, *factories;
    if (!PyArg_ParseTuple(args, "O!O!OO!O!", &RecordMetaType, &cls, &InfoType, &info, &plain,
                          &PyDict_Type, &defaults, &PyDict_Type, &factories)) {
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
    }
    info->plain = plain == Py_None ? NULL : Py_NewRef(plain);
    info->cls = (PyTypeObject *)Py_NewRef(cls);
    cls->info = (Info *)Py_NewRef(info);
    take_over_layout((PyTypeObject *)cls, info);
    Py_RETURN_NONE;
}

/* Chooses the attribute slots. Called again whenever an attribute of the class changes. */
static PyObject *tune(PyObject *module, PyObject *args)
{
    PyTypeObject *cls;
    int has_post_init;
    if (!PyArg_ParseTuple(args, "O!p", &RecordMetaType, &cls, &has_post_init)) {
        return NULL;
    }
    const Info *info = ((RecordClass *)cls)->info;
    if (info == NULL) {
        Py_RETURN_NONE;
    }
    ((RecordClass *)cls)->has_post_init = has_post_init;
    if (cls->tp_new == PyBaseObject_Type.tp_new) {
        cls->tp_new = record_new; /* CPython takes it from the first base, which may be a mixin */
    }
    if (HAS_GIL && cls->tp_getattro == PyObject_GenericGetAttr) {
        cls->tp_getattro = record_getattro; /* it switches slots, which needs the GIL */
    }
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

static PyObject *blank(PyObject *module, PyObject *argument)
{
    Info *info = (Info *)argument;
    if (!Py_IS_TYPE(argument, &InfoType) || info->type.kind != PK_RECORD || info->cls == NULL) {
        return PyErr_Format(PyExc_TypeError, "%R is not a record class", argument);
    }
    return record_new_zeroed(info);
}

static PyObject *from_bytes(PyObject *module, PyObject *args)
{
    Info *info;
    Py_buffer data;
    if (!PyArg_ParseTuple(args, "O!y*", &InfoType, &info, &data)) {
        return NULL;
    }
    PyObject *value = NULL;
    if (data.len != info->type.size) {
        PyErr_Format(PyExc_ValueError, "%U takes %lld bytes, not %zd", info->name,
                     (long long)info->type.size, data.len);
    } else if (require_byte_form(info) == 0) {
        Field whole = bare_field(info, info->name);
        pk_span row = pk_rows(&info->type, data.buf, 1);
        value = decode_copy(&whole, &row);
    }
    PyBuffer_Release(&data);
    return value;
}

static PyObject *copy_record(PyObject *module, PyObject *record)
{
    if (require_record(record) < 0) {
        return NULL;
    }
    Field whole = bare_field(record_info(record), record_info(record)->name);
    Place place;
    PyObject *copy;
    LOCK(record_root(record));
    copy = resolve_record(record, &place) < 0 ? NULL : decode_copy(&whole, &place.span);
    UNLOCK();
    return copy;
}

static PyObject *record_to_bytes(PyObject *module, PyObject *record)
{
    if (require_record(record) < 0 || require_byte_form(record_info(record)) < 0) {
        return NULL;
    }
    const pk_type *type = &record_info(record)->type;
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)type->size);
    Place place;
    LOCK(record_root(record));
    if (bytes != NULL && resolve_record(record, &place) == 0) {
        pk_span row = pk_rows(type, PyBytes_AS_STRING(bytes), 1);
        pk_span_copy(&row, &place.span);
    } else {
        Py_CLEAR(bytes);
    }
    UNLOCK();
    return bytes;
}

static PyObject *store_field(PyObject *module, PyObject *args)
{
    PyObject *record, *name, *value;
    int force;
    if (!PyArg_ParseTuple(args, "OUOp", &record, &name, &value, &force) ||
        require_record(record) < 0) {
        return NULL;
    }
    const Field *field = field_named(record_info(record), name);
    if (field == NULL) {
        return PyErr_Format(PyExc_AttributeError, "%U has no field %R", record_info(record)->name,
                            name);
    }
    return write_field(record, field, value, force ? FORCE : COPY) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *same(PyObject *module, PyObject *args)
{
    PyObject *first, *second;
    int result = PyArg_ParseTuple(args, "OO", &first, &second) ? same_storage(first, second) : -1;
    return result < 0 ? NULL : PyBool_FromLong(result);
}

static PyObject *equal(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    if (count != 2 || !is_record(args[0]) || !is_record(args[1]) ||
        record_info(args[0]) != record_info(args[1])) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    int result = records_equal(args[0], args[1]);
    return result < 0 ? NULL : PyBool_FromLong(result);
}

static PyObject *hash(PyObject *module, PyObject *record)
{
    Py_hash_t result = require_record(record) < 0 ? -1 : record_hash(record);
    return result == -1 ? NULL : PyLong_FromSsize_t(result);
}

static PyMethodDef functions[] = {
    {"install", install, METH_VARARGS},
    {"tune", tune, METH_VARARGS},
    {"class_info", class_info, METH_O},
    {"blank", blank, METH_O},
    {"from_bytes", from_bytes, METH_VARARGS},
    {"copy_record", copy_record, METH_O},
    {"record_bytes", record_to_bytes, METH_O},
    {"store_field", store_field, METH_VARARGS},
    {"same", same, METH_VARARGS,
     "same(first, second, /)\n--\n\nWhether both name the same storage."},
    {"records_equal", AS_METHOD(equal), METH_FASTCALL},
    {"record_hash", hash, METH_O},
    {NULL},
};

int add_records(PyObject *module)
{
    RecordMetaType.tp_base = &PyType_Type;
    if (PyType_Ready(&StandInType) < 0 || PyModule_AddType(module, &RecordMetaType) < 0 ||
        PyModule_AddType(module, &RecordType) < 0) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
