/* The Pool type. packed/_containers/pools.py adds what only reads the rows. */
#include "pools.h"
#include "python/container/resize.h"

static int check_adopted(const Pool *self)
{
    if (self->rows == NULL) {
        PyErr_Format(PyExc_ValueError, "this %s is still being unpickled", Py_TYPE(self)->tp_name);
        return -1;
    }
    return 0;
}

/* A cycle in a pickle can hand a pool its rows before they are filled. */
static int check_matched(const Pool *self)
{
    if (self->rows->store->length != self->index.length) {
        PyErr_Format(PyExc_ValueError, "%U is damaged, or is still being unpickled",
                     self->rows->item.label);
        return -1;
    }
    return 0;
}

static int open_for_change(Pool *self, Run *run, pk_change change)
{
    return resolve_for_change(self->rows, run, change, true) < 0 ? -1 : check_matched(self);
}

/* None is absent, as is the zero that a field stores for it. */
static int parse_handle(const Pool *self, PyObject *key, uint64_t *handle)
{
    bool is_handle = Py_IS_TYPE(key, &HandleType);
    *handle = is_handle ? ((Handle *)key)->bits : 0;
    if (!is_handle && key != Py_None) {
        PyErr_Format(PyExc_TypeError, "%U finds a record by its Handle, not by %s",
                     self->rows->item.label, Py_TYPE(key)->tp_name);
        return -1;
    }
    return 0;
}

static int refuse_absent(uint64_t handle)
{
    PyObject *error = handle ? PyObject_CallFunction(PyExc_KeyError, "N", handle_new(handle))
                             : PyObject_CallOneArg(PyExc_KeyError, Py_None);
    if (error != NULL) {
        PyErr_SetObject(PyExc_KeyError, error);
        Py_DECREF(error);
    }
    return -1;
}

static int make_room(Pool *self, Run *run, int64_t extra)
{
    return open_for_change(self, run, PK_REALLOCATE) < 0 ||
                   check_status(pk_vector_make_room(&run->vector, extra), NULL) < 0
               ? -1
               : check_status(pk_slots_make_room(&self->index, extra), NULL);
}

/* There is room for them. */
static void copy_to_end(const Run *run, const pk_span *values)
{
    pk_span span = pk_vector_span(&run->vector);
    pk_span gap = pk_subspan(span, span.length, 1, values->length);
    pk_span_copy(&gap, values);
    pk_vector_set_length(&run->vector, span.length + values->length);
}

uint64_t pool_move_in(Pool *self, const pk_span *value)
{
    Run run;
    if (make_room(self, &run, 1) < 0) {
        return 0;
    }
    copy_to_end(&run, value);
    return pk_slots_add(&self->index);
}

static void close_gap(const Run *run, int64_t position, void *pool)
{
    fill_with_last(run, position);
    pk_slots_swap_remove(&((Pool *)pool)->index, position);
}

static int remove_at(Pool *self, const Run *run, int64_t position)
{
    pk_span doomed = pk_subspan(run->place.span, position, 1, 1);
    Staged removed;
    int result = set_aside(&removed, &doomed);
    if (result == 0) {
        close_gap(run, position, self);
    }
    staged_close(&removed);
    return result;
}

int pool_remove(Pool *self, uint64_t handle)
{
    Run run;
    int64_t position = pk_slots_find(&self->index, handle);
    return position < 0                                    ? refuse_absent(handle)
           : open_for_change(self, &run, PK_REARRANGE) < 0 ? -1
                                                           : remove_at(self, &run, position);
}

/* Every method takes these, and runs with the rows locked. */
#define POOL_METHOD(name) static PyObject *name(Pool *self, PyObject *const *args, Py_ssize_t count)

static PyObject *absent(uint64_t handle, PyObject *fallback)
{
    if (fallback == NULL) {
        refuse_absent(handle);
    }
    return Py_XNewRef(fallback);
}

