/* The Container type: its life, and its table of methods. */
#include "container.h"

static Container *container_alloc(PyTypeObject *cls, Role role, Info *element, PyObject *label)
{
    Container *self = (Container *)cls->tp_alloc(cls, 0);
    if (self != NULL) {
        self->role = role;
        self->item = bare_field((Info *)Py_NewRef(element), Py_NewRef(label));
    }
    return self;
}

/* The result is owned by the class. */
static Info *class_element(PyTypeObject *cls)
{
    PyObject *element = PyType_IsSubtype(cls, &ContainerType)
                            ? PyObject_GetAttr((PyObject *)cls, python_names[PY_ELEMENT])
                            : NULL;
    if (element == NULL || !Py_IS_TYPE(element, &InfoType)) {
        if (element != NULL || !PyErr_ExceptionMatches(PyExc_MemoryError)) {
            PyErr_Format(PyExc_TypeError, "%s needs an element type, as in %s[Point]", cls->tp_name,
                         cls->tp_name);
        }
        Py_XDECREF(element);
        return NULL;
    }
    Py_DECREF(element);
    return (Info *)element;
}

pk_store *store_for_elements(PyObject *cls, const Info *expected)
{
    Info *element = class_element(PyType_Check(cls) ? (PyTypeObject *)cls : Py_TYPE(Py_None));
    if (element != NULL && expected != NULL && element != expected) {
        PyErr_Format(PyExc_TypeError, "%R does not hold %U", cls, expected->name);
        return NULL;
    }
    PyObject *family = element ? PyObject_GetAttr(cls, python_names[PY_FAMILY]) : NULL;
    PyObject *splits = family ? PyObject_GetAttr(family, python_names[PY_SPLITS]) : NULL;
    Py_XDECREF(family);
    if (splits == NULL) {
        return NULL;
    }
    pk_store *store = pk_store_new(&element->type, splits == Py_True);
    Py_DECREF(splits);
    check_status(store ? PK_OK : PK_NO_MEMORY, NULL);
    return store;
}

PyObject *container_adopt(PyTypeObject *cls, pk_store *store)
{
    PyObject *label = PyType_GetName(cls), *self = container_adopt_as(cls, store, label);
    Py_XDECREF(label);
    return self;
}

PyObject *container_adopt_as(PyTypeObject *cls, pk_store *store, PyObject *label)
{
    Container *self = label ? container_alloc(cls, ROLE_ROOT, info_of(store->type), label) : NULL;
    if (self == NULL) {
        discard_store(store);
        return NULL;
    }
    self->store = store;
    self->at.root = (PyObject *)self;
    self->at.collected = (store->type->holds & PK_HOLDS_REFS) || cls->tp_dictoffset != 0 ||
                         cls->tp_basicsize > ContainerType.tp_basicsize;
    return (PyObject *)self;
}

/* `at->owner` is held first: a collection can move the cursor that it was taken from. */
static Container *container_within(PyTypeObject *cls, Role role, Info *element, PyObject *label,
                                   const Position *at)
{
    Py_INCREF(at->owner);
    Container *self = container_alloc(cls, role, element, label);
    if (self == NULL) {
        Py_DECREF(at->owner);
    } else {
        self->at = *at;
    }
    return self;
}

PyObject *container_for_field(const Field *field, const Position *at)
{
    Info *info = field->info;
    Role role = info->type.kind == PK_LIST ? ROLE_LIST : ROLE_FIXED;
    Container *self = container_within(info->cls, role, info->element, field->label, at);
    if (self != NULL) {
        self->field_info = (Info *)Py_NewRef(info);
    }
    return (PyObject *)self;
}

/* What `container_shared` last made, for as long as something else keeps it, and for what. That
 * container keeps the position's owner, and so the class. */
static struct {
    Container *container;
    Position record;
    PyTypeObject *cls;
    PyObject *name;
} shared;

static bool is_same_position(const Position *a, const Position *b)
{
    return a->owner == b->owner && a->anchor == b->anchor && a->index == b->index &&
           a->epoch == b->epoch && a->column == b->column && a->offset == b->offset;
}

