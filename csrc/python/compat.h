/* Every difference between the CPython versions and builds that are supported. */
#ifndef PK_COMPAT_H
#define PK_COMPAT_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stddef.h>
#include <structmember.h>

/* A block between LOCK and UNLOCK must be left through its end. Like the GIL, the lock is let go
 * whenever the thread blocks, so it cannot deadlock. */
#ifdef Py_GIL_DISABLED
#define LOCK(object) Py_BEGIN_CRITICAL_SECTION(object)
#define UNLOCK() Py_END_CRITICAL_SECTION()
#define LOCK_BOTH(first, second) Py_BEGIN_CRITICAL_SECTION2(first, second)
#define UNLOCK_BOTH() Py_END_CRITICAL_SECTION2()
#define LOCK_BOTH(first, second) Py_BEGIN_CRITICAL_SECTION2(first, second)
#define UNLOCK_BOTH() Py_END_CRITICAL_SECTION2()
#define HAS_GIL 0
#define declare_free_of_gil(module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED)
#else
#define LOCK(object) {
#define UNLOCK() }
#define LOCK_BOTH(first, second) {
#define UNLOCK_BOTH() }
#define LOCK_BOTH(first, second) {
#define UNLOCK_BOTH() }
#define HAS_GIL 1
#define declare_free_of_gil(module) 0
#endif

/* Whether this Python's internals are known. A newer one runs no compiled code, and so needs none
 * of them. */
#ifndef KNOWS_INTERNALS
#define KNOWS_INTERNALS (PY_MINOR_VERSION <= 15)
#endif

#if defined(__GNUC__)
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#else
#define LIKELY(condition) (condition)
#endif

/* The flags that give instances a __dict__ or weak references outside the object. */
#if PY_VERSION_HEX >= 0x030D0000
#define MANAGED_FLAGS                                                                              \
    (Py_TPFLAGS_MANAGED_DICT | Py_TPFLAGS_MANAGED_WEAKREF | Py_TPFLAGS_INLINE_VALUES)
#elif PY_VERSION_HEX >= 0x030C0000
#define MANAGED_FLAGS (Py_TPFLAGS_MANAGED_DICT | Py_TPFLAGS_MANAGED_WEAKREF)
#else
#define MANAGED_FLAGS Py_TPFLAGS_MANAGED_DICT
#endif

/* Whether an instruction of <opcode.h> asks for the truth of an object. */
#if PY_VERSION_HEX >= 0x030D0000
#define TESTS_TRUTH(step) ((step) == TO_BOOL)
#elif PY_VERSION_HEX >= 0x030C0000
#define TESTS_TRUTH(step)                                                                          \
    ((step) == UNARY_NOT || (step) == POP_JUMP_IF_FALSE || (step) == POP_JUMP_IF_TRUE)
#else
#define TESTS_TRUTH(step)                                                                          \
    ((step) == UNARY_NOT || (step) == JUMP_IF_FALSE_OR_POP || (step) == JUMP_IF_TRUE_OR_POP ||     \
     (step) == POP_JUMP_FORWARD_IF_FALSE || (step) == POP_JUMP_FORWARD_IF_TRUE ||                  \
     (step) == POP_JUMP_BACKWARD_IF_FALSE || (step) == POP_JUMP_BACKWARD_IF_TRUE)
#endif

#define COLLECTOR_HEADER_SIZE (HAS_GIL ? 2 * (int)sizeof(void *) : 0)

/* Room before a record that has no collector header. From 3.14 on, when the stack runs low, CPython
 * queues a dying object of a collected class by writing where that header would be, whatever
 * tp_is_gc says. */
#define HEADROOM (PY_VERSION_HEX >= 0x030E0000 ? COLLECTOR_HEADER_SIZE : 0)

/* Python 3.13 lets frees nest up to its C recursion limit, and takes each to need little stack.
 * Earlier versions stop at 50, and later ones measure the stack. Returns what to refund. */
static inline int spend_free_depth(int levels)
{
#if PY_MINOR_VERSION == 13
    int *left = &PyThreadState_Get()->c_recursion_remaining;
    levels = Py_MAX(0, Py_MIN(levels, *left - Py_TRASHCAN_HEADROOM));
    *left -= levels;
#endif
    return levels;
}

static inline void refund_free_depth(int levels)
{
#if PY_MINOR_VERSION == 13
    if (levels > 0) {
        PyThreadState_Get()->c_recursion_remaining += levels;
    }
#endif
}

