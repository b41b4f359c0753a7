/* The Table type, and Map and Set under it: their life, their look-ups and their methods. */
#include "table.h"

static PyTypeObject MapType, SetType;

PyObject *table_adopt_as(PyTypeObject *cls, const Info *info, const char *row)
{
    pk_store *store = pk_store_new(&info->type, false);
    if (store == NULL || pk_vector_set_capacity(&(pk_vector){store}, 1, true) != PK_OK) {
        if (store != NULL) {
            pk_store_free(store);
        }
        return PyErr_NoMemory();
    }
    store->length = 1;
    Container *root = (Container *)container_adopt_as(&ContainerType, store, info->name);
    Container *self = root ? (Container *)cls->tp_alloc(cls, 0) : NULL;
    if (self == NULL) {
        Py_XDECREF(root);
        return NULL;
    }
    root->at.collected |= cls->tp_dictoffset != 0 || cls->tp_basicsize > TableType.tp_basicsize;
    self->role = ROLE_LIST;
    self->item = bare_field((Info *)Py_NewRef(info->element), Py_NewRef(info->name));
    self->field_info = (Info *)Py_NewRef(info);
    self->at = element_position(root, &(Run){0}, 0);
    if (row != NULL) {
        memcpy(store->columns[0], row, sizeof(pk_table));
    }
    return (PyObject *)self;
}

PyObject *table_adopt(const Info *info, const char *row)
{
    return table_adopt_as(info->cls, info, row);
}

PyObject *table_adopt_like(const Container *like, pk_table *made, pk_status status)
{
    PyObject *self = check_status(status, NULL) < 0
                         ? NULL
                         : table_adopt_as(Py_TYPE(like), like->field_info, (char *)made);
    if (self == NULL) {
        pk_span whole = pk_rows(table_type(like), (char *)made, 1);
        release_values(&whole);
    }
    return self;
}

static PyObject *table_new(PyTypeObject *cls, PyObject *args, PyObject *keywords)
{
    PyObject *found = PyObject_GetAttr((PyObject *)cls, python_names[PY_LAYOUT]), *self = NULL;
    const Info *info = found && Py_IS_TYPE(found, &InfoType) ? (Info *)found : NULL;
    bool is_map = PyType_IsSubtype(cls, &MapType);
    if (info != NULL && info->type.keys && info->element->type.field_count == 1 + is_map) {
        self = table_adopt_as(cls, info, NULL);
    } else if (found != NULL || !PyErr_ExceptionMatches(PyExc_MemoryError)) {
        PyErr_Format(PyExc_TypeError, "%s needs its types, as in %s", cls->tp_name,
                     is_map ? "HashMap[u64, Order]" : "HashSet[u64]");
    }
    Py_XDECREF(found);
    return self;
}

static void table_dealloc(Container *self)
{
    ContainerType.tp_dealloc((PyObject *)self);
}

static int table_traverse(Container *self, visitproc visit, void *arg)
{
    return ContainerType.tp_traverse((PyObject *)self, visit, arg);
}

PyObject *raise_key_error(PyObject *key)
{
    PyObject *arguments = PyTuple_Pack(1, key);
    if (arguments != NULL) {
        PyErr_SetObject(PyExc_KeyError, arguments);
    }
    Py_XDECREF(arguments);
    return NULL;
}

static Py_ssize_t table_length(Container *self)
{
    Run run;
    Py_ssize_t length;
    LOCK(self->at.root);
    length = resolve_container(self, &run) < 0 ? -1 : (Py_ssize_t)table_of(&run)->count;
    UNLOCK();
    return length;
}

int64_t find_position(Container *self, PyObject *key)
{
    Search search;
    int found;
    LOCK(self->at.root);
    found = find_object(self, key, &search);
    UNLOCK();
    return found > 0 ? search.position + 1 : found;
}

static int table_contains(Container *self, PyObject *key)
{
    int64_t found = find_position(self, key);
    return found > 0 ? 1 : (int)found;
}

