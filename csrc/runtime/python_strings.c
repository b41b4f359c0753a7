/* Python's own str and bytes, for compiled code. Where a routine takes two, they have one class. */
#include "runtime.h"
#include "runtime/dispatch/rechecks.h"

enum { MOST_PIECES = 8 };

/* Takes the count of `left`, which is lengthened in place if nothing else refers to it. */
static PyObject *append_or_add(PyObject *left, PyObject *right, int64_t in_place)
{
    if (PyUnicode_CheckExact(left) && PyUnicode_CheckExact(right)) {
        PyUnicode_Append(&left, right);
        return left;
    }
    PyObject *sum = in_place ? PyNumber_InPlaceAdd(left, right) : PyNumber_Add(left, right);
    Py_DECREF(left);
    return rechecked(sum, NULL);
}

/* Of as many strs as come before a NULL. */
static PyObject *concatenate(PyObject *a, PyObject *b, PyObject *c, PyObject *d, PyObject *e,
                             PyObject *f, PyObject *g, PyObject *h)
{
    PyObject *pieces[MOST_PIECES + 1] = {a, b, c, d, e, f, g, h};
    Py_ssize_t length = 0;
    Py_UCS4 highest = 0;
    for (PyObject **piece = pieces; *piece; piece++) {
        Py_ssize_t more = PyUnicode_GetLength(*piece);
        if (more < 0 || more > PY_SSIZE_T_MAX - length) {
            return more < 0 ? NULL : PyErr_NoMemory();
        }
        length += more;
        highest = Py_MAX(highest, PyUnicode_MAX_CHAR_VALUE(*piece));
    }
    PyObject *whole = PyUnicode_New(length, highest);
    Py_ssize_t at = 0;
    for (PyObject **piece = pieces; whole && *piece; piece++) {
        Py_ssize_t count = PyUnicode_GET_LENGTH(*piece), width = PyUnicode_KIND(whole);
        if (PyUnicode_KIND(*piece) == PyUnicode_KIND(whole)) {
            memcpy((char *)PyUnicode_DATA(whole) + at * width, PyUnicode_DATA(*piece),
                   (size_t)(count * width));
        } else if (PyUnicode_CopyCharacters(whole, at, *piece, 0, count) < 0) {
            Py_CLEAR(whole);
        }
        at += count;
    }
    return whole;
}

/* The index is in range. */
static int64_t code_point_at(PyObject *text, int64_t index)
{
    return PyUnicode_READ_CHAR(text, (Py_ssize_t)index);
}

static PyObject *characters[256]; /* Python's own, which are quicker to reach here */

static PyObject *box_character(int64_t code_point)
{
    bool is_kept = (uint64_t)code_point < Py_ARRAY_LENGTH(characters);
    return is_kept ? Py_NewRef(characters[code_point]) : PyUnicode_FromOrdinal((int)code_point);
}

static PyObject *substring(PyObject *string, int64_t first, int64_t last)
{
    Py_ssize_t start = first, stop = last, length = PyObject_Size(string);
    Py_ssize_t count = PySlice_AdjustIndices(length, &start, &stop, 1);
    return PyBytes_Check(string)
               ? PyBytes_FromStringAndSize(PyBytes_AS_STRING(string) + start, count)
               : PyUnicode_Substring(string, start, start + count);
}

static int has_substring(PyObject *string, PyObject *part)
{
    return PySequence_Contains(string, part);
}

/* One more than the index, so that only a failure is negative. */
static int64_t find_in_str(PyObject *text, PyObject *part, int64_t start, int64_t stop,
                           int64_t direction)
{
    return PyUnicode_Find(text, part, start, stop, (int)direction) + 1;
}

static PyObject *decimal_digits(int64_t number)
{
    char digits[20], *end = digits + sizeof digits, *start = end;
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    do {
        *--start = (char)('0' + rest % 10);
    } while (rest /= 10);
    if (number < 0) {
        *--start = '-';
    }
    return PyUnicode_FromKindAndData(PyUnicode_1BYTE_KIND, start, end - start);
}

/* `int(text)`. A few ASCII digits need none of CPython's copying. */
static PyObject *parse_int(PyObject *text)
{
    if (!PyUnicode_CheckExact(text) || !PyUnicode_IS_COMPACT_ASCII(text)) {
        return PyNumber_Long(text);
    }
    const Py_UCS1 *digits = PyUnicode_1BYTE_DATA(text);
    Py_ssize_t length = PyUnicode_GET_LENGTH(text), count = 0;
    long long number = 0;
    for (; count < 18 && digits[count] >= '0' && digits[count] <= '9'; count++) {
        number = number * 10 + (digits[count] - '0');
    }
    return count > 0 && count == length ? PyLong_FromLongLong(number) : PyNumber_Long(text);
}

/* The bits of a str's state, which are laid out differently without the GIL. */
static uint32_t state_bits(bool ascii)
{
    PyASCIIObject model;
    uint32_t bits;
    memset(&model, 0, sizeof model);
    model.state.compact = 1;
    model.state.ascii = ascii;
    memcpy(&bits, &model.state, sizeof bits);
    return bits;
}

int export_strings(PyObject *runtime)
{
    const Export table[] = {
        /* This may free or move its first operand, so nothing can stay borrowed across it. */
        ROUTINE(append_or_add, "ptr ref i64 -> ref", ANYTHING),
        ROUTINE(concatenate, "ref ref ref ref ref ref ref ref -> ref", LOOKS | FAILS),
        ROUTINE(code_point_at, "ref i64 -> i64", READS),
        ROUTINE(box_character, "i64 -> ref", ALLOCATES | BOXES),
        ROUTINE(substring, "ref i64 i64 -> ref", LOOKS | FAILS),
        ROUTINE(find_in_str, "ref ref i64 i64 i64 -> i64", LOOKS | FAILS),
        ROUTINE(has_substring, "ref ref -> i32", LOOKS | FAILS),
        ROUTINE(decimal_digits, "i64 -> ref", LOOKS | FAILS),
        ROUTINE(parse_int, "ref -> ref", ANYTHING),
        ROUTINE(PyFloat_FromString, "ref -> ref", ANYTHING),
        ROUTINE(PyObject_Hash, "ref -> i64", LOOKS),
        ROUTINE(PyUnicode_GetLength, "ref -> i64", LOOKS | FAILS),
        ROUTINE(PyUnicode_Tailmatch, "ref ref i64 i64 i32 -> i64", LOOKS | FAILS),
        OFFSET(PyASCIIObject, length),
        OFFSET(PyASCIIObject, state),
        OFFSET(PyBytesObject, ob_sval),
        NUMBER("sizeof(PyASCIIObject)", sizeof(PyASCIIObject)),
        NUMBER("COMPACT", state_bits(false)),
        NUMBER("COMPACT_ASCII", state_bits(true)),
        {NULL},
    };
    for (int i = 0; i < (int)Py_ARRAY_LENGTH(characters); i++) {
        if ((characters[i] = PyUnicode_FromOrdinal(i)) == NULL) {
            return -1;
        }
    }
    return export_table(runtime, table);
}
