/* The life of a record object.
 *
 * Views and free-standing records share a class but differ in size, and only those that can be
 * part of a cycle have a collector header. So a record class gives up the instance layout that
 * `type` chose for it, with any __dict__ a mixin brought, and allocates by itself. */
#include "python/values.h"

Spares spares;

static size_t end_of_body(const RecordClass *cls, const pk_type *type)
{
    return (size_t)cls->body_offset + sizeof(PyObject *) +
           (needs_guard(type) ? (size_t)guard_offset(type) + sizeof(pk_guard) : (size_t)type->size);
}

static size_t free_standing_size(const RecordClass *cls)
{
    return cls->holds_offset ? (size_t)cls->holds_offset + sizeof(int64_t)
                             : end_of_body(cls, &cls->info->type);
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

static inline PyObject *new_uncollected_object(size_t size)
{
    char *block = PyObject_Malloc(HEADROOM + size);
    return block ? (PyObject *)(block + HEADROOM) : NULL;
}

size_t record_words(const RecordClass *cls)
{
    return (free_standing_size(cls) + sizeof(void *) - 1) / sizeof(void *);
}

static inline PyObject *allocate(PyTypeObject *cls, size_t size, bool collected)
{
    PyObject *record = collected ? new_collected_object(cls, size) : new_uncollected_object(size);
    if (record == NULL) {
        return PyErr_NoMemory();
    }
    memset(record + 1, 0, size - sizeof(PyObject));
    return collected ? record : PyObject_Init(record, cls);
}

PyObject *record_untracked(PyTypeObject *cls)
{
    bool collected = ((RecordClass *)cls)->info->type.holds & PK_HOLDS_REFS;
    return allocate(cls, record_words((RecordClass *)cls) * sizeof(void *), collected);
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

/* A linked record has nothing but references to let go of, and needs no general walk. */
static inline bool has_only_references(const pk_type *type)
{
    return (type->holds & PK_HOLDS_POINTERS) == PK_HOLDS_REFS;
}

static inline PyObject *reference_at(PyObject *record, const pk_spot *spot)
{
    bool is_one = spot->type != NULL && spot->type->kind == PK_REF;
    return is_one ? *(PyObject **)(record_bytes(record) + spot->part.offset) : NULL;
}

static void release_contents(PyObject *record)
{
    const pk_type *type = &record_info(record)->type;
    if (record_is_view(record)) {
        Py_DECREF(*record_owner(record));
    } else if (has_only_references(type)) {
        for (int32_t i = 0; i < type->spot_count; i++) {
            Py_XDECREF(reference_at(record, &type->spots[i]));
        }
    } else if (record_info(record)->type.holds & PK_HOLDS_POINTERS) {
        pk_span row = own_row(record);
        release_values(&row);
    }
}

void free_collected_record(PyObject *record)
{
    release_contents(record);
    PyObject_GC_Del(record);
}

static inline void dealloc_untracked(PyObject *record)
{
    PyTypeObject *cls = Py_TYPE(record);
    if (((RecordClass *)cls)->holds_offset && !record_is_view(record) && has_holds(record)) {
        pk_span row = own_row(record);
        leave_husk(record, &row, record_guard(record));
    } else {
        free_collected_record(record);
    }
    Py_DECREF(cls);
}

/* Python's guard against deep nesting costs as much as the rest, so the first levels go without. */
static Py_NO_INLINE void dealloc_collected(PyObject *record)
{
    static int unguarded_depth; /* of all threads together, under the GIL */
    PyObject_GC_UnTrack(record);
    if (HAS_GIL && unguarded_depth < 8) {
        unguarded_depth++;
        dealloc_untracked(record);
        unguarded_depth--;
        return;
    }
    Py_TRASHCAN_BEGIN(record, record_dealloc)
    dealloc_untracked(record);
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
        PyObject_Free((char *)record - HEADROOM);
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

int traverse_values(const pk_span *span, visitproc visit, void *arg)
{
    return pk_visit_refs(span, visit_slot, &(Visitor){visit, arg});
}

static int clear_slot(void **slot, void *unused)
{
    Py_CLEAR(*(PyObject **)slot);
    return 0;
}

/* Closed meanwhile: a finalizer may have made a weak reference that still leads to the root. */
void clear_values(const pk_span *span, pk_guard *guard)
{
    pk_guard unguarded = {0};
    guard = guard ? guard : &unguarded;
    uint64_t opened = ~guard->state & PK_CLOSED;
    guard->state |= opened;
    pk_visit_refs(span, clear_slot, NULL);
    guard->state &= ~opened;
}

static int record_traverse(PyObject *record, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(record));
    if (record_is_view(record)) {
        Py_VISIT(*record_owner(record));
        return 0;
    }
    const pk_type *type = &record_info(record)->type;
    if (has_only_references(type)) {
        for (int32_t i = 0; i < type->spot_count; i++) {
            Py_VISIT(reference_at(record, &type->spots[i]));
        }
        return 0;
    }
    pk_span row = own_row(record);
    return traverse_values(&row, visit, arg);
}

/* A view keeps its owner: any cycle through it also runs through a reference field or a dict. */
static int record_clear(PyObject *record)
{
    if (!record_is_view(record)) {
        pk_span row = own_row(record);
        LOCK(record);
        clear_values(&row, record_guard(record));
        UNLOCK();
    }
    return 0;
}

int require_record(PyObject *object)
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
    int absent = record_is_gc(record) ? 0 : COLLECTOR_HEADER_SIZE - HEADROOM;
    return size < 0 ? NULL : PyLong_FromLongLong(size - absent);
}

/* An operation under way borrows the class's information, and a view's class would not stick. */
static int refuse_class(PyObject *record, PyObject *cls, void *unused)
{
    PyErr_Format(AssignmentError, "the class of %s states its layout, so it cannot be reassigned",
                 Py_TYPE(record)->tp_name);
    return -1;
}

static PyGetSetDef record_getset[] = {
    {"__class__", get_class, refuse_class},
    {NULL},
};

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
    .tp_getset = record_getset,
};

/* Whether a record has both a reference and a part whose memory can be exported. */
static bool can_keep_its_export(const pk_type *type)
{
    bool has_part = false;
    for (int32_t i = 0; i < type->field_count; i++) {
        has_part |= pk_has_views(type->fields[i].type);
    }
    return has_part && (type->holds & PK_HOLDS_REFS);
}

void give_record_slots(PyTypeObject *cls, const Info *info)
{
    RecordClass *record_class = (RecordClass *)cls;
    int64_t end = pk_round_up((int64_t)end_of_body(record_class, &info->type), sizeof(int64_t));
    record_class->holds_offset = can_keep_its_export(&info->type) ? (Py_ssize_t)end : 0;
    cls->tp_alloc = record_alloc;
    cls->tp_dealloc = record_dealloc;
    cls->tp_free = PyObject_GC_Del;
    cls->tp_is_gc = record_is_gc;
    cls->tp_traverse = record_traverse;
    cls->tp_clear = record_clear;
}

int add_records(PyObject *module)
{
    return PyType_Ready(&StandInType) < 0 ? -1 : PyModule_AddType(module, &RecordType);
}