static PyObject *table_subscript(Container *self, PyObject *key)
{
    Search search;
    PyObject *value = NULL;
    int found;
    LOCK(self->at.root);
    if ((found = find_object(self, key, &search)) > 0) {
        value = read_entry_value(self, &search);
    }
    UNLOCK();
    if (found != 0) {
        return value;
    }
    return Py_TYPE(self) != self->field_info->cls &&
                   PyObject_HasAttrString((PyObject *)Py_TYPE(self), "__missing__")
               ? PyObject_CallMethod((PyObject *)self, "__missing__", "(O)", key)
               : raise_key_error(key);
}

static METHOD(table_get)
{
    Search search;
    int found = find_object(self, args[0], &search);
    return found < 0 ? NULL
           : found   ? read_entry_value(self, &search)
                     : Py_NewRef(count > 1 ? args[1] : Py_None);
}

static METHOD(table_position)
{
    Search search;
    int found = find_object(self, args[0], &search);
    return found < 0 ? NULL : PyLong_FromLongLong(found ? search.position : -1);
}

static METHOD(table_owned_bytes)
{
    Run run;
    if (resolve_container(self, &run) < 0) {
        return NULL;
    }
    pk_span whole = pk_rows(table_type(self), (char *)table_of(&run), 1);
    return PyLong_FromLongLong(stands_alone(self) ? pk_moved_out_bytes(&whole) : 0);
}

static METHOD(table_stands_alone)
{
    return PyBool_FromLong(stands_alone(self));
}

static PyObject *table_iter(Container *self)
{
    return table_iterate(self, YIELD_KEYS, false);
}

static METHOD(table_reversed)
{
    return table_iterate(self, YIELD_KEYS, true);
}

static METHOD(table_values)
{
    return table_iterate(self, YIELD_VALUES, args[0] == Py_True);
}

static METHOD(table_items)
{
    return table_iterate(self, YIELD_ITEMS, args[0] == Py_True);
}

/* The function, its name, the least and most arguments, and the text that help() shows. */
#define SHARED(X)                                                                                  \
    X(table_clear, "clear", 0, 0, "", "Remove every entry, and give the memory back.")             \
    X(table_copy_from, "copy_from", 1, 1, "other, ", "Replace the contents with a copy.")          \
    X(table_reversed, "__reversed__", 0, 0, "", "")                                                \
    X(table_copy, "_copy", 0, 0, "", "")                                                           \
    X(table_head, "_head", 1, 1, "count, ", "")                                                    \
    X(table_merge, "_merge", 1, 1, "other, ", "")                                                  \
    X(table_entries, "_copy_entries", 1, 1, "cls, ", "")                                           \
    X(table_absorb, "_absorb", 1, 1, "entries, ", "")                                              \
    X(table_position, "_position", 1, 1, "key, ", "")                                              \
    X(table_stands_alone, "_stands_alone", 0, 0, "", "")                                           \
    X(table_owned_bytes, "_owned_bytes", 0, 0, "", "")

#define OF_MAPS(X)                                                                                 \
    X(table_get, "get", 1, 2, "key, default=None, ", "The value for a key, or else the default.")  \
    X(table_store, "store", 2, 2, "key, value, ", "Give a key a copy of a value.")                 \
    X(table_setdefault, "setdefault", 1, 2, "key, default=..., ",                                  \
      "The value for a key, which if absent gets a copy of `default`, or the type's defaults.")    \
    X(table_pop, "pop", 1, 2, "key, default=..., ", "Remove a key; return a copy of its value.")   \
    X(table_pop_last, "popitem", 0, 0, "", "Remove the newest key; return it and a copied value.") \
    X(table_put, "_put", 1, 2, "key, value=..., ", "")                                             \
    X(map_put_each, "_put_each", 1, 2, "keys, value=..., ", "")                                    \
    X(table_values, "_values", 1, 1, "backwards, ", "")                                            \
    X(table_items, "_items", 1, 1, "backwards, ", "")

