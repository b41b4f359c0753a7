/* Testing the watches again during a call, so that machine code never goes on with a name that has
 * been replaced. A routine that may have run the program's own code ends with one of these tests.
 */
#include "rechecks.h"

#include "dispatcher.h"

#include <stdatomic.h>

typedef struct {
    Entry *entry;
    PyObject *error; /* the last that a test has raised, or NULL */
    bool skips_next;
} Call;

/* This thread's innermost call. It owns its objects, since greenlets can end calls out of order. */
static _Thread_local Call current;

/* Gives 1 if those of one owner all hold. If not, it leaves the one that does not in `*failed`. */
static inline int group_holds(Watch *first, Watch **failed)
{
    uint64_t version = owner_version(first); /* read before the values, so it cannot be too new */
    if (version != 0 && version == atomic_load_explicit(&first->lasted, memory_order_relaxed)) {
        return 1;
    }
    for (Watch *watch = first; watch < first + first->alike; watch++) {
        int result = still_holds(watch);
        if (result <= 0) {
            *failed = watch;
            return result;
        }
    }
    atomic_store_explicit(&first->lasted, version, memory_order_relaxed);
    return 1;
}

/* A watch that has failed once stays failed, even if the old value is put back. */
static int all_last(Entry *entry)
{
    if (entry->replaced != NULL) {
        return 0;
    }
    Watch *end = entry->watches + entry->lasting_count, *failed;
    for (Watch *first = entry->watches; first < end; first += first->alike) {
        int result = group_holds(first, &failed);
        if (result == 0) {
            entry->replaced = failed;
            return note_change(failed, "lasts", entry->changed);
        }
        if (result < 0) {
            return -1;
        }
    }
    return 1;
}

static void refuse(const Entry *entry)
{
    static const char *const parts[ANSWER + 1] = {
        [GLOBAL] = "",           [CLASS_ATTRIBUTE] = "",       [CELL] = "a closure's variable",
        [CODE] = "the code of ", [DEFAULTS] = "a default of ", [MRO] = "a base of a class",
    };
    const Watch *watch = entry->replaced;
    bool is_of_function = watch->source == CODE || watch->source == DEFAULTS;
    PyErr_Format(PyExc_RuntimeError,
                 "%s%U was replaced during a call of %U, which had been compiled for the old one "
                 "and so was stopped: replace it before or after the call",
                 parts[watch->source] ? parts[watch->source] : "",
                 is_of_function ? ((PyFunctionObject *)watch->owner)->func_qualname : watch->name,
                 ((PyCodeObject *)entry->code)->co_qualname);
}

/* An exception that is set becomes the context of ours. */
static int recheck_entry(Entry *entry)
{
    PyObject *before = PyErr_Occurred() ? PyErr_GetRaisedException() : NULL;
    int result = all_last(entry);
    if (result > 0 || (before && PyErr_GivenExceptionMatches(before, PyExc_KeyboardInterrupt))) {
        if (before != NULL) {
            PyErr_SetRaisedException(before);
        }
        return 0;
    }
    if (result == 0) {
        refuse(entry);
    }
    if (before != NULL) {
        PyObject *error = PyErr_GetRaisedException();
        PyException_SetContext(error, before);
        PyErr_SetRaisedException(error);
    }
    return -1;
}

static void keep_error(void)
{
    PyObject *error = PyErr_GetRaisedException();
    Py_XSETREF(current.error, Py_NewRef(error));
    PyErr_SetRaisedException(error);
}

/* It does not raise again until the program has let go of the last error, so that `finally` blocks
 * run to their ends. */
int recheck(void)
{
    Call call = current;
    if (call.skips_next) {
        current.skips_next = false;
        if (!PyErr_Occurred()) {
            return 0;
        }
    }
    bool is_raising = call.error != NULL && Py_REFCNT(call.error) > 1;
    int status = call.entry && !is_raising ? recheck_entry(call.entry) : 0;
    if (status < 0) {
        keep_error();
    } else if (!is_raising) {
        forget_python_calls();
    }
    return status;
}

void skip_next_recheck(void)
{
    current.skips_next = true;
    note_python_call(); /* so that the next operation does come to `recheck` */
}

bool is_watched(const PyObject *dict)
{
    const Entry *entry = current.entry;
    const Watch *watch = entry ? entry->watches : NULL;
    const Watch *end = entry ? watch + entry->lasting_count : NULL;
    for (; watch != end && watch->source == GLOBAL; watch += watch->alike) {
        if (watch->owner == dict) {
            return true;
        }
    }
    return false;
}

PyObject *run_entry(Entry *entry, PyObject *const *arguments)
{
    Call *call = &current, outer = *call;
    *call = (Call){(Entry *)Py_NewRef(entry)};
    if (entry->runs_python) {
        forget_python_calls();
    }
    PyObject *result = entry->run(arguments);
    Call ended = *call;
    *call = outer;
    bool is_told = ended.error && !result && PyErr_ExceptionMatches(PyExc_RuntimeError);
    bool may_be_stale = (entry->runs_python || ended.error) && result != mismatch;
    if (may_be_stale && !is_told) {
        result = unless_failed(recheck_entry(entry), result);
    }
    if (outer.entry != NULL) {
        note_python_call();
    }
    Py_XDECREF(ended.entry);
    if (ended.error != NULL) {
        release_object(ended.error);
    }
    return result;
}
