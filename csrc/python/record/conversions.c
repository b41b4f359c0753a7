/* int() and float() read any buffer as digits. NumPy fills a row from a record by converting the
 * whole record for each field, which a bool or a string would survive. The refusals are
 * slots with no attribute, so no record passes for a SupportsInt, and a class's own method wins. */
#include "conversions.h"

#include <opcode.h>

#define AS_A_ROW "For a NumPy row, give packed.astuple(record)"

PyObject *refuse_as_number(PyObject *record)
{
    return PyErr_Format(PyExc_TypeError, "a %s is a record, not a number. " AS_A_ROW,
                        Py_TYPE(record)->tp_name);
}

/* NumPy takes any object for a string, but for a sequence. */
static PyObject *refuse_as_sequence(PyObject *record, Py_ssize_t index)
{
    return PyErr_Format(PyExc_TypeError, "a %s is a record, not a sequence. " AS_A_ROW,
                        Py_TYPE(record)->tp_name);
}

/* Whether the interpreter itself wants a truth value, for `if`, `not`, `and` and the like. */
static int is_running_condition(void)
{
    PyFrameObject *frame = PyEval_GetFrame();
    if (frame == NULL || PyFrame_GetLasti(frame) < 0) {
        return 0;
    }
    PyCodeObject *code = PyFrame_GetCode(frame);
    PyObject *steps = PyCode_GetCode(code);
    Py_DECREF(code);
    if (steps == NULL) {
        return -1;
    }
    int step = (uint8_t)PyBytes_AS_STRING(steps)[PyFrame_GetLasti(frame)];
    Py_DECREF(steps);
    return TESTS_TRUTH(step);
}

/* Nothing tells NumPy's call from bool()'s, so only a condition gets an answer. */
static int is_true_in_condition(PyObject *record)
{
    int is_condition = is_running_condition();
    if (is_condition == 0) {
        PyErr_Format(PyExc_TypeError,
                     "a %s has no single truth value outside a condition: write `is not None`, or "
                     "define __bool__. " AS_A_ROW,
                     Py_TYPE(record)->tp_name);
    }
    return is_condition > 0 ? 1 : -1;
}

enum { HAS_NUMBERS = 1, HAS_BOOLS = 2, HAS_TEXT = 4, HAS_BYTES = 8 };

/* What NumPy's form of the type is made of. Bitfields are integers there, as is a variant's tag. */
static unsigned numpy_leaves(const pk_type *type)
{
    if (type->kind == PK_ARRAY) {
        return type->length ? numpy_leaves(type->element) : 0;
    }
    if (type->kind != PK_RECORD) {
        return type->kind == PK_BOOL    ? HAS_BOOLS
               : type->kind == PK_TEXT  ? HAS_TEXT
               : type->kind == PK_BYTES ? HAS_BYTES
                                        : HAS_NUMBERS;
    }
    unsigned found = 0;
    for (int32_t i = 0; i < type->field_count && !(found & HAS_NUMBERS); i++) {
        found |= type->fields[i].bit_width ? HAS_NUMBERS : numpy_leaves(type->fields[i].type);
    }
    return found;
}

/* Whether some field, at any depth, starts after the first byte. */
static bool has_later_field(const pk_type *type)
{
    if (type->kind == PK_ARRAY) {
        return type->size > 0 && (type->length > 1 || has_later_field(type->element));
    }
    for (int32_t i = 0; type->kind == PK_RECORD && i < type->field_count; i++) {
        const pk_field *field = &type->fields[i];
        if (field->type->size > 0 && (field->part.offset > 0 || has_later_field(field->type))) {
            return true;
        }
    }
    return false;
}

int check_simple_buffer(const Info *info)
{
    if (numpy_leaves(&info->type) != HAS_BYTES || !has_later_field(&info->type)) {
        return 0;
    }
    PyErr_Format(PyExc_TypeError,
                 "a %U has only bytes fields, and NumPy would take the whole record for each. "
                 "For its bytes, give bytes(record) or memoryview(record). " AS_A_ROW,
                 info->name);
    return -1;
}

void guard_conversions(PyTypeObject *cls)
{
    const pk_type *type = &((RecordClass *)cls)->info->type;
    PyNumberMethods *number = cls->tp_as_number;
    PySequenceMethods *sequence = cls->tp_as_sequence;
    bool has_bytes = !(type->holds & PK_HOLDS_POINTERS);
    if (number->nb_int == NULL || number->nb_int == refuse_as_number) {
        number->nb_int = has_bytes && !number->nb_index ? refuse_as_number : NULL;
    }
    if (number->nb_float == NULL || number->nb_float == refuse_as_number) {
        number->nb_float = has_bytes && !number->nb_index ? refuse_as_number : NULL;
    }
    unsigned leaves = has_bytes ? numpy_leaves(type) : 0;
    bool passes_as_string = !(leaves & HAS_NUMBERS) && (leaves & (HAS_TEXT | HAS_BYTES));
    bool passes_as_bool = (leaves & ~(unsigned)HAS_BYTES) == HAS_BOOLS && !sequence->sq_length;
    if (number->nb_bool == NULL || number->nb_bool == is_true_in_condition) {
        number->nb_bool = passes_as_bool ? is_true_in_condition : NULL;
    }
    if (sequence->sq_item == NULL || sequence->sq_item == refuse_as_sequence) {
        sequence->sq_item = passes_as_string ? refuse_as_sequence : NULL;
    }
}
