/* Keeps storage in place while other threads run beside a compiled call.
 *
 * A call pins each root that it may touch, until it returns. Only a thread that holds all of a
 * root's pins may then resize, reorder or close it, as check_unpinned tests. That thread's own
 * compiled code is safe, since it resolves its places afresh after any such change. */
#include "threads.h"

static _Thread_local Pins *innermost;

static pk_guard *guard_of(PyObject *root)
{
    if (is_record(root)) {
        return record_guard(root);
    }
    pk_store *store = ((Container *)root)->store;
    return store ? &store->guard : NULL;
}

/* The first thread to pin a root is its owner. A pin that `is_shared` is nobody's. */
static void count_pin(PyObject *root, int change, bool is_shared)
{
    pk_guard *guard = guard_of(root);
    uint64_t thread = PyThread_get_thread_ident();
    LOCK(root);
    if (guard->pins == 0) {
        guard->owner = thread;
    }
    guard->pins += change;
    guard->owner_pins += !is_shared && guard->owner == thread ? change : 0;
    UNLOCK();
}

/* The object's place in the set, or the empty one where it belongs. */
static PyObject **place_of(const PinSet *set, const PyObject *object)
{
    size_t i = (size_t)((uint64_t)(uintptr_t)object * UINT64_C(0x9E3779B97F4A7C15) >> 32);
    while (set->members[i % set->size] != NULL && set->members[i % set->size] != object) {
        i++;
    }
    return &set->members[i % set->size];
}

static void release_all(PinSet *set)
{
    PinSet old = *set;
    *set = (PinSet){0};
    for (size_t i = 0; i < old.size; i++) {
        if (old.members[i] != NULL && !PyWeakref_CheckRefExact(old.members[i])) {
            count_pin(old.members[i], -1, false);
        }
        Py_XDECREF(old.members[i]);
    }
    PyMem_Free(old.members);
}

/* Whether nothing else refers to the root, or the array is gone. */
static bool is_abandoned(PyObject *member)
{
    return PyWeakref_CheckRefExact(member) ? PyWeakref_IsDead(member) : Py_REFCNT(member) == 1;
}

/* Moves the members to a table with room for more. It may drop those that are abandoned, so that a
 * loop which makes containers does not keep them all. */
static int rebuild(PinSet *set, bool may_drop)
{
    PinSet old = *set;
    set->size = 4 * old.count + 8;
    if ((set->members = PyMem_Calloc(set->size, sizeof *set->members)) == NULL) {
        *set = old;
        PyErr_NoMemory();
        return -1;
    }
    set->count = 0;
    for (size_t i = 0; i < old.size; i++) {
        if (old.members[i] != NULL && !(may_drop && is_abandoned(old.members[i]))) {
            *place_of(set, old.members[i]) = old.members[i];
            old.members[i] = NULL;
            set->count++;
        }
    }
    set->next_sweep = may_drop ? 2 * set->count + 2 : old.next_sweep;
    release_all(&old);
    return 0;
}

/* 1 if the object is new to the set, 0 if not, or -1. */
static int add_member(PinSet *set, PyObject *object, bool may_drop)
{
    if (set->size && *place_of(set, object)) {
        return 0;
    }
    bool is_due = may_drop && set->count >= set->next_sweep;
    if ((is_due || 2 * set->count >= set->size) && rebuild(set, may_drop) < 0) {
        return -1;
    }
    *place_of(set, object) = Py_NewRef(object);
    set->count++;
    return 1;
}

/* Takes any object, or NULL. Python code can run only if `may_run_python`. */
static int pin_object(PyObject *object, int64_t may_run_python)
{
    PyObject *root = root_of(object);
    int added = root && guard_of(root) ? add_member(&innermost->roots, root, may_run_python) : 0;
    if (added > 0) {
        count_pin(root, 1, false);
    }
    return added;
}

/* Takes any object, or NULL. NumPy refuses to resize an array that has a weak reference, and all
 * who ask for one with no callback are given the same. */
static int hold_array(PyObject *object)
{
    PyObject *array = resizable_array(object);
    if (array == NULL) {
        return 0;
    }
    PyObject *weak = PyWeakref_NewRef(array, NULL);
    int added = weak ? add_member(&innermost->arrays, weak, true) : -1;
    Py_XDECREF(weak);
    return added;
}

static void drop_arrays(void)
{
    release_all(&innermost->arrays);
}

/* Before an operator or the like, which seldom runs Python code unless its operand is one of these.
 */
static void drop_arrays_for(PyObject *operand)
{
    PyTypeObject *cls = operand ? Py_TYPE(operand) : &PyBaseObject_Type;
    if (cls == &PyGen_Type || !PyType_HasFeature(cls, Py_TPFLAGS_IMMUTABLETYPE)) {
        drop_arrays();
    }
}

void open_pins(Pins *pins)
{
    *pins = (Pins){.outer = innermost};
    innermost = pins;
}

void close_pins(Pins *pins)
{
    innermost = pins->outer;
    if (pins->roots.size || pins->arrays.size) {
        PyGILState_STATE state = PyGILState_Ensure();
        PyObject *error = PyErr_Occurred() ? PyErr_GetRaisedException() : NULL;
        release_all(&pins->arrays);
        release_all(&pins->roots);
        if (error != NULL) {
            PyErr_SetRaisedException(error);
        }
        PyGILState_Release(state);
    }
}

void share_pins(int change)
{
    for (size_t i = 0; innermost != NULL && i < innermost->roots.size; i++) {
        if (innermost->roots.members[i] != NULL) {
            count_pin(innermost->roots.members[i], change, true);
        }
    }
}

int export_pins(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(check_unpinned, "ptr ref -> i32", LOOKS | FAILS),
        ROUTINE(pin_object, "ref i64 -> i32", ANYTHING),
        ROUTINE(hold_array, "ref -> i32", EDITS),
        ROUTINE(drop_arrays, "->", LOOKS | WRITES),
        ROUTINE(drop_arrays_for, "ref ->", LOOKS | WRITES),
        ROUTINE(open_pins, "ptr ->", READS | WRITES),
        ROUTINE(close_pins, "ptr ->", ANYTHING & ~FAILS),
        NUMBER("sizeof(Pins)", sizeof(Pins)),
        {NULL},
    };
    return export_table(runtime, table);
}
