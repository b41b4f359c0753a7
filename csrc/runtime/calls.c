/* What the IR's own operations call: Python objects, exceptions, signals and the stack. */
#include "builtins/builtins.h"
#include "frames/frames.h"
#include "core/host/stack.h"
#include "runtime/dispatch/rechecks.h"

#include <frameobject.h>
#include <stdarg.h>

enum { FEW_ARGUMENTS = 16 };

/* A first argument that a call leaves out. */
static PyObject *no_instance;

static PyObject *int_from_halves(uint64_t low, int64_t high)
{
    if (high == ((int64_t)low < 0 ? -1 : 0)) {
        return PyLong_FromLongLong((int64_t)low);
    }
    unsigned long long top = (uint64_t)high, bottom = low;
    if (high < 0) {
        top = ~top + (bottom == 0);
        bottom = 0 - bottom;
    }
    char digits[40];
    snprintf(digits, sizeof digits, "%s%llx%016llx", high < 0 ? "-" : "", top, bottom);
    return PyLong_FromString(digits, NULL, 16);
}

/* The letters are those of packed/_compiler/llvm/c_calls.py. A null object goes as None. */
static PyObject *next_argument(char letter, va_list *values)
{
    switch (letter) {
    case 'b':
        return PyBool_FromLong(va_arg(*values, int));
    case 'i':
        return PyLong_FromLongLong(va_arg(*values, int64_t));
    case 'f':
        return PyFloat_FromDouble(va_arg(*values, double));
    case 'w': {
        uint64_t low = va_arg(*values, uint64_t);
        return int_from_halves(low, va_arg(*values, int64_t));
    }
    default: {
        PyObject *object = va_arg(*values, PyObject *);
        return Py_NewRef(object ? object : Py_None);
    }
    }
}

static PyObject *call_with(const char *format, PyObject *function, PyObject *names, va_list *values)
{
    /* The first place is spare, for a bound method to put its object in. */
    PyObject *few[1 + FEW_ARGUMENTS], *result = NULL;
    size_t count = strlen(format), made = 0;
    PyObject **places = count <= FEW_ARGUMENTS ? few : PyMem_New(PyObject *, 1 + count);
    if (places == NULL) {
        return PyErr_NoMemory();
    }
    while (made < count && (places[1 + made] = next_argument(format[made], values)) != NULL) {
        made++;
    }
    if (made == count) {
        size_t positional = count - (names ? (size_t)PyTuple_GET_SIZE(names) : 0);
        size_t skipped = count > 0 && places[1] == no_instance;
        Py_INCREF(function); /* like the arguments, it may be borrowed from what the call changes */
        result =
            PyObject_Vectorcall(function, places + 1 + skipped,
                                (positional - skipped) | PY_VECTORCALL_ARGUMENTS_OFFSET, names);
        Py_DECREF(function);
    }
    for (; made > 0; made--) {
        Py_DECREF(places[made]);
    }
    if (places != few) {
        PyMem_Free(places);
    }
    return result;
}

static PyObject *invoke_object(const char *format, PyObject *function, PyObject *names, ...)
{
    /* From Python 3.12, a collection that has fallen due waits for bytecode or for this. */
    if (PyType_Check(function) && PyErr_CheckSignals() < 0) {
        return NULL;
    }
    va_list values;
    va_start(values, names);
    PyObject *result = call_with(format, function, names, &values);
    va_end(values);
    return rechecked_call(result);
}

/* `getattr`, but a method is left unbound. It lends the first argument to call the result with. */
static PyObject *load_method(PyObject *owner, PyObject *name, PyObject **instance)
{
    PyObject *found = inherited_by(owner, name);
    bool is_method = found && PyType_HasFeature(Py_TYPE(found), Py_TPFLAGS_METHOD_DESCRIPTOR);
    *instance = is_method ? owner : no_instance;
    return is_method ? Py_NewRef(found) : rechecked(PyObject_GetAttr(owner, name), NULL);
}

static PyObject *bind_method(PyObject *found, PyObject *instance)
{
    return instance == no_instance
               ? Py_NewRef(found)
               : Py_TYPE(found)->tp_descr_get(found, instance, (PyObject *)Py_TYPE(instance));
}

static PyObject *object_or_number(PyObject *object, int64_t bits, bool is_float)
{
    double real;
    memcpy(&real, &bits, sizeof real);
    return object     ? Py_NewRef(object)
           : is_float ? PyFloat_FromDouble(real)
                      : PyLong_FromLongLong(bits);
}

/* Each operand is its object, or the number in its bits if that is null. */
static PyObject *call_on_numbers(PyObject *function, PyObject *left, int64_t left_bits,
                                 bool is_left_float, PyObject *right, int64_t right_bits,
                                 bool is_right_float)
{
    left = object_or_number(left, left_bits, is_left_float);
    right = left ? object_or_number(right, right_bits, is_right_float) : NULL;
    PyObject *operands[] = {left, right};
    PyObject *result = right ? PyObject_Vectorcall(function, operands, 2, NULL) : NULL;
    Py_XDECREF(left);
    Py_XDECREF(right);
    return rechecked(result, NULL);
}

static void fail_check(const char *format, PyObject *function, ...)
{
    PyGILState_STATE state = PyGILState_Ensure();
    va_list values;
    va_start(values, function);
    Py_INCREF(function);
    PyObject *result = call_with(format, function, NULL, &values);
    va_end(values);
    if (result != NULL) {
        Py_DECREF(result);
        PyErr_Format(PyExc_SystemError, "a check failed in compiled code, but %R did not raise",
                     function);
    } else if (!PyCFunction_Check(function)) {
        /* It only words the error, so its frames mean nothing to the user. */
        PyObject *error = PyErr_GetRaisedException();
        PyException_SetTraceback(error, Py_None);
        PyErr_SetRaisedException(error);
    }
    Py_DECREF(function);
    PyGILState_Release(state);
}

