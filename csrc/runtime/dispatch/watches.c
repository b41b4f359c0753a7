/* Testing, at each call, that what machine code assumes about the program still holds.
 * packed/_compiler/runtime/watches.py says what each source means. */
#include "dispatcher.h"

#include <stdatomic.h>

static bool can_own(WatchSource source, PyObject *owner)
{
    switch (source) {
    case GLOBAL:
        return PyDict_Check(owner);
    case CLASS_ATTRIBUTE:
    case SUBCLASSES:
    case MRO:
        return PyType_Check(owner);
    case CELL:
        return PyCell_Check(owner);
    case CODE:
    case DEFAULTS:
        return PyFunction_Check(owner);
    case ANSWER:
        return PyCallable_Check(owner);
    }
    return false;
}

static bool is_tuple_of_classes(PyObject *value)
{
    bool result = value != NULL && PyTuple_Check(value);
    for (Py_ssize_t i = 0; result && i < PyTuple_GET_SIZE(value); i++) {
        result = PyType_Check(PyTuple_GET_ITEM(value, i));
    }
    return result;
}

static Py_ssize_t position_in_dict(PyObject *dict, PyObject *name)
{
    PyObject *key;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, NULL);) {
        if (key == name) {
            return position - 1;
        }
    }
    return -1;
}

int parse_watch(PyObject *tuple, Watch *watch)
{
    int source, is_weak, must_last;
    PyObject *owner, *name, *accepts, *expected = NULL;
    if (!PyArg_ParseTuple(tuple, "iOUppO|O", &source, &owner, &name, &is_weak, &must_last, &accepts,
                          &expected)) {
        return -1;
    }
    if (!can_own((WatchSource)source, owner) ||
        (source == SUBCLASSES && (is_weak || !is_tuple_of_classes(expected)))) {
        PyErr_Format(PyExc_TypeError, "cannot watch %R of a %s in that way", name,
                     Py_TYPE(owner)->tp_name);
        return -1;
    }
    watch->source = (WatchSource)source;
    watch->is_weak = is_weak;
    watch->must_last = must_last;
    watch->position = HAS_GIL && source == GLOBAL ? position_in_dict(owner, name) : -1;
    watch->owner = Py_NewRef(owner);
    watch->name = Py_NewRef(name);
    watch->accepts = accepts == Py_None ? NULL : Py_NewRef(accepts);
    watch->expected = is_weak ? expected : Py_XNewRef(expected);
    return 0;
}

int visit_watch(Watch *watch, visitproc visit, void *arg)
{
    Py_VISIT(watch->owner);
    Py_VISIT(watch->accepts);
    if (!watch->is_weak) {
        Py_VISIT(watch->expected);
    }
    return 0;
}

void release_watch(Watch *watch)
{
    Py_XDECREF(watch->owner);
    Py_XDECREF(watch->name);
    Py_XDECREF(watch->accepts);
    if (!watch->is_weak) {
        Py_XDECREF(watch->expected);
    }
}

/* Leaves a new reference in `value`, or NULL if there is none. Negative on failure. */
static inline int get_present(const Watch *watch, PyObject **value)
{
    PyObject *owner = watch->owner;
    switch (watch->source) {
    case GLOBAL:
        return PyDict_GetItemRef(owner, watch->name, value);
    case CLASS_ATTRIBUTE:
        return get_class_attribute((PyTypeObject *)owner, watch->name, value);
    case CELL:
        *value = PyCell_Get(owner);
        return 0;
    case CODE:
        *value = Py_NewRef(PyFunction_GET_CODE(owner));
        return 0;
    case DEFAULTS:
        if (PyUnicode_GET_LENGTH(watch->name) > 0) {
            return get_keyword_default(owner, watch->name, value);
        }
        *value = PyFunction_GET_DEFAULTS(owner);
        *value = Py_NewRef(*value ? *value : Py_None);
        return 0;
    case MRO:
        *value = get_mro((PyTypeObject *)owner);
        return *value ? 0 : -1;
    case ANSWER:
        *value = PyObject_CallNoArgs(owner);
        return *value ? 0 : -1;
    case SUBCLASSES: {
        PyObject *list =
            PyObject_CallMethod((PyObject *)&PyType_Type, "__subclasses__", "O", owner);
        *value = list ? PyList_AsTuple(list) : NULL;
        Py_XDECREF(list);
        return *value ? 0 : -1;
    }
    }
    Py_UNREACHABLE();
}

static bool have_same_items(PyObject *one, PyObject *other)
{
    bool result = PyTuple_GET_SIZE(one) == PyTuple_GET_SIZE(other);
    for (Py_ssize_t i = 0; result && i < PyTuple_GET_SIZE(one); i++) {
        result = PyTuple_GET_ITEM(one, i) == PyTuple_GET_ITEM(other, i);
    }
    return result;
}

/* Whether another object will do for the one expected. An instance of a subclass of a number or a
 * string will not, as it may have attributes. */