PyObject *container_shared(PyObject *record, PyObject *name)
{
    if (!HAS_GIL || !is_record(record)) {
        return PyObject_GetAttr(record, name);
    }
    Position at = record_position(record);
    bool can_share = !at.in_variant;
    if (can_share && shared.container != NULL && Py_REFCNT(shared.container) > 0 &&
        shared.name == name && shared.cls == Py_TYPE(record) &&
        is_same_position(&at, &shared.record)) {
        return Py_NewRef(shared.container);
    }
    PyObject *made = PyObject_GetAttr(record, name);
    if (can_share && made && is_container(made) && ((Container *)made)->at.owner == at.owner) {
        shared.container = (Container *)made;
        shared.record = at;
        shared.cls = Py_TYPE(record);
        Py_XSETREF(shared.name, Py_NewRef(name));
    }
    return made;
}

PyObject *container_slice(Container *from, int64_t start, int64_t step, int64_t count)
{
    Run run;
    if (resolve_container(from, &run) < 0) {
        return NULL;
    }
    start = count > 0 ? start : 0;
    step = count > 1 ? step : 1;
    if (from->role == ROLE_SLICE) {
        start = from->start + start * from->step;
        step *= from->step;
        from = (Container *)from->at.owner;
    }
    Position at = {.owner = (PyObject *)from,
                   .root = from->at.root,
                   .epoch = run.epoch,
                   .collected = from->at.collected};
    /* Borrowed at first: an entry of the memo is never replaced. */
    PyObject *cls = Py_XNewRef(PyDict_GetItem(from->item.info->memo, (PyObject *)Py_TYPE(from)));
    cls = cls ? cls : call_method(PY_SLICE_CLASS, Py_TYPE(from), "()");
    Container *self = NULL;
    if (cls != NULL && PyType_Check(cls) && class_element((PyTypeObject *)cls) != NULL) {
        self = container_within((PyTypeObject *)cls, ROLE_SLICE, from->item.info, from->item.label,
                                &at);
    } else if (!PyErr_Occurred()) {
        PyErr_SetString(PyExc_TypeError, "_slice_class() must give a container class");
    }
    Py_XDECREF(cls);
    if (self != NULL) {
        self->start = start;
        self->step = step;
        self->count = count;
    }
    return (PyObject *)self;
}

static PyObject *container_new(PyTypeObject *cls, PyObject *args, PyObject *keywords)
{
    pk_store *store = store_for_elements((PyObject *)cls, NULL);
    return store ? container_adopt(cls, store) : NULL;
}

static PyObject *renamed_rows(Container *self, PyObject *rows, PyObject *rename)
{
    return rename ? imported_rows(&self->item, rows, false, rename) : Py_NewRef(rows);
}

static int container_init(Container *self, PyObject *args, PyObject *keywords)
{
    PyObject *rows = NULL, *rename = NULL, *done = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O$O", (char *[]){"", "rename", NULL}, &rows,
                                     &rename)) {
        return -1;
    }
    if (rows == NULL) {
        return 0;
    }
    if ((rows = renamed_rows(self, rows, rename)) == NULL) {
        return -1;
    }
    LOCK(self->at.root);
    done = self->store && self->store->length == 0 ? container_extend(self, &rows, 1)
                                                   : container_copy_from(self, &rows, 1);
    UNLOCK();
    Py_DECREF(rows);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

static PyObject *enter_extend(Container *self, PyObject *const *args, Py_ssize_t count,
                              PyObject *names)
{
    Py_ssize_t named = names ? PyTuple_GET_SIZE(names) : 0;
    if (count != 1 || named > 1 ||
        (named && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, 0), "rename") != 0)) {
        return PyErr_Format(PyExc_TypeError, "extend(rows, *, rename=None) got %zd arguments%s",
                            count, named ? " and other keywords" : "");
    }
    PyObject *rows = renamed_rows(self, args[0], named ? args[1] : NULL), *done;
    if (rows == NULL) {
        return NULL;
    }
    LOCK(self->at.root);
    done = container_extend(self, &rows, 1);
    UNLOCK();
    Py_DECREF(rows);
    return done;
}

