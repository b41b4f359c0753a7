/* The methods of Container, which serve Array and Pile, roots, fields and slices alike. */
#ifndef PK_CONTAINER_H
#define PK_CONTAINER_H

#include "python/values.h"

/* Every method takes these, and runs with its root locked. */
#define METHOD(name) PyObject *name(Container *self, PyObject *const *args, Py_ssize_t count)

/* Defines `entry`, which counts the arguments and locks the root for a method. */
#define DEFINE_LOCKED(entry, method, name, least, most, parameters)                                \
    static METHOD(entry)                                                                           \
    {                                                                                              \
        if (count < least || count > most) {                                                       \
            return PyErr_Format(PyExc_TypeError, name "(" parameters ") got %zd arguments",        \
                                count);                                                            \
        }                                                                                          \
        PyObject *result;                                                                          \
        LOCK(self->at.root);                                                                       \
        result = method(self, args, count);                                                        \
        UNLOCK();                                                                                  \
        return result;                                                                             \
    }

/* access.c */
Py_ssize_t container_length(Container *self);
PyObject *sequence_item(Container *self, Py_ssize_t index);
PyObject *container_subscript(Container *self, PyObject *key);
int container_assign(Container *self, PyObject *key, PyObject *value);
PyObject *container_load(Container *self, PyObject *const *args, Py_ssize_t count, PyObject *names);
PyObject *container_richcompare(Container *self, PyObject *other, int op);
METHOD(container_equals);
METHOD(container_stamp);
METHOD(container_store);
METHOD(container_cursor);
METHOD(container_seek);

/* search.c */
int container_contains(Container *self, PyObject *value);
METHOD(container_find);
METHOD(container_count);
METHOD(container_bisect);

/* extend.c. Lends a vector of numbers that are stored just as the field's are, until the buffer is
 * released. False, with no exception, for anything else. */
bool borrow_as_stored(const Field *field, PyObject *items, Py_buffer *buffer, pk_lane *lane);

/* resize.c */
METHOD(container_append);
METHOD(container_extend);
METHOD(container_insert);
METHOD(container_reserve);
METHOD(container_resize);
METHOD(container_shrink_to_fit);
METHOD(container_compact);
METHOD(container_pop);
METHOD(container_clear);
METHOD(container_swap_remove);
METHOD(container_copy_from);
METHOD(container_keep);
PyObject *container_emplace(Container *self, PyObject *args, PyObject *keywords);
int container_delete(Container *self, PyObject *key);
/* Resolves the container for a change of its length, or else of its order. */
int resolve_for_change(Container *self, Run *run, pk_change change, bool changes_length);

/* Makes `removed` the owner of whatever `doomed` owns. Close it once the container is whole. */
int set_aside(Staged *removed, const pk_span *doomed);
/* The same where the removal is sure to follow: what runs no Python code is freed at once. */
int discard_or_set_aside(Staged *removed, const pk_span *doomed);
/* Removes `count` elements, `step` apart, from `start` up. */
int remove_range(const Run *run, int64_t start, int64_t step, int64_t count);
/* Removes the elements whose byte in `mask` is zero, and sets them aside in `removed`. */
int keep_masked(const Run *run, const uint8_t *mask, Staged *removed);
/* Removes an element and gives it as an object. `close_gap` moves the others, and cannot fail. */
typedef void (*GapCloser)(const Run *run, int64_t index, void *context);
PyObject *pop_element(Container *self, Run *run, int64_t index, GapCloser close_gap, void *context);
/* A copy of an element. `run` is resolved again, and the element is then still what was copied. */
PyObject *copy_for_removal(Container *self, Run *run, int64_t index);

/* heaps.c */
METHOD(container_heappush);
METHOD(container_heappop);
METHOD(container_heapify);

/* record_sort.c */
METHOD(container_order_records);

/* reorder.c */
/* `order` is a permutation of the elements' indices. */
int apply_order(const Run *run, const int64_t *order);
METHOD(container_swap);
METHOD(container_reverse);
METHOD(container_permute);
METHOD(container_identity);
METHOD(container_order_by);
METHOD(container_take);
METHOD(container_filter);

