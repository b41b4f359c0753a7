/* Frees what compiled code drops. That goes through small objects in great numbers, and CPython
 * makes and frees them slowly, so dead ones are emptied and kept in bins until the call ends.
 *
 * An object in a bin is whole but for its count, in whose place is the next one. */
#include "memory.h"
#include "runtime/builtins/builtins.h"

enum { BIN_ROOM = 1024, LARGEST_BINNED = 32, DEEPEST = 24 };

Bin list_bins[LONGEST_BINNED + 1], tuple_bins[LONGEST_BINNED + 1], float_bin, int_bin;

static Bin *open_bins, instance_bins[61];

void open_bin(Bin *bin)
{
    if (RECYCLES && !bin->is_open) {
        bin->is_open = true;
        bin->room = BIN_ROOM;
        bin->next = open_bins;
        open_bins = bin;
    }
}

/* Only for a class whose records have nothing but references to let go of. */
void open_record_bin(RecordClass *cls)
{
    const pk_type *type = &cls->info->type;
    size_t words = record_words(cls);
    if (!RECYCLES || cls->bin.is_open || words > LARGEST_BINNED || cls->holds_offset ||
        (type->holds & PK_HOLDS_POINTERS & ~PK_HOLDS_REFS) ||
        cls->body_offset != sizeof(PyObject) || cls->heap.ht_type.tp_finalize != NULL) {
        return;
    }
    cls->bin.references = 0;
    for (int32_t i = 0; i < type->spot_count; i++) {
        const pk_spot *spot = &type->spots[i];
        if (spot->type != NULL && spot->type->kind == PK_REF) {
            if (spot->part.offset % sizeof(PyObject *) != 0) {
                return;
            }
            cls->bin.references |= 1u << spot->part.offset / sizeof(PyObject *);
        }
    }
    cls->bin.words = (int)words;
    cls->bin.owner = Py_NewRef(cls);
    open_bin(&cls->bin);
}

Bin *instance_bin(PyTypeObject *cls)
{
    return &instance_bins[(uint32_t)((uintptr_t)cls >> 4) % Py_ARRAY_LENGTH(instance_bins)];
}

void open_instance_bin(PyTypeObject *cls)
{
    Bin *bin = instance_bin(cls);
    if (RECYCLES && !bin->is_open && PyType_IS_GC(cls) && is_written_in_python(cls)) {
        bin->owner = Py_NewRef(cls);
        open_bin(bin);
    }
}

static inline void deallocate(PyObject *object)
{
    Py_SET_REFCNT(object, 1);
    Py_DECREF(object);
}

/* For one that has died already, and so must not meet a `__del__` that its class has since gained.
 */
static void deallocate_emptied(PyObject *object)
{
    if (Py_TYPE(object)->tp_finalize != NULL && PyObject_IS_GC(object)) {
        mark_finalized(object);
    }
    deallocate(object);
}

void empty_bins(void)
{
    while (open_bins != NULL) {
        Bin *bin = open_bins;
        open_bins = bin->next;
        for (PyObject *object; (object = take_from_bin(bin)) != NULL;) {
            deallocate_emptied(object);
        }
        bin->is_open = false;
        bin->room = 0;
        Py_CLEAR(bin->owner);
    }
}

static inline void put_in_bin(Bin *bin, PyObject *object)
{
    if (LIKELY(bin->room > 0)) {
        memcpy(object, &bin->first, sizeof(void *));
        bin->first = object;
        bin->room--;
    } else {
        deallocate_emptied(object);
    }
}

static void free_nested(PyObject *object, int depth);

static inline void release_nested(PyObject *object, int depth)
{
    if (object == NULL) {
        return;
    }
    if (Py_REFCNT(object) == 1) {
        Py_SET_REFCNT(object, 0);
        free_nested(object, depth + 1);
    } else {
        Py_DECREF(object);
    }
}