static int container_traverse(Container *self, visitproc visit, void *arg)
{
    Py_VISIT(self->item.info);
    Py_VISIT(self->field_info);
    Py_VISIT(self->at.owner);
    if (self->store == NULL) {
        Py_VISIT(self->backing);
        return 0;
    }
    /* An export may outlive the root, and needs whatever lends the memory to stay whole. */
    if (!has_holds((PyObject *)self)) {
        Py_VISIT(self->backing);
        if (self->buffer_count == 1 && has_attributes(self->buffers->obj)) {
            Py_VISIT(self->buffers->obj);
        }
    }
    pk_span values = pk_store_span(self->store);
    return traverse_values(&values, visit, arg);
}

static int container_tp_clear(Container *self)
{
    if (self->store != NULL) {
        LOCK(self);
        pk_span values = pk_store_span(self->store);
        clear_values(&values, &self->store->guard);
        UNLOCK();
    }
    return 0;
}

void free_container(Container *self)
{
    if (self->store != NULL) {
        discard_store(self->store);
    }
    release_buffers(self);
    Py_XDECREF(self->backing);
    Py_XDECREF(self->at.owner);
    Py_XDECREF(self->field_info);
    Py_XDECREF(self->item.info);
    Py_XDECREF(self->item.label);
    Py_TYPE(self)->tp_free(self);
}

static void container_dealloc(Container *self)
{
    PyObject_GC_UnTrack(self);
    if (self == shared.container) {
        shared.container = NULL;
    }
    if (self->weak_references != NULL) {
        PyObject_ClearWeakRefs((PyObject *)self);
    }
    if (self->store != NULL && has_holds((PyObject *)self)) {
        pk_span values = pk_store_span(self->store);
        leave_husk((PyObject *)self, &values, &self->store->guard);
    } else {
        free_container(self);
    }
}

static METHOD(container_reversed)
{
    return container_iterate(self, true);
}

static PyObject *container_iter(Container *self)
{
    return container_iterate(self, false);
}

typedef enum { NBYTES, CAPACITY, IS_READONLY } Measure;

static PyObject *get_measure(Container *self, void *which)
{
    Run run;
    PyObject *result = NULL;
    LOCK(self->at.root);
    if (resolve_container(self, &run) == 0) {
        const pk_span *span = &run.place.span;
        int64_t size = 0;
        int32_t count;
        for (const pk_part *parts = pk_span_parts(span, &count); count > 0; count--) {
            size += parts[count - 1].size;
        }
        bool grows = run.vector.store || run.vector.list;
        switch ((Measure)(uintptr_t)which) {
        case NBYTES:
            result = PyLong_FromLongLong(size * span->length + pk_moved_out_bytes(span));
            break;
        case CAPACITY:
            result = PyLong_FromLongLong(grows ? pk_vector_capacity(&run.vector) : span->length);
            break;
        case IS_READONLY:
            result = PyBool_FromLong(run.place.readonly);
        }
    }
    UNLOCK();
    return result;
}

static PyObject *get_role(Container *self, void *unused)
{
    return PyUnicode_FromString((const char *[]){"root", "fixed", "list", "slice"}[self->role]);
}

static PyObject *get_window(Container *self, void *unused)
{
    return self->role != ROLE_SLICE
               ? PyErr_Format(PyExc_AttributeError, "only a slice has a window")
               : Py_BuildValue("OLLL", self->at.owner, (long long)self->start,
                               (long long)self->step, (long long)self->count);
}

int refuse_container_class(Container *self, PyObject *cls, void *unused)
{
    PyErr_Format(AssignmentError, "the class of %U states its layout, so it cannot be reassigned",
                 self->item.label);
    return -1;
}

