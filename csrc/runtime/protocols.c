/* The operations on objects that may call the program's special methods. Each ends by testing that
 * those have not replaced a name which the compiled code has built in. */
#include "runtime/dispatch/rechecks.h"

typedef PyObject *(*FastMethod)(PyObject *, PyObject *const *, Py_ssize_t);
typedef PyObject *(*FastMethodWithKeywords)(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);

static PyObject *dict_item(PyObject *dict, PyObject *key, PyObject *absent)
{
    PyObject *found;
    return PyDict_GetItemRef(dict, key, &found) == 0 ? Py_NewRef(absent) : found;
}

/* dict's own, which calls the `__missing__` of a subclass. */
static PyObject *dict_subscript(PyObject *dict, PyObject *key)
{
    return PyDict_Type.tp_as_mapping->mp_subscript(dict, key);
}

/* A method of a class that is written in C, with as many arguments as come before a NULL. The usual
 * calls go straight to its function, and the others get their answer or error from CPython. */
static PyObject *call_c_method(PyMethodDescrObject *method, PyObject *self, PyObject *a,
                               PyObject *b, PyObject *c)
{
    PyObject *arguments[] = {self, a, b, c};
    Py_ssize_t count = !!a + !!b + !!c;
    PyCFunction function = method->d_method->ml_meth;
    void (*untyped)(void) = (void (*)(void))function;
    int flags = method->d_method->ml_flags & ~METH_COEXIST;
    if (PyObject_TypeCheck(self, PyDescr_TYPE(method))) {
        if (flags == (count ? METH_O : METH_NOARGS) && count <= 1) {
            return function(self, a);
        }
        if (flags == METH_FASTCALL) {
            return ((FastMethod)untyped)(self, arguments + 1, count);
        }
        if (flags == (METH_FASTCALL | METH_KEYWORDS)) {
            return ((FastMethodWithKeywords)untyped)(self, arguments + 1, count, NULL);
        }
    }
    return PyObject_Vectorcall((PyObject *)method, arguments, (size_t)count + 1, NULL);
}

/* `next(iterator)`. A generator's own StopIteration has its result, so it is kept. */
static PyObject *next_or_stop(PyObject *iterator)
{
    if (!PyIter_Check(iterator)) {
        return PyErr_Format(PyExc_TypeError, "'%.200s' object is not an iterator",
                            Py_TYPE(iterator)->tp_name);
    }
    PyObject *item = Py_TYPE(iterator)->tp_iternext(iterator);
    if (item == NULL && !PyErr_Occurred()) {
        PyErr_SetNone(PyExc_StopIteration);
    }
    return rechecked_call(item);
}

/* For an iterator of any class, which may have a generator within it. */
static PyObject *next_of_any(PyObject *iterator)
{
    return rechecked_call(PyIter_Next(iterator));
}

static int64_t length_of(PyObject *object)
{
    return PyObject_Size(object);
}

static PyObject *call_object(PyObject *function, PyObject *arguments, PyObject *keywords)
{
    return rechecked_call(PyObject_Call(function, arguments, keywords));
}