static inline void free_record(PyObject *record, Bin *bin, int depth)
{
    if (bin->references != 0) {
        PyObject **fields = (PyObject **)record_bytes(record);
        PyObject_GC_UnTrack(record);
        for (uint32_t rest = bin->references; rest != 0; rest >>= 1, fields++) {
            release_nested(rest & 1 ? *fields : NULL, depth);
        }
    }
    for (int i = sizeof(PyObject) / sizeof(void *), end = bin->words; i < end; i++) {
        ((void *volatile *)record)[i] = NULL; /* volatile, or this becomes a call of memset */
    }
    put_in_bin(bin, record);
}

static inline void clear_nested(PyObject **place, int depth)
{
    PyObject *object = *place;
    *place = NULL;
    release_nested(object, depth);
}

/* In CPython's order: the slots of each class, and then the other attributes. */
static Py_NO_INLINE void free_instance(PyObject *instance, int depth)
{
    PyTypeObject *cls = Py_TYPE(instance);
    PyObject_GC_UnTrack(instance);
    for (PyTypeObject *base = cls; base->tp_base != NULL; base = base->tp_base) {
        for (Py_ssize_t at = base->tp_base->tp_basicsize; at < base->tp_basicsize;
             at += sizeof(PyObject *)) {
            clear_nested((PyObject **)((char *)instance + at), depth);
        }
    }
    Py_ssize_t count;
    for (PyObject **value = forget_values(instance, &count); count > 0; count--) {
        clear_nested(value++, depth);
    }
    Bin *bin = instance_bin(cls); /* which a finalizer may have given to another class */
    if (bin->owner == (PyObject *)cls) {
        put_in_bin(bin, instance);
    } else {
        deallocate_emptied(instance);
    }
}

/* In CPython's order. Changing one count again and again is slow, so those of None and the bools,
 * which fill many a list, are changed once. */
static inline void release_items(PyObject **items, Py_ssize_t count, int depth)
{
    Py_ssize_t nones = 0, bools = 0, trues = 0;
    while (--count >= 0) {
        PyObject *item = items[count];
        if (item == Py_None) {
            nones++;
        } else if (item != NULL && PyBool_Check(item)) {
            bools++;
            trues += item == Py_True;
        } else {
            release_nested(item, depth);
        }
    }
    if (nones + bools > 0) {
        add_references(Py_None, -nones);
        add_references(Py_True, -trues);
        add_references(Py_False, trues - bools);
    }
}

static Py_NO_INLINE void free_sequence(PyObject *sequence, int depth)
{
    Py_ssize_t length = Py_SIZE(sequence), room = length;
    PyObject_GC_UnTrack(sequence);
    if (PyList_CheckExact(sequence)) {
        PyListObject *list = (PyListObject *)sequence;
        release_items(list->ob_item, length, depth);
        Py_SET_SIZE(list, 0);
        room = list->allocated;
    } else {
        for (PyObject **item = &PyTuple_GET_ITEM(sequence, 0) + length; length-- > 0;) {
            release_nested(*--item, depth);
            *item = NULL;
        }
    }
    if ((size_t)room <= LONGEST_BINNED) {
        put_in_bin(&(PyList_CheckExact(sequence) ? list_bins : tuple_bins)[room], sequence);
    } else {
        deallocate(sequence);
    }
}

static inline bool is_one_positive_digit(PyObject *number)
{
    int64_t value;
    return small_int_value(number, &value) && value > 0;
}

/* What is nested deeply is left to CPython, which guards the stack. */
static void free_nested(PyObject *object, int depth)
{
    PyTypeObject *cls = Py_TYPE(object);
    if (depth > DEEPEST) {
        deallocate(object);
    } else if (cls->tp_dealloc == record_dealloc && ((RecordClass *)cls)->bin.is_open &&
               !record_is_view(object)) {
        free_record(object, &((RecordClass *)cls)->bin, depth);
    } else if (cls == &PyFloat_Type) {
        put_in_bin(&float_bin, object);
    } else if (cls == &PyList_Type || cls == &PyTuple_Type) {
        free_sequence(object, depth);
    } else if (cls == &PyLong_Type && is_one_positive_digit(object)) {
        put_in_bin(&int_bin, object);
    } else if (instance_bin(cls)->owner == (PyObject *)cls && is_plain_instance(object)) {
        free_instance(object, depth);
    } else {
        deallocate(object);
    }
}

void free_object(PyObject *object)
{
    free_nested(object, 0);
}
