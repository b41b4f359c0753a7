/* How a routine ends if it may have run the program's own code. rechecks.c has the reason. */
#ifndef PK_RECHECKS_H
#define PK_RECHECKS_H

#include "runtime/runtime.h"

/* Raises unless the names that the running code has built in are unchanged. An exception may be
 * set already. */
int recheck(void);

/* Leaves the test after the next operation, if that succeeds, to a call of `recheck` soon after. */
void skip_next_recheck(void);

/* Whether some of those names are in this dict. */
bool is_watched(const PyObject *dict);

/* Whether changing or resuming it can replace a name with no Python function being called. */
static inline bool leads_to_names(PyObject *object)
{
    PyTypeObject *cls = Py_TYPE(object);
    if (cls == &PyDict_Type) {
        return is_watched(object);
    }
    return cls == &PyGen_Type || cls == &PyModule_Type || cls == &PyFunction_Type ||
           cls == &PyCell_Type || PyType_Check(object);
}

/* For an operation that may have called a special method, and is quick if it has not. `changed` is
 * what it stored into or resumed, or NULL. */
static inline int recheck_after(PyObject *changed)
{
    return has_called_python() || (changed && leads_to_names(changed)) ? recheck() : 0;
}

static inline PyObject *unless_failed(int status, PyObject *result)
{
    if (status < 0) {
        release_object(result);
    }
    return status < 0 ? NULL : result;
}

static inline PyObject *rechecked(PyObject *result, PyObject *changed)
{
    return unless_failed(recheck_after(changed), result);
}

/* For a call of any object, which need not be a Python function to replace a name. */
static inline PyObject *rechecked_call(PyObject *result)
{
    return unless_failed(recheck(), result);
}

#endif