/* A frame that never runs. The code must have no cells. */
static PyObject *idle_frame(PyObject *self, PyObject *code)
{
    if (!PyCode_Check(code)) {
        return PyErr_Format(PyExc_TypeError, "expected a code object");
    }
    PyObject *globals = PyDict_New();
    PyFrameObject *frame =
        globals ? PyFrame_New(PyThreadState_Get(), (PyCodeObject *)code, globals, NULL) : NULL;
    Py_XDECREF(globals);
    return (PyObject *)frame;
}

static void add_traceback(PyFrameObject *frame)
{
    PyTraceBack_Here(frame);
}

static PyObject *catch_exception(void)
{
    return PyErr_GetRaisedException();
}

static void throw_exception(PyObject *exception)
{
    PyErr_SetRaisedException(Py_NewRef(exception));
}

/* The table and the frame are those of packed/_compiler/llvm/unwinding.py. */
static void unwind_frame(PyObject *table, PyObject *const *frame)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *row = PyTuple_GET_ITEM(table, (Py_ssize_t)frame[0]);
    PyObject *lines = PyTuple_GET_ITEM(row, 0), *words = PyTuple_GET_ITEM(row, 1);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(lines); i++) {
        add_traceback((PyFrameObject *)PyTuple_GET_ITEM(lines, i));
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(words); i++) {
        release_object(frame[PyLong_AsLong(PyTuple_GET_ITEM(words, i))]);
    }
    PyGILState_Release(state);
}

int handle_signals(void)
{
    PyGILState_STATE state = PyGILState_Ensure();
    if (state == PyGILState_LOCKED) {
        PyEval_RestoreThread(PyEval_SaveThread()); /* the main thread may be waiting to run them */
    }
    int result = Py_MakePendingCalls();
    if (state == PyGILState_LOCKED && recheck() < 0) { /* a nogil loop reads names as they were */
        result = -1;
    }
    PyGILState_Release(state);
    return result;
}

static int raise_from_any_thread(PyObject *class, const char *message)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyErr_SetString(class, message);
    PyGILState_Release(state);
    return -1;
}

/* Takes pairs of an address and the value that was there. Each address may come from an earlier
 * value, so none is read after a difference. */
static int check_steady(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    bool is_same = true;
    for (; is_same && *format != '\0'; format += 2) {
        const void *address = va_arg(values, const void *);
        is_same = format[1] == 'h'   ? *(const int32_t *)address == va_arg(values, int32_t)
                  : format[1] == 'i' ? *(const int64_t *)address == va_arg(values, int64_t)
                                     : *(void *const *)address == va_arg(values, void *);
    }
    va_end(values);
    const char *message = "an array's shape, type or flags were changed by a signal handler or "
                          "another thread while compiled code used it; change a view of it instead";
    return is_same ? 0 : raise_from_any_thread(PyExc_RuntimeError, message);
}

static int check_stack(uintptr_t address)
{
    const char *message = "maximum recursion depth exceeded in compiled code";
    return pk_has_stack_at(address) ? 0 : raise_from_any_thread(PyExc_RecursionError, message);
}

static void release_hidden(PyObject *capsule)
{
    release_object(PyCapsule_GetPointer(capsule, NULL));
}

/* A holder of an object, which is freed only once nothing at all refers to the holder. */
static PyObject *hide_from_collector(PyObject *self, PyObject *object)
{
    PyObject *capsule = PyCapsule_New(object, NULL, release_hidden);
    if (capsule != NULL) {
        Py_INCREF(object);
    }
    return capsule;
}

int export_calls(PyObject *runtime)
{
    static PyMethodDef hide = {"hide_from_collector", hide_from_collector, METH_O, NULL};
    static PyMethodDef frame = {"idle_frame", idle_frame, METH_O, NULL};
    const Export table[] = {
        ROUTINE(invoke_object, "ptr ref ref -> ref", ANYTHING),
        ROUTINE(load_method, "ref ref ptr -> ref", ANYTHING | PROTOCOL),
        ROUTINE(bind_method, "ref ref -> ref", ANYTHING),
        ROUTINE(call_on_numbers, "ref ref i64 i1 ref i64 i1 -> ref", ANYTHING),
        ROUTINE(fail_check, "ptr ref ->", ANYTHING),
        ROUTINE(add_traceback, "ref ->", ANYTHING),
        ROUTINE(catch_exception, "-> ref", ANYTHING),
        ROUTINE(throw_exception, "ref ->", ANYTHING),
        ROUTINE(unwind_frame, "ref ptr ->", ANYTHING),
        ROUTINE(handle_signals, "-> i32", ANYTHING),
        ROUTINE(check_steady, "ptr -> i32", ANYTHING),
        ROUTINE(check_stack, "i64 -> i32", FAILS),
        NUMBER("signal_flag", (uintptr_t)signal_flag()),
        NUMBER("safe_chunks", (uintptr_t)pk_safe_chunks),
        NUMBER("SAFE_CHUNK_SHIFT", PK_SAFE_CHUNK_SHIFT),
        NUMBER("SAFE_CHUNK_COUNT", PK_SAFE_CHUNK_COUNT),
        {NULL},
    };
    no_instance = PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type);
    if (no_instance == NULL || export_table(runtime, table) < 0 || export_generators(runtime) < 0 ||
        export_sampler(runtime) < 0 ||
        export_object(runtime, frame.ml_name, PyCFunction_New(&frame, NULL)) < 0) {
        return -1;
    }
    return export_object(runtime, hide.ml_name, PyCFunction_New(&hide, NULL));
}