#define table_add table_put
#define table_pop_key table_pop_last
#define OF_SETS(X)                                                                                 \
    X(table_add, "add", 1, 1, "key, ", "Add a key, unless it is there.")                           \
    X(table_discard, "discard", 1, 1, "key, ", "Remove a key if it is there.")                     \
    X(table_remove, "remove", 1, 1, "key, ", "Remove a key, or raise KeyError.")                   \
    X(set_add_all, "_add_all", 1, 1, "keys, ", "")                                                 \
    X(table_pop_key, "pop", 0, 0, "", "Remove and return the newest key.")

#define DEFINE_ENTRY(function, name, least, most, parameters, doc)                                 \
    DEFINE_LOCKED(enter_##function, function, name, least, most, parameters "/")
#define LIST_ENTRY(function, name, least, most, parameters, doc)                                   \
    {name, AS_METHOD(enter_##function), METH_FASTCALL, name "($self, " parameters "/)\n--\n\n" doc},
#define WITH_ANOTHER(function, name)                                                               \
    {name, AS_METHOD(function), METH_O, name "($self, other, /)\n--\n\n"}

SHARED(DEFINE_ENTRY)
OF_MAPS(DEFINE_ENTRY)
OF_SETS(DEFINE_ENTRY)

PyTypeObject TableType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.Table",
    .tp_basicsize = sizeof(Container),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = table_new,
    .tp_dealloc = (destructor)table_dealloc,
    .tp_traverse = (traverseproc)table_traverse,
    .tp_weaklistoffset = offsetof(Container, weak_references),
    .tp_iter = (getiterfunc)table_iter,
    .tp_as_sequence = &(PySequenceMethods){.sq_length = (lenfunc)table_length,
                                           .sq_contains = (objobjproc)table_contains},
    .tp_methods = (PyMethodDef[]){{"__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS},
                                  WITH_ANOTHER(table_equals, "_equals"),
                                  SHARED(LIST_ENTRY){NULL}},
    .tp_getset = (PyGetSetDef[]){{"__class__", get_class, (setter)refuse_container_class}, {NULL}},
};

static PyTypeObject MapType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.Map",
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_MAPPING,
    .tp_base = &TableType,
    .tp_as_mapping =
        &(PyMappingMethods){NULL, (binaryfunc)table_subscript, (objobjargproc)table_assign},
    .tp_methods = (PyMethodDef[]){WITH_ANOTHER(map_put_all, "_put_all"), OF_MAPS(LIST_ENTRY){NULL}},
};

static PyTypeObject SetType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.Set",
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_base = &TableType,
    .tp_methods = (PyMethodDef[]){WITH_ANOTHER(set_is_subset, "_is_subset"),
                                  WITH_ANOTHER(set_is_disjoint, "_is_disjoint"),
                                  WITH_ANOTHER(set_union, "_union"),
                                  WITH_ANOTHER(set_intersection, "_intersection"),
                                  WITH_ANOTHER(set_difference, "_difference"),
                                  WITH_ANOTHER(set_symmetric_difference, "_symmetric_difference"),
                                  WITH_ANOTHER(set_include, "_include"),
                                  WITH_ANOTHER(set_exclude, "_exclude"),
                                  WITH_ANOTHER(set_toggle, "_toggle"), OF_SETS(LIST_ENTRY){NULL}},
};

static int seed_hashes(void)
{
    PyObject *os = PyImport_ImportModule("os");
    PyObject *bytes = os ? PyObject_CallMethod(os, "urandom", "i", (int)sizeof(pk_seed)) : NULL;
    const char *random = bytes ? PyBytes_AsString(bytes) : NULL;
    if (random != NULL) {
        memcpy(&pk_hash_seed, random, sizeof(pk_seed));
        pk_hash_seed.factor |= UINT64_C(1) << 63 | 1;
    }
    Py_XDECREF(bytes);
    Py_XDECREF(os);
    return random ? 0 : -1;
}

int add_tables(PyObject *module)
{
    return seed_hashes() < 0 || PyType_Ready(&TableIteratorType) < 0 ||
                   PyModule_AddType(module, &TableType) < 0 ||
                   PyModule_AddType(module, &MapType) < 0
               ? -1
               : PyModule_AddType(module, &SetType);
}