/* columns.c */
METHOD(container_values);
METHOD(container_set_values);
METHOD(container_trade);
METHOD(container_row_bytes);
METHOD(container_flatten);
METHOD(container_unflatten);
METHOD(container_store_plain);
/* `a[name] = values` for a record's own field, given one plain value, a list of them, or a vector
 * of its own type. 1 if it is done, 0 if it is for the Python layer to do or to refuse, or -1. */
int store_plain_column(Container *self, PyObject *name, PyObject *values);
/* Reads the arguments (offset, _core.Field) into a field of the whole element. */
int parse_column(const Container *self, PyObject *offset, PyObject *described, Field *field);

/* Whether a range lies within the type and overlaps no pointer. */
bool is_plain_range(const pk_type *type, int64_t offset, int64_t size);

/* A range within one column: a whole pointer of that kind, or else free of pointers. */
int locate_part(const Container *self, int64_t offset, int64_t size, pk_kind kind, pk_part *part);

/* strings.c */
METHOD(container_strings);
METHOD(container_fill_strings);
METHOD(container_mark_strings);
METHOD(container_is_ascii);

/* export.c */
METHOD(container_region);
METHOD(container_close);
PyObject *container_over(PyTypeObject *cls, PyObject *args);
void release_buffers(Container *self);

/* Whether a buffer's exporter can keep a view of itself, so that the collector must see it. */
static inline bool has_attributes(PyObject *exporter)
{
    return exporter != NULL && Py_TYPE(exporter)->tp_dictoffset != 0;
}

/* mapped_file.c */
bool appends_to_file(const Container *array);
/* Writes rows at the end of the file, and leaves `run` resolved. */
int append_to_file(Container *array, Run *run, const pk_span *rows);

/* iterator.c */
typedef struct {
    PyObject_HEAD
    Container *container;
    int64_t next; /* negative once finished */
    int64_t step;
    uint64_t epoch;
} Iterator;

extern PyTypeObject IteratorType;
/* The instances of `cls` start with an Iterator. */
PyObject *new_iterator(PyTypeObject *cls, Container *self, bool backwards);
/* The next element. The root must be locked. */
PyObject *advance_iterator(Iterator *iterator);
PyObject *container_iterate(Container *self, bool backwards);

static inline int parse_index(PyObject *argument, int64_t *index)
{
    if (PyLong_CheckExact(argument) && small_int_value(argument, index)) {
        return 0;
    }
    *index = PyNumber_AsSsize_t(argument, NULL);
    return *index == -1 && PyErr_Occurred() ? -1 : 0;
}

/* arguments.c and container.c */
/* A private, aligned copy of a buffer of `size`-byte items, to free with pk_host.free. */
void *copy_buffer(PyObject *source, int64_t size, int64_t *count);
/* Raises unless `stamp` is what _stamp() would give now. */
int check_stamp(const Container *self, const Run *run, PyObject *stamp);
/* Raises unless there are `count` elements. */
int check_count(const Container *self, const Run *run, int64_t count);
/* A new store for the container class `cls`, whose elements must be `expected` unless NULL. */
pk_store *store_for_elements(PyObject *cls, const Info *expected);
int refuse_container_class(Container *self, PyObject *cls, void *unused);
/* A bytearray with room for `count` int64. */
PyObject *new_int64_array(int64_t count);

/* The view of a mutable record in an open root, or NULL to take the general path. */
static inline PyObject *quick_view(Container *self, int64_t index)
{
    const pk_store *store = self->store;
    if (store == NULL || self->item.quick != QUICK_NESTED || self->at.collected ||
        (store->guard.state & PK_CLOSED) || index < 0 || index >= store->length) {
        return NULL;
    }
    PyObject *view = spare_view(self->item.info);
    if (view != NULL) {
        *record_body(view) = (Position){.owner = Py_NewRef(self),
                                        .root = (PyObject *)self,
                                        .index = index,
                                        .epoch = store->epoch,
                                        .anchor = IN_STORE,
                                        .split = store->split};
    }
    return view;
}

static inline PyObject *none_unless(int result)
{
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

#endif