/* Without a `fallback`, an absent handle raises. */
static PyObject *look_up(Pool *self, PyObject *key, PyObject *fallback)
{
    uint64_t handle;
    if (parse_handle(self, key, &handle) < 0) {
        return NULL;
    }
    int64_t position = pk_slots_find(&self->index, handle);
    return position < 0 ? absent(handle, fallback) : container_item(self->rows, position);
}

POOL_METHOD(pool_get)
{
    return look_up(self, args[0], count > 1 ? args[1] : Py_None);
}

/* The handle is made first, since making it can fail. */
POOL_METHOD(pool_add)
{
    const Field *item = &self->rows->item;
    Staged staged;
    Handle *handle = NULL;
    if (staged_open(&staged, item->at.type, 1) == 0 &&
        encode_value(item, args[0], staged.span.rows, AS_DATA) == 0 &&
        (handle = (Handle *)handle_new(0)) != NULL) {
        if ((handle->bits = pool_move_in(self, &staged.span)) == 0) {
            Py_CLEAR(handle);
        } else {
            staged_disown(&staged);
        }
    }
    staged_close(&staged);
    return (PyObject *)handle;
}

/* A new container of class `cls`, with room for `count` handles. Making it may run Python code. */
static Container *new_handles(PyObject *cls, int64_t count)
{
    pk_store *store = store_for_elements(cls, NULL);
    Container *handles = store ? (Container *)container_adopt((PyTypeObject *)cls, store) : NULL;
    if (handles != NULL && (store->type->kind != PK_UINT || store->type->size != 8)) {
        PyErr_Format(PyExc_TypeError, "%R does not hold handles", cls);
        Py_CLEAR(handles);
    }
    if (handles != NULL && count > 0 &&
        check_status(pk_vector_set_capacity(&(pk_vector){store}, count, false), NULL) < 0) {
        Py_CLEAR(handles);
    }
    return handles;
}

static void put_handle(Container *handles, uint64_t handle)
{
    pk_store *store = handles->store;
    memcpy(store->columns[0] + store->length++ * sizeof handle, &handle, sizeof handle);
}

/* Takes the rows, and the class to give their handles in or None. */
POOL_METHOD(pool_extend)
{
    Run run;
    pk_store *own = self->rows->store,
             *items = encode_items(&self->rows->item, args[0], own->split);
    if (items == NULL) {
        return NULL;
    }
    pk_span values = pk_store_span(items);
    PyObject *handles =
        args[1] == Py_None ? Py_NewRef(Py_None) : (PyObject *)new_handles(args[1], values.length);
    if (handles != NULL && values.length > 0) {
        bool trades = own->capacity == 0;
        if (trades ? open_for_change(self, &run, PK_REALLOCATE) < 0 ||
                         check_status(pk_slots_make_room(&self->index, values.length), NULL) < 0
                   : make_room(self, &run, values.length) < 0) {
            Py_CLEAR(handles);
        } else if (trades) {
            pk_store_trade(own, items);
        } else {
            copy_to_end(&run, &values);
            items->length = 0;
        }
    }
    for (int64_t i = 0; handles != NULL && i < values.length; i++) {
        uint64_t handle = pk_slots_add(&self->index);
        if (handles != Py_None) {
            put_handle((Container *)handles, handle);
        }
    }
    discard_store(items);
    return handles;
}

POOL_METHOD(pool_handles)
{
    Container *handles = new_handles(args[0], 0);
    if (handles != NULL &&
        check_status(pk_vector_make_room(&(pk_vector){handles->store}, self->index.length), NULL) <
            0) {
        Py_CLEAR(handles);
    }
    for (int64_t i = 0; handles != NULL && i < self->index.length; i++) {
        put_handle(handles, pk_slots_handle(&self->index, i));
    }
    return (PyObject *)handles;
}

/* Yields each handle with its record. */
typedef struct {
    Iterator records;
    Pool *pool;
} ItemIterator;