static PyGetSetDef container_getset[] = {
    {"__class__", get_class, (setter)refuse_container_class},
    {"nbytes", (getter)get_measure, NULL,
     "Bytes that the elements take, with the lists and text that have moved out.", (void *)NBYTES},
    {"capacity", (getter)get_measure, NULL, "Elements that fit without reallocating.",
     (void *)CAPACITY},
    {"_readonly", (getter)get_measure, .closure = (void *)IS_READONLY},
    {"_role", (getter)get_role},
    {"_window", (getter)get_window},
    {NULL},
};

static PyMemberDef container_members[] = {
    {"_info", T_OBJECT, offsetof(Container, item.info), READONLY},
    {"_backing", T_OBJECT, offsetof(Container, backing), 0},
    {NULL},
};

/* Name, the least and most arguments, and the text that help() shows. */
#define METHODS(X)                                                                                 \
    X(append, "append", 1, 1, "value", "Copy a value to the end.")                                 \
    X(insert, "insert", 2, 2, "index, value", "Copy a value in before `index`.")                   \
    X(reserve, "reserve", 1, 1, "capacity", "Make room for this many elements in all.")            \
    X(resize, "resize", 1, 1, "length", "Cut to this length, or fill up to it with zeros.")        \
    X(pop, "pop", 0, 1, "index=-1", "Remove an element and return a copy of it.")                  \
    X(swap_remove, "swap_remove", 1, 1, "index", "Remove an element; the last takes its place.")   \
    X(swap, "swap", 2, 2, "first, second", "Exchange two elements.")                               \
    X(store, "store", 2, 2, "index, value", "Overwrite an element with a copy of a value.")        \
    X(copy_from, "copy_from", 1, 1, "other", "Replace the contents with a copy of `other`.")       \
    X(cursor, "cursor", 0, 1, "index=0",                                                           \
      "A view of a position, which outlives removals. `seek` moves it.")                           \
    X(seek, "seek", 2, 2, "cursor, index",                                                         \
      "Point a view from `cursor` at `index`, allocating nothing.")                                \
    X(heappush, "heappush", 1, 1, "row",                                                           \
      "Copy a value into a heap, as heapq.heappush would put it.")                                 \
    X(count, "_count", 1, 1, "value", "")                                                          \
    X(order_records, "_order_records", 1, 1, "reverse", "")                                        \
    X(find, "_find", 3, 3, "value, start, stop", "")                                               \
    X(bisect, "_bisect", 3, 3, "value, name, after_equals", "")                                    \
    X(store_plain, "_store_plain", 2, 2, "name, values", "")                                       \
    X(equals, "_equals", 1, 1, "other", "")                                                        \
    X(take, "_take", 2, 2, "cls, indices", "")                                                     \
    X(filter, "_filter", 3, 3, "cls, mask, stamp", "")                                             \
    X(keep, "_keep", 2, 2, "mask, stamp", "")                                                      \
    X(permute, "_permute", 2, 2, "order, stamp", "")                                               \
    X(identity, "_identity", 0, 1, "seed=None", "")                                                \
    X(order_by, "_order_by", 4, 5, "order, offset, field, reverse, tag=None", "")                  \
    X(region, "_region", 3, 4, "offset, size, writable, format=None", "")                          \
    X(values, "_values", 2, 2, "offset, field", "")                                                \
    X(set_values, "_set_values", 4, 4, "offset, field, label, values", "")                         \
    X(strings, "_strings", 2, 2, "offset, field", "")                                              \
    X(fill_strings, "_fill_strings", 4, 4, "offset, field, offsets, data", "")                     \
    X(mark_strings, "_mark_strings", 3, 3, "offset, field, stored", "")                            \
    X(is_ascii, "_is_ascii", 2, 2, "offset, field", "")                                            \
    X(trade, "_trade", 2, 2, "offset, values", "")                                                 \
    X(flatten, "_flatten", 2, 2, "offset, cls", "")                                                \
    X(unflatten, "_unflatten", 3, 3, "offset, lengths, elements", "")