static int is_equivalent(const Watch *watch, PyObject *value)
{
    PyObject *expected = watch->expected;
    if (watch->is_weak || !value || !expected || Py_TYPE(value) != Py_TYPE(expected)) {
        return 0;
    }
    if (watch->source == SUBCLASSES) {
        return have_same_items(value, expected);
    }
    if (PyFloat_CheckExact(value)) {
        double numbers[] = {PyFloat_AS_DOUBLE(value), PyFloat_AS_DOUBLE(expected)};
        return memcmp(numbers, numbers + 1, sizeof(double)) == 0;
    }
    if (PyLong_CheckExact(value) || PyUnicode_CheckExact(value) || PyBytes_CheckExact(value)) {
        return PyObject_RichCompareBool(value, expected, Py_EQ);
    }
    return 0;
}

/* The watch keeps those that it expects alive, so if each is still there, counting is enough. */
static bool has_same_subclasses(const Watch *watch)
{
    PyTypeObject *cls = (PyTypeObject *)watch->owner;
    bool result = count_subclasses_quickly(cls) == PyTuple_GET_SIZE(watch->expected);
    for (Py_ssize_t i = 0; result && i < PyTuple_GET_SIZE(watch->expected); i++) {
        PyObject *bases = ((PyTypeObject *)PyTuple_GET_ITEM(watch->expected, i))->tp_bases;
        result = false;
        for (Py_ssize_t j = 0; j < PyTuple_GET_SIZE(bases); j++) {
            result |= PyTuple_GET_ITEM(bases, j) == watch->owner;
        }
    }
    return result;
}

static inline bool has_version(Watch *watch, uint64_t version)
{
    return version != 0 && version == atomic_load_explicit(&watch->version, memory_order_relaxed);
}

/* Going to an entry of a dict takes a third of the time of looking it up. */
static inline bool is_at_position(Watch *watch)
{
    Py_ssize_t position = watch->position;
    PyObject *key, *value;
    if (position < 0 || !PyDict_Next(watch->owner, &position, &key, &value) || key != watch->name ||
        value != watch->expected) {
        return false;
    }
    atomic_store_explicit(&watch->version, dict_version(watch->owner), memory_order_relaxed);
    return true;
}

/* A test that is quick, and only sufficient. */
static inline bool surely_holds(Watch *watch)
{
    switch (watch->source) {
    case GLOBAL:
        return has_version(watch, dict_version(watch->owner)) || is_at_position(watch);
    case CLASS_ATTRIBUTE: /* a class may keep its version until it has freed the old value */
        return !watch->is_weak &&
               has_version(watch, ((PyTypeObject *)watch->owner)->tp_version_tag);
    case CODE:
        return !watch->is_weak && PyFunction_GET_CODE(watch->owner) == watch->expected;
    case DEFAULTS:
        return !watch->is_weak && PyUnicode_GET_LENGTH(watch->name) == 0 &&
               PyFunction_GET_DEFAULTS(watch->owner) == watch->expected;
    case SUBCLASSES:
        return has_same_subclasses(watch);
    case MRO:
        return ((PyTypeObject *)watch->owner)->tp_mro == watch->expected;
    default:
        return false;
    }
}

/* A weak watch that holds leaves its object in `*held`. */
static inline int holds(Watch *watch, PyObject **held)
{
    if (surely_holds(watch)) {
        if (watch->is_weak) {
            *held = Py_XNewRef(watch->expected);
        }
        return 1;
    }
    uint64_t version = 0; /* read before the value, so that it cannot be too new */
    if (watch->source == GLOBAL) {
        version = dict_version(watch->owner);
    } else if (watch->source == CLASS_ATTRIBUTE) {
        version = assign_class_version((PyTypeObject *)watch->owner, watch->name);
    }
    PyObject *value = NULL;
    if (get_present(watch, &value) < 0) {
        return -1;
    }
    int result = value == watch->expected ? 1 : is_equivalent(watch, value);
    if (result > 0 && version != 0) {
        atomic_store_explicit(&watch->version, version, memory_order_relaxed);
    }
    if (result > 0 && watch->is_weak) {
        *held = value;
    } else {
        Py_XDECREF(value);
    }
    return result;
}

int note_change(const Watch *watch, const char *claim, PyObject *changed)
{
    PyObject *key = Py_BuildValue("sNO", claim, PyLong_FromVoidPtr(watch->owner), watch->name);
    int result = key ? PySet_Add(changed, key) : -1;
    Py_XDECREF(key);
    return result;
}

int test_watches(Watch *watches, Py_ssize_t count, PyObject **held, PyObject *changed)
{
    int all_hold = 1;
    for (Watch *watch = watches; watch < watches + count; watch++) {
        int result = holds(watch, held);
        if (result < 0 || (result == 0 && note_change(watch, "kept", changed) < 0)) {
            return -1;
        }
        all_hold &= result;
        held += watch->is_weak;
    }
    return all_hold;
}

static int is_accepted(const Watch *watch)
{
    PyObject *value = NULL;
    if (get_present(watch, &value) < 0) {
        return -1;
    }
    PyObject *answer = PyObject_CallOneArg(watch->accepts, value ? value : Py_None);
    int result = answer ? answer == Py_True : -1;
    Py_XDECREF(value);
    Py_XDECREF(answer);
    return result;
}

int still_holds(Watch *watch)
{
    if (surely_holds(watch)) {
        return 1;
    }
    PyObject *held = NULL;
    int result = holds(watch, &held);
    Py_XDECREF(held);
    return result == 0 && watch->accepts ? is_accepted(watch) : result;
}