static PyObject *next_item(ItemIterator *iterator)
{
    Pool *self = iterator->pool;
    PyObject *handle = NULL, *record = NULL;
    LOCK(self->rows);
    if (check_matched(self) == 0) {
        /* The handle is read first, as making the record can run code that moves it. */
        int64_t position = iterator->records.next;
        uint64_t bits = (uint64_t)position < (uint64_t)self->index.length
                            ? pk_slots_handle(&self->index, position)
                            : 0;
        record = advance_iterator(&iterator->records);
        handle = record ? handle_new(bits) : NULL;
    }
    UNLOCK();
    return new_pair(handle, record);
}

static int traverse_items(ItemIterator *iterator, visitproc visit, void *arg)
{
    Py_VISIT(iterator->pool);
    return IteratorType.tp_traverse((PyObject *)iterator, visit, arg);
}

static void free_items(ItemIterator *iterator)
{
    Pool *pool = iterator->pool;
    IteratorType.tp_dealloc((PyObject *)iterator);
    Py_XDECREF(pool);
}

static PyTypeObject ItemIteratorType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.PoolIterator",
    .tp_basicsize = sizeof(ItemIterator),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = (destructor)free_items,
    .tp_traverse = (traverseproc)traverse_items,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = (iternextfunc)next_item,
};

POOL_METHOD(pool_items)
{
    ItemIterator *iterator = (ItemIterator *)new_iterator(&ItemIteratorType, self->rows, false);
    if (iterator != NULL) {
        iterator->pool = (Pool *)Py_NewRef(self);
    }
    return (PyObject *)iterator;
}

POOL_METHOD(pool_pop)
{
    Run run;
    uint64_t handle;
    if (parse_handle(self, args[0], &handle) < 0) {
        return NULL;
    }
    int64_t position = pk_slots_find(&self->index, handle);
    if (position < 0) {
        return absent(handle, count > 1 ? args[1] : NULL);
    }
    return open_for_change(self, &run, PK_REARRANGE) < 0
               ? NULL
               : pop_element(self->rows, &run, position, close_gap, self);
}

POOL_METHOD(pool_load)
{
    Run run;
    uint64_t handle;
    if (parse_handle(self, args[0], &handle) < 0 || check_matched(self) < 0 ||
        resolve_container(self->rows, &run) < 0) {
        return NULL;
    }
    int64_t position = pk_slots_find(&self->index, handle);
    if (position < 0) {
        return absent(handle, NULL);
    }
    pk_span span = pk_subspan(run.place.span, position, 1, 1);
    return decode_copy(&self->rows->item, &span);
}

static int commit_record(Pool *self, uint64_t handle, Staged *staged)
{
    Run run;
    int64_t position = pk_slots_find(&self->index, handle);
    if (position < 0) {
        return refuse_absent(handle);
    }
    if (check_matched(self) < 0 || resolve_container(self->rows, &run) < 0) {
        return -1;
    }
    run.place.span = pk_subspan(run.place.span, position, 1, 1);
    if (check_overwrite(&run.place, staged, self->rows->item.label, true) < 0) {
        return -1;
    }
    pk_exchange(&run.place.span, &staged->span);
    return 0;
}

/* Convert first: __index__ may move the record. */
static int overwrite(Pool *self, PyObject *key, PyObject *value)
{
    const Field *item = &self->rows->item;
    Staged staged;
    uint64_t handle;
    int result = staged_open(&staged, item->at.type, 1) < 0 ||
                         parse_handle(self, key, &handle) < 0 ||
                         encode_value(item, value, staged.span.rows, EXACT) < 0
                     ? -1
                     : commit_record(self, handle, &staged);
    staged_close(&staged);
    return result;
}

POOL_METHOD(pool_store)
{
    return none_unless(overwrite(self, args[0], args[1]));
}

static int assign(Pool *self, PyObject *key, PyObject *value)
{
    uint64_t handle;
    if (value == NULL) {
        return parse_handle(self, key, &handle) < 0 ? -1 : pool_remove(self, handle);
    }
    if (!needs_explicit_copy(self->rows->item.at.type, value)) {
        return overwrite(self, key, value);
    }
    PyObject *current = look_up(self, key, NULL);
    int same = current ? same_storage(current, value) : -1; /* as it is after `+=` */
    Py_XDECREF(current);
    if (same == 0) {
        PyErr_Format(AssignmentError,
                     "%U stores its records inline and cannot keep a reference: use "
                     "store(handle, value) to copy one in",
                     self->rows->item.label);
    }
    return same > 0 ? 0 : -1;
}

