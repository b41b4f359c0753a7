/* Reaching the elements of a container: indexing, loading and cursors. */
#include "python/columns/plans.h"
#include "python/values/compare.h"

Py_ssize_t container_length(Container *self)
{
    Run run;
    Py_ssize_t length;
    LOCK(self->at.root);
    length = resolve_container(self, &run) < 0 ? -1 : (Py_ssize_t)run.place.span.length;
    UNLOCK();
    return length;
}

static inline PyObject *item_locked(Container *self, int64_t index)
{
    PyObject *view = quick_view(self, index);
    if (view != NULL) {
        return view;
    }
    Run run;
    if (resolve_container(self, &run) < 0 ||
        (index = checked_index(self, index, run.place.span.length)) < 0) {
        return NULL;
    }
    return read_element(self, &run, index);
}

PyObject *container_item(Container *self, Py_ssize_t index)
{
    PyObject *item;
    LOCK(self->at.root);
    item = item_locked(self, index);
    UNLOCK();
    return item;
}

/* The sequence protocol has added the length to a negative index already. */
PyObject *sequence_item(Container *self, Py_ssize_t index)
{
    return container_item(self, index < 0 ? PY_SSIZE_T_MIN : index);
}

static PyObject *slice_of(Container *self, PyObject *slice)
{
    Py_ssize_t start, stop, step, length;
    PyObject *result = NULL;
    LOCK(self->at.root);
    if (PySlice_Unpack(slice, &start, &stop, &step) == 0 &&
        (length = container_length(self)) >= 0) {
        length = PySlice_AdjustIndices(length, &start, &stop, step);
        result = container_slice(self, start, step, length);
    }
    UNLOCK();
    return result;
}

/* 1 and the index for an integer, 0 for a column's path or a slice, else -1. */
static inline int parse_key(const Container *self, PyObject *key, int64_t *index)
{
    if (!PyLong_CheckExact(key) && (PyUnicode_Check(key) || PySlice_Check(key))) {
        return 0;
    }
    if (PyLong_CheckExact(key) || (PyIndex_Check(key) && !PySequence_Check(key))) {
        return parse_index(key, index) < 0 ? -1 : 1;
    }
    PyErr_Format(PyExc_TypeError,
                 "%U takes an integer, a slice or a field's name as an index, not %s: use "
                 "filter(mask) or take(indices), which copy",
                 self->item.label, Py_TYPE(key)->tp_name);
    return -1;
}

PyObject *container_subscript(Container *self, PyObject *key)
{
    int64_t index;
    int kind = parse_key(self, key, &index);
    if (kind != 0) {
        return kind < 0 ? NULL : container_item(self, index);
    }
    return PySlice_Check(key) ? slice_of(self, key) : read_column(self, key);
}

