/* What compiled code does to Python's own objects, where that takes more than a load or a store. */
#include "builtins/builtins.h"
#include "memory/memory.h"
#include "runtime/dispatch/rechecks.h"

static PyObject *small_ints[257]; /* Python's own, which are quicker to reach here */

static PyObject *box_int(int64_t value)
{
    bool is_small = (uint64_t)value < Py_ARRAY_LENGTH(small_ints);
    if (is_small) {
        return Py_NewRef(small_ints[value]);
    }
    bool is_one_digit = (uint64_t)value < PyLong_BASE;
    PyObject *number = is_one_digit ? take_from_bin(&int_bin) : NULL;
    if (number == NULL) {
        open_bin(&int_bin);
        return PyLong_FromLongLong(value);
    }
    *first_digit(number) = (digit)value;
    return number;
}

static PyObject *object_or_int(PyObject *object, int64_t value)
{
    return object ? Py_NewRef(object) : box_int(value);
}

static PyObject *object_or_float(PyObject *object, double value)
{
    return object ? Py_NewRef(object) : PyFloat_FromDouble(value);
}

/* 0 for an int that fits i64, 1 for one that only fits u64, and else 2. */
static int int_width(PyObject *number)
{
    int64_t value;
    int overflow = 0;
    if (!small_int_value(number, &value)) {
        PyLong_AsLongLongAndOverflow(number, &overflow);
    }
    if (overflow > 0 && PyLong_AsUnsignedLongLong(number) == UINT64_MAX && PyErr_Occurred()) {
        PyErr_Clear();
        return 2;
    }
    return overflow < 0 ? 2 : overflow;
}

static int64_t int_bits(PyObject *number)
{
    int64_t value;
    return small_int_value(number, &value) ? value : (int64_t)PyLong_AsUnsignedLongLongMask(number);
}

static uint64_t wide_remainder(uint64_t high, uint64_t low, uint64_t modulus)
{
#ifdef __SIZEOF_INT128__
    return modulus ? (uint64_t)(((unsigned __int128)high << 64 | low) % modulus) : 0;
#else
    uint64_t rest = modulus ? high % modulus : 0;
    for (int bit = 63; bit >= 0; bit--) {
        bool carries = rest >> 63;
        rest = rest << 1 | (low >> bit & 1);
        rest -= carries || rest >= modulus ? modulus : 0;
    }
    return rest;
#endif
}

static int append_to_list(PyObject *list, PyObject *item)
{
    PyListObject *self = (PyListObject *)list;
    if (HAS_GIL && LIKELY(Py_SIZE(list) < self->allocated)) {
        self->ob_item[Py_SIZE(list)] = Py_NewRef(item);
        Py_SET_SIZE(self, Py_SIZE(list) + 1);
        return 0;
    }
    return PyList_Append(list, item);
}

static PyObject *list_item(PyObject *list, int64_t index)
{
    return PyList_GetItemRef(list, (Py_ssize_t)index);
}

/* Only with a GIL, and for an index in range. A list that is to shrink is left to CPython. */
static PyObject *take_from_list(PyListObject *list, int64_t index)
{
    Py_ssize_t length = Py_SIZE(list) - 1;
    PyObject *item = list->ob_item[index];
    if (length < list->allocated / 2 && list->allocated > 16) {
        Py_INCREF(item);
        if (PyList_SetSlice((PyObject *)list, (Py_ssize_t)index, (Py_ssize_t)index + 1, NULL) < 0) {
            Py_CLEAR(item);
        }
        return item;
    }
    memmove(list->ob_item + index, list->ob_item + index + 1,
            (size_t)(length - index) * sizeof item);
    Py_SET_SIZE(list, length);
    return item;
}

/* The collector is not let in while the dict is made, so that this runs no Python code. */
static int has_own_attribute(PyObject *object, PyObject *name)
{
    if (lacks_dict(object)) {
        return 0;
    }
    int was_on = pause_collector();
    PyObject *attributes = PyObject_GenericGetDict(object, NULL);
    resume_collector(was_on);
    int found = attributes ? PyDict_Contains(attributes, name) : -1;
    Py_XDECREF(attributes);
    return found;
}

static int is_exception(PyObject *object)
{
    return PyExceptionInstance_Check(object);
}

static int is_method(PyObject *object, PyObject *function, PyObject *instance)
{
    return PyMethod_Check(object) && PyMethod_GET_FUNCTION(object) == function &&
           PyMethod_GET_SELF(object) == instance;
}

static int has_raised(void)
{
    return PyErr_Occurred() ? -1 : 0;
}

/* Borrows. `PyDict_Next` is likely to find the name at `position`, sooner than a look-up would. */
static inline PyObject *peek_at(PyObject *dict, PyObject *name, Py_ssize_t position)
{
    PyObject *key, *value;
    return PyDict_Next(dict, &position, &key, &value) && key == name ? value : NULL;
}

static inline PyObject *found_at(PyObject *dict, PyObject *name, PyObject *position)
{
    int64_t at = 0;
    small_int_value(position, &at);
    return HAS_GIL ? Py_XNewRef(peek_at(dict, name, at)) : NULL;
}

/* It runs no Python code. It borrows, and so is only for builds with a GIL. A loop may ask before
 * it has tested the owner, which can then be anything. */
static PyObject *look_up_name(PyObject *owner, PyObject *name, int64_t position)
{
    if (owner == NULL || PyCell_Check(owner)) {
        return owner ? PyCell_GET(owner) : NULL;
    }
    if (PyDict_Check(owner)) {
        PyObject *found = peek_at(owner, name, position);
        return found || !has_only_str_keys(owner) ? found : PyDict_GetItem(owner, name);
    }
    if (!PyType_Check(owner)) {
        return NULL;
    }
    PyTypeObject *cls = (PyTypeObject *)owner;
    PyObject *found = cls->tp_dict ? PyDict_GetItem(cls->tp_dict, name) : NULL;
    found = found ? found : find_in_class(cls, name);
    return found && Py_TYPE(found)->tp_descr_get == NULL ? found : NULL;
}