POOL_METHOD(pool_clear)
{
    Run run;
    Staged removed;
    if (open_for_change(self, &run, PK_REARRANGE) < 0) {
        return NULL;
    }
    int result = discard_or_set_aside(&removed, &run.place.span);
    if (result == 0 && run.place.span.length > 0) {
        pk_vector_set_length(&run.vector, 0);
        pk_vector_disturb(&run.vector, 0);
        pk_slots_keep(&self->index, NULL);
    }
    staged_close(&removed);
    return none_unless(result);
}

/* A private copy of a buffer with an item for each record, if the pool is still as `stamp` says. */
static void *open_with_buffer(Pool *self, Run *run, PyObject *buffer, int64_t size, PyObject *stamp)
{
    int64_t length;
    void *copy = copy_buffer(buffer, size, &length);
    if (copy != NULL &&
        (open_for_change(self, run, PK_REARRANGE) < 0 || check_stamp(self->rows, run, stamp) < 0 ||
         check_count(self->rows, run, length) < 0)) {
        pk_host.free(copy);
        return NULL;
    }
    return copy;
}

POOL_METHOD(pool_keep)
{
    Run run;
    Staged removed;
    uint8_t *mask = open_with_buffer(self, &run, args[0], 1, args[1]);
    if (mask == NULL) {
        return NULL;
    }
    int result = keep_masked(&run, mask, &removed);
    if (result == 0) {
        pk_slots_keep(&self->index, mask);
    }
    pk_host.free(mask);
    staged_close(&removed);
    return none_unless(result);
}

/* Orders come from the Python layer, which makes each a permutation. */
POOL_METHOD(pool_permute)
{
    Run run;
    int64_t *order = open_with_buffer(self, &run, args[0], sizeof(int64_t), args[1]);
    int result = order ? 0 : -1;
    for (int64_t i = 0; result == 0 && i < self->index.length; i++) {
        result = (order[i] = checked_index(self->rows, order[i], self->index.length)) < 0 ? -1 : 0;
    }
    if (result == 0 && (result = apply_order(&run, order)) == 0) {
        pk_slots_permute(&self->index, order);
    }
    pk_host.free(order);
    return none_unless(result);
}

POOL_METHOD(pool_reserve)
{
    Run run;
    int64_t capacity;
    PyObject *number = parse_index(args[0], &capacity) < 0 ? NULL : PyLong_FromLongLong(capacity);
    PyObject *done = number ? container_reserve(self->rows, &number, 1) : NULL;
    Py_XDECREF(number);
    int64_t extra = done ? Py_MAX(0, capacity - self->index.length) : 0;
    if (done != NULL && (open_for_change(self, &run, PK_REARRANGE) < 0 ||
                         check_status(pk_slots_make_room(&self->index, extra), NULL) < 0)) {
        Py_CLEAR(done);
    }
    return done;
}

POOL_METHOD(pool_shrink_to_fit)
{
    PyObject *done = container_shrink_to_fit(self->rows, NULL, 0);
    if (done != NULL) {
        pk_slots_shrink(&self->index);
    }
    return done;
}

/* Those in use, and those allocated. */
POOL_METHOD(pool_index_bytes)
{
    const pk_slots *index = &self->index;
    long long slot = sizeof *index->slots, owner = sizeof *index->owners;
    return Py_BuildValue("LL", index->slot_count * slot + index->length * owner,
                         index->slot_capacity * slot + index->capacity * owner);
}