/* These define `checked_NAME`. `changed` is for `recheck_after`, and may name a parameter. */
#define GIVES_OBJECT(name, operands, changed)                                                      \
    static PyObject *checked_##name(PARAMETERS_##operands)                                         \
    {                                                                                              \
        return rechecked(name(ARGUMENTS_##operands), changed);                                     \
    }
#define GIVES_NUMBER(type, name, operands, changed)                                                \
    static type checked_##name(PARAMETERS_##operands)                                              \
    {                                                                                              \
        type result = name(ARGUMENTS_##operands);                                                  \
        return recheck_after(changed) < 0 ? -1 : result;                                           \
    }
#define PARAMETERS_1 PyObject *a
#define PARAMETERS_2 PARAMETERS_1, PyObject *b
#define PARAMETERS_3 PARAMETERS_2, PyObject *c
#define PARAMETERS_COMPARISON PARAMETERS_2, int c
#define PARAMETERS_METHOD PyMethodDescrObject *method, PARAMETERS_3, PyObject *d
#define ARGUMENTS_1 a
#define ARGUMENTS_2 a, b
#define ARGUMENTS_3 a, b, c
#define ARGUMENTS_COMPARISON a, b, c
#define ARGUMENTS_METHOD method, a, b, c, d

#define OPERATOR(name)                                                                             \
    GIVES_OBJECT(PyNumber_##name, 2, NULL) GIVES_OBJECT(PyNumber_InPlace##name, 2, a)

OPERATOR(Add)
OPERATOR(Subtract)
OPERATOR(Multiply)
OPERATOR(TrueDivide)
OPERATOR(FloorDivide)
OPERATOR(Remainder)
OPERATOR(And)
OPERATOR(Or)
OPERATOR(Xor)
GIVES_OBJECT(dict_item, 3, NULL)
GIVES_OBJECT(dict_subscript, 2, NULL)
GIVES_OBJECT(call_c_method, METHOD, a)
GIVES_OBJECT(PyIter_Next, 1, a)
GIVES_OBJECT(PyObject_GetIter, 1, NULL)
GIVES_OBJECT(PyObject_GetAttr, 2, NULL)
GIVES_OBJECT(PyObject_GetItem, 2, NULL)
GIVES_OBJECT(PyObject_RichCompare, COMPARISON, NULL)
GIVES_OBJECT(PyObject_ASCII, 1, NULL)
GIVES_OBJECT(PyObject_Repr, 1, NULL)
GIVES_OBJECT(PyObject_Str, 1, NULL)
GIVES_OBJECT(PyObject_Format, 2, NULL)
GIVES_OBJECT(PyUnicode_Join, 2, b)
GIVES_NUMBER(int, PyObject_IsTrue, 1, NULL)
GIVES_NUMBER(int64_t, length_of, 1, NULL)
GIVES_NUMBER(int, PyObject_SetAttr, 3, a)
GIVES_NUMBER(int, PyObject_GenericSetAttr, 3, a)
GIVES_NUMBER(int, PyObject_SetItem, 3, a)
GIVES_NUMBER(int, PyObject_DelItem, 2, a)
GIVES_NUMBER(int, PyDict_SetItem, 3, PyUnicode_Check(b) ? a : NULL)
GIVES_NUMBER(int, PyDict_Update, 2, a)
GIVES_NUMBER(int, PySet_Add, 2, NULL)
GIVES_NUMBER(int, PySequence_Contains, 2, PyGen_CheckExact(a) ? a : NULL)

#define CHECKED(name, signature, effects)                                                          \
    {#name, (void (*)(void))checked_##name, 0, signature, effects}
#define OPERATOR_ROWS(name)                                                                        \
    CHECKED(PyNumber_##name, "ref ref -> ref", ANYTHING | PROTOCOL),                               \
        CHECKED(PyNumber_InPlace##name, "ref ref -> ref", ANYTHING | PROTOCOL)

int export_protocols(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(recheck, "-> i32", ANYTHING),
        ROUTINE(skip_next_recheck, "->", ANYTHING & ~FAILS),
        ROUTINE(call_object, "ref ref ref -> ref", ANYTHING | CALLS),
        CHECKED(call_c_method, "ref ref ref ref ref -> ref", ANYTHING | CALLS),
        CHECKED(dict_item, "ref ref ref -> ref", ANYTHING),
        CHECKED(dict_subscript, "ref ref -> ref", ANYTHING),
        CHECKED(PyDict_SetItem, "ref ref ref -> i32", ANYTHING),
        CHECKED(PyDict_Update, "ref ref -> i32", ANYTHING),
        CHECKED(PySet_Add, "ref ref -> i32", ANYTHING),
        CHECKED(PyObject_IsTrue, "ref -> i32", ANYTHING | PROTOCOL),
        CHECKED(length_of, "ref -> i64", ANYTHING | PROTOCOL),
        CHECKED(PyObject_GetIter, "ref -> ref", ANYTHING | PROTOCOL),
        /* These two give NULL at the end or after an error, which has_raised tells apart. */
        CHECKED(PyIter_Next, "ref -> ref", (ANYTHING & ~FAILS) | PROTOCOL),
        ROUTINE(next_of_any, "ref -> ref", (ANYTHING & ~FAILS) | PROTOCOL),
        ROUTINE(next_or_stop, "ref -> ref", ANYTHING | PROTOCOL),
        CHECKED(PyObject_GetAttr, "ref ref -> ref", ANYTHING | PROTOCOL),
        CHECKED(PyObject_SetAttr, "ref ref ref -> i32", ANYTHING | PROTOCOL),
        CHECKED(PyObject_GenericSetAttr, "ref ref ref -> i32", ANYTHING),
        CHECKED(PyObject_GetItem, "ref ref -> ref", ANYTHING | PROTOCOL),
        CHECKED(PyObject_SetItem, "ref ref ref -> i32", ANYTHING | PROTOCOL),
        CHECKED(PyObject_DelItem, "ref ref -> i32", ANYTHING | PROTOCOL),
        CHECKED(PyObject_RichCompare, "ref ref i32 -> ref", ANYTHING | PROTOCOL),
        CHECKED(PySequence_Contains, "ref ref -> i32", ANYTHING | PROTOCOL),
        CHECKED(PyObject_ASCII, "ref -> ref", ANYTHING | PROTOCOL),
        CHECKED(PyObject_Repr, "ref -> ref", ANYTHING | PROTOCOL),
        CHECKED(PyObject_Str, "ref -> ref", ANYTHING | PROTOCOL),
        CHECKED(PyObject_Format, "ref ref -> ref", ANYTHING | PROTOCOL),
        CHECKED(PyUnicode_Join, "ref ref -> ref", ANYTHING),
        OPERATOR_ROWS(Add),
        OPERATOR_ROWS(Subtract),
        OPERATOR_ROWS(Multiply),
        OPERATOR_ROWS(TrueDivide),
        OPERATOR_ROWS(FloorDivide),
        OPERATOR_ROWS(Remainder),
        OPERATOR_ROWS(And),
        OPERATOR_ROWS(Or),
        OPERATOR_ROWS(Xor),
        {NULL},
    };
    return export_table(runtime, table);
}