/* Levels of recursion: of Python's frames, and of C's calls where those are counted apart. */
typedef struct {
    int frames, calls;
} Depth;

static inline Depth add_depth(Depth more)
{
    PyThreadState *state = PyThreadState_Get();
#if PY_MINOR_VERSION == 11
    return (Depth){state->recursion_remaining += more.frames, INT_MAX};
#elif PY_MINOR_VERSION <= 13
    return (Depth){state->py_recursion_remaining += more.frames,
                   state->c_recursion_remaining += more.calls};
#else
    return (Depth){state->py_recursion_remaining += more.frames, INT_MAX};
#endif
}

/* Lets this thread alone go so many levels deeper, whatever the limit. Returns what to repay. */
static inline Depth borrow_depth(int levels)
{
    Depth left = add_depth((Depth){0, 0});
    Depth loan = {levels - Py_MIN(left.frames, levels), levels - Py_MIN(left.calls, levels)};
    add_depth(loan);
    return loan;
}

static inline void repay_depth(Depth loan)
{
    add_depth((Depth){-loan.frames, -loan.calls});
}

/* How many bits at the start of an object compiled code may count its references in; 0 if it has
 * to call. From 3.12 on, an object is immortal if the low 32 are negative. */
#if !HAS_GIL || defined(Py_REF_DEBUG) || defined(Py_TRACE_REFS) || PY_BIG_ENDIAN ||                \
    SIZEOF_VOID_P < 8
#define INLINE_COUNT_BITS 0
#else
#define INLINE_COUNT_BITS (PY_VERSION_HEX >= 0x030C0000 ? 32 : 64)
#endif

#if PY_VERSION_HEX < 0x030E0000
static inline int PyWeakref_IsDead(PyObject *weak)
{
    PyObject *referent =
        PyObject_CallNoArgs(weak); /* which cannot fail, nor be freed under a GIL */
    Py_XDECREF(referent);
    return referent == Py_None;
}
#endif

/* Python 3.11 collects in the midst of an allocation; later versions only note that it is due. */
static inline int pause_collector(void)
{
    return PY_VERSION_HEX < 0x030C0000 && PyGC_Disable();
}

static inline void resume_collector(int was_on)
{
    if (was_on) {
        PyGC_Enable();
    }
}

/* Whether an object is sure to have no `__dict__` yet. The public way to ask would make one. */
static inline bool lacks_dict(PyObject *object)
{
#if HAS_GIL && KNOWS_INTERNALS
    PyObject **place = _PyObject_GetDictPtr(object);
    return place != NULL && *place == NULL;
#else
    return false;
#endif
}

/* Runs the collector if its own counts say so. */
static inline int collect_if_due(void)
{
#if PY_VERSION_HEX < 0x030C0000
    PyObject *probe = PyTuple_New(64); /* too long to come from a free list */
    Py_XDECREF(probe);
    return probe ? 0 : -1;
#else
    return PyErr_CheckSignals();
#endif
}

#if PY_VERSION_HEX < 0x030D0000
#define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet

static inline PyObject *PyList_GetItemRef(PyObject *list, Py_ssize_t index)
{
    return Py_XNewRef(PyList_GetItem(list, index));
}
#endif

/* The value of an exact int that has a single digit. */
static inline bool small_int_value(PyObject *number, int64_t *value)
{
#if PY_VERSION_HEX >= 0x030C0000
    if (!PyUnstable_Long_IsCompact((PyLongObject *)number)) {
        return false;
    }
    *value = PyUnstable_Long_CompactValue((PyLongObject *)number);
#else
    Py_ssize_t sign = Py_SIZE(number);
    if (sign < -1 || sign > 1) {
        return false;
    }
    *value = sign * (int64_t)((PyLongObject *)number)->ob_digit[0];
#endif
    return true;
}

static inline digit *first_digit(PyObject *number)
{
#if PY_VERSION_HEX >= 0x030C0000
    return ((PyLongObject *)number)->long_value.ob_digit;
#else
    return ((PyLongObject *)number)->ob_digit;
#endif
}

#if PY_VERSION_HEX < 0x030C0000
static inline PyObject *PyErr_GetRaisedException(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback != NULL) {
        PyException_SetTraceback(value, traceback);
    }
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return value;
}

static inline void PyErr_SetRaisedException(PyObject *error)
{
    PyErr_Restore(Py_NewRef(Py_TYPE(error)), error, PyException_GetTraceback(error));
}
#endif