/* The key, and the bytes of the handles and of the vacancies, as _adopt takes them. */
POOL_METHOD(pool_slots)
{
    const pk_slots *index = &self->index;
    PyObject *handles = new_int64_array(index->length);
    PyObject *vacancies = handles ? new_int64_array(index->slot_count - index->length) : NULL;
    PyObject *slots = NULL;
    if (vacancies != NULL) {
        for (int64_t i = 0; i < index->length; i++) {
            ((uint64_t *)PyByteArray_AS_STRING(handles))[i] = pk_slots_handle(index, i);
        }
        pk_slots_vacancies(index, (uint64_t *)PyByteArray_AS_STRING(vacancies));
        slots = Py_BuildValue("KOO", (unsigned long long)index->key, handles, vacancies);
    }
    Py_XDECREF(handles);
    Py_XDECREF(vacancies);
    return slots;
}

static int build_index(pk_slots *index, PyObject *key, uint32_t leap, PyObject *live,
                       PyObject *free)
{
    int64_t length, vacant;
    pk_status status = PK_OK;
    uint64_t number = PyLong_AsUnsignedLongLong(key);
    uint64_t *handles = PyErr_Occurred() ? NULL : copy_buffer(live, sizeof *handles, &length);
    uint64_t *vacancies = handles ? copy_buffer(free, sizeof *handles, &vacant) : NULL;
    bool is_built = vacancies && pk_slots_build(index, number, leap, handles, length, vacancies,
                                                vacant, &status);
    if (vacancies != NULL && !is_built && check_status(status, NULL) == 0) {
        PyErr_SetString(PyExc_ValueError, "its handles are not those of one whole pool");
    }
    pk_host.free(handles);
    pk_host.free(vacancies);
    return is_built ? 0 : -1;
}

/* Only for a pool that no other thread knows of. It takes the rows over, and renames them. */
static PyObject *pool_adopt(Pool *self, PyObject *args)
{
    Container *rows;
    PyObject *key, *handles, *vacancies, *label;
    unsigned int leap;
    pk_slots index;
    if (!PyArg_ParseTuple(args, "O!O!OOI", &ContainerType, &rows, &PyLong_Type, &key, &handles,
                          &vacancies, &leap) ||
        build_index(&index, key, leap, handles, vacancies) < 0) {
        return NULL;
    }
    if (self->rows != NULL || rows->role != ROLE_ROOT || rows->store->guard.state != 0) {
        PyErr_SetString(PyExc_ValueError, "a pool is given rows of its own, once");
    } else if ((label = PyType_GetName(Py_TYPE(self))) != NULL) {
        self->index = index;
        self->rows = (Container *)Py_NewRef(rows);
        Py_SETREF(rows->item.label, label);
        Py_RETURN_NONE;
    }
    pk_slots_free(&index);
    return NULL;
}

static Py_ssize_t pool_length(Pool *self)
{
    return check_adopted(self) < 0 ? -1 : container_length(self->rows);
}

static PyObject *pool_iter(Pool *self)
{
    return check_adopted(self) < 0 ? NULL : container_iterate(self->rows, false);
}

static int pool_contains(Pool *self, PyObject *key)
{
    uint64_t handle;
    if (check_adopted(self) < 0 || parse_handle(self, key, &handle) < 0) {
        return -1;
    }
    bool is_there;
    LOCK(self->rows);
    is_there = pk_slots_find(&self->index, handle) >= 0;
    UNLOCK();
    return is_there;
}

static PyObject *pool_subscript(Pool *self, PyObject *key)
{
    if (check_adopted(self) < 0) {
        return NULL;
    }
    if (PyUnicode_Check(key)) {
        return container_subscript(self->rows, key);
    }
    PyObject *item;
    LOCK(self->rows);
    item = look_up(self, key, NULL);
    UNLOCK();
    return item;
}

static int pool_assign(Pool *self, PyObject *key, PyObject *value)
{
    if (check_adopted(self) < 0) {
        return -1;
    }
    if (value != NULL && PyUnicode_Check(key)) {
        return container_assign(self->rows, key, value);
    }
    int result;
    LOCK(self->rows);
    result = assign(self, key, value);
    UNLOCK();
    return result;
}

/* Clearing the rows breaks any cycle through them, so a pool has no tp_clear. */
static int pool_traverse(Pool *self, visitproc visit, void *arg)
{
    Py_VISIT(self->rows);
    return 0;
}

