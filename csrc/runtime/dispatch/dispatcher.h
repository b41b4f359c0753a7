/* What the parts of a call from Python share: binding.c, watches.c, rechecks.c and dispatcher.c. */
#ifndef PK_DISPATCHER_H
#define PK_DISPATCHER_H

#include "runtime/runtime.h"

/* References that a call holds. A few need no allocation. */
typedef struct {
    PyObject **items;
    Py_ssize_t count;
    PyObject *few[12];
} Held;

/* Makes `count` empty places. `let_go` follows, even if this fails. */
static inline int make_places(Held *held, Py_ssize_t count)
{
    bool is_few = count <= (Py_ssize_t)Py_ARRAY_LENGTH(held->few);
    held->items = is_few ? memset(held->few, 0, sizeof held->few)
                         : PyMem_Calloc((size_t)count, sizeof(PyObject *));
    held->count = held->items ? count : 0;
    return held->items ? 0 : (PyErr_NoMemory(), -1);
}

static inline void let_go(Held *held)
{
    for (Py_ssize_t i = 0; i < held->count; i++) {
        Py_XDECREF(held->items[i]);
    }
    if (held->items != held->few) {
        PyMem_Free(held->items);
    }
}

/* The arguments of a vectorcall. */
typedef struct {
    PyObject *const *args;
    Py_ssize_t count;
    PyObject *keywords;
} Arguments;

static inline Py_ssize_t count_parameters(const PyCodeObject *code)
{
    return code->co_argcount + code->co_kwonlyargcount + !!(code->co_flags & CO_VARARGS) +
           !!(code->co_flags & CO_VARKEYWORDS);
}

/* Fills an empty place for each parameter. Returns 1, or 0 for a call that is left to the
 * interpreter, which has the words for what is wrong with it, or -1. */
int bind_arguments(PyObject *function, PyCodeObject *code, Arguments given, PyObject **places);

/* Returns as PyDict_GetItemRef does. */
int get_keyword_default(PyObject *function, PyObject *name, PyObject **value);

/* In the order of `Source` in packed/_compiler/runtime/watches.py. */
typedef enum { GLOBAL, CLASS_ATTRIBUTE, CELL, CODE, DEFAULTS, SUBCLASSES, MRO, ANSWER } WatchSource;

typedef struct {
    WatchSource source;
    bool is_weak;             /* `expected` is then only an address, where there may be no object */
    bool must_last;           /* until the end of a call */
    _Atomic uint64_t version; /* of its class or dict, when it last held; 0 for none */
    _Atomic uint64_t lasted;  /* the same, for all of a group, in the first */
    Py_ssize_t alike;    /* in the first of a group, how many it has: one owner's that must last */
    Py_ssize_t position; /* where PyDict_Next first found a global, or -1 */
    PyObject *owner, *name, *expected; /* NULL is expected of what is absent */
    PyObject *accepts; /* NULL, or what tells if a replacement will do until the call ends */
} Watch;

/* From `(source, owner, name, is_weak, must_last, accepts[, expected])`. */
int parse_watch(PyObject *tuple, Watch *watch);
int visit_watch(Watch *watch, visitproc visit, void *arg);
void release_watch(Watch *watch);

/* Adds `(claim, id(owner), name)` to the set `changed`. */
int note_change(const Watch *watch, const char *claim, PyObject *changed);

/* Returns 1 if all hold, having put the object of each weak one in a place of `held`. Returns 0 if
 * not, having noted that each that failed was not "kept". Or -1. */
int test_watches(Watch *watches, Py_ssize_t count, PyObject **held, PyObject *changed);

/* Returns the same for one watch, during a call that holds its object. */
int still_holds(Watch *watch);

/* A number that the owner keeps for as long as it is unchanged, or 0. */
static inline uint64_t owner_version(const Watch *watch)
{
    return watch->source == GLOBAL            ? dict_version(watch->owner)
           : watch->source == CLASS_ATTRIBUTE ? ((PyTypeObject *)watch->owner)->tp_version_tag
                                              : 0;
}

/* A version, in the form that a call reads. */
typedef struct {
    PyVarObject ob_base;
    PyObject *(*run)(PyObject *const *args);
    PyObject *code; /* that it was compiled from */
    PyObject *version;
    PyObject *changed;             /* its dispatcher's */
    const Watch *_Atomic replaced; /* one that did not last, after which no call may go on */
    bool runs_python;
    Py_ssize_t serial, weak_count, lasting_count;
    Watch watches[]; /* first those that must last, by source and then by owner */
} Entry;

/* What machine code returns, having done nothing, for arguments that are not for it. */
extern PyObject *mismatch;

/* Runs its machine code, which raises RuntimeError if a watch that must last does not. */
PyObject *run_entry(Entry *entry, PyObject *const *arguments);

#endif
