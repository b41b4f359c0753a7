/* Reference counts, where compiled code does not change them itself.
 *
 * A frame has room to hold MOST_HELD objects, which end at a NULL if there are fewer. They are
 * always among the references that the frame counts lazily (transforms/refcounts.py), and each
 * routine that takes the room is also given all of those that are live. */
#include "memory.h"

enum { MOST_HELD = 4 };

static void retain_object(PyObject *object)
{
    Py_XINCREF(object);
}

/* Any exception is put aside, since not every class's deallocator takes care of it. */
void release_object(PyObject *object)
{
    bool may_be_last = object != NULL && (!HAS_GIL || Py_REFCNT(object) == 1);
    PyObject *exception = may_be_last && PyErr_Occurred() ? PyErr_GetRaisedException() : NULL;
    if (RECYCLES && may_be_last) {
        Py_SET_REFCNT(object, 0);
        free_object(object);
    } else {
        Py_XDECREF(object);
    }
    if (exception != NULL) {
        PyErr_SetRaisedException(exception);
    }
}

static void release_last(PyObject *object)
{
    Py_SET_REFCNT(object, Py_REFCNT(object) - 1);
    if (Py_REFCNT(object) == 0) {
        free_object(object);
    }
}

static inline void release_held(PyObject **held)
{
    for (int i = 0; i < MOST_HELD && held[i] != NULL; i++) {
        release_object(held[i]);
    }
}

/* Holds these instead. It frees nothing, unless one that was held is no longer live. */
static inline void replace_held(PyObject **held, PyObject *const *live, PyObject *dead,
                                void (*release)(PyObject *), bool only_last)
{
    for (int i = 0; i < MOST_HELD; i++) {
        Py_XINCREF(live[i]);
    }
    if (dead != NULL) {
        release(dead);
    }
    release_held(held);
    int count = 0;
    for (int i = 0; i < MOST_HELD; i++) {
        if (live[i] != NULL && only_last && Py_REFCNT(live[i]) > 1) {
            Py_DECREF(live[i]);
        } else if (live[i] != NULL) {
            held[count++] = live[i];
        }
    }
    if (count < MOST_HELD) {
        held[count] = NULL;
    }
}

static void hold_objects(PyObject **held, PyObject *a, PyObject *b, PyObject *c, PyObject *d)
{
    replace_held(held, (PyObject *[]){a, b, c, d}, NULL, NULL, false);
}

/* Releases `dead`, if any. Afterwards the frame holds just the live ones that nothing else does. */
static void release_beside(PyObject **held, PyObject *dead, PyObject *a, PyObject *b, PyObject *c,
                           PyObject *d)
{
    replace_held(held, (PyObject *[]){a, b, c, d}, dead, release_object, true);
}

/* As `release_beside`, for what `free_object` takes. */
static void free_beside(PyObject **held, PyObject *dead, PyObject *a, PyObject *b, PyObject *c,
                        PyObject *d)
{
    bool is_number = PyLong_CheckExact(dead) || PyFloat_CheckExact(dead);
    if (is_number && dead != a && dead != b && dead != c && dead != d) {
        free_object(dead); /* which frees nothing else */
        return;
    }
    Py_SET_REFCNT(dead, 1);
    replace_held(held, (PyObject *[]){a, b, c, d}, dead, release_last, true);
}

/* The address of a `General` of transforms/side_exits.py, or NULL after an error. */
static void *code_of(PyObject *general)
{
    static PyObject *name;
    if (name == NULL && (name = PyUnicode_InternFromString("address")) == NULL) {
        return NULL;
    }
    PyObject *address = PyObject_GetAttr(general, name);
    void *code = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    return code;
}

/* Writes that address in the first word. The letters are those of `leave` in ir/opcodes.py, one
 * for each word. The general form is to own the references that it is passed. */
static int prepare_exit(PyObject *general, const char *letters, PyObject **words)
{
    for (size_t i = 0; letters[i] != '\0'; i++) {
        Py_XINCREF(letters[i] == 'b' ? words[i] : NULL);
    }
    if ((words[0] = code_of(general)) == NULL && !PyErr_Occurred()) {
        words[0] = compile_general(general) < 0 ? NULL : code_of(general);
    }
    for (size_t i = 0; letters[i] != '\0'; i++) {
        if (letters[i] == (words[0] ? 'r' : 'b')) {
            release_object(words[i]);
        }
    }
    return words[0] ? 0 : -1;
}

int export_counts(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(retain_object, "ref ->", NEEDS_GIL),
        ROUTINE(release_object, "ref ->", ANYTHING & ~FAILS),
        ROUTINE(free_object, "ref ->", ANYTHING & ~FAILS),
        ROUTINE(hold_objects, "ptr ref ref ref ref ->", NEEDS_GIL),
        ROUTINE(release_beside, "ptr ref ref ref ref ref ->", ANYTHING & ~FAILS),
        ROUTINE(free_beside, "ptr ref ref ref ref ref ->", ANYTHING & ~FAILS),
        ROUTINE(prepare_exit, "ref ptr ptr -> i32", ANYTHING),
        NUMBER("MOST_HELD", MOST_HELD),
        NUMBER("INLINE_COUNT_BITS", INLINE_COUNT_BITS),
        {NULL},
    };
    return export_table(runtime, table);
}