static PyObject *load_from_module(PyObject *module, PyObject *name, PyObject *position)
{
    bool is_plain = PyModule_CheckExact(module);
    PyObject *found = is_plain ? found_at(PyModule_GetDict(module), name, position) : NULL;
    return found ? found : rechecked(PyObject_GetAttr(module, name), NULL);
}

static PyObject *load_global(PyObject *globals, PyObject *builtins, PyObject *name,
                             PyObject *position)
{
    PyObject *found = found_at(globals, name, position);
    if (found == NULL && PyDict_GetItemRef(globals, name, &found) == 0 &&
        PyDict_GetItemRef(builtins, name, &found) == 0) {
        PyErr_Format(PyExc_NameError, "name %R is not defined", name);
        PyObject *error = PyErr_GetRaisedException();
        if (PyObject_SetAttrString(error, "name", name) < 0) {
            PyErr_Clear();
        }
        PyErr_SetRaisedException(error);
    }
    return found;
}

/* `failure` is given the name if the cell is empty, and must raise. */
static PyObject *load_cell(PyObject *cell, PyObject *failure, PyObject *name)
{
    PyObject *content = PyCell_Get(cell);
    return content ? content : PyObject_CallOneArg(failure, name);
}

/* Compiled code looks up each name that it stores, so the watches need no test. */
static int store_global(PyObject *globals, PyObject *name, PyObject *value)
{
    return PyDict_SetItem(globals, name, value);
}

static int store_cell(PyObject *cell, PyObject *content)
{
    return PyCell_Set(cell, content);
}

/* A StopIteration cannot leave a generator as itself. */
static void leave_generator(void)
{
    if (PyErr_ExceptionMatches(PyExc_StopIteration)) {
        PyObject *cause = PyErr_GetRaisedException();
        PyErr_SetString(PyExc_RuntimeError, "generator raised StopIteration");
        PyObject *error = PyErr_GetRaisedException();
        PyException_SetContext(error, Py_NewRef(cause));
        PyException_SetCause(error, cause);
        PyErr_SetRaisedException(error);
    }
}

static PyObject *raise_object(PyObject *module, PyObject *error)
{
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    return NULL;
}

int export_objects(PyObject *runtime)
{
    static PyMethodDef raising = {"raise_object", raise_object, METH_O};
    const Export table[] = {
        ROUTINE(box_int, "i64 -> ref", ALLOCATES | BOXES),
        ROUTINE(object_or_int, "ref i64 -> ref", ALLOCATES),
        ROUTINE(object_or_float, "ref f64 -> ref", ALLOCATES),
        ROUTINE(int_width, "ref -> i32", NEEDS_GIL),
        ROUTINE(int_bits, "ref -> i64", NEEDS_GIL),
        ROUTINE(wide_remainder, "i64 i64 i64 -> i64", PURE),
        ROUTINE(append_to_list, "ref ref -> i32", LOOKS | WRITES | FAILS),
        ROUTINE(list_item, "ref i64 -> ref", LOOKS | FAILS),
        ROUTINE(is_method, "ref ref ref -> i32", LOOKS),
        ROUTINE(PyObject_Size, "ref -> i64", LOOKS), /* for a class of C that cannot fail */
        ROUTINE(has_raised, "-> i32", LOOKS | FAILS),
        ROUTINE(look_up_name, "ref ref i64 -> ptr", READS),
        ROUTINE(load_global, "ref ref ref ref -> ref", LOOKS | FAILS),
        ROUTINE(store_global, "ref ref ref -> i32", ANYTHING),
        ROUTINE(load_from_module, "ref ref ref -> ref", ANYTHING),
        ROUTINE(load_cell, "ref ref ref -> ref", LOOKS | FAILS),
        ROUTINE(store_cell, "ref ref -> i32", ANYTHING),
        ROUTINE(leave_generator, "->", ANYTHING & ~FAILS),
        ROUTINE(take_from_list, "ref i64 -> ref", LOOKS | WRITES | FAILS),
        ROUTINE(has_own_attribute, "ref ref -> i32", LOOKS | FAILS),
        ROUTINE(is_exception, "ref -> i32", LOOKS),
        ROUTINE(PyErr_GivenExceptionMatches, "ref ref -> i32", LOOKS),
        NUMBER("DIGIT_BITS", 8 * sizeof(digit)),
        NUMBER("PyLongObject.digits", (char *)first_digit(Py_True) - (char *)Py_True),
        OFFSET(PyObject, ob_type),
        OFFSET(PyVarObject, ob_size),
        OFFSET(PyFloatObject, ob_fval),
        OFFSET(PyTupleObject, ob_item),
        OFFSET(PyListObject, ob_item),
        OFFSET(PyFunctionObject, func_code),
        OFFSET(PyFunctionObject, func_globals),
        OFFSET(PyFunctionObject, func_defaults),
        OFFSET(PyFunctionObject, func_closure),
        OFFSET(PyFunctionObject, func_annotations),
        {NULL},
    };
    for (size_t i = 0; i < Py_ARRAY_LENGTH(small_ints); i++) {
        if ((small_ints[i] = PyLong_FromSize_t(i)) == NULL) {
            return -1;
        }
    }
    return export_table(runtime, table) < 0
               ? -1
               : export_object(runtime, raising.ml_name, PyCFunction_New(&raising, NULL));
}