#if PY_VERSION_HEX < 0x030D0000
static inline int PyDict_GetItemRef(PyObject *dict, PyObject *key, PyObject **value)
{
    *value = Py_XNewRef(PyDict_GetItemWithError(dict, key));
    return *value ? 1 : PyErr_Occurred() ? -1 : 0;
}

static inline int Py_IsFinalizing(void)
{
    return _Py_IsFinalizing();
}
#endif

#if PY_VERSION_HEX < 0x030C0000
static inline PyObject *PyType_GetDict(PyTypeObject *cls)
{
    return Py_NewRef(cls->tp_dict);
}
#endif

static inline PyObject *parameter_name(PyCodeObject *code, Py_ssize_t position)
{
    return PyTuple_GET_ITEM(code->co_localsplusnames, position);
}

/* A new reference. Without the GIL, only the attribute takes the lock on classes. */
static inline PyObject *get_mro(PyTypeObject *cls)
{
#if HAS_GIL
    return Py_NewRef(cls->tp_mro);
#else
    PyGetSetDef *attribute = PyType_Type.tp_getset;
    while (strcmp(attribute->name, "__mro__") != 0) {
        attribute++;
    }
    return attribute->get((PyObject *)cls, NULL);
#endif
}

/* Borrows what a class or its bases have under a name, or gives NULL. It calls no descriptor. */
static inline PyObject *find_in_class(PyTypeObject *cls, PyObject *name)
{
#if KNOWS_INTERNALS
    return _PyType_Lookup(cls, name);
#else
    return NULL;
#endif
}

/* The number that a class keeps until it or a base changes, or 0 if it cannot have one. */
static inline unsigned int assign_class_version(PyTypeObject *cls, PyObject *any_name)
{
#if PY_VERSION_HEX >= 0x030C0000
    return PyUnstable_Type_AssignVersionTag(cls) ? cls->tp_version_tag : 0;
#else
    (void)find_in_class(cls, any_name);
    return PyType_HasFeature(cls, Py_TPFLAGS_VALID_VERSION_TAG) ? cls->tp_version_tag : 0;
#endif
}

/* A number that a dict keeps until it changes, or 0. Attributes that live in their instance can
 * change without their dict's knowing. */
static inline uint64_t dict_version(PyObject *dict)
{
#if PY_VERSION_HEX < 0x030E0000 && HAS_GIL
    _Py_COMP_DIAG_PUSH _Py_COMP_DIAG_IGNORE_DEPR_DECLS;
    return ((PyDictObject *)dict)->ma_values ? 0 : ((PyDictObject *)dict)->ma_version_tag;
    _Py_COMP_DIAG_POP;
#else
    return 0;
#endif
}

/* These three tell whether this thread has called a Python function. The interpreter puts a frame
 * at the top of its data stack, or else notes that top in the chunk and starts another. It reads
 * neither place until it has written there, so both can be marked meanwhile. */
static inline void forget_python_calls(void)
{
#if KNOWS_INTERNALS
    PyThreadState *thread = PyThreadState_Get();
    if (thread->datastack_chunk != NULL) {
        thread->datastack_chunk->top = 0;
    }
    if (thread->datastack_top != thread->datastack_limit) {
        *thread->datastack_top = (PyObject *)thread;
    }
#endif
}

static inline void note_python_call(void)
{
#if KNOWS_INTERNALS
    PyThreadState *thread = PyThreadState_Get();
    if (thread->datastack_chunk != NULL) {
        thread->datastack_chunk->top = 1;
    }
#endif
}

/* It may be true in vain. Resuming a generator is not a call. */
static inline bool has_called_python(void)
{
#if KNOWS_INTERNALS
    PyThreadState *thread = PyThreadState_Get();
    PyObject **top = thread->datastack_top;
    return thread->datastack_chunk == NULL || thread->datastack_chunk->top != 0 ||
           (top != thread->datastack_limit && *top != (PyObject *)thread);
#else
    return true;
#endif
}

/* The number of direct subclasses, or -1 where only `__subclasses__` can tell. */
static inline Py_ssize_t count_subclasses_quickly(PyTypeObject *cls)
{
    if (!HAS_GIL || !PyType_HasFeature(cls, Py_TPFLAGS_HEAPTYPE)) {
        return -1;
    }
    PyObject *subclasses = cls->tp_subclasses;
    return subclasses ? PyDict_GET_SIZE(subclasses) : 0;
}

#endif
