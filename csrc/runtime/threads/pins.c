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

/* The root's place in the table, or the empty one where it belongs. */
static PyObject **place_of(const Pins *pins, const PyObject *root)
{
    size_t i = (size_t)((uint64_t)(uintptr_t)root * UINT64_C(0x9E3779B97F4A7C15) >> 32);
    while (pins->roots[i % pins->size] != NULL && pins->roots[i % pins->size] != root) {
        i++;
    }
    return &pins->roots[i % pins->size];
}

static void release_roots(PyObject **roots, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (roots[i] != NULL) {
            count_pin(roots[i], -1, false);
            Py_DECREF(roots[i]);
        }
    }
    PyMem_Free(roots);
}

/* Moves the roots to a table with room for more. It may drop those that nothing else refers to,
 * so that a loop which makes containers does not keep them all. */
static int rebuild(Pins *pins, bool may_drop)
{
    Pins old = *pins;
    pins->size = 4 * old.count + 8;
    if ((pins->roots = PyMem_Calloc(pins->size, sizeof *pins->roots)) == NULL) {
        *pins = old;
        PyErr_NoMemory();
        return -1;
    }
    pins->count = 0;
    for (size_t i = 0; i < old.size; i++) {
        if (old.roots[i] != NULL && !(may_drop && Py_REFCNT(old.roots[i]) == 1)) {
            *place_of(pins, old.roots[i]) = old.roots[i];
            old.roots[i] = NULL;
            pins->count++;
        }
    }
    pins->next_sweep = may_drop ? 2 * pins->count + 2 : old.next_sweep;
    release_roots(old.roots, old.size);
    return 0;
}

/* Takes any object, or NULL. Python code can run only if `may_run_python`. */
static int pin_object(PyObject *object, int64_t may_run_python)
{
    PyObject *root = root_of(object);
    Pins *pins = innermost;
    if (root == NULL || guard_of(root) == NULL || (pins->size && *place_of(pins, root))) {
        return 0;
    }
    bool is_due = may_run_python && pins->count >= pins->next_sweep;
    if ((is_due || 2 * pins->count >= pins->size) && rebuild(pins, may_run_python) < 0) {
        return -1;
    }
    *place_of(pins, root) = Py_NewRef(root);
    pins->count++;
    count_pin(root, 1, false);
    return 0;
}

void open_pins(Pins *pins)
{
    *pins = (Pins){.outer = innermost};
    innermost = pins;
}

void close_pins(Pins *pins)
{
    innermost = pins->outer;
    if (pins->roots != NULL) {
        PyGILState_STATE state = PyGILState_Ensure();
        PyObject *error = PyErr_Occurred() ? PyErr_GetRaisedException() : NULL;
        release_roots(pins->roots, pins->size);
        if (error != NULL) {
            PyErr_SetRaisedException(error);
        }
        PyGILState_Release(state);
    }
}

void share_pins(int change)
{
    for (size_t i = 0; innermost != NULL && i < innermost->size; i++) {
        if (innermost->roots[i] != NULL) {
            count_pin(innermost->roots[i], change, true);
        }
    }
}

int export_pins(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(check_unpinned),
        ROUTINE(pin_object),
        ROUTINE(open_pins),
        ROUTINE(close_pins),
        NUMBER("sizeof(Pins)", sizeof(Pins)),
        {NULL},
    };
    return export_table(runtime, table);
}