int container_assign(Container *self, PyObject *key, PyObject *value)
{
    int64_t index;
    int result;
    if (value == NULL) {
        LOCK(self->at.root);
        result = container_delete(self, key);
        UNLOCK();
        return result;
    }
    if ((result = parse_key(self, key, &index)) != 0) {
        return result < 0 ? -1 : write_element(self, index, value, ASSIGN);
    }
    if (PySlice_Check(key)) {
        PyErr_Format(AssignmentError,
                     "a slice of %U is a view and cannot be assigned: use [i:j].copy_from(values), "
                     "or work on a copy()",
                     self->item.label);
        return -1;
    }
    if ((result = store_planned_column(self, key, value)) != 0 ||
        (result = store_plain_column(self, key, value)) != 0) {
        return result < 0 ? -1 : 0;
    }
    PyObject *done = call_method(PY_STORE_COLUMN, self, "OO", key, value);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

/* As lists compare. `other` is a list or a container, and either may change meanwhile. */
static int equals_each(Container *self, PyObject *other)
{
    for (Py_ssize_t i = 0;; i++) {
        Py_ssize_t length = container_length(self);
        Py_ssize_t theirs = length < 0            ? -1
                            : PyList_Check(other) ? PyList_GET_SIZE(other)
                                                  : container_length((Container *)other);
        if (theirs < 0 || length != theirs || i >= length) {
            return theirs < 0 ? -1 : length == theirs;
        }
        PyObject *item = container_item(self, i);
        PyObject *wanted = item == NULL          ? NULL
                           : PyList_Check(other) ? PyList_Type.tp_as_sequence->sq_item(other, i)
                                                 : container_item((Container *)other, i);
        int equal = wanted ? PyObject_RichCompareBool(item, wanted, Py_EQ) : -1;
        Py_XDECREF(item);
        Py_XDECREF(wanted);
        if (equal <= 0) {
            return equal;
        }
    }
}

/* Whether == on the values is more than comparing all that they store; -1 on error. */
static int has_own_equality(Info *info)
{
    if (pk_is(&info->type, PK_VALUE)) {
        return 0;
    }
    PyObject *answer = call_function(PY_HAS_OWN_EQUALITY, "(O)", info);
    Py_XDECREF(answer);
    return answer ? answer == Py_True : -1;
}

PyObject *container_richcompare(Container *self, PyObject *other, int op)
{
    if (op == Py_NE) { /* the opposite of ==, which a subclass may have changed */
        return PyBaseObject_Type.tp_richcompare((PyObject *)self, other, op);
    }
    if (op != Py_EQ || !(PyList_Check(other) || is_container(other))) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    bool is_alike = !PyList_Check(other) && ((Container *)other)->item.info == self->item.info;
    int asks_each = is_alike ? has_own_equality(self->item.info) : 1;
    int equal = asks_each < 0 ? -1
                : asks_each   ? equals_each(self, other)
                              : containers_equal(self, (Container *)other);
    return equal < 0 ? NULL : PyBool_FromLong(equal);
}

METHOD(container_equals)
{
    if (!is_container(args[0]) || ((Container *)args[0])->item.info != self->item.info) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    int equal = containers_equal(self, (Container *)args[0]);
    return equal < 0 ? NULL : PyBool_FromLong(equal);
}

METHOD(container_stamp)
{
    Run run;
    return resolve_container(self, &run) < 0 ? NULL
                                             : new_pair(PyLong_FromUnsignedLongLong(run.epoch),
                                                        PyLong_FromLongLong(run.place.span.length));
}

METHOD(container_store)
{
    int64_t index;
    return none_unless(
        parse_index(args[0], &index) < 0 ? -1 : write_element(self, index, args[1], COPY));
}

static PyObject *load_copy(Container *self, int64_t index)
{
    Run run;
    if (resolve_container(self, &run) < 0 ||
        (index = checked_index(self, index, run.place.span.length)) < 0) {
        return NULL;
    }
    pk_span span = pk_subspan(run.place.span, index, 1, 1);
    return decode_copy(&self->item, &span);
}

static PyObject *load_into(Container *self, int64_t index, PyObject *into)
{
    PyObject *item = container_item(self, index), *done = NULL;
    if (item != NULL && is_record(into)) {
        done = none_unless(write_record(into, item));
    } else if (item != NULL) {
        done = call_method(PY_LOAD_ORDINARY, self, "OO", item, into);
    }
    Py_XDECREF(item);
    Py_XDECREF(done);
    return done ? Py_NewRef(into) : NULL;
}

PyObject *container_load(Container *self, PyObject *const *args, Py_ssize_t count, PyObject *names)
{
    Py_ssize_t named = names ? PyTuple_GET_SIZE(names) : 0;
    if (count < 1 || count + named > 2 ||
        (named && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, 0), "into") != 0)) {
        return PyErr_Format(PyExc_TypeError, "load() takes an index, and optionally `into`");
    }
    int64_t index;
    if (parse_index(args[0], &index) < 0) {
        return NULL;
    }
    if (count + named == 2 && args[1] != Py_None) {
        return load_into(self, index, args[1]);
    }
    PyObject *copy;
    LOCK(self->at.root);
    copy = load_copy(self, index);
    UNLOCK();
    return copy;
}

/* In a fixed array, `index` and `epoch` are those of the record around it, which can go stale. */
static inline Position cursor_position(Container *self, const Run *run, int64_t index)
{
    const Container *base = self->role == ROLE_SLICE ? (Container *)self->at.owner : self;
    Position at = element_position(self, run, index);
    at.can_seek = true;
    at.is_cursor = base->role != ROLE_FIXED;
    return at;
}

METHOD(container_cursor)
{
    Run run;
    int64_t index = 0;
    if (self->item.quick != QUICK_NESTED) {
        return PyErr_Format(PyExc_TypeError, "%U has no cursors: only mutable records have views",
                            self->item.label);
    }
    if ((count > 0 && parse_index(args[0], &index) < 0) || resolve_container(self, &run) < 0) {
        return NULL;
    }
    /* A cursor may wait at the start of an empty container that can grow. */
    bool may_wait = count == 0 && (self->role == ROLE_ROOT || self->role == ROLE_LIST);
    if (!may_wait && (index = checked_index(self, index, run.place.span.length)) < 0) {
        return NULL;
    }
    Position at = cursor_position(self, &run, index);
    return view_new(self->item.info, &at);
}

METHOD(container_seek)
{
    Position *cursor = is_record(args[0]) && record_is_view(args[0]) ? record_body(args[0]) : NULL;
    if (cursor == NULL || !cursor->can_seek || cursor->root != self->at.root ||
        record_info(args[0]) != self->item.info) {
        return PyErr_Format(PyExc_TypeError, "seek() needs a cursor() of this %U",
                            self->item.label);
    }
    Run run;
    int64_t index;
    if (parse_index(args[1], &index) < 0 || resolve_container(self, &run) < 0 ||
        (index = checked_index(self, index, run.place.span.length)) < 0) {
        return NULL;
    }
    PyObject *old_owner = cursor->owner;
    Position at = cursor_position(self, &run, index);
    Py_INCREF(at.owner);
    *cursor = at;
    Py_DECREF(old_owner);
    Py_RETURN_NONE;
}
