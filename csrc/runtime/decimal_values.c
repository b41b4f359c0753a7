/* Decimals on their way into compiled code, and whether the thread's context lets it compute them.
 */
#include "runtime.h"
#include "python/values/decimals.h"

#define NO_COUNT INT64_MIN
#define EXACT_DIGITS 28 /* the precision of the default context */

/* NO_COUNT unless the Decimal has just that scale, few enough digits and no sign on a zero. */
static int64_t count_of_decimal(PyObject *value, int64_t scale)
{
    int64_t count;
    int own_scale;
    bool fits = split_decimal(value, &count, &own_scale) > 0 && own_scale == scale;
    if (fits && count == 0) {
        PyObject *is_signed = PyObject_CallMethod(value, "is_signed", NULL);
        fits = is_signed == Py_False;
        Py_XDECREF(is_signed);
    }
    PyErr_Clear(); /* for want of memory, which the slower way will meet too */
    return fits ? count : NO_COUNT;
}

/* 1 if the attribute, times `sign`, is at least `least`. */
static int reaches(PyObject *context, PyObject *name, int sign, long long least)
{
    PyObject *limit = PyObject_GetAttr(context, name);
    long long number = limit ? PyLong_AsLongLong(limit) : -1;
    Py_XDECREF(limit);
    return number == -1 && PyErr_Occurred() ? -1 : sign * number >= least;
}

enum { PREC, EMAX, EMIN, CLAMP, ROUNDING, NAMES };
static PyObject *names[NAMES];

/* Whether the context that `get_context` gives leaves alone any result of up to EXACT_DIGITS digits
 * and places. Rounding to the floor does not: it gives a sign to `x - x`. */
static PyObject *keeps_decimals_exact(PyObject *module, PyObject *get_context)
{
    PyObject *context = PyObject_CallNoArgs(get_context);
    int keeps = context ? reaches(context, names[PREC], 1, EXACT_DIGITS) : -1;
    keeps = keeps > 0 ? reaches(context, names[EMAX], 1, EXACT_DIGITS) : keeps;
    keeps = keeps > 0 ? reaches(context, names[EMIN], -1, EXACT_DIGITS) : keeps;
    keeps = keeps > 0 ? reaches(context, names[CLAMP], -1, 0) : keeps;
    if (keeps > 0) {
        PyObject *rounding = PyObject_GetAttr(context, names[ROUNDING]);
        keeps = rounding == NULL ? -1
                                 : PyUnicode_Check(rounding) &&
                                       PyUnicode_CompareWithASCIIString(rounding, "ROUND_FLOOR");
        Py_XDECREF(rounding);
    }
    Py_XDECREF(context);
    return keeps < 0 ? NULL : PyBool_FromLong(keeps);
}

int export_decimals(PyObject *runtime)
{
    static PyMethodDef asking = {"keeps_decimals_exact", keeps_decimals_exact, METH_O};
    const char *spelt[NAMES] = {"prec", "Emax", "Emin", "clamp", "rounding"};
    for (int i = 0; i < NAMES; i++) {
        if ((names[i] = PyUnicode_InternFromString(spelt[i])) == NULL) {
            return -1;
        }
    }
    const Export table[] = {
        ROUTINE(count_of_decimal, "ref i64 -> i64", ANYTHING & ~FAILS),
        NUMBER("EXACT_DIGITS", EXACT_DIGITS),
        {NULL},
    };
    return export_table(runtime, table) < 0
               ? -1
               : export_object(runtime, asking.ml_name, PyCFunction_New(&asking, NULL));
}