#define BARE_METHODS(X)                                                                            \
    X(shrink_to_fit, "shrink_to_fit", 0, 0, "", "Give spare capacity back, in lists too.")         \
    X(compact, "compact", 0, 0, "",                                                                \
      "Put the lists that have outgrown their records back to back, in order.")                    \
    X(clear, "clear", 0, 0, "", "Remove every element. The capacity stays.")                       \
    X(reverse, "reverse", 0, 0, "", "Reverse the order in place.")                                 \
    X(heappop, "heappop", 0, 0, "", "Remove the least element of a heap and return a copy of it.") \
    X(heapify, "heapify", 0, 0, "", "Reorder into a heap, as heapq.heapify would.")                \
    X(reversed, "__reversed__", 0, 0, "", "")                                                      \
    X(row_bytes, "_row_bytes", 0, 0, "", "")                                                       \
    X(stamp, "_stamp", 0, 0, "", "")                                                               \
    X(close, "_close", 0, 0, "", "")

#define DEFINE_ENTRY(function, name, least, most, parameters, doc)                                 \
    DEFINE_LOCKED(enter_##function, container_##function, name, least, most, parameters)
#define LIST_ENTRY(function, name, least, most, parameters, doc)                                   \
    {name, AS_METHOD(enter_##function), METH_FASTCALL,                                             \
     name "($self, " parameters ", /)\n--\n\n" doc},
#define LIST_BARE_ENTRY(function, name, least, most, parameters, doc)                              \
    {name, AS_METHOD(enter_##function), METH_FASTCALL, name "($self, /)\n--\n\n" doc},

METHODS(DEFINE_ENTRY)
BARE_METHODS(DEFINE_ENTRY)

static PyMethodDef container_methods[] = {
    {"emplace", AS_METHOD(container_emplace), METH_VARARGS | METH_KEYWORDS,
     "emplace($self, /, *args, **kwargs)\n--\n\nConstruct a record at the end; return its view."},
    {"extend", AS_METHOD(enter_extend), METH_FASTCALL | METH_KEYWORDS,
     "extend($self, rows, /, *, rename=None)\n--\n\n"
     "Copy every record, tuple or dict, or every row of a table, to the end, or none."},
    {"load", AS_METHOD(container_load), METH_FASTCALL | METH_KEYWORDS,
     "load($self, index, /, into=None)\n--\n\nCopy an element out, as a new record or into one."},
    {"__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS},
    {"_over", AS_METHOD(container_over), METH_VARARGS | METH_CLASS},
    METHODS(LIST_ENTRY) BARE_METHODS(LIST_BARE_ENTRY){NULL},
};

PyTypeObject ContainerType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.Container",
    .tp_basicsize = sizeof(Container),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_SEQUENCE,
    .tp_new = container_new,
    .tp_init = (initproc)container_init,
    .tp_dealloc = (destructor)container_dealloc,
    .tp_traverse = (traverseproc)container_traverse,
    .tp_clear = (inquiry)container_tp_clear,
    .tp_weaklistoffset = offsetof(Container, weak_references),
    .tp_richcompare = (richcmpfunc)container_richcompare,
    .tp_iter = (getiterfunc)container_iter,
    .tp_as_sequence = &(PySequenceMethods){.sq_length = (lenfunc)container_length,
                                           .sq_item = (ssizeargfunc)sequence_item,
                                           .sq_contains = (objobjproc)container_contains},
    .tp_as_mapping = &(PyMappingMethods){(lenfunc)container_length, (binaryfunc)container_subscript,
                                         (objobjargproc)container_assign},
    .tp_methods = container_methods,
    .tp_getset = container_getset,
    .tp_members = container_members,
};

int add_containers(PyObject *module)
{
    static PyMethodDef functions[] = {{"discard_pages", discard_pages, METH_O}, {NULL}};
    return PyType_Ready(&IteratorType) < 0 || PyModule_AddFunctions(module, functions) < 0 ||
                   add_parts(module) < 0
               ? -1
               : PyModule_AddType(module, &ContainerType);
}
