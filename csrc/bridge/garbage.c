/* References that compiled code has given up, kept until it can let them go.
 *
 * Each thread has a stack of them. A finalizer may call compiled code again, so a call frees only
 * what lies above the height that it began at. */
#include "references.h"

#define KEPT_INLINE 192
/* Entries kept free for releases, which have no way to fail. */
#define RESERVE 64
/* Bytes allocated between the collector's turns; it still decides whether to take one. At its own
 * pace it would walk each short-lived tree, which counting alone frees. */
#define BYTES_PER_TURN (2 << 20)
#define TYPICAL_SIZE 64
/* In the low bit of an entry: the object is a root, and is pinned too. */
#define PINNED ((uintptr_t)1)

typedef struct {
    uintptr_t *entries; /* `few`, or a block that lasts until the outermost call ends */
    int64_t count, capacity, base;
    int64_t depth, made, pinned;
    uintptr_t few[KEPT_INLINE];
} Garbage;

static _Thread_local Garbage garbage;
int64_t packed_garbage_is_due;

static Py_NO_INLINE bool grow(Garbage *own)
{
    if (own->capacity == 0) {
        own->entries = own->few;
        own->capacity = KEPT_INLINE;
        return true;
    }
    uintptr_t *entries = PyMem_RawMalloc(2 * (size_t)own->capacity * sizeof *entries);
    if (entries == NULL) {
        return false;
    }
    memcpy(entries, own->entries, (size_t)own->count * sizeof *entries);
    if (own->entries != own->few) {
        PyMem_RawFree(own->entries);
    }
    own->entries = entries;
    own->capacity *= 2;
    return true;
}

/* `spare` is how many entries to leave free if the stack cannot grow. */
static inline bool put_off(Garbage *own, uintptr_t entry, int64_t spare)
{
    if (own->count + RESERVE >= own->capacity && !grow(own) &&
        own->count + spare >= own->capacity) {
        return false;
    }
    own->entries[own->count++] = entry;
    if (HAS_GIL) {
        packed_garbage_is_due = 1;
    }
    return true;
}

static inline PyObject *unpinned(Garbage *own, int64_t index)
{
    PyObject *object = (PyObject *)(own->entries[index] & ~PINNED);
    if (own->entries[index] & PINNED) {
        own->entries[index] &= ~PINNED;
        own->pinned--;
        unpin_root(object, root_guard(object));
    }
    return object;
}

/* Pins go first, so that a finalizer finds the containers free. */
static void empty(Garbage *own)
{
    for (int64_t i = own->base; own->pinned > 0 && i < own->count; i++) {
        unpinned(own, i);
    }
    while (own->count > own->base) {
        PyObject *object = unpinned(own, --own->count);
        Py_DECREF(object);
    }
}

int64_t packed_enter(void)
{
    Garbage *own = &garbage;
    int64_t outer = own->base;
    own->base = own->depth++ > 0 ? own->count : 0;
    return outer;
}

void packed_leave(int64_t outer)
{
    Garbage *own = &garbage;
    empty(own);
    own->base = outer;
    if (--own->depth == 0 && own->capacity > KEPT_INLINE && own->count == 0) {
        PyMem_RawFree(own->entries);
        own->capacity = 0;
    }
}

int64_t packed_is_entered(void)
{
    return garbage.depth > 0 && PyGILState_Check();
}

int packed_collect(void)
{
    Garbage *own = &garbage;
    if (HAS_GIL) {
        packed_garbage_is_due = 0;
    }
    empty(own);
    if (own->made < BYTES_PER_TURN) {
        return 0;
    }
    own->made = 0;
    return collect_if_due();
}

void packed_retain(PyObject *object)
{
    Py_INCREF(object);
}

void packed_release(PyObject *object)
{
    put_off(&garbage, (uintptr_t)object, 0); /* with no room, a leak is the only safe choice */
}

void packed_drop_item(PyObject *object)
{
    if (PyFloat_CheckExact(object) || PyLong_CheckExact(object)) {
        Py_DECREF(object);
    } else {
        packed_release(object);
    }
}

PyObject *lend(PyObject *object)
{
    if (object != NULL && !put_off(&garbage, (uintptr_t)object, RESERVE)) {
        Py_DECREF(object);
        return PyErr_NoMemory();
    }
    return object;
}

void note_growth(int64_t size)
{
    garbage.made += size;
}

PyObject *lend_new(PyObject *object, int64_t size)
{
    note_growth(TYPICAL_SIZE + size);
    return lend(object);
}

int pin_for_now(PyObject *root, pk_guard *guard)
{
    Garbage *own = &garbage;
    uintptr_t entry = (uintptr_t)root | PINNED;
    if (guard->pins > 0 && guard->pin_thread == current_pinner()) {
        return 0;
    }
    for (int64_t i = Py_MAX(own->base, own->count - 16); i < own->count; i++) {
        if (own->entries[i] == entry) {
            return 0;
        }
    }
    if (!put_off(own, entry, RESERVE)) {
        PyErr_NoMemory();
        return -1;
    }
    Py_INCREF(root);
    add_pin(guard);
    own->pinned++;
    return 0;
}

void release_object(PyObject *object)
{
    if (object != NULL && garbage.depth > 0) {
        packed_release(object);
    } else {
        Py_XDECREF(object);
    }
}

static int release_slot(void **slot, void *unused)
{
    PyObject *object = *slot;
    *slot = NULL;
    packed_release(object);
    return 0;
}

void release_span(const pk_span *span)
{
    if ((span->type->holds & PK_HOLDS_REFS) && garbage.depth > 0) {
        pk_visit_refs(span, release_slot, NULL);
    }
    release_values(span);
}