static void pool_dealloc(Pool *self)
{
    PyObject_GC_UnTrack(self);
    if (self->weak_references != NULL) {
        PyObject_ClearWeakRefs((PyObject *)self);
    }
    pk_slots_free(&self->index);
    Py_XDECREF(self->rows);
    Py_TYPE(self)->tp_free(self);
}

/* Name, the least and most arguments, and the text that help() shows. */
#define METHODS(X)                                                                                 \
    X(add, "add", 1, 1, "value, ", "Copy a value in, and return its handle.")                      \
    X(get, "get", 1, 2, "handle, default=None, ", "The handle's record, or else `default`.")       \
    X(pop, "pop", 1, 2, "handle, default=..., ", "Remove a record and return a copy of it.")       \
    X(load, "load", 1, 1, "handle, ", "A copy of the handle's record.")                            \
    X(store, "store", 2, 2, "handle, value, ", "Overwrite a record with a copy of a value.")       \
    X(clear, "clear", 0, 0, "", "Remove every record. Their handles stay absent for ever.")        \
    X(reserve, "reserve", 1, 1, "capacity, ", "Make room for this many records in all.")           \
    X(shrink_to_fit, "shrink_to_fit", 0, 0, "", "Give spare capacity back.")                       \
    X(extend, "_extend", 2, 2, "rows, cls, ", "")                                                  \
    X(handles, "_handles", 1, 1, "cls, ", "")                                                      \
    X(items, "_items", 0, 0, "", "")                                                               \
    X(keep, "_keep", 2, 2, "mask, stamp, ", "")                                                    \
    X(permute, "_permute", 2, 2, "order, stamp, ", "")                                             \
    X(index_bytes, "_index_bytes", 0, 0, "", "")                                                   \
    X(slots, "_slots", 0, 0, "", "")

#define DEFINE_ENTRY(function, name, least, most, parameters, doc)                                 \
    POOL_METHOD(enter_##function)                                                                  \
    {                                                                                              \
        if (count < least || count > most) {                                                       \
            return PyErr_Format(PyExc_TypeError, name "(" parameters "/) got %zd arguments",       \
                                count);                                                            \
        }                                                                                          \
        if (check_adopted(self) < 0) {                                                             \
            return NULL;                                                                           \
        }                                                                                          \
        PyObject *result;                                                                          \
        LOCK(self->rows);                                                                          \
        result = pool_##function(self, args, count);                                               \
        UNLOCK();                                                                                  \
        return result;                                                                             \
    }
#define LIST_ENTRY(function, name, least, most, parameters, doc)                                   \
    {name, AS_METHOD(enter_##function), METH_FASTCALL, name "($self, " parameters "/)\n--\n\n" doc},

METHODS(DEFINE_ENTRY)

static PyMethodDef pool_methods[] = {
    {"__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS},
    {"_adopt", AS_METHOD(pool_adopt), METH_VARARGS},
    METHODS(LIST_ENTRY){NULL},
};

static PyMemberDef pool_members[] = {
    {"_rows", T_OBJECT_EX, offsetof(Pool, rows), READONLY},
    {NULL},
};

static PyTypeObject PoolType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.Pool",
    .tp_basicsize = sizeof(Pool),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_dealloc = (destructor)pool_dealloc,
    .tp_traverse = (traverseproc)pool_traverse,
    .tp_weaklistoffset = offsetof(Pool, weak_references),
    .tp_iter = (getiterfunc)pool_iter,
    .tp_as_sequence = &(PySequenceMethods){.sq_contains = (objobjproc)pool_contains},
    .tp_as_mapping = &(PyMappingMethods){(lenfunc)pool_length, (binaryfunc)pool_subscript,
                                         (objobjargproc)pool_assign},
    .tp_methods = pool_methods,
    .tp_members = pool_members,
};

int add_pools(PyObject *module)
{
    return PyType_Ready(&ItemIteratorType) < 0 || PyModule_AddType(module, &HandleType) < 0
               ? -1
               : PyModule_AddType(module, &PoolType);
}
